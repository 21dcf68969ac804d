"""Applies the `fallback` policy: tells the user, once for each line, what runs in Python."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable

from plaingrad.api.errors import FallbackWarning, ZeroDerivativeWarning
from plaingrad.frontend.control.foreign_calls import NOT_FROM_SOURCE
from plaingrad.frontend.runtime.sites import Site
from plaingrad.ir import Location
from plaingrad.ir.location import is_installed
from plaingrad.staging.errors import FallbackError

_FLAT = (
    "an input reaches the result only through this comparison, so its derivative is zero. If the result is a root "
    "or a minimum, give it a rule with pg.custom_jvp. If zero is meant, pass the input through pg.stop_gradient."
)
_REMEDY = 'Write it in another way, or let Python run it with fallback="allow".'
_IN_A_PACKAGE = (
    'pg.explain lists all that stops this call. Python will run it with fallback="allow", and pg.custom_vjp can give '
    "it a derivative."
)


def _is_in_a_package(site: Site) -> bool:
    return is_installed(site.file) or NOT_FROM_SOURCE in str(site.reason)


class Reporter:
    def __init__(self, policy: str) -> None:
        self.policy = policy
        self.fallbacks: dict[tuple[str, int], Site] = {}
        self.functions: set[tuple[str, str]] = set()  # Those in which Python is needed, if only to print.
        self._warned: set[tuple[str, int]] = set()  # Of a flat comparison, or of a fault.

    def report(self, found: Iterable[Site]) -> None:
        for site in found:
            self.functions.update((at.file, at.function) for at in site.location.chain())
            if site.reason is not None and self.policy == "error":
                raise FallbackError(f"{site}\n{_IN_A_PACKAGE if _is_in_a_package(site) else _REMEDY}")
            if site.reason is not None and (site.file, site.line) not in self.fallbacks:
                self.fallbacks[site.file, site.line] = site
                if self.policy == "warn":
                    message = str(site).partition("\n")[0]  # Python itself shows the source line under a warning.
                    warnings.warn_explicit(message, FallbackWarning, site.file, site.line)

    def warn_of_flat_decisions(self, locations: Iterable[Location]) -> None:
        for location in locations:
            self._warn_once(_FLAT, ZeroDerivativeWarning, location)

    def report_fault(self, error: Exception, location: Location) -> None:
        """The compiler itself has failed, before any effect. The tests, which verify each graph, want the error."""
        if self.policy == "error" or os.environ.get("PLAINGRAD_VERIFY"):
            raise error
        problem = f"this runs in Python, since plaingrad failed to compile it ({type(error).__name__}: {error})"
        self._warn_once(f'{problem}. Please report that, with what fallback="error" shows.', FallbackWarning, location)

    def _warn_once(self, message: str, category: type[Warning], location: Location) -> None:
        if (line := (location.file, location.line)) not in self._warned:
            self._warned.add(line)
            warnings.warn_explicit(message, category, *line)
