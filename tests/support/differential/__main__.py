"""Compares the results of the library's tables with plain NumPy and SciPy, on drawn inputs and keywords."""

import argparse
import collections
import faulthandler
import os
import re
import sys
import time
from pathlib import Path

from support.differential.trials import run_trial
from support.numpy_table import read_rows

_MOST_BYTES = 6 << 30


def parse(arguments):
    parser = argparse.ArgumentParser(
        "python -m support.differential", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("places", nargs="*", help="tables, rows or results, as in `linalg`, `linalg:3` or `linalg:3.0`")
    parser.add_argument("--match", default="", help="a regular expression that the text of a result must hold")
    parser.add_argument("--seed", type=int, default=0, help="of the first round")
    parser.add_argument("--rounds", type=int, default=20, help="how many trials each result gets")
    parser.add_argument("--backends", nargs="+", choices=["vm", "cpu"], default=["vm", "cpu"], help="taken in turn")
    parser.add_argument("--repeats", type=int, default=1, help="how many faults of one kind to show for each result")
    parser.add_argument("--patience", type=float, default=300, help="seconds after which a trial counts as a hang")
    return parser.parse_args(arguments)


def chosen_parts(options):
    parts = [part for row in read_rows(Path(__file__).parents[2] / "library" / "tables") for part in row.parts()]
    places = "|".join(map(re.escape, options.places)) or ".*"
    return [p for p in parts if re.match(rf"({places})($|[:.])", p.place) and re.search(options.match, p.text)]


def main(arguments=None):
    options, totals, seen = parse(arguments), collections.Counter(), collections.Counter()
    parts = chosen_parts(options)
    for seed in range(options.seed, options.seed + options.rounds):
        backend = options.backends[seed % len(options.backends)]
        for part in parts:
            faulthandler.dump_traceback_later(options.patience, exit=True)
            outcome = run_trial(part, seed, backend)
            totals.update(trials=1, calls=outcome.compared, fallbacks=outcome.fell_back, faults=len(outcome.faults))
            for fault in outcome.faults:
                seen[part.place, fault.kind] += 1
                if seen[part.place, fault.kind] <= options.repeats:
                    heading = f"{fault.kind}: {part.place} --seed {seed} --backends {backend}"
                    print(f"{heading}\n    {fault.text}\n    {fault.details}", flush=True)
        print(f"round {seed}: {dict(totals)}, {time.process_time():.0f} s of CPU time", file=sys.stderr)
    faulthandler.cancel_dump_traceback_later()
    return 1 if totals["faults"] else 0


if __name__ == "__main__":
    import resource

    os.environ["PLAINGRAD_CACHE_MB"] = "0"  # Drawn programs would push the user's own out of the cache.
    os.environ.setdefault("PLAINGRAD_VERIFY", "1")
    resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, _MOST_BYTES))  # A drawn value may be taken as a size.
    faulthandler.enable()
    sys.exit(main())
