"""Routes each use of labelled data: to the inspector alone if it reads only labels, else to its declared operation."""

from __future__ import annotations

import functools
import inspect
import re
import sys
from collections.abc import Callable
from pickle import PickleError
from typing import Any, ParamSpec, cast

import numpy as np

from plaingrad.backends.guard_program import Op
from plaingrad.frontend import prelude
from plaingrad.frontend.capture.adapters import as_arrays
from plaingrad.frontend.capture.captures import captured
from plaingrad.frontend.capture.guards import Source
from plaingrad.frontend.interpreter import calls
from plaingrad.frontend.operations import (
    attributes,
    interop,
    method_calls,
    operators,
)
from plaingrad.frontend.operations.library_calls import call_library
from plaingrad.frontend.operations.special_methods import MISSING
from plaingrad.frontend.reflection import purity
from plaingrad.frontend.runtime.sites import Changes
from plaingrad.frontend.state.hints import escapes
from plaingrad.frontend.state.session import resolve, session
from plaingrad.frontend.structures.dynamic_lists import Rows
from plaingrad.frontend.syntax.source import package_of
from plaingrad.frontend.values.callables import Method, StagedCallable
from plaingrad.frontend.values.objects import Arguments, Keywords, Lazy, MutableObject, Value
from plaingrad.frontend.values.queries import class_name, class_of, contents, is_stand_in, items_in
from plaingrad.ir import Const
from plaingrad.library.labelled import (
    accessors,
    composites,
    executor,
    formats,
    inspection,
    methods,
    operands,
    reductions,
)
from plaingrad.library.labelled.accessors import GROUPS, chain_of, start_of
from plaingrad.library.labelled.executor import refuse
from plaingrad.library.labelled.operands import Question, call_of, format_in, inspected, is_data, parts_in, schema_of
from plaingrad.primitives.checks import check
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Array, Scalar, Staged

P = ParamSpec("P")
_TAKEN = {"Series", "DataFrame", "DataArray", "Dataset", "Timestamp", "Timedelta", "Period"}  # And any index.
# What is the same for any numbers.
_OF_LABELS = {*"index columns name shape size ndim dtype dtypes empty dims sizes __len__ keys get_axis_num".split()}
_OF_GROUPS = {"size", "ngroup", "cumcount", "__len__"}
_MAKES_LABELS = re.compile(r"\w*Index|\w+_range|to_(datetime|timedelta|numeric)|Time(stamp|delta)|Period|from_\w+")
_WRITERS = {"update", "pop", "insert", "isetitem", "load", "close", "byteswap"}
_EFFECTS = re.compile(
    r"to_(csv|json|excel|hdf|sql|pickle|parquet|feather|orc|stata|xml|html|latex|markdown|string|clipboard|netcdf|zarr)"
    r"|to_iceberg|tofile|dump|boxplot|hist|info|plot|sample|shuffle|query|eval|(utc)?now|today"
)
_TO_PYTHON = {"__float__": float, "__int__": int, "__bool__": bool}
# pandas hands these ufuncs to its operators.
_OPERATORS: dict[Any, str] = {np.add: "add", np.subtract: "sub", np.multiply: "mul", np.divide: "truediv"}
_OPERATORS |= {np.floor_divide: "floordiv", np.remainder: "mod", np.power: "pow", np.matmul: "matmul"}
# They drop the labels before they do anything else. For others of NumPy's, their source shows what they do.
_VIEWING = {np.asarray, np.asanyarray, np.ascontiguousarray, np.atleast_1d}
_COPYING = """array column_stack concatenate corrcoef cov diff dot empty_like full_like gradient hstack interp median
nanmax nanmean nanmedian nanmin nanpercentile nanprod nanstd nansum nanvar ones_like outer percentile polyfit polyval
quantile stack vstack where zeros_like"""
_CONVERTERS = {*_VIEWING, np.linalg.norm, *(getattr(np, name) for name in _COPYING.split())}
_DENSITIES = {"pdf", "logpdf", "pmf", "logpmf", "cdf", "logcdf", "sf", "logsf"}


def _staging(function: Callable[P, Value]) -> Callable[P, Value]:
    """An error in staging the numbers may not be the library's, so Python is left to find that."""

    @functools.wraps(function)
    def stage(*args: P.args, **kwargs: P.kwargs) -> Value:
        def attempt() -> None:
            try:
                found.append(function(*args, **kwargs))
            except inspection.Raised as raised:
                raise raised.args[0].with_traceback(None) from None
            except (ArithmeticError, AttributeError, LookupError, PickleError, TypeError, ValueError) as error:
                raise Unsupported(f"this use of labelled data is not compiled: {error}") from None

        found: list[Value] = []
        interop.run(attempt)
        return found[0]

    return stage


