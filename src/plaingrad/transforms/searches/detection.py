"""Finds the loops that may be searches, by reachability among their values. Whether one has converged is seen later.

A comparison must steer carried values on which it depends, the unknowns. Then either their steps can shrink and are
blind to an input that the comparison sees, or one of them is the end of a bracket: it is kept, or replaced by a value
that another may also take. Newton's method, a clamp and a search for an index do neither. A walk to the cell of a table
may do both, but is no search: the table's entries cannot move with a root, so its cells are real.
"""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from plaingrad.ir import BOOL, INDEX, ArrayType, Atom, Const, Node, Region, Var, is_inexact
from plaingrad.passes.copying import definition
from plaingrad.passes.induction import most_iterations
from plaingrad.passes.rewriting import number
from plaingrad.passes.signs import sign_of
from plaingrad.primitives import elementwise, ufuncs
from plaingrad.primitives.control import Control, CustomRule, If, Loop, carried, flows, steering_values
from plaingrad.primitives.reductions import Reduction
from plaingrad.primitives.shapes import StopGradient
from plaingrad.staging.loci import Kind
from plaingrad.staging.primitive import Builtin
from plaingrad.transforms.activity import reachable

FEWEST_STEPS, FEWEST_GRIDS = 8, 3  # A search of fewer is a step function.
Residual = tuple[Atom, Atom]  # The first less the second.
_ZERO = Const(0.0)


class _Edge(enum.Flag):
    COPY = enum.auto()
    ARITHMETIC = enum.auto()
    LOGIC = enum.auto()  # Between bools and integers.
    JUMP = enum.auto()  # To or from a float, with no derivative.
    CHOICE = LOGIC | JUMP
    SMOOTH = COPY | ARITHMETIC
    ANY = SMOOTH | CHOICE


@dataclass(frozen=True)
class Search:
    """It `is_blind` if an input moves an unknown by comparisons alone.

    Before it has converged, it `may_stop` at a residual that happens to be small, and `may_rest` at one of zero.
    One that `refines_a_grid` picks one of many candidates in each iteration.
    """

    loop: Node
    comparisons: list[Node]  # Those that choose most directly are last.
    steered: list[int]  # The positions of the carried values that they change.
    unknowns: list[int]  # Those of them on which they depend.
    is_blind: bool
    is_bracket: bool
    may_stop: bool
    may_rest: bool
    refines_a_grid: bool


def compared(node: Node) -> range:
    """The positions of the inputs that a comparison, a sign or a sort decides on."""
    for locus in node.primitive.loci:
        if locus.kind in (Kind.INEQUALITY, Kind.EQUALITY, Kind.JUMP) and node.inputs[0].type.dtype.kind in "if":
            return range(locus.operand, locus.operand + 1 + (locus.level is None and locus.test is None))
    return range(_is_a_sort(node))


def _is_a_sort(node: Node) -> bool:
    """Whether it gives a position for each float of an array, as `argsort` does."""
    if node.bodies or isinstance(node.primitive, elementwise.Elementwise) or not node.inputs:
        return False
    like = node.inputs[0].type
    return like.dtype.kind == "f" and like.ndim > 0 and [y.type for y in node.results] == [ArrayType(like.shape, INDEX)]


def residuals(comparison: Node) -> list[Residual]:
    """The differences that are zero where its outcome changes, or where it finds an error of zero."""
    if _is_a_sort(comparison):  # It has no one difference, and so leads to no root.
        return [(comparison.inputs[0], comparison.inputs[0])]
    x, y = [*(comparison.inputs[n] for n in compared(comparison)), _ZERO][:2]
    if number(x) == 0 or number(y) == 0:
        return [(factor, _ZERO) for side in (x, y) for factor in _factors(side)]
    inner = [side for side in (x, y) if definition(side)[:1] in [(ufuncs.absolute,), (ufuncs.sign,)]]
    return [(x, y), *((factor, _ZERO) for side in inner for factor in _factors(side))]


def _factors(x: Atom) -> list[Atom]:
    match definition(x):
        case (elementwise.multiply | ufuncs.sign | ufuncs.absolute, *parts) if parts[0].type.dtype.kind == "f":
            return [factor for part in parts for factor in _factors(part)]
    return [x] if isinstance(x, Var) else []


