"""FilterPy: Kalman filters and their relatives."""

import numpy as np
from filterpy.common import Q_discrete_white_noise
from filterpy.gh import GHFilter
from filterpy.kalman import KalmanFilter, MerweScaledSigmaPoints, unscented_transform
from packages import at

MEASURED = 0.5 * np.arange(12) + np.random.default_rng(0).normal(size=12)


@at(0.8, 0.05)
def kalman_likelihood(p):
    tracker = KalmanFilter(dim_x=2, dim_z=1)
    tracker.F, tracker.H = np.array([[1.0, 1.0], [0.0, 1.0]]), np.array([[1.0, 0.0]])
    tracker.R *= p[0]
    tracker.Q = Q_discrete_white_noise(2, dt=1.0, var=p[1])
    total = 0.0
    for z in MEASURED:
        tracker.predict()
        tracker.update(z)
        total += tracker.log_likelihood
    return total


@at(1.0, 0.6, 0.2, 0.05)
def unscented(p):
    points = MerweScaledSigmaPoints(2, alpha=0.3, beta=2.0, kappa=1.0)
    r, angle = points.sigma_points(p[:2], np.diag(p[2:])).T
    mean, covariance = unscented_transform(
        np.column_stack([r * np.cos(angle), r * np.sin(angle)]), points.Wm, points.Wc
    )
    return mean[0] + np.trace(covariance)


@at(0.5, 0.1)
def g_h_filter(p):
    return np.sum((GHFilter(x=0.0, dx=0.4, dt=1.0, g=p[0], h=p[1]).batch_filter(MEASURED)[1:, 0] - MEASURED) ** 2)
