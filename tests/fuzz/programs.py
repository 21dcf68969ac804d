"""Checks random programs against plain Python, under `jit` on each backend and under one transform."""

import argparse
from pathlib import Path
from random import Random

from fuzz import checks, generator, shrinking
from fuzz.campaign import Job

CACHE_MB = 0  # No two programs are alike.
check, shrink = checks.check, shrinking.shrink


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--statements", type=int, default=generator.STATEMENTS_AT_MOST, help="the most in a program")
    parser.add_argument(
        "--topics", nargs="+", choices=generator.STATEMENTS, default=generator.TOPICS, help="to draw on"
    )
    parser.add_argument("--stages", nargs="+", choices=checks.STAGES, default=list(checks.STAGES), help="what to check")
    parser.add_argument("--rotate", action="store_true", help="give each program just one of the stages, in turn")


def draw(seed: int, options: argparse.Namespace) -> Job:
    stages = [options.stages[seed % len(options.stages)]] if options.rotate else options.stages
    return Job(str(seed), generator.write_program(Random(seed), options.statements, options.topics), stages)


def load(path: Path, options: argparse.Namespace) -> Job:
    return Job(path.stem, path.read_text(), options.stages)
