"""One compiled function's side of the bridge: its arguments, its results, and the executable that Python calls."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plaingrad.backends.cpu.bridge import argument_slots, builtin
from plaingrad.backends.cpu.bridge.argument_slots import ArgumentSlot, Buffer, Datum, Forms
from plaingrad.backends.cpu.bridge.context import Context
from plaingrad.backends.cpu.bridge.state import Status
from plaingrad.backends.cpu.llvm.builder import Module
from plaingrad.backends.cpu.llvm.linker import Library
from plaingrad.backends.cpu.llvm.types import I8
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.signature import Executable, Form, Signature
from plaingrad.ir import OBJECT, ArrayType, Atom, Region, Var


@dataclass(frozen=True)
class PairedSignature(Signature):
    """Names the graph's parameters and results that Python sees as complex. Their last axis holds the two parts."""

    paired_params: frozenset[int] = frozenset()
    paired_results: frozenset[int] = frozenset()


class Bridge:
    """Connects the native code of one graph to Python.

    For example:

        bridge = Bridge(graph, signature)
        entry = bridge.entry(module)
        x, y = entry.arguments
        entry.finish([x + y])
        executable = bridge.executable(linker.link(module, options))
    """

    def __init__(self, graph: Region, signature: Signature) -> None:
        paired = signature if isinstance(signature, PairedSignature) else PairedSignature(**vars(signature))
        self.graph = graph
        self.written = signature.written
        self.params = [
            _argument_slot(form, var.type, i in paired.paired_params, i in signature.written)
            for i, (form, var) in enumerate(zip(signature.params, graph.params, strict=True))
        ]
        forms = [*signature.results, *(Form.ARRAY for _ in signature.written)]
        self.outputs = [
            _argument_slot(form, atom.type, i in paired.paired_results, False)
            for i, (form, atom) in enumerate(zip(forms, graph.results, strict=True))
        ]
        self._references: list[object] = []

    def refer(self, value: object) -> int:
        self._references.append(value)
        return builtin.FIRST_REFERENCE + len(self._references) - 1

    def entry(self, module: Module) -> EntryFunction:
        """Start the function that a call runs."""
        return EntryFunction(self, module)

    def executable(self, library: Library, *keep: object) -> Executable:
        """The builtin for the library that holds the entry. It keeps that library alive, and `keep` too."""
        return builtin.make(library, self.params, self.outputs, [*self._references, *keep])


class EntryFunction:
    """The function `f` that a call runs, with a datum in `arguments` for each parameter. Every guard has held."""

    def __init__(self, bridge: Bridge, module: Module) -> None:
        self.f = f = module.function(builtin.BODY, exported=True)
        context, self._frame = f.parameters
        self._bridge = bridge
        self.context = Context(bridge, f, context)
        self.arguments = [slot.load(f, record) for slot, record in argument_slots.placed(f, bridge.params, self._frame)]
        self._guard_shared_sizes()

    def finish(self, results: Sequence[Datum]) -> None:
        """Return a datum for each of the graph's results.

        A buffer may lie anywhere, and may appear twice. A large one that is its own `block` is not copied.
        """
        f, bridge = self.f, self._bridge
        offsets = [offset for _, offset in argument_slots.with_offsets(bridge.params)]
        first = f.gep(I8, self._frame, sum(slot.size for slot in bridge.params))
        outputs = argument_slots.placed(f, bridge.outputs, first)
        for (slot, record), datum in zip(outputs, results, strict=True):
            slot.store(f, record, datum)
        for (_, record), position in zip(outputs[len(outputs) - len(bridge.written) :], bridge.written):
            record.bytes = offsets[position]
        f.ret(builtin.MODULE.call(f, builtin.LEAVE, self.context.address, self._frame, first))

    def _guard_shared_sizes(self) -> None:
        pairs = list(zip(self._bridge.graph.params, self.arguments))
        known: dict[Atom, Value | int] = {var: datum for var, datum in pairs if isinstance(datum, Value)}
        for var, datum in pairs:
            for size, found in zip(var.type.shape, datum.sizes if isinstance(datum, Buffer) else ()):
                if isinstance(size, Var) and (first := known.setdefault(size, found)) is not found:
                    self.f.ret_if(self.f.compare("ne", first, found), Status.MISFIT, likely=False)


def _argument_slot(form: Form, type: ArrayType, is_paired: bool, is_written: bool) -> ArgumentSlot:
    if is_paired:
        type = ArrayType(type.shape[:-1], np.result_type(type.dtype, np.complex64))
    forms = Forms.ARRAY if type.shape else Forms.ITSELF if type.dtype == OBJECT else Forms[form.name]
    return ArgumentSlot(forms, type.dtype, type.shape, is_written)
