"""Plans of compression, each cached under a guard that proves its pattern to be that of the present call.

The dependence program is pure. So a plan holds if that program's operands are as they were, which most functions
have none of, or else if it gives the same graph.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from plaingrad.backends.lazy_compilation import LazyExecutable, apply, function_of
from plaingrad.ir import INDEX, ArrayType, Atom, Region
from plaingrad.primitives.control import has_loops
from plaingrad.sparsity.dependences import VERTEX
from plaingrad.sparsity.patterns import colour_columns, find_hubs, find_pattern
from plaingrad.staging.primitive import Builtin

_MOST_PLANS = 2
_INTERPRETED_RUNS = 8  # Of a dependence program with no loops, before it is compiled.
_ROUND = 2**22  # The elements of the derivatives that may be held at once, or more if the pattern has more entries.
_STEPS = (1e-9, -1e-9, 1e-3, -1e-3)  # To points near a singular one, relative to its elements.


class Plan(NamedTuple):
    """The colours go through the derivative in batches, and the batches in rounds, which bound the memory."""

    colours: Any  # Of each element of the seed.
    batches: Any  # The first of each round, and the end.
    entries: Any  # The same, among the sources.
    sources: Any  # The place of each entry among the derivatives of its round.
    order: Any  # The place of each entry of the CSR array among the sources. It is empty for one round.
    indices: Any
    indptr: Any
    steady: Any = np.zeros(0)  # If the derivative was split: the entries of its steady part, in the pattern of the sum,
    targets: Any = np.zeros(0, VERTEX)  # and the places there of the entries of the rest.


@dataclass(frozen=True)
class Layout:
    """A batch has `width` derivatives, along its last axis. Those of reverse mode are rows: it `is_transposed`."""

    width: int
    is_transposed: bool
    is_symmetric: bool

    def plan(self, pattern: Any) -> Plan:
        length, count = pattern.shape
        hubs = find_hubs(pattern) if self.is_symmetric else np.zeros(count, bool)
        if has_hubs := hubs.any():
            colours = colour_columns(pattern[~hubs].multiply(~hubs).tocsr() > 0)
            colours[hubs] = colours.max() + 1 + np.arange(hubs.sum())
        else:
            colours = colour_columns(pattern)
        matrix = pattern.T.tocsr() if self.is_transposed else pattern
        rows, columns = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr)), matrix.indices
        is_mirrored = self.is_transposed or (has_hubs and hubs[rows])
        places, seeds = np.where(is_mirrored, columns, rows), np.where(is_mirrored, rows, columns)
        batch, lane = np.divmod(colours[seeds], self.width)
        total = int(colours.max(initial=0)) // self.width + 1
        most = max(min(max(_ROUND, 4 * matrix.nnz), 2**30) // max(length * self.width, 1), 1)
        sources = ((batch % most * length + places) * self.width + lane).astype(VERTEX)
        batches, entries, order = np.array([0, total]), np.array([0, matrix.nnz]), np.zeros(0, INDEX)
        if total > most:
            by_round = np.argsort(batch // most, kind="stable")
            batches = np.append(np.arange(0, total, most), total)
            entries = np.searchsorted(batch[by_round] // most, np.arange(len(batches)))
            sources, order = sources[by_round], np.argsort(by_round)
        return Plan(colours, batches, entries, sources, order, columns.astype(VERTEX), matrix.indptr.astype(VERTEX))


class _Program:
    """A closed region. Unless it has `loops` of the user's, it is interpreted until it has run a few times."""

    def __init__(self, region: Region, *, loops: bool) -> None:
        types = [param.type for param in region.params]
        self._executable = LazyExecutable(lambda: function_of(lambda *operands: apply(region, operands), types))
        self._interpreted = 0 if loops else _INTERPRETED_RUNS

    def __call__(self, *operands: Any) -> Sequence[Any]:
        self._interpreted -= 1
        return self._executable.on("vm" if self._interpreted >= 0 else "cpu")(*operands)


class _Entry(NamedTuple):
    operands: list[Any]
    graphs: list[Any]  # Empty if the program has no operands that could change without changing them.
    plan: Plan