def take(source: Source, value: Any) -> MutableObject | None:
    is_taken = type(value).__name__ in _TAKEN or formats.format_of(type(value)) is formats.INDEX
    return operands.take(source, value) if is_taken else None


def describe(cls: type) -> str | None:
    return f"a {cls.__name__} (its .to_numpy() would compile)" if hasattr(cls, "to_numpy") else None


@_staging
def as_array(held: MutableObject, may_be_kept: bool = False) -> Value:
    return executor.as_array(held, may_be_kept) if is_data(held) else refuse("this use of an accessor")


def _is_known(value: Value) -> bool:
    """Whether it follows from labels and constants."""
    if is_stand_in(value := resolve(value)):
        return all(map(_is_known, parts_in(chain_of(value)[0])))
    if isinstance(value, Staged):
        return value.atom in inspected().known or isinstance(value.atom, Const)
    return not isinstance(contents(value), Rows | Lazy) and all(map(_is_known, items_in(contents(value))))


def _evaluate(callee: Any, args: Arguments, kwargs: Keywords, is_real: bool = True, is_new: bool = False) -> Value:
    """The inspector makes the call. Unless it `is_real`, the first argument has samples for its numbers."""
    is_measure = callee == "__len__" or (callee is getattr and args[1] in ("shape", "size", "ndim", "name"))
    ignores_rows = is_data(args[0]) if is_measure else callee is hasattr and format_in(args[0]) is formats.FRAME
    question, first = Question(ignores_rows), [box for box in args[:1] if is_stand_in(box)]
    start = [accessors.expression(question, box, is_real) for box in first]
    keywords = {name: question.key(value) for name, value in kwargs.items()}
    return executor.evaluate(question, call_of(callee, (*start, *question.key(args[len(first) :])), keywords), is_new)


def _known_or(declared: Callable[[], Value] | None, callee: Any, args: Arguments, kwargs: Keywords) -> Value:
    """The result of a call that reads only labels, or else of its declared operation."""
    given = (*args, *kwargs.values())
    can_stage = declared is not None and all(schema_of(x).is_numeric for x in given if is_data(x))
    if _is_known(given if can_stage else tuple(filter(is_stand_in, given))[:1]):  # The guards compute the others.
        result = _evaluate(callee, args, kwargs, is_new=declared is not None)
        return refuse(f"{callee}, which is called for its effect,") if result is None else result
    name = f"{class_name(args[0])}.{callee}" if type(callee) is str else f"{callee.__name__} of labelled data"
    return refuse(name) if declared is None else declared()


@_staging
def attribute(held: MutableObject, name: str) -> Value:
    cls, is_table = class_of(held) or object, format_in(held).is_table
    if inspect.isroutine(found := getattr(cls, name, MISSING)) and callable(found):
        return Method(held, name)
    if found is MISSING and not _has_label(held, name):
        return MISSING
    if is_data(held) and name in accessors.PROPERTIES and found is not MISSING:
        return accessors.extended(held, getattr, (name,), {})
    if start_of(held) in GROUPS and found is MISSING:
        return accessors.extended(held, getattr, (name,), {})
    if is_table and (name == "T" or found is MISSING):
        question = Question(ignores_rows=format_in(held) is formats.FRAME and name != "T")
        return executor.rearrange(question, call_of(getattr, (question.data(held), name), {}))
    if is_data(held) and name in ("values", "data") and parts_in(held):
        return executor.as_array(held, may_be_kept=True)
    if is_data(held) and name in _OF_LABELS:
        return _evaluate(getattr, (held, name), {}, is_real=False)
    if not _is_known(held) or name in ("array", "flags", "plot", "style") or name.startswith("_"):
        refuse(f"the attribute {name} of a {cls.__name__}")
    return _evaluate(getattr, (held, name), {})


def _has_label(held: MutableObject, name: str) -> bool:
    """Whether an attribute that the class lacks exists, as a column does. One that the user has set would hide that."""
    guards = captured().guards
    for real, source, _ in [entry for entry in captured().taken.values() if entry[2] is held]:
        guards.require(guards.call(_is_set, source, name, label=f"{source.label}.{name}"), Op.IS, _is_set(real, name))
        if _is_set(real, name):
            refuse(f"the attribute {name} of a {class_name(held)}")
    return bool(_evaluate(hasattr, (held, name), {}, is_real=False))


def _is_set(value: Any, name: str) -> bool:
    return name in getattr(value, "__dict__", ())


