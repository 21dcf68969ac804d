"""Primitives that raise the exceptions of Python and NumPy at run time.

A check returns the value that it validated. Its `unchecked` gives that value where it is known to pass, as in
a backward sweep, and its `failure` makes the exception.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import numpy as np

from plaingrad.ir import BOOL, INDEX, ArrayType, Atom, Const, Effect
from plaingrad.primitives.control import Map, cond, trace
from plaingrad.primitives.elementwise import Elementwise, add, less, multiply, subtract, where
from plaingrad.primitives.shapes import Axes, Mapped, size_atoms, to_axis
from plaingrad.staging.errors import FailedSpeculation, IntOverflow
from plaingrad.staging.primitive import Builtin
from plaingrad.staging.registry import builtin, register
from plaingrad.staging.staged import Input, Int, Operand, Scalar, Staged, Tangent, atom_of, lift
from plaingrad.staging.traits import Cost

V = TypeVar("V", bound=Operand)
LEFT_OUT = "the call has taken a path that no earlier one took"  # The message of a check that stands for code.
SPECIALISED = "a value on which the code is specialised has changed"  # Of one whose code may not fit in the same graph.


@register
@dataclass(frozen=True)
class Check(Builtin):
    """Returns the scalar `value` if `ok`. Otherwise raises `error`, with the scalar `details` put into `message`."""

    name = "check"
    inputs = ("value", "ok", "*details")
    differentiable_inputs = (0,)
    effect, cost_class = Effect.CHECK, Cost.COPY
    error: type[Exception]
    message: str

    @property
    def speculates(self) -> bool:  # type: ignore[override]
        return issubclass(self.error, FailedSpeculation)

    @property
    def is_trap(self) -> bool:
        """Whether it stands for code that is not in the graph."""
        return self.message in (LEFT_OUT, SPECIALISED)

    def infer(self, value: Atom, ok: Atom, *details: Atom) -> ArrayType:
        if ok.type.dtype != BOOL or any(atom.type.shape for atom in (value, ok, *details)):
            raise TypeError("a check takes scalars, and its condition is a bool")
        return value.type

    def compute(self, value: Any, ok: Any, *details: Any) -> Any:
        if not ok:
            raise self.failure(value, ok, *details)
        return value

    def failure(self, value: Any, ok: Any, *details: Any) -> Exception:
        return self.error(self.message.format(*details))

    def unchecked(self, value: Staged, ok: Staged, *details: Staged) -> Staged:
        return value

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Sequence[Staged]) -> Tangent:
        return tangents[0]

    def vmap(self, args: Sequence[Staged], axes: Axes, size: Int) -> Mapped:
        """One test of all the items. Only if that fails are they checked in turn, for the first one's message."""

        def in_turn() -> Sequence[Atom]:
            stacks = [atom_of(to_axis(x, axis, 0, size)) for x, axis in zip(args, axes)]
            body = trace(lambda *items: [self(*items)], [ArrayType((), x.dtype) for x in args])
            return Map().emit(*size_atoms([size]), *stacks, regions=(body,))

        passed = args[1] if axes[1] is None else builtin("min")((0,))(args[1])
        return cond(passed, lambda: [to_axis(args[0], axes[0], 0, size)], in_turn)[0], 0


@register
@dataclass(frozen=True)
class CheckIndex(Builtin):
    """An int64 index, or an array of them, along an axis of the scalar `size`, counted from the front."""

    name = "check_index"
    inputs = ("index", "size")
    effect, cost_class = Effect.CHECK, Cost.COPY
    axis: int

    def infer(self, index: Atom, size: Atom) -> ArrayType:
        return ArrayType(index.type.shape, INDEX)

    def compute(self, index: Any, size: Any) -> Any:
        outside = (index < -size) | (index >= size)
        if outside.any():
            raise self.failure(np.extract(outside, index)[0], size)
        return np.where(index < 0, index + size, index)

    def failure(self, index: Any, size: Any) -> Exception:
        return IndexError(f"index {index} is out of bounds for axis {self.axis} with size {size}")

    def unchecked(self, index: Staged, size: Staged) -> Staged:
        return where(less(index, 0), add(index, size), index)

    def vmap(self, args: Sequence[Staged], axes: Axes, size: Int) -> Mapped:
        return (self(*args), axes[0]) if axes[1] is None else NotImplemented


class Exact(Builtin):
    """Arithmetic on two Python ints, which never wraps."""

    inputs = ("x", "y")
    outputs = ("z",)
    effect, cost_class, speculates = Effect.CHECK, Cost.COPY, True
    exact: ClassVar[Callable[[int, int], int]]
    wrapping: ClassVar[Elementwise]

    def infer(self, x: Atom, y: Atom) -> ArrayType:
        return ArrayType((), INDEX)

    def compute(self, x: Any, y: Any) -> Any:
        result = type(self).exact(int(x), int(y))
        if not -(2**63) <= result < 2**63:
            raise self.failure(x, y)
        return np.int64(result)

    def failure(self, x: Any, y: Any) -> Exception:
        return IntOverflow()

    def unchecked(self, x: Staged, y: Staged) -> Staged:
        return self.wrapping(x, y)


@register
class ExactAdd(Exact):
    name, exact, wrapping = "exact_add", operator.add, add


@register
class ExactSubtract(Exact):
    name, exact, wrapping = "exact_subtract", operator.sub, subtract


@register
class ExactMultiply(Exact):
    name, exact, wrapping = "exact_multiply", operator.mul, multiply


def check(value: V, ok: Input, error: type[Exception], message: str, *details: Input) -> V | Scalar:
    """The scalar `value`, once `ok` has held. If `ok` is known to be false, the error is raised while staging."""
    condition, atoms = atom_of(ok), [atom_of(detail) for detail in details]
    if isinstance(condition, Const):
        if condition.value:
            return value
        raise error(message.format(*(atom.value[()] if isinstance(atom, Const) else "?" for atom in atoms)))
    staged = lift(value)
    return Scalar(Check(error, message).emit(staged.atom, condition, *atoms)[0], staged.weak)


def require(ok: Input, error: type[Exception], message: str, *details: Input) -> None:
    """A check on which no later operation relies for its safety."""
    check(True, ok, error, message, *details)
