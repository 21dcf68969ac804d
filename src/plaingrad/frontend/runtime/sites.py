"""Sites, the places where compiled code calls Python, at run time: type guards, and record and replay.

A site's result types are learnt. When one comes that the code was not compiled for, the site raises `TypeGuardFailure`,
and the call is staged and started again. A log then replays what each site gave, so that no effect happens twice.
"""

from __future__ import annotations

import ast
import enum
import threading
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain, takewhile
from typing import Any, NamedTuple

import numpy as np

from plaingrad.backends.vm import boxed
from plaingrad.frontend.runtime import result_types
from plaingrad.frontend.runtime.result_types import ANY_OBJECT, INT64, NOTHING, Outcome, ResultKind, describe_any
from plaingrad.ir import INDEX, OBJECT, ArrayType, Location
from plaingrad.staging.errors import FailedSpeculation

MOST_OUTCOMES = 8  # Past this many, any further type is just an object.


class Changes(enum.IntEnum):
    """What a site may change."""

    NOTHING = 0
    NEW_OBJECTS = 1  # Only what this call has made.
    STREAM = 2  # Only what no other kind of site reads: the output, or a random generator from before the call.
    ANYTHING = 3


@dataclass(eq=False)
class Site:
    """What is known of one place that runs in Python. `reason` is None where that is no fallback, as for `print`."""

    location: Location
    reason: str | None
    position: Any
    outcomes: list[Outcome] = field(default_factory=list)
    written: set[int] = field(default_factory=set)  # The arrays, in the order that they are passed, that it writes.
    kept: set[int] = field(default_factory=set)  # Those to which it keeps a reference.
    writes_kept: bool = False  # Whether it writes to a copy that Python has kept from before.
    changes: Changes = Changes.ANYTHING
    sharing: tuple[int, ...] = ()  # For each array of which it gets a copy, the first that is of the same cell.
    held_count: int = 0  # The arrays among its operands that Python holds.
    reported: bool = False
    is_outlined: bool = False  # Whether it runs all the source at its position, and not only the last operation.
    reentries: set[Any] = field(default_factory=set)  # The insides of the recursive calls that lead to it again.

    @property
    def repeatable(self) -> bool:
        return self.changes <= Changes.NEW_OBJECTS

    @property
    def file(self) -> str:
        return self.location.file

    @property
    def line(self) -> int:
        return self.location.line

    def contains(self, other: Site) -> bool:
        """Whether the code of the other is part of this site's source, or of what that calls."""
        return self._spans(other.position)

    def may_run(self, other: Site) -> bool:
        """Whether Python, at this site, may itself do what the other does."""
        if self.repeatable or self is other or self.position is None:
            return False
        places, depth = (other.position, *other.reentries), len(self.position)
        if self.is_outlined:
            return any(map(self._spans, places))
        return any(len(place) > depth and place[:depth] == self.position for place in places)

    def _spans(self, position: Any) -> bool:
        *calls, node = self.position
        if len(position) <= len(calls) or position[: len(calls)] != tuple(calls):
            return False
        return node is None or position[len(calls)] in ast.walk(node)

    def __str__(self) -> str:
        return self.location.describe(f"runs in Python: {self.reason}")


class TypeGuardFailure(FailedSpeculation):
    """A site has learnt something that the running code does not allow for."""


class ReplayMismatch(FailedSpeculation):
    """A site is about to run code of which the log has yet to replay earlier runs."""


class Passing(NamedTuple):
    """The positions, among a site's values, of the arrays of which it gets copies, and of those that Python holds."""

    copied: list[int]
    held: list[int]


class Raised(NamedTuple):
    """What a script gives in place of its result, if compiled code may catch its exception."""

    error: BaseException


@dataclass(slots=True)
class _Record:
    result: Any
    outcome: Outcome
    leaves: list[Any]
    writes: dict[int, Any]
    kept: set[int]
    passing: Passing | None = None  # How the arrays that it has written were passed.
    writes_kept: bool = False


