"""The compiled routines that SciPy's own Python calls, through the functions that call them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import interpolate, linalg, ndimage, optimize, special, stats
from scipy.cluster import vq
from scipy.spatial import distance
from scipy.spatial.transform import RigidTransform
from support.gradients import assert_compiles_whole

import plaingrad as pg

T = np.linspace(0.1, 2.0, 7)
IMAGE, OTHER = np.random.default_rng(0).normal(size=(2, 5, 4))
CROSS = np.array([[0, 1], [1, 1], [1, 0]], bool)


def image(p):
    return IMAGE * p[0] + np.sin(OTHER * p[1])


def curve(p):
    return T ** p[0] + p[1] * np.cos(5 * T)


FUNCTIONS = {
    "median": lambda p: ndimage.median_filter(image(p), footprint=CROSS, mode="constant", cval=p[0], origin=(1, 0)),
    "median of a vector": lambda p: ndimage.median_filter(curve(p), 4, mode="mirror", origin=-1),
    "maximum": lambda p: ndimage.maximum_filter(image(p), (2, 3), mode="wrap", origin=(0, 1)),
    "dilation": lambda p: ndimage.grey_dilation(image(p), footprint=CROSS, structure=OTHER[:3, :2] * p[0]),
    "erosion": lambda p: ndimage.grey_erosion(image(p), structure=OTHER[:2, :2] * p[0], mode="nearest"),
    "isotonic": lambda p: optimize.isotonic_regression(curve(p), weights=T ** p[1], increasing=False).x,
    "quantisation": lambda p: vq.vq(image(p), OTHER[:2] * p[0])[1],
    "k-means": lambda p: vq.kmeans(image(p), OTHER[:2])[0],
    "tall LU": lambda p: linalg.lu(image(p), permute_l=True)[0],
    "wide LU": lambda p: linalg.lu(image(p).T)[2],
    "lower bands": lambda p: linalg.eig_banded(image(p)[:2], lower=True)[1],
    "Gauss' nodes": lambda p: special.roots_jacobi(3, p[0], p[1])[0],
    "estimated spread": lambda p: distance.pdist(image(p), "seuclidean"),
    "estimated covariance": lambda p: distance.cdist(image(p), OTHER, "mahalanobis"),
    "design matrix": lambda p: interpolate.BSpline.design_matrix(p, np.arange(-3.0, 6), 3).toarray(),
    "rigid motion": lambda p: RigidTransform.from_exp_coords(curve(p)[:6]).inv().apply(T[:3]),
    "Kendall": lambda p: stats.kendalltau(curve(p), T).statistic * p,
    "Siegel": lambda p: np.array(stats.siegelslopes(curve(p), T, "separate")),
    "hyperbolic": lambda p: stats.genhyperbolic.pdf(T, p[0], 2 * p[1], -0.5),
    "inverse Gaussian": lambda p: stats.geninvgauss.logpdf(T, p[0], p[1]),
    "von Mises": lambda p: stats.vonmises.cdf(3 * T * p[0], 4 * p[1]),
    "Poisson binomial": lambda p: stats.poisson_binom.cdf([0, 2], [0.2, p[0], p[1] / 2]),
    "Fisher": lambda p: stats.nchypergeom_fisher.pmf([2, 4], 9, 4, 7, p[0]),
    "Wallenius": lambda p: stats.nchypergeom_wallenius.pmf([2, 4], 9, 4, 7, p[0]),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_value_and_gradient(name):
    def weighted(p):
        values = FUNCTIONS[name](p).ravel()
        return values @ np.cos(np.arange(values.size))

    assert_compiles_whole(weighted)


@pytest.mark.parametrize("x", [np.where(IMAGE > 1, np.nan, IMAGE), (9 * IMAGE).astype(np.int16), IMAGE.astype("f4")])
def test_a_rank_filter_gives_scipys_own_values(x):
    found = pg.jit(lambda x: ndimage.median_filter(x, 3), backend="vm", fallback="error")(x)
    assert_array_equal(found, ndimage.median_filter(x, 3), strict=True)


def test_the_kolmogorov_statistic_and_its_p_value_have_derivatives():
    for field in 0, 1:
        assert_compiles_whole(lambda p: stats.kstest(curve(p), "norm")[field])
