"""The implicit function theorem for a search, by shooting: its start is shifted so that its residual stays at zero.

With the outcomes of its comparisons fixed, a search is a smooth function of the inputs p and of a shift s of its
carried values. It gives results y(p, s) and a last residual r(p, s). The true search keeps r at zero, so

    ds = -(∂r/∂p) dp / (∂r/∂s)        dy = (∂y/∂p) dp + (∂y/∂s) ds

That holds if y sees the start only through its own residual, which a shift in a second direction tests. Otherwise, as
for coupled unknowns, dy is NaN. The rule is written in terms of its own s, so it holds at every order.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from plaingrad.ir import OBJECT, ArrayType, Atom, Builder, Effect, Node, Region, Var, at, atom_size, is_inexact
from plaingrad.passes.copying import Copy
from plaingrad.primitives.checks import require
from plaingrad.primitives.control import (
    CustomJvpCall,
    CustomRule,
    For,
    Loop,
    cond,
    conform,
    counters,
    passed_inputs,
    trace,
)
from plaingrad.primitives.elementwise import bitwise_or, scale, where
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.reductions import Max, sum_to_shape
from plaingrad.primitives.shapes import Iota, element_count, reshape, zeros
from plaingrad.staging.errors import DifferentiationError
from plaingrad.staging.staged import Input, Staged, atom_of, lift, wrap
from plaingrad.transforms import forward, rules
from plaingrad.transforms.activity import Activity
from plaingrad.transforms.reverse.tape import Again
from plaingrad.transforms.searches.detection import FEWEST_GRIDS, FEWEST_STEPS, Search, compared, find_search
from plaingrad.transforms.searches.recursion import DEEPEST, Descent, calls_of
from plaingrad.transforms.searches.residuals import History, Recording, Rerun, held
from plaingrad.transforms.slicing import DependenceGraph

_NEGLIGIBLE = 2.0**-17
# The last step of a search that has converged, beside its first. Without a bracket, more evidence is needed.
_NARROW_BRACKET, _SHORT_STEP = 2.0**-6, 2.0**-10
_PERSISTENT = 2.0**-5  # The part of a shift that a search keeps. An iteration that contracts forgets it.
_SHALLOW = 12  # A recursion of no more levels is a walk down a tree.


def with_roots(region: Region) -> Region:
    """The region, with a rule for each loop that may be a search in a varied value. Inner loops get theirs first."""
    if any(calls_of(f, f.body) and any(map(compared, f.body.all_nodes())) for f in region.functions):
        copy = (descents := _Descents(region)).region(region)
        region = copy if descents.has_found else region
    while loops := [node for node in _visible(region) if isinstance(node.primitive, Loop)]:
        varied = Activity(region, region.params, ()).varied
        found = {loop: search for loop in loops if (search := find_search(loop, varied, region))}
        inside = {loop: [n for n in loop.regions[0].all_nodes() if n in found and n is not loop] for loop in found}
        swept = {inner for nodes in inside.values() for inner in nodes if _is_sweep(found[inner])}
        ready = {loop: found[loop] for loop in found if loop not in swept and swept.issuperset(inside[loop])}
        if not found:
            break
        region = _Rewriting(ready or found).region(region)
    return region


def _visible(region: Region) -> list[Node]:
    wrappers = [node for node in region.all_nodes() if isinstance(node.primitive, CustomRule)]
    hidden = {node for wrapper in wrappers for node in wrapper.regions[0].walk()}
    return [node for node in region.all_nodes() if node not in hidden]


def _is_sweep(search: Search) -> bool:
    """Whether the loop goes over the elements of its unknowns, so that it is the loop around it that searches."""
    loop = search.loop
    if not isinstance(loop.primitive, For) or not all(loop.results[n].type.ndim for n in search.unknowns):
        return False
    later = DependenceGraph(loop.regions[0].walk()).forward_slice(counters(loop))
    return not later.isdisjoint(search.comparisons)


class _Rewriting(Copy):
    def __init__(self, searches: dict[Node, Search]) -> None:
        super().__init__()
        self.searches = searches

    def node(self, node: Node) -> Sequence[Atom]:
        if (search := self.searches.get(node)) is None:
            return super().node(node)
        results, histories = Recording(search, self.atoms).run()
        root, values = _Root(search), [results[n] for n in search.steered]
        with at(node.location.derived()):
            is_lost = root.has_converged(histories)
            is_due = is_lost | _any(h.evaluations > 0 if search.may_stop else root.rests(h) for h in histories[:-1])
            inputs = [*(wrap(self[x]) for x in root.inputs), is_lost, *values]
            roots = cond(is_due, lambda: root(*inputs)[: len(values)], lambda: values)
        for n, value in zip(search.steered, roots):
            results[n] = wrap(conform(value, results[n].type))
        return list(map(atom_of, results))


class _Descents(Copy):
    """Repeats each recursive search as a loop, for the results that come up unchanged. The others have no rule."""

    def __init__(self, region: Region) -> None:
        super().__init__()
        self.varied, self.has_found = Activity(region, region.params, ()).varied, False
        inner = {node for function in region.functions for node in calls_of(function, function.body)}
        self.entries = {node for node in _visible(region) if node.primitive.callee and node not in inner}

    def node(self, node: Node) -> Sequence[Atom]:
        results = list(super().node(node))
        seeds = [new for x in node.inputs if x in self.varied and isinstance(new := self[x], Var)]
        if node not in self.entries or not seeds:
            return results
        if not (descent := Descent(self.function(node.primitive.callee))).is_possible:
            return results
        with Builder.nested() as builder:
            region = builder.finish(map(atom_of, descent.loop(self.inputs(node))))
        loop = next(each for each in region.nodes if isinstance(each.primitive, Loop))
        inner = (each for each in loop.regions[0].walk() if descent.is_nested and isinstance(each.primitive, Loop))
        choices = {test for each in inner for test in each.regions[0].walk()}
        if (search := find_search(loop, Activity(region, seeds, ()).varied, region, choices)) is None:
            return results
        self.has_found, others = True, [n for n in descent.floats if n not in descent.passed]
        root = _Root(replace(search, steered=list(range(len(others)))))
        if not root.is_pure:
            problem = "this recursion may be a search for a root, and what it compares cannot be computed again"
            remedy = "Use scipy.optimize.brentq, or give it a rule with pg.custom_jvp."
            raise DifferentiationError(search.comparisons[-1].location.describe(problem, remedy))
        depth, *values = map(wrap, (again := Again()).inline(region))
        require(depth <= DEEPEST, RecursionError, "maximum recursion depth exceeded")
        root.shifted, histories = [], Rerun(search, again.atoms).run()[1]
        has_landed = _any(_has_landed(h, descent.is_nested) for h in histories[:-1])
        is_lost = has_landed | (root.has_converged(histories) & (depth > _SHALLOW))
        # After very few steps a residual has no scale, and the loop's rule knows best whether it has landed.
        is_walk = ~has_landed & (depth > FEWEST_STEPS // 2) & (depth <= _SHALLOW)
        found = {n: wrap(results[n]) for n in descent.floats}
        for n, value in zip(descent.floats, values):
            if n in descent.passed:
                found[n] = where(is_walk, found[n], wrap(conform(value, results[n].type)))
        if others:
            found.update(
                zip(others, root(*(wrap(again[x]) for x in root.inputs), is_lost, *map(found.__getitem__, others)))
            )
        return [conform(found[n], x.type) if n in found else x for n, x in enumerate(results)]


def _has_landed(history: History, is_one_of_many: bool) -> Staged:
    """Of many residuals one may be small by chance, so its last step must then be short too."""
    size = abs(held(history.last))
    if is_one_of_many:
        return (size == 0) | (np.maximum(size, history.step) <= _SHORT_STEP * history.longest)
    return size <= _NEGLIGIBLE * history.longest


def _closes(history: History) -> Staged:
    """Whether steps that have shrunk little by little have come to a change of sign."""
    is_short = (history.step <= _SHORT_STEP * history.longest) & (history.shortenings >= 6)
    return is_short & (history.crossings > 0) & (abs(held(history.last)) <= 4 * history.step)


def _any(masks: Iterable[Staged], shape: Sequence[Input] = ()) -> Staged:
    """Whether any of the masks holds anywhere along the axes that it has before those of `shape`."""
    axes = ((mask, tuple(range(mask.ndim - len(shape)))) for mask in masks)
    return reduce(bitwise_or, (Max(leading)(mask) if leading else mask for mask, leading in axes), lift(False))


class _Shot(NamedTuple):
    """A run of the search, with tangents."""

    histories: list[History]
    results: dict[int, Staged]
    residuals: list[Staged]


class _Root:
    """From the loop's inputs, whether it seems to have converged, and its results, to those and shifts of zero."""

    def __init__(self, search: Search) -> None:
        self.search, loop = search, search.loop
        self.inputs = Region((), (loop,), ()).read
        # The others cannot be found again, and keep the tangents of the first run unless it has converged.
        needed = DependenceGraph(loop.regions[0].all_nodes()).backward_slice(
            x for x in loop.regions[0].results if x.type.dtype != OBJECT
        )
        self.is_pure = not any(isinstance(x, Node) and x.primitive.effect is Effect.ORDERED for x in needed)
        self.shifted = [n for n in search.steered if self.is_pure and not loop.results[n].bound_sizes]

    def __call__(self, *inputs: Staged) -> list[Staged]:
        def body(*params: Staged) -> list[Staged]:
            values = self._values(params)
            return [*values.values(), *(zeros(values[n].shape, values[n].dtype) for n in self.shifted)]

        region = trace(body, [x.type for x in inputs])
        return list(map(wrap, CustomJvpCall(self._derivative).emit(*map(atom_of, inputs), regions=(region,))))

    def _values(self, inputs: Sequence[Staged]) -> dict[int, Staged]:
        return dict(zip(self.search.steered, inputs[len(self.inputs) + 1 :]))

    def rests(self, history: History) -> Staged:
        return (held(history.last) == 0) & self.search.may_rest

    def has_converged(self, histories: Sequence[History]) -> Staged:
        return _any([*map(_closes, histories[:-1]), self.has_narrowed(histories)])

    def has_narrowed(self, histories: Sequence[History]) -> Staged:
        """Whether the search has closed in on a change of sign, be it a root or a jump."""
        *tests, crossings = histories
        if self.search.refines_a_grid or not self.search.is_bracket:
            fewest = FEWEST_GRIDS - 1 if self.search.refines_a_grid else 4
            return (crossings.step <= _SHORT_STEP * crossings.longest) & (crossings.shortenings >= fewest)
        masks = ((h.crossings > 0) & (h.evaluations >= FEWEST_STEPS) for h in tests)
        return _any(masks, crossings.last.shape) & self.search.is_blind

    def _bound(self, inputs: Sequence[Staged]) -> dict[Var, Atom]:
        atoms: dict[Var, Atom] = {}
        for var, x in zip(self.inputs, inputs):
            shape = [size if isinstance(size, int) else atom_size(atoms[size]) for size in var.type.shape]
            atoms[var] = conform(x, ArrayType(shape, x.dtype))
        return atoms

    def _shoot(self, inputs: Sequence[Staged], shifts: Sequence[Staged], tangents: Sequence[Staged | None]) -> _Shot:
        def body(*params: Staged) -> list[Staged]:
            given = [x if x.dtype.kind == "i" else param for x, param in zip(inputs, params)]  # Types name sizes.
            moves = dict(zip(self.shifted, params[len(inputs) :]))
            results, histories = Rerun(self.search, self._bound(given), moves).run()
            return [*(results[n] for n in self.shifted), *(x for history in histories for x in history)]

        primals, count, width = [*inputs, *shifts], len(self.shifted), len(History._fields)
        seeds = [None if t is None else conform(t, x.type) for t, x in zip(tangents, primals)]
        results, found = forward.jvp(trace(body, [x.type for x in primals]), list(map(atom_of, primals)), seeds)
        slopes = [wrap(t or rules.zeros_like(y.type)) for y, t in zip(results, found)]
        histories = [
            History(*(held(wrap(x)) for x in results[n : n + width])) for n in range(count, len(results), width)
        ]
        return _Shot(histories, dict(zip(self.shifted, slopes)), slopes[count::width])

    def _derivative(self, primals: Sequence[Staged], given: Sequence[Staged]) -> tuple[list[Staged], list[Staged]]:
        outputs, count = self(*primals), len(self.inputs)
        moves = list(map(rules.unless_zero, given[:count]))
        with at(self.search.loop.location.derived()):
            tangents, lost = self._values(given), dict.fromkeys(self.search.steered, primals[count])
            steps = self._correct(primals, outputs, moves, tangents, lost) if self.shifted else []
            # It is NaN in every input that moves, and has the result as a factor so that its own derivative is NaN too.
            poisons = [sum_to_shape(scale(np.real(t), np.nan), ()) for t in moves if t is not None]
            for n, y in zip(self.search.steered, outputs):
                poison = scale(convert(sum(poisons), y.dtype), where(lost[n], y * np.nan, 0))
                tangents[n] = wrap(conform(tangents[n], y.type)) + poison
        return outputs, [wrap(rules.fit(t, y.type)) for t, y in zip([*tangents.values(), *steps], outputs)]

    def _correct(
        self,
        primals: Sequence[Staged],
        outputs: Sequence[Staged],
        moves: Sequence[Staged | None],
        tangents: dict[int, Staged],
        lost: dict[int, Staged],
    ) -> list[Staged]:
        """Put in the tangents of the results and where they are unknown, and return those of the shifts."""
        search, inputs, shifts = self.search, primals[: len(self.inputs)], outputs[len(self.search.steered) :]
        atoms, values, still = self._bound(inputs), self._values(primals), [None] * len(inputs)
        initial = [atoms[x] if isinstance(x, Var) else x for x in passed_inputs(search.loop)]
        starts = {n: held(wrap(conform(initial[n], values[n].type))) for n in self.shifted}
        units = {n: _unit(start, held(values[n])) for n, start in starts.items()}
        ways = [unit * _generic(unit, n) for n, unit in units.items()]
        plain = self._shoot(inputs, shifts, [*moves, *[None] * len(shifts)])
        first = self._shoot(inputs, shifts, [*still, *ways])
        constants = [held(x) if is_inexact(x.dtype) else x for x in inputs]
        second = self._shoot(
            constants, list(map(held, shifts)), [*still, *(3 * units[n] - x for n, x in zip(units, ways))]
        )

        shape = first.residuals[0].shape
        is_tie, change, slope, other, distance, longest = self._tie(plain, first, second)
        if search.refines_a_grid:
            is_tie &= self.has_narrowed(first.histories)
        moved = {n: wrap(conform(first.results[n], units[n].type)) for n in units}
        aligned = [n for n, x in moved.items() if x.type.shape[max(0, x.ndim - len(shape)) :] == slope.type.shape]
        kept = {n: abs(held(moved[n])) > _PERSISTENT * units[n] for n in aligned}
        if not search.is_bracket:
            is_tie &= _any(kept.values(), shape) | _any(abs(held(moved[n])) > 0 for n in units if n not in kept)
        # An iteration that has forgotten its start to the last digit has no slope in it, and needs no correction.
        is_root = is_tie & (search.is_blind | (abs(held(slope)) > np.finfo(slope.dtype).eps ** 0.75 * longest))
        step = scale(change, where(is_root, -1 / where(is_root, slope, 1), 0))
        is_search = is_tie | self.has_narrowed(first.histories)
        if not search.is_bracket:
            is_search &= is_tie | _any((kept[n] for n in search.unknowns if n in kept), shape)
        is_early = is_tie & ~(distance <= _NARROW_BRACKET)
        tolerance = _NEGLIGIBLE + 4 * where(is_tie & ~is_early, distance, 0)

        lost.update(dict.fromkeys(lost, _any([is_search])))
        for n, x in moved.items():
            tangents[n], response = wrap(conform(plain.results[n], x.type)), held(x)
            if n in aligned:
                expected = wrap(conform(second.results[n], x.type)) * (held(slope) / other)
                is_sound = is_root & (abs(response - expected) <= tolerance * abs(response))
                tangents[n] = tangents[n] + where(is_sound, scale(x, step), 0)
                lost[n] = is_search & ~is_sound & ~(abs(response) <= tolerance * units[n])
                lost[n] &= is_early | (held(values[n]) != starts[n])
            else:
                lost[n] = lost[n] & ~(abs(response) <= _NEGLIGIBLE * units[n])
        return [scale(way, step) if n in aligned else zeros(way.shape, way.dtype) for n, way in zip(units, ways)]

    def _tie(self, plain: _Shot, first: _Shot, second: _Shot) -> list[Staged]:
        """Whether a residual is at zero. Of the last that is: its three tangents, and its last and longest steps."""
        search, chosen = self.search, None
        for history, change, slope, other in zip(
            first.histories[:-1], plain.residuals, first.residuals, second.residuals
        ):
            size, steepness = abs(history.last), abs(held(slope))
            if search.is_bracket:
                is_tie = (history.step < _NARROW_BRACKET * steepness) & (size <= 4 * history.step)
            else:
                is_tie = (history.step < _SHORT_STEP * steepness) & _closes(history)
            is_tie |= (size < _NEGLIGIBLE * steepness) & (self.rests(history) | search.may_stop)
            found = [is_tie, change, slope, other, history.step / steepness, history.longest]
            chosen = [where(is_tie, new, old) for new, old in zip(found, chosen)] if chosen else found
        assert chosen is not None
        return chosen


def _unit(start: Staged, end: Staged) -> Staged:
    """A size for the shift of a carried value: the distance that it has come, if any."""
    size = np.maximum(abs(end - start), _SHORT_STEP * abs(start))
    return where((size > 0) & (size < np.inf), size, 1)


def _generic(like: Staged, position: int) -> Staged:
    """Factors between 1 and 2, which differ from element to element and position to position: a Weyl sequence."""
    terms = reshape(Iota()(element_count(like.shape)), like.shape) * 2**0.5 + position * (1 + 5**0.5) / 2
    return convert(1 + terms - np.floor(terms), like.dtype)
