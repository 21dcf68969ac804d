"""Values, nodes and regions: a typed graph in A-normal form, with value semantics.

Every runtime size is a scalar variable. Either an earlier node computed it, or the array whose type first
mentions it *binds* it, as a pattern does: wherever that array is defined, so is the size. So loops, branches
and calls carry sizes without listing them, and a use of a size is not a use of its array.
"""

from __future__ import annotations

import enum
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from plaingrad.ir.location import Location
from plaingrad.ir.types import INDEX, OBJECT, ArrayType, scalar_type

# Orders the making of variables, and of whatever else must know if it is older than a region.
clock = itertools.count()


class Effect(enum.IntEnum):
    PURE = 0
    # May raise. It returns the value that it validated, so that its users are pure. It may be proved away or
    # merged with an equal check, is otherwise kept, and never crosses an ordered effect.
    CHECK = 1
    # Never dropped, repeated or reordered.
    ORDERED = 2


class Var:
    """A value with one definition: a result of `node`, a parameter of a region, or a size bound by `owner`."""

    __slots__ = ("created_at", "node", "owner", "type")

    def __init__(self, type: ArrayType, owner: Var | None = None) -> None:
        if None in type.shape:
            type = ArrayType([Var(_SIZE, self) if size is None else size for size in type.shape], type.dtype)
        self.type = type
        self.owner = owner
        self.created_at = next(clock)
        self.node: Node | None = None

    @property
    def bound_sizes(self) -> list[tuple[int, Var]]:
        """The sizes that this variable binds, each with its axis."""
        if not self.type.shape:
            return []
        return [(axis, size) for axis, size in enumerate(self.type.shape) if type(size) is Var and size.owner is self]

    @property
    def with_bound_sizes(self) -> list[Var]:
        """All that is defined when this variable is."""
        return [self, *(size for _, size in self.bound_sizes)] if self.type.shape else [self]

    def __repr__(self) -> str:
        return f"%{id(self) >> 4 & 0xFFFF:04x}"


class Const:
    """A value known at compile time. Constants with the same bits are equal."""

    __slots__ = ("_key", "type", "value")

    def __init__(self, value: Any, dtype: Any = None) -> None:
        self.value = np.array(value, dtype, order="C")
        self.value.setflags(write=False)
        shape, dtype = self.value.shape, self.value.dtype
        self.type = ArrayType(shape, dtype) if shape else scalar_type(dtype)
        self._key = shape, dtype, self.value.tobytes()

    def __eq__(self, other: object) -> bool:
        return type(other) is Const and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key[-1])

    def __repr__(self) -> str:
        return " ".join(np.array2string(self.value, separator=", ", threshold=8).split())


Atom: TypeAlias = Var | Const
Size: TypeAlias = int | Var

_SIZE = ArrayType((), INDEX)


def size_atom(size: Size) -> Atom:
    """A size as an operand."""
    return size if isinstance(size, Var) else Const(size, INDEX)


def atom_size(atom: Atom) -> Size:
    """An operand as a size."""
    return atom if isinstance(atom, Var) else int(atom.value)


def zero(dtype: np.dtype[Any]) -> Const:
    return Const(None if dtype == OBJECT else 0, dtype)


@dataclass(frozen=True)
class FrameState:
    """What the caller must find if the call stops at a node, by an exception or by Ctrl-C.

    The closed regions in `recipes` run in turn on the operands, and `writer` stores what comes out in the caller's
    objects. It is None if nothing is to be stored.
    """

    writer: Callable[..., None] | None
    operands: tuple[Atom, ...] = ()
    recipes: tuple[Region, ...] = ()


@dataclass(eq=False, slots=True)
class Node:
    """One application of a primitive, whose class a later layer defines."""

    primitive: Any
    inputs: tuple[Atom, ...]
    results: tuple[Var, ...]
    regions: tuple[Region, ...]
    location: Location
    state: FrameState | None = None  # It holds for the nodes inside this one too, which then have none.

    @property
    def bodies(self) -> tuple[Region, ...]:
        """The node's regions, or the body of the function that it calls."""
        return self.regions if self.primitive.callee is None else (self.primitive.callee.body,)

    @property
    def effect(self) -> Effect:
        """The strongest effect of the node, its regions and all that it calls."""
        own: Effect = self.primitive.effect
        if not self.regions and self.primitive.callee is None:
            return own
        return max(own, *(body.effect for body in self.bodies))

    @property
    def needs_state(self) -> bool:
        """Whether the call may stop here, at a place that no frame state inside the node describes."""
        if (callee := self.primitive.callee) is not None:
            return hasattr(callee, "body") and not callee.body.has_states
        if not self.regions:
            return bool(self.primitive.may_stop)
        inner = (node.primitive.may_stop for region in self.regions for node in region.walk())
        return not any(region.has_states for region in self.regions) and (self.primitive.may_stop or any(inner))

    def uses(self) -> list[Var]:
        """The outer variables that must exist when the node runs: those that it reads, and those of frame states."""
        found = self.reads()
        for region in self.regions:
            if region.has_states:
                read = set(region.read)
                found += [var for var in region.free if var not in read]
        if self.state is not None:
            found += [atom for atom in self.state.operands if type(atom) is Var]
        return found

    def reads(self) -> list[Var]:
        """The outer variables that the node reads: its inputs, what its regions read, and sizes in its types."""
        found = [atom for atom in self.inputs if type(atom) is Var]
        for region in self.regions:
            found += region.read
        for result in self.results:
            for size in result.type.shape:
                if type(size) is Var and size.owner is not result:
                    found.append(size)
        return found


