"""Recursive inlining, one level deep: half the levels of a short recursive function, the leaves first, make no call.

before:  f(n) = 1 if n == 0 else n * f(n - 1)
after:   f(n) = 1 if n == 0 else n * (1 if n - 1 == 0 else (n - 1) * f(n - 2))
"""

from __future__ import annotations

from collections.abc import Sequence

from plaingrad.ir import Atom, Function, Node, Region
from plaingrad.passes.copying import Copy

_MOST_NODES = 48  # That the calls in one function may add to it. In a longer one, a call is a small part of the work.


def inline_short_calls(graph: Region) -> Region:
    short = set(filter(_is_short, graph.functions))
    return _Inliner(short, {}).apart(graph) if short else graph


def _is_short(function: Function) -> bool:
    callees = [node.primitive.callee for node in function.body.walk() if node.primitive.callee]
    return 0 < sum(1 for callee in callees for _ in callee.body.walk()) <= _MOST_NODES


class _Inliner(Copy):
    """All copiers of one graph share `functions`. With `opens` set, one inlines each call that it meets."""

    def __init__(self, short: set[Function], functions: dict[Function, Function], *, opens: bool = False) -> None:
        super().__init__()
        self.short, self.functions, self.opens = short, functions, opens

    def node(self, node: Node) -> Sequence[Atom]:
        if not self.opens or (callee := node.primitive.callee) is None:
            return super().node(node)
        return self.conformed(node, _Inliner(self.short, self.functions).inline(callee.body, self.inputs(node)))

    def function(self, old: Function) -> Function:
        if old not in self.functions:
            new = self.functions[old] = Function(old.name, old.result_types)
            new.body = _Inliner(self.short, self.functions, opens=old in self.short).apart(old.body)
        return self.functions[old]
