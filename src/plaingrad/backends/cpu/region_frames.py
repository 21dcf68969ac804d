"""Bufferisation: where each value of a region is while the region is emitted, and which memory the region owns.

Ownership is decided at compile time. Each storage has one owning region, and *holders*: the variables that are
views of it. It is freed after the last use of its last holder, unless a node has taken it over by then.
"""

from __future__ import annotations

from collections import ChainMap, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import Protocol, TypeAlias

import numpy as np

from plaingrad.backends.cpu import vectors
from plaingrad.backends.cpu.alias_analysis import SMALL, Aliasing, is_small
from plaingrad.backends.cpu.arithmetic import type_of
from plaingrad.backends.cpu.arrays import MemRef, Pointer, Storage, stored_type
from plaingrad.backends.cpu.bridge import Context
from plaingrad.backends.cpu.closures import Task
from plaingrad.backends.cpu.fusion import parallel
from plaingrad.backends.cpu.fusion.kernel import Stream, transfer
from plaingrad.backends.cpu.llvm.builder import Prototype
from plaingrad.backends.cpu.llvm.types import PTR, Type
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.rollback import Rollback
from plaingrad.backends.cpu.runtime import arena
from plaingrad.backends.cpu.symbolic_sizes import Count, count_of, product, saturated, static_size, value_of
from plaingrad.backends.cpu.vectorize.profitability import Planner
from plaingrad.backends.remarks import Remark, RemarkKind
from plaingrad.ir import OBJECT, ArrayType, Atom, Const, Function, Location, Node, Region, Size, Var
from plaingrad.primitives.elementwise import Ufunc
from plaingrad.primitives.indexing import POINT
from plaingrad.primitives.shapes import Empty

# A scalar or a small array in registers, with its elements in C order, or else an array in memory.
Held: TypeAlias = Value | MemRef
Lowering: TypeAlias = Callable[["RegionFrame", Node], Sequence[Held]]
LOWERINGS: dict[type, Lowering] = {}


def lowers(family: type) -> Callable[[Lowering], Lowering]:
    """Make the decorated function the native code of a class of primitives."""
    return lambda lowering: LOWERINGS.setdefault(family, lowering)


class ModuleContext(Protocol):
    """What a frame needs of the whole."""

    aliasing: Aliasing
    planner: Planner
    remarks: list[Remark]
    rollback: Rollback

    def schedule(self, region: Region) -> Sequence[Node]: ...

    def lowering(self, node: Node) -> Lowering: ...

    def is_native(self, node: Node) -> bool: ...

    def signature(self, function: Function) -> Prototype: ...

    def reaches_caller(self, var: Var) -> bool: ...

    def history_of(self, atom: Atom) -> Collection[Atom]: ...


def register_type(type: ArrayType) -> Type:
    return vectors.of_lanes(type_of(type.dtype), static_size(type.shape) or 1)


def lane_numbers(shape: Sequence[int]) -> np.ndarray[tuple[int, ...], np.dtype[np.int64]]:
    """The lane of each element of a small array, on which NumPy can work out a shuffle."""
    return np.arange(static_size(shape) or 1).reshape(shape)


def window_lanes(node: Node) -> np.ndarray[tuple[int, ...], np.dtype[np.int64]]:
    """The lanes of the constant window that a node reads or updates. In code that never runs, it may lie outside."""
    steps, lanes = node.primitive.steps, lane_numbers(node.inputs[0].type.shape)
    window = [int(atom.value) for atom in node.primitive.index_operands(node.inputs) if isinstance(atom, Const)]
    for axis, step in reversed(list(enumerate(steps))):
        start, length = window[axis], lanes.shape[axis]
        places = start % length if step == POINT else [(start + step * n) % length for n in range(window.pop())]
        lanes = np.asarray(lanes.take(places, axis))
    return lanes


