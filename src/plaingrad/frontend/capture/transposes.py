"""Layout propagation at the entry: an argument whose axes lie in another order is passed as the view in C order.

    before:  f(np.array(a, order="C")),  with f(x) = exp(x) @ v
    after:   f(a.T),                     with f(t) = permute(exp(t)) @ v

One that a loop reads is still copied, since the loop may walk its rows many times.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from plaingrad.frontend.capture import overlaps
from plaingrad.frontend.capture.inputs import Input
from plaingrad.ir import ArrayType, Atom, Builder, Effect, Node, Region, Var
from plaingrad.passes.copying import definition
from plaingrad.primitives.cloning import Cloner
from plaingrad.primitives.control import has_loops
from plaingrad.primitives.elementwise import Elementwise
from plaingrad.primitives.shapes import Permute, reshape
from plaingrad.staging.axis_order import AxisOrder


def worth_transposing(graph: Region, inputs: Sequence[Input]) -> dict[Var, tuple[int, ...]]:
    """The order of the axes of each dense argument that nothing can change during the call, and no loop reads."""
    orders = {x.var: AxisOrder.of(x.array) for x in inputs if not (x.is_regular or x.is_touched)}
    if not orders or graph.effect is Effect.ORDERED:
        return {}
    bases: dict[Atom, Atom] = {var: var for var, order in orders.items() if order.axes and order.is_dense}
    in_loops: set[Atom | None] = set()
    for node in graph.nodes:
        if node.primitive.is_view:
            bases.update((view, bases[x]) for x, view in zip(node.inputs, node.results) if x in bases)
        elif node.bodies and has_loops(Region((), (node,), ())):
            in_loops.update(map(bases.get, node.reads()))
    return {var: order.axes for var, order in orders.items() if var in bases and var not in in_loops}


def taking_transposes(graph: Region, orders: Mapping[Var, tuple[int, ...]]) -> Region:
    """The graph, with the axes of these parameters in those orders."""
    if not orders:
        return graph
    cloner = _Sinking()
    with Builder() as builder:
        for old in graph.params:
            type, axes = cloner.type_of(old), orders.get(old)
            new = builder.param(ArrayType([type.shape[axis] for axis in axes], type.dtype) if axes else type)
            cloner.bind([old], Permute(Permute(axes).inverse).emit(new) if axes else [new])
        return builder.finish(cloner.inline(graph, [cloner[old] for old in graph.params]))


class _Sinking(Cloner):
    """`f(permute(x))` → `permute(f(x))` for an elementwise `f`, which then runs in the order of memory."""

    def node(self, node: Node) -> Sequence[Atom]:
        if isinstance(node.primitive, Elementwise) and not node.primitive.overrides:
            inputs, shape = self.inputs(node), self.type_of(node.results[0]).shape
            whole = {definition(x)[:1] for x in inputs if x.type.shape == shape}
            match list(whole):
                case [(Permute() as permute,)]:
                    return permute.emit(*node.primitive.emit(*(_before(permute, x) for x in inputs)))
        return super().node(node)


def _before(permute: Permute, operand: Atom) -> Atom:
    if not operand.type.shape:
        return operand
    missing = len(permute.axes) - operand.type.ndim
    return Permute(permute.inverse)(reshape(operand, (1,) * missing + operand.type.shape)).atom


def transposed(array: Any, axes: tuple[int, ...]) -> Any:
    """It is a copy only if the array is unaligned or byte-swapped."""
    view = array.transpose(axes)
    return view if overlaps.is_regular(view) else overlaps.regular_copy(view)
