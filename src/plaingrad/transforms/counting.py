"""Instrumentation: threads a counter through control flow, so that a region also returns how often something happened.

before:  y = for(n, x) { yield f(x) }
after:   y, count = for(n, x, 0) { yield f(x), count + increment }
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence

from plaingrad.ir import INDEX, ArrayType, Atom, Builder, Const, Function, Node, Region
from plaingrad.primitives.cloning import Cloner
from plaingrad.primitives.control import Call, CustomRule, If, Loop, Map, While
from plaingrad.primitives.elementwise import add
from plaingrad.staging.staged import Staged, atom_of, wrap
from plaingrad.transforms.rules import zeros_like

_Update = Callable[..., Sequence[Staged]]


class Counting(Cloner):
    """A subclass emits each `counted` node in `count`, and adds to the counter there. It has the given `shape`.

    Each region counts from zero, so that a loop only adds to its total, and its iterations stay independent.
    """

    def __init__(self, counted: Container[Node], shape: Sequence[int] = ()) -> None:
        super().__init__()
        self.counted = counted
        self.type = ArrayType(shape, INDEX)
        self.total: Atom | None = None
        self._functions: dict[Function, Function] = {}

    def count(self, node: Node) -> Sequence[Atom]:
        raise NotImplementedError

    def increase(self, increment: Staged) -> None:
        self.total = atom_of(increment) if self.total is None else add.emit(self.total, atom_of(increment))[0]

    def accumulated(self, total: Atom, count: Atom) -> Atom:
        """A loop's total after an iteration with this count."""
        return add.emit(total, count)[0]

    def go_on(self, go: Atom, total: Atom) -> Atom:
        """Whether a `while` makes another iteration."""
        return go

    def counting(self, region: Region, arguments: Sequence[Atom] = ()) -> list[Atom]:
        """Emit the region's nodes, and return its results and then its count."""
        outer, self.total = self.total, None
        results = [*self.inline(region, arguments), self.total or zeros_like(self.type)]
        self.total = outer
        return results

    def extended(self, region: Region, builder: Builder, finish: Callable[[list[Atom]], list[Atom]] = list) -> Region:
        """A copy of the region, with its count as a last result."""
        with builder:
            return builder.finish(finish(self.counting(region, self.new_params(region, builder))))

    def node(self, node: Node) -> Sequence[Atom]:
        if node in self.counted:
            return self.count(node)
        if isinstance(node.primitive, CustomRule) or not self._holds_counted(node):
            return super().node(node)
        *results, total = self._control(node, self.inputs(node))
        self.increase(wrap(total))
        return self.restate(node, results)

    def with_state(self, loop: Node, initial: Sequence[Atom], update: _Update) -> tuple[Sequence[Atom], list[Staged]]:
        """Emit a loop that carries more values, to `update` as each iteration ends. Return its results and those."""
        inputs, body = self.inputs(loop), self._body(loop, initial, update)
        results = loop.primitive.emit(*inputs, zeros_like(self.type), *initial, regions=(body,))
        total, *state = map(wrap, results[len(loop.results) :])
        self.increase(total)
        return self.restate(loop, results[: len(loop.results)]), state

    def _holds_counted(self, node: Node) -> bool:
        return any(inner in self.counted for body in node.bodies for inner in body.all_nodes())

    def _control(self, node: Node, inputs: list[Atom]) -> Sequence[Atom]:
        match primitive := node.primitive:
            case Call(function):
                return Call(self._function(function)).emit(*inputs)
            case Loop():
                return primitive.emit(*inputs, zeros_like(self.type), regions=(self._body(node),))
            case Map(summed):
                primitive = Map(summed + 1)
            case If() if isinstance(inputs[0], Const):
                return self.counting(node.regions[0 if inputs[0].value else 1])
        regions = tuple(self.extended(region, Builder.nested()) for region in node.regions)
        return tuple(primitive.emit(*inputs, regions=regions))

    def _body(self, loop: Node, initial: Sequence[Atom] = (), update: _Update = lambda: ()) -> Region:
        builder = Builder.nested()

        def finish(results: list[Atom]) -> list[Atom]:
            results[-1] = self.accumulated(builder.param(self.type), results[-1])
            if isinstance(loop.primitive, While):
                results[0] = self.go_on(results[0], results[-1])
            return [*results, *map(atom_of, update(*(wrap(builder.param(x.type)) for x in initial)))]

        return self.extended(loop.regions[0], builder, finish)

    def _function(self, function: Function) -> Function:
        if function not in self._functions:
            copy = self._functions[function] = Function(function.name, (*function.result_types, self.type))
            outer = dict(self.atoms)
            copy.body = function.body  # Meanwhile it answers for the effects of the calls inside the copy.
            copy.body = self.extended(function.body, Builder())
            self.atoms.update(outer)
        return self._functions[function]
