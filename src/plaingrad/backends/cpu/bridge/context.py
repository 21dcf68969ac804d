"""The runtime context: what compiled code can ask of its call, such as memory, polls, threads and callbacks."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol

from plaingrad.backends.cpu.bridge import abi, argument_slots, callbacks, jobs, python_handlers, state
from plaingrad.backends.cpu.bridge.argument_slots import FREE, ArgumentSlot, Buffer, Datum, Forms
from plaingrad.backends.cpu.bridge.state import CALL, CONTEXT, RECORD, Patience, Status
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder, Prototype
from plaingrad.backends.cpu.llvm.types import I32, I64, PTR
from plaingrad.backends.cpu.llvm.values import Value, Variable
from plaingrad.backends.cpu.runtime import arena, pool, stack
from plaingrad.ir import OBJECT, ArrayType, Node, Var, static_part
from plaingrad.primitives.stacks import MOST_SHARES


class References(Protocol):
    def refer(self, value: object) -> int:
        """Keep a Python object alive with the executable, and give its index in the builtin's tuple."""


class Context:
    """The context at `address`, as the function `f` sees it.

    `f` returns a status, and whatever can fail here returns from it. Nothing needs freeing on that path.
    """

    def __init__(self, bridge: References, f: FunctionBuilder, address: Value, *, is_task: bool = False) -> None:
        self.bridge, self.is_task = bridge, is_task
        self.f = f
        self.address = address
        self._fields = CONTEXT.at(address)
        self._landing: Callable[[Value], None] | None = None
        self.patience: Patience | None = None  # With none, that of whoever runs this function holds.
        self.pads: dict[Hashable, tuple[str, Any]] = {}  # The landing pads so far, each with what its key names.

    @cached_property
    def status(self) -> Variable:
        """That with which a landing pad was reached."""
        return self.f.variable(I32)

    @contextmanager
    def unwinding(self, landing: Callable[[Value], None] | None, patience: Patience | None) -> Iterator[None]:
        """Inside, what stops the call hands its status to `landing`, and polls have this patience."""
        outer = self._landing, self.patience
        self._landing, self.patience = landing, patience
        yield
        self._landing, self.patience = outer

    def cause_of(self, status: Value) -> Value:
        """The handler of the check that has failed, or the exception that Python has raised, or else null."""
        f, call = self.f, CALL.at(self._fields.call)
        cause = f.variable(PTR, f.select(status.eq(Status.RAISED), call.outcome, f.const(PTR, 0)))
        with f.if_(status.eq(Status.FAILED)):
            cause.value = abi.item(f, call.owner, RECORD.at(self._fields.record).site)
        return cause.value

    @property
    def arena(self) -> Value:
        """The running thread's arena."""
        return self._fields.arena

    def alloc(self, size: Value | int) -> Value:
        return self.require_memory(arena.alloc(self.f, self.arena, size))

    def require_memory(self, pointer: Value) -> Value:
        """Raise `MemoryError` if `pointer` is null."""
        abi.return_if_null(self.f, pointer, Status.NO_MEMORY)
        return pointer

    def grow(
        self, block: Value, needed: Value, attempt: Callable[[], Value], push: Node | None, lanes: int = 1
    ) -> tuple[Value, Value]:
        """The larger block that `attempt` gives for a stack, and the bytes of it that the stack may fill.

        If the stack has a limited `push`, it fails past its share of the limit, or where the system has no more.
        """
        f = self.f
        if push is None:
            return (grown := self.require_memory(attempt())), arena.capacity(f, grown)
        most, larger = MOST_SHARES // lanes, f.variable(PTR, 0)
        limit = f.const(I64, push.primitive.limit)
        limit = limit // f.min(pool.threads(f), most) if self.is_task else limit
        with f.if_(needed <= limit):
            larger.value = attempt()
        with f.if_(larger.value.eq(0) & (needed > push.primitive.limit // most)):
            arena.discard(f, block)
            self.overflow(push)
        return (grown := self.require_memory(larger.value)), f.min(arena.capacity(f, grown), limit)

    def overflow(self, push: Node) -> None:
        """Raise the failure of a limited push."""
        self.fail(replace(push, inputs=()), [])

    def propagate(self, status: Value) -> None:
        with self.f.if_(status.ne(Status.OK), likely=False):
            (self._landing or self.f.ret)(status)

    def run(self, function: Callable[[], Value]) -> None:
        """Emit a call that may poll, and propagate its status."""
        if self.patience is not None:
            CALL.at(self._fields.call).patience = self.patience
        self.propagate(function())

    def fail(self, node: Node, operands: Sequence[Value]) -> None:
        """Raise the failure of a check, given a scalar for each of its inputs."""
        f = self.f
        dtypes = tuple(atom.type.dtype for atom in node.inputs)
        site = python_handlers.CheckHandler(node.primitive, node.location, dtypes)
        words = f.alloca(I64, max(len(operands), 1))
        for position, operand in enumerate(operands):
            argument_slots.store_scalar(f, operand, f.gep(I64, words, position))
        size = I64.itemsize * len(operands)
        leave = self._landing if self._landing and node.primitive.may_stop else f.ret
        leave(state.MODULE.call(f, state.FAIL, self.address, self.bridge.refer(site), words, size))

    def check_stack(self) -> None:
        """Raise `RecursionError` if the thread's stack is nearly full."""
        with self.f.if_(stack.is_exhausted(self.f, self._fields.stack_limit), likely=False):
            self.propagate(state.MODULE.call(self.f, state.PROBE_STACK, self.address))

    def poll(self, work: Value | int) -> None:
        """Count about `work` operations. Now and then, this drops the GIL and lets Ctrl-C in."""
        fuel = self._fields["fuel"]
        fuel.value = left = fuel.value - work
        with self.f.if_(left < 0, likely=False):
            self._poll_now()

    def poll_if_overdue(self) -> None:
        """Take a signal that more patient polls have left."""
        with self.f.if_(CALL.at(self._fields.call).overdue > (self.patience or 0), likely=False):
            self._poll_now()

    def _poll_now(self) -> None:
        self.run(lambda: state.MODULE.call(self.f, state.POLL, self.address))

    def parallel(self, task: Prototype, env: Value, chunks: Value | int) -> None:
        """Run a function of `task_signature` for each chunk, and fail as the lowest chunk that fails.

        If that one needs Python, all run again, in order, on this thread. So a chunk must be safe to repeat.
        """
        self.run(lambda: jobs.MODULE.call(self.f, jobs.PARALLEL, self.address, self.f.address_of(task), env, chunks))

    def constant(self, value: object) -> Value:
        """A Python object as a scalar."""
        return abi.item(self.f, CALL.at(self._fields.call).owner, self.bridge.refer(value))

    def callback(self, node: Node, inputs: Sequence[Datum], sizes: Callable[[Var], Value | int]) -> list[Datum]:
        """Run the node's `compute` in Python. Each array that comes back is a fresh block, which the caller owns.

        `sizes` gives the runtime sizes in the results' types that those do not bind.
        """
        f, primitive = self.f, node.primitive
        given = [ArgumentSlot(_input_form(atom.type), atom.type.dtype, atom.type.shape) for atom in node.inputs]
        types = [static_part(var.type) for var in node.results]  # A site outlives the variables of its graph.
        wanted = [ArgumentSlot(_result_forms(type), type.dtype, type.shape) for type in types]
        first, second = (f.alloca(I64, _bytes(group) // I64.itemsize) for group in (given, wanted))
        for (slot, record), datum in zip(argument_slots.placed(f, given, first), inputs, strict=True):
            slot.store_header(f, record)
            slot.store(f, record, datum)
        results = argument_slots.placed(f, wanted, second)
        for (slot, record), var in zip(results, node.results):
            slot.store_header(f, record)
            expected = [n if type(n) is int else FREE if n.owner is var else sizes(n) for n in var.type.shape]
            slot.store_sizes(f, record, expected)
        handler = python_handlers.Callback(primitive.own_rule("compute"), primitive, node.location, wanted)
        count = callbacks.BARE if primitive.has_one_result else len(wanted)
        operands = (self.address, self.bridge.refer(handler), first, len(given), second, count, _bytes(wanted))
        self.propagate(callbacks.MODULE.call(f, callbacks.CALLBACK, *operands))
        return [_owned(slot.load(f, record)) for slot, record in results]


def _input_form(type: ArrayType) -> Forms:
    return Forms.ARRAY if type.shape or type.dtype == OBJECT else Forms.SCALAR


def _result_forms(type: ArrayType) -> Forms:
    return Forms.ARRAY if type.shape or type.dtype == OBJECT else Forms.ARRAY | Forms.SCALAR | Forms.PYTHON


def _bytes(group: Sequence[ArgumentSlot]) -> int:
    return sum(slot.size for slot in group)


def _owned(datum: Datum) -> Datum:
    return Buffer(datum.data, datum.sizes, datum.data) if isinstance(datum, Buffer) else datum
