"""Derives the polynomials and constants of the vector maths, and writes them to `maths/coefficients.py`.

Run `python tools/derive_coefficients.py` after changing a fit.
"""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import mpmath as mp

TARGET = Path(__file__).parents[1] / "src/plaingrad/backends/cpu/maths/coefficients.py"
WORKING_BITS = 256
GRID_POINTS = 400
PRECISION = {32: 24, 64: 53}

Curve = Callable[[mp.mpf], mp.mpf]


@dataclass(frozen=True)
class Fit:
    """The polynomial P that minimises the largest `weight * |P - function|` between `low` and `high`.

    The weight turns an error in P into the relative error of the kernel's result.
    """

    name: str
    formula: str
    function: Curve
    weight: Curve
    low: float
    high: float
    terms: dict[int, int]


def of_square(curve: Curve) -> Curve:
    return lambda z: curve(mp.sqrt(z))


def scaled_erfc(x: mp.mpf) -> mp.mpf:
    return mp.erfc(x) * (1 + 2 * x) * mp.exp(x**2)


FITS = [
    Fit(
        "EXP",
        "exp(r) = 1 + r + r² P(r)",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / mp.exp(r),
        -0.3467,
        0.3467,
        {32: 5, 64: 10},
    ),
    Fit(
        "EXPM1",
        "expm1(r) = r + r² P(r)",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / abs(mp.expm1(r)),
        -0.3467,
        0.3467,
        {32: 5, 64: 11},
    ),
    Fit(
        "ATANH",
        "2 atanh(s) = 2s + s³ P(s²)",
        of_square(lambda s: 2 * (mp.atanh(s) - s) / s**3),
        lambda z: z / 2,
        0,
        0.1716**2,
        {32: 3, 64: 7},
    ),
    Fit(
        "PRECISE_ATANH",
        "2 atanh(s) = 2s + 2s³/3 + s⁵ P(s²)",
        of_square(lambda s: 2 * (mp.atanh(s) - s - s**3 / 3) / s**5),
        lambda z: z**2 / 2,
        0,
        0.1716**2,
        {32: 3, 64: 8},
    ),
    Fit(
        "SIN",
        "sin(r) = r + r³ P(r²)",
        of_square(lambda r: (mp.sin(r) - r) / r**3),
        of_square(lambda r: r**3 / mp.sin(r)),
        0,
        0.7854**2,
        {32: 3, 64: 6},
    ),
    Fit(
        "COS",
        "cos(r) = 1 + r² P(r²)",
        of_square(lambda r: (mp.cos(r) - 1) / r**2),
        of_square(lambda r: r**2 / mp.cos(r)),
        0,
        0.7854**2,
        {32: 4, 64: 7},
    ),
    Fit(
        "TAN",
        "tan(r) = r + r³ P(r²)",
        of_square(lambda r: (mp.tan(r) - r) / r**3),
        of_square(lambda r: r**3 / mp.tan(r)),
        0,
        0.7854**2,
        {32: 7, 64: 15},
    ),
    Fit(
        "ARCTAN",
        "arctan(t) = t + t³ P(t²)",
        of_square(lambda t: (mp.atan(t) - t) / t**3),
        of_square(lambda t: t**3 / mp.atan(t)),
        0,
        0.5**2,
        {32: 5, 64: 12},
    ),
    Fit(
        "ARCSIN",
        "arcsin(x) = x + x³ P(x²)",
        of_square(lambda x: (mp.asin(x) - x) / x**3),
        of_square(lambda x: x**3 / mp.asin(x)),
        0,
        0.5**2,
        {32: 5, 64: 12},
    ),
    Fit(
        "COTH",
        "r coth(r) = 1 + r² P(r²)",
        of_square(lambda r: (r * mp.coth(r) - 1) / r**2),
        of_square(lambda r: r * mp.tanh(r)),
        0,
        0.6066**2,
        {32: 4, 64: 8},
    ),
    Fit(
        "SINH",
        "sinh(x) = x + x³ P(x²)",
        of_square(lambda x: (mp.sinh(x) - x) / x**3),
        of_square(lambda x: x**3 / mp.sinh(x)),
        0,
        1,
        {32: 4, 64: 7},
    ),
    Fit(
        "ERF",
        "erf(x) = x + x P(x²)",
        of_square(lambda x: mp.erf(x) / x - 1),
        of_square(lambda x: x / mp.erf(x)),
        0,
        1,
        {32: 7, 64: 12},
    ),
    Fit(
        "LOG_ERFC",
        "erfc(1 + t) = exp(P(t))",
        lambda t: mp.log(mp.erfc(1 + t)),
        lambda t: mp.erfc(1 + t) + mp.ldexp(1, -40),
        0,
        5,
        {32: 8, 64: 18},
    ),
    Fit(
        "ERFC",
        "erfc(x) exp(x²) (1 + 2x) = 1 + t P(t - 1/2), t = x / (x + 3),",
        lambda u: (scaled_erfc(3 * (u + 0.5) / (0.5 - u)) - 1) / (u + 0.5),
        lambda u: u + 0.5,
        -0.5,
        0.4,
        {64: 23},
    ),
]


