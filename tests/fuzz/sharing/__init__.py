"""Checks programs whose state Python also holds: all that is reachable must be as in plain Python after every call."""

import argparse
from collections.abc import Callable
from pathlib import Path
from random import Random

from fuzz import shrinking
from fuzz.campaign import Job
from fuzz.sharing import drawing, twins

CACHE_MB = 0  # No two programs are alike.
check = twins.check
_ROTATION = ("vm", "vm", "vm", "cpu", "vm", "vm", "vm", "vm")
_DIFFERENTIATED = 7  # One program in so many.


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--statements", type=int, default=drawing.STATEMENTS_AT_MOST, help="the most in a program")
    parser.add_argument("--topics", nargs="+", choices=drawing.TOPICS, default=drawing.TOPICS, help="to draw on")
    parser.add_argument("--stages", nargs="+", choices=twins.STAGES, help="what to check, in place of the usual mix")


def usual_stages(seed: int) -> list[str]:
    return [_ROTATION[seed % len(_ROTATION)], *["grad"] * (seed % _DIFFERENTIATED == 0)]


def draw(seed: int, options: argparse.Namespace) -> Job:
    source = drawing.write_program(Random(seed), options.statements, options.topics)
    return Job(str(seed), source, options.stages or usual_stages(seed))


def load(path: Path, options: argparse.Namespace) -> Job:
    return Job(path.stem, path.read_text(), options.stages or list(twins.STAGES))


def shrink(source: str, still_fails: Callable[[str], bool], attempts: int) -> str:
    """A program for threads is left whole: without one of its locks or barriers, Python too would have races."""
    if "CALLS = [[" in source:
        return source
    return shrinking.shrink(source, still_fails, attempts, twins.errors_in_python)
