"""Type promotion and broadcasting: NumPy 2's rules for bringing operands to one dtype and one shape."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from plaingrad.ir import DTYPES, Const, Size
from plaingrad.primitives.checks import check
from plaingrad.primitives.elementwise import Cast, bitwise_and, bitwise_or, equal, less_equal, where
from plaingrad.primitives.shapes import broadcast, reshape
from plaingrad.staging import hooks
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import PYTHON_DTYPES, Input, Scalar, Staged, lift, size_of, staged_size, wrap

_PYTHON_TYPES = {dtype: kind for kind, dtype in PYTHON_DTYPES.items()}


def python_type(x: object) -> type | None:
    """`bool`, `int`, `float` or `complex` for a Python number, staged or not; else None."""
    if isinstance(x, Scalar):
        return _PYTHON_TYPES[x.dtype] if x.weak else None
    return type(x) if type(x) in PYTHON_DTYPES else None


def result_dtype(*operands: object) -> np.dtype[Any]:
    """As `np.result_type`."""
    return np.result_type(*(kind() if (kind := python_type(x)) else lift(x).dtype for x in operands))


def loop_dtypes(ufunc: np.ufunc, operands: Sequence[object]) -> tuple[np.dtype[Any], ...]:
    """The dtypes in which `ufunc` would take these operands."""
    kinds = [python_type(x) for x in operands]
    if all(kinds) or bool in kinds:
        kinds = [None if all(kinds) or kind is bool else kind for kind in kinds]
    described = [kind or (PYTHON_DTYPES.get(type(x)) or lift(x).dtype) for kind, x in zip(kinds, operands)]
    return _resolved(ufunc, *described)


@functools.lru_cache(maxsize=4096, typed=True)  # A dtype equals the Python type that it stands for.
def _resolved(ufunc: np.ufunc, *described: Any) -> tuple[np.dtype[Any], ...]:
    return ufunc.resolve_dtypes((*described, *[None] * ufunc.nout))[: ufunc.nin]


def convert(x: Input, dtype: np.dtype[Any]) -> Staged:
    """`x` in `dtype`, as `astype` gives it. A Python int that does not fit raises, as it does in NumPy."""
    if dtype not in DTYPES:
        raise Unsupported(f"the dtype {dtype} is not compiled")
    if type(x) in PYTHON_DTYPES:
        if dtype is PYTHON_DTYPES[type(x)]:
            return Scalar(Const(x, dtype))
        with np.errstate(over="ignore"):
            return Scalar(Const(x, dtype))
    x = lift(x)
    if x.dtype == dtype:
        return Scalar(x.atom) if x.weak else x
    if x.dtype not in DTYPES:
        raise Unsupported("a Python object is used as a number")
    if python_type(x) is int and dtype.kind in "iu":
        limits = np.iinfo(dtype)
        fits = bitwise_and(less_equal(int(limits.min), x), less_equal(x, min(int(limits.max), 2**63 - 1)))
        x = check(x, fits, OverflowError, f"Python integer {{}} out of bounds for {dtype}", x)
    return Cast(dtype)(x)


def broadcast_shape(
    *shapes: tuple[Size, ...], error: type[Exception] = ValueError, message: str = ""
) -> tuple[Size, ...]:
    """As `np.broadcast_shapes`, with a check wherever sizes are not provably equal.

    A `message` has a place for each size.
    """
    longest = max(shapes, key=len)
    if all(shape == longest or not shape for shape in shapes):
        return longest
    listed = " ".join("(" + ",".join(["{}"] * len(shape)) + "," * (len(shape) == 1) + ")" for shape in shapes)
    message = message or f"operands could not be broadcast together with shapes {listed} "
    details = [staged_size(size) for shape in shapes for size in shape]

    def combine(a: Size, b: Size) -> Size:
        if a == b or b == 1:
            return a
        if a == 1:
            return b
        if hooks.are_equal(a, b):
            # Restating an argument in a computed size costs nothing, but restating a result keeps it from fusing.
            return a if isinstance(a, int) or (not isinstance(b, int) and a.owner is None) else b
        known, other = map(staged_size, (b, a) if isinstance(b, int) else (a, b))
        ok = bitwise_or(equal(other, known), equal(other, 1))
        if not isinstance(known, int):
            known, ok = where(equal(known, 1), other, known), bitwise_or(ok, equal(known, 1))
        checked = check(known, ok, error, message, *details)
        return known if isinstance(known, int) else size_of(checked)

    sizes: list[Size] = [1] * len(longest)
    for shape in shapes:
        for axis in range(-len(shape), 0):
            sizes[axis] = combine(sizes[axis], shape[axis])
    return tuple(sizes)


def align(x: Staged, shape: tuple[Size, ...]) -> Staged:
    """`x`, which broadcasts to `shape`, with each of its sizes either statically 1 or that of `shape`."""
    own = x.type.shape
    sizes = tuple(1 if size == 1 else full for size, full in zip(own, shape[len(shape) - len(own) :]))
    if sizes == own:
        return x
    restated = [full if size != full and hooks.are_equal(size, full) else size for size, full in zip(own, sizes)]
    return wrap(broadcast(reshape(x, restated), sizes).atom)


def align_all(*operands: Staged) -> list[Staged]:
    """The staged operands, ready for an elementwise primitive."""
    if len({x.type.shape for x in operands} - {()}) <= 1:
        return list(operands)
    shape = broadcast_shape(*(x.type.shape for x in operands))
    return [align(x, shape) for x in operands]
