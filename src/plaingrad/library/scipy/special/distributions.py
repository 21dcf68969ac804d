"""The derivatives of SciPy's distribution functions and their inverses, with the private ones of `scipy.stats`."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np
import scipy.special as S
from scipy.special import _ufuncs as U

from plaingrad.library.scipy.special.integrals import normal_density, owens_slope
from plaingrad.library.scipy.special.routines import (
    ESTIMATED,
    Formula,
    Guarded,
    Routine,
    declare,
    declare_inverse,
    declare_like,
    whole,
    zero_without_derivative,
)
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.special.densities import beta_density
from plaingrad.primitives.surrogates import finite, held
from plaingrad.staging.staged import Staged


def _declare_tails(lower: str, upper: str, model: Formula) -> None:
    declare_like(lower, model)
    declare_like(upper, lambda *operands: -model(*operands))


def _binomial(k: Staged, n: Staged, p: Staged) -> Staged:
    is_inside = (k > -1) & (k < n)
    certain = 1 + zero_without_derivative(n - k)
    return where(is_inside, S.betaincc(where(is_inside, k + 1, 1), where(is_inside, n - k, 1), p), certain)


def _negative_binomial(k: Staged, n: Staged, p: Staged) -> Any:
    return S.betainc(n, k + 1, p)


def _fisher(m: Staged, n: Staged, x: Staged) -> Any:
    """From the nearer end, whose distance keeps its digits."""
    low, is_low = m * finite(x), m * x < n
    a, b, share = where(is_low, m, n), where(is_low, n, m), where(is_low, low, n) / (low + n)
    return where(is_low, 1, -1) * S.betainc(a / 2, b / 2, share)


_declare_tails("gdtr", "gdtrc", lambda rate, a, x: S.gammainc(a, rate * finite(x)))
_declare_tails("fdtr", "fdtrc", _fisher)
_declare_tails("bdtr", "bdtrc", lambda k, n, p: _binomial(np.floor(k), whole(n), p))
_declare_tails("nbdtr", "nbdtrc", lambda k, n, p: _negative_binomial(whole(k), whole(n), p))
_declare_tails("_binom_cdf", "_binom_sf", _binomial)
_declare_tails("_nbinom_cdf", "_nbinom_sf", _negative_binomial)
declare_like("_beta_pdf", lambda x, a, b: beta_density(a, b, x))
declare_like("_binom_pmf", lambda k, n, p: beta_density(k + 1, n - k + 1, p) / (n + 1))
declare_like("_nbinom_pmf", lambda k, n, p: beta_density(n + 1, k + 1, p) * n / ((n + k) * (n + k + 1)))

declare_like("_beta_ppf", lambda p, a, b: S.betaincinv(a, b, p))
declare_like("chdtri", lambda df, q: 2 * S.gammainccinv(df / 2, q))
declare_like("gdtrix", lambda rate, a, p: S.gammaincinv(a, p) / rate)
declare_like("gdtria", lambda p, a, x: S.gammaincinv(a, p) / x)
declare_like("pdtri", lambda k, p: S.gammainccinv(whole(k) + 1, p))
declare_like("nrdtrimn", lambda p, deviation, x: x - deviation * S.ndtri(p))
declare_like("nrdtrisd", lambda mean, p, x: (x - mean) / S.ndtri(p))


def _density_from_zero(position: int, density: Formula) -> Guarded:
    """At 0, SciPy's noncentral densities are 0 whatever their limits are."""
    return Guarded(density, lambda *operands: operands[position] == 0)


def _ncx2_pdf_slope(x: Staged, df: Staged, nc: Staged) -> Any:
    return ((df - 2 - x) * U._ncx2_pdf(x, df, nc) + nc * U._ncx2_pdf(x, df + 2, nc)) / (2 * x)


def _declare_both_tails(lower: str, upper: str, turn: int, *partials: Formula | Guarded | None) -> None:
    """The partial derivatives are the lower tail's. One that is None is estimated on the smaller tail.

    The arguments of the upper tail are those of the lower, rotated to the right by `turn`.
    """

    def estimate(position: int, *xs: Staged) -> Staged:
        is_lower, turned = Routine(lower)(*map(held, xs)) < 0.5, (*xs[-turn:], *xs[:-turn])
        below = Routine(lower, orders=(position,)).only_where(is_lower, *xs)
        above = Routine(upper, orders=((position + turn) % len(xs),)).only_where(~is_lower, *turned)
        return where(is_lower, below, -above)

    def back(xs: tuple[Staged, ...]) -> tuple[Staged, ...]:
        return *xs[turn:], *xs[:turn]

    def opposite(rule: Formula | Guarded) -> Formula | Guarded:
        if isinstance(rule, Guarded):
            return Guarded(lambda *xs: -rule.formula(*back(xs)), lambda *xs: rule.cancels(*back(xs)))
        return lambda *xs: -rule(*back(xs))

    rules = [rule or partial(estimate, position) for position, rule in enumerate(partials)]
    declare(lower, *rules)
    declare(upper, *map(opposite, (*rules[-turn:], *rules[:-turn])))


