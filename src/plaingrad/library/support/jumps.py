"""Edge detection: finds by its values alone where a function jumps, for code whose decisions cannot be read.

A fourth difference vanishes quickly as its interval is halved, unless the interval holds a jump. The third differences
tell which half does. A small change of the inputs then shows whether the jump moves.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterable

import numpy as np

from plaingrad.ir import FLOAT, Atom, Node
from plaingrad.passes.copying import definition
from plaingrad.passes.rewriting import number
from plaingrad.passes.signs import KnownSign, sign_of
from plaingrad.primitives import elementwise, ufuncs
from plaingrad.primitives.control import CustomRule, cond, for_loop, while_loop
from plaingrad.primitives.elementwise import Elementwise, where
from plaingrad.primitives.indexing import write_item
from plaingrad.primitives.products import MatMul
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.reductions import Sum
from plaingrad.primitives.shapes import Iota, reshape, zeros
from plaingrad.staging.primitive import Builtin
from plaingrad.staging.staged import Input, Int, Operand, Staged
from plaingrad.transforms.activity import Activity

_LEVELS = 20
_NUDGE = 2.0**-17


class Solver(Builtin):
    """Like a custom rule, it has derivatives that show nothing of the decisions behind its values."""


def hidden_switches(nodes: Iterable[Node], activity: Activity, varied: Container[Hashable]) -> list[Node]:
    """The nodes by which a function may jump with no comparison to show it: rules, bases, and norms that divide."""
    nodes = [node for node in nodes if any(x in varied for x in node.inputs)]
    divisors = {x for node in nodes for x in _divisors(node) if sign_of(x) is not KnownSign.POSITIVE}

    def hides(node: Node) -> bool:
        primitive = node.primitive
        if isinstance(primitive, CustomRule | Solver) or not isinstance(primitive, Builtin):
            return True
        if not isinstance(primitive, Elementwise):
            return any(locus.rough for locus in primitive.loci)
        is_root = primitive in (ufuncs.sqrt, ufuncs.power) and _is_quadratic(node.inputs[0], varied)
        is_norm = is_root or primitive in (ufuncs.absolute, ufuncs.hypot)
        return is_norm and not divisors.isdisjoint(activity.downstream(node.results))

    return list(filter(hides, nodes))


def _divisors(node: Node) -> tuple[Atom, ...]:
    if node.primitive == ufuncs.power and (number(node.inputs[1]) or -1).real < 0:
        return node.inputs[0], *node.results
    return node.inputs[1:] if node.primitive == elementwise.divide else ()


def _is_quadratic(x: Atom, varied: Container[Hashable], depth: int = 8) -> bool:
    """Whether it may be a quadratic form, which can touch zero."""
    match definition(x) if depth else ():
        case (elementwise.add | elementwise.subtract, *terms):
            return all(_is_quadratic(term, varied, depth - 1) for term in terms)
        case (elementwise.multiply | MatMul(), *factors):
            return all(y in varied for y in factors) or any(_is_quadratic(y, varied, depth - 1) for y in factors)
        case (ufuncs.power, base, exponent):
            return base in varied and number(exponent) == 2
        case (primitive, y, *_) if primitive.only_moves or primitive == elementwise.divide or type(primitive) is Sum:
            return _is_quadratic(y, varied, depth - 1)
    return x in varied and (not depth or sign_of(x) is KnownSign.SQUARES)


def nudged(x: Staged, seed: int, size: Operand) -> Staged:
    """`x` after a change of about that relative size, in a direction with no pattern. A zero rises."""
    pattern = reshape(1.5 + np.cos(Iota()(x.size) + (1 + 0.618 * seed)), x.shape)
    return x + convert(size * pattern * where(x == 0, 1, x), x.dtype)


def tabulated(function: Callable[[Staged], Staged], count: int, size: Int) -> Staged:
    """The vectors `function(i)` as rows. A loop spares copies of its code."""

    def add_row(i: Staged, rows: Staged) -> list[Staged]:
        return [write_item(rows, i, convert(reshape(function(i), [size]), FLOAT))]

    return for_loop(count, add_row, [zeros((count, size), FLOAT)])[0]


def has_moving_jump(
    function: Callable[[Staged], Staged], moved: Callable[[Staged, Staged], Staged], size: Int, tolerance: Operand
) -> Staged:
    """Of a vector along a path from 0 to 1. `moved(s, nudge)` is `function(s)` with its inputs `nudged`.

    A jump does not count within the relative `tolerance`, nor if it is as small as the error of an inner solver.
    """

    def sampled(at: Callable[[Staged], Staged], count: int) -> Staged:
        values = tabulated(at, count, size)
        return where(np.isfinite(values), values, 0.0)  # As 0 / 0 is, at the jump itself.

    def halve(level: Staged, start: Staged, width: Staged, floor: Staged, _: Staged) -> list[Input]:
        a, b, c, d, e = values = sampled(lambda i: function(start + i * width / 4), 5)
        left, right = d - 3 * c + 3 * b - a, e - 3 * d + 3 * c - b
        fourth, peak = abs(right - left), np.max(abs(values), axis=0)
        noise = np.maximum(tolerance, 1e-7) * peak + 1e-12 * np.max(peak, initial=0.0)
        floor = where(level == 0, noise + 1e-3 * np.ptp(values, axis=0) + fourth / 20, floor)
        is_rough = fourth > floor
        leaning = np.sum(where(is_rough, (abs(right) - abs(left)) / floor, 0.0))
        go = np.any(is_rough) & (level < _LEVELS)
        start, width = start + where(go & (leaning > 0), width / 2, 0.0), where(go, width / 2, width)
        return [go, level + 1, start, width, floor, where(is_rough, abs(e - a), 0.0)]

    _, start, width, floor, jump = while_loop(True, halve, [0, 0.0, 1.0, *[zeros([size], FLOAT)] * 2])

    def moves() -> list[Staged]:
        before, after, further = sampled(lambda i: moved(start + (i == 1) * width, (1 + (i == 2)) * _NUDGE), 3)
        return [np.any((jump > floor + abs(further - before) / 8) & (abs(after - before) < jump / 2))]

    return cond(np.any(jump > floor), moves, lambda: [False])[0]
