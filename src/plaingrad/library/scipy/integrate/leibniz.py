"""An integral, and its derivatives by Leibniz's rule.

    d ∫ f dx  =  ∫ df dx  +  f(b) db  -  f(a) da  +  Σ (f(c-) - f(c+)) dc

The places c are those where f switches between formulas. ∫ df is an `Integral` again, with its own error control, so
the rule holds at every order. In reverse mode it integrates the cotangents of all the parameters at once.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from plaingrad.ir import FLOAT, ArrayType
from plaingrad.library.scipy.integrate import adaptive, moving_ends
from plaingrad.library.scipy.integrate.switches import MOST_SWITCHES, Switches, is_held, margin, revealed
from plaingrad.library.support import callbacks
from plaingrad.library.support.callbacks import Callback, CustomFunction, Parameters, held, pure
from plaingrad.library.support.implicit import nan_unless, void_unless
from plaingrad.primitives.complexes import make_complex
from plaingrad.primitives.control import cond, conform, for_loop
from plaingrad.primitives.elementwise import add, scale, where
from plaingrad.primitives.indexing import read_item, read_span
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import element_count, reshape, zeros
from plaingrad.primitives.surrogates import Unwatched
from plaingrad.staging.staged import Int, Operand, Staged, Tangents, lift, wrap
from plaingrad.transforms import rules

NUMBER = ArrayType((), FLOAT)
SLACK = 30  # A derivative that runs out of intervals may have this many times its tolerance as its error estimate.


@dataclass(frozen=True, eq=False)
class _Rules(CustomFunction):
    switches: Switches | None = None  # For an outer integral to find.


def _parts(x: Staged) -> list[Staged]:
    parts = (x.real, x.imag) if x.dtype.kind == "c" else (x,)
    return [reshape(convert(part, FLOAT), [element_count(x.shape)]) for part in parts]


def _unpacked(vector: Staged, models: Sequence[Staged]) -> list[Staged]:
    """The inverse of joining the `_parts` of arrays like the models."""
    start: Int = 0
    arrays = []
    for model in models:
        parts, count = [], element_count(model.shape)
        for _ in range(1 + (model.dtype.kind == "c")):
            parts.append(reshape(read_span(vector, start, count), model.shape))
            start = add(start, count)
        arrays.append(convert(make_complex(*parts) if parts[1:] else parts[0], model.dtype))
    return arrays


def _like(values: Sequence[Staged], models: Sequence[Staged]) -> list[Staged]:
    return [wrap(conform(value, model.type)) for value, model in zip(values, models, strict=True)]


@dataclass(frozen=True, eq=False)
class Integral:
    """Of `integrand(parameters, x)`, a `pure` function. Its inputs are a, b, points, options and the parameters.

    The options are `epsabs`, `epsrel` and `limit`. The results are the integrals, the integral of the magnitude of
    each, the errors in one vector, whether those are small enough, and the cuts.

    The integrand of a derivative first returns some `guides`: what it is the derivative of. They are not among the
    results, but draw the nodes to where the derivative may be. A derivative that does not converge is NaN.
    """

    integrand: Callback
    guides: int = 0
    limits: Callback | None = None  # From the parameters to a, b and more, if they are tied so.

    @cached_property
    def switches(self) -> Switches:
        return Switches(self.integrand)

    @cached_property
    def call(self) -> CustomFunction:
        return _Rules(self._compute, self._jvp, self._vjp, asks_activity=True, switches=self.switches)

    @property
    def count(self) -> int:
        return len(self.integrand.types) - self.guides

    def on_fixed_range(self, inputs: Parameters, t: Staged) -> Parameters:
        a, b, *_ = inputs if self.limits is None else self.limits(inputs[2:])
        return moving_ends.on_fixed_range(self.integrand, a, b, inputs[2:], t)

    def _compute(self, a: Staged, b: Staged, points: Staged, options: Staged, *parameters: Staged) -> list[Staged]:
        epsabs, epsrel, limit = options
        models = [zeros(t.shape, t.dtype) for t in self.integrand.types if t.size is not None]
        if len(models) < len(self.integrand.types):
            inner = where(np.isinf(a - b), np.clip(0.0, np.minimum(a, b) + 1, np.maximum(a, b) - 1), 0.5 * (a + b))
            models = [zeros(y.shape, y.dtype) for y in self.integrand(parameters, inner)]

        def packed(arrays: Sequence[Staged]) -> Staged:
            return np.concatenate([part for array in arrays for part in _parts(array)])

        def f(x: Staged) -> Staged:
            pairs = zip(self.integrand(parameters, x), models)
            return packed([wrap(rules.checked(y, model.type, "the integrand")) for y, model in pairs])

        def for_value(value: Staged, mass: Staged, has_stalled: Operand) -> Staged:
            return np.maximum(epsabs, epsrel * np.max(abs(value), initial=0.0)) + zeros(value.shape, FLOAT)

        def for_derivative(value: Staged, mass: Staged, has_stalled: Operand) -> Staged:
            """It is relative, since a tangent has any scale, and for each element, since parameters have any units.

            An element that is zero but for rounding error never gets so far, and is then held to the others' size.
            """
            relative = where(epsrel > 0, epsrel, np.minimum(epsabs, 1e-8))
            largest = np.max(where(np.isfinite(mass), where(is_result, mass, 0.01 * mass), 0.0), initial=0.0)
            size = abs(value) + 1e-3 * mass + where(has_stalled, largest, 0.0)
            return relative * size + precision * mass

        is_result = packed([zeros(m.shape, m.dtype) + _one(m) * (n >= self.guides) for n, m in enumerate(models)]) > 0
        precision = 200 * max(float(np.finfo(m.dtype).eps) for m in models)
        tolerance_of = for_derivative if self.guides else for_value
        most = 10 * np.maximum(limit, 50) + points.shape[0] if self.guides else limit
        value, error, mass, cuts = adaptive.integrate(f, is_result.shape[0], a, b, points, tolerance_of, most)
        tolerance = np.maximum(tolerance_of(value, mass, True) * (SLACK if self.guides else 1), epsabs)
        is_good = (error <= tolerance) & np.isfinite(value)
        if self.guides:
            value = where(is_good & np.all(is_good | is_result), value, np.nan)
        masses = [abs(x) for x in _unpacked(mass, models)[self.guides :]]
        return [*_unpacked(value, models)[self.guides :], *masses, error, np.all(is_good), cuts]

    def _jvp(self, primals: Parameters, tangents: Tangents) -> tuple[Parameters, Tangents]:
        results = self.call(*primals)
        derivative = _Derivative(self, primals, results, [t is not None for t in tangents])
        return results, [*derivative.push(tangents), *[None] * (len(results) - self.count)]

    def _vjp(self, primals: Sequence[Staged], active: Sequence[bool]) -> Any:
        def backward(kept: Sequence[Staged], cotangents: Sequence[Staged]) -> Tangents:
            derivative = _Derivative(self, tuple(kept[: len(primals)]), tuple(kept[len(primals) :]), active)
            return derivative.pull(cotangents[: self.count])

        results = self.call(*primals)
        return results, [*primals, *results], backward


def integrate(
    function: Callable[[Parameters, Staged], Staged],
    parameters: Parameters,
    limits: Parameters,
    points: Staged,
    options: Staged,
) -> Parameters:
    """The integral of `function(parameters, x)`, the error of each element, and whether those are small enough."""

    # What the library holds is held inside the integrand, where a switch can see through that.
    exposed = [wrap(revealed(p.atom)) if is_held(p.atom) else p for p in parameters]
    are_held, parameters = [p.atom is not q.atom for p, q in zip(parameters, exposed)], tuple(exposed)

    def f(given: Parameters, x: Staged) -> Staged:
        return function(tuple(Unwatched()(p) if holds else p for p, holds in zip(given, are_held)), x)

    def closed(f: Callable[[Parameters, Staged], Staged], given: Parameters) -> Callback:
        return pure(lambda *xs: [f(xs[:-1], xs[-1])], [*(p.type for p in given), NUMBER])

    integral, tied = Integral(closed(f, parameters)), moving_ends.from_sources(limits, parameters)
    if tied is not None and integral.switches.has_only_poles:
        derive, parameters = tied
        integral = Integral(closed(lambda sources, x: f(derive(sources)[2:], x), parameters), limits=derive)
    value, _, errors, is_good, _ = integral.call(*limits, points, options, *parameters)
    return value, held([errors])[0], is_good


def _one(model: Staged) -> complex:
    return 1 + 1j if model.dtype.kind == "c" else 1


def _with(values: Sequence[Any], chosen: Sequence[bool], others: Sequence[Any]) -> tuple[Any, ...]:
    """The values, with the others in the chosen places."""
    replacements = iter(others)
    return tuple(next(replacements) if is_chosen else value for value, is_chosen in zip(values, chosen, strict=True))


class _Derivative:
    """Of one integral, in the inputs that are `active`."""

    def __init__(self, integral: Integral, primals: Parameters, results: Parameters, active: Sequence[bool]) -> None:
        self.integral, self.limits, self.parameters = integral, primals[:2], primals[4:]
        self.points, self.options = held(primals[2:4])
        self.values, self.masses = results[: integral.count], held(results[integral.count : 2 * integral.count])
        self.moving_limits, self.moving = list(active[:2]), list(active[4:])
        self.active = [*self.moving_limits, False, False, *self.moving]
        a, b = held(self.limits)
        self.width, self.is_empty, self.upwards = where(a == b, 1.0, abs(b - a)), a == b, where(b < a, -1.0, 1.0)
        self.places: Staged | None = None
        self.at_switches = self.parameters
        self.is_mapped = any(self.moving_limits) and any(self.moving) and self.points.type.size == 0
        self.is_mapped = self.is_mapped and integral.switches.has_only_poles
        switches, places = integral.switches, zeros([0], FLOAT)
        if any(self.moving) and switches.depend_on():
            places = switches.locate(self.parameters, a, b, np.concatenate([self.points, results[-1]]))
            self.points = np.concatenate([self.points, places])
            if switches.depend_on(self.moving):
                self.places, self.at_switches = switches.separate(self.parameters, self.moving, a, b, places)
        self.is_sound: Staged | None = None
        if any(self.moving) and switches.are_hidden():
            cuts = np.concatenate([self.points, results[-1]])
            self.is_sound = ~switches.has_hidden_jump(self.parameters, self.moving, self.limits, cuts, places)

    def push(self, tangents: Tangents) -> Sequence[Staged]:
        seeds, count = list(compress(tangents, self.active)), len(self.integral.integrand.types)

        def tangent_of(function: Callable[..., Parameters], moved: Parameters, seeds: Parameters) -> list[Staged]:
            results, found = callbacks.jvp(function, moved, seeds)
            return [*results, *found[count - self.integral.count :]]

        given = seeds if self.is_mapped else seeds[sum(self.moving_limits) :]
        terms = [self._under_the_sign(tangent_of, given)] if any(self.moving) else []
        if self._has_boundaries:
            terms.append(callbacks.jvp(self._swept, self._moved, seeds)[1])
        totals = (sum(column[1:], column[0]) for column in zip(*(_like(term, self.values) for term in terms)))
        if self.is_sound is not None:
            return [void_unless(self.is_sound, total, seeds[sum(self.moving_limits) :]) for total in totals]
        return list(totals) or [zeros(y.shape, y.dtype) for y in self.values]

    def pull(self, cotangents: Sequence[Staged]) -> Tangents:
        def cotangent_of(function: Callable[..., Parameters], moved: Parameters, seeds: Parameters) -> list[Staged]:
            results, found = callbacks.vjp(function, moved, (*[None] * self.integral.guides, *seeds))
            return [*results, *found]

        totals = [zeros(x.shape, x.dtype) for x in self._moved]
        if self._has_boundaries:
            totals = _like(callbacks.vjp(self._swept, self._moved, tuple(cotangents))[1], totals)
        if any(self.moving):
            found = self._under_the_sign(cotangent_of, cotangents)
            rest = totals[-len(found) :]
            totals[-len(found) :] = [x + y for x, y in zip(rest, _like(found, rest))]
            if self.is_sound is not None:
                totals[-len(found) :] = [void_unless(self.is_sound, x, cotangents) for x in totals[-len(found) :]]
        return _with([None] * len(self.active), self.active, totals)

    @property
    def _has_boundaries(self) -> bool:
        return (any(self.moving_limits) and not self.is_mapped) or self.places is not None

    @property
    def _moved(self) -> Parameters:
        return (*compress(self.limits, self.moving_limits), *compress(self.at_switches, self.moving))

    def _under_the_sign(self, derive: Callable[..., list[Staged]], seeds: Sequence[Any]) -> Parameters:
        """The integral of `derive(integrand, moving parameters, seeds)`."""
        integrand, limits = self.integral.integrand, self.limits
        function: Callable[[Parameters, Staged], Parameters]
        parameters, moving, function = self.parameters, self.moving, integrand.apply
        if self.is_mapped:
            parameters, moving = (*self.limits, *parameters), [*self.moving_limits, *moving]
            function, limits = self.integral.on_fixed_range, moving_ends.fixed_limits(*held(limits))

        def derived(*inputs: Staged) -> list[Staged]:
            given, directions, x = inputs[: len(parameters)], inputs[len(parameters) : -1], inputs[-1]
            return derive(lambda *ps: function(_with(given, moving, ps), x), tuple(compress(given, moving)), directions)

        inputs = [*parameters, *seeds]
        integral = Integral(pure(derived, [*(x.type for x in inputs), NUMBER]), len(integrand.types))
        return integral.call(*limits, self.points, self.options, *inputs)[: integral.count]

    def _beside(self, parameters: Parameters, x: Staged, sides: Staged) -> list[Staged]:
        """The sum of side × f on these sides of x, which are ±1. It is NaN unless f has limits there."""
        (step,) = held([margin(x, self.width)])

        def include(i: Staged, *totals: Staged) -> list[Staged]:
            side, is_far = read_item(sides, i >> 1), i & 1 == 1
            found = self.integral.integrand(parameters, x + side * where(is_far, 4 * step, step))
            terms = [y * convert(side, y.dtype) for y in _like(found[self.integral.guides :], self.values)]
            near = [total + where(is_far, 0, y) for total, y in zip(totals, terms)]
            return near + [total + where(is_far, y, 0) for total, y in zip(totals[len(terms) :], terms)]

        totals, found = (
            for_loop(2 * int(sides.shape[0]), include, [zeros(y.shape, y.dtype) for y in self.values] * 2),
            [],
        )
        for near, far, mass in zip(totals, totals[len(self.values) :], self.masses):
            typical = abs(near) + mass / np.minimum(self.width, 1 + abs(x))
            has_limit = held([~(abs(near - far) > 1e-3 * typical)])[0]
            # This combination is exact for a square root, as at the edge of a disc.
            found.append((2 * near - far) * convert(where(has_limit, 1.0, np.nan), near.dtype))
        return found

    def _swept(self, *moved: Staged) -> Parameters:
        """Only its derivative means anything: the area that the limits and the switches sweep as they move."""
        totals, (a, b) = [zeros(y.shape, y.dtype) for y in self.values], self.limits

        def swept(totals: Sequence[Staged], heights: Sequence[Staged], place: Staged) -> list[Staged]:
            return [total + scale(h, convert(-self.upwards * place, h.dtype)) for total, h in zip(totals, heights)]

        for x, sign, place in zip(compress((a, b), self.moving_limits), compress((1, -1), self.moving_limits), moved):
            inwards = sign * self.upwards
            side, nothing = where(self.is_empty, 1.0, inwards)[None], [zeros(y.shape, y.dtype) for y in self.values]
            heights = cond(np.isinf(x), lambda: nothing, lambda: self._beside(self.parameters, x, side))  # noqa: B023
            totals = swept(totals, _like(heights, self.values), place * inwards * side[0])
        if (places := self.places) is None:
            return tuple(totals)
        parameters = _with(self.at_switches, self.moving, moved[sum(self.moving_limits) :])

        def include(i: Staged, *totals: Staged) -> list[Staged]:
            place_at = self.integral.switches.follow(self.at_switches, read_item(places, i), self.width)
            heights = self._beside(self.at_switches, place_at(self.at_switches), lift(np.array([-1.0, 1.0])))
            return swept(totals, heights, place_at(parameters))

        found = for_loop(places.shape[0], include, totals)
        return tuple(nan_unless(places.shape[0] < MOST_SWITCHES, total) for total in found)
