"""Scalar replacement of the containers and instances that a call takes from outside: each becomes a box of inputs."""

from __future__ import annotations

import enum
from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from types import (
    FunctionType,
    MappingProxyType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any, TypeVar, cast

import numpy as np

from plaingrad.backends.guard_program import Op
from plaingrad.frontend.capture import payloads
from plaingrad.frontend.capture.budgets import LONGEST_CONTAINER, Budget
from plaingrad.frontend.capture.guards import Source
from plaingrad.frontend.capture.inputs import Inputs
from plaingrad.frontend.reflection import plain_classes
from plaingrad.frontend.reflection.builtin_bases import PAYLOAD, base_of
from plaingrad.frontend.reflection.purity import Memoised
from plaingrad.frontend.state.hints import Decision, Profile
from plaingrad.frontend.structures import tables
from plaingrad.frontend.structures.dynamic_lists import Rows
from plaingrad.frontend.values import objects
from plaingrad.frontend.values.objects import EXTERNAL, RECIPES, Arguments, ContainerKind, MutableObject, Value
from plaingrad.frontend.values.queries import rebuilt
from plaingrad.ir import DTYPES, Builder
from plaingrad.staging import hooks
from plaingrad.staging.staged import PYTHON_DTYPES

LONGEST_STATIC_LIST = 32  # A longer list of numbers of one type is passed as an array.
V = TypeVar("V", bound=Value)
IDENTIFIED = (type(None), bool, type(...), enum.Enum, type, ModuleType, np.ufunc, type(np.sum), FunctionType)


class Objects(Inputs):
    def __init__(self, profile: Profile, builder: Builder, overlapping: dict[str, Any]) -> None:
        super().__init__(profile, builder, overlapping)
        self.boxes: dict[MutableObject, tuple[Source, Any]] = {}  # Each with the contents that it had.
        self.origins: dict[int, tuple[Value, Source]] = {}  # By the id of the staged value.
        self.taken: dict[int, tuple[Any, Source, Value]] = {}  # By the id of the object.
        self.budget = Budget(self)

    def take(self, source: Source, value: Any, *, steady: bool = False) -> Value:
        """The staged form of any value. A `steady` int is static until a call shows that it changes."""
        raise NotImplementedError

    def remember(self, source: Source, value: Any, staged: V) -> V:
        self.taken[id(value)] = value, source, staged
        self.origins[id(staged)] = staged, source
        return staged

    def field(self, source: Source, value: Any, name: str, label: str = "") -> Value:
        return self.take(self.guards.attribute(source, name, label), getattr(value, name), steady=True)

    def container(self, source: Source, value: Any, steady: bool) -> Value:
        if type(value) is list and len(value) > LONGEST_STATIC_LIST and (kind := _element_type(value)):
            return self._box(source, value, lambda: self._rows(source, value, kind))
        if type(value) is tuple and _is_long(value) and (kind := _element_type(value)):
            box = self._box(source, value, lambda: self._rows(source, value, kind))
            box.kind, box.subtype = list, ContainerKind(tuple)
            return box
        if not self.profile.has(Decision.REFER, source.path) and (form := tables.form_of(value)):
            return self._box(source, value, lambda: self._table(source, value, form))
        keys = value if isinstance(value, dict) else ()
        if _is_long(value) and not self.budget.allows(source, len(value)):
            self._require_that(f"whether {source.label} is long", True, _is_long, source)
            return None
        if (value and not self.budget.allows_container(source)) or not all(map(_is_constant_key, keys)):
            self._require_that(f"whether {source.label} has items", True, bool, source)
            return None
        if isinstance(value, dict):
            return self._box(source, value, lambda: self._entries(source, value, steady))
        if isinstance(value, list):
            return self._box(source, value, lambda: self._items(source, value, steady))
        # A tuple of ints is usually a shape or a set of axes.
        return rebuilt(type(value), self._items(source, value, steady=True))

    def _items(self, source: Source, items: Any, steady: bool) -> list[Value]:
        self.guards.require(source, Op.HAS_LENGTH, len(items))
        return [self.take(self.guards.item(source, i), item, steady=steady) for i, item in enumerate(items)]

    def _entries(self, source: Source, entries: dict[Any, Any], steady: bool) -> dict[Any, Value]:
        self._require_that(f"the list of keys of {source.label}", list(entries), list, source)
        if not all(type(key) is str for key in entries):  # 1, 1.0 and True are equal keys.
            self._require_that(f"the list of keys of {source.label}", _spell_keys(entries), _spell_keys, source)
        return {key: self.take(self.guards.item(source, key), item, steady=steady) for key, item in entries.items()}

    def _box(self, source: Source, value: Any, read: Any) -> MutableObject:
        box = self.remember(source, value, MutableObject(type(value), None, frozenset([source.path])))
        box.created_at, box.value = EXTERNAL, read()
        self.budget.note(box)
        self.boxes[box] = source, box.value
        return box

    def _rows(self, source: Source, numbers: Any, kind: type) -> Rows:
        self._require_that(f"the type of the items of {source.label}", kind, _element_type, source)
        column = self._array(self.guards.call(np.array, source, kind, label=source.label), np.array(numbers, kind))
        return Rows.of_numbers(column, weak=kind in PYTHON_DTYPES)

    def _table(self, source: Source, items: Any, form: tables.TableShape) -> Rows:
        self._require_that(f"the form of the items of {source.label}", form, tables.form_of, source)
        matrix = self._array(self.guards.call(np.array, source, label=source.label), np.array(items))
        return tables.as_rows(matrix, form)

    def _state(self, source: Source, instance: Any) -> dict[str, Value]:
        guards, entries = self.guards, plain_classes.state_of(instance)
        is_direct = isinstance(type(instance).__getattribute__, WrapperDescriptorType)
        reader = vars if is_direct and entries is getattr(instance, "__dict__", None) else plain_classes.state_of
        state = guards.call(reader, source, label=source.label)
        self._require_that(f"the list of attributes of {source.label}", list(entries), list, state)
        sources = {name: guards.item(state, name, f"{source.label}.{name}") for name in entries}
        held = {PAYLOAD: payloads.take(self, source, instance)} if base_of(type(instance)) else {}
        return held | {name: self.take(sources[name], item, steady=True) for name, item in entries.items()}

    def _library_object(self, source: Source, value: Any, steady: bool) -> Value:
        """The staged form of an object that only wraps a function, a dict or some numbers, or else None."""
        kind = type(value)
        if kind in (OrderedDict, defaultdict):
            if isinstance(box := self.container(source, value, steady), MutableObject):
                factory = self.field(source, value, "default_factory") if kind is defaultdict else None
                box.kind, box.subtype = dict, ContainerKind(kind, factory)
            return box
        if kind is MappingProxyType and not _is_long(value) and all(type(key) is str for key in value):
            entries = self.guards.call(dict, source, label=source.label)
            box = self._box(source, value, lambda: self._entries(entries, dict(value), steady))
            box.kind, box.subtype = dict, ContainerKind(kind)
            return box
        if kind is set and not _is_long(value) and all(map(_is_constant_key, value)):
            self._require_that(f"the items of {source.label}", _spell_keys(value), _spell_keys, source)
            return self._box(source, value, lambda: dict.fromkeys(value))
        if kind is Memoised:
            self.guards.require(source, Op.IS, value)
            return cast(Value, value)
        if kind.__module__.startswith("numba.") and hasattr(value, "py_func"):
            return self.field(source, value, "py_func", source.label)
        if (replica := replica_for(np.object_ if kind is np.ndarray and not value.dtype.names else kind)) is not None:
            # Hints name what it holds by a path, in which the bound method must be the same in every attempt.
            take_apart = self.profile.seen.setdefault(replica.take_apart, replica.take_apart)
            where, state = self.guards.call(take_apart, source, label=source.label), take_apart(value)
            self.guards.require(where, Op.HAS_TYPE, type(state))
            if state is None:
                return None
            box = self._box(source, value, lambda: self._entries(where, state, steady=True))
            box.kind = replica
            return box
        if (recipe := RECIPES.get(kind)) is not None:
            where = self.guards.call(recipe.take_apart, source, label=source.label)
            parts = self.take(where, recipe.take_apart(value), steady=True)
            return parts and self.remember(source, value, objects.Deferred(kind, recipe.make, cast(Arguments, parts)))
        return None


def replica_for(cls: Any) -> type[objects.Replica] | None:
    hooks.find_implementation(cls)  # It loads the part of the library that may have one.
    return objects.REPLICAS.get(cls)


def _is_constant_key(key: Any) -> bool:
    if type(key) is tuple:
        return all(map(_is_constant_key, key))
    return isinstance(key, (*IDENTIFIED, str, bytes, int, float, np.number))


def _is_long(container: Any) -> bool:
    return len(container) > LONGEST_CONTAINER


def _spell_keys(entries: dict[Any, Any]) -> str:
    return repr([*entries])


def _element_type(items: Sequence[Any]) -> type | None:
    """The one type of the items, if they are numbers that an array holds exactly."""
    kind, *others = set(map(type, items)) or [object]
    if others or not (kind in (int, float, complex) or (issubclass(kind, np.number) and np.dtype(kind) in DTYPES)):
        return None
    return None if kind is int and max(map(abs, items)) >= 2**63 else kind
