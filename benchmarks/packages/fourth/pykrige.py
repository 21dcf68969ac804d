"""PyKrige: variograms and kriging."""

import numpy as np
from packages import at
from pykrige import OrdinaryKriging, UniversalKriging, core, variogram_models

RNG = np.random.default_rng(0)
X, Y = RNG.uniform(0.0, 10.0, (2, 12))
VALUES = np.sin(0.5 * X) + 0.1 * Y
TARGETS = np.array([2.5, 5.0, 7.5])


@at(1.5, 6.3, 0.1)
def spherical_variogram(p):
    return variogram_models.spherical_variogram_model(p, np.linspace(0.5, 9.5, 10)).sum()


@at(1.5, 6.0, 0.1)
def ordinary_kriging(p):
    model = OrdinaryKriging(X, Y, VALUES, variogram_model="exponential", variogram_parameters=list(p))
    estimate, variance = model.execute("points", TARGETS, TARGETS)
    return estimate.sum() + variance.sum()


@at(1.5, 6.0, 0.1)
def universal_kriging(p):
    model = UniversalKriging(
        X, Y, VALUES, variogram_model="gaussian", variogram_parameters=list(p), drift_terms=["regional_linear"]
    )
    return model.execute("points", TARGETS, TARGETS)[0].sum()


@at(12.0, 48.0)
def great_circle(p):
    return core.great_circle_distance(p[0], p[1], X, Y).sum()
