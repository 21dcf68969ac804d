"""Staged values (tracers): they stand for runtime numbers and arrays, and behave as Python's and NumPy's do.

An operation on one computes nothing. It adds nodes to the graph that is being built, and gives a new staged value.
"""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from plaingrad.ir import DTYPES, INDEX, OBJECT, ArrayType, Atom, Const, Size, Var
from plaingrad.staging import hooks
from plaingrad.staging.axis_order import AxisOrder
from plaingrad.staging.errors import NeedsValue, Unsupported
from plaingrad.staging.places import Cell

# What rules and the library compute with: a staged value, or a Python or NumPy constant.
Operand: TypeAlias = "Staged | int | float | complex | np.generic | np.ndarray[Any, Any]"
# A size or a position: an int, or a staged integer if it is only known at run time.
Int: TypeAlias = "int | Staged"
# A Python number or a staged value, without and with complex numbers.
Real: TypeAlias = "Int | float"
Numeric: TypeAlias = "Real | complex"
# What a user may pass for an array.
ArrayLike: TypeAlias = "Operand | Sequence[ArrayLike]"
Input: TypeAlias = "Operand | Atom"  # What a primitive can be applied to.
Index: TypeAlias = "Int | Atom"  # A size or a position, in any of its forms.
Tangent: TypeAlias = "Staged | None"  # Or a cotangent. None is zero.
Tangents: TypeAlias = "Sequence[Tangent]"

PYTHON_DTYPES: dict[type, np.dtype[Any]] = {kind: np.dtype(kind) for kind in (bool, int, float, complex)}


def _unary(function: Callable[..., Any]) -> Callable[[Staged], Staged]:
    return lambda self: hooks.dispatch(function, self)


def _binary(function: Callable[..., Any]) -> Callable[[Staged, Operand], Staged]:
    return lambda *operands: hooks.dispatch(function, *operands)


def _reflected(function: Callable[..., Any]) -> Callable[[Staged, Operand], Staged]:
    return lambda self, other: hooks.dispatch(function, other, self)


