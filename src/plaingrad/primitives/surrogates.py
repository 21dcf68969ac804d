"""Surrogate derivatives: a value from one formula, and its derivatives from another that is equal but for rounding.

    y = surrogate(exp(k * log(p)), p**k)    # the value is the first; at p = 0 only the second has derivatives

Code that takes no derivative never computes the second formula.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from plaingrad.ir import BOOL, Atom, Node
from plaingrad.primitives.cloning import Cloner
from plaingrad.primitives.control import trace
from plaingrad.primitives.elementwise import Elementwise, Surrogate, Ufunc, where
from plaingrad.primitives.shapes import StopGradient
from plaingrad.staging.loci import Kind, Locus
from plaingrad.staging.staged import Input, Staged, atom_of, wrap


class Unwatched(StopGradient):
    """Holds a value so that a decision on it is no singular point. An integral still follows that decision."""


class SpecialCase(Elementwise):
    """Its first input: whether a library takes its second for a special case, as it takes a small number for zero.

    Where that holds is a singular locus, so the derivative is that of the general case nearby.
    """

    name, inputs = "special_case", ("holds", "x")
    loci = (Locus(Kind.EQUALITY, operand=1, test=lambda order, holds, *_: holds),)

    def operand_dtypes(self, operands: Sequence[Input]) -> Sequence[np.dtype[Any]]:
        return [atom_of(x).type.dtype for x in operands]

    def expand(self, holds: Staged, x: Staged) -> Staged:
        return holds


surrogate, held, special_case = Surrogate(), Unwatched(), SpecialCase()


def with_held_decisions(formula: Callable[..., Staged], *operands: Staged) -> Staged:
    """The formula, whose comparisons read constants.

    They choose between forms of one function, or mark the end of its range. Neither is a kink that needs a limit.
    """
    return wrap(_HeldDecisions().inline(trace(lambda: [formula(*operands)]))[0])


class _HeldDecisions(Cloner):
    def node(self, node: Node) -> Sequence[Atom]:
        if not isinstance(node.primitive, Ufunc) or node.results[0].type.dtype != BOOL:
            return super().node(node)
        inputs = [self[atom] for atom in node.inputs]
        return node.primitive.emit(*(held.emit(x)[0] if x.type.dtype.kind == "f" else x for x in inputs))


def at_most(x: Staged, limit: Staged | float) -> Staged:
    """`x`, clipped where a function of it is flat, so that the function's derivative is 0 and not 0 times infinity.

    The tangent is kept. If it is infinite, as that of `log(w)` at 0, the whole may well have a derivative.
    """
    return surrogate(np.minimum(held(x), limit), x)


def finite(x: Staged) -> Staged:
    """As `at_most`, for infinities alone. Each becomes a number whose cube is finite."""
    value = held(x)
    return surrogate(where(np.isinf(value), np.copysign(10.0 ** (np.finfo(x.dtype).maxexp // 10), value), value), x)
