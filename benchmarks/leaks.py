"""Measure how much the process grows over many calls, and over many functions that are compiled and dropped.

    python leaks.py [--calls N] [--functions N]

It fails if the calls grow it by 5 MB, or the functions by 50 MB.
"""

import argparse
import contextlib
import gc
import linecache
import math
import os
import resource

os.environ["PLAINGRAD_CACHE_MB"] = "0"

import numpy as np

import plaingrad as pg

X, STRIDED, LARGE = np.ones(8), np.ones(16)[::2], np.ones(4096)


def energy(x):
    return np.sum(x**2)


def check(x):
    if x[0] > 0:
        raise ValueError(f"{x[0]} is positive")


pick, double = pg.jit(lambda x, i: {"item": x[i], "rest": x[1:]}), pg.jit(lambda x: 2 * x)
checked, logarithm = pg.jit(check), pg.jit(lambda x: pg.opaque(math.log)(x) + 1)

CALLS = {
    "small results": lambda: pick(X, 1),
    "large results": lambda: double(LARGE),
    "strided arguments": lambda: double(STRIDED),
    "a new grad each time": lambda: pg.grad(lambda x: energy(x))(X),
    "calls back to Python": lambda: logarithm(1.0),
    "failing checks": lambda: pick(X, 9),
    "failing by raise": lambda: checked(X),
    "failing in Python": lambda: logarithm(-1.0),
}


def new_function(number):
    """One that has a source text and machine code of its own, as a notebook's cell has."""
    source, name = f"def f(x):\n    return np.sum(x * x[{number % 8}] + {number}.5)\n", "<cell>"
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    exec(compile(source, name, "exec"), namespace := {"np": np})
    return namespace["f"]


def compile_and_drop(transform, number):
    function = transform(new_function(number))
    for _ in range(3):
        function(X)


def resident_megabytes():
    gc.collect()
    with open("/proc/self/statm") as sizes:
        return int(sizes.read().split()[1]) * resource.getpagesize() / 1e6


def growth(work, count):
    """Megabytes gained over `count` runs of `work(number)`, after a few that load and compile what they need."""
    for number in range(count + 5):
        if number == 5:
            before = resident_megabytes()
        with contextlib.suppress(IndexError, ValueError):
            work(number)
    return resident_megabytes() - before


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--calls", type=int, default=1_000_000)
    parser.add_argument("--functions", type=int, default=2000)
    options = parser.parse_args()
    rows = [(f"calls, {name}", lambda _, call=call: call(), options.calls, 5) for name, call in CALLS.items()]
    rows += [
        (f"functions under {t.__name__}", lambda number, t=t: compile_and_drop(t, number), options.functions, 50)
        for t in (pg.jit, pg.grad)
    ]
    leaks = 0
    for name, work, count, limit in rows:
        grown = growth(work, count)
        leaks += grown >= limit
        print(f"{count:>9,} {name:32}{grown:7.2f} MB (limit {limit})", flush=True)
    return 1 if leaks else 0


if __name__ == "__main__":
    raise SystemExit(main())
