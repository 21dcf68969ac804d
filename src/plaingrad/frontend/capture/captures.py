"""Closure conversion: arguments, globals, closure variables and all that they hold become inputs of the graph.

Numbers and arrays become parameters. Containers are copied, and anything else is a constant under a guard.
"""

from __future__ import annotations

import builtins
import copy
import enum
import functools
import gc
import inspect
import itertools
import sys
import threading
from collections import OrderedDict, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from types import (
    BuiltinFunctionType,
    CellType,
    FunctionType,
    MappingProxyType,
    MethodType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any, NoReturn, TypeVar, cast

import numpy as np

from plaingrad.backends.guard_program import Op
from plaingrad.frontend.capture import payloads
from plaingrad.frontend.capture.adapters import adapter_for
from plaingrad.frontend.capture.budgets import LONGEST_CONTAINER, Budget
from plaingrad.frontend.capture.guards import Source
from plaingrad.frontend.capture.inputs import Inputs
from plaingrad.frontend.reflection import plain_classes, purity
from plaingrad.frontend.reflection.builtin_bases import PAYLOAD, base_of
from plaingrad.frontend.reflection.plain_classes import is_filled
from plaingrad.frontend.reflection.purity import Memoised
from plaingrad.frontend.state.hints import Decision, Hint, Profile, escapes
from plaingrad.frontend.state.owners import DynamicallyScoped
from plaingrad.frontend.state.session import new_box, session
from plaingrad.frontend.structures import tables
from plaingrad.frontend.structures.dynamic_lists import Rows
from plaingrad.frontend.syntax.source import (
    enclosing_class,
    find_definition,
    is_library,
    is_open,
    is_ours,
    is_users,
    package_of,
)
from plaingrad.frontend.values import objects
from plaingrad.frontend.values.callables import Closure, Environment, Intrinsic, Method, Partial
from plaingrad.frontend.values.objects import EXTERNAL, RECIPES, UNBOUND, Arguments, ContainerKind, MutableObject, Value
from plaingrad.frontend.values.queries import class_of, contents, has_payload, map_items, rebuilt
from plaingrad.ir import DTYPES, ArrayType, Builder, Const
from plaingrad.staging import hooks, patches
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.places import AliasConflict, Place
from plaingrad.staging.primitive import Primitive
from plaingrad.staging.staged import PYTHON_DTYPES, Scalar, Staged, lift

LONGEST_STATIC_LIST = 32  # A longer list of numbers of one type is passed as an array.
V = TypeVar("V", bound=Value)
OPENED_FROM = "__box__"  # The attribute by which an exported replica knows its box.
MOST_STRINGS = 8  # A string that has had more values than this is left to Python.

_COMPARED = (str, bytes, range, frozenset, np.dtype, Primitive)
_IDENTIFIED = (type(None), bool, type(...), enum.Enum, type, ModuleType, np.ufunc, type(np.sum), FunctionType)


@dataclass
class CapturedVariable:
    """A place that mirrors one outside. `store` is the statement that writes it back, with room for the value."""

    place: Place
    initial: Value
    store: str
    holder: Source | None  # The namespace or the cell, unless it is the compiler's own.
    name: str | None  # Its key in a namespace.
    subject: Hashable  # It names the variable in hints.


class Captures(Inputs, DynamicallyScoped):
    def __init__(self, profile: Profile, builder: Builder | None, overlapping: dict[str, Any] | None = None) -> None:
        """Without a builder for the graph's parameters, all that is captured is constant."""
        super().__init__(profile, builder or Builder(), overlapping or {})
        self.is_constant = builder is None
        self.is_part = False  # Whether Python goes on with the function, and so can tell all that is shared.
        self.variables: dict[Hashable, CapturedVariable] = {}
        self.boxes: dict[MutableObject, tuple[Source, Any]] = {}  # Each with the contents that it had.
        self.origins: dict[int, tuple[Value, Source]] = {}  # By the id of the staged value.
        self.taken: dict[int, tuple[Any, Source, Value]] = {}  # By the id of the object.
        self.budget = Budget(self)
        self.class_attributes: set[tuple[type, str]] = set()
        self.held_cells: dict[Place, Source] = {}  # The closure variables that have escaped to Python.
        self._cells: dict[int, Source] = {}  # By the id of the cell.
        self._keys: set[MutableObject | Closure] = set()
        self._read: dict[FunctionType, Closure] = {}
        self._ours = False  # Whether what is being taken belongs to a function of the compiler's.

    def take(self, source: Source, value: Any, *, steady: bool = False) -> Value:
        """The staged form of `value`. A `steady` int is static until a call shows that it changes."""
        if id(value) in self.taken:
            _, first, staged = self.taken[id(value)]
            self.guards.require(source, Op.IS, first)
            return staged
        if isinstance(value, Staged):  # The library may close over one.
            return value
        if (self.is_constant or self._ours) and not isinstance(value, FunctionType | Intrinsic):
            return adopt(value)
        if type(value) is np.bool_ and steady and not self._varies(source.path, value):  # As `numpy.ma.nomask` is.
            return self._static(source, value)
        if type(value) in (int, float, complex) or (isinstance(value, np.generic) and value.dtype in DTYPES):
            return self._number(source, value, steady)
        if isinstance(value, ArrayType):
            return self._abstract(source, value)
        if self.profile.has(Decision.ESCAPE, source.path):
            return None if value is None else self._leave_to_python(source, value)
        with self.budget.taking(source.path):
            staged = self._structured(source, value, steady)
        if staged is None and value is not None:
            staged = self._object(source, value)
            if source in self.budget.refused:
                session().hints.over_budget[staged.atom] = self.budget.refused[source]
        return staged

    def take_from_library(self, source: Source, value: Any, *, is_table: bool = False) -> Value:
        """Unlike the program's own numbers, those of a library are constants until they change."""
        is_number = type(value) in (int, float)
        varies = is_number and repr(value) != self.profile.seen.setdefault((source.path, ModuleType), repr(value))
        if varies or not (is_table or purity.is_fixed(value)) or type(value) in RECIPES:
            return self.take(source, value, steady=True)
        if type(value) in (int, str):  # Equal ones are one constant of the guards.
            return self._static(source, value)
        is_remade = hasattr(value, "__self__") and not isinstance(value.__self__, ModuleType)
        self.guards.require(source, Op.EQUALS if is_remade else Op.IS, value)
        if plain_classes.is_plain(type(value)):  # It must not be taken for another object when it is met again.
            return self.taken.setdefault(id(value), (value, source, value))[2]
        return adopt(value)

    def global_variable(self, namespace: dict[str, Any], name: str) -> Place:
        key = id(namespace), name
        if key not in self.variables:
            where, label = self.guards.constant(namespace), f"the global {name}"
            if is_ours(namespace):
                value = adopt(namespace.get(name, getattr(builtins, name, UNBOUND)))
            elif name not in namespace:
                self._require_absent(where, name, label)
                value = self._builtin(name)
            elif is_library(module := sys.modules.get(namespace.get("__name__", ""), Captures)):
                source = self.guards.item(where, name, f"{module.__name__}.{name}")
                value = self.take_from_library(source, namespace[name])
            else:
                value = self.take(self.guards.item(where, name, label), namespace[name], steady=True)
            store, holder = f"{where.name}[{name!r}] = {{}}", None if is_ours(namespace) else where
            self._mirror(key, CapturedVariable(Place(value), value, store, holder, name, key))
        return self.variables[key].place

    def outer_variable(self, key: Hashable, initial: Value, store: str) -> Place:
        """The place of some other state of the process, which has been put under a guard."""
        if key not in self.variables:
            self._mirror(key, CapturedVariable(Place(initial), initial, store, None, None, key))
        return self.variables[key].place

    def note_stored(self) -> None:
        """Such state has been written back in mid-call, so it must be again, even if the call restores it."""
        for variable in self.variables.values():
            if variable.holder is None and variable.place.value is not variable.initial:
                session().hints.escape([variable.subject])
                variable.initial = objects.DEAD

    def cell(self, source: Source, cell: CellType, steady: bool = True) -> Place:
        """The place of a closure variable, which several functions may share."""
        if (first := self._cells.setdefault(id(cell), source)) != source:
            self.guards.require(source, Op.IS, first)
        if id(cell) not in self.variables:
            store = f"{self.guards.namespace.name(objects.set_contents)}({source.name}, {{}})"
            self._mirror(
                id(cell), variable := CapturedVariable(Place(UNBOUND), UNBOUND, store, source, None, source.path)
            )
            if self.profile.has(Decision.ESCAPE, source.path):
                self.held_cells[variable.place] = source
                variable.initial = self.object_at(self.guards.call(plain_classes.contents_of, source), None)
            else:
                variable.initial = self.contents(source, cell, steady)
            variable.place.value = variable.initial
        return self.variables[id(cell)].place

    def contents(self, source: Source, cell: CellType, steady: bool) -> Value:
        if not is_filled(cell):
            self._require_that(f"whether {source.label} is set", False, is_filled, source)
            return UNBOUND
        return self.take(
            self.guards.attribute(source, "cell_contents", source.label), cell.cell_contents, steady=steady
        )

    def class_attribute(self, cls: type, name: str) -> Value:
        """What `cls` itself holds under `name`. A descriptor comes back as it is."""
        value: Value = vars(cls)[name]
        if not is_open(cls):
            return adopt(value) if cls.__module__.startswith("plaingrad.library.") else value
        source = self.guards.item(self._attributes_of(cls), name, f"{cls.__name__}.{name}")
        if hasattr(type(value), "__get__") and not isinstance(value, FunctionType | Intrinsic):
            self.guards.require(source, Op.IS, value)
            return value
        self.class_attributes.add((cls, name))
        if is_library(cls):
            return self.take_from_library(source, value)
        staged = self.take(source, value, steady=True)
        if type(value) not in (int, float):
            return staged
        store = f"type.__setattr__({self.guards.constant(cls).name}, {name!r}, {{}})"  # It may be a counter.
        return cast(Value, self.outer_variable((cls, name), staged, store).value)

    def class_has(self, cls: type, name: str) -> bool:
        """Whether `cls` itself holds `name`. If it does not, it must go on not holding it."""
        if name not in vars(cls) and is_open(cls):
            self._require_absent(self._attributes_of(cls), name, f"{cls.__name__}.{name}")
        return name in vars(cls)

    def require_layout(self, cls: type) -> None:
        """Guard against new bases, and against a new member, which may be a property or a `__getattribute__`."""
        guards = self.guards
        for base in filter(is_users, cls.__mro__):
            where = guards.constant(base, base.__name__)
            members = guards.constant(vars(base), path=f"vars({where.path})")
            count = guards.call(len, members, label=f"the number of members of {base.__name__}")
            guards.require(count, Op.EQUALS, len(vars(base)))
            if base is cls:
                guards.require(guards.attribute(where, "__mro__"), Op.IS, cls.__mro__)

    def keep_apart(self, left: Value, right: Value) -> None:
        """Staging has relied on these being two objects. If both came from outside, a later call may pass one."""
        if left is not right and id(left) in self.origins and id(right) in self.origins:
            self.guards.require(self.origins[id(left)][1], Op.IS_NOT, self.origins[id(right)][1])

    def as_key(self, value: MutableObject | Closure) -> Hashable:
        """An object that is hashed by its identity, which must therefore be known."""
        if isinstance(value, MutableObject) and value.may_alias:
            raise AliasConflict(frozenset().union(*value.may_alias.values()))
        for other in self._keys:
            if class_of(other) is class_of(value):
                self.keep_apart(value, other)
        self._keys.add(value)
        return value

    def keep_containers_apart(self) -> None:
        """Had a changed container been one object with another, that one would have had to see the change."""
        reached = [x for _, x in self.held.values()] + [
            x for x, _, y in self.taken.values() if isinstance(y, objects.PyObject)
        ]
        is_exposed = session().heap.has_changed or any(
            type(x) is np.ndarray and x.dtype.kind in "OSUMm" for x in reached
        )
        for box, (_, initial) in self.boxes.items():
            if class_of(box) is np.ndarray and is_exposed:  # Nothing watches its objects or strings.
                session().hints.learn(escapes(box), "code that runs in Python may change it")
            box.is_touched |= has_payload(box) and getattr(initial[PAYLOAD], "is_touched", False)
        for box, other in itertools.product((box for box in self.boxes if box.is_touched), self.boxes):
            if other.kind is box.kind:
                self.keep_apart(box, other)
        held = ((value, source, None) for source, value in self.held.values())
        for value, source, staged in (*self.taken.values(), *held):
            inner = gc.get_referents(value)[0] if type(value) is MappingProxyType else plain_classes.own_dict(value)
            if (entry := self.taken.get(id(inner))) and inner is not None:
                if any(isinstance(each, MutableObject) and each.is_touched for each in (staged, entry[2])):
                    session().hints.escape(
                        [source.path, entry[1].path], "it is reached both as an object and as a dict"
                    )

    def _leave_to_python(self, source: Source, value: Any) -> Value:
        """Python holds the object under every name by which this call reaches it."""
        staged = self._object(source, value)
        self.taken[id(value)] = value, source, staged
        del self.held[staged.atom]
        if reason := self.profile.reasons.get(Hint(Decision.ESCAPE, source.path)):
            self._descriptions[staged.atom] = f"{self.describe(staged)} that Python holds, since {reason}"
        return staged

    def take_function(self, function: FunctionType) -> Value:
        return self.take(self.guards.constant(function, function.__name__), function)

    def read(self, function: FunctionType) -> Closure:
        """A library's function, to be staged from its source. As a value it stays a constant."""
        if function not in self._read:
            self._read[function] = self._function(self.guards.constant(function, function.__name__), function)
        return self._read[function]

    def _builtin(self, name: str) -> Value:
        where, label = self.guards.constant(vars(builtins)), f"the builtin {name}"
        if name not in vars(builtins):
            self._require_absent(where, name, label)
            return UNBOUND
        source, value = self.guards.item(where, name, label), patches.as_patched(builtins, name)
        return value if value is NotImplemented else self.take(source, value, steady=True)

    def _attributes_of(self, cls: type) -> Source:
        members = self.profile.seen.setdefault((cls, vars), vars(cls))  # `vars` makes a new view each time.
        return self.guards.constant(members, path=f"vars({self.guards.constant(cls).path})")

    def _require_absent(self, namespace: Source, name: str, label: str) -> None:
        self.guards.require(namespace, Op.LACKS, self.guards.constant(name, label))

    def _mirror(self, key: Hashable, variable: CapturedVariable) -> None:
        self.variables[key], variable.place.created_at = variable, EXTERNAL

    def remember(self, source: Source, value: Any, staged: V) -> V:
        self.taken[id(value)] = value, source, staged
        self.origins[id(staged)] = staged, source
        return staged

    def _structured(self, source: Source, value: Any, steady: bool) -> Value:
        """The staged form of a value that is no number, or None if it has none."""
        kind, guards = type(value), self.guards
        if kind in (np.ndarray, np.memmap) and value.dtype.newbyteorder("=") in DTYPES:
            return self.remember(source, value, self._array(source, value))
        if kind is FunctionType and not is_library(value) and not _is_public(value):
            with self.using(_ours=is_ours(value.__globals__)):
                return self._function(source, value)
        if isinstance(value, _IDENTIFIED) or _is_implemented(value) or _is_module_function(value):
            guards.require(source, Op.EQUALS if kind is MethodType else Op.IS, value)
            return cast(Value, value)
        if isinstance(value, _COMPARED):
            if kind in (range, frozenset):  # Equal ones may differ in their ends, or in their items' types and order.
                self._require_that(source.label, repr(value), repr, source)
            strings = self.profile.seen.setdefault((source.path, str), set())
            strings.update([value] if kind is str and len(strings) <= MOST_STRINGS else [])
            return self._static(source, value) if len(strings) <= MOST_STRINGS else None
        is_wanted = self.profile.has(Decision.STATIC, source.path) and purity.is_unchanging(value)
        if is_wanted or kind is object or isinstance(value, purity.DESCRIPTIONS):
            met = self.profile.seen.setdefault((source.path, id), {})
            if len(met) <= MOST_STRINGS:
                guards.require(source, Op.IS, met.setdefault(id(value), value))
            return value if len(met) <= MOST_STRINGS else None
        if isinstance(value, Intrinsic):
            return self._intrinsic(source, value)
        guards.require(source, Op.HAS_TYPE, kind)
        if kind is MethodType:
            receiver = self.field(source, value, "__self__")
            function = self.field(source, value, "__func__", source.label)
            is_held = isinstance(receiver, objects.PyObject)
            return Method(receiver, value.__name__) if is_held else Partial(function, (receiver,))
        if kind is functools.partial:
            function, args, keywords = (self.field(source, value, name) for name in ("func", "args", "keywords"))
            return Partial(function, cast(Arguments, args), contents(keywords))
        if kind is slice:
            return slice(*(self.field(source, value, name) for name in ("start", "stop", "step")))
        if isinstance(value, tuple) and hasattr(value, "__dict__") and not base_of(kind):
            state = self.guards.call(vars, source, label=source.label)
            self._require_that(f"whether {source.label} has attributes", bool(vars(value)), bool, state)
            if vars(value):
                return None
        if kind in (list, dict) or kind is tuple or (isinstance(value, tuple) and not base_of(kind)):
            return self.container(source, value, steady)
        if adapter := adapter_for(kind):
            return adapter.take(source, value)
        if (staged := self._library_object(source, value, steady)) is not None:
            return staged
        if (kind is threading.local or plain_classes.is_plain(kind)) and self.budget.allows_object(source):
            is_left = replica_for(kind) or (base_of(kind) and not payloads.can_take(value))
            return None if is_left else self._box(source, value, lambda: self._state(source, value))
        return None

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
        if (replica := replica_for(np.object_ if kind is np.ndarray else kind)) is not None:
            where, state = self.guards.call(replica.take_apart, source, label=source.label), replica.take_apart(value)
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

    def field(self, source: Source, value: Any, name: str, label: str = "") -> Value:
        return self.take(self.guards.attribute(source, name, label), getattr(value, name), steady=True)

    def _state(self, source: Source, instance: Any) -> dict[str, Value]:
        guards, entries = self.guards, plain_classes.state_of(instance)
        is_direct = isinstance(type(instance).__getattribute__, WrapperDescriptorType)
        reader = vars if is_direct and entries is getattr(instance, "__dict__", None) else plain_classes.state_of
        state = guards.call(reader, source, label=source.label)
        self._require_that(f"the list of attributes of {source.label}", list(entries), list, state)
        sources = {name: guards.item(state, name, f"{source.label}.{name}") for name in entries}
        held = {PAYLOAD: payloads.take(self, source, instance)} if base_of(type(instance)) else {}
        return held | {name: self.take(sources[name], item, steady=True) for name, item in entries.items()}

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

    def _function(self, source: Source, function: FunctionType) -> Closure:
        code, namespace, guards = function.__code__, function.__globals__, self.guards
        guards.require(source, Op.HAS_TYPE, FunctionType)
        if not (source.is_constant and is_ours(namespace)):
            guards.require(guards.attribute(source, "__code__", source.label), Op.IS, code)
        if not source.is_constant:
            guards.require(guards.attribute(source, "__globals__", f"the module of {source.label}"), Op.IS, namespace)
        environment = Environment({}, None, namespace, code.co_filename, enclosing_class(code))
        defaults, keywords = function.__defaults__ or (), function.__kwdefaults__ or {}
        defaults = defaults and tuple(self._items(guards.attribute(source, "__defaults__"), defaults, steady=True))
        keywords = keywords and self._entries(guards.attribute(source, "__kwdefaults__"), keywords, steady=True)
        node = find_definition(code, namespace)
        closure = Closure(function.__name__, node, environment, defaults, keywords, function)
        closure.attributes.created_at = EXTERNAL
        if not is_library(function):
            self.remember(source, function, closure)
        for i, (variable, cell) in enumerate(zip(code.co_freevars, function.__closure__ or ())):
            label = f"the variable {variable} of {function.__name__}"
            holder = guards.item(guards.attribute(source, "__closure__"), i, label)
            environment.variables[variable] = self.cell(holder, cell)
        return closure

    def _intrinsic(self, source: Source, value: Intrinsic) -> Value:
        guards = self.guards
        if not source.is_constant:
            guards.require(source, Op.HAS_TYPE, type(value))
            self._require_that(f"the option list of {source.label}", value.identity(), type(value).identity, source)
        staged = self.remember(source, value, copy.copy(value))
        for name in value.wrapped:
            inner = getattr(value, name)
            fixed = source.is_constant and name == "function"
            label = source.label if name == "function" else f"the {name} of {source.label}"
            where = guards.constant(inner, label) if fixed else guards.attribute(source, name, label)
            setattr(staged, name, self.take(where, inner))
        return staged


def captured() -> Captures:
    return session().part(Captures)


def adopt(value: Any) -> Value:
    """The staged form of something that was made while staging, or that never changes."""
    kind = type(value)
    if kind is Scalar:
        return cast(Value, value.static() if isinstance(value.atom, Const) else value)
    if kind is np.ndarray:
        return lift(value) if value.dtype in DTYPES else refuse(f"an array of {value.dtype}")
    if base_of(kind) is tuple and hasattr(kind, "_fields") and plain_classes.is_plain(kind):
        return new_box(kind, map_items({PAYLOAD: tuple(value), **getattr(value, "__dict__", {})}, adopt))
    if isinstance(value, tuple):
        return rebuilt(kind, map(adopt, value)) if kind is tuple or hasattr(kind, "_fields") else value
    if kind in (list, dict, set):
        return new_box(kind, map_items(dict.fromkeys(value) if kind is set else value, adopt))
    if kind is MappingProxyType:
        return new_box(dict, map_items(dict(value), adopt), ContainerKind(kind))
    if isinstance(value, objects.Replica):
        return vars(value).get(OPENED_FROM) or new_replica(kind, map_items(vars(value), adopt))
    if kind is FunctionType and not is_library(value) and not hasattr(value, "takes_staged_values"):
        return captured().take_function(value)
    if kind is MethodType and isinstance(value.__func__, FunctionType) and not is_library(value.__func__):
        if not is_ours(value.__func__.__globals__):
            return Partial(adopt(value.__func__), (value.__self__,))
    return cast(Value, value)


def new_replica(cls: type[objects.Replica], state: dict[str, Value]) -> MutableObject:
    """If Python has to hold it, it is rebuilt as the user's call returns it."""
    return MutableObject(cls, state, frozenset([session().stack.library_call or session().stack.position]))


def replica_for(cls: Any) -> type[objects.Replica] | None:
    hooks.find_implementation(cls)  # It loads the part of the library that may have one.
    return objects.REPLICAS.get(cls)


def refuse(what: str) -> NoReturn:
    raise Unsupported(f"{what} is used where only Python can handle it")


def source_of(value: Value) -> Any:
    """Where a container or a function came from, if it existed before the call."""
    return captured().origins.get(id(value), (None, None))[1]


def _is_public(function: FunctionType) -> bool:
    return hooks.find_implementation(function) is not None or getattr(function, "takes_staged_values", False)


def _is_implemented(value: Any) -> bool:
    """Whether the library layer knows this callable, or this object's methods."""
    if package_of(type(value.__self__ if inspect.ismethod(value) else value)) not in ("numpy", "scipy"):
        return False
    found = any(map(hooks.find_implementation, [value, getattr(type(value), "__getitem__", None)]))
    return found or any(getattr(known, "__self__", None) is value for known in hooks.implementations)


def _is_module_function(value: Any) -> bool:
    if type(value).__name__ in ("cython_function_or_method", "fused_cython_function", "fortran"):
        return True
    if not isinstance(value, BuiltinFunctionType):
        return False
    # One from pybind11 is bound to a record of its own.
    return isinstance(value.__self__, ModuleType | type | None) or hooks.find_implementation(value) is not None


def _is_constant_key(key: Any) -> bool:
    if type(key) is tuple:
        return all(map(_is_constant_key, key))
    return isinstance(key, (*_IDENTIFIED, str, bytes, int, float, np.number))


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
