"""Does speed depend on spelling? Times the value, the gradient and four columns of the Jacobian of each spelling.

    PYTHONPATH=benchmarks python -m spellings [--modes value gradient jacobian] [algorithm ...]

Times are CPU times on one thread, in microseconds, and the best of several runs. A gap is slowest over fastest.
"""

import argparse
import inspect
import os
import time

os.environ["PLAINGRAD_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

import plaingrad as pg
from spellings import data, physics, signals

ALGORITHMS = {
    name: cls for module in (physics, signals, data) for name, cls in inspect.getmembers(module, inspect.isclass)
}
SPELLINGS = ("loops", "slices", "arrays")
MOST_GAP = 2.0


def value(f, x):
    return f, (x,)


def gradient(f, x):
    return pg.grad(lambda x: np.sum(f(x) ** 2)), (x,)


def jacobian(f, x):
    basis = np.cos(np.arange(4 * x.size)).reshape(4, -1)
    return pg.jacfwd(lambda c, x: f(x + (c @ basis).reshape(x.shape))), (np.zeros(4), x)


MODES = {"value": value, "gradient": gradient, "jacobian": jacobian}


def best_time(function, args):
    times, deadline = [], time.process_time() + 0.03
    while len(times) < 3 or time.process_time() < deadline:
        start = time.process_time()
        function(*args)
        times.append(time.process_time() - start)
    return min(times)


def measure(algorithm, mode):
    """The time of each spelling. All must agree, and the values with NumPy's."""
    x = np.random.default_rng(0).uniform(0.1, 1, algorithm.shape)
    times, expected = [], algorithm.arrays(x) if mode is value else None
    for spelling in SPELLINGS:
        function, args = mode(getattr(algorithm, spelling), x)
        found = (compiled := pg.jit(function, fallback="error"))(*args)
        expected = found if expected is None else expected
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-8 * np.abs(expected).max())
        times.append(best_time(compiled, args))
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("algorithms", nargs="*", default=list(ALGORITHMS))
    parser.add_argument("--modes", nargs="+", choices=MODES, default=list(MODES))
    options, gaps = parser.parse_args(), {}
    print(f"{'':32}" + "".join(f"{name:>10}" for name in (*SPELLINGS, "gap")))
    for name in options.algorithms:
        for mode in options.modes:
            times = measure(ALGORITHMS[name], MODES[mode])
            gaps.setdefault(mode, []).append(gap := max(times) / min(times))
            print(f"{name:22}{mode:10}" + "".join(f"{1e6 * t:10.0f}" for t in times) + f"{gap:9.1f}x", flush=True)
    for mode, found in gaps.items():
        wide = sum(gap > MOST_GAP for gap in found)
        print(f"{mode}: the median gap is {np.median(found):.1f}x, and {wide} of {len(found)} are over {MOST_GAP:g}x")


if __name__ == "__main__":
    main()
