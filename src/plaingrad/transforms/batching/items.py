"""Runs a region on one item at a time, and stacks its results along a first axis."""

from __future__ import annotations

from collections.abc import Sequence

from plaingrad.ir import INDEX, ArrayType, Atom, Const, Region, Size, size_atom
from plaingrad.primitives.base import seen_from_outside
from plaingrad.primitives.checks import require
from plaingrad.primitives.control import COUNTER, Map, for_loop
from plaingrad.primitives.elementwise import bitwise_or, equal
from plaingrad.primitives.indexing import read_item
from plaingrad.primitives.replay import inline
from plaingrad.primitives.shapes import reshape
from plaingrad.primitives.stacks import Push, new_stack
from plaingrad.primitives.staged import Value, atom_of, wrap

UNEQUAL = "vmap cannot stack results of different shapes: item {} has a size {} where the items before it have {}"


def map_items(body: Region, stacks: Sequence[Atom], size: Size) -> Sequence[Atom]:
    """Emit `body` for the items along the first axis of `stacks`."""
    types = [seen_from_outside(result.type, body) for result in body.results]
    if any(None in type.shape for type in types):
        return _in_turn(body, stacks, size, types)
    return Map().emit(size_atom(size), *stacks, regions=(body,))


def _in_turn(body: Region, stacks: Sequence[Atom], size: Size, types: Sequence[ArrayType]) -> list[Atom]:
    """The items decide some sizes of the results, and must agree on them. With no items, those are 0."""
    unknown = [(n, axis) for n, type in enumerate(types) for axis, length in enumerate(type.shape) if length is None]

    def step(i: Value, *carried: Value) -> list[Value]:
        results = inline(body, [atom_of(read_item(stack, i)) for stack in stacks])
        found = [wrap(size_atom(results[n].type.shape[axis])) for n, axis in unknown]
        for own, earlier in zip(found, carried[len(types) :]):
            require(bitwise_or(equal(i, 0), equal(own, earlier)), ValueError, UNEQUAL, i, own, earlier)
        return [*map(Push(), carried, results), *found]

    initial = [*(new_stack(type.dtype) for type in types), *[Const(0, INDEX)] * len(unknown)]
    carried = [*(ArrayType([None], type.dtype) for type in types), *[COUNTER] * len(unknown)]
    final = for_loop(size_atom(size), step, initial, carried)
    sizes = iter(final[len(types) :])
    shapes = [[size, *(next(sizes) if length is None else length for length in type.shape)] for type in types]
    return [atom_of(reshape(stack, shape)) for stack, shape in zip(final, shapes)]
