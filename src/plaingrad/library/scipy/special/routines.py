"""SciPy's compiled routines as one elementwise primitive, whose derivatives are declared in a table.

    declare("hyp0f1", ESTIMATED, lambda b, z: S.hyp0f1(b + 1, z) / b)

The value is SciPy's own. A partial derivative is a formula, `ESTIMATED` by numerical differentiation, or None for an
argument that counts only as a whole number. Formulas are differentiated again to any order, and a mixed derivative
applies them first, so that as little as possible is left to estimate.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.special

from plaingrad.library.numpy.core.ufuncs import FORMULAS, formula
from plaingrad.library.scipy.special.differences import differentiate
from plaingrad.primitives.control import trace
from plaingrad.primitives.elementwise import Elementwise, scale, total, where
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import broadcast
from plaingrad.primitives.surrogates import held, surrogate, with_held_decisions
from plaingrad.staging.loci import Kind, Locus
from plaingrad.staging.staged import Input, Staged, Tangent, atom_of, lift, wrap
from plaingrad.transforms.forward import jvp

Formula = Callable[..., Any]  # Of a routine's arguments. It has an entry for each result, if there are several.

# Relative errors of a root, and of the value at it. A search that has failed returns a bound, which misses by more.
ROOT_TOLERANCE, VALUE_TOLERANCE = 1e-3, 1e-8


@dataclass(frozen=True)
class Estimated:
    """With `first`, a formula on NumPy's arrays for the first derivative, only the higher ones are estimated."""

    first: Formula | None = None


@dataclass(frozen=True)
class Guarded:
    """A formula with a removable singularity. The derivative is estimated where it is NaN, and where it `cancels`."""

    formula: Formula
    cancels: Formula = lambda *operands: False


Partial = Formula | Estimated | Guarded | None
ESTIMATED = Estimated()


@dataclass(frozen=True)
class Entry:
    function: Formula
    partials: Sequence[Partial]
    scaling: Formula | None = None  # Of the last argument: the logarithm of a factor that the partials hold constant.


ENTRIES: dict[str, Entry] = {}


@dataclass(frozen=True)
class Routine(Elementwise):
    """A result of the function of an entry, or an estimate of its partial derivative of these `orders`."""

    inputs = ("*operands",)
    entry: str
    result: int | None = None  # Its position, if there are several.
    orders: tuple[int, ...] = ()  # A position for each time that the argument there is differentiated.

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"scipy.special.{self.entry}"

    @property
    def may_stop(self) -> bool:
        """The private routines that come from Boost raise `OverflowError`, as a quantile does at 1."""
        return self.entry.startswith("_")

    @property
    def is_speculatable(self) -> bool:  # type: ignore[override]
        return not self.may_stop

    def operand_dtypes(self, operands: Sequence[Input]) -> Sequence[np.dtype[Any]]:
        return [atom_of(x).type.dtype for x in operands]

    def result_dtype(self, *dtypes: np.dtype[Any]) -> np.dtype[Any]:
        dtype: np.dtype[Any] = self._apply(ENTRIES[self.entry].function, *(np.empty(0, d) for d in dtypes)).dtype
        return dtype

    def compute(self, *operands: Any) -> Any:
        function, partials = ENTRIES[self.entry].function, ENTRIES[self.entry].partials
        if not self.orders:
            if self.result is None:
                return function(*operands)
            return _all_results(self.entry, *((x.shape, x.dtype, x.tobytes()) for x in operands))[self.result].copy()
        orders, rule = [self.orders.count(i) for i in range(len(operands))], partials[self.orders[-1]]
        if isinstance(rule, Estimated) and rule.first:
            function, orders[self.orders[-1]] = rule.first, orders[self.orders[-1]] - 1
        with np.errstate(all="ignore"), scipy.special.errstate(all="ignore"):
            return differentiate(functools.partial(self._apply, function), orders, *operands)

    def has_derivative(self, position: int) -> bool:
        return ENTRIES[self.entry].partials[position] is not None

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Sequence[Tangent]) -> Tangent:
        moving = [(i, t) for i, t in enumerate(tangents) if t is not None and self.has_derivative(i)]
        terms = [scale(t, self.partial(i, *map(widened, primals))) for i, t in moving]
        if (scaling := ENTRIES[self.entry].scaling) and tangents[-1] is not None:
            terms.append(scale(_tangent(functools.partial(self._apply, scaling), primals[-1], tangents[-1]), out))
        return total(terms)

    def partial(self, position: int, *operands: Staged) -> Staged:
        rule = ENTRIES[self.entry].partials[position]
        estimate = dataclasses.replace(self, orders=tuple(sorted((*self.orders, position))))
        if rule is None or isinstance(rule, Estimated) or position in self.orders:
            return estimate(*operands)
        closed: Formula = functools.partial(self._apply, rule.formula if isinstance(rule, Guarded) else rule)
        for earlier in self.orders:
            closed = functools.partial(slope, closed, earlier)
        found = with_held_decisions(closed, *operands) * _unless_nan(self(*operands))
        if not isinstance(rule, Guarded):
            return found
        is_unsafe = np.isnan(held(found)) | rule.cancels(*map(held, operands))
        return where(is_unsafe, estimate.only_where(is_unsafe, *operands), found)

    def only_where(self, mask: Staged, *operands: Staged) -> Staged:
        """An estimate that is NaN, and costs little, outside the mask."""
        return self(*_replaced(operands, self.orders[0], where(mask, operands[self.orders[0]], np.nan)))

    @property
    def loci(self) -> tuple[Locus, ...]:  # type: ignore[override]
        def is_steep(position: int, order: int, *operands: Staged) -> Staged:
            first, point = functools.partial(self.partial, position), list(map(widened, operands[:-1]))
            found = first(*point) if order < 3 else slope(first, position, *point)
            return ~np.isfinite(found) & ~np.isnan(operands[-1])

        moving = filter(self.has_derivative, range(len(ENTRIES[self.entry].partials)))
        # A level of 0 would spare the test for an argument that is known to be positive.
        return tuple(Locus(Kind.END, 1, i, functools.partial(is_steep, i)) for i in moving)

    def _apply(self, function: Formula, *operands: Any) -> Any:
        return function(*operands) if self.result is None else function(*operands)[self.result]


