"""How the time and the memory of a gradient grow when a scalar loop gets ten times the cells.

    python benchmarks/scaling.py

A reverse mode that copies or clears a whole array for each element that is read takes a hundred times as long.
"""

import sys

import footprint
import numpy as np
from workloads import gauss_seidel_energy, soft_dtw

import plaingrad as pg

SIDES = (200, 632)  # The second square has ten times the cells.
MOST_GROWTH = 15

CASES = {
    "gauss_seidel": (gauss_seidel_energy, lambda rng, side: (rng.normal(size=(side, side)), 20)),
    "soft_dtw": (soft_dtw, lambda rng, side: (rng.normal(size=side), rng.normal(size=side))),
}


def measure(function, args):
    gradient = pg.jit(pg.grad(function), fallback="error")
    return np.array([measured(lambda: gradient(*args)) for measured in (footprint.seconds, footprint.peak_bytes)])


def main():
    print(f"{'':14}{'ms':>9}{'at 10x':>9}{'growth':>9}{'MB':>9}{'at 10x':>9}{'growth':>9}")
    worst = 0
    for name, (function, inputs) in CASES.items():
        small, large = (measure(function, inputs(np.random.default_rng(0), side)) * [1e3, 1e-6] for side in SIDES)
        print(f"{name:14}" + "".join(f"{a:9.2f}{b:9.2f}{b / a:8.1f}x" for a, b in zip(small, large)))
        worst = max(worst, *large / small)
    print(f"most growth: {worst:.1f}x (target: {MOST_GROWTH})")
    return int(worst > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
