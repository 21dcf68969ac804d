"""AHRS: attitude estimation."""

import ahrs
import numpy as np
from packages import at

RNG = np.random.default_rng(0)
GYROSCOPE = 0.2 * RNG.normal(size=(12, 3))
ACCELERATION = np.array([0.5, -0.8, 9.7]) + 0.2 * RNG.normal(size=(12, 3))


@at(0.05, 0.02)
def madgwick(p):
    return ahrs.filters.Madgwick(gyr=GYROSCOPE + p[1], acc=ACCELERATION, gain=p[0]).Q[-1, 1:].sum()


@at(1.0, 0.3)
def mahony(p):
    return ahrs.filters.Mahony(gyr=GYROSCOPE, acc=ACCELERATION, k_P=p[0], k_I=p[1]).Q[-1, 1:].sum()


@at(0.8, 0.3, -0.2, 0.4)
def quaternion_to_angles(p):
    return ahrs.Quaternion(p).to_angles().sum()


@at(0.5, -0.8, 9.7)
def accelerometer_tilt(p):
    return ahrs.common.orientation.acc2q(p).sum()


@at(48.0, 500.0)
def normal_gravity(p):
    return ahrs.utils.WGS().normal_gravity(p[0], p[1])
