"""Chooses the singular loci of a function that must be watched at run time, since the chain rule may fail on them.

A first derivative is right at a kink that stands alone: if the function is smooth there, the kink's derivative is
multiplied by zero, and otherwise the convention holds. So it is at any sum of kinks that each take the mean.
What misleads it is a pole, an equality that picks another formula, or a comparison beside another locus of the same
quantity, as in `where(x >= 0, g(abs(x)), ...)`. From the second order on, any kink can.
"""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from plaingrad.ir import INDEX, Atom, Const, Location, Node, Region, Var, is_inexact
from plaingrad.ir.location import is_installed
from plaingrad.passes.copying import definition
from plaingrad.passes.rewriting import number
from plaingrad.passes.signs import KnownSign, sign_of
from plaingrad.primitives import elementwise, ufuncs
from plaingrad.primitives.checks import Check
from plaingrad.primitives.control import CustomJvpCall, CustomVjpCall, For, If, While
from plaingrad.primitives.elementwise import Cast, Surrogate, Where
from plaingrad.primitives.reductions import Extremum
from plaingrad.primitives.shapes import StopGradient
from plaingrad.primitives.slow_path import SlowPath
from plaingrad.singular.iterations import exits_of_iteration, iterates
from plaingrad.singular.quantities import Quantity
from plaingrad.staging.loci import Kind, Locus
from plaingrad.staging.staged import Staged
from plaingrad.transforms.activity import Activity
from plaingrad.transforms.searches.recursion import calls_of
from plaingrad.transforms.slicing import DependenceGraph

_SOFTENING = 1e-16  # Under a root, a larger constant leaves second derivatives half of their digits.
_WIDEST_THRESHOLD = 1e-4  # The slow path's longest trial step leaves it.
_ROUNDINGS = (ufuncs.rint, ufuncs.floor, ufuncs.ceil, ufuncs.trunc)


class Doubt(enum.Enum):
    """What the chain rule's result is worth on a locus, if the derivative turns out to have no limit there."""

    CONVENTION = "it is the sum of the conventions of single kinks"
    MIXED = "it mixes the sides of several kinks"
    GUARD = "it is that of the formula which an equality has picked"
    ROUNDING = "it is right but for the rounding of a small gap"
    REMEMBERED = "it lacks the work that a tolerance has spared"
    ABRUPT = "it lacks the iterations that an error of exactly zero has spared, as conjugate gradients may reach"
    SIDE = "none: this only tells the slow path how a comparison has come out"
    OUTSIDE = "none: this only tells the slow path that a weight has left its range"
    END = "it is exact unless a zero has met the infinite derivative, and then the derivative diverges nearby"
    INDETERMINATE = "it comes from a product of zero and infinity"


OUTCOMES = (Doubt.SIDE, Doubt.OUTSIDE)  # The fast path does not count these.


class Analysis:
    """What is known of a function whose first `count` results are differentiated in all of its parameters."""

    def __init__(self, region: Region, count: int) -> None:
        self.region, self.sinks = region, [atom for atom in region.results[:count] if is_inexact(atom.type.dtype)]
        self.activity = Activity(region, region.params, self.sinks)

    @cached_property
    def dependence(self) -> DependenceGraph:
        return DependenceGraph(self.region.all_nodes(), _deciding_inputs)

    @cached_property
    def users(self) -> dict[Atom, list[Node]]:
        users: dict[Atom, list[Node]] = defaultdict(list)
        for node in self.region.all_nodes():
            for atom in node.inputs:
                users[atom].append(node)
        return users

    @cached_property
    def open_nodes(self) -> list[Node]:
        return list(_open_nodes(self.region))

    @cached_property
    def needed(self) -> set[Hashable]:
        return self.dependence.backward_slice(self.sinks) | self.before_traps

    @cached_property
    def traps(self) -> list[Node]:
        return [node for node in self.region.all_nodes() if getattr(node.primitive, "is_trap", False)]

    @cached_property
    def before_traps(self) -> set[Hashable]:
        """All that decides whether code runs which is not in the graph, and so may have any locus."""
        traps = set(self.traps)
        calls = [node for node in self.open_nodes if traps and node.primitive.callee]
        leading = [node for node in calls if not traps.isdisjoint(node.bodies[0].all_nodes())]
        return self.dependence.backward_slice([*traps, *leading])


