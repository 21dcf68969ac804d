"""The compiled forms of one function: finds the one that fits a call, or makes it."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from plaingrad.api.errors import FallbackError, FallbackWarning
from plaingrad.backends import compile_graph
from plaingrad.frontend import sites
from plaingrad.frontend.guards import MISS
from plaingrad.frontend.rows import Retry
from plaingrad.frontend.session import Hint, Knowledge
from plaingrad.frontend.sites import Site, Surprise
from plaingrad.frontend.staging import Program, Request, Unstageable, stage_call
from plaingrad.primitives.errors import NegativeExponent, float_powers

MOST_SPECIALISATIONS = 64  # Past this many, the oldest is dropped.

Entry = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]

# Staging raises the recursion limit and fills tables that all functions share.
_staging = threading.RLock()


class CacheInfo(NamedTuple):
    misses: int  # The number of times that the function has been compiled.
    currsize: int  # The number of compiled forms that it keeps.


@dataclass(frozen=True)
class Options:
    fallback: str = "warn"
    backend: str = "cpu"


class Dispatcher:
    """`plain`, if there is one, does the same as the root in Python. With `is_fixed`, there is only one root."""

    def __init__(self, options: Options, *, is_fixed: bool, plain: Callable[..., Any] | None = None) -> None:
        self.options, self.is_fixed, self.plain = options, is_fixed, plain
        self.knowledge = Knowledge()
        self.entries: tuple[Entry, ...] = ()
        self.misses = 0
        self.fallbacks: dict[tuple[str, int], Site] = {}
        self._float_powers = False

    def call(self, root: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        for entry in self.entries:
            if (result := entry(root, args, kwargs)) is not MISS:
                return result
        return self._run(self._compile(Request(root, args, kwargs, self.is_fixed))[0], root, args, kwargs)

    def _run(self, entry: Entry, root: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = entry(root, args, kwargs)
        if result is MISS:
            raise RuntimeError("the arguments or the globals of a function changed while it was being compiled")
        return result

    def stage(self, request: Request) -> Program:
        with _staging:
            token = float_powers.set(self._float_powers)
            try:
                return stage_call(request, self.knowledge)
            finally:
                float_powers.reset(token)

    def _compile(self, request: Request, log: sites.Log | None = None) -> tuple[Entry, Entry]:
        """A new entry, and the same for a call that is being started again."""
        try:
            program = self.stage(request)
        except Unstageable as failure:
            site = Site(failure.cause.location, str(failure.cause), None)
            if self.plain is None:
                raise FallbackError(site.location.describe(f"cannot be compiled: {site.reason}")) from None
            found = [site]
            entry = bare = failure.guards.define(
                [f"return {failure.guards.namespace.name(self.plain)}(*args, **kwargs)"]
            )
            self._report(found)
        else:
            self._report(found := program.sites)
            entry = bare = program.link(compile_graph(self.options.backend, program.graph, program.signature))
            if program.may_restart:
                entry = self._restartable(bare)
        self.misses += 1
        self.entries = (entry, *self.entries[: MOST_SPECIALISATIONS - 1])
        if log is not None and (done := [site for site in log.records if site not in found]):
            raise FallbackError(
                done[0].location.describe(
                    "this has run, and what it returned means that a larger part of the function must run in Python, "
                    "which would run it again",
                    "The function is now compiled that way, and later calls will work.",
                )
            )
        return entry, bare

    def _report(self, found: list[Site]) -> None:
        for site in found:
            if site.reason is not None and self.options.fallback == "error":
                raise FallbackError(str(site))
            if site.reason is not None and self.fallbacks.setdefault((site.file, site.line), site) is site:
                if self.options.fallback == "warn" and not site.reported:
                    site.reported = True
                    warnings.warn_explicit(str(site), FallbackWarning, site.file, site.line)

    def _restartable(self, first: Entry) -> Entry:
        """An entry for code that may learn, part of the way through a call, that it must be compiled again."""

        def entry(root: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            outer, log = sites.running.log, sites.Log()
            sites.running.log = log
            current: Entry = entry
            bare = first
            try:
                while True:
                    try:
                        return bare(root, args, kwargs) if bare is first else self._run(bare, root, args, kwargs)
                    except Surprise:
                        pass
                    except Retry as retry:
                        self.knowledge.hints |= {hint for hint in retry.hints if isinstance(hint, Hint)}
                    except NegativeExponent:
                        self._float_powers = True
                    self.entries = tuple(other for other in self.entries if other is not current)
                    log.rewind()
                    current, bare = self._compile(Request(root, args, kwargs, self.is_fixed), log)
            finally:
                sites.running.log = outer

        return entry
