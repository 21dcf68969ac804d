"""Pure callbacks: compiled code calls a library's own compiled routine, whose result types are declared.

The results have no derivative, which is right for indices and flags. Numbers get theirs from a surrogate:

    x, info = pure_call(dgesv, [b.type, INT], a, b)
    x = modelled(x, solve(a, b), info == 0)    # the value is LAPACK's, and only a derivative computes the formula
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from plaingrad.ir import INDEX, ArrayType, Atom, Effect, Var
from plaingrad.library.support.implicit import nan_unless
from plaingrad.library.support.results import Results, fresh, weak
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import broadcast
from plaingrad.primitives.surrogates import held, surrogate
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.primitive import Builtin
from plaingrad.staging.staged import Operand, Staged, lift, size_of

INT = ArrayType((), INDEX)
_OPTIONS = (type(None), bool, int, float, complex, str)


@dataclass(frozen=True)
class PureCall(Builtin):
    """The inputs are the arguments that `keys` name, by position or keyword, and then the results' runtime sizes."""

    name, inputs, outputs = "pure_call", ("*operands",), ("*results",)
    differentiable_inputs = ()

    routine: str  # It tells functions apart in the key of the disk cache.
    function: Callable[..., Any] = field(repr=False, metadata={"is_borrowed": True})
    keys: tuple[int | str, ...] = field(repr=False)
    options: tuple[tuple[int | str, Any], ...] = field(repr=False)
    dtypes: tuple[np.dtype[Any], ...] = field(repr=False)
    shapes: tuple[tuple[int | None, ...], ...] = field(repr=False)  # A negative size is the place of an input.

    @property
    def effect(self) -> Effect:  # type: ignore[override]
        """A routine in Fortran reports a failure in its results."""
        if hasattr(self.function, "draws"):
            return Effect.ORDERED
        return Effect.PURE if type(self.function).__name__ == "fortran" else Effect.CHECK

    def _shapes(self, inputs: Sequence[Any]) -> list[list[Any]]:
        return [[n if n is None or n >= 0 else size_of(inputs[n]) for n in shape] for shape in self.shapes]

    def infer(self, *operands: Atom) -> tuple[ArrayType, ...]:
        return tuple(map(ArrayType, self._shapes(operands), self.dtypes))

    def infer_value(self, *operands: Any) -> tuple[Any, ...] | None:
        """Unlike a formula, the routine is folded on constants of any size."""
        with contextlib.suppress(Exception):  # The error belongs to run time, which may never come here.
            return None if any(x is None for x in operands) else self.compute(*operands)
        return None

    def compute(self, *operands: Any) -> tuple[Any, ...]:
        # A routine may take C order for granted, or refuse what is read-only even if it only reads it.
        given = [np.require(x, requirements=["C", "W"]) if isinstance(x, np.ndarray) else x for x in operands]
        named: dict[Any, Any] = dict(self.options) | dict(zip(self.keys, given))
        found = self.function(*[named.pop(n) for n in range(len(named)) if n in named], **named)
        results = [np.array(x, t) for x, t in zip(found if isinstance(found, tuple) else [found], self.dtypes)]
        types = tuple(map(ArrayType, self._shapes(operands), self.dtypes))
        return tuple(x[()] for x in self.check_results(results, types))


def pure_call(function: Callable[..., Any], types: Sequence[ArrayType], /, *args: Any, **kwargs: Any) -> list[Staged]:
    """The results of a function that has no effect but to raise. A size in `types` that only it knows is None."""
    named: dict[Any, Any] = {key: _argument(value) for key, value in [*enumerate(args), *kwargs.items()]}
    operands = {key: value for key, value in named.items() if isinstance(value, Staged)}
    options = tuple((key, value) for key, value in named.items() if key not in operands)
    lengths = list({size: None for each in types for size in each.shape if isinstance(size, Var)})
    shapes = tuple(tuple(lengths.index(n) - len(lengths) if isinstance(n, Var) else n for n in t.shape) for t in types)
    routine = f"{getattr(function, '__module__', '')}.{function.__name__}"
    call = PureCall(routine, function, tuple(operands), options, tuple(t.dtype for t in types), shapes)
    return list(call(*operands.values(), *lengths))


def _argument(value: Any) -> Any:
    if type(value) in _OPTIONS or isinstance(value, Staged):
        return value
    if isinstance(value, np.ndarray | np.generic | list | tuple):
        return lift(value)
    raise Unsupported(f"a {type(value).__name__} is given to a compiled routine")


def declare(function: Callable[..., Any], types_of: Callable[..., Sequence[ArrayType] | None]) -> None:
    """Compile a function that gives only indices and flags, for the arguments whose results have `types_of` them."""

    @implements(function)
    @functools.wraps(types_of)
    def call(*args: Any, **kwargs: Any) -> Results:
        if (types := types_of(*args, **kwargs)) is None:
            raise Unsupported(f"{function.__name__} is not compiled for these arguments")
        results = [x if x.ndim else weak(x) for x in pure_call(function, types, *args, **kwargs)]
        return tuple(results) if len(results) > 1 else results[0]


def modelled(value: Staged, model: Staged, holds: Operand = True) -> Staged:
    """`value`, with the derivatives of `model` where `holds`, and NaN for them elsewhere."""
    model = convert(model.real if value.dtype.kind != "c" else model, value.dtype)
    return fresh(surrogate(value, broadcast(model if holds is True else nan_unless(holds, model), value.shape)))


def agrees(value: Staged, model: Staged, axis: int | tuple[()] | None = None) -> Staged:
    """Whether the model has made the routine's choices, as of pivots or of branches, to judge by its results."""
    gap, size = (np.nanmax(abs(x), axis, keepdims=axis is not None, initial=0) for x in (held(model) - value, value))
    return lift(gap <= np.finfo(value.dtype).eps ** 0.4 * size)


def without_derivative(value: Staged, *sources: Staged) -> Staged:
    """`value`, whose derivatives in these are not known, and so are NaN."""
    return modelled(value, sum((np.sum(x).real for x in sources), lift(np.float64(0))), False)