@functools.lru_cache(maxsize=1)
def _all_results(entry: str, *operands: tuple[tuple[int, ...], np.dtype[Any], bytes]) -> Any:
    """Each result is a node of its own, and they follow each other. One call serves them all."""
    return ENTRIES[entry].function(*(np.ndarray(*operand) for operand in operands))


def widened(x: Staged) -> Staged:
    """`x` in double precision, unless it is an int."""
    return convert(x, np.result_type(x.dtype, float)) if x.dtype.kind in "fc" else x


def slope(function: Formula, position: int, *operands: Staged) -> Staged:
    """A partial derivative of an elementwise formula, by forward mode."""
    x = operands[position]
    one = broadcast(convert(1, x.dtype), x.type.shape)
    return _tangent(lambda moved: function(*_replaced(operands, position, moved)), x, one)


def _tangent(function: Formula, x: Staged, direction: Staged) -> Staged:
    (found,) = jvp(trace(lambda moved: [function(moved)], [x.type]), [x.atom], [direction.atom])[1]
    return lift(0.0) if found is None else wrap(found)


def _replaced(operands: Sequence[Staged], position: int, new: Staged) -> list[Staged]:
    return [*operands[:position], new, *operands[position + 1 :]]


def _unless_nan(value: Staged) -> Staged:
    """A factor of 1 that leaves no derivative outside the domain, where a formula may well have a value."""
    return where(np.isnan(held(value)), np.nan, 1.0)


def _ufunc(name: str) -> np.ufunc | None:
    """A private name may be missing from a release of SciPy."""
    return getattr(scipy.special._ufuncs, name, None)


def _expose(name: str, compiled: Formula) -> None:
    """A ufunc that has a formula for real arguments keeps it."""
    ufunc = ENTRIES[name].function
    assert isinstance(ufunc, np.ufunc)
    of_reals = FORMULAS.get(ufunc, compiled)
    formula(ufunc)(lambda *xs: (compiled if any(x.dtype.kind == "c" for x in xs) else of_reals)(*xs))


def _results(name: str, *operands: Staged) -> Any:
    count = getattr(ENTRIES[name].function, "nout", 1)
    return Routine(name)(*operands) if count == 1 else tuple(Routine(name, i)(*operands) for i in range(count))


def declare(names: str, *partials: Partial, scaling: Formula | None = None) -> None:
    """Compile these ufuncs, with a partial derivative for each argument. One that is left out is estimated."""
    for name in names.split():
        if ufunc := _ufunc(name):
            ENTRIES[name] = Entry(ufunc, (*partials, *[ESTIMATED] * (ufunc.nin - len(partials))), scaling)
            _expose(name, functools.partial(_results, name))


def declare_function(name: str, function: Formula, *partials: Partial) -> Routine:
    """The primitive for an elementwise function that is no ufunc."""
    ENTRIES[name] = Entry(function, partials)
    return Routine(name)


def declare_like(name: str, model: Formula) -> None:
    """Compile a ufunc with the derivatives of `model`, which differs from it by rounding or by a constant."""

    def like(index: int | None, *operands: Staged) -> Staged:
        routine = Routine(name, index)
        value = routine(*map(held, operands))
        found = with_held_decisions(functools.partial(routine._apply, model), *map(widened, operands))
        return surrogate(value, convert(found * _unless_nan(value), value.dtype))

    if ufunc := _ufunc(name):
        ENTRIES[name], count = Entry(ufunc, [None] * ufunc.nin), ufunc.nout
        _expose(name, lambda *xs: like(None, *xs) if count == 1 else tuple(like(i, *xs) for i in range(count)))


def declare_inverse(name: str, forward: Formula, unknown: int) -> None:
    """Compile a ufunc that solves `forward` for the argument at a position, where it takes the value to be reached.

    Its derivatives come from the implicit function theorem.
    """

    def implicit(position: int, *operands: Staged) -> Staged:
        root, goal = Routine(name)(*operands), operands[unknown]
        point = _replaced(operands, unknown, root)
        steepness = slope(forward, unknown, *point)
        is_root = abs(forward(*point) - goal) <= ROOT_TOLERANCE * abs(scale(root, steepness)) + VALUE_TOLERANCE * abs(
            goal
        )
        return (
            where(is_root, 1.0, np.nan) * (1 if position == unknown else -slope(forward, position, *point)) / steepness
        )

    if ufunc := _ufunc(name):
        declare(name, *(functools.partial(implicit, i) for i in range(ufunc.nin)))


def whole(n: Staged) -> Staged:
    """An argument that SciPy truncates, as a constant float."""
    return np.trunc(held(n * 1.0))


def zero_without_derivative(x: Staged) -> Staged:
    """0, with a derivative in `x` that is NaN: for a case that holds only at that very value."""
    return scale(x - held(x), np.nan)
