"""Derives Taylor recurrences: a forward rule is closed into a system of series, each of which costs O(K²) to order K.

The rule of y = f(x) is the differential equation y' = f'(x, y) x'. Every nonlinear node on its right-hand side
gets an equation in the same way, until no new node appears: sin brings cos, and cos brings sin. A chain that
never closes, such as that of the polygamma functions, ends where it can no longer reach the orders asked for.

A node that has no equation, such as a loop, is no obstacle if it reads only series that are given. Its own series
are found beforehand, and are given too.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Sequence
from typing import TypeAlias

from plaingrad.ir import Atom, Const, Node, Region, Var, cursor
from plaingrad.primitives.cloning import Cloner
from plaingrad.primitives.control import CustomRule
from plaingrad.primitives.elementwise import Add, Divide, Elementwise, Multiply, divide, scale
from plaingrad.primitives.products import MatMul
from plaingrad.primitives.shapes import Broadcast, Reshape
from plaingrad.primitives.ufuncs import power
from plaingrad.staging.errors import DifferentiationError
from plaingrad.staging.primitive import Primitive
from plaingrad.transforms import rules
from plaingrad.transforms.activity import Activity
from plaingrad.transforms.taylor import equations
from plaingrad.transforms.taylor.equations import Given, Increment, Rate, Unknown
from plaingrad.transforms.taylor.linearisation import Linearisation, source_of_rule
from plaingrad.transforms.taylor.series import PowerSeries

Source: TypeAlias = Unknown | Atom
# Emits the series of a region's results from those of its arguments, right to the given order.
Expand: TypeAlias = Callable[[Region, Sequence[PowerSeries], int], Sequence[PowerSeries]]

LONGEST_CHAIN = 64  # Rules, each of which brings in the next.
MOST_RULES = 1500  # In one system.
LONGEST_COUNTDOWN = 16  # The largest constant exponent that is brought down to zero by one rule after another.


class NotClosed(Exception):
    """A rule holds something for which the system has no equation, such as control flow."""


def endless_rule(primitive: Primitive, order: int) -> DifferentiationError:
    problem = f"the derivatives of {primitive.name!r} lead to new functions at every order, too many for order {order}"
    remedy = "Ask for a lower order, or give the primitive a taylor rule."
    return DifferentiationError(cursor.location.describe(problem, remedy))


class PowerByDivision(type(power)):  # type: ignore[misc]
    """Has the derivative y x^y / x, which closes. It is no good where x is zero, or nearly zero and y is whole."""

    derivatives = (lambda x, y, z: scale(y, divide(z, x)), *power.derivatives[1:])


def is_general_power(primitive: Primitive, inputs: Sequence[Atom], moving: Sequence[int]) -> bool:
    """Whether this is a power that cannot count down, so that run time must tell if `PowerByDivision` will do."""
    if primitive != power or 0 not in moving:
        return False
    exponent = inputs[1]
    return 1 in moving or not isinstance(exponent, Const) or not (exponent.value.real <= LONGEST_COUNTDOWN).all()


def linearise(
    primitive: Primitive, inputs: Sequence[Atom], results: Sequence[Atom], moving: Sequence[int]
) -> Linearisation:
    # A constant exponent counts down through the rules, which is exact at zero, until it is negative.
    if primitive == power and isinstance(inputs[1], Const) and (inputs[1].value.real < 0).all():
        primitive = PowerByDivision()
    return Linearisation.of(primitive, inputs, results, moving)


class System:
    """The equations for one node. Only the first `order` coefficients of its results need be right."""

    def __init__(self, order: int, expand: Expand) -> None:
        self.expand = expand
        self.order = order  # Of the equation in hand: the derivatives of each rule are needed to one order less.
        self.given: list[Given] = []
        self.products: list[equations.CauchyProduct] = []
        self.is_elementwise = True
        self._nodes: dict[Hashable, Sequence[Source]] = {}
        self._tangents: dict[Hashable, Unknown] = {}
        self._pending: deque[tuple[int, Linearisation, Sequence[Unknown], Sequence[Source]]] = deque()

    def close(self, rule: Linearisation, operands: Sequence[PowerSeries]) -> Sequence[Source]:
        """The results of the node with this rule. Raises `NotClosed`."""
        needed, given = self.order, {x: self.give(x) for x in dict.fromkeys(operands)}
        results = self._equations(rule, [given[x] for x in operands])
        # Breadth first, so that a node is first met where the most is needed of it.
        while self._pending:
            self.order, link, moving, outs = self._pending.popleft()
            if needed - self.order > LONGEST_CHAIN or len(self._nodes) > MOST_RULES:
                raise endless_rule(rule.primitive, needed)
            self._define(link, moving, outs, [self._tangent(Rate, x) for x in moving])
        return results

    def give(self, x: PowerSeries) -> Source:
        if x.terms is None:
            return x.value
        self.given.append(Given(x.value, x.terms))
        return self.given[-1]

    def apply(self, node: Node, operands: Sequence[Source], replay: Cloner) -> Sequence[Source]:
        """The results of a node of some rule, at least one of whose operands is an unknown."""
        primitive = node.primitive
        if (known := self._nodes.get((primitive, *operands))) is not None:
            return known
        inputs = list(map(_value, operands))
        moving = [i for i, operand in enumerate(operands) if isinstance(operand, Unknown)]
        if source_of_rule(primitive) == "expand":
            return self._walk(rules.expansion(primitive, inputs), operands)
        return self._equations(linearise(primitive, inputs, Cloner.node(replay, node), moving), operands)

    def _equations(self, rule: Linearisation, operands: Sequence[Source]) -> Sequence[Source]:
        primitive = power if isinstance(rule.primitive, PowerByDivision) else rule.primitive
        self.is_elementwise &= isinstance(primitive, Elementwise | Broadcast | Reshape | CustomRule)
        moving = [x for x in operands if isinstance(x, Unknown)]
        vanishing = [x.vanishes for x in moving]
        results: list[Source] = list(rule.results)
        self._nodes[primitive, *operands] = results
        if rule.is_linear:
            for position, i in enumerate(rule.moved):
                results[i] = equations.Image(rule.results[i], rule, moving, position, vanishes=all(vanishing))
        elif _is_product(rule):
            self.products.append(equations.CauchyProduct(rule.results[0], primitive, *moving, vanishes=any(vanishing)))
            results[0] = self.products[-1]
        elif (numerator := _numerator(rule)) is not None:
            # From b w = a follows w - w0 = (a - a0 - (b - b0) w) / b0: the rule itself, with its divisor held still.
            vanishes = isinstance(dividend := operands[numerator], Unknown) and dividend.vanishes
            results[0] = equations.Quotient(rule.results[0], vanishes=vanishes)
            self._define(rule, [x.value for x in moving], results, [self._tangent(Increment, x) for x in moving])
        elif any(vanishing):
            raise NotClosed
        else:
            for i in rule.moved:
                results[i] = equations.Integral(rule.results[i])
            if self.order:
                self._pending.append((self.order - 1, rule, moving, results))
        return results

    def _tangent(self, kind: type[Rate | Increment], of: Unknown) -> Unknown:
        if (kind, of) not in self._tangents:
            self._tangents[kind, of] = kind(rules.zeros_like(of.value.type), of, vanishes=True)
        return self._tangents[kind, of]

    def _define(
        self, rule: Linearisation, moving: Sequence[Source], results: Sequence[Source], tangents: Sequence[Unknown]
    ) -> None:
        for i, found in zip(rule.moved, self._walk(rule.region, [*moving, *results, *tangents])):
            result = results[i]
            if isinstance(found, Unknown) and isinstance(result, equations.Defined):
                if not found.vanishes:
                    raise NotClosed
                result.by = found

    def _walk(self, region: Region, arguments: Sequence[Source]) -> list[Source]:
        walk = _Walk(self, region, arguments)
        walk.inline(region, list(map(_value, arguments)))
        return list(map(walk.operand, region.results))


class _Walk(Cloner):
    """Emits the values of a rule's nodes, and gives equations to those that move."""

    def __init__(self, system: System, region: Region, arguments: Sequence[Source]) -> None:
        super().__init__()
        self.system = system
        self.unknowns: dict[Atom, Unknown] = {p: x for p, x in zip(region.params, arguments) if isinstance(x, Unknown)}
        self.activity = Activity(region, [p for p in region.params if p in self.unknowns], region.results)
        self.beforehand = self._expand_beforehand(region, arguments)

    def _has_equations(self, node: Node) -> bool:
        moving = [i for i, atom in enumerate(node.inputs) if atom in self.activity]
        return (
            source_of_rule(node.primitive) in ("jvp", "expand")
            and not is_general_power(node.primitive, node.inputs, moving)
            and not any(self.activity.among(body.free) for body in node.regions)
        )

    def _expand_beforehand(self, region: Region, arguments: Sequence[Source]) -> dict[Var, PowerSeries]:
        """The series of the results of the nodes that have no equations. Raises `NotClosed`."""
        apart = [node for node in region.nodes if self.activity.reaches(node) and not self._has_equations(node)]
        if not apart:
            return {}
        unsolved = [param for param in region.params if not isinstance(self.unknowns.get(param), Given | None)]
        pending = Activity(region, unsolved, ()).varied
        if any(not pending.isdisjoint(node.uses()) for node in apart):
            raise NotClosed
        results = tuple(result for node in apart for result in node.results)
        part = Region(region.params, region.nodes[: region.nodes.index(apart[-1]) + 1], results)
        series = [PowerSeries(_value(x), x.terms if isinstance(x, Given) else None) for x in arguments]
        return dict(zip(results, self.system.expand(part, series, self.system.order)))

    def operand(self, atom: Atom) -> Source:
        return self.unknowns.get(atom) or self[atom]

    def node(self, node: Node) -> Sequence[Atom]:
        if not self.activity.reaches(node):
            return super().node(node)
        results: Sequence[Source]
        if node.results[0] in self.beforehand:
            results = [self.system.give(self.beforehand[result]) for result in node.results]
        elif self.unknowns.keys().isdisjoint(node.inputs):
            return super().node(node)
        else:
            results = self.system.apply(node, list(map(self.operand, node.inputs)), self)
        self.unknowns.update((var, x) for var, x in zip(node.results, results) if isinstance(x, Unknown))
        return self.conformed(node, list(map(_value, results)))


