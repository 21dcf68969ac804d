"""The specialisation cache of one function: finds the code whose guards a call passes, compiles it, or restarts."""

from __future__ import annotations

import functools
import traceback
import warnings
from collections import deque
from collections.abc import Callable, Collection
from dataclasses import dataclass
from types import CellType
from typing import Any, NamedTuple

import numpy as np

from plaingrad import backends
from plaingrad.api.errors import FallbackError, FallbackWarning, ZeroDerivativeWarning, hide_our_frames
from plaingrad.backends.guard_program import MISS, Entry
from plaingrad.frontend import driver
from plaingrad.frontend.capture.guard_failures import Expectations
from plaingrad.frontend.driver import Request, StagedProgram, Unstageable, stage_call
from plaingrad.frontend.runtime import sites
from plaingrad.frontend.runtime.sites import ReplayMismatch, Site, TypeGuardFailure
from plaingrad.frontend.state.hints import Hint, Profile, promotion_hint
from plaingrad.ir import cursor
from plaingrad.staging import hooks
from plaingrad.staging.errors import Outgrown, Retry

MOST_SPECIALISATIONS = 64  # Past this many, the oldest is dropped.
MOST_ATTEMPTS = 4  # Another thread may change what a call reads while the call is being compiled.
MOST_RESTARTS = 256  # A call starts again for each type of result that a part in Python gives for the first time.
_CHANGED = "the arguments or the globals of a function keep changing while it is being compiled"
_FLAT = (
    "an input reaches the result only through this comparison, so its derivative is zero. If the result is a root "
    "or a minimum, give it a rule with pg.custom_jvp. If zero is meant, pass the input through pg.stop_gradient."
)


class CacheInfo(NamedTuple):
    misses: int  # The number of times that the function has been compiled.
    currsize: int  # The number of compiled forms that it keeps.


@dataclass(frozen=True)
class Options:
    fallback: str = "warn"
    backend: str = "cpu"


@dataclass(eq=False)
class Specialisation:
    """A compiled form. `entry` is `bare`, with what it takes to start a call again if the code may ask for that.

    That takes Python's time. So a form with no effects is first tried by `quick`, which misses on any exception.
    """

    expectations: Expectations
    bare: Entry
    entry: Entry
    quick: Entry
    remedies: Collection[Hint]


