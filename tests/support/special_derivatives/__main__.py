"""Compares the first two derivatives of the special functions and the distributions with mpmath's."""

import argparse
import re
import sys
import warnings

import numpy as np

from support.special_derivatives.cases import METHODS, SPECIAL
from support.special_derivatives.checks import faults, sample


def main():
    parser = argparse.ArgumentParser("python -m support.special_derivatives", description=__doc__)
    parser.add_argument("names", nargs="?", default=".*", help="a regular expression, such as `expit|norm[.].*`")
    parser.add_argument("--points", type=int, default=40, help="inside the ranges, and as many at their ends")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--dtype", choices=["float64", "float32"], default="float64")
    parser.add_argument("--backend", choices=["vm", "cpu"], default="cpu")
    options, wrong, total = parser.parse_args(), 0, 0
    dtype = getattr(np, options.dtype)
    for name, case in (SPECIAL | METHODS).items():
        if re.fullmatch(options.names, name):
            points = sample(case, dtype, options.points, options.seed)
            total += len(points)
            for fault in faults(name, case, points, dtype, options.backend):
                wrong += 1
                print(fault, flush=True)
    print(f"{wrong} wrong derivatives at {total} points", file=sys.stderr)
    return 1 if wrong else 0


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sys.exit(main())
