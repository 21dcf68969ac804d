"""Symbolic sizes and strides: monomials that compare at compile time, so that contiguity is seen at any size."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from plaingrad.backends.cpu.llvm.builder import FunctionBuilder
from plaingrad.backends.cpu.llvm.types import I64
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.primitives import cost_model


@dataclass(frozen=True)
class Monomial:
    """A constant that is not zero times some runtime integers. Nothing is emitted until its value is needed."""

    factors: tuple[Value, ...]
    coefficient: int = 1

    def __mul__(self, other: Count) -> Count:
        if isinstance(other, int):
            return Monomial(self.factors, self.coefficient * other) if other else 0
        factors = sorted(self.factors + other.factors, key=lambda factor: factor.name)
        return Monomial(tuple(factors), self.coefficient * other.coefficient)

    __rmul__ = __mul__


Count: TypeAlias = int | Monomial


def count_of(value: Value) -> Count:
    return int(value.name) if value.name.lstrip("-").isdigit() else Monomial((value,))


def value_of(f: FunctionBuilder, count: Count) -> Value:
    if isinstance(count, int):
        return f.const(I64, count)
    result, *others = count.factors
    for factor in others:
        result *= factor
    return result if count.coefficient == 1 else result * count.coefficient


def product(counts: Iterable[Count]) -> Count:
    return math.prod(counts)


def substituted(count: Count, instead: Callable[[Value], Value]) -> Count:
    """The count with each of its runtime factors replaced, as another function sees it."""
    if isinstance(count, int):
        return count
    return product(count_of(instead(factor)) for factor in count.factors) * count.coefficient


def estimate(count: Count) -> int:
    return count if isinstance(count, int) else count.coefficient * cost_model.SIZE ** len(count.factors)


def dense_strides(shape: Sequence[Count]) -> tuple[Count, ...]:
    """The strides of C order. An empty axis counts as 1, since a stride of zero means that an axis repeats."""
    return tuple(product(size or 1 for size in shape[axis + 1 :]) for axis in range(len(shape)))


def saturated(f: FunctionBuilder, count: Count) -> Value:
    """The value of a count that is not negative or, if that does not fit in 63 bits, one that no memory holds."""
    largest = 2**63 - 1
    if isinstance(count, int):
        return f.const(I64, min(count, largest))
    result = f.const(I64, min(count.coefficient, largest))
    for factor in count.factors:
        result, overflowed = f.with_overflow("smul", result, factor)
        result = f.select(overflowed, largest, result)
    return result


def static_size(shape: Iterable[object]) -> int | None:
    """The number of elements, if every size is an int."""
    sizes = [size if isinstance(size, int) else -1 for size in shape]
    return None if -1 in sizes else math.prod(sizes)


def plus(f: FunctionBuilder, left: Count, right: Count) -> Count:
    if isinstance(left, int) and isinstance(right, int):
        return left + right
    return right if left == 0 else left if right == 0 else count_of(value_of(f, left) + value_of(f, right))
