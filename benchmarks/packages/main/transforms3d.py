"""transforms3d: rotations and affine maps."""

import numpy as np
from packages import at
from transforms3d import affines, axangles, euler, quaternions


@at(0.3, 0.5, -0.4)
def euler_conventions(p):
    return sum(euler.mat2euler(euler.euler2mat(p[0], p[1], p[2], "sxyz"), "rzxz"))


@at(0.3, 0.5, -0.4, 0.9)
def matrix_to_quaternion(p):
    return quaternions.mat2quat(axangles.axangle2mat(p[:3], p[3])).sum()


@at(0.3, 0.5, -0.4, 0.9)
def rotate_vector(p):
    return quaternions.rotate_vector([1.0, 2.0, 0.5], quaternions.axangle2quat(p[:3], p[3]))[0]


@at(1.3, 0.2, -0.4)
def decompose_affine(p):
    matrix = np.array([[p[0], p[1], 0.1, 1.0], [0.3, 0.9, p[2], 2.0], [0.1, 0.2, 1.1, 3.0], [0.0, 0.0, 0.0, 1.0]])
    _, _, zooms, shears = affines.decompose44(matrix)
    return zooms.sum() + shears.sum()
