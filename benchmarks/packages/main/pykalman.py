"""pykalman: linear and unscented filters."""

import numpy as np
from packages import at
from pykalman import AdditiveUnscentedKalmanFilter, KalmanFilter

MEASURED = np.random.default_rng(0).normal(size=(10, 1)).cumsum(0)


def _model(p):
    return KalmanFilter(
        transition_matrices=np.array([[1.0, 1.0], [0.0, p[0]]]),
        observation_matrices=np.array([[1.0, 0.0]]),
        transition_covariance=p[1] * np.eye(2),
        observation_covariance=p[2] * np.eye(1),
    )


@at(0.8, 0.1, 0.5)
def likelihood(p):
    return _model(p).loglikelihood(MEASURED)


@at(0.8, 0.1, 0.5)
def smoother(p):
    return np.sum(_model(p).smooth(MEASURED)[0] ** 2)


@at(0.3, 0.5)
def unscented_filter(p):
    model = AdditiveUnscentedKalmanFilter(lambda x: x + p[0] * np.sin(x), lambda x: x, np.eye(1), p[1] * np.eye(1))
    return np.sum(model.filter(MEASURED)[0] ** 2)
