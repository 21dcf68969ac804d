"""Takes in what a function reads from outside: arguments, globals, closure variables and all that they hold.

Numbers and arrays become parameters of the graph. Containers are copied, and anything else is guarded.
"""

from __future__ import annotations

import builtins
import copy
import enum
import functools
import inspect
import operator
from collections.abc import Hashable
from dataclasses import dataclass
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from plaingrad.backends.signature import Form
from plaingrad.backends.steps import Op
from plaingrad.frontend import classes, memory, wrappers
from plaingrad.frontend.frames import Environment
from plaingrad.frontend.guards import Guards, Source
from plaingrad.frontend.rows import Layout, Leaf, Rows
from plaingrad.frontend.session import Hint, Knowledge, session
from plaingrad.frontend.source import find_definition, is_library, is_ours, package_of
from plaingrad.frontend.trees import Tree
from plaingrad.frontend.values import UNBOUND, Box, Closure, Intrinsic, Method, Partial, PyObject
from plaingrad.ir import DTYPES, OBJECT, ArrayType, Builder, Var
from plaingrad.primitives import hooks
from plaingrad.primitives.base import Primitive
from plaingrad.primitives.errors import Unsupported
from plaingrad.primitives.places import Cell, Place
from plaingrad.primitives.staged import PYTHON_DTYPES, Array, Scalar, Staged, Value

ANCIENT = -1  # The birth of what existed before the call: older than any region.
LONGEST_CONTAINER = 512
MOST_GUARDS = 8192  # Past this many, any further container is left to Python.
LONGEST_STATIC_LIST = 32  # A longer list of numbers of one type is passed as an array.
MOST_STRINGS = 8  # A string that has had more values than this is left to Python.

_COMPARED = (str, bytes, range, frozenset, np.dtype, Primitive)
_IDENTIFIED = (type(None), bool, type(...), enum.Enum, type, ModuleType, np.ufunc, type(np.sum), FunctionType)


@dataclass
class Input:
    """A parameter of the graph. An array that is not regular reaches the graph as a copy."""

    var: Var
    form: Form
    source: Source
    is_regular: bool = True
    array: Any = None
    cell: Cell | None = None


@dataclass
class Variable:
    """A place that mirrors one outside. `store` is the statement that writes it back, with room for the value."""

    place: Place
    initial: Value
    store: str


