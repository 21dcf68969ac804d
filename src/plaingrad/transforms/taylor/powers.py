"""The Taylor series of a power whose exponent is large or a runtime value. It is exact at zero if that is whole."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from plaingrad.ir import ArrayType, Atom, Const
from plaingrad.primitives.complexes import real
from plaingrad.primitives.control import cond, for_loop, trace
from plaingrad.primitives.elementwise import scale, where
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.reductions import Max
from plaingrad.primitives.shapes import broadcast, reshape
from plaingrad.primitives.ufuncs import power
from plaingrad.staging.staged import Input, Staged, atom_of, wrap
from plaingrad.transforms.rules import zeros_like
from plaingrad.transforms.taylor.linearisation import Linearisation
from plaingrad.transforms.taylor.recurrence import solve
from plaingrad.transforms.taylor.series import PowerSeries, Stacked, Terms, dense, stacked_type
from plaingrad.transforms.taylor.system import Expand, PowerByDivision


def power_terms(base: PowerSeries, exponent: PowerSeries, result: Atom, order: int, expand: Expand) -> Terms:
    """The recurrence that divides by the base, and the binomial series for the elements where that is unsound."""
    moving = [0] if exponent.terms is None else [0, 1]
    rule = Linearisation.of(PowerByDivision(), [base.value, exponent.value], [result], moving)
    divided = wrap(dense(solve(rule, [base, exponent], order, expand)[0], result.type, order))
    x, y = wrap(base.value), wrap(exponent.value)
    unsound = (real(y) >= 0) & ((x == 0) | (y == np.floor(real(y))))

    def mended() -> list[Staged]:
        held = PowerSeries(result, _binomial_terms(base, y, result.type, order, expand))
        change = PowerSeries(zeros_like(y.type), exponent.terms)
        whole = _series_of(_moved_exponent, [held, base, change], order, expand)
        terms = held.terms if len(moving) == 1 else whole.terms
        return [where(unsound, wrap(dense(terms, result.type, order)), divided)]

    anywhere = Max(tuple(range(unsound.ndim)))(unsound) if unsound.ndim else unsound
    return Stacked(atom_of(cond(anywhere, mended, lambda: [divided])[0]))


def _series_of(
    function: Callable[..., Staged], arguments: Sequence[PowerSeries], order: int, expand: Expand
) -> PowerSeries:
    return expand(trace(lambda *xs: [function(*xs)], [x.value.type for x in arguments]), arguments, order)[0]


def _moved_exponent(held: Staged, base: Staged, change: Staged) -> Staged:
    return scale(held, np.exp(scale(change, np.log(base))))


def _binomial_terms(base: PowerSeries, y: Staged, like: ArrayType, order: int, expand: Expand) -> Terms:
    """The sum over j of binomial(y, j) x0^(y - j) (x - x0)^j, in O(K³)."""
    x = wrap(base.value)
    increment = PowerSeries(zeros_like(x.type), base.terms)
    aligned = (order, *[1] * (like.ndim - x.ndim), *x.shape)

    def add_term(i: Staged, binomial: Staged, monomial: Staged, partial: Staged) -> list[Input]:
        j = convert(i + 1, like.dtype)
        binomial = binomial * (y - (j - 1)) / j
        partial = partial + scale(scale(binomial, power(x, y - j)), reshape(monomial, aligned))
        higher = _series_of(scale, [PowerSeries(increment.value, Stacked(atom_of(monomial))), increment], order, expand)
        return [binomial, dense(higher.terms, x.type, order), partial]

    initial = [broadcast(like.dtype.type(1), y.shape), dense(base.terms, x.type, order), dense(None, like, order)]
    types = [y.type, stacked_type(x.type, order), stacked_type(like, order)]
    return Stacked(atom_of(for_loop(_binomial_length(y.atom, order), add_term, initial, types)[2]))


def _binomial_length(exponent: Atom, order: int) -> int:
    """The terms past a whole exponent are zero. Their derivatives in it are not, so only a constant may drop them."""
    if isinstance(exponent, Const) and np.isin(exponent.value, range(order)).all():
        return int(exponent.value.real.max(initial=0))
    return order