@dataclass(frozen=True)
class Watchpoint:
    """A loop has a hit if one of the carried values at the positions `iterates` has hardly moved."""

    node: Node
    locus: Locus | None  # None for a tally, which already has the hits, and for an iteration that may end at once.
    doubt: Doubt
    iterates: tuple[int, ...] = ()
    counts_iterations: bool = True  # Whether it has one too if it makes at most one iteration, or one call of itself.
    error: Atom | None = None  # For a loop that may end abruptly, what it compares with its tolerance.

    @property
    def location(self) -> Location:
        return self.node.location


def choose_watchpoints(analysis: Analysis, order: int, *, remembers: bool) -> list[Watchpoint]:
    """If the function `remembers`, it changes state that a later call may read."""
    region, activity = analysis.region, analysis.activity
    found = [
        _Candidate(node, locus, activity)
        for node in _open_nodes(region)
        for locus in node.primitive.loci
        if not node.primitive.overrides and node in analysis.needed
    ]
    found = [candidate for candidate in found if candidate.is_possible(order)]
    by_source: dict[Hashable, list[_Candidate]] = defaultdict(list)
    for candidate in found:
        for source in candidate.quantity.sources:
            by_source[source].append(candidate)

    def partners(one: _Candidate) -> list[_Candidate]:
        others = dict.fromkeys(other for source in one.quantity.sources for other in by_source[source])
        return [other for other in others if other is not one and one.may_clash_with(other)]

    def ends_a_range(one: _Candidate) -> bool:
        """Whether it keeps a weight of zero from a pole, as `w > 0` does before `log(w)`."""
        poles = (other for other in partners(one) if other.kind is Kind.POLE and other.locus.test is None)
        return one.quantity.is_multiple and any(other.quantity.is_multiple for other in poles)

    def doubt(one: _Candidate) -> Doubt | None:
        match one.kind:
            case Kind.POLE:
                return Doubt.INDETERMINATE
            case Kind.END:
                return Doubt.END
            case Kind.CLUSTER:
                return Doubt.ROUNDING
            case Kind.EQUALITY:
                return Doubt.GUARD
            case Kind.KINK if isinstance(one.node.primitive, Extremum):
                # Alone, it is one linear function of the tied elements, which is exact if the whole is smooth.
                return Doubt.CONVENTION if order > 1 and partners(one) else None
            case Kind.KINK if order > 1:
                return Doubt.INDETERMINATE if one.is_norm else Doubt.MIXED
            case Kind.JUMP if partners(one):
                return Doubt.MIXED
            case Kind.INEQUALITY if one.bounds_a_magnitude or one in fences:
                return Doubt.GUARD
            case Kind.INEQUALITY if others := partners(one):
                return Doubt.MIXED if _selects_from(one.node, others, analysis) else Doubt.CONVENTION
            case Kind.INEQUALITY | Kind.JUMP if one.node in analysis.before_traps:
                return Doubt.CONVENTION  # On a tie, a point nearby falls into the trap, and that code is compiled.
        return None

    inequalities = [one for one in found if one.kind is Kind.INEQUALITY]
    fences = [
        one for one in inequalities if len(one.node.inputs) == 2 and not one.bounds_a_magnitude and ends_a_range(one)
    ]
    watched = [Watchpoint(one.node, one.locus, why) for one in found if (why := doubt(one))]
    if any(point.doubt in (Doubt.INDETERMINATE, Doubt.END) for point in watched):
        outcome = Locus(Kind.INEQUALITY, None, test=lambda order, *operands: operands[-1])
        ties = [p.node for p in watched if p.locus and p.locus.kind is Kind.INEQUALITY and p.doubt is not Doubt.GUARD]
        watched += [Watchpoint(node, outcome, Doubt.SIDE) for node in (*ties, *(one.node for one in fences))]
    for one in fences:
        below = partial(_is_below, one.node.inputs.index(one.side[0]))
        watched.append(Watchpoint(one.node, Locus(Kind.INEQUALITY, None, test=below), Doubt.OUTSIDE))
    watched += _thresholds_of_packages(analysis, inequalities)
    if order > 1:
        watched += _softened_norms(analysis)
    return watched + list(_convergence_tests(analysis, inequalities, remembers))


