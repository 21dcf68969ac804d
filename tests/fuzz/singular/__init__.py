"""Differentiates at zeros, ties and identities, and compares with mpmath's limits from nearby."""

import argparse
from collections.abc import Callable
from pathlib import Path
from random import Random

import numpy as np

import plaingrad as pg
from fuzz import running
from fuzz.campaign import Job
from fuzz.outcomes import Fault, Tally
from fuzz.singular import drawing, limits

CACHE_MB = 0


def _twice(batch: Callable) -> Callable:
    return lambda f: lambda x: batch(f)(np.stack([x, x]))[1]


def _pulled_back(f: Callable) -> Callable:
    return lambda x: pg.vjp(f, x)[1](1.0)[0]


# The order of each, and the transform. Taylor mode gives both orders, along one line.
TRANSFORMS = {
    "grad": (1, pg.grad),
    "jacfwd": (1, pg.jacfwd),
    "vjp": (1, _pulled_back),
    "vmap of grad": (1, _twice(lambda f: pg.vmap(pg.grad(f)))),
    "hessian": (2, pg.hessian),
    "reverse twice": (2, lambda f: pg.jacrev(pg.grad(f))),
    "forward twice": (2, lambda f: pg.jacfwd(pg.jacfwd(f))),
    "vmap of hessian": (2, _twice(lambda f: pg.vmap(pg.hessian(f)))),
    "jet": (2, None),
}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--terms", type=int, default=3, help="the most in a function")
    parser.add_argument("--hidden-scales", action="store_true", help="give zeros scales far from 1 too")


def draw(seed: int, options: argparse.Namespace) -> Job:
    return Job(
        f"singular{seed}",
        drawing.write_case(Random(seed), list(TRANSFORMS), options.terms, options.hidden_scales),
        ["singular"],
    )


def load(path: Path, options: argparse.Namespace) -> Job:
    return Job(path.stem, path.read_text(), ["singular"])


def shrink(source: str, still_fails: Callable[[str], bool], attempts: int) -> str:
    """Without each term that the fault does not need."""
    for term in [line for line in source.splitlines(keepends=True) if "total +=" in line]:
        if source.count("total +=") > 1 and still_fails(smaller := source.replace(term, "", 1)):
            source = smaller
    return source


def check(source: str, stages: object = ()) -> Tally:
    tally = Tally()
    with running.loaded(source) as case, np.errstate(all="ignore"):
        point, units = np.array(case.POINT, float), np.array(case.UNITS, float)
        order, transform = TRANSFORMS[case.TRANSFORM]
        gradient, hessian = limits.derivatives(source, point, units)
        if transform is None:
            v = np.cos(np.arange(len(point)))
            line = pg.jit(lambda x: pg.jet(case.f, (x,), ((v * units, 0 * v),))[1], backend=case.BACKEND)
            found, expected = np.array(line(point)), np.array([gradient @ v, v @ hessian @ v])
        else:
            found = pg.jit(transform(case.f), backend=case.BACKEND, fallback="error")(point)
            found, expected = (found * units, gradient) if order == 1 else (found * np.outer(units, units), hessian)
    if np.isnan(expected).any():
        tally.note("had no limit")
    known = np.isfinite(expected)
    scale = max(1, np.abs(expected[known]).max(initial=0))
    if not np.isfinite(found[known]).all():
        raise Fault("singular", f"not finite: {case.TRANSFORM} gives {found.tolist()}, not {expected.tolist()}")
    if not np.allclose(found[known], expected[known], rtol=0, atol=1e-6 * scale):
        raise Fault("singular", f"wrong: {case.TRANSFORM} is off by {np.round(found - expected, 7).tolist()}")
    return tally