class Dispatcher:
    """`plain`, if there is one, does the same as the root in Python. With `is_fixed`, there is only one root."""

    def __init__(self, options: Options, *, is_fixed: bool, plain: Callable[..., Any] | None = None) -> None:
        self.options, self.is_fixed, self.plain = options, is_fixed, plain
        self.profile = Profile()
        self.misses = 0
        self._flat_lines: set[tuple[str, int]] = set()  # Those that have had their warning.
        self.fallbacks: dict[tuple[str, int], Site] = {}
        self.recompilations: deque[str] = deque(maxlen=MOST_SPECIALISATIONS)  # Why, for each compile but the first.
        self._specialisations: list[Specialisation] = []  # The newest first.
        self._entries = CellType(())  # Theirs, where the fast calls find them.

    @property
    def entries(self) -> tuple[Entry, ...]:
        return self._entries.cell_contents  # type: ignore[no-any-return]

    def fast_call(self, root: Any) -> Callable[..., Any]:
        """The quickest function that calls `root` with its own arguments."""
        after_miss = functools.partial(self.call, is_tried=True)
        return backends.make_fast_call(self.options.backend, root, self._entries, driver.under_way, after_miss)

    def call(self, root: Any, args: tuple[Any, ...], kwargs: dict[str, Any], is_tried: bool = False) -> Any:
        if cursor.builder is not None:
            return hooks.stage(root, *args, **kwargs)
        try:
            return self._run(root, args, kwargs, is_tried)
        except Exception as error:
            hide_our_frames(error)
            raise

    def _run(self, root: Any, args: tuple[Any, ...], kwargs: dict[str, Any], is_tried: bool) -> Any:
        for entry in () if is_tried else self.entries:
            if (result := entry(root, args, kwargs)) is not MISS:
                return result
        attempts = 0
        while True:
            for each in (known := self._specialisations):
                if (result := each.entry(root, args, kwargs)) is not MISS:
                    return result
            if attempts == MOST_ATTEMPTS:
                raise RuntimeError(_CHANGED)
            with driver.compiling():
                if self._specialisations is known:  # Otherwise another thread may have compiled just what is needed.
                    attempts += 1
                    self._compile(Request(root, args, kwargs, self.is_fixed), self.explain_miss(root, args, kwargs))

    def explain_miss(self, root: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str | None:
        """What stops a call that no compiled form fits from using the nearest one, if there is any."""
        verdicts = [each.expectations.compare(root, args, kwargs) for each in self._specialisations]
        return max(verdicts, key=lambda verdict: verdict[0])[1] if verdicts else None

    def stage(self, request: Request) -> StagedProgram:
        return stage_call(request, self.profile)

    def _compile(self, request: Request, reason: str | None) -> tuple[Specialisation, list[Site]]:
        backend, may_restart, remedies = self.options.backend, False, frozenset[Hint]()
        try:
            program = self.stage(request)
        except Unstageable as failure:
            site = Site(failure.cause.location, str(failure.cause), None)
            if self.plain is None:
                raise FallbackError(site.location.describe(f"cannot be compiled: {site.reason}")) from None
            self._report(found := [site])
            expectations = failure.link(self.plain)
        else:
            self._report(found := program.sites)
            self._warn_of_flat_decisions()
            with np.errstate(all="ignore"):
                expectations = program.link(backends.compile_graph(backend, program.graph, program.signature))
            may_restart, remedies = program.may_restart, program.remedies
        bare = backends.make_entry(backend, expectations.routine)
        made = Specialisation(expectations, bare, bare, bare, remedies)
        if may_restart:
            made.entry = made.quick = self._restartable(bare, remedies)
        if may_restart and expectations.repeatable:
            made.quick = backends.make_entry(backend, expectations.tentative())
        self.misses += 1
        self.recompilations.extend([reason] if reason else [])
        self._keep([made, *self._specialisations[: MOST_SPECIALISATIONS - 1]])
        return made, found

    def _keep(self, specialisations: list[Specialisation]) -> None:
        self._specialisations = specialisations
        self._entries.cell_contents = tuple(each.quick for each in specialisations)

    def _warn_of_flat_decisions(self) -> None:
        for location in self.profile.flat_decisions:
            if (line := (location.file, location.line)) not in self._flat_lines:
                self._flat_lines.add(line)
                warnings.warn_explicit(_FLAT, ZeroDerivativeWarning, *line)

    def _report(self, found: list[Site]) -> None:
        for site in found:
            if site.reason is not None and self.options.fallback == "error":
                raise FallbackError(str(site))
            if site.reason is not None and self.fallbacks.setdefault((site.file, site.line), site) is site:
                if self.options.fallback == "warn" and not site.reported:
                    site.reported = True
                    message = str(site).partition("\n")[0]  # Python itself shows the source line under a warning.
                    warnings.warn_explicit(message, FallbackWarning, site.file, site.line)

    def _restartable(self, first: Entry, first_remedies: Collection[Hint]) -> Entry:
        """An entry for code that may learn, part of the way through a call, that it must be compiled again."""

        def entry(root: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            outer, log = sites.running.log, sites.Log()
            sites.running.log, bare, remedies = log, first, first_remedies
            try:
                for _ in range(MOST_RESTARTS):
                    try:
                        result = bare(root, args, kwargs)
                    except (TypeGuardFailure, Retry, Outgrown) as lesson:
                        reason, hints = _lesson_of(lesson, remedies)
                    except ReplayMismatch:
                        _refuse_to_repeat(log.clear())
                        continue
                    else:
                        if result is MISS and bare is not first:
                            raise RuntimeError(_CHANGED)
                        return result
                    made = self._replace(bare, Request(root, args, kwargs, self.is_fixed), reason, hints, log)
                    bare, remedies = made.bare, made.remedies
                raise FallbackError(f"one call has been compiled {MOST_RESTARTS} times, most lately because {reason}")
            except Exception as error:
                hide_our_frames(error)
                raise
            finally:
                sites.running.log = outer

        return entry

    def _replace(self, old: Entry, request: Request, reason: str, hints: set[Hint], log: sites.Log) -> Specialisation:
        """The form with which a call starts again. If there is none, later calls must not suffer for its hints."""
        with driver.compiling():
            before, hints = self._specialisations, hints - self.profile.hints
            self.profile.hints |= hints
            self._keep([each for each in before if each.bare is not old])
            try:
                made, found = self._compile(request, reason)
            except Exception:
                if hints:
                    self.profile.hints -= hints
                    self._keep(before)
                raise
        _refuse_to_repeat(log.drop(found))
        log.rewind(found)
        return made


def _lesson_of(stop: BaseException, remedies: Collection[Hint]) -> tuple[str, set[Hint]]:
    """What has stopped a call, and the hints against it. The `remedies` are those for `Outgrown`."""
    if isinstance(stop, Retry):
        hints = {hint for hint in stop.hints if isinstance(hint, Hint)}
        return "a list or an array turned out, as the call ran, to need a more general form", hints
    if not isinstance(stop, Outgrown):
        return "a part that runs in Python gave a type of result that it had not given before", set()
    places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(stop.__traceback__)]
    if not (found := [hint for place in places if (hint := promotion_hint(*place, type(stop))) in remedies]):
        raise stop
    return str(stop), {found[-1]}


def _refuse_to_repeat(site: Site | None) -> None:
    if site is not None:
        problem = "this has run, and what it returned means that a larger part of the function must run in Python"
        remedy = "The function is now compiled that way, and later calls will work."
        raise FallbackError(site.location.describe(f"{problem}, which would run it again", remedy)) from None
