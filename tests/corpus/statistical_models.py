"""Models from statistics and the life and social sciences, each a function of a float vector."""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

rng = np.random.default_rng(0)
RETURNS = 0.5 * rng.standard_t(6, size=80)
SYMBOLS = rng.integers(0, 3, size=40)
FEATURES = rng.normal(size=(30, 2))
LABELS = (FEATURES[:, 0] * FEATURES[:, 1] > 0).astype(int)
DURATIONS = rng.exponential(2.0, size=30)
OBSERVED = rng.random(30) < 0.7
CASES = [1, 2, 2, 5, 7, 9, 14, 18, 21, 25, 24, 22]


def garch_likelihood(theta):
    """Econometrics: a variance recursion with an asymmetric term."""
    omega, alpha, gamma, beta = theta
    if omega <= 0 or alpha + beta + gamma / 2 >= 1:
        return 1e10
    n = len(RETURNS)
    variance = [0.0] * n
    variance[0] = np.var(RETURNS)
    for t in range(1, n):
        shock = RETURNS[t - 1]
        variance[t] = omega + alpha * shock**2 + beta * variance[t - 1]
        if shock < 0:
            variance[t] += gamma * shock**2
    nll = 0
    for r, s2 in zip(RETURNS, variance):
        nll += 0.5 * (math.log(2 * math.pi * s2) + r * r / s2)
    return nll / n


def american_put(market, steps=25, kind="put"):
    """Finance: roll a binomial tree back, with arrays that shrink."""
    spot, volatility, rate = market
    strike, dt = 1.0, 1.0 / steps
    up = math.exp(volatility * math.sqrt(dt))
    p = (math.exp(rate * dt) - 1 / up) / (up - 1 / up)

    def payoff(prices):
        match kind:
            case "call":
                return np.maximum(prices - strike, 0)
            case "put":
                return np.maximum(strike - prices, 0)
            case _:
                raise ValueError("unknown option: " + kind)

    prices = spot * up ** np.arange(-steps, steps + 1, 2)
    values = payoff(prices)
    while len(values) > 1:
        prices = prices[:-1] * up
        held = math.exp(-rate * dt) * (p * values[1:] + (1 - p) * values[:-1])
        values = np.maximum(held, payoff(prices))
    return values.item()


def softmax(z, axis=-1):
    e = np.exp(z - z.max(axis=axis, keepdims=True))
    return e / e.sum(axis=axis, keepdims=True)


def hidden_markov(logits):
    """Speech: the scaled forward algorithm, as a generator."""
    transition = softmax(logits[:4].reshape(2, 2))
    emission = softmax(logits[4:].reshape(2, -1))

    def scales():
        alpha = None
        for symbol in SYMBOLS:
            prior = np.ones(2) / 2 if alpha is None else alpha @ transition
            alpha = prior * emission[:, symbol]
            c = alpha.sum()
            alpha /= c
            yield c

    return -sum(map(math.log, scales()))


class Compartments(NamedTuple):
    S: float
    E: float
    I: float
    R: float = 0.0

    @property
    def total(self):
        return sum(self)


def outbreak_deviance(rates):
    """Epidemiology: named tuples stepped through a lockdown, under a Poisson likelihood."""
    beta, sigma, gamma = rates
    state = Compartments(S=990, E=6, I=4)
    deviance = 0.0
    for week, reported in enumerate(CASES):
        new_cases = 0
        contact = beta * (0.6 if week >= 8 else 1)
        for _ in range(7):
            infected = contact * state.S * state.I / state.total
            onset, recovered = sigma * state.E, gamma * state.I
            state = state._replace(
                S=state.S - infected, E=state.E + infected - onset, I=state.I + onset - recovered, R=state.R + recovered
            )
            new_cases += onset
        expected = 0.2 * new_cases
        deviance += expected - reported * math.log(expected) + math.lgamma(reported + 1)
    return deviance


