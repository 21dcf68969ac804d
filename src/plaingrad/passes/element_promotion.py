"""Scalar replacement: a loop that touches only one element of an array carries that element instead.

before:  for k in range(n): y[i] = y[i] * x + c[k]
after:   t = y[i];  for k in range(n): t = t * x + c[k];  y[i] = t

If `y` was filled with one value, the loop over `i` then takes that value in the place of `y[i]`. Reverse mode so sees
that its iterations are independent, and need no common tape.
"""

from __future__ import annotations

from collections.abc import Sequence

from plaingrad.ir import ArrayType, Atom, Node, Region, Var
from plaingrad.passes.copying import definition
from plaingrad.passes.hoisting import is_in_bounds
from plaingrad.passes.range_analysis import Facts
from plaingrad.primitives.cloning import Cloner
from plaingrad.primitives.control import If
from plaingrad.primitives.elementwise import add
from plaingrad.primitives.indexing import POINT, Accumulate, Read, Write
from plaingrad.primitives.shapes import Broadcast


class Element:
    """The one that a body overwrites, in all the `versions` of an array that it carries."""

    def __init__(self, param: Var, versions: set[Atom], index: Sequence[Atom]) -> None:
        self.versions, self.index, self.steps = versions, index, (POINT,) * param.type.ndim

    def read(self, array: Atom) -> Atom:
        return Read(self.steps).emit(array, *self.index)[0]

    def write(self, array: Atom, value: Atom) -> Atom:
        return Write(self.steps).emit(array, value, *self.index)[0]


def sole_element(body: Region, param: Var, following: Atom, facts: Facts) -> Element | None:
    """`facts` hold before the loop, where the element must be in bounds."""
    versions, accesses, index = _accesses_at_one_index(body, param, following)
    if not any(isinstance(node.primitive, Write) for node in accesses):
        return None
    inner = {var for node in body.walk() for region in node.regions for var in region.defined}
    element, is_invariant = Element(param, versions, index), body.defined.isdisjoint(index) and inner.isdisjoint(index)
    return element if is_invariant and is_in_bounds(Read(element.steps), param.type, index, facts) else None


def with_fill_value(body: Region, param: Var, following: Atom, initial: Atom) -> Region | None:
    """For a `for` whose iterations each have their own element of a filled array: the body, with no read of it."""
    fill = definition(initial)
    if not (fill and isinstance(fill[0], Broadcast) and not fill[1].type.shape):
        return None
    _, accesses, index = _accesses_at_one_index(body, param, following)
    reads = {node for node in accesses if isinstance(node.primitive, Read) and node.inputs[0] is param}
    return _Replacing(reads, fill[1]).region(body) if reads and body.params[0] in index else None


def _accesses_at_one_index(body: Region, param: Var, following: Atom) -> tuple[set[Atom], list[Node], Sequence[Atom]]:
    """The versions of a carried array, all that uses them, and the index. No accesses, if they are not that simple."""
    versions: set[Atom] = {param}
    accesses: list[Node] = []
    if param.type.shape and not param.bound_sizes and _follow(body, versions, accesses):
        places = {tuple(node.primitive.index_operands(node.inputs)) for node in accesses}
        if len(places) == 1 and [atom for atom in body.results if atom in versions] == [following]:
            return versions, accesses, places.pop()
    return versions, [], ()


def _follow(region: Region, versions: set[Atom], accesses: list[Node]) -> bool:
    """Whether all that uses a version is an access to one element, or a branch that hands one on."""
    for node in region.nodes:
        if versions.isdisjoint(node.uses()):
            continue
        if node.state is not None and not versions.isdisjoint(node.state.operands):
            return False
        if isinstance(node.primitive, If):
            if not all(_follow(branch, versions, accesses) for branch in node.regions):
                return False
            for result, *given in zip(node.results, *(branch.results for branch in node.regions)):
                if versions.issuperset(given):
                    versions.add(result)
                elif not versions.isdisjoint(given):
                    return False
        elif type(node.primitive) in (Read, Write, Accumulate) and set(node.primitive.steps) == {POINT}:
            if node.primitive.overrides or not versions.isdisjoint(node.inputs[1:]):
                return False
            accesses.append(node)
            versions.update(() if isinstance(node.primitive, Read) else node.results)
        else:
            return False
    return True


class _Replacing(Cloner):
    def __init__(self, nodes: set[Node], value: Atom) -> None:
        super().__init__()
        self.nodes, self.value = nodes, value

    def node(self, node: Node) -> Sequence[Atom]:
        return [self.value] if node in self.nodes else super().node(node)


class Promoting(Cloner):
    """Copies a body with the element in the place of each version."""

    def __init__(self, element: Element) -> None:
        super().__init__()
        self.versions = element.versions

    def type_of(self, var: Var) -> ArrayType:
        return ArrayType((), var.type.dtype) if var in self.versions else super().type_of(var)

    def node(self, node: Node) -> Sequence[Atom]:
        if not node.inputs or node.inputs[0] not in self.versions:
            return super().node(node)
        old, *rest = self.inputs(node)
        if isinstance(node.primitive, Accumulate):
            return add.emit(old, rest[0])
        return [old if isinstance(node.primitive, Read) else rest[0]]
