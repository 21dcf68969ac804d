"""Holds one program to plain Python: under `jit` on each backend, and under the transform that it names."""

from __future__ import annotations

import time

import numpy as np

import plaingrad as pg
from fuzz import derivatives, rounding, running
from fuzz.outcomes import Fault, Tally

_INTS = (3, 0, 2, -1, 5, 1, 4, 3)  # Calls are cheap beside a compile, and each takes other paths.
_POINTS = 3
_SLOW = 3


def points(program) -> list[tuple[np.ndarray, int]]:
    """The values of `p` and `n` at which to call. The last two have ties and zeros, and a NaN."""
    vectors = np.random.default_rng(0).uniform(-1.2, 1.2, (len(_INTS), program.INPUTS))
    vectors[-2], vectors[-1, 2] = np.round(2 * vectors[-2]) / 2, np.nan
    return list(zip(vectors, _INTS))


def _plain_call(source: str, p: np.ndarray, n: int) -> running.Record:
    program = running.load_plain(source)
    return running.record_call(program, program.f, p, n)


def _blurred_call(source: str, p: np.ndarray, n: int) -> running.Record:
    program = rounding.load_blurred(source)
    return running.record_call(program, program.f, p, n)


def check_jit(source: str, backend: str, tally: Tally) -> None:
    plain = running.load_plain(source)
    with running.loaded(source) as program, tally.watching_fallbacks():
        compiled = pg.jit(program.f, backend=backend)
        raised = []
        for p, n in points(program):
            with running.line_limit():
                expected = running.record_call(plain, plain.f, p, n)
            found = running.record_call(program, compiled, p, n)
            if tally.is_refusal(found.error) or isinstance(expected.error, OverflowError):
                continue
            if running.is_past_64_bits(found.error, lambda: _plain_call(source, p, n)):
                tally.note("had an int past 64 bits")
                continue
            if wrong := rounding.difference(expected, found, lambda: _blurred_call(source, p, n)):
                raise Fault(f"jit on {backend}", wrong, found.error)
            if expected.classes != found.classes and expected.outline() == found.outline():
                raise Fault(f"jit on {backend}", f"classes: {found.classes}, not {expected.classes}")
            raised += [expected.error] if expected.error else []
        if raised:
            tally.note("raised on every call" if len(raised) == len(_INTS) else "raised on some calls", type(raised[0]))


def check_derivative(source: str, tally: Tally) -> None:
    with running.loaded(source) as program, tally.watching_fallbacks():
        check = derivatives.Check(source, program, np.random.default_rng(0), tally)
        for _ in range(_POINTS):
            if "was refused" not in tally.events:
                check.at_a_new_point()


STAGES = {
    "vm": lambda source, tally: check_jit(source, "vm", tally),
    "cpu": lambda source, tally: check_jit(source, "cpu", tally),
    "derivative": check_derivative,
}


def check(source: str, stages=tuple(STAGES)) -> Tally:
    """Raises a `Fault` if the compiler is wrong about the program."""
    tally = Tally()
    try:
        for stage in stages:
            start = time.process_time()
            STAGES[stage](source, tally)
            if time.process_time() - start > _SLOW:
                tally.note(f"took over {_SLOW} s of CPU time", stage)
    except running.Endless:
        tally.note("ran too long in Python")
    return tally


def label_of(source: str, stages=tuple(STAGES)) -> str | None:
    """The label of the program's fault, if it shows one."""
    try:
        check(source, stages)
    except Fault as fault:
        return fault.label
    return None