def _thresholds_of_packages(analysis: Analysis, tests: Sequence[_Candidate]) -> Iterator[Watchpoint]:
    """There `abs(x) < eps` stands for `x == 0`, and the user cannot change it. A test for convergence does not."""
    tests = [one for one in tests if len(one.node.inputs) == 2 and is_installed(one.node.location.file)]
    loops = (node for node in analysis.region.all_nodes() if tests and isinstance(node.primitive, While))
    converging = {test for loop in loops for test in exits_of_iteration(loop, analysis.activity)}
    for one in tests:
        for position, (x, bound) in enumerate([one.node.inputs, one.node.inputs[::-1]]):
            is_small = _is_small(bound) or not (bound in one.activity.varied or isinstance(bound, Const))
            if is_small and x in one.activity.varied and one.node not in converging:
                within = partial(_is_within_threshold, position)
                yield Watchpoint(one.node, Locus(Kind.INEQUALITY, None, test=within), Doubt.GUARD)


def _is_small(bound: Atom, depth: int = 3) -> bool:
    """Whether it is a small constant, or a relative tolerance: a multiple of one."""
    match definition(bound) if depth else ():
        case (elementwise.multiply, x, y):
            return _is_small(x, depth - 1) or _is_small(y, depth - 1)
        case (elementwise.add | ufuncs.maximum, x, y):
            return _is_small(x, depth - 1) and _is_small(y, depth - 1)
    return 0 < abs(number(bound) or 0) <= _WIDEST_THRESHOLD


def _is_within_threshold(position: int, order: int, *operands: Staged) -> Staged:
    bound = abs(operands[1 - position])
    return (abs(operands[position]) <= bound) & (bound <= _WIDEST_THRESHOLD) & (bound > 0)


def _softened_norms(analysis: Analysis) -> Iterator[Watchpoint]:
    """`sqrt(r2 + 1e-36)` at zero is smooth, but its second derivatives cancel to nothing but rounding error."""
    for node in _open_nodes(analysis.region):
        if node.primitive == ufuncs.sqrt and analysis.activity.reaches(node):
            match definition(node.inputs[0]):
                case (elementwise.add, *terms):
                    for small in filter(None, map(number, terms)):
                        if 0 < small.real <= _SOFTENING:
                            yield Watchpoint(node, Locus(Kind.CLUSTER, small), Doubt.ROUNDING)


