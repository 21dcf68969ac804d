"""The operations on a pandas Series or DataFrame whose meaning is known exactly. Python runs all others."""

from __future__ import annotations

import functools
import math
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeGuard, cast

import numpy as np

from plaingrad.frontend.capture.adapters import as_arrays
from plaingrad.frontend.fallback import call_effects, scripts
from plaingrad.frontend.fallback.scripts import Script
from plaingrad.frontend.interpreter import calls
from plaingrad.frontend.operations import attributes, interop, operators
from plaingrad.frontend.operations.library_calls import call_library, with_signature
from plaingrad.frontend.runtime.sites import Changes
from plaingrad.frontend.state.hints import escapes
from plaingrad.frontend.state.session import resolve, session
from plaingrad.frontend.values.callables import Method
from plaingrad.frontend.values.objects import Arguments, Keywords, MutableObject, Value
from plaingrad.frontend.values.queries import class_name, class_of, contents, is_number, is_stand_in, is_static
from plaingrad.library.pandas import labelled
from plaingrad.library.pandas.labelled import DataFrame, Indexer, Series
from plaingrad.primitives.checks import check
from plaingrad.primitives.promotion import convert
from plaingrad.staging import hooks
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Array, Scalar, Staged, lift

# pandas has its own answers for `//` and `%` by zero, so those are not here.
_ARITHMETIC = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "pow": np.power}
_COMPARISONS = {
    "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal, "eq": np.equal, "ne": np.not_equal
}  # fmt: skip
_LOGICAL = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
_OTHERS = {"floordiv": np.floor_divide, "mod": np.remainder, "matmul": np.matmul}
_UNARY = {"neg": np.negative, "pos": np.positive, "abs": np.absolute}
# pandas hands these ufuncs to its operators.
_OPERATORS = {ufunc: name for name, ufunc in (_ARITHMETIC | _COMPARISONS | _LOGICAL | _OTHERS | _UNARY).items()}

# They call the method of that name.
_REDUCTIONS = {
    np.sum: "sum", np.mean: "mean", np.max: "max", np.amax: "max", np.min: "min", np.amin: "min", np.var: "var",
    np.std: "std",
}  # fmt: skip
# They drop the labels before they do anything else.
_CONVERTERS = {
    np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.column_stack, np.concatenate, np.diff, np.dot,
    np.full_like, np.hstack, np.interp, np.linalg.norm, np.ones_like, np.outer, np.polyval, np.stack, np.vstack,
    np.where, np.zeros_like,
}  # fmt: skip
_DENSITIES = {"pdf", "logpdf", "pmf", "logpmf", "cdf", "logcdf", "sf", "logsf"}

_MEASURES: dict[str, Callable[..., Value]] = {"shape": tuple, "size": math.prod, "ndim": len}
_INDEXERS = {"iloc", "iat", "loc", "at"}
_PROPERTIES = {"index", "name", "columns", "dtypes", "empty", "hasnans", "T"}  # Python may read these of a copy.
_WRITERS = {"update", "pop", "insert", "isetitem"}
_EFFECTS = re.compile(r"to_(?!numpy|list|frame|dict)|boxplot|hist|info|plot|sample")
_TABLES = ("DataFrame", "Series")
take = labelled.take


def _refuse(what: str) -> NoReturn:
    raise Unsupported(f"{what} is not compiled")


def _is(value: Value, kind: type) -> TypeGuard[MutableObject]:
    return isinstance(value, MutableObject) and value.kind is kind


def as_array(held: MutableObject) -> Staged:
    """`np.asarray(held)`."""
    if held.kind is Series:
        return cast(Staged, resolve(held.load()["values"]))
    if held.kind is not DataFrame:
        _refuse("this use of an indexer")
    matrix, is_copy = labelled.matrix_of(held)
    return cast(Staged, interop.library(np.copy, matrix)) if is_copy else matrix


