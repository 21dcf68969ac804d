"""Prices a European and an Asian call by Monte Carlo, and differentiates the simulation for their Greeks.

    python examples/option_greeks.py [option_greeks.png]

The paths are a plain loop that draws from NumPy's generator. Its derivative is the pathwise estimator, which is
unbiased because the payoffs are continuous. Gamma is left out: at the payoff's kink, paths have no second derivative.
"""

import sys

import numpy as np
from scipy.stats import norm

import plaingrad as pg

STRIKE, YEARS, STEPS = 100.0, 1.0, 52
VOLATILITY, RATE = 0.2, 0.03
NAMES = ("Price", "Delta", "Vega", "Rho")


def simulate(market, paths):
    """The prices of a call on the last price, and of one on the mean of the weekly prices."""
    spot, volatility, rate = market
    rng, step = np.random.default_rng(0), YEARS / STEPS
    european = asian = 0.0
    for _ in range(paths):
        price, total = spot, 0.0
        for _ in range(STEPS):
            price *= np.exp(rng.normal((rate - volatility**2 / 2) * step, volatility * np.sqrt(step)))
            total += price
        european += max(price - STRIKE, 0.0)
        asian += max(total / STEPS - STRIKE, 0.0)
    return np.exp(-rate * YEARS) * np.array([european, asian]) / paths


def black_scholes(market):
    spot, volatility, rate = market
    spread = volatility * np.sqrt(YEARS)
    d = (np.log(spot / STRIKE) + rate * YEARS) / spread + spread / 2
    return np.array([spot * norm.cdf(d) - STRIKE * np.exp(-rate * YEARS) * norm.cdf(d - spread)])


@pg.jit(fallback="error")
def greeks(pricer, spots, *options):
    """For each spot price and each option: its price, and the derivatives in the spot, the volatility and the rate."""

    def at(spot):
        market = np.array([spot, VOLATILITY, RATE])
        return np.column_stack([pricer(market, *options), pg.jacfwd(pricer)(market, *options)])

    return pg.vmap(at)(spots)


def plot(spots, simulated, path):
    from matplotlib.figure import Figure

    figure, fine = Figure(figsize=(12, 3.6), layout="constrained"), np.linspace(spots[0], spots[-1], 200)
    exact, panels = greeks(black_scholes, fine), figure.subplots(1, len(NAMES))
    for n, (panel, name) in enumerate(zip(panels, NAMES)):
        panel.plot(fine, exact[:, 0, n], color="0.6", label="European, Black-Scholes")
        panel.plot(spots, simulated[:, 0, n], "o", markersize=4, label="European, simulated")
        panel.plot(spots, simulated[:, 1, n], "s", markersize=4, label="Asian, simulated")
        panel.set(title=name, xlabel="spot price")
    figure.legend(handles=panels[0].lines, loc="outside lower center", ncols=3)
    figure.savefig(path)


if __name__ == "__main__":
    path = sys.argv[1] if len(sys.argv) > 1 else "option_greeks.png"
    spots = np.linspace(60, 140, 17)
    simulated = greeks(simulate, spots, 50_000)
    for option, values in zip(("European", "Asian"), simulated[len(spots) // 2]):
        print(f"{option} at the money:", ", ".join(f"{name.lower()} {x:.3f}" for name, x in zip(NAMES, values)))
    plot(spots, simulated, path)
    print(f"wrote {path}")
