"""Models that draw from NumPy's generators. Each is a function of a float array, with a point at which to check it."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

PROGRAMS = {}


def at(*point):
    def add(function):
        PROGRAMS[function.__name__] = function, np.array(point, dtype=float)
        return function

    return add


@at(100.0, 0.2, 0.03)
def paths_drawn_inside_the_loop(p):
    rng = np.random.default_rng(11)
    payoff = 0.0
    for _ in range(200):
        price, total = p[0], 0.0
        for _ in range(12):
            price *= np.exp((p[2] - p[1] ** 2 / 2) / 12 + p[1] * rng.normal() / np.sqrt(12))
            total += price
        payoff += max(total / 12 - 100, 0.0)
    return payoff / 200


@at(0.4, 1.3, 0.5)
def draws_with_parameters(p):
    rng = np.random.default_rng(5)
    claims = rng.lognormal(p[0], p[1], size=20) + rng.gamma(2.0, p[2], size=20)
    chosen = rng.choice(20, size=5, replace=False)
    return np.sum(claims[chosen]) * rng.poisson(4.0) + np.sum(rng.permutation(claims)[:3]) * rng.integers(1, 5)


@at(1.2, 0.3)
def reactions_until_a_deadline(rates):
    rng, time, count, area = np.random.default_rng(4), 0.0, 5, 0.0
    while time < 8:
        propensities = np.array([rates[0], rates[1] * count])
        wait = rng.exponential(1 / propensities.sum())
        time, area = time + wait, area + count * wait
        count += 1 if rng.choice(2, p=propensities / propensities.sum()) == 0 else -1
    return area / time


READINGS = np.sin(np.arange(8.0))


@at(0.8, 0.5, 0.7)
def particle_filter(p):
    np.random.seed(3)
    particles, evidence = np.random.randn(30), 0.0
    for reading in READINGS:
        particles = np.random.normal(p[0] * particles, p[1])
        weights = stats.norm.pdf(reading, particles, p[2])
        evidence += np.log(weights.mean())
        particles = np.random.choice(particles, len(particles), p=weights / weights.sum())
    return evidence


@dataclass
class Walker:
    place: np.ndarray
    rng: np.random.Generator

    def step(self, width):
        proposal = self.place + width * self.rng.standard_normal(2)
        if np.log(self.rng.random()) < (self.place @ self.place - proposal @ proposal) / 2:
            self.place = proposal


@at(0.3, -0.4, 0.9)
def chains_with_generators_of_their_own(p):
    total = 0.0
    for chain in range(3):
        walker = Walker(p[:2].copy(), np.random.default_rng([8, chain]))
        for _ in range(15):
            walker.step(p[2])
        total += np.sum(np.cos(walker.place))
    return total


@at(0.5, 0.9)
def branching_by_recursion(p):
    rng = np.random.RandomState(2)

    def mass(size, depth):
        if depth == 0 or rng.rand() < 0.1:
            return size**2
        share = rng.uniform(0.1, p[0])
        return p[1] * (mass(size * share, depth - 1) + mass(size * (1 - share), depth - 1))

    return mass(1.0, rng.randint(3, 6))


@at(0.1, 1.5, 0.4)
def bootstrap_of_correlated_returns(p):
    rng = np.random.default_rng(6)
    returns = rng.multivariate_normal([p[0], 0.0], [[p[1], p[2]], [p[2], 1.0]], size=12)
    returns[:, 0] += stats.t.rvs(4, scale=p[2], size=12, random_state=rng)
    rng.shuffle(returns)
    spreads = [np.std(returns[rng.integers(12, size=12)] @ [0.6, 0.4]) for _ in range(5)]
    return np.mean(spreads) + returns[0, 0] ** 2
