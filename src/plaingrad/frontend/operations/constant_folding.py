"""Constant folding of pure calls and of operators, on real Python objects.

    before:  y = x * scipy.special.factorial2(5)
    after:   y = x * 15.0

An object that can change, such as a sparse matrix, is made once and shared by all calls. If it, or anything taken from
it, may be changed or may leave compiled code, a hint has Python make it anew on each call.
"""

from __future__ import annotations

import enum
import gc
import inspect
import operator
import pickle
import warnings
from collections.abc import Iterator
from decimal import Decimal
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from numpy.random import get_state, set_state

from plaingrad.frontend.capture.objects import replica_for
from plaingrad.frontend.fallback import errstates, scripts
from plaingrad.frontend.fallback.scripts import Script, spell_call
from plaingrad.frontend.operations import interop
from plaingrad.frontend.reflection import plain_classes, pure_names, purity
from plaingrad.frontend.state.hints import Decision, Hint
from plaingrad.frontend.state.session import evaluator, hint_here, hinted_here, resolve, session
from plaingrad.frontend.structures import provenance
from plaingrad.frontend.values.objects import Arguments, Keywords, MutableObject, Value
from plaingrad.frontend.values.queries import contents, is_replica, items_in
from plaingrad.primitives import views
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Array

_EXACT = (bool, operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge, operator.contains)


def call(function: Any, args: Arguments, kwargs: Keywords) -> Value:
    """The result of a function that is declared pure. Raises `Unsupported` unless the arguments are constants."""
    given = interop.constant(args), {name: interop.constant(value) for name, value in kwargs.items()}
    if not purity.is_pure_call(function, *given):
        raise Unsupported("its arguments may give it an effect")
    sources = {id(array.static()): array for array in _staged_arrays((*args, *kwargs.values()))}
    copies = {key: _with_copy_in_order(array) for key, array in sources.items()}
    real_args, real_kwargs = _with_copies(given, copies)
    outcome: list[Any] = []
    is_search = getattr(function, "__name__", "") == "finditer"

    def run() -> Any:
        outcome.extend(_observe(function, real_args, real_kwargs))
        if any(copy.tobytes() != original.tobytes() for original, copy in copies.values()):
            raise Unsupported("it writes to an argument")
        if is_search:
            outcome[0] = tuple(outcome[0])
        return _replicated(_checked(outcome[0]), (real_args, real_kwargs))

    result = interop.run(run)
    real, must_recur = outcome
    kept = [(sources[key], copy) for key, (_, copy) in copies.items() if key in sources]
    # A view is read anew each time, so any of the other copies may be its own.
    parts = [array for array in _staged_arrays((*args, *kwargs.values())) if array.steps]
    kept += [(array, copy) for key, (_, copy) in copies.items() if key not in sources for array in parts]
    _note_sharing(result, None if is_replica(result) else real, (getattr(function, "__self__", function), given), kept)
    if must_recur:
        scripts.execute(Script.output(*spell_call(function, args, kwargs)), None)
    return evaluator().call(iter, (result,)) if is_search else result


def share(function: Any, /, *args: Any, **kwargs: Any) -> Value:
    """The result of a pure call on real objects, which the caller has put under guards."""
    made: list[Any] = []
    interop.run(lambda: made.append(function(*args, **kwargs)))
    result = interop.run(_checked, made[0])
    _note_sharing(result, made[0], (), [])
    return result


def apply(function: Any, *operands: Any) -> Value:
    """An operator, or the reading of an attribute."""
    if all(purity.is_value(x) and not isinstance(x, Decimal) for x in operands):
        return interop.run(function, *operands)
    if function not in (*_EXACT, getattr, operator.getitem) and any(isinstance(x, Decimal) for x in operands):
        raise Unsupported("arithmetic on a Decimal reads its context")
    if hinted_here(Decision.ESCAPE) and _hints_of(operands):
        raise Unsupported("its result may be changed")
    made: list[Any] = []

    def run() -> Any:
        made.append(function(*operands))
        return _checked(made[0], operands)

    result = interop.run(run)
    _note_sharing(result, made[0], operands, [])
    return result


def _observe(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, bool]:
    """The result, and whether Python must also make the call each time, to warn or to move the global generator."""
    state = get_state(legacy=False)
    try:
        with warnings.catch_warnings(record=True, action="always") as given:
            result = function(*args, **kwargs)
    finally:
        if has_drawn := pickle.dumps(get_state(legacy=False)) != pickle.dumps(state):
            set_state(state)
    if has_drawn and getattr(function, "__name__", "") not in pure_names.DRAW_IN_PASSING.split():
        raise Unsupported("it draws random numbers")
    return result, has_drawn or bool(given and not errstates.hides_warnings())


