"""The layout of arenas and their blocks, and the slow paths on which blocks come from and go back to the system.

A block is one cache line of header and then its bytes. An arena has a ring of all its blocks, in the order of
their making, and a list of idle blocks for each size class.
"""

from __future__ import annotations

from plaingrad.backends.cpu.llvm import host
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder, Prototype
from plaingrad.backends.cpu.llvm.types import I1, I8, I64, PTR, VOID
from plaingrad.backends.cpu.llvm.values import Struct, StructRef, Value, Variable

CLASSES = 256
TAPE_CLASS = 0  # no size falls in this class: its blocks have whatever capacity they grew to
MAPPED_FROM = 256 << 10
_COLOURED_FROM = 16 << 10
_LARGEST = 1 << 56
_ALIASING_PERIOD = 4096
_COLOUR_STEP = 23 * host.CACHE_LINE  # of any eight blocks in a row, no two come within five lines

HEADER = Struct(earlier=PTR, later=PTR, next_idle=PTR, owner=PTR, size_class=I64, capacity=I64, base=PTR, extent=I64)

# An arena opens with the links of a header, and so is itself the end of its ring.
ARENA = Struct(
    earlier=PTR,
    later=PTR,
    unsettled=I64,  # blocks in use, plus one if a tape was taken: while this is zero, a release has nothing to do
    held=I64,  # bytes from the system
    high_water=I64,  # a little over the most that this call has needed at once, if that has passed the cap
    colour=I64,
    busy=I64,
    next_arena=PTR,
    workers=I64,  # one more than the highest index of a worker that has an arena under this one
)
ARENA_BYTES = ARENA.size + PTR.itemsize * (CLASSES + host.MAX_THREADS)

_MALLOC = Prototype("malloc", PTR, (I64,))
FREE = Prototype("free", VOID, (PTR,))


def header_of(f: FunctionBuilder, block: Value) -> StructRef:
    return HEADER.at(f.gep(I8, block, -HEADER.size))


def block_of(f: FunctionBuilder, header: StructRef) -> Value:
    return f.gep(I8, header.address, HEADER.size)


def idle_list(f: FunctionBuilder, arena: Value, size_class: Value | int) -> Variable:
    return Variable(PTR, f.gep(PTR, f.gep(I8, arena, ARENA.size), size_class))


def worker_slot(f: FunctionBuilder, arena: Value, worker: Value) -> Variable:
    return Variable(PTR, f.gep(PTR, f.gep(I8, arena, ARENA.size), worker + CLASSES))


def push_idle(f: FunctionBuilder, arena: Value, header: StructRef) -> None:
    idle = idle_list(f, arena, header.size_class)
    header.next_idle = idle.value
    idle.value = header.address


def class_of(f: FunctionBuilder, size: Value) -> Value:
    """Four classes to each doubling, named by the top three bits of the last offset in the block."""
    last = f.math("umax", size, host.CACHE_LINE) - 1
    shift = 61 - f.intrinsic("ctlz.i64", I64, last, f.const(I1, 1))
    return (shift << 2) + f.binary("lshr", last, shift)


def capacity_of(size_class: Value) -> Value:
    return ((size_class & 3) + 5) << ((size_class >> 2) - 1)


def link(f: FunctionBuilder, header: StructRef) -> None:
    """Point the neighbours that `header` names back at it."""
    HEADER.at(header.earlier).later = header.address
    HEADER.at(header.later).earlier = header.address


def obtain(f: FunctionBuilder, arena: Value, size_class: Value | int, capacity: Value) -> StructRef:
    """The header of a new block, last in the arena's ring. Its address is null if there is no memory."""
    signature = Prototype("obtain", PTR, (PTR, I64, I64))
    return HEADER.at(f.call(f.module.define(signature, _obtain), arena, size_class, capacity))


