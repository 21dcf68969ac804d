"""One LLVM module of the runtime, compiled when something first needs it and never unloaded."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, cast

from plaingrad.backends import lock
from plaingrad.backends.cpu.llvm import cache, linker, sources
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder, Module, Prototype
from plaingrad.backends.cpu.llvm.values import Value, ValueLike

# By what writes each, so that a module that comes out of the disk cache is the one that is loaded already.
_loaded: dict[Hashable, linker.Library] = {}


class RuntimeModule:
    """`write` fills in the module, and `prepare` sets up the loaded library before anything else runs in it.

    Both are pickled, by name. Whatever differs between processes belongs in `prepare`.
    """

    def __init__(
        self, write: Callable[[Module], None], level: int, prepare: Callable[[linker.Library], None] | None = None
    ) -> None:
        self._write = write
        self._key = (write.func, write.args, *write.keywords.items()) if isinstance(write, partial) else write
        self._level = level
        self._prepare = prepare

    @property
    def library(self) -> linker.Library:
        with lock:
            if self._key not in _loaded:
                library = self._load()
                library.keep_loaded()
                if self._prepare is not None:
                    self._prepare(library)
                _loaded[self._key] = library
            return _loaded[self._key]

    def _load(self) -> linker.Library:
        """The text depends only on our source and the processor, so a hit in the disk cache need not write it."""
        version = sources.version()
        key = version and cache.key(version, pickle.dumps(self._write).hex())
        if key and (payload := cache.read(key)) is not None:
            return cast(linker.Library, pickle.loads(payload))
        self._write(module := Module())
        library = linker.link(module, linker.LinkOptions(self._level))
        if key and sources.are_as_loaded():
            cache.write(key, pickle.dumps(library))
        return library

    def __getitem__(self, name: str) -> int:
        return self.library[name]

    def address(self, f: FunctionBuilder, signature: Prototype) -> Value:
        """The address of one of this module's functions. It tells the caller's module where to find it."""
        f.module.imports[signature.name] = self
        return f.address_of(signature)

    def call(self, f: FunctionBuilder, signature: Prototype, *arguments: ValueLike) -> Value:
        return f.call_pointer(self.address(f, signature), signature, *arguments)

    def function(self, signature: Prototype) -> Any:
        """One of this module's functions as a Python callable."""
        return self.library.function(signature)
