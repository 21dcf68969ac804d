"""SIMD shuffles: move lanes between vectors, and to and from memory. A vector of one lane is always a scalar."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence

from plaingrad.backends.cpu.arithmetic import DType, type_of
from plaingrad.backends.cpu.arrays import Pointer, stored_type
from plaingrad.backends.cpu.llvm import host
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder
from plaingrad.backends.cpu.llvm.types import I1, I64, Type, integer
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.symbolic_sizes import Count, count_of


def of_lanes(element: Type, lanes: int) -> Type:
    return element.vector(None if lanes == 1 else lanes)


def lanes_of(value: Value) -> int:
    return value.type.lanes or 1


def padded(lanes: int) -> int:
    """The least power of two that is no less."""
    return 1 << (lanes - 1).bit_length()


def pick(f: FunctionBuilder, vector: Value, lanes: Sequence[int]) -> Value:
    if list(lanes) == list(range(lanes_of(vector))):
        return vector
    if vector.type.lanes is None:
        return f.splat(vector, len(lanes))
    return f.extract(vector, lanes[0]) if len(lanes) == 1 else f.shuffle(vector, None, lanes)


def blend(f: FunctionBuilder, vector: Value, part: Value, lanes: Sequence[int]) -> Value:
    """`vector` with the lanes of `part` in these places."""
    count = lanes_of(vector)
    if list(lanes) == list(range(count)):
        return part
    if part.type.lanes is None:
        return f.insert(vector, part, lanes[0])
    sources = {lane: count + position for position, lane in enumerate(lanes)}
    widened = pick(f, part, [min(lane, len(lanes) - 1) for lane in range(count)])
    return f.shuffle(vector, widened, [sources.get(lane, lane) for lane in range(count)])


def join(f: FunctionBuilder, parts: Sequence[Value]) -> Value:
    """The lanes of all the parts, in order."""
    while len(parts) % 2 == 0 and all(part.type.lanes and part.type == parts[0].type for part in parts):
        parts = [f.shuffle(low, high, range(2 * lanes_of(low))) for low, high in zip(parts[::2], parts[1::2])]
    result, at = f.poison(of_lanes(parts[0].type, sum(map(lanes_of, parts)))), 0
    for part in parts:
        result = blend(f, result, part, range(at, at := at + lanes_of(part)))
    return result


def deal(f: FunctionBuilder, vector: Value, hands: int) -> list[Value]:
    """Deal the lanes out in turn. Halving first keeps each register of the result to a shuffle of two."""
    if hands % 2 or hands == 2:
        return [pick(f, vector, range(hand, lanes_of(vector), hands)) for hand in range(hands)]
    even, odd = (deal(f, half, hands // 2) for half in deal(f, vector, 2))
    return [hand for pair in zip(even, odd) for hand in pair]


def interleave(f: FunctionBuilder, hands: Sequence[Value]) -> Value:
    """The inverse of `deal`."""
    if len(hands) % 2 == 0 and len(hands) > 2:
        hands = interleave(f, hands[::2]), interleave(f, hands[1::2])
    lanes = lanes_of(hands[0])
    return pick(f, join(f, hands), [hand * lanes + lane for lane in range(lanes) for hand in range(len(hands))])


def fold_each(f: FunctionBuilder, rows: Sequence[Value], combine: Callable[[Value, Value], Value]) -> Value:
    """A lane for each row, which combines the row's lanes, a power of two. The rows share their shuffles."""
    count = padded(len(rows))
    together = join(f, [*rows, *[rows[-1]] * (count - len(rows))])
    while lanes_of(together) > count:
        together = combine(*deal(f, together, 2))
    return pick(f, together, range(len(rows)))


