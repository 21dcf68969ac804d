"""Strength reduction of powers of the bases -1 and 2, whose results are exact.

before:  (-1) ** k;        2 ** k;  (-1.0) ** float(k)
after:   1 - 2 * (k & 1);  1 << k;  where(float(k) is even, 1.0, -1.0)
"""

from __future__ import annotations

from plaingrad.ir import Atom, Const
from plaingrad.passes.copying import definition
from plaingrad.passes.rewriting import Rewriter, number, rewrite
from plaingrad.primitives.elementwise import Cast, Ufunc, bitwise_and, equal, less, multiply, subtract, where
from plaingrad.primitives.ufuncs import ceil, floor, left_shift, power, rint, trunc


def _is_whole(atom: Atom) -> bool:
    match definition(atom):
        case (Cast(), x):
            return x.type.dtype.kind in "iu" and atom.type.dtype.kind == "f"
    return False


@rewrite(power)
def raise_simple_base(r: Rewriter, _: Ufunc, x: Atom, y: Atom) -> Atom | None:
    """The exponent of an integer has been checked not to be negative."""
    base, dtype = number(x), x.type.dtype
    if base == 2 and dtype.kind in "iu":
        return r.apply(left_shift, Const(1, dtype), y)
    if base == -1 and dtype.kind == "i":
        twice = r.apply(multiply, r.apply(bitwise_and, y, Const(1, dtype)), Const(2, dtype))
        return r.apply(subtract, Const(1, dtype), twice)
    if base == -1 and _is_whole(y):
        half = r.apply(multiply, y, Const(0.5, dtype))
        return r.apply(where, r.apply(equal, r.apply(floor, half), half), Const(1, dtype), x)
    return None


@rewrite(floor, ceil, trunc, rint)
def round_whole_number(r: Rewriter, _: Ufunc, x: Atom) -> Atom | None:
    """`floor(float(k))` → `float(k)`."""
    return x if _is_whole(x) else None


@rewrite(less)
def compare_with_itself(r: Rewriter, _: Ufunc, x: Atom, y: Atom) -> Atom | None:
    """`float(k) < float(k)` → `False`, which is what remains of Python's test for a fractional exponent."""
    return Const(False) if x is y and _is_whole(x) else None
