"""Whole executables in the disk cache, found by their graphs, so that a hit neither lowers nor emits."""

from __future__ import annotations

import hashlib
import io
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from types import BuiltinFunctionType, FunctionType
from typing import Any

import numpy as np

from plaingrad import backends
from plaingrad.backends.cpu.bridge import builtin
from plaingrad.backends.cpu.llvm import cache as disk
from plaingrad.backends.fingerprint import Fingerprint
from plaingrad.backends.signature import Executable, Signature
from plaingrad.ir import Region
from plaingrad.staging.primitive import Builtin
from plaingrad.staging.registry import primitives

_PACKAGE = os.path.dirname(os.path.dirname(backends.__file__))
_TRUSTED = sys.stdlib_module_names | {"numpy", "plaingrad"}  # Their versions are in the key.
_CLOCK_SLACK = 2.0  # Seconds. Some file systems record times no more finely.


def find_or_make(graph: Region, signature: Signature, make: Callable[[Region, Signature], Executable]) -> Executable:
    """What `make` gives, in this process or an earlier one."""
    fingerprint, version = Fingerprint.of(graph), _version()
    if fingerprint is None or version is None:
        return make(graph, signature)
    key = disk.key(version, repr(signature), fingerprint.text)
    if (payload := disk.read(key)) is not None:
        # An entry may name a primitive that this process has not loaded.
        with suppress(LookupError):
            return builtin.assemble(*_Loader(payload, fingerprint).load())
    executable = make(graph, signature)
    if _sources_are_as_loaded():
        with suppress(pickle.PicklingError, AttributeError, TypeError):  # All three mean that a part has no pickle.
            _Saver(file := io.BytesIO(), fingerprint).dump(builtin.take_apart(executable))
            disk.write(key, file.getvalue())
    return executable


class _Saver(pickle.Pickler):
    """What the graph holds is saved as its position there. Nothing else of the user's is saved."""

    def __init__(self, file: io.BytesIO, fingerprint: Fingerprint) -> None:
        super().__init__(file)
        self._fingerprint = fingerprint

    def persistent_id(self, value: Any) -> int | str | None:
        if isinstance(value, type) and issubclass(value, Builtin) and primitives.get(value.name) is value:
            return value.name  # Some classes are made by a declaration, and no module holds them.
        return self._fingerprint.position_of(value)

    def reducer_override(self, value: Any) -> Any:
        named = value if isinstance(value, type | FunctionType | BuiltinFunctionType) else type(value)
        if str(named.__module__).partition(".")[0] not in _TRUSTED:
            raise pickle.PicklingError(f"{named} may be something else in another process")
        return NotImplemented


class _Loader(pickle.Unpickler):
    def __init__(self, payload: bytes, fingerprint: Fingerprint) -> None:
        super().__init__(io.BytesIO(payload))
        self._fingerprint = fingerprint

    def persistent_load(self, name: int | str) -> object:
        return primitives[name] if isinstance(name, str) else self._fingerprint.borrowed[name]


@cache
def _version() -> str | None:
    """A digest of the compiler that is running, or None if its files may not show what that is."""
    digest = hashlib.sha256(f"{np.__version__} {sys.version}".encode())
    try:
        for path in sorted(_sources(_PACKAGE)):
            with open(path, "rb") as file:
                digest.update(hashlib.sha256(file.read()).digest())
    except OSError:
        return None
    return digest.hexdigest() if _sources_are_as_loaded() else None


def _sources_are_as_loaded() -> bool:
    """False after an edit or an upgrade under a running process, whose modules load a few at a time."""
    try:
        return max(map(os.path.getmtime, _sources(_PACKAGE))) < backends.LOADED_AT - _CLOCK_SLACK
    except (OSError, ValueError):  # A file has gone, or the package was installed without any.
        return False


def _sources(folder: str) -> Iterator[str]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.endswith(".py"):
                yield entry.path
            elif entry.name.isidentifier() and entry.name != "__pycache__" and entry.is_dir():
                yield from _sources(entry.path)
