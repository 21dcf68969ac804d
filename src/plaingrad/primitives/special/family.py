"""The family of the real functions of `scipy.special`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from plaingrad.ir import FLOAT
from plaingrad.primitives.elementwise import Derivative, Elementwise, chain_rule, where
from plaingrad.primitives.promotion import convert, result_dtype
from plaingrad.staging.loci import Kind, Locus
from plaingrad.staging.registry import register
from plaingrad.staging.staged import Input, Staged, Tangent

INFINITE = (Locus(Kind.END, None, test=lambda order, *operands: np.isinf(operands[-1])),)  # Where the result is.


class Special(Elementwise):
    """The function of its name in SciPy. Each derivative is a function of the inputs and then the result."""

    outputs = ("result",)
    derivatives: ClassVar[tuple[Derivative, ...]]

    def operand_dtypes(self, operands: Sequence[Input]) -> Sequence[np.dtype[Any]]:
        return [result_dtype(*operands, 1.0)] * len(operands)

    def result_dtype(self, *dtypes: np.dtype[Any]) -> np.dtype[Any]:
        if len(set(dtypes)) > 1 or dtypes[0].kind != "f":
            raise TypeError(f"{self.name} has no loop for {dtypes}")
        return dtypes[0]

    def compute(self, *operands: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, self.name)(*operands).astype(operands[0].dtype, copy=False)

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Sequence[Staged]) -> Tangent:
        return chain_rule(tangents, self.derivatives, *primals, out)


def declare_special(
    name: str, *, expand: Callable[..., Staged] | None = None, loci: tuple[Locus, ...] = (), **derivatives: Derivative
) -> Special:
    """Register a function with a derivative for each of its inputs, by name. `expand` gets them as float64."""
    members = {"name": name, "inputs": tuple(derivatives), "derivatives": tuple(derivatives.values()), "loci": loci}
    cls: type[Special] = type(name.title().replace("_", ""), (Special,), members)
    if expand is not None:
        cls.expand = staticmethod(in_double(expand))  # type: ignore[attr-defined]
    return register(cls)()


class Formula(Special):
    """A function that SciPy lacks. Its `formula` runs on staged values and on NumPy's, and is never differentiated."""

    formula: ClassVar[Callable[..., Staged]]

    def compute(self, *operands: Any) -> Any:
        with np.errstate(all="ignore"):
            return np.asarray(self.formula(*np.broadcast_arrays(*operands)), operands[0].dtype)

    def expand(self, *operands: Staged) -> Staged:
        return self.formula(*operands)


def with_derivatives(
    *, loci: tuple[Locus, ...] = (), **derivatives: Derivative
) -> Callable[[Callable[..., Staged]], Special]:
    """Register the decorated formula as a primitive, with a derivative for each of its inputs."""

    def record(formula: Callable[..., Staged]) -> Special:
        name = formula.__name__
        members = {"name": name, "inputs": tuple(derivatives), "derivatives": tuple(derivatives.values()), "loci": loci}
        cls: type[Special] = type(name, (Formula,), members | {"formula": staticmethod(formula)})
        return register(cls)()

    return record


def in_double(formula: Callable[..., Staged]) -> Callable[..., Staged]:
    """The formula on floats of any one width, computed in float64."""
    return lambda *operands: convert(formula(*(convert(x, FLOAT) for x in operands)), operands[0].dtype)


def is_whole(x: Staged) -> Staged:
    return x == np.floor(x)


def alternating(whole: Staged) -> Staged:
    """-1 to the power of a float that is a whole number."""
    return convert(where(is_whole(0.5 * whole), 1, -1), whole.dtype)


def sin_pi(x: Staged) -> Staged:
    """sin(πx), which is exactly 0 at whole numbers."""
    nearest = np.rint(x)
    return alternating(nearest) * np.sin(math.pi * (x - nearest))
