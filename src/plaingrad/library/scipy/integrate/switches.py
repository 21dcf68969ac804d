"""Finds where an integrand jumps or has a kink, and how that place moves with the parameters.

A switch is a discrete outcome, such as that of a comparison, with the quantity that decides it. The integrand is
instrumented to list its switches in the order in which it meets them. Where two lists differ, bisection finds the
place, and the first outcome that differs names the quantity that stays constant as that place moves.

    before:  y = where(x < p * p, 1, x)
    after:   outcomes = [sign(x - p * p)];  quantities = [x - p * p]
"""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from plaingrad.ir import FLOAT, INDEX, ArrayType, Atom, Const, Node, Var, is_inexact
from plaingrad.library.numpy.core.ordering import Argsort, Ordering, take_last
from plaingrad.library.scipy.integrate.adaptive import EPSILON, NARROWEST, next_cut
from plaingrad.library.support.callbacks import Callback, Parameters, held, pure
from plaingrad.library.support.implicit import implicit
from plaingrad.library.support.jumps import has_moving_jump, hidden_switches, nudged
from plaingrad.passes.copying import Copy
from plaingrad.primitives import ufuncs
from plaingrad.primitives.control import CustomRule, Map, cond, conform, for_loop, while_loop
from plaingrad.primitives.elementwise import Cast, Elementwise, Surrogate, where
from plaingrad.primitives.indexing import read_item, read_span
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.reductions import Extremum
from plaingrad.primitives.shapes import Iota
from plaingrad.primitives.stacks import Push, new_stack
from plaingrad.primitives.surrogates import Unwatched
from plaingrad.singular.watching import prepared
from plaingrad.singular.watchpoints import Analysis
from plaingrad.staging.loci import Kind
from plaingrad.staging.staged import Input, Staged, atom_of, lift, wrap
from plaingrad.transforms.carrying import Carrying, Extras

SAMPLES = 32  # In each interval that the quadrature has made.
MOST_SWITCHES = 2000
_DEPTH = 4  # The steps from a held value to a switch.
_CROSSED = (Kind.KINK, Kind.JUMP, Kind.INEQUALITY)
_ROUNDINGS = (ufuncs.floor, ufuncs.ceil, ufuncs.trunc, ufuncs.rint)
_DIVISIONS = (ufuncs.floor_divide, ufuncs.remainder, ufuncs.fmod)
_LOGARITHMS = (ufuncs.log, ufuncs.log1p, ufuncs.log2, ufuncs.log10, ufuncs.arccosh, ufuncs.arctanh)
_CUT_ALONG_REALS = (*_LOGARITHMS, ufuncs.sqrt, ufuncs.power, ufuncs.arcsin, ufuncs.arccos)

# From a node's inputs and results, some pairs of outcomes and quantities.
Reader = Callable[..., Sequence[tuple[Staged, Staged]]]


def margin(x: Staged, width: Staged) -> Staged:
    """How far from a place one is clearly on one side of it, in a range of that width."""
    return np.minimum(NARROWEST * (abs(x) + np.minimum(width, 1.0)), 2.0**-30 * width) + 4 * EPSILON * abs(x) + 1e-300


def inside(a: Staged, b: Staged) -> list[Staged]:
    """The least and the greatest place between the limits at which the integrand is asked for its switches."""
    lower, upper = np.minimum(a, b), np.maximum(a, b)
    return [x + sign * where(np.isinf(x), 0.0, margin(x, upper - lower)) for x, sign in ((lower, 1), (upper, -1))]


def _signed(quantity: Staged) -> tuple[Staged, Staged]:
    return np.sign(quantity), quantity


def _ordered(x: Staged, *_: Staged) -> list[tuple[Staged, Staged]]:
    order = Argsort(stable=True)(x)
    return [(order, np.roll(take_last(x, order), -1, -1) - take_last(x, order))]


def _of_inner_integral(node: Node) -> Switches | None:
    return getattr(getattr(getattr(node.primitive, "derivative", None), "__self__", None), "switches", None)