class Log:
    """What each site has given in this call: a record, or just a number if there is no more to tell."""

    def __init__(self) -> None:
        self.records: defaultdict[Site, list[Any]] = defaultdict(list)
        self.pending: dict[Site, deque[Any]] = {}
        self._inside: dict[Site, list[Site]] = {}  # For each site, the logged ones that it may run.
        self._kept: dict[tuple[Site, int, bool], weakref.ref[Any]] = {}

    def watch(self, site: Site, number: int, copy: Any) -> None:
        """Python has kept the copy. To watch all would take quadratic time, so only a site's first and last are."""
        self._kept[site, number, (site, number, False) in self._kept] = weakref.ref(copy)

    def watched(self) -> list[tuple[Any, bytes]]:
        """Each with the contents that it has now."""
        return [(copy, copy.tobytes()) for reference in self._kept.values() if (copy := reference()) is not None]

    def met(self, site: Site) -> list[Outcome]:
        """Those of the site's outcomes that this call has needed."""
        records = self.records.get(site, ())
        found = {each.outcome if type(each) is _Record else describe_any([each], [], ()) for each in records}
        return [each for each in site.outcomes if each in found] if found <= set(site.outcomes) else site.outcomes

    def drop(self, staged: Sequence[Site]) -> Site | None:
        """Prepare to run again what is no longer among the `staged` sites. Returns a site that forbids it, if any."""
        gone = [site for site in self.records if site not in staged]
        placed = [site for site in staged if site.position is not None]
        replaced = [site for site in gone if site.position and any(other.contains(site) for other in placed)]
        if not all(site.outcomes for site in placed):
            gone = replaced  # Staging has stopped at a site of unknown type, and may yet come to the others.
        if not gone:
            return None
        before = list(takewhile(lambda site: site is not gone[0], self.records))
        if is_stale := any(site.kept for site in replaced):
            # A copy that was kept is no longer the array, and any later result may be a view of that copy.
            later = (site for site in self.records if site not in before or len(self.records[site]) > 1)
            gone += [site for site in later if site not in gone and any(each.may_refer for each in site.outcomes)]
        writers = [site for site in self.records if site.changes in (Changes.NEW_OBJECTS, Changes.ANYTHING)]
        new = [site for site in staged if site not in self.records]
        if not is_stale and not writers and all(site.changes is Changes.NOTHING for site in new):
            return None  # Staging stops at a site that has never run, so those after it may only seem to be gone.
        reads_the_same = all(site in before and len(self.records[site]) == 1 for site in writers)
        if not (reads_the_same and all(site.changes is Changes.NOTHING for site in gone)):
            if obstacles := [site for site in (*gone, *writers) if not site.repeatable]:
                return obstacles[0]
            gone = [site for site in self.records if site.repeatable]
        for site in gone:
            del self.records[site]
        return None

    def clear(self) -> Site | None:
        """Prepare to run everything again. Returns a site that forbids it, if any."""
        obstacle = next((site for site in self.records if not site.repeatable), None)
        self.records.clear()
        self.pending.clear()
        return obstacle

    def rewind(self, staged: Sequence[Site]) -> None:
        self.pending = {site: deque(records) for site, records in self.records.items()}
        self._inside = {site: list(filter(site.may_run, self.records)) for site in staged}

    def replayed(self, site: Site) -> Any:
        """What the site gave at this point of an earlier start, or None."""
        if (records := self.pending.get(site)) is None:
            # One that stays in compiled code may still have lost some of its runs, as in a recursion.
            if any(other in self.pending for other in self._inside.get(site, ())):
                raise ReplayMismatch
            return None
        if len(records) == 1:
            del self.pending[site]
        return records.popleft()


class _Running(threading.local):
    log = Log()


running = _Running()


@dataclass(frozen=True)
class CallbackChecks:
    """What a runner must look out for.

    One that `is_certain` can raise no `TypeGuardFailure`. If all of a function's are, the call never starts again.
    """

    is_certain: bool
    read_only: frozenset[int]  # The arrays whose copies Python cannot write.
    watches: bool  # Whether the script may reach copies that Python has kept.