def only_reads(method: Method, kwargs: Keywords) -> bool:
    is_public = not method.name.startswith("_") or method.name in ("__getitem__", "__contains__")
    is_table = class_name(method.receiver) in _TAKEN or is_stand_in(method.receiver)
    return is_public and is_table and "inplace" not in kwargs and method.name not in _WRITERS


def changes(function: Value, kwargs: Keywords) -> Changes | None:
    if isinstance(function, Method):
        return Changes.NOTHING if only_reads(function, kwargs) and not _EFFECTS.match(function.name) else None
    return Changes.NEW_OBJECTS if getattr(function, "__name__", "") in _TAKEN else None


def call_method(held: MutableObject, name: str, args: Arguments, kwargs: Keywords) -> Value:
    """Here are the methods that call back into the program, or that give Python's own numbers and containers."""
    args, kwargs, form = tuple(map(resolve, args)), {key: resolve(x) for key, x in kwargs.items()}, format_in(held)
    kwargs = {
        key: x for key, x in kwargs.items() if x is not None or key not in ("out", "dtype")
    }  # NumPy passes those.
    if form is formats.SERIES and name in composites.METHODS and parts_in(held) and not _is_known(held):
        return prelude.run(composites.METHODS[name], held, *args, **kwargs)
    if name == "assign" and form is formats.FRAME and kwargs and not args:
        for key, value in kwargs.items():  # Each function sees the columns before it.
            column = resolve(calls.call(value, (held,))) if isinstance(value, StagedCallable) else value
            held = cast(MutableObject, _call_method(held, name, (), {key: column}))
        return held
    if form in (formats.SERIES, formats.INDEX) and name in ("__iter__", "tolist", "to_list") and parts_in(held):
        items = method_calls.call_method(parts_in(held)[0], "tolist", args, kwargs)
        return calls.call(iter, (items,)) if name == "__iter__" else items
    if name == "__iter__" and is_data(held) and (form.has_columns or not parts_in(held)):
        return calls.call(iter, (_staging(_evaluate)(list, (held,), {}, is_real=False),))
    if name == "items" and form is formats.FRAME:
        names = interop.constant(calls.call(list, (held,)))
        columns = [operators.get_item(attributes.get(held, "iloc"), (slice(None), n)) for n in range(len(names))]
        return calls.call(zip, (tuple(names), tuple(columns)))
    if form is formats.ARRAY and name in ("item", *_TO_PYTHON) and parts_in(held):
        return calls.call(_TO_PYTHON.get(name, np.ndarray.item), (parts_in(held)[0], *args), kwargs)
    if name == "to_numpy" and is_data(held) and parts_in(held) and not kwargs.keys() - {"dtype", "copy"}:
        dtype, is_copy = interop.constant((*args, kwargs.get("dtype"))[0]), interop.constant(kwargs.get("copy"))
        if dtype in (None, float, np.float64) and not args[1:]:
            return calls.call(np.array if is_copy else np.asarray, (held, dtype))
    return _call_method(held, name, args, kwargs)


@_staging
def _call_method(held: MutableObject, name: str, args: Arguments, kwargs: Keywords) -> Value:
    owner, start = chain_of(held)[0], start_of(held)
    is_table = format_in(owner).is_table
    is_indexed = is_table and start in ("", *accessors.INDEXERS)
    if is_indexed and name in ("__setitem__", "__delitem__", "__setattr__"):
        accessors.write(held, name, *args)
        return None
    if is_table and not start and name in methods.UPDATES:
        return methods.operate(name[3:-2], held, *args, function=operators.special(name[2:-2]), target=held)
    is_write = re.fullmatch(r"__(set|del)\w+|__i(?!nt|nv|nd|ter)\w+", name) or {"inplace", "out"} & kwargs.keys()
    if is_write or name in _WRITERS or _EFFECTS.match(name):
        refuse(f"{class_name(held)}.{name}")
    if (name in GROUPS and not start) or (name == "__getitem__" and start in GROUPS):
        return accessors.extended(held, name, args, kwargs)
    is_search = name == "__contains__" and format_in(held) is not formats.ARRAY and is_table
    if is_search or name in (_OF_GROUPS if start in GROUPS else _OF_LABELS):
        return _evaluate(name, (held, *args), kwargs, is_real=False)
    if name == "__getitem__" and is_indexed and (item := _item(owner, start, args[0])) is not None:
        return item
    if name in methods.MOVES and (is_indexed or start in ("groupby", "resample", "coords")):
        return accessors.move(held, name, args, kwargs)
    declared: Callable[[], Value] | None = None
    if is_table and not start and name in accessors.BY_KEYS:
        declared = functools.partial(accessors.BY_KEYS[name], held, name, args, kwargs)
    elif start in GROUPS and name in (*reductions.STATISTICS, "transform", "agg"):
        declared = functools.partial(accessors.reduce, held, name, args, kwargs)
    elif is_data(held) and name in methods.METHODS:
        declared = functools.partial(methods.METHODS[name], held, *args, **kwargs)
    return _known_or(declared, name, (held, *args), kwargs)


