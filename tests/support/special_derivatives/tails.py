"""The incomplete gamma and beta functions in mpmath, by fractions that converge for parameters of any size."""

import itertools

from mpmath import mp


def _fraction(terms):
    """b₀ + a₁ / (b₁ + a₂ / (b₂ + ...)), by Lentz's method. A term that vanishes does not end it."""
    _, value = next(terms)
    c, d, settled = value, mp.zero, 0
    for a, b in terms:
        c, d = b + a / c, 1 / (b + a * d)
        value *= c * d
        settled = settled + 1 if abs(c * d - 1) < 16 * mp.eps else 0
        if settled > 2:
            return value


def gamma_tails(a, x):
    """The regularised incomplete gamma function and its complement."""
    with mp.extradps(40):
        weight = mp.exp(a * mp.log(x) - x - mp.loggamma(a))
        if x < a + 20:
            lower = weight / a * mp.hyp1f1(1, a + 1, x, maxterms=10**7)
            return lower, 1 - lower
        upper = weight / _fraction((k * (a - k), x - a + 2 * k + 1) for k in itertools.count())
        return 1 - upper, upper


def beta_tails(a, b, x, rest=None):
    """The regularised incomplete beta function and its complement. `rest` is 1 - x."""
    with mp.extradps(40):
        rest = 1 - x if rest is None else rest
        if x * (a + b + 2) > a + 1:
            return beta_tails(b, a, rest, x)[::-1]

        def terms():
            yield 0, mp.one
            for m in itertools.count():
                yield -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1)), 1
                yield (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2)), 1

        lower = mp.exp(a * mp.log(x) + b * mp.log(rest) - log_beta(a, b)) / a / _fraction(terms())
        return lower, 1 - lower


def student_tails(df, t):
    with mp.extradps(40):
        outer = beta_tails(df / 2, mp.mpf(0.5), df / (df + t * t), t * t / (df + t * t))[0] / 2 if t else mp.mpf(0.5)
        return (outer, 1 - outer) if t < 0 else (1 - outer, outer)


def log_beta(a, b):
    with mp.extradps(40):
        return mp.re(mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b))
