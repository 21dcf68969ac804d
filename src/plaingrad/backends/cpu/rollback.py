"""Rollback: a write to the caller's memory that a failed speculation may follow is first put in the undo log.

    before:  a2 = write(a, x, i);  k = exact_add(j, 1)
    after:   watch(a) unless |j| + 1 < 2**63;  if watched(a): save(a[i]);  a2 = write(a, x, i);  k = exact_add(j, 1)

No code is emitted where no speculation can follow a write, or where the test is sure to hold.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from plaingrad.backends.cpu.alias_analysis import Aliasing
from plaingrad.backends.cpu.arrays import MemRef
from plaingrad.backends.cpu.bridge import Context, undo_log
from plaingrad.backends.cpu.bridge.state import CALL, CONTEXT
from plaingrad.backends.cpu.bridge.undo_log import WATCH
from plaingrad.backends.cpu.llvm.types import I1, I8, I64
from plaingrad.backends.cpu.llvm.values import StructRef, Value
from plaingrad.backends.cpu.runtime import arena
from plaingrad.backends.cpu.symbolic_sizes import count_of, value_of
from plaingrad.backends.signature import Signature
from plaingrad.ir import Const, Node, Region, Var
from plaingrad.passes.overflow_bounds import speculation_holds
from plaingrad.staging.primitive import Builtin


class Watch(Builtin):
    """From here on, writes to the arguments are logged, unless it `is_safe` to do without."""

    name = "watch"
    inputs = ("is_safe",)
    outputs = ()


def _speculates(node: Node) -> bool:
    return any(each.primitive.speculates for each in Region((), (node,), ()).all_nodes())


def _call_of(context: Context) -> StructRef:
    return CALL.at(CONTEXT.at(context.address).call)


class Rollback:
    def __init__(self, graph: Region, signature: Signature, aliasing: Aliasing) -> None:
        self._graph, self._aliasing = graph, aliasing
        finals = zip(signature.written, graph.results[len(signature.results) :])
        # The arguments that may be written in place, each with its final value.
        self.finals = {graph.params[n]: final for n, final in finals if not aliasing.in_registers(graph.params[n])}
        self._is_needed = bool(self.finals) and any(map(_speculates, graph.nodes))
        self._has_log = self._is_needed and bool(graph.functions)  # They are emitted before the graph is scheduled.
        self._watches: Value | None = None
        self._arguments: Sequence[MemRef] = ()

    def watches_of(self, var: Var) -> list[int]:
        """The arguments in whose memory the variable may lie."""
        pairs = enumerate(self.finals.items() if self._is_needed else ())
        return [n for n, (param, final) in pairs if var is final or self._aliasing.are_versions(var, param)]

    def last_speculation(self, nodes: Sequence[Node]) -> int:
        """The position of the last node that may fail in that way, or one that is before any other."""
        return max((n for n, node in enumerate(nodes) if self._is_needed and _speculates(node)), default=-2)

    def with_watch(self, region: Region, nodes: Sequence[Node]) -> Sequence[Node]:
        """The graph's own schedule gets a `Watch` just before its first write, when the most is known."""
        if region is not self._graph or not self._is_needed:
            return nodes
        first = next((n for n, node in enumerate(nodes) if self._may_write(node)), len(nodes))
        test = speculation_holds(nodes[first:], Region(region.params, tuple(nodes[:first]), ()).defined)
        self._is_needed = test.results[0] != Const(True)
        if not self._is_needed:
            return nodes
        self._has_log = True
        return [*nodes[:first], *test.nodes, Node(Watch(), test.results, (), (), nodes[first].location), *nodes[first:]]

    def _may_write(self, node: Node) -> bool:
        arrays = (*node.results, *self._aliasing.consumed(node))
        return not node.primitive.is_view and any(isinstance(var, Var) and self.watches_of(var) for var in arrays)

    def open(self, context: Context, arguments: Sequence[MemRef]) -> None:
        """Start the entry function, with the memory of each of `finals`."""
        if self._has_log:
            call, self._arguments = _call_of(context), arguments
            call.watches = self._watches = context.f.alloca(I64, len(arguments) * WATCH.size // I64.itemsize)
            call.undo_log = call.undo_room = 0
            self.watch(context, context.f.const(I1, True))

    def watch(self, context: Context, is_safe: Value) -> None:
        for number, array in enumerate(self._arguments):
            watch = self._watch(context, number)
            watch.data, watch.logged = array.data.address, 0
            watch.bytes = context.f.select(is_safe, 0, value_of(context.f, array.size * array.dtype.itemsize))

    def close(self, context: Context) -> None:
        if self._has_log:
            arena.free(context.f, (call := _call_of(context)).undo_log)
            call.undo_bytes = 0

    def _watch(self, context: Context, number: int) -> StructRef:
        first = self._watches
        if first is None or first.function is not context.f:
            first = _call_of(context).watches
        return WATCH.at(context.f.gep(I8, first, number * WATCH.size))

    @contextmanager
    def saving(self, context: Context, var: Var) -> Iterator[Callable[[MemRef], None]]:
        """Code that runs only while the variable's memory may be watched, and a function that saves a part of it."""
        f, watches = context.f, [self._watch(context, number) for number in self.watches_of(var)]

        def save(part: MemRef) -> None:
            if part.is_dense:
                for watch in watches:
                    operands = watch.address, part.data.address, value_of(f, part.size * part.dtype.itemsize)
                    context.propagate(undo_log.MODULE.call(f, undo_log.SAVE, context.address, *operands))
            else:
                with f.range(0, value_of(f, part.shape[0]), is_final=True) as index:
                    save(part.item(f, count_of(index)))

        with f.if_(functools.reduce(operator.or_, [watch.bytes for watch in watches]).ne(0), likely=False):
            yield save
