"""The real and imaginary parts of numbers and arrays, their conjugates and their angles."""

from __future__ import annotations

import functools

import numpy as np

from plaingrad.frontend import prelude
from plaingrad.ir import BOOL, INDEX
from plaingrad.library.numpy.core.creation import cast_for_storing
from plaingrad.library.numpy.core.ufuncs import formula
from plaingrad.library.support.operands import NDArray, as_array, operand, strong
from plaingrad.library.support.results import fit, fresh, weak
from plaingrad.primitives import complexes, views
from plaingrad.primitives.complexes import make_complex
from plaingrad.primitives.promotion import convert, python_type
from plaingrad.primitives.shapes import broadcast, zeros
from plaingrad.primitives.surrogates import special_case
from plaingrad.staging.hooks import attribute, implements, method
from plaingrad.staging.places import Cell
from plaingrad.staging.staged import Array, ArrayLike, Real, Scalar, Staged, atom_of, lift


def _number(x: ArrayLike) -> Staged:
    """`x`, staged. The parts of a Python bool are ints."""
    return weak(convert(operand(x), INDEX)) if python_type(x) is bool else lift(operand(x))


def _part(whole: Staged, part: Staged, name: str) -> Staged:
    """The part of an array is a view of it."""
    if not isinstance(whole, Array):
        return Scalar(atom_of(part), whole.weak)
    alias = views.may_alias_copy(whole, atom_of(part), views.order_of(whole).with_gaps(), lambda z, _: getattr(z, name))
    alias.cell.writeable = all(cell.writeable for cell in views.cells_of(whole))
    return alias


@implements(np.real)
@attribute("real")
def real(val: ArrayLike) -> Staged:
    z = _number(val)
    return _part(z, complexes.real(z), "real") if z.dtype.kind == "c" else z


@implements(np.imag)
@attribute("imag")
def imag(val: ArrayLike) -> Staged:
    z = _number(val)
    if z.dtype.kind == "c":
        return _part(z, complexes.imag(z), "imag")
    nothing = zeros(z.shape, z.dtype).atom
    return Array(Cell(nothing, writeable=False)) if isinstance(z, Array) else Scalar(nothing, z.weak)


def _assign_part(name: str, z: Array, value: ArrayLike, /) -> None:
    if z.dtype.kind != "c":
        if name == "imag":
            raise TypeError("array does not have imaginary part to set")
        z[...] = value
        return
    parts = {"real": complexes.real(z), "imag": complexes.imag(z)}
    parts[name] = broadcast(fit(cast_for_storing(value, parts[name].dtype), z.shape), z.shape)
    views.assign(z, make_complex(*parts.values()))


implements(np.ndarray.real)(functools.partial(_assign_part, "real"))
implements(np.ndarray.imag)(functools.partial(_assign_part, "imag"))
formula(np.conjugate)(complexes.conjugated)


@method("conjugate", "conj")
def conjugate(z: ArrayLike) -> Staged:
    z = _number(z)
    if z.dtype.kind != "c":
        return z
    return weak(complexes.conjugate(z)) if z.weak else np.conjugate(z)


@implements(np.angle)
def angle(z: ArrayLike, deg: bool = False) -> Staged:
    z = strong(z)
    radians = np.arctan2(complexes.imag(z), complexes.real(z)) if z.dtype.kind == "c" else np.arctan2(0, z)
    return fresh(radians * (180 / np.pi) if deg else radians)


@implements(np.iscomplexobj)
def iscomplexobj(x: ArrayLike) -> bool:
    return bool(strong(x).dtype.kind == "c")


@implements(np.isrealobj)
def isrealobj(x: ArrayLike) -> bool:
    return not iscomplexobj(x)


@implements(np.iscomplex)
def iscomplex(x: ArrayLike) -> Staged:
    z = strong(x)
    return z.imag != 0 if z.dtype.kind == "c" else zeros(z.shape, BOOL)


@implements(np.isreal)
def isreal(x: ArrayLike) -> Staged:
    return imag(x) == 0


def _without_noise(a: NDArray, tolerance: float) -> NDArray:
    is_real = np.all(abs(a.imag) < (tolerance * np.finfo(a.dtype).eps if tolerance > 1 else tolerance))
    if special_case(is_real, np.sum(a)):
        return a.real
    return a


@implements(np.real_if_close)
def real_if_close(a: ArrayLike, tol: Real = 100) -> object:
    a = as_array(a)
    return prelude.run(_without_noise, a, tol) if a.dtype.kind == "c" else a
