"""Mixed numbers: variants whose options are all numbers, such as `total = 0` once a loop may have added to it.

Beside its options, such a tagged union has a *widened* value: whichever option it holds, converted to their common
dtype. An operation that cannot tell the options from that value is staged once, on it (see `widening`), and dead code
elimination then removes the tag.

A tag is the rank of a type in the order of promotion. The tag of a sum is thus the maximum of its terms' tags, and a
loop that needs the tag still carries only reductions.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple, TypeGuard, cast

import numpy as np

from plaingrad.frontend.state.session import holds, narrowed, session
from plaingrad.frontend.values.objects import Flag, Number, Value, Variant
from plaingrad.frontend.values.queries import is_number
from plaingrad.ir import INDEX, Const
from plaingrad.primitives.elementwise import Cast, equal, where
from plaingrad.primitives.promotion import convert, python_type, result_dtype
from plaingrad.primitives.ufuncs import maximum
from plaingrad.staging.staged import PYTHON_DTYPES, Operand, Scalar, Staged, atom_of, lift


class NumberType(NamedTuple):
    dtype: np.dtype[Any]
    weak: bool  # Whether it is one of Python's.

    @property
    def tag(self) -> int:
        return _TAGS[self]

    def example(self) -> Any:
        return self.dtype.type(1).item() if self.weak else self.dtype.type(1)


_ORDER = [
    *(NumberType(dtype, weak=True) for dtype in PYTHON_DTYPES.values()),
    *(NumberType(np.dtype(code), weak=False) for code in "? u1 i1 u2 i2 u4 i4 u8 i8 f4 f8 c8 c16".split()),
]
_TAGS = {type: tag for tag, type in enumerate(_ORDER, start=16)}  # The tags below are for options that are no numbers.


def dtype_of(number: Value) -> np.dtype[Any]:
    return PYTHON_DTYPES.get(type(number)) or cast("Staged | np.generic", number).dtype


def type_of(value: Value) -> NumberType | None:
    """None unless it is a number that a graph can hold."""
    if not is_number(value) or (type(value) is int and not -(2**63) <= value < 2**63):
        return None
    found = NumberType(dtype_of(value), bool(python_type(value)))
    return found if found in _TAGS else None


def is_mixed(value: Value) -> TypeGuard[Variant]:
    return isinstance(value, Variant) and all(map(type_of, value.options.values()))


def options_of(value: Value) -> list[Value]:
    return list(value.options.values()) if isinstance(value, Variant) else [value]


def common_type(numbers: Iterable[Value]) -> NumberType:
    """The type to which NumPy would promote them, or int64 in place of one that a Python int may not fit."""
    numbers = list(numbers)
    dtype = result_dtype(*numbers)
    if dtype.kind in "iu" and not all(is_exact(number, dtype) for number in numbers if python_type(number)):
        dtype = INDEX
    return NumberType(dtype, all(map(python_type, numbers)))


def as_dtype(number: Value, dtype: np.dtype[Any]) -> Scalar:
    """The number in a dtype that may not hold it, which raises nothing."""
    return Scalar((lift(number) if dtype_of(number) == dtype else Cast(dtype)(cast(Number, number))).atom)


def can_hold(dtype: np.dtype[Any], other: np.dtype[Any]) -> bool:
    """NumPy calls the cast of a 64-bit int to a float safe, though it rounds."""
    return dtype == other or (bool(np.can_cast(other, dtype)) and not (other.kind in "iu" and other.itemsize == 8))


def is_exact(number: Value, dtype: np.dtype[Any]) -> bool:
    """Whether the dtype surely holds the number's value."""
    own = dtype_of(number)
    if own == dtype:
        return True
    if isinstance(number, Staged):
        return can_hold(dtype, own)
    value = np.asarray(number, own)
    with np.errstate(all="ignore"):
        return (own.kind != "c" or dtype.kind == "c") and (value.astype(dtype).item() == value.item() or value != value)


def widened(value: Value, dtype: np.dtype[Any] | None = None) -> Value:
    """Whichever number the value is, in this dtype, or else in the common type of all that it can be."""
    value = narrowed(value)
    if not isinstance(value, Variant):
        return value if dtype is None else as_dtype(value, dtype)
    numbers = {tag: option for tag, option in value.options.items() if type_of(option)}
    dtype, weak = common_type(numbers.values()) if dtype is None else (dtype, False)
    wide = value.widened
    if wide is not None and (wide.dtype == dtype or all(is_exact(number, wide.dtype) for number in numbers.values())):
        return Scalar(as_dtype(wide, dtype).atom, weak)
    return Scalar(atom_of(select(value.tag, {tag: as_dtype(n, dtype) for tag, n in numbers.items()})), weak)


def dtype_of_array(
    key: tuple[Hashable, ...],
    certain: Iterable[np.dtype[Any]],
    doubtful: Iterable[np.dtype[Any]],
    has: Callable[[Any], Flag],
) -> np.dtype[Any]:
    """The dtype that NumPy finds for a sequence. `has` tests whether any item is of a dtype that is `doubtful`."""
    present = list(certain)
    rest = sorted(set(doubtful), key=lambda dtype: NumberType(dtype, weak=False).tag)
    while (present or len(rest) > 1) and (not present or np.result_type(*present) != np.result_type(*present, *rest)):
        dtype = rest.pop()
        present += [dtype] * holds((*key, dtype), functools.partial(has, dtype))
    return np.result_type(*present, *rest)


def select(tag: Scalar, choices: Mapping[int, Operand]) -> Operand:
    """The scalar that is listed for the tag's value."""
    *others, (_, last) = choices.items()
    chosen = last
    for number, choice in others:
        chosen = chosen if atom_of(choice) == atom_of(last) else where(equal(tag, number), choice, chosen)
    return chosen


def retagged(value: Value, tags: Mapping[int, int]) -> Operand:
    """The value's tag in another numbering. A value that is no variant has one option."""
    if not isinstance(value, Variant):
        return np.int64(*tags.values())
    if value.tag.dtype == INDEX and all(old == new for old, new in tags.items()):
        return value.tag
    return select(value.tag, {old: np.int64(new) for old, new in tags.items()})


def tag_of(value: Value) -> Operand:
    """The rank of the type that a number or a mixed number has."""
    options = value.options if isinstance(value, Variant) else {0: value}
    return retagged(value, {tag: _TAGS[type_of(option)] for tag, option in options.items()})  # type: ignore[index]


def greatest(tag: Operand) -> float:
    """A bound on a tag that holds on every path."""
    atom = atom_of(tag)
    return int(atom.value) if isinstance(atom, Const) else session().flow.greatest_tags.get(atom, np.inf)


def promoted(tag: Operand, other: Operand) -> Scalar:
    """The greater of two tags."""
    result = cast(Scalar, maximum(tag, other))
    session().flow.greatest_tags.setdefault(result.atom, max(greatest(tag), greatest(other)))
    return result


def with_tag(tag: Operand, types: Iterable[NumberType], wide: Operand, others: Mapping[NumberType, Value]) -> Value:
    """The number that has one of these types, as the tag ranks them. `wide` stands for each that is not in `others`."""
    options = {t.tag: others[t] if t in others else Scalar(convert(wide, t.dtype).atom, t.weak) for t in types}
    if len(options) == 1 or isinstance(atom_of(tag), Const):
        return options[int(lift(tag))] if len(options) > 1 else options.popitem()[1]
    return Variant(cast(Scalar, tag), options, widened=Scalar(atom_of(wide)))
