"""Differential testing on twin worlds: one copy of a program runs compiled, and the other in plain Python."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import io
import linecache
import os
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from support import snapshots

import plaingrad as pg
from fuzz import running
from fuzz.outcomes import Fault, Tally

_WORLD_FILE = Path(__file__).with_name("world.py")
_WORLD = compile(_WORLD_FILE.read_text(), str(_WORLD_FILE), "exec")
_POINTS = np.random.default_rng(0).uniform(-1, 1, (3, 3))
_DIRECTION = np.array([0.9, -0.6, 0.7])
_STEPS = (1e-5, 1e-6)


class Twin:
    """One copy of a program and of its world, with all that its calls have returned and printed."""

    def __init__(self, source: str, opaque: Callable[..., Any] = lambda function: function) -> None:
        self.names: dict[str, Any] = {"__name__": "program", "opaque": opaque}
        exec(_WORLD, self.names)
        exec(compile(source, _file_of(source), "exec"), self.names)
        self.f, self.calls = self.names["f"], self.names["CALLS"]
        self.results: list[Any] = []
        self.errors: list[BaseException] = []  # Those of the latest call.
        self.output = io.StringIO()

    def loss(self) -> Callable[..., Any]:
        f = self.f
        return lambda p, x, n: f(p, x, n)[0]

    def call(self, function: Callable[..., Any], turn: int, shift: float = 0.0) -> Any:
        def attempt(arguments: tuple[np.ndarray, int]) -> Any:
            try:
                return function(_POINTS[turn] + shift * _DIRECTION, *arguments)
            except (Exception, SystemExit) as error:
                self.errors.append(error)
                self.names["BARRIER"].abort()
                return None

        self.errors = []
        with contextlib.redirect_stdout(self.output), np.errstate(all="ignore"):
            if isinstance(self.calls[turn], list):
                with ThreadPoolExecutor(2) as pool:
                    self.results.append(list(pool.map(attempt, self.calls[turn])))
            else:
                self.results.append(attempt(self.calls[turn]))
        return self.results[-1]

    def facts(self) -> snapshots.Facts:
        state = {name: value for name, value in self.names.items() if name.isupper()}
        cell = state["PEEK_CELL"]() if "PEEK_CELL" in state else None
        return snapshots.snapshot({"output": self.output.getvalue(), **state, "c": cell, "results": self.results})


def _file_of(source: str) -> str:
    return f"<program {hashlib.sha256(source.encode()).hexdigest()[:8]}>"


@contextlib.contextmanager
def _registered(source: str) -> Iterator[None]:
    file = _file_of(source)
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    try:
        yield
    finally:
        linecache.cache.pop(file, None)


@contextlib.contextmanager
def _twins(source: str, stage: str) -> Iterator[tuple[Twin, Twin]]:
    """The plain copy and the one to compile. A warning that asks for a report stands for an internal error."""
    with _registered(source), mock.patch.dict(os.environ), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        plain = Twin(source)
        os.environ.pop("PLAINGRAD_EAGER", None)
        if plain.names.get("EAGER"):
            os.environ["PLAINGRAD_EAGER"] = "1"
        yield plain, Twin(source, pg.opaque)
    for warning in caught:
        if re.search(r"\breport\b", str(warning.message)):
            raise Fault(stage, f"internal error: {warning.message}")


def _compare(stage: str, plain: Twin, compiled: Twin) -> None:
    call = f"in call {len(plain.results)}"
    expected, found = ([type(error).__name__ for error in twin.errors] for twin in (plain, compiled))
    if expected != found and found:
        raise Fault(stage, f"raised {found[0]}", compiled.errors[0])
    if expected != found:
        raise Fault(stage, f"no exception: Python raises {expected[0]} {call}")
    if wrong := snapshots.difference(plain.facts(), compiled.facts()):
        raise Fault(stage, f"{'after an exception, ' * bool(found)}{wrong}, {call}")


def check_jit(source: str, tally: Tally, backend: str) -> None:
    with _twins(source, stage := f"jit on {backend}") as (plain, compiled):
        function = pg.jit(compiled.f, backend=backend)
        for turn in range(len(plain.calls)):
            plain.call(plain.f, turn)
            compiled.call(function, turn)
            _compare(stage, plain, compiled)
            if plain.errors:
                tally.note("raised on some call", type(plain.errors[0]).__name__)


def _slope(source: str, turn: int) -> float | None:
    """By central differences, each after the same earlier calls. It is None where two steps disagree."""

    def value(shift: float) -> float:
        twin = Twin(source)
        for earlier in range(turn):
            twin.call(twin.f, earlier)
        result = twin.call(twin.loss(), turn, shift)
        return np.nan if twin.errors else result

    coarse, fine = ((value(step) - value(-step)) / (2 * step) for step in _STEPS)
    return fine if abs(coarse - fine) < 1e-6 * (1 + abs(fine)) else None


def check_grad(source: str, tally: Tally) -> None:
    with _twins(source, "grad") as (plain, compiled):
        function = pg.jit(pg.value_and_grad(compiled.loss()), backend="vm")
        for turn, arguments in enumerate(plain.calls[:2]):
            if isinstance(arguments, list):
                return
            value, pair = plain.call(plain.loss(), turn), compiled.call(function, turn)
            if compiled.errors and tally.is_refusal(compiled.errors[0]):
                is_repeated = len(compiled.names["LOG"]) > len(plain.names["LOG"])
                if is_repeated or not plain.output.getvalue().startswith(compiled.output.getvalue()):
                    raise Fault("grad", "effects before a refusal: they are not those of Python")
                return
            # The class of the value is the transform's choice.
            plain.results[-1], compiled.results[-1] = pair and float(value or 0), pair and float(pair[0])
            _compare("grad", plain, compiled)
            if pair and (slope := _slope(source, turn)) is not None:
                if not abs(pair[1] @ _DIRECTION - slope) < 1e-4 * (1 + abs(slope)):
                    raise Fault("grad", f"wrong slope: {pair[1] @ _DIRECTION}, not {slope}, in call {turn + 1}")
                tally.note("had a derivative that was compared")


STAGES = {
    "vm": functools.partial(check_jit, backend="vm"),
    "cpu": functools.partial(check_jit, backend="cpu"),
    "grad": check_grad,
}


def check(source: str, stages: Sequence[str] = tuple(STAGES)) -> Tally:
    """Raises a `Fault` if the compiler is wrong about the program."""
    tally = Tally()
    for stage in stages:
        STAGES[stage](source, tally)
    return tally


def errors_in_python(source: str) -> set[type] | None:
    """The exceptions that the program raises, or None if it is no longer a program."""
    errors: set[type] = set()
    try:
        with warnings.catch_warnings(action="ignore"), running.line_limit():
            twin = Twin(source)
            for turn, arguments in enumerate(twin.calls):
                result = twin.call(twin.f, turn)
                errors.update(map(type, twin.errors))
                if isinstance(arguments, tuple) and not twin.errors and not isinstance(result[0], float):
                    return None
    except (Exception, running.Endless):
        return None
    return errors
