"""The primitive that replaces a derivative by its limit, and its rules: the derivative of a limit is a limit too."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from plaingrad.ir import Atom, Location, Region, atom_size, is_inexact, size_atom
from plaingrad.primitives.control import conform
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.reductions import sum_to_shape
from plaingrad.primitives.shapes import Axes, to_axis, zeros
from plaingrad.singular.problem import Problem, ProblemPath, for_each_item, with_parameters
from plaingrad.staging.staged import Input, Int, Staged, Tangents, size_of
from plaingrad.transforms import forward, reverse
from plaingrad.transforms.reverse.prepare import DENSE_LIMIT
from plaingrad.transforms.rules import zeros_like

if TYPE_CHECKING:
    from plaingrad.singular.resolver import Resolver

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Resolution:
    """The work of a `Limit`. Its code loads at the first singular point."""

    problem: Problem

    @cached_property
    def resolver(self) -> Resolver:
        from plaingrad.singular.resolver import Resolver

        return Resolver(self.problem)

    def __call__(self, backend: str, hits: Any, values: Sequence[Any], operands: Sequence[Any]) -> Sequence[Any]:
        return self.resolver.resolve(backend, hits, values, operands)


@dataclass(frozen=True)
class Limit(ProblemPath):
    """Its status is the number, from 1, of a watchpoint that the inputs can move off."""

    name = "limit"

    @staticmethod
    def of(problem: Problem) -> Limit:
        return Limit(problem.count, Resolution(problem))

    @property
    def problem(self) -> Problem:
        assert isinstance(self.work, Resolution)
        return self.work.problem

    @property
    def causes(self) -> Sequence[Location]:
        return [location for _, location in self.problem.watchpoints]

    def _split(self, inputs: Sequence[T]) -> tuple[Sequence[T], Sequence[T]]:
        return inputs[1 : 1 + self.count], inputs[1 + self.count :]

    def _joint(self, status: Staged, operands: Sequence[Staged]) -> tuple[Problem, Staged, Sequence[Input]]:
        """The problem, the status and the operands of one limit that all the items of a batch approach together."""
        if (axes := self.problem.axes) is None:
            return self.problem, status, operands
        size = size_atom(status.type.shape[0])
        joint = _over_batch(self.problem, operands, axes[self.count :], size, axes[: self.count])
        return joint, sum_to_shape(status, ()), [*operands, size]

    def jvp(self, primals: Sequence[Staged], out: Sequence[Staged], tangents: Sequence[Staged]) -> Tangents:
        problem, status, operands = self._joint(out[0], self._split(primals)[1])
        fast, given = self._split(tangents)
        moving = [n for n, tangent in enumerate(given) if tangent is not None]

        def body(*atoms: Atom) -> list[Atom]:
            own = [atoms[n] for n in moving]
            region = with_parameters(problem.region, atoms[: len(operands)], {n: atoms[n].type for n in moving})
            seeds = [conform(seed, x.type) for seed, x in zip(atoms[len(operands) :], own)]
            results, derivatives = forward.jvp(region, own, seeds, _derivatives_in(region, self.count))
            return [
                *(s or zeros_like(y.type) for s, y in zip(derivatives[: self.count], results)),
                *results[self.count :],
            ]

        if not moving:
            return [None, *fast]
        inputs = [*operands, *(given[n] for n in moving)]
        fast = [zeros(y.shape, y.dtype) if t is None else t for t, y in zip(fast, out[1:])]
        return [None, *Limit.of(problem.derived(body, inputs))(status, *fast, *inputs)[1:]]

    def vjp(self, primals: Sequence[Staged], out: Sequence[Staged], cotangent: Sequence[Staged]) -> list[Any]:
        given = self._split(primals)[1]
        problem, status, operands = self._joint(out[0], given)
        seeds = [zeros(y.shape, y.dtype) if c is None else c for c, y in zip(cotangent[1:], out[1:])]
        inputs = [*operands, *seeds]

        def add_to(wanted: Sequence[int], totals: Sequence[Staged]) -> Sequence[Staged]:
            derived = problem.derived(_pullback(problem, wanted), inputs, count=len(wanted), adds=True)
            return list(Limit.of(derived)(status, *totals, *inputs))[1:]

        def in_place(n: int) -> Callable[[Staged], Staged]:
            """The function may read little of a large array, and then the fast path must not touch all of it."""
            return lambda total: add_to([n], [total])[0]

        floats = [n for n, x in enumerate(given) if is_inexact(x.dtype)]
        dense = [n for n in floats if n in problem.moved or (given[n].type.size or DENSE_LIMIT + 1) <= DENSE_LIMIT]
        found = dict(zip(dense, add_to(dense, [zeros(given[n].shape, given[n].dtype) for n in dense])))
        passed = seeds if problem.adds else [where(status == 0, seed, 0) for seed in seeds]
        return [None, *passed, *(found.get(n, in_place(n)) if n in floats else None for n in range(len(given)))]

    def taylor(self, primals: Sequence[Staged], series: Sequence[Staged]) -> tuple[Staged, Tangents]:
        from plaingrad.transforms import taylor

        out = self(*primals)
        problem, status, operands = self._joint(out[0], self._split(primals)[1])
        fast, given = self._split(series)
        moving, order = [n for n, terms in enumerate(given) if is_inexact(terms.dtype)], int(fast[0].shape[0])

        def body(*atoms: Atom) -> list[Atom]:
            region = with_parameters(problem.region, atoms[: len(operands)], {n: atoms[n].type for n in moving})
            curves = [
                taylor.PowerSeries(atoms[n], taylor.Stacked(terms).conformed(atoms[n].type))
                for n, terms in zip(moving, atoms[len(operands) :])
            ]
            found = taylor.jet(region, curves, order, _derivatives_in(region, self.count))
            arrays = [taylor.dense(y.terms, y.value.type, order) for y in found[: self.count]]
            return [*arrays, *(y.value for y in found[self.count :])]

        inputs = [*operands, *(given[n] for n in moving)]
        return out, (None, *Limit.of(problem.derived(body, inputs))(status, *fast, *inputs)[1:])

    def vmap(self, args: Sequence[Staged], axes: Axes, size: Int) -> Any:
        if self.problem.axes is not None:
            return NotImplemented
        (values, operands), (given, taken) = self._split(args), self._split(axes)
        at = [axis or 0 for axis in given]
        values = [to_axis(x, axis, to, size) for x, axis, to in zip(values, given, at)]
        if axes[0] is None:  # The point is one, as for the columns of a Jacobian.
            count = size_atom(size_of(size))
            status, *results = Limit.of(_over_batch(self.problem, operands, taken, count, at))(
                args[0], *values, *operands, count
            )
            return (status, *results), (None, *at)
        problem = self.problem
        each = replace(problem, build=lambda: problem.region, axes=(*at, *taken))
        return Limit.of(each)(args[0], *values, *operands), (0, *at)


@dataclass(frozen=True)
class CoveredLimit(Limit):
    """A limit inside a function that is differentiated in the same inputs, as in a Hessian.

    The outer slow path moves off the same loci, so this one need correct no derivative.
    """

    name, is_covered = "covered_limit", True

    def has_derivative(self, position: int) -> bool:
        return 1 <= position <= self.count

    def jvp(self, primals: Sequence[Staged], out: Sequence[Staged], tangents: Sequence[Staged]) -> Tangents:
        return [None, *tangents[1 : 1 + self.count]]

    def vjp(self, primals: Sequence[Staged], out: Sequence[Staged], cotangent: Sequence[Staged]) -> list[Any]:
        return list(cotangent)

    def taylor(self, primals: Sequence[Staged], series: Sequence[Staged]) -> tuple[Staged, Tangents]:
        return self(*primals), (None, *series[1 : 1 + self.count])


def _derivatives_in(region: Region, count: int) -> list[bool]:
    return [n < count for n in range(len(region.results))]


def _over_batch(problem: Problem, operands: Sequence[Input], axes: Axes, size: Atom, at: Axes) -> Problem:
    """One problem for a whole batch, whose size is one more operand. Its derivatives have the batch `at` these axes."""
    static = atom_size(size) if isinstance(atom_size(size), int) else None

    def body(*atoms: Atom) -> list[Input]:
        count = atom_size(atoms[-1]) if static is None else static
        results, found = for_each_item(problem.region, atoms[:-1], axes, count)
        derivatives = [to_axis(x, axis, to, count) for x, axis, to in zip(results, found, at) if to is not None]
        return [*derivatives, *results[problem.count :]]

    return problem.derived(body, [*operands, size], axes=None)


def _pullback(problem: Problem, wanted: Sequence[int]) -> Callable[..., list[Atom]]:
    """From the operands and a cotangent for each derivative to the cotangents of the `wanted` operands."""

    def body(*atoms: Atom) -> list[Atom]:
        operands, seeds = atoms[: -problem.count], atoms[-problem.count :]
        region = with_parameters(problem.region, operands, {n: operands[n].type for n in wanted})
        own = [operands[n] for n in wanted]
        results, pull = reverse.vjp(region, own, [True] * len(own), _derivatives_in(region, problem.count))
        found = pull([*seeds, *[None] * (len(results) - problem.count)])
        return [*(c or zeros_like(x.type) for c, x in zip(found, own)), *results[problem.count :]]

    return body