def attribute(held: MutableObject, name: str) -> Value:
    cls = class_of(held) or object
    if held.kind is not Indexer:
        if name in _MEASURES:
            shape = as_array(held).shape if held.kind is Series else labelled.shape_of(held)
            return interop.run(_MEASURES[name], shape)
        if name == "values":
            return as_array(held)
        if name in _INDEXERS:
            return labelled.indexer(held, name)
        if name in _PROPERTIES and hasattr(cls, name):
            reason = f"it reads the {name} of a {cls.__name__}"
            return scripts.execute(Script.pure("getattr({}, {})", held, name), reason)
    if held.kind is Series and name == "dtype":
        return as_array(held).dtype
    if type(getattr(cls, name, None)) is type(attribute):
        return Method(held, name)
    if not hasattr(cls, name) and not name.startswith("_"):
        if held.kind is DataFrame and labelled.has_attribute(held, name):
            return labelled.select(held, name)
        if held.kind is Series and (position := labelled.position_of(held, name, as_attribute=True)) is not None:
            return operators.get_item(as_array(held), position)
    session().hints.learn(escapes(held), f"the attribute {name} of a {cls.__name__} is not compiled")
    _refuse(f"the attribute {name} of a {cls.__name__}")


def describe(cls: type) -> str | None:
    return f"a {cls.__name__} (its .to_numpy() would compile)" if hasattr(cls, "to_numpy") else None


def only_reads(method: Method, kwargs: Keywords) -> bool:
    is_public = not method.name.startswith("_") or method.name in ("__getitem__", "__contains__")
    is_table = class_name(method.receiver) in _TABLES or is_stand_in(method.receiver)
    return is_public and is_table and "inplace" not in kwargs and method.name not in _WRITERS


def changes(function: Value, kwargs: Keywords) -> Changes | None:
    if isinstance(function, Method):
        return Changes.NOTHING if only_reads(function, kwargs) and not _EFFECTS.match(function.name) else None
    return Changes.NEW_OBJECTS if getattr(function, "__name__", "") in _TABLES else None


def call_method(held: MutableObject, name: str, args: Arguments, kwargs: Keywords) -> Value:
    method = _METHODS[held.kind].get(name)
    if method is None:
        _refuse(f"{class_name(held)}.{name}")
    return with_signature(method, (held, *args), kwargs)(held, *map(resolve, args), **kwargs)


def call_function(function: Any, args: Arguments, kwargs: Keywords) -> Value:
    if not labelled.originals().objects:
        return None
    args, kwargs = tuple(map(resolve, args)), {name: resolve(value) for name, value in kwargs.items()}
    held = [value for value in (*args, *kwargs.values()) if is_stand_in(value)]
    if "out" in kwargs or (isinstance(function, np.ufunc) and len(args) > function.nin):
        session().hints.learn(escapes(*held), "a result is written into an argument")
    elif function in _CONVERTERS or _is_density(function):
        arrays, keywords = tuple(map(as_arrays, args)), {k: as_arrays(v) for k, v in kwargs.items()}
        if any(new is not old for new, old in zip((*arrays, *keywords.values()), (*args, *kwargs.values()))):
            return call_library(function, arrays, keywords)
    elif held and isinstance(function, np.ufunc) and not kwargs:
        return _ufunc(function, args)
    elif function is np.clip and len(args) == 3 and _is(args[0], Series) and not kwargs:
        return _clip(args[0], args[1], args[2])
    elif function in _REDUCTIONS and len(args) == 1 and _is(args[0], Series):
        defaults = {"ddof": 0} if function in (np.var, np.std) else {}
        return call_method(args[0], _REDUCTIONS[function], (), defaults | kwargs)
    if held:
        _refuse(f"{call_effects.full_name(function)} of a {held[0].kind.__name__}")
    return None


def _is_density(function: Any) -> bool:
    module = type(getattr(function, "__self__", None)).__module__
    return module.startswith("scipy.stats._") and "distn" in module and function.__name__ in _DENSITIES


def _ufunc(ufunc: np.ufunc, args: Arguments) -> Value:
    if (name := _OPERATORS.get(ufunc)) is not None and len(args) == ufunc.nin:
        return binary(name, *args) if ufunc.nin == 2 else _unary(name, *args)
    if ufunc.nout != 1 or ufunc.signature:
        _refuse(f"{ufunc.__name__} of a Series")
    return _elementwise(lambda *arrays: call_library(ufunc, arrays, {}), args)


