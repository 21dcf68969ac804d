"""Checks random cases, or those in some files, against plain Python.

A mode is a module that is named in `MODES`. Its cases are source texts, and it defines:

    add_options(parser)                     adds the mode's own options
    draw(seed, options) -> Job              the case with that number
    load(path, options) -> Job              the case in a file that an earlier run wrote
    check(source, stages) -> Tally          raises a `Fault` if the compiler is wrong; it runs in a worker process
    shrink(source, still_fails, attempts)   a smaller case that fails in the same way
    CACHE_MB                                the size of the run's own disk cache
"""

import argparse
import importlib
import itertools
import os
import sys
import tempfile
import time
from pathlib import Path
from types import ModuleType

from fuzz.campaign import Campaign
from fuzz.workers import Worker

MODES = ("programs", "histories", "singular", "sharing")


def parse(arguments: list[str] | None) -> tuple[ModuleType, argparse.Namespace]:
    chooser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    chooser.add_argument("--mode", choices=MODES, default=MODES[0], help="the kind of case; each has its own options")
    mode = importlib.import_module(f"fuzz.{chooser.parse_known_args(arguments)[0].mode}")
    parser = argparse.ArgumentParser(
        "python -m fuzz",
        description=mode.__doc__.partition("\n")[0],
        parents=[chooser],
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("files", nargs="*", type=Path, help="cases to check again, in place of random ones")
    parser.add_argument("--count", type=int, default=20_000, help="how many cases")
    parser.add_argument("--seed", type=int, default=0, help="the number of the first case, from which it is drawn")
    parser.add_argument("--workers", type=int, default=os.cpu_count(), help="how many processes")
    parser.add_argument("--minutes", type=float, default=float("inf"), help="start no case after this long")
    parser.add_argument("--patience", type=float, default=120, help="seconds after which a check counts as a hang")
    parser.add_argument("--shrink", type=int, default=300, help="how many checks may go to shrinking each fault")
    parser.add_argument("--output", type=Path, default=Path("build/fuzz"), help="the folder for failing cases")
    mode.add_options(parser)
    return mode, parser.parse_args(arguments)


def main(arguments: list[str] | None = None) -> int:
    (mode, options), start = parse(arguments), time.monotonic()
    drawn = (mode.draw(seed, options) for seed in range(options.seed, options.seed + options.count))
    cases = [mode.load(path, options) for path in options.files] or drawn
    in_time = itertools.takewhile(lambda _: time.monotonic() - start < 60 * options.minutes, cases)
    campaign = Campaign(options.output, options.shrink, mode.shrink)
    with tempfile.TemporaryDirectory() as cache:  # Random cases would push the user's own code out of the usual one.
        os.environ.update(PLAINGRAD_CACHE_DIR=cache, PLAINGRAD_CACHE_MB=str(mode.CACHE_MB))
        campaign.run(in_time, lambda: Worker(options.patience, mode.check), options.workers)
    print(campaign.summary())
    print(f"{time.monotonic() - start:.0f} s, and {sum(os.times()[:4]):.0f} s of CPU time")
    return 1 if campaign.faults else 0


if __name__ == "__main__":
    os.environ.setdefault("PLAINGRAD_VERIFY", "1")
    sys.exit(main())