def threaded_nodes(region: Region) -> Iterator[Node]:
    """The nodes from which a value can be carried out through branches and loops."""
    for node in region.nodes:
        yield node
        if isinstance(node.primitive, If | Loop):
            yield from (inner for body in node.regions for inner in threaded_nodes(body))


def find_search(
    loop: Node, varied: Container[Hashable], around: Region, choices: Container[Node] = ()
) -> Search | None:
    """`around` holds the loop and what uses its results. Tests among the `choices` may steer though they end it."""
    count = most_iterations(loop)
    tests = [node for node in threaded_nodes(loop.regions[0]) if compared(node)]
    if not tests or (count is not None and count < FEWEST_GRIDS) or not any(x in varied for x in loop.reads()):
        return None
    paths = _Paths(loop, tests, varied)
    search = paths.search(choices)
    if search is None or (count is not None and count < FEWEST_STEPS and not search.refines_a_grid):
        return None
    return None if search.is_blind and paths.finds_a_cell(search.comparisons[-1], around) else search


class _Paths:
    """The flows between the values of a loop's body, from one iteration to the next too."""

    def __init__(self, loop: Node, tests: list[Node], varied: Container[Hashable]) -> None:
        self.loop, self.body, self.tests, self.varied = loop, loop.regions[0], tests, varied
        self.state = {each.param: n for n, each in enumerate(carried(loop)) if each.param.type.dtype.kind == "f"}
        self._found: dict[Hashable, set[Hashable]] = {}
        self._graphs: dict[Hashable, dict[Hashable, list[Hashable]]] = {}
        self.within = [edge for node in self.body.all_nodes() for edge in _edges(node)]
        self.around = [_edge(each.following, each.param, _Edge.COPY) for each in carried(loop)]

    def after(self, sources: Iterable[Hashable], kinds: _Edge, *, repeats: bool = True) -> set[Hashable]:
        """All that one or more edges of these kinds lead to."""
        if (kinds, repeats) not in self._graphs:
            self._graphs[kinds, repeats] = defaultdict(list)
            for source, target, kind in self.within + self.around * repeats:
                if kind in kinds and isinstance(source, Var):
                    self._graphs[kinds, repeats][source].append(target)
        graph = self._graphs[kinds, repeats]
        return reachable([target for source in sources for target in graph.get(source, ())], graph)

    def of(self, source: Hashable, kinds: _Edge) -> set[Hashable]:
        if (source, kinds) not in self._found:
            self._found[source, kinds] = self.after([source], kinds)
        return self._found[source, kinds]

    @cached_property
    def inputs(self) -> dict[Var, set[Hashable]]:
        """For each varied value from outside, all that sees it in some iteration."""
        varied = [x for x in self.body.read if x in self.varied]
        return {x: self.after([x, *self.of(x, _Edge.SMOOTH)], _Edge.ANY, repeats=False) for x in varied}

    def search(self, choices: Container[Node]) -> Search | None:
        cyclic = [test for test in self.tests if self.unknowns(test)]
        steering = [test for test in cyclic if not self.is_exit(test) or self.has_twin(test)]
        steering += [test for test in cyclic if test in choices and not _bounds_a_magnitude(test)]
        blind = [test for test in steering if self.is_blind(test) and self.can_shorten_steps(test)]
        brackets = list(filter(self.is_bracket, steering))
        grids = list(filter(self.refines_a_grid, steering))
        if is_grid := bool(grids) and set(grids).issuperset(brackets):
            blind = brackets = grids
        if not blind and not brackets:
            return None
        seeing = [test for test in cyclic if any(test.results[0] in seen for seen in self.inputs.values())]
        tests = sorted(
            seeing or blind + brackets, key=lambda test: (test in blind or test in brackets, self.selects(test))
        )
        steered = [n for x, n in self.state.items() if any(x in self.of(t.results[0], _Edge.ANY) for t in tests)]
        unknowns = sorted({self.state[x] for test in tests for x in self.unknowns(test)})
        may_stop = bool(brackets) or any(map(self.is_exit, blind))
        may_rest = any(test.primitive == ufuncs.sign or self.has_twin(test) for test in blind)
        kind = bool(blind), bool(brackets), may_stop, may_rest, is_grid
        return Search(self.loop, [*brackets, *tests], steered, unknowns, *kind)

    def unknowns(self, test: Node) -> list[Var]:
        outcome = test.results[0]
        return [x for x in self.state if outcome in self.of(x, _Edge.ANY) and x in self.of(outcome, _Edge.ANY)]

    def selects(self, test: Node) -> bool:
        """Whether the outcome picks a carried value, with no arithmetic between."""
        picked = self.after(test.results, _Edge.COPY | _Edge.CHOICE, repeats=False)
        return any(each.following in picked for each in carried(self.loop) if each.param in self.state)

    def is_exit(self, test: Node) -> bool:
        chosen = self.after(test.results, _Edge.LOGIC, repeats=False).union(test.results)
        return not chosen.isdisjoint(steering_values(self.loop))

    def has_twin(self, test: Node) -> bool:
        """Whether an inequality decides on the same residual, as where `f < 0`, `f > 0` and a `break` share it."""
        others = (
            t for t in self.tests if t is not test and not any(c.kind is Kind.EQUALITY for c in t.primitive.loci[-1:])
        )
        return any(not set(residuals(test)).isdisjoint(residuals(other)) for other in others)

    def is_blind(self, test: Node) -> bool:
        unknowns = self.unknowns(test)
        is_varied = any(x in self.varied for residual in residuals(test) for x in residual)
        moving = [x for x in unknowns if is_varied and x in self.varied]
        reaches = [self.of(x, _Edge.SMOOTH) for x, seen in self.inputs.items() if test.results[0] in seen]
        # A bound on the error of a state that evolves is step-size control.
        if _bounds_a_magnitude(test):
            reaches = [seen for seen in reaches if not any(self.updates(x) for x in unknowns if x in seen)]
        elif moving and any(x not in self.varied and self.is_step_size(x) for x in unknowns):
            return True
        return any(not seen.issuperset(unknowns) for seen in reaches) or any(map(self.keeps_its_start, moving))

    def can_shorten_steps(self, test: Node) -> bool:
        """Whether it has a step size, a counter to compute one from, or values that are kept or blended by a mask."""
        unknowns = self.unknowns(test)
        counted = self.after((x for x in self.body.params if x not in unknowns), _Edge.ANY)
        if any(x in counted or x in self.of(x, _Edge.COPY) or self.is_step_size(x) for x in unknowns):
            return True
        weights = (node.inputs[0] for node in self.body.walk() if isinstance(node.primitive, elementwise.Cast))
        return len(unknowns) > 1 and (test.primitive == ufuncs.sign or any(x.type.dtype == BOOL for x in weights))

    def refines_a_grid(self, test: Node) -> bool:
        """Whether it finds a position, as `argmin` and `searchsorted` do, from which the next candidates are made."""
        chosen = self.after(test.results, _Edge.LOGIC, repeats=False)
        found = (y for node in self.body.walk() if isinstance(node.primitive, Reduction | Loop) for y in node.results)
        positions = [y for y in found if y.type.dtype.kind == "i" and y in chosen] + [*test.results] * _is_a_sort(test)
        unknowns = self.after(positions, _Edge.ANY).intersection(self.unknowns(test))
        return bool(unknowns) and self.is_blind(test) and (len(unknowns) > 1 or self.can_shorten_steps(test))

    def finds_a_cell(self, test: Node, around: Region) -> bool:
        """Whether a table is read at an index that it has chosen bit by bit, or at the point which it has located."""
        outcome, unknowns = test.results[0], self.unknowns(test)
        chosen = self.after([outcome], _Edge.LOGIC, repeats=False)
        steps = [each for each in carried(self.loop) if each.following in chosen and not self.is_exit(test)]
        places = [each.param for each in steps if outcome not in self.of(each.param, _Edge.ANY)]
        places += unknowns if self.locates_a_point(test) else []
        if not places:
            return False
        users: dict[Hashable, list[Hashable]] = defaultdict(list)
        for node in around.all_nodes():
            for source, target in flows(node) if node.bodies else product(node.inputs, node.results):
                users[source].append(target)
        indices, steered = reachable(places, users), reachable(self.of(outcome, _Edge.ANY), users)
        reads = (node for node in around.all_nodes() if node.primitive.reads_by_index)
        tables = (node.inputs[0] for node in reads if not indices.isdisjoint(node.inputs[1:]))
        return any(is_inexact(table.type.dtype) and table not in steered for table in tables)

    def locates_a_point(self, test: Node) -> bool:
        """Whether it compares an input with the unknown itself, so that there is no equation to solve."""
        sides = residuals(test)[0] if residuals(test) else ()
        if sides and definition(sides[0])[:1] == (elementwise.subtract,) and number(sides[1]) == 0:
            sides = definition(sides[0])[1:]
        unknowns = set(self.unknowns(test))
        is_place = any(x in unknowns or not unknowns.isdisjoint(self.of(x, _Edge.COPY)) for x in sides)
        return is_place and any(x in self.inputs for x in sides)

    def updates(self, x: Var) -> set[Node]:
        """The arithmetic by which a carried value is computed from its earlier self."""
        new = (y for _, y, kind in self.within if kind is _Edge.ARITHMETIC and y in self.of(x, _Edge.SMOOTH))
        return {y.node for y in new if y.node and x in self.of(y, _Edge.SMOOTH)}

    def is_step_size(self, x: Var) -> bool:
        kinds = {node.primitive for node in self.updates(x)}
        return bool(kinds) and kinds <= {elementwise.multiply, elementwise.divide}

    def keeps_its_start(self, x: Var) -> bool:
        """Whether only constants are ever added to it, as to the remainder of a division."""
        steps = (elementwise.add, elementwise.subtract)
        found = [n.primitive in steps and sum(y in self.varied for y in n.inputs) == 1 for n in self.updates(x)]
        return bool(found) and all(found)

    def is_bracket(self, test: Node) -> bool:
        if _bounds_a_magnitude(test) and not self.is_blind(test):
            return False
        shape = test.results[0].type.shape
        ends = [x for x in self.unknowns(test) if self.is_blind(test) or bool(x.type.shape) == bool(shape)]
        picked = self.after(test.results, _Edge.COPY | _Edge.CHOICE, repeats=False)
        kept = [
            x for x in ends if x in self.of(x, _Edge.COPY) and carried(self.loop)[self.state[x]].following in picked
        ]
        return any(self.are_peers(x, y) for x in kept for y in ends if y is not x)

    def are_peers(self, x: Var, y: Var) -> bool:
        """Whether each is computed from the other, and one new value may be copied into either."""
        if x not in self.of(y, _Edge.SMOOTH) or y not in self.of(x, _Edge.SMOOTH):
            return False
        new = (target for _, target, kind in self.within if kind is _Edge.ARITHMETIC)
        return any({x, y} <= self.of(value, _Edge.COPY) for value in new)


