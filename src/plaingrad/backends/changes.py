"""Write-back by comparison: store only what differs from the value at entry, so that other threads' writes stay."""

from __future__ import annotations

from typing import Any

import numpy as np


def store_elements(array: Any, new: Any, old: Any) -> None:
    """Both `new` and `old` are in C order, with one shape and dtype."""
    changed = _changed(new, old)
    if changed.all():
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
    if new is old or type(new) is not type(old):
        return new is not old
    if isinstance(new, tuple):
        return len(new) != len(old) or any(map(differs, new, old))
    if not isinstance(new, int | float | complex | np.generic):
        return True
    if new == old and (isinstance(new, int) or (new.real and not np.iscomplexobj(new))):
        return False
    return bool(new != old and new == new) or np.array(new).tobytes() != np.array(old).tobytes()


def _changed(new: Any, old: Any) -> Any:
    """Bits are compared, since a NaN differs from itself and two zeros do not."""
    size = min(new.itemsize, 8)
    if size == new.itemsize:
        return new.view(f"u{size}") != old.view(f"u{size}")
    return (new[..., None].view(f"u{size}") != old[..., None].view(f"u{size}")).any(axis=-1)