def _item(series: MutableObject, indexer: str, key: Value) -> Value:
    """One item of a Series by an int that may change in a loop: its position, or its label in the default index."""
    if format_in(series) is not formats.SERIES or type(key) is not Scalar or key.dtype.kind != "i":
        return None
    for values in parts_in(series):
        if indexer in ("iloc", "iat"):
            return values[key]
        if _evaluate(_is_counted, (series,), {}, is_real=False):
            return values[check(key, (key >= 0) & (key < values.shape[0]), KeyError, "{}", key)]
    return None


def _is_counted(series: Any) -> bool:
    return bool(series.index.dtype.kind == "i" and series.index.equals(sys.modules["pandas"].RangeIndex(len(series))))


@_staging
def binary(name: str, left: Value, right: Value) -> Value:
    declared = functools.partial(methods.operate, name, left, right)
    return _known_or(declared, operators.special(name), (left, right), {})


def call_function(function: Any, args: Arguments, kwargs: Keywords) -> Value:
    if "pandas" not in sys.modules:
        return None
    package, name = package_of(function), getattr(function, "__name__", "")
    is_theirs = package in ("pandas", "xarray")
    is_theirs = is_theirs and (inspect.ismethod(function) or getattr(sys.modules[package], name, None) is function)
    if not is_theirs and not inspected().labels:
        return None
    args, kwargs = tuple(map(resolve, args)), {key: resolve(value) for key, value in kwargs.items()}
    held = [value for value in (*args, *kwargs.values()) if is_stand_in(value)]
    out, is_ufunc = kwargs.get("out"), isinstance(function, np.ufunc) and purity.is_pure(function)
    if is_ufunc and isinstance(out, Array) and any(map(is_data, args)):
        return _staging(methods.into_array)(function, args, **kwargs)
    if is_stand_in(out) or (is_ufunc and len(args) > function.nin):
        session().hints.learn(escapes(*held), "a result is written into an argument")
    elif is_theirs or (held and is_ufunc and not kwargs):
        return _call(function, name, args, kwargs)
    elif function in _CONVERTERS or _is_density(function):
        may_view = function in _VIEWING or "copy" in kwargs
        arrays = tuple(as_array(x, True) if may_view and is_data(x) else as_arrays(x) for x in args)
        keywords = {key: as_arrays(value) for key, value in kwargs.items()}
        if any(is_stand_in(x) for array in (*arrays, *keywords.values()) for x in (array, *items_in(array))):
            return _staging(_known_or)(None, function, args, kwargs)
        if any(new is not old for new, old in zip((*arrays, *keywords.values()), (*args, *kwargs.values()))):
            return call_library(function, arrays, keywords)
    return None


def _is_density(function: Any) -> bool:
    module = type(getattr(function, "__self__", None)).__module__
    return module.startswith("scipy.stats._") and "distn" in module and function.__name__ in _DENSITIES


@_staging
def _call(function: Any, name: str, args: Arguments, kwargs: Keywords) -> Value:
    """A ufunc, or a class or a function of pandas or xarray."""
    declared: Callable[[], Value] | None = None
    if function in _OPERATORS:
        declared = functools.partial(methods.operate, _OPERATORS[function], *args, function=function)
    elif isinstance(function, np.ufunc) and function.nout == 1 and not function.signature:
        declared = functools.partial(executor.elementwise, function, function, args)
    elif name in methods.CONSTRUCTORS:
        may_view = name in ("DataArray", "Dataset") or "copy" in kwargs or not formats.SERIES.copies_on_write
        if may_view or not _is_known((*args, *kwargs.values())):
            given = methods.arguments(question := Question(), name, function, args, kwargs)
            return executor.rearrange(question, call_of(function, *given))
    elif name == "merge" and args and is_data(args[0]) and format_in(args[0]) is formats.FRAME:
        declared = functools.partial(accessors.merge, args[0], name, args[1:], kwargs)
    elif name in methods.FUNCTIONS and not kwargs:
        declared = functools.partial(methods.FUNCTIONS[name], function, *args)
    elif not _MAKES_LABELS.fullmatch(name):
        refuse(f"{package_of(function)}.{name}")
    return _known_or(declared, function, args, kwargs)
