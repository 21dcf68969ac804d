"""Arrays of objects, strings and dates, whose shape and indices are constants. NumPy itself moves their items about.

An array of objects holds a tuple of staged values, and any other holds its bytes, which never change. A view
holds its base and the call that made it, so it sees the writes to that base.
"""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, cast

import numpy as np

from plaingrad.frontend.capture.captures import new_replica
from plaingrad.frontend.operations import interop, method_calls
from plaingrad.frontend.state.session import resolve
from plaingrad.frontend.values.callables import takes_staged_values
from plaingrad.frontend.values.objects import SUBSTITUTES, MutableObject, Value
from plaingrad.frontend.values.queries import class_of, contents, is_number, is_static
from plaingrad.library.support.replicas import Replica
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Array

MOST_OBJECTS = 256


@dataclass(frozen=True, eq=False)
class _Item:
    """NumPy does not look inside it."""

    value: Value


@dataclass(frozen=True)
class _Step:
    """A method and its arguments. Equal steps are equal constants."""

    name: str
    spelling: str
    args: tuple[Any, ...] = field(compare=False)

    def __call__(self, array: Any) -> Any:
        return getattr(array, self.name)(*self.args)


def _built(shape: tuple[int, ...], dtype: Any, items: Any) -> Any:
    if dtype.hasobject:
        return np.fromiter(items, object, len(items)).reshape(shape)
    return np.frombuffer(bytearray(items, "latin-1"), dtype).reshape(shape)


def _parts(real: Any) -> dict[str, Any]:
    items = tuple(real.flat) if real.dtype.hasobject else real.tobytes().decode("latin-1")
    return {"shape": real.shape, "dtype": real.dtype, "items": items}


def _opened(array: Value) -> tuple[MutableObject, Any, Any]:
    """The array that owns the items, a real array for that one, and the view of it that stands for `array`."""
    state = contents(array := cast(MutableObject, resolve(array)))
    if "base" in state:
        owner, whole, part = _opened(state["base"])
        return owner, whole, interop.constant(state["step"])(part)
    shape, dtype = interop.constant((state["shape"], state["dtype"]))
    held: Any = resolve(state["items"])
    items = list(map(_Item, held)) if dtype.hasobject else interop.constant(held)
    return array, (whole := _built(shape, dtype, items)), whole


def _staged(real: Any) -> Any:
    if isinstance(real, list):
        return list(map(_staged, real))
    if isinstance(real, np.ndarray) and real.dtype.kind in "OSUMm":
        if real.dtype.hasobject and real.size > MOST_OBJECTS:
            raise Unsupported(f"an array has more than {MOST_OBJECTS} objects")
        parts = _parts(real)
        items = tuple(map(_staged, parts["items"])) if real.dtype.hasobject else parts["items"]
        return new_replica(ObjectArray, parts | {"items": items})
    return real.value if isinstance(real, _Item) else real


@takes_staged_values
def _apply(array: Value, name: str, args: Value) -> Any:
    """A method that only moves items about."""
    given = interop.constant(args)
    real, step = _opened(array)[2], _Step(name, repr(given), given)
    if isinstance(result := step(real), np.ndarray) and np.may_share_memory(result, real):
        return new_replica(ObjectArray, {"shape": result.shape, "dtype": result.dtype, "base": array, "step": step})
    return _staged(result)


@takes_staged_values
def _rows(array: Value) -> tuple[Any, ...]:
    return tuple(_apply(array, "__getitem__", (i,)) for i in range(len(_opened(array)[2])))


@takes_staged_values
def _store(array: Value, key: Value, value: Value) -> None:
    (owner, whole, part), value, index = _opened(array), resolve(value), interop.constant(key)
    is_one = not isinstance(part[index], np.ndarray) and not (isinstance(value, Array) and not value.ndim)
    if getattr(value, "kind", None) is ObjectArray and not is_one and contents(value)["dtype"] == part.dtype:
        new = _opened(value)[2]
    elif is_one or is_number(value) or value is None or type(value) is str:
        new = _Item(value)
    elif np.ndim(part[index]) == 1 and type(items := _along_first_axis(value)) in (list, tuple):
        new = np.fromiter(map(_Item, items), object, len(items))
    else:
        raise Unsupported("an array or a container is spread over an array of objects")
    if not part.dtype.hasobject:
        raise Unsupported("an array of strings is written")
    part[index] = new
    owner.overwrite(owner.load() | {"items": tuple(item.value for item in whole.flat)})


def _along_first_axis(value: Value) -> Any:
    """NumPy stores the items of a list as they are, and those of a vector as Python's numbers."""
    is_vector = isinstance(value, Array) and value.ndim == 1
    return contents(resolve(method_calls.call_method(value, "tolist", (), {}))) if is_vector else contents(value)


@takes_staged_values
def _compare(array: Value, name: str, other: Value) -> Any:
    return getattr(interop.constant(array), name)(interop.constant(other))


@takes_staged_values
def _is_in_c_order(array: Value) -> bool:
    return bool(_opened(array)[2].flags.c_contiguous)


@takes_staged_values
def _is_runtime_number(key: Value) -> bool:
    return is_number(key := resolve(key)) and not is_static(key)


def _moving(name: str) -> Callable[..., Any]:
    return lambda self, *args: _apply(self, name, args)


def _of_the_item(operation: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def apply(self: Any, other: Any) -> Any:
        if self.shape or self.dtype != object or not np.isscalar(other):
            raise Unsupported("arithmetic is compiled for an array of one object with no axes, and a number")
        return operation(self.item(), other.item() if isinstance(other, np.generic) else other)

    return apply


def _as_array(array: Any, dtype: Any = None, order: None = None, *, copy: bool | None = None) -> Any:
    if order is not None:
        raise Unsupported("an array of objects is made in a given order")
    return array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))


