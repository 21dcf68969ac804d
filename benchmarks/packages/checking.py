"""Holds one case to plain Python: its value to a plain call, and its gradient to central differences."""

import importlib
import time
import timeit
import traceback
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

import plaingrad as pg
from packages import POINTS

VALUE_TOLERANCE = 1e-7
SLOPE_TOLERANCE = 1e-4  # of each slope
DIFFERENCE_TOLERANCE = 1e-6  # of the largest slope, with each taken for a relative change of its input


class Status(StrEnum):
    PASSED = "passed"
    WRONG = "WRONG"
    NOT_FINITE = "not finite"
    REFUSED = "refused"
    CRASHED = "crashed"
    TOO_SLOW = "too slow"
    INVALID = "invalid"  # The package is missing, or plain Python gives no reference.


@dataclass
class Result:
    name: str
    status: Status = Status.PASSED
    stage: str = "plain"  # how far it got: plain, value or gradient
    error: str = ""
    traceback: str = ""
    first_call: dict[str, float] = field(default_factory=dict)  # CPU seconds of each stage that compiled
    speed_up: float | None = None


class Mismatch(Exception):
    """Compiled code disagrees with plain Python."""


class NotFinite(Mismatch):
    """It gives NaN or inf, which misleads no one."""


def load(name):
    module, _, function = name.rpartition(".")
    return getattr(importlib.import_module(f"packages.{module}"), function)


def _scales(x):
    return np.where(x == 0, 1.0, np.abs(x))


def _differences(f, x, step):
    """Central differences of the fourth order, with steps in proportion to the inputs."""
    moves = np.diag(step * _scales(x))
    return np.array([8 * (f(x + e) - f(x - e)) - (f(x + 2 * e) - f(x - 2 * e)) for e in moves], float) / (12 * step)


def slopes(f, x):
    """The gradient times the size of each input, from the first two steps in a row that agree."""
    coarse = _differences(f, x, 1e-3)
    for step in (2e-4, 4e-5, 8e-6):
        fine = _differences(f, x, step)
        if np.abs(fine - coarse).max() < DIFFERENCE_TOLERANCE * np.abs(fine).max():
            return fine
        coarse = fine
    raise ValueError(f"the differences at {x} are unstable, zero or not finite: {fine}")


def _value(f, x):
    value = f(x.copy())
    if np.shape(value) != () or not np.isrealobj(value) or not np.isfinite(value):
        raise ValueError(f"the value at {x} is not a finite real scalar: {value!r}")
    return value


def _compare(got, want, x, rtol, atol):
    if np.shape(got) != np.shape(want) or not np.all(np.abs(got - want) <= atol + rtol * np.abs(want)):
        raise (Mismatch if np.all(np.isfinite(got)) else NotFinite)(f"at {x}: got {got}, and plain Python {want}")


def _first_call(compiled, x):
    start = time.process_time()
    return compiled(x.copy()), time.process_time() - start


def _warm_call(f, x):
    timer = timeit.Timer(lambda: f(x))  # Under a limit on CPU time, that clock moves only in coarse ticks.
    count = max(1, int(0.02 / max(timer.timeit(5) / 5, 1e-6)))
    return min(timer.repeat(5, count)) / count


def _run(result, backend, timed, progress):
    f = load(result.name)
    points = POINTS[f]
    values, gradients = [_value(f, x) for x in points], [slopes(f, x) / _scales(x) for x in points]
    if backend is None:
        return

    result.stage = "value"
    progress(result)
    compiled = pg.jit(f, fallback="error", backend=backend)
    for x, want in zip(points, values):
        got, seconds = _first_call(compiled, x)
        result.first_call.setdefault("value", seconds)
        _compare(got, want, x, VALUE_TOLERANCE, 0)
    if timed:
        result.speed_up = _warm_call(f, points[0].copy()) / _warm_call(compiled, points[0].copy())

    result.stage = "gradient"
    progress(result)
    compiled = pg.jit(pg.grad(f), fallback="error", backend=backend)
    for x, want in zip(points, gradients):
        got, seconds = _first_call(compiled, x)
        result.first_call.setdefault("gradient", seconds)
        _compare(got, want, x, SLOPE_TOLERANCE, DIFFERENCE_TOLERANCE * np.abs(want * _scales(x)).max() / _scales(x))


def _status(error):
    kinds = {
        NotFinite: Status.NOT_FINITE,
        Mismatch: Status.WRONG,
        (pg.FallbackError, pg.DifferentiationError): Status.REFUSED,
        Exception: Status.CRASHED,
    }
    return next(status for kind, status in kinds.items() if isinstance(error, kind))


def check(name, backend="cpu", timed=False, progress=lambda result: None):
    """Runs a case in this process, in plain Python first. With no backend it stops there.

    `progress` is told of each stage as it starts, so that a process that dies leaves word of where.
    """
    result = Result(name)
    try:
        _run(result, backend, timed, progress)
    except Exception as error:
        result.status = Status.INVALID if result.stage == "plain" else _status(error)
        result.error = "".join(traceback.format_exception_only(error)).strip()
        result.traceback = traceback.format_exc()
    return result
