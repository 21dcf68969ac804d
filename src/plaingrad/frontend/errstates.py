"""NumPy's handling of floating-point errors, where the program or its caller asks for more than a warning.

Compiled code sets no reliable flags. So each operation that may have set one is tested by its result, and NumPy then
repeats just that operation, which raises, calls or logs as it would have:

    before:  y = log(x)
    after:   y = log(x);  if any(~isfinite(y)): py_execute("np.log(x)")

The caller's modes are under a guard, so code for the default ones has no such tests.
"""

from __future__ import annotations

import contextlib
import dataclasses
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy._core.umath import _extobj_contextvar

from plaingrad.backends.steps import Op
from plaingrad.frontend.session import resolve, session

Modes = tuple[tuple[str, str], ...]  # Kinds of error, each with its mode.
Filter = tuple[Callable[..., Any], tuple[Any, ...], tuple[tuple[str, Any], ...]]  # A call that adds a filter.

_MOST_STATES = 64


class _ModesByState(dict[Any, Modes]):
    """By the object that holds NumPy's present state, the modes but those to `omit`. Equal ones are one tuple."""

    def __init__(self, *omit: str) -> None:
        self.omit, self.interned = omit, dict[Modes, Modes]()

    def __missing__(self, state: Any) -> Modes:
        if len(self) > _MOST_STATES:
            self.clear()
        modes = tuple((kind, str(mode)) for kind, mode in np.geterr().items() if mode not in self.omit)
        return self.setdefault(state, self.interned.setdefault(modes, modes))


_BEYOND_WARNINGS, _ALL = _ModesByState("ignore", "warn"), _ModesByState("ignore")
_present_state = _extobj_contextvar.get


def _callers_modes(table: _ModesByState) -> Modes:
    state = session()
    if table.omit not in state.callers_modes:
        guards = state.captures.guards
        modes = () if state.caller is None else state.caller.run(lambda: table[_present_state()])
        found = guards.lookup(table, guards.call(_present_state, label=""), "NumPy's errstate")
        guards.require(found, Op.IS, state.callers_modes.setdefault(table.omit, modes))
    return state.callers_modes[table.omit]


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
            for function, args, kwargs in self.filters or ():
                function(*args, **dict(kwargs))
            yield


def hides_warnings() -> bool:
    """Whether the program has added filters, and each of them only ignores warnings."""
    return {args[0] for _, args, _ in resolve(session().filters.value) or ()} == {"ignore"}


def present_settings() -> Settings:
    """Only the modes that do more than warn are listed, unless a warning may be an error."""
    state = session()
    filters = resolve(state.filters.value)
    is_strict = any(args[0] == "error" for _, args, _ in filters or ())
    modes = dict(_callers_modes(_ALL if is_strict else _BEYOND_WARNINGS)) | state.modes
    quiet = ["ignore"] if is_strict else ["ignore", "warn"]
    return Settings(tuple(item for item in modes.items() if item[1] not in quiet), filters)