def _obtain(f: FunctionBuilder, address: Value, size_class: Value, capacity: Value) -> Value:
    arena = ARENA.at(address)
    f.ret_if(f.compare("uge", capacity - 1, _LARGEST), 0)
    # Loads wait for stores whose addresses agree in their low 12 bits, so large blocks start at staggered offsets.
    period = f.select(capacity >= _COLOURED_FROM, _ALIASING_PERIOD, host.CACHE_LINE)
    extent = capacity + period + HEADER.size
    base = f.variable(PTR)
    with f.if_else(capacity >= MAPPED_FROM) as (large, small):
        with large:
            base.value = host.map_pages(f, extent)
        with small:
            base.value = f.call(_MALLOC, extent)
    f.ret_if(base.value.eq(0), 0)
    arena.colour += f.select(capacity >= _COLOURED_FROM, _COLOUR_STEP, 0)
    header = HEADER.at(f.gep(I8, base.value, (arena.colour - f.cast("ptrtoint", base.value, I64)) & (period - 1)))
    header.owner, header.size_class, header.capacity = address, size_class, capacity
    header.base, header.extent = base.value, extent
    header.earlier, header.later = arena.earlier, address
    link(f, header)
    arena.held += extent
    return header.address


def unlink(f: FunctionBuilder, header: StructRef) -> None:
    HEADER.at(header.earlier).later = header.later
    HEADER.at(header.later).earlier = header.earlier


def dispose(f: FunctionBuilder, header: StructRef) -> None:
    """Give a block back to the system. It is in no ring and on no list."""
    f.call(f.module.define(Prototype("dispose", VOID, (PTR,)), _dispose), header.address)


def _dispose(f: FunctionBuilder, address: Value) -> None:
    header = HEADER.at(address)
    ARENA.at(header.owner).held -= header.extent
    with f.if_else(header.capacity >= MAPPED_FROM) as (large, small):
        with large:
            host.unmap_pages(f, header.base, header.extent)
        with small:
            f.call(FREE, header.base)


def shed(f: FunctionBuilder, arena: Value, keep: Value | int) -> None:
    """Give idle blocks back to the system, the largest classes first and tapes last, until `keep` bytes are held."""
    f.call(f.module.define(Prototype("shed", VOID, (PTR, I64)), _shed), arena, keep)


def _shed(f: FunctionBuilder, arena: Value, keep: Value) -> None:
    with f.range(CLASSES - 1, -1, -1) as size_class:
        f.ret_if(ARENA.at(arena).held <= keep)
        idle = idle_list(f, arena, size_class)
        with f.while_(lambda: idle.value.ne(0) & (ARENA.at(arena).held > keep)):
            header = HEADER.at(idle.value)
            idle.value = header.next_idle
            unlink(f, header)
            dispose(f, header)


def enlarge(f: FunctionBuilder, header: StructRef, used: Value, capacity: Value) -> StructRef:
    """The header of the same tape with a greater capacity. If its address is null, the tape is as it was."""
    signature = Prototype("enlarge", PTR, (PTR, I64, I64))
    return HEADER.at(f.call(f.module.define(signature, _enlarge), header.address, used, capacity))


def _enlarge(f: FunctionBuilder, address: Value, used: Value, capacity: Value) -> Value:
    old = HEADER.at(address)
    with f.if_((old.capacity >= MAPPED_FROM) & f.compare("ult", capacity, _LARGEST)):
        added, offset = capacity - old.capacity, f.cast("ptrtoint", address, I64) - f.cast("ptrtoint", old.base, I64)
        base = host.remap_pages(f, old.base, old.extent, old.extent + added)
        f.ret_if(base.eq(0), 0)
        moved = HEADER.at(f.gep(I8, base, offset))
        moved.base, moved.capacity = base, capacity
        moved.extent += added
        ARENA.at(moved.owner).held += added
        link(f, moved)
        f.ret(moved.address)
    new = obtain(f, old.owner, TAPE_CLASS, capacity)
    with f.if_(new.address.ne(0)):
        f.memcpy(block_of(f, new), block_of(f, old), used)
        unlink(f, new)
        new.earlier, new.later = old.earlier, old.later
        link(f, new)
        dispose(f, old)
    return new.address
