"""Keeps an argument that is written only in parts in the caller's memory, so that no other element is ever stored.

    before:  b = where(mask, 0, a);  return b
    after:   b = masked_write(a, where(mask, 0, a), :);  return b

The values that such an argument takes in turn are its *history*. Each is made in place from the one before, and it is
an old value that is copied if something still needs it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from plaingrad.backends.cpu.alias_analysis import is_small
from plaingrad.backends.cpu.fusion.nest_building import MaskedWrite, is_own_window
from plaingrad.backends.signature import Signature
from plaingrad.ir import Atom, Node, Region, Var
from plaingrad.passes.copying import Copy
from plaingrad.primitives.control import flows
from plaingrad.primitives.elementwise import Ufunc, Where
from plaingrad.primitives.indexing import Write
from plaingrad.primitives.shapes import size_atoms


def histories(graph: Region, signature: Signature) -> dict[Var, set[Atom]]:
    """For each argument that is written in parts, all that its final value is made from by updates."""
    finals = dict(zip(signature.written, graph.results[len(signature.results) :]))
    sources: dict[Atom, list[Atom]] = {}
    for node in graph.walk() if signature.partial else ():
        for source, target in _steps(node):
            sources.setdefault(target, []).append(source)
    return {graph.params[position]: _reached(finals[position], sources) for position in signature.partial}


def _reached(start: Atom, sources: dict[Atom, list[Atom]]) -> set[Atom]:
    found, pending = set[Atom](), [start]
    while pending:
        if (atom := pending.pop()) not in found:
            found.add(atom)
            pending += sources.get(atom, ())
    return found


def _steps(node: Node) -> Iterator[tuple[Atom, Var]]:
    """Each array that the node hands on or updates, with what it becomes."""
    if node.regions:
        yield from flows(node)
    elif node.primitive.updated_input is not None or node.primitive.rearranges_elements:
        yield node.inputs[node.primitive.updated_input or 0], node.results[0]
    elif (old := _outside_mask(node.results[0]) if node.results else None) is not None:
        yield old, node.results[0]


def _outside_mask(value: Atom) -> Atom | None:
    """If the value is a large array with some elements replaced under a mask, that array."""
    if not (isinstance(value, Var) and value.node and isinstance(value.node.primitive, Where)) or is_small(value.type):
        return None
    whole = [atom for atom in value.node.inputs[1:] if atom.type == value.type]
    kept = [atom for atom in whole if not _is_computed(atom)]
    return kept[0] if len(kept) == 1 else None


def _is_computed(atom: Atom) -> bool:
    return not isinstance(atom, Var) or bool(atom.node and isinstance(atom.node.primitive, Ufunc))


def with_masked_writes(graph: Region, signature: Signature) -> Region:
    history = set[Atom]().union(*(each for param, each in histories(graph, signature).items() if param in each))
    masked = {node for node in graph.walk() if not history.isdisjoint(node.results) and _is_masked(node)}
    return _Masking(masked).apart(graph) if masked else graph


def _is_masked(node: Node) -> bool:
    if isinstance(node.primitive, Write):
        return (old := _outside_mask(node.inputs[1])) is not None and is_own_window(old, node, or_parallel=False)
    return _outside_mask(node.results[0]) is not None


class _Masking(Copy):
    def __init__(self, masked: Collection[Node]) -> None:
        super().__init__()
        self.masked = masked

    def node(self, node: Node) -> Sequence[Atom]:
        if node not in self.masked:
            return super().node(node)
        if isinstance(node.primitive, Write):
            return MaskedWrite(node.primitive.steps).emit(*self.inputs(node))
        (values,), old = super().node(node), _outside_mask(node.results[0])
        assert old is not None
        shape = values.type.shape
        return MaskedWrite((1,) * len(shape)).emit(self[old], values, *size_atoms([*[0] * len(shape), *shape]))
