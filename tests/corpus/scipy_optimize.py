"""Models built on SciPy's roots and minima. Each is a function of a float array, with a point at which to check it."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import optimize, stats

PROGRAMS = {}
EXACT = {"xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15}


def at(*point):
    def add(function):
        PROGRAMS[function.__name__] = function, np.array(point, dtype=float)
        return function

    return add


@at(100.0, 9.5, 0.03)
def implied_volatility(p):
    def gap(sigma):
        d1 = (np.log(p[0] / 100) + p[2] + sigma**2 / 2) / sigma
        return p[0] * stats.norm.cdf(d1) - 100 * np.exp(-p[2]) * stats.norm.cdf(d1 - sigma) - p[1]

    return optimize.brentq(gap, 0.01, 2.0, xtol=1e-15)


@at(1e5, 1e-3)
def pipe_friction(p):
    friction = lambda f: 1 / np.sqrt(f) + 2 * np.log10(p[1] / 3.7 + 2.51 / (p[0] * np.sqrt(f)))
    bracketed = optimize.root_scalar(friction, bracket=(0.005, 0.1), xtol=1e-15)
    return optimize.newton(friction, 0.02, tol=1e-14) + bracketed.root


@at(2.0, 0.5, 1.0)
def chemical_equilibrium(p):
    def balance(c):
        return [c[0] + c[2] - p[2], c[1] + c[2] - p[1], p[0] * c[0] * c[1] - c[2]]

    start = np.full(3, 0.3)
    return optimize.fsolve(balance, start, xtol=1e-13)[2] * optimize.root(balance, start, tol=1e-13).x[0]


FEATURES = np.random.default_rng(0).normal(size=(30, 3))
TARGETS = FEATURES @ [1.0, -2.0, 0.5] + np.random.default_rng(1).normal(size=30)


@at(0.5, 2.0, 4.0)
def validation_error_of_penalties(p):
    residuals = lambda w: np.concatenate([np.sinh((FEATURES[:20] @ w - TARGETS[:20]) / 3), np.sqrt(p) * w])
    fit = optimize.least_squares(residuals, np.zeros(3), jac="3-point", **EXACT)
    return np.mean((FEATURES[20:] @ fit.x - TARGETS[20:]) ** 2) + fit.jac[1, 1]


@at(1.0, 2.0, -3.0)
def minimum_on_a_bound(p):
    cost = lambda x: np.sum(np.cosh(x - p)) + 0.2 * np.sum(x) ** 2
    slope = lambda x: np.sinh(x - p) + 0.4 * np.sum(x)
    best = optimize.minimize(cost, np.ones(3), jac=slope, bounds=[(0, None)] * 3, method="L-BFGS-B", tol=1e-15)
    return best.fun + best.x @ [1.0, 2.0, 3.0]


@dataclass
class Orbit:
    eccentricity: float

    def gap(self, anomaly, mean):
        return anomaly - self.eccentricity * math.sin(anomaly) - mean

    def slope(self, anomaly, mean):
        return 1 - self.eccentricity * math.cos(anomaly)


@at(0.4, 1.7)
def radii_along_an_orbit(p):
    orbit, anomaly, total = Orbit(p[0]), 0.0, 0.0
    for step in range(1, 9):
        anomaly = optimize.newton(orbit.gap, anomaly, orbit.slope, args=(step * p[1] / 4,), tol=1e-13)
        total += 1 - orbit.eccentricity * math.cos(anomaly)
    return total


@at(2.0, 0.6)
def market_clearing_with_an_inner_solve(p):
    def supply(price):
        return optimize.ridder(lambda q: q + p[1] * q**3 - price, 0, 20, xtol=1e-14)

    return optimize.brenth(lambda price: p[0] / price - supply(price), 0.1, 10, xtol=1e-14)


@at(0.3, 0.8)
def mean_field_magnetisation(p):
    couplings = np.array([[0.0, 0.4], [0.3, 0.0]])
    return np.sum(optimize.fixed_point(lambda m, field: np.tanh(couplings @ m + field), [0.5, 0.5], (p,), xtol=1e-13))


@at(0.02, 0.05, 0.09)
def bond_yields_all_at_once(coupons):
    price = lambda y: coupons / y * (1 - (1 + y) ** -10) + (1 + y) ** -10 - 0.95
    return np.sum(optimize.newton(price, np.full(len(coupons), 0.04), tol=1e-13) ** 2)


COVARIANCE = np.array([[0.04, 0.01, 0.0, 0.02], [0.01, 0.09, 0.02, 0.05], [0, 0.02, 0.16, 0], [0.02, 0.05, 0, 0.2]])


@at(0.05, 0.09, 0.14, 0.02, 0.1)
def portfolio_with_a_target_return(p):
    constraints = [
        {"type": "eq", "fun": lambda w: np.sum(w) - 1},
        {"type": "ineq", "fun": lambda w, target: w @ p[:4] - target, "args": (p[4],)},
    ]
    risk = lambda w: (w @ COVARIANCE @ w, 2 * COVARIANCE @ w)
    best = optimize.minimize(risk, np.full(4, 0.25), jac=True, bounds=[(0, 1)] * 4, constraints=constraints, tol=1e-15)
    if not best.success:
        raise RuntimeError(best.message)
    return best.fun + best.x[1]


@at(1.0, 2.0, 1.5, 0.3)
def linear_objective_on_a_clipped_disc(p):
    disc = optimize.NonlinearConstraint(lambda x: x @ x, -np.inf, p[2] ** 2, jac=lambda x: 2 * x)
    slack = optimize.LinearConstraint([[1, 1, 1]], -10, 10)
    costs, box = np.array([p[0], p[1], 3.0]), optimize.Bounds([-5, -5, -p[3]], 5)
    best = optimize.minimize(lambda x: costs @ x, np.zeros(3), bounds=box, constraints=[disc, slack], tol=1e-12)
    return best.x[0] + best.fun


@at(3.0, 0.7, 1.2)
def monopoly_prices(p):
    loss = lambda price, cost: -(price - cost) * np.exp(-price / p[0])
    capped = optimize.minimize_scalar(loss, bounds=(0, p[2]), args=(p[1],), options={"xatol": 1e-12})
    return optimize.minimize_scalar(loss, (1, 3), args=(p[1],)).fun + capped.x * capped.fun


TIMES = np.linspace(0, 4, 8)


def decay(t, amount, rate):
    return amount * np.exp(-rate * t)


@at(2.1, 1.4, 1.2, 0.7, 0.6, 0.3, 0.33, 0.15)
def half_life_and_its_error(counts):
    best, covariance = optimize.curve_fit(decay, TIMES, counts, sigma=np.sqrt(counts), method="trf", **EXACT)
    return np.log(2) / best[1] + np.sqrt(covariance[1, 1])


@at(0.3, 1.9, 0.55)
def robust_fit_with_a_bound(p):
    counts = decay(TIMES, p[1], 0.6) + np.array([0, 0.1, -0.1, 2, 0, 0.05, 0, -0.02])
    residuals = lambda x, *, data: decay(TIMES, *x) - data
    options = {"bounds": ([0, p[2]], np.inf), "loss": "soft_l1", "f_scale": p[0], "kwargs": {"data": counts}}
    fit = optimize.least_squares(residuals, [1.0, 1.0], "3-point", **options, **EXACT)
    return fit.cost + fit.x[0] + fit.fun[2]


@at(1.0, 0.4, -0.3, 0.8)
def unmixing(p):
    amounts, distance = optimize.nnls(FEATURES[:6] + p[3], FEATURES[:6] @ p[:3])
    return amounts @ [1.0, 2.0, 3.0] + distance
