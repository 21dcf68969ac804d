"""Trains a physics-informed network to solve the beam equation w'''' = q, with both ends clamped.

    python examples/beam.py [beam.png]

The loss holds the network's fourth derivative, from `pg.derivative`, and `pg.value_and_grad` goes through it.
"""

import sys

import numpy as np
from scipy.optimize import minimize

import plaingrad as pg

WIDTH = 12
WAVE = 3 * np.pi
POINTS = np.linspace(0, 1, 48)


def load(x):
    return 200 * x + 600 * np.sin(WAVE * x)


def exact_deflection(x):
    """A particular solution, plus the cubic that clamps it."""

    def particular(x):
        return 200 * x**5 / 120 + 600 * np.sin(WAVE * x) / WAVE**4

    def slope(x):
        return 200 * x**4 / 24 + 600 * np.cos(WAVE * x) / WAVE**3

    conditions = [[1, 0, 0, 0], [0, 1, 0, 0], [1, 1, 1, 1], [0, 1, 2, 3]]
    cubic = np.linalg.solve(conditions, [particular(0), slope(0), particular(1), slope(1)])
    return particular(x) - np.polynomial.polynomial.polyval(x, cubic)


def deflection(weights, x):
    """Two hidden layers. The factor in front meets the boundary conditions, whatever the weights."""
    rows = weights.reshape(WIDTH + 4, WIDTH)
    hidden = np.tanh((2 * x[:, None] - 1) * rows[0] + rows[1])
    hidden = np.tanh(hidden @ rows[4:] + rows[2])
    return (x * (1 - x)) ** 2 * (hidden @ rows[3]) * 10


def fourth_derivative(weights, x):
    # Each output depends on one point alone, so moving all the points together gives each its own derivative.
    return pg.derivative(lambda x: deflection(weights, x), (x,), 4)[1]


def loss(weights):
    return np.mean((fourth_derivative(weights, POINTS) - load(POINTS)) ** 2) / 500**2


def train(iterations=1500):
    """The weights, and the loss after each iteration."""
    start = np.random.default_rng(0).normal(0, 0.3, (WIDTH + 4) * WIDTH)
    losses = []

    def record(intermediate_result):
        losses.append(intermediate_result.fun)

    options = {"maxiter": iterations, "maxcor": 50, "ftol": 0, "gtol": 0}
    found = minimize(pg.value_and_grad(loss), start, jac=True, method="L-BFGS-B", callback=record, options=options)
    return found.x, losses


def relative_error(weights):
    x = np.linspace(0, 1, 301)
    return np.abs(deflection(weights, x) - exact_deflection(x)).max() / np.abs(exact_deflection(x)).max()


def plot(weights, losses, path):
    from matplotlib.figure import Figure

    x = np.linspace(0, 1, 301)
    figure = Figure(figsize=(12, 3.6), layout="constrained")
    shape, forces, training = figure.subplots(1, 3)
    shape.plot(x, exact_deflection(x), color="0.75", linewidth=5, label="exact")
    shape.plot(x, deflection(weights, x), label="network")
    shape.set(title="Deflection", xlabel="x", ylabel="w")
    forces.plot(x, load(x), color="0.75", linewidth=5, label="load q")
    forces.plot(x, fourth_derivative(weights, x), label="network's w''''")
    forces.set(title="Equation", xlabel="x")
    training.semilogy(losses)
    training.set(title="Training", xlabel="iteration", ylabel="loss")
    shape.legend()
    forces.legend(loc="lower left")
    figure.savefig(path)


if __name__ == "__main__":
    path = sys.argv[1] if len(sys.argv) > 1 else "beam.png"
    weights, losses = train()
    print(f"loss {losses[-1]:.1e}, largest error {relative_error(weights):.1e} of the largest deflection")
    plot(weights, losses, path)
    print(f"wrote {path}")
