"""Python's operators: each becomes a ufunc, or Python's own arithmetic if all operands are Python numbers."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from fractions import Fraction
from numbers import Number
from typing import Any

import numpy as np

from plaingrad.ir import BOOL, FLOAT, Const
from plaingrad.library.numpy.core.ufuncs import COMPARISONS
from plaingrad.library.python import numbers
from plaingrad.library.support import sizes, versions
from plaingrad.library.support.operands import strong
from plaingrad.library.support.results import weak
from plaingrad.primitives.checks import require
from plaingrad.primitives.elementwise import UFUNCS, equal
from plaingrad.primitives.promotion import convert, python_type
from plaingrad.primitives.shapes import element_count, reshape
from plaingrad.staging import hooks
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import Array, Scalar, Staged, is_object

_ARITHMETIC = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "floordiv": np.floor_divide,
    "mod": np.remainder, "pow": np.power, "matmul": np.matmul, "and": np.bitwise_and, "or": np.bitwise_or,
    "xor": np.bitwise_xor, "lshift": np.left_shift, "rshift": np.right_shift,
}  # fmt: skip
_OTHERS = {
    "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal, "eq": np.equal,
    "ne": np.not_equal, "neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert,
}  # fmt: skip
# By the dtype of both operands: the ufuncs that are one primitive, and that mean the same in Python and in NumPy.
_DIRECT: dict[Any, set[Any]] = {
    FLOAT: {np.add, np.subtract, np.multiply, np.negative, np.absolute, *COMPARISONS},
    BOOL: {np.bitwise_and, np.bitwise_or},
}
_INEXACT = np.add, np.subtract, np.multiply, np.divide, np.power  # A fraction joins a float in these as a float.


def _directly(ufunc: Any, operands: tuple[Any, ...]) -> Staged | None:
    """A short cut past promotion, for most of the operations in a rule or a formula."""
    first = operands[0] if type(operands[0]) is Scalar else operands[-1]
    if type(first) is not Scalar or ufunc not in _DIRECT.get(dtype := first.type.dtype, ()):
        return None
    atoms, is_weak = [], True
    for x in operands:
        if type(x) is Scalar and x.type.dtype == dtype:
            atoms.append(x.atom)
            is_weak &= x.weak
        elif dtype == FLOAT and (type(x) is float or (type(x) is int and abs(x) < 2**53)):
            atoms.append(Const(x, FLOAT))
        else:
            return None
    return Scalar(UFUNCS[ufunc].emit(*atoms)[0], is_weak)


def _is_float(x: object) -> bool:
    return type(x) is Scalar and x.dtype == FLOAT


def _operate(function: Callable[..., Any], ufunc: Any, /, *operands: Any) -> object:
    if (result := _directly(ufunc, operands)) is not None:
        return result
    if not any(isinstance(x, Staged | np.ndarray) for x in operands):
        return function(*operands)
    if Fraction in map(type, operands) and ufunc in _INEXACT and any(map(_is_float, operands)):
        # A NumPy scalar on the left hands itself to the fraction as a Python float.
        left, right = (float(x) if type(x) is Fraction else x for x in operands)
        return _operate(function, ufunc, weak(left) if _is_float(left) else left, right)
    if function is operator.matmul and all(
        isinstance(x, Scalar | Number | np.bool_) and not is_object(x) for x in operands
    ):
        raise TypeError("unsupported operand type(s) for @: two numbers")
    if all(map(python_type, operands)):
        return numbers.evaluate(function, *operands)
    if any(_keeps_python_meaning(function, x, other) for x, other in zip(operands, reversed(operands))):
        # The value of the number matters only to the repetition of a sequence.
        stand_in = Staged.static if function is operator.mul else _example
        return function(*(stand_in(x) if isinstance(x, Staged) else x for x in operands))
    if function is operator.pow and isinstance(operands[0], Array) and operands[0].dtype == BOOL:
        if python_type(operands[1]) is int and int(operands[1]) == 2:
            return np.square(operands[0])  # NumPy's short cut gives int8.
    return hooks.dispatch(ufunc, *operands)


def _keeps_python_meaning(function: Callable[..., Any], number: Staged, other: Staged | None) -> bool:
    """Whether a staged scalar meets something that is not taken as an array."""
    if not isinstance(number, Scalar) or is_object(number):
        return False
    if other is None or isinstance(other, str):
        return function is not operator.mod
    return isinstance(other, list | tuple) and (number.weak or function is operator.mul)


def _example(x: Staged) -> Any:
    return x.dtype.type(1).item() if x.weak else x.dtype.type(1)


def _operate_in_place(function: Callable[..., Any], ufunc: Any, x: object, y: object, /) -> object:
    if isinstance(x, Array):
        return hooks.dispatch(ufunc, x, y, out=x)
    if isinstance(x, np.ndarray | list | set | dict):
        raise Unsupported(f"a {type(x).__name__} that compiled code does not own is written")
    return _operate(function, ufunc, x, y)


for _name, _ufunc in {**_ARITHMETIC, **_OTHERS}.items():
    _function = getattr(operator, f"__{_name}__")
    implements(_function)(functools.partial(_operate, _function, _ufunc))
    if _name in _ARITHMETIC:
        implements(getattr(operator, f"__i{_name}__"))(functools.partial(_operate_in_place, _function, _ufunc))
implements(abs)(hooks.implementations[operator.abs])


@implements(bool, operator.truth)
def truth(x: object = False, /) -> Staged | bool:
    if not isinstance(x, Staged):
        return bool(x)
    x = strong(x)
    count = element_count(x.shape)
    if not sizes.same(count, 1):
        message = "The truth value of an array with more than one element is ambiguous. Use a.any() or a.all()"
        if versions.EMPTY_IS_FALSE:
            require(np.less_equal(count, 1), ValueError, message)
            return weak(np.any(x))
        require(equal(count, 1), ValueError, message)
    return weak(convert(reshape(x, ()), BOOL))


@implements(operator.not_)
def not_(x: object, /) -> Staged | bool:
    return weak(~strong(truth(x))) if isinstance(x, Staged) else not x


@implements(divmod)
def divmod_(x: object, y: object, /) -> tuple[object, object]:
    return hooks.dispatch(operator.floordiv, x, y), hooks.dispatch(operator.mod, x, y)


@implements(pow)
def pow_(base: Any, exp: Any, mod: Any = None) -> object:
    if mod is None:
        return hooks.dispatch(operator.pow, base, exp)
    if any(isinstance(x, Staged) for x in (base, exp, mod)):
        raise Unsupported("pow with a modulus is not compiled")
    return pow(base, exp, mod)
