"""Declares what each operation does to labelled numbers: it moves them, combines them one by one, or reduces them."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, cast

import numpy as np

from plaingrad.frontend.capture.adapters import as_arrays
from plaingrad.frontend.operations import attributes, interop, operators
from plaingrad.frontend.values.objects import Arguments, Keywords, MutableObject, Value
from plaingrad.frontend.values.queries import class_of, is_number, is_static
from plaingrad.library.labelled import executor, formats, inspection, reductions
from plaingrad.library.labelled.executor import elementwise, refuse
from plaingrad.library.labelled.expressions import Invoke
from plaingrad.library.labelled.operands import (
    Question,
    call_of,
    format_in,
    inspected,
    is_data,
    labels_in,
    new_data,
    parts_in,
    schema_of,
)
from plaingrad.primitives.promotion import convert
from plaingrad.staging.staged import Scalar, lift

# What only moves numbers. Some of it looks for NaN.
CONSTRUCTORS = {"Series", "DataFrame", "DataArray", "Dataset", "concat", "from_dict"}
SEES_NAN = {"dropna", "ffill", "bfill", "combine_first", "first", "last", "stack"}
MOVES = SEES_NAN | {
    *"""__getitem__ get take head tail xs filter drop droplevel truncate between_time sel isel drop_sel drop_vars copy
    shift roll reindex reindex_like broadcast_like asfreq sort_index repeat unstack assign join transpose swaplevel
    squeeze expand_dims rename rename_axis set_axis reset_index set_index add_prefix add_suffix tz_localize tz_convert
    to_period to_timestamp assign_coords assign_attrs reset_coords swap_dims to_frame to_series to_pandas to_dataframe
    to_dataset to_dataarray to_xarray get_group""".split()
}
_DATA = {"data", "data_vars", "objs", "other", "fill_value"}  # Their parameters that are not keys.
_ARITHMETIC = {"add", "sub", "mul", "truediv", "floordiv", "mod", "pow"}
UPDATES = {f"__i{name}__" for name in (*_ARITHMETIC, "and", "or")}
_SCANS: dict[str, tuple[Any, float]] = {
    "cumsum": (np.cumsum, 0), "cumprod": (np.cumprod, 1),
    "cummax": (np.maximum.accumulate, -np.inf), "cummin": (np.minimum.accumulate, np.inf),
}  # fmt: skip


def by_name(box: MutableObject, name: str, args: Arguments, kwargs: Keywords) -> dict[str, Any]:
    """The arguments that a method is given, by the names of their parameters."""
    signature = inspect.signature(getattr(class_of(box), name))
    positional = [p.name for p in signature.parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD][1:]
    if len(args) > len(positional):
        refuse(f"{name} with these arguments")
    return dict(zip(positional, args), **kwargs)


def arguments(question: Question, name: str, function: Any, args: Arguments, kwargs: Keywords) -> tuple[Any, Any]:
    """The positional and the keyword arguments of an operation that moves numbers, as expressions."""
    names = [parameter for parameter in inspect.signature(function).parameters if parameter != "self"]

    def expression(parameter: str, value: Value) -> Any:
        is_numbers = parameter in _DATA or name == "assign"
        return question.data(value, name in SEES_NAN) if is_numbers else question.key(value)

    return list(map(expression, names + [""] * len(args), args)), {k: expression(k, x) for k, x in kwargs.items()}


def _moved(box: Any, name: str, *keys: Value) -> Value:
    question = Question()
    return executor.rearrange(question, call_of(name, (question.data(box), *question.key(keys)), {}))


def _is_pandas(*values: Value) -> bool:
    return any(format_in(value).is_pandas for value in values)


def operate(name: str, *operands: Value, function: Any = None, **options: Any) -> Value:
    """The operator with this special method. `function` is another spelling of it."""
    if name == "matmul":
        return _product(*operands)

    def compute(*arrays: Any) -> Any:
        if name in _ARITHMETIC and _is_pandas(*operands):
            arrays = tuple(map(_as_python_number, arrays))
            are_whole = all(lift(x).dtype.kind != "f" for x in arrays)
            if name in ("floordiv", "mod") and are_whole and not (is_static(arrays[1]) and arrays[1]):
                refuse("a division of ints, which gives floats if a divisor is zero,")
        return operators.special(name)(*arrays)

    return elementwise(function or operators.special(name), compute, operands, **options)


def _as_python_number(operand: Any) -> Any:
    """In arithmetic, pandas makes a NumPy scalar a Python number, which does not widen the Series."""
    if not is_number(operand) or (kind := lift(operand).dtype.kind) not in "iuf":
        return operand
    number = Scalar(convert(operand, np.dtype(float if kind == "f" else int)).atom, weak=True)
    return (float if kind == "f" else int)(operand) if is_static(operand) else number  # type: ignore[arg-type]


def _named_operator(name: str, box: MutableObject, other: Value, *, axis: Value = None) -> Value:
    if name[1:] in _ARITHMETIC:
        return operate(name[1:], other, box, function=partial(_along, name, axis, -1), axis=axis)
    return operate(name, box, other, function=partial(_along, name, axis, 1), axis=axis)


def _along(name: str, axis: Any, order: int, *operands: Any) -> Any:
    table, other = operands[::order]
    return getattr(table, name)(other, **{} if axis is None else {"axis": axis})


def into_array(ufunc: np.ufunc, args: Arguments, out: Any, where: Any = True) -> Value:
    """A ufunc of Series with `out`. pandas assigns the result to that array, and returns a Series over it."""
    result: Any = elementwise(ufunc, ufunc, args)
    if format_in(result) is not formats.SERIES or (schema_of(result).dtypes, out.ndim) != ((out.dtype,), 1):
        refuse("a ufunc of labelled data with `out`")
    np.copyto(out, parts_in(result)[0], where=as_arrays(where))
    inspected().exposed.add(out.cell)
    return new_data(labels_in(result), [out], result.origins)


def _astype(box: MutableObject, dtype: Value) -> Value:
    real = np.dtype(dtype := interop.constant(dtype))
    if real.kind in "iu" and any(own.kind in "fc" for own in schema_of(box).dtypes):
        refuse("a conversion to ints, which may raise,")
    return elementwise(operator.methodcaller("astype", dtype), lambda x: x.astype(real), [box])


def _round(box: MutableObject, decimals: Value = 0) -> Value:
    places = operator.index(interop.constant(decimals))
    return elementwise(operator.methodcaller("round", places), lambda x: np.round(x, places), [box])


def _select(callee: Any, compute: Callable[..., Any], *operands: Value) -> Value:
    """It picks each number from one operand. pandas widens a dtype only if it picks one that needs it."""

    def keeping_dtype(x: Any, *others: Any) -> Any:
        chosen = compute(x, *others)
        return chosen if chosen.dtype == x.dtype in (float, int) else refuse(f"{callee} with these dtypes")

    if not _is_pandas(operands[0]):
        return elementwise(Invoke(callee), compute, operands, allows_holes=False)
    ranks = {len(format_in(x).dims(x, None)) if is_data(x) else getattr(x, "ndim", 0) for x in operands}
    if len(ranks - {0}) > 1:  # Arithmetic would align them in another way.
        refuse(f"{callee} of a DataFrame with a vector")
    return elementwise(Invoke(callee), keeping_dtype, operands, allows_holes=False)


def _choice(condition: Any, x: Any, other: Any) -> Any:
    if lift(condition).dtype.kind != "b" or (lift(other).dtype.kind == "b") != (lift(x).dtype.kind == "b"):
        refuse("a choice with these dtypes")
    return np.where(lift(condition), x, other)


def _fillna(box: MutableObject, value: Value) -> Value:
    is_whole = _is_pandas(box)
    return _select("fillna", lambda x, y: x if is_whole and x.dtype.kind == "i" else _choice(x == x, x, y), box, value)


def _replace(box: MutableObject, to_replace: Value, value: Value) -> Value:
    olds, new = np.ravel(interop.constant(to_replace)), interop.constant(value)
    if olds.dtype.kind not in "if" or not isinstance(new, float | int) or isinstance(new, bool):
        refuse("replace with these arguments")

    def compute(x: Any) -> Any:
        hits = [x == old if old == old else x != x for old in olds]
        return np.where(reduce(operator.or_, hits), new, x) if x.dtype == float else refuse(f"replace of {x.dtype}")

    return elementwise(operator.methodcaller("replace", tuple(olds.tolist()), new), compute, [box])


def _covariance(name: str, box: MutableObject, other: Value = None, *, numeric_only: Value = False) -> Value:
    """Of two Series, or of the columns of a frame."""
    if format_in(box) is formats.FRAME and other is None and schema_of(box).is_numeric:
        result = reductions.outline(box, name, {"numeric_only": interop.constant(numeric_only)})
        matrix = reductions.pairwise(name, lift(as_arrays(box)))
        return executor.finish(result, _columns(matrix, result.template.schema))
    if not format_in(box) is format_in(other) is formats.SERIES or numeric_only is not False:
        refuse(f"{name} with these arguments")
    aligned = (elementwise(operator.add, lambda *pair, n=n: pair[n] + 0.0, [box, other]) for n in range(2))
    return cast(Value, reductions.pairwise(name, np.stack([lift(as_arrays(x)) for x in aligned], 1))[0, 1])


def _columns(whole: Any, schema: Any) -> list[Any]:
    columns = [whole if key is None else lift(whole)[:, key] for key in schema.keys]
    return list(map(executor.fresh, columns, schema.dtypes))


def _clip(box: MutableObject, *args: Value, **kwargs: Value) -> Value:
    def compute(x: Any, low: Any, high: Any) -> Any:
        if is_number(low) and is_number(high):  # pandas puts them in order, and ignores one that is NaN.
            low, high = (np.where(lift(low) > high, a, b) for a, b in ((high, low), (low, high)))
        low, high = (
            b if b is None or lift(b).dtype.kind != "f" else np.where(lift(b) == b, b, sign * np.inf)
            for b, sign in ((low, -1), (high, 1))
        )
        return np.clip(x, low, high)

    given = by_name(box, "clip", args, kwargs)
    bounds = [given.pop(name, None) for name in (("lower", "upper") if _is_pandas(box) else ("min", "max"))]
    return (
        refuse("clip with options") if given else _select("clip", compute if _is_pandas(box) else np.clip, box, *bounds)
    )


def _shifted(box: MutableObject, periods: Value) -> Value:
    is_wide = all(dtype.kind == "f" or dtype == np.int64 for dtype in schema_of(box).dtypes)
    return _moved(box, "shift", periods) if is_wide else refuse("a difference of these dtypes")


def _diff(box: MutableObject, *args: Value, **kwargs: Value) -> Value:
    if (given := by_name(box, "diff", args, kwargs)).keys() - {"periods", "dim", "label"}:
        refuse("diff with these options")
    if _is_pandas(box):
        return operate("sub", box, _shifted(box, given.get("periods", 1)))
    given = {key: interop.constant(value) for key, value in given.items()}
    return reductions.scan(lambda x, axis: np.diff(x, axis=axis), box, "diff", given, given["dim"])


def _pct_change(box: MutableObject, periods: Value = 1, fill_method: Value = "unset") -> Value:
    if fill_method is not None and not (fill_method == "unset" and format_in(box).copies_on_write):
        refuse("pct_change that fills gaps")
    return operate("sub", operate("truediv", box, _shifted(box, periods)), 1)


def _product(left: Any, right: Any) -> Value:
    question = Question(ignores_rows=True)
    result = question.ask(inspection.outline, call_of(operator.matmul, question.data((left, right)), {}))
    if not (schema := result.template.schema).is_numeric or any(x.dtype.kind == "b" for x in question.operands):
        refuse("a product of anything but numbers")
    if not _is_pandas(left, right):
        terms: Any = operate("mul", left, right)
        summed = tuple(dim for dim in schema_of(terms).dims[0] if dim not in schema.dims[0])
        whole = as_arrays(_moved(_reduce("sum", terms, summed, skipna=False), "transpose", *schema.dims[0]))
    else:
        if is_data(left) and is_data(right):
            right = _moved(
                right, "reindex", attributes.get(left, "columns" if format_in(left).has_columns else "index")
            )
        whole = interop.library(np.matmul, as_arrays(left), as_arrays(right))
    return executor.finish(result, _columns(whole, schema))


def _reduce(name: str, box: MutableObject, *args: Value, **kwargs: Value) -> Value:
    given = {key: interop.constant(value) for key, value in by_name(box, name, args, kwargs).items()}
    schema, reduction = schema_of(box), reductions.described(name, box, given, "axis", "dim")
    if not format_in(box).is_table or not (schema.is_numeric or (given.get("numeric_only") and name != "count")):
        refuse(f"{name} of labels")
    if name not in _SCANS:
        return reductions.along_axes(reduction, box, given)

    def compute(x: Any, axis: int) -> Any:
        running, identity = _SCANS[name]
        if x.dtype.kind != "f" or not reduction.skipna:
            return running(x, axis)
        totals = running(np.where(x == x, x, identity), axis)
        return np.where(x == x, totals, np.nan) if _is_pandas(box) else totals

    dim = given.get("axis", given.get("dim"))
    is_default = (
        dim in (None, "index") if _is_pandas(box) else dim is None and len({*schema.dims}) == 1 == len(schema.dims[0])
    )
    return reductions.scan(compute, box, name, given, schema.dims[0][0] if is_default else dim)


def _is_missing(function: Any, x: Any) -> Value:
    name = "eq" if "not" in getattr(function, "__name__", function) else "ne"
    if is_data(x):
        return elementwise(Invoke(function), lambda part: operators.special(name)(part, part), [x])
    return interop.library(operators.special(name), *[x if is_number(x) else lift(interop.export(x))] * 2)


_OPERATORS = {
    name: name for name in (*_ARITHMETIC, *(f"r{x}" for x in _ARITHMETIC), "lt", "le", "gt", "ge", "eq", "ne")
}
_OPERATORS |= {"div": "truediv", "divide": "truediv", "multiply": "mul", "subtract": "sub"}
_MISSING = ("isna", "isnull", "notna", "notnull")
METHODS: dict[str, Callable[..., Value]] = {
    **{spelling: partial(_named_operator, name) for spelling, name in _OPERATORS.items()},
    **{f"__{name}__": partial(operate, name) for name in ("neg", "pos", "abs", "invert")},
    **{name: partial(_reduce, name) for name in (*reductions.STATISTICS, *reductions.SHAPES, *_SCANS)},
    **{name: partial(_is_missing, name) for name in _MISSING},
    "abs": partial(operate, "abs", function=Invoke("abs")),
    "where": lambda box, cond, other=np.nan: _select("where", lambda x, c, y: _choice(c, x, y), box, cond, other),
    "mask": lambda box, cond, other=np.nan: _select("mask", lambda x, c, y: _choice(c, y, x), box, cond, other),
    **{"astype": _astype, "round": _round, "__round__": _round, "fillna": _fillna, "clip": _clip, "diff": _diff},
    **{"pct_change": _pct_change, "dot": _product, "replace": _replace},
    **{name: partial(_covariance, name) for name in ("cov", "corr")},
}
# The functions of pandas and xarray. Each is given the real one, and then its arguments.
FUNCTIONS: dict[str, Callable[..., Value]] = {
    **dict.fromkeys(_MISSING, _is_missing),
    "where": lambda function, cond, x, y: _select(function, _choice, cond, x, y),
    "zeros_like": lambda function, x: elementwise(function, np.zeros_like, [x]),
    "ones_like": lambda function, x: elementwise(function, np.ones_like, [x]),
}
