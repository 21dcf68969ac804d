"""Speculation: move slow paths out of independent loops, in which a call of Python would rule out SIMD and threads.

before:  y = for(n) { yield slow_path(hits, x) }
after:   y, total = for(n) { yield x, total + hits };  y = slow_path(total, y), whose work is the first loop
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from plaingrad.backends.lazy_compilation import LazyExecutable, apply, function_of
from plaingrad.ir import OBJECT, Atom, Effect, Node, Region
from plaingrad.passes.copying import Copy
from plaingrad.primitives.cloning import closed
from plaingrad.primitives.control import For, Map
from plaingrad.primitives.elementwise import bitwise_and, equal
from plaingrad.primitives.python import Raise
from plaingrad.primitives.reductions import sum_to_shape
from plaingrad.primitives.safepoints import Stateless
from plaingrad.primitives.slow_path import SlowPath
from plaingrad.staging.staged import atom_of, wrap
from plaingrad.transforms.counting import Counting
from plaingrad.transforms.slicing import DependenceGraph


def speculate(graph: Region) -> Region:
    loops = {node for node in graph.all_nodes() if isinstance(node.primitive, For | Map) and _may_speculate(node)}
    return _Speculation(loops).apart(graph) if loops else graph


def _slow_paths(loop: Node) -> set[Node]:
    return {node for node in loop.regions[0].all_nodes() if isinstance(node.primitive, SlowPath)}


def _may_speculate(loop: Node) -> bool:
    """Whether the loop can run twice, and no wrong value of a fast path can make it raise or reach a later one."""
    if not (paths := _slow_paths(loop)) or any(var.type.dtype == OBJECT for var in (*loop.reads(), *loop.results)):
        return False
    nodes = [loop, *loop.regions[0].walk()]
    if any(result.bound_sizes for result in loop.results) or any(map(_is_opaque, nodes)):
        return False
    graph = DependenceGraph(nodes)
    doubtful = graph.forward_slice(paths)
    is_serial = not paths.isdisjoint(graph.forward_slice(doubtful.intersection(loop.regions[0].params)))
    return not is_serial and not any(node.primitive.effect and node in doubtful for node in nodes)


def _is_opaque(node: Node) -> bool:
    is_visible = node.primitive.effect is Effect.ORDERED and not isinstance(node.primitive, Raise)
    return is_visible or node.primitive.callee is not None


class _Speculation(Copy):
    def __init__(self, loops: set[Node]) -> None:
        super().__init__()
        self.loops = loops

    def node(self, node: Node) -> Sequence[Atom]:
        if node not in self.loops:
            return super().node(node)
        loop, fast = Region((), (node,), node.results), _FastPaths(_slow_paths(node))
        fast.atoms = self.atoms
        *values, hits = fast.counting(loop)
        rerun = SlowPath(len(values), _Rerun(loop))
        return rerun.emit(hits, *values, *(self[var] for var in loop.read))[1:]


class _FastPaths(Counting):
    def count(self, node: Node) -> Sequence[Atom]:
        hits, *values = (self[atom] for atom in node.inputs[: 1 + node.primitive.count])
        self.increase(sum_to_shape(wrap(hits), ()))
        return hits, *values

    def go_on(self, go: Atom, total: Atom) -> Atom:
        """With a wrong value, the loop might never end."""
        return atom_of(bitwise_and(wrap(go), equal(wrap(total), 0)))


class _Rerun:
    def __init__(self, loop: Region) -> None:
        def build() -> Region:
            whole = closed(Stateless().region(loop), loop.read)
            return function_of(lambda *operands: apply(whole, operands), [var.type for var in loop.read])

        self.loop = LazyExecutable(build, speculates=False)

    def __call__(self, backend: str, hits: Any, values: Sequence[Any], operands: Sequence[Any]) -> Sequence[Any]:
        return np.int64(1), *self.loop.on(backend)(*operands)
