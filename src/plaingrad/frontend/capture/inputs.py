"""The parameters of a call's graph. Sizes and captured ints are specialised on until a call shows that they vary."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from plaingrad.backends.guard_program import Op
from plaingrad.backends.signature import Form
from plaingrad.frontend.capture import overlaps
from plaingrad.frontend.capture.adapters import adapter_for
from plaingrad.frontend.capture.guards import Guards, Source
from plaingrad.frontend.reflection import purity
from plaingrad.frontend.state.hints import Decision, Hint, Profile
from plaingrad.frontend.state.session import session
from plaingrad.frontend.syntax.source import an_instance_of
from plaingrad.frontend.values.objects import EXTERNAL, PyObject, Value
from plaingrad.ir import OBJECT, ArrayType, Atom, Builder, Var
from plaingrad.staging.axis_order import AxisOrder
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.places import Cell
from plaingrad.staging.staged import PYTHON_DTYPES, Array, Scalar

MOST_CONSTANTS = 4096  # Guards. Past so many, a package's floats are parameters, which need none.


@dataclass(eq=False)
class Input:
    """A parameter of the graph. An array that is not regular reaches the graph as a copy."""

    var: Var
    form: Form
    source: Source
    is_regular: bool = True
    array: Any = None
    number: Any = None
    cell: Cell | None = None
    has_gaps: bool = False  # Whether it may cover memory that lies between the elements of the caller's arrays.

    @property
    def is_touched(self) -> bool:
        return self.cell is not None and self.cell.is_touched

    @property
    def is_written_in_parts(self) -> bool:
        return self.cell is not None and not self.cell.is_replaced

    @property
    def final_value(self) -> Atom:
        return self.var if self.cell is None else cast(Atom, self.cell.load())


class Inputs:
    def __init__(self, profile: Profile, builder: Builder, overlapping: dict[str, Any]) -> None:
        self.profile, self.builder = profile, builder
        self.guards = Guards()
        self.inputs: list[Input] = []
        self.overlapping = overlapping  # Arrays that are views of one flat cell, by path.
        self._sizes: dict[int, tuple[Hashable, Var]] = {}
        self._flat: Array | None = None
        self._in_package: Source | None = None  # The global or class attribute of a package that is being taken.
        self._descriptions: dict[Atom, str] = {}
        self.namespaces: dict[Atom, dict[str, Any]] = {}  # What `globals()` has given.
        self.held: dict[Atom, tuple[Source, Any]] = {}  # The objects from outside that are not looked into.

    def object_at(self, source: Source, kind: type | None) -> PyObject:
        known = next((i.var for i in self.inputs if i.source == source and i.var.type.dtype == OBJECT), None)
        return PyObject(known or self._param(source, ArrayType((), OBJECT), Form.PYTHON).var, kind)

    def specialise(self, value: PyObject) -> None:
        """Start again with it as a constant, if it is of a kind that never changes."""
        if value.atom in self.held and purity.is_unchanging(self.held[value.atom][1]):
            session().hints.learn([Hint(Decision.STATIC, self.held[value.atom][0].path)])

    def describe(self, value: PyObject) -> str:
        """An object that only Python can handle, as a message names it."""
        return self._descriptions.get(value.atom) or (an_instance_of(value.kind) if value.kind else "a Python object")

    def require_writeable(self, source: Source, expected: bool) -> None:
        self._require_that(f"whether {source.label} is writeable", expected, overlaps.is_writeable, source)

    def _require_that(self, label: str, expected: Any, function: Any, *arguments: Any) -> None:
        self.guards.require(self.guards.call(function, *arguments, label=label), Op.EQUALS, expected)

    def _varies(self, key: Hashable, value: Any) -> bool:
        if self.profile.seen.setdefault(key, value) != value:
            self.profile.varying.add(key)
        return key in self.profile.varying

    def _param(self, source: Source, type: ArrayType, form: Form) -> Input:
        var = self.builder.param(type)
        for defined in (var, *(size for _, size in var.bound_sizes)):
            defined.created_at = EXTERNAL
        self.inputs.append(Input(var, form, source))
        return self.inputs[-1]

    def _object(self, source: Source, value: Any) -> PyObject:
        self.guards.require(source, Op.HAS_TYPE, kind := type(value))
        staged = self.object_at(source, kind)
        self.held[staged.atom] = source, value
        if kind in (np.ndarray, np.memmap):  # One of another dtype may well compile.
            self.guards.require(self.guards.attribute(source, "dtype"), Op.EQUALS, value.dtype)
            self._descriptions[staged.atom] = f"an array of {value.dtype}"
        elif (adapter := adapter_for(kind)) and (description := adapter.describe(kind)):
            self._descriptions[staged.atom] = description
        return staged

    def _static(self, source: Source, value: Value) -> Value:
        self.guards.require(source, Op.HAS_TYPE, type(value))
        self.guards.require(source, Op.EQUALS, value)
        return value

    def _number(self, source: Source, value: Any, steady: bool) -> Value:
        whole = isinstance(value, int | np.integer)
        if (self.profile.has(Decision.STATIC, source.path) or self._is_coefficient(source, value)) and value == value:
            static = self._static(source, value)
            if not whole and not (value.real and (value.imag or not np.iscomplexobj(value))):
                self._require_that(source.label, repr(value), repr, source)  # Equal zeros may differ in sign.
            return static
        if whole and (not -(2**63) <= int(value) < 2**63 or (steady and not self._varies(source.path, value))):
            return self._static(source, value)
        weak = type(value) in PYTHON_DTYPES
        taken = self._param(source, ArrayType((), np.dtype(type(value))), Form.PYTHON if weak else Form.SCALAR)
        taken.number = value
        session().hints.causes[taken.var] = [Hint(Decision.STATIC, source.path)]
        return Scalar(taken.var, weak)

    def _is_coefficient(self, source: Source, value: Any) -> bool:
        """Whether it is a float of a package's own, which is a constant until one under the same name changes.

        Guarding a zero would take a call of Python, for its sign.
        """
        if self._in_package is None or not isinstance(value, float) or len(self.guards.clauses) > MOST_CONSTANTS:
            return False
        if self._varies((source.path, float), repr(value)):
            self.profile.varying.add((self._in_package.path, float))
        return bool(value) and (self._in_package.path, float) not in self.profile.varying

    def _abstract(self, source: Source, described: ArrayType) -> Value:
        var = self._param(source, ArrayType(described.shape, described.dtype), Form.ARRAY).var
        if not described.shape:
            return Scalar(var)
        cell = Cell(var)
        cell.created_at = EXTERNAL
        return Array(cell)

    def _array(self, source: Source, array: Any) -> Array:
        if type(array) is np.memmap:  # It computes as a plain view of its memory does.
            self.guards.require(source, Op.HAS_TYPE, np.memmap)
            source, array = self.guards.call(np.asarray, source, label=source.label), np.asarray(array)
        if source.path in self.overlapping:
            return self._overlapping(source)
        regular, writeable = overlaps.is_regular(array), overlaps.is_writeable(array)
        if not regular:
            self.guards.require(source, Op.HAS_TYPE, type(array))
            self._require_that(f"the layout of {source.label}", overlaps.layout(array), overlaps.layout, source)
        if not regular or not writeable:
            self.require_writeable(source, writeable)
        keys = [(source.path, array.ndim, axis) for axis in range(array.ndim)]
        shape = list(map(self._size, keys, array.shape))
        taken = self._param(source, ArrayType(shape, array.dtype.newbyteorder("=")), Form.ARRAY)
        for axis, size in taken.var.bound_sizes:
            self._sizes.setdefault(array.shape[axis], (keys[axis], size))
            session().hints.causes[size] = [Hint(Decision.STATIC, keys[axis])]
        taken.array, taken.is_regular = array, regular
        taken.cell = Cell(taken.var, order=AxisOrder.of(array), writeable=writeable)
        taken.cell.created_at, taken.cell.is_swapped = EXTERNAL, not array.dtype.isnative
        taken.cell.source = source
        return Array(taken.cell)

    def _size(self, key: Hashable, size: int) -> int | Var | None:
        """Static until it changes. Runtime sizes that have always been equal are one variable."""
        if not self._varies(key, size) or self.profile.has(Decision.STATIC, key):
            return size
        leader, var = self._sizes.get(size, (key, None))
        return None if self._varies((key, "equal"), leader) else var

    def _overlapping(self, source: Source) -> Array:
        geometry = overlaps.Geometry.of(*self.overlapping.values())
        if geometry is None:
            raise Unsupported("arrays of different kinds, or in separate groups, overlap in memory and are written")
        member = list(self.overlapping).index(source.path)
        if self._flat is None:
            flat = self.guards.call(geometry.flat, source, member, label=f"the memory of {source.label}")
            self._flat = self._array(flat, geometry.flat(self.overlapping[source.path], member))
            next(taken for taken in self.inputs if taken.cell is self._flat.cell).has_gaps = True
        return geometry.view(self._flat, member)
