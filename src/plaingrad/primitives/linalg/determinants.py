"""Determinants, whose derivatives exist at singular matrices too, and their logarithms."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from plaingrad.ir import ArrayType, Atom
from plaingrad.primitives.complexes import part_dtype, real_part
from plaingrad.primitives.control import cond, for_loop
from plaingrad.primitives.elementwise import Cast, scale, where
from plaingrad.primitives.linalg.elimination import exchange_back, factored, inverse, unit_lower
from plaingrad.primitives.linalg.family import MatrixFunction, stack_type
from plaingrad.primitives.linalg.matrices import as_factor, as_row, column_sums, diagonal, element_sum, upper
from plaingrad.primitives.products import transposed
from plaingrad.primitives.reductions import Max, Product, Sum, everywhere
from plaingrad.primitives.shapes import Iota, StopGradient, broadcast, zeros
from plaingrad.staging.loci import Kind, Locus
from plaingrad.staging.registry import register
from plaingrad.staging.staged import Staged, Tangent, Tangents


def _signed_pivots(a: Staged) -> Staged:
    """Numbers whose product is the determinant."""
    factors, pivots = factored(a)
    return where(pivots == Iota()(a.shape[-1]), diagonal(factors), -diagonal(factors))


@register
class SignedLogDet(MatrixFunction):
    """As `np.linalg.slogdet`."""

    name = "slogdet"
    outputs = ("sign", "logabsdet")
    loci = (Locus(Kind.POLE, None, test=lambda order, a, sign, logabsdet: sign == 0),)

    def infer(self, a: Atom) -> tuple[ArrayType, ArrayType]:
        return stack_type(a, (), a.type.dtype), stack_type(a, (), part_dtype(a.type.dtype))

    def compute(self, a: Any) -> Any:
        return np.linalg.slogdet(a)

    def expand(self, a: Staged) -> tuple[Staged, Staged]:
        pivots, last = _signed_pivots(a), (a.ndim - 2,)
        # Adding 0 makes the sign of a singular matrix +0.
        return Product(last)(np.sign(pivots)) + 0, Sum(last)(np.log(abs(pivots)))

    def jvp(self, primals: Sequence[Staged], out: Sequence[Staged], tangents: Sequence[Staged]) -> Tangents:
        change = element_sum(scale(tangents[0], transposed(inverse(primals[0]))))
        turn = scale(change.imag, 1j * out[0]) if change.dtype.kind == "c" else None
        return turn, real_part(change)


@register
class Det(MatrixFunction):
    name = "det"

    def infer(self, a: Atom) -> ArrayType:
        return stack_type(a, (), a.type.dtype)

    def compute(self, a: Any) -> Any:
        return np.linalg.det(a)

    def expand(self, a: Staged) -> Staged:
        pivots = _signed_pivots(a)
        product = Product((a.ndim - 2,))(pivots)
        if a.type.shape[-1] in (0, 1, 2):
            return product
        # Within this bound on each pivot, no partial product overflows or underflows.
        bound = np.finfo(a.dtype).max ** Cast(part_dtype(a.dtype))(0.9 / np.maximum(a.shape[-1], 1))
        safe = everywhere((abs(pivots) <= bound) & (abs(pivots) * bound >= 1))
        return cond(safe, lambda: [product], lambda: [_through_logarithm(a)])[0]

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Sequence[Staged]) -> Tangent:
        (a,) = primals
        cofactors = _cofactors_by_minors(a) if a.type.shape[-1] in (1, 2, 3) else transposed(_adjugate(a))
        return element_sum(scale(tangents[0], cofactors))


slogdet, det = SignedLogDet(), Det()


def _through_logarithm(a: Staged) -> Staged:
    sign, logarithm = slogdet(a)
    return sign * np.exp(logarithm)


def _cofactors_by_minors(a: Staged) -> Staged:
    n = a.shape[-1]
    cofactors = broadcast(a.dtype.type(1), a.shape)
    for i, j in itertools.product(range(n), repeat=2):
        if n == 2:
            cofactors[..., i, j] = a[..., 1 - i, 1 - j] if i == j else -a[..., 1 - i, 1 - j]
        elif n == 3:
            p, q, r, s = (i + 1) % 3, (i + 2) % 3, (j + 1) % 3, (j + 2) % 3
            cofactors[..., i, j] = a[..., p, r] * a[..., q, s] - a[..., p, s] * a[..., q, r]
    return cofactors


def _regular_adjugate(a: Staged) -> Staged:
    return as_factor(_through_logarithm(a)) * inverse(a)


def _adjugate(a: Staged) -> Staged:
    """The adjugate, in a form whose derivatives are right whatever the rank of `a`."""
    factors, pivots = factored(a)
    left = unit_lower(factors)
    # A pivot is lost if it is no larger than the rounding errors of the sum that gave it.
    mass = column_sums(abs(transposed(left) * upper(factors)))
    lost = abs(diagonal(factors)) <= mass * (8 * np.finfo(a.dtype).eps)

    def singular() -> list[Staged]:
        column_size = Max((a.ndim - 2,))(abs(StopGradient()(a)))
        lift = where(lost, where(mass > 0, mass, where(column_size > 0, column_size, 1)), 0)
        rank = Max(tuple(range(lost.ndim)))(Sum((lost.ndim - 1,))(Cast(pivots.dtype)(lost))[..., None])
        return [_interpolated_adjugate(a, exchange_back(pivots, left * as_row(lift)), rank)]

    return cond(everywhere(~lost), lambda: [_regular_adjugate(a)], singular)[0]


def _interpolated_adjugate(a: Staged, nudge: Staged, rank: Staged) -> Staged:
    """The adjugate of `a` from those of a + t nudge, which is regular for each t in [-1, 1] but 0.

    For every `a`, that adjugate is a polynomial in t whose degree is at most the `rank` of `nudge`. So its values
    at an even number of Chebyshev's points, more than `rank`, give its value at 0 and all derivatives in `a`.
    """
    count = rank // 2 * 2 + 2
    real = Cast(part_dtype(a.dtype))

    def add_point(j: Staged, partial: Staged) -> list[Staged]:
        angle = (j + 0.5) * math.pi / count
        weight = where((j + count // 2) % 2 == 0, -1, 1) * np.tan(angle) / count
        return [partial + real(weight) * _regular_adjugate(a + real(np.cos(angle)) * nudge)]

    return for_loop(count, add_point, [zeros(a.shape, a.dtype)], [a.type])[0]