class Runner:
    """Runs one node's script. `function` returns a list of its result and of the arrays that it was handed.

    `types` are those of the parts of each outcome. If the call never starts again, `logs` is turned off.
    """

    def __init__(
        self,
        site: Site,
        function: Callable[..., list[Any]],
        passing: Passing,
        describe: result_types.Describe,
        types: list[list[ArrayType]],
        checks: CallbackChecks,
    ) -> None:
        self.site, self.function, self.passing = site, function, passing
        self.arrays, self.describe, self.checks, self.logs = passing.copied, describe, checks, True
        self.outcomes = tuple(site.outcomes)
        self.written = sorted(site.written.intersection(range(len(self.arrays))) - checks.read_only)
        self.kept, self.writes_kept = frozenset(site.kept), site.writes_kept
        blanks = [tuple(map(_blank, parts)) for parts in types]
        self._padding = {
            outcome: ((INDEX.type(n), *chain(*blanks[:n])), tuple(chain(*blanks[n + 1 :])))
            for n, outcome in enumerate(self.outcomes)
        }
        self._nothing = () if self.written else tuple(chain(*self._padding.get(NOTHING, ())))
        # The padding of the results that need no description, by their class.
        numbers = [outcome for outcome in self.outcomes if outcome.form in (ResultKind.PYTHON, ResultKind.SCALAR)]
        self._simple = {} if self.written else {outcome.detail: self._padding[outcome] for outcome in numbers}
        if describe is not describe_any and np.float64 in self._simple:  # A declared float64 may come as either.
            self._simple[float] = self._simple[np.float64]
        self._is_direct = not checks.watches and not (self.arrays and (self.kept or not checks.is_certain))

    def __call__(self, *values: Any) -> tuple[Any, ...]:
        log = running.log
        if log.pending and (record := log.replayed(self.site)) is not None:
            if type(record) is _Record and record.writes:
                self._write_to_held(record, values)
            return self._deliver(record if type(record) is _Record else self._record([record]), values)
        if not self._is_direct:
            record = self._record_with_care(values, log)
        elif (held := self.function(*values))[0] is None and self._nothing:
            if self.logs:
                log.records[self.site].append(_NO_RESULT)
            return self._nothing
        elif (padding := self._simple.get(kind := type(held[0]))) and (kind is not int or held[0] in INT64):
            if self.logs:
                log.records[self.site].append(held[0])
            return *padding[0], held[0], *padding[1]
        else:
            record = self._record(held)
        if self.logs:
            log.records[self.site].append(record)
        return self._deliver(record, values)

    def _write_to_held(self, record: _Record, values: tuple[Any, ...]) -> None:
        """A write to a copy must reach the array itself, once, if Python has come to hold that since."""
        assert record.passing is not None
        if len(record.passing.copied) == len(self.arrays):
            return
        now = dict(zip(sorted(chain(*record.passing)), sorted(chain(*self.passing))))
        writes = {now[record.passing.copied[n]]: contents for n, contents in record.writes.items()}
        for position in writes.keys() & self.passing.held:
            values[position].item()[...] = writes.pop(position)
        record.writes = {self.arrays.index(position): contents for position, contents in writes.items()}
        record.passing = self.passing

    def _deliver(self, record: _Record, values: tuple[Any, ...]) -> tuple[Any, ...]:
        outcome, leaves = record.outcome, record.leaves
        if outcome not in self._padding and not outcome.is_raised:
            if self.describe is result_types.describe_object:  # The record may be older than the hint that made it so.
                outcome, leaves = Outcome(ResultKind.OBJECT, type(record.result)), [boxed(record.result)]
            if outcome not in self._padding and ANY_OBJECT in self._padding:
                outcome, leaves = ANY_OBJECT, [boxed(record.result)]
        if outcome is not record.outcome:  # As a part of an object, an array that is given back is a copy.
            record.kept = record.kept | set(record.outcome.given_back())
        if outcome not in self._padding or (not self._is_direct and self._does_more(record)):
            self._learn(outcome, record)
        before, after = self._padding[outcome]
        if not self.written:
            return *before, *leaves, *after
        return *before, *leaves, *after, *[record.writes.get(n, values[self.arrays[n]]) for n in self.written]

    def _does_more(self, record: _Record) -> bool:
        if not self.checks.read_only.isdisjoint(record.writes):  # The record is older than the profile of that.
            raise ValueError("assignment destination is read-only")
        is_known = record.writes.keys() <= set(self.written) and record.kept <= self.kept
        return not is_known or record.writes_kept > self.writes_kept

    def _learn(self, outcome: Outcome, record: _Record) -> None:
        site = self.site
        if outcome not in site.outcomes:
            site.outcomes.append(outcome if len(site.outcomes) < MOST_OUTCOMES or outcome.is_raised else ANY_OBJECT)
        site.written |= record.writes.keys()
        site.kept |= record.kept
        site.writes_kept |= record.writes_kept
        raise TypeGuardFailure

    def _record_with_care(self, values: tuple[Any, ...], log: Log) -> _Record:
        """A record that also tells which arrays the script has written and kept."""
        watched = log.watched() if self.checks.watches else ()
        held, writes, read_only = self.function(*values), {}, self.checks.read_only
        for n, position in enumerate(() if self.checks.is_certain else self.arrays):
            original = values[position]
            if n not in read_only and np.asarray(held[n + 1], original.dtype).tobytes() != original.tobytes():
                writes[n] = np.array(held[n + 1], original.dtype, order="C").reshape(original.shape)
        record = self._record(held, [*writes, *self.written])
        record.writes, record.kept, record.passing = writes, set(), self.passing
        record.writes_kept = any(copy.tobytes() != before for copy, before in watched)
        # The record refers to the result, and so once more to an array that is the whole of it.
        given_back = record.outcome.given_back() * (2 if record.outcome.form is ResultKind.GIVEN_BACK else 1)
        # A traceback refers to the arguments of its frames, which says nothing of what the script has kept.
        for n in range(len(self.arrays)) if not record.outcome.is_raised else ():
            if result_types.is_shared(held, n + 1, given_back.count(n)):
                record.kept.add(n)
                if self.logs:
                    log.watch(self.site, n, held[n + 1])
        return record

    def _record(self, held: list[Any], written: Sequence[int] = ()) -> _Record:
        if type(held[0]) is Raised:
            error = held[0].error
            return _Record(error, Outcome(ResultKind.RAISED, type(error)), [boxed(error)], _NO_WRITES, _NONE_KEPT)
        leaves: list[Any] = []
        outcome = self.describe(held, leaves, written)
        return _Record(held[0], outcome, leaves, _NO_WRITES, _NONE_KEPT)


_NO_WRITES: dict[int, Any] = {}
_NONE_KEPT: set[int] = set()
_NO_RESULT = _Record(None, NOTHING, [], _NO_WRITES, _NONE_KEPT)


def _blank(type: ArrayType) -> Any:
    """What stands in the place of a part of an outcome that has not come."""
    shape = [size if isinstance(size, int) else 0 for size in type.shape]
    return boxed(None) if type.dtype == OBJECT else np.zeros(shape, type.dtype)
