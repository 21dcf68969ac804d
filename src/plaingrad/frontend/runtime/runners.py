"""Runs a site for a transformed function: calls Python, guards what it did, and puts that on the call's tape."""

from __future__ import annotations

import sys
import traceback
import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from plaingrad.backends.vm import boxed
from plaingrad.frontend.runtime import outer_state, result_types
from plaingrad.frontend.runtime.outer_state import Snapshot
from plaingrad.frontend.runtime.recording import Record, Recording, TypeGuardFailure, running
from plaingrad.frontend.runtime.result_types import ANY_OBJECT, INT64, Holder, Outcome, ResultKind, describe_any
from plaingrad.frontend.runtime.sites import Site
from plaingrad.ir import INDEX, OBJECT, ArrayType
from plaingrad.staging.errors import Refusal

MOST_OUTCOMES = 8  # Past this many, any further type is just an object.
WATCHED = 4  # The kept arrays that are compared at each site. To compare all would take quadratic time.


class Raised(NamedTuple):
    """What a script gives in place of its result, if compiled code may catch its exception."""

    error: BaseException


@dataclass(frozen=True)
class CallbackChecks:
    """What a runner must look out for. One that `is_certain` can raise no `TypeGuardFailure`."""

    is_certain: bool
    read_only: frozenset[int]  # The arrays whose copies Python cannot write.
    writes_kept: bool  # Whether the code after it allows for writes to the arrays that Python has kept.
    watches_arrays: bool  # Whether it may write to arrays from outside.
    publish: Callable[..., Any] | None  # It stores the pending writes, unless the script cannot reach the outer state.
    shared: frozenset[int]  # The arrays of which it gets no copies, but the caller's own.
    backed: Sequence[int]  # Those whose whole memory in Python is among its results.
    as_object: Hashable  # The hint under which its result stays an object.


