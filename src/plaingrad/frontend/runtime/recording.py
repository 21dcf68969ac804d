"""The tape of what Python has returned to a transformed function during one call.

Python cannot take over in the middle of a derivative. So when a site gives a type that the code was not compiled for,
the derivative is compiled again and evaluated from the tape, and no effect happens twice.
"""

from __future__ import annotations

import threading
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from plaingrad.frontend.runtime.contention import Claim
from plaingrad.frontend.runtime.outer_state import KeptArrays, OuterState, Snapshot, Watch
from plaingrad.frontend.runtime.reachable_state import ReachableState
from plaingrad.frontend.runtime.result_types import Holder, Outcome, ResultKind
from plaingrad.frontend.runtime.sites import Changes, Site
from plaingrad.staging.errors import FailedSpeculation, Refusal

MOST_REWINDS = 256


class TypeGuardFailure(FailedSpeculation):
    """A site has learnt something that the running code does not allow for."""

    def __init__(self, hints: frozenset[Hashable] = frozenset()) -> None:
        super().__init__("a part that runs in Python did something that it had not done before")
        self.hints = hints


@dataclass(slots=True)
class Record:
    result: Any
    outcome: Outcome
    leaves: list[Any]
    writes: dict[int, Any] = field(default_factory=dict)
    kept: set[int] = field(default_factory=set)
    returned: set[int] = field(default_factory=set)  # The arrays that the result is, or is a view of.
    bases: Sequence[weakref.ref[Any]] = ()
    writes_kept: bool = False
    changes: Sequence[Snapshot] = ()  # Those to the outer state, until the record has been replayed.
    targets: dict[int, Any] = field(default_factory=dict)  # The caller's own arrays among those that it has written.
    stores: Sequence[tuple[Any, Any]] = ()  # Arrays and their new contents, until the record has been replayed.

    def without_arrays(self) -> Record | None:
        """The record for a site that gets the same arrays as objects, if they were all the caller's own."""
        refers = self.outcome.has(ResultKind.GIVEN_BACK) or self.outcome.is_held_by(Holder.ARGUMENT)
        if refers or self.kept or self.returned or self.writes.keys() != self.targets.keys():
            return None
        stores = [(array, self.writes[n]) for n, array in self.targets.items()]
        return replace(self, writes={}, targets={}, bases=(), stores=stores)


