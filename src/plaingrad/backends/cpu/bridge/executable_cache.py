"""Whole executables in the disk cache, found by their graphs, so that a hit neither lowers nor emits."""

from __future__ import annotations

import io
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from types import BuiltinFunctionType, FunctionType
from typing import Any

from plaingrad.backends.cpu.bridge import builtin
from plaingrad.backends.cpu.llvm import cache as disk
from plaingrad.backends.cpu.llvm import sources
from plaingrad.backends.fingerprint import Fingerprint
from plaingrad.backends.signature import Executable, Signature
from plaingrad.ir import Region
from plaingrad.staging import registry
from plaingrad.staging.primitive import Builtin

_TRUSTED = sys.stdlib_module_names | {"numpy", "plaingrad"}  # Their versions are in the key.


def find_or_make(graph: Region, signature: Signature, make: Callable[[Region, Signature], Executable]) -> Executable:
    """What `make` gives, in this process or an earlier one."""
    fingerprint, version = Fingerprint.of(graph), sources.version()
    if fingerprint is None or version is None:
        return make(graph, signature)
    key = disk.key(version, repr(signature), fingerprint.text)
    if (payload := disk.read(key)) is not None:
        # An entry may name a primitive that this process has not loaded.
        with suppress(LookupError):
            return builtin.assemble(*_Loader(payload, fingerprint).load())
    executable = make(graph, signature)
    if sources.are_as_loaded():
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
        if isinstance(value, type) and issubclass(value, Builtin) and registry.is_registered(value):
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
        return registry.builtin(name) if isinstance(name, str) else self._fingerprint.borrowed[name]