def _convergence_tests(analysis: Analysis, tests: Sequence[_Candidate], remembers: bool) -> Iterator[Watchpoint]:
    """Tests that may let old state stand for work, and else the iterations that may start from their answer."""
    if remembers:
        from_outside = analysis.dependence.forward_slice(analysis.region.free)
        for one in tests:
            if one.magnitude is not None and one.magnitude in from_outside:
                within = partial(_is_within, one.node.inputs.index(one.magnitude))
                yield Watchpoint(one.node, Locus(Kind.INEQUALITY, None, test=within), Doubt.REMEMBERED)
        for node in _rounded_equalities(analysis):
            if node in from_outside:
                same = Locus(Kind.EQUALITY, None, test=lambda order, x, y, _: x == y)
                yield Watchpoint(node, same, Doubt.REMEMBERED)
    nodes, tolerances = (
        {one.node for one in tests},
        {one.node: one.magnitude for one in tests if one.magnitude is not None},
    )
    outermost = set(_outside_loops(analysis.region))
    recursive = {node for f in analysis.region.functions for node in calls_of(f, f.body)}
    for node in analysis.open_nodes if tests else ():
        if isinstance(node.primitive, While) and node in analysis.needed:
            is_outer = node in outermost and not nodes.isdisjoint(node.regions[0].walk())
            exits = exits_of_iteration(node, analysis.activity) if tolerances else ()
            errors = [error for test, error in tolerances.items() if test in exits]
            unknowns = tuple(iterates(node, analysis.activity)) if errors else ()
            if is_outer or errors:
                yield Watchpoint(node, None, Doubt.REMEMBERED, unknowns, is_outer or len(unknowns) > 1)
            in_sight = [x for x in errors if isinstance(x, Var) and x.node in node.regions[0].nodes and unknowns[1:]]
            yield from (Watchpoint(node, None, Doubt.ABRUPT, error=error) for error in in_sight[-1:])
        elif (callee := node.primitive.callee) and node not in recursive and node in analysis.needed:
            if calls_of(callee, callee.body) and not tolerances.keys().isdisjoint(callee.body.walk()):
                yield Watchpoint(node, None, Doubt.REMEMBERED)


def _rounded_equalities(analysis: Analysis) -> Iterator[Node]:
    """Those that compare an input once it has been rounded, and so have a tolerance too."""
    nodes, varied = list(_open_nodes(analysis.region)), analysis.activity.varied
    rounded: set[Atom] = set()
    for node in nodes:
        is_rounding = node.primitive in _ROUNDINGS or node.primitive == Cast(INDEX)
        if node.primitive in (elementwise.equal, elementwise.not_equal):
            yield from [node] * (not rounded.isdisjoint(node.inputs) and node in analysis.needed)
        elif (is_rounding and node.inputs[0] in varied) or (not node.regions and not rounded.isdisjoint(node.inputs)):
            rounded.update(result for result in node.results if result not in varied)


def _is_within(position: int, order: int, *operands: Staged) -> Staged:
    return operands[position] <= operands[1 - position]


def _is_below(position: int, order: int, *operands: Staged) -> Staged:
    return operands[position] < operands[1 - position]


def _outside_loops(region: Region) -> Iterator[Node]:
    for node in region.nodes:
        yield node
        if not isinstance(node.primitive, For | While | CustomJvpCall | CustomVjpCall):
            yield from (inner for body in node.regions for inner in _outside_loops(body))


