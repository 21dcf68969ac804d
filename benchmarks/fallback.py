"""What running in Python costs under `jit`: a call in a loop, its memory, the first call, and whole functions.

    python benchmarks/fallback.py [calls | memory | first | python ...]

Times are CPU times, and the best of several runs.
"""

import argparse
import collections
import importlib.util
import os
import random
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

os.environ["PLAINGRAD_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Spinning threads use CPU time too.

import numpy as np

import plaingrad as pg

MOST_MICROSECONDS, MOST_FIRST_CALL_RATIO, MOST_SLOWDOWN = 2.0, 2.0, 1.2


def halve(x):
    return 0.5 * x


def ignore(x):
    pass


def declared(function):
    return pg.opaque(function, infer=lambda x: pg.ArrayType((), np.dtype(float)))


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


def watch(function, x, period, count):
    for i in range(count):
        x[i % 8] += 1.0
        if i % period == 0:
            function(x)


def watch_scalar(function, period, count):
    y = 1.0
    for i in range(count):
        y = 0.5 * y + 1.0
        if i % period == 0:
            y = function(y)
    return y


def seconds(function, *args, repeats=5):
    def once():
        start = time.process_time()
        function(*args)
        return time.process_time() - start

    return min(once() for _ in range(repeats))


def warmed(function, *args):
    """The function's last parameter is a count. Several counts are seen, so that no later one compiles."""
    compiled = pg.jit(function, fallback="allow")
    for count in (2, 3, 4):
        compiled(*args, count)
    return compiled


def calls(options):
    """The cost of a call of Python in a compiled loop, beyond that of the same loop in Python."""
    rng, million, count = random.Random(0), np.zeros(1_000_000), options.count
    cases = {  # A loop, its arguments in Python, and the first of them for compiled code.
        "a float whose type is learnt": (chain, [halve], pg.opaque(halve)),
        "a float whose type is declared": (chain, [halve], declared(halve)),
        "no result": (report, [ignore], pg.opaque(ignore)),
        "a draw of the `random` module": (draw, [rng], rng),
        "a million elements": (watch, [ignore, million, 1], pg.opaque(ignore)),
    }
    print(f"{'µs for each call':40}{'Python':>8}{'compiled':>10}{'extra':>8}")
    extras = []
    for name, (loop, plain, wrapped) in cases.items():
        args = [wrapped, *plain[1:]]
        python = 1e6 * seconds(loop, *plain, count) / count
        compiled = 1e6 * seconds(warmed(loop, *args), *args, count) / count
        extras.append(compiled - python)
        print(f"{name:40}{python:8.2f}{compiled:10.2f}{extras[-1]:8.2f}")
    rare = {"a float": (watch_scalar, [halve]), "a million elements": (watch, [ignore, million])}
    print(f"\n{'µs for 1,000 iterations with one call':40}{'Python':>8}{'compiled':>10}{'extra':>8}  (over no call)")
    for name, (loop, plain) in rare.items():
        args, iterations = [pg.opaque(plain[0]), *plain[1:]], 50 * count
        compiled = warmed(loop, *args, 1000)
        python = 1e9 * seconds(loop, *plain, 1000, count) / count
        some, none = (1e9 * seconds(compiled, *args, period, iterations) / iterations for period in (1000, iterations))
        print(f"{name:40}{python:8.2f}{some:10.2f}{some - none:8.2f}")
    return max(extras) <= MOST_MICROSECONDS


def relax(function, x, count):
    for _ in range(count):
        x = 0.5 * function(x) + 1.0
    return x


def memory(options):
    """The peak of Python's and NumPy's memory in a first call, with an array of 80 kB going to Python and back."""
    x, function, peaks = np.ones(10_000), pg.opaque(np.negative), []
    pg.jit(relax)(function, x, 2000)  # It loads the compiler.
    for count in (200, 2000):
        tracemalloc.start()
        pg.jit(relax)(function, x, count)
        peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
        tracemalloc.stop()
        print(f"{count:5} calls: {peaks[-1]:.1f} MB at the peak")
    return peaks[1] < peaks[0] + 5


def first_call(sites, scale=1.5):
    """The seconds of the first call of a new function with so many calls of Python in a row."""
    steps = "".join(f"    x = step(np.sin(x) * {scale + site})\n" for site in range(sites))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sites.py")
        path.write_text(f"import numpy as np\ndef f(step, x):\n{steps}    return x.sum()\n")
        spec = importlib.util.spec_from_file_location("sites", path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return seconds(lambda: pg.jit(module.f)(pg.opaque(halve), np.ones(100)), repeats=1)


def first(options):
    """The first call with 1 and with 16 calls of Python, with no disk cache."""

    def in_a_process(code):
        command = [sys.executable, "-c", f"from fallback import first_call; print({code})"]
        environment = {**os.environ, "PLAINGRAD_CACHE_MB": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
        return float(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)

    forms = {"fresh": "first_call({})", "warm": "min(first_call({}, n + 0.25) for n in range(3))"}
    print(f"{'ms in a process that is':24}{'1 call':>8}{'16 calls':>10}{'ratio':>8}")
    ratios = []
    for name, code in forms.items():
        one, many = (min(in_a_process(code.format(sites)) for _ in range(options.processes)) for sites in (1, 16))
        ratios.append(many / one)
        print(f"{name:24}{1e3 * one:8.1f}{1e3 * many:10.1f}{ratios[-1]:8.2f}")
    return max(ratios) <= MOST_FIRST_CALL_RATIO


def parse(lines):
    total = 0.0
    for line in lines:
        name, value = line.split("=")
        if name.strip().upper().startswith("X"):
            total += float(value)
    return f"{total:.3f}"


def count_pairs(words):
    counts = collections.defaultdict(int)
    for pair in zip(words, words[1:]):
        counts[pair] += 1
    return sorted(counts.items(), key=lambda item: -item[1])[:3]


def fit(optimize, integrate, target):
    def miss(rate):
        return abs(integrate.ode(lambda t, y: -rate[0] * y).set_initial_value([1.0]).integrate(1.0)[0] - target)

    return optimize.fmin(miss, [1.0], disp=False)


def metropolis(rng, count):
    x, samples = 0.0, []
    for _ in range(count):
        proposal = x + rng.gauss(0.0, 1.0)
        if rng.random() < np.exp(0.5 * (x * x - proposal * proposal)):
            x = proposal
        samples.append(x)
    return np.mean(samples)


def summarise(frame):
    medians = frame.assign(z=frame["x"] * 2).groupby("key")["z"].median()
    return medians.sort_values().to_dict()


def rank(records):
    kept = [record for record in records if record[1] > 0.5]
    kept.sort(key=lambda record: record[0])
    return len(kept), kept[0]


def python(options):
    """Functions that mostly run in Python, with and without `jit`."""
    import pandas as pd
    from scipy import integrate, optimize

    rng, size = np.random.default_rng(0), options.count
    words = [f"w{n}" for n in rng.integers(50, size=size)]
    cases = {
        "strings": (parse, [f"{'xy'[n % 2]}{n} = {n / 7}" for n in range(size)]),
        "a dict": (count_pairs, words),
        "SciPy with callbacks": (fit, optimize, integrate, 0.3),
        "draws in a loop": (metropolis, random.Random(0), size),
        "pandas": (summarise, pd.DataFrame({"key": words, "x": rng.random(size)})),
        "a big list": (rank, list(zip(words, rng.random(size).tolist()))),
    }
    print(f"{'ms':24}{'Python':>8}{'jit':>10}{'ratio':>8}{'first call':>12}")
    ratios = []
    for name, (function, *args) in cases.items():
        compiled = pg.jit(function, fallback="allow")
        start = seconds(compiled, *args, repeats=1)
        turns = [[seconds(f, *args, repeats=2) for f in (function, compiled)] for _ in range(options.repeats)]
        plain, jitted = np.min(turns, axis=0)
        ratios.append(jitted / plain)
        print(f"{name:24}{1e3 * plain:8.2f}{1e3 * jitted:10.2f}{ratios[-1]:8.2f}{1e3 * start:12.0f}")
    return max(ratios) <= MOST_SLOWDOWN


PARTS = {part.__name__: part for part in (calls, memory, first, python)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--count", type=int, default=20_000, help="iterations of each loop, and items of each list")
    parser.add_argument("--repeats", type=int, default=7, help="turns of each function that mostly runs in Python")
    parser.add_argument("--processes", type=int, default=3, help="for each first call")
    options, missed = parser.parse_args(), []
    for name in options.parts:
        print(f"\n{PARTS[name].__doc__}")
        if not PARTS[name](options):
            missed.append(name)
    return f"Over the target: {', '.join(missed)}" if missed else 0


if __name__ == "__main__":
    sys.exit(main())
