"""Runs the corpus, each case in a process of its own, and reports on each batch.

    PYTHONPATH=benchmarks python -m packages                        # the main batch
    PYTHONPATH=benchmarks python -m packages pvlib scipy.rosen      # a package, and one case
    PYTHONPATH=benchmarks python -m packages --batch all --time     # as `make corpus`

The batch `slow` is a list of regressions, and no part of `all`. Times are CPU times.
The exit status is 1 if a case is wrong, crashed or invalid.
"""

import os

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", PLAINGRAD_NUM_THREADS="1", MPLBACKEND="agg")

import argparse
import contextlib
import dataclasses
import fnmatch
import functools
import gc
import itertools
import json
import multiprocessing
import resource
import signal
import statistics
import sys
import tempfile
import textwrap
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

import plaingrad as pg
from packages import BATCHES, cases
from packages.checking import Result, Status, check, load

SLOW_FIRST_CALL = 10  # seconds


def parse():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help="packages, functions or package.function, with * as a wildcard")
    parser.add_argument("--batch", action="append", choices=[*BATCHES, "all", "slow"], help="repeatable; default: main")
    parser.add_argument("--backend", choices=["cpu", "vm"], default="cpu")
    parser.add_argument("--plain", action="store_const", const=None, dest="backend", help="check plain Python only")
    parser.add_argument("--time", action="store_true", help="measure the speed-up of the warm value")
    parser.add_argument("--jobs", type=int, default=1, help="packages to run at once")
    parser.add_argument("--limit", type=int, default=40, help="CPU seconds for each case")
    parser.add_argument("--json", type=Path, help="where to write the results")
    parser.add_argument("--only-failed", type=Path, metavar="JSON", help="skip the cases that passed in these results")
    parser.add_argument("--traceback", action="store_true", help="print whole errors, with the compiler's frames")
    return parser.parse_args()


def select(options):
    batches = BATCHES if "all" in (options.batch or []) else options.batch or ["main"]
    names = [name for batch in batches for name in cases(batch)]
    if options.names:
        names = [n for n in names if any(fnmatch.fnmatchcase(f"{n}.", f"*.{part}.*") for part in options.names)]
    if options.only_failed:
        passed = {row["name"] for row in json.loads(options.only_failed.read_text()) if row["status"] == Status.PASSED}
        names = [name for name in names if name not in passed]
    return names


def isolated(name, options):
    """Checks a case in a fork, which no earlier case has changed, and which may die."""
    reader, writer = multiprocessing.Pipe(duplex=False)
    if (child := os.fork()) == 0:
        try:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_CPU, (options.limit, options.limit + 5))
            signal.alarm(20 * options.limit)  # A deadlock takes no CPU time.
            writer.send(check(name, options.backend, options.time, writer.send))
            os._exit(0)
        finally:
            os._exit(1)
    writer.close()
    result = Result(name)
    with reader, contextlib.suppress(EOFError):
        while True:
            result = reader.recv()
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if -code in (signal.SIGXCPU, signal.SIGALRM):
        result.status, result.error = Status.TOO_SLOW, f"stopped at the limit of {options.limit} s"
    elif code:
        result.status, result.error = Status.CRASHED, f"the process ended with status {code}"
    return result


def run_package(names, options):
    with contextlib.suppress(Exception):  # Each case meets the error again, and reports it.
        load(names[0])
    gc.freeze()  # Or the collector would make each fork copy the whole heap.
    return [show(isolated(name, options), options) for name in names]


def show(result, options):
    if result.status == Status.PASSED:
        times = ", ".join(f"{stage} {seconds:.2f} s" for stage, seconds in result.first_call.items())
        line = f"{times}, {result.speed_up:.1f}x" if result.speed_up else times
    else:
        brief = "\n".join(line[:300] for line in result.error.splitlines()[:4])
        line = f"{result.stage}\n" + textwrap.indent((options.traceback and result.traceback) or brief, "    ")
    print(f"{result.status:10} {result.name}  {line}", flush=True)
    return result


def summarise(batch, results):
    counts = Counter(result.status for result in results)
    passed, packages = counts.pop(Status.PASSED, 0), {result.name.split(".")[1] for result in results}
    print(f"\n{batch}: {passed} of {len(results)} passed ({passed / len(results):.0%}), from {len(packages)} packages")
    for status, count in counts.most_common():
        print(f"  {status}: {count}")
    print(f"  right values: {sum(result.stage == 'gradient' for result in results)}")
    if ratios := [result.speed_up for result in results if result.speed_up]:
        mean, median = statistics.geometric_mean(ratios), statistics.median(ratios)
        print(f"  speed-up of the value: geometric mean {mean:.1f}x, median {median:.1f}x")
    for stage in ("value", "gradient"):
        if times := {result.name: result.first_call[stage] for result in results if stage in result.first_call}:
            worst, median = max(times, key=times.get), statistics.median(times.values())
            slow = sum(seconds > SLOW_FIRST_CALL for seconds in times.values())
            print(
                f"  first call of the {stage}: median {median:.2f} s, worst {times[worst]:.1f} s ({worst}),"
                f" {slow} over {SLOW_FIRST_CALL} s"
            )
    for result in results:
        if result.status == Status.WRONG:
            print(f"  !!! WRONG {result.stage.upper()}: {result.name}")


def load_the_compiler(backend):
    """Once, ahead of the forks, so that no case is charged for importing it."""
    pg.jit(pg.grad(lambda x: np.sum(np.exp(x))), fallback="error", backend=backend)(np.ones(2))


def main():
    options = parse()
    if not (names := select(options)):
        sys.exit("no case is selected")
    if options.traceback:
        os.environ["PLAINGRAD_TRACEBACK"] = "1"
    warnings.simplefilter("ignore")
    packages = [list(group) for _, group in itertools.groupby(names, lambda name: name.rpartition(".")[0])]
    with tempfile.TemporaryDirectory() as os.environ["PLAINGRAD_CACHE_DIR"]:
        if options.backend:
            load_the_compiler(options.backend)
        with multiprocessing.get_context("fork").Pool(options.jobs, maxtasksperchild=1) as pool:
            results = list(itertools.chain(*pool.imap(functools.partial(run_package, options=options), packages)))
    if options.json:
        options.json.write_text(json.dumps([dataclasses.asdict(result) for result in results], indent=1))
    for batch, group in itertools.groupby(results, lambda result: result.name.split(".")[0]):
        summarise(batch, list(group))
    sys.exit(any(result.status in (Status.WRONG, Status.CRASHED, Status.INVALID) for result in results))


if __name__ == "__main__":
    main()
