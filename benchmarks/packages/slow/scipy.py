"""SciPy: quantiles that are found by a search over a quadrature."""

from scipy import stats

from packages import at


@at(0.35, 2.3, 1.5)
def inverse_gaussian_quantile(p):
    return stats.geninvgauss.ppf(p[0], p[1], p[2])


@at(0.35, 1.25, 0.5)
def normal_inverse_gaussian_quantile(p):
    return stats.norminvgauss.ppf(p[0], p[1], p[2])


@at(0.35, 0.65, 0.5, 1.5, -0.5)
def hyperbolic_quantiles(p):
    return stats.genhyperbolic.ppf(p[:2], p[2], p[3], p[4]).sum()
