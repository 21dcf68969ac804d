"""Batching by a loop: trace the region of one item, run it on each item or tile, and stack the results on axis 0."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from plaingrad.ir import INDEX, ArrayType, Atom, Const, Region, Size, size_atom
from plaingrad.primitives.checks import require
from plaingrad.primitives.cloning import inline
from plaingrad.primitives.control import COUNTER, Body, Map, for_loop, trace
from plaingrad.primitives.elementwise import add, bitwise_or, equal, subtract
from plaingrad.primitives.indexing import Gather, read_item, read_span
from plaingrad.primitives.shapes import Axes, Iota, element_count, reshape, without_entry
from plaingrad.primitives.stacks import Push, new_stack
from plaingrad.primitives.ufuncs import floor_divide, minimum
from plaingrad.staging.primitive import seen_from_outside
from plaingrad.staging.staged import Input, Staged, atom_of, size_of, wrap

T = TypeVar("T")

UNEQUAL = "vmap cannot stack results of different shapes: item {} has a size {} where the items before it have {}"


def trace_items(function: Callable[[list[Staged]], Sequence[Input]], arguments: Sequence[Atom], axes: Axes) -> Region:
    """The region that `function` builds from one item of each argument. Its parameters are the mapped ones."""

    def on_items(*params: Staged) -> Sequence[Input]:
        items = iter(params)
        return function([wrap(atom) if axis is None else next(items) for atom, axis in zip(arguments, axes)])

    pairs = [(atom.type, axis) for atom, axis in zip(arguments, axes, strict=True) if axis is not None]
    return trace(on_items, [ArrayType(without_entry(type.shape, axis), type.dtype) for type, axis in pairs])


def mapped_only(values: Sequence[T], axes: Axes) -> tuple[list[T], list[int]]:
    """Those of the values that have a batch axis, and those axes."""
    pairs = [(value, axis) for value, axis in zip(values, axes, strict=True) if axis is not None]
    return [value for value, _ in pairs], [axis for _, axis in pairs]


def map_tiles(function: Body, stacks: Sequence[Atom], size: Size, tile: int) -> list[Atom]:
    """Emit `function` for `tile` items at a time. Copies of the last item fill the last tile, and add no error."""
    items = wrap(size_atom(size))
    count = size_of(floor_divide(add(items, tile - 1), tile))
    padded = size_of(element_count([count, tile]))
    if padded != size:
        places = minimum(Iota()(size_atom(padded)), subtract(items, 1))
        stacks = [atom_of(Gather()(stack, places)) for stack in stacks]
    tiles = [atom_of(reshape(stack, (count, tile, *stack.type.shape[1:]))) for stack in stacks]
    body = trace(function, [ArrayType(atom.type.shape[1:], atom.type.dtype) for atom in tiles])
    results = [reshape(atom, (padded, *atom.type.shape[2:])) for atom in map_items(body, tiles, count)]
    return [atom_of(read_span(result, 0, size)) for result in results]


def map_items(body: Region, stacks: Sequence[Atom], size: Size) -> Sequence[Atom]:
    """Emit `body` for the items along the first axis of `stacks`."""
    types = [seen_from_outside(result.type, body) for result in body.results]
    if any(None in type.shape for type in types):
        return _in_turn(body, stacks, size, types)
    return Map().emit(size_atom(size), *stacks, regions=(body,))


def _in_turn(body: Region, stacks: Sequence[Atom], size: Size, types: Sequence[ArrayType]) -> list[Atom]:
    """The items decide some sizes of the results, and must agree on them. With no items, those are 0."""
    unknown = [(n, axis) for n, type in enumerate(types) for axis, length in enumerate(type.shape) if length is None]

    def step(i: Staged, *carried: Staged) -> list[Staged]:
        results = inline(body, [atom_of(read_item(stack, i)) for stack in stacks])
        found = [wrap(size_atom(results[n].type.shape[axis])) for n, axis in unknown]
        for own, earlier in zip(found, carried[len(types) :]):
            require(bitwise_or(equal(i, 0), equal(own, earlier)), ValueError, UNEQUAL, i, own, earlier)
        return [*map(Push(), carried, results), *found]

    initial: list[Input] = [*(new_stack(type.dtype) for type in types), *[Const(0, INDEX)] * len(unknown)]
    carried = [*(ArrayType([None], type.dtype) for type in types), *[COUNTER] * len(unknown)]
    final = for_loop(size_atom(size), step, initial, carried)
    sizes = iter(final[len(types) :])
    shapes = [[size, *(next(sizes) if length is None else length for length in type.shape)] for type in types]
    return [atom_of(reshape(stack, shape)) for stack, shape in zip(final, shapes)]
