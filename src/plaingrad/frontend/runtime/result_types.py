"""Type feedback: the types of result that a site can give, and how to tell which one a value has."""

from __future__ import annotations

import enum
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from plaingrad.backends.vm import boxed
from plaingrad.frontend.values.objects import UNBOUND
from plaingrad.ir import DTYPES, OBJECT, ArrayType
from plaingrad.staging.axis_order import AxisOrder
from plaingrad.staging.staged import PYTHON_DTYPES, size_of

LONGEST_TUPLE = 16
INT64 = range(-(2**63), 2**63)


class ResultKind(enum.IntEnum):
    """Each comment gives the `detail` of such an outcome."""

    CONSTANT = enum.auto()  # The value.
    PYTHON = enum.auto()  # The class of the Python number.
    SCALAR = enum.auto()  # The class of the NumPy scalar.
    OBJECT = enum.auto()  # The class, or None for any.
    RAISED = enum.auto()  # The class of the exception.
    ARRAY = enum.auto()  # Its dtype, its rank, its `Holder` or None if nothing else holds it, and its order of axes.
    GIVEN_BACK = enum.auto()  # The number of an array that the site was handed, and writes.
    TUPLE = enum.auto()  # Its class, then an outcome for each item.


class Holder(enum.IntEnum):
    PYTHON = enum.auto()
    ARGUMENT = enum.auto()


class Outcome(NamedTuple):
    """A type of result."""

    form: ResultKind
    detail: Any

    def types(self) -> Iterator[ArrayType]:
        match self.form:
            case ResultKind.PYTHON | ResultKind.SCALAR:
                yield ArrayType((), self.detail)
            case ResultKind.ARRAY:
                yield ArrayType([None] * self.detail[1], self.detail[0])
                if self.detail[2] is not None:  # The first is a copy, and this is the array itself.
                    yield ArrayType((), OBJECT)
            case ResultKind.OBJECT | ResultKind.RAISED:
                yield ArrayType((), OBJECT)
            case ResultKind.TUPLE:
                for item in self.detail[1:]:
                    yield from item.types()

    def parts(self) -> list[Outcome]:
        return [part for item in self.detail[1:] for part in item.parts()] if self.form is ResultKind.TUPLE else [self]

    def is_held_by(self, holder: Holder) -> bool:
        return any(part.form is ResultKind.ARRAY and part.detail[2] is holder for part in self.parts())

    def has(self, form: ResultKind) -> bool:
        return any(part.form is form for part in self.parts())

    @property
    def is_raised(self) -> bool:
        return self.form is ResultKind.RAISED


NOTHING, ANY_OBJECT = Outcome(ResultKind.CONSTANT, None), Outcome(ResultKind.OBJECT, None)
_NUMBERS: dict[type, Outcome] = {dtype.type: Outcome(ResultKind.SCALAR, dtype.type) for dtype in DTYPES}
_NUMBERS |= {kind: Outcome(ResultKind.PYTHON, kind) for kind in PYTHON_DTYPES}

# From what a script has given, which is its result and then its copies of arrays. It adds the parts to a list.
# Only an array that it writes counts as given back, or a derivative would pass through Python unnoticed.
Describe = Callable[[list[Any], list[Any], Iterable[int]], Outcome]


def is_shared(holder: Any, index: int) -> bool:
    """Whether that item has references but for `holder`'s and the argument of `getrefcount`."""
    return sys.getrefcount(holder[index]) > 2


def owners_of(array: Any) -> list[Any]:
    """The objects through which Python may keep the array's memory."""
    return [array] if array.base is None else [array, array.base]


def references_from(holder: Any, index: int, owners: list[Any]) -> int:
    """How many references to the owners come from that item, and would end with it."""
    if any(holder[index] is each for each in owners):
        return 1
    if is_shared(holder, index):
        return 0
    if isinstance(item := holder[index], tuple):
        return sum(references_from(item, n, owners) for n in range(len(item)))
    return type(item) is np.ndarray and any(item.base is each for each in owners)


def _may_borrow(array: Any) -> bool:
    """Whether anything else may reach its memory through its base."""
    if array.base is None:
        return False
    return type(array.base) is not np.ndarray or array.base.base is not None or sys.getrefcount(array.base) > 2


def describe_any(held: list[Any], leaves: list[Any], written: Iterable[int] = ()) -> Outcome:
    return _describe(held, 0, leaves, held, written, False)


def describe_object(held: list[Any], leaves: list[Any], written: Iterable[int] = ()) -> Outcome:
    leaves.append(boxed(held[0]))
    return Outcome(ResultKind.OBJECT, type(held[0]))


def describe_nothing(held: list[Any], leaves: list[Any], written: Iterable[int] = ()) -> Outcome:
    return NOTHING


def _describe(
    holder: Any, index: int, leaves: list[Any], held: list[Any], written: Iterable[int], shared: bool
) -> Outcome:
    kind = type(holder[index])
    if kind in _NUMBERS and (kind is not int or holder[index] in INT64):
        leaves.append(holder[index])
        return _NUMBERS[kind]
    if kind is np.ndarray and not shared:
        for number in written:
            if held[number + 1] is holder[index]:
                return Outcome(ResultKind.GIVEN_BACK, number)
    shared = shared or is_shared(holder, index)
    value = holder[index]
    if value is None or value is UNBOUND:
        return Outcome(ResultKind.CONSTANT, value)
    if kind is np.ndarray and value.dtype in DTYPES:
        shared = shared or _may_borrow(value)
        passed = shared and any(np.may_share_memory(value, array) for array in held[1:])
        leaves += [value.copy(), boxed(value)] if shared else [value]
        holder_of_array = Holder.ARGUMENT if passed else Holder.PYTHON if shared else None
        return Outcome(ResultKind.ARRAY, (value.dtype, value.ndim, holder_of_array, AxisOrder.of(value).axes))
    is_named = isinstance(value, tuple) and hasattr(kind, "_fields") and not getattr(value, "__dict__", None)
    if (kind is tuple or is_named) and len(value) <= LONGEST_TUPLE:
        items = [_describe(value, i, leaves, held, written, shared) for i in range(len(value))]
        return Outcome(ResultKind.TUPLE, (kind, *items))
    leaves.append(boxed(value))
    return Outcome(ResultKind.OBJECT, kind)


def declared_as(declared: Any) -> tuple[Outcome, Describe, list[ArrayType]]:
    """For a result that is declared as None, an `ArrayType` or a tuple of those: its outcome and its exact types."""
    outcome, types = _outcome_of(declared), _leaves_of(declared, declared)

    def describe(held: list[Any], leaves: list[Any], written: Iterable[int]) -> Outcome:
        leaves += map(np.array, _leaves_of(held[0], declared))
        return outcome

    return outcome, describe, [ArrayType([n if n is None else size_of(n) for n in t.shape], t.dtype) for t in types]


def _outcome_of(part: Any) -> Outcome:
    if isinstance(part, tuple):
        return Outcome(ResultKind.TUPLE, (type(part), *map(_outcome_of, part)))
    if part is not None and part.ndim:
        return Outcome(ResultKind.ARRAY, (part.dtype, part.ndim, None, ()))
    return NOTHING if part is None else Outcome(ResultKind.SCALAR, part.dtype.type)


def _leaves_of(part: Any, like: Any) -> list[Any]:
    if isinstance(like, tuple):
        return [leaf for item, model in zip(part, like, strict=True) for leaf in _leaves_of(item, model)]
    return [] if like is None else [part]
