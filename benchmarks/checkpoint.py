"""The memory and time of the gradient of a long simulation, which reverse mode checkpoints by itself.

    python benchmarks/checkpoint.py [--steps 1000000] [--megabytes 1000]

The process may use no more memory than `--megabytes`, so its tapes get a quarter of that unless `PLAINGRAD_TAPE_MB` is
set. The time of a step is set beside that of a short run, whose whole tape fits.
"""

import argparse
import resource
import sys
import time

import numpy as np

import plaingrad as pg

CELLS, SHORT_STEPS, MOST_SLOWDOWN = 10_000, 1_000, 1.5


def step(u, conductivity):
    u[1:-1] += conductivity * (u[2:] + u[:-2] - 2.0 * u[1:-1])


def with_for(conductivity, start, steps):
    u = start.copy()
    for _ in range(steps):
        step(u, conductivity)
    return np.sum(u * u)


def with_while(conductivity, start, steps):
    u, t = start.copy(), 0.0
    while t < steps:
        step(u, conductivity)
        t += 1.0
    return np.sum(u * u)


def peak_megabytes():
    """Of the whole process: Python, NumPy and LLVM too."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def microseconds_a_step(gradient, args, steps):
    start = time.perf_counter()
    gradient(*args, steps)
    return 1e6 * (time.perf_counter() - start) / steps


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=1_000_000)
    parser.add_argument("--megabytes", type=int, default=1000)
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_DATA, (options.megabytes * 10**6,) * 2)
    rng = np.random.default_rng(0)
    args = rng.uniform(0.1, 0.4, CELLS - 2), rng.normal(size=CELLS)
    slowdowns = []
    for misfit in (with_for, with_while):
        gradient = pg.jit(pg.grad(misfit), fallback="error")
        expected = gradient(*args, SHORT_STEPS)
        short = min(microseconds_a_step(gradient, args, SHORT_STEPS) for _ in range(10))
        long = microseconds_a_step(gradient, args, options.steps)
        difference = np.max(np.abs(gradient(*args, SHORT_STEPS) - expected)) / np.max(np.abs(expected))
        assert difference < 1e-12, "the form with checkpoints gives another result"
        slowdowns.append(long / short)
        print(f"{misfit.__name__}, on {CELLS:,} cells")
        print(f"  {SHORT_STEPS:,} steps, all taped: {short:.1f} µs a step")
        print(f"  {options.steps:,} steps, with the second compilation: {long:.1f} µs a step")
        print(f"  time a step: {long / short:.2f} times (target: {MOST_SLOWDOWN})")
        print(f"  relative difference between the two forms, at {SHORT_STEPS:,} steps: {difference:.1g}")
        print(f"  peak memory so far: {peak_megabytes():.0f} MB (limit: {options.megabytes})")
    return int(max(slowdowns) > MOST_SLOWDOWN)


if __name__ == "__main__":
    sys.exit(main())
