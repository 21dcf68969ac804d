"""Cloning: build a region again, node by node, in the current builder. It is the base of passes and transforms."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from plaingrad.ir import ArrayType, Atom, Builder, FrameState, Node, Region, Var, atom_size, size_atom, static_part
from plaingrad.ir.builder import current_builder, cursor
from plaingrad.primitives.control import conform

T = TypeVar("T")


class Cloner:
    """Maps the old variables to new atoms. One that is not mapped stands for itself. Subclasses override `node`."""

    def __init__(self) -> None:
        self.atoms: dict[Var, Atom] = {}

    def __getitem__(self, atom: Atom) -> Atom:
        return self.atoms.get(atom, atom) if type(atom) is Var else atom

    def inputs(self, node: Node) -> list[Atom]:
        return [self[atom] for atom in node.inputs]

    def bind(self, old: Iterable[Var], new: Iterable[Atom]) -> None:
        """Map each variable, and the sizes that it binds."""
        for var, atom in zip(old, new, strict=True):
            self.atoms[var] = atom
            for size in var.type.shape:
                if type(size) is Var and size.owner is var:
                    self.atoms[size] = size_atom(atom.type.shape[var.type.shape.index(size)])

    def type_of(self, var: Var) -> ArrayType:
        """The variable's type in new sizes, with None for those that it binds."""
        if var.type.size is not None:
            return var.type
        shape = [n if type(n) is int else None if n.owner is var else atom_size(self[n]) for n in var.type.shape]
        return ArrayType(shape, var.type.dtype)

    def new_params(self, region: Region, builder: Builder) -> list[Atom]:
        """Give the builder a parameter for each of the region's, and return those."""
        for param in region.params:
            self.bind([param], [builder.param(self.type_of(param))])
        return [self[param] for param in region.params]

    def inline(self, region: Region, arguments: Sequence[Atom] = ()) -> list[Atom]:
        """Emit the region's nodes into the current builder, and return its results."""
        restated = [_as_static(atom, param) for param, atom in zip(region.params, arguments, strict=True)]
        self.bind(region.params, restated)
        outer = cursor.location
        try:
            for node in region.nodes:
                cursor.location = node.location
                self.bind(
                    node.results, self.node(node) if node.state is None else self.in_state(node.state, self.node, node)
                )
        finally:
            cursor.location = outer
        return [self[atom] for atom in region.results]

    def in_state(self, state: FrameState, emit: Callable[[Node], T], node: Node) -> T:
        """Whatever is emitted for the node has its frame state."""
        builder, new = current_builder(), self.frame_state(state)
        outer, builder.frame_state = builder.frame_state, lambda: new
        try:
            return emit(node)
        finally:
            builder.frame_state = outer

    def frame_state(self, state: FrameState) -> FrameState | None:
        return replace(state, operands=tuple(self[atom] for atom in state.operands))

    def region(self, region: Region) -> Region:
        """A copy of the region, inside the current one."""
        with Builder.nested() as builder:
            return builder.finish(self.inline(region, self.new_params(region, builder)))

    def node(self, node: Node) -> Sequence[Atom]:
        """Emit the node, and return its results."""
        if not node.regions:
            return node.primitive.emit(*self.inputs(node))  # type: ignore[no-any-return]
        results = node.primitive.emit(*self.inputs(node), regions=tuple(map(self.region, node.regions)))
        return self.restate(node, results)

    def restate(self, node: Node, results: Sequence[Atom]) -> Sequence[Atom]:
        """The results, with no size less known than it was in `node`."""
        return self.conformed(node, results) if node.regions else results

    def conformed(self, node: Node, results: Sequence[Atom]) -> list[Atom]:
        """Atoms that stand for the node's results, in the sizes of those."""
        return [conform(new, self.type_of(old)) for old, new in zip(node.results, results)]


def _as_static(argument: Atom, param: Var) -> Atom:
    """The argument with the parameter's static sizes. Elementwise nodes repeat along a static 1 only."""
    return argument if argument.type.size is not None else conform(argument, static_part(param.type))


def inline(region: Region, arguments: Sequence[Atom] = ()) -> list[Atom]:
    """Emit a copy of the region's nodes, and return its results."""
    return Cloner().inline(region, arguments)


def closed(region: Region, free: Sequence[Var], replay: Cloner | None = None) -> Region:
    """A copy whose first parameters stand for `free`, in which each variable comes after the sizes in its type."""
    replay = replay or Cloner()
    with Builder() as builder:
        for var in free:
            shape = [size if isinstance(size, int) else atom_size(replay[size]) for size in var.type.shape]
            replay.atoms[var] = builder.param(ArrayType(shape, var.type.dtype))
        return builder.finish(replay.inline(region, replay.new_params(region, builder)))
