"""The version of the running compiler, taken from its source files, for the keys of whatever it caches on disk."""

from __future__ import annotations

import functools
import hashlib
import os
import pickle
import sys
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from plaingrad import backends
from plaingrad.backends.cpu.llvm import cache

_PACKAGE = os.path.dirname(os.path.dirname(backends.__file__))
_CLOCK_SLACK = 2.0  # Seconds. Some file systems record times no more finely.
_checked_loads: list[object] = []  # The specs of our modules at the last look at the files. A reload makes a new one.


class _Stamp(NamedTuple):
    """What the file system says of a source file. A write to it sets `changed`, which no program can set back."""

    path: str
    inode: int
    size: int
    modified: float
    changed: float


@functools.cache
def version() -> str | None:
    """A digest of the compiler that is running, or None if its files may not show what that is.

    To read them all is slow. So their digest is cached under their stamps, as in Git's index.
    """
    now = time.time()
    if not _are_older_than_process(stamps := _stamps()):
        return None
    key = cache.key("sources", hashlib.sha256(pickle.dumps(list(map(tuple, stamps)))).hexdigest())
    if (digest := cache.read(key)) is None:
        if (digest := _digest_of(stamps)) is None or _stamps() != stamps:
            return None
        if max(stamp.changed for stamp in stamps) < now - _CLOCK_SLACK:  # Or else a write might leave the same stamp.
            cache.write(key, digest)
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


def are_as_loaded() -> bool:
    """Whether all of our code that has loaded is still that of `version`. Ask before caching what it has made."""
    loads = [getattr(module, "__spec__", None) for name, module in sys.modules.copy().items() if "plaingrad" in name]
    if list(map(id, loads)) != list(map(id, _checked_loads)):
        if not _are_older_than_process(_stamps()):
            return False
        _checked_loads[:] = loads
    return True


def _are_older_than_process(stamps: list[_Stamp]) -> bool:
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
