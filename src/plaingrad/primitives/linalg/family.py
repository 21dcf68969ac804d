"""What the primitives on stacks of matrices share: batching, and the choice between inline code and LAPACK."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from plaingrad.ir import ArrayType, Atom, Const, Size, size_atom
from plaingrad.primitives.control import Body, Map, cond, conform, trace
from plaingrad.primitives.elementwise import less_equal
from plaingrad.primitives.linalg.workspace import Grid, Unrolled, Workspace
from plaingrad.primitives.shapes import Axes, element_count, move_axis, reshape, to_axis
from plaingrad.staging.primitive import Builtin
from plaingrad.staging.staged import Input, Int, Staged, atom_of, wrap
from plaingrad.staging.traits import Cost

# Limits on an algorithm's `work`.
UNROLL_LIMIT = 128
LOOP_LIMIT = 24**3


class MatrixFunction(Builtin):
    """Its first input is a stack of matrices. All its inputs and results have that stack's leading axes."""

    cost_class = Cost.FACTORISATION
    inputs: ClassVar[tuple[str, ...]] = ("a",)

    def vmap(self, args: Sequence[Staged], axes: Axes, size: Int) -> tuple[Staged, Any]:
        stacks = [to_axis(x, axis, 0, size) for x, axis in zip(args, axes)]
        return self(*stacks), self.from_tuple([0] * len(self.outputs))


class Algorithm(MatrixFunction):
    """Small matrices go through `kernel`, unrolled or as loops, and large ones through `compute`."""

    def kernel(self, space: Workspace, *operands: Grid) -> Sequence[Grid]:
        """The results for one matrix. It may write its operands."""
        raise NotImplementedError

    def work(self, *operands: Staged) -> Int:
        """The iterations of the kernel's innermost loops, roughly."""
        rows, columns = operands[0].shape[-2:]
        return element_count([rows, columns, columns])

    def suits_loops(self, work: Int) -> Staged | bool:
        """Whether the kernel is quicker than a call of `compute`."""
        return less_equal(work, LOOP_LIMIT)

    def expand(self, *operands: Staged) -> Any:
        work = self.work(*operands)
        known = isinstance(atom_of(work), Const)
        space = Unrolled() if known and int(work) <= UNROLL_LIMIT else Workspace()
        types = self.result_types(tuple(map(atom_of, operands)), ())
        lapack = self.with_rules(expand=None)

        def kernel(*items: Staged) -> list[Atom]:
            return [grid.contents() for grid in self.kernel(space, *map(space.variable, items))]

        def inline() -> list[Atom]:
            return list(map(conform, for_each_matrix(kernel, *operands), types))

        results = cond(self.suits_loops(work), inline, lambda: self.as_tuple(lapack(*operands)))
        return self.from_tuple(results)


class Columnwise(Algorithm):
    """Linear in its last input, a matrix, each column of which gives that column of the result."""

    outputs = ("x",)

    def infer(self, *operands: Atom) -> ArrayType:
        return operands[-1].type

    def work(self, *operands: Staged) -> Int:
        rows, columns = operands[-1].shape[-2:]
        return element_count([rows, rows, columns])

    def vmap(self, args: Sequence[Staged], axes: Axes, size: Int) -> tuple[Staged, Any]:
        *fixed, b = args
        if axes[-1] is None or any(axis is not None for axis in axes[:-1]):
            return super().vmap(args, axes, size)
        b = move_axis(b, axes[-1], b.ndim - 1)
        wide = reshape(b, (*b.shape[:-2], element_count(b.shape[-2:])))
        return reshape(self(*fixed, wide), b.shape), b.ndim - 1


def stack_type(like: Atom, core: Sequence[Size], dtype: np.dtype[Any]) -> ArrayType:
    """The type of an item of shape `core` for each matrix of `like`."""
    return ArrayType((*like.type.shape[:-2], *core), dtype)


def for_each_matrix(function: Body, *stacks: Staged) -> Sequence[Input]:
    """The stacked results of `function` on each matrix of the first stack, and the same items of the others."""
    if stacks[0].ndim == 2:
        return function(*stacks)
    items = [ArrayType(stack.type.shape[1:], stack.dtype) for stack in stacks]
    body = trace(functools.partial(for_each_matrix, function), items)
    return list(map(wrap, Map().emit(size_atom(stacks[0].type.shape[0]), *map(atom_of, stacks), regions=(body,))))


def routine(name: str, a: Any) -> Any:
    """The routine of LAPACK or BLAS for the dtype of `a`. SciPy is slow to import, so only its first use does."""
    from scipy.linalg import blas, lapack

    prefixed = {"f": "s", "d": "d", "F": "c", "D": "z"}[a.dtype.char] + name
    return getattr(lapack if hasattr(lapack, prefixed) else blas, prefixed)


def stack_indices(a: Any) -> Any:
    """The index of each matrix of a NumPy stack that has elements."""
    return np.ndindex(a.shape[:-2]) if a.size else ()
