"""Scatter-to-gather conversion: turn the adjoint of a stencil on slices into a stencil again.

    before:  t[0:n] += g;  t[1:n+1] += -2 * g;  t[2:n+2] += g
    after:   p = pad(g, 2);  t[0:n+2] += p[2:n+4] - 2 * p[1:n+3] + p[0:n+2]

The adjoint adds one array to many shifted windows. The stencil reads that array, with a margin of zeros, at each
shift, and so passes over the total only once.
"""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plaingrad import passes
from plaingrad.ir import Atom, Builder, Const, Node, Region, Var, zero
from plaingrad.passes.copying import definition
from plaingrad.primitives import cost_model, elementwise
from plaingrad.primitives.elementwise import add, bitwise_and, less, multiply, subtract, where
from plaingrad.primitives.indexing import Accumulate, Read, Write
from plaingrad.primitives.shapes import empty
from plaingrad.staging.staged import Staged, atom_of, wrap
from plaingrad.transforms.carrying import Carrying

_FEWEST_SHIFTS = 3
_LEAST_SIZE = 256
_MOST_GROWTH = 1.5  # Of the array, by its margins.


@dataclass(frozen=True)
class _Shift:
    """A node that adds `factor` times `source` to the window at `start`."""

    node: Node
    source: Var
    factor: float
    start: tuple[int, ...]


def gather_stencils(graph: Region) -> Region:
    regions = [*graph.with_callees, *(region for node in graph.all_nodes() for region in node.regions)]
    stencils = [shifts for region in regions for shifts in _stencils(region)]
    if not stencils:
        return graph
    with Builder():
        return passes.prune(_Gathering(stencils).region(graph))


def _as_shift(node: Node) -> _Shift | None:
    _, values, *window = node.inputs
    steps = node.primitive.steps
    start = tuple(int(atom.value) for atom in window[: len(steps)] if isinstance(atom, Const))
    is_plain = set(steps) == {1} and len(start) == len(steps) and values.type.dtype.kind == "f"
    if not is_plain or values.type.shape != node.primitive.window_shape(window):
        return None
    source, factor = _factored(values)
    return _Shift(node, source, factor, start) if isinstance(source, Var) else None


def _factored(values: Atom) -> tuple[Atom, float]:
    """An array and a finite factor, which therefore keeps a margin of zeros at zero."""
    match definition(values):
        case (elementwise.negative, x):
            source, factor = _factored(x)
            return source, -factor
        case (elementwise.multiply, x, Const() as k) | (elementwise.multiply, Const() as k, x):
            source, factor = _factored(x)
            if not k.type.shape and np.isfinite(k.value) and abs(factor) == 1:
                return source, factor * float(k.value)
    return values, 1.0


def _stencils(region: Region) -> list[list[_Shift]]:
    """The shifts of one source, in each run of accumulations between which nothing looks at the total."""
    uses: Counter[Atom] = Counter([*region.results, *(var for node in region.nodes for var in node.uses())])
    firsts: dict[Atom, Node] = {}
    found: dict[tuple[Node, Var], list[_Shift]] = defaultdict(list)
    for node in region.nodes:
        if isinstance(node.primitive, Accumulate) and not node.primitive.overrides:
            total = node.inputs[0]
            first = firsts[node.results[0]] = firsts.get(total, node) if uses[total] == 1 else node
            if shift := _as_shift(node):
                found[first, shift.source].append(shift)
    return [shifts for shifts in found.values() if _pays(shifts)]


def _pays(shifts: Sequence[_Shift]) -> bool:
    shape = np.array([size if type(size) is int else cost_model.SIZE for size in shifts[0].source.type.shape], float)
    reach = np.ptp([shift.start for shift in shifts], axis=0)
    is_large = np.prod(shape) >= _LEAST_SIZE and np.prod(shape + 2 * reach) <= _MOST_GROWTH * np.prod(shape)
    return len(shifts) >= _FEWEST_SHIFTS and bool(is_large)


class _Gathering(Carrying):
    """The last shift of each stencil does the work of all."""

    def __init__(self, stencils: Sequence[Sequence[_Shift]]) -> None:
        super().__init__()
        self.stencils = {shift.node: shifts for shifts in stencils for shift in shifts}

    def node(self, node: Node) -> Sequence[Atom]:
        if node not in self.stencils:
            return super().node(node)
        shifts, total = self.stencils[node], self[node.inputs[0]]
        if node is not shifts[-1].node:
            return [total]
        starts, source = np.array([shift.start for shift in shifts]), wrap(self[shifts[0].source])
        last, reach, steps = starts.max(axis=0), np.ptp(starts, axis=0), node.primitive.steps
        # The start of an empty window may be anything, so the whole must then be empty too.
        is_filled = functools.reduce(bitwise_and, [less(0, size) for size in source.shape])
        sizes = [where(is_filled, add(size, margin), 0) for size, margin in zip(source.shape, reach.tolist())]
        padded = _padded(source, reach.tolist())
        windows = [Read(steps)(padded, *(last - start).tolist(), *sizes) for start in starts]
        terms = [x if shift.factor == 1 else multiply(x, shift.factor) for x, shift in zip(windows, shifts)]
        return [atom_of(Accumulate(steps)(total, functools.reduce(add, terms), *(last - reach).tolist(), *sizes))]


def _padded(x: Staged, margins: Sequence[int]) -> Staged:
    write, shape = Write((1,) * x.ndim), [add(size, 2 * margin) for size, margin in zip(x.shape, margins)]
    padded = empty(shape, x.dtype)
    for axis, margin in enumerate(margins):
        for start in (0, subtract(shape[axis], margin)) if margin else ():
            starts = [*margins[:axis], start, *[0] * len(margins[axis + 1 :])]
            padded = write(padded, zero(x.dtype), *starts, *x.shape[:axis], margin, *shape[axis + 1 :])
    return write(padded, x, *margins, *x.shape)
