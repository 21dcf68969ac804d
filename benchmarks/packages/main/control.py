"""python-control: transfer functions, responses and regulators."""

import control
import numpy as np
from packages import at

T = np.linspace(0.0, 5.0, 40)
PLANT = control.tf([1.0], [1.0, 2.0, 1.5])


@at(2.0, 0.8)
def closed_loop_gain(p):
    return np.abs(control.feedback(control.tf([p[0], p[1]], [1.0, 0.0]) * PLANT)(1.2j))


@at(4.0, 0.9)
def step_response(p):
    system = control.ss([[0.0, 1.0], [-p[0], -p[1]]], [[0.0], [p[0]]], [[1.0, 0.0]], 0.0)
    return np.sum((control.step_response(system, T).outputs - 1) ** 2)


@at(2.0, 0.5, 0.3)
def regulator(p):
    gain = control.lqr(
        np.array([[0.0, 1.0], [-1.0, -p[2]]]), np.array([[0.0], [1.0]]), np.diag([p[0], 1.0]), np.array([[p[1]]])
    )[0]
    return gain.sum()


@at(2.0, 0.7)
def lyapunov(p):
    return np.trace(control.lyap(np.array([[0.0, 1.0], [-p[0], -p[1]]]), np.eye(2)))
