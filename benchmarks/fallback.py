"""What one call of Python costs inside a native loop, beyond the call itself.

python benchmarks/fallback.py
"""

import argparse
import sys
import time

import numpy as np

import plaingrad as pg

TARGET = 2.0  # Microseconds.


def halve(x):
    return 0.5 * x


def ignore(x):
    pass


def declared(function):
    return pg.opaque(function, infer=lambda x: x)


def chain(function, count):
    y = 1.0
    for _ in range(count):
        y = function(y) + 1.0
    return y


def report(function, count):
    for i in range(count):
        function(0.5 * i)


def draw(rng, count):
    total = 0.0
    for _ in range(count):
        total += rng.random()
    return total


# A loop, its first argument in Python, and the same for compiled code.
CASES = {
    "a float whose type is learnt": (chain, halve, pg.opaque(halve)),
    "a float whose type is declared": (chain, halve, declared(halve)),
    "no result": (report, ignore, pg.opaque(ignore)),
    "a random draw": (draw, np.random.default_rng(0), np.random.default_rng(0)),
}


def microseconds(function, argument, count, repeats):
    """For each iteration, in the quickest of several runs."""
    function(argument, 2)
    times = []
    for _ in range(repeats):
        start = time.process_time()
        function(argument, count)
        times.append(time.process_time() - start)
    return 1e6 * min(times) / count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=50_000, help="iterations of each loop")
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    print(f"{'µs for each call':32}{'Python':>8}{'compiled':>10}{'extra':>8}")
    extras = []
    for name, (loop, plain, wrapped) in CASES.items():
        python = microseconds(loop, plain, options.count, options.repeats)
        compiled = microseconds(pg.jit(loop, fallback="allow"), wrapped, options.count, options.repeats)
        extras.append(compiled - python)
        print(f"{name:32}{python:8.2f}{compiled:10.2f}{extras[-1]:8.2f}")
    return max(extras) > TARGET


if __name__ == "__main__":
    sys.exit(main())
