"""The driver of peephole rewrites: each node is offered to the rewrites of its primitive as it is emitted."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from plaingrad.ir import ArrayType, Atom, Const, Node, Size, Var, size_atom
from plaingrad.passes.copying import Copy, definition
from plaingrad.passes.range_analysis import Facts
from plaingrad.primitives.shapes import Broadcast, Reshape
from plaingrad.staging.primitive import Primitive

# From the rewriter, a primitive and its inputs to the result, or to None if it does not apply. The result may lack
# axes, or be 1 along them: the driver broadcasts it.
Rewrite = Callable[..., Atom | None]
R = TypeVar("R", bound=Rewrite)

SMALL = 16  # An array of at most so many elements is as cheap to keep as a scalar.

_REWRITES: defaultdict[type, list[Rewrite]] = defaultdict(list)


def rewrite(*primitives: type[Primitive] | Primitive) -> Callable[[R], R]:
    """Register a rewrite for these primitives, or families of them."""

    def register(function: R) -> R:
        for primitive in primitives:
            _REWRITES[primitive if isinstance(primitive, type) else type(primitive)].append(function)
        return function

    return register


@functools.lru_cache(maxsize=1024)
def _rewrites_of(cls: Any) -> list[Rewrite]:
    return [function for base in reversed(cls.__mro__) for function in _REWRITES.get(base, ())]


def is_small(type: ArrayType) -> bool:
    return type.size is not None and type.size <= SMALL


def number(atom: Atom) -> Any:
    """The value of a scalar constant as a Python number, else None."""
    return atom.value.item() if type(atom) is Const and not atom.type.shape else None


def repeats_statically(shape: Sequence[Size], target: Sequence[Size]) -> bool:
    """Whether broadcasting to `target` repeats only along axes that are missing or statically 1."""
    return all(size in (1, full) for size, full in zip(reversed(shape), reversed(target)))


class Rewriter(Copy):
    """If the graph `is_lowered`, no transform will see it, and it must get no primitive that only they need."""

    def __init__(self, *, is_lowered: bool) -> None:
        super().__init__()
        self.is_lowered = is_lowered
        self.facts = Facts()
        self._spent: set[Atom] = set()

    def node(self, node: Node) -> Sequence[Atom]:
        if node.regions or not node.primitive.has_one_result or len(node.results) != 1:
            return super().node(node)
        return [self.apply(node.primitive, *self.inputs(node))]

    def apply(self, primitive: Primitive, *inputs: Atom) -> Atom:
        """Emit a primitive that has one result, in its simplest form."""
        if (truths := self.facts.truths) and not truths.keys().isdisjoint(inputs):
            inputs = tuple(Const(truths[x]) if x in truths else x for x in inputs)
        if not primitive.overrides and (Var in map(type, inputs) or any(x.type.shape for x in inputs)):
            for function in _rewrites_of(type(primitive)):  # type: ignore[arg-type]
                if (result := function(self, primitive, *inputs)) is not None:
                    return self.fit(result, primitive.result_types(inputs, ())[0].shape)
        if primitive.index_kind is not None and primitive.takes_indices:
            self.spend(primitive.updated(inputs))
        return primitive.emit(*inputs)[0]

    def fit(self, atom: Atom, shape: Sequence[Size]) -> Atom:
        """The atom, repeated along the axes that it lacks or where it is 1, in the sizes of `shape`."""
        own = atom.type.shape
        if own == tuple(shape):
            return atom
        restated = [1 if size == 1 else full for size, full in zip(own, shape[len(shape) - len(own) :])]
        atom = self.reshape(atom, restated)
        return atom if restated == list(shape) else Broadcast().emit(atom, *map(size_atom, shape))[0]

    def reshape(self, atom: Atom, shape: Sequence[Size]) -> Atom:
        return atom if atom.type.shape == tuple(shape) else self.apply(Reshape(), atom, *map(size_atom, shape))

    def spend(self, arrays: Iterable[Atom]) -> None:
        """Note arrays that may be updated in place from here on."""
        self._spent.update(array for array in arrays if not is_small(array.type))

    def source(self, atom: Atom) -> tuple[Any, ...]:
        """The atom's `definition`, unless a new use of its operand would force a copy before an update."""
        found = definition(atom)
        return () if len(found) > 1 and found[1] in self._spent else found
