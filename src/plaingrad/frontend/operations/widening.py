"""Type widening: a mixed number is replaced by its value in the common dtype, where no result can tell.

    before:  total = int_total + v if tag == INT else float_total + v
    after:   total = widened_total + v

It is only a short cut. What it leaves mixed, such as `{inf, int64} < int64`, is staged for each option.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import numpy as np

from plaingrad.frontend.capture.captures import adopt
from plaingrad.frontend.operations import int_overflow, interop
from plaingrad.frontend.state.session import narrowed
from plaingrad.frontend.structures import mixed_numbers
from plaingrad.frontend.structures.dynamic_lists import Rows
from plaingrad.frontend.structures.mixed_numbers import dtype_of, is_exact, is_mixed, options_of, type_of, widened
from plaingrad.frontend.syntax.source import package_of
from plaingrad.frontend.values.objects import Flag, MutableObject, Number, Value, Variant
from plaingrad.frontend.values.queries import is_static, same
from plaingrad.ir import FLOAT, Atom, Const, Var, is_inexact
from plaingrad.primitives.elementwise import add, bitwise_or, equal, multiply, subtract
from plaingrad.primitives.promotion import loop_dtypes, python_type
from plaingrad.staging import hooks
from plaingrad.staging.primitive import Primitive
from plaingrad.staging.staged import Array, Operand, Scalar, lift

_COMPARISONS = {
    operator.lt: np.less, operator.le: np.less_equal, operator.gt: np.greater, operator.ge: np.greater_equal,
    operator.eq: np.equal, operator.ne: np.not_equal,
}  # fmt: skip
_BITWISE = {operator.and_: np.bitwise_and, operator.or_: np.bitwise_or, operator.xor: np.bitwise_xor}
_RING = {operator.add: np.add, operator.sub: np.subtract, operator.mul: np.multiply, operator.neg: np.negative}
_DIVISIONS = {operator.truediv: np.divide, operator.floordiv: np.floor_divide, operator.mod: np.remainder}
_UFUNCS: dict[Any, np.ufunc] = {
    **_COMPARISONS, **_BITWISE, **_RING, **_DIVISIONS, operator.pow: np.power, operator.abs: np.absolute
}  # fmt: skip
_ON_FLOATS: dict[Any, Primitive] = {operator.add: add, operator.sub: subtract, operator.mul: multiply}
_FLOATS = [mixed_numbers.NumberType(FLOAT, weak) for weak in (True, False)]
_OF_INTS = (range, math.comb, math.factorial, math.gcd, math.isqrt, math.lcm, math.ldexp, math.perm)


def operate(function: Callable[..., Any], *operands: Value) -> Value:
    """The operator's result, if one operation serves for all the options of mixed operands, or None."""
    operands = tuple(map(narrowed, operands))
    if function in _ON_FLOATS and (result := _on_floats(_ON_FLOATS[function], operands)) is not None:
        return result
    if function not in _UFUNCS or not _has_mixed(operands) or int_overflow.may_promote():
        return None
    wide, outcomes = [_stand_in(operand) for operand in operands], {}
    for tags, options in _combinations(operands):
        if (outcome := _outcome(function, options, wide)) is None:
            return None
        outcomes[tags] = outcome
    result = interop.library(function, *(widened(x) if isinstance(x, Variant) else x for x in operands))
    if isinstance(result, Array):
        return result
    return None if (None, None) in outcomes.values() else _number(operands, outcomes, cast(Number, result))


def _on_floats(primitive: Primitive, operands: Sequence[Value]) -> Value:
    """A short cut for most of the operations in a long formula, which mean the same in Python and in NumPy."""
    atoms: list[Atom] = []
    tags, is_weak = {}, True
    for x in operands:
        if type(x) is Scalar and x.dtype == FLOAT and isinstance(x.atom, Var):
            atoms.append(x.atom)
            is_weak &= x.weak
        elif type(x) is float or (type(x) is int and abs(x) < 2**53):
            atoms.append(Const(x, FLOAT))
        elif isinstance(x, Variant) and (wide := _either_float(x)) is not None:
            atoms.append(wide.atom)
            tags[x.tag.atom] = x.tag
        else:
            return None
    if not any(isinstance(atom, Var) for atom in atoms):
        return None
    (atom,) = primitive.emit(*atoms)
    if not (tags and is_weak):
        return adopt(Scalar(atom, is_weak))
    tag = functools.reduce(mixed_numbers.promoted, tags.values())
    return Variant(tag, {type.tag: Scalar(atom, type.weak) for type in _FLOATS}, widened=Scalar(atom))