@dataclass(frozen=True)
class Split:
    """A constant as a sum of floats, whose leading parts are short enough to multiply without rounding."""

    name: str
    meaning: str
    value: Callable[[], mp.mpf]
    bits: dict[int, tuple[int, ...]]


HALVES = {32: (12, 24), 64: (26, 53)}
SPLITS = [
    Split("LN2", "log(2), whose head times any exponent is exact", lambda: mp.log(2), {32: (15, 24), 64: (41, 53)}),
    Split("LOG2_E", "1 / log(2)", lambda: 1 / mp.log(2), HALVES),
    Split("LOG10_E", "1 / log(10)", lambda: 1 / mp.log(10), HALVES),
    Split("LOG10_2", "log10(2)", lambda: mp.log10(2), HALVES),
    Split("TWO_THIRDS", "2 / 3", lambda: mp.mpf(2) / 3, {32: (24, 24), 64: (53, 53)}),
    Split("QUARTER_PI", "π / 4, whose head times 3 is exact", lambda: mp.pi / 4, {32: (22, 24), 64: (51, 53)}),
    Split(
        "HALF_PI",
        "π / 2 in float64 parts, all but the last exact when multiplied by an integer below 2**23",
        lambda: mp.pi / 2,
        {32: (30, 53), 64: (30, 20, 30, 53)},
    ),
]


def rounded(value: mp.mpf, bits: int) -> float:
    with mp.workprec(bits):
        return float(+value)


def alternating_peaks(errors: list[mp.mpf], count: int) -> list[int]:
    """The positions of `count` extremes of alternating sign, the largest of all among them."""
    runs = itertools.groupby(range(len(errors)), key=lambda i: errors[i] > 0)
    peaks = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def horner(coefficients: list[mp.mpf], x: mp.mpf) -> mp.mpf:
    return reduce(lambda total, coefficient: total * x + coefficient, reversed(coefficients))


def remez(fit: Fit, width: int) -> tuple[list[float], mp.mpf]:
    """The coefficients, constant term first, by Remez's exchange on a Chebyshev grid, and their error once rounded."""
    terms = fit.terms[width]
    middle, radius = (mp.mpf(fit.low) + fit.high) / 2, (mp.mpf(fit.high) - fit.low) / 2
    grid = [middle - radius * mp.cospi(mp.mpf(2 * i + 1) / (2 * GRID_POINTS)) for i in range(GRID_POINTS)]
    values, weights = [fit.function(x) for x in grid], [fit.weight(x) for x in grid]

    def errors(coefficients: list[mp.mpf]) -> list[mp.mpf]:
        return [w * (horner(coefficients, x) - y) for x, y, w in zip(grid, values, weights)]

    reference = [i * (GRID_POINTS - 1) // terms for i in range(terms + 1)]
    while True:
        rows = [[grid[i] ** j for j in range(terms)] + [(-1) ** n / weights[i]] for n, i in enumerate(reference)]
        *solution, _ = mp.lu_solve(rows, [values[i] for i in reference])
        previous, reference = reference, alternating_peaks(errors(solution), terms + 1)
        if reference == previous:
            coefficients = [rounded(c, PRECISION[width]) for c in solution]
            return coefficients, max(map(abs, errors(coefficients)))


def parts(split: Split, width: int) -> Iterator[float]:
    rest = split.value()
    for bits in split.bits[width]:
        part = rounded(rest, bits)
        yield part
        rest -= part


def table(name: str, comment: str, rows: dict[int, list[float]]) -> Iterator[str]:
    yield from ("", f"# {comment}.", f"{name}: Table = {{")
    for width, numbers in rows.items():
        text = " ".join(f"{number!r}," for number in numbers)
        wrapped = textwrap.wrap(text, 120, initial_indent=" " * 8, subsequent_indent=" " * 8, break_on_hyphens=False)
        yield from (f"    {width}: (", *wrapped, "    ),")
    yield "}"


def lines() -> Iterator[str]:
    yield '"""Polynomials, constant term first, and split constants, as written by tools/derive_coefficients.py."""'
    yield from ("", "# Keyed by the width of the float.", "Table = dict[int, tuple[float, ...]]", "", "# fmt: off")
    for fit in FITS:
        found = {width: remez(fit, width) for width in fit.terms}
        errors = " and ".join(f"2**{float(mp.log(error, 2)):.1f}" for _, error in found.values())
        comment = f"{fit.formula} for P's argument in [{fit.low:.4g}, {fit.high:.4g}], to {errors}"
        yield from table(fit.name, comment, {width: coefficients for width, (coefficients, _) in found.items()})
    for split in SPLITS:
        yield from table(split.name, split.meaning, {width: list(parts(split, width)) for width in PRECISION})


def source() -> str:
    with mp.workprec(WORKING_BITS):
        return "\n".join(lines()) + "\n"


if __name__ == "__main__":
    TARGET.write_text(source(), encoding="utf-8")
