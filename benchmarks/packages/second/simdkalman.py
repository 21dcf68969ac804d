"""simdkalman: Kalman filters for many series at once."""

import numpy as np
import simdkalman
from packages import at

SERIES = np.random.default_rng(0).normal(size=(3, 12)).cumsum(1)
MOTION = np.array([[1.0, 1.0], [0.0, 1.0]])
SENSOR = np.array([[1.0, 0.0]])


def _model(p):
    return simdkalman.KalmanFilter(MOTION, np.diag(p[:2]), SENSOR, p[2])


@at(0.1, 0.02, 0.8)
def smoothing(p):
    return np.sum((_model(p).smooth(SERIES).observations.mean - SERIES) ** 2)


@at(0.1, 0.02, 0.8)
def likelihood(p):
    return _model(p).compute(SERIES, 0, smoothed=False, log_likelihood=True).log_likelihood.sum()


@at(0.5, 0.3, 0.8)
def one_update(p):
    mean, covariance = simdkalman.primitives.update(
        np.zeros((2, 1)), np.diag(p[:2]), SENSOR, np.array([[p[2]]]), np.array([[1.2]])
    )
    return mean.sum() + covariance.sum()
