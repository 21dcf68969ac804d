"""Derives the polynomials of the special functions, and writes them to `special/coefficients.py`.

Run `python tools/derive_special.py` after changing a fit.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, partial
from pathlib import Path

import mpmath as mp

TARGET = Path(__file__).parents[1] / "src/plaingrad/primitives/special/coefficients.py"
WORKING_BITS = 160
POINTS = 40
TOLERANCE = 2**-55  # Of the largest term that is dropped, relative to the largest that is kept.
BERNOULLI_TERMS = 8
STUDENT_TERMS = 6


@dataclass(frozen=True)
class Fit:
    """The Chebyshev series of `function` between `low` and `high`, cut off at double precision."""

    name: str
    formula: str
    function: Callable[[mp.mpf], mp.mpf]
    low: float
    high: float


def scaled_erfcx(t: mp.mpf) -> mp.mpf:
    x = 4 * (1 + t) / (1 - t)
    return (x + 0.5) * mp.exp(x * x) * mp.erfc(x)


def near_erfinv(w: mp.mpf) -> mp.mpf:
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


def far_erfinv(s: mp.mpf) -> mp.mpf:
    return mp.findroot(lambda y: mp.log(mp.erfc(y)) + s**-4, s**-2) * s**2


def digamma_root() -> mp.mpf:
    return mp.findroot(mp.digamma, 1.46)


def near_j(order: int, z: mp.mpf) -> mp.mpf:
    x = mp.sqrt(z)
    return (mp.besselj(order, x) * mp.factorial(order) / (x / 2) ** order - 1) / z


def near_y(order: int, z: mp.mpf) -> mp.mpf:
    x = mp.sqrt(z)
    return (mp.pi / 2 * mp.bessely(order, x) - mp.log(x) * mp.besselj(order, x) + order / x) / x**order


def near_k(order: int, z: mp.mpf) -> mp.mpf:
    x = mp.sqrt(z)
    return (mp.besselk(order, x) + (-1) ** order * mp.log(x / 2) * mp.besseli(order, x) - order / x) / x**order


@cache
def envelope(order: int, z: mp.mpf) -> mp.mpc:
    """The Hankel function of 1/√z without its oscillation and decay: its real part, and its imaginary part / √z."""
    x = 1 / mp.sqrt(z)
    slow = mp.hankel1(order, x) * mp.expj((2 * order + 1) * mp.pi / 4 - x) * mp.sqrt(mp.pi * x / 2)
    return mp.mpc(slow.real, slow.imag * x)


def far_i(order: int, r: mp.mpf) -> mp.mpf:
    return mp.besseli(order, 1 / r) * mp.exp(-1 / r) / mp.sqrt(r)


def far_k(order: int, r: mp.mpf) -> mp.mpf:
    return mp.besselk(order, 1 / r) * mp.exp(1 / r) / mp.sqrt(r)


def bessel_fits(n: int) -> Iterator[Fit]:
    hankel = f"J{n}(x) + i Y{n}(x) = √(2/πx) (P(1/x²) + i Q(1/x²) / x) exp(i (x - {2 * n + 1}π/4))"
    pole = " - 1/x" * n
    yield Fit(f"NEAR_Y{n}", f"π/2 Y{n}(x) = log(x) J{n}(x){pole} + {'x ' * n}P(x²)", partial(near_y, n), 0, 25)
    yield Fit(f"FAR_P{n}", hankel, lambda z: envelope(n, z).real, 0, 1 / 25)
    yield Fit(f"FAR_Q{n}", hankel, lambda z: envelope(n, z).imag, 0, 1 / 25)
    yield Fit(f"FAR_I{n}", f"I{n}(x) = exp(x) P(1/x) / √x", partial(far_i, n), 0, 1 / 8)
    formula = "K1(x) = log(x/2) I1(x) + 1/x + x P(x²)" if n else "K0(x) = P(x²) - log(x/2) I0(x)"
    yield Fit(f"NEAR_K{n}", formula, partial(near_k, n), 0, 4)
    yield Fit(f"FAR_K{n}", f"K{n}(x) = exp(-x) P(1/x) / √x", partial(far_k, n), 0, 1 / 2)


FITS = [
    Fit("ERFCX", "erfcx(x) = P((x - 4) / (x + 4)) / (x + 1/2)", scaled_erfcx, -1, 1),
    Fit("NEAR_ERFINV", "erfinv(x) = x P(w), where w = -log(1 - x²)", near_erfinv, 0, 4),
    Fit("FAR_ERFINV", "erfinv(x) = √w P(1 / ∜w), where w = -log(1 - x)", far_erfinv, 0.1875, 0.6875),
    Fit("RECIPROCAL_GAMMA", "1 / Γ(1 + x) = 1 + x P(x)", lambda x: (mp.rgamma(1 + x) - 1) / x, -0.5, 0.5),
    Fit("DIGAMMA", "digamma(x) = (x - root) P(x)", lambda x: mp.digamma(x) / (x - digamma_root()), 1.125, 1.875),
    *(Fit(f"NEAR_J{n}", f"J{n}(x) = (x/2)^{n} / {n}! (1 + x² P(x²))", partial(near_j, n), 0, 25) for n in range(3)),
    *bessel_fits(0),
    *bessel_fits(1),
]


def chebyshev_series(fit: Fit) -> list[mp.mpf]:
    middle, radius = (mp.mpf(fit.low) + fit.high) / 2, (mp.mpf(fit.high) - fit.low) / 2
    angles = [mp.pi * (i + 0.5) / POINTS for i in range(POINTS)]
    values = [fit.function(middle + radius * mp.cos(angle)) for angle in angles]
    series = [
        mp.fdot(values, [mp.cos(k * angle) for angle in angles]) * (2 if k else 1) / POINTS for k in range(POINTS)
    ]
    threshold = TOLERANCE * max(map(abs, series))
    degree = max(k for k, term in enumerate(series) if abs(term) > threshold)
    if degree > POINTS - 4:
        raise ValueError(f"{fit.name} has not converged")
    return series[: degree + 1]


def in_powers(series: list[mp.mpf]) -> list[float]:
    """The coefficients, constant term first, of a Chebyshev series."""
    total = [mp.mpf(0)] * len(series)
    current, following = [1], [0, 1]
    for term in series:
        for power, factor in enumerate(current):
            total[power] += term * factor
        current, following = following, [2 * a - b for a, b in zip([0, *following], [*current, 0, 0])]
    return list(map(float, total))


def student_drift() -> list[list[Fraction]]:
    """The derivative r of a quantile t of Student's distribution in its degrees of freedom ν, as a series in 1/ν.

    With l the log density, r solves ∂r/∂t + r ∂l/∂t = -∂l/∂ν. Each order is an odd polynomial in t, and the even
    powers of the equation, but for the constant, give its coefficients from the highest down.
    """
    found: list[list[Fraction]] = []
    for k in range(STUDENT_TERMS):
        # The right-hand side, in powers of t².
        known = [Fraction(0)] * (k + 1) + [Fraction(-((-1) ** k), 2), Fraction((-1) ** k * (k + 1), 2 * k + 4)]
        for n, row in enumerate(reversed(found), 1):
            for j, term in enumerate(row):
                known[j + n + 1] += (-1) ** n * term
                known[j + n] -= (-1) ** n * term
        row = [Fraction(0)]
        for j in range(k + 2, 0, -1):
            row.insert(0, (2 * j + 1) * row[0] - known[j])
        found.append(row[:-1])
    return found


def rows(numbers: list[float]) -> Iterator[str]:
    for start in range(0, len(numbers), 4):
        yield "    " + " ".join(f"{number!r}," for number in numbers[start : start + 4])


def lines() -> Iterator[str]:
    yield '"""The polynomials and constants of the special functions, as written by tools/derive_special.py."""'
    yield from ("", "from plaingrad.primitives.special.polynomials import Fit", "", "# fmt: off")
    for fit in FITS:
        yield from ("", f"# {fit.formula}.", f"{fit.name} = Fit({fit.low}, {fit.high}, (")
        yield from (*rows(in_powers(chebyshev_series(fit))), "))")
    root = digamma_root()
    yield from ("", "# The positive root of digamma, as a sum.")
    yield f"DIGAMMA_ROOT = ({float(root)!r}, {float(root - float(root))!r})"
    yield from ("", "# Bernoulli's numbers B₂, B₄ and so on.", "BERNOULLI = (")
    yield from (*rows([float(mp.bernoulli(2 * k + 2)) for k in range(BERNOULLI_TERMS)]), ")")
    yield from (
        "",
        "# The derivative of Student's quantile t in ν is t / ν² times the sum of Pₖ(t²) / νᵏ.",
        "STUDENT_DRIFT = ((",
    )
    for k, row in enumerate(student_drift(), 1):
        yield from (*rows(list(map(float, row))), "), (" if k < STUDENT_TERMS else "))")


def source() -> str:
    with mp.workprec(WORKING_BITS):
        return "\n".join(lines()) + "\n"


if __name__ == "__main__":
    TARGET.write_text(source(), encoding="utf-8")
