"""Stack overflow checks: how deep the running thread may recurse.

    void *limit(void)   a function that finds its stack pointer below this address must return an error

It serves any thread, the pool's workers included. Only a thread's first call is slow.
"""

from __future__ import annotations

from plaingrad.backends.cpu.llvm import host
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder, Module, Prototype
from plaingrad.backends.cpu.llvm.linker import Library
from plaingrad.backends.cpu.llvm.types import I8, I32, I64, PTR
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.runtime.runtime_module import RuntimeModule

LIMIT = Prototype("plaingrad_stack_limit", PTR)
_CREATE_KEY = Prototype("plaingrad_stack_create_key", I32)
_RESERVE = 256 << 10  # for what the deepest frame may call: a matrix product, or Python
_DEEPEST = 256 << 20  # a stack with no limit would take all memory before it ended


def limit(f: FunctionBuilder) -> Value:
    return MODULE.call(f, LIMIT)


def is_exhausted(f: FunctionBuilder, limit: Value) -> Value:
    return f.compare("ult", host.stack_pointer(f), limit)


def _write(module: Module) -> None:
    module.storage("key", host.THREAD_KEY.itemsize)
    module.export(_CREATE_KEY, lambda f: host.call_c(f, "pthread_key_create", f.address_of("key"), f.const(PTR, 0)))
    module.export(LIMIT, _limit)


def _limit(f: FunctionBuilder) -> Value:
    key = f.load(host.THREAD_KEY, f.address_of("key"))
    known = f.call(Prototype("pthread_getspecific", PTR, (host.THREAD_KEY,)), key)
    f.ret_if(known.ne(0), known)
    here, end = host.stack_pointer(f), host.stack_end(f)
    room = f.cast("ptrtoint", here, I64) - f.cast("ptrtoint", end, I64)
    room = f.select(end.eq(0), 2 * _RESERVE, f.min(room, _DEEPEST))
    found = f.gep(I8, here, f.min(_RESERVE, room >> 1) - room)
    host.call_c(f, "pthread_setspecific", key, found)
    return found


def _create_key(library: Library) -> None:
    if error := library.function(_CREATE_KEY)():
        raise OSError(error, "no key is left for thread-local data")


MODULE = RuntimeModule(_write, level=0, prepare=_create_key)
