"""Takes in what a function reads from outside: arguments, globals, closure variables and all that they hold.

Numbers and arrays become parameters of the graph. Containers are copied, and anything else is guarded.
"""

from __future__ import annotations

import builtins
import copy
import enum
import functools
import inspect
from collections.abc import Hashable
from dataclasses import dataclass
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from plaingrad.backends.signature import Form
from plaingrad.frontend import classes, memory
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
LONGEST_STATIC_LIST = 32  # A longer list of numbers of one type is passed as an array.
MOST_STRINGS = 8  # A string that has had more values than this is left to Python.

_COMPARED = (str, bytes, range, frozenset, np.dtype, Primitive)
_IDENTIFIED = (type(None), bool, type(...), enum.Enum, type, ModuleType, np.ufunc, type(np.sum), FunctionType)


@dataclass
class Input:
    """A parameter of the graph. `argument` is the code for its value, which for an array may be a copy."""

    var: Var
    form: Form
    source: Source
    argument: str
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
            self.guards.require(source, f"{{}} is {first.name}")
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
            self.guards.require(source, "type({}) is {}", type(value))
            return self.object_at(source, type(value))
        return staged

    def object_at(self, source: Source, kind: type | None) -> PyObject:
        known = next((i.var for i in self.inputs if i.source == source and i.var.type.dtype == OBJECT), None)
        return PyObject(known or self._param(source, ArrayType((), OBJECT), Form.PYTHON).var, kind)

    def global_variable(self, namespace: dict[str, Any], name: str) -> Place:
        key = id(namespace), name
        if key not in self.variables:
            where = self.guards.constant(namespace)
            if name not in namespace:
                self.guards.require_text(f"{name!r} not in {where.name}")
                value = getattr(builtins, name, UNBOUND)
            elif is_ours(namespace):
                value = self.take_constant(namespace[name])
            else:
                value = self.take(self.guards.follow(where, "{}[{}]", name), namespace[name], steady=True)
            self._mirror(key, value, f"{where.name}[{name!r}] = {{}}")
        return self.variables[key].place

    def class_attribute(self, cls: type, name: str) -> Value:
        """What `cls` itself holds under `name`. A descriptor comes back as it is."""
        value = vars(cls)[name]
        if is_library(cls) or package_of(cls) == "plaingrad":
            return value
        source = self.guards.follow(self.guards.constant(vars(cls)), "{}[{}]", name)
        if hasattr(type(value), "__get__") and not isinstance(value, FunctionType | Intrinsic):
            self.guards.require(source, "{} is {}", value)
            return value
        return self.take(source, value, steady=True)

    def take_constant(self, value: Any) -> Value:
        """A value that cannot change: a library's, or one that staging has made."""
        from plaingrad.frontend.natives import adopt

        return adopt(value)

    def take_function(self, function: FunctionType) -> Value:
        return self.take(self.guards.constant(function), function)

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

    def _param(self, source: Source, type: ArrayType, form: Form, argument: str | None = None) -> Input:
        var = self.builder.param(type)
        for defined in (var, *(size for _, size in var.bound_sizes)):
            defined.born = ANCIENT
        self.inputs.append(Input(var, form, source, argument or source.name))
        return self.inputs[-1]

    def _remember(self, source: Source, value: Any, staged: Value) -> Value:
        self._taken[id(value)] = value, source, staged
        self.origins[id(staged)] = staged, source
        return staged

    def _static(self, source: Source, value: Any) -> Any:
        self.guards.require(source, "type({0}) is {1} and {0} == {2}", type(value), value)
        return value

    def _number(self, source: Source, value: Any, steady: bool) -> Value:
        whole = isinstance(value, int | np.integer)
        if self._hinted("static", source.path) and value == value:
            self.guards.require(source, "repr({}) == {}", repr(value))  # Equal zeros may differ in sign.
            return self._static(source, value)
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
        kind, follow, require = type(value), self.guards.follow, self.guards.require
        if kind in (np.ndarray, np.memmap) and value.dtype.newbyteorder("=") in DTYPES:
            return self._remember(source, value, self._array(source, value))
        if kind is FunctionType and not is_library(value) and not _is_public(value):
            outer, self._ours = self._ours, is_ours(value.__globals__)
            try:
                return self._function(source, value)
            finally:
                self._ours = outer
        if isinstance(value, _IDENTIFIED) or _is_implemented(value) or _is_module_function(value):
            require(source, "{} == {}" if kind is MethodType else "{} is {}", value)
            return value
        if isinstance(value, _COMPARED):
            strings = self.knowledge.seen.setdefault((source.path, str), set())
            strings.update([value] if kind is str and len(strings) <= MOST_STRINGS else [])
            return self._static(source, value) if len(strings) <= MOST_STRINGS else None
        if isinstance(value, Intrinsic):
            return self._intrinsic(source, value)
        require(source, "type({}) is {}", kind)
        if kind is MethodType:
            receiver = self.take(follow(source, "{}.__self__"), value.__self__, steady=True)
            function = self.take(follow(source, "{}.__func__"), value.__func__)
            return (
                Method(receiver, value.__name__) if isinstance(receiver, PyObject) else Partial(function, (receiver,))
            )
        if kind is functools.partial:
            function, args, keywords = (self._field(source, value, name) for name in ("func", "args", "keywords"))
            return Partial(function, args, keywords.load())
        if kind is slice:
            return slice(*(self._field(source, value, name) for name in ("start", "stop", "step")))
        if kind in (list, dict) or kind is tuple or (isinstance(value, tuple) and hasattr(kind, "_fields")):
            return self._container(source, value, steady)
        if classes.is_plain(kind) and len(self.inputs) < LONGEST_CONTAINER:
            state = follow(source, "{1}({0})", classes.state_of)
            return self._box(source, value, lambda: self._entries(state, classes.state_of(value), steady=True))
        return None

    def _field(self, source: Source, value: Any, name: str) -> Value:
        return self.take(self.guards.follow(source, f"{{}}.{name}"), getattr(value, name), steady=True)

    def _container(self, source: Source, value: Any, steady: bool) -> Value:
        if type(value) is list and len(value) > LONGEST_STATIC_LIST and (kind := _element_type(value)):
            return self._box(source, value, lambda: self._rows(source, value, kind))
        keys = value if isinstance(value, dict) else ()
        if len(value) > LONGEST_CONTAINER or not all(map(_is_constant_key, keys)):
            self.guards.require(source, "len({}) > 0")
            return None
        if isinstance(value, dict):
            return self._box(source, value, lambda: self._entries(source, value, steady))
        if isinstance(value, list):
            return self._box(source, value, lambda: self._items(source, value, steady))
        # A tuple of ints is usually a shape or a set of axes.
        return tuple.__new__(type(value), self._items(source, value, steady=True))

    def _items(self, source: Source, items: Any, steady: bool) -> list[Value]:
        self.guards.require(source, "len({}) == {}", len(items))
        return [self.take(self.guards.follow(source, "{}[{}]", i), item, steady=steady) for i, item in enumerate(items)]

    def _entries(self, source: Source, entries: dict[Any, Any], steady: bool) -> dict[Any, Value]:
        self.guards.require(source, "[*{}] == {}", list(entries))
        follow = self.guards.follow
        return {key: self.take(follow(source, "{}[{}]", key), item, steady=steady) for key, item in entries.items()}

    def _box(self, source: Source, value: Any, read: Any) -> Box:
        box: Box = self._remember(source, value, Box(type(value), None, frozenset([source.path])))
        box.born, box.value = ANCIENT, read()
        self.boxes[box] = source, box.value
        return box

    def _rows(self, source: Source, numbers: list[Any], kind: type) -> Rows:
        self.guards.require(source, "{1}({0}) is {2}", _element_type, kind)
        column = self._array(self.guards.follow(source, "{1}({0}, {2})", np.array, kind), np.array(numbers, kind))
        return Rows(Layout(Tree(leaf=True), (Leaf(column.dtype, 0, kind in PYTHON_DTYPES),)), (column,))

    def _array(self, source: Source, array: Any) -> Array:
        if source.path in self.overlapping:
            return self._overlapping(source)
        name, regular = self.guards.namespace.name, memory.is_regular(array)
        if not regular:
            self.guards.require(source, "type({0}) is {1} and not {2}({0})", type(array), memory.is_regular)
        if not regular or not array.flags.writeable:
            self.guards.require(source, "{}.flags.writeable is {}", array.flags.writeable)
        keys = [(source.path, array.ndim, axis) for axis in range(array.ndim)]
        shape = list(map(self._size, keys, array.shape))
        argument = source.name if regular else f"{name(memory.regular_copy)}({source.name})"
        taken = self._param(source, ArrayType(shape, array.dtype.newbyteorder("=")), Form.ARRAY, argument)
        for axis, size in taken.var.bound_sizes:
            self._sizes.setdefault(array.shape[axis], (keys[axis], size))
            session().causes[size] = [Hint("static", keys[axis])]
        taken.array, taken.cell = array, Cell(taken.var, ordered=regular, writeable=array.flags.writeable)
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
            raise Unsupported("arguments of different dtypes overlap in memory, and one is written")
        paths = list(self.overlapping)
        if self._flat is None:
            name = self.guards.namespace.name
            arrays = ", ".join(paths)
            self.guards.require_text(f"{name(memory.Geometry.of)}({arrays}) == {name(geometry)}")
            flat = self.guards.follow(Source(paths[0], paths[0]), "{1}({0})", geometry.flat)
            self._flat = self._array(flat, geometry.flat(self.overlapping[paths[0]]))
        return geometry.view(self._flat, paths.index(source.path))

    def _function(self, source: Source, function: FunctionType) -> Closure:
        code, namespace, follow = function.__code__, function.__globals__, self.guards.follow
        name = self.guards.namespace.name
        if not is_ours(namespace):
            self.guards.require_text(f"{source.name}.__code__ is {name(code)}")
        self.guards.require(source, "{}.__globals__ is {}", namespace)
        *_, owner, _ = ["<locals>", *function.__qualname__.split(".")]
        environment = Environment({}, None, namespace, code.co_filename, None if owner == "<locals>" else owner)
        defaults = self._field(source, function, "__defaults__") if function.__defaults__ else ()
        keywords = self._field(source, function, "__kwdefaults__").load() if function.__kwdefaults__ else {}
        node = find_definition(code, namespace)
        closure: Closure = Closure(function.__name__, node, environment, defaults, keywords, function)
        self._remember(source, function, closure)
        for i, (variable, cell) in enumerate(zip(code.co_freevars, function.__closure__ or ())):
            if id(cell) not in self.variables:
                holder = follow(source, "{}.__closure__[{}]", i)
                place = self._mirror(id(cell), UNBOUND, f"{holder.name}.cell_contents = {{}}")
                if _is_filled(cell):
                    place.value = self.variables[id(cell)].initial = self._field(holder, cell, "cell_contents")
                else:
                    self.guards.require(holder, "not {1}({0})", _is_filled)
            environment.variables[variable] = self.variables[id(cell)].place
        return closure

    def _intrinsic(self, source: Source, value: Intrinsic) -> Value:
        self.guards.require(source, "type({0}) is {1} and {0}.identity() == {2}", type(value), value.identity())
        staged = self._remember(source, value, copy.copy(value))
        for name in value.wrapped:
            inner = getattr(value, name)
            fixed = source.is_constant and name == "function"
            where = self.guards.constant(inner) if fixed else self.guards.follow(source, f"{{}}.{name}")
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
