"""Time all that is not the compiled code itself: a warm call, the import, and a first call.

    python overheads.py [calls | import | first | cache | interrupt ...]

Each figure is the best of several runs, in CPU time but for the interrupt. Numba is needed only for `calls`.
"""

import argparse
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import timeit
from pathlib import Path

os.environ["PLAINGRAD_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Spinning threads use CPU time too.

import numpy as np
from workloads import WORKLOADS

import plaingrad as pg

RATE, WEIGHTS = 2.0, np.linspace(0.0, 1.0, 8)


def energy(x):
    return np.sum(x * x)


def double(x):
    return 2.0 * x


def axpy(a, x, y):
    for i in range(len(x)):
        y[i] += a * x[i]


def model_with(helper):
    return lambda x: np.sum(helper(x) * WEIGHTS)


def damped(x):
    return RATE * x


def nanoseconds(functions, args):
    """The functions take turns, so that they meet the same noise."""
    names = {f"a{n}": arg for n, arg in enumerate(args)}
    timers = [timeit.Timer(f"f({', '.join(names)})", "", time.process_time, {"f": f, **names}) for f in functions]
    return 1e9 * np.min([[timer.timeit(2000) for timer in timers] for _ in range(200)], axis=0) / 2000


def calls():
    """A warm call on eight numbers, guards included. Numba checks neither globals nor helpers."""
    from numba import njit

    x = np.ones(8)
    rows = [
        ("a scalar result", pg.jit(energy), njit(energy), x),
        ("an array result", pg.jit(double), njit(double), x),
        ("a written argument", pg.jit(axpy), njit(axpy), 0.0, x, x.copy()),
        ("globals and a helper", pg.jit(model_with(damped)), njit(model_with(njit(damped))), x),
        ("grad, beside one by hand", pg.grad(energy), njit(double), x),
    ]
    print(f"{'ns':28}{'ours':>8}{'numba':>8}")
    for name, ours, theirs, *args in rows:
        mine, other = nanoseconds([ours, theirs], args)
        print(f"{name:28}{mine:8.0f}{other:8.0f}{mine / other:7.2f}x")
    print(f"{'a new grad for each call':28}{nanoseconds([lambda x: pg.grad(energy)(x)], [x])[0]:8.0f}")


def seconds_in_new_process(*statements, **environment):
    """The time of each statement. Bytecode is cached, as it is for an installed package."""
    timed = (f"start = process_time(); {statement}; print(process_time() - start)" for statement in statements)
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", **environment}
    command = [sys.executable, "-c", "\n".join(["from time import process_time", *timed])]
    done = subprocess.run(command, env=environment, cwd=Path(__file__).parent, stdout=subprocess.PIPE, check=True)
    return np.array(done.stdout.split(), float)


def imports():
    """The frontend and each transform load when they are first named."""
    statements = "import numpy", "import plaingrad", "plaingrad.jit", "plaingrad.grad"
    times = np.min([seconds_in_new_process(*statements) for _ in range(7)], axis=0)
    for statement, seconds in zip(statements, times):
        print(f"{statement:20}{1e3 * seconds:6.0f} ms{seconds / times[0]:7.2f}x")


def first():
    """From `import plaingrad` to the first gradient, with NumPy loaded, and the disk cache empty and then warm."""

    def run(name, folder):
        setup = f"import numpy as np, workloads; w = workloads.WORKLOADS[{name!r}]"
        setup += "; args = w.inputs(np.random.default_rng(0))"
        statements = "import plaingrad as pg; f = pg.value_and_grad(w.function)", "f(*args)"
        _, loading, call = seconds_in_new_process(setup, *statements, PLAINGRAD_CACHE_DIR=folder)
        return loading, loading + call

    print(f"{'ms':16}{'imports':>8}{'cold':>8}{'warm':>8}")
    for name in ("rosenbrock", "soft_dtw", "kalman", "mlp"):
        runs = []
        for _ in range(3):
            with tempfile.TemporaryDirectory() as folder:
                runs.append([run(name, folder), run(name, folder)])
        (loading, cold), (_, warm) = 1e3 * np.min(runs, axis=0)
        print(f"{name:16}{loading:8.0f}{cold:8.0f}{warm:8.0f}", flush=True)


def cache():
    """The first gradient in a new process, with the disk cache cold and warm."""

    def first_call(name, folder):
        setup = f"import numpy as np, plaingrad as pg, workloads; w = workloads.WORKLOADS[{name!r}]"
        setup += "; f, args = pg.value_and_grad(w.function), w.inputs(np.random.default_rng(0))"
        _, loading, first, second = seconds_in_new_process(
            setup, "import llvmlite.binding, plaingrad.backends.cpu.bridge.executable_cache", "f(*args)", "f(*args)",
            PLAINGRAD_CACHE_DIR=folder,
        )  # fmt: skip
        return first - second, first - second + loading

    print(f"{'ms':16}{'cold':>8}{'warm':>8}{'':8}  and with the import of LLVM and of the cache")
    ratios = []
    for name in (name for name, workload in WORKLOADS.items() if workload.job == "grad"):
        runs = []
        for _ in range(2):
            with tempfile.TemporaryDirectory() as folder:
                runs.append([first_call(name, folder), first_call(name, folder)])
        cold, warm = 1e3 * np.min(runs, axis=0)
        ratios.append(cold / warm)
        print(f"{name:16}" + "".join(f"{c:8.0f}{w:8.0f}{c / w:7.2f}x" for c, w in zip(cold, warm)), flush=True)
    print(f"{'geometric mean':16}" + "".join(f"{statistics.geometric_mean(r):23.2f}x" for r in zip(*ratios)))


def interrupt():
    """From Ctrl-C in an endless loop to its `KeyboardInterrupt`."""

    @pg.jit
    def halve(x):
        while x >= 0.0:
            x /= 2
        return x

    def press():
        pressed.append(time.perf_counter())
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    halve(-1.0)
    pressed, delays = [], []
    for trial in range(10):
        threading.Timer(0.1 + trial / 200, press).start()
        try:
            halve(1.0)
        except KeyboardInterrupt:
            delays.append(time.perf_counter() - pressed[-1])
    print(f"at most {1e3 * max(delays):.0f} ms")


PARTS = {"calls": calls, "import": imports, "first": first, "cache": cache, "interrupt": interrupt}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*")
    names = parser.parse_args().parts or PARTS
    if unknown := set(names) - PARTS.keys():
        parser.error(f"no part is called {min(unknown)}")
    for name in names:
        print(f"\n{PARTS[name].__doc__}")
        PARTS[name]()


if __name__ == "__main__":
    main()