class Captures:
    def __init__(
        self, knowledge: Knowledge, builder: Builder | None, overlapping: dict[str, Any] | None = None
    ) -> None:
        """Without a builder for the graph's parameters, all that is captured is constant."""
        self.knowledge, self.builder, self.is_constant = knowledge, builder or Builder(), builder is None
        self.guards = Guards()
        self.inputs: list[Input] = []
        self.variables: dict[Hashable, Variable] = {}
        self.boxes: dict[Box, tuple[Source, Any]] = {}  # Each with the contents that it had.
        self.origins: dict[int, tuple[Value, Source]] = {}  # By the id of the staged value.
        self.overlapping = overlapping or {}  # Arrays that are views of one flat cell, by path.
        self._taken: dict[int, tuple[Any, Source, Value]] = {}
        self._sizes: dict[int, tuple[Hashable, Var]] = {}
        self._ours = False  # Whether what is being taken belongs to a function of the compiler's.
        self._flat: Array | None = None

    def take(self, source: Source, value: Any, *, steady: bool = False) -> Value:
        """The staged form of `value`. A `steady` int is static until a call shows that it changes."""
        if id(value) in self._taken:
            _, first, staged = self._taken[id(value)]
            self.guards.require(source, Op.IS, first)
            return staged
        if isinstance(value, Staged):  # The library may close over one.
            return value
        if (self.is_constant or self._ours) and not isinstance(value, FunctionType | Intrinsic):
            return self.take_constant(value)
        if type(value) in (int, float, complex) or (isinstance(value, np.generic) and value.dtype in DTYPES):
            return self._number(source, value, steady)
        if isinstance(value, ArrayType):
            return self._abstract(source, value)
        staged = None if self._hinted("escape", source.path) else self._structured(source, value, steady)
        if staged is None and value is not None:
            self.guards.require(source, Op.HAS_TYPE, type(value))
            return self.object_at(source, type(value))
        return staged

    def object_at(self, source: Source, kind: type | None) -> PyObject:
        known = next((i.var for i in self.inputs if i.source == source and i.var.type.dtype == OBJECT), None)
        return PyObject(known or self._param(source, ArrayType((), OBJECT), Form.PYTHON).var, kind)

    def global_variable(self, namespace: dict[str, Any], name: str) -> Place:
        key = id(namespace), name
        if key not in self.variables:
            where, label = self.guards.constant(namespace), f"the global {name}"
            if name not in namespace:
                self._require_absent(where, name, label)
                value = getattr(builtins, name, UNBOUND)
            elif is_ours(namespace):
                value = self.take_constant(namespace[name])
            else:
                value = self.take(self.guards.item(where, name, label), namespace[name], steady=True)
            self._mirror(key, value, f"{where.name}[{name!r}] = {{}}")
        return self.variables[key].place

    def class_attribute(self, cls: type, name: str) -> Value:
        """What `cls` itself holds under `name`. A descriptor comes back as it is."""
        value = vars(cls)[name]
        if is_library(cls) or package_of(cls) == "plaingrad":
            return value
        source = self.guards.item(self._attributes_of(cls), name, f"{cls.__name__}.{name}")
        if hasattr(type(value), "__get__") and not isinstance(value, FunctionType | Intrinsic):
            self.guards.require(source, Op.IS, value)
            return value
        return self.take(source, value, steady=True)

    def class_has(self, cls: type, name: str) -> bool:
        """Whether `cls` itself holds `name`. If it does not, it must go on not holding it."""
        if name not in vars(cls) and not is_library(cls) and package_of(cls) != "plaingrad":
            self._require_absent(self._attributes_of(cls), name, f"{cls.__name__}.{name}")
        return name in vars(cls)

    def take_constant(self, value: Any) -> Value:
        """A value that cannot change: a library's, or one that staging has made."""
        from plaingrad.frontend.natives import adopt

        return adopt(value)

    def take_function(self, function: FunctionType) -> Value:
        return self.take(self.guards.constant(function, function.__name__), function)

    def require_writeable(self, source: Source, expected: bool) -> None:
        self._require_that(f"whether {source.label} is writeable", expected, _is_writeable, source)

    def _attributes_of(self, cls: type) -> Source:
        return self.guards.constant(vars(cls), path=f"vars({self.guards.namespace.name(cls)})")

    def _require_absent(self, namespace: Source, name: str, label: str) -> None:
        self._require_that(f"whether {label} exists", False, operator.contains, namespace, name)

    def _require_that(self, label: str, expected: Any, function: Any, *arguments: Any) -> None:
        self.guards.require(self.guards.call(function, *arguments, label=label), Op.EQUALS, expected)

    def _hinted(self, decision: str, subject: Hashable) -> bool:
        return Hint(decision, subject) in self.knowledge.hints

    def _varies(self, key: Hashable, value: Any) -> bool:
        if self.knowledge.seen.setdefault(key, value) != value:
            self.knowledge.varying.add(key)
        return key in self.knowledge.varying

    def _mirror(self, key: Hashable, value: Value, store: str) -> Place:
        self.variables[key] = Variable(place := Place(value), value, store)
        place.born = ANCIENT
        return place

    def _param(self, source: Source, type: ArrayType, form: Form) -> Input:
        var = self.builder.param(type)
        for defined in (var, *(size for _, size in var.bound_sizes)):
            defined.born = ANCIENT
        self.inputs.append(Input(var, form, source))
        return self.inputs[-1]

    def remember(self, source: Source, value: Any, staged: Value) -> Value:
        self._taken[id(value)] = value, source, staged
        self.origins[id(staged)] = staged, source
        return staged

    def _static(self, source: Source, value: Any) -> Any:
        self.guards.require(source, Op.HAS_TYPE, type(value))
        self.guards.require(source, Op.EQUALS, value)
        return value

    def _number(self, source: Source, value: Any, steady: bool) -> Value:
        whole = isinstance(value, int | np.integer)
        if self._hinted("static", source.path) and value == value:
            self._static(source, value)
            if not whole and not (value.real and (value.imag or not np.iscomplexobj(value))):
                self._require_that(source.label, repr(value), repr, source)  # Equal zeros may differ in sign.
            return value
        if whole and (not -(2**63) <= int(value) < 2**63 or (steady and not self._varies(source.path, value))):
            return self._static(source, value)
        weak = type(value) in PYTHON_DTYPES
        var = self._param(source, ArrayType((), np.dtype(type(value))), Form.PYTHON if weak else Form.SCALAR).var
        session().causes[var] = [Hint("static", source.path)]
        return Scalar(var, weak)

    def _abstract(self, source: Source, described: ArrayType) -> Value:
        var = self._param(source, ArrayType(described.shape, described.dtype), Form.ARRAY).var
        if not described.shape:
            return Scalar(var)
        cell = Cell(var)
        cell.born = ANCIENT
        return Array(cell)

    def _structured(self, source: Source, value: Any, steady: bool) -> Value:
        """The staged form of a value that is no number, or None if it has none."""
        kind, guards = type(value), self.guards
        if kind in (np.ndarray, np.memmap) and value.dtype.newbyteorder("=") in DTYPES:
            return self.remember(source, value, self._array(source, value))
        if kind is FunctionType and not is_library(value) and not _is_public(value):
            outer, self._ours = self._ours, is_ours(value.__globals__)
            try:
                return self._function(source, value)
            finally:
                self._ours = outer
        if isinstance(value, _IDENTIFIED) or _is_implemented(value) or _is_module_function(value):
            guards.require(source, Op.EQUALS if kind is MethodType else Op.IS, value)
            return value
        if isinstance(value, _COMPARED):
            strings = self.knowledge.seen.setdefault((source.path, str), set())
            strings.update([value] if kind is str and len(strings) <= MOST_STRINGS else [])
            return self._static(source, value) if len(strings) <= MOST_STRINGS else None
        if isinstance(value, Intrinsic):
            return self._intrinsic(source, value)
        guards.require(source, Op.HAS_TYPE, kind)
        if kind is MethodType:
            receiver = self.field(source, value, "__self__")
            function = self.field(source, value, "__func__", source.label)
            return (
                Method(receiver, value.__name__) if isinstance(receiver, PyObject) else Partial(function, (receiver,))
            )
        if kind is functools.partial:
            function, args, keywords = (self.field(source, value, name) for name in ("func", "args", "keywords"))
            return Partial(function, args, keywords.load())
        if kind is slice:
            return slice(*(self.field(source, value, name) for name in ("start", "stop", "step")))
        if kind in (list, dict) or kind is tuple or (isinstance(value, tuple) and hasattr(kind, "_fields")):
            return self.container(source, value, steady)
        if classes.is_plain(kind) and len(self.inputs) < LONGEST_CONTAINER:
            return self._box(source, value, lambda: self._state(source, value))
        return wrappers.take(self, source, value, steady)

    def field(self, source: Source, value: Any, name: str, label: str = "") -> Value:
        return self.take(self.guards.attribute(source, name, label), getattr(value, name), steady=True)

    def _state(self, source: Source, instance: Any) -> dict[str, Value]:
        guards, entries = self.guards, classes.state_of(instance)
        reader = vars if entries is getattr(instance, "__dict__", None) else classes.state_of
        state = guards.call(reader, source, label=source.label)
        self._require_that(f"the list of attributes of {source.label}", list(entries), list, state)
        sources = {name: guards.item(state, name, f"{source.label}.{name}") for name in entries}
        return {name: self.take(sources[name], item, steady=True) for name, item in entries.items()}

    def container(self, source: Source, value: Any, steady: bool) -> Value:
        if type(value) is list and len(value) > LONGEST_STATIC_LIST and (kind := _element_type(value)):
            return self._box(source, value, lambda: self._rows(source, value, kind))
        keys = value if isinstance(value, dict) else ()
        is_large = len(value) > LONGEST_CONTAINER or (value and len(self.guards.clauses) > MOST_GUARDS)
        if is_large or not all(map(_is_constant_key, keys)):
            self._require_that(f"whether {source.label} has items", True, bool, source)
            return None
        if isinstance(value, dict):
            return self._box(source, value, lambda: self._entries(source, value, steady))
        if isinstance(value, list):
            return self._box(source, value, lambda: self._items(source, value, steady))
        # A tuple of ints is usually a shape or a set of axes.
        return tuple.__new__(type(value), self._items(source, value, steady=True))

    def _items(self, source: Source, items: Any, steady: bool) -> list[Value]:
        self.guards.require(source, Op.HAS_LENGTH, len(items))
        return [self.take(self.guards.item(source, i), item, steady=steady) for i, item in enumerate(items)]

    def _entries(self, source: Source, entries: dict[Any, Any], steady: bool) -> dict[Any, Value]:
        self._require_that(f"the list of keys of {source.label}", list(entries), list, source)
        if not all(type(key) is str for key in entries):  # 1, 1.0 and True are equal keys.
            self._require_that(f"the list of keys of {source.label}", _spell_keys(entries), _spell_keys, source)
        return {key: self.take(self.guards.item(source, key), item, steady=steady) for key, item in entries.items()}

    def _box(self, source: Source, value: Any, read: Any) -> Box:
        box: Box = self.remember(source, value, Box(type(value), None, frozenset([source.path])))
        box.born, box.value = ANCIENT, read()
        self.boxes[box] = source, box.value
        return box

    def _rows(self, source: Source, numbers: list[Any], kind: type) -> Rows:
        self._require_that(f"the type of the items of {source.label}", kind, _element_type, source)
        column = self._array(self.guards.call(np.array, source, kind, label=source.label), np.array(numbers, kind))
        return Rows(Layout(Tree(leaf=True), (Leaf(column.dtype, 0, kind in PYTHON_DTYPES),)), (column,))

    def _array(self, source: Source, array: Any) -> Array:
        if source.path in self.overlapping:
            return self._overlapping(source)
        regular = memory.is_regular(array)
        if not regular:
            self.guards.require(source, Op.HAS_TYPE, type(array))
            self._require_that(f"the layout of {source.label}", memory.layout(array), memory.layout, source)
        if not regular or not array.flags.writeable:
            self.require_writeable(source, array.flags.writeable)
        keys = [(source.path, array.ndim, axis) for axis in range(array.ndim)]
        shape = list(map(self._size, keys, array.shape))
        taken = self._param(source, ArrayType(shape, array.dtype.newbyteorder("=")), Form.ARRAY)
        for axis, size in taken.var.bound_sizes:
            self._sizes.setdefault(array.shape[axis], (keys[axis], size))
            session().causes[size] = [Hint("static", keys[axis])]
        taken.array, taken.is_regular = array, regular
        taken.cell = Cell(taken.var, ordered=array.flags.c_contiguous, writeable=array.flags.writeable)
        taken.cell.born = ANCIENT
        return Array(taken.cell)

    def _size(self, key: Hashable, size: int) -> int | Var | None:
        """Static until it changes. Runtime sizes that have always been equal are one variable."""
        if not self._varies(key, size) or self._hinted("static", key):
            return size
        leader, var = self._sizes.get(size, (key, None))
        return None if self._varies((key, "equal"), leader) else var

    def _overlapping(self, source: Source) -> Array:
        geometry = memory.Geometry.of(*self.overlapping.values())
        if geometry is None:
            raise Unsupported("arrays of different kinds overlap in memory, and one is written")
        member = list(self.overlapping).index(source.path)
        if self._flat is None:
            flat = self.guards.call(geometry.flat, source, member, label=f"the memory of {source.label}")
            self._flat = self._array(flat, geometry.flat(self.overlapping[source.path], member))
        return geometry.view(self._flat, member)

    def _function(self, source: Source, function: FunctionType) -> Closure:
        code, namespace, guards = function.__code__, function.__globals__, self.guards
        guards.require(source, Op.HAS_TYPE, FunctionType)
        if not (source.is_constant and is_ours(namespace)):
            guards.require(guards.attribute(source, "__code__", source.label), Op.IS, code)
        if not source.is_constant:
            guards.require(guards.attribute(source, "__globals__", f"the module of {source.label}"), Op.IS, namespace)
        *_, owner, _ = ["<locals>", *function.__qualname__.split(".")]
        environment = Environment({}, None, namespace, code.co_filename, None if owner == "<locals>" else owner)
        defaults = self.field(source, function, "__defaults__") if function.__defaults__ else ()
        keywords = self.field(source, function, "__kwdefaults__").load() if function.__kwdefaults__ else {}
        node = find_definition(code, namespace)
        closure: Closure = Closure(function.__name__, node, environment, defaults, keywords, function)
        self.remember(source, function, closure)
        for i, (variable, cell) in enumerate(zip(code.co_freevars, function.__closure__ or ())):
            if id(cell) not in self.variables:
                label = f"the variable {variable} of {function.__name__}"
                holder = guards.item(guards.attribute(source, "__closure__"), i, label)
                place = self._mirror(id(cell), UNBOUND, f"{holder.name}.cell_contents = {{}}")
                if _is_filled(cell):
                    place.value = self.variables[id(cell)].initial = self.field(holder, cell, "cell_contents", label)
                else:
                    self._require_that(f"whether {label} is set", False, _is_filled, holder)
            environment.variables[variable] = self.variables[id(cell)].place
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


