"""Scalarisation of small arrays in a vectorised loop: each is a NumPy array of LLVM values, one for each element."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from plaingrad.backends.cpu import arithmetic, vectors
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.region_frames import window_lanes
from plaingrad.ir import Atom, Node
from plaingrad.primitives.elementwise import Elementwise, add, multiply, scale
from plaingrad.primitives.indexing import Read, WindowUpdate
from plaingrad.primitives.products import MatMul, ScaleMatMul
from plaingrad.primitives.reductions import Reduction
from plaingrad.primitives.shapes import Barrier, Broadcast, Empty, Permute, Reshape

Elements: TypeAlias = np.ndarray[tuple[int, ...], np.dtype[Any]]


def elements_of(values: Iterable[Value], shape: Sequence[Any]) -> Elements:
    return np.fromiter(values, object).reshape(shape)


def each(function: Callable[..., Value], *operands: Elements) -> Elements:
    """Apply the function to the elements of the operands, broadcast."""
    points = np.broadcast(*operands)
    return elements_of([function(*point) for point in points], points.shape)


def compute(f: FunctionBuilder, node: Node, operands: Sequence[Elements]) -> Elements:
    """The result of a node that has no effect and touches no memory."""
    code = next(_CODES[base] for base in type(node.primitive).__mro__ if base in _CODES)
    return code(f, node, *operands)


def _applying(f: FunctionBuilder, primitive: Elementwise, inputs: Sequence[Atom]) -> Callable[..., Value]:
    dtypes = [atom.type.dtype for atom in inputs]
    return lambda *operands: arithmetic.apply(f, primitive, dtypes, operands)


def _elementwise(f: FunctionBuilder, node: Node, *operands: Elements) -> Elements:
    return each(_applying(f, node.primitive, node.inputs), *operands)


def _reduction(f: FunctionBuilder, node: Node, x: Elements) -> Elements:
    """In the order that scalar code takes, so that an item's result does not depend on its place in a `map`."""
    axes, (result,) = node.primitive.axes, node.results
    combine = _applying(f, node.primitive.combine, node.inputs * 2)
    columns = np.moveaxis(x, axes, range(len(axes))).reshape(-1, result.type.size or 1).T.tolist()
    order = vectors.in_numpy_order if arithmetic.rounds(node.primitive, result.type.dtype) else vectors.pairwise
    return elements_of([order(column, combine) for column in columns], result.type.shape)


def _product(f: FunctionBuilder, node: Node, a: Elements, b: Elements) -> Elements:
    is_careful = isinstance(node.primitive, ScaleMatMul)
    times, plus = (_applying(f, primitive, node.inputs) for primitive in (scale if is_careful else multiply, add))

    def step(total: Value, x: Value, y: Value) -> Value:
        """Fused, as in scalar code."""
        if not x.type.is_float:
            return plus(total, times(x, y))
        fused = f.math("fmuladd", x, y, total)
        return f.select(fused.ne(fused) & (x.eq(0) | y.eq(0)), total, fused) if is_careful else fused

    first, *others = [(a[..., :, k, None], b[..., None, k, :]) for k in range(a.shape[-1])]
    return functools.reduce(lambda total, factors: each(step, total, *factors), others, each(times, *first))


def _read(f: FunctionBuilder, node: Node, x: Elements, *_: Elements) -> Elements:
    lanes = window_lanes(node)
    return x.take(lanes.ravel()).reshape(lanes.shape)


def _update(f: FunctionBuilder, node: Node, x: Elements, values: Elements, *_: Elements) -> Elements:
    if node.primitive.adds_in_place:
        values = each(_applying(f, add, node.inputs[:2]), _read(f, node, x), values)
    result, lanes = x.copy(), window_lanes(node)
    result.put(lanes, np.broadcast_to(values, lanes.shape))
    return result


def _empty(f: FunctionBuilder, node: Node, *_: Elements) -> Elements:
    (result,) = node.results
    return np.broadcast_to(elements_of([f.const(arithmetic.type_of(result.type.dtype), 0)], ()), result.type.shape)


_CODES: dict[type, Callable[..., Elements]] = {
    Elementwise: _elementwise,
    Reduction: _reduction,
    MatMul: _product,
    WindowUpdate: _update,
    Empty: _empty,
    Read: _read,
    Barrier: lambda f, node, x: x,
    Broadcast: lambda f, node, x, *_: np.broadcast_to(x, node.results[0].type.shape),
    Permute: lambda f, node, x: x.transpose(node.primitive.axes),
    Reshape: lambda f, node, x, *_: x.reshape(node.results[0].type.shape),
}
