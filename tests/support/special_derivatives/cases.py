"""Every special function and every method of a distribution in mpmath, with points for each of its arguments."""

import functools
from dataclasses import dataclass, replace

import scipy.special as S
import scipy.stats
from mpmath import mp

from support.special_derivatives.differences import Axis, Inverse
from support.special_derivatives.tails import beta_tails, gamma_tails, log_beta, student_tails


@dataclass(frozen=True)
class Case:
    function: object
    precise: object
    axes: tuple
    admits: object = lambda *point: True


def both_signs(*points):
    return Axis((*(-x for x in reversed(points) if x), *points))


def whole(*points):
    return Axis(points, moves=False)


LINE = both_signs(0, 1e-30, 1e-9, 1e-3, 0.4, 1, 2.7, 9, 17, 40, 300, 1e4, 1e8, 1e15, 1e100)
MODERATE = both_signs(0, 1e-30, 1e-9, 1e-3, 0.4, 1, 2.7, 9, 17, 40, 300)
FEW = both_signs(0, 1e-12, 0.4, 1, 3, 40, 1e9)
POSITIVE = Axis((1e-100, 1e-12, 1e-3, 0.4, 1, 2, 2.7, 9, 17, 40, 300, 1e4, 1e8, 1e15, 1e100))
HALF_LINE = Axis((0, 1e-60, 1e-12, 1e-3, 0.4, 1, 2.7, 17, 300, 1e4, 1e8, 1e60), (0,))
UNIT = Axis((0, 1e-60, 1e-12, 1e-3, 0.3, 0.5, 0.8, 0.999, 1 - 2**-40, 1), (0, 1))
SHAPE = Axis((1e-9, 0.02, 0.5, 1, 1.5, 2, 3, 4.6, 17, 300, 1e4, 1e8), is_shape=True)
FEW_SHAPES = Axis((1e-3, 0.5, 1, 2, 3, 4.6, 300, 1e8), is_shape=True)
OFF_POLES = Axis((-140.3, -20.5, -3 - 2**-20, -0.4, -1e-9, *POSITIVE.points))
COUNTS = whole(0, 1, 2, 3, 17, 300, 10**4)
ORDERS = whole(0, 1, 2, 3, 0.5, 1.5, 2.5, 12, -1, -2)

SPECIAL = {}


def special(names, precise, *axes, **options):
    for name in names.split():
        SPECIAL[name] = Case(getattr(S, name), precise, axes, **options)


def ndtr(x):
    return mp.exp(-x * x / 2) * erfcx(-x / mp.sqrt(2)) / 2 if x < 0 else 1 - ndtr(-x) if x else mp.mpf(0.5)


def erfcx(x):
    with mp.extradps(20):
        return mp.hyperu(0.5, 0.5, x * x) / mp.sqrt(mp.pi) if x > 1e3 else mp.exp(x * x) * mp.erfc(x)


def log_of_share(share, rest):
    return mp.log(share) if share < 0.5 else mp.log1p(-rest)


def box_cox(logarithm, power):
    return mp.expm1(power * logarithm) / power if power else logarithm


def huber(delta, r):
    return r * r / 2 if abs(r) <= delta else delta * (abs(r) - delta / 2)


def extra(function):
    """With the digits that the formula cancels."""
    return mp.extradps(220)(function)