class Planner:
    """`program` is a closed dependence program. The last `points` of its operands, before the seed, may be moved."""

    def __init__(self, program: Region, points: int, layout: Layout) -> None:
        types = [param.type for param in program.params]
        self._program = _Program(program, loops=has_loops(program))
        self._dtype, self._points, self._layout = types[-2].dtype, points, layout
        self._keeps_graphs = any(like.dtype.kind in "fc" for like in types[:-2])
        self._entries: list[_Entry] = []  # The newest first. It is replaced, never changed, since threads share it.

    def __call__(self, count: int, *operands: Any) -> Plan:
        key = [count, *_contents(operands)]
        for entry in self._entries:
            if entry.operands == key:
                return entry.plan
        graphs = self._graphs(count, operands)
        held = [count, *_contents([part for graph in graphs for part in graph])] if self._keeps_graphs else []
        known = next((entry for entry in self._entries if held and entry.graphs == held), None)
        if known is None:
            first, *others = (find_pattern(left, right, outputs, count) for left, right, outputs in graphs)
            plan = self._layout.plan(sum(others, first))
        others = [entry for entry in self._entries if entry is not known]
        self._entries = [entry := _Entry(key, held, known.plan if known else plan), *others[: _MOST_PLANS - 1]]
        return entry.plan

    def _run(self, count: int, operands: Sequence[Any]) -> Sequence[Any]:
        return self._program(*operands, np.zeros(count, self._dtype), np.arange(1, count + 1, dtype=VERTEX))

    def _graphs(self, count: int, operands: Sequence[Any]) -> list[Sequence[Any]]:
        """At a singular point the derivative is a limit from nearby, where other branches may be taken."""
        graph = self._run(count, operands)
        graphs, fixed = [graph[:3]], len(operands) - self._points
        for step in _STEPS if any(map(np.any, graph[3:])) else ():
            draw = np.random.default_rng(0).uniform
            moved = [(x + step * (1 + abs(x)) * draw(-1, 1, x.shape)).astype(x.dtype) for x in operands[fixed:]]
            with suppress(Exception):  # The function need not be defined on every side.
                if len((nearby := self._run(count, [*operands[:fixed], *moved]))[2]) == len(graph[2]):
                    graphs.append(nearby[:3])
        return graphs


class SplitPlanner:
    """Adds a steady part to another's plans. `program` gives its CSR parts, and the last operands are its own."""

    def __init__(self, planner: Planner, program: Region, *, loops: bool) -> None:
        self._planner, self._program, self._count = planner, _Program(program, loops=loops), len(program.params)
        self._last: _Sum | None = None

    def __call__(self, *inputs: Any) -> Plan:
        own, last = inputs[len(inputs) - self._count :], self._last
        rest, key = self._planner(*inputs[: len(inputs) - self._count]), _contents(own)
        is_known = last is not None and last.operands == key
        if last is not None and is_known and last.rest is rest:
            return last.plan
        steady = last.steady if last is not None and is_known else self._program(*own)
        if last is not None and last.rest is rest and all(map(np.array_equal, last.steady[1:], steady[1:])):
            places, plan = last.places, last.plan
        else:
            places, plan = _merged(steady[1], steady[2], rest)
        data = np.zeros(len(plan.indices), steady[0].dtype)
        data[places] = steady[0]
        self._last = found = _Sum(key, steady, rest, places, plan._replace(steady=data))
        return found.plan


class _Sum(NamedTuple):
    operands: list[Any]
    steady: Sequence[Any]
    rest: Plan
    places: Any  # Of the steady entries, in the pattern of the sum.
    plan: Plan


def _merged(indices: Any, indptr: Any, rest: Plan) -> tuple[Any, Plan]:
    """The plan for the union of two patterns, and the places in it of the first one's entries."""
    firsts = np.arange(len(indptr), dtype=INDEX) << 32
    patterns = (indices, indptr), (rest.indices, rest.indptr)
    steady, moving = (np.repeat(firsts[:-1], np.diff(pointers)) + columns for columns, pointers in patterns)
    both = np.sort(np.concatenate([steady, moving]), kind="stable")
    union = both[np.diff(both, prepend=-1) > 0]
    targets, pointers = (np.searchsorted(union, keys).astype(VERTEX) for keys in (moving, firsts))
    return np.searchsorted(union, steady), rest._replace(indices=union.astype(VERTEX), indptr=pointers, targets=targets)


def _contents(arrays: Sequence[Any]) -> list[Any]:
    return [(array.shape, array.tobytes()) for array in arrays]


@dataclass(frozen=True)
class FindPlan(Builtin):
    """The fields of the `Plan` for a seed of `count` elements, given the operands of the planner's program."""

    name = "find_plan"
    inputs = ("count", "*operands")
    outputs = Plan._fields
    differentiable_inputs = ()
    dtype: np.dtype[Any]  # That of the steady entries.
    planner: Planner | SplitPlanner = field(repr=False, metadata={"is_borrowed": True})

    def infer(self, count: Atom, *operands: Atom) -> list[ArrayType]:
        dtypes = Plan(VERTEX, INDEX, INDEX, VERTEX, INDEX, VERTEX, VERTEX, self.dtype, VERTEX)
        return [ArrayType((None,), dtype) for dtype in dtypes]

    def infer_value(self, *values: Any) -> None:
        return None

    def compute(self, *inputs: Any) -> tuple[Any, ...]:
        return tuple(self.planner(*inputs))