class Dense:
    def __init__(self, weights, n_in, n_out, activation=None):
        self.W = weights[: n_in * n_out].reshape(n_in, n_out)
        self.b = weights[n_in * n_out :]
        self.activation = activation or (lambda z: z)

    def __call__(self, x):
        return self.activation(x @ self.W + self.b)


def classifier_loss(weights, sizes=(2, 3, 2)):
    """Machine learning: layers cut from one flat vector."""
    layers, start = [], 0
    for k, (n_in, n_out) in enumerate(itertools.pairwise(sizes)):
        stop = start + (n_in + 1) * n_out
        last = k == len(sizes) - 2
        layers.append(Dense(weights[start:stop], n_in, n_out, None if last else np.tanh))
        start = stop
    probabilities = softmax(functools.reduce(lambda x, layer: layer(x), layers, FEATURES))
    picked = probabilities[np.arange(len(LABELS)), LABELS]
    penalty = sum((layer.W**2).sum() for layer in layers)
    return -np.log(picked).mean() + 0.01 * penalty


def cox_likelihood(beta):
    """Survival analysis: risk sets by sorting and by masks."""
    order = np.argsort(DURATIONS)
    times, events, X = DURATIONS[order], OBSERVED[order], FEATURES[order]
    risk = np.exp(X.dot(beta))
    total = 0.0
    used = 0
    for i in np.flatnonzero(events):
        at_risk = times >= times[i]
        if at_risk.sum() < 2:
            continue
        total += np.log(risk[i]) - np.log(risk[at_risk].sum())
        used += 1
    try:
        return -total / used
    except ZeroDivisionError:
        return 0.0


