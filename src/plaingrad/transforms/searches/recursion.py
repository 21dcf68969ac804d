"""Tail-call elimination: the way down a recursion, by the first call at each level, as a loop that may be a search.

before:  f(lo, hi) = mid if hi - lo < tol else f(mid, hi) if g(mid) < 0 else f(lo, mid)
after:   depth, lo, hi, y = while(True, 0, lo, hi, 0) { ...;  yield go, depth + 1, new_lo, new_hi, y if go else mid }
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from plaingrad.ir import ArrayType, Atom, Builder, Const, Function, Node, Region, Var, is_inexact
from plaingrad.primitives.control import COUNTER, FLAG, For, If, Loop, Map, conform, trace, while_loop
from plaingrad.primitives.safepoints import Stateless
from plaingrad.primitives.shapes import zeros
from plaingrad.staging.staged import Input, Staged, atom_of, wrap

DEEPEST = 2**20  # No stack holds more calls.
_MOST_FORKS = 32  # Each branch with a call may double the paths through the body.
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
        self.passed, self.forks = set(self.floats), 0
        sizes = ((n, axis, size) for n in self.moving for axis, size in self.params[n].bound_sizes)
        self.changing = {
            size for n, axis, size in sizes if any(c.inputs[n].type.shape[axis] != size for c in self.calls)
        }
        self.changing.update(self.params[n] for n in self.moving)
        others = (node for node in function.body.walk() if not isinstance(node.primitive, If))
        self.is_nested = any(calls_of(function, region) for node in others for region in node.regions)

    @property
    def is_possible(self) -> bool:
        """The items of a map have no order, and so no first call."""
        maps = (node for node in self.function.body.walk() if isinstance(node.primitive, Map))
        is_useful = any(is_inexact(self.params[n].type.dtype) for n in self.moving) and bool(self.floats)
        return is_useful and not any(map(self._holds_a_call, maps))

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
            for n, param in enumerate(self.params):  # The loop has forgotten which sizes are equal.
                self.bind([param], [conform(moved.get(n, start[n]), self.type_of(param))])
            go, *following = self._path(self.function.body.nodes, list(map(atom_of, state)))
            return [wrap(go) & (depth < DEEPEST), depth + 1, *following]

        initial = [Const(0, COUNTER.dtype), *(start[n] for n in self.moving), *map(_blank, returned)]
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
            elif isinstance(step.primitive, If) and self._may_open(step):
                return self._fork(step, steps[n + 1 :], state)
            elif self._holds_a_call(step):
                self.passed.clear()
                has_called, following = self._until_a_call(step, state[:count])
                ended = [Const(True), *following, *state[count:]]
                return _either(has_called, partial(list, ended), partial(self._path, steps[n + 1 :], state))
            else:
                self.inline(Region((), (step,), ()))
        return [Const(False), *state[:count], *(self[self.function.body.results[k]] for k in self.floats)]

    def _holds_a_call(self, node: Node) -> bool:
        return any(calls_of(self.function, region) for region in node.regions)

    def _may_open(self, branch: Node) -> bool:
        return isinstance(self[branch.inputs[0]], Const) or (self._holds_a_call(branch) and self.forks < _MOST_FORKS)

    def _fork(self, branch: Node, rest: Sequence[_Step], state: list[Atom]) -> list[Atom]:
        self.forks += 1
        arms = (
            partial(self._path, [*arm.nodes, (branch.results, arm.results), *rest], state) for arm in branch.regions
        )
        return _either(self[branch.inputs[0]], *arms)

    def _until_a_call(self, node: Node, arguments: list[Atom]) -> tuple[Atom, list[Atom]]:
        """Emit a node that holds calls, up to the first. Return whether it has come to one, and the arguments."""
        inputs, types = self.inputs(node), list(map(self.type_of, node.results))
        if node in self.calls:
            return Const(True), [inputs[k] for k in self.moving]

        def run(body: Region, *given: Input) -> list[Atom]:
            for param, atom in zip(body.params, given):
                self.bind([param], [conform(atom, self.type_of(param))])
            return self._block(body.nodes, body.results, arguments, [*[FLAG] * node.primitive.steering_results, *types])

        def iterate(i: Staged, _: Staged, *state: Staged) -> list[Input]:
            is_counted = isinstance(node.primitive, For)
            found = run(node.regions[0], *[i] * is_counted, *state[len(arguments) :])
            go = i + 1 < wrap(inputs[0]) if is_counted else wrap(found.pop(1 + len(arguments)))
            return [go & ~wrap(found[0]), i + 1, *found]

        if isinstance(node.primitive, Loop):
            go = wrap(inputs[0]) > 0 if isinstance(node.primitive, For) else inputs[0]
            found = list(map(atom_of, while_loop(go, iterate, [0, False, *arguments, *inputs[1:]])[1:]))
        elif isinstance(node.primitive, If):
            found = _either(inputs[0], *(partial(run, arm) for arm in node.regions))
        else:
            found = run(node.regions[0], *inputs)
        self.bind(node.results, self.conformed(node, found[1 + len(arguments) :]))
        return found[0], found[1 : 1 + len(arguments)]

    def _block(
        self, nodes: Sequence[Node], results: Sequence[Atom], arguments: list[Atom], types: Sequence[ArrayType]
    ) -> list[Atom]:
        """Whether the nodes come to a call, its arguments, and the results if they do not."""
        for n, node in enumerate(nodes):
            if node in self.calls or self._holds_a_call(node):
                has_called, following = self._until_a_call(node, arguments)
                blanks = [x if isinstance(x, Const) else _blank(like) for x, like in zip(results, types)]
                ended = [Const(True), *following, *blanks]
                return _either(
                    has_called, partial(list, ended), partial(self._block, nodes[n + 1 :], results, arguments, types)
                )
            self.inline(Region((), (node,), ()))
        return [Const(False), *arguments, *(self[x] for x in results)]


def _blank(like: ArrayType) -> Atom:
    """A value that nothing reads."""
    return atom_of(zeros([size or 0 for size in like.shape], like.dtype))


def _either(flag: Atom, first: Callable[[], list[Atom]], second: Callable[[], list[Atom]]) -> list[Atom]:
    """What both arms agree on stays out of the branch, so that a choice between two calls is no exit."""
    if isinstance(flag, Const):
        return first() if flag.value else second()
    then, otherwise = trace(first), trace(second)
    joined = If().emit(flag, regions=(then, otherwise))
    return [x if x == y else either for x, y, either in zip(then.results, otherwise.results, joined)]
