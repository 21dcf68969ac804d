"""Lowers the `with` statement: a context manager is inlined around the body, as a generator that yields once."""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from plaingrad.frontend import prelude
from plaingrad.frontend.capture.captures import adopt
from plaingrad.frontend.control import branches
from plaingrad.frontend.fallback import errstates
from plaingrad.frontend.fallback.errstates import filters_in_force
from plaingrad.frontend.operations import for_each, interop, operators
from plaingrad.frontend.state.hints import Decision
from plaingrad.frontend.state.owners import RAISING, RUNNING
from plaingrad.frontend.state.session import evaluator, hint_here, hinted_here, narrowed, new_box, resolve, session
from plaingrad.frontend.syntax.source import is_library
from plaingrad.frontend.values.objects import Arguments, Deferred, Keywords, Poison, PyObject, Value
from plaingrad.frontend.values.queries import contents, is_static, items_in, same
from plaingrad.ir import at, current_builder, cursor
from plaingrad.staging.errors import Unsupported, WholeFunctionFallback
from plaingrad.staging.places import Place

_KNOWN_MANAGERS = (np.errstate, warnings.catch_warnings, contextlib.nullcontext, contextlib.suppress)
_FROM_GENERATOR = contextlib.contextmanager(iter)
_WITH_ERRSTATE = np.errstate(all="ignore")(len)


def enter(manager: Value, body: for_each.Body) -> None:
    """Stage `body` on the manager's value."""
    match manager:
        case Deferred(kind=np.errstate):
            _with_modes(manager, body)
        case Deferred(kind=warnings.catch_warnings):
            _with_filters(manager, body)
        case Deferred(kind=contextlib.nullcontext):
            body(next(iter(items_in(manager.args[1])), None))
        case Deferred(kind=contextlib.suppress):
            _around(prelude.run(prelude.managers.suppressing, manager.args[1]), body)
        case for_each.Iterator(kind=contextlib.AbstractContextManager):
            _around(manager, body)
        case PyObject(kind=np.errstate):
            raise Unsupported("np.errstate may ask for more than warnings")
        case _:
            _around(prelude.run(prelude.managers.by_protocol, manager), body)


def _with_modes(manager: Deferred, body: for_each.Body) -> None:
    _, args, options = interop.constant(manager.args)
    if args or not is_static((options := options or {}).get("call")):
        raise Unsupported("np.errstate is given a function of the program's to call")
    with _within(interop.run(np.errstate, **options)):
        body(None)


def _within(manager: Any) -> contextlib.AbstractContextManager[None]:
    errors = session().errors
    return errors.using(modes=errors.modes | _modes_set_by(manager), builder=current_builder())


def _modes_set_by(manager: Any) -> dict[str, str]:
    """They are those that come out alike from two different states."""
    states = [contents(interop.run(np.errstate(all=outer)(manager(np.geterr)))) for outer in ("ignore", "warn")]
    callback = manager(np.geterrcall)()
    return dict(states[0].items() & states[1].items()) | ({} if callback is np.geterrcall() else {"call": callback})


def _with_filters(manager: Deferred, body: for_each.Body) -> None:
    """Only the parts that run in Python give warnings, so each of those applies the filters for itself."""
    _, args, options = interop.constant(manager.args)
    options = dict(options or {})
    records = options.pop("record", False)
    if args or "module" in options or (records and hinted_here(Decision.ESCAPE)):
        raise Unsupported("catch_warnings records the warnings")
    record = Poison("the recorded warnings are read", frozenset([hint_here(Decision.ESCAPE)])) if records else None
    with session().errors.using(filters=Place((*(filters_in_force() or ()), *[errstates.RECORDING] * bool(records)))):
        if "action" in options:
            _add_filter(warnings.simplefilter, **options)
        body(record)


