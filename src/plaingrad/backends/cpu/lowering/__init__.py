"""The native code of each primitive: a function from a frame and a node to the node's results."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from plaingrad.backends.cpu import arithmetic
from plaingrad.backends.cpu.fusion.nest_building import Nest
from plaingrad.backends.cpu.fusion.tile_fusion import Chain
from plaingrad.backends.cpu.lowering import (
    calls,
    checks,
    control,
    fused,
    maps,
    parallel_loops,
    products,
    small,
    stacks,
    strip_mining,
    views,
)
from plaingrad.backends.cpu.region_frames import Held, RegionFrame
from plaingrad.ir import Node
from plaingrad.primitives.checks import Check, CheckIndex, Exact
from plaingrad.primitives.control import Call, For, If, Map, While
from plaingrad.primitives.elementwise import Elementwise
from plaingrad.primitives.indexing import Gather, Read, ScatterUpdate, WindowUpdate
from plaingrad.primitives.products import MatMul
from plaingrad.primitives.reductions import Reduction
from plaingrad.primitives.shapes import Barrier, Broadcast, Empty, Iota, Permute, Reshape
from plaingrad.primitives.stacks import Pop, Push
from plaingrad.staging.primitive import Primitive

Lowering = Callable[[RegionFrame, Node], Sequence[Held]]

# An array operation that is not small becomes part of a `Nest`, and so never comes to its entry here.
_LOWERINGS: dict[type, Lowering] = {
    Nest: fused.nest,
    Chain: strip_mining.chain,
    Elementwise: small.elementwise,
    Reduction: small.reduction,
    Iota: small.iota,
    WindowUpdate: small.update,
    Empty: views.empty,
    Read: views.read,
    Barrier: views.barrier,
    Broadcast: views.broadcast,
    Reshape: views.reshape,
    Permute: views.permute,
    MatMul: products.matmul,
    Push: stacks.push,
    Pop: stacks.pop,
    Check: checks.check,
    CheckIndex: checks.check_index,
    Exact: checks.exact,
    If: control.branch,
    For: parallel_loops.for_loop,
    While: control.while_loop,
    Map: maps.map_items,
    Call: calls.call,
}


def runs(primitive: Primitive) -> bool:
    """Whether the backend has code of its own for the primitive."""
    if primitive.overrides and dict(primitive.overrides).keys() & {"compute", "expand"}:
        return False
    if isinstance(primitive, Elementwise):
        return arithmetic.has_code(primitive)
    if isinstance(primitive, Reduction):
        return primitive.is_reorderable
    return isinstance(primitive, (Gather, ScatterUpdate, *_LOWERINGS))


def lowering_of(primitive: Primitive) -> Lowering:
    if not runs(primitive):
        return calls.callback
    return next(_LOWERINGS[base] for base in type(primitive).__mro__ if base in _LOWERINGS)
