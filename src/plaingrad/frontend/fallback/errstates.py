"""NumPy's handling of floating-point errors, where the program or its caller asks for more than a warning.

Compiled code sets no reliable flags. So each operation that may have set one is tested by its result, and NumPy then
repeats just that operation, which raises, calls or logs as it would have:

    before:  y = log(x)
    after:   y = log(x);  if any(~isfinite(y)): py_execute("np.log(x)")

The caller's modes are under a guard, so code for the default ones has no such tests.
"""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import functools
import inspect
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np
from numpy._core.umath import _extobj_contextvar

from plaingrad.backends.guard_program import ContextLookup
from plaingrad.frontend.capture.captures import captured
from plaingrad.frontend.state.session import resolve, session

Modes = tuple[tuple[str, str], ...]  # Kinds of error, each with its mode.
Filter = tuple[Callable[..., Any], tuple[Any, ...], tuple[tuple[str, Any], ...]]  # A call that adds a filter.

_MOST_STATES = 64


@functools.cache
def _table(quiet: tuple[str, ...]) -> dict[Any, Modes]:
    """By the object that holds NumPy's state, the modes that are not `quiet`. Equal ones are one tuple.

    Every call looks into it, which takes longer with a subclass of dict.
    """

    def present() -> Modes:
        if len(table) > _MOST_STATES:
            table.clear()
        return _interned(tuple((kind, str(mode)) for kind, mode in np.geterr().items() if mode not in quiet))

    table: dict[Any, Modes] = defaultdict(present)
    return table


@functools.cache
def _interned(modes: Modes) -> Modes:
    return modes


def _callers_modes(quiet: tuple[str, ...]) -> Modes:
    state, table = session(), _table(quiet)
    if quiet not in state.errors.callers_modes:
        caller = state.errors.caller or contextvars.Context()
        lookup = ContextLookup(_extobj_contextvar, caller.run(_extobj_contextvar.get), table)
        state.errors.callers_modes[quiet] = modes = caller.run(table.__getitem__, lookup.known)
        captured().guards.require_in_context(lookup, modes, "NumPy's errstate")
    return state.errors.callers_modes[quiet]


def _outer_modes(quiet: tuple[str, ...]) -> Modes:
    """Those outside any `np.errstate` block of the call."""
    assigned = captured().variables.get(np.seterr)
    return _callers_modes(quiet) if assigned is None else cast(Modes, resolve(assigned.place.value))


def all_modes() -> dict[str, Any]:
    """As `np.geterr`."""
    return {kind: session().errors.modes.get(kind, mode) for kind, mode in _outer_modes(())}


def assign_modes(modes: dict[str, str]) -> None:
    """They are outer state like a global, and are written back unless the call restores them."""
    initial, new = _callers_modes(()), _interned(tuple(modes.items()))
    store = f"{captured().guards.namespace.name(np.seterr)}(**dict({{}}))"
    captured().outer_variable(np.seterr, initial, store).store(new)


def add_lasting_filter(added: Filter) -> None:
    """Outside `catch_warnings`, the epilogue adds it, as does each call of Python before that."""
    place = captured().outer_variable(_add_filters, (), f"{captured().guards.namespace.name(_add_filters)}({{}})")
    place.store((*(each for each in cast("tuple[Filter, ...]", resolve(place.value)) if each != added), added))


def has_lasting_filter() -> bool:
    return _add_filters in captured().variables


def _add_filters(filters: tuple[Filter, ...]) -> None:
    for function, args, kwargs in filters:
        function(*args, **dict(kwargs))


def _show_nothing(action: str) -> None:
    warnings.showwarning = lambda *args, **kwargs: None


RECORDING: Filter = (_show_nothing, ("record",), ())  # Inside `catch_warnings`, whose record nothing reads.


@dataclasses.dataclass(frozen=True)
class Settings:
    """The modes of NumPy and the filters of warnings under which Python runs a part of the program."""

    modes: Modes
    filters: tuple[Filter, ...] | None

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        with np.errstate(**dict[str, Any](self.modes)), contextlib.ExitStack() as stack:
            if self.filters is not None:
                stack.enter_context(warnings.catch_warnings())
            _add_filters(self.filters or ())
            yield


def filters_in_force() -> tuple[Filter, ...] | None:
    """None outside `warnings.catch_warnings`."""
    return cast("tuple[Filter, ...] | None", resolve(session().errors.filters.value))


def hides_warnings() -> bool:
    """Whether the program has added filters, and each of them only ignores warnings."""
    return {args[0] for _, args, _ in filters_in_force() or ()} - {"record"} == {"ignore"}


def _makes_errors_of_numpys(added: Filter) -> bool:
    function, args, kwargs = added
    given = inspect.signature(function).bind(*args, **dict(kwargs)).arguments if args[0] == "error" else None
    return given is not None and issubclass(RuntimeWarning, given.get("category", Warning))


def present_settings() -> Settings:
    """Only the modes that do more than warn are listed, unless a warning may be an error."""
    state = session()
    filters = filters_in_force()
    is_strict = any(map(_makes_errors_of_numpys, filters or ()))
    quiet = ("ignore",) if is_strict else ("ignore", "warn")
    modes = dict(_outer_modes(quiet)) | state.errors.modes
    return Settings(tuple(item for item in modes.items() if item[1] not in quiet), filters)