def _value(operand: Source) -> Atom:
    return operand.value if isinstance(operand, Unknown) else operand


def _is_product(rule: Linearisation) -> bool:
    """Whether the node is bilinear, as it is if its rule is p(da, b) + p(a, db)."""
    primitive = rule.primitive
    if isinstance(primitive, Multiply | MatMul) and not primitive.overrides:
        return True
    if len(rule.inputs) != 2 or len(rule.moving) != 2 or len(rule.results) != 1:
        return False
    a, b, _, da, db = rule.region.params
    match _producer(rule.region.results[0]):
        case Node(primitive=Add(), inputs=parts):
            found = {(node.primitive, *node.inputs) for node in map(_producer, parts) if node}
            return found == {(primitive, da, b), (primitive, a, db)}
    return False


def _numerator(rule: Linearisation) -> int | None:
    """The position of the input that is divided, if the node is a division or a linear solve.

    A solve shows itself by its rule, which is the same solve of something that depends on no input.
    """
    primitive, params = rule.primitive, rule.region.params
    if isinstance(primitive, Divide) and not primitive.overrides:
        return 0
    last = _producer(rule.region.results[0]) if len(rule.results) == 1 else None
    if last is None or last.primitive != primitive:
        return None
    primals = dict(zip(rule.moving, params))
    changed = [i for i, (new, old) in enumerate(zip(last.inputs, rule.inputs)) if new != primals.get(i, old)]
    if len(changed) != 1:
        return None
    if changed[0] not in rule.moving:
        # Only a parameter shows whether the rule reads it.
        return _numerator(Linearisation.of(primitive, rule.inputs, rule.results, sorted([*rule.moving, *changed])))
    reads_inputs = Activity(rule.region, primals.values(), [last.inputs[changed[0]]]).among(params)
    return None if reads_inputs else changed[0]


def _producer(atom: Atom) -> Node | None:
    return atom.node if isinstance(atom, Var) else None
