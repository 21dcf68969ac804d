"""Keeps a program's monkeypatches, such as `mock.patch("numpy.sin")`, away from the compiler.

Our rules are written in NumPy, SciPy, `math` and the builtins. With `np.sin` replaced, the derivative of `np.cos` would
be wrong, and would stay so in the tables and the disk cache. So the originals are put back while the compiler runs.
"""

from __future__ import annotations

import builtins
import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np

from plaingrad.staging import hooks

Entries = dict[tuple[ModuleType, str], Any]

# Consoles and debuggers replace other builtins as they go.
_BUILTINS = ("abs", "all", "any", "divmod", "len", "max", "min", "open", "pow", "print", "round", "sorted", "sum")


def _functions_of(module: ModuleType) -> dict[str, Any]:
    return {name: value for name, value in vars(module).items() if callable(value) and not name.startswith("_")}


_originals = {module: _functions_of(module) for module in (math, time, np, np.linalg)}
_originals[builtins] = {name: getattr(builtins, name) for name in _BUILTINS}
_awaited = {"numpy.fft", "numpy.random"}  # The modules to add once they are imported.
_lifted: Entries = {}  # The patches that are out of force. The compiler's lock guards it.


def as_patched(module: ModuleType, name: str) -> Any:
    """What the program has under that name."""
    return _lifted.get((module, name), vars(module)[name])


@contextmanager
def lifted() -> Iterator[None]:
    _record_new_modules()
    originals = {
        (module, name): original
        for module, functions in _originals.items()
        for name, original in functions.items()
        if vars(module).get(name, original) is not original
    }
    with _setting(originals) as patches:
        added = patches.keys() - _lifted.keys()  # Under `in_force`, an outer call has the others.
        _lifted.update(patches)
        try:
            yield
        finally:
            for key in added:
                del _lifted[key]
    _record_new_modules()  # Those that we imported, before the program can patch them.


@contextmanager
def in_force() -> Iterator[None]:
    """For code of the program's that the compiler runs."""
    with _setting(_lifted):
        yield


@contextmanager
def _setting(entries: Entries) -> Iterator[Entries]:
    before = {(module, name): vars(module)[name] for module, name in entries}
    try:
        for (module, name), value in entries.items():
            setattr(module, name, value)
        yield before
    finally:
        for (module, name), value in before.items():
            setattr(module, name, value)


def _record_new_modules() -> None:
    _awaited.update(hooks.deferred)
    for module in (sys.modules[name] for name in _awaited if name in sys.modules):
        if module not in _originals:
            _originals[module] = {name: _unpatched(module, name, f) for name, f in _functions_of(module).items()}


def _unpatched(module: ModuleType, name: str, value: Any) -> Any:
    """SciPy may be patched before we first see it. The private module that exports a function still has it."""
    home = value.__globals__["__name__"] if hasattr(value, "__code__") else type(value).__module__
    if not module.__name__.startswith("scipy") or home.startswith(("scipy", "numpy", "builtins", "uarray")):
        return value
    inner = [each for path, each in list(sys.modules.items()) if path.startswith(f"{module.__name__}._")]
    return next((getattr(each, name) for each in inner if name in vars(each).get("__all__", ())), value)