def _either_float(number: Variant) -> Scalar | None:
    """Its value, if it is a runtime float that is Python's on some paths and NumPy's on the others."""
    options = [number.options.get(type.tag) for type in _FLOATS]
    is_either = all(isinstance(x, Scalar) and type_of(x) == type for x, type in zip(options, _FLOATS))
    is_wide = number.widened is not None and number.widened.dtype == FLOAT
    return number.widened if is_either and is_wide and len(number.options) == 2 else None


def as_operands(function: Callable[..., Any], *operands: Value) -> list[Value]:
    """For an operator that updates an array."""
    return as_arguments(_UFUNCS[function], operands) if function in _UFUNCS else list(operands)


def _has_mixed(operands: Sequence[Value]) -> bool:
    return any(map(is_mixed, operands)) and all(type(x) is Array or is_mixed(x) or type_of(x) for x in operands)


def _stand_in(operand: Value) -> Value:
    """Something of the type that the operand has once it is widened."""
    return mixed_numbers.common_type(options_of(operand)).example() if isinstance(operand, Variant) else operand


def _combinations(operands: Sequence[Value]) -> Iterator[tuple[tuple[int, ...], list[Value]]]:
    """The options that the operands can have at once, each time with their tags."""
    variants = {x.tag.atom: x for x in operands if isinstance(x, Variant)}
    for tags in itertools.product(*(variant.options for variant in variants.values())):
        chosen = dict(zip(variants, tags))
        if all(chosen[x.tag.atom] in x.options for x in operands if isinstance(x, Variant)):
            yield tags, [x.options[chosen[x.tag.atom]] if isinstance(x, Variant) else x for x in operands]


def _outcome(
    function: Any, options: list[Value], wide: list[Value]
) -> tuple[mixed_numbers.NumberType | None, Any] | None:
    """The type of the result for these options, and its value if that is constant. None if widening would show."""
    try:
        with np.errstate(all="ignore"):
            if all(map(is_static, options)):
                return _constant_outcome(function, options, wide)
            if not _converts_alike(_UFUNCS[function], options, wide) or not _means_the_same(function, options, wide):
                return None
            if any(isinstance(x, Array) for x in options):
                return None, None
            return type_of(function(*(type_of(x).example() for x in options))), None  # type: ignore[union-attr]
    except (TypeError, ArithmeticError, ValueError):
        return None


def _constant_outcome(
    function: Any, options: list[Any], wide: list[Any]
) -> tuple[mixed_numbers.NumberType | None, Any] | None:
    if function is operator.pow and not all(isinstance(x, float) or abs(x) < 64 for x in options):
        return None
    exact, found = function(*options), function(*(type(w)(x) for x, w in zip(options, wide)))
    return (type_of(exact), exact) if type_of(exact) and same(type(found)(exact), found) else None


def _converts_alike(ufunc: np.ufunc, options: Sequence[Value], wide: Sequence[Value]) -> bool:
    """Whether the ufunc would have the same loop, and the same operands in it."""
    dtypes = loop_dtypes(ufunc, wide)
    if loop_dtypes(ufunc, options) != dtypes:
        return False
    through = [dtype if x is w else dtype_of(w) for x, w, dtype in zip(options, wide, dtypes)]
    fit = (is_exact(x, to) for x, w, to in zip(options, wide, dtypes) if x is not w and to.kind in "iu")
    return all(fit) and all(first == to or is_exact(x, first) for x, first, to in zip(options, through, dtypes))


