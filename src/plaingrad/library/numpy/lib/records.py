"""Structured arrays from outside, as structures of arrays: each field is a strided view, and so sees every write."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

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

    def rebuild(self) -> Any:
        return self._whole[self._place]


@substitutes(np.ndarray)
def _allocate(shape: Any, dtype: Any = float, *, order: Any = "C") -> Any:
    return np.empty(shape, dtype, order=order)