@dataclass(eq=False)
class _Candidate:
    node: Node
    locus: Locus
    activity: Activity

    @property
    def operand(self) -> Atom:
        return self.node.inputs[self.locus.operand]

    @property
    def level(self) -> Atom:
        if self.locus.level is None and not self.locus.test:
            return self.node.inputs[self.locus.operand + 1]
        return Const(self.locus.level or 0.0)

    @cached_property
    def is_norm(self) -> bool:
        """Whether it is the length of a vector, whose first derivative at zero is that of a kink."""
        primitive = self.node.primitive
        if primitive == ufuncs.sqrt or (primitive == ufuncs.power and number(self.node.inputs[1]) == 0.5):
            return sign_of(self.operand) >= KnownSign.SQUARES
        return primitive == ufuncs.hypot or (primitive == ufuncs.absolute and self.operand.type.dtype.kind == "c")

    @property
    def kind(self) -> Kind:
        return Kind.KINK if self.is_norm else self.locus.kind

    @cached_property
    def quantity(self) -> Quantity:
        return Quantity.of(self.operand, self.level, self.activity, is_bound=self.magnitude is not None)

    def is_possible(self, order: int) -> bool:
        """Whether the inputs may move the function off the locus, with any effect on the derivative."""
        node, locus, varied = self.node, self.locus, self.activity.varied
        if node.location.is_derived and not self.kind.is_steep:
            return False  # It only tells a convention where a kink of the function itself is.
        if (self.kind is Kind.KINK or self.kind.is_steep) and not self.activity.reaches(node):
            return False
        if order == 1 and locus.rough is not None and not self.activity.among(node.results[n] for n in locus.rough):
            return False
        if locus.test is not None:
            is_regular = locus.level == 0 and sign_of(self.operand) is KnownSign.POSITIVE
            return (locus.level is None or self.operand in varied) and not is_regular
        sides = self.operand, self.level
        if sides[0] is sides[1] or varied.isdisjoint(sides):
            return False
        return not any(_is_out_of_reach(x, number(y)) for x, y in (sides, sides[::-1]))

    @property
    def magnitude(self) -> Atom | None:
        """The side of an inequality that may be the size of an error, which it compares with a tolerance."""
        sides = (self.operand, self.level) if self.kind is Kind.INEQUALITY else ()
        found = (
            x for x in sides if x in self.activity.varied and sign_of(x) in (KnownSign.NONNEGATIVE, KnownSign.SQUARES)
        )
        return None if any(number(x) == 0 for x in sides) else next(found, None)

    @property
    def bounds_a_magnitude(self) -> bool:
        """Whether it may compare with zero what is never below zero, which makes it an equality."""
        x, y = self.side  # In the other order, a magnitude is on the same side of zero wherever it is.
        return bool(sign_of(x)) and y not in self.activity.varied and not (isinstance(y, Const) and y.value.all())

    def may_clash_with(self, other: _Candidate) -> bool:
        """Whether both loci may be met at once, and then be counted to different sides."""
        if self.kind is Kind.INEQUALITY and (other.node in self.quantity.steps or self.side == other.side):
            return False
        return self.quantity.may_vanish_with(other.quantity)

    @property
    def side(self) -> tuple[Atom, ...]:
        """The operands of an inequality, in the order in which it takes equal ones to be."""
        if self.kind is not Kind.INEQUALITY:
            return ()
        is_below = self.node.primitive in (elementwise.greater, elementwise.less_equal)
        return (self.operand, self.level) if is_below else (self.level, self.operand)


def _is_out_of_reach(x: Atom, level: complex | None) -> bool:
    if level is None:
        return False
    if not np.isfinite(level) or (level.imag and x.type.dtype.kind != "c"):
        return True
    return sign_of(x) >= (KnownSign.POSITIVE if level == 0 else KnownSign.NONNEGATIVE) and level.real <= 0


def _open_nodes(region: Region) -> Iterator[Node]:
    """All the nodes, but for those of a function whose own rule answers for them."""
    pending = [region, *(function.body for function in region.functions)]
    while pending:
        for node in pending.pop().nodes:
            yield node
            if not isinstance(node.primitive, CustomJvpCall | CustomVjpCall):
                pending += node.regions


def _deciding_inputs(node: Node) -> Sequence[Atom]:
    """The inputs that may change a derivative. A check's condition, a count of hits and a held value do not."""
    primitive = node.primitive
    if isinstance(primitive, SlowPath | Surrogate | StopGradient):
        return node.inputs[1:]
    return node.inputs[:1] if isinstance(primitive, Check) and not primitive.is_trap else node.inputs


def _selects_from(comparison: Node, others: Sequence[_Candidate], analysis: Analysis) -> bool:
    """Whether the comparison may choose a value that was computed through one of the other loci."""
    users = analysis.users[comparison.results[0]]
    if not all(isinstance(node.primitive, Where | If) for node in users):
        return True
    later = analysis.activity.downstream(result for other in others for result in other.node.results)
    chosen = (x for node in users for x in (*node.inputs[1:], *(y for arm in node.regions for y in arm.results)))
    return not later.isdisjoint(chosen)
