"""IKPy: kinematic chains."""

import numpy as np
from ikpy.chain import Chain
from ikpy.link import OriginLink, URDFLink
from ikpy.utils import geometry
from packages import at


def _arm(lengths, **options):
    axes = [0, 0, 1], [0, 1, 0], [0, 1, 0]
    links = [
        URDFLink(f"joint{i}", np.array([lengths[i], 0.0, 0.1]), np.zeros(3), rotation=np.array(axes[i]), **options)
        for i in range(3)
    ]
    return Chain([OriginLink(), *links], active_links_mask=[False, True, True, True])


ARM = _arm([0.1, 0.4, 0.3])


@at(0.3, 0.5, -0.9)
def forward_kinematics(p):
    return ARM.forward_kinematics([0.0, *p])[:3].sum()


@at(0.1, 0.4, 0.3)
def link_lengths(p):
    return np.linalg.norm(_arm(p, use_symbolic_matrix=False).forward_kinematics([0.0, 0.3, 0.5, -0.9])[:3, 3])


@at(0.3, 0.5, -0.9)
def roll_pitch_yaw(p):
    return geometry.rpy_matrix(p[0], p[1], p[2]).sum()


@at(0.3, 0.5, -0.4, 0.9)
def rotation_about_an_axis(p):
    return geometry.axis_rotation_matrix(p[:3] / np.linalg.norm(p[:3]), p[3]).sum()