def _add_filter(function: Any, /, action: Value, *args: Value, **kwargs: Value) -> None:
    if (filters := filters_in_force()) is None and not same(action, "ignore"):
        raise Unsupported("it changes the filters of warnings")
    try:
        call = function, interop.constant((action, *args)), interop.constant(tuple(kwargs.items()))
    except Unsupported:
        raise WholeFunctionFallback("a filter of warnings is made at run time") from None
    with warnings.catch_warnings():
        interop.run(function, *call[1], **dict(call[2]))  # For its errors.
    if filters is None:
        errstates.add_lasting_filter(call)
    else:
        session().errors.filters.store((*filters, call))


def _change_modes(*args: Value, **kwargs: Value) -> Value:
    state, before = session(), errstates.all_modes()
    try:
        given = interop.constant((args, tuple(kwargs.items())))
    except Unsupported:
        raise WholeFunctionFallback("np.seterr is given a mode that is chosen at run time") from None
    after = contents(interop.run(np.errstate(**before)(lambda: np.seterr(*given[0], **dict(given[1])) and np.geterr())))
    if state.errors.builder is None:
        errstates.assign_modes(after)
    elif current_builder() is state.errors.builder:
        state.errors.modes = after
    else:
        raise WholeFunctionFallback("np.seterr is called on some paths inside np.errstate")
    return new_box(dict, before)


def _around(generator: Value, body: for_each.Body) -> None:
    """An exception goes into the generator. A `return`, `break` or `continue` waits until that has finished."""
    state, location, waiting = session(), cursor.location, Place(RUNNING)
    recoveries: list[int] = []
    outside = {"calls": state.stack.calls, "node": state.stack.node, "activations": state.stack.activations}

    def on_yield(value: Value) -> None:
        with state.stack.using(**outside), at(location):
            branches.complete(lambda: body(value))
        exit = state.flow.exit.value
        waiting.store(exit)
        recoveries.append(state.flow.recoveries)
        state.flow.exit.store(branches.renamed(exit, lambda option: option if option == RAISING else RUNNING))
        branches.resume()

    assert isinstance(generator, for_each.Iterator) and generator.run is not None
    with state.stack.using(on_python=None):
        generator.run(on_yield)
    may_swallow = any(count != state.flow.recoveries for count in recoveries)
    exit = waiting.value if may_swallow else narrowed(waiting.value, RAISING.__ne__)
    state.flow.exit.store(branches.renamed(exit, lambda option: RUNNING if option == RAISING else option))
    branches.resume()


def is_decorated(function: Any) -> bool:
    """Whether it is the wrapper that `contextmanager`, or `np.errstate` as a decorator, puts round a function."""
    codes = _FROM_GENERATOR.__code__, _WITH_ERRSTATE.__code__
    return isinstance(function, FunctionType) and function.__code__ in codes and hasattr(function, "__wrapped__")


def call_decorated(function: Any, args: Arguments, kwargs: Keywords) -> Value:
    inner = adopt(function.__wrapped__)
    if function.__code__ != _FROM_GENERATOR.__code__:
        cells = [cell.cell_contents for cell in function.__closure__]
        manager = next(each for each in cells if isinstance(each, np.errstate))
        if (callback := manager(np.geterrcall)()) is not np.geterrcall() and not is_library(callback):
            raise Unsupported("np.errstate is given a function of the program's to call")
        with _within(manager):
            return evaluator().call(inner, args, kwargs)
    generator = resolve(evaluator().call_directly(inner, args, kwargs))
    if not isinstance(generator, for_each.Iterator) or generator.run is None:
        raise Unsupported("this context manager is not compiled")
    return for_each.Iterator(contextlib.AbstractContextManager, run=generator.run)


HANDLERS: dict[Any, Callable[..., Value]] = {
    np.seterr: _change_modes,
    np.geterr: lambda: new_box(dict, errstates.all_modes()),
    **{add: functools.partial(_add_filter, add) for add in (warnings.simplefilter, warnings.filterwarnings)},
    **{cls: functools.partial(operators.deferred_instance, cls) for cls in _KNOWN_MANAGERS},
}
