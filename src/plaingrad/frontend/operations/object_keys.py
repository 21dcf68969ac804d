"""Objects as the keys of a dict or a set, found while staging by identity or by their own `__hash__` and `__eq__`."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any, cast

from plaingrad.frontend.capture.alias_guards import keep_apart
from plaingrad.frontend.capture.captures import captured, source_of
from plaingrad.frontend.operations import interop, operators
from plaingrad.frontend.operations.library_calls import call_library
from plaingrad.frontend.operations.special_methods import find_in_class, is_instance, special_method
from plaingrad.frontend.reflection import purity
from plaingrad.frontend.state.session import evaluator, resolve
from plaingrad.frontend.values.callables import Closure
from plaingrad.frontend.values.objects import MutableObject, Value
from plaingrad.frontend.values.queries import class_of, has_payload, is_foreign
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.places import AliasConflict


def by_identity(value: MutableObject | Closure) -> Hashable:
    """An object that is hashed by its identity, which must therefore be known."""
    captures = captured()
    if isinstance(value, MutableObject) and value.may_alias:
        raise AliasConflict(frozenset().union(*value.may_alias.values()))
    for other in captures.keys:
        if class_of(other) is class_of(value):
            keep_apart(value, other)
    captures.keys.add(value)
    return value


def is_object_key(value: Value) -> bool:
    """One that the call has made would lose its identity where paths meet."""
    is_own = isinstance(value, MutableObject) and is_instance(value) and not (is_foreign(value) or has_payload(value))
    return is_own and source_of(value) is not None and find_in_class(value.kind, "__hash__") is not None  # type: ignore[union-attr]


def has_any(keys: Iterable[object]) -> bool:
    return any(isinstance(key, MutableObject) for key in keys)


def refuse_any(keys: Iterable[object]) -> None:
    if has_any(keys):
        raise Unsupported("this is not compiled for a dict whose keys are objects")


def among(keys: Iterable[Hashable], key: Any) -> Hashable:
    """The one of the keys that a dict would find, or else `key` itself."""
    for other in keys:
        is_ours = isinstance(key, MutableObject) or isinstance(other, MutableObject)
        if is_ours and (interop.constant(operators.identical(key, other)) or _are_equal(key, other)):
            return other
    return cast(Hashable, key)


def _are_equal(key: Value, other: Value) -> bool:
    hashes = [_hash(value) for value in (key, other)]
    if None in hashes or not interop.constant(operators.binary("eq", *hashes)):
        return False
    return bool(interop.constant(operators.truth(operators.binary("eq", other, key))))


def _hash(value: Value) -> Value:
    """None where only identity counts."""
    if not isinstance(value, MutableObject):
        return hash(value)
    if (bound := special_method(value, "__hash__")) is None and find_in_class(value.kind, "__hash__") is not vars(
        object
    )["__hash__"]:
        raise Unsupported("the hash of a key has no source")
    return bound and evaluator().call(bound)


def hash_of(value: Value, /) -> Value:
    """As `hash`."""
    value = resolve(value)
    if all(type(leaf) in (str, int, bool, float) and leaf == leaf for leaf in purity.leaves(value)):
        return hash(value)
    bound = None if is_foreign(value) else special_method(value, "__hash__")
    return call_library(hash, (value,), {}) if bound is None else evaluator().call(hash, (evaluator().call(bound),))
