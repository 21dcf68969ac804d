"""State threading: a `Cloner` that copies the functions that it meets, and can carry extra values through control flow.

before:  y = for(n, x) { yield f(x) }
after:   y, tape = for(n, x, tape) { yield f(x), push(tape, x) }
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence

from plaingrad.ir import ArrayType, Atom, Builder, Function, Node, Region
from plaingrad.primitives.cloning import Cloner
from plaingrad.primitives.control import Call, If

Extras = Mapping[Hashable, ArrayType]


class Carrying(Cloner):
    """`state` holds the present value of each extra, such as a tape, by a key that the subclass chooses."""

    def __init__(self) -> None:
        super().__init__()
        self.state: dict[Hashable, Atom] = {}
        self._copies: dict[Function, Function] = {}

    def extras(self, node: Node) -> Extras:
        """The extras that an `if`, a loop or a call may change, with their types. All calls of a function agree."""
        return {}

    def node(self, node: Node) -> Sequence[Atom]:
        callee = node.primitive.callee
        extras = self.extras(node) if node.bodies else {}
        if not extras and callee is None:
            return super().node(node)
        inputs = self.inputs(node)
        before = [self.state[key] for key in extras]
        if callee is not None:
            results = Call(self._copy(callee, extras)).emit(*inputs, *before)
        else:
            taken = {} if isinstance(node.primitive, If) else extras  # A branch reads them from outside.
            regions = tuple(self._extended(region, extras, Builder.nested(), taken) for region in node.regions)
            results = node.primitive.emit(*inputs, *(before if taken else ()), regions=regions)
        self.state.update(zip(extras, results[len(node.results) :]))
        return self.restate(node, results[: len(node.results)])

    def _extended(self, region: Region, returned: Extras, builder: Builder, taken: Extras) -> Region:
        outer = dict(self.state)
        with builder:
            arguments = self.new_params(region, builder)
            self.state.update((key, builder.param(type)) for key, type in taken.items())
            extended = builder.finish([*self.inline(region, arguments), *(self.state[key] for key in returned)])
        self.state = outer
        return extended

    def _copy(self, function: Function, extras: Extras) -> Function:
        if function not in self._copies:
            copy = self._copies[function] = Function(function.name, (*function.result_types, *extras.values()))
            # Another cloner that shares these atoms may be part of the way through the same body.
            outer = dict(self.atoms)
            copy.body = self._extended(function.body, extras, Builder(), extras)
            self.atoms.update(outer)
        return self._copies[function]
