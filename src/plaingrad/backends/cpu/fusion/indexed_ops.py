"""Indexing maps: describe an array operation as work at each point of an iteration space, if it can be."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from plaingrad.backends.cpu.alias_analysis import is_small
from plaingrad.backends.cpu.arrays import matching_axes
from plaingrad.ir import Atom, Node, Size, Var
from plaingrad.primitives.elementwise import Elementwise
from plaingrad.primitives.indexing import Gather, ScatterUpdate, WindowUpdate
from plaingrad.primitives.products import MatMul
from plaingrad.primitives.reductions import Reduction
from plaingrad.primitives.shapes import Broadcast, Iota, Permute, Reshape, common_shape
from plaingrad.primitives.stacks import Push

# For each axis of an array, the axis of an iteration space that walks it, or None if it stays at zero.
Axes: TypeAlias = tuple[int | None, ...]

_THIN = 2  # A matrix product with a side no longer than this has nothing to gain from tiles.
_TINY = 16  # Nor has one with a matrix of no more elements than this,
_SIDE = 8  # nor one whose sides are all shorter than this.


class Role(enum.Enum):
    VIEW = "has its operand's elements in other places"
    POINTWISE = "computes each element of its result by itself"
    SINK = "has a result only once all points are done"


@dataclass(frozen=True, eq=False)
class IndexedOp:
    """`operands` are read at each point of `shape`, and `target` is how the result is walked."""

    node: Node
    role: Role
    shape: tuple[Size, ...]
    operands: tuple[tuple[Atom, Axes], ...]
    target: Axes

    @property
    def space(self) -> tuple[Size, ...]:
        return tuple(size for size in self.shape if size != 1)

    @property
    def own_axes(self) -> Axes:
        """How a nest over `space` walks `shape`."""
        loops = iter(range(len(self.shape)))
        return tuple(None if size == 1 else next(loops) for size in self.shape)

    @property
    def base(self) -> Atom | None:
        """The array that it gathers from or updates, which must be in memory."""
        return self.node.inputs[0] if self.node.primitive.index_kind else None

    @property
    def is_tiled(self) -> bool:
        """Whether it is a matrix product that goes to the runtime's kernel, and so reads only what is in memory."""
        if not isinstance(self.node.primitive, MatMul) or self.role is not Role.SINK:
            return False
        m, k, n = (side if type(side) is int else math.inf for side in self.shape[-3:])
        is_thin = min(m, k, n) <= _THIN or min(m * k, k * n, m * n) <= _TINY or max(m, k, n) < _SIDE
        return self.node.results[0].type.dtype.kind == "f" and not is_thin

    @property
    def is_crosswise(self) -> bool:
        """Whether it reduces a transposed array, and so is best with its lanes along another axis than the last."""
        makers = [atom.node.primitive for atom, _ in self.operands if type(atom) is Var and atom.node]
        turns = any(isinstance(each, Permute) and each.axes[-1] != len(each.axes) - 1 for each in makers)
        return turns and isinstance(self.node.primitive, Reduction | MatMul) and self.role is Role.SINK

    @property
    def is_alone(self) -> bool:
        """Whether its nest can have no other output."""
        return self.is_tiled or isinstance(self.node.primitive, ScatterUpdate)

    @property
    def other_inputs(self) -> list[Atom]:
        """The inputs that must exist before its nest starts."""
        operands = [atom for atom, _ in self.operands]
        return [atom for atom in self.node.inputs if atom is self.base or atom not in operands]


def compose(inner: Axes, outer: Axes) -> Axes:
    return tuple(None if axis is None else outer[axis] for axis in inner)


def _aligned(atom: Atom, rank: int) -> tuple[Atom, Axes]:
    """An operand whose axes are the last of the first `rank`."""
    return _along(atom, range(rank - atom.type.ndim, rank))


def _along(atom: Atom, axes: Sequence[int | None]) -> tuple[Atom, Axes]:
    return atom, tuple(None if size == 1 else axis for size, axis in zip(atom.type.shape, axes))


def indexed_op(node: Node) -> IndexedOp | None:
    """None for a node that is no array operation, or is so small that it needs no loop."""
    if len(node.results) != 1:
        return None
    result = node.results[0].type
    shape, rank, inputs = result.shape, result.ndim, node.inputs
    every = tuple(range(rank))
    match node.primitive:
        case Gather():
            indexed = rank - (inputs[0].type.ndim - len(inputs[1:]))
            indices = tuple(_aligned(index, indexed) for index in inputs[1:])
            return IndexedOp(node, Role.POINTWISE, shape, indices, every)
        case ScatterUpdate():
            return _scatter(node)
        case WindowUpdate() as update:
            if not is_small(part := update.window_type(inputs)):
                return IndexedOp(node, Role.SINK, part.shape, (_aligned(inputs[1], part.ndim),), every[: part.ndim])
        case Push():
            return _push(node)
        case Reduction(axes) if not is_small(inputs[0].type):
            full = inputs[0].type
            kept = tuple(axis for axis in range(full.ndim) if axis not in axes)
            return IndexedOp(node, Role.SINK, full.shape, (_aligned(inputs[0], full.ndim),), kept)
        case MatMul() if not all(is_small(atom.type) for atom in (*inputs, *node.results)):
            return _product(node)
        case _ if is_small(result):
            return None
        case Elementwise():
            return IndexedOp(node, Role.POINTWISE, shape, tuple(_aligned(atom, rank) for atom in inputs), every)
        case Iota():
            return IndexedOp(node, Role.POINTWISE, shape, (), every)
        case Broadcast():
            return IndexedOp(node, Role.VIEW, shape, (_aligned(inputs[0], rank),), every)
        case Permute() as permute:
            return IndexedOp(node, Role.VIEW, shape, (_along(inputs[0], permute.inverse),), every)
        case Reshape() if (matching := matching_axes(inputs[0].type.shape, shape)) is not None:
            return IndexedOp(node, Role.VIEW, shape, ((inputs[0], matching),), every)
    return None


def _scatter(node: Node) -> IndexedOp:
    base, values, *indices = node.inputs
    indexed = common_shape(*(index.type.shape for index in indices))
    shape = indexed + base.type.shape[len(indices) :]
    operands = (_aligned(values, len(shape)), *(_aligned(index, len(indexed)) for index in indices))
    return IndexedOp(node, Role.SINK, shape, operands, (None,) * len(indices) + tuple(range(len(indexed), len(shape))))


def _push(node: Node) -> IndexedOp | None:
    """The values of the highest rank, if they are large and of one shape, go straight onto the stack."""
    large = [value for value in node.inputs[1:] if not is_small(value.type)]
    if not large:
        return None
    shape = max((value.type.shape for value in large), key=len)
    operands = tuple(_aligned(value, len(shape)) for value in large if value.type.shape == shape)
    return IndexedOp(node, Role.SINK, shape, operands, tuple(range(len(shape))))


def _product(node: Node) -> IndexedOp:
    (a, b), (*batch, m, n) = node.inputs, node.results[0].type.shape
    items, (row, term, column) = range(len(batch)), range(len(batch), len(batch) + 3)
    k = common_shape(a.type.shape[-1:], b.type.shape[-2:-1])[0]
    if k == 1:
        every = (*items, row, row + 1)
        return IndexedOp(node, Role.POINTWISE, (*batch, m, n), (_along(a, every), _along(b, every)), every)
    operands = _along(a, [*items, row, term]), _along(b, [*items, term, column])
    return IndexedOp(node, Role.SINK, (*batch, m, k, n), operands, (*items, row, column))
