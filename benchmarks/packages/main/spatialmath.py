"""Spatial Maths: poses, quaternions and twists."""

from packages import at
from spatialmath import SE3, UnitQuaternion, base


@at(0.3, 0.5, -0.4, 0.8)
def composed_poses(p):
    return (SE3.Rz(p[0]) * SE3.Tx(p[3]) * SE3.Ry(p[1]) * SE3.Rx(p[2]) * SE3.Tz(0.4)).t.sum()


@at(0.3, 0.5, -0.4, 0.2, 0.7, 0.1)
def twist_exponential(p):
    return base.trexp(p)[:3].sum()


@at(0.3, 0.5, -0.4)
def rotation_logarithm(p):
    return base.trlog(base.rpy2r(p), twist=True).sum()


@at(0.3, 0.9, 0.4)
def quaternion_interpolation(p):
    return UnitQuaternion.Rx(p[0]).interp(UnitQuaternion.Ry(p[1]), p[2]).vec.sum()
