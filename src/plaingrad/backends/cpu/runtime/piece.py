"""A piece of the runtime: one module, compiled when something first needs it and never unloaded."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from plaingrad.backends import lock
from plaingrad.backends.cpu.llvm import linker
from plaingrad.backends.cpu.llvm.builder import Function, Module, Signature
from plaingrad.backends.cpu.llvm.values import Operand, Value


class Piece:
    """`write` fills in the module, and `prepare` sets up the loaded library before anything else runs in it."""

    def __init__(
        self,
        write: Callable[[Module], None],
        level: int,
        prepare: Callable[[linker.Library], None] | None = None,
    ) -> None:
        self._write = write
        self._options = linker.Options(level)
        self._prepare = prepare
        self._library: linker.Library | None = None

    @property
    def library(self) -> linker.Library:
        with lock:
            if self._library is None:
                module = Module()
                self._write(module)
                library = linker.link(module, self._options)
                library.keep_loaded()
                if self._prepare is not None:
                    self._prepare(library)
                self._library = library
            return self._library

    def address(self, f: Function, signature: Signature) -> Value:
        """The address of one of this piece's functions. It tells the caller's module where to find it."""
        f.module.imports[signature.name] = self.library[signature.name]
        return f.address_of(signature)

    def call(self, f: Function, signature: Signature, *arguments: Operand) -> Value:
        return f.call_pointer(self.address(f, signature), signature, *arguments)

    def function(self, signature: Signature) -> Any:
        """One of this piece's functions as a Python callable."""
        return self.library.function(signature)
