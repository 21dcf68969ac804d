"""Tests the result of an operation for the traces of a floating-point error. See `errstates`."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from plaingrad.frontend.capture.captures import adopt
from plaingrad.frontend.control import branches, traps
from plaingrad.frontend.fallback import errstates, scripts
from plaingrad.frontend.fallback.scripts import Script
from plaingrad.frontend.operations import interop
from plaingrad.frontend.runtime.sites import Changes
from plaingrad.frontend.state.session import narrowed, session
from plaingrad.frontend.structures import mixed_numbers
from plaingrad.frontend.structures.mixed_numbers import is_mixed, type_of, widened
from plaingrad.frontend.values.callables import Method, StagedCallable
from plaingrad.frontend.values.objects import Keywords, MutableObject, PyObject, Value, Variant
from plaingrad.frontend.values.queries import is_numeric
from plaingrad.ir import FLOAT, is_inexact
from plaingrad.primitives.promotion import python_type
from plaingrad.staging.staged import Array, Scalar, Staged, lift

_DIVISIONS = (operator.floordiv, operator.mod, np.floor_divide, np.remainder, np.fmod, np.divmod, divmod)
_WRAPPING = (operator.add, operator.sub, operator.mul, operator.neg, operator.abs)
_EXACT_WHEN_SMALL = (operator.add, operator.sub, operator.neg, operator.abs, np.add, np.subtract)


def watch(result: Value, make_script: Callable[[], Script]) -> None:
    """Have NumPy repeat the operation if its result looks like that of an error, and errors are to be handled."""
    if (type(result) is Scalar and result.weak) or session().stack.is_in_library:
        return
    if not any(map(_is_numpys, _leaves(result))):
        return
    if not (modes := dict(errstates.present_settings().modes)):
        return
    script = make_script()
    operands = [leaf for operand in script.operands for leaf in _leaves(operand)]
    has_objects = any(isinstance(x, StagedCallable | PyObject | MutableObject) for x in operands)
    if has_objects or script.changes is not Changes.NOTHING:
        return
    function, *inputs = script.operands
    if not callable(function) or not any(map(is_numeric, operands)):
        return
    again = dataclasses.replace(script, gives=type(None), only_reads=True, spares_arrays=True, changes=Changes.STREAM)

    def test(part: Value) -> Value:
        if isinstance(part := narrowed(part), Variant):
            return branches.switch(part, test)
        if isinstance(part, tuple):
            return _any(list(map(test, part)))
        return _is_numpys(part) and interop.run(_is_suspect, function, inputs, lift(part), "under" in modes)

    branches.branch(test(result), lambda: traps.unless_cold(session().stack.node, lambda: scripts.execute(again, None)))


def without_out(function: Value, args: list[Value], kwargs: Keywords) -> tuple[Any, Any] | None:
    """The arguments for a call to watch in place of one that overwrites an array, and perhaps its own operand."""
    if not isinstance(function, np.ufunc) or "where" in kwargs or not ("out" in kwargs or args[function.nin :]):
        return None
    others = {name: value for name, value in kwargs.items() if name != "out"}
    return (tuple(args[: function.nin]), others) if errstates.present_settings().modes else None


def _is_numpys(value: Value) -> bool:
    return is_numeric(value) and not python_type(value) and mixed_numbers.dtype_of(value).kind != "b"


def _leaves(value: Value, around: frozenset[int] = frozenset()) -> Iterator[Value]:
    parts: Any
    if isinstance(value, Variant):
        parts = mixed_numbers.options_of(value)
    elif isinstance(value, MutableObject) and value.kind is list and id(value) not in around:  # It may hold itself.
        parts = value.value if isinstance(value.value, list) else getattr(value.value, "columns", ())
        around |= {id(value)}
    else:
        parts = (value.receiver,) if isinstance(value, Method) else value if isinstance(value, tuple) else None
    yield from [value] if parts is None else (leaf for part in parts for leaf in _leaves(part, around))


def _any(flags: list[Any]) -> Value:
    return adopt(functools.reduce(operator.or_, flags, False))


def _is_suspect(function: Any, inputs: list[Value], result: Staged, minds_underflow: bool) -> Value:
    given = [function.receiver] if isinstance(function, Method) else inputs
    numbers = [lift(widened(x)) for x in given if is_mixed(x) or type_of(x) or isinstance(x, Array)]
    inexact = [x for x in numbers if is_inexact(x.dtype)]
    if is_inexact(result.dtype):
        may_underflow = minds_underflow and inexact and function not in _EXACT_WHEN_SMALL
        return np.any(~np.isfinite(result) | (abs(result) < np.finfo(result.dtype).tiny if may_underflow else False))
    if function in _DIVISIONS and len(numbers) == 2:
        return np.any(np.equal(numbers[1], 0) | np.equal(numbers[1], -1))
    limits = np.iinfo(result.dtype)
    if function in _WRAPPING and not result.ndim:  # NumPy reports the overflow of ints only for scalars.
        inexact = [function(*(mixed_numbers.as_dtype(x, FLOAT) for x in numbers))]
    return _any([np.any(~((x.real >= limits.min) & (x.real < limits.max))) for x in inexact])