def _means_the_same(function: Any, options: Sequence[Value], wide: Sequence[Value]) -> bool:
    """Python's own operators differ from NumPy's: they raise, never wrap, and compare ints with floats exactly."""
    if not all(map(python_type, options)):
        return True
    dtype = np.result_type(*map(dtype_of, options))
    if function in _COMPARISONS:
        return dtype.kind != "c" and all(is_exact(x, dtype) for x in options)
    if function in _BITWISE or (dtype.kind == "f" and (function in _RING or function is operator.abs)):
        return True
    if all(map(python_type, wide)):
        return dtype == np.result_type(*map(dtype_of, wide))
    by_constant = function in _DIVISIONS and is_static(options[1]) and options[1] not in (0, -1)
    return by_constant and (dtype.kind == "f" or (dtype.kind == "i" and function is not operator.truediv))


def _number(operands: Sequence[Value], outcomes: dict[tuple[int, ...], Any], result: Number) -> Value:
    """The mixed number whose widened value is `result`."""
    values: dict[mixed_numbers.NumberType, list[Any]] = {}
    for type, constant in outcomes.values():
        values.setdefault(type, []).append(constant)
    constants = {t: cs[0] for t, cs in values.items() if all(c is not None and same(c, cs[0]) for c in cs)}
    if any(type.dtype != dtype_of(result) for type in values.keys() - constants.keys()):
        return None
    if len(values) == 1:
        return adopt(mixed_numbers.with_tag(0, values, result, constants))
    tag = _tag(operands, {tags: type.tag for tags, (type, _) in outcomes.items()})
    return mixed_numbers.with_tag(tag, sorted(values, key=lambda type: type.tag), result, constants)


def _tag(operands: Sequence[Value], table: dict[tuple[int, ...], int]) -> Operand:
    """The tag of a result, given that for each combination of the operands' tags."""
    first, *others = {x.tag.atom: x.tag for x in operands if isinstance(x, Variant)}.values()
    if not others:
        least = min(table.values())
        if all(tag == max(old, least) for (old,), tag in table.items()):
            return first if min(table) == (least,) else mixed_numbers.promoted(first, np.int64(least))
        return mixed_numbers.select(first, {old: np.int64(tag) for (old,), tag in table.items()})
    if all(tag == max(tags) for tags, tag in table.items()):
        return mixed_numbers.promoted(first, *others)
    rows: dict[int, dict[int, Operand]] = {}
    for (a, b), tag in table.items():
        rows.setdefault(a, {})[b] = np.int64(tag)
    return mixed_numbers.select(first, {a: mixed_numbers.select(others[0], row) for a, row in rows.items()})


def by_value(number: Value) -> Value:
    """For a use that sees the number's value, and not its type."""
    number = narrowed(number)
    if not is_mixed(number):
        return number
    dtype = mixed_numbers.common_type(options := options_of(number)).dtype
    return widened(number) if all(is_exact(option, dtype) for option in options) else number


def _is_of_kind(number: Value, kinds: str) -> bool:
    return is_mixed(number) and all(dtype_of(option).kind in kinds for option in options_of(number))


def as_index(index: Value) -> Value:
    """For a subscript, in which all types of int mean the same."""
    if type(index) is tuple:
        return tuple(map(as_index, index))
    if isinstance(index, slice):
        return slice(*map(as_index, (index.start, index.stop, index.step)))
    return by_value(index) if _is_of_kind(narrowed(index), "iu") else index


def as_element(number: Value, dtype: np.dtype[Any]) -> Value:
    """For a store into an array of this dtype."""
    if not _is_of_kind(number := narrowed(number), "biuf"):
        return number
    fits = is_inexact(dtype) or all(is_exact(x, dtype) for x in options_of(number))
    return widened(number, dtype) if fits else number


def may_apply(function: Value, values: Sequence[Value]) -> bool:
    return is_static(function) and any(isinstance(leaf, Variant) for value in values for leaf in _leaves(value))


