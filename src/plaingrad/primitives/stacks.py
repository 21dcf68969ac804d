"""Push and pop, each the other's transpose: the reverse-mode tape, and the list that grows in a loop.

A stack is an array that grows along its first axis, so its length, indexing, zeros and sums need nothing new.
It is usually a vector, and holds the elements of what was pushed in C order. Further axes, such as a batch
axis, are the last axes of every pushed value too. Backends push in amortised constant time.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from plaingrad.ir import ArrayType, Atom, Node, atom_size
from plaingrad.primitives.checks import Check
from plaingrad.primitives.elementwise import subtract
from plaingrad.primitives.shapes import Axes, Mapped, Moving, element_count, empty, or_zeros, size_atoms, to_axis
from plaingrad.staging.registry import register
from plaingrad.staging.staged import Index, Input, Int, Staged, Tangents, atom_of
from plaingrad.staging.traits import Indexing

FULL_TAPE = "a tape has passed PLAINGRAD_TAPE_MB"
MOST_SHARES = 256


def _any_length(stack: Atom) -> ArrayType:
    return ArrayType((None, *stack.type.shape[1:]), stack.type.dtype)


@register
class Push(Moving):
    name = "push"
    inputs = ("stack", "*values")
    outputs = ("stack",)
    linear_inputs, updated_input, index_kind, cost_class = None, 0, Indexing.STACK, None

    def infer(self, stack: Atom, *values: Atom) -> ArrayType:
        if any(value.type.dtype != stack.type.dtype or value.type.ndim < stack.type.ndim - 1 for value in values):
            raise TypeError(f"a stack of {stack.type} cannot hold {[value.type for value in values]}")
        return _any_length(stack)

    def compute(self, stack: Any, *values: Any) -> Any:
        lengths = [math.prod(np.shape(value)[: np.ndim(value) - stack.ndim + 1]) for value in values]
        return np.concatenate([stack, *(np.reshape(v, (n, *stack.shape[1:])) for v, n in zip(values, lengths))])

    def transpose(self, operands: Sequence[Any], cotangent: Staged) -> Tangents:
        return list(pop(cotangent, [value.shape[: value.ndim - cotangent.ndim + 1] for value in operands[1:]]))

    def vmap(self, args: Sequence[Staged], axes: Axes, size: Int) -> Mapped:
        stack = self(*(_batch_last(x, axis, size) for x, axis in zip(args, axes)))
        return stack, stack.ndim - 1


@dataclass(frozen=True)
class LimitedPush(Push):
    """A push to a tape, which speculates that the stack stays within `limit` bytes, and otherwise raises `error`.

    A backend may raise it early, and may divide the limit among up to `MOST_SHARES` stacks that it fills at once.
    """

    speculates = True
    limit: int = field(repr=False)
    error: type[Exception] = field(repr=False, metadata={"is_borrowed": True})

    def compute(self, stack: Any, *values: Any) -> Any:
        if (longer := super().compute(stack, *values)).nbytes > self.limit:
            raise self.failure()
        return longer

    def failure(self) -> Exception:
        return self.error(FULL_TAPE)


def is_tape_limit(node: Node) -> bool:
    """Whether the node may fail only since a tape is too long."""
    primitive = node.primitive
    return type(primitive) is LimitedPush or (type(primitive) is Check and primitive.message == FULL_TAPE)


class TapePolicy(Protocol):
    """What reverse mode is told by whoever stages a call, and can start it again."""

    @property
    def limit(self) -> int:
        """The bytes that a tape may take."""

    def has_overflowed(self, subject: Hashable) -> bool:
        """Whether a call has ended in the `failure` for this subject."""

    def failure(self, subject: Hashable) -> type[Exception]: ...


tape_policy: ContextVar[TapePolicy | None] = ContextVar("tape_policy", default=None)


@contextmanager
def limiting_tapes(policy: TapePolicy | None) -> Iterator[None]:
    token = tape_policy.set(policy)
    try:
        yield
    finally:
        tape_policy.reset(token)


@register
@dataclass(frozen=True)
class Pop(Moving):
    """Undoes one push, and returns its values in their order. `ranks` tells how many `sizes` each one has."""

    name = "pop"
    inputs = ("stack", "*sizes")
    outputs = ("stack", "*values")
    index_kind, cost_class = Indexing.STACK, None
    ranks: tuple[int, ...]

    def shapes(self, sizes: Sequence[Any]) -> list[tuple[Any, ...]]:
        remaining = iter(sizes)
        return [tuple(itertools.islice(remaining, rank)) for rank in self.ranks]

    def infer(self, stack: Atom, *sizes: Atom) -> tuple[ArrayType, ...]:
        shapes = self.shapes(list(map(atom_size, sizes)))
        return _any_length(stack), *(ArrayType(shape + stack.type.shape[1:], stack.type.dtype) for shape in shapes)

    def compute(self, stack: Any, *sizes: int) -> tuple[Any, ...]:
        values: list[Any] = []
        for shape in reversed(self.shapes(sizes)):
            cut = len(stack) - math.prod(shape)
            assert cut >= 0, "more was popped than pushed"
            values.insert(0, stack[cut:].reshape(shape + stack.shape[1:]))
            stack = stack[:cut]
        return stack, *values

    def transpose(self, operands: Sequence[Any], cotangent: Tangents) -> Tangents:
        stack, shapes = operands[0], self.shapes(operands[1:])
        rest = cotangent[0]
        if rest is None:
            length = stack.shape[0]
            for shape in shapes:
                length = subtract(length, element_count(shape))
            rest = or_zeros(None, ArrayType((length, *stack.shape[1:]), stack.dtype))
        types = [ArrayType(shape + stack.shape[1:], stack.dtype) for shape in shapes]
        return [Push()(rest, *map(or_zeros, cotangent[1:], types))]

    def vmap(self, args: Sequence[Staged], axes: Axes, size: Int) -> Mapped:
        results = self(_batch_last(args[0], axes[0], size), *args[1:])
        return results, [result.ndim - 1 for result in results]


def _batch_last(x: Staged, axis: int | None, size: Index) -> Staged:
    return to_axis(x, axis, x.ndim - (axis is not None), size)


def new_stack(dtype: np.dtype[Any]) -> Staged:
    return empty((0,), dtype)


def pop(stack: Input, shapes: Sequence[Sequence[Index]]) -> tuple[Staged, ...]:
    """The shorter stack, then a value of each shape."""
    return tuple(Pop(tuple(map(len, shapes)))(atom_of(stack), *size_atoms(itertools.chain(*shapes))))
