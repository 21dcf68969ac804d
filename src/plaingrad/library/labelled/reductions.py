"""Reductions that skip NaN: along axes, over groups as segment reductions, and over moving windows."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from plaingrad.frontend.state.session import holds
from plaingrad.frontend.values.objects import MutableObject, Value
from plaingrad.library.labelled import inspection
from plaingrad.library.labelled.executor import finish, fresh, refuse
from plaingrad.library.labelled.formats import FRAME, format_of
from plaingrad.library.labelled.operands import Question, call_of, format_in, parts_in, schema_of
from plaingrad.staging import hooks

STATISTICS = {"sum", "prod", "mean", "var", "std", "min", "max", "count", "any", "all"}
SHAPES = {"median", "quantile", "sem", "skew", "kurt", "kurtosis"}  # They are compiled along axes only.
_ALONG: dict[Any, Any] = {np.add: np.sum, np.multiply: np.prod, np.minimum: np.min, np.maximum: np.max}


class Reduction(NamedTuple):
    name: str
    skipna: bool
    ddof: int
    q: float = 0.5

    def __call__(self, x: Any, dtype: Any, fold: Callable[..., Any], spread: Any = None, present: Any = True) -> Any:
        """`fold` reduces an array like `x` by a ufunc and its identity. `spread` gives each member its result."""
        name = self.name
        if x.dtype.kind == "c":
            refuse("a reduction of labelled complex numbers")
        present = present & (x == x) if self.skipna or name == "count" else np.ones_like(x, bool)
        count = fold(np.add, present.astype(int), 0)

        def over(ufunc: np.ufunc, values: Any, identity: Any) -> Any:
            return fold(ufunc, np.where(present, values, identity), identity)

        if name in ("count", "any", "all"):
            hits = count if name == "count" else over(np.add, (x != 0).astype(int), 0)
            return hits if name == "count" else hits > 0 if name == "any" else hits == count
        x = x.astype(float if dtype.kind == "f" else np.uint64 if dtype.kind == "u" else int)
        if name in ("sum", "prod"):
            return over(np.add, x, 0) if name == "sum" else over(np.multiply, x, 1)
        if name in ("min", "max"):
            low, high = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
            extreme = (
                over(np.minimum, x, x.dtype.type(high)) if name == "min" else over(np.maximum, x, x.dtype.type(low))
            )
            return np.where(count > 0, extreme, np.nan) if dtype.kind == "f" else extreme
        mean = over(np.add, x, 0) / np.maximum(count, 1)
        if name == "mean":
            return np.where(count > 0, mean, np.nan)
        squares = over(np.add, np.where(present, x - (spread(mean) if spread else mean), 0) ** 2, 0)
        variance = np.where(count > self.ddof, squares / np.maximum(count - self.ddof, 1), 1)
        return np.where(count > self.ddof, variance if name == "var" else np.sqrt(variance), np.nan)


def _of_shape(reduction: Reduction, x: Any, axes: tuple[int, ...]) -> Any:
    """An order statistic, the standard error, or the unbiased estimate of a standardised moment."""
    name, original, x = reduction.name, x.atom, x.astype(float)
    if name == "median":
        return (np.nanmedian if reduction.skipna else np.median)(x, axes, keepdims=True)
    if name == "quantile":
        return (np.nanquantile if reduction.skipna else np.quantile)(x, reduction.q, axes, keepdims=True)

    def statistic(name: str, values: Any) -> Any:
        return reduction._replace(name=name)(values, x.dtype, functools.partial(_along, axes))

    n = statistic("count", x).astype(float)
    if name == "sem":
        return statistic("std", x) / np.sqrt(n)
    order, present = 3 if name == "skew" else 4, (x == x) | (not reduction.skipna)
    centred = np.where(present, x - statistic("mean", x), 0)
    rounding = 1e-13 * statistic("max", abs(x))
    second, higher = (statistic("sum", centred**k) for k in (2, order))
    is_flat, m = (second <= rounding**2 * n) & (n >= order), np.maximum(n, order)
    if not holds((original, name, axes), lambda: ~np.any(is_flat)):
        refuse(f"{name} of equal numbers, on which releases of pandas differ,")
    ratio = higher / np.where(n < order, 1, second) ** (order / 2)
    if name == "skew":
        found = ratio * m * np.sqrt(m - 1) / (m - 2)
    else:
        found = (ratio * m * (m + 1) - 3 * (m - 1)) * (m - 1) / ((m - 2) * (m - 3))
    return np.where(n < order, np.nan, found)


def pairwise(name: str, columns: Any) -> Any:
    """The covariance or the correlation of each two columns, over the rows in which both have a number."""
    if columns.dtype.kind == "c" or not holds((columns.atom, name), lambda: ~np.any(np.isinf(columns))):
        refuse(f"{name} of complex or infinite numbers")
    x, y = (columns.astype(float)[index] for index in (np.s_[:, :, None], np.s_[:, None]))
    n = np.sum(present := (x == x) & (y == y), 0)
    x, y = (np.where(present, z - np.sum(np.where(present, z, 0), 0) / np.maximum(n, 1), 0) for z in (x, y))
    scale = np.maximum(n - 1, 1) if name == "cov" else np.sqrt(np.sum(x * x, 0) * np.sum(y * y, 0))
    return np.where(n > 1, np.sum(x * y, 0) / scale, np.nan)


def described(name: str, box: MutableObject, given: dict[str, Any], *allowed: str) -> Reduction:
    if given.keys() - {"skipna", "ddof", "numeric_only", "keep_attrs", "q", *allowed}:
        refuse(f"{name} with these options")
    if not isinstance(q := given.get("q", 0.5), float | int):
        refuse("a list of quantiles")
    skipna = given.get("skipna")
    return Reduction(name, skipna is None or bool(skipna), given.get("ddof", int(format_in(box).is_pandas)), q)


def _along(axes: tuple[int, ...], ufunc: np.ufunc, values: Any, identity: Any) -> Any:
    bound = {"initial": identity} if ufunc in (np.minimum, np.maximum) else {}
    return _ALONG[ufunc](values, axes, keepdims=True, **bound)


def outline(box: MutableObject, name: str, given: dict[str, Any]) -> Any:
    question = Question(ignores_rows=True)
    return question.ask(inspection.outline, call_of(name, (question.data(box),), given))


def along_axes(reduction: Reduction, box: MutableObject, given: dict[str, Any]) -> Value:
    result, schema, axis = outline(box, reduction.name, given), schema_of(box), given.get("axis")
    wanted, parts = result.template.schema, dict(zip(schema.keys, zip(parts_in(box), schema.dims)))
    if not wanted.is_numeric:
        refuse("a reduction that gives labels")
    if format_in(box) is FRAME and schema.keys != (None,):
        parts = {None: (np.stack([part for part, _ in parts.values()], axis=1), (0, 1))}  # type: ignore[dict-item]
    found = []
    for key, dtype, kept in zip(wanted.keys, wanted.dtypes, wanted.dims):
        (x, dims), kept = (
            parts[key],
            (0 if axis in (1, "columns") else 1,) if kept and format_in(box).is_pandas else kept,
        )
        axes = tuple(n for n, dim in enumerate(dims) if dim not in kept)
        if reduction.name not in SHAPES:
            values = reduction(x, dtype, functools.partial(_along, axes))
        else:
            is_exact = x.dtype in (float, int) and dtype == np.float64
            values = _of_shape(reduction, x, axes) if is_exact else refuse(f"{reduction.name} of {x.dtype}")
        found.append(fresh(np.squeeze(values, axes), dtype))
    return finish(result, found)


def over_groups(reduction: Reduction, question: Question, *expressions: Any) -> Value:
    result, found = question.ask(inspection.grouping, *expressions), []
    for plan, dtype in zip(result.parts, result.template.schema.dtypes):
        if isinstance(plan, inspection.Known):
            found.append(fresh(plan.array))
            continue
        if dtype.kind in "iu" and dtype.itemsize < 8 and reduction.name in ("sum", "prod"):
            refuse("a result whose dtype depends on the numbers")
        members, x = np.ravel(plan.members), np.ravel(question.operands[plan.source])
        totals = reduction(x, dtype, functools.partial(_segments, members, plan.size), lambda y, at=members: y[at])
        picked = totals[plan.positions]
        found.append(fresh(picked if plan.fill is None else np.where(plan.positions < 0, plan.fill, picked), dtype))
    return finish(result, found)


def _segments(members: Any, count: Any, ufunc: np.ufunc, values: Any, identity: Any) -> Any:
    totals = np.full_like(values, identity, shape=(count,))
    ufunc.at(totals, members, values)
    return totals


def over_windows(reduction: Reduction, question: Question, *expressions: Any) -> Value:
    result, found = question.ask(inspection.windowing, *expressions), []
    for plan, dtype in zip(result.parts, result.template.schema.dtypes):
        steps = hooks.dispatch(np.arange, plan.width)
        inside = steps < plan.counts[..., None]
        x = np.ravel(question.operands[plan.source])[np.where(inside, plan.starts[..., None] + plan.step * steps, 0)]
        inside = inside & (np.isfinite(x) if format_of(result.template.schema.cls).is_pandas else x == x)
        values = reduction(x, dtype, functools.partial(_along, (-1,)), present=inside)[..., 0]
        found.append(fresh(np.where(np.sum(inside, -1) >= plan.least, values, np.nan), dtype))
    return finish(result, found)


def scan(compute: Callable[..., Any], box: MutableObject, name: str, given: dict[str, Any], dim: Value) -> Value:
    """`compute` is given each part that has the dimension, its axis, and the dtype of the result."""
    result, schema = outline(box, name, given), schema_of(box)
    if not schema.is_numeric or result.template.schema.keys != schema.keys or not all(dim in d for d in schema.dims):
        refuse("a running total along this axis")
    triples = zip(parts_in(box), schema.dims, result.template.schema.dtypes)
    return finish(result, [fresh(compute(x.astype(dtype), dims.index(dim)), dtype) for x, dims, dtype in triples])
