"""The `with` statement, and the functions that make context managers."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from plaingrad.frontend import calls, iteration, natives, operations, paths, prelude
from plaingrad.frontend.attempts import new_box
from plaingrad.frontend.session import RAISING, RUNNING, resolve, session
from plaingrad.frontend.values import Deferred, PyObject
from plaingrad.ir import at, cursor
from plaingrad.primitives.errors import Unsupported
from plaingrad.primitives.places import Place
from plaingrad.primitives.staged import Value

_FROM_GENERATOR = contextlib.contextmanager(iter)
_WITH_ERRSTATE = np.errstate(all="ignore")(len)


def enter(manager: Value, body: iteration.Body) -> None:
    """Stage `body` on the manager's value."""
    kind = manager.kind if isinstance(manager, Deferred | iteration.Iterator) else None
    if kind is np.errstate or kind is warnings.catch_warnings:
        _quietly(manager, body)
    elif kind is contextlib.nullcontext:
        body(manager.args[1][0] if manager.args[1] else None)
    elif kind is contextlib.suppress:
        _around(prelude.run(prelude.managers.suppressing, manager.args[1]), body)
    elif kind is contextlib.AbstractContextManager:
        _around(manager, body)
    elif isinstance(manager, PyObject) and manager.kind is np.errstate:
        raise Unsupported("np.errstate may ask for more than warnings")
    else:
        _around(prelude.run(prelude.managers.by_protocol, manager), body)


def _quietly(manager: Deferred, body: iteration.Body) -> None:
    """Compiled code gives no warnings, so there is nothing to do unless one is to be kept or raised."""
    _, args, options = natives.constant(manager.args)
    if args or not all(option in ("ignore", "warn") for option in (options or {}).values()):
        raise Unsupported(f"{manager.kind.__name__} does more than hide warnings")
    with session().using(filters_are_local=session().filters_are_local or manager.kind is not np.errstate):
        body(None)


def _filter_warnings(action: Value, *args: Value, **kwargs: Value) -> None:
    if not session().filters_are_local or natives.constant(action) != "ignore":
        raise Unsupported("it changes the filters of warnings")


def _around(generator: iteration.Iterator, body: iteration.Body) -> None:
    """An exception goes into the generator. A `return`, `break` or `continue` waits until that has finished."""
    state, location, waiting = session(), cursor.location, Place(RUNNING)
    outside = {"calls": state.calls, "node": state.node, "activations": state.activations}

    def on_yield(value: Value) -> None:
        with state.using(**outside), at(location):
            if not paths.contain(lambda: body(value)):
                raise paths.Diverged
        exit = state.exit.value
        waiting.store(paths.renamed(exit, lambda option: RUNNING if option == RAISING else option))
        state.exit.store(paths.renamed(exit, lambda option: option if option == RAISING else RUNNING))
        paths.resume()

    assert generator.run is not None
    generator.run(on_yield)
    state.exit.store(waiting.value)
    paths.resume()


def is_decorated(function: Any) -> bool:
    """Whether it is the wrapper that `contextmanager`, or `np.errstate` as a decorator, puts round a function."""
    codes = _FROM_GENERATOR.__code__, _WITH_ERRSTATE.__code__
    return isinstance(function, FunctionType) and function.__code__ in codes and hasattr(function, "__wrapped__")


def call_decorated(function: Any, args: tuple[Value, ...], kwargs: dict[str, Value]) -> Value:
    inner = natives.adopt(function.__wrapped__)
    if function.__code__ is not _FROM_GENERATOR.__code__:
        with np.errstate(all="ignore"):
            modes = _modes_of(function)
        if not set(modes.values()) <= {"ignore", "warn"}:
            raise Unsupported("errstate does more than hide warnings")
        return calls.call(inner, args, kwargs)
    generator = resolve(calls.call_directly(inner, args, kwargs))
    if not isinstance(generator, iteration.Iterator) or generator.run is None:
        raise Unsupported("this context manager is not compiled")
    return iteration.Iterator(contextlib.AbstractContextManager, run=generator.run)


def _modes_of(wrapper: Any) -> Any:
    """What `np.geterr` gives inside the function."""
    manager = next(cell.cell_contents for cell in wrapper.__closure__ if isinstance(cell.cell_contents, np.errstate))
    return manager(np.geterr)()


def _postponed(cls: type) -> Callable[..., Value]:
    return lambda *args, **kwargs: operations.deferred(
        cls, calls.construct, cls, args, new_box(dict, kwargs) if kwargs else None
    )


HANDLERS: dict[Any, Callable[..., Value]] = {
    warnings.simplefilter: _filter_warnings,
    warnings.filterwarnings: _filter_warnings,
    **{
        cls: _postponed(cls)
        for cls in (np.errstate, warnings.catch_warnings, contextlib.nullcontext, contextlib.suppress)
    },
}
