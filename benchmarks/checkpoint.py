"""The memory and time of the gradient of a long simulation, with `checkpoint` around blocks of steps.

    python benchmarks/checkpoint.py

The time of a step is set beside that of a short run with no checkpoint, whose whole tape fits in memory.
"""

import resource
import sys
import time

import numpy as np

import plaingrad as pg

CELLS, STEPS, BLOCK, SHORT_STEPS = 10_000, 100_000, 250, 2_000
MOST_MEGABYTES, MOST_SLOWDOWN = 300, 2


def advance(u, conductivity, steps):
    for _ in range(steps):
        u[1:-1] += conductivity * (u[2:] + u[:-2] - 2.0 * u[1:-1])


def misfit(conductivity, start, steps):
    u = start.copy()
    advance(u, conductivity, steps)
    return np.sum(u * u)


def checkpointed_misfit(conductivity, start, steps):
    u = start.copy()
    for _ in range(steps // BLOCK):
        pg.checkpoint(advance)(u, conductivity, BLOCK)
    return np.sum(u * u)


def peak_megabytes():
    """Of the whole process: Python, NumPy and LLVM too."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def microseconds_a_step(gradient, args, steps):
    times = []
    for _ in range(3):
        start = time.perf_counter()
        gradient(*args, steps)
        times.append(time.perf_counter() - start)
    return 1e6 * min(times) / steps


def main():
    rng = np.random.default_rng(0)
    args = rng.uniform(0.1, 0.4, CELLS - 2), rng.normal(size=CELLS)
    saving, plain = (pg.jit(pg.grad(f), fallback="error") for f in (checkpointed_misfit, misfit))

    # The peak never falls, so the run that it is about goes first.
    expected = saving(*args, SHORT_STEPS)
    long_step = microseconds_a_step(saving, args, STEPS)
    megabytes = peak_megabytes()
    np.testing.assert_allclose(plain(*args, SHORT_STEPS), expected, rtol=1e-9, atol=1e-12)
    short_step = microseconds_a_step(plain, args, SHORT_STEPS)

    print(f"{SHORT_STEPS:,} steps on {CELLS:,} cells, all taped: {short_step:.1f} µs a step")
    print(f"{STEPS:,} steps, in blocks of {BLOCK}: {long_step:.1f} µs a step")
    print(f"time a step: {long_step / short_step:.2f} times (target: {MOST_SLOWDOWN})")
    print(f"peak memory: {megabytes:.0f} MB (target: {MOST_MEGABYTES})")
    return int(megabytes > MOST_MEGABYTES or long_step > MOST_SLOWDOWN * short_step)


if __name__ == "__main__":
    sys.exit(main())
