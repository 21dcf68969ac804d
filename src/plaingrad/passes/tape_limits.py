"""Removes the limits of tapes from a graph whose call cannot start again, and so must let them grow.

before:  t = push[limit](t, x);  check(size <= limit)
after:   t = push(t, x)
"""

from __future__ import annotations

from collections.abc import Sequence

from plaingrad.ir import Atom, Node, Region
from plaingrad.passes.copying import Copy
from plaingrad.primitives.stacks import Push, is_tape_limit


def without_tape_limits(graph: Region) -> Region:
    return _Unlimited().apart(graph)


class _Unlimited(Copy):
    def node(self, node: Node) -> Sequence[Atom]:
        if not is_tape_limit(node):
            return super().node(node)
        return Push().emit(*self.inputs(node)) if node.primitive.is_stack_operation else self.inputs(node)[:1]
