"""Hoists the reading of a setting, such as an environment variable or a logger's level, into the guards.

    before:  if os.getenv("FAST"): y = f(x)
    after:   guard os.getenv("FAST") == "1";  y = f(x)

Compiled code changes no setting. So this is right until Python has run something inside the call.
"""

from __future__ import annotations

import builtins
import inspect
import operator
import os
import weakref
from types import MemberDescriptorType, WrapperDescriptorType
from typing import Any, cast

from plaingrad.backends.guard_program import Op
from plaingrad.frontend.capture.captures import captured, source_of
from plaingrad.frontend.capture.guards import Source
from plaingrad.frontend.fallback import held_variables
from plaingrad.frontend.operations import interop
from plaingrad.frontend.reflection import plain_classes
from plaingrad.frontend.runtime.recording import as_first_read
from plaingrad.frontend.state.hints import Decision, Hint
from plaingrad.frontend.state.session import resolve, session
from plaingrad.frontend.syntax.source import is_library
from plaingrad.frontend.values.objects import UNBOUND, PyObject, Value
from plaingrad.frontend.values.queries import is_static
from plaingrad.staging.errors import Unsupported

_OF_GENERATORS = ("_bit_generator", "_seed_seq")  # Fields in C, by which SciPy tells whether the user has seeded.


def require_unchanged() -> None:
    """What Python holds must still be as it was when the call began, in later iterations too."""
    state = session()
    hint = Hint(Decision.ESCAPE, (require_unchanged, state.stack.position))
    if state.heap.has_changed or state.hints.has(*hint):
        raise Unsupported("it reads what code that runs in Python may have changed")
    if state.stack.loop_body is not None:
        state.heap.hoisted.add(hint)


def is_table(value: Value) -> bool:
    """Whether it is a mapping from before the call that is not taken in whole, but whose entries can be read."""
    is_mapping = isinstance(value, PyObject) and value.kind in (dict, type(os.environ))
    return is_mapping and any(cast(PyObject, value).atom in known for known in (captured().held, captured().namespaces))


def has_entry(table: Value, key: Value) -> Value:
    if (namespace := captured().namespaces.get(cast(PyObject, table).atom)) is None:
        return read(operator.contains, table, key)
    return entry(table, key) is not UNBOUND if not hasattr(builtins, str(key)) else read(namespace.__contains__, key)


def entry(table: Value, key: Value) -> Value:
    """One that is there."""
    if (namespace := captured().namespaces.get(cast(PyObject, table).atom)) is None:
        return read(operator.getitem, table, key)
    return resolve(held_variables.global_place(namespace, interop.constant(key)).value)


def is_stored(value: PyObject, name: str) -> bool:
    """Whether the object is from before the call, and no code of anyone's runs when this attribute is read."""
    if value.atom not in captured().held:
        return False
    kind = type(real := captured().held[value.atom][1])
    has_hooks = hasattr(kind, "__getattr__") or not isinstance(kind.__getattribute__, WrapperDescriptorType)
    found = inspect.getattr_static(kind, name, None)
    is_field = isinstance(found, MemberDescriptorType) or not hasattr(type(found), "__get__")
    is_field |= name in _OF_GENERATORS and kind.__module__.startswith("numpy.random.")
    if type(found) in (int, float) and not is_library(kind):  # Compiled code may assign it in the class.
        is_field = name in (plain_classes.own_dict(real) or ())
    return is_field and not has_hooks and not isinstance(real, weakref.ProxyTypes)


def read(function: Any, /, *args: Value) -> Value:
    """The result of a function that has no effect, on constants and on objects from before the call."""
    require_unchanged()
    sources, reals = zip(*map(_from_outside, args)) if args else ((), ())
    reader = (as_first_read, function) if session().has_sites else (function,)
    try:
        result = reader[0](*reader[1:], *reals)
    except Exception as error:
        raise Unsupported(f"{function.__name__} raises {type(error).__name__}") from None
    source = captured().guards.call(*reader, *sources, label=f"the result of {function.__name__}")
    return captured().take(source, result, steady=True)


def real_object(value: Value) -> Any:
    """The object from before the call, which must be the same one in every call."""
    source, real = _from_outside(value)
    captured().guards.require(source, Op.IS, real)
    return real


def _from_outside(value: Value) -> tuple[Source, Any]:
    value, captures = resolve(value), captured()
    if isinstance(value, PyObject) and value.atom in captures.held:
        return captures.held[value.atom]
    if (source := source_of(value)) is not None:
        return source, next(real for real, first, _ in captures.taken.values() if first == source)
    if not is_static(value):
        raise Unsupported("a key that is known only at run time is looked up in what Python holds")
    return captures.guards.constant(value, path=repr(value) if type(value) in (tuple, float) else ""), value
