"""`vmap` on Dask arrays: a lazy task for each chunk of the batch. This loads only once the user has imported Dask."""

from __future__ import annotations

import copy
import dataclasses
import functools
import math
import operator
import pickle
import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import cloudpickle
import dask.array as da
import numpy as np

from plaingrad.api import pickling
from plaingrad.api.axes import AxisTree, Entries, axes_of_arguments, by_key
from plaingrad.api.dispatch import Dispatcher
from plaingrad.api.inspection import infer
from plaingrad.api.transformed import Transformed
from plaingrad.frontend.driver import Request, Unstageable, compiling
from plaingrad.frontend.syntax.source import is_library
from plaingrad.ir import ArrayType
from plaingrad.primitives.shapes import with_entry

BATCH = "batch"  # The name of the batch axis, for `blockwise`.

Leaf = tuple[Any, int | None]  # A number or an array, and its batch axis.
_LEAVES = (da.Array, np.ndarray, np.number, np.bool_, int, float, complex, ArrayType)


def _with_leaves(value: Any, axes: AxisTree, replace: Callable[[Any, int | None], Any]) -> Any:
    """A copy of a container, with `replace(leaf, axis)` for each leaf. Staging is what refuses axes that do not fit."""
    if isinstance(value, _LEAVES):
        return replace(value, None if isinstance(axes, Entries) else axes)
    own = dict(zip(axes.keys, axes.axes)) if isinstance(axes, Entries) else None

    def rebuilt(entries: Iterable[tuple[Hashable, Any]]) -> dict[Any, Any]:
        return {key: _with_leaves(item, axes if own is None else own.get(key), replace) for key, item in entries}

    if isinstance(value, tuple):
        return tuple.__new__(type(value), rebuilt(enumerate(value)).values())
    if isinstance(value, list | dict):
        container = copy.copy(value)
        for key, item in rebuilt(value.items() if isinstance(value, dict) else enumerate(value)).items():
            container[key] = item
        return container
    if callable(value) and not dataclasses.is_dataclass(type(value)):
        return value
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
    else:
        names = [] if axes is None or is_library(value) else list(getattr(value, "__dict__", ()))
    duplicate = copy.copy(value) if names else value
    for name, item in rebuilt((name, getattr(value, name)) for name in names).items():
        object.__setattr__(duplicate, name, item)
    return duplicate


def _leaves(value: Any, axes: AxisTree) -> list[Leaf]:
    found: list[Leaf] = []
    _with_leaves(value, axes, lambda *leaf: found.append(leaf))
    return found