class Recording:
    """Inside `with`, it is `running.recording`."""

    def __init__(self) -> None:
        self.records: defaultdict[Site, list[Any]] = defaultdict(list)
        self.pending: dict[Site, deque[Any]] = {}
        self.outer_state = OuterState((), ())
        self.initial_state: ReachableState | None = None  # It is taken when the call first compiles.
        self._before_snapshot: list[Site] = []
        self._unobserved: set[Site] = set()  # Those that may have changed, unnoticed, what was only read later.
        self._floats: frozenset[str] = frozenset()
        self.kept, self._claim = KeptArrays(), Claim()
        self.intrusions: list[Snapshot] = []  # Python's last writes to state that compiled code only reads.
        self.undone: list[Snapshot] = []  # Python's last writes, taken back until the new code has come as far.
        self.has_raised = False  # Whether a site has raised, and left the outer state as the caller must find it.
        self.settings: dict[Hashable, Any] = {}  # As they were first read, before any site could change them.
        self.entered: list[Any] = []  # The context managers that sites have entered and not yet left.
        self._rewinds = 0

    def __enter__(self) -> Recording:
        self._outer, running.recording = running.recording, self
        return self

    def __exit__(self, *exception: object) -> None:
        running.recording = self._outer
        self.redo()
        self._claim.release()
        while self.entered and exception[0] is not None:  # A refusal in mid-call must not leave a lock held.
            self.entered.pop().__exit__(*exception)

    def take_snapshot(self, *roots: Any) -> None:
        if self.initial_state is None:
            self.initial_state, self._before_snapshot = ReachableState(*roots), list(self.records)

    def watch(self, watches: Sequence[Watch], floats: frozenset[str], *objects: Any) -> None:
        """Begin to evaluate code that has taken in this state. `floats` are the paths of its inexact inputs."""
        initial, known = self.initial_state, self.outer_state.hints
        verdicts = [(w.hint, initial and initial.has_changed(thing, w.key)) for w, thing in zip(watches, objects)]
        if changed := frozenset(hint for hint, verdict in verdicts if verdict):
            raise TypeGuardFailure(changed)
        if not floats <= self._floats:
            is_covered = all(verdict is not None or hint in known for hint, verdict in verdicts)
            self._unobserved.update(self._before_snapshot if is_covered else self.records)
        self.outer_state, self._floats = OuterState(watches, objects), floats
        if changed := self.outer_state.overlapping(self.undone):
            raise TypeGuardFailure(changed)
        for site in (site for site in self._unobserved if site.is_exposed and site.changes is Changes.ANYTHING):
            problem = "this has seen a differentiated value, and may have stored it in state that is now first read"
            raise Refusal(
                site.location.describe(problem, "That state is watched from now on, and later calls will work.")
            )

    def claim(self, hints: set[Any]) -> None:
        """Before the first site runs. `hints` may have grown since the code was compiled, on another thread too."""
        self._claim.make(self.outer_state.written)
        self._claim.contested |= {each.watch.hint for each in self.outer_state.written} & hints
        self._require_uncontested()

    def _require_uncontested(self) -> None:
        hints, self._claim.contested = self._claim.contested & self.outer_state.hints, frozenset()
        if hints:
            raise TypeGuardFailure(hints)

    def audit(self, arrays: Iterable[Any]) -> None:
        """If Python has written to one of these kept arrays unnoticed, any site that could have is taken to do so."""
        if self.kept.have_changed(arrays) and (sites := [s for s in self.records if s.reaches_kept > s.writes_kept]):
            for site in sites:
                site.writes_kept = True
            raise TypeGuardFailure

    def require_unchanged(self) -> None:
        """Before writes are stored. What another thread has changed since the last site is left to Python."""
        self._require_uncontested()
        if hints := self.outer_state.overwritten():
            raise TypeGuardFailure(hints)

    def redo(self) -> None:
        while self.undone:
            self.undone.pop().restore()

    def rewind(self, staged: Sequence[Site]) -> None:
        """Prepare for the code that has these sites. What it has merged into a larger site must be run again."""
        # What has changed again during the compilation is another thread's, and must never be taken back.
        quiet, self.intrusions = [change for change in self.intrusions if not change.is_stale()], []
        for change in quiet:
            change.take_back()
        self.undone[:0] = quiet
        for site in staged:
            self._inherit(site)
        fresh = [site for site in staged if site not in self.records]
        merged = [old for old in self.records if old not in staged and any(new.contains(old) for new in staged)]
        merged += [old for old in self.records if old.repeatable and any(new.may_run(old) for new in fresh)]
        if merged:
            writers = [site for site in self.records if site.changes is Changes.ANYTHING]
            for obstacle in (site for site in (*merged, *writers) if not site.repeatable):
                raise _repetition(obstacle)
            self.records = defaultdict(list, {site: all for site, all in self.records.items() if not site.repeatable})
        self.pending, self._rewinds = (
            {site: deque(records) for site, records in self.records.items()},
            self._rewinds + 1,
        )
        if self._rewinds > MOST_REWINDS:
            raise Refusal(f"what Python returns has changed its type {MOST_REWINDS} times in one call")

    def _inherit(self, site: Site) -> None:
        """Give the site the records of one in its place, whose arrays have since been left to Python."""
        if site.predecessor and site.predecessor in self.records and site not in self.records and not site.sharing:
            old = self.records[site.predecessor]
            new = [each.without_arrays() if type(each) is Record else each for each in old]
            if all(a is not None or b is None for a, b in zip(new, old)):
                self.records[site] = new
                del self.records[site.predecessor]

    def replayed(self, site: Site) -> Any:
        """What the site gave at this point before, or None."""
        if (records := self.pending.get(site)) is None:
            for other in (other for other in self.pending if not other.repeatable and site.may_run(other)):
                raise _repetition(other)
            return None
        if len(records) == 1:
            del self.pending[site]
        return records.popleft()


def _repetition(site: Site) -> Refusal:
    problem = "this has run, and what it returned means that a larger part of a transformed function must run in Python"
    remedy = "That would run it again. The function is now compiled that way, and later calls will work."
    return Refusal(site.location.describe(problem, remedy))


class _Running(threading.local):
    recording = Recording()


running = _Running()


def noting_contexts(run: Callable[..., Any], *, enters: bool) -> Callable[..., Any]:
    """The function of a site that enters or leaves the context manager which is its first value."""

    def call(manager: Any, *values: Any) -> Any:
        entered = running.recording.entered
        if not enters and entered and entered[-1] is manager.item():
            entered.pop()
        result = run(manager, *values)
        if enters and running.recording is not _Running.recording:
            entered.append(manager.item())
        return result

    return call


def as_first_read(function: Callable[..., Any], /, *args: Any) -> Any:
    """A call that starts again must find a setting as it was, whatever its sites have done since."""
    if (recording := running.recording) is _Running.recording:
        return function(*args)
    key = function, *(arg if type(arg) in (str, int) else id(arg) for arg in args)
    if key not in recording.settings or not recording.records:
        recording.settings[key] = function(*args), args
    return recording.settings[key][0]


def backed(backing: Any, contents: Any) -> Any:
    """The array that Python already has for a cell, brought up to date, or else the new one that holds its contents."""
    if backing is None:
        return contents
    (recording := running.recording).audit([backing])
    if backing.tobytes() != contents.tobytes():
        backing[...] = contents
    recording.kept.update(backing)
    return backing
