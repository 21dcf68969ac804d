"""Tail-call elimination: the way down a recursion, by the first call at each level, as a loop that may be a search.

before:  f(lo, hi) = mid if hi - lo < tol else f(mid, hi) if g(mid) < 0 else f(lo, mid)
after:   depth, lo, hi, y = while(True, 0, lo, hi, 0) { ...;  yield go, depth + 1, new_lo, new_hi, y if go else mid }
"""

from __future__ import annotations

from collections.abc import Sequence

from plaingrad.ir import ArrayType, Atom, Builder, Const, Function, Node, Region, Var, is_inexact
from plaingrad.primitives.control import COUNTER, If, trace, while_loop
from plaingrad.primitives.safepoints import Stateless
from plaingrad.primitives.shapes import zeros
from plaingrad.staging.staged import Input, Staged, atom_of, wrap

DEEPEST = 2**20  # No stack holds more calls.
_MOST_CALLS = 5  # Each may double the paths through the body.
_Step = Node | tuple[Sequence[Var], Sequence[Atom]]  # A node, or the end of a branch.


def calls_of(function: Function, region: Region) -> list[Node]:
    return [node for node in region.walk() if node.primitive.callee is function]


class Descent(Stateless):
    """Of the function's `floats`, the positions of its inexact results, those `passed` come up unchanged."""

    def __init__(self, function: Function) -> None:
        super().__init__()
        self.function, self.params, self.calls = function, function.body.params, calls_of(function, function.body)
        self.moving = [n for n, x in enumerate(self.params) if any(call.inputs[n] is not x for call in self.calls)]
        self.floats = [n for n, like in enumerate(function.result_types) if is_inexact(like.dtype)]
        self.passed = set(self.floats)
        sizes = ((n, axis, size) for n in self.moving for axis, size in self.params[n].bound_sizes)
        self.changing = {
            size for n, axis, size in sizes if any(c.inputs[n].type.shape[axis] != size for c in self.calls)
        }
        self.changing.update(self.params[n] for n in self.moving)

    @property
    def is_possible(self) -> bool:
        """A loop can carry no size that two values share, and has no place for a call in an inner loop."""
        shared = (size for x in self.params for size in x.type.shape if isinstance(size, Var) and size.owner is not x)
        others = (node for node in self.function.body.walk() if not isinstance(node.primitive, If))
        is_nested = any(calls_of(self.function, region) for node in others for region in node.regions)
        is_useful = any(is_inexact(self.params[n].type.dtype) for n in self.moving) and bool(self.floats)
        return is_useful and len(self.calls) <= _MOST_CALLS and not is_nested and self.changing.isdisjoint(shared)

    def loop(self, arguments: Sequence[Atom]) -> list[Staged]:
        """The depth, and the `floats` that the deepest call returns."""
        head, count = Region(self.params, (), self.params), len(self.moving)
        start, types = self.inline(head, arguments), [COUNTER]
        for n in self.moving:
            sizes = zip(self.params[n].type.shape, start[n].type.shape)
            types.append(ArrayType([None if old in self.changing else new for old, new in sizes], start[n].type.dtype))
        returned = [self.function.result_types[n] for n in self.floats]

        def level(depth: Staged, *state: Staged) -> list[Input]:
            moved = dict(zip(self.moving, map(atom_of, state)))
            self.inline(head, [moved.get(n, x) for n, x in enumerate(start)])
            go, *following = self._path(self.function.body.nodes, list(map(atom_of, state)))
            return [wrap(go) & (depth < DEEPEST), depth + 1, *following]

        blanks = [zeros([size or 0 for size in like.shape], like.dtype) for like in returned]
        initial = [Const(0, COUNTER.dtype), *(start[n] for n in self.moving), *blanks]
        depth, *state = while_loop(True, level, initial, [*types, *returned])
        return [depth, *state[count:]]

    def _path(self, steps: Sequence[_Step], state: list[Atom]) -> list[Atom]:
        """Whether these steps come to a call, and the state for the next level."""
        count = len(self.moving)
        for n, step in enumerate(steps):
            if not isinstance(step, Node):
                self.bind(step[0], [self[x] for x in step[1]])
            elif step in self.calls:
                arguments = [self[step.inputs[k]] for k in self.moving]
                with Builder.nested() as unused:
                    self.bind(step.results, given := [unused.param(like) for like in self.function.result_types])
                    returned = self._path(steps[n + 1 :], state)[1 + count :]
                self.passed -= {k for k, x in zip(self.floats, returned) if x is not given[k]}
                return [Const(True), *arguments, *state[count:]]
            elif isinstance(step.primitive, If) and self._must_open(step):
                return self._fork(step, steps[n + 1 :], state)
            else:
                self.inline(Region((), (step,), ()))
        return [Const(False), *state[:count], *(self[self.function.body.results[k]] for k in self.floats)]

    def _must_open(self, branch: Node) -> bool:
        return isinstance(self[branch.inputs[0]], Const) or any(calls_of(self.function, arm) for arm in branch.regions)

    def _fork(self, branch: Node, rest: Sequence[_Step], state: list[Atom]) -> list[Atom]:
        """What both arms agree on stays out of the branch, so that a choice between two calls is no exit."""
        paths = [[*arm.nodes, (branch.results, arm.results), *rest] for arm in branch.regions]
        if isinstance(flag := self[branch.inputs[0]], Const):
            return self._path(paths[not flag.value], state)
        then, otherwise = trace(lambda: self._path(paths[0], state)), trace(lambda: self._path(paths[1], state))
        joined = If().emit(flag, regions=(then, otherwise))
        return [x if x == y else either for x, y, either in zip(then.results, otherwise.results, joined)]
