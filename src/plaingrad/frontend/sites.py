"""The places where compiled code calls Python, as they behave at run time.

A site's result types are learnt. When one comes that the code was not compiled for, the site raises `Surprise`,
and the call is staged and started again. A log then replays what each site gave, so that no effect happens twice.
"""

from __future__ import annotations

import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from plaingrad.frontend.values import UNBOUND
from plaingrad.ir import DTYPES, INDEX, OBJECT, ArrayType, Location
from plaingrad.primitives.staged import PYTHON_DTYPES

MOST_OUTCOMES = 8  # Past this many, any further type is just an object.
LONGEST_TUPLE = 16


class Outcome(NamedTuple):
    """A type of result. `detail` depends on `form`.

    | Form | Detail |
    |---|---|
    | constant | the value |
    | python, scalar, object, raised | the class; for an object, None stands for any |
    | array | its dtype, its rank, and who else holds it: None, "python" or "argument" |
    | tuple | its class, then an outcome for each item |
    """

    form: str
    detail: Any

    def types(self) -> Iterator[ArrayType]:
        match self.form:
            case "python" | "scalar":
                yield ArrayType((), self.detail)
            case "array":
                yield ArrayType([None] * self.detail[1], self.detail[0])
            case "object" | "raised":
                yield ArrayType((), OBJECT)
            case "tuple":
                for item in self.detail[1:]:
                    yield from item.types()


NOTHING, ANY_OBJECT = Outcome("constant", None), Outcome("object", None)
_NUMBERS: dict[type, Outcome] = {dtype.type: Outcome("scalar", dtype.type) for dtype in DTYPES}
_NUMBERS |= {kind: Outcome("python", kind) for kind in PYTHON_DTYPES}


@dataclass(eq=False)
class Site:
    """What is known of one place that runs in Python. `reason` is None where that is no fallback, as for `print`."""

    location: Location
    reason: str | None
    position: Hashable
    outcomes: list[Outcome] = field(default_factory=list)
    written: set[int] = field(default_factory=set)  # The arrays, in the order that they are passed, that it writes.
    kept: set[int] = field(default_factory=set)  # Those to which it keeps a reference.
    reported: bool = False

    @property
    def file(self) -> str:
        return self.location.file

    @property
    def line(self) -> int:
        return self.location.line

    def __str__(self) -> str:
        return self.location.describe(f"runs in Python: {self.reason}")


class Surprise(BaseException):
    """A site has learnt something that the running code does not allow for."""


@dataclass(slots=True)
class _Record:
    result: Any
    outcome: Outcome
    leaves: list[Any]
    writes: dict[int, Any]
    kept: set[int]


class Log:
    """What each site has given in this call."""

    def __init__(self) -> None:
        self.records: defaultdict[Site, list[_Record]] = defaultdict(list)
        self.pending: dict[Site, Iterator[_Record]] = {}

    def rewind(self) -> None:
        self.pending = {site: iter(tuple(records)) for site, records in self.records.items()}


class _Running(threading.local):
    log = Log()


running = _Running()


