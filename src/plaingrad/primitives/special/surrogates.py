"""Surrogate derivatives: a value from one formula, and its derivatives from another that is equal but for rounding.

    y = surrogate(exp(k * log(p)), p**k)    # the value is the first; at p = 0 only the second has slopes

Code that takes no derivative never computes the second formula.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from plaingrad.primitives.elementwise import Elementwise, where
from plaingrad.primitives.promotion import result_dtype
from plaingrad.primitives.registry import register
from plaingrad.primitives.shapes import StopGradient, broadcast, common_shape
from plaingrad.primitives.staged import Value


@register
class Surrogate(Elementwise):
    """Returns `value`, with the derivatives of `model`."""

    name, inputs, outputs = "surrogate", ("value", "model"), ("result",)

    def operand_dtypes(self, operands: Sequence[Value]) -> Sequence[np.dtype[Any]]:
        return [result_dtype(*operands)] * 2

    def result_dtype(self, *dtypes: np.dtype[Any]) -> np.dtype[Any]:
        return dtypes[0]

    def compute(self, *operands: Any) -> Any:
        return np.broadcast_arrays(*operands)[0]

    def expand(self, value: Value, model: Value) -> Value:
        return broadcast(value, common_shape(value.type.shape, model.type.shape))

    def jvp(self, primals: Sequence[Value], out: Value, tangents: Sequence[Value]) -> Value:
        return tangents[1]

    def has_slope(self, position: int) -> bool:
        return position == 1


surrogate, held = Surrogate(), StopGradient()


def at_most(x: Value, limit: Value) -> Value:
    """`x`, clipped where a function of it is flat, so that the function's slope is 0 and not 0 times infinity.

    The tangent is kept. If it is infinite, as that of `log(w)` at 0, the whole may well have a slope.
    """
    return surrogate(np.minimum(x, limit), x)


def finite(x: Value) -> Value:
    """As `at_most`, for infinities alone. Each becomes a number whose cube is finite."""
    return surrogate(where(np.isinf(x), np.copysign(10.0 ** (np.finfo(x.dtype).maxexp // 10), x), x), x)