@dataclass(eq=False)
class Region:
    """A sequence of nodes, which may read the values of enclosing regions. It never changes once built."""

    params: tuple[Var, ...]
    nodes: tuple[Node, ...]
    results: tuple[Atom, ...]

    @cached_property
    def defined(self) -> frozenset[Var]:
        """The variables of this region itself, bound sizes included."""
        own = [*self.params, *(result for node in self.nodes for result in node.results)]
        return frozenset([*own, *(size for var in own if var.type.shape for _, size in var.bound_sizes)])

    @cached_property
    def free(self) -> tuple[Var, ...]:
        """The outer variables that the region uses, each after the sizes in its type."""
        return self._outer(Node.uses) if self.has_states else self.read

    @cached_property
    def read(self) -> tuple[Var, ...]:
        """As `free`, without those that only frame states need."""
        return self._outer(Node.reads)

    @cached_property
    def has_states(self) -> bool:
        return any(node.state is not None or any(each.has_states for each in node.regions) for node in self.nodes)

    def _outer(self, variables_of: Callable[[Node], list[Var]]) -> tuple[Var, ...]:
        used = [size for param in self.params for size in param.type.shape]
        used += [var for node in self.nodes for var in variables_of(node)]
        used += self.results
        found: dict[Var, None] = {}
        defined = self.defined
        for var in used:
            if type(var) is Var and var not in defined and var not in found:
                if var.type.shape:
                    found.update((size, None) for size in var.type.shape if type(size) is Var)
                found[var] = None
        return tuple(found)

    def walk(self) -> Iterator[Node]:
        """Every node, those of nested regions too, but not those of the functions that it calls."""
        pending = [iter(self.nodes)]  # Nested generators would pass each node up through every level.
        while pending:
            for node in pending[-1]:
                yield node
                if node.regions:
                    pending += [iter(region.nodes) for region in reversed(node.regions)]
                    break
            else:
                pending.pop()

    @cached_property
    def functions(self) -> tuple[Function, ...]:
        """The functions that the region calls, directly or not."""
        found: dict[Function, None] = {}
        pending = [self]
        while pending:
            for callee in pending.pop()._callees:
                if callee not in found:
                    found[callee] = None
                    pending.append(callee.body)
        return tuple(found)

    @cached_property
    def _callees(self) -> tuple[Function, ...]:
        found: list[Function | None] = []
        for node in self.nodes:
            found += [f for inner in node.regions for f in inner._callees] if node.regions else [node.primitive.callee]
        return tuple(filter(None, dict.fromkeys(found)))

    @property
    def with_callees(self) -> tuple[Region, ...]:
        """The region, and the body of each function that it calls."""
        return self, *(function.body for function in self.functions)

    def all_nodes(self) -> Iterator[Node]:
        """As `walk`, with the nodes of the functions that it calls."""
        return (node for body in self.with_callees for node in body.walk())

    @cached_property
    def effect(self) -> Effect:
        return max(body._own_effect for body in self.with_callees)

    @cached_property
    def _own_effect(self) -> Effect:
        inner = [region._own_effect for node in self.nodes for region in node.regions]
        return max([*inner, *(node.primitive.effect for node in self.nodes)], default=Effect.PURE)


class Function:
    """A region with no free variables, which `call` nodes name. Only recursion and long shared code need one.

    The result types come first, so that the body can call the function. Their runtime sizes are `None`.
    One that may just as well be inlined has the place of the call that it was `staged_at`, until a pass has chosen.
    """

    body: Region

    def __init__(self, name: str, result_types: tuple[ArrayType, ...], staged_at: Location | None = None) -> None:
        self.name = name
        self.result_types = result_types
        self.staged_at = staged_at

    def __repr__(self) -> str:
        return f"@{self.name}"
