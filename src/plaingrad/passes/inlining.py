"""Inlining by code growth, of the functions that the frontend has shared only to save compile time.

    before:  f(x) = <a few hundred nodes>;  y = call f(a) + call f(b)
    after:   y = <those nodes, on a> + <those nodes, on b>

A call keeps a loop from SIMD lanes and threads, so it stays only where the copies would add many nodes.
"""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from plaingrad.ir import Atom, Function, Location, Node, Region, cursor
from plaingrad.passes.copying import Copy

MOST_GROWTH = 1500  # The nodes that all the copies may add, beyond the first of each function.
SHORT = 60  # The nodes that the copies of one function may add in any case.


def inline_shared(region: Region) -> Region:
    if not any(function.staged_at for function in region.functions):
        return region
    callers: dict[Function, list[Function | None]] = defaultdict(list)
    for caller in None, *region.functions:
        for node in (caller.body if caller else region).walk():
            if node.primitive.callee is not None:
                callers[node.primitive.callee].append(caller)

    sizes = {function: sum(1 for _ in function.body.walk()) for function in region.functions}

    @functools.cache
    def copies(function: Function | None, most: float) -> int:
        """Those that inlining makes, or 0 if they would add more than `most` nodes. No shared function is recursive."""
        if function is None or function.staged_at is None:
            return 0
        count = sum(copies(caller, most) or 1 for caller in callers[function])
        return count if (count - 1) * sum(map(sizes.__getitem__, (function, *function.body.functions))) <= most else 0

    growth = sum(max(copies(function, math.inf) - 1, 0) * size for function, size in sizes.items())
    most = math.inf if growth <= MOST_GROWTH else SHORT
    return _Inliner({function for function in sizes if copies(function, most)}, {}).apart(region)


class _Inliner(Copy):
    """One that copies a body moves its locations from the call for which it was staged to the `present` one."""

    def __init__(
        self,
        chosen: set[Function],
        functions: dict[Function, Function],
        staged_at: Location | None = None,
        present: Location | None = None,
    ) -> None:
        super().__init__()
        self.chosen, self.functions, self.staged_at, self.present = chosen, functions, staged_at, present

    def _moved(self, location: Location | None) -> Location | None:
        if location is self.staged_at:
            return self.present
        return location and replace(location, caller=self._moved(location.caller))

    def node(self, node: Node) -> Sequence[Atom]:
        if self.present != self.staged_at:
            cursor.location = self._moved(node.location) or node.location
        if (callee := node.primitive.callee) not in self.chosen:
            return super().node(node)
        inner = _Inliner(self.chosen, self.functions, callee.staged_at, cursor.location)
        return self.conformed(node, inner.inline(callee.body, self.inputs(node)))
