"""`sparse=True`: a derivative is traced once as a function of its seeds, and each of its blocks is compressed."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import scipy.sparse

from plaingrad.api.derivatives import gradient_at, watch
from plaingrad.frontend.capture.captures import adopt
from plaingrad.frontend.reify import Reified
from plaingrad.frontend.state.session import session
from plaingrad.frontend.values.objects import Value
from plaingrad.ir import FLOAT, ArrayType, Atom, Region, is_inexact
from plaingrad.library.scipy.sparse.matrices import Sparse
from plaingrad.library.scipy.sparse.storage import Storage
from plaingrad.primitives.cloning import inline
from plaingrad.primitives.control import CustomRule, conform, trace
from plaingrad.primitives.indexing import Write
from plaingrad.primitives.shapes import zeros
from plaingrad.sparsity.compression import compressed_jacobian, require_replayable
from plaingrad.staging.places import Cell
from plaingrad.staging.staged import Array, Staged, atom_of, wrap
from plaingrad.transforms import forward, rules
from plaingrad.transforms.reverse.effects import Logging

# The results of the call, and for each of its first outputs a matrix for each input.
Blocks = tuple[list[Atom], list[list[Value]]]


def by_columns(call: Reified, count: int, *, is_symmetric: bool = False) -> Blocks:
    """By forward mode. If it `is_symmetric`, so are the blocks on its diagonal."""
    watched = watch(call, count)

    def push(points: list[Atom], seeds: list[Atom]) -> list[Atom]:
        def transform(region: Region, primals: Sequence[Atom], useful: Sequence[bool]) -> Any:
            results, tangents = forward.jvp(region, primals, seeds, useful)
            return results, tangents[:count]

        results, tangents = watched.differentiate(points, transform)
        return [*results, *(t or rules.zeros_like(_with_derivative(y.type)) for t, y in zip(tangents, results))]

    linear = _Linear(call, push, [x.type for x in call.inputs])
    return linear.results, [
        [linear.block(j, i, x.type, y.type, False, is_symmetric and i == j) for j, x in enumerate(call.inputs)]
        for i, y in enumerate(linear.results[:count])
    ]


def by_rows(call: Reified, count: int) -> Blocks:
    """By reverse mode."""
    watched = watch(call, count)

    def pull(points: list[Atom], seeds: list[Atom]) -> list[Atom]:
        results, pullback = watched.linearise(points)
        cotangents = pullback(
            [_padded(c, y.type) if is_inexact(y.type.dtype) else None for c, y in zip(seeds, results)]
        )
        return [*results, *(conform(c or rules.zeros_like(x.type), x.type) for c, x in zip(cotangents, points))]

    shapes = [ArrayType((y.type.size,), y.dtype) for y in call.outputs[:count]]
    linear = _Linear(call, pull, list(map(_with_derivative, shapes)))
    return linear.results, [
        [linear.block(i, j, y.type, x.type, True, False) for j, x in enumerate(call.inputs)]
        for i, y in enumerate(linear.results[:count])
    ]


def of_gradient(call: Reified, count: int) -> Blocks:
    """The Hessian of the one output. It is symmetric, unless a rule of the user's makes the gradient something else."""

    def gradients(*points: Staged) -> list[Atom]:
        results, found = gradient_at(call, points, count)
        return [*(conform(g or rules.zeros_like(x.type), x.type) for g, x in zip(found, points)), *results]

    primitives = [node.primitive for node in call.region.all_nodes()]
    is_symmetric = all(rules.is_ours(p, "jvp") and not (p.overrides or isinstance(p, CustomRule)) for p in primitives)
    gradient = dataclasses.replace(call, region=trace(gradients, [x.type for x in call.inputs]))
    results, blocks = by_columns(gradient, len(call.inputs), is_symmetric=is_symmetric)
    return results[len(call.inputs) :], blocks


def _with_derivative(like: ArrayType) -> ArrayType:
    return like if is_inexact(like.dtype) else ArrayType(like.shape, FLOAT)


def _padded(seed: Atom, like: ArrayType) -> Atom:
    """The size of a result may be known only once the function has run, and so a seed of zeros may be empty."""
    if seed.type.size is not None:
        return seed
    return atom_of(Write((1,))(zeros(like.shape, like.dtype), seed, 0, wrap(seed).shape[0]))


class _Linear:
    """Emits the call, with all its effects, for seeds of zero. `derive` gives its results and then the derivatives."""

    def __init__(
        self, call: Reified, derive: Callable[[list[Atom], list[Atom]], list[Atom]], seeds: list[ArrayType]
    ) -> None:
        self.points, count = [x.atom for x in call.inputs], len(call.inputs)
        types = [*(x.type for x in self.points), *seeds]
        whole = trace(lambda *xs: derive([x.atom for x in xs[:count]], [x.atom for x in xs[count:]]), types)
        require_replayable(whole, len(seeds))
        self.zeros = [atom_of(zeros([0 if n is None else n for n in like.shape], like.dtype)) for like in seeds]
        log, results = Logging(whole), len(call.region.results)
        self.results = log.inline(whole, [*self.points, *self.zeros])[:results]
        self.derivatives = log.replayed(Region(whole.params, whole.nodes, whole.results[results:]))

    def block(
        self, source: int, target: int, seed: ArrayType, result: ArrayType, is_transposed: bool, is_symmetric: bool
    ) -> Value:
        """The matrix of the derivative numbered `target`, in the seed numbered `source`."""

        def linear(*params: Staged) -> list[Atom]:
            *points, given = (param.atom for param in params)
            seeds = [given if n == source else zero for n, zero in enumerate(self.zeros)]
            return [inline(self.derivatives, [*points, *seeds])[target]]

        parts = compressed_jacobian(
            trace(linear, [*(x.type for x in self.points), _with_derivative(seed)]),
            self.points,
            result.shape[0],
            is_transposed=is_transposed,
            is_symmetric=is_symmetric,
            is_final=not session().stack.is_transformed,
        )
        sizes = [rules.described(like).shape[0] for like in ((seed, result) if is_transposed else (result, seed))]
        data, indices, indptr = (Array(Cell(part.atom)) for part in parts)
        return adopt(_Csr("csr", Storage.EXACT, (sizes[0], sizes[1]), data, indices, indptr))


class _Csr(Sparse):
    """Its pattern is a result too, which may leave a transform. It is rebuilt with no copy and no check."""

    stands_for, format, is_matrix, is_jacobian = scipy.sparse.csr_array, "csr", False, True
    pattern = ()

    def rebuild(self) -> Any:
        matrix = object.__new__(self.stands_for)
        vars(matrix).update(data=self._data, indices=self._first, indptr=self._second, _shape=self.shape, maxprint=50)
        return matrix
