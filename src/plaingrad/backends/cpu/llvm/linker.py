"""From the text of a module to machine code that is loaded in this process."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from plaingrad.backends import lock
from plaingrad.backends.cpu.llvm import cache, host, partitioning
from plaingrad.backends.cpu.llvm.builder import Module, Prototype, Provider
from plaingrad.backends.cpu.llvm.types import F32, F64, I8, I16, I32, I64, PTR, VOID, Type

_C_TYPES: dict[Type, Any] = {
    VOID: None,
    I8: ctypes.c_int8,
    I16: ctypes.c_int16,
    I32: ctypes.c_int32,
    I64: ctypes.c_int64,
    F32: ctypes.c_float,
    F64: ctypes.c_double,
    PTR: ctypes.c_void_p,
}


@dataclass(frozen=True)
class LinkOptions:
    """How hard LLVM works.

    Level 0 compiles quickest, and is for glue: variables stay in memory. Level 1 is for code that is written
    with explicit vectors: it inlines what is marked `alwaysinline`, puts variables in registers, and generates
    good machine code for the rest as it stands. Levels 2 and 3 are LLVM's own pipelines, and only they vectorise.
    """

    level: int = 2
    vectorise_loops: bool = False
    most_optimised: int | None = None  # Lines. In a longer module, the longest functions are compiled at level 0.
    demotable: tuple[str, ...] = ("",)  # How the names begin of those that may be. Only their lines count.


class Library:
    """Loaded machine code. It is unloaded when this object dies, so whoever keeps an address keeps the object."""

    def __init__(self, code: list[bytes], exports: Iterable[str], imports: Mapping[str, int | Provider]) -> None:
        """Link object files. A symbol that `imports` lacks is looked for in the process."""
        self._parts = code, tuple(exports), imports
        with lock:
            builder = host.llvm().JITLibraryBuilder().add_current_process()
            for part in code:
                builder.add_object_img(part)
            for name in self._parts[1]:
                builder.export_symbol(name)
            for name, where in imports.items():
                builder.import_symbol(name, where if isinstance(where, int) else where[name])
            # A JIT that is shared keeps a little of every module that it has ever held.
            self._jit = host.llvm().create_lljit_compiler(use_jit_link=True)
            self._symbols = builder.link(self._jit, "plaingrad")
        self._unload = weakref.finalize(self, _unload, self._symbols, self._jit)
        self._unload.atexit = False  # a daemon thread may still be running the code

    def __getitem__(self, name: str) -> int:
        """The address of an exported symbol."""
        return int(self._symbols[name])

    def __reduce__(self) -> tuple[Any, ...]:
        if any(isinstance(where, int) for where in self._parts[2].values()):
            raise TypeError("a library that imports an address means nothing to another process")
        return Library, self._parts

    def keep_loaded(self) -> None:
        """Leave the code in place until the process ends, for threads that run on while Python shuts down."""
        self._unload.detach()
        self._symbols.detach()
        self._jit.detach()

    def function(self, signature: Prototype) -> Any:
        """An exported function as a Python callable, which releases the GIL and keeps the library loaded."""
        prototype = ctypes.CFUNCTYPE(_C_TYPES[signature.result], *(_C_TYPES[type] for type in signature.parameters))
        function: Any = prototype(self[signature.name])
        function.library = self
        return function


def _unload(symbols: Any, jit: Any) -> None:
    with lock:
        symbols.close()
        jit.close()


def link(module: Module, options: LinkOptions) -> Library:
    texts = partitioning.split(str(module), options.most_optimised, options.demotable)
    return Library(list(map(compile_object, texts, (options, LinkOptions(level=0)))), module.exports, module.imports)


def compile_object(text: str, options: LinkOptions) -> bytes:
    """The object file for a module's text, from the disk cache if it is there."""
    with lock:
        key = cache.key(text, repr(options))
        code = cache.read(key)
        if code is None:
            with _optimised(text, options) as (module, machine):
                code = bytes(machine.emit_object(module))
            cache.write(key, code)
        return code


def optimised_text(text: str, options: LinkOptions) -> str:
    with _optimised(text, options) as (module, _):
        return str(module)


def assembly(text: str, options: LinkOptions) -> str:
    with _optimised(text, options) as (module, machine):
        return str(machine.emit_assembly(module))


@contextmanager
def _optimised(text: str, options: LinkOptions) -> Iterator[tuple[Any, Any]]:
    """The parsed, verified and optimised module, with its target machine."""
    with lock:
        llvm, cpu = host.llvm(), host.cpu()
        with (
            llvm.create_context() as context,  # the global context never frees a constant or a type
            llvm.parse_assembly(text, context) as module,
            host.target_machine(cpu.name, cpu.features, options.level) as machine,
        ):
            module.triple = machine.triple
            module.data_layout = str(machine.target_data)
            module.verify()
            _run_passes(module, machine, options)
            yield module, machine


def _run_passes(module: Any, machine: Any, options: LinkOptions) -> None:
    llvm = host.llvm()
    with llvm.create_pipeline_tuning_options(options.level) as tuning:
        tuning.loop_vectorization = tuning.loop_interleaving = options.vectorise_loops
        tuning.slp_vectorization = tuning.loop_unrolling = False
        with llvm.create_pass_builder(machine, tuning) as builder:
            passes = builder.getModulePassManager() if options.level >= 2 else llvm.create_new_module_pass_manager()
            if options.level == 1:
                passes.add_always_inliner_pass()
                passes.add_sroa_pass()
                passes.add_simplify_cfg_pass()
            try:
                passes.run(module, builder)
            finally:
                # `close` on a pass manager reaches the empty `_dispose` of its other base class, and frees nothing.
                llvm.newpassmanagers.NewPassManager._dispose(passes)
                passes.detach()
