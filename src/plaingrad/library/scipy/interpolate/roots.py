"""The roots of a spline. SciPy finds them, and the implicit function theorem gives their derivatives."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from plaingrad.library.scipy.interpolate import lookup
from plaingrad.library.scipy.interpolate.lookup import take
from plaingrad.library.scipy.optimize.delegation import floats, in_python
from plaingrad.library.support.callbacks import held
from plaingrad.library.support.implicit import implicit, solve_elementwise
from plaingrad.library.support.results import fresh
from plaingrad.staging.staged import Staged

_NEAR = 1e-7  # As a share of a piece. Rounding moves a double root by about a tenth of it.

Curve = Callable[[Sequence[Staged], Staged, int], Staged]  # Of the parameters, the points and a derivative's order.


def roots_of(curve: Curve, parameters: Sequence[Staged], find: Callable[..., object]) -> Staged:
    """`find` runs in Python on the parameters, of which the first are the knots.

    The derivative is NaN where a Newton step would move the root, as at a jump, and where the slope all but vanishes.
    """
    (x,) = in_python(lambda *given: [find(*given)], [floats([None])], *parameters)
    knots, *_ = fixed = held(parameters)
    piece = lookup.locate(knots, x)[0]
    start, end = take(knots, piece), take(knots, piece + 1)
    near = _NEAR * (abs(end - start) + abs(x - start))
    value, slope, bend = (abs(curve(fixed, x, nu)) for nu in range(3))
    is_simple = (value <= near * slope) & (slope > near * bend)
    return fresh(implicit(lambda given, x: curve(given, x, 0), parameters, x, is_simple, solve_elementwise))
