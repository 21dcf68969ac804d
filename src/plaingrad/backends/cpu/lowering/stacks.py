"""A stack is an array whose storage has room to spare: a push is a comparison and stores, and a pop a subtraction."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace

from plaingrad.backends.cpu.arrays import MemRef
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder, Prototype
from plaingrad.backends.cpu.llvm.types import F64, I64, PTR
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.region_frames import Held, RegionFrame, lowers
from plaingrad.backends.cpu.runtime import arena
from plaingrad.backends.cpu.symbolic_sizes import Count, count_of, dense_strides, product, value_of
from plaingrad.backends.remarks import RemarkKind
from plaingrad.ir import Atom, Location, Node, Var, atom_size
from plaingrad.primitives import cost_model
from plaingrad.primitives.control import For, If
from plaingrad.primitives.stacks import Pop, Push

_GROW = Prototype("stack.grow", PTR, (PTR, PTR, PTR, I64, I64), "nounwind cold noinline")


def _offsets(f: FunctionBuilder, lengths: list[Count]) -> list[Count]:
    """Where each of these parts starts, and then where the last one ends."""
    offsets: list[Count] = [0]
    for length in lengths:
        if isinstance(last := offsets[-1], int) and isinstance(length, int):
            offsets.append(last + length)
        else:
            offsets.append(count_of(value_of(f, last) + value_of(f, length)))
    return offsets


@lowers(Push)
def push(frame: RegionFrame, node: Node) -> list[Held]:
    longer, slots = make_room(frame, node, node.inputs[1:])
    for slot, value in zip(slots, node.inputs[1:]):
        frame.assign(slot, value)
    return [longer]


def make_room(frame: RegionFrame, node: Node, busy: Collection[Atom]) -> tuple[MemRef, list[MemRef]]:
    """The stack after a push, and the place in it that awaits each value."""
    f, (old, *values) = frame.f, node.inputs
    if frame.aliasing.is_popped(node.results[0]):
        _remark_on_tape(frame, node)
    stack = frame.take_dense(old, node.results[0], busy)
    shapes = [frame.counts(value.type.shape) for value in values]
    offsets = _offsets(f, [product(shape[: len(shape) - old.type.ndim + 1]) for shape in shapes])
    length = f.binary("add nuw nsw", value_of(f, stack.shape[0]), value_of(f, offsets[-1]))
    longer = with_length(frame, node.results[0], stack, count_of(length))
    top, step = longer.item(f, stack.shape[0]).data, longer.strides[0]
    return longer, [MemRef.dense(top.shifted(f, offset * step), shape) for shape, offset in zip(shapes, offsets)]


def _remark_on_tape(frame: RegionFrame, push: Node) -> None:
    """Say what is taped, at the lines that compute it."""
    by_line: dict[Location, Counter[str]] = defaultdict(Counter)
    for value in push.inputs[1:]:
        maker = value.node if isinstance(value, Var) and value.node else push
        sizes = ", ".join(str(size) if type(size) is int else "?" for size in value.type.shape)
        by_line[maker.location][value.type.dtype.name + (sizes and f"[{sizes}]")] += 1
    for location, types in by_line.items():
        kept = " and ".join(f"{count} {name}" for name, count in types.items())
        frame.remark(location, RemarkKind.TAPED, f"keeps {kept} each time")


def with_length(frame: RegionFrame, var: Var, stack: MemRef, length: Count) -> MemRef:
    """The stack, a version of `var` that the frame owns, made longer. It moves if it has no room."""
    f, storage, itemsize = frame.f, frame.give_up(stack), stack.dtype.itemsize
    shape = (length, *stack.shape[1:])
    needed, capacity, usual = value_of(f, product(shape)), value_of(f, storage.capacity), f.block
    with f.if_(needed > capacity, likely=False):
        sizes = value_of(f, stack.size * itemsize), needed * itemsize
        operands = f.module.define(_GROW, _grow), frame.context.arena, stack.data.address, storage.block, *sizes
        push = frame.aliasing.limited_push(var)
        grown, room = frame.context.grow(storage.block, sizes[1], lambda: f.call(*operands), push)
        room, rare = room // itemsize, f.block
    data, block, capacity = (
        f.phi(before.type, (before, usual), (after, rare))
        for before, after in [(stack.data.address, grown), (storage.block, grown), (capacity, room)]
    )
    return frame.adopt(replace(stack.data, address=data), shape, block, count_of(capacity))


def _grow(f: FunctionBuilder, memory: Value, data: Value, block: Value, used: Value, needed: Value) -> Value:
    grown = arena.grow(f, memory, block, used, needed)
    with f.if_(block.eq(0) & grown.ne(0)):
        f.memcpy(grown, data, used)
    return grown


def foresee_overflow(frame: RegionFrame, loop: Node) -> None:
    """Fail before a `for` that is sure to pass the limit of a tape, and spare the time and the memory of filling it."""
    f, aliasing = frame.f, frame.aliasing
    known = cost_model.Estimator[Value](
        lambda n: f.cast("sitofp", frame.register(n), F64) if n in frame.values else 0.0
    )

    def least(node: Node, stack: Var) -> float | Value:
        """The elements that the node pushes at least."""
        if not any(aliasing.are_versions(stack, result) for result in node.results):
            return 0.0
        inner = [sum((least(each, stack) for each in region.nodes), 0.0) for region in node.regions]
        match node.primitive:
            case Push():
                return sum((known.elements(value.type.shape) for value in node.inputs[1:]), 0.0)
            case For():
                return inner[0] * known.elements([atom_size(node.inputs[0])])
            case If():
                return f.math("minnum", *(f.coerce(each, F64) for each in inner))
        return 0.0

    for stack in loop.results:
        if push := aliasing.limited_push(stack):
            size = least(loop, stack) * stack.type.dtype.itemsize
            if isinstance(size, Value) or size > push.primitive.limit:
                with f.if_(f.coerce(size, F64) > float(push.primitive.limit), likely=False):
                    frame.context.overflow(push)


@lowers(Pop)
def pop(frame: RegionFrame, node: Node) -> list[Held]:
    f, stack = frame.f, frame.array(node.inputs[0])
    shapes = node.primitive.shapes(frame.counts(node.inputs[1:]))
    offsets = _offsets(f, list(map(product, shapes)))
    length = count_of(f.binary("sub nsw", value_of(f, stack.shape[0]), value_of(f, offsets[-1])))
    top, step = stack.item(f, length), stack.strides[0]
    values = []
    for shape, offset in zip(shapes, offsets):
        strides = tuple(stride * step for stride in dense_strides(shape)) + top.strides
        values.append(MemRef(top.data.shifted(f, offset * step), shape + top.shape, strides, top.storage))
    return [stack.prefix(length), *values]
