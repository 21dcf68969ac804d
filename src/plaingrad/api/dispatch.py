"""The specialisation cache of one function: finds the code whose guards a call passes, or compiles it."""

from __future__ import annotations

import functools
import traceback
from collections import deque
from collections.abc import Callable, Collection
from dataclasses import dataclass
from types import CellType
from typing import Any, NamedTuple

import numpy as np

from plaingrad import backends
from plaingrad.api.errors import hide_our_frames
from plaingrad.api.reporting import Reporter
from plaingrad.backends.guard_program import MISS, Entry
from plaingrad.frontend import driver
from plaingrad.frontend.capture.guard_failures import Expectations
from plaingrad.frontend.driver import Request, Unstageable, stage_call
from plaingrad.frontend.linking import StagedProgram
from plaingrad.frontend.runtime.recording import Recording, TypeGuardFailure
from plaingrad.frontend.runtime.sites import Changes
from plaingrad.frontend.state.hints import Decision, Hint, Profile, promotion_hint
from plaingrad.ir import cursor
from plaingrad.staging import hooks
from plaingrad.staging.errors import FailedSpeculation, Refusal, Retry

MOST_SPECIALISATIONS = 64  # Past this many, the oldest is dropped.
MOST_MISSES = 4  # Another thread may change what a call reads while the call is being compiled.
_CHANGED = "the arguments or the globals of a function keep changing while it is being compiled"


class CacheInfo(NamedTuple):
    misses: int  # The number of times that the function has been compiled.
    currsize: int  # The number of compiled forms that it keeps.


@dataclass(eq=False)
class Specialisation:
    """A compiled form. Its `entry` may raise a `FailedSpeculation`, where `quick` just misses."""

    expectations: Expectations
    entry: Entry
    quick: Entry | None  # None if the call must be recorded.
    remedies: Collection[Hint] | None = None  # The hints against `Outgrown`, unless the code speculates on nothing.


