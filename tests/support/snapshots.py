"""Describes a graph of objects as a table of facts, so that two copies of it can be compared."""

from __future__ import annotations

import collections
import itertools
import random
import threading
from typing import Any

import numpy as np

Facts = dict[tuple[str, str], Any]  # By the sort of fact and the path to the object.
_MOST_ARRAYS = 60  # Each pair of them is tested for shared memory.
_LOCK = type(threading.RLock())


class _Walk:
    def __init__(self) -> None:
        self.facts: Facts = {}
        self.seen: dict[int, tuple[str, Any]] = {}  # It holds each object, so that no id is used twice.
        self.arrays: list[tuple[str, np.ndarray]] = []

    def visit(self, path: str, value: Any) -> None:
        self.facts["type", path] = "callable" if callable(value) else type(value).__name__
        if isinstance(value, np.generic | int | float | str | None):
            self.facts["value", path] = value
        elif isinstance(value, tuple):
            self.items(path, dict(enumerate(value)))
        elif not callable(value):
            self.facts["identity", path] = first = self.seen.setdefault(id(value), (path, value))[0]
            if first == path:
                self.contents(path, value)

    def contents(self, path: str, value: Any) -> None:
        match value:
            case np.ndarray():
                strides = [stride for stride, size in zip(value.strides, value.shape) if size > 1]
                self.facts["dtype and shape", path] = str(value.dtype), value.shape
                self.facts["value", path] = value.copy()
                self.facts["layout", path] = strides, value.flags.writeable
                self.arrays.append((path, value))
            case list() | collections.deque():
                self.items(path, dict(enumerate(value)))
            case dict():
                self.items(path, value)
            case np.random.Generator():
                self.facts["stream", path] = value.bit_generator.state
            case random.Random():
                self.facts["stream", path] = hash(value.getstate()[1])
            case _ if type(value) is _LOCK:
                self.facts["lock", path] = repr(value).startswith("<locked")
            case threading.Barrier() | memoryview():
                pass
            case _:
                self.items(path, dict(sorted(getattr(value, "__dict__", {}).items())))

    def items(self, path: str, items: dict[Any, Any]) -> None:
        self.facts["keys", path] = list(map(repr, items))
        for key, item in items.items():
            self.visit(f"{path}[{key!r}]", item)


def snapshot(roots: dict[str, Any]) -> Facts:
    walk = _Walk()
    for name, value in roots.items():
        walk.visit(name, value)
    for (path, a), (other, b) in itertools.combinations(walk.arrays[:_MOST_ARRAYS], 2):
        walk.facts["shared memory", f"{path} and {other}"] = np.shares_memory(a, b)
    return walk.facts


def _agree(expected: Any, found: Any, tolerance: float) -> bool:
    if not isinstance(expected, float | np.ndarray):
        return expected == found
    return bool(np.all(expected == found)) or np.allclose(found, expected, tolerance, tolerance, equal_nan=True)


def difference(expected: Facts, found: Facts, tolerance: float = 1e-8) -> str | None:
    """The first fact that differs. Each object's type and keys come before its contents, so no path is missing."""
    for (sort, path), fact in expected.items():
        if not _agree(fact, found[sort, path], tolerance):
            mine = found[sort, path]
            if isinstance(fact, np.ndarray):
                at = np.unravel_index(np.argmin(np.isclose(mine, fact, tolerance, tolerance, True)), fact.shape)
                path, mine, fact = f"{path}{list(map(int, at))}", mine[at], fact[at]
            return f"{sort}: {path} has {mine!r:.300}, not {fact!r:.300}"
    return None
