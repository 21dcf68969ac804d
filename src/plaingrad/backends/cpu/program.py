"""Emits a whole graph, with the functions that it calls, as one module."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from functools import partial

from plaingrad import passes
from plaingrad.backends.cpu import levels, lowering, vectors
from plaingrad.backends.cpu.alias_analysis import Aliasing
from plaingrad.backends.cpu.arrays import MemRef
from plaingrad.backends.cpu.block_splitting import MANY_PARAMETERS, ShortBlocks
from plaingrad.backends.cpu.bridge import Bridge, Buffer, Context, Datum
from plaingrad.backends.cpu.bridge.state import Patience
from plaingrad.backends.cpu.complexes import has_complex, paired_signature, split_complex
from plaingrad.backends.cpu.fusion import grouping, parallel
from plaingrad.backends.cpu.fusion.kernel import transfer_changes
from plaingrad.backends.cpu.gufuncs import call_inner_loops
from plaingrad.backends.cpu.llvm import builder, linker
from plaingrad.backends.cpu.llvm.types import PTR
from plaingrad.backends.cpu.lowering import calls, unwinding
from plaingrad.backends.cpu.partial_writes import histories, with_masked_writes
from plaingrad.backends.cpu.recursive_inlining import inline_short_calls
from plaingrad.backends.cpu.region_frames import Held, Lowering, RegionFrame
from plaingrad.backends.cpu.rollback import Rollback
from plaingrad.backends.cpu.stencil_adjoints import gather_stencils
from plaingrad.backends.cpu.symbolic_sizes import product
from plaingrad.backends.cpu.vectorize.profitability import Planner
from plaingrad.backends.cpu.vectorize.scalar_promotion import promote_sums
from plaingrad.backends.remarks import Remark
from plaingrad.backends.signature import Executable, Signature
from plaingrad.ir import Atom, Effect, Function, Node, Region, Var


def _lower(graph: Region) -> Region:
    return passes.lower(graph, lowering.runs)


def _lower_complex(graph: Region) -> Region:
    return _lower(split_complex(graph)) if has_complex(graph) else graph


# From graph to graph, in order. Fusion, vectorisation and threading follow, for each region as it is emitted.
PASSES = (
    _lower,
    _lower_complex,
    passes.form_matrix_products,
    call_inner_loops,
    partial(passes.inline_base_cases, is_lowered=True),
    inline_short_calls,
    promote_sums,
    gather_stencils,
)


class Program:
    """The module for a graph."""

    def __init__(
        self, graph: Region, signature: Signature, pipeline: Sequence[Callable[[Region], Region]] = PASSES
    ) -> None:
        signature = paired_signature(graph, signature)
        for run in pipeline:
            graph = run(graph)
        graph = with_masked_writes(graph, signature)
        self.aliasing = Aliasing(graph)
        self._has_states = any(region.has_states for region in graph.with_callees)
        self._histories = histories(graph, signature)
        self.planner = Planner(graph, self.aliasing, self.is_native, self.reaches_caller)
        self._written = [graph.params[position] for position in signature.written]
        finals = zip(graph.results[len(signature.results) :], self._written)
        self._homes = {
            final: param
            for final, param in finals
            if not self.aliasing.are_versions(param, final) and not self._is_compared(param)
        }
        self.rollback = Rollback(graph, signature, self.aliasing)
        self.remarks: list[Remark] = []
        self.module = ShortBlocks() if len(graph.params) > MANY_PARAMETERS else builder.Module()
        self.options = levels.options_for(graph, signature)
        self._bridge = Bridge(graph, signature)
        self._signatures = {
            function: calls.signature(self.aliasing, function, f"function.{number}")
            for number, function in enumerate(graph.functions)
        }
        for function, native in self._signatures.items():
            f = self.module.function(native)
            context = Context(self._bridge, f, f.parameters[0])
            calls.define(RegionFrame(self, context, function.body, ChainMap(), depth=1), function)
        self._emit_entry(graph, signature)

    def link(self) -> Executable:
        return self._bridge.executable(linker.link(self.module, self.options))

    def schedule(self, region: Region) -> Sequence[Node]:
        return self.rollback.with_watch(region, grouping.schedule(region, self.aliasing, self.is_native, self._homes))

    def lowering(self, node: Node) -> Lowering:
        plain = lowering.lowering_of(node.primitive)
        return unwinding.covering(plain) if self._has_states else plain

    def is_native(self, node: Node) -> bool:
        """Whether its code may run on any thread and in any order."""
        return lowering.runs(node.primitive) and node.primitive.effect is not Effect.ORDERED

    def signature(self, function: Function) -> builder.Prototype:
        return self._signatures[function]

    def reaches_caller(self, var: Var) -> bool:
        """Whether the variable may lie in the memory of an argument that is written."""
        return any(self.aliasing.are_versions(var, param) for param in self._written)

    def history_of(self, atom: Atom) -> Collection[Atom]:
        """If the array lies in an argument that is written in parts: the only values that may ever lie there."""
        origin = self.aliasing.origin(atom)
        return next((each for param, each in self._histories.items() if param in each and origin in each), ())

    def _is_compared(self, param: Var) -> bool:
        """Whether the argument is written in a copy, of which only the elements that have changed go back."""
        is_lost = param in self._histories and param not in self._histories[param]
        return bool(param.type.shape) and (is_lost or self.aliasing.in_registers(param))

    def _emit_entry(self, graph: Region, signature: Signature) -> None:
        entry = self._bridge.entry(self.module)
        frame = RegionFrame(self, entry.context, graph, ChainMap(), depth=0)
        finals = dict(zip(signature.written, graph.results[len(signature.results) :]))
        pairs = enumerate(zip(graph.params, entry.arguments))
        frame.bind(graph.params, [self._argument(frame, var, datum, finals.get(n)) for n, (var, datum) in pairs])
        self.rollback.open(entry.context, list(map(frame.array, self.rollback.finals)))
        with unwinding.landing(frame, None, Patience.ENDLESS) if self._has_states else nullcontext():
            frame.run()
            self.rollback.close(entry.context)
            results = [calls.as_datum(frame, atom) for atom in graph.results[: len(signature.results)]]
            results += [self._final(frame, graph.params[n], entry.arguments[n], final) for n, final in finals.items()]
            entry.finish(results)

    def _argument(self, frame: RegionFrame, param: Var, datum: Datum, final: Atom | None) -> Held:
        """The caller's memory is updated in place only by the writes that end up there."""
        if not isinstance(datum, Buffer):
            return datum
        data, shape = calls.parts_of(frame, datum, param)
        if final is not None and self._is_compared(param) and not self.aliasing.in_registers(param):
            copy = frame.copy(MemRef.dense(data, shape), param)
            frame.give_up(copy)
            return MemRef.dense(copy.data, shape)
        if final is not None and self.aliasing.are_versions(param, final):
            return frame.adopt(data, shape, frame.f.const(PTR, 0), product(shape))
        return MemRef.dense(data, shape)

    def _final(self, frame: RegionFrame, param: Var, datum: Datum, final: Atom) -> Datum:
        """What the bridge is to copy to a written argument: the argument itself, if it is up to date."""
        if not (isinstance(datum, Buffer) and self._is_compared(param)):
            return calls.as_datum(frame, final)
        home, old = MemRef.dense(*calls.parts_of(frame, datum, param)), frame.held(param)
        if isinstance(old, MemRef):
            parallel.run(frame.context, transfer_changes(frame.array(final).restated(home.shape), old, home), 0)
        else:
            new = frame.f.coerce(frame.register(final, home.static_shape), old.type)
            vectors.store_changes(frame.f, new, old, home.data)
        return datum
