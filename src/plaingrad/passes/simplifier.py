"""Control-flow simplification: branch folding, if-conversion, and full unrolling of very short loops.

    before:  y = if(c) { yield a + 1 } else { yield a };  z = for(1, x) { yield f(x) }
    after:   y = where(c, a + 1, a);  z = f(x)

It also runs `closed_forms` and `hoisting` on each loop, and tells the rewrites in a branch or loop what is known there.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import compress

from plaingrad.ir import (
    INDEX,
    OBJECT,
    Atom,
    Builder,
    Const,
    Effect,
    FrameState,
    Node,
    Region,
    Var,
    current_builder,
    cursor,
)
from plaingrad.passes import algebra, induction, integers, load_forwarding, magnitudes, powers, rearrangements  # noqa: F401  (For rewrites.)
from plaingrad.passes.closed_forms import ClosedForm, affine_steps, closed_forms
from plaingrad.passes.element_promotion import Promoting, sole_element, with_fill_value
from plaingrad.passes.hoisting import hoist
from plaingrad.passes.range_analysis import ORDERS
from plaingrad.passes.rewriting import Rewriter, is_small, number
from plaingrad.primitives import elementwise, ufuncs
from plaingrad.primitives.control import Call, For, If, Loop, Map, While, carried, has_loops, passed_inputs
from plaingrad.primitives.elementwise import Cast, where
from plaingrad.primitives.indexing import Windowed
from plaingrad.primitives.safepoints import moved_before

# Branches that hold no more than a few of these are cheaper to compute than to predict.
_CHEAP = frozenset(
    [*(type(getattr(elementwise, name)) for name in "add subtract negative multiply scale where invert".split()),
     *(type(getattr(elementwise, name)) for name in "bitwise_and bitwise_or equal not_equal".split()),
     *map(type, [*ORDERS, ufuncs.maximum, ufuncs.minimum, ufuncs.absolute]), Cast]
)  # fmt: skip
_MOST_SPECULATED = 4

_MOST_UNROLLED_ITERATIONS, _MOST_UNROLLED_NODES = 4, 96


class Simplifier(Rewriter):
    def __init__(self, *, is_lowered: bool) -> None:
        super().__init__(is_lowered=is_lowered)
        self._sunk: list[Node] = []  # Nodes that a frame state computes for itself, so that they may die.

    def frame_state(self, state: FrameState) -> FrameState | None:
        copy = super().frame_state(state)
        return moved_before(copy, self._sunk) if copy and self._sunk else copy

    def node(self, node: Node) -> Sequence[Atom]:
        match node.primitive:
            case If():
                return self.restate(node, self._branch(node))
            case Loop():
                return self.restate(node, self._loop(node))
            case Map():
                count, *items = self.inputs(node)
                body = hoist(self.region(node.regions[0]), self.facts, is_entered=self._is_positive(count))
                return self.restate(node, node.primitive.emit(count, *items, regions=(body,)))
            case Call():
                self.spend(self.inputs(node))
        return super().node(node)

    def emit_loop(self, loop: Loop, first: Atom, initial: Sequence[Atom], body: Region) -> Sequence[Atom]:
        """Emit a loop whose body is simplified."""
        return loop.emit(first, *initial, regions=(body,))

    def _is_positive(self, count: Atom) -> bool:
        return self.facts.holds(self.facts.form(count) - 1)

    def _branch(self, node: Node) -> Sequence[Atom]:
        condition = self[node.inputs[0]]
        if (truth := self.facts.truth(condition)) is not None:
            return self.inline(node.regions[0 if truth else 1])
        then, otherwise = (self._assuming(condition, truth, r) for truth, r in zip((True, False), node.regions))
        pairs = list(zip(then.results, otherwise.results))
        if _are_cheap([*then.nodes, *otherwise.nodes]) and all(x == y or _is_number(x) for x, y in pairs):
            current_builder().absorb([*then.nodes, *otherwise.nodes])
            return [x if x == y else self.apply(where, condition, x, y) for x, y in pairs]
        results = If().emit(condition, regions=(then, otherwise))
        return [
            x if x == y else self.apply(where, condition, x, y) if _is_tag(x, y, then, otherwise) else result
            for result, (x, y) in zip(results, pairs)
        ]

    def _assuming(self, condition: Atom, truth: bool, branch: Region) -> Region:
        with self.facts.scope():
            self.facts.assume_condition(condition, truth)
            return self.region(branch)

    def _loop(self, node: Node) -> Sequence[Atom]:
        first, *initial = self.inputs(node)
        (old,), is_counted = node.regions, isinstance(node.primitive, For)
        iterations = number(first) if is_counted else 0 if self.facts.truth(first) is False else None
        if iterations is not None and _is_worth_unrolling(iterations, old):
            for iteration in range(iterations):
                initial = self.inline(old, [Const(iteration, INDEX), *initial])
            return initial
        closed = closed_forms(node)
        changes = [change and slot not in closed for slot, change in enumerate(_changes(old, passed_inputs(node)))]
        moving = list(compress(initial, changes))
        self.spend(moving)
        body = self._body(node, first, initial, changes, closed)
        is_entered = self._is_positive(first) if is_counted else bool(self.facts.truth(first))
        body = hoist(body, self.facts, is_entered=is_entered, arguments=[Const(0, INDEX)] * is_counted + moving)
        finals = iter(zip(self._finish_loop(node, first, moving, body), _changes(body, moving)))
        outcomes = [next(finals) if change else (start, False) for start, change in zip(initial, changes)]
        results = [final if change else start for start, (final, change) in zip(initial, outcomes)]
        return self._after_iterations(first, results, closed)

    def _finish_loop(self, old: Node, first: Atom, initial: Sequence[Atom], body: Region) -> Sequence[Atom]:
        """An induction variable may show only now that its checks have gone, or its inner loop has a closed form."""
        for slot in range(-len(initial), 0):
            array = body, body.params[slot], body.results[slot]
            if isinstance(old.primitive, For) and (simpler := with_fill_value(*array, initial[slot])):
                return self.loop_on(old.primitive, (first, *initial), simpler)
            if element := sole_element(*array, self.facts):
                values = list(initial)
                values[slot] = element.read(initial[slot])
                values = list(self.loop_on(old.primitive, (first, *values), Promoting(element).region(body)))
                values[slot] = element.write(initial[slot], values[slot])
                return values
        if self.is_lowered or not isinstance(old.primitive, For) or not affine_steps(body):
            return self.emit_loop(old.primitive, first, initial, body)
        return self.loop_on(old.primitive, (first, *initial), body)

    def loop_on(self, loop: Loop, inputs: tuple[Atom, ...], body: Region) -> Sequence[Atom]:
        """Simplify a new loop, whose inputs are new atoms."""
        return self._loop(
            Node(loop, inputs, tuple(map(Var, loop.result_types(inputs, (body,)))), (body,), cursor.location)
        )

    def _after_iterations(self, count: Atom, values: Sequence[Atom], closed: Mapping[int, ClosedForm]) -> list[Atom]:
        """The values of a loop, with those that have closed forms as they are after so many iterations."""
        values, nodes = list(values), current_builder().nodes
        before = len(nodes)
        for slot, form in closed.items():
            values[slot] = form(self, values[slot], count)
        self._sunk += nodes[before:]
        return values

    def _body(
        self,
        node: Node,
        first: Atom,
        initial: Sequence[Atom],
        changes: Sequence[bool],
        closed: Mapping[int, ClosedForm],
    ) -> Region:
        """The loop's body, with a parameter only for each value that `changes`."""
        (old,), flags = node.regions, node.primitive.steering_results
        with self.facts.scope(), Builder.nested() as builder:
            arguments: list[Atom] = []
            if isinstance(node.primitive, For):
                arguments.append(counter := builder.param(old.params[0].type))
                induction.assume_counter(self.facts, counter, first)
            for (_, param, following, _), start, change in zip(carried(node), initial, changes):
                arguments.append(builder.param(self.type_of(param)) if change else start)
                if change and (steps := induction.steps_between(param, following)):
                    induction.assume_steps(self.facts, builder.params[-1], start, steps)
            if closed:
                arguments[1:] = self._after_iterations(arguments[0], arguments[1:], closed)
            if isinstance(node.primitive, While):
                self.bind(old.params, arguments)
                induction.assume_condition_of_while(self.facts, old, self.__getitem__, first, initial)
            results = self.inline(old, arguments)
            return builder.finish([*results[:flags], *compress(results[flags:], changes)])


