"""Opens the calls in a short recursive function once, so that half of its levels, the leaves first, make no call."""

from __future__ import annotations

from collections.abc import Sequence

from plaingrad.ir import Atom, Function, Node, Region
from plaingrad.passes.copying import Copy

_MOST_NODES = 48  # That the calls in one function may add to it. In a longer one, a call is a small part of the work.


def open_short_calls(graph: Region) -> Region:
    short = set(filter(_is_short, graph.functions))
    return _Opening(short, {}).apart(graph) if short else graph


def _is_short(function: Function) -> bool:
    callees = [node.primitive.callee for node in function.body.walk() if node.primitive.callee]
    return sum(1 for callee in callees for _ in callee.body.walk()) <= _MOST_NODES


class _Opening(Copy):
    """All copiers of one graph share `functions`. One that `opens` replaces each call that it meets by the body."""

    def __init__(self, short: set[Function], functions: dict[Function, Function], *, opens: bool = False) -> None:
        super().__init__()
        self.short, self.functions, self.opens = short, functions, opens

    def node(self, node: Node) -> Sequence[Atom]:
        if not self.opens or (callee := node.primitive.callee) is None:
            return super().node(node)
        return self.conformed(node, _Opening(self.short, self.functions).inline(callee.body, self.inputs(node)))

    def function(self, old: Function) -> Function:
        if old not in self.functions:
            new = self.functions[old] = Function(old.name, old.result_types)
            new.body = _Opening(self.short, self.functions, opens=old in self.short).apart(old.body)
        return self.functions[old]
