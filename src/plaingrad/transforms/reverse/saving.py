"""What a checkpoint must save of each value that a loop carries, so that its iterations can run again.

A table of results or a list that the loop only fills can be as large as the whole tape, and a copy of it in every
checkpoint would cost more than the checkpoints save. So can the tape of an inner derivative, which the loop only pops.
"""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Iterator

from plaingrad.ir import Atom, Node
from plaingrad.primitives.control import Control, CustomRule, Map, carried, flows
from plaingrad.primitives.shapes import Linear, Reshape
from plaingrad.primitives.stacks import Pop
from plaingrad.transforms.activity import reachable


class Saving(enum.Enum):
    WHOLE = "the value"
    SIZES = "the sizes of an array whose elements the loop never reads"
    LENGTH = "the length of a stack that is always a prefix of the one with which the loop began"


def choose_saving(loop: Node) -> list[Saving]:
    later: dict[Atom, list[Atom]] = defaultdict(list)  # The arrays to which elements pass without being read.
    longer: dict[Atom, list[Atom]] = defaultdict(list)  # Those of which an array is a prefix.
    read: set[Atom] = set()
    for node in loop.regions[0].all_nodes():
        for before, after in (passed := list(_passed_on(node))):
            later[before].append(after)
            longer[after].append(before)
        if isinstance(node.primitive, Pop):
            longer[node.results[0]].append(node.inputs[0])
        if _is_linear_update(node):
            later[node.inputs[0]].append(node.results[0])
            read.update(node.inputs[1:])
        elif not passed:
            read.update(node.inputs, *(region.results for region in node.regions))
    for each in carried(loop):
        later[each.following].append(each.param)

    def choose(param: Atom, following: Atom) -> Saving:
        if param.type.ndim and read.isdisjoint(reachable([param], later)):
            return Saving.SIZES
        sources = [atom for atom in reachable([following], longer) if atom not in longer]
        return Saving.LENGTH if param.type.ndim and sources == [param] else Saving.WHOLE

    return [choose(each.param, each.following) for each in carried(loop)]


def _passed_on(node: Node) -> Iterator[tuple[Atom, Atom]]:
    """Each value that the node hands on whole and in order, with the variable that gets it."""
    if isinstance(node.primitive, Control) and not isinstance(node.primitive, Map | CustomRule):
        yield from flows(node)
    elif isinstance(node.primitive, Reshape) and not node.primitive.overrides:
        before, after = node.inputs[0], node.results[0]
        if before.type.ndim == after.type.ndim and before.type.shape[1:] == after.type.shape[1:]:
            yield before, after


def _is_linear_update(node: Node) -> bool:
    """Then neither the node nor its derivative looks at the elements that it updates."""
    return isinstance(node.primitive, Linear) and node.primitive.updated_input == 0 and not node.primitive.overrides
