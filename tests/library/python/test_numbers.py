"""Python's operators, builtins, `math` and `cmath` give Python's own values, types and exceptions at the edges.

The draws are seeded. `PLAINGRAD_DRAWS=2000 pytest` makes a long run, which has all rows in native code.
"""

import cmath
import itertools
import math
import operator
import os
import random
import sys
import warnings
from fractions import Fraction

import numpy as np
import pytest

import plaingrad as pg

DRAWS = int(os.environ.get("PLAINGRAD_DRAWS", 40))
_SIZES = [0.0, 5e-324, 1e-310, 1e-170, 1e-17, 0.1, 0.5, 1.0, 1.5, 2.0, 2.5, 2.675, 3.0, 171.5, 709.9, 710.4, 1e15 + 0.5]
_SIZES += [2.0**53, 2.0**63, 1e170, 1e306, sys.float_info.max, math.inf]
FLOATS = [*_SIZES, *(-x for x in _SIZES), math.nan]
INTS = [0, 1, -1, 2, -2, 3, 5, 10, 25, -15, 64, 2**31, 2**53 + 1, -(2**53) - 1, 2**62 + 1, 2**63 - 1, -(2**63)]


def a_float(rng):
    return rng.choice(FLOATS) if rng.random() < 0.7 else rng.uniform(-1, 1) * 10.0 ** rng.choice([0, 1, 2, 20, -20])


def an_int(rng):
    return rng.choice(INTS) if rng.random() < 0.7 else rng.randint(-(2**62), 2**62) >> rng.choice([0, 8, 40, 58])


def a_list(rng):
    """Of a few values, so that some are tied or cancel."""
    values = [a_float(rng) for _ in range(4)]
    return [rng.choice(values) * rng.choice([1, -1]) for _ in range(7)]


# How to draw each kind of argument.
KINDS = {
    "f": a_float,
    "i": an_int,
    "k": lambda rng: rng.randint(-3, 70),
    "b": lambda rng: rng.random() < 0.5,
    "c": lambda rng: complex(a_float(rng), a_float(rng)),
    "z": lambda rng: complex(rng.choice([0, 1e150, *[rng.gauss(0, 3)] * 4]), rng.choice([0, rng.gauss(0, 3)])),
    "F": lambda rng: np.float64(a_float(rng)),
    "S": lambda rng: np.float32(a_float(rng)),
    "I": lambda rng: np.int64(an_int(rng)),
    "U": lambda rng: np.uint64(abs(an_int(rng)) * 2 % 2**64),
    "l": a_list,
    "v": lambda rng: np.array(a_list(rng)),
    "w": lambda rng: np.array([an_int(rng) for _ in range(4)]),
    "m": lambda rng: [an_int(rng), a_float(rng), an_int(rng), a_float(rng)],
}


def named(module, names):
    return [getattr(module, name) for name in names.split()]


_OF_A_FLOAT = """acos acosh asin asinh atan atanh cbrt cos cosh degrees erf erfc exp exp2 expm1 fabs frexp gamma
isfinite isinf isnan lgamma log log10 log1p log2 modf radians sin sinh sqrt tan tanh ulp"""
_OF_A_COMPLEX = """acos acosh asin asinh atan atanh cos cosh exp isfinite isinf isnan log log10 polar sin sinh sqrt tan
tanh"""
# Functions, and the kinds of the arguments for which to try each.
TABLE = [
    (named(operator, "add sub mul truediv"), "ff ii if fb cc cf ic fS"),
    ([operator.floordiv, operator.mod, divmod], "ff ii if fi"),
    (named(operator, "lt le eq ne"), "ff if fi ic iF iS Uf iU"),
    ([pow], "ff fk kk kf zk zz kki"),
    (named(operator, "lshift rshift"), "ik"),
    (named(operator, "and_ or_ xor"), "ii bb ib"),
    ([abs, operator.neg, bool, complex], "f i c b"),
    ([int, float, round, *named(math, "floor ceil trunc")], "f i b S I U c"),
    ([lambda x: round(x, 2), lambda x: round(x, 0), lambda x: round(x, -1), lambda x: round(x, 20)], "f i F"),
    ([min, max], "ff if fS iU fff l v m"),
    ([sum, sorted, any, all, math.prod, math.fsum, lambda x: sorted(x, key=abs, reverse=True)], "l v w m"),
    (named(math, _OF_A_FLOAT), "f i"),
    (named(math, "atan2 copysign fmod hypot isclose log nextafter pow remainder"), "ff if"),
    ([math.hypot], "fff"),
    ([math.dist], "ll"),
    ([math.ldexp], "fk fi"),
    (named(math, "gcd lcm"), "ii"),
    ([math.isqrt], "i U f"),
    ([math.factorial], "k f"),
    (named(math, "comb perm"), "kk"),
    (named(cmath, _OF_A_COMPLEX), "c f"),
    ([cmath.rect, complex], "ff"),
    ([cmath.isclose, cmath.log, complex], "cc"),
]
ROWS = [(f, kinds) for functions, each in TABLE for f, kinds in itertools.product(functions, each.split())]

