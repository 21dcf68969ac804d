"""Adds to a function the count of the times that it stands on a watched locus.

before:  y = sqrt(x)
after:   y = sqrt(x);  hits = sum(tally(x == 0))
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plaingrad.ir import FLOAT, INDEX, Atom, Builder, Const, Node, Region, Var, at
from plaingrad.passes.signs import KnownSign, sign_of
from plaingrad.primitives import ufuncs
from plaingrad.primitives.elementwise import Cast, Divide, Elementwise, Multiply, Where, equal, where
from plaingrad.primitives.reductions import everywhere, sum_to_shape
from plaingrad.primitives.shapes import zeros
from plaingrad.singular.watchpoints import OUTCOMES, Doubt, Watchpoint
from plaingrad.staging.loci import Kind
from plaingrad.staging.staged import Input, Staged, atom_of, wrap
from plaingrad.transforms.activity import Activity
from plaingrad.transforms.counting import Counting
from plaingrad.transforms.searches.recursion import calls_of

_DEPTH = 4  # The elementwise steps through which a locus is seen to be harmless.
_UNMOVED = 2.0**-20  # An iteration that moves by less, relatively, may end before its derivative has converged.
_CALL = 2**32


@dataclass(frozen=True)
class Tally(Elementwise):
    """Its input, which is the hits of one watchpoint. It marks them for the slow path, which counts each apart.

    The outcomes of a comparison are no hits, and give zero.
    """

    name = "tally"
    watchpoint: int
    doubt: str  # The name of the watchpoint's.

    def operand_dtypes(self, operands: Sequence[Input]) -> Sequence[np.dtype[Any]]:
        return [INDEX]

    def result_dtype(self, *dtypes: np.dtype[Any]) -> np.dtype[Any]:
        return INDEX

    def compute(self, hits: Any) -> Any:
        return np.zeros_like(hits) if Doubt[self.doubt] in OUTCOMES else hits

    def expand(self, hits: Staged) -> Staged:
        return zeros(hits.shape, INDEX) if Doubt[self.doubt] in OUTCOMES else hits


def instrument(region: Region, watchpoints: Sequence[Watchpoint], activity: Activity, order: int) -> Region:
    """The region, with its count of hits as a last result."""
    return _Instrumentation(region, watchpoints, activity, order).extended(region, Builder.nested())


class _Instrumentation(Counting):
    def __init__(self, region: Region, watchpoints: Sequence[Watchpoint], activity: Activity, order: int) -> None:
        self.varied, self.order = activity.varied, order
        self.users: dict[Atom, list[Node | None]] = defaultdict(list)  # None is a user that is not a plain node.
        self.homes: dict[Node, Region] = {}
        for body in (*region.with_callees, *(r for n in region.all_nodes() for r in n.regions)):
            self.homes.update(dict.fromkeys(body.nodes, body))
            for node in body.nodes:
                for atom in dict.fromkeys(node.inputs):
                    self.users[atom].append(node)
            for atom in body.results:
                self.users[atom].append(None)
        # Each watchpoint is tested after its node, or after the `where` that may discard that node's value.
        self.tests: dict[Node, list[tuple[int, Watchpoint, bool | None]]] = defaultdict(list)
        for number, point in enumerate(watchpoints):
            anchor, side = self._discarding(point) or (point.node, None)
            self.tests[anchor].append((number, point, side))
        earlier = [node for node in self.homes if isinstance(node.primitive, Tally)]
        callees = {f for node in self.tests if (f := node.primitive.callee)}
        self.recursive = {node for f in callees for node in calls_of(f, f.body)}
        super().__init__({*self.tests, *earlier, *self.recursive})

    def count(self, node: Node) -> Sequence[Atom]:
        if node.bodies:
            return self._iteration(node) if node.regions else self._recursion(node)
        inputs = [self[atom] for atom in node.inputs]
        is_tally = isinstance(node.primitive, Tally)
        # An earlier tally is that of an inner derivative, whose slow path has its own copy.
        self.bind(
            node.results,
            results := [atom_of(node.primitive.expand(wrap(inputs[0])))] if is_tally else node.primitive.emit(*inputs),
        )
        for number, point, side in self.tests[node]:
            with at(point.location.derived()):
                mask = self._mask(point)
                if side is not None:
                    mask = mask & (self._value(node.inputs[0]) if side else ~self._value(node.inputs[0]))
            self._tally(number, point, mask)
        return results

    def _iteration(self, loop: Node) -> Sequence[Atom]:
        (number, point, _), *others = self.tests[loop]
        starts, error = self.inputs(loop)[1:], others[0][1].error if others else None

        def update(iterations: Staged, *errors: Staged) -> list[Staged]:
            """The errors are the largest, the one before the last, and the last."""
            if error is None:
                return [iterations + 1]
            with at(point.location.derived()):
                size = Cast(FLOAT)(np.max(self._value(error), initial=0))
                return [iterations + 1, where(size > errors[0], size, errors[0]), errors[2], size]

        results, (iterations, *errors) = self.with_state(
            loop, [Const(0, INDEX), *[Const(0.0)] * 3 * len(others)], update
        )
        with at(point.location.derived()):
            if error is not None:
                (peak, before, last), power = errors, 1 + (sign_of(error) is KnownSign.SQUARES)
                self._tally(*others[0][:2], (before > 1e-4**power * peak) & (last <= 1e-11**power * before))
            mask = (iterations <= 1) & point.counts_iterations
            for start, end in ((wrap(starts[n]), wrap(results[n])) for n in point.iterates):
                if start.type.shape == end.type.shape:
                    mask |= everywhere(abs(end - start) <= _UNMOVED * np.max(abs(end), initial=0))
        self._tally(number, point, mask)
        return results

    def _recursion(self, call: Node) -> Sequence[Atom]:
        """The high bits of a function's count are its calls of itself."""
        *results, total = self._control(call, self.inputs(call))
        if call in self.recursive:
            self.increase(wrap(total) + _CALL)
        else:
            self.increase(wrap(total) & (_CALL - 1))
            self._tally(*self.tests[call][0][:2], wrap(total) < 2 * _CALL)
        return self.restate(call, results)

    def _tally(self, number: int, point: Watchpoint, mask: Staged) -> None:
        with at(point.location.derived()):
            self.increase(sum_to_shape(Tally(number, point.doubt.name)(Cast(INDEX)(mask)), ()))

    def _value(self, atom: Atom) -> Staged:
        return wrap(self[atom])

    def _mask(self, point: Watchpoint) -> Staged:
        node, locus = point.node, point.locus
        if locus is None:
            return self._value(node.inputs[0])
        operand = node.inputs[locus.operand]
        if locus.test is not None:
            mask = locus.test(self.order, *map(self._value, (*node.inputs, *node.results)))
        elif locus.level is not None:
            mask = equal(self._value(operand), locus.level)
        else:
            x, y = map(self._value, node.inputs[locus.operand : locus.operand + 2])
            is_bound = locus.kind is Kind.INEQUALITY and point.doubt is Doubt.GUARD
            return (x == 0) & (y == 0) if is_bound else (x == y) & np.isfinite(x)
        held = (
            self._held(operand, _DEPTH) if isinstance(node.primitive, Elementwise) and locus.level is not None else None
        )
        return mask if held is None else mask & ~held

    def _held(self, atom: Atom, depth: int) -> Staged | None:
        """Where the value is seen to stay as it is while the inputs move, or None."""
        node = atom.node if isinstance(atom, Var) and depth else None
        if node is None or not isinstance(node.primitive, Elementwise) or node.primitive.overrides:
            return None
        varied = [x for x in dict.fromkeys(node.inputs) if x in self.varied]
        if len(varied) != 1:
            return None
        found = self._ignores(node, varied[0]), self._held(varied[0], depth - 1)
        masks = [mask for mask in found if mask is not None]
        return masks[0] | masks[-1] if masks else None

    def _ignores(self, node: Node, x: Atom) -> Staged | None:
        """Where an elementwise node ignores its one varied input, or None."""
        others = [self._value(atom) for atom in node.inputs if atom is not x]
        primitive = node.primitive
        if isinstance(primitive, Where) and len(others) == 2:
            return ~others[0] if node.inputs[1] is x else others[0]
        if len(others) != 1:
            return None
        if primitive in (ufuncs.maximum, ufuncs.minimum):
            return self._value(x) < others[0] if primitive == ufuncs.maximum else self._value(x) > others[0]
        is_factor = isinstance(primitive, Multiply) or (isinstance(primitive, Divide) and node.inputs[1] is x)
        return others[0] == 0 if is_factor and not isinstance(others[0].atom, Const) else None

    def _discarding(self, point: Watchpoint) -> tuple[Node, bool] | None:
        """The `where` that alone takes the value of a pole, after elementwise steps, and the side that it is on."""
        node = point.node
        if (
            point.doubt not in (Doubt.INDETERMINATE, Doubt.END)
            or point.locus is None
            or not isinstance(node.primitive, Elementwise)
        ):
            return None
        values, home = {node.results[0]}, self.homes[node]
        pending = set(self.users[node.results[0]])
        for user in home.nodes[home.nodes.index(node) + 1 :][: 8 * _DEPTH]:
            if user not in pending:
                continue
            pending.remove(user)
            if not isinstance(user.primitive, Elementwise):
                return None
            taken = [atom in values for atom in user.inputs]
            if isinstance(user.primitive, Where) and not pending and sum(taken) == 1 and not taken[0]:
                return user, taken[1]
            values.add(user.results[0])
            pending.update(self.users[user.results[0]])
        return None
