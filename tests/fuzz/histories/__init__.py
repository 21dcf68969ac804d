"""Calls several functions in turn, on changing ranks, sizes and dtypes, and compares each call with plain NumPy."""

import argparse
from pathlib import Path
from random import Random

from fuzz.campaign import Job
from fuzz.histories import drawing, replay
from fuzz.histories.shrinking import shrink
from fuzz.outcomes import Tally

__all__ = ["CACHE_MB", "add_options", "check", "draw", "load", "shrink"]

CACHE_MB = 256  # Histories share it, so a key that left something out would give one the code of another.


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--calls", type=int, default=drawing.CALLS_AT_MOST, help="the most in a history")


def draw(seed: int, options: argparse.Namespace) -> Job:
    return Job(f"history{seed}", drawing.write_history(Random(seed), options.calls), ["history"])


def load(path: Path, options: argparse.Namespace) -> Job:
    return Job(path.stem, path.read_text(), ["history"])


def check(source: str, stages: object = ()) -> Tally:
    return replay.check(source)