def _elementwise(compute: Callable[..., Value], operands: Sequence[Value]) -> MutableObject:
    """Each operand is a number, or a Series or a vector with just the same length, since pandas does not broadcast."""
    series = [operand for operand in operands if _is(operand, Series)]
    arrays = [as_array(operand) if _is(operand, Series) else operand for operand in operands]
    if not series or not all(is_number(array) or Series.fits(array) for array in arrays):
        _refuse("arithmetic of a DataFrame, or of a Series with anything but numbers and vectors,")
    for other in series[1:]:
        labelled.require_aligned(series[0], other)
    length = as_array(series[0]).type.shape[0]
    if not all(hooks.are_equal(length, array.type.shape[0]) for array in arrays if isinstance(array, Array)):
        _refuse("arithmetic of a Series with an array that may have another length")
    result = cast(Staged, compute(*arrays))
    if result.dtype not in labelled.DTYPES:
        _refuse(f"a Series of {result.dtype}")
    return labelled.new_series(result, series)


def binary(name: str, left: Value, right: Value) -> Value:
    if name == "matmul":
        return _product(left, right)

    def compute(*arrays: Value) -> Value:
        are_flags = all(lift(array).dtype.kind == "b" for array in arrays)
        if name in _ARITHMETIC and not are_flags:
            arrays = tuple(map(_as_python_number, arrays))
        elif name not in _COMPARISONS and not (name in _LOGICAL and are_flags):
            _refuse(f"the operator {name} of a Series of {lift(arrays[0]).dtype}")
        return interop.library(operators.special(name), *arrays)

    return _elementwise(compute, (left, right))


def _as_python_number(operand: Value) -> Value:
    """In arithmetic, pandas makes a NumPy scalar a Python number, which does not widen the Series."""
    if not is_number(operand) or (kind := lift(operand).dtype.kind) not in "iuf":
        return operand
    if is_static(operand):
        return (float if kind == "f" else int)(cast(float, operand))
    return Scalar(convert(operand, np.dtype(float if kind == "f" else int)).atom, weak=True)


def _unary(name: str, series: Value) -> Value:
    def compute(values: Staged) -> Value:
        if (values.dtype.kind == "b") != (name == "invert"):
            _refuse(f"the operator {name} of a Series of {values.dtype}")
        return interop.library(operators.special(name), values)

    return _elementwise(compute, [series])


def _update(name: str, series: MutableObject, operand: Value) -> Value:
    """Since pandas 3 the Series gets new values, and arrays that were taken from it keep the old ones."""
    if int(sys.modules["pandas"].__version__.partition(".")[0]) < 3:
        _refuse("an update of a Series in place")
    series.overwrite(contents(binary(name, series, operand)))
    return series


def _product(left: Value, right: Value) -> Value:
    """The products in which no labels meet, but those of two aligned Series."""
    if _is(left, Series) and _is(right, Series):
        labelled.require_aligned(left, right)
    elif not isinstance(left, Array) and not isinstance(right, Array):
        _refuse("a product that aligns labels")
    arrays: tuple[Any, Any] = as_arrays(left), as_arrays(right)
    if _is(left, DataFrame) and arrays[1].ndim == 1:
        return labelled.new_series(interop.library(np.matmul, *arrays), [left])
    if _is(left, DataFrame) or _is(right, DataFrame) or not all(array.ndim in (1, 2) for array in arrays):
        _refuse("a product whose result is labelled by columns")
    return interop.library(np.matmul, *arrays)


def _count(x: Any) -> Any:
    return np.sum(x == x)


def _sum(x: Any) -> Any:
    return np.sum(np.where(x == x, x, 0) if x.dtype.kind == "f" else x)


def _mean(x: Any) -> Any:
    x = x if x.dtype.kind == "f" else x.astype(float)
    return _sum(x) / _count(x).astype(x.dtype)


def _extreme(reduce: Any, worst: float, x: Any) -> Any:
    if x.dtype.kind != "f":
        return reduce(x)
    return np.where(_count(x) > 0, reduce(np.where(x == x, x, worst)), np.nan)[()]


def _variance(x: Any, ddof: Any) -> Any:
    wide, count = x.astype(float), _count(x)
    variance = np.sum(np.where(x == x, wide - _mean(wide), 0) ** 2) / (count - ddof)
    return np.where(count > ddof, variance, np.nan).astype(x.dtype if x.dtype.kind == "f" else float)[()]


