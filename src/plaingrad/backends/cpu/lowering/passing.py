"""Calling conventions: how a value enters or leaves a region or a function, as a fixed list of LLVM values."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from plaingrad.backends.cpu.alias_analysis import Aliasing
from plaingrad.backends.cpu.arrays import MemRef, Pointer
from plaingrad.backends.cpu.llvm.types import I64, PTR, Type
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.region_frames import Held, RegionFrame, register_type
from plaingrad.backends.cpu.symbolic_sizes import Count, count_of, value_of
from plaingrad.ir import Atom, Var


@dataclass(frozen=True)
class CallingConvention:
    """How a value becomes `var`. This base passes it in registers."""

    var: Var

    @property
    def types(self) -> list[Type]:
        return [register_type(self.var.type)]

    def pack(self, frame: RegionFrame, atom: Atom) -> list[Value]:
        return [frame.f.coerce(frame.register(atom, self.var.type.shape), self.types[0])]

    def unpack(self, frame: RegionFrame, values: Iterator[Value], base: MemRef | None) -> Held:
        return next(values)

    def _runtime_sizes(self, frame: RegionFrame, array: MemRef) -> list[Value]:
        return [value_of(frame.f, size) for size, known in zip(array.shape, self.var.type.shape) if type(known) is Var]

    def _shape(self, values: Iterator[Value]) -> tuple[Count, ...]:
        return tuple(size if type(size) is int else count_of(next(values)) for size in self.var.type.shape)

    @property
    def _size_types(self) -> list[Type]:
        return [I64 for size in self.var.type.shape if type(size) is Var]

    def _pointer(self, frame: RegionFrame, address: Value) -> Pointer:
        return Pointer(address, self.var.type.dtype, frame.aliasing.family(self.var))


class Owned(CallingConvention):
    """A dense array, together with the ownership of its storage."""

    @property
    def types(self) -> list[Type]:
        return [PTR, PTR, I64, *self._size_types]

    def move(self, frame: RegionFrame, atom: Atom, busy: Collection[Atom]) -> list[Value]:
        array = frame.take_dense(atom, self.var, busy)
        storage = frame.give_up(array)
        capacity = value_of(frame.f, storage.capacity)
        return [array.data.address, storage.block, capacity, *self._runtime_sizes(frame, array)]

    def unpack(self, frame: RegionFrame, values: Iterator[Value], base: MemRef | None) -> Held:
        address, block, capacity = next(values), next(values), next(values)
        return frame.adopt(self._pointer(frame, address), self._shape(values), block, count_of(capacity))


class Borrowed(CallingConvention):
    """Any array, which is only read."""

    @property
    def types(self) -> list[Type]:
        return [PTR, *self._size_types, *[I64] * self.var.type.ndim]

    def pack(self, frame: RegionFrame, atom: Atom) -> list[Value]:
        array = frame.array(atom)
        strides = [value_of(frame.f, stride) for stride in array.strides]
        return [array.data.address, *self._runtime_sizes(frame, array), *strides]

    def unpack(self, frame: RegionFrame, values: Iterator[Value], base: MemRef | None) -> Held:
        data, shape = self._pointer(frame, next(values)), self._shape(values)
        return MemRef(data, shape, tuple(count_of(next(values)) for _ in shape))


class Contiguous(Borrowed):
    """A dense array, which is only read. The receiver's loops know its strides, and any other view is copied."""

    @property
    def types(self) -> list[Type]:
        return [PTR, *self._size_types]

    def pack(self, frame: RegionFrame, atom: Atom) -> list[Value]:
        array = frame.array(atom)
        array = array if array.is_dense else frame.copy(array, Var(atom.type))
        return [array.data.address, *self._runtime_sizes(frame, array)]

    def unpack(self, frame: RegionFrame, values: Iterator[Value], base: MemRef | None) -> Held:
        return MemRef.dense(self._pointer(frame, next(values)), self._shape(values))


class Prefix(CallingConvention):
    """The length of a prefix of `base`, which the receiver has already."""

    @property
    def types(self) -> list[Type]:
        return [I64]

    def pack(self, frame: RegionFrame, atom: Atom) -> list[Value]:
        return [value_of(frame.f, frame.count(atom.type.shape[0]))]

    def unpack(self, frame: RegionFrame, values: Iterator[Value], base: MemRef | None) -> Held:
        assert base is not None
        return base.prefix(count_of(next(values)))


def way_for(aliasing: Aliasing, var: Var, is_prefix: bool) -> CallingConvention:
    return CallingConvention(var) if aliasing.in_registers(var) else Prefix(var) if is_prefix else Owned(var)


def pack(
    frame: RegionFrame, ways: Sequence[CallingConvention], atoms: Sequence[Atom], busy: Collection[Atom] = ()
) -> list[Value]:
    """The values that pass the atoms on. `busy` are those that the current node goes on reading."""
    pairs = list(zip(ways, atoms, strict=True))
    # Whatever is not owned is packed last, since a move can send a view to other memory.
    kept = {*busy, *(atom for way, atom in pairs if not isinstance(way, Owned))}
    moved = {
        position: way.move(frame, atom, kept.union(atoms[position + 1 :]))
        for position, (way, atom) in enumerate(pairs)
        if isinstance(way, Owned)
    }
    return [
        value for position, (way, atom) in enumerate(pairs) for value in moved.get(position) or way.pack(frame, atom)
    ]


def unpack(
    frame: RegionFrame, ways: Sequence[CallingConvention], values: Sequence[Value], bases: Sequence[MemRef | None]
) -> list[Held]:
    remaining = iter(values)
    return [way.unpack(frame, remaining, base) for way, base in zip(ways, bases, strict=True)]


def bases_of(frame: RegionFrame, ways: Sequence[CallingConvention], results: Sequence[Var]) -> list[MemRef | None]:
    """For each result of a node that comes as a prefix, the array of which it is one."""
    prefixes = frame.aliasing.prefixes
    return [frame.array(prefixes[var]) if isinstance(way, Prefix) else None for way, var in zip(ways, results)]


def types_of(ways: Sequence[CallingConvention]) -> list[Type]:
    return [type for way in ways for type in way.types]
