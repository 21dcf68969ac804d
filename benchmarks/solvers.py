"""Time derivatives through SciPy's solvers in plaingrad (plain source) and its peers (ports), in one run.

    python benchmarks/solvers.py [NAME ...]

A row counts only if plaingrad compiled it with no fallback and agrees with the first peer. The speed-up is over the
fastest peer of that row. `scalar_draws` is timed beside Numba, and is not part of the mean.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import asdex
import casadi
import diffrax
import jax
import jax.numpy as jnp
import numba
import numpy as np
import optimistix
import scipy.sparse as sp
from scipy import integrate, optimize, special
from scipy.sparse.linalg import splu, spsolve

import plaingrad as pg

jax.config.update("jax_enable_x64", True)
TIMES = np.linspace(0.5, 20, 40)


class Race(NamedTuple):
    """Calls that compute the same thing, and how to turn a result into an array that can be compared."""

    ours: Callable
    peers: dict[str, Callable]
    summary: Callable = np.asarray


def gradient_at(plain, x):
    compiled = pg.jit(pg.grad(plain), fallback="error")
    return lambda: compiled(x)


def predation(y, p):
    return [p[0] * y[0] - p[1] * y[0] * y[1], p[2] * y[0] * y[1] - p[3] * y[1]]


def kinetics(y, k):
    first, second, third = k[0] * y[0], k[1] * y[1] ** 2, k[2] * y[1] * y[2]
    return [third - first, first - second - third, second]


def ode(rates, start, p, method, solver):
    def plain(p):
        found = integrate.solve_ivp(
            lambda t, y: rates(y, p), (0, 20), start, method, t_eval=TIMES, rtol=1e-8, atol=1e-10
        )
        return np.sum(found.y**2)

    def port(p):
        term = diffrax.ODETerm(lambda t, y, p: jnp.array(rates(y, p)))
        options = {
            "saveat": diffrax.SaveAt(ts=TIMES),
            "stepsize_controller": diffrax.PIDController(1e-8, 1e-10),
            "adjoint": diffrax.ForwardMode(),
        }
        return jnp.sum(diffrax.diffeqsolve(term, solver, 0.0, 20.0, None, jnp.array(start), p, **options).ys ** 2)

    forward = jax.jit(jax.jacfwd(port))
    y, q, m = casadi.SX.sym("y", len(start)), casadi.SX.sym("q", len(p)), casadi.MX.sym("m", len(p))
    problem = {"x": y, "p": q, "ode": casadi.vertcat(*rates(y, q))}
    cvodes = casadi.integrator("cvodes", "cvodes", problem, 0, TIMES, {"reltol": 1e-8, "abstol": 1e-10})
    loss = casadi.sumsqr(cvodes(x0=start, p=m)["xf"])
    slopes = casadi.Function("slopes", [m], [casadi.jtimes(loss, m, casadi.DM.eye(len(p)))])
    peers = {"diffrax": lambda: np.asarray(forward(p)), "casadi": lambda: slopes(p).full().ravel()}
    return Race(gradient_at(plain, p), peers)


def predator_prey():
    return ode(predation, [1.0, 1.0], np.array([1.5, 1.0, 1.0, 3.0]), "RK45", diffrax.Dopri5())


def stiff_kinetics():
    return ode(kinetics, [1.0, 0.0, 0.0], np.array([0.04, 3e7, 1e4]), "BDF", diffrax.Kvaerno5())


def implied_volatilities():
    strikes = np.linspace(70, 130, 2000)

    def call(sigma, strike, xp=np, cdf=special.ndtr):
        d1 = xp.log(100 / strike) / sigma + sigma / 2
        return 100 * cdf(d1) - strike * cdf(d1 - sigma)

    def plain(prices):
        return sum(optimize.brentq(lambda s: call(s, k) - c, 0.01, 2.0) for k, c in zip(strikes, prices))  # noqa: B023

    def one(strike, price):
        def gap(sigma, _):
            return call(sigma, strike, jnp, jax.scipy.special.ndtr) - price

        return optimistix.root_find(gap, optimistix.Newton(1e-11, 1e-11), jnp.array(0.5)).value

    prices = call(0.25, strikes)
    port, placed = jax.jit(jax.grad(lambda prices: jnp.sum(jax.vmap(one)(strikes, prices)))), jnp.asarray(prices)
    return Race(gradient_at(plain, prices), {"optimistix": lambda: np.asarray(port(placed))})


def conduction():
    n = 80
    cell = np.arange(n * n).reshape(n, n)
    a = np.concatenate([cell[:, :-1].ravel(), cell[:-1].ravel()])
    b = np.concatenate([cell[:, 1:].ravel(), cell[1:].ravel()])
    rows, columns, load = np.concatenate([a, b, a, b]), np.concatenate([a, b, b, a]), np.linspace(0, 1, n * n)

    def assemble(g):
        return (sp.coo_array((np.concatenate([g, g, -g, -g]), (rows, columns))) + 0.01 * sp.eye_array(n * n)).tocsc()

    def by_hand():
        factor = splu(assemble(g))
        u = factor.solve(load)
        adjoint = factor.solve(2 * u, "T")
        return -(adjoint[a] - adjoint[b]) * (u[a] - u[b])

    g = np.linspace(1, 2, len(a))
    return Race(gradient_at(lambda g: np.sum(spsolve(assemble(g), load) ** 2), g), {"adjoint by hand": by_hand})


def option_paths():
    paths, days = 4000, 250

    def plain(p):
        rng, payoff = np.random.default_rng(0), 0.0
        for _ in range(paths):
            price, total = p[0], 0.0
            for _ in range(days):
                price *= np.exp(p[1] * rng.normal() - p[1] ** 2 / 2)
                total += price
            payoff += max(total / days - 100, 0.0)
        return payoff / paths

    def port(p, draws):
        prices = p[0] * jnp.exp(jnp.cumsum(p[1] * draws - p[1] ** 2 / 2, axis=1))
        return jnp.mean(jnp.maximum(prices.mean(axis=1) - 100, 0))

    p, gradient = np.array([100.0, 0.01]), jax.jit(jax.grad(port))
    peers = {"jax": lambda: np.asarray(gradient(p, np.random.default_rng(0).normal(size=(paths, days))))}
    return Race(gradient_at(plain, p), peers)


def sparse_jacobian():
    n = 64

    def brusselator(state, xp=np):
        def spread(w):
            return xp.roll(w, 1, 0) + xp.roll(w, -1, 0) + xp.roll(w, 1, 1) + xp.roll(w, -1, 1) - 4 * w

        u, v = state.reshape(2, n, n)
        return xp.concatenate([(1 + u**2 * v - 4.4 * u + spread(u)).ravel(), (3.4 * u - u**2 * v + spread(v)).ravel()])

    x, probe = np.random.default_rng(0).random((2, 2 * n * n))
    coloured = jax.jit(asdex.jacobian(lambda state: brusselator(state, jnp), x))
    symbols, held = casadi.SX.sym("x", len(x)), casadi.DM(x)
    rates = casadi.vertcat(*brusselator(np.array(casadi.vertsplit(symbols), dtype=object)))
    symbolic = casadi.Function("jacobian", [symbols], [casadi.jacobian(rates, symbols)])
    peers = {"asdex": lambda: jax.block_until_ready(coloured(x)), "casadi": lambda: symbolic(held)}
    ours = pg.jacfwd(brusselator, sparse=True)
    return Race(lambda: ours(x), peers, lambda matrix: np.asarray(matrix @ probe))


def scalar_draws():
    def walk(rng):
        place = 0.0
        for _ in range(1_000_000):
            place += rng.normal()
        return place

    ours, theirs = pg.jit(walk, fallback="error"), numba.njit(walk)
    return Race(lambda: ours(np.random.default_rng(0)), {"numba": lambda: theirs(np.random.default_rng(0))})


def best(call):
    """The first result, and the least seconds of the later calls."""
    time.sleep(0.15)  # The other library's worker threads spin for a while.
    result, times = call(), []
    while len(times) < 5 or sum(times) < 0.3:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return result, min(times)


def speed_up(name, race):
    """Run one row, check it and print it."""
    results = {peer: best(call) for peer, call in race.peers.items()}
    (expected, _), *_ = results.values()
    found, seconds = best(race.ours)
    np.testing.assert_allclose(race.summary(found), race.summary(expected), rtol=1e-3, atol=1e-12)
    ratio = min(theirs for _, theirs in results.values()) / seconds
    peers = "".join(f"{peer} {theirs * 1e3:.3f} ms, " for peer, (_, theirs) in results.items())
    print(f"{name:22}{peers}plaingrad {seconds * 1e3:.3f} ms: {ratio:.2f}x", flush=True)
    return ratio


DERIVATIVES = [predator_prey, stiff_kinetics, implied_volatilities, conduction, option_paths, sparse_jacobian]
ROWS = {row.__name__: row for row in (*DERIVATIVES, scalar_draws)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("rows", nargs="*", default=list(ROWS), help=f"any of {', '.join(ROWS)}")
    ratios = {name: speed_up(name, ROWS[name]()) for name in parser.parse_args().rows}
    if counted := [ratio for name, ratio in ratios.items() if ROWS[name] in DERIVATIVES]:
        print(f"{statistics.geometric_mean(counted):.2f}x the fastest peer, worst {min(counted):.2f}x")


if __name__ == "__main__":
    main()