def _reduction(compute: Callable[..., Any]) -> Callable[..., Value]:
    return lambda series: interop.run(compute, as_array(series))


def _spread(finish: Callable[[Any], Any]) -> Callable[..., Value]:
    return lambda series, *, ddof=1: interop.run(lambda: finish(_variance(as_array(series), interop.constant(ddof))))


def _to_numpy(held: MutableObject, dtype: Value = None) -> Value:
    if interop.constant(dtype) not in (None, float, np.float64):
        _refuse("to_numpy with this dtype")
    return interop.library(np.asarray, as_array(held), dtype)


def _as_floats(series: MutableObject, dtype: Value) -> Value:
    if interop.constant(dtype) not in (float, np.float64, "float64"):
        _refuse("astype with this dtype")
    return _elementwise(lambda values: interop.library(np.array, values, float), [series])


def _clip(series: MutableObject, lower: Value = None, upper: Value = None) -> Value:
    """pandas ignores a bound that is NaN, and swaps bounds that are in the wrong order."""
    low, high = interop.constant((-np.inf if lower is None else lower, np.inf if upper is None else upper))
    if as_array(series).dtype != np.float64 or not (all(map(is_number, (low, high))) and low <= high):
        _refuse("clip of anything but float64 between constants")
    return _elementwise(lambda values: interop.library(np.clip, values, low, high), [series])


def _to_list(series: MutableObject) -> Value:
    return attributes.call_method(as_array(series), "tolist", (), {})


def _at_label(series: MutableObject, label: Value) -> Value:
    if (type(label) is str or type(label) is int) and (position := labelled.position_of(series, label)) is not None:
        return operators.get_item(as_array(series), position)
    if not isinstance(label, Scalar) or label.dtype.kind != "i" or not labelled.is_counted(series):
        _refuse("this way of indexing a Series")
    values = as_array(series)
    return interop.run(lambda: values[check(label, (label >= 0) & (label < values.shape[0]), KeyError, "{}", label)])


def _index(indexer: MutableObject, index: Value) -> Value:
    owner, name = cast(MutableObject, resolve(indexer.load()["owner"])), indexer.subtype and indexer.subtype.option
    if owner.kind is Series and name in ("loc", "at"):
        return _at_label(owner, index)
    if owner.kind is not Series or not is_number(index) or lift(index).dtype.kind != "i":
        _refuse(f"this use of {name}")
    return interop.library(operators.special("getitem"), as_array(owner), index)


Methods = dict[str, Callable[..., Value]]
_COMMON: Methods = {
    "__len__": lambda held: cast(Arguments, attribute(held, "shape"))[0],
    "to_numpy": _to_numpy,
    "dot": _product,
}
_OF_SERIES: Methods = {
    **{f"__{name}__": functools.partial(_unary, name) for name in (*_UNARY, "invert")},
    **{f"__i{name}__": functools.partial(_update, name) for name in _ARITHMETIC},
    "astype": _as_floats,
    "clip": _clip,
    "abs": functools.partial(_unary, "abs"),
    "copy": lambda series: labelled.new_series(interop.library(np.copy, as_array(series)), [series]),
    "__iter__": lambda series: calls.call(iter, (_to_list(series),)),
    "__getitem__": _at_label,
    "tolist": _to_list,
    "count": _reduction(_count),
    "sum": _reduction(_sum),
    "mean": _reduction(_mean),
    "max": _reduction(functools.partial(_extreme, np.max, -np.inf)),
    "min": _reduction(functools.partial(_extreme, np.min, np.inf)),
    "var": _spread(lambda variance: variance),
    "std": _spread(np.sqrt),
}
_OF_FRAMES: Methods = {
    "__getitem__": lambda frame, keys: labelled.select(frame, interop.constant(keys)),
    "__iter__": lambda frame: calls.call(iter, (labelled.labels_of(frame),)),
}
_METHODS: dict[type, Methods] = {
    Series: _COMMON | _OF_SERIES,
    DataFrame: _COMMON | _OF_FRAMES,
    Indexer: {"__getitem__": _index},
}
