"""Fits the Lotka-Volterra equations to the Hudson's Bay Company's counts of hare and lynx pelts.

The model calls SciPy's `solve_ivp`, and `pg.value_and_grad` differentiates it as it stands.
The counts are in thousands, as tabulated in the Stan case study "Predator-Prey Population Dynamics" (Carpenter, 2018).
"""

import timeit

import numpy as np
import scipy.integrate
import scipy.optimize
from matplotlib.figure import Figure

import plaingrad as pg

YEARS = np.arange(1900.0, 1921.0)
HARE = "30.0 47.2 70.2 77.4 36.3 20.6 18.1 21.4 22.0 25.4 27.1 40.3 57.0 76.6 52.3 19.5 11.2 7.6 14.6 16.2 24.7"
LYNX = "4.0 6.1 9.8 35.2 59.4 41.7 19.0 13.0 8.3 9.1 7.4 8.0 12.3 19.5 45.7 51.1 29.7 15.8 9.7 10.1 8.6"
PELTS = np.array([HARE.split(), LYNX.split()], dtype=float).T

NAMES = ("a", "b", "c", "d", "hare", "lynx")
GUESS = np.array([0.5, 0.025, 0.8, 0.025, 30.0, 4.0])


def growth(y, rates):
    a, b, c, d = rates
    hare, lynx = y
    return np.array([a * hare - b * hare * lynx, -c * lynx + d * hare * lynx])


def solve(parameters, times):
    """The populations at `times`, one row for each."""
    rates, start = parameters[:4], parameters[4:]
    found = scipy.integrate.solve_ivp(
        lambda t, y: growth(y, rates), (times[0], times[-1]), start, t_eval=times, rtol=1e-9, atol=1e-9
    )
    if not found.success:
        raise RuntimeError(found.message)
    return found.y.T


def loss(log_parameters):
    """The parameters are fitted as logarithms, which keeps them positive and alike in scale."""
    return np.sum((np.log(solve(np.exp(log_parameters), YEARS)) - np.log(PELTS)) ** 2)


loss_and_gradient = pg.value_and_grad(loss)


def fit():
    """The best parameters, and their loss."""
    found = scipy.optimize.minimize(
        loss_and_gradient, np.log(GUESS), jac=True, method="L-BFGS-B", options={"ftol": 1e-14, "gtol": 1e-8}
    )
    return np.exp(found.x), found.fun


def standard_errors(parameters):
    """From the curvature of the loss at its minimum, for independent normal errors in the logarithms of the counts."""
    point = np.log(parameters)
    variance = loss_and_gradient(point)[0] / (PELTS.size - len(point))
    covariance = 2 * variance * np.linalg.inv(pg.hessian(loss)(point))
    return parameters * np.sqrt(np.diag(covariance))


def plot(parameters, path):
    times = np.linspace(YEARS[0], YEARS[-1], 401)
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    for name, counted, fitted in zip(NAMES[4:], PELTS.T, pg.jit(solve)(parameters, times).T):
        (line,) = axes.plot(times, fitted, label=f"{name}, fitted")
        axes.plot(YEARS, counted, "o", color=line.get_color(), label=f"{name}, counted")
    axes.set(xlabel="year", ylabel="pelts (thousands)", xticks=YEARS[::5], ylim=(0, 95), title="Lotka-Volterra fit")
    axes.legend(ncols=4, loc="upper center")
    figure.savefig(path, dpi=120)


def main():
    parameters, best = fit()
    print(", ".join(f"{name}={value:#.4g}" for name, value in zip(NAMES, parameters)))
    print("standard errors:", ", ".join(f"{n} {e:#.2g}" for n, e in zip(NAMES, standard_errors(parameters))))
    print(f"loss {best:.5f}")

    point = np.log(parameters)
    ours = min(timeit.repeat(lambda: loss_and_gradient(point), number=20, repeat=5)) / 20
    differences = min(timeit.repeat(lambda: scipy.optimize.approx_fprime(point, loss), number=1, repeat=3))
    print(f"gradient: {1e3 * ours:.3f} ms; by finite differences in plain SciPy: {1e3 * differences:.1f} ms")

    plot(parameters, "lynx_hare.png")
    print("saved lynx_hare.png")


if __name__ == "__main__":
    main()