def reader_of(node: Node, kinds: Container[Kind] = _CROSSED) -> Reader | None:
    """How to read the switches of a node, if it has any. Of its loci, those of these `kinds` count."""
    primitive, kind = node.primitive, node.inputs[0].type.dtype.kind if node.inputs else ""
    if isinstance(primitive, CustomRule):
        # An inner integral is not smooth where one of its own switches passes one of its limits.
        return inner.at_limits if (inner := _of_inner_integral(node)) and inner.readers else None
    if kind == "c" and (primitive in _CUT_ALONG_REALS or primitive in (ufuncs.arctan, ufuncs.arcsinh)):
        return lambda z, *_: [_signed(z.imag if primitive in _CUT_ALONG_REALS else z.real)]
    if kind != "f":
        return None
    if primitive in _ROUNDINGS or (isinstance(primitive, Cast) and primitive.dtype.kind in "iu"):
        return lambda x, result: [(result, x)]
    if primitive in _DIVISIONS:
        return lambda x, y, _: [(np.floor(x / y), x / y)]
    if primitive == ufuncs.arctan2:
        return lambda y, x, _: [_signed(y), _signed(x)]
    if isinstance(primitive, Extremum) and Kind.KINK in kinds:
        return lambda x, result: [_signed(x - primitive.keep_axes(result, x.shape))]
    if isinstance(primitive, Ordering):
        return _ordered
    if isinstance(primitive, Elementwise) and (loci := [locus for locus in primitive.loci if locus.kind in kinds]):
        return lambda *xs: [_signed(xs[c.operand] - (xs[c.operand + 1] if c.level is None else c.level)) for c in loci]
    return None


def _step_before(atom: Atom, depth: int) -> Node | None:
    node = atom.node if isinstance(atom, Var) and depth else None
    is_plain = node and not (node.bodies or node.effect or node.results[1:] or isinstance(node.primitive, Surrogate))
    return node if is_plain else None


def is_held(atom: Atom, depth: int = _DEPTH) -> bool:
    """Whether it has no derivative, as it comes only from constants and from values that the library has held."""
    if isinstance(atom, Const) or not is_inexact(atom.type.dtype):
        return True
    node = _step_before(atom, depth)
    return bool(node and (isinstance(node.primitive, Unwatched) or all(is_held(x, depth - 1) for x in node.inputs)))


def revealed(atom: Atom, depth: int = _DEPTH) -> Atom:
    """The same value, with the derivatives that the library has held."""
    if not is_inexact(atom.type.dtype) or (node := _step_before(atom, depth)) is None:
        return atom
    inputs = tuple(revealed(x, depth - 1) for x in node.inputs)
    if isinstance(node.primitive, Unwatched):
        return inputs[0]
    return atom if inputs == node.inputs else conform(node.primitive.emit(*inputs)[0], atom.type)


class Revealing(Copy):
    """Lets each switch read the values that the library has held, as a spline does to find its piece."""

    def node(self, node: Node) -> Sequence[Atom]:
        if node.regions or reader_of(node) is None:
            return super().node(node)
        return list(node.primitive.emit(*map(revealed, self.inputs(node))))


class _Listing(Carrying):
    def __init__(self, readers: dict[Node, Reader]) -> None:
        super().__init__()
        self.readers = readers
        self.state = {INDEX: atom_of(new_stack(INDEX)), FLOAT: atom_of(new_stack(FLOAT))}

    def extras(self, node: Node) -> Extras:
        holds_any = any(inner in self.readers for body in node.bodies for inner in body.all_nodes())
        return {dtype: ArrayType([None], dtype) for dtype in (INDEX, FLOAT) if holds_any}

    def node(self, node: Node) -> Sequence[Atom]:
        results = super().node(node)
        if node in self.readers:
            operands = self.inputs(node) if node.regions else (*self.inputs(node), *results)
            for outcome, quantity in self.readers[node](*map(wrap, operands)):
                self.push(where(outcome == outcome, outcome, 2), quantity)
        return results

    def push(self, outcome: Input, quantity: Input) -> None:
        for dtype, value in ((INDEX, outcome), (FLOAT, quantity)):
            self.state[dtype] = atom_of(Push()(self.state[dtype], convert(wrap(atom_of(value)), dtype)))