NATIVE_ROWS = [(operator.truediv, "ii"), (operator.lt, "if"), (math.fsum, "v"), (cmath.asin, "c"), (cmath.acosh, "c")]


def outcome(function, args):
    try:
        return function(*args)
    except (ArithmeticError, ValueError, TypeError) as error:
        return type(error)


def agrees(found, expected, tolerance):
    if type(found) is not type(expected):
        return False
    if isinstance(expected, list | tuple):
        return len(found) == len(expected) and all(agrees(*pair, tolerance) for pair in zip(found, expected))
    if isinstance(expected, complex) and cmath.isfinite(expected):
        error = max(abs(found.real - expected.real), abs(found.imag - expected.imag))
        return error <= tolerance * max(abs(expected.real), abs(expected.imag), 1e-300) and cmath.isfinite(found)
    if isinstance(expected, complex):  # Versions of Python differ in the other part of a number that has a NaN.
        parts = [(found.real, expected.real), (found.imag, expected.imag)]
        return cmath.isnan(found) if cmath.isnan(expected) else all(agrees(*pair, tolerance) for pair in parts)
    if isinstance(expected, float | np.floating) and expected != 0:
        return math.isclose(found, expected, rel_tol=tolerance, abs_tol=tolerance * 1e-295) or str(found) == str(
            expected
        )
    return repr(found) == repr(expected)


def tolerance_of(function, kinds):
    """Elementary functions may differ in their last digits, and all else is exact."""
    is_elementary = function in named(math, _OF_A_FLOAT + " atan2 dist hypot pow") or function.__module__ == "cmath"
    return 1e-12 * (is_elementary or function is pow or "c" in kinds)


def differences(function, kinds, backend):
    compiled = pg.jit(lambda *args: function(*args), backend=backend, fallback="allow")
    rng = random.Random(kinds)
    with warnings.catch_warnings(action="ignore"):
        for _ in range(DRAWS):
            args = [KINDS[kind](rng) for kind in kinds]
            if not agrees(
                found := outcome(compiled, args), expected := outcome(function, args), tolerance_of(function, kinds)
            ):
                yield args, found, expected


@pytest.mark.parametrize(("function", "kinds"), ROWS, ids=lambda each: getattr(each, "__name__", each))
def test_agrees_with_python(function, kinds):
    backend = "cpu" if "PLAINGRAD_DRAWS" in os.environ or (function, kinds) in NATIVE_ROWS else "vm"
    assert not list(differences(function, kinds, backend))[:3]


def test_a_python_int_is_compared_with_a_float_exactly():
    assert pg.jit(lambda n, x: (n == x, n > x))(2**53 + 1, 2.0**53) == (False, True)


def test_true_division_of_python_ints_rounds_once():
    assert pg.jit(lambda n, d: n / d)(2**53 + 1, 3) == (2**53 + 1) / 3


@pytest.mark.parametrize("x", [2.0, np.float64(2.0)])
def test_a_fraction_joins_a_float_as_a_float(x):
    def f(x):
        return x * Fraction(1, 3), Fraction(1, 3) / x, x ** Fraction(1, 3)

    assert repr(pg.jit(f, fallback="error", backend="vm")(x)) == repr(f(x))
