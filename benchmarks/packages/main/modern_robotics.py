"""Modern Robotics: the kinematics and dynamics of a three-link arm."""

import modern_robotics as mr
import numpy as np
from packages import at

SCREWS = np.array([[0, 0, 1, 0, 0, 0], [0, 1, 0, -0.3, 0, 0], [0, 1, 0, -0.3, 0, 0.4]], float).T
LINKS = np.array([mr.RpToTrans(np.eye(3), step) for step in ([0, 0, 0.15], [0.2, 0, 0.15], [0.4, 0, 0], [0.2, 0, 0])])
INERTIAS = np.array([np.diag([0.02, 0.03, 0.01, mass, mass, mass]) for mass in (4.0, 3.0, 1.5)])
HOME = mr.RpToTrans(np.eye(3), [0.8, 0.0, 0.3])
GRAVITY = np.array([0.0, 0.0, -9.81])


@at(0.3, 0.5, -0.9)
def forward_kinematics(p):
    return mr.FKinSpace(HOME, SCREWS, p)[:3, 3].sum()


@at(0.3, 0.5, -0.9)
def manipulability(p):
    jacobian = mr.JacobianSpace(SCREWS, p)
    return np.sum(jacobian[3:] @ jacobian[3:].T)


@at(0.3, 0.5, -0.9, 0.2, 0.4, 0.6)
def inverse_dynamics(p):
    return np.sum(mr.InverseDynamics(p[:3], p[3:], np.ones(3), GRAVITY, np.zeros(6), LINKS, INERTIAS, SCREWS) ** 2)


@at(0.3, 0.5, -0.9, 0.2, 0.4, 0.6)
def forward_dynamics(p):
    return mr.ForwardDynamics(p[:3], p[3:], np.ones(3), GRAVITY, np.zeros(6), LINKS, INERTIAS, SCREWS).sum()