special("erf", mp.erf, LINE)
special("erfc", lambda x: 2 * ndtr(-mp.sqrt(2) * x), LINE)
special("erfcx", erfcx, LINE, admits=lambda x: x > -20)
special("ndtr", ndtr, LINE)
special("log_ndtr", lambda x: log_of_share(ndtr(x), ndtr(-x)), LINE)
special("erfinv", mp.erfinv, both_signs(0, 1e-30, 1e-9, 0.4, 0.9, 1 - 2**-20))
special("erfcinv", Inverse(mp.erfc, S.erfcinv), Axis((1e-100, 1e-9, 0.4, 1, 1.7, 2 - 2**-20)))
special("ndtri", Inverse(ndtr, S.ndtri), UNIT)
special("expit", mp.sigmoid, LINE)
special("log_expit", lambda x: -mp.log1p(mp.exp(-x)), LINE)
special("softplus", lambda x: mp.log1p(mp.exp(x)), LINE)
special("logit", lambda p: mp.log(p / (1 - p)), UNIT)
special("exprel", lambda x: mp.expm1(x) / x if x else mp.one, LINE)
special("expm1", mp.expm1, LINE)
special("exp2", lambda x: 2**x, MODERATE)
special("exp10", lambda x: 10**x, MODERATE)
special("cosm1", lambda x: -2 * mp.sin(x / 2) ** 2, MODERATE)
special("sinc", mp.sincpi, MODERATE)
special("cbrt", mp.cbrt, HALF_LINE)
special("log1p", mp.log1p, HALF_LINE)
special("gamma", mp.gamma, OFF_POLES)
special("gammaln", lambda x: mp.re(mp.loggamma(x)), OFF_POLES)
special("rgamma", mp.rgamma, Axis((-20, -3, -1, 0, 150, 200, *OFF_POLES.points)))
special("digamma psi", mp.digamma, OFF_POLES)
SPECIAL["polygamma"] = Case(lambda x: S.polygamma(2, x), lambda x: mp.psi(2, x), (OFF_POLES,))
SPECIAL["multigammaln"] = Case(
    lambda a: S.multigammaln(a, 2), lambda a: mp.loggamma(a) + mp.loggamma(a - 0.5), (SHAPE,), lambda a: a > 0.5
)
special("factorial", mp.factorial, HALF_LINE)
special("betaln", log_beta, *[Axis((*SHAPE.points, 1e15))] * 2)
special("beta", mp.beta, *[Axis((*SHAPE.points, 1e15))] * 2)
_SIZES = Axis((0, 1e-4, 0.4, 1, 2, 3, 9, 17.5, 300, 1e9))
special("binom", mp.binomial, Axis((-2.5, *_SIZES.points)), Axis((-2, -0.7, *_SIZES.points)))
special("comb", mp.binomial, _SIZES, _SIZES, admits=lambda n, k: k <= n)
special("perm", extra(mp.ff), _SIZES, _SIZES, admits=lambda n, k: k <= n)
special("xlogy", lambda x, y: x * mp.log(y), FEW, HALF_LINE)
special("xlog1py", lambda x, y: x * mp.log1p(y), FEW, Axis((-1 + 2**-20, -0.4, *HALF_LINE.points)))
special("entr", lambda x: -x * mp.log(x), HALF_LINE)
special("rel_entr", extra(lambda x, y: x * mp.log(x / y)), HALF_LINE, HALF_LINE, admits=lambda x, y: y > 1e-30)
special("kl_div", extra(lambda x, y: x * mp.log(x / y) - x + y), HALF_LINE, HALF_LINE, admits=lambda x, y: y > 1e-30)
special("huber", huber, HALF_LINE, FEW, admits=lambda delta, r: abs(delta - abs(r)) > 1e-30)
special(
    "pseudo_huber",
    lambda d, r: d * r * r / (mp.hypot(d, r) + d),
    HALF_LINE,
    FEW,
    admits=lambda d, r: d + abs(r) > 1e-30,
)
_POWERS = Axis((-2, -0.5, -1e-9, 0, 1e-12, 0.5, 1, 2, 3.5))
special("boxcox", lambda x, p: box_cox(mp.log(x), p), HALF_LINE, _POWERS, admits=lambda x, p: x or p > 0.1)
special("boxcox1p", lambda x, p: box_cox(mp.log1p(x), p), Axis((-1 + 2**-20, -0.4, *HALF_LINE.points)), _POWERS)

_BESSEL = {
    "j{}": (mp.besselj, both_signs(0, 1e-30, 1e-9, 0.4, 2.7, 9, 300, 1e8)),
    "y{}": (mp.bessely, Axis((1e-30, 1e-9, 0.4, 2.7, 9, 300, 1e8))),
    "i{}": (mp.besseli, MODERATE),
    "k{}": (mp.besselk, Axis((1e-30, 1e-9, 0.4, 2.7, 9, 300, 1e8))),
    "i{}e": (lambda v, x: mp.besseli(v, x) * mp.exp(-abs(x)), both_signs(1e-30, 1e-9, 0.4, 9, 40, 300, 1e4, 1e8)),
    "k{}e": (lambda v, x: mp.besselk(v, x) * mp.exp(x), Axis((1e-30, 1e-9, 0.4, 9, 40, 300, 1e4, 1e8))),
}
for _name, (_precise, _axis) in _BESSEL.items():
    for _order in (0, 1):
        special(_name.format(_order), functools.partial(_precise, _order), _axis)
    special(_name.format("v"), _precise, ORDERS, Axis(tuple(x for x in _axis.points if x >= 0), (0,)))
SPECIAL["jn"] = SPECIAL["jv"]


def side(tails, which):
    return lambda *point: tails(*point)[which]


