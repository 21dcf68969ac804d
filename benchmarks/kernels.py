"""Time plain `jit` beside Numba's `njit` and NumPy, all on the same source.

    python benchmarks/kernels.py [NAME ...]

Numba's time is its best with and without `parallel` and `fastmath`, among the settings that compile and are right.
A row counts only if both compilers give NumPy's result and make NumPy's writes to the arguments.
"""

import argparse
import contextlib
import copy
import itertools
import statistics
import time
import warnings

import numba
import numpy as np
from kernel_sources import KERNELS

import plaingrad as pg


def outcome_and_seconds(function, args):
    """The result and the final arguments of one call, and the time of the quickest, each on fresh arguments."""
    time.sleep(0.15)  # The other library's worker threads spin for a while.
    written = copy.deepcopy(args)
    result = function(*written)
    times, end = [], time.perf_counter() + 0.4
    while len(times) < 3 or time.perf_counter() < end:
        fresh = copy.deepcopy(args)
        start = time.perf_counter()
        function(*fresh)
        times.append(time.perf_counter() - start)
    return [*written, *([] if result is None else [result])], min(times)


def check(found, expected):
    for ours, theirs in zip(found, map(np.asarray, expected), strict=True):
        tolerance = 1e-5 if theirs.dtype == np.float32 else 1e-9
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance * np.abs(theirs).max())


def measure(kernel):
    args = kernel.inputs(np.random.default_rng(0))
    expected, plain = outcome_and_seconds(kernel.function, args)

    def seconds(compiled):
        found, least = outcome_and_seconds(compiled, args)
        check(found, expected)
        return least

    peers = [seconds(numba.njit(kernel.function))]
    for parallel, fastmath in list(itertools.product([False, True], repeat=2))[1:]:
        with contextlib.suppress(numba.NumbaError, AssertionError), warnings.catch_warnings(action="ignore"):
            peers.append(seconds(numba.njit(kernel.function, parallel=parallel, fastmath=fastmath)))
    return {"numpy": plain, "numba": min(peers), "ours": seconds(pg.jit(kernel.function, fallback="error"))}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME")
    names = parser.parse_args().names or list(KERNELS)
    if unknown := [name for name in names if name not in KERNELS]:
        parser.error(f"no kernel is called {unknown[0]}")
    print(f"{'ms':22}{'numpy':>10}{'numba':>10}{'ours':>10}{'over numpy':>12}{'over numba':>12}")
    gains = {"numpy": [], "numba": []}
    for name in names:
        row = measure(KERNELS[name])
        for peer, ratios in gains.items():
            ratios.append(row[peer] / row["ours"])
        times = "".join(f"{1e3 * seconds:10.3f}" for seconds in row.values())
        print(f"{name:22}{times}" + "".join(f"{ratios[-1]:11.2f}x" for ratios in gains.values()), flush=True)
    for peer, ratios in gains.items():
        print(f"over {peer}: {statistics.geometric_mean(ratios):.2f}x in geometric mean, {min(ratios):.2f}x at worst")


if __name__ == "__main__":
    main()