def _cells(array: Any, flags: Any = ()) -> Any:
    if list(flags) != ["refs_ok"] or not array.size or not _is_in_c_order(array):
        raise Unsupported("nditer is compiled for an array of objects in C order, and for no options")
    flat = array.reshape(-1)
    return iter([flat[i, ...] for i in range(array.size)])


class ObjectArray(Replica, stands_for=np.object_):
    static = ("shape",)
    functions: ClassVar = {
        np.asarray: _as_array,
        np.asanyarray: _as_array,
        np.array: lambda array, dtype=None, *, copy=True: _as_array(array, dtype, copy=copy),
        np.nditer: _cells,
        np.shape: lambda array: array.shape,
        np.ndim: lambda array: array.ndim,
        np.size: lambda array: array.size,
    }
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @classmethod
    def take_apart(cls, real: Any, /) -> dict[str, Any] | None:
        """One that holds only numbers is there for Python's arithmetic, and stays with Python."""
        is_taken = real.dtype.kind in "SUMm" and real.itemsize
        if real.dtype == object and real.size <= MOST_OBJECTS:
            is_taken = not all(isinstance(item, numbers.Number) for item in real.flat)
        return _parts(real) if is_taken and real.flags.c_contiguous and not real.dtype.metadata else None

    def rebuild(self) -> Any:
        state = vars(self)
        return state["step"](state["base"]) if "base" in state else _built(**state)

    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: math.prod(self.shape))
    T = property(lambda self: self.transpose())
    copy = __copy__ = _moving("copy")
    transpose, reshape, ravel, flatten = map(_moving, ("transpose", "reshape", "ravel", "flatten"))
    squeeze, swapaxes, item, tolist = map(_moving, ("squeeze", "swapaxes", "item", "tolist"))
    __len__ = _moving("__len__")
    __mul__, __rmul__ = _of_the_item(lambda item, x: item * x), _of_the_item(lambda item, x: x * item)
    __add__, __radd__ = _of_the_item(lambda item, x: item + x), _of_the_item(lambda item, x: x + item)

    def __getitem__(self, key: Any) -> Any:
        if self.ndim == 1 and _is_runtime_number(key) and not isinstance(key, bool | np.bool_):
            return tuple(self)[key]
        return _apply(self, "__getitem__", (key,))

    def __setitem__(self, key: Any, value: Any) -> None:
        _store(self, key, value)

    def __iter__(self) -> Any:
        return iter(_rows(self))

    def __eq__(self, other: object) -> Any:
        return _compare(self, "__eq__", other)

    def __ne__(self, other: object) -> Any:
        return _compare(self, "__ne__", other)

    def astype(self, dtype: Any, *, copy: bool = True) -> Any:
        if np.dtype(dtype) == self.dtype:
            return self.copy() if copy else self
        if np.array(self.tolist()).shape != self.shape or np.dtype(dtype).kind not in "fc":
            raise Unsupported("an array of objects becomes one of another type")
        return np.array(self.tolist(), dtype)


ObjectArray.stands_for = np.ndarray


@takes_staged_values
def _filled(shape: Value, value: Value) -> Any:
    if not (is_number(value := resolve(value)) or value is None or type(value) is str):
        raise Unsupported("an array or a container is spread over an array of objects")
    return _staged(np.full(interop.constant(shape), _Item(value), object))


@takes_staged_values
def _from_nest(nest: Value, must_be_regular: bool) -> Any:
    """NumPy finds the shape, from a stand-in for each sequence. One that it takes apart must not be an array."""
    originals: dict[int, tuple[Any, Value]] = {}

    def stand_in(value: Value) -> Any:
        if isinstance(value := resolve(value), Array):
            made: Any = np.empty(interop.constant(value.shape), object)
        elif type(items := contents(value)) in (list, tuple):
            made = list(map(stand_in, items))
        elif not (is_number(value) or class_of(value) in (str, dict)) and hasattr(
            class_of(value) or list, "__getitem__"
        ):
            raise Unsupported("an array of objects is made from what may be a sequence")
        else:
            made = _Item(value)
        originals[id(made)] = made, value
        return made

    real = np.array(stand_in(nest), object)
    if any(item is None for item in real.flat):
        raise Unsupported("an array of numbers becomes one of objects")
    if must_be_regular and not all(isinstance(item, _Item) for item in real.flat):
        raise ValueError("setting an array element with a sequence. The requested array has an inhomogeneous shape")
    return _staged(_built(real.shape, real.dtype, [_Item(originals[id(item)][1]) for item in real.flat]))


def _full(shape: Any, fill_value: Any, dtype: Any) -> Any:
    return _filled(shape, fill_value.item() if isinstance(fill_value, np.generic) else fill_value)


def _array(items: Any, dtype: Any = None, order: None = None) -> Any:
    if order is not None:
        raise Unsupported("an array of objects is made in a given order")
    return _from_nest(items, dtype is None)


# These serve a call that asks for the dtype `object`.
SUBSTITUTES[np.array, object] = SUBSTITUTES[np.asarray, object] = SUBSTITUTES[np.asanyarray, object] = _array
SUBSTITUTES[np.empty, object] = lambda shape, dtype: _filled(shape, None)
SUBSTITUTES[np.zeros, object] = lambda shape, dtype: _filled(shape, 0)
SUBSTITUTES[np.full, object] = _full
