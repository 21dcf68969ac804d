"""All that is specific to this CPU and this operating system."""

from __future__ import annotations

import math
import mmap
import os
import platform
import resource
import sys
from dataclasses import dataclass
from functools import cache
from typing import Any

from plaingrad.backends.cpu.llvm import cgroups
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder, Prototype
from plaingrad.backends.cpu.llvm.types import I8, I32, I64, PTR, VOID
from plaingrad.backends.cpu.llvm.values import Value

CACHE_LINE = 64
MAX_THREADS = 256
PTHREAD_OBJECT_BYTES = 128  # room for a mutex, a condition variable or a set of attributes in any C library

_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
_IS_LINUX = sys.platform == "linux"
_HUGE_PAGES_FROM = 4 << 20
_MREMAP_MAYMOVE = 1

# What `PLAINGRAD_CPU` may name, with the features that each needs. LLVM aborts on a name that it does not know.
_LEVELS: dict[str, set[str]] = {"generic": set()}
if _IS_X86:
    _LEVELS["x86-64"] = {"sse2"}
    _LEVELS["x86-64-v2"] = _LEVELS["x86-64"] | {"sse4.2", "popcnt"}
    _LEVELS["x86-64-v3"] = _LEVELS["x86-64-v2"] | {"avx", "avx2", "bmi2", "fma"}
    _LEVELS["x86-64-v4"] = _LEVELS["x86-64-v3"] | {"avx512f", "avx512bw", "avx512dq", "avx512vl"}


@dataclass(frozen=True)
class Cpu:
    """The processor that code is made for."""

    name: str
    features: str
    vector_bytes: int
    vector_registers: int
    has_fma: bool
    has_masked_memory: bool  # whether a masked load or store of floats is one instruction


def cpu() -> Cpu:
    """This machine's processor, or the lesser one that `PLAINGRAD_CPU` names: `x86-64-v3` has no AVX-512."""
    return _describe(os.environ.get("PLAINGRAD_CPU", ""))


@cache
def llvm() -> Any:
    """`llvmlite.binding`, ready for use. It is slow to import, so that waits until something is compiled."""
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding


def target_machine(name: str, features: str, level: int) -> Any:
    target = llvm().Target.from_triple(llvm().get_process_triple())
    return target.create_target_machine(cpu=name, features=features, opt=level, reloc="pic", codemodel="small")


@cache
def _describe(level: str) -> Cpu:
    name, features = llvm().get_host_cpu_name(), llvm().get_host_cpu_features().flatten()
    enabled = {each[1:] for each in features.split(",") if each.startswith("+")}
    if level:
        offered = [each for each, needs in _LEVELS.items() if needs <= enabled]
        if level not in offered:
            raise ValueError(f"on this machine, PLAINGRAD_CPU must be one of {', '.join(offered)}, not {level!r}")
        name, features, enabled = level, "", _LEVELS[level]
    if not _IS_X86:
        return Cpu(name, features, vector_bytes=16, vector_registers=32, has_fma=True, has_masked_memory=False)
    width = 64 if "avx512f" in enabled else 32 if "avx" in enabled else 16
    return Cpu(name, features, width, 32 if width == 64 else 16, "fma" in enabled, width > 16)


def thread_count() -> int:
    """`PLAINGRAD_NUM_THREADS`, or else the number of processors that this process may run on and has a quota for."""
    setting = os.environ.get("PLAINGRAD_NUM_THREADS")
    if not setting:
        allowed = len(os.sched_getaffinity(0)) if _IS_LINUX else os.cpu_count() or 1
        return max(math.ceil(min(allowed, cgroups.processors(), MAX_THREADS)), 1)
    if not setting.isdecimal() or int(setting) < 1:
        raise ValueError(f"PLAINGRAD_NUM_THREADS must be a positive whole number, not {setting!r}")
    return min(int(setting), MAX_THREADS)


def memory_bytes() -> int:
    """The machine's memory, or as much of it as this process has a quota or a resource limit for."""
    limits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    limits = [limit for limit in limits if limit != resource.RLIM_INFINITY]
    return int(min(os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE, cgroups.memory_bytes(), *limits))


def call_c(f: FunctionBuilder, name: str, *arguments: Value) -> Value:
    """Call a function of the C library that returns an `int`."""
    return f.call(Prototype(name, I32, tuple(value.type for value in arguments)), *arguments)


def pause(f: FunctionBuilder) -> None:
    """Tell the processor that this thread is spinning."""
    if _IS_X86:
        f.intrinsic("x86.sse2.pause", VOID)
    else:
        f.intrinsic("aarch64.isb", VOID, f.const(I32, 15))


def map_pages(f: FunctionBuilder, size: Value) -> Value:
    """Fresh pages from the operating system, or null."""
    call = Prototype("mmap", PTR, (PTR, I64, I32, I32, I32, I64))
    access, kind = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    return _checked_mapping(f, f.call(call, 0, size, access, kind, -1, 0), size)


def unmap_pages(f: FunctionBuilder, pages: Value, size: Value) -> None:
    call_c(f, "munmap", pages, size)


def remap_pages(f: FunctionBuilder, pages: Value, size: Value, new_size: Value) -> Value:
    """A longer mapping with the same contents, or null, which leaves the old one as it is."""
    if _IS_LINUX:
        call = Prototype("mremap", PTR, (PTR, I64, I64, I32), variadic=True)
        return _checked_mapping(f, f.call(call, pages, size, new_size, _MREMAP_MAYMOVE), new_size)
    moved = map_pages(f, new_size)
    with f.if_(moved.ne(0)):
        f.memcpy(moved, pages, size)
        unmap_pages(f, pages, size)
    return moved


def _checked_mapping(f: FunctionBuilder, pages: Value, size: Value) -> Value:
    mapped = pages.ne(-1)
    if _IS_LINUX:
        with f.if_(mapped & (size >= _HUGE_PAGES_FROM)):
            call_c(f, "madvise", pages, size, f.const(I32, mmap.MADV_HUGEPAGE))
    return f.select(mapped, pages, 0)


def stack_pointer(f: FunctionBuilder) -> Value:
    return f.intrinsic("stacksave.p0", PTR)


def stack_end(f: FunctionBuilder) -> Value:
    """The lowest address of the running thread's stack, or null if the system does not say. This is slow."""
    thread = f.call(Prototype("pthread_self", PTR))
    if not _IS_LINUX:
        top = f.call(Prototype("pthread_get_stackaddr_np", PTR, (PTR,)), thread)
        return f.gep(I8, top, -f.call(Prototype("pthread_get_stacksize_np", I64, (PTR,)), thread))
    attributes, end = f.alloca(I8, PTHREAD_OBJECT_BYTES, align=16), f.variable(PTR, 0)
    with f.if_(call_c(f, "pthread_getattr_np", thread, attributes).eq(0)):
        call_c(f, "pthread_attr_getstack", attributes, end.address, f.alloca(I64))
        call_c(f, "pthread_attr_destroy", attributes)
    return end.value


THREAD_KEY = I32 if _IS_LINUX else I64  # pthread_key_t
