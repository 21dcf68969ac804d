"""Algebraic simplification of elementwise operations. Each keeps every bit of the result, unless it says otherwise.

before:  x * 1;  a + -b;  x / 4.0;   where(~c, a, b)
after:   x;      a - b;   x * 0.25;  where(c, b, a)
"""

from __future__ import annotations

import math

import numpy as np

from plaingrad.ir import BOOL, Atom, Const, zero
from plaingrad.passes.copying import definition
from plaingrad.passes.rewriting import Rewriter, number, rewrite
from plaingrad.primitives import elementwise
from plaingrad.primitives.elementwise import Cast, Multiply, Scale, Ufunc, Where, bitwise_and, bitwise_or, invert, where


def _is_real(atom: Atom) -> bool:
    """A complex product with 1 turns an infinite part into NaN, and so these identities leave it alone."""
    return atom.type.dtype.kind in "iuf"


@rewrite(Scale)
def scale_by_known_factor(r: Rewriter, _: Scale, x: Atom, y: Atom) -> Atom | None:
    """`scale(x, 2)` → `x * 2`, and `scale(x, cast(mask))` → `where(mask, x, 0)`.

    A zero that comes out may have the other sign.
    """
    for value, factor in (x, y), (y, x):
        if (known := number(factor)) is not None and np.isfinite(known):
            if known == 1:
                return value
            return r.apply(elementwise.multiply, value, factor) if known else zero(value.type.dtype)
        match definition(factor):
            case (Cast(), mask) if mask.type.dtype == BOOL:
                return r.apply(where, mask, value, zero(value.type.dtype))
    return None


@rewrite(Multiply)
def multiply_by_sign(r: Rewriter, primitive: Multiply, x: Atom, y: Atom) -> Atom | None:
    """`x * -1` → `-x`, and `-x * 2` → `x * -2`."""
    for value, factor in (x, y), (y, x):
        if _is_real(value) and (known := number(factor)) is not None:
            if abs(known) == 1:
                return value if known == 1 else r.apply(elementwise.negative, value)
            match definition(value):
                case (elementwise.negative, inner) if value.type.dtype.kind == "f":
                    return r.apply(primitive, inner, Const(-known, value.type.dtype))
    return None


@rewrite(elementwise.divide)
def divide_by_power_of_two(r: Rewriter, _: Ufunc, x: Atom, y: Atom) -> Atom | None:
    """`x / 4` → `x * 0.25`."""
    if _is_real(x) and (known := number(y)) and abs(math.frexp(known)[0]) == 0.5 and 2**-100 < abs(known) < 2**100:
        return r.apply(elementwise.multiply, x, Const(1 / known, x.type.dtype))
    return None


def _changes_nothing(term: Atom, sign: int) -> bool:
    """Adding 0.0 turns -0.0 into 0.0, but adding -0.0 changes nothing."""
    return number(term) == 0 and (term.type.dtype.kind != "f" or math.copysign(1, number(term)) * sign < 0)


@rewrite(elementwise.add, elementwise.subtract)
def add_simply(r: Rewriter, primitive: Ufunc, x: Atom, y: Atom) -> Atom | None:
    """`x - 0` → `x`, and `x + -y` → `x - y`."""
    if not _is_real(x):
        return None
    sign = 1 if primitive == elementwise.add else -1
    for first, second in [(x, y), (y, x)] if sign > 0 else [(x, y)]:
        if _changes_nothing(second, sign):
            return first
        match definition(second):
            case (elementwise.negative, inner):
                return r.apply(elementwise.subtract if sign > 0 else elementwise.add, first, inner)
    return None


@rewrite(elementwise.negative, invert)
def undo(r: Rewriter, primitive: Ufunc, x: Atom) -> Atom | None:
    """`-(-x)` → `x`."""
    match definition(x):
        case (inner, original) if inner == primitive:
            return original  # type: ignore[no-any-return]
    return None


@rewrite(bitwise_and, bitwise_or)
def decide_logic(r: Rewriter, primitive: Ufunc, x: Atom, y: Atom) -> Atom | None:
    """`x & True` → `x`, and `x | x` → `x`."""
    if x is y:
        return x
    for value, other in (x, y), (y, x):
        if value.type.dtype == BOOL and (known := number(other)) is not None:
            return value if known == (primitive == bitwise_and) else other
    return None


@rewrite(Where)
def choose_simply(r: Rewriter, _: Where, condition: Atom, x: Atom, y: Atom) -> Atom | None:
    """`where(~c, x, y)` → `where(c, y, x)`, and `where(c, x, x)` → `x`."""
    if (known := number(condition)) is not None or x == y:
        return x if known else y
    match definition(condition), definition(x), definition(y):
        case (elementwise.invert, opposite), _, _:
            return r.apply(where, opposite, y, x)
        case _, (Where(), inner, taken, _), _ if inner is condition:
            return r.apply(where, condition, taken, y)
        case _, _, (Where(), inner, _, taken) if inner is condition:
            return r.apply(where, condition, x, taken)
    if x.type.dtype == BOOL and (known := number(x)) is not None:
        return r.apply(bitwise_or, condition, y) if known else r.apply(bitwise_and, r.apply(invert, condition), y)
    if x.type.dtype == BOOL and (known := number(y)) is not None:
        return r.apply(bitwise_or, r.apply(invert, condition), x) if known else r.apply(bitwise_and, condition, x)
    return None


def _is_choice_of_constants(atom: Atom, depth: int = 3) -> bool:
    match definition(atom):
        case (Where(), _, x, y) if depth:
            return _is_choice_of_constants(x, depth - 1) and _is_choice_of_constants(y, depth - 1)
        case (Cast(), x):
            return bool(x.type.dtype == BOOL)
    return number(atom) is not None


@rewrite(elementwise.equal, elementwise.not_equal)
def compare_tag(r: Rewriter, test: Ufunc, tag: Atom, constant: Atom) -> Atom | None:
    """`where(c, 1, 2) == 1` → `c`.

    A number that only records which way a branch went is tested by the branch's condition.
    """
    if number(constant) is None or not _is_choice_of_constants(tag):
        return None
    match definition(tag):
        case (Where(), condition, x, y):
            pass
        case (Cast(dtype), condition):
            x, y = Const(1, dtype), Const(0, dtype)
        case _:
            return None
    return r.apply(where, condition, r.apply(test, x, constant), r.apply(test, y, constant))


@rewrite(Cast)
def cast_once(r: Rewriter, cast: Cast, x: Atom) -> Atom | None:
    """`cast(cast(x))` → `cast(x)`, if the first loses nothing."""
    if x.type.dtype == cast.dtype:
        return x
    match definition(x):
        case (Cast(wider), original) if original.type.dtype == BOOL or (
            original.type.dtype.kind == wider.kind and np.can_cast(original.type.dtype, wider)
        ):
            return r.apply(cast, original)
    return None
