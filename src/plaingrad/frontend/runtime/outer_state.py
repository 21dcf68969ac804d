"""Guards the outer state across a site: Python sees what a transformed function has written, and its own writes show.

Between sites, the real objects stay as they were when the call began, since the backward sweep may read them.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import islice
from types import CellType
from typing import Any, NamedTuple, Protocol

import numpy as np

from plaingrad.frontend.reflection import plain_classes
from plaingrad.frontend.syntax.source import package_of
from plaingrad.frontend.values.objects import UNBOUND, set_contents


class Watch(NamedTuple):
    """An array or a container, or with a `key` a variable in one. The `hint` leaves it to Python."""

    hint: Hashable
    key: str | None = None
    is_written: bool = False  # By compiled code.
    has_rows: bool = False  # Whether its items are lists that compiled code has copied too.


class Checkpoint(Protocol):
    """The state of a library's object, which its attributes do not show."""

    def is_stale(self) -> bool: ...

    def restore(self) -> None: ...


# By package: what makes the checkpoint of an object. The flag says whether it may be restored.
CHECKPOINTS: dict[str, Callable[[Any, bool], Checkpoint]] = {}


class OuterState:
    def __init__(self, watches: Sequence[Watch], objects: Sequence[Any]) -> None:
        pairs = list(zip(watches, objects))
        pairs += [
            (Watch(watch.hint), row) for watch, rows in pairs if watch.has_rows for row in rows if type(row) is list
        ]
        self.hints = {watch.hint for watch in watches}
        self._all = [Snapshot(watch, thing) for watch, thing in pairs]
        self.written = [each for each in self._all if each.watch.is_written]

    def observe(self, with_arrays: bool) -> list[Snapshot]:
        """The state that a site is about to see, once the pending writes have been stored."""
        seen = [each for each in self._all if with_arrays or each.watch.is_written or not each.is_array]
        return [Snapshot(each.watch, each.thing) if each.watch.is_written else each for each in seen]

    def overwritten(self) -> frozenset[Hashable]:
        return frozenset(each.watch.hint for each in self.written if each.is_stale())

    def overlapping(self, changes: Sequence[Snapshot]) -> frozenset[Hashable]:
        return frozenset(each.watch.hint for change in changes for each in self._all if each.overlaps(change))

    def overlaps_written(self, array: Any) -> bool:
        return any(each.is_array and np.may_share_memory(each.thing, array) for each in self.written)

    def restore(self, changed: Sequence[Snapshot]) -> None:
        things = {id(each.thing) for each in changed}
        for each in self._all:
            if each.watch.is_written or id(each.thing) in things:
                each.restore()


class KeptArrays:
    """The arrays that Python has kept of those that a call has made, the latest last, with their contents."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[weakref.ref[Any], bytes]] = {}

    def add(self, array: Any) -> None:
        self._known.pop(key := id(array), None)
        self._known[key] = weakref.ref(array, lambda _: self._known.pop(key, None)), array.tobytes()

    def update(self, array: Any) -> None:
        if id(array) in self._known:
            self.add(array)

    def latest(self, count: int | None = None) -> list[Any]:
        return [reference() for reference, _ in list(islice(reversed(self._known.values()), count))]

    def have_changed(self, arrays: Iterable[Any]) -> bool:
        changed = [each for each in arrays if id(each) in self._known and self._known[id(each)][1] != each.tobytes()]
        for array in changed:
            self.add(array)
        return bool(changed)


def changes_since(seen: Sequence[Snapshot]) -> list[Snapshot]:
    """What Python has made of the parts that it has changed."""
    return [Snapshot(each.watch, each.thing, each) for each in seen if each.is_stale()]


def _addresses(array: Any) -> Any:
    offsets = np.ix_(*(np.arange(size) * stride for size, stride in zip(array.shape, array.strides)))
    return np.ravel(array.ctypes.data + sum(offsets))


class Snapshot:
    def __init__(self, watch: Watch, thing: Any, earlier: Snapshot | None = None) -> None:
        self.watch, self.thing, self.is_array = watch, thing, isinstance(thing, np.ndarray)
        self.contents, self._earlier = self._read(), earlier
        make = CHECKPOINTS.get(package_of(type(thing)))
        self._checkpoint = make(thing, watch.hint is not None) if make else None

    @property
    def is_reshaped(self) -> bool:
        return self.is_array and self._earlier is not None and self._earlier.contents[:2] != self.contents[:2]

    def overlaps(self, other: Snapshot) -> bool:
        if self.is_array and other.is_array:
            return bool(np.shares_memory(self.thing, other.thing))
        return self.thing is other.thing and self.watch.key == other.watch.key

    def changed_elements_in(self, arrays: Sequence[Any]) -> Any:
        """For each element that differs from the earlier snapshot, whether it lies in one of these arrays."""
        if any(self.thing is array for array in arrays):
            return np.True_
        near = [array for array in arrays if self.is_array and np.may_share_memory(self.thing, array)]
        if not near or self._earlier is None:
            return np.False_
        old, new = (np.frombuffer(each.contents[2], f"V{self.thing.itemsize}") for each in (self._earlier, self))
        return np.isin(_addresses(self.thing)[old != new], np.concatenate(list(map(_addresses, near))))

    def _read(self) -> Any:
        thing, key = self.thing, self.watch.key
        if self.is_array:
            return thing.shape, thing.dtype, thing.tobytes()
        if isinstance(thing, CellType):
            return {None: thing.cell_contents if plain_classes.is_filled(thing) else UNBOUND}
        if key is not None:
            return {key: (vars(thing) if isinstance(thing, type) else thing).get(key, UNBOUND)}
        if isinstance(thing, list):
            return dict(enumerate(thing))
        return dict(thing if isinstance(thing, dict) else plain_classes.state_of(thing))

    def is_stale(self) -> bool:
        if self._checkpoint is not None:
            return self._checkpoint.is_stale()
        now, then = self._read(), self.contents
        if self.is_array:
            return bool(now != then)
        return list(now) != list(then) or any(item is not then[key] for key, item in now.items())

    def take_back(self) -> None:
        if self._earlier is not None:
            self._earlier.restore()

    def restore(self) -> None:
        thing, contents = self.thing, self.contents
        if not self.is_stale():
            return
        if self._checkpoint is not None:
            self._checkpoint.restore()
        elif self.is_array:
            thing[...] = np.frombuffer(contents[2], contents[1]).reshape(contents[0])
        elif isinstance(thing, CellType):
            set_contents(thing, contents[None])
        elif isinstance(thing, list):
            thing[:] = contents.values()
        else:
            for key in self._read():
                _store(thing, key, UNBOUND if self.watch.key is None else contents[key])
            for key, item in contents.items():
                _store(thing, key, item)


def _store(holder: Any, key: Any, item: Any) -> None:
    owner = type if isinstance(holder, type) else object
    if isinstance(holder, dict):
        holder.pop(key, None) if item is UNBOUND else holder.update({key: item})
    elif item is UNBOUND:
        owner.__delattr__(holder, key)
    else:
        owner.__setattr__(holder, key, item)