class Dispatcher:
    """That of a transform, for which Python cannot stand in. With `is_fixed`, there is only one root."""

    has_sites = True

    def __init__(self, backend: str = "cpu", reporter: Reporter | None = None, *, is_fixed: bool) -> None:
        self.backend, self.reporter, self.is_fixed = backend, reporter or Reporter("warn"), is_fixed
        self.profile = Profile(must_compile=self.reporter.policy == "error")
        self.misses = 0
        self.recompilations: deque[str] = deque(maxlen=MOST_SPECIALISATIONS)  # Why, for each compile but the first.
        self.specialisations: list[Specialisation] = []  # The newest first.
        self._entries = CellType(())  # Their quick entries, where the fast calls find them.

    def fast_call(self, root: Any) -> Callable[..., Any]:
        """The quickest function that calls `root` with its own arguments."""
        after_miss = functools.partial(self.call, is_tried=self.backend == "cpu")  # Only that tries the entries.
        return backends.make_fast_call(self.backend, root, self._entries, driver.under_way, after_miss)

    def call(self, root: Any, args: tuple[Any, ...], kwargs: dict[str, Any], is_tried: bool = False) -> Any:
        if cursor.builder is not None:
            return hooks.stage(root, *args, **kwargs)
        try:
            for entry in () if is_tried else self._entries.cell_contents:
                if (result := entry(root, args, kwargs)) is not MISS:
                    return result
            with Recording() as recording:
                return self._run(root, args, kwargs, recording)
        except Exception as error:
            hide_our_frames(error)
            raise

    def _run(self, root: Any, args: tuple[Any, ...], kwargs: dict[str, Any], recording: Recording) -> Any:
        misses, candidates = 0, (known := self.specialisations)
        while True:
            failure: BaseException | None = None
            for each in candidates:
                try:
                    if (result := each.entry(root, args, kwargs)) is not MISS:
                        return result
                except FailedSpeculation as error:
                    if each.remedies is None:
                        raise
                    failure = error
                    break
            request = Request(root, args, kwargs, self.is_fixed, self.has_sites)
            if failure is None and (misses := misses + 1) > MOST_MISSES:
                return self.give_up(request, RuntimeError(_CHANGED))
            hints = _hints_against(failure, each.remedies or ()) if failure else set()
            if failure is not None and not hints and not isinstance(failure, TypeGuardFailure):
                return self.give_up(request, failure)
            if self.has_sites and any(hint.decision is Decision.CATCH for hint in hints):
                return self._run_with_handlers(each, hints, request, recording)
            with driver.compiling():
                if failure is None and self.specialisations is not known and not recording.records:
                    misses, candidates = misses - 1, (known := self.specialisations)  # Another thread has compiled.
                    continue
                reason = self.explain_miss(root, args, kwargs) if failure is None else str(failure) or _TOO_SPECIAL
                made = self._replace(each, hints, request, recording) if failure else self.compile(request)
            if made is None:
                return self.give_up(request, RuntimeError(_CHANGED))
            if self.has_sites and any(site.changes is Changes.ANYTHING for site in self.profile.staged_sites):
                recording.take_snapshot(root, args, kwargs)
            self.recompilations.extend([reason] if reason else [])
            candidates, known = [made], self.specialisations

    def _run_with_handlers(self, old: Specialisation, hints: set[Hint], request: Request, recording: Recording) -> Any:
        """Python makes the calls whose exceptions are caught. They then have no derivative, so the form is not kept."""
        hints_before, specialisations = set(self.profile.hints), self.specialisations
        try:
            with driver.compiling():
                self._replace(old, hints, request, recording)
            return self._run(request.root, request.args, request.kwargs, recording)
        finally:
            self.profile.hints = hints_before
            self._keep(specialisations)

    def cache_info(self) -> CacheInfo:
        return CacheInfo(self.misses, len(self.specialisations))

    def give_up(self, request: Request, error: BaseException) -> Any:
        """Finish a call for which there is no compiled form."""
        kind = next(base for base in type(error).__mro__ if base.__module__ == "builtins")
        raise kind(*error.args).with_traceback(error.__traceback__)

    def explain_miss(self, root: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str | None:
        """What stops a call that no compiled form fits from using the nearest one, if there is any."""
        verdicts = [each.expectations.compare(root, args, kwargs) for each in self.specialisations]
        return max(verdicts, key=lambda verdict: verdict[0])[1] if verdicts else None

    def stage(self, request: Request) -> StagedProgram:
        return stage_call(request, self.profile)

    def compile(self, request: Request) -> Specialisation | None:
        try:
            return self.link(self.stage(request))
        except Unstageable as failure:
            raise Refusal(failure.site.location.describe(f"cannot be compiled: {failure.site.reason}")) from None

    def link(self, program: StagedProgram) -> Specialisation:
        self.reporter.report(program.sites)
        self.reporter.warn_of_flat_decisions(self.profile.flat_decisions)
        with np.errstate(all="ignore"):
            expectations = program.link(backends.compile_graph(self.backend, program.graph, program.signature))
        self.misses += 1
        return self.add(expectations, program.remedies, program.is_recorded)

    def add(
        self, expectations: Expectations, remedies: Collection[Hint] | None = None, is_recorded: bool = False
    ) -> Specialisation:
        entry = backends.make_entry(self.backend, expectations.routine)
        quick = entry if remedies is None else backends.make_entry(self.backend, expectations.speculative())
        made = Specialisation(expectations, entry, None if is_recorded else quick, remedies)
        self._keep([made, *self.specialisations[: MOST_SPECIALISATIONS - 1]])
        return made

    def _keep(self, specialisations: list[Specialisation]) -> None:
        self.specialisations = specialisations
        self._entries.cell_contents = tuple(each.quick for each in specialisations if each.quick)

    def _replace(
        self, old: Specialisation, hints: set[Hint], request: Request, recording: Recording
    ) -> Specialisation | None:
        """A more general form. If there is none, later calls must not suffer for its hints."""
        stays = old.quick is not None and {hint.decision for hint in hints} == {Decision.VALUE}  # For its own values.
        before, hints = self.specialisations, hints - self.profile.hints
        self.profile.hints |= hints
        self._keep([each for each in before if stays or each is not old])
        try:
            made = self.compile(request)
        except Exception:
            if hints:
                self.profile.hints -= hints
                self._keep(before)
            raise
        recording.rewind(self.profile.staged_sites)
        return made


_TOO_SPECIAL = "a list or an array turned out, as the call ran, to need a more general form"


def _hints_against(failure: BaseException, remedies: Collection[Hint]) -> set[Hint]:
    if isinstance(failure, Retry | TypeGuardFailure):
        return {hint for hint in failure.hints if isinstance(hint, Hint)}
    places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(failure.__traceback__)]
    return set([hint for place in places if (hint := promotion_hint(*place, type(failure))) in remedies][-1:])
