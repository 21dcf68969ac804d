"""`jet` and `derivative`."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from plaingrad.api.derivatives import derivative_like, direction_for, reify_in, run_now, watch
from plaingrad.api.transformed import Transformed, is_staging
from plaingrad.frontend.capture.captures import adopt
from plaingrad.frontend.operations import for_each, interop
from plaingrad.frontend.reify import Reified, like
from plaingrad.frontend.state.session import resolve
from plaingrad.frontend.structures.pytrees import Tree, children_of, give_up_if_held
from plaingrad.frontend.values.callables import takes_staged_values
from plaingrad.frontend.values.objects import Value
from plaingrad.frontend.values.queries import class_of, is_numeric, rebuilt
from plaingrad.ir import FLOAT, Atom, Const, Region, is_inexact
from plaingrad.primitives.complexes import part_dtype
from plaingrad.primitives.shapes import broadcast, zeros
from plaingrad.staging.staged import Array, Staged, atom_of, wrap
from plaingrad.transforms import taylor
from plaingrad.transforms.propagation import Derivatives
from plaingrad.transforms.taylor import PowerSeries, Stacked, Terms
from plaingrad.transforms.taylor.series import times

# By the size of a real part. Beyond these, some of the weights below leave the range of floats.
HIGHEST_DERIVATIVE = {4: 100, 8: 1000}


def _coefficient_weights(order: int, call: Reified) -> list[Fraction]:
    """What turns the derivatives of orders 1 to `order` into coefficients.

    Dividing by k! alone would underflow from order 171, and from 35 in float32. So time is measured in a unit
    that brings the last weight near 1. The unit is a power of two, and so changes no rounding.
    """
    dtypes = [x.dtype for x in (*call.inputs, *call.outputs) if is_inexact(x.dtype)]
    dtype = min(map(part_dtype, dtypes), default=FLOAT)
    if order > (highest := HIGHEST_DERIVATIVE[dtype.itemsize]):
        raise ValueError(
            f"the order of a derivative is at most {highest} in {dtype}, not {order}; "
            "jet gives coefficients of any order, with factorial_scaled=False"
        )
    unit = 2 ** round(math.log2(math.factorial(order)) / order)
    return [Fraction(unit**k, math.factorial(k)) for k in range(1, order + 1)]


def _is_sequence(value: Value) -> bool:
    return issubclass(class_of(resolve(value)) or object, tuple | list)


def _arguments(given: Value, name: str, what: str) -> list[Value]:
    if not _is_sequence(given):
        raise TypeError(f"{what} takes the {name} as a tuple, with one entry for each argument")
    return for_each.to_list(given)


_Typed = Callable[[Staged], Value]  # Gives a derivative the dtype of its value.


def _expand(
    call: Reified, terms: Sequence[Terms | None], order: int, read: Callable[[Staged, PowerSeries, _Typed], Value]
) -> tuple[Value, Value]:
    """What the call returns, and what is `read` from the series of each leaf of that."""
    found: list[PowerSeries] = []

    def transform(region: Region, primals: Sequence[Atom], useful: Sequence[bool]) -> Derivatives:
        expanded = taylor.jet(region, list(map(PowerSeries, primals, terms)), order, useful)
        found.extend(expanded[: len(call.outputs)])
        return [y.value for y in expanded], [atom for y in found if y.terms for atom in y.terms.atoms]

    results, atoms = watch(call, len(call.outputs), order).differentiate([x.atom for x in call.inputs], transform)
    rest = iter(atoms)
    series = [PowerSeries(x, y.terms and y.terms.with_atoms(rest)) for x, y in zip(results, found)]
    typed = [partial(call.in_own_dtype, results, n) for n in range(len(series))]
    return call.finish(results), call.tree.unflatten(map(read, call.outputs, series, typed))


def _derivative(model: Staged, y: PowerSeries, k: int, weight: Fraction) -> Staged:
    term = None if y.terms is None else y.terms.at(k)
    if term is not None and weight != 1:
        term = times(term, float(1 / weight))
    return derivative_like(like(model, y.value), term)


def _by_leaf(tree: Tree, given: Value) -> list[Value] | None:
    """The series of each leaf, if `given` is the tree with a series in place of each leaf."""
    given = resolve(given)
    if tree.kind is None:
        return [given] * tree.leaf
    items = children_of(given)
    if items is None or set(items) != set(tree.keys) or (class_of(given) is list) != (tree.kind is list):
        return None
    found = [_by_leaf(child, items[key]) for key, child in zip(tree.keys, tree.children)]
    return None if None in found else [series for part in found for series in part or ()]


def _series_of_leaves(tree: Tree, given: Value, name: str) -> list[Value]:
    if (found := _by_leaf(tree, given)) is not None:
        return found
    try:
        terms = [tree.leaves_of(term, f"{name}[{k}]") for k, term in enumerate(_arguments(given, name, "jet"))]
    except TypeError:
        raise ValueError(f"{name} must have the structure of its primal, or be a list of terms that have it") from None
    return [rebuilt(tuple, (term[n] for term in terms)) for n in range(tree.size)]


def _length(series: Value, name: str) -> int:
    if isinstance(series, Array) and series.ndim:
        return int(interop.constant(series.shape[0]))
    if not _is_sequence(series):
        raise ValueError(f"{name} must be a sequence of terms, or an array with the terms along its first axis")
    return len(for_each.to_list(series))


def _common_length(series: Sequence[Value], names: Sequence[str]) -> int:
    lengths = list(map(_length, series, names))
    for name, length in zip(names, lengths):
        if length != lengths[0]:
            found = f"{names[0]} has {lengths[0]} terms and {name} {length}"
            raise ValueError(f"all series must have one length, but {found}")
    if not any(lengths):
        raise ValueError("the series must have at least one term")
    return lengths[0]


def _terms(primal: Staged, series: Value, order: int, name: str) -> Terms | None:
    if isinstance(series, Array):
        return Stacked(direction_for(zeros((order, *primal.shape), primal.dtype), series, name))

    def term(k: int, given: Value) -> Atom | None:
        if not is_numeric(given := resolve(given)):
            give_up_if_held(given)
            raise ValueError(f"{name}[{k}] must be a number or an array, of the shape {primal.shape}")
        atom = direction_for(primal, given, f"{name}[{k}]")
        return None if isinstance(atom, Const) and not atom.value.any() else atom

    return taylor.collect([term(k, given) for k, given in enumerate(for_each.to_list(series))])


class Jet(Transformed):
    def apply(self, primals: Value, series: Value) -> Value:
        args, given = _arguments(primals, "primals", "jet"), _arguments(series, "series", "jet")
        if len(args) != len(given):
            raise ValueError(f"jet got {len(args)} primals but {len(given)} series")
        call, tree = reify_in(self.function, args, {}, range(len(args)), "jet")
        leaves = [x for n, part in enumerate(tree.children) for x in _series_of_leaves(part, given[n], f"series[{n}]")]
        names = tree.paths("series")
        order = _common_length(leaves, names)
        terms = [_terms(primal, leaf, order, name) for primal, leaf, name in zip(call.inputs, leaves, names)]
        weights = _coefficient_weights(order, call) if self.options["factorial_scaled"] else [Fraction(1)] * order

        def as_array(_: Staged, y: PowerSeries, typed: _Typed) -> Value:
            scaled = y.terms and y.terms.weighted([float(1 / w) for w in weights])
            return typed(wrap(taylor.dense(scaled, y.value.type, order)))

        def as_list(model: Staged, y: PowerSeries, typed: _Typed) -> Value:
            return adopt([typed(_derivative(model, y, k, weight)) for k, weight in enumerate(weights, 1)])

        form = as_array if all(isinstance(leaf, Array) for leaf in leaves) else as_list
        return _expand(call, [t and t.weighted(list(map(float, weights))) for t in terms], order, form)


@takes_staged_values
def jet(
    function: Callable[..., Any], primals: Sequence[Any], series: Sequence[Any], factorial_scaled: bool = True
) -> Any:
    """Taylor mode: (`function(*primals)`, its first K derivatives in t), as each argument moves along a curve x(t).

    `series` has an entry for each argument: the K derivatives of its curve at t = 0, as a list or along the first
    axis of an array. The results are arrays too if all of these are, and otherwise lists. A container has a series
    in place of each leaf. With `factorial_scaled=False`, all series hold the coefficients of t, t², and so on.

    >>> value, series = jet(lambda x: x**3, (2.0,), (np.array([1.0, 0.0, 0.0]),))
    >>> value, series
    (8.0, array([12., 12.,  6.]))
    """
    return run_now(Jet(function, factorial_scaled=bool(factorial_scaled)), primals, series)


class Derivative(Transformed):
    def apply(self, primals: Value) -> Value:
        args, order = _arguments(primals, "primals", "derivative"), self.options["order"]
        call, _ = reify_in(self.function, args, {}, range(len(args)), "derivative")
        weights = _coefficient_weights(order, call)
        speeds = [atom_of(broadcast(x.dtype.type(float(weights[0])), x.shape)) for x in call.inputs]
        terms = [taylor.collect([speed, *[None] * (order - 1)]) for speed in speeds]
        return _expand(call, terms, order, lambda model, y, typed: typed(_derivative(model, y, order, weights[-1])))


@takes_staged_values
def derivative(function: Callable[..., Any], primals: Sequence[Any], order: int) -> Any:
    """(`function(*primals)`, its derivative of that order), as every element of every argument grows at rate 1.

    For an elementwise function, that is the derivative at each element. It costs O(order²) times the function.

    >>> derivative(np.exp, (0.0,), 5)
    (np.float64(1.0), np.float64(1.0))
    """
    order = interop.constant(order) if is_staging() else order
    if isinstance(order, bool) or not isinstance(order, int | np.integer) or order < 1:
        raise ValueError(f"the order must be an int of at least 1, not {order!r}")
    return run_now(Derivative(function, order=operator.index(order)), primals)