_DEGREES = Axis((0.5, 1, 2, 4.6, 17, 300, 1e4, 1e6, 1e8, 1e12))
_DEVIATES = both_signs(0, 1e-12, 0.2, 1, 2.7, 9, 30, 1e4, 1e30)
special("gammainc", side(gamma_tails, 0), SHAPE, HALF_LINE)
special("gammaincc", side(gamma_tails, 1), SHAPE, HALF_LINE)
special("chdtr", lambda df, x: gamma_tails(df / 2, x / 2)[0], FEW_SHAPES, HALF_LINE)
special("chdtrc", lambda df, x: gamma_tails(df / 2, x / 2)[1], FEW_SHAPES, HALF_LINE)
special("pdtr", lambda k, mean: gamma_tails(k + 1, mean)[1], COUNTS, HALF_LINE)
special("pdtrc", lambda k, mean: gamma_tails(k + 1, mean)[0], COUNTS, HALF_LINE)
special("betainc", side(beta_tails, 0), FEW_SHAPES, FEW_SHAPES, UNIT)
special("betaincc", side(beta_tails, 1), FEW_SHAPES, FEW_SHAPES, UNIT)
special("stdtr", side(student_tails, 0), _DEGREES, _DEVIATES)
special("gammaincinv", Inverse(side(gamma_tails, 0), S.gammaincinv, (0,)), SHAPE, UNIT)
special("gammainccinv", Inverse(side(gamma_tails, 1), S.gammainccinv, (0,)), SHAPE, UNIT)
special("betaincinv", Inverse(side(beta_tails, 0), S.betaincinv, (0, 1)), FEW_SHAPES, FEW_SHAPES, UNIT)
special("stdtrit", Inverse(side(student_tails, 0), S.stdtrit), _DEGREES, UNIT)

METHODS = {}


def distribution(name, log_density, tails, ppf, support, *shapes, **options):
    """Each formula takes the point and then the shapes. `tails` gives the cdf and the sf."""
    family, kind = getattr(scipy.stats, name), "pdf" if ppf else "pmf"
    formulas = {
        f"log{kind}": log_density,
        kind: lambda *point: mp.exp(log_density(*point)),
        "cdf": side(tails, 0),
        "sf": side(tails, 1),
        "logcdf": lambda *point: log_of_share(*tails(*point)),
        "logsf": lambda *point: log_of_share(*tails(*point)[::-1]),
    }
    for method, precise in formulas.items():
        METHODS[f"{name}.{method}"] = Case(getattr(family, method), precise, (support, *shapes), **options)
    if ppf is Inverse:
        forward = lambda *point: tails(point[-1], *point[:-1])[0]
        function = lambda *point: family.ppf(point[-1], *point[:-1])
        METHODS[f"{name}.ppf"] = Case(function, Inverse(forward, function, support.ends), (*shapes, UNIT))
    elif ppf:
        METHODS[f"{name}.ppf"] = Case(family.ppf, ppf, (UNIT, *shapes))


def symmetric(cdf):
    return lambda x: (cdf(x), cdf(-x))


def survival(exponent):
    return -mp.expm1(-exponent), mp.exp(-exponent)


def log_normal(x):
    return -x * x / 2 - mp.log(2 * mp.pi) / 2


@mp.extradps(40)
def log_gamma(x, a):
    return (a - 1) * mp.log(x) - x - mp.loggamma(a)


@mp.extradps(40)
def log_student(x, df):
    return -log_beta(df / 2, mp.mpf(0.5)) - mp.log(df) / 2 - (df + 1) / 2 * mp.log1p(x * x / df)


@mp.extradps(40)
def log_beta_density(x, a, b):
    return (a - 1) * mp.log(x) + (b - 1) * mp.log1p(-x) - log_beta(a, b)


def binomial_tails(k, n, p):
    return beta_tails(k + 1, n - k, p)[::-1] if k < n else (mp.one, mp.zero)


