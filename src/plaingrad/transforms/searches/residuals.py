"""Instrumentation: a search also returns the last value of each residual, and how that has been approached.

before:  lo, hi = for(n, lo, hi) { ...;  f(mid) < p;  ... }
after:   lo, hi, r = for(n, lo, hi, nan) { ...;  r = f(mid) - p;  stop_gradient(f(mid)) < stop_gradient(p);  ... }
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from plaingrad.ir import FLOAT, ArrayType, Atom, Const, Effect, Node, Size, Var, at, atom_size
from plaingrad.primitives.control import If, Loop, carried_params, conform
from plaingrad.primitives.elementwise import add, equal, where
from plaingrad.primitives.indexing import Scatter, read_item
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.reductions import Min
from plaingrad.primitives.shapes import Iota, StopGradient, broadcast, element_count, reshape, zeros
from plaingrad.staging.staged import Staged, lift, wrap
from plaingrad.transforms.carrying import Carrying, Extras
from plaingrad.transforms.reverse.tape import Again
from plaingrad.transforms.searches.detection import Residual, Search, compared, residuals, threaded_nodes

held = StopGradient()


class History(NamedTuple):
    """Of one residual, with an element for each of the searches that run side by side. A step is a change in it."""

    last: Staged
    step: Staged
    longest: Staged
    shortest: Staged
    shortenings: Staged
    crossings: Staged
    evaluations: Staged

    def after(self, value: Staged, noise: Staged) -> History:
        """A step that is lost in rounding is left out, since the slope there may be lost as well."""
        new, old = held(value), held(self.last)
        step = abs(new - old)
        moves = (step > noise) & (step < np.inf)
        is_shortest = moves & (step < 0.95 * self.shortest)
        return History(
            where(step <= noise, self.last, value),
            where(moves, step, self.step),
            where(moves & (step > self.longest), step, self.longest),
            where(is_shortest, step, self.shortest),
            self.shortenings + is_shortest,
            self.crossings + ((step > noise) & (np.sign(new) != np.sign(old))),
            self.evaluations + 1,
        )


_CROSSINGS: Residual = (Const(0.0), Const(0.0))
_START = (np.nan, np.nan, 0.0, np.inf, 0.0, 0.0, 0.0)


class Recording(Carrying):
    """Emits a search. Its comparisons get constant operands, so that no later transform takes it for one again."""

    def __init__(self, search: Search, atoms: Mapping[Var, Atom], shifts: Mapping[int, Staged] = {}) -> None:
        super().__init__()
        self.search, self.shifts = search, shifts
        self.atoms.update(atoms)
        self.tested = {test: residuals(test) for test in search.comparisons}
        self.types: dict[Residual, ArrayType] = {}

    def run(self) -> tuple[list[Staged], list[History]]:
        """The loop's results, the residuals' histories by rising priority, and that of the unknowns at crossings."""
        shape = [size if isinstance(size, int) else atom_size(self[size]) for size in self._shape()]
        tested = dict.fromkeys(r for test in self.search.comparisons[::-1] for r in self.tested[test])
        for residual in [*reversed(tested), _CROSSINGS]:
            dtype = residual[0].type.dtype
            like = self.types[residual] = ArrayType(shape, dtype if dtype.kind == "f" else FLOAT)
            self._store(residual, [broadcast(convert(value, like.dtype), shape) for value in _START])
        results = list(map(wrap, self.node(self.search.loop)))
        return results, list(map(self._history, self.types))

    def _shape(self) -> Sequence[Size]:
        """That of the searches which run side by side: the shape of a comparison, or the last axes of an unknown."""
        loop = self.search.loop
        fixed = [loop.results[n] for n in self.search.unknowns if not loop.results[n].bound_sizes]
        for test in reversed(self.search.comparisons):
            mask = self._positions(test, test.results[0])
            own = (mask.inputs[0] if mask else test.results[0]).type
            for like in (x.type for x in fixed):
                if own.ndim and own.size is not None and own.size == like.size:
                    return like.shape
                if own.shape == like.shape[like.ndim - own.ndim :]:
                    return own.shape
        return ()

    def _positions(self, test: Node, x: Atom) -> Node | None:
        """The node that lists the elements of a mask, if `x` has a value for just those."""
        region = self.search.loop.regions[0]
        while True:
            inner = next(node for node in region.nodes if node is test or any(test in r.walk() for r in node.regions))
            for node in region.nodes[: region.nodes.index(inner)]:
                if node.primitive.name == "flat_nonzero" and node.results[0].type.shape == x.type.shape:
                    return node
            if inner is test:
                return None
            region = next(r for r in inner.regions if test in r.walk())

    def _history(self, residual: Residual) -> History:
        return History(*(wrap(self.state[residual, field]) for field in History._fields))

    def _store(self, residual: Residual, values: Sequence[Staged]) -> None:
        like = self.types[residual]
        self.state.update(((residual, field), conform(x, like)) for field, x in zip(History._fields, values))

    def extras(self, node: Node) -> Extras:
        inside = (n for body in node.regions for n in threaded_nodes(body) if isinstance(node.primitive, If | Loop))
        recorded = (r for n in inside if n in self.tested for r in (*self.tested[n], _CROSSINGS))
        return {(r, field): self.types[r] for r in recorded for field in History._fields}

    def inputs(self, node: Node) -> list[Atom]:
        inputs = super().inputs(node)
        for n, shift in self.shifts.items() if node is self.search.loop else ():
            inputs[1 + n] = add.emit(inputs[1 + n], conform(shift, inputs[1 + n].type))[0]
        for n in compared(node) if self.holds(node) else ():
            inputs[n] = held.emit(inputs[n])[0] if isinstance(inputs[n], Var) else inputs[n]
        return inputs

    def holds(self, node: Node) -> bool:
        return node in self.tested

    def node(self, node: Node) -> Sequence[Atom]:
        for residual in self.tested.get(node, ()):
            if residual not in self.state:  # Such a mark lasts to the end of its region.
                self.state[residual] = residual[0]
                with at(node.location.derived()):
                    self._record(node, residual)
        return super().node(node)

    def _record(self, test: Node, residual: Residual) -> None:
        like, history = self.types[residual], self._history(residual)
        x, y = (convert(wrap(self[side]), like.dtype) for side in residual)
        value = x - y
        noise = broadcast(16 * np.finfo(like.dtype).eps * abs(held(y)), value.shape)
        mask = self._positions(test, max(residual, key=lambda side: side.type.ndim))
        if mask is not None and have_one_size(self[mask.inputs[0]].type, like):
            flat, positions = [element_count(like.shape)], self[mask.results[0]]
            value = reshape(Scatter()(reshape(history.last, flat), value, positions), like.shape)
            noise = reshape(Scatter()(broadcast(convert(0, like.dtype), flat), noise, positions), like.shape)
        elif have_one_size(value.type, like):
            value, noise = reshape(value, like.shape), reshape(noise, like.shape)
        elif value.ndim and self.search.refines_a_grid and test.primitive == equal:
            value, noise = _slope_at_zero(reshape(value, [element_count(value.shape)])), lift(0.0)
        elif value.ndim:
            value, noise = (Min(tuple(range(value.ndim)))(each) for each in (abs(value), noise))
        self._store(residual, later := history.after(value, noise))
        search = self.search
        if residual in self.tested[search.comparisons[-1]] and (search.refines_a_grid or not search.is_bracket):
            self._record_crossing((later.crossings > history.crossings) | search.refines_a_grid)

    def _record_crossing(self, has_crossed: Staged) -> None:
        """The places at which a residual changes its sign converge even if it jumps there."""
        params, history = carried_params(self.search.loop), self._history(_CROSSINGS)
        unknowns = [held(wrap(self[params[n]])) * (1 + n) for n in self.search.unknowns]  # Ends may close in evenly.
        place = sum((x for x in unknowns if x.type.shape == history.last.type.shape), zeros((), FLOAT))
        if self.search.refines_a_grid:  # Coupled unknowns get no root, but must be seen to converge.
            place += sum(np.sum(x) for x in unknowns if x.type.shape != history.last.type.shape)
        self._store(_CROSSINGS, history.after(where(has_crossed, place, history.last), lift(0.0)))


class Rerun(Recording, Again):
    """Emits a search that has run before, with no checks and no effects."""

    def holds(self, node: Node) -> bool:
        return node.primitive.effect is Effect.PURE


def _slope_at_zero(gaps: Staged) -> Staged:
    """For the gaps from the values on a grid to their extremum: the central difference at the best of them."""
    last = gaps.shape[0] - 1
    best = Min((0,))(where(held(gaps) == 0, Iota()(gaps.shape[0]), last))
    return read_item(gaps, where(best < last, best + 1, last)) - read_item(gaps, where(best > 0, best - 1, 0))


def have_one_size(x: ArrayType, y: ArrayType) -> bool:
    return x.shape == y.shape or (x.size is not None and x.size == y.size)
