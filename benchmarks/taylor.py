"""Times Taylor mode at orders 2 to 32, beside JAX's `jet` and nested `pg.jvp`.

    python benchmarks/taylor.py [WORKLOAD ...] [--patience SECONDS]

A peer is dropped from the order at which its first call is likely to take longer than the patience. Each result is
checked against `pg.jet`. The last lines give the power of the order by which the run time grows.
"""

import argparse
import importlib.util
import itertools
import math
import os
import tempfile
import time
import timeit

import numpy as np

import plaingrad as pg

ORDERS = (2, 4, 8, 16, 32)


def network(numpy, x, layers):
    for weight, bias in layers[:-1]:
        x = numpy.tanh(x @ weight + bias)
    return x @ layers[-1][0] + layers[-1][1]


def gravity(numpy, positions, masses):
    gap = positions[:, None, :] - positions[None, :, :]
    pull = masses * (numpy.sum(gap * gap, axis=2) + 0.01) ** -1.5
    return -numpy.sum(gap * pull[:, :, None], axis=1)


def workloads():
    rng = np.random.default_rng(0)
    sizes = itertools.pairwise((2, 64, 64, 64, 1))
    layers = [(rng.normal(size=(m, n)) / math.sqrt(m), rng.normal(0, 0.1, n)) for m, n in sizes]
    return {
        "network": (network, rng.normal(size=(512, 2)), layers),
        "gravity": (gravity, rng.normal(0, 2, (16, 3)), rng.uniform(1, 2, 16)),
    }


# Each method makes a call that gives the last derivative of f along the curve through x with this series.


def by_jet(f, x, series, constants):
    compiled = pg.jit(lambda x, s, c: pg.jet(lambda x: f(np, x, c), (x,), (s,))[1][-1], fallback="error")
    return lambda: compiled(x, series, constants)


def by_nested_jvp(f, x, series, constants):
    def along_curve(t, x, series, constants):
        offset = np.zeros_like(x)
        for k in range(len(series), 0, -1):
            offset = (offset + series[k - 1]) * (t / k)
        return f(np, x + offset, constants)

    def slope(g):
        return lambda t, *rest: pg.jvp(lambda t: g(t, *rest), (t,), (1.0,))[1]

    nested = along_curve
    for _ in series:
        nested = slope(nested)
    compiled = pg.jit(nested, fallback="error")
    return lambda: compiled(0.0, x, series, constants)


def by_jax(f, x, series, constants):
    import jax
    from jax.experimental.jet import jet

    jax.config.update("jax_enable_x64", True)
    compiled = jax.jit(lambda x, s, c: jet(lambda x: f(jax.numpy, x, c), (x,), (s,))[1][-1])
    placed = jax.device_put((x, list(series), constants))
    return lambda: compiled(*placed).block_until_ready()


def measure(call):
    """The result, the seconds of the first call, and those of a later one."""
    start = time.perf_counter()
    result = call()
    first = time.perf_counter() - start
    number = max(1, int(0.05 / timeit.timeit(call, number=1)))
    return result, first, min(timeit.repeat(call, number=number, repeat=7)) / number


def likely_first_call(method, timings, order):
    """From the highest order so far. Each level of nesting triples the products, and JAX writes out K² of them."""
    if not timings:
        return 0
    last = max(timings)
    return timings[last][0] * (3 ** (order - last) if method is by_nested_jvp else (order / last) ** 2)


def run(name, f, x, constants, methods, patience):
    print(f"\n{name:8}" + "".join(f"{label + ' ms':>16}{'first s':>9}" for label in methods))
    timings = {label: {} for label in methods}
    for order in ORDERS:
        series = np.random.default_rng(order).normal(0, 0.3, (order, *x.shape))
        cells, expected = [], None
        for label, method in methods.items():
            if method is not by_jet and likely_first_call(method, timings[label], order) > patience:
                cells.append(f"{'-':>16}{'-':>9}")
                continue
            result, first, steady = measure(method(f, x, series, constants))
            expected = result if expected is None else expected
            np.testing.assert_allclose(result, expected, rtol=1e-6, atol=1e-6 * np.abs(expected).max())
            timings[label][order] = first, steady
            cells.append(f"{1e3 * steady:16.4f}{first:9.2f}")
        print(f"{order:<8}" + "".join(cells), flush=True)
    ours = timings["pg.jet"]
    powers = [math.log2(ours[high][1] / ours[low][1]) for low, high in itertools.pairwise(ORDERS)]
    print(f"pg.jet: growth {np.mean(powers):.2f} overall, {', '.join(f'{p:.2f}' for p in powers)} by doubling")
    print(f"pg.jet: the first call at order 32 takes {ours[32][0] / ours[8][0]:.2f} times that at order 8")


def main():
    known = workloads()
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=" or ".join(known))
    parser.add_argument("--patience", type=float, default=20.0, metavar="SECONDS")
    options = parser.parse_args()
    if unknown := set(options.names) - known.keys():
        parser.error(f"no workload is called {min(unknown)}")
    methods = {"pg.jet": by_jet, "nested jvp": by_nested_jvp}
    if importlib.util.find_spec("jax"):
        methods["JAX jet"] = by_jax
    with tempfile.TemporaryDirectory() as cold_cache:
        os.environ["PLAINGRAD_CACHE_DIR"] = cold_cache
        pg.derivative(np.sin, (np.ones(3),), 2)  # Starting LLVM is no part of any first call.
        for name in options.names or known:
            run(name, *known[name], methods, options.patience)


if __name__ == "__main__":
    main()