_ncx2_density = _density_from_zero(0, lambda x, df, nc: U._ncx2_pdf(finite(x), df, nc))
_ncf_density = _density_from_zero(3, lambda m, n, nc, x: U._ncf_pdf(finite(x), m, n, nc))
_declare_both_tails("chndtr", "_ncx2_sf", 0, _ncx2_density, None, lambda x, df, nc: -U._ncx2_pdf(finite(x), df + 2, nc))
_declare_both_tails("ncfdtr", "_ncf_sf", 1, None, None, None, _ncf_density)
_declare_both_tails("nctdtr", "_nct_sf", 1, None, None, lambda df, nc, t: U._nct_pdf(t, df, nc))
_declare_both_tails("_landau_cdf", "_landau_sf", 0, lambda *xs: U._landau_pdf(*xs), None, None)
declare(
    "_ncx2_pdf",
    Guarded(_ncx2_pdf_slope, lambda x, df, nc: (x < 0.01) & (df % 2 == 0)),
    ESTIMATED,
    lambda x, df, nc: (U._ncx2_pdf(x, df + 2, nc) - U._ncx2_pdf(x, df, nc)) / 2,
)
declare("_ncf_pdf _nct_pdf _landau_pdf _kolmogp")
declare("kolmogorov", lambda x: U._kolmogp(x))
declare("_kolmogc", lambda x: -U._kolmogp(x))
declare("smirnov", None, lambda n, x: U._smirnovp(n, x))
declare("_smirnovc", None, lambda n, x: -U._smirnovp(n, x))
declare("_smirnovp", None)
declare("_cosine_cdf", lambda x: where(abs(x) < math.pi, np.cos(x / 2) ** 2 / math.pi, 0))
for _moment in "mean", "variance", "skewness", "kurtosis_excess":
    declare(f"_nbinom_{_moment} _ncf_{_moment} _nct_{_moment}")
    declare(f"_hypergeom_{_moment}", None, None, None)
declare("_hypergeom_pmf _hypergeom_cdf _hypergeom_sf", None, None, None, None)
declare("_binom_ppf _binom_isf _nbinom_ppf _nbinom_isf", None, None, None)


def _skew_normal_density(x: Staged, loc: Staged, scale: Staged, a: Staged) -> Any:
    z = finite((x - loc) / scale)
    return 2 * normal_density(z) * S.ndtr(a * z) / scale


declare(
    "_skewnorm_cdf",
    _skew_normal_density,
    lambda *operands: -_skew_normal_density(*operands),
    lambda x, loc, scale, a: _skew_normal_density(x, loc, scale, a) * finite((loc - x) / scale),
    lambda x, loc, scale, a: -2 * owens_slope(finite((x - loc) / scale), a),
)


def _inverse_gaussian(side: int, x: Staged, mean: Staged, shape: Staged) -> Any:
    """The lower tail for a side of 1, and the upper for -1."""
    root = np.sqrt(shape / x)
    return S.ndtr(side * root * (x / mean - 1)) + side * np.exp(2 * shape / mean + S.log_ndtr(-root * (x / mean + 1)))


def _cauchy(x: Staged, loc: Staged, scale: Staged) -> Staged:
    return np.arctan2(scale, loc - x) / math.pi


# A function, and its inverse in each argument that has one.
_INVERSES: dict[Formula, str] = {
    S.betainc: "btdtria btdtrib",
    S.betaincc: "- - betainccinv",
    S.bdtr: "- - bdtri",
    _binomial: "bdtrik bdtrin",
    S.nbdtr: "- - nbdtri",
    _negative_binomial: "nbdtrik nbdtrin",
    lambda k, mean: S.gammaincc(k + 1, mean): "pdtrik",
    S.chdtr: "chdtriv",
    S.gdtr: "- gdtrib",
    S.fdtr: "- fdtridfd fdtri",
    S.stdtr: "stdtridf",
    S.chndtr: "chndtrix chndtridf chndtrinc",
    S.ncfdtr: "ncfdtridfn ncfdtridfd ncfdtrinc ncfdtri",
    S.nctdtr: "nctdtridf nctdtrinc nctdtrit",
    S.kolmogorov: "kolmogi",
    S.smirnov: "- smirnovi",
    lambda p, shape: S.boxcox(p, shape) - S.boxcox1p(-p, shape): "tklmbda",
    lambda x: U._kolmogc(x): "_kolmogci",
    lambda n, x: U._smirnovc(n, x): "- _smirnovci",
    lambda x: U._cosine_cdf(x): "_cosine_invcdf",
    lambda *xs: U._ncx2_sf(*xs): "_ncx2_isf",
    lambda *xs: U._ncf_sf(*xs): "_ncf_isf",
    lambda *xs: U._nct_sf(*xs): "_nct_isf",
    lambda *xs: U._landau_cdf(*xs): "_landau_ppf",
    lambda *xs: U._landau_sf(*xs): "_landau_isf",
    lambda *xs: U._skewnorm_cdf(*xs): "_skewnorm_ppf",
    lambda x, loc, scale, a: U._skewnorm_cdf(-x, -loc, scale, -a): "_skewnorm_isf",
    partial(_inverse_gaussian, 1): "_invgauss_ppf",
    partial(_inverse_gaussian, -1): "_invgauss_isf",
    _cauchy: "_cauchy_ppf",
    lambda x, loc, scale: _cauchy(-x, -loc, scale): "_cauchy_isf",
}
for _forward, _names in _INVERSES.items():
    for _position, _name in enumerate(_names.split()):
        declare_inverse(_name, _forward, _position)
