"""Strided memory references: an array in memory is an address, sizes and strides. A view emits next to nothing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from plaingrad.backends.cpu.arithmetic import DType, type_of
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder
from plaingrad.backends.cpu.llvm.types import I1, I8, PTR, Type
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.symbolic_sizes import Count, count_of, dense_strides, product, value_of
from plaingrad.primitives.indexing import POINT

T = TypeVar("T")


def stored_type(dtype: DType) -> Type:
    """The type of one element in memory."""
    return I8 if dtype.kind == "b" else type_of(dtype)


@dataclass(frozen=True)
class Pointer:
    """The address of an element. Pointers of different `family` never reach one element, if either writes it."""

    address: Value
    dtype: DType
    family: int | None = None

    def at(self, address: Value) -> Pointer:
        """A pointer to other memory of the same dtype and family."""
        return Pointer(address, self.dtype, self.family)

    def shifted(self, f: FunctionBuilder, elements: Count) -> Pointer:
        if elements == 0:
            return self
        text = f"getelementptr inbounds {stored_type(self.dtype)}, {self.address}, {value_of(f, elements)}"
        return self.at(f.assign(PTR, text))

    def load(self, f: FunctionBuilder, lanes: int | None = None) -> Value:
        type = stored_type(self.dtype).vector(lanes)
        loaded = f.assign(type, f"load {type}, {self.address}, align {type.itemsize}{self._metadata}")
        return loaded.ne(0) if self.dtype.kind == "b" else loaded

    def store(self, f: FunctionBuilder, value: Value) -> None:
        stored = f.cast("zext", value, I8) if value.type.element == I1 else value
        f.emit(f"store {stored}, {self.address}, align {stored.type.itemsize}{self._metadata}")

    @property
    def _metadata(self) -> str:
        if self.family is None:
            return ""
        family = f'!{{!"{self.family}", !{{!"arrays"}}, i64 0}}'
        return f", !tbaa !{{{family}, {family}, i64 0}}"


@dataclass(frozen=True, eq=False)
class Storage:
    """Memory that can be owned. `block` is the arena's, or null for a caller's array. `capacity` counts elements."""

    block: Value
    capacity: Count


@dataclass(frozen=True)
class MemRef:
    """Strides count elements. One that `is_whole` starts where its storage does, and reaches no element twice."""

    data: Pointer
    shape: tuple[Count, ...]
    strides: tuple[Count, ...]
    storage: Storage | None = None
    is_whole: bool = False

    @staticmethod
    def dense(data: Pointer, shape: Sequence[Count], storage: Storage | None = None) -> MemRef:
        return MemRef(data, tuple(shape), dense_strides(shape), storage, is_whole=storage is not None)

    @property
    def dtype(self) -> DType:
        return self.data.dtype

    @property
    def size(self) -> Count:
        return product(self.shape)

    @property
    def static_shape(self) -> list[int]:
        """The shape of an array that has no runtime size."""
        sizes = [size for size in self.shape if isinstance(size, int)]
        assert len(sizes) == len(self.shape)
        return sizes

    @property
    def is_dense(self) -> bool:
        """Whether it is known to be contiguous, in C order."""
        return all(n == 1 or a == b for n, a, b in zip(self.shape, self.strides, dense_strides(self.shape)))

    def restated(self, shape: Sequence[Count]) -> MemRef:
        """The same array, in sizes that are equal to its own at run time."""
        if tuple(shape) == self.shape:
            return self
        return replace(self, shape=tuple(shape), strides=dense_strides(shape) if self.is_dense else self.strides)

    def prefix(self, length: Count) -> MemRef:
        return replace(self, shape=(length, *self.shape[1:]))

    def permuted(self, axes: Sequence[int]) -> MemRef:
        return replace(self, shape=tuple(self.shape[a] for a in axes), strides=tuple(self.strides[a] for a in axes))

    def reshaped(self, shape: Sequence[Count]) -> MemRef | None:
        """A view of that shape, if there surely is one."""
        if self.is_dense:
            return replace(self, shape=tuple(shape), strides=dense_strides(shape))
        axes = matching_axes(shape, self.shape)
        if axes is None:
            return None
        return replace(self, shape=tuple(shape), strides=tuple(0 if a is None else self.strides[a] for a in axes))

    def broadcast(self, f: FunctionBuilder, shape: Sequence[Count]) -> MemRef:
        added = len(shape) - len(self.shape)
        strides = [stride_along(f, *axis) for axis in zip(self.shape, self.strides, shape[added:])]
        return MemRef(self.data, tuple(shape), (0,) * added + tuple(strides), self.storage)

    def window(self, f: FunctionBuilder, steps: Sequence[int], window: Sequence[Count]) -> MemRef:
        """The part that a `Windowed` primitive names: by a start for each axis, then a size for each that stays."""
        data = self.data
        for start, stride in zip(window, self.strides):
            data = data.shifted(f, start * stride)
        strides = tuple(stride * step for stride, step in zip(self.strides, steps) if step != POINT)
        return MemRef(data, tuple(window[len(steps) :]), strides, self.storage)

    def item(self, f: FunctionBuilder, index: Count) -> MemRef:
        return MemRef(self.data.shifted(f, index * self.strides[0]), self.shape[1:], self.strides[1:], self.storage)


def stride_along(f: FunctionBuilder, size: Count, stride: Count, extent: Count) -> Count:
    """The stride of an axis that is walked `extent` times, where its `size` is either that or 1."""
    if size == 1:
        return 0
    if size == extent or isinstance(size, int) or stride == 0:
        return stride
    return count_of(f.select(value_of(f, size).eq(1), 0, value_of(f, stride)))


def matching_axes(shape: Sequence[T], other: Sequence[T]) -> tuple[int | None, ...] | None:
    """For each axis of `shape`, its axis in `other`, if reshaping one to the other only adds or drops ones.

    Both hold as many elements, so if all sizes but one are the same, so is that one.
    """
    own = [axis for axis, size in enumerate(shape) if size != 1]
    theirs = [axis for axis, size in enumerate(other) if size != 1]
    if len(own) != len(theirs) or sum(shape[a] != other[b] for a, b in zip(own, theirs)) > 1:
        return None
    return tuple(map(dict(zip(own, theirs)).get, range(len(shape))))