class RegionFrame:
    def __init__(
        self, program: ModuleContext, context: Context, region: Region, outer: ChainMap[Var, Held], depth: int
    ) -> None:
        self.program, self.aliasing, self.context, self.f = program, program.aliasing, context, context.f
        self.region, self.depth = region, depth
        self.is_worker = False  # Whether the code runs in a chunk of a loop or a map that is spread over threads.
        self.is_cold = False  # Whether the code next to never runs, and so had better be short than fast.
        self.keeps_order = False  # Whether its loops must sum in order, as they do for other iterations in lanes.
        self.precedes_speculation = False  # Whether a speculation may fail once the region has run.
        self.is_saved = False  # Whether the undo log already has all that the code may overwrite.
        self.values = outer.new_child()
        self._nodes = program.schedule(region)
        self._position = -1
        self._last_speculation = program.rollback.last_speculation(self._nodes)
        self._last_uses: dict[Var, int] = {}
        for position, node in enumerate(self._nodes):
            self._last_uses |= dict.fromkeys(node.uses(), position)
            if node.state is not None:  # Its operands outlive the node, which therefore takes over none of them.
                self._last_uses |= {atom: position + 1 for atom in node.state.operands if type(atom) is Var}
        self._last_uses |= {atom: len(self._nodes) for atom in region.results if type(atom) is Var}
        self._holders: dict[Storage, dict[Var, None]] = {}
        self._doubtful: dict[Storage, None] = {}  # Those that may have no holder.

    def inner(self, region: Region, loops: int = 0) -> RegionFrame:
        """The frame of a nested region, which so far owns nothing."""
        frame = RegionFrame(self.program, self.context, region, self.values, self.depth + loops)
        frame.is_worker, frame.is_cold, frame.keeps_order = self.is_worker, self.is_cold, self.keeps_order
        frame.precedes_speculation = self.precedes_speculation or self._last_speculation > self._position - loops
        frame.is_saved = self.is_saved
        return frame

    def worker(self, task: Task, region: Region, needed: Iterable[Var]) -> RegionFrame:
        """The frame of a region in the task's function, into which it takes the `needed` variables."""
        taken = {var: self.values[var] for var in needed}
        values = {
            var: task.array(held) if isinstance(held, MemRef) else task.value(held) for var, held in taken.items()
        }
        frame = RegionFrame(self.program, task.context, region, ChainMap(values), self.depth + 1)
        frame.is_worker = frame.is_saved = True
        return frame

    def run(self) -> None:
        """Emit the nodes. What the region's results need stays allocated until `close`."""
        dying = defaultdict(list)
        for var, position in self._last_uses.items():
            dying[position].append(var)
        self._free_unheld()
        for position, node in enumerate(self._nodes):
            self._position = position
            self.bind(node.results, self.program.lowering(node)(self, node))
            for var in dying[position]:
                self._let_go(var)
            self._free_unheld()
        self._position = len(self._nodes)

    def close(self) -> None:
        for holders in self._holders.values():
            holders.clear()
        self._doubtful = dict.fromkeys(self._holders)
        self._free_unheld()

    def remark(self, location: Location, kind: RemarkKind, text: str) -> None:
        self.program.remarks.append(Remark(location, kind, text))

    # Reading values.

    def count(self, size: Size | Atom) -> Count:
        return size if isinstance(size, int) else count_of(self.register(size))

    def counts(self, sizes: Iterable[Size | Atom]) -> tuple[Count, ...]:
        return tuple(map(self.count, sizes))

    def held(self, atom: Atom) -> Held:
        if isinstance(atom, Var):
            return self.values[atom]
        f, value = self.f, atom.value
        if value.dtype == OBJECT:
            objects = [f.const(PTR, 0) if each is None else self.context.constant(each) for each in value.flat]
            return self._spilled(objects, atom.type) if value.ndim else objects[0]
        if value.size == 1:
            return f.const(type_of(value.dtype), value.item())
        if 0 < value.size <= SMALL:
            return f.const_vector(type_of(value.dtype), value.ravel().tolist())
        return self.array(atom)

    def register(self, atom: Atom, shape: Sequence[int] = ()) -> Value:
        """The elements of `atom` broadcast to a small shape, except that a scalar stays one."""
        held = self.held(atom)
        if isinstance(held, MemRef):
            return vectors.load(self.f, held.data, shape, held.broadcast(self.f, shape).strides)
        if held.type.lanes is None:
            return held
        return vectors.pick(self.f, held, np.broadcast_to(lane_numbers(atom.type.shape), shape).ravel().tolist())

    def array(self, atom: Atom) -> MemRef:
        """`atom` in memory, where it may only be read."""
        if type(atom) is Const and atom.type.dtype != OBJECT:
            address = self.f.address_of(self.f.module.constant(atom.value.tobytes()))
            return MemRef.dense(Pointer(address, atom.type.dtype), atom.type.shape)
        held = self.held(atom)
        return held if isinstance(held, MemRef) else self._spilled([held], atom.type)

    def scratch(self, type: ArrayType) -> MemRef:
        """Room on the machine's stack for a static shape. Nothing owns it, so it never outlives an iteration."""
        address = self.f.alloca(stored_type(type.dtype), max(static_size(type.shape) or 0, 1), align=32)
        return MemRef.dense(Pointer(address, type.dtype), type.shape)

    def _spilled(self, parts: Sequence[Value], type: ArrayType) -> MemRef:
        array = self.scratch(type)
        for position, part in enumerate(parts):
            array.data.shifted(self.f, position).store(self.f, part)
        return array

    # Defining values.

    def bind(self, variables: Sequence[Var], values: Sequence[Held]) -> None:
        """Define the variables and the sizes that they bind, and put each value where its variable belongs."""
        for var, held in zip(variables, values, strict=True):
            if isinstance(held, MemRef):
                self.values.update((size, value_of(self.f, held.shape[axis])) for axis, size in var.bound_sizes)
            else:
                self.values[var] = self.f.coerce(held, register_type(var.type))
        for var, held in zip(variables, values):
            if not self.aliasing.in_registers(var):
                array = held.restated(self.counts(var.type.shape)) if isinstance(held, MemRef) else self.array(var)
                self._hold(var, array)
            elif isinstance(held, MemRef):
                strides = held.restated(var.type.shape).strides
                self.values[var] = vectors.load(self.f, held.data, var.type.shape, strides)

    def _hold(self, var: Var, array: MemRef) -> None:
        self.values[var] = array
        if array.storage in self._holders and self._is_live(var):
            self._holders[array.storage][var] = None

    def _let_go(self, var: Var) -> None:
        if isinstance(array := self.values[var], MemRef) and array.storage in self._holders:
            self._holders[array.storage].pop(var, None)
            self._doubtful[array.storage] = None

    def _is_live(self, var: Var) -> bool:
        return self._last_uses.get(var, -1) > self._position

    # Memory.

    def adopt(self, data: Pointer, shape: Sequence[Count], block: Value, capacity: Count) -> MemRef:
        """Become the owner of a dense array."""
        storage = Storage(block, capacity)
        self._holders[storage], self._doubtful[storage] = {}, None
        return MemRef.dense(data, shape, storage)

    def allocate(self, like: Var, shape: Sequence[Count]) -> MemRef:
        """A new array, which is to become `like` or a version of it."""
        dtype = like.type.dtype
        block = self.context.alloc(saturated(self.f, product(shape) * stored_type(dtype).itemsize))
        return self.adopt(Pointer(block, dtype, self.aliasing.family(like)), shape, block, product(shape))

    def room_for(self, var: Var) -> MemRef:
        """Where a node can put its result `var`."""
        if self.aliasing.in_registers(var):
            return self.scratch(var.type)
        return self.allocate(var, self.counts(var.type.shape))

    def give_up(self, array: MemRef) -> Storage:
        """Stop owning the array's storage, which the caller passes on."""
        assert array.storage is not None
        del self._holders[array.storage]
        return array.storage

    def _free_unheld(self) -> None:
        doubtful, self._doubtful = self._doubtful, {}
        for storage in [storage for storage in doubtful if not self._holders.get(storage, True)]:
            del self._holders[storage]
            arena.free(self.f, storage.block)
            # The block may come back in another family, and no access may cross from one use to the next.
            self.f.emit('fence syncscope("singlethread") seq_cst')

    def needs_saving(self, var: Var, *, repeats: bool = False) -> bool:
        """Whether what the current node writes to `var` may have to be undone."""
        is_exposed = self.precedes_speculation or self._last_speculation > self._position - repeats
        return is_exposed and not self.is_saved and bool(self.program.rollback.watches_of(var))

    def save(self, var: Var, part: MemRef) -> None:
        """The current node is about to overwrite this part of `var`."""
        if self.needs_saving(var):
            with self.program.rollback.saving(self.context, var) as save:
                save(part)

    def assign(self, target: MemRef, source: Atom | Held, combine: Ufunc | None = None) -> None:
        """Copy `source`, broadcast, to `target`, or combine it with what is there. They do not overlap."""
        if isinstance(source, Var | Const):
            if combine is None and is_small(source.type) and source.type.shape == target.shape:
                shape = source.type.shape
                vectors.store(self.f, self.register(source, shape), target.data, shape, target.strides)
                return
            source = self.array(source) if source.type.shape else self.held(source)
        if isinstance(source, Value):
            stream = Stream(source, (0,) * len(target.shape))
        else:
            stream = Stream.over(source.broadcast(self.f, target.shape))
        parallel.run(self.context, transfer(stream, target, combine), self.depth)

    def settle(self, home: MemRef, final: Held) -> None:
        """Bring the last version of a dense array back to where its first one was, unless it has stayed there."""
        if isinstance(final, Value):
            vectors.store(self.f, final, home.data, home.static_shape, home.strides)
            return
        with self.f.if_(final.data.address.ne(home.data.address)):
            self.assign(home, final.restated(home.shape))

    def copy(self, source: MemRef, like: Var) -> MemRef:
        fresh = self.allocate(like, source.shape)
        self.assign(fresh, source)
        return fresh

    def isolate(self, atom: Atom, busy: Collection[Atom] = (), *, insists: bool = False) -> MemRef | None:
        """The array, if the current node may overwrite it: it is owned, and no longer needed, by `busy` either.

        Views of it that are still needed get memory of their own. They are no larger, and mostly far smaller. If the
        node `insists`, so does the array itself.
        """
        array = self.held(atom)
        if not (isinstance(array, MemRef) and isinstance(atom, Var) and array.is_whole):
            return None
        if array.storage not in self._holders or (not insists and (self._is_live(atom) or atom in busy)):
            return None
        holders = self._holders[array.storage]
        for var in [var for var in holders if self._is_live(var) or var in busy]:
            del holders[var]
            self._doubtful[array.storage] = None
            self._evict(var)
        return array

    def _evict(self, var: Var) -> None:
        view = self.array(var)
        compact = tuple(1 if stride == 0 else size for size, stride in zip(view.shape, view.strides))
        copy = self.copy(replace(view, shape=compact), var)
        assert copy.storage is not None
        self.values[var] = copy if compact == view.shape else copy.broadcast(self.f, view.shape)
        self._holders[copy.storage][var] = None

    def take(self, atom: Atom, like: Var, busy: Collection[Atom] = ()) -> MemRef:
        """An array with the contents of `atom` that the current node may overwrite, and that is to become `like`."""
        history = self.program.history_of(atom)
        if (not history or like in history) and (array := self.isolate(atom, busy, insists=like in history)):
            return array
        assert atom not in self.aliasing.pinned
        fresh = self.allocate(like, self.counts(atom.type.shape))
        is_garbage = type(atom) is Var and atom.node and isinstance(atom.node.primitive, Empty)
        if not is_garbage or atom.type.dtype == OBJECT:
            self.assign(fresh, atom)
        return fresh

    def take_dense(self, atom: Atom, like: Var, busy: Collection[Atom] = ()) -> MemRef:
        array = self.take(atom, like, busy)
        return array if array.is_dense else self.copy(array, like)

    def hand_over(self, branches: Sequence[RegionFrame], kept: Collection[Atom]) -> None:
        """Give to every branch the storages that nothing needs after the current node, nor `kept` does."""
        for storage, holders in list(self._holders.items()):
            if not any(self._is_live(var) or var in kept for var in holders):
                del self._holders[storage]
                for branch in branches:
                    branch._holders[storage] = {var: None for var in holders if branch._is_live(var)}
                    branch._doubtful[storage] = None
