"""pyquaternion: rotations as quaternion objects."""

import numpy as np
from packages import at
from pyquaternion import Quaternion


@at(0.3, 0.5, -0.4, 0.9)
def rotate(p):
    return Quaternion(axis=p[:3], angle=p[3]).rotate(np.array([1.0, 2.0, 0.5]))[0]


@at(0.8, 0.3, -0.2, 0.4, 0.35)
def slerp(p):
    return Quaternion.slerp(Quaternion(axis=[0, 0, 1], angle=0.4), Quaternion(p[:4]), p[4]).elements.sum()


@at(0.3, 0.5, -0.4)
def integrate(p):
    attitude = Quaternion()
    for _ in range(5):
        attitude.integrate(p, 0.1)
    return sum(attitude.yaw_pitch_roll)


@at(0.8, 0.3, -0.2, 0.4)
def geodesic_distance(p):
    return Quaternion.distance(Quaternion(p).normalised, Quaternion(axis=[1, 0, 0], angle=0.3))