def _changes(body: Region, initial: Sequence[Atom]) -> list[bool]:
    """Whether each value that a loop carries may differ from its initial one."""
    params, results = body.params[len(body.params) - len(initial) :], body.results[len(body.results) - len(initial) :]
    return [result is not param and result != start for param, result, start in zip(params, results, initial)]


def _is_number(atom: Atom) -> bool:
    return not atom.type.shape and atom.type.dtype != OBJECT


def _is_tag(x: Atom, y: Atom, then: Region, otherwise: Region) -> bool:
    """Whether the branches only choose between two integers or bools that exist without them."""
    return _is_number(x) and x.type.dtype.kind in "bi" and x not in then.defined and y not in otherwise.defined


def _are_cheap(nodes: Sequence[Node]) -> bool:
    return len(nodes) <= _MOST_SPECULATED and all(
        type(node.primitive) in _CHEAP and not node.primitive.overrides and _is_number(node.results[0])
        for node in nodes
    )


def _is_worth_unrolling(iterations: int, body: Region) -> bool:
    """A few iterations over small arrays, which can stay in registers once their indices are constants."""
    if iterations <= 1:
        return True
    if iterations > _MOST_UNROLLED_ITERATIONS or body.effect is Effect.ORDERED:
        return False
    nodes = list(body.walk())
    return (
        iterations * len(nodes) <= _MOST_UNROLLED_NODES
        and not has_loops(body)
        and any(isinstance(node.primitive, Windowed) and is_small(node.inputs[0].type) for node in nodes)
    )