def fold(
    f: FunctionBuilder, vector: Value, lanes: int, combine: Callable[[Value, Value], Value], neutral: float
) -> Value:
    """Combine the lanes of `vector`, by halves, until there are exactly `lanes`, a power of two."""
    width = max(lanes, padded(lanes_of(vector)))
    vector = blend(f, f.const(of_lanes(vector.type, width), neutral), vector, range(lanes_of(vector)))
    while (count := lanes_of(vector)) > lanes:
        vector = combine(pick(f, vector, range(count // 2)), pick(f, vector, range(count // 2, count)))
    return vector


def pairwise(parts: Sequence[Value], combine: Callable[[Value, Value], Value]) -> Value:
    if len(parts) <= 3:
        return functools.reduce(combine, parts)
    return combine(pairwise(parts[: len(parts) // 2], combine), pairwise(parts[len(parts) // 2 :], combine))


def in_numpy_order(parts: Sequence[Value], combine: Callable[[Value, Value], Value]) -> Value:
    """As NumPy sums a short vector: eight interleaved sums, joined by a tree, and then the rest one by one."""
    whole = len(parts) & -8
    eights = [functools.reduce(combine, parts[start:whole:8]) for start in range(min(whole, 8))]
    return functools.reduce(combine, [*([pairwise(eights, combine)] if whole else []), *parts[whole:]])


def _runs(
    f: FunctionBuilder, data: Pointer, shape: Sequence[int], strides: Sequence[Count]
) -> Iterator[tuple[Pointer, int]]:
    """The start and the length of each contiguous run of a small array, in C order."""
    axes = [(size, stride) for size, stride in zip(shape, strides) if size != 1]
    length = 1
    while axes and axes[-1][1] == length:
        length *= axes.pop()[0]
    starts = [data]
    for size, stride in axes:
        starts = [start.shifted(f, stride * position) for start in starts for position in range(size)]
    return ((start, length) for start in starts)


def load(f: FunctionBuilder, data: Pointer, shape: Sequence[int], strides: Sequence[Count]) -> Value:
    """A small strided array as one vector, in C order."""
    runs = list(_runs(f, data, shape, strides))
    loaded = {run: run[0].load(f, of_lanes(type_of(data.dtype), run[1]).lanes) for run in dict.fromkeys(runs)}
    return join(f, [loaded[run] for run in runs])


def store(f: FunctionBuilder, vector: Value, data: Pointer, shape: Sequence[int], strides: Sequence[Count]) -> None:
    """The inverse of `load`. A scalar goes to every element."""
    for position, (start, length) in enumerate(_runs(f, data, shape, strides)):
        start.store(f, pick(f, vector, range(position * length, (position + 1) * length)))


def store_changes(
    f: FunctionBuilder, new: Value, old: Value, data: Pointer, stride: Count = 1, mask: Value | None = None
) -> None:
    """Store the lanes of `new`, among those in `mask`, whose bits are not those of `old`."""
    bits = integer(8 * new.type.itemsize) if new.type.is_float else new.type.element
    changed = f.cast("bitcast", new, bits).ne(f.cast("bitcast", old, bits))
    if new.type.lanes is None:
        with f.if_(changed):
            data.store(f, new)
        return
    lanes, stored = new.type.lanes, f.cast("zext", new, stored_type(data.dtype))
    changed = changed if mask is None else changed & mask
    word = integer(max(64, padded(lanes)))
    pending = f.variable(word, f.cast("zext", f.bitcast(changed, integer(lanes)), word))
    with f.if_(pending.value.ne(0)):
        if stride == 1 and has_masks(data.dtype):
            f.masked_store(stored, data.address, changed)
            return
        spilled = f.alloca(stored.type.element, lanes)
        f.store(stored, spilled)
        with f.while_(lambda: pending.value.ne(0)):  # LLVM would branch on each lane, and mispredict half of them.
            left = pending.value
            lane = f.cast("trunc", f.intrinsic(f"cttz.{word.suffix}", word, left, f.const(I1, 1)), I64)
            place = data.shifted(f, count_of(lane) * stride)
            place.store(f, f.load(stored.type.element, f.gep(stored.type.element, spilled, lane)))
            pending.value = left & (left - 1)


def has_masks(dtype: DType) -> bool:
    """Whether a masked load or store is one instruction."""
    return host.cpu().vector_bytes == 64 or (host.cpu().has_masked_memory and dtype.itemsize >= 4)


def words_of(type: Type) -> int:
    """The 64-bit words that are surely enough for a value of this type."""
    return -(-type.itemsize * (type.lanes or 1) // 8)
