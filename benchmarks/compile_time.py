"""Time the first call of long programs, with an empty cache: calls of packages that were once slow, and long functions.

    .venv/corpus/bin/python benchmarks/compile_time.py [packages | length] [--all]

Each figure is the CPU time of one call, in a fork that has loaded the compiler. The calls of packages were chosen for
being slow, so they say nothing of a typical one. `python -m packages --batch slow` checks their results.
"""

import os

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", PLAINGRAD_NUM_THREADS="1")

import argparse
import gc
import importlib.util
import multiprocessing
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from packages import POINTS, cases
from packages.checking import load

import plaingrad as pg

MOST_SECONDS, MOST_GROWTH = 10, 11
TRANSFORMS = {"value": lambda f: f, "gradient": pg.grad}
SLOW_IN_BATCHES = [
    "main.chemicals.water_density",
    "main.scipy.zero_phase_filter",
    "main.thermo.mixture_fugacity",
    "main.vollib.implied",
    "second.tmm.thick_substrate",
    "third.skrf.matching_network",
]
# Each is repeated with other constants to make a long function of the array x and the number s.
PASSAGES = {
    "scalars": ["s = s * {c} + np.sin(s) * x[{i}]"],
    "arrays": ["x = x * {c} + np.tanh(x) * s", "s = s + np.sum(x * x)"],
    "branches": ["if s > {c}:", "    s = s * x[{i}]", "else:", "    s = s + {c}"],
    "loops": ["for i in range(1, len(x)):", "    x[i] += {c} * x[i - 1] * s", "s = s + x[{i}]"],
}


def long_function(passage, lines, folder):
    copies = range(lines // len(passage))
    body = [line.format(c=0.5 + n / 1000, i=n % 7) for n in copies for line in passage]
    path = Path(folder, f"lines_{lines}.py")
    path.write_text("\n    ".join(["import numpy as np\ndef f(x, s):", "x = x.copy()", *body, "return s + x[0]"]))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.f


def first_call(job):
    """The seconds, and whether it compiled. A job with no number of lines is a call of a package."""
    name, mode, lines = job
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PLAINGRAD_CACHE_DIR"] = folder
        function = long_function(PASSAGES[name], lines, folder) if lines else load(name)
        args = (np.ones(100), 0.5) if lines else POINTS[function][:1]
        start = time.process_time()
        try:
            pg.jit(TRANSFORMS[mode](function), fallback="error")(*args)
        except (pg.FallbackError, pg.DifferentiationError):
            return time.process_time() - start, False
        return time.process_time() - start, True


def measure(jobs, processes):
    gc.freeze()  # Or the collector would make each fork copy the whole heap.
    with multiprocessing.get_context("fork").Pool(processes, maxtasksperchild=1) as pool:
        return dict(zip(jobs, pool.map(first_call, jobs, chunksize=1)))


def packages(options):
    names, modes = [*cases("slow"), *SLOW_IN_BATCHES], list(TRANSFORMS) if options.all else ["gradient"]
    for name in names:
        load(name)
    found = measure([(name, mode, 0) for name in names for mode in modes], options.jobs)
    for (name, mode, _), (seconds, has_compiled) in found.items():
        print(f"{name:48}{mode:10}{seconds:6.1f} s{'' if has_compiled else '  refused'}")
    worst = max(seconds for seconds, _ in found.values())
    print(f"slowest: {worst:.1f} s (target: {MOST_SECONDS})\n")
    return worst <= MOST_SECONDS


def length(options):
    kinds, sizes = [(name, mode) for name in PASSAGES for mode in TRANSFORMS], (24, 240, 2400)[: 2 + options.all]
    longest = "arrays", "gradient", 2000
    found = measure([longest, *((*kind, lines) for lines in sizes[::-1] for kind in kinds)], options.jobs)
    times = np.array([[found[*kind, lines][0] for lines in sizes] for kind in kinds])
    growth = times[:, 1:] / times[:, :-1]
    print(f"{'seconds for so many lines':28}" + "".join(f"{lines:8}" for lines in sizes))
    for kind, row, factors in zip(kinds, times, growth):
        print(f"{', '.join(kind):28}" + "".join([*(f"{x:8.2f}" for x in row), *(f"{x:7.1f}x" for x in factors)]))
    print(f"most growth: {growth.max():.1f}x (target: {MOST_GROWTH})")
    print(f"the gradient of 2,000 lines on arrays: {found[longest][0]:.1f} s (target: {MOST_SECONDS})\n")
    return growth.max() <= MOST_GROWTH and found[longest][0] <= MOST_SECONDS and all(ok for _, ok in found.values())


def main():
    parts = {"length": length, "packages": packages}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", nargs="?", choices=parts)
    parser.add_argument("--all", action="store_true", help="add the values of packages, and 2,400 lines")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="calls to time at once")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in PASSAGES:  # To load the compiler.
        first_call((name, "gradient", 4))
    outcomes = [run(options) for name, run in parts.items() if options.part in (None, name)]
    return int(not all(outcomes))


if __name__ == "__main__":
    sys.exit(main())
