"""Arithmetic on Python numbers whose result leaves the type of its operands.

An int may pass 64 bits, a negative exponent makes a float of an int, and a fractional one a complex number of a
negative float. Code is first compiled to speculate that none of this happens, with checks that raise `Outgrown`. A
failure changes nothing, and in the next form that line tests its operands first:

    before:  y = exact_multiply(a, b)
    after:   y = exact_multiply(a, b) if abs(float(a) * float(b)) < 2**62 else py_execute("a * b")

A large int is a Python object. Python does its arithmetic and converts it, which is no fallback, since an int has no
derivative to lose.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from plaingrad.frontend.control import branches
from plaingrad.frontend.fallback import scripts
from plaingrad.frontend.fallback.scripts import Script, spell_call
from plaingrad.frontend.operations import interop
from plaingrad.frontend.state.hints import promotion_hint
from plaingrad.frontend.state.session import session
from plaingrad.frontend.structures import mixed_numbers
from plaingrad.frontend.values.objects import PyObject, Value
from plaingrad.frontend.values.queries import is_number, is_numeric, is_static
from plaingrad.ir import FLOAT, cursor, is_inexact
from plaingrad.primitives.promotion import python_type
from plaingrad.staging.errors import ComplexPower, IntOverflow, NegativeExponent, Outgrown
from plaingrad.staging.staged import Scalar

SAFE_BITS = 31  # Half of what there are, since an exponent is often twice the counter.
COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
CONVERSIONS = (int, round, math.floor, math.ceil, math.trunc, math.isqrt)
COUNTS = (math.factorial, math.comb, math.perm)

# For floats near the operands, at least the size of the int that the function gives.
_SIZES: dict[Any, Callable[..., Any]] = {
    **{function: function for function in (operator.add, operator.sub, operator.mul, operator.pow)},
    **dict.fromkeys((operator.neg, operator.abs, operator.floordiv, *CONVERSIONS), lambda x, *_: x),
    operator.lshift: lambda x, y: x * np.exp2(y),
    math.factorial: lambda n: np.where(n > 20, np.inf, 0),
    math.comb: lambda n, k: np.minimum(np.exp2(n), n ** np.minimum(k, n - k)),
    math.perm: lambda n, k=None: np.where(n > 20, np.inf if k is None else n**k, 0),
    math.gcd: lambda *numbers: sum(map(abs, numbers)),
    math.lcm: lambda *numbers: math.prod(numbers),
}


def is_large(value: Value) -> bool:
    """Whether it is an int that only Python can hold."""
    return value.kind is int if isinstance(value, PyObject) else type(value) is int and not mixed_numbers.type_of(value)


def may_promote(*errors: type[Outgrown]) -> bool:
    """Whether the present line has raised one of these, or by default any."""
    line = cursor.location.file, cursor.location.line
    return any(session().hints.has(*promotion_hint(*line, error)) for error in errors or Outgrown.__subclasses__())


def apply(function: Any, operands: Sequence[Value], native: Callable[..., Value]) -> Value:
    """The result of an operator, a builtin or a function of `math`, which `native` gives if nothing is outgrown."""
    if is_static(tuple(operands)):
        return native(*operands)
    if any(map(is_large, operands)):
        return _with_large(function, operands, native)
    takes_any_number = function in (*CONVERSIONS, *COUNTS)
    is_python = all(python_type(x) or (takes_any_number and is_number(x)) for x in operands)
    if function not in _SIZES or not is_python or not may_promote():
        return native(*operands)
    if function is operator.pow:
        return _power(operands[0], operands[1], native)
    gives_int = function in COUNTS or (len(operands) == 1 if function in CONVERSIONS else _are_ints(operands))
    return _if_it_fits(function, operands, native) if gives_int else native(*operands)


def _are_ints(operands: Sequence[Value]) -> bool:
    return all(python_type(x) in (bool, int) or is_large(x) for x in operands)


def _floats(numbers: Sequence[Value]) -> list[Scalar]:
    return [mixed_numbers.as_dtype(number, FLOAT) for number in numbers]


def _if_it_fits(function: Any, operands: Sequence[Value], native: Callable[..., Value]) -> Value:
    if not may_promote(IntOverflow):
        return native(*operands)
    is_large = interop.run(lambda: abs(_SIZES[function](*_floats(operands))) >= 2.0**62)
    return branches.choose(is_large, lambda: _in_python(function, operands), lambda: native(*operands))


def _power(base: Value, exponent: Value, native: Callable[..., Value]) -> Value:
    if complex in map(python_type, (base, exponent)):
        return native(base, exponent)
    x, y = _floats([base, exponent])
    if _are_ints([base, exponent]):
        as_float = functools.partial(native, Scalar(x.atom, weak=True), exponent)
        as_int = functools.partial(_if_it_fits, operator.pow, (base, exponent), native)
        return branches.choose(may_promote(NegativeExponent) and y < 0, as_float, as_int)
    return branches.choose(
        may_promote(ComplexPower) and python_type(exponent) is float and (x < 0) & (x > -np.inf) & (np.floor(y) < y),
        lambda: native(interop.library(complex, base), exponent),
        lambda: native(base, exponent),
    )


def _with_large(function: Any, operands: Sequence[Value], native: Callable[..., Value]) -> Value:
    others = [x for x in operands if not is_large(x)]
    is_exact = function in COMPARISONS and all(map(python_type, others))
    if is_exact and not any(isinstance(x, PyObject) for x in operands):
        return native(*operands)
    if is_exact or _are_ints(others):
        if function is operator.truediv and all(type(x) is int and abs(x) < 2**1000 for x in operands if is_large(x)):
            return native(*(float(cast(int, x)) if is_large(x) else x for x in operands))
        return _in_python(function, operands, bool if is_exact else float if function is operator.truediv else None)
    if all(is_numeric(x) and is_inexact(mixed_numbers.dtype_of(x)) for x in others):
        return native(*(_as_float(cast(int, x)) if is_large(x) else x for x in operands))
    return native(*operands)


def _as_float(number: Value) -> Value:
    return interop.run(float, number) if is_static(number) else _in_python(float, [number], float)


def _in_python(function: Any, operands: Sequence[Value], gives: type | None = None) -> Value:
    # The last operand keeps this site from taking the types of another. Until it runs, it then adds no variant.
    template, named = spell_call(function, operands, {})
    return scripts.execute(Script.pure(template, *named, session().stack.node, gives=gives), None)


def keep_exact(number: Value, most_iterations: float) -> None:
    """An int that grows quickly with this one may pass 64 bits in a longer loop. Unrolled, it is a constant."""
    if isinstance(number, Scalar) and number.weak:
        hints, counts = session().hints.to_know(number.atom, kinds="bi"), session().hints.iteration_counts
        if all(hint in counts for hint in hints) and any(counts[hint] > most_iterations for hint in hints):
            session().profile.optional |= session().hints.untried(hints)
            session().hints.learn(hints)