def maps_dask_array(in_axes: AxisTree, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    if not kwargs and all(type(arg) in (np.ndarray, float, int) for arg in args):
        return False
    values = by_key(args, kwargs)
    mapped = [(values[key], axes) for key, axes in axes_of_arguments(in_axes, len(args), kwargs).items()]
    found = (leaf for value, axes in mapped if axes is not None for leaf in _leaves(value, axes))
    return any(isinstance(leaf, da.Array) and axis is not None for leaf, axis in found)


@dataclasses.dataclass(frozen=True)
class Job:
    """A call without its numbers and arrays, so that a worker that gets it again with others has it compiled."""

    function: Transformed
    arguments: dict[Hashable, Any]  # By position or by name.
    axes: Entries

    def filled(self, leaves: Iterable[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        remaining = iter(leaves)
        values = _with_leaves(self.arguments, self.axes, lambda *_: next(remaining))
        keywords = {key: value for key, value in values.items() if isinstance(key, str)}
        return tuple(value for key, value in values.items() if key not in keywords), keywords

    def result_types(self, leaves: Sequence[Leaf]) -> Any:
        """The result, with a type for each leaf. If staging cannot tell them, the first item is computed."""
        out_axes = self.function.options["out_axes"]
        args, kwargs = self.filled(_type_of(leaf) if isinstance(leaf, da.Array) else leaf for leaf, _ in leaves)
        with suppress(TypeError):  # If the program is at fault, the call below says so.
            types = infer(self.function, *args, **kwargs)
            if not any(None in _item_shape(type, axis) for type, axis in _leaves(types, out_axes)):
                return types
        args, kwargs = self.filled(da.compute(*(_first(leaf, axis) for leaf, axis in leaves)))
        return _with_leaves(self.function(*args, **kwargs), out_axes, lambda leaf, _: _type_of(np.asarray(leaf)))


def _type_of(array: Any) -> ArrayType:
    return ArrayType([None if math.isnan(size) else size for size in array.shape], array.dtype)


def _item_shape(array: Any, axis: int | None) -> tuple[Any, ...]:
    return tuple(size for n, size in enumerate(array.shape) if axis is None or n != axis % array.ndim)


def _first(leaf: Any, axis: int | None) -> Any:
    if axis is None:
        return leaf
    before = (slice(None),) * (axis % leaf.ndim)
    if isinstance(leaf, da.Array) and math.isnan(leaf.shape[axis]):
        leaf = leaf.copy().compute_chunk_sizes()
    return leaf[(*before, slice(1))]


def map_lazily(function: Transformed, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    axes = axes_of_arguments(function.options["in_axes"], len(args), kwargs)
    entries, arguments = Entries(tuple(axes), tuple(axes.values())), by_key(args, kwargs)
    leaves = _leaves(arguments, entries)
    job = Job(function, _with_leaves(arguments, entries, lambda *_: 0), entries)
    types, out_axes = job.result_types(leaves), function.options["out_axes"]

    operands: list[Any] = []
    for number, (leaf, axis) in enumerate(leaves):
        is_array = isinstance(leaf, da.Array | np.ndarray)
        array = da.from_array(leaf, chunks=-1) if isinstance(leaf, np.ndarray) else leaf
        operands += [array, _index(number, leaf.ndim, axis) if is_array else None]
    is_even = len({size for leaf, axis in leaves if _is_chunked(leaf, axis) for size in leaf.chunks[axis]}) == 1
    expected = [(_item_shape(type, axis), type.dtype) for type, axis in _leaves(types, out_axes)]
    task = functools.partial(_run_chunk, cloudpickle.dumps((pickling.sources_of(job), job)), is_even, expected)
    results = da.blockwise(task, (BATCH,), *operands, concatenate=True, meta=np.empty(0, object), token="vmap")
    numbers = iter(range(len(expected)))
    return _with_leaves(types, out_axes, lambda type, axis: _output(results, next(numbers), type, axis))


def _is_chunked(leaf: Any, axis: int | None) -> bool:
    return isinstance(leaf, da.Array) and axis is not None


def _index(number: int, ndim: int, axis: int | None) -> tuple[str, ...]:
    """Names for the axes of an array. Only the batch has one in common with others."""
    return tuple(BATCH if axis is not None and n == axis % ndim else f"{number}.{n}" for n in range(ndim))


def _output(results: da.Array, number: int, type: ArrayType, axis: int | None) -> Any:
    """One of the results, of which each chunk of `results` is a tuple."""
    meta = np.empty((0,) * type.ndim, type.dtype)
    if axis is None:
        return da.from_delayed(results.to_delayed(optimize_graph=False)[0][number], type.shape, meta=meta)
    index = _index(number, type.ndim, axis)
    sizes = {name: size for name, size in zip(index, type.shape) if name != BATCH}
    return da.blockwise(operator.getitem, index, results, (BATCH,), number, None, new_axes=sizes, meta=meta)


class _Runner:
    """A job in the process that runs it."""

    def __init__(self, pickled: bytes) -> None:
        sources, self.job = pickle.loads(pickled)
        pickling.receive(sources)
        self.dispatcher = Dispatcher(is_fixed=True)
        self.axes = [axis for _, axis in _leaves(self.job.arguments, self.job.axes)]

    def __call__(self, leaves: Sequence[Any], is_even: bool) -> list[Leaf]:
        function, leaves = self.job.function, list(map(_read_only, leaves))
        if not is_even and not self.dispatcher.specialisations:
            # A size that has been seen to change is compiled as a runtime value, which suits every chunk.
            with compiling(), suppress(Unstageable):
                for count in (2, 3):
                    resized = (_read_only(_resized(leaf, axis, count)) for leaf, axis in zip(leaves, self.axes))
                    self.dispatcher.stage(Request(function, *self.job.filled(resized)))
        return _leaves(self.dispatcher.call(function, *self.job.filled(leaves)), function.options["out_axes"])


def _resized(leaf: Any, axis: int | None, count: int) -> Any:
    return leaf if axis is None else np.empty(with_entry(_item_shape(leaf, axis), axis % leaf.ndim, count), leaf.dtype)


def _read_only(leaf: Any) -> Any:
    """Other tasks may hold the same array. All chunks get one layout, so that one compiled form serves them."""
    if not isinstance(leaf, np.ndarray):
        return leaf
    view = np.asanyarray(leaf, order="C").view()
    view.flags.writeable = False
    return view


_loading = threading.Lock()
_runner_for = functools.lru_cache(maxsize=32)(_Runner)


def _no_items(item_type: tuple[tuple[int, ...], Any], axis: int) -> Any:
    shape, dtype = item_type
    return np.empty(with_entry(shape, axis % (len(shape) + 1), 0), dtype)


def _run_chunk(pickled: bytes, is_even: bool, expected: Sequence[Any], *leaves: Any) -> tuple[Any, ...]:
    with _loading:
        runner = _runner_for(pickled)
    results = [(np.asarray(leaf), axis) for leaf, axis in runner(leaves, is_even)]
    if any(axis is not None and not array.shape[axis] for array, axis in results):
        # With no items, nothing tells the sizes that depend on them.
        pairs = zip(results, expected)
        return tuple(array if axis is None else _no_items(item_type, axis) for (array, axis), item_type in pairs)
    found = [(_item_shape(array, axis), array.dtype) for array, axis in results]
    if found != expected:
        raise ValueError(f"the items of a chunk have results of the types {found}, and the first item has {expected}")
    return tuple(array for array, _ in results)