def _checked(result: Any, operands: tuple[Any, ...] = ()) -> Any:
    known = {id(x) for x in purity.leaves(operands)}
    for part in purity.leaves(result):
        if hasattr(type(part), "__next__"):
            raise Unsupported("it gives an iterator")
        if not (id(part) in known or isinstance(part, np.ndarray) or callable(part) or purity.is_fixed(part)):
            raise Unsupported(f"it gives a {type(part).__name__}")
    return result


def _replicated(real: Any, given: Any) -> Any:
    """An object made of plain arrays becomes its replica, which can meet staged values."""
    if type(real) is tuple:
        return tuple(_replicated(item, given) if type(item) is np.ndarray else item for item in real)
    replica = replica_for(type(real)) if hasattr(real, "__dict__") and not isinstance(real, dict) else None
    if type(real) is np.ndarray and real.dtype.kind in "OSUMm":
        is_view = any(np.may_share_memory(real, other) for other in _arrays_in(given))
        if not is_view and all(map(purity.is_value, real.flat if real.dtype.hasobject else ())):
            replica, real = replica_for(np.object_), real.copy()
    state = replica.take_apart(real) if replica else None
    if not replica or not state or any(_can_change(part) for part in purity.leaves(state)):
        return real
    return plain_classes.build(replica, state)


def _with_copy_in_order(array: Array) -> tuple[Any, Any]:
    return array.static(), provenance.laid_out(array.static(), views.order_of(array).axes)


def _with_copies(value: Any, copies: dict[int, Any]) -> Any:
    """The arrays of a graph are read-only, and the program's own are not."""
    if type(value) is np.ndarray:
        return copies.setdefault(id(value), (value, value.copy()))[1]
    if type(value) is dict:
        return {key: _with_copies(item, copies) for key, item in value.items()}
    return type(value)(_with_copies(item, copies) for item in value) if type(value) in (tuple, list) else value


def _hints_of(operands: Any) -> frozenset[Hint]:
    shared = session().hints.shared_objects
    return frozenset().union(*(shared[id(x)][1] for x in purity.leaves(operands) if id(x) in shared))


def _note_sharing(result: Value, real: Any, operands: Any, kept: list[tuple[Array, Any]]) -> None:
    """Record the objects in the result, and pair each array that stands for memory which has another name."""
    state, here, inherited = session(), frozenset([hint_here(Decision.ESCAPE)]), _hints_of(operands)
    known = {id(x) for x in purity.leaves(operands)}
    for part in purity.leaves(real):
        if id(part) not in known and _can_change(part):
            state.hints.shared_objects[id(part)] = part, inherited or here
    if isinstance(result, tuple) and getattr(real, "__dict__", None):  # Staging holds only its items.
        state.hints.shared_objects[id(result)] = result, inherited or here
    for array, copy in kept:
        if any(np.may_share_memory(copy, other) for other in _arrays_in(real)):
            for alias in (state.heap.kept, *(other.cell for other in _staged_arrays(result))):
                alias.pair(array.cell, here)
    if inherited and not isinstance(real, np.generic):
        owned = list(_arrays_in([x for x in purity.leaves(operands) if id(x) in state.hints.shared_objects]))
        if isinstance(result, MutableObject) or any(np.may_share_memory(x, y) for x in _arrays_in(real) for y in owned):
            for place in [result] if isinstance(result, MutableObject) else [x.cell for x in _staged_arrays(result)]:
                place.pair(state.heap.lent, inherited)


def _can_change(value: Any) -> bool:
    if inspect.isroutine(value):
        return id(getattr(value, "__self__", None)) in session().hints.shared_objects or not purity.is_fixed(value)
    return not (purity.is_value(value) or type(value) is np.ndarray or isinstance(value, type | np.ufunc | enum.Enum))


def _staged_arrays(value: Value) -> Iterator[Array]:
    if isinstance(value := resolve(value), Array):
        yield value
    for item in items_in(contents(value)):
        yield from _staged_arrays(item)


def _arrays_in(root: Any) -> Iterator[Any]:
    """The arrays that a real object holds, however deep."""
    pending, seen = [root], set()
    while pending:
        if isinstance(value := pending.pop(), np.ndarray):
            yield value
        elif id(value) not in seen and not isinstance(value, type | ModuleType | FunctionType):
            seen.add(id(value))
            pending += gc.get_referents(value)
