"""pytransform3d: rotations, screws and chains of frames."""

import numpy as np
from packages import at
from pytransform3d import rotations, transformations
from pytransform3d.transform_manager import TransformManager


@at(0.3, 0.5, -0.4)
def axis_angle_round_trip(p):
    return rotations.compact_axis_angle_from_matrix(rotations.matrix_from_euler(p, 2, 1, 0, False)).sum()


@at(0.3, 0.5, -0.4, 0.35)
def quaternion_slerp(p):
    end = rotations.quaternion_from_compact_axis_angle(p[:3])
    return rotations.quaternion_slerp(np.array([0.8, 0.6, 0.0, 0.0]), end, p[3]).sum()


@at(0.3, 0.5, -0.4, 0.2, 0.7, 0.1)
def screw_jacobian(p):
    return transformations.left_jacobian_SE3(p).sum()


@at(0.3, 0.5, -0.4, 0.2, 0.7, 0.1)
def chain_of_frames(p):
    frames = TransformManager()
    frames.add_transform("tool", "robot", transformations.transform_from_exponential_coordinates(p))
    frames.add_transform("camera", "robot", transformations.transform_from(np.eye(3), p[:3]))
    return frames.get_transform("tool", "camera")[:3].sum()
