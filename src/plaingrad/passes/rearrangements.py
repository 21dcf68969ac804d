"""Broadcast sinking and shape folding: broadcasts move towards the results, and chains of reshapes or permutes merge.

before:  y = exp(broadcast(x, s));  z = reshape(reshape(a, t), u)
after:   y = broadcast(exp(x), s);  z = reshape(a, u)
"""

from __future__ import annotations

import math

from plaingrad.ir import OBJECT, Atom, Const, Size, atom_size
from plaingrad.passes.copying import definition
from plaingrad.passes.rewriting import Rewriter, repeats_statically, rewrite
from plaingrad.primitives.elementwise import Elementwise, multiply
from plaingrad.primitives.reductions import Reduction, Sum
from plaingrad.primitives.shapes import Broadcast, Empty, Permute, Reshape


def unrepeated(r: Rewriter, atom: Atom) -> Atom:
    """A smaller operand that means the same to an elementwise operation, or the atom itself."""
    if not atom.type.shape:
        return atom
    if isinstance(atom, Const):
        if atom.value.size and atom.type.dtype != OBJECT:
            first = atom.value.flat[:1]
            if first.tobytes() * atom.value.size == atom.value.tobytes():
                return Const(first[0])
        return atom
    match r.source(atom):
        case (Broadcast(), x, *_) if repeats_statically(x.type.shape, atom.type.shape):
            return unrepeated(r, x)
        case (Reshape(), x, *_) if atom.type.shape == (1,) * (atom.type.ndim - x.type.ndim) + x.type.shape:
            return unrepeated(r, x)
    return atom


def _long_axes(shape: tuple[Size, ...]) -> list[int]:
    return [axis for axis, size in enumerate(shape) if size != 1]


@rewrite(Elementwise)
def compute_before_repeating(r: Rewriter, primitive: Elementwise, *operands: Atom) -> Atom | None:
    """`sin(broadcast(x))` → `broadcast(sin(x))`."""
    for operand in operands:
        if operand.type.shape and unrepeated(r, operand) != operand:
            return r.apply(primitive, *(unrepeated(r, each) for each in operands))
    return None


@rewrite(Broadcast)
def broadcast_once(r: Rewriter, broadcast: Broadcast, x: Atom, *sizes: Atom) -> Atom | None:
    """`broadcast(broadcast(x))` → `broadcast(x)`."""
    shape = tuple(map(atom_size, sizes))
    if shape == (1,) * (len(shape) - x.type.ndim) + x.type.shape:
        return r.reshape(x, shape)
    match r.source(x):
        case (Broadcast(), inner, *_):
            return r.apply(broadcast, inner, *sizes)
    smaller = unrepeated(r, x)
    return None if smaller is x else r.apply(broadcast, smaller, *sizes)


@rewrite(Reshape)
def reshape_once(r: Rewriter, _: Reshape, x: Atom, *sizes: Atom) -> Atom | None:
    """`reshape(reshape(x))` → `reshape(x)`."""
    shape = tuple(map(atom_size, sizes))
    if shape == x.type.shape:
        return x
    match r.source(x):
        case (Reshape(), inner, *_):
            return r.reshape(inner, shape)
        case (Empty() as empty, *_):
            return r.apply(empty, *sizes)
        case (Broadcast(), inner, *_) if not inner.type.shape:
            return inner  # type: ignore[no-any-return]
        case (Broadcast(), inner, *_) if repeats_statically(inner.type.shape, x.type.shape):
            before, after = _long_axes(x.type.shape), _long_axes(shape)
            if [x.type.shape[axis] for axis in before] == [shape[axis] for axis in after]:
                kept = {
                    new: inner.type.shape[old - x.type.ndim]
                    for old, new in zip(before, after)
                    if x.type.ndim - old <= inner.type.ndim
                }
                return r.reshape(inner, [kept.get(axis, 1) for axis in range(len(shape))])
    return None


def _with_all_axes(r: Rewriter, x: Atom, ndim: int) -> Atom:
    return r.reshape(x, (1,) * (ndim - x.type.ndim) + x.type.shape)


@rewrite(Permute)
def permute_once(r: Rewriter, outer: Permute, x: Atom) -> Atom | None:
    """`permute(permute(x))` → `permute(x)`, or a `reshape` if only axes of size 1 move."""
    moved = [axis for axis in outer.axes if x.type.shape[axis] != 1]
    if moved == sorted(moved):
        return r.reshape(x, [x.type.shape[axis] for axis in outer.axes])
    match r.source(x):
        case (Permute(axes), inner):
            return r.apply(Permute(tuple(axes[axis] for axis in outer.axes)), inner)
        case (Broadcast(), inner, *_) if repeats_statically(inner.type.shape, x.type.shape):
            return r.apply(outer, _with_all_axes(r, inner, x.type.ndim))
    return None


@rewrite(Reduction)
def reduce_single_elements(r: Rewriter, reduction: Reduction, x: Atom) -> Atom | None:
    """`sum(x)` over axes of size 1 → `reshape(x)`. The sum of -0.0 alone keeps its sign."""
    if all(x.type.shape[axis] == 1 for axis in reduction.axes):
        return r.reshape(x, reduction.infer(x).shape)
    return None


@rewrite(Sum)
def count_repeats(r: Rewriter, total: Sum, x: Atom) -> Atom | None:
    """`sum(broadcast(x, n))` → `n * x`. A sum of equal terms is a product, which rounds only once."""
    match definition(x):
        case (Broadcast(), *_) if x.type.dtype.kind == "f" and (inner := unrepeated(r, x)) is not x:
            inner = _with_all_axes(r, inner, x.type.ndim)
            repeats = [x.type.shape[axis] for axis in total.axes if inner.type.shape[axis] == 1]
            if all(type(size) is int and size > 0 for size in repeats):
                return r.apply(multiply, r.apply(total, inner), Const(math.prod(repeats), x.type.dtype))
    return None