class Runner:
    """Runs one node's script. `function` returns a list of its result and of the arrays that it was handed."""

    def __init__(
        self,
        site: Site,
        function: Callable[..., list[Any]],
        arrays: list[int],
        catching: tuple[type[BaseException], ...],
        describe: Callable[[list[Any], list[Any]], Outcome],
    ) -> None:
        self.site, self.function, self.arrays = site, function, arrays
        self.catching, self.describe = catching, describe
        self.outcomes = tuple(site.outcomes)
        self.written = sorted(position for position in site.written if position < len(arrays))
        self.kept = frozenset(site.kept)
        blanks = [
            [np.full([0] * t.ndim, None if t.dtype == OBJECT else 0, t.dtype) for t in o.types()] for o in self.outcomes
        ]
        self._padding = {
            outcome: ([INDEX.type(n), *sum(blanks[:n], [])], sum(blanks[n + 1 :], []))  # noqa: RUF017
            for n, outcome in enumerate(self.outcomes)
        }

    def __call__(self, *values: Any) -> list[Any]:
        log, site = running.log, self.site
        record = next(log.pending[site], None) if site in log.pending else None
        if record is None:
            record = self._run(values)
            log.records[site].append(record)
        outcome, leaves = record.outcome, record.leaves
        if outcome not in self._padding and outcome.form != "raised" and ANY_OBJECT in self._padding:
            outcome, leaves = ANY_OBJECT, [boxed(record.result)]
        if outcome not in self._padding or (self.arrays and self._does_more(record)):
            self._learn(outcome, record)
        before, after = self._padding[outcome]
        return [*before, *leaves, *after, *[record.writes.get(n, values[self.arrays[n]]) for n in self.written]]

    def _does_more(self, record: _Record) -> bool:
        return not (record.writes.keys() <= set(self.written) and record.kept <= self.kept)

    def _learn(self, outcome: Outcome, record: _Record) -> None:
        site = self.site
        if outcome not in site.outcomes:
            site.outcomes.append(
                outcome if len(site.outcomes) < MOST_OUTCOMES or outcome.form == "raised" else ANY_OBJECT
            )
        site.written |= record.writes.keys()
        site.kept |= record.kept
        raise Surprise

    def _run(self, values: tuple[Any, ...]) -> _Record:
        leaves: list[Any] = []
        try:
            held = self.function(*values)
        except self.catching as error:
            return _Record(error, Outcome("raised", type(error)), [boxed(error)], {}, set())
        outcome = self.describe(held, leaves)
        if not self.arrays:
            return _Record(held[0], outcome, leaves, _NO_WRITES, _NONE_KEPT)
        numbers = range(len(self.arrays))
        writes = {n: held[n + 1].copy() for n in numbers if held[n + 1].tobytes() != values[self.arrays[n]].tobytes()}
        return _Record(held[0], outcome, leaves, writes, {n for n in numbers if _is_shared(held, n + 1)})


_NO_WRITES: dict[int, Any] = {}
_NONE_KEPT: set[int] = set()


def boxed(value: Any) -> Any:
    holder = np.empty((), OBJECT)
    holder[()] = value
    return holder


def _is_shared(holder: Any, index: int) -> bool:
    """Whether anything but `holder` refers to that item. One more reference is the argument of `getrefcount`."""
    return sys.getrefcount(holder[index]) > 2


def describe_any(held: list[Any], leaves: list[Any]) -> Outcome:
    return _describe(held, 0, leaves, held, False)


def describe_object(held: list[Any], leaves: list[Any]) -> Outcome:
    leaves.append(boxed(held[0]))
    return Outcome("object", type(held[0]))


def describe_nothing(held: list[Any], leaves: list[Any]) -> Outcome:
    return NOTHING


def _describe(holder: Any, index: int, leaves: list[Any], held: list[Any], shared: bool) -> Outcome:
    kind = type(holder[index])
    if kind in _NUMBERS and (kind is not int or -(2**63) <= holder[index] < 2**63):
        leaves.append(holder[index])
        return _NUMBERS[kind]
    shared = shared or _is_shared(holder, index)
    value = holder[index]
    if value is None or value is UNBOUND:
        return Outcome("constant", value)
    if kind is np.ndarray and value.dtype in DTYPES:
        shared = shared or (value.base is not None and sys.getrefcount(value.base) > 2)
        passed = shared and any(np.may_share_memory(value, array) for array in held[1:])
        leaves.append(value.copy() if shared else value)
        return Outcome("array", (value.dtype, value.ndim, "argument" if passed else "python" if shared else None))
    if (kind is tuple or (isinstance(value, tuple) and hasattr(kind, "_fields"))) and len(value) <= LONGEST_TUPLE:
        return Outcome("tuple", (kind, *(_describe(value, i, leaves, held, shared) for i in range(len(value)))))
    leaves.append(boxed(value))
    return Outcome("object", kind)
