"""The calling convention of the wrappers that f2py makes for BLAS and LAPACK, which their docstrings declare.

A wrapper converts each array to its own dtype, takes a vector for a column, and gives arrays in Fortran's order. It
writes a result over an argument if `overwrite_` permits that, or has no such option, and the argument needed no copy.
"""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from plaingrad.library.numpy.lib import memory
from plaingrad.library.support import memory_order
from plaingrad.library.support.operands import filled, strong
from plaingrad.library.support.replicas import substitutes, traced
from plaingrad.library.support.results import weak
from plaingrad.primitives import views
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import reshape
from plaingrad.staging import hooks
from plaingrad.staging.axis_order import AxisOrder
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.places import Cell
from plaingrad.staging.staged import Array, ArrayLike, Int, Staged, size_of

_ENTRY = re.compile(r"^(\w+) : (?:input )?(?:rank-(\d) array\('(\w)'\)(?:.* and (\w+) storage)?|(\w+))", re.MULTILINE)
_NUMBERS = {"int": "q", "float": "d", "complex": "D"}


class Entry(NamedTuple):
    """A parameter or a result."""

    rank: int
    dtype: np.dtype[Any]
    storage: str  # The parameter over which a result may be written.


@dataclass(frozen=True)
class Declaration:
    parameters: list[str]
    required: int
    inputs: dict[str, Entry]
    results: dict[str, Entry]


@functools.cache
def declaration_of(routine: Any) -> Declaration:
    def entries(text: str) -> dict[str, Entry]:
        found = _ENTRY.findall(text)
        return {
            name: Entry(int(rank or 0), np.dtype(np.dtype(code or _NUMBERS.get(number, "O")).str), storage)
            for name, rank, code, storage, number in found
        }

    inputs, _, results = routine.__doc__.partition("\nReturns\n")
    required, _, optional = inputs.partition("(")[2].partition(")")[0].partition("[")
    names = re.findall(r"\w+", required)
    return Declaration(names + re.findall(r"\w+", optional), len(names), entries(inputs), entries(results))


# From the routine, the model and the arguments, the results in order.
Evaluator = Callable[[Any, Callable[..., Any], dict[str, Any]], Sequence[Staged]]


def wraps(module: Any, names: Iterable[str], evaluate: Evaluator, model: Callable[..., Any]) -> None:
    """Compile the routines of these names, in each precision. The model's keywords are the options that compile."""
    for routine in filter(None, (getattr(module, prefix + name, None) for name in names for prefix in "sdcz")):
        substitutes(routine)(traced(functools.partial(_call, routine, evaluate, model)))


def _call(routine: Any, evaluate: Evaluator, model: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    declared = declaration_of(routine)
    given = dict(zip(declared.parameters, args)) | kwargs
    is_whole = {*declared.parameters[: declared.required]} <= given.keys() <= {*declared.parameters}
    if not is_whole or len(given) < len(args) + len(kwargs):
        raise Unsupported("these arguments are not compiled")
    given = {name: value for name, value in given.items() if value is not None}
    options = {name: value for name, value in given.items() if not name.startswith("overwrite_")}
    options = {name: _converted(value, declared.inputs[name]) for name, value in options.items()}
    try:
        inspect.signature(model).bind(**options)
    except TypeError as error:
        raise Unsupported(f"these arguments are not compiled: {error}") from None
    results = dict(zip(declared.results, evaluate(routine, model, options), strict=True))
    stored = {entry.storage or name: name for name, entry in declared.results.items() if entry.rank}
    for name, entry in declared.results.items():
        if np.ndim(source := given.get(entry.storage or name, 0)) and entry.rank:
            results[name] = reshape(results[name], strong(source).shape)
        results[name] = _in_fortran_order(results[name]) if entry.rank else weak(convert(results[name], entry.dtype))
    for name, array in given.items():
        flag = f"overwrite_{name}"
        is_permitted = given.get(flag) if flag in declared.parameters else name in stored
        if is_permitted and _needs_no_copy(array, declared.inputs[name]):
            if name not in stored:
                raise Unsupported(f"{flag}= is not compiled")
            views.assign(array, results[stored[name]])
            results[stored[name]] = array
    return tuple(results.values()) if len(results) > 1 else next(iter(results.values()))


def _converted(value: Any, entry: Entry) -> Any:
    if entry.dtype.kind == "O" or (entry.dtype.kind == "i" and not entry.rank):
        return value
    x = filled(value) if entry.rank else strong(value)
    x = x[:, 0] if x.type.shape[1:] == (1,) and entry.rank == 1 else x
    if x.ndim > entry.rank or (x.dtype.kind == "c" != entry.dtype.kind):
        raise Unsupported("an argument has more axes than the routine takes, or loses its imaginary part")
    return reshape(convert(x, entry.dtype), (*x.shape, *[1] * (entry.rank - x.ndim)))


def _in_fortran_order(x: Staged) -> Array:
    return Array(Cell(x.atom, order=AxisOrder.canonical(range(x.ndim)[::-1], x.type.shape)))


def _needs_no_copy(array: object, entry: Entry) -> bool:
    if not isinstance(array, Array) or array.dtype != entry.dtype or not memory_order.is_contiguous(array, "F"):
        return False
    if not (memory.is_aligned(array) and views.is_writeable(array) and views.in_named_dtype(array) is array):
        raise Unsupported("a routine may write over an array that is read-only or byte-swapped")
    return True


def fitted(x: Staged, *shape: Int | None) -> Staged:
    """`x`, which has these sizes, where they are given. Otherwise the routine itself must object."""
    wanted = [own if size is None else size for own, size in zip(x.shape, shape, strict=True)]
    if not all(hooks.are_equal(size_of(own), size_of(size)) for own, size in zip(x.shape, wanted)):
        raise Unsupported("the shapes of the arguments may not agree")
    return reshape(x, wanted)


def square(a: Staged) -> Staged:
    return fitted(a, None, a.shape[0])


def _lookup(
    original: Any, names: Any, arrays: Sequence[ArrayLike] = (), dtype: Any = None, ilp64: Any = False
) -> object:
    """Only the dtypes decide."""
    return original(names, [np.zeros(1, strong(a).dtype) for a in arrays], dtype, ilp64)


for _original in scipy.linalg.get_blas_funcs, scipy.linalg.get_lapack_funcs:
    implements(_original)(functools.partial(_lookup, _original))


@substitutes(scipy.linalg.lapack._normalize_lapack_dtype)
def _in_lapack_dtype(a: Any, overwrite_a: bool) -> tuple[Any, bool]:
    """The original also asks for the layout, which it does not use."""
    dtype = _lapack_dtype(a.dtype)
    return (a, overwrite_a) if dtype.char == a.dtype.char else (a.astype(dtype), True)


@traced
def _lapack_dtype(dtype: np.dtype[Any]) -> Any:
    return scipy.linalg.blas.find_best_blas_type([np.zeros(1, dtype)])[1]


# It only lets a routine write over a copy that nothing else can see.
implements(scipy.linalg._misc._datacopied)(lambda arr, original: False)