def as_arguments(function: Value, values: Sequence[Value]) -> list[Value]:
    """For a call of a builtin or of a library's function, with all its positional and keyword arguments."""
    if not may_apply(function, values):
        return list(values)
    values = list(map(narrowed, values))
    if any(function is known for known in _OF_INTS):
        return list(map(as_index, values))
    if function is int or (function is round and len(values) == 1):
        return [by_value(x) if _is_of_kind(x, "biuf") else x for x in values]
    if function is float or (package_of(function) == "math" and function is not math.prod):
        is_whole = function in (math.floor, math.ceil, math.trunc)
        return [_each_leaf(x, by_value if is_whole else lambda leaf: as_element(leaf, FLOAT)) for x in values]
    if package_of(function) not in ("numpy", "scipy") and not isinstance(function, np.ufunc):
        return values
    return _for_numpy(function, values) if hooks.find_implementation(function) else values


def throughout(value: Value) -> Value:
    """For a result that the library has asked for, and takes as NumPy's numbers."""
    return _each_leaf(value, lambda leaf: widened(leaf) if is_mixed(leaf) else leaf)


def _for_numpy(function: Any, values: list[Value]) -> list[Value]:
    if isinstance(function, np.ufunc) and len(values) == function.nin and _has_mixed(values):
        wide = list(map(_stand_in, values))
        try:
            if all(_converts_alike(function, options, wide) for _, options in _combinations(values)):
                return list(map(widened, values))
        except TypeError:
            pass
        return values
    dtypes = {dtype for leaf in _leaves(tuple(values)) for option in options_of(leaf) for dtype in _dtypes_in(option)}
    has_single = any(dtype.char in "fF" for dtype in dtypes)
    has_short = has_single or any(dtype.kind in "iu" and dtype.char != "l" for dtype in dtypes)

    def alike(number: Value) -> Value:
        """A Python number differs from NumPy's of the same dtype only in giving way to a narrower one."""
        own = {dtype_of(option) for option in options_of(number)} if is_mixed(number) else ()
        return widened(number) if len(own) == 1 and not (has_single if is_inexact(*own) else has_short) else number

    return [_as_sequence(value) if _items(value) is not None else alike(value) for value in values]


def _dtypes_in(value: Value) -> list[np.dtype[Any]]:
    if isinstance(value, MutableObject) and isinstance(value.value, Rows):
        return [leaf.dtype for leaf in value.value.layout.leaves]
    return [value.dtype] if isinstance(value, Array | Scalar | np.generic) else []


def _as_sequence(sequence: Value) -> Value:
    """NumPy gives the items of a sequence one dtype, so it matters only which dtypes are among them."""
    leaves = list(_leaves(sequence))
    if not _has_mixed(leaves):
        return sequence
    variants = [leaf for leaf in leaves if isinstance(leaf, Variant)]
    dtypes = [set(map(dtype_of, options_of(leaf))) for leaf in leaves]

    def has(dtype: np.dtype[Any]) -> Flag:
        tests = [equal(x.tag, tag) for x in variants for tag, n in x.options.items() if dtype_of(n) == dtype]
        return lift(functools.reduce(bitwise_or, tests))

    certain = [dtype for each in dtypes if len(each) == 1 for dtype in each]
    dtype = mixed_numbers.dtype_of_array(
        tuple(x.tag.atom for x in variants), certain, set().union(*dtypes) - {*certain}, has
    )
    return _each_leaf(sequence, lambda leaf: widened(leaf, dtype) if isinstance(leaf, Variant) else leaf)


def _items(value: Value) -> Sequence[Value] | None:
    """Those of a tuple, or of a list whose length is static."""
    items: Any = value.value if type(value) is MutableObject and value.kind is list else value
    return items if type(items) in (list, tuple) else None


def _leaves(value: Value, depth: int = 4) -> Iterator[Value]:
    if (items := _items(value)) is None or not depth:
        yield narrowed(value)
    else:
        yield from (leaf for item in items for leaf in _leaves(item, depth - 1))


def _each_leaf(value: Value, change: Callable[[Value], Value], depth: int = 4) -> Value:
    """A copy of nested sequences, for a function that only reads them."""
    if (items := _items(value)) is None or not depth:
        return change(narrowed(value))
    changed = [_each_leaf(item, change, depth - 1) for item in items]
    if all(map(operator.is_, changed, items)):
        return value
    if isinstance(value, MutableObject):
        return MutableObject(list, changed, value.origins, value.subtype)
    return tuple(changed)