def _is_public(function: FunctionType) -> bool:
    return hooks.find_implementation(function) is not None or getattr(function, "takes_staged_values", False)


def _is_implemented(value: Any) -> bool:
    """Whether the library layer knows this callable, or this object's methods."""
    if package_of(type(getattr(value, "__self__", value) if inspect.ismethod(value) else value)) not in (
        "numpy",
        "scipy",
    ):
        return False
    found = any(map(hooks.find_implementation, [value, getattr(type(value), "__getitem__", None)]))
    return found or any(getattr(known, "__self__", None) is value for known in hooks.implementations)


def _is_module_function(value: Any) -> bool:
    return isinstance(value, BuiltinFunctionType) and isinstance(value.__self__, ModuleType | type | None)


def _is_constant_key(key: Any) -> bool:
    if type(key) is tuple:
        return all(map(_is_constant_key, key))
    return isinstance(key, (*_IDENTIFIED, str, bytes, int, float, np.number))


_is_writeable = operator.attrgetter("flags.writeable")


def _spell_keys(entries: dict[Any, Any]) -> str:
    return repr([*entries])


def _is_filled(cell: Any) -> bool:
    try:
        cell.cell_contents  # noqa: B018
    except ValueError:
        return False
    return True


def _element_type(items: list[Any]) -> type | None:
    """The one type of the items, if they are numbers that an array holds exactly."""
    kind, *others = set(map(type, items)) or [object]
    if others or not (kind in (int, float, complex) or (issubclass(kind, np.number) and np.dtype(kind) in DTYPES)):
        return None
    return None if kind is int and max(map(abs, items)) >= 2**63 else kind
