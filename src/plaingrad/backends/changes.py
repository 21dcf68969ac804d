"""Write-back by comparison: store only what differs from the value at entry, so that other threads' writes stay."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np

_WORDS = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
_pack = struct.Struct("d").pack


def store_elements(array: Any, new: Any, old: Any) -> None:
    """Both `new` and `old` are in C order, with one shape and dtype."""
    changed = _changed(new, old)
    if np.count_nonzero(changed) == changed.size:
        array[...] = new
    else:
        np.copyto(array, new, where=changed)


def store_numbers(items: list[Any], new: Any, old: Any, are_python: bool) -> None:
    """A list that was passed as the vector `old`."""
    if len(new) != len(old) or len(places := np.flatnonzero(_changed(new, old))) == len(new):
        items[:] = new.tolist() if are_python else new
        return
    for place, number in zip(places.tolist(), new[places].tolist() if are_python else new[places]):
        items[place] = number


def store_items(items: list[Any], new: list[Any], old: list[Any]) -> None:
    if len(new) != len(old):
        items[:] = new
        return
    for place, (item, before) in enumerate(zip(new, old)):
        if differs(item, before):
            items[place] = item


def differs(new: Any, old: Any) -> bool:
    """Whether anyone could tell them apart, but by the identity of a number or a tuple."""
    if new is old or (kind := type(new)) is not type(old):
        return new is not old
    if kind is int:
        return bool(new != old)
    if kind is float:
        return _pack(new) != _pack(old)
    if isinstance(new, complex | np.generic):
        return np.array(new).tobytes() != np.array(old).tobytes()
    return not isinstance(new, tuple) or len(new) != len(old) or any(map(differs, new, old))


def _changed(new: Any, old: Any) -> Any:
    """Bits are compared, since a NaN differs from itself and two zeros do not."""
    if (word := _WORDS.get(new.itemsize)) is not None:
        return new.view(word) != old.view(word)
    return (new[..., None].view(_WORDS[8]) != old[..., None].view(_WORDS[8])).any(axis=-1)