@dataclass(frozen=True, eq=False)
class Switches:
    """Those of `integrand(parameters, x)`, which is a closed region of the parameters and then x."""

    integrand: Callback

    @cached_property
    def analysis(self) -> Analysis:
        region = Revealing().apart(self.integrand.region)
        return prepared(region, len(region.results), also=lambda node: isinstance(node.primitive, Map))[0]

    @cached_property
    def readers(self) -> dict[Node, Reader]:
        """The iterations of a solver do not count: they only lead to a value that is held, and has its own rule."""
        region, varied = self.analysis.region, self.analysis.activity.varied
        nodes = self.analysis.open_nodes
        ruled = [atom for node in nodes if isinstance(node.primitive, CustomRule) for atom in node.inputs]
        needed = self.analysis.dependence.backward_slice([*region.results, *ruled])
        found = {node: reader_of(node) for node in nodes if node in needed and not varied.isdisjoint(node.inputs)}
        return {node: reader for node, reader in found.items() if reader}

    def _varied_by(self, params: Sequence[Var]) -> set[Hashable]:
        return self.analysis.activity.downstream(params)

    def depend_on(self, moving: Sequence[bool] | None = None) -> bool:
        """Whether some switch depends on x and, if they are given, on one of these parameters."""
        *params, x = self.analysis.region.params
        groups = [[x]] if moving is None else [[x], list(compress(params, moving))]
        sources = list(map(self._varied_by, groups))
        return any(all(not varied.isdisjoint(node.inputs) for varied in sources) for node in self.readers)

    def are_hidden(self, sources: Sequence[Var] | None = None) -> bool:
        """Whether it may jump where no switch shows it, as x moves or else those parameters."""
        nodes, varied = self.analysis.open_nodes, self._varied_by(sources or self.analysis.region.params[-1:])
        hiding = hidden_switches(nodes, self.analysis.activity, varied)
        inner = (_of_inner_integral(node) for node in hiding if not reader_of(node) or node.regions)
        return any(each is None or each.are_hidden(each.analysis.region.params) for each in inner)

    def has_hidden_jump(
        self, parameters: Parameters, moving: Sequence[bool], limits: Parameters, cuts: Staged, places: Staged
    ) -> Staged:
        """Whether one that moves lies between the cuts. The limits and the `places` of switches are kept clear of."""
        parameters, (a, b, cuts) = held(parameters), held([*limits, cuts])
        (start, end), ends = inside(a, b), np.append(places, [a, b])
        cuts = np.append(cuts, where(np.isinf(start) & np.isinf(end), 0.0, np.nan))

        def vector(x: Staged, nudge: Staged | None = None) -> Staged:
            given = (nudged(p, n, nudge) if moving[n] and nudge is not None else p for n, p in enumerate(parameters))
            values = map(np.ravel, self.integrand(tuple(given), x))
            parts = (part for y in values for part in ((y.real, y.imag) if y.dtype.kind == "c" else (y,)))
            return lift(np.concatenate(list(parts)))

        def inset(x: Staged, width: Staged) -> Staged:
            """As a fraction of the interval. The search goes just past an ordinary cut, where a jump may lie."""
            gap = 8 * margin(x, abs(b - a))
            is_end = np.isinf(x) | np.any(abs(ends - x) <= gap)
            return where(is_end, 2.0**-7, -gap / (2 * where(np.isinf(width), 1.0, width)))

        def scan(left: Staged, _: Staged) -> list[Input]:
            right = next_cut(cuts, left, end)
            first, last = inset(left, right - left), inset(right, right - left)

            def along(s: Staged, nudge: Staged | None = None) -> Staged:
                return vector(_between(left, right, first + s * (1 - first - last)), nudge)

            found = has_moving_jump(along, along, size, 0.0)
            return [(right < end) & ~found, right, found]

        size = vector(_between(start, next_cut(cuts, start, end), lift(0.382))).shape[0]
        return while_loop(start < end, scan, [start, False])[1]

    @property
    def has_only_poles(self) -> bool:
        """Whether it may be singular in x, and is smooth wherever it is not."""
        varied = self._varied_by(self.analysis.region.params[-1:])
        nodes = [node for node in self.analysis.open_nodes if not varied.isdisjoint(node.inputs)]
        poles = (node.inputs[c.operand] for node in nodes for c in node.primitive.loci if c.kind.is_steep)
        return not self.depend_on() and not varied.isdisjoint(poles)

    @cached_property
    def _lists(self) -> Callback:
        """The outcomes and the quantities. They end with x itself, so that two lists always have a place in common."""

        def listed(*inputs: Staged) -> list[Atom]:
            listing = _Listing(self.readers)
            listing.inline(self.analysis.region, list(map(atom_of, inputs)))
            listing.push(0, inputs[-1])
            return list(listing.state.values())

        return pure(listed, [param.type for param in self.analysis.region.params])

    def at_limits(
        self, a: Staged, b: Staged, points: Staged, options: Staged, *parameters: Staged
    ) -> list[tuple[Staged, Staged]]:
        """The `Reader` of an integral of this integrand."""
        return [self._lists(parameters, np.clip(x, -1e100, 1e100)) for x in inside(a, b)]

    def _digest(self, parameters: Parameters, x: Staged) -> Staged:
        outcomes = self._lists(parameters, x)[0]
        return for_loop(outcomes.shape[0], lambda i, h: [h * 0x100000001B3 + read_item(outcomes, i)], [1])[0]

    def _scan(self, parameters: Parameters, samples: Staged, width: Staged) -> Staged:
        """The places, in order, at which the outcomes change between the samples. `high` is inf until one has."""

        def probe(found: Staged, i: Staged, low: Staged, high: Staged, known: Staged, is_new: Staged) -> list[Input]:
            sample = np.maximum(read_item(samples, i), low)
            x = where(is_new, low, where(high < np.inf, 0.5 * (low + high), sample))
            digest = self._digest(parameters, x)
            is_same = is_new | (digest == known)
            low, high, known = where(is_same, x, low), where(is_same, high, x), where(is_same, digest, known)
            is_found = high - low <= margin(low, width) / 2
            (found,) = cond(is_found, lambda: [Push()(found, 0.5 * (low + high))], lambda: [found])
            low, high = where(is_found, low + 1.25 * margin(low, width), low), where(is_found, np.inf, high)
            i = i + ~(sample > low)
            return [(i < samples.shape[0]) & (found.shape[0] < MOST_SWITCHES), found, i, low, high, known, is_found]

        first = read_item(Push()(samples, 0.0), 0)
        return while_loop(samples.shape[0] > 0, probe, [new_stack(FLOAT), 0, first, np.inf, 0, True])[0]

    def locate(self, parameters: Parameters, a: Staged, b: Staged, cuts: Staged) -> Staged:
        """The places of the switches between the limits."""
        a, b, cuts = held([a, b, cuts])
        return self._scan(held(parameters), _samples(cuts, *inside(a, b)), abs(b - a))

    def separate(
        self, parameters: Parameters, moving: Sequence[bool], a: Staged, b: Staged, places: Staged
    ) -> tuple[Staged, Parameters]:
        """The places, and the parameters for which they hold.

        Switches may stand in one place and yet move apart, and each must have its own part of the jump. Then the
        parameters are nudged, by too little to show in a derivative.
        """
        fixed, (a, b) = held(parameters), held([a, b])
        (start, end), width = inside(a, b), abs(b - a)

        def around(i: Staged, samples: Staged) -> list[Staged]:
            x = read_item(places, i)
            reach = 2.0**24 * margin(x, width)
            return [Push()(samples, np.maximum(x - reach, start), np.minimum(x + reach, end))]

        nudges = [nudged(p, n, 2.0**-31) - p if moves else None for n, (p, moves) in enumerate(zip(fixed, moving))]
        nearby = tuple(p if nudge is None else p + nudge for p, nudge in zip(fixed, nudges))
        parted = self._scan(nearby, for_loop(places.shape[0], around, [new_stack(FLOAT)])[0], width)
        have_parted = parted.shape[0] > places.shape[0]
        moved = (p if nudge is None else p + where(have_parted, nudge, 0) for p, nudge in zip(parameters, nudges))
        return cond(have_parted, lambda: [parted], lambda: [places])[0], tuple(moved)

    def follow(self, parameters: Parameters, x: Staged, width: Staged) -> Callable[[Parameters], Staged]:
        """The place of the switch that is at `x` for these parameters, as a function that has its derivatives."""
        fixed, (step,) = held(parameters), held([margin(x, width)])
        (below, from_below), (above, from_above) = (self._lists(fixed, x + sign * step) for sign in (-1, 1))
        last = np.subtract(np.minimum(below.shape[0], above.shape[0]), 1)
        differ = read_span(below, 0, last) != read_span(above, 0, last)
        first = np.min(where(differ, Iota()(last), last), initial=last)
        # The gap from an element to the maximum is zero on one whole side.
        offset = where(abs(read_item(from_below, first)) > abs(read_item(from_above, first)), -step, step)

        def quantity(given: Parameters, x: Staged) -> Staged:
            quantities = self._lists(given[2:], x + given[1])[1]
            return read_item(quantities, np.minimum(given[0], np.subtract(quantities.shape[0], 1)))

        return lambda moved: implicit(quantity, (first, offset, *moved), x)


def _between(left: Staged, right: Staged, s: Staged, growth: int = 1) -> Staged:
    """The place at the fraction `s` of an interval, which may have one infinite end."""
    growing = where(np.isinf(right), left + (s / (1 - s)) ** growth, right - ((1 - s) / s) ** growth)
    return where(np.isinf(right - left), growing, left + s * (right - left))


def _samples(cuts: Staged, start: Staged, end: Staged) -> Staged:
    """Even steps between the cuts, and growing ones towards an infinite limit."""
    cuts = np.append(cuts, where(np.isinf(start) & np.isinf(end), 0.0, np.nan))

    def fill(samples: Staged, left: Staged) -> list[Staged]:
        def add(i: Staged, samples: Staged) -> list[Staged]:
            return [Push()(samples, _between(left, right, (i + 0.382) / SAMPLES, 2))]

        right = next_cut(cuts, left, end)
        return [right < end, for_loop(SAMPLES, add, [samples])[0], right]

    def with_limit(samples: Staged, x: Staged) -> Staged:
        return cond(np.isfinite(x) & (start < end), lambda: [Push()(samples, x)], lambda: [samples])[0]

    return with_limit(while_loop(start < end, fill, [with_limit(new_stack(FLOAT), start), start])[0], end)
