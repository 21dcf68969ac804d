"""Structured arrays, as structures of arrays.

Each field of one from outside is a strided view, and so sees every write. Those of one that the call makes are separate
arrays, so Python has to make it if it is to leave compiled code.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from plaingrad.frontend.values.objects import SUBSTITUTES, Poison
from plaingrad.library.support.replicas import Replica, assemble, sealed, substitutes
from plaingrad.staging.errors import Unsupported


class Records(Replica, stands_for=np.ndarray):
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    _fields: dict[str, Any]
    _real: Any

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(self.shape[0]))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str) and key in self._fields:
            return self._fields[key]
        if type(key) is bool or not isinstance(key, int | np.integer) or len(self.shape) != 1:
            raise Unsupported("a structured array is compiled for the name of a field, or the number of a row")
        if not -self.shape[0] <= key < self.shape[0]:
            raise IndexError("index is out of bounds")
        return assemble(Row, _whole=self, _place=key)

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, str):
            self[key][...] = value
        elif type(value) is tuple and len(value) == len(self._fields):
            row = self[key]
            for name, item in zip(self._fields, value):
                row[name] = item
        else:
            raise Unsupported("a row of a structured array is assigned something other than a tuple")

    @classmethod
    def take_apart(cls, real: Any, /) -> dict[str, Any] | None:
        if not (real.dtype.names and real.ndim):
            return None
        fields = {name: real[name] for name in real.dtype.names}
        return {"dtype": real.dtype, "shape": real.shape, "_fields": fields, "_real": sealed(real)}

    def rebuild(self) -> Any:
        return self._real[0]


class Row(Replica, stands_for=np.void):
    _whole: Any
    _place: int

    def __getitem__(self, name: Any) -> Any:
        if not isinstance(name, str):
            raise Unsupported("a row of a structured array is compiled for the name of a field")
        return self._whole[name][self._place]

    def __setitem__(self, name: Any, value: Any) -> None:
        if not isinstance(name, str):
            raise Unsupported("a row of a structured array is compiled for the name of a field")
        self._whole[name][self._place] = value

    def rebuild(self) -> Any:
        return self._whole[self._place]


_UNBUILT = Poison("a structured array that compiled code has made leaves it", frozenset())


def _zeros(shape: Any, dtype: Any) -> Any:
    dtype, shape = np.dtype(dtype), np.zeros(shape, bool).shape
    if not shape:
        raise Unsupported("a structured array with no axes is made")
    fields = {name: np.zeros((*shape, *dtype[name].shape), dtype[name].base) for name in dtype.names}
    return assemble(Records, dtype=dtype, shape=shape, _fields=fields, _real=_UNBUILT)


def _from_rows(rows: Any, dtype: Any) -> Any:
    if type(rows) is not list:
        raise Unsupported("a structured array is made from something other than a list of tuples")
    records = _zeros(len(rows), dtype)
    for i, row in enumerate(rows):
        records[i] = row
    return records


SUBSTITUTES[np.zeros, np.void] = SUBSTITUTES[np.empty, np.void] = _zeros
SUBSTITUTES[np.array, np.void] = _from_rows


@substitutes(np.ndarray)
def _allocate(shape: Any, dtype: Any = float, *, order: Any = "C") -> Any:
    return np.empty(shape, dtype, order=order)