def _bounds_a_magnitude(test: Node) -> bool:
    return all(number(x) != 0 for x in test.inputs) and any(isinstance(x, Var) and sign_of(x) for x in test.inputs)


def _edge(source: Atom, target: Var, kind: _Edge) -> tuple[Atom, Var, _Edge]:
    floats = is_inexact(source.type.dtype) + is_inexact(target.type.dtype)
    return source, target, (_Edge.LOGIC, _Edge.JUMP, kind)[floats]


def _edges(node: Node) -> Iterator[tuple[Atom, Var, _Edge]]:
    primitive = node.primitive
    if isinstance(primitive, Control) and not isinstance(primitive, CustomRule):
        yield from (_edge(source, target, _Edge.COPY) for source, target in flows(node))
        yield from (_edge(source, target, _Edge.JUMP) for source in steering_values(node) for target in node.results)
    elif not isinstance(primitive, StopGradient):
        for n, source in enumerate(node.inputs):
            is_plain = isinstance(primitive, Builtin) and not node.regions and not primitive.overrides
            is_flat = is_plain and (not primitive.has_derivative(n) or primitive == ufuncs.sign)
            kind = _Edge.JUMP if is_flat else _Edge.COPY if is_plain and primitive.only_moves else _Edge.ARITHMETIC
            yield from (_edge(source, target, kind) for target in node.results)
