"""A snapshot of all the state that a function can reach, for the call that first runs its sites.

Staging stops at a site whose type is unknown, so what the later code reads is not yet watched when that site runs. Had
the site changed it, the new value would be taken for an input, and a derivative would pass through Python unnoticed.
"""

from __future__ import annotations

import gc
from collections import deque
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from plaingrad.frontend.runtime.outer_state import Snapshot, Watch
from plaingrad.frontend.syntax.source import is_users, package_of
from plaingrad.frontend.values.callables import Intrinsic

MOST_ITEMS, MOST_BYTES = 50_000, 2**28  # The nearest objects come first.


class ReachableState:
    def __init__(self, *roots: Any) -> None:
        self._snapshots: dict[tuple[int, str | None], Snapshot] = {}
        self._pending, self._modules, self._names = deque(roots), list[ModuleType](), set[str]()
        self._bytes, self._is_whole, seen = 0, True, dict[int, Any]()
        while self._pending and len(seen) < MOST_ITEMS:
            if type(thing := self._pending.popleft()) not in (float, int, str) and id(thing) not in seen:
                seen[id(thing)] = thing
                self._visit(thing)
            for module in () if self._pending else self._modules:
                self._note_all(vars(module), self._names)
        self._is_whole &= not self._pending

    def has_changed(self, thing: Any, key: str | None) -> bool | None:
        """None if the snapshot was cut short before it came to this."""
        for each in (thing, thing.base) if isinstance(thing, np.ndarray) else (thing,):
            if (snapshot := self._snapshots.get((id(each), key))) is not None:
                return snapshot.is_stale()
        return False if self._is_whole else None

    def _visit(self, thing: Any) -> None:
        kind = type(thing)
        if kind in (np.ndarray, np.memmap):
            if fits := self._bytes + thing.nbytes <= MOST_BYTES:
                self._bytes += thing.nbytes
                self._note(thing)
                self._pending.append(thing.base)
            self._is_whole &= fits
        elif kind is FunctionType:
            self._visit_function(thing)
        elif kind is ModuleType:
            self._modules += [thing] * is_users(thing)
        elif issubclass(kind, type):
            for owner in filter(is_users, thing.__mro__):
                for name in vars(owner):
                    self._note(owner, name)
        elif issubclass(kind, Intrinsic):
            self._pending.extend(getattr(thing, name) for name in thing.wrapped)
        elif issubclass(kind, list | dict) and len(thing) >= MOST_ITEMS:
            self._is_whole = False
        elif package_of(kind) != "plaingrad":
            if issubclass(kind, list | dict | CellType) or kind.__dictoffset__ or hasattr(kind, "__slots__"):
                self._note(thing)
            self._pending.extend([kind, *gc.get_referents(thing)])

    def _visit_function(self, function: FunctionType) -> None:
        if is_users(function):
            self._names.update(names := set(_names_in(function.__code__)))
            self._note_all(function.__globals__, names)
            self._pending.extend([function.__closure__, function.__defaults__, function.__kwdefaults__])

    def _note_all(self, namespace: dict[str, Any], names: set[str]) -> None:
        for name in names & namespace.keys():
            self._note(namespace, name)

    def _note(self, thing: Any, key: str | None = None) -> None:
        if (id(thing), key) not in self._snapshots:
            self._snapshots[id(thing), key] = snapshot = Snapshot(Watch(None, key), thing)
            self._pending.extend(() if snapshot.is_array else snapshot.contents.values())


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        yield from _names_in(inner) if isinstance(inner, CodeType) else [inner] * isinstance(inner, str)
