"""The arena allocator: memory for compiled code, kept from call to call so that a warm call meets no fresh page.

    Arena *acquire(void)                    an arena that no other call is using; null if there is no memory
    void   release(Arena *)                 frees all that is still allocated in it and in its workers' arenas
    void   empty(Arena *)                   does that too, and gives all their memory back to the system
    Arena *for_worker(Arena *, i64 worker)  the arena for one thread of a parallel job; null if there is no memory
    void  *alloc(Arena *, u64 bytes)        aligned to 64 bytes and not cleared; null if there is no memory
    void   free(void *block)                null is allowed
    void  *grow(Arena *, void *block, i64 used, u64 needed)
    void   discard(void *block)             gives a block straight back to the system; null is allowed
    i64    capacity(void *block)            the bytes that the block can hold

The functions of the same names here emit these calls. None of them needs the GIL. One thread uses an arena at a
time, and `free` and `grow` count as uses of the arena that the block came from.

`grow` is for tapes. It takes null or a block from `alloc` or `grow`, and gives a block of at least `needed` bytes
that starts with the same `used` bytes. If it gives null, the old block is still there. A call that repeats an
earlier one gets the same tapes in the same order, each at the size that it reached.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable

from plaingrad.backends.cpu.llvm import host
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder, Module, Prototype
from plaingrad.backends.cpu.llvm.linker import Library
from plaingrad.backends.cpu.llvm.types import I64, PTR, VOID
from plaingrad.backends.cpu.llvm.values import StructRef, Value, Variable
from plaingrad.backends.cpu.runtime import blocks
from plaingrad.backends.cpu.runtime.blocks import ARENA, HEADER, TAPE_CLASS
from plaingrad.backends.cpu.runtime.runtime_module import RuntimeModule

ACQUIRE = Prototype("plaingrad_arena_acquire", PTR)
RELEASE = Prototype("plaingrad_arena_release", VOID, (PTR,))
EMPTY = Prototype("plaingrad_arena_empty", VOID, (PTR,), "nounwind cold")
FOR_WORKER = Prototype("plaingrad_arena_for_worker", PTR, (PTR, I64))
REFILL = Prototype("plaingrad_arena_refill", PTR, (PTR, I64), "nounwind cold")
GROW = Prototype("plaingrad_arena_grow", PTR, (PTR, PTR, I64, I64), "nounwind cold")
DISCARD = Prototype("plaingrad_arena_discard", VOID, (PTR,), "nounwind cold")
CAP = "plaingrad_arena_cap"  # an i64: the most bytes that an idle arena keeps

_ALLOC = Prototype("arena.alloc", PTR, (PTR, I64))
_FREE = Prototype("arena.free", VOID, (PTR,))
_CREATE = Prototype("create", PTR)
_SWEEP = Prototype("sweep", VOID, (PTR, I64))
_TAPES_FROM = 4096  # a shorter tape is an ordinary block, so that a great many short ones stay cheap


def acquire(f: FunctionBuilder) -> Value:
    return MODULE.call(f, ACQUIRE)


def release(f: FunctionBuilder, arena: Value) -> None:
    MODULE.call(f, RELEASE, arena)


def empty(f: FunctionBuilder, arena: Value) -> None:
    MODULE.call(f, EMPTY, arena)


def for_worker(f: FunctionBuilder, arena: Value, worker: Value) -> Value:
    return MODULE.call(f, FOR_WORKER, arena, worker)


def alloc(f: FunctionBuilder, arena: Value, size: Value | int) -> Value:
    f.module.imports[REFILL.name] = MODULE
    return f.call(f.module.define(_ALLOC, _alloc), arena, size)


def free(f: FunctionBuilder, block: Value) -> None:
    f.call(f.module.define(_FREE, _free), block)


def grow(f: FunctionBuilder, arena: Value, block: Value, used: Value | int, needed: Value | int) -> Value:
    return MODULE.call(f, GROW, arena, block, used, needed)


def discard(f: FunctionBuilder, block: Value) -> None:
    MODULE.call(f, DISCARD, block)


def capacity(f: FunctionBuilder, block: Value) -> Value:
    return blocks.header_of(f, block).capacity


# The hot paths. Each module that uses them has its own copy, which LLVM may inline.


def _alloc(f: FunctionBuilder, arena: Value, size: Value) -> Value:
    size_class = blocks.class_of(f, size)
    idle = blocks.idle_list(f, arena, size_class)
    header = HEADER.at(idle.value)
    with f.if_(header.address.eq(0), likely=False):
        f.ret(f.call(REFILL, arena, size_class))
    idle.value = header.next_idle
    ARENA.at(arena).unsettled += 1
    return blocks.block_of(f, header)


def _free(f: FunctionBuilder, block: Value) -> None:
    with f.if_(block.ne(0), likely=True):
        header = blocks.header_of(f, block)
        owner = header.owner
        blocks.push_idle(f, owner, header)
        ARENA.at(owner).unsettled -= 1


# The shared module.


def _write(module: Module) -> None:
    module.storage(CAP, I64.itemsize, exported=True)
    module.define(_CREATE, _create)
    module.define(_SWEEP, _sweep)
    module.export(ACQUIRE, _acquire)
    module.export(RELEASE, _release)
    module.export(EMPTY, _empty)
    module.export(FOR_WORKER, _for_worker)
    module.export(REFILL, _refill)
    module.export(GROW, _grow)
    module.export(DISCARD, _discard)


def _cap(f: FunctionBuilder) -> Value:
    return f.load(I64, f.address_of(CAP))


def _create(f: FunctionBuilder) -> Value:
    arena = ARENA.at(f.call(Prototype("calloc", PTR, (I64, I64)), 1, blocks.ARENA_BYTES))
    with f.if_(arena.address.ne(0)):
        arena.earlier = arena.later = arena.address
    return arena.address


def _acquire(f: FunctionBuilder) -> None:
    """Arenas form a list that only grows, at its end, so a walk along it needs no lock."""
    link = f.variable(PTR, f.address_of(f.module.storage("arenas", PTR.itemsize)))
    with f.loop():
        arena = ARENA.at(Variable(PTR, link.value).atomic_load())
        with f.if_else(arena.address.eq(0)) as (at_end, found):
            with at_end:
                new = f.call(_CREATE)
                f.ret_if(new.eq(0), 0)
                with f.if_(Variable(PTR, link.value).compare_exchange(0, new).ne(0)):
                    f.call(blocks.FREE, new)
            with found:
                f.ret_if(arena["busy"].atomic_update("xchg", 1, "acquire").eq(0), arena.address)
                link.value = arena["next_arena"].address


def _release(f: FunctionBuilder, address: Value) -> None:
    arena = ARENA.at(address)
    with f.if_((arena.unsettled | arena.workers | arena.high_water).ne(0) | (arena.held > _cap(f))):
        f.call(_SWEEP, address, _cap(f))
    arena["busy"].atomic_store(0, "release")


def _empty(f: FunctionBuilder, address: Value) -> None:
    f.call(_SWEEP, address, 0)


def _sweep(f: FunctionBuilder, address: Value, keep: Value) -> None:
    """Make every block idle, the oldest first on each list. The workers share what is left of `keep`."""
    arena = ARENA.at(address)
    with f.if_(arena.unsettled.ne(0)):
        arena.unsettled = 0
        f.memzero(blocks.idle_list(f, address, 0).address, blocks.CLASSES * PTR.itemsize)
        header = f.variable(PTR, arena.earlier)
        with f.while_(lambda: header.value.ne(address)):
            blocks.push_idle(f, address, HEADER.at(header.value))
            header.value = HEADER.at(header.value).earlier
    arena.high_water = 0
    blocks.shed(f, address, keep)
    with f.range(1, arena.workers) as worker:
        child = blocks.worker_slot(f, address, worker).value
        with f.if_(child.ne(0)):
            f.call(_SWEEP, child, (keep - arena.held) // (arena.workers - 1))


def _for_worker(f: FunctionBuilder, arena: Value, worker: Value) -> Value:
    f.ret_if(worker.eq(0), arena)
    slot = blocks.worker_slot(f, arena, worker)
    with f.if_(slot.value.eq(0)):
        slot.value = f.call(_CREATE)
        ARENA.at(arena)["workers"].atomic_update("max", worker + 1)
    return slot.value


def _with_room(f: FunctionBuilder, arena: Value, size: Value, attempt: Callable[[], StructRef]) -> StructRef:
    """Ask the system for memory. Idle blocks go first if the arena is over its cap, or if the system refuses.

    A call that needs more than the cap may keep what it has needed. Otherwise blocks that are used in turn, such as a
    tape and a work array, would evict each other for as long as a loop runs.
    """
    fields = ARENA.at(arena)
    keep, header = f.variable(I64, f.max(_cap(f), fields.high_water) - size), f.variable(PTR)
    with f.loop() as loop:
        blocks.shed(f, arena, keep.value)
        is_all_needed = fields.held > keep.value
        header.value = attempt().address
        with f.if_(header.value.ne(0) & is_all_needed):
            fields.high_water = f.max(fields.high_water, fields.held + (fields.held >> 3))
        loop.exit_if(header.value.ne(0))
        f.ret_if(keep.value <= 0, 0)
        keep.value = 0
    return HEADER.at(header.value)


def _refill(f: FunctionBuilder, arena: Value, size_class: Value) -> Value:
    size = blocks.capacity_of(size_class)
    header = _with_room(f, arena, size, lambda: blocks.obtain(f, arena, size_class, size))
    ARENA.at(arena).unsettled += 1
    return blocks.block_of(f, header)


def _grow(f: FunctionBuilder, arena: Value, block: Value, used: Value, needed: Value) -> Value:
    had = f.variable(I64, 0)
    with f.if_(block.ne(0)):
        header = blocks.header_of(f, block)
        had.value = header.capacity
        f.ret_if(f.compare("ule", needed, had.value), block)
        with f.if_(header.size_class.eq(TAPE_CLASS)):
            wanted = f.math("umax", needed, had.value + (had.value >> 1))
            f.ret(blocks.block_of(f, _with_room(f, arena, wanted, lambda: blocks.enlarge(f, header, used, wanted))))
    size, new = f.math("umax", needed, 2 * had.value), f.variable(PTR)
    with f.if_else(f.compare("ult", size, _TAPES_FROM)) as (short, long):
        with short:
            new.value = f.call(f.module.define(_ALLOC, _alloc), arena, size)
        with long:
            new.value = f.call(f.module.define(Prototype("take_tape", PTR, (PTR, I64)), _take_tape), arena, size)
    with f.if_(new.value.ne(0) & block.ne(0)):
        f.memcpy(new.value, block, used)
        free(f, block)
    return new.value


def _discard(f: FunctionBuilder, block: Value) -> None:
    with f.if_(block.ne(0)):
        blocks.unlink(f, header := blocks.header_of(f, block))
        blocks.dispose(f, header)


def _take_tape(f: FunctionBuilder, arena: Value, size: Value) -> Value:
    # One count is for the block. The other is never taken back, so that the release puts the tapes in order.
    ARENA.at(arena).unsettled += 2
    idle = blocks.idle_list(f, arena, TAPE_CLASS)
    header = HEADER.at(idle.value)
    with f.if_(header.address.eq(0)):
        f.ret(blocks.block_of(f, _with_room(f, arena, size, lambda: blocks.obtain(f, arena, TAPE_CLASS, size))))
    idle.value = header.next_idle
    return f.call(GROW, arena, blocks.block_of(f, header), 0, size)


def _set_cap(library: Library) -> None:
    ctypes.c_int64.from_address(library[CAP]).value = min(host.memory_bytes() // 8, 2 << 30)


MODULE = RuntimeModule(_write, level=0, prepare=_set_cap)
