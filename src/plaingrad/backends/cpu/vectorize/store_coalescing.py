"""Store coalescing: joins an iteration's updates of neighbouring elements, which in SIMD lanes would overlap.

Updates of the columns of one row become an update of the row. Where the columns move with the iteration, as in the
adjoint of a stencil, each term is moved across the lanes to the iteration that *leads* it: the one whose own update is
there.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

from plaingrad.backends.cpu import arithmetic, vectors
from plaingrad.backends.cpu.arithmetic import type_of
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder
from plaingrad.backends.cpu.llvm.types import I1, PTR
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.vectorize.access_analysis import Indices
from plaingrad.backends.cpu.vectorize.vector_memory import LaneAddress, VectorAccess
from plaingrad.ir import Const, Node, Region
from plaingrad.primitives.elementwise import add
from plaingrad.primitives.indexing import POINT, Accumulate, WindowUpdate
from plaingrad.primitives.reductions import Sum

# Nodes in the order of the body, each with how many iterations later the leading one reaches its element.
Lags = Mapping[Node, int]


def find_rows(accesses: Sequence[Node], body: Region) -> list[Sequence[Node]]:
    """Runs of updates to adjacent constant columns of one row, with no other access between, sorted by column."""
    regions = [body, *(region for node in body.walk() for region in node.regions)]
    homes = {node: region for region in regions for node in region.nodes}

    def row_of(node: Node) -> Hashable:
        is_point = isinstance(node.primitive, WindowUpdate) and set(node.primitive.steps) == {POINT}
        return (homes[node], node.primitive, node.inputs[2:-1]) if is_point and type(node.inputs[-1]) is Const else node

    def are_chained(run: Sequence[Node]) -> bool:
        return all(after.inputs[0] is before.results[0] for before, after in itertools.pairwise(run))

    runs = [list(run) for _, run in itertools.groupby(accesses, row_of)]
    rows = [sorted(run, key=column_of) for run in runs if len(run) > 1 and are_chained(run)]
    return [row for row in rows if all(column_of(b) - column_of(a) == 1 for a, b in itertools.pairwise(row))]


def column_of(update: Node) -> int:
    assert isinstance(update.inputs[-1], Const)
    return int(update.inputs[-1].value)


def find_neighbours(accesses: Sequence[Node], indices: Indices, lanes: int) -> list[Lags]:
    """Among the accesses to an array that a loop only adds to."""
    rows: dict[Hashable, dict[Node, int]] = defaultdict(dict)
    for node in accesses:
        adds_at_point = isinstance(node.primitive, Accumulate) and set(node.primitive.steps) == {POINT}
        if adds_at_point and node in indices.body.nodes:
            *leading, last = (span.low for span in indices.spans(node))
            moving = [atom for form in (*leading, last) for atom in form.terms if atom in indices.inner]
            if moving == [indices.counter] and abs(step := last.terms.get(indices.counter, 0)) == 1:
                row = tuple((frozenset(form.terms.items()), form.constant) for form in leading)
                rows[row, frozenset(last.terms.items())][node] = last.constant * step
    found = [{node: lag - min(row.values()) for node, lag in row.items()} for row in rows.values()]
    return [lags for lags in found if 0 < max(lags.values()) < lanes]


class Neighbours:
    """The terms that are yet to reach memory. Make it before a run of groups, and `flush` it afterwards."""

    def __init__(self, f: FunctionBuilder, lags: Lags, lanes: int) -> None:
        self.f, self.lags, self.lanes = f, lags, lanes
        self.dtype = next(iter(lags)).results[0].type.dtype
        self._nothing = f.const(type_of(self.dtype).vector(lanes), arithmetic.neutral(Sum(()), self.dtype))
        self._earlier = {node: f.variable(self._nothing.type, self._nothing) for node in lags}
        self._address = f.variable(PTR, 0)  # Of the last update, or null.
        self._terms: list[Value] = []
        self._place: LaneAddress | None = None

    def add(self, node: Node, place: LaneAddress, term: Value) -> None:
        """Take the node's term for one group. The last node updates memory."""
        self._terms.append(self._moved(node, term))
        self._earlier[node].value = term
        if len(self._terms) == len(self.lags):
            self._place = place.moved(self.f, place.step * -self.lags[node])
            self._address.value = self._place.array.data.address
            self._update(self._place, self._terms, None)

    def flush(self) -> None:
        f, last, address = self.f, self._place, self._address.value
        assert last is not None
        with f.if_(address.ne(0)):
            place = LaneAddress(replace(last.array, data=last.array.data.at(address)), last.step)
            mask = f.const_vector(I1, [lane < max(self.lags.values()) for lane in range(self.lanes)])
            terms = [self._moved(node, self._nothing) for node in self.lags]
            self._update(place.moved(f, last.step * self.lanes), terms, mask)

    def _moved(self, node: Node, term: Value) -> Value:
        first = self.lanes - self.lags[node]
        return self.f.shuffle(self._earlier[node].value, term, range(first, first + self.lanes))

    def _update(self, place: LaneAddress, terms: Sequence[Value], mask: Value | None) -> None:
        total = vectors.pairwise(terms, lambda x, y: arithmetic.apply(self.f, add, [self.dtype] * 2, (x, y)))
        VectorAccess(self.f, place, self.lanes, mask).accumulate([total])
