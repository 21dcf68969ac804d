"""Loads the text of a program, and records all that can be seen of a call."""

from __future__ import annotations

import ast
import collections
import contextlib
import hashlib
import io
import itertools
import linecache
import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import FrameType, SimpleNamespace
from typing import Any

import numpy as np

import plaingrad

_MOST_LINES = 20_000
_FILE = "<program {}>"


def _with_idle_rules(function: Any) -> Any:
    function.defjvp = function.defvjp = lambda *_: None
    return function


# What programs use of plaingrad, in plain Python: the reference owes nothing to the compiler.
_NO_COMPILER = SimpleNamespace(
    **dict.fromkeys(["jit", "checkpoint", "opaque", "stop_gradient"], lambda x: x),
    **dict.fromkeys(["custom_jvp", "custom_vjp"], _with_idle_rules),
    vmap=lambda function: lambda batch: np.array([function(item) for item in batch]),
)


class Endless(BaseException):
    """The program runs for too long in plain Python."""


def _execute(code: ast.Module | str, file: str, **names: Any) -> SimpleNamespace:
    namespace = {"__name__": "program", "np": np, "math": math, "collections": collections, **names}
    exec(compile(code, file, "exec"), namespace)
    return SimpleNamespace(**namespace)


def load_plain(code: ast.Module | str, **names: Any) -> SimpleNamespace:
    return _execute(code, _FILE.format("in Python"), pg=_NO_COMPILER, **names)


@contextlib.contextmanager
def loaded(source: str) -> Iterator[SimpleNamespace]:
    """A new copy of the program, whose source the compiler can find."""
    file = _FILE.format(hashlib.sha256(source.encode()).hexdigest()[:8])
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    try:
        yield _execute(source, file, pg=plaingrad)
    finally:
        linecache.cache.pop(file, None)


@contextlib.contextmanager
def _tracing(at_each_step: Callable[[FrameType], None]) -> Iterator[None]:
    """Shows each line, call and return of a program as it runs in Python."""

    def trace(frame: FrameType, event: str, _: Any) -> Any:
        at_each_step(frame)
        return trace if _is_in_a_program(frame) else None

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(before)


def _is_in_a_program(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_FILE[:8])


def line_limit() -> contextlib.AbstractContextManager[None]:
    steps = itertools.count(1)

    def count(_: FrameType) -> None:
        if next(steps) > _MOST_LINES:
            raise Endless

    return _tracing(count)


def is_past_64_bits(error: Exception | None, plain_call: Callable[[], object]) -> bool:
    """Whether `error` is the stated limit on ints: in Python, a variable of the program really grows that large."""
    if not isinstance(error, OverflowError):
        return False
    ints: set[int] = set()

    def collect(frame: FrameType) -> None:
        if _is_in_a_program(frame):
            ints.update(value for value in frame.f_locals.values() if type(value) is int)

    with _tracing(collect):
        plain_call()
    return any(not -(2**63) <= value < 2**63 for value in ints)


@dataclass
class Record:
    """Each number or array, by where it was found. After an exception, those are what the call has left behind."""

    values: dict[str, np.ndarray]
    output: str
    error: Exception | None = None
    classes: tuple[type, ...] = ()  # Those of the numbers and arrays, which tell Python's from NumPy's.

    def outline(self) -> dict[str, object]:
        """The part that rounding cannot change without changing the path taken."""
        facts: dict[str, object] = {"exception": self.error and type(self.error), "output": self.output}
        for name, value in self.values.items():
            facts[f"type of {name}"] = str(value.dtype), value.shape
            if value.dtype.kind not in "fc":
                facts[name] = value.tolist()
        return facts


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, np.ndarray | np.generic | int | float | str | None):
        yield name, value
        return
    yield f"class of {name}", type(value).__name__
    items = enumerate(value) if isinstance(value, tuple | list) else getattr(value, "__dict__", value).items()
    for key, item in items:
        yield from _leaves(f"{name}[{key}]", item)


def record(call: Callable[[], dict[str, Any]], left: Callable[[], dict[str, Any]] = dict) -> Record:
    failure = None
    with contextlib.redirect_stdout(io.StringIO()) as output, np.errstate(all="ignore"):
        try:
            found = call()
        except Exception as error:
            found, failure = left(), error
    leaves = {path: leaf for name, value in found.items() for path, leaf in _leaves(name, value)}
    values = {path: np.array(leaf) for path, leaf in leaves.items()}
    return Record(values, output.getvalue(), failure, classes=tuple(map(type, leaves.values())))


def record_call(program: SimpleNamespace, function: Callable[..., Any], p: np.ndarray, n: int) -> Record:
    """The result of `function`, which is `f` or a compiled form of it, and what it leaves in its arguments."""
    arguments = program.arguments(p, n)

    def call() -> dict[str, Any]:
        result = function(*arguments)
        arrays = [
            each
            for each in (*arguments, *(result if type(result) is tuple else [result]))
            if isinstance(each, np.ndarray)
        ]
        aliasing = np.array([np.shares_memory(a, b) for a, b in itertools.combinations(arrays, 2)], bool)
        return {"result": result, "arguments": arguments, "aliasing": aliasing, "TABLE": getattr(program, "TABLE", ())}

    return record(call, lambda: {"arguments": arguments, "TABLE": getattr(program, "TABLE", ())})
