"""Loop dependence analysis: decide whether each iteration of a `for` does the same in whatever order they run."""

from __future__ import annotations

import enum
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

from plaingrad.backends.cpu.vectorize.access_analysis import MOST_ACCESSES, Indices, updates_and_accesses
from plaingrad.backends.cpu.vectorize.update_chains import UnfitError, UpdateChains
from plaingrad.backends.cpu.vectorize.wavefront import Wavefront, find_wavefront
from plaingrad.ir import OBJECT, Atom, Node, Var
from plaingrad.primitives.control import carried, carried_params
from plaingrad.primitives.elementwise import Add, Subtract
from plaingrad.primitives.indexing import Accumulate, Read, ScatterAdd, Windowed
from plaingrad.primitives.reductions import Reduction, Sum
from plaingrad.primitives.stacks import Pop, Push


class CarriedRole(enum.Enum):
    """What the iterations do with a value that the loop carries."""

    SPLIT = "no iteration writes a part that another reads or writes"
    REDUCTION = "they only add to it, or only raise it, or only lower it"
    MIXED = "they only add to the parts that they share"
    TAPE = "each pushes, or each pops, the same number of elements"
    TABLE = "they may meet in it, and so can at best run as a wave"


@dataclass(frozen=True)
class Independence:
    roles: tuple[CarriedRole, ...]
    reductions: Mapping[int, Reduction]  # By position.
    chains: UpdateChains  # Under the position of each carried value.
    indices: Indices
    wave: Wavefront | None
    reorders_sums: bool  # Whether floats are added in another order when the iterations are spread.
    is_idempotent: bool  # Whether making an iteration again leaves memory as it is.

    @property
    def tapes(self) -> dict[int, int]:
        """What an iteration adds to the length of each stack that the loop carries, by position."""
        slots = (slot for slot, role in enumerate(self.roles) if role is CarriedRole.TAPE)
        return {slot: sum(moved_by(node) or 0 for node in self.chains.accesses[slot]) for slot in slots}


def independence(loop: Node, counters: Container[Atom]) -> Independence | None:
    """None if an iteration may depend on what an earlier one leaves in a carried value. Effects are not looked at."""
    (body,), params = loop.regions, carried_params(loop)
    try:
        chains = UpdateChains(body, {param: slot for slot, param in enumerate(params)}, lambda *_: None)
    except UnfitError:
        return None
    indices, roles, reductions = Indices(loop, counters), [], {}
    for slot, (_, param, following, _) in enumerate(carried(loop)):
        accesses = chains.accesses[slot]
        extremes = {chains.extremes[node].reduction if node in chains.extremes else None for node in accesses}
        extreme = extremes.pop() if len(extremes) == 1 and not param.type.shape else None
        role = CarriedRole.REDUCTION if extreme else _role(param, accesses, indices)
        if role is None or chains.last[slot] is not following:
            return None
        roles.append(role)
        if role is CarriedRole.REDUCTION:
            reductions[slot] = extreme or Sum(())
    tables, tapes = (
        [chains.accesses[n] for n, role in enumerate(roles) if role is r] for r in (CarriedRole.TABLE, CarriedRole.TAPE)
    )
    wave = find_wavefront(tables, indices) if tables else None
    innermost = wave.row.regions[0] if wave else body
    if (tables and not wave) or any(node not in innermost.nodes for tape in tapes for node in tape):
        return None
    shared = [p for n, p in enumerate(params) if roles[n] is CarriedRole.MIXED or reductions.get(n) == Sum(())]
    in_memory = [node for n, p in enumerate(params) if p.type.shape for node in chains.accesses[n]]
    return Independence(
        tuple(roles),
        reductions,
        chains,
        indices,
        wave,
        reorders_sums=any(param.type.dtype.kind == "f" for param in shared),
        is_idempotent=not any(node.primitive.reads_by_index or node.primitive.adds_in_place for node in in_memory),
    )


def _role(param: Var, accesses: Sequence[Node], indices: Indices) -> CarriedRole | None:
    def all_are(*kinds: type) -> bool:
        return all(not node.primitive.overrides and isinstance(node.primitive, kinds) for node in accesses)

    if param.type.dtype == OBJECT or all_are(Read):
        return None
    if all_are(Push) or all_are(Pop):
        is_even = all(moved_by(node) is not None for node in accesses)
        return CarriedRole.TAPE if is_even and param.type.ndim == 1 else None
    if param.bound_sizes:
        return None
    is_sum = all_are(Add, Subtract, Accumulate, ScatterAdd)
    if not all_are(Windowed) or len(accesses) > MOST_ACCESSES:
        return CarriedRole.REDUCTION if is_sum else None
    meeting = [node for pair in updates_and_accesses(accesses) if not indices.are_apart(*pair) for node in pair]
    if not all(node.primitive.adds_in_place for node in meeting):
        return CarriedRole.TABLE
    return CarriedRole.SPLIT if not meeting else CarriedRole.REDUCTION if is_sum else CarriedRole.MIXED


def moved_by(node: Node) -> int | None:
    """The change that a push or a pop makes to the length of a vector, if that is static."""
    is_push = isinstance(node.primitive, Push)
    sizes = [value.type.size for value in (node.inputs if is_push else node.results)[1:]]
    return None if None in sizes else sum(filter(None, sizes)) * (1 if is_push else -1)