class Runner:
    """Runs one node's script. `function` takes its values, and then the `arrays` as `hand_over` has made them.

    `types` are those of the parts of each outcome. If the call needs no tape, `records` is turned off.
    """

    def __init__(
        self,
        site: Site,
        hand_over: Callable[..., tuple[list[Any], list[Any]]],
        function: Callable[..., Any],
        arrays: list[int],
        describe: result_types.Describe,
        types: list[list[ArrayType]],
        checks: CallbackChecks,
    ) -> None:
        self.site, self.hand_over, self.function, self.arrays = site, hand_over, function, arrays
        self.describe, self.checks, self.records = describe, checks, True
        self.outcomes = tuple(site.outcomes)
        self.written = sorted(site.written.intersection(range(len(self.arrays))) - checks.read_only)
        self.kept, self.writes_kept = frozenset(site.kept), site.writes_kept
        blanks = [tuple(map(_blank, parts)) for parts in types]
        self._padding = {
            outcome: ((INDEX.type(n), *chain(*blanks[:n])), tuple(chain(*blanks[n + 1 :])))
            for n, outcome in enumerate(self.outcomes)
        }
        # The padding of the results that need no description, by their class.
        numbers = [outcome for outcome in self.outcomes if outcome.form in (ResultKind.PYTHON, ResultKind.SCALAR)]
        self._simple = {} if self.written else {outcome.detail: self._padding[outcome] for outcome in numbers}
        if describe is not describe_any and np.float64 in self._simple:  # A declared float64 may come as either.
            self._simple[float] = self._simple[np.float64]
        self._watches_kept = site.reaches_kept and not checks.writes_kept
        is_careful = checks.publish or checks.backed or site.reaches_kept or (self.arrays and not checks.is_certain)
        self._is_direct = not is_careful and not self.kept
        self._lent = {outcome for outcome in self.outcomes if outcome.is_held_by(Holder.PYTHON)}

    def __call__(self, *values: Any) -> tuple[Any, ...]:
        recording = running.recording
        if recording.pending and (record := recording.replayed(self.site)) is not None:
            record = record if type(record) is Record else self._record([record])
            for array, contents in record.stores:
                array[...] = contents
            record.stores = ()
            if record.changes:
                record.changes = ()
                recording.redo()
            return self._deliver(record, values)
        if not self._is_direct:
            record = self._record_with_care(values, recording)
        elif (padding := self._simple.get(kind := type((held := self._run(values))[0]))) and (
            kind is not int or held[0] in INT64
        ):
            if self.records:
                recording.records[self.site].append(held[0])
            return *padding[0], held[0], *padding[1]
        else:
            record = self._record(held)
        if self.records:
            recording.records[self.site].append(record)
        return self._deliver(record, values)

    def _run(self, values: tuple[Any, ...]) -> list[Any]:
        arrays = self.hand_over(*values)[0] if self.arrays else ()
        return [self.function(*values, *arrays), *arrays]

    def _deliver(self, record: Record, values: tuple[Any, ...]) -> tuple[Any, ...]:
        outcome, leaves = record.outcome, record.leaves
        if outcome not in self._padding and not outcome.is_raised:
            if self.describe is result_types.describe_object:  # The record may be older than the hint that made it so.
                outcome, leaves = Outcome(ResultKind.OBJECT, type(record.result)), [boxed(record.result)]
            if outcome not in self._padding and ANY_OBJECT in self._padding:
                outcome, leaves = ANY_OBJECT, [boxed(record.result)]
        if record.returned and outcome.has(ResultKind.OBJECT):
            record.kept = record.kept | record.returned
        if outcome not in self._padding or (not self._is_direct and self._does_more(record)):
            self._learn(outcome, record)
        if outcome in self._lent:
            arrays = (leaf.item() for leaf in leaves if isinstance(leaf, np.ndarray) and leaf.dtype == OBJECT)
            if any(running.recording.outer_state.overlaps_written(x) for x in arrays if isinstance(x, np.ndarray)):
                raise TypeGuardFailure(frozenset([self.checks.as_object]))  # A copy would miss the later writes.
        before, after = self._padding[outcome]
        written = [record.writes.get(n, values[self.arrays[n]]) for n in self.written]
        bases = [boxed(record.bases[n]() if n < len(record.bases) else None) for n in self.checks.backed]
        return *before, *leaves, *after, *written, *bases

    def _does_more(self, record: Record) -> bool:
        if not self.checks.read_only.isdisjoint(record.writes):  # The record is older than the profile of that.
            raise ValueError("assignment destination is read-only")
        is_known = record.writes.keys() <= set(self.written) and record.kept <= self.kept and not record.changes
        return not is_known or record.writes_kept > self.writes_kept

    def _learn(self, outcome: Outcome, record: Record) -> None:
        site = self.site
        if outcome not in site.outcomes:
            site.outcomes.append(outcome if len(site.outcomes) < MOST_OUTCOMES or outcome.is_raised else ANY_OBJECT)
        site.written |= record.writes.keys()
        site.kept |= record.kept
        site.writes_kept |= record.writes_kept
        raise TypeGuardFailure(frozenset(change.watch.hint for change in record.changes))

    def _record_with_care(self, values: tuple[Any, ...], recording: Recording) -> Record:
        """A record that also tells what the script has written and kept."""
        checks = self.checks
        if checks.writes_kept:  # Compiled code will never again read those kept so far.
            recording.audit(recording.kept.latest())
            recording.kept = outer_state.KeptArrays()
        arrays, bases = self.hand_over(*values)
        forms, owners = [(a.shape, a.dtype) for a in arrays], list(map(result_types.owners_of, arrays))
        held, before = [None, *arrays], _count_references(owners)
        changes = self._run_on_state(values, held, recording)
        if forms != [(a.shape, a.dtype) for a in arrays] or any(change.is_reshaped for change in changes):
            problem = "this changes the shape or the dtype of an array that a transformed function uses"
            raise Refusal(self.site.location.describe(problem, "Have it make a view, with reshape or view."))
        writes = {} if checks.is_certain else self._writes(values, held, changes)
        changes = self._take_back(changes, held, recording) if checks.publish else []
        if type(held[0]) is Raised:  # Its frames refer to their arguments.
            traceback.clear_frames(held[0].error.__traceback__)
        gained = [new - old for new, old in zip(_count_references(owners), before)]
        returned = [result_types.references_from(held, 0, each) for each in owners]
        record = self._record(held, [*writes, *self.written])
        record.writes, record.changes, record.bases = writes, changes, list(map(weakref.ref, bases))
        record.targets = {n: arrays[n] for n in checks.shared & writes.keys()}
        for n in set(range(len(arrays))) - checks.shared:
            record.kept |= {n} if gained[n] > returned[n] else set()
            record.returned |= {n} if returned[n] else set()
            recording.kept.add(bases[n]) if gained[n] > 0 else recording.kept.update(bases[n])
        record.writes_kept = self._watches_kept and recording.kept.have_changed(recording.kept.latest(WATCHED))
        return record

    def _run_on_state(self, values: tuple[Any, ...], held: list[Any], recording: Recording) -> Sequence[Snapshot]:
        """Put the script's result in `held`, and return its changes to the outer state."""
        if (publish := self.checks.publish) is not None:
            recording.require_unchanged()
            publish(values, held[1:])
        seen = recording.outer_state.observe(self.checks.watches_arrays) if publish else []
        try:
            held[0] = self.function(*values, *held[1:])
        except BaseException:
            recording.has_raised = publish is not None
            raise
        return outer_state.changes_since(seen)

    def _writes(self, values: tuple[Any, ...], held: list[Any], changes: Sequence[Snapshot]) -> dict[int, Any]:
        """The new contents of the arrays that the script was given. The graph may be reading a shared one in place."""
        writes = {}
        for n, (old, new) in enumerate(zip((values[position] for position in self.arrays), held[1:])):
            if n in self.checks.read_only:
                continue
            if n in self.checks.shared:
                is_written = any(change.changed_elements_in([new]).any() for change in changes)
            else:
                is_written = np.asarray(new, old.dtype).tobytes() != old.tobytes()
            if is_written:
                writes[n] = np.array(new, old.dtype, order="C").reshape(old.shape)
        return writes

    def _take_back(self, changes: Sequence[Snapshot], held: list[Any], recording: Recording) -> Sequence[Snapshot]:
        """Restore the outer state. Returns what the script had changed of it, but for the arrays that it was given."""
        given = [held[n + 1] for n in self.checks.shared]
        others = [change for change in changes if not change.changed_elements_in(given).all()]
        recording.intrusions = [change for change in others if not change.watch.is_written and not given]
        recording.undone[:0] = [change for change in others if change not in recording.intrusions]
        recording.outer_state.restore([change for change in changes if change not in recording.intrusions])
        return others

    def _record(self, held: list[Any], written: Sequence[int] = ()) -> Record:
        if type(held[0]) is Raised:
            return Record(error := held[0].error, Outcome(ResultKind.RAISED, type(error)), [boxed(error)])
        leaves: list[Any] = []
        outcome = self.describe(held, leaves, written)
        return Record(held[0], outcome, leaves)


def _count_references(owners: list[list[Any]]) -> list[int]:
    return [sum(map(sys.getrefcount, each)) for each in owners]


def types_met(site: Site) -> list[Outcome]:
    """Those of the site's outcomes that this call has needed."""
    records = running.recording.records.get(site, ())
    found = {each.outcome if type(each) is Record else describe_any([each], [], ()) for each in records}
    return [each for each in site.outcomes if each in found] if found <= set(site.outcomes) else site.outcomes


def _blank(type: ArrayType) -> Any:
    """What stands in the place of a part of an outcome that has not come."""
    shape = [size if isinstance(size, int) else 0 for size in type.shape]
    return boxed(None) if type.dtype == OBJECT else np.zeros(shape, type.dtype)
