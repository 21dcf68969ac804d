"""Values that stand for runtime numbers and arrays, and behave as Python's and NumPy's do."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from plaingrad.ir import DTYPES, INDEX, OBJECT, ArrayType, Atom, Const, Size, Var
from plaingrad.staging import hooks
from plaingrad.staging.errors import NeedsValue, Unsupported
from plaingrad.staging.places import Cell

# What rules and the library compute with: a staged value, or a Python or NumPy constant.
Value: TypeAlias = Any

PYTHON_DTYPES: dict[type, np.dtype[Any]] = {kind: np.dtype(kind) for kind in (bool, int, float, complex)}


class Staged:
    """Operators, methods and NumPy's functions all go through the tables in `hooks`."""

    __slots__ = ()

    weak = False  # Whether it is a Python number, whose dtype gives way to an array's.
    type: ArrayType

    @property
    def atom(self) -> Atom:
        """The value as it is now."""
        raise NotImplementedError

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.type.dtype

    @property
    def ndim(self) -> int:
        return len(self.type.shape)

    @property
    def shape(self) -> tuple[Value, ...]:
        """Ints, and staged Python ints for the sizes that are runtime values."""
        return tuple(map(staged_size, self.type.shape))

    def static(self) -> Any:
        """The value as a Python number, NumPy scalar or array. Raises `NeedsValue` unless it is a constant."""
        atom = self.atom
        if isinstance(atom, Var):
            raise NeedsValue(atom)
        if isinstance(self, Array):
            return atom.value
        return atom.value.item() if self.weak else atom.value[()]

    def __bool__(self) -> bool:
        return bool(self.static())

    def __index__(self) -> int:
        if self.dtype.kind not in "biu":
            raise TypeError(f"'{self.dtype.name}' object cannot be interpreted as an integer")
        return operator.index(self.static())

    def __int__(self) -> int:
        return int(self.static())

    def __float__(self) -> float:
        return float(self.static())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.static(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Value, **kwargs: Any) -> Value:
        if method == "__call__":
            return hooks.dispatch(ufunc, *inputs, **kwargs)
        return hooks.dispatch(getattr(np.ufunc, method), ufunc, *inputs, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Value:
        return hooks.dispatch(function, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name in hooks.properties:
            return hooks.properties[name](self)
        if name in hooks.methods:
            return functools.partial(hooks.methods[name], self)
        raise AttributeError(f"a staged value has no attribute {name!r}")

    def __repr__(self) -> str:
        return f"<staged {self.type}>"

    __hash__ = object.__hash__


class Scalar(Staged):
    """A Python number or a NumPy scalar, which nothing can change."""

    __slots__ = ("_atom", "type", "weak")

    def __init__(self, atom: Atom, weak: bool = False) -> None:
        self._atom = atom
        self.type = atom.type
        self.weak = weak

    @property
    def atom(self) -> Atom:
        return self._atom


@dataclass(frozen=True)
class ViewStep:
    """One link in the index map of a view: a `read`, `permute`, `reshape` or `broadcast` and its other inputs.

    A view that only some paths have made has operands on the others too, which may be out of bounds. Its last step
    then has the bool `exists`. Code looks into such a view only on the right paths, but it may pass it on along any.
    """

    primitive: Any
    operands: tuple[Atom, ...] = ()
    exists: Atom | None = None


class Array(Staged):
    """A NumPy array: a cell, and the index map through which this array reads and writes it."""

    __slots__ = ("cell", "steps", "type")

    is_iterator = False  # Whether it stands for a flat iterator, which in Python has a position too.

    def __init__(self, cell: Cell, steps: tuple[ViewStep, ...] = (), type: ArrayType | None = None) -> None:
        self.cell = cell
        self.steps = steps
        self.type = type or cell.type

    @property
    def exists(self) -> Atom | None:
        """Whether the path taken has made this view, unless that is certain."""
        return self.steps[-1].exists if self.steps else None

    @property
    def atom(self) -> Atom:
        if self.exists is not None:
            from plaingrad.primitives.views import read_if_it_exists

            return read_if_it_exists(self)
        atom: Atom = self.cell.load()
        for step in self.steps:
            (atom,) = step.primitive.emit(atom, *step.operands)
        return atom

    @property
    def ordered(self) -> bool:
        """Whether the strides surely descend, so that NumPy gives C order to what it computes from this array."""
        return self.ndim < 2 or (self.cell.ordered and all(step.primitive.keeps_order for step in self.steps))

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Value]:
        return (hooks.dispatch(operator.getitem, self, i) for i in range(len(self)))


def _define_operators() -> None:
    def forward(function: Any) -> Callable[..., Value]:
        return lambda *operands: hooks.dispatch(function, *operands)

    def reflected(function: Any) -> Callable[..., Value]:
        return lambda self, other: hooks.dispatch(function, other, self)

    for name in [
        "add",
        "sub",
        "mul",
        "truediv",
        "floordiv",
        "mod",
        "pow",
        "matmul",
        "and",
        "or",
        "xor",
        "lshift",
        "rshift",
    ]:
        setattr(Staged, f"__{name}__", forward(getattr(operator, f"__{name}__")))
        setattr(Staged, f"__r{name}__", reflected(getattr(operator, f"__{name}__")))
        setattr(Array, f"__i{name}__", forward(getattr(operator, f"__i{name}__")))
    for name in ["lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert", "getitem", "setitem"]:
        setattr(Staged, f"__{name}__", forward(getattr(operator, name)))


_define_operators()


def wrap(atom: Atom, *, ordered: bool = True) -> Value:
    """A NumPy scalar or a new array with this value."""
    return Array(Cell(atom, ordered=ordered or atom.type.ndim < 2)) if atom.type.shape else Scalar(atom)


def lift(value: Value) -> Value:
    """`value` as a staged value. A constant array is copied; a sequence goes through `np.array`."""
    if isinstance(value, Staged):
        return value
    if type(value) in PYTHON_DTYPES:
        if type(value) is int and not -(2**63) <= value < 2**63:
            raise Unsupported("an int needs more than 64 bits")
        return Scalar(Const(value, PYTHON_DTYPES[type(value)]), weak=True)
    if isinstance(value, np.generic) and value.dtype in DTYPES:
        return Scalar(Const(value))
    if type(value) is np.ndarray and value.dtype in DTYPES:
        return Array(Cell(Const(value), ordered=value.flags.c_contiguous))
    if isinstance(value, list | tuple | range):
        return hooks.dispatch(np.array, value)
    raise Unsupported(f"a {type(value).__name__} is used as a number or an array")


def atom_of(value: Value) -> Atom:
    return value if isinstance(value, Var | Const) else lift(value).atom


def is_object(value: Value) -> bool:
    """Whether it stands for a Python value that compiled code cannot look into."""
    return isinstance(value, Staged) and value.dtype == OBJECT


def staged_size(size: Size) -> Value:
    """A size as `shape` shows it."""
    return Scalar(size, weak=True) if isinstance(size, Var) else size


def size_of(value: Value) -> Size:
    """The inverse of `staged_size`, for an int64 that is known not to be negative."""
    if isinstance(value, Staged | Const):
        value = atom_of(value)
        assert value.type == ArrayType((), INDEX), f"a size cannot be {value.type}"
        return value if isinstance(value, Var) else int(value.value)
    return value if isinstance(value, Var) else operator.index(value)
