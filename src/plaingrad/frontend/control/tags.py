"""The tag of a variant after a join, in a form that leaves the loop around it a reduction.

before:  tag = if(c) {FLOAT64} else {tag}         tag = for(n, tag) {FLOAT64}
after:   tag = maximum(tag, FLOAT64 if c else 0)  tag = maximum(tag, FLOAT64 if n > 0 else 0)
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from plaingrad.frontend.state.session import session
from plaingrad.frontend.structures import mixed_numbers
from plaingrad.frontend.values.objects import Flag, Value, Variant
from plaingrad.frontend.values.queries import is_static, same
from plaingrad.ir import INDEX, ArrayType, Atom, Var
from plaingrad.primitives.elementwise import greater, greater_equal, less, less_equal, where
from plaingrad.primitives.promotion import python_type
from plaingrad.staging.staged import Operand, Scalar, atom_of

ENTRY, BACK = 0, 1  # The edges into the head of a loop.
_ORDERS = (less, less_equal, greater, greater_equal)


@dataclass(frozen=True)
class Tag:
    """For each edge, its value, and the new tag for each of its options. `before` is the value where they parted."""

    values: Mapping[int, Value]
    numbers: Mapping[int, Mapping[int, int]]
    before: Value

    def options(self) -> list[Value]:
        return [option for value in self.values.values() for option in mixed_numbers.options_of(value)]

    def identity(self) -> Hashable:
        old = {k: value.tag.atom for k, value in self.values.items() if isinstance(value, Variant)}
        return tuple((k, old.get(k), *numbers.items()) for k, numbers in self.numbers.items())

    def constant(self, edge: int) -> int | None:
        """The new tag, if the edge brings a number of one type."""
        return mixed_numbers.type_of(self.values.get(edge)) and self.numbers[edge][0]

    def on_edge(self, edge: int) -> Operand:
        constant, before = self.constant(edge), self.before
        if constant and mixed_numbers.is_mixed(before) and before.tag.dtype == INDEX:
            if mixed_numbers.greatest(before.tag) <= constant:
                return mixed_numbers.promoted(before.tag, np.int64(constant))
        return mixed_numbers.retagged(self.values[edge], self.numbers[edge])

    def choose(self, condition: Flag, constant: int, other: int, flip: bool = False) -> Atom:
        """The constant if the condition holds, or with `flip` if it fails, and otherwise the tag of the other edge."""
        tag = mixed_numbers.retagged(self.values[other], self.numbers[other])
        rises = isinstance(tag, Scalar) and mixed_numbers.greatest(tag) <= constant
        choices = [np.int64(constant), np.int64(0) if rises else tag]
        chosen = where(condition, *(reversed(choices) if flip else choices))
        if rises:
            session().flow.greatest_tags.setdefault(chosen.atom, constant)
        return atom_of(mixed_numbers.promoted(tag, chosen) if rises else chosen)


def any_of(numbers: Iterable[Value]) -> Value:
    """A number of which as much is known as of these, which have one type, once they are joined."""
    first, *others = numbers
    if all(same(first, other) for other in others):
        return first
    return Scalar(Var(ArrayType((), mixed_numbers.dtype_of(first))), bool(python_type(first)))


def after_loop(tags: Mapping[int, Tag], results: Sequence[Atom], is_entered: Callable[[], Flag]) -> list[Atom]:
    """The loop's results. A tag that every iteration sets alike depends only on whether there is one."""
    results = list(results)
    for slot, tag in tags.items():
        if (constant := tag.constant(BACK)) and ENTRY in tag.values:
            results[slot] = tag.choose(is_entered(), constant, ENTRY)
    return results


def after_branch(tags: Mapping[int, Tag], results: Sequence[Atom], condition: Atom, start: int) -> list[Atom]:
    """The results of an `if` that began at the time `start`."""
    results = list(results)
    for slot, tag in tags.items():
        for side, other in (0, 1), (1, 0):
            kept, constant = tag.values.get(other), tag.constant(side)
            if (
                constant
                and isinstance(kept, Variant)
                and isinstance(old := kept.tag.atom, Var)
                and old.created_at < start
            ):
                results[slot] = tag.choose(_unless_tagged(condition, kept, constant), constant, other, flip=side == 1)
    return results


def _unless_tagged(condition: Atom, variant: Variant, tag: int) -> Scalar:
    """The condition as it is if the variant lacks this tag. A running maximum then has no other reader."""
    others = [option for number, option in variant.options.items() if number != tag]
    node, wide = getattr(condition, "node", None), variant.widened
    if node is None or node.primitive not in _ORDERS or wide is None or len(others) != 1:
        return Scalar(condition)
    if not is_static(others[0]) or not all(map(mixed_numbers.type_of, (others[0], variant.options.get(tag)))):
        return Scalar(condition)
    start = mixed_numbers.as_dtype(others[0], wide.dtype).atom
    return Scalar(node.primitive.emit(*(start if atom is wide.atom else atom for atom in node.inputs))[0])