def timed(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


@timed
def gate(v, half, slope=5.0):
    return 1 / (1 + np.exp((half - v) / slope))


def spike_timing(cell):
    """Neuroscience: integrate and fire, with spike times interpolated."""
    drive, tau, adaptation = cell
    settings = dict(rest=-65.0, threshold=-50.0, reset=-70.0, dt=0.25)
    v, w = settings["rest"], 0.0
    spikes = []
    for step in range(400):
        before = v
        v += settings["dt"] * (settings["rest"] - v + 20 * drive - w + gate(v, half=-55.0)) / (10 * tau)
        w *= 1 - settings["dt"] / 50
        if v >= settings["threshold"]:
            late = (v - settings["threshold"]) / (v - before)
            spikes.append((step + 1 - late) * settings["dt"])
            v, w = settings["reset"], w + adaptation
    if not spikes:
        return 0.0
    intervals = np.diff(spikes)
    return spikes[0] + intervals.mean() + intervals.std()


TREE = ((("A", 0), ("G", 1)), (("A", 2), (("C", 3), ("T", 0))))


def tree_likelihood(lengths):
    """Phylogenetics: Felsenstein's pruning, by recursion over nested tuples."""

    def jukes_cantor(t):
        same = 0.25 + 0.75 * np.exp(-4 * t / 3)
        P = np.full((4, 4), (1 - same) / 3)
        np.fill_diagonal(P, same)
        return P

    def partial(node, depth=0):
        first, second = node
        if isinstance(first, str):
            leaf = np.array([base == first for base in "ACGT"], dtype=float)
            return jukes_cantor(lengths[second]) @ leaf
        below = partial(first, depth + 1) * partial(second, depth + 1)
        return below if depth == 0 else jukes_cantor(lengths[-1] / depth) @ below

    return -math.log(0.25 * partial(TREE).sum())


def savings_value(preferences):
    """Economics: value iteration over a grid, with a soft choice."""
    discount, risk_aversion, interest = preferences
    grid = np.linspace(0.1, 2.0, 8)
    V = np.zeros_like(grid)

    def utility(c):
        return (c ** (1 - risk_aversion) - 1) / (1 - risk_aversion)

    for iteration in itertools.count():
        V_new = np.empty_like(V)
        for i, assets in enumerate(grid):
            consumption = (1 + interest) * assets + 0.5 - grid
            feasible = consumption > 0.05
            options = utility(consumption[feasible]) + discount * V[feasible]
            V_new[i] = options.max() + 0.1 * np.log(np.sum(np.exp((options - options.max()) / 0.1)))
        gap = np.abs(V_new - V).max()
        V = V_new
        if gap < 1e-11 or iteration > 60:
            break
    return np.interp(1.0, grid, V)


def drug_exposure(pk):
    """Pharmacology: doses from a schedule, and an area under the curve."""
    absorption, clearance, volume = pk
    schedule = [{"time": 0, "amount": 100}, {"time": 8, "amount": 50}, {"time": 16, "amount": 50, "route": "iv"}]
    k = clearance / volume

    def concentration(t):
        c = 0.0
        for dose in schedule:
            since = t - dose["time"]
            if since < 0:
                continue
            if dose.get("route", "oral") == "iv":
                c += dose["amount"] / volume * np.exp(-k * since)
            else:
                shape = np.exp(-k * since) - np.exp(-absorption * since)
                c += dose["amount"] * absorption / (volume * (absorption - k)) * shape
        return c

    times = np.arange(0.0, 24.5, 0.5)
    curve = np.array([concentration(t) for t in times])
    return np.trapezoid(curve, times) / 24 + curve.max()


def fishery_profit(policy):
    """Ecology: an age-structured stock under harvest."""
    effort, selectivity, recruitment = policy
    ages = range(1, 6)
    weight = [0.1 * (1 - math.exp(-0.5 * a)) ** 3 for a in ages]
    numbers = [100 * 0.6**a for a in ages]
    profit = 0
    for year in range(20):
        mortality = [effort / (1 + math.exp(-selectivity * (a - 2.5))) for a in ages]
        catch = sum(n * w * (1 - math.exp(-f)) for n, w, f in zip(numbers, weight, mortality))
        spawners = sum(n * w for n, w in list(zip(numbers, weight))[2:])
        survivors = [n * math.exp(-0.2 - f) for n, f in zip(numbers, mortality)]
        oldest = survivors.pop()
        survivors[-1] += oldest
        numbers = [100 * recruitment * spawners / (1 + spawners)] + survivors
        profit += 0.95**year * (catch - 0.2 * effort)
    return profit


def gaussian_process(hyper):
    """Geostatistics: a marginal likelihood through a Cholesky factor."""
    scale, length, noise = np.exp(hyper)
    X, y = FEATURES[:12], DURATIONS[:12] - DURATIONS[:12].mean()

    def matern(a, b):
        r = math.sqrt(3) * np.sqrt(((a - b) ** 2).sum()) / length
        return scale * (1 + r) * np.exp(-r)

    n = X.shape[0]
    K = np.empty((n, n))
    for i, j in itertools.combinations(range(n), 2):
        K[i, j] = K[j, i] = matern(X[i], X[j])
    K[np.diag_indices(n)] = scale + noise
    try:
        L = np.linalg.cholesky(K)
    except np.linalg.LinAlgError:
        return np.inf
    alpha = np.linalg.solve(L.T, np.linalg.solve(L, y))
    return 0.5 * y @ alpha + np.log(L.diagonal()).sum() + 0.5 * n * np.log(2 * np.pi)


MODELS = {
    garch_likelihood: [0.05, 0.1, 0.08, 0.7],
    american_put: [0.97, 0.3, 0.04],
    hidden_markov: [0.5, -0.2, 0.1, 0.9, 0.3, -0.4, 0.2, -0.6, 0.7, 0.1],
    outbreak_deviance: [0.3, 0.25, 0.15],
    classifier_loss: np.sin(np.arange(1, 18)),
    cox_likelihood: [0.4, -0.3],
    spike_timing: [1.1, 0.9, 1.3],
    tree_likelihood: [0.1, 0.3, 0.2, 0.4, 0.25],
    savings_value: [0.6, 2.0, 0.03],
    drug_exposure: [1.2, 3.0, 20.0],
    fishery_profit: [0.4, 1.5, 0.9],
    gaussian_process: [0.5, 0.1, -0.7],
}
