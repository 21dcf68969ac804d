"""Matrix products."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from plaingrad.ir import ArrayType, Atom, Var
from plaingrad.primitives.control import cond, for_loop
from plaingrad.primitives.cost_model import is_worth_sharing
from plaingrad.primitives.elementwise import add, is_linear, not_equal, scale, total
from plaingrad.primitives.indexing import read_item
from plaingrad.primitives.reductions import Max
from plaingrad.primitives.shapes import Axes, Mapped, Permute, common_shape, element_count, move_axis, reshape, zeros
from plaingrad.staging.primitive import Builtin
from plaingrad.staging.registry import register
from plaingrad.staging.staged import Int, Staged, Tangent, Tangents
from plaingrad.staging.traits import Cost


@register
class MatMul(Builtin):
    """`a @ b` for operands of one dtype and one rank, at least 2. A batch axis that is statically 1 repeats."""

    name = "matmul"
    inputs = ("a", "b")
    outputs = ("product",)
    is_speculatable, cost_class = True, Cost.PRODUCT

    def infer(self, a: Atom, b: Atom) -> ArrayType:
        left, right = a.type, b.type
        if left.dtype != right.dtype or left.ndim != right.ndim or left.ndim < 2:
            raise TypeError(f"{self.name} cannot take {left} and {right}")
        batch = common_shape(left.shape[:-2], right.shape[:-2])
        return ArrayType((*batch, left.shape[-2], right.shape[-1]), left.dtype)

    def compute(self, a: Any, b: Any) -> Any:
        return np.matmul(a, b)

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Sequence[Staged]) -> Tangent:
        (a, b), (da, db) = primals, tangents
        return total([None if da is None else scale_matmul(da, b), None if db is None else scale_matmul(a, db)])

    def transpose(self, operands: Sequence[Any], cotangent: Staged) -> Tangents:
        """With a vector for a cotangent, a large matrix is read as it lies, so that its passes can be fused."""
        a, b = operands
        rows, columns = cotangent.type.shape[-2:]
        if is_linear(a):
            if rows == 1 and is_worth_sharing(b.type):
                return [transposed(scale_matmul(b, transposed(cotangent))), None]
            return [scale_matmul(cotangent, transposed(b)), None]
        if columns == 1 and is_worth_sharing(a.type):
            return [None, transposed(scale_matmul(transposed(cotangent), a))]
        return [None, scale_matmul(transposed(a), cotangent)]

    def structured_vjp(self, primals: Sequence[Staged], out: Staged, cotangent: Staged) -> Tangents | None:
        """The two cotangents of a matrix that is multiplied by its own transpose are one product."""
        a, b = primals
        if _is_transpose(b.atom, of=a.atom):
            return [scale_matmul(add(cotangent, transposed(cotangent)), a), None]
        if _is_transpose(a.atom, of=b.atom):
            return [None, scale_matmul(b, add(cotangent, transposed(cotangent)))]
        return None

    def vmap(self, args: Sequence[Staged], axes: Axes, size: Int) -> Mapped:
        """If the items share one operand, those of the other become more rows or more columns of one product."""
        (a, b), (left, right) = args, axes
        if left is not None and right is not None:
            return self(move_axis(a, left, 0), move_axis(b, right, 0)), 0
        rank = min(a.ndim, b.ndim)
        if left is not None and left < rank:
            return self._with_more_rows(move_axis(a, left, rank - 2), b), rank - 2
        if right is not None and right == rank:
            return self._with_more_columns(a, b), rank
        # The transposed product has the batch on the side where it already lies in memory.
        if left is not None:
            product = self._with_more_columns(transposed(b), move_axis(a, rank - 1, rank - 2))
            return move_axis(product, rank - 1, rank - 2), rank
        assert right is not None
        return transposed(self._with_more_rows(transposed(move_axis(b, right, rank - 2)), transposed(a))), rank - 2

    def _with_more_rows(self, a: Staged, b: Staged) -> Staged:
        """The product for an `a` whose rows have two axes."""
        rows = a.shape[-3:-1]
        product = self(reshape(a, (*a.shape[:-3], element_count(rows), a.shape[-1])), b)
        return reshape(product, (*product.shape[:-2], *rows, product.shape[-1]))

    def _with_more_columns(self, a: Staged, b: Staged) -> Staged:
        columns = b.shape[-2:]
        product = self(a, reshape(b, (*b.shape[:-2], element_count(columns))))
        return reshape(product, (*product.shape[:-1], *columns))


@register
class ScaleMatMul(MatMul):
    """A matrix product in which zero times anything is zero, as in `scale`."""

    name = "scale_matmul"

    def compute(self, a: Any, b: Any) -> Any:
        product = np.matmul(a, b)
        if not np.isnan(product).any():
            return product
        return sum(scale.compute(a[..., :, k, None], b[..., None, k, :]) for k in range(a.shape[-1]))

    def expand(self, a: Staged, b: Staged) -> Staged:
        product = matmul(a, b)

        def add_term(k: Staged, partial: Staged) -> list[Staged]:
            column = reshape(read_item(a, k, a.ndim - 1), (*a.shape[:-1], 1))
            row = reshape(read_item(b, k, b.ndim - 2), (*b.shape[:-2], 1, b.shape[-1]))
            return [add(partial, scale(column, row))]

        def redo() -> list[Staged]:
            return for_loop(a.shape[-1], add_term, [zeros(product.shape, product.dtype)], [product.type])

        spoilt = Max(tuple(range(product.ndim)))(not_equal(product, product))
        return cond(spoilt, redo, lambda: [product])[0]


def _is_transpose(x: Atom, of: Atom) -> bool:
    rank, node = x.type.ndim, x.node if isinstance(x, Var) else None
    return (
        node is not None and node.primitive == Permute((*range(rank - 2), rank - 1, rank - 2)) and node.inputs == (of,)
    )


def transposed(x: Staged) -> Staged:
    return move_axis(x, x.ndim - 1, x.ndim - 2)


matmul, scale_matmul = MatMul(), ScaleMatMul()
