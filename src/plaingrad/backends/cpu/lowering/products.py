"""Matrix products: shuffles for small ones, and the runtime's tiles for large ones. Thin ones are nests."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np

from plaingrad.backends.cpu import arithmetic, vectors
from plaingrad.backends.cpu.arithmetic import type_of
from plaingrad.backends.cpu.arrays import MemRef, Pointer
from plaingrad.backends.cpu.fusion.kernel import Load, Loops
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder, Prototype
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.region_frames import Held, RegionFrame, lane_numbers, lowers, register_type
from plaingrad.backends.cpu.runtime import gemm
from plaingrad.backends.cpu.symbolic_sizes import Count, count_of, estimate, product, saturated, value_of
from plaingrad.ir import Node
from plaingrad.primitives.elementwise import Ufunc, add, multiply, scale
from plaingrad.primitives.products import MatMul, ScaleMatMul


@lowers(MatMul)
def matmul(frame: RegionFrame, node: Node) -> list[Held]:
    """A product whose operands and result are all small. Any other is a nest."""
    f, (result,) = frame.f, node.results
    a, b = (frame.register(atom, atom.type.shape) for atom in node.inputs)
    plain = _sum_of_shuffles(node, multiply, f, a, b)
    if not isinstance(node.primitive, ScaleMatMul):
        return [plain]
    name = ".".join(["scale_matmul", *(str(atom.type) for atom in node.inputs)])
    signature = Prototype(name, register_type(result.type), (a.type, b.type), "nounwind cold noinline")
    usual = f.block
    with f.if_(arithmetic.any_lane(f, plain.ne(plain)), likely=False):
        careful, rare = f.call(f.module.define(signature, partial(_sum_of_shuffles, node, scale)), a, b), f.block
    return [f.phi(plain.type, (plain, usual), (careful, rare))]


def _sum_of_shuffles(node: Node, times: Ufunc, f: FunctionBuilder, a: Value, b: Value) -> Value:
    (left, right), type = (lane_numbers(atom.type.shape) for atom in node.inputs), node.results[0].type
    dtypes, total = [type.dtype] * 2, None
    for k in range(left.shape[-1]):
        x = vectors.pick(f, a, np.broadcast_to(left[..., :, k, None], type.shape).ravel().tolist())
        y = vectors.pick(f, b, np.broadcast_to(right[..., None, k, :], type.shape).ravel().tolist())
        if total is not None and times == multiply and type.dtype.kind == "f":
            total = f.math("fmuladd", x, y, total)
        else:
            term = arithmetic.apply(f, times, dtypes, (x, y))
            total = term if total is None else arithmetic.apply(f, add, dtypes, (total, term))
    assert total is not None
    return total


def _operands(loops: Loops) -> list[MemRef]:
    """C, A and B, from loops over the items, the rows, the terms and the columns."""
    (sink,), (*items, row, term, column) = loops.kernel.reductions, range(len(loops.extents))
    a, b = (factor.operand for factor in sink.term.inputs if isinstance(factor, Load))
    arrays = []
    for operand, sides in (sink.operand, (row, column)), (a, (row, term)), (b, (term, column)):
        start, strides = loops.operands[operand].start, loops.operands[operand].strides
        assert isinstance(start, Pointer)
        arrays.append(MemRef(start, loops.extents, strides).permuted([*items, *sides]))
    return arrays


def in_tiles(frame: RegionFrame, node: Node, loops: Loops, *, in_strips: bool = False) -> bool:
    """Emit the nest of a product as a call of the runtime, and say whether that may use threads."""
    f, (result, a, b) = frame.f, _operands(loops)
    matrices = _join_batches([result, a, b])
    is_strip = in_strips and (b.strides[0] == 0 or len(b.shape) == 2)
    frame.context.poll(saturated(f, result.size * a.shape[-1]))
    with _each_batch(f, matrices) as (c, a, b):
        batch, m, n, k = (size if isinstance(size, int) else value_of(f, size) for size in (*c.shape, a.shape[2]))
        described = [gemm.Matrix(x.data.address, *(value_of(f, x.strides[i]) for i in (1, 2, 0))) for x in (c, a, b)]
        arena, element, scales = frame.context.arena, type_of(c.dtype), isinstance(node.primitive, ScaleMatMul)
        gemm.multiply(f, arena, element, *described, m=m, n=n, k=k, batch=batch, scales=scales, is_strip=is_strip)
    return gemm.may_use_threads(type_of(result.dtype), product(loops.extents))


def _join_batches(matrices: Sequence[MemRef]) -> list[MemRef]:
    """C, A and B with at least one batch axis and as few as can be, the longest last.

    Items that share B, and whose rows follow on from each other, become more rows.
    """
    c, a, b = matrices
    axes: list[tuple[Count, list[Count]]] = [(c.shape[-2], [c.strides[-2], a.strides[-2], 0])]
    for axis in reversed(range(len(c.shape) - 2)):
        extent, steps = axes[-1]
        strides = [matrix.strides[axis] for matrix in matrices]
        if strides == [step * extent for step in steps]:
            axes[-1] = extent * c.shape[axis], steps
        elif c.shape[axis] != 1:
            axes.append((c.shape[axis], strides))
    rows, batches = axes[0][0], sorted(axes[1:], key=lambda axis: estimate(axis[0])) or [(1, [0, 0, 0])]
    return [
        MemRef(
            matrix.data,
            (*(extent for extent, _ in batches), b.shape[-2] if matrix is b else rows, matrix.shape[-1]),
            (*(strides[position] for _, strides in batches), *matrix.strides[-2:]),
        )
        for position, matrix in enumerate(matrices)
    ]


@contextmanager
def _each_batch(f: FunctionBuilder, matrices: Sequence[MemRef]) -> Iterator[Sequence[MemRef]]:
    """Loop over all batch axes but the last."""
    with ExitStack() as loops:
        for extent in matrices[0].shape[:-3]:
            index = count_of(loops.enter_context(f.range(0, value_of(f, extent), is_final=True)))
            matrices = [matrix.item(f, index) for matrix in matrices]
        yield matrices
