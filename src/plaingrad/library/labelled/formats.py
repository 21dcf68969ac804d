"""Takes an object of pandas or xarray apart into labels and arrays of numbers, and puts it together again."""

from __future__ import annotations

import copy
import functools
import sys
from collections.abc import Callable, Collection, Hashable
from typing import Any

import numpy as np

from plaingrad.ir import DTYPES

Variables = dict[Hashable, Any]
Keys = Collection[Hashable]
MOST_COLUMNS = 16  # A wider frame of one dtype is one matrix.


def is_numbers(array: Any) -> bool:
    return type(array) is np.ndarray and array.dtype in DTYPES


class Format:
    """That of an object with no numbers, such as a timestamp."""

    is_pandas = False
    is_table = False  # Whether the library aligns its numbers by their labels.
    has_columns = False

    @property
    def copies_on_write(self) -> bool:
        """Whether a write to one never shows in another object of the library's, as since pandas 3."""
        return self.is_pandas and self.is_table and int(sys.modules["pandas"].__version__.partition(".")[0]) >= 3

    def variables(self, x: Any, like: Keys | None = None) -> Variables:
        """Its arrays, of any dtype, divided as those of an object with the keys `like`."""
        return {}

    def parts(self, x: Any) -> Variables:
        """Those that compiled code holds. The others count as labels."""
        return {key: array for key, array in self.variables(x).items() if is_numbers(array)}

    def dims(self, x: Any, key: Hashable) -> tuple[Hashable, ...]:
        return (0,)

    def axes(self, x: Any) -> list[Any]:
        """The labels by which the library aligns it."""
        return [x]

    def metadata(self, x: Any) -> list[Any]:
        return []

    def build(self, x: Any, parts: Variables) -> Any:
        """An object with a copy of the labels of `x`, over these arrays."""
        return copy.deepcopy(x)


class Plain(Format):
    """An array or a number."""

    def variables(self, x: Any, like: Keys | None = None) -> Variables:
        return {None: np.asarray(x)}

    def dims(self, x: Any, key: Hashable) -> tuple[Hashable, ...]:
        return tuple(range(np.ndim(x)))

    def axes(self, x: Any) -> list[Any]:
        return [np.shape(x)]

    def build(self, x: Any, parts: Variables) -> Any:
        return copy.copy(x) if not parts else parts[None] if isinstance(x, np.ndarray) else type(x)(parts[None])


class Index(Format):
    """Its numbers are labels too."""

    is_pandas = True

    def variables(self, x: Any, like: Keys | None = None) -> Variables:
        return {None: x.to_numpy()} if isinstance(x.dtype, np.dtype) and x.dtype in DTYPES else {}

    def build(self, x: Any, parts: Variables) -> Any:
        is_same = not parts or np.array_equal(x, parts[None])
        return x.copy() if is_same else sys.modules["pandas"].Index(parts[None], name=x.name)


class Series(Format):
    is_pandas = is_table = True

    def variables(self, x: Any, like: Keys | None = None) -> Variables:
        return {None: x.to_numpy() if isinstance(x.dtype, np.dtype) else x.array}

    def axes(self, x: Any) -> list[Any]:
        return [x.index]

    def metadata(self, x: Any) -> list[Any]:
        return [(x.name, x.attrs, x.flags.allows_duplicate_labels)]

    def build(self, x: Any, parts: Variables) -> Any:
        if not parts:
            return x.copy()
        return type(x)(parts[None], index=x.index.copy(), name=x.name, copy=False).__finalize__(x)


class DataFrame(Format):
    """The key of a column is its position, and that of the whole matrix is None."""

    is_pandas = is_table = has_columns = True

    def variables(self, x: Any, like: Keys | None = None) -> Variables:
        columns = list(x._iter_column_arrays())  # The public ways make a Series of each, which costs far more.
        is_wide = len(columns) > MOST_COLUMNS and len({c.dtype for c in columns}) == 1 and is_numbers(columns[0])
        return {None: x.to_numpy()} if (is_wide if like is None else None in like) else dict(enumerate(columns))

    def dims(self, x: Any, key: Hashable) -> tuple[Hashable, ...]:
        return (0, 1) if key is None else (0,)

    def axes(self, x: Any) -> list[Any]:
        return [x.index, x.columns]

    def metadata(self, x: Any) -> list[Any]:
        return [(x.attrs, x.flags.allows_duplicate_labels)]

    def build(self, x: Any, parts: Variables) -> Any:
        index, series = x.index.copy(), sys.modules["pandas"].Series
        if (data := parts.get(None)) is None:
            columns = {n: parts[n] if n in parts else column.copy() for n, column in self.variables(x, ()).items()}
            data = {n: series(c, index, object) if c.dtype == object else c for n, c in columns.items()}
        frame = type(x)(data, index=index, copy=False)
        frame.columns = x.columns.copy()
        return frame.__finalize__(x)


class Dataset(Format):
    is_table = has_columns = True

    def _members(self, x: Any) -> Variables:
        return {name: x.variables[name] for name in x.data_vars}

    def variables(self, x: Any, like: Keys | None = None) -> Variables:
        if any(member.chunks is not None for member in self._members(x).values()):
            raise TypeError("its arrays are computed lazily")
        return {key: member.data for key, member in self._members(x).items()}

    def dims(self, x: Any, key: Hashable) -> tuple[Hashable, ...]:
        return tuple(self._members(x)[key].dims)

    def axes(self, x: Any) -> list[Any]:
        shapes = [(key, member.dims, member.shape) for key, member in self._members(x).items()]
        indexes = {name: index.to_pandas_index() for name, index in x.xindexes.items()}
        return [shapes, *(indexes[name] for name in sorted(indexes, key=str))]

    def metadata(self, x: Any) -> list[Any]:
        coords, indexed = x.coords.variables, x.xindexes
        notes = [(key, v.dims, v.dtype, v.attrs, v.encoding) for key, v in coords.items()]
        own = [(member.attrs, member.encoding) for member in (x, *self._members(x).values())]
        return [(getattr(x, "_name", None), notes, own), *(v.data for key, v in coords.items() if key not in indexed)]

    def build(self, x: Any, parts: Variables) -> Any:
        return x.copy(data={key: parts[key] if key in parts else v.data.copy() for key, v in self._members(x).items()})


class DataArray(Dataset):
    has_columns = False

    def _members(self, x: Any) -> Variables:
        return {None: x.variable}

    def build(self, x: Any, parts: Variables) -> Any:
        return x.copy(data=parts.get(None))


OTHER, PLAIN, INDEX, SERIES, FRAME, ARRAY = Format(), Plain(), Index(), Series(), DataFrame(), DataArray()
_FORMATS = {"pandas.Index": INDEX, "pandas.Series": SERIES, "pandas.DataFrame": FRAME}
_FORMATS |= {"xarray.DataArray": ARRAY, "xarray.Dataset": Dataset()}


def _format_of(cls: Any) -> Format:
    if issubclass(cls, np.ndarray | np.generic | int | float | complex):
        return PLAIN
    names = (f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in cls.__mro__)
    return next(filter(None, map(_FORMATS.get, names)), OTHER)


format_of: Callable[[Any], Format] = functools.lru_cache(maxsize=256)(_format_of)
