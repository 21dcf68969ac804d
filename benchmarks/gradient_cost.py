"""What a gradient costs beside the compiled value, for each workload with loops, on one thread.

    python benchmarks/gradient_cost.py

Its peak memory is set beside the values that it must keep: the arrays and their cotangents, and what a backward
sweep written by hand stores so as to repeat no exponential, factorisation or earlier step.
"""

import statistics
import sys
from unittest import mock

import footprint
import numpy as np
import workloads

import plaingrad as pg

MOST_SLOWDOWN, MOST_MEMORY = 4, 2


def calls_of(name, function, *args):
    """How often the plain function calls the workloads' function of that name."""
    with mock.patch.object(workloads, name, wraps=getattr(workloads, name)) as counted:
        function(*args)
    return counted.call_count


KEPT_VALUES = {
    # The table and its cotangent, and three shares for each cell.
    "soft_dtw": lambda x, y: 5 * (len(x) + 1) * (len(y) + 1),
    # The plate, its cotangent and the gradient, and the spread of each step.
    "heat": lambda k, start, target, steps: 3 * start.size + steps * k.size,
    # The grid, its cotangent and the gradient.
    "gauss_seidel": lambda source, sweeps: 3 * source.size,
    # The factor, its cotangent and the gradient.
    "cholesky": lambda a: 3 * a.size,
    # The state and the step size, for each attempt of four stages.
    "adaptive_ode": lambda *args: 3 * calls_of("predator_prey", workloads.adaptive_ode, *args) // 4,
    # The values and the gradients.
    "kepler": lambda eccentricity, anomaly: 2 * len(anomaly),
    # The mean, the covariance, the gain, the factored spread and the solved surprise, for each step.
    "kalman": lambda transition, readout, observations: (4 + 16 + 8 + 4 + 2) * len(observations),
    # The gradient.
    "lennard_jones": lambda position, cutoff: position.size,
    # The two ends, and an exponential and a cosine at five points, for each leaf: half of the calls.
    "simpson": lambda *args: 12 * calls_of("ripple", workloads.simpson, *args) // 10,
}


def measure(name):
    """The seconds of the value and of the gradient, the gradient's peak bytes, and the bytes that it must keep."""
    workload = workloads.WORKLOADS[name]
    args = workload.inputs(np.random.default_rng(0))
    functions = [workload.function, pg.value_and_grad(workload.function)]
    if workload.job == "per_example_grad":
        functions = [pg.vmap(function, workload.in_axes) for function in functions]
    value, gradient = (pg.jit(function, fallback="error") for function in functions)
    times = footprint.seconds(lambda: value(*args)), footprint.seconds(lambda: gradient(*args))
    return *times, footprint.peak_bytes(lambda: gradient(*args)), 8 * KEPT_VALUES[name](*args)


def main():
    print(f"{'':14}{'value ms':>10}{'grad ms':>10}{'ratio':>8}{'kept kB':>10}{'peak kB':>10}{'ratio':>8}")
    slowdowns, excesses = [], []
    for name in KEPT_VALUES:
        value, gradient, peak, kept = measure(name)
        slowdowns.append(gradient / value)
        excesses.append(peak / kept)
        times = f"{1e3 * value:10.3f}{1e3 * gradient:10.3f}{slowdowns[-1]:7.1f}x"
        print(f"{name:14}{times}{kept / 1e3:10.0f}{peak / 1e3:10.0f}{excesses[-1]:7.1f}x", flush=True)
    slowdown = statistics.geometric_mean(slowdowns)
    print(f"gradient over value, geometric mean: {slowdown:.2f}x (target: {MOST_SLOWDOWN})")
    over = [name for name, excess in zip(KEPT_VALUES, excesses) if excess > MOST_MEMORY]
    print(f"peak memory of more than {MOST_MEMORY} times what must be kept: {', '.join(over) or 'none'}")
    return int(slowdown > MOST_SLOWDOWN or bool(over))


if __name__ == "__main__":
    sys.exit(main())
