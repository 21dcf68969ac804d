"""Follows an eccentric Kepler orbit for 100 periods, by a Taylor method of order 20 with adaptive steps.

    python examples/kepler_orbit.py [kepler_orbit.png]

`pg.jet` gives the series of the solution from the plain vector field, and the whole integration is compiled.
"""

import math
import sys

import numpy as np

import plaingrad as pg

ORDER = 20
ECCENTRICITY = 0.9
TOLERANCE = 1e-17
PERIOD = 2 * math.pi


def field(state):
    """The rate of change of (x, y, vx, vy)."""
    x, y, vx, vy = state
    pull = -((x * x + y * y) ** -1.5)
    return np.array([vx, vy, pull * x, pull * y])


def energy(states):
    return 0.5 * np.sum(states[..., 2:] ** 2, axis=-1) - 1 / np.hypot(states[..., 0], states[..., 1])


def solution_series(state):
    """The coefficients of t, t², ... in the solution. Each pass gets one more of them right."""
    series = np.zeros((ORDER, 4))
    for _ in range(ORDER):
        rate, rate_series = pg.jet(field, (state,), (series,), factorial_scaled=False)
        series[0] = rate
        series[1:] = rate_series[:-1] / np.arange(2, ORDER + 1)[:, None]
    return series


def step_size(series):
    """The step at which the last two terms fall to the tolerance."""
    last, before = np.max(np.abs(series[-1])), np.max(np.abs(series[-2]))
    return min((TOLERANCE / last) ** (1 / ORDER), (TOLERANCE / before) ** (1 / (ORDER - 1)))


@pg.jit(fallback="error")
def integrate(state, duration):
    """The time and the state after each step."""
    time, times, states = 0.0, [0.0], [state]
    while time < duration:
        series = solution_series(state)
        step = min(step_size(series), duration - time)
        change = np.zeros(4)
        for k in range(ORDER - 1, -1, -1):
            change = (change + series[k]) * step
        state, time = state + change, time + step
        times.append(time)
        states.append(state)
    return np.array(times), np.array(states)


def orbit(periods=100):
    """An orbit whose semi-major axis is 1, from its nearest point."""
    nearest = np.array([1 - ECCENTRICITY, 0, 0, math.sqrt((1 + ECCENTRICITY) / (1 - ECCENTRICITY))])
    return integrate(nearest, periods * PERIOD)


def energy_errors(states):
    return np.abs(energy(states) / energy(states[0]) - 1)


def plot(times, states, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 3.6), layout="constrained")
    plane, steps, drift = figure.subplots(1, 3)
    first = times <= PERIOD
    plane.plot(states[:, 0], states[:, 1], ",", color="0.6")
    plane.plot(states[first, 0], states[first, 1], ".", label="steps of the first orbit")
    plane.plot(0, 0, "*", markersize=10)
    plane.set(title=f"Eccentricity {ECCENTRICITY}", xlabel="x", ylabel="y", ylim=(-0.8, 0.8), aspect="equal")
    plane.legend()
    early = times[:-1] <= 3 * PERIOD
    steps.semilogy(times[:-1][early] / PERIOD, np.diff(times)[early], ".-")
    steps.set(title="Step size", xlabel="orbits")
    drift.semilogy(times / PERIOD, energy_errors(states), ".", markersize=2)
    drift.set(title="Relative energy error", xlabel="orbits", ylim=(1e-16, 1e-11))
    figure.savefig(path)


if __name__ == "__main__":
    path = sys.argv[1] if len(sys.argv) > 1 else "kepler_orbit.png"
    times, states = orbit()
    print(f"{len(times) - 1} steps, largest relative energy error {energy_errors(states).max():.1e}")
    plot(times, states, path)
    print(f"wrote {path}")
