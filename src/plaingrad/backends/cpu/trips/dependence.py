"""Decides whether the trips of a `for` are independent: whether each does the same in whatever order they run."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from plaingrad.backends.cpu.sharing import carried
from plaingrad.backends.cpu.trips.indices import Indices
from plaingrad.backends.cpu.trips.versions import BrokenChainError, Chains
from plaingrad.ir import OBJECT, Node, Var
from plaingrad.primitives.elementwise import Add, Subtract
from plaingrad.primitives.indexing import Accumulate, Read, ScatterAdd, Windowed
from plaingrad.primitives.stacks import Pop, Push

_MOST_ACCESSES = 100  # To one array. They are compared in pairs.


class Role(enum.Enum):
    """What the trips do with a value that the loop carries."""

    SPLIT = "no trip writes a part that another reads or writes"
    SUM = "they only add to it"
    MIXED = "they only add to the parts that they share"
    TAPE = "each pushes, or each pops, the same number of elements"


@dataclass(frozen=True)
class Independence:
    roles: tuple[Role, ...]
    chains: Chains  # Under the position of each carried value.
    indices: Indices


def independence(loop: Node) -> Independence | None:
    """None if a trip may depend on what an earlier one leaves in a carried value. Effects are not looked at."""
    (body,) = loop.regions
    try:
        chains = Chains(body, {param: slot for slot, param in enumerate(body.params[1:])}, lambda *_: None)
    except BrokenChainError:
        return None
    indices, roles = Indices(loop), []
    for slot, (_, param, following, _) in enumerate(carried(loop)):
        role = _role(param, chains.accesses[slot], indices) if chains.last[slot] is following else None
        if role is None:
            return None
        roles.append(role)
    return Independence(tuple(roles), chains, indices)


def _role(param: Var, accesses: Sequence[Node], indices: Indices) -> Role | None:
    def all_are(*kinds: type) -> bool:
        return all(isinstance(node.primitive, kinds) and not node.primitive.overrides for node in accesses)

    if param.type.dtype == OBJECT or all_are(Read):
        return None
    if all_are(Push) or all_are(Pop):
        is_even = all(node in indices.body.nodes and moved_by(node) is not None for node in accesses)
        return Role.TAPE if is_even and param.type.ndim == 1 else None
    if param.bound_sizes:
        return None
    is_sum = all_are(Add, Subtract, Accumulate, ScatterAdd)
    if not all_are(Windowed) or len(accesses) > _MOST_ACCESSES:
        return Role.SUM if is_sum else None
    pairs = itertools.product((node for node in accesses if not isinstance(node.primitive, Read)), accesses)
    meeting = [node for pair in pairs if not indices.are_apart(*pair) for node in pair]
    if not all(isinstance(node.primitive, Accumulate) for node in meeting):
        return None
    return Role.SPLIT if not meeting else Role.SUM if is_sum else Role.MIXED


def moved_by(node: Node) -> int | None:
    """The change that a push or a pop makes to the length of a vector, if that is static."""
    is_push = isinstance(node.primitive, Push)
    sizes = [value.type.size for value in (node.inputs if is_push else node.results)[1:]]
    return None if None in sizes else sum(filter(None, sizes)) * (1 if is_push else -1)
