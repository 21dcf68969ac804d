"""Checks random programs, or those in some files, against plain Python."""

import argparse
import itertools
import os
import sys
import time
from pathlib import Path
from random import Random

from fuzz import checks, generator
from fuzz.campaign import Campaign, Job
from fuzz.workers import Worker


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m fuzz", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("files", nargs="*", type=Path, help="programs to check again, in place of random ones")
    parser.add_argument("--count", type=int, default=20_000, help="how many programs")
    parser.add_argument("--seed", type=int, default=0, help="the number of the first program, from which it is drawn")
    parser.add_argument("--statements", type=int, default=generator.STATEMENTS_AT_MOST, help="the most in a program")
    parser.add_argument(
        "--topics", nargs="+", choices=generator.STATEMENTS, default=generator.TOPICS, help="to draw on"
    )
    parser.add_argument("--workers", type=int, default=os.cpu_count(), help="how many processes")
    parser.add_argument("--stages", nargs="+", choices=checks.STAGES, default=list(checks.STAGES), help="what to check")
    parser.add_argument("--rotate", action="store_true", help="give each program just one of the stages, in turn")
    parser.add_argument("--minutes", type=float, default=float("inf"), help="start no program after this long")
    parser.add_argument("--patience", type=float, default=120, help="seconds after which a check counts as a hang")
    parser.add_argument("--shrink", type=int, default=300, help="how many checks may go to shrinking each fault")
    parser.add_argument("--output", type=Path, default=Path("build/fuzz"), help="the folder for failing programs")
    return parser.parse_args(arguments)


def draw(seed: int, options: argparse.Namespace) -> Job:
    stages = [options.stages[seed % len(options.stages)]] if options.rotate else options.stages
    return Job(str(seed), generator.write_program(Random(seed), options.statements, options.topics), stages)


def main(arguments: list[str] | None = None) -> int:
    options, start = parse(arguments), time.monotonic()
    drawn = (draw(seed, options) for seed in range(options.seed, options.seed + options.count))
    programs = [Job(path.stem, path.read_text(), options.stages) for path in options.files] or drawn
    in_time = itertools.takewhile(lambda _: time.monotonic() - start < 60 * options.minutes, programs)
    campaign = Campaign(options.output, options.shrink)
    campaign.run(in_time, lambda: Worker(options.patience), options.workers)
    print(campaign.summary())
    print(f"{time.monotonic() - start:.0f} s, and {sum(os.times()[:4]):.0f} s of CPU time")
    return 1 if campaign.faults else 0


if __name__ == "__main__":
    os.environ["PLAINGRAD_CACHE_MB"] = "0"  # Random programs would push the user's own out of the cache.
    os.environ.setdefault("PLAINGRAD_VERIFY", "1")
    sys.exit(main())
