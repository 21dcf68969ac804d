"""Whole executables in the disk cache, found by their graphs, so that a hit neither lowers nor emits."""

from __future__ import annotations

import hashlib
import io
import os
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from types import BuiltinFunctionType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from plaingrad import backends
from plaingrad.backends.cpu.bridge import builtin
from plaingrad.backends.cpu.llvm import cache as disk
from plaingrad.backends.fingerprint import Fingerprint
from plaingrad.backends.signature import Executable, Signature
from plaingrad.ir import Region
from plaingrad.staging import registry
from plaingrad.staging.primitive import Builtin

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


class _Stamp(NamedTuple):
    """What the file system says of a source file. A write to it sets `changed`, which no program can set back."""

    path: str
    inode: int
    size: int
    modified: float
    changed: float


@cache
def _version() -> str | None:
    """A digest of the compiler that is running, or None if its files may not show what that is.

    To read them all is slow. So their digest is cached under their stamps, as in Git's index.
    """
    now = time.time()
    if not _are_as_loaded(stamps := _stamps()):
        return None
    key = disk.key("sources", hashlib.sha256(pickle.dumps(list(map(tuple, stamps)))).hexdigest())
    if (digest := disk.read(key)) is None:
        if (digest := _digest_of(stamps)) is None or _stamps() != stamps:
            return None
        if max(stamp.changed for stamp in stamps) < now - _CLOCK_SLACK:  # Or else a write might leave the same stamp.
            disk.write(key, digest)
    return f"{np.__version__} {sys.version} {digest.hex()}"


def _digest_of(stamps: list[_Stamp]) -> bytes | None:
    digest = hashlib.sha256()
    try:
        for stamp in stamps:
            with open(stamp.path, "rb", buffering=0) as file:
                digest.update(hashlib.sha256(file.read()).digest())
    except OSError:
        return None
    return digest.digest()


def _sources_are_as_loaded() -> bool:
    return _are_as_loaded(_stamps())


def _are_as_loaded(stamps: list[_Stamp]) -> bool:
    """False after an edit or an upgrade under a running process, whose modules load a few at a time."""
    return bool(stamps) and max(stamp.modified for stamp in stamps) < backends.LOADED_AT - _CLOCK_SLACK


def _stamps() -> list[_Stamp]:
    """There are none if a file has gone, or the package was installed without any."""
    try:
        return sorted(_stamps_in(_PACKAGE))
    except OSError:
        return []


def _stamps_in(folder: str) -> Iterator[_Stamp]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.endswith(".py"):
                status = entry.stat()
                yield _Stamp(entry.path, status.st_ino, status.st_size, status.st_mtime, status.st_ctime)
            elif entry.name.isidentifier() and entry.name != "__pycache__" and entry.is_dir():
                yield from _stamps_in(entry.path)