_SMALL_SHAPES = Axis((0.02, 0.5, 1, 1.5, 2, 3, 17), is_shape=True)
_OFF_ZERO = Axis(tuple(filter(None, LINE.points)))
_TRIALS = whole(0, 1, 2, 3, 17, 300, 10**12)
distribution("norm", log_normal, symmetric(ndtr), Inverse, LINE)
distribution("t", log_student, lambda x, df: student_tails(df, x), Inverse, _DEVIATES, _DEGREES)
distribution(
    "cauchy",
    lambda x: -mp.log1p(x * x) - mp.log(mp.pi),
    symmetric(lambda x: mp.atan2(1, -x) / mp.pi),
    lambda q: -mp.cospi(q) / mp.sinpi(q),
    LINE,
)
distribution(
    "laplace",
    lambda x: -abs(x) - mp.log(2),
    symmetric(lambda x: mp.exp(x) / 2 if x < 0 else 1 - mp.exp(-x) / 2),
    lambda q: mp.log(2 * q) if q < 0.5 else -mp.log(2 - 2 * q),
    _OFF_ZERO,
)
METHODS["laplace.ppf"] = replace(METHODS["laplace.ppf"], admits=lambda q: q != 0.5)
distribution(
    "logistic", lambda x: -2 * mp.log(2 * mp.cosh(x / 2)), symmetric(mp.sigmoid), SPECIAL["logit"].precise, LINE
)
distribution("uniform", lambda x: 0 * x, lambda x: (x, 1 - x), lambda q: q, UNIT)
distribution("expon", lambda x: -x, survival, lambda q: -mp.log1p(-q), HALF_LINE)
distribution("gamma", log_gamma, lambda x, a: gamma_tails(a, x), Inverse, HALF_LINE, SHAPE)
distribution(
    "chi2",
    lambda x, df: log_gamma(x / 2, df / 2) - mp.log(2),
    lambda x, df: gamma_tails(df / 2, x / 2),
    Inverse,
    HALF_LINE,
    Axis((1, 2, 3, 4, 6, 7, 300, 1e8), is_shape=True),
)
distribution(
    "lognorm",
    lambda x, s: log_normal(mp.log(x) / s) - mp.log(s * x),
    lambda x, s: symmetric(ndtr)(mp.log(x) / s),
    Inverse,
    HALF_LINE,
    Axis((1e-6, 0.02, 0.5, 1, 3), is_shape=True),
)
distribution(
    "halfnorm",
    lambda x: log_normal(x) + mp.log(2),
    lambda x: (mp.erf(x / mp.sqrt(2)), 2 * ndtr(-x)),
    lambda q: mp.erfinv(q) * mp.sqrt(2),
    HALF_LINE,
)
distribution(
    "halfcauchy",
    lambda x: -mp.log1p(x * x) - mp.log(mp.pi / 2),
    lambda x: (mp.atan(x) * 2 / mp.pi, mp.acot(x) * 2 / mp.pi),
    lambda q: mp.sinpi(q / 2) / mp.cospi(q / 2),
    HALF_LINE,
)
distribution(
    "weibull_min",
    lambda x, c: mp.log(c) + (c - 1) * mp.log(x) - x**c,
    lambda x, c: survival(x**c),
    lambda q, c: (-mp.log1p(-q)) ** (1 / c),
    HALF_LINE,
    _SMALL_SHAPES,
)
distribution(
    "gumbel_r",
    lambda x: -x - mp.exp(-x),
    lambda x: survival(mp.exp(-x))[::-1],
    lambda q: -mp.log(-mp.log(q)),
    Axis((-800, -40, -6, -1, -1e-3, 0, 0.4, 9, 40, 300, 1e4, 1e100)),
)
distribution(
    "invgamma",
    lambda x, a: log_gamma(1 / x, a) - 2 * mp.log(x),
    lambda x, a: gamma_tails(a, 1 / x)[::-1],
    Inverse,
    HALF_LINE,
    FEW_SHAPES,
)
distribution("beta", log_beta_density, lambda x, a, b: beta_tails(a, b, x), Inverse, UNIT, FEW_SHAPES, FEW_SHAPES)
distribution(
    "poisson", lambda k, mu: log_gamma(mu, k + 1), lambda k, mu: gamma_tails(k + 1, mu)[::-1], None, COUNTS, HALF_LINE
)
distribution(
    "binom",
    lambda k, n, p: log_beta_density(p, k + 1, n - k + 1) - mp.log(n + 1),
    binomial_tails,
    None,
    COUNTS,
    _TRIALS,
    UNIT,
    admits=lambda k, n, p: k <= n,
)
distribution(
    "bernoulli",
    lambda k, p: mp.log(p) if k else mp.log1p(-p),
    lambda k, p: binomial_tails(k, 1, p),
    None,
    whole(0, 1),
    UNIT,
)
distribution(
    "nbinom",
    lambda k, n, p: log_beta_density(p, n, k + 1) + mp.log(p / (n + k)),
    lambda k, n, p: beta_tails(n, k + 1, p),
    None,
    whole(0, 1, 2, 3, 17, 300),
    FEW_SHAPES,
    Axis(UNIT.points[1:], (1,)),
)
