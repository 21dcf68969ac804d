"""Closure conversion: arguments, globals, closure variables and all that they hold become inputs of the graph.

Numbers and arrays become parameters. Containers are copied, and anything else is a constant under a guard.
"""

from __future__ import annotations

import builtins
import copy
import functools
import inspect
import sys
import threading
from collections.abc import Hashable
from dataclasses import dataclass
from types import (
    BuiltinFunctionType,
    CellType,
    FunctionType,
    MappingProxyType,
    MethodType,
    ModuleType,
)
from typing import Any, NoReturn, cast

import numpy as np

from plaingrad.backends.guard_program import Op
from plaingrad.frontend.capture import payloads
from plaingrad.frontend.capture.adapters import adapter_for
from plaingrad.frontend.capture.guards import Source
from plaingrad.frontend.capture.objects import IDENTIFIED, Objects, replica_for
from plaingrad.frontend.reflection import plain_classes, purity
from plaingrad.frontend.reflection.builtin_bases import PAYLOAD, base_of
from plaingrad.frontend.reflection.plain_classes import is_filled
from plaingrad.frontend.state.hints import Decision, Hint, Profile
from plaingrad.frontend.state.owners import DynamicallyScoped
from plaingrad.frontend.state.session import new_box, session
from plaingrad.frontend.syntax.source import (
    enclosing_class,
    find_definition,
    is_library,
    is_ours,
    package_of,
)
from plaingrad.frontend.values import objects
from plaingrad.frontend.values.callables import Closure, Environment, Intrinsic, Method, Partial
from plaingrad.frontend.values.objects import EXTERNAL, RECIPES, UNBOUND, Arguments, ContainerKind, MutableObject, Value
from plaingrad.frontend.values.queries import contents, map_items, rebuilt
from plaingrad.ir import DTYPES, ArrayType, Builder, Const
from plaingrad.ir.location import is_installed
from plaingrad.staging import hooks, patches
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.places import Place
from plaingrad.staging.primitive import Primitive
from plaingrad.staging.staged import Scalar, Staged, lift

OPENED_FROM = "__box__"  # The attribute by which an exported replica knows its box.
MOST_STRINGS = 8  # A string that has had more values than this is left to Python.

_COMPARED = (str, bytes, range, frozenset, np.dtype, Primitive)


class OuterPlace(Place):
    """That of a variable from before the call."""

    __slots__ = ("is_touched",)

    def __init__(self, value: Value) -> None:
        super().__init__(value)
        self.created_at, self.is_touched = EXTERNAL, False  # As for a container, no undo resets that.

    def store(self, value: Value) -> None:
        self.is_touched = True
        super().store(value)


@dataclass
class CapturedVariable:
    """A place that mirrors one outside. `store` is the statement that writes it back, with room for the value."""

    place: OuterPlace
    initial: Value
    store: str
    holder: Source | None  # The namespace or the cell, unless it is the compiler's own.
    name: str | None  # Its key in a namespace.
    subject: Hashable  # It names the variable in hints.


class Captures(Objects, DynamicallyScoped):
    def __init__(self, profile: Profile, builder: Builder | None, overlapping: dict[str, Any] | None = None) -> None:
        """Without a builder for the graph's parameters, all that is captured is constant."""
        super().__init__(profile, builder or Builder(), overlapping or {})
        self.is_constant = builder is None
        self.is_part = False  # Whether Python goes on with the function, and so can tell all that is shared.
        self.variables: dict[Hashable, CapturedVariable] = {}
        self.class_attributes: set[tuple[type, str]] = set()
        self.guarded_classes: set[type] = set()
        self.held_cells: dict[Place, Source] = {}  # The closure variables that have escaped to Python.
        self._cells: dict[int, Source] = {}  # By the id of the cell.
        self.keys: set[MutableObject | Closure] = set()  # Those that have been hashed by identity.
        self._read: dict[FunctionType, Closure] = {}
        self._ours = False  # Whether what is being taken belongs to a function of the compiler's.

    def take(self, source: Source, value: Any, *, steady: bool = False) -> Value:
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

    def take_member(self, source: Source, value: Any, namespace: dict[str, Any]) -> Value:
        """A global, or an attribute of a class, of the module that has this namespace."""
        with self.using(_in_package=source if is_installed(str(namespace.get("__file__"))) else None):
            return self.take(source, value, steady=True)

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
                self.require_absent(where, name, label)
                value = self._builtin(name)
            elif is_library(module := sys.modules.get(namespace.get("__name__", ""), Captures)):
                source = self.guards.item(where, name, f"{module.__name__}.{name}")
                value = self.take_from_library(source, namespace[name])
            else:
                value = self.take_member(self.guards.item(where, name, label), namespace[name], namespace)
            store, holder = f"{where.name}[{name!r}] = {{}}", None if is_ours(namespace) else where
            self.variables[key] = CapturedVariable(OuterPlace(value), value, store, holder, name, key)
        return self.variables[key].place

    def outer_variable(self, key: Hashable, initial: Value, store: str) -> Place:
        """The place of some other state of the process, which has been put under a guard."""
        if key not in self.variables:
            self.variables[key] = CapturedVariable(OuterPlace(initial), initial, store, None, None, key)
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
            self.variables[id(cell)] = variable = CapturedVariable(
                OuterPlace(UNBOUND), UNBOUND, store, source, None, source.path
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
            self.require_absent(where, name, label)
            return UNBOUND
        source, value = self.guards.item(where, name, label), patches.as_patched(builtins, name)
        return value if value is NotImplemented else self.take(source, value, steady=True)

    def require_absent(self, namespace: Source, name: str, label: str) -> None:
        self.guards.require(namespace, Op.LACKS, self.guards.constant(name, label))

    def _structured(self, source: Source, value: Any, steady: bool) -> Value:
        """The staged form of a value that is no number, or None if it has none."""
        kind, guards = type(value), self.guards
        if kind in (np.ndarray, np.memmap) and value.dtype.newbyteorder("=") in DTYPES:
            return self.remember(source, value, self._array(source, value))
        if kind is FunctionType and not is_library(value) and not _is_public(value):
            with self.using(_ours=is_ours(value.__globals__)):
                return self._function(source, value)
        if isinstance(value, IDENTIFIED) or _is_implemented(value) or _is_module_function(value):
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
            return Partial(function, cast(Arguments, args), contents(keywords), kind)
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
    if type(value).__name__ in ("cython_function_or_method", "fused_cython_function", "fortran", "method_descriptor"):
        return True
    if not isinstance(value, BuiltinFunctionType):
        return False
    # One from pybind11 is bound to a record of its own.
    return isinstance(value.__self__, ModuleType | type | None) or hooks.find_implementation(value) is not None
