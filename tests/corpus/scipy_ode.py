"""Models built on `solve_ivp` and `odeint`. Each is a function of a float array, with a point at which to check it."""

from dataclasses import dataclass

import numpy as np
from scipy import integrate, optimize

PROGRAMS = {}
TIGHT = {"rtol": 1e-11, "atol": 1e-13}


def at(*point):
    def add(function):
        PROGRAMS[function.__name__] = function, np.array(point, dtype=float).squeeze()
        return function

    return add


def epidemic(t, y, contact, recovery):
    s, i, _ = y
    return [-contact * s * i, contact * s * i - recovery * i, recovery * i]


@at(0.9, 0.25, 0.02)
def ivp_with_arguments_and_start(p):
    days = np.linspace(0, 20, 11)
    found = integrate.solve_ivp(epidemic, (0, 20), [1 - p[2], p[2], 0], args=(p[0], p[1]), t_eval=days, **TIGHT)
    if not found.success:
        raise RuntimeError(found.message)
    return np.sum((found.y[1] - 0.1) ** 2)


@at(1.3, 0.2, 4.0)
def ivp_with_closure_end_time_and_dense_output(p):
    swing = lambda t, y: np.array([y[1], -p[0] * np.sin(y[0]) - p[1] * y[1]])
    found = integrate.solve_ivp(swing, (0, p[2]), [1.0, 0.0], method="DOP853", dense_output=True, **TIGHT)
    return found.y[0, -1] + found.sol(p[2] / 3)[1]


@at(0.02, 20.0, 0.7)
def ivp_until_an_event(p):
    def fly(t, y):
        drag = p[0] * np.hypot(y[2], y[3])
        return y[2], y[3], -drag * y[2], -9.81 - drag * y[3]

    def ground(t, y):
        return y[1]

    ground.terminal, ground.direction = True, -1
    start = [0, 1, p[1] * np.cos(p[2]), p[1] * np.sin(p[2])]
    found = integrate.solve_ivp(fly, (0, 60), start, events=ground, **TIGHT)
    return found.y_events[0][0, 0] + found.t_events[0][0]


def kinetics(y, k):
    first, second, third = k[0] * y[0], k[1] * y[1] ** 2, k[2] * y[1] * y[2]
    return np.array([third - first, first - second - third, second])


def _stiff(method):
    def stiff(k):
        found = integrate.solve_ivp(lambda t, y: kinetics(y, k), (0, 40), [1.0, 0, 0], method, rtol=1e-10, atol=1e-14)
        return found.y[2, -1]

    stiff.__name__ = f"ivp_stiff_{method}"
    return at(0.04, 3e7, 1e4)(stiff)


for _method in ("Radau", "BDF", "LSODA"):
    _stiff(_method)


@at(1.1, 0.3, 12.0)
def odeint_dose(p):
    def body(amount, t, uptake, clearance):
        return [-uptake * amount[0], uptake * amount[0] - clearance * amount[1]]

    amounts = integrate.odeint(body, [100.0, 0.0], np.arange(9.0), args=(p[0], p[1]), **TIGHT)
    return np.sum(np.log(amounts[1:, 1] / p[2]) ** 2)


@at(0.8, 9.81)
def ball_that_bounces(p):
    def floor(t, y):
        return y[0]

    floor.terminal, floor.direction = True, -1
    t, state = 0.0, np.array([1.0, 0.0])
    while t < 1.5:
        flight = integrate.solve_ivp(lambda t, y: (y[1], -p[1] - 0.1 * y[1]), (t, t + 9), state, events=floor, **TIGHT)
        t, state = flight.t[-1], np.array([1e-9, -p[0] * flight.y[1, -1]])
    return t


@dataclass
class Patient:
    clearance: float
    volume: float

    def rates(self, amounts, t):
        gut, blood = amounts
        return -1.2 * gut, 1.2 * gut - self.clearance / self.volume * blood


@at(3.0, 20.0, 6.0)
def doses_at_an_interval(p):
    patient, amounts, exposure = Patient(p[0], p[1]), np.zeros(2), 0.0
    for dose in range(3):
        amounts[0] += 100
        hours = np.linspace(dose * p[2], (dose + 1) * p[2], 7)
        path = integrate.odeint(patient.rates, amounts, hours, **TIGHT)
        amounts, exposure = path[-1], exposure + integrate.trapezoid(path[:, 1], hours)
    return exposure / patient.volume


@at(1.0, 0.3)
def driven_qubit(p):
    def schrodinger(t, psi):
        drive = p[0] * np.exp(1j * p[1] * t)
        return -1j * np.array([[0.5, drive], [np.conj(drive), -0.5]]) @ psi

    found = integrate.solve_ivp(schrodinger, (3, 0), np.array([1, 0], complex), t_eval=[2.0, 0.0], rtol=1e-7, atol=1e-9)
    return np.sum(np.abs(found.y[1]) ** 2)


@at(1 + 0.3 * np.sin(np.arange(25.0)))
def rod_with_a_conductivity_in_each_cell(k):
    def heat(t, u):
        return 25**2 * np.diff(k * np.diff(np.concatenate([[1.0], u, [0.0]]))) - u**3

    found = integrate.solve_ivp(heat, (0, 0.2), np.zeros(24), "BDF", [0.01, 0.05, 0.2], rtol=1e-9, atol=1e-11)
    return np.sum(found.y[::5] ** 2)


@at(np.full(30, 0.5))
def control_that_is_constant_in_pieces(u):
    cart = lambda t, y: [y[1], u[min(int(10 * t), 29)] - np.sin(y[0])]
    found = integrate.solve_ivp(cart, (0, 3), [0.0, 0.0], max_step=0.02, rtol=1e-12, atol=1e-14)
    return (found.y[0, -1] - 1) ** 2 + found.y[1, -1] ** 2


@at(1.0, 0.7)
def shooting(p):
    def miss(slope):
        path = integrate.solve_ivp(lambda x, y: [y[1], -p[0] * np.exp(y[0])], (0, 1), [0.0, slope], **TIGHT)
        return path.y[0, -1] - p[1]

    return optimize.brentq(miss, 0.0, 3.0, xtol=1e-14)


def aphelion(t, y, mass):
    return y[0] * y[2] + y[1] * y[3]


aphelion.direction = -1


@at(1.0, 1.1)
def precession_of_an_orbit(p):
    def gravity(t, y, mass):
        return np.concatenate([y[2:], -mass * y[:2] / np.linalg.norm(y[:2]) ** 3.01])

    found = integrate.solve_ivp(gravity, (0, 25), [1, 0, 0, p[1]], events=[aphelion], args=(p[0],), **TIGHT)
    return np.mean(np.diff(found.t_events[0])) + np.sum(found.y_events[0][:, 1])