class Staged:
    """A staged number or array. Operators, methods and NumPy's functions all go through the tables in `hooks`."""

    __slots__ = ()

    weak = False  # Whether it is a Python number, whose dtype gives way to an array's.
    type: ArrayType

    # Those of the library's properties and methods that the compiler itself uses. `__getattr__` finds them.
    T: Staged
    mT: Staged
    real: Staged
    imag: Staged
    size: Int
    itemsize: int
    all: Callable[..., Staged]
    any: Callable[..., Staged]
    astype: Callable[..., Staged]
    conjugate: Callable[[], Staged]
    copy: Callable[..., Staged]
    cumprod: Callable[..., Staged]
    cumsum: Callable[..., Staged]
    max: Callable[..., Staged]
    mean: Callable[..., Staged]
    min: Callable[..., Staged]
    ravel: Callable[..., Staged]
    reshape: Callable[..., Staged]
    sum: Callable[..., Staged]
    transpose: Callable[..., Staged]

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
    def shape(self) -> tuple[Int, ...]:
        """Ints, and staged Python ints for the sizes that are runtime values."""
        return tuple(map(staged_size, self.type.shape))

    def static(self) -> Any:
        """The value as a Python number, NumPy scalar or array. Raises `NeedsValue` unless it is a constant."""
        atom = hooks.constant_for(self.atom) if isinstance(self.atom, Var) else self.atom
        if atom is None:
            raise NeedsValue(self.atom)
        if isinstance(self, Array):
            return atom.value
        return atom.value.item() if self.weak else atom.value[()]

    def __bool__(self) -> bool:
        decide = hooks.tester_in(sys._getframe(1)) if type(self.atom) is Var else None
        return bool(self.static()) if decide is None else decide(self)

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

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method == "__call__":
            return hooks.dispatch(ufunc, *inputs, **kwargs)
        return hooks.dispatch(getattr(np.ufunc, method), ufunc, *inputs, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return hooks.dispatch(function, *args, **kwargs)

    if TYPE_CHECKING:

        def __iter__(self) -> Iterator[Staged]: ...  # Python falls back on `__getitem__`.

    else:  # A type checker would take any name at all for an attribute.

        def __getattr__(self, name: str) -> Any:
            if name in hooks.properties:
                return hooks.properties[name](self)
            if name in hooks.methods:
                return functools.partial(hooks.call, hooks.real_method(name), hooks.methods[name], self)
            raise AttributeError(f"a staged value has no attribute {name!r}")

    def __getitem__(self, key: object) -> Staged:
        item: Staged = hooks.dispatch(operator.getitem, self, key)
        return item

    def __setitem__(self, key: object, value: object) -> None:
        hooks.dispatch(operator.setitem, self, key, value)

    def __repr__(self) -> str:
        if hooks.tester_in(sys._getframe(1)):
            raise TypeError("it makes text of a runtime value")
        return f"<staged {self.type}>"

    __add__, __radd__ = _binary(operator.add), _reflected(operator.add)
    __sub__, __rsub__ = _binary(operator.sub), _reflected(operator.sub)
    __mul__, __rmul__ = _binary(operator.mul), _reflected(operator.mul)
    __truediv__, __rtruediv__ = _binary(operator.truediv), _reflected(operator.truediv)
    __floordiv__, __rfloordiv__ = _binary(operator.floordiv), _reflected(operator.floordiv)
    __mod__, __rmod__ = _binary(operator.mod), _reflected(operator.mod)
    __pow__, __rpow__ = _binary(operator.pow), _reflected(operator.pow)
    __matmul__, __rmatmul__ = _binary(operator.matmul), _reflected(operator.matmul)
    __and__, __rand__ = _binary(operator.and_), _reflected(operator.and_)
    __or__, __ror__ = _binary(operator.or_), _reflected(operator.or_)
    __xor__, __rxor__ = _binary(operator.xor), _reflected(operator.xor)
    __lshift__, __rlshift__ = _binary(operator.lshift), _reflected(operator.lshift)
    __rshift__, __rrshift__ = _binary(operator.rshift), _reflected(operator.rshift)
    __lt__, __le__ = _binary(operator.lt), _binary(operator.le)
    __gt__, __ge__ = _binary(operator.gt), _binary(operator.ge)
    __eq__, __ne__ = _binary(operator.eq), _binary(operator.ne)  # type: ignore[assignment]  # Elementwise, as NumPy's.
    __neg__, __pos__ = _unary(operator.neg), _unary(operator.pos)
    __abs__, __invert__ = _unary(operator.abs), _unary(operator.invert)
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

    def read(self, view: Array) -> Atom:
        """The elements of a view whose last step this is."""
        atom: Atom = view.cell.load()
        for step in view.steps:
            (atom,) = step.primitive.emit(atom, *step.operands)
        return atom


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
        return self.steps[-1].read(self) if self.steps else self.cell.load()

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Staged]:
        return (self[i] for i in range(len(self)))


for _name in "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split():
    setattr(Array, f"__i{_name}__", _binary(getattr(operator, f"__i{_name}__")))  # Each has the type of its plain form.


def wrap(atom: Atom) -> Staged:
    """A NumPy scalar or a new array with this value."""
    return wrap_array(atom) if atom.type.shape else Scalar(atom)


def wrap_array(atom: Atom) -> Array:
    """A new array with this value, which may have no axes."""
    return Array(Cell(atom))


def lift(value: object) -> Staged:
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
        return Array(Cell(Const(value), order=AxisOrder.of(value)))
    if isinstance(value, list | tuple | range):
        array: Staged = hooks.dispatch(np.array, value)
        return array
    raise Unsupported(f"a {type(value).__name__} is used as a number or an array")


def atom_of(value: Operand | Atom) -> Atom:
    return value if isinstance(value, Var | Const) else lift(value).atom


def is_object(value: object) -> bool:
    """Whether it stands for a Python value that compiled code cannot look into."""
    return isinstance(value, Staged) and value.dtype == OBJECT


def staged_size(size: Size) -> Int:
    """A size as `shape` shows it."""
    return Scalar(size, weak=True) if isinstance(size, Var) else size


def size_of(value: Int | Atom) -> Size:
    """The inverse of `staged_size`, for an int64 that is known not to be negative."""
    if isinstance(value, Staged | Const):
        value = atom_of(value)
        assert value.type == ArrayType((), INDEX), f"a size cannot be {value.type}"
        return value if isinstance(value, Var) else int(value.value)
    return value if isinstance(value, Var) else operator.index(value)
