"""Partial inlining: the base case of a branching recursion moves to its callers, so that the leaves make no call.

    before:  f(a) = base(a[0]) if len(a) == 1 else rest(a);  y = f(x[i:j] - c)
    after:   g(a) = rest(a);                                 y = base(x[i] - c) if j - i == 1 else g(x[i:j] - c)

An array that is computed just for the call is made only if the call is. The base case computes only what it reads.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from plaingrad.ir import Atom, Builder, Effect, Function, Node, Region
from plaingrad.passes.copying import Copy, definition
from plaingrad.passes.rewriting import is_small
from plaingrad.primitives.cloning import Cloner
from plaingrad.primitives.control import Call, If, Loop, has_loops, trace
from plaingrad.primitives.cost_model import is_slow_function
from plaingrad.primitives.elementwise import Elementwise
from plaingrad.primitives.indexing import Read
from plaingrad.staging.primitive import Builtin

_MOST_TEST_NODES, _MOST_COPIED_NODES = 6, 64  # The second is for all the calls in a function together.


class _BaseCase(NamedTuple):
    """`test` gives the condition of `branch` from the function's arguments. Its region number `side` makes no call."""

    test: Region
    branch: Node
    side: int


def base_case(function: Function) -> _BaseCase | None:
    """None unless the function calls itself several times, under one cheap test, and does little otherwise."""
    body = function.body
    calling = [node for node in body.nodes if Region((), (node,), ()).functions]
    if len(calling) != 1 or not isinstance((branch := calling[0]).primitive, If) or body.has_states:
        return None
    side = int(bool(branch.regions[0].functions))
    base, rest = branch.regions[side], branch.regions[1 - side]
    calls = [node for node in rest.walk() if node.primitive.callee]
    leaf = Region((), (*(node for node in body.nodes if node is not branch), *base.nodes), ())
    is_short = not has_loops(leaf) and len(calls) * sum(1 for _ in leaf.walk()) <= _MOST_COPIED_NODES
    if not (_most_calls(rest) > 1 and is_short and function in body.functions) or leaf.effect is Effect.ORDERED:
        return None
    test = _test_of(body, branch)
    return None if test is None else _BaseCase(test, branch, side)


def _most_calls(region: Region) -> int:
    """On one path, where a loop counts twice."""
    inner = ((node, max(map(_most_calls, node.regions), default=0)) for node in region.nodes)
    return sum(1 if node.primitive.callee else most * (1 + isinstance(node.primitive, Loop)) for node, most in inner)


def _test_of(body: Region, branch: Node) -> Region | None:
    """The function repeats whatever of it the rest needs. If it holds a check, it holds all earlier ones."""
    needed, nodes = set(branch.inputs), list[Node]()
    for node in reversed(body.nodes[: body.nodes.index(branch)]):
        if not needed.isdisjoint(node.results) or (node.effect and any(later.effect for later in nodes)):
            nodes.append(node)
            needed.update(node.reads())
    test = Region(body.params, tuple(reversed(nodes)), branch.inputs)
    return test if len(nodes) <= _MOST_TEST_NODES and all(map(_is_cheap, nodes)) and not test.free else None


def _is_cheap(node: Node) -> bool:
    is_plain = isinstance(node.primitive, Builtin) and not (node.regions or node.primitive.overrides)
    return is_plain and not is_slow_function(node) and all(not result.type.shape for result in node.results)


def _temporaries(region: Region) -> Iterator[Node]:
    """The large elementwise results that only a call reads, or another of them, with no update or loop in between."""
    uses = Counter([*(var for node in region.nodes for var in node.uses()), *region.results])
    wanted: set[Atom] = set()
    for node in reversed(region.nodes):
        primitive = node.primitive
        if primitive.callee:
            wanted = set(node.inputs)
        elif node.regions or primitive.updated_input is not None or primitive.is_stack_operation:
            wanted = set()
        elif isinstance(primitive, Elementwise) and not primitive.overrides and (result := node.results[0]) in wanted:
            is_aligned = all(x.type.shape in ((), result.type.shape) for x in node.inputs)
            if uses[result] == 1 and is_aligned and not is_small(result.type):
                wanted.update(node.inputs)
                yield node


class PartialInliner(Copy):
    def __init__(self) -> None:
        super().__init__()
        self._cases: dict[Function, _BaseCase | None] = {}
        self._taken: dict[Node, Region] = {}
        self._temporaries: set[Node] = set()

    def region(self, region: Region) -> Region:
        self._temporaries.update(_temporaries(region))
        return super().region(region)

    def node(self, node: Node) -> Sequence[Atom]:
        if node in self._taken:
            self._temporaries.update(_temporaries(self._taken[node]))
            return self.conformed(node, self.inline(self._taken[node]))
        if (function := node.primitive.callee) is not None and function not in self._cases:
            self._cases[function] = base_case(function)
        if function is None or (case := self._cases[function]) is None:
            return super().node(node)
        self._taken[case.branch] = case.branch.regions[1 - case.side]
        arguments, deferred = self.inputs(node), {self[each.results[0]] for each in self._temporaries}
        (condition,) = _Leaf(case, deferred).inline(case.test, arguments)
        regions = [trace(lambda: _Leaf(case, deferred).inline(function.body, arguments))]
        call = Call(self.function(function))
        with Builder() as builder:  # With no parent, it finds no equal node outside.
            regions.insert(1 - case.side, builder.finish(call.emit(*(_again(x, deferred) for x in arguments))))
        return self.conformed(node, If().emit(condition, regions=tuple(regions)))


def _again(atom: Atom, deferred: Collection[Atom]) -> Atom:
    if atom not in deferred or not definition(atom):
        return atom
    primitive, *operands = definition(atom)
    return primitive.emit(*(_again(x, deferred) for x in operands))[0]  # type: ignore[no-any-return]


class _Leaf(Cloner):
    """Copies the function as it runs in its base case."""

    def __init__(self, case: _BaseCase, deferred: Collection[Atom]) -> None:
        super().__init__()
        self.case, self.deferred = case, deferred

    def node(self, node: Node) -> Sequence[Atom]:
        if node is self.case.branch:
            return self.conformed(node, self.inline(node.regions[self.case.side]))
        if isinstance(node.primitive, Read) and not node.results[0].type.shape:
            return [self._element(node.primitive, *self.inputs(node))]
        return super().node(node)

    def _element(self, read: Read, x: Atom, *position: Atom) -> Atom:
        if x not in self.deferred or not definition(x):
            return read.emit(x, *position)[0]
        primitive, *operands = definition(x)
        elements = [self._element(read, each, *position) if each.type.shape else each for each in operands]
        return primitive.emit(*elements)[0]  # type: ignore[no-any-return]
