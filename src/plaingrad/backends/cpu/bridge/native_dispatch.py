"""Native dispatch: shared machine code that runs guard programs, so that a warm call never enters Python's interpreter.

An entry is a builtin that holds a tuple: the program's code, then its constants. The code is a `HEAD` and then
the steps, each a `STEP` followed, for a call, by a word for each argument.
"""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Sequence
from functools import cache
from types import CellType, FunctionType
from typing import Any

from plaingrad.backends.cpu.bridge import abi
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder, Module, Prototype
from plaingrad.backends.cpu.llvm.types import I8, I32, I64, PTR, VOID
from plaingrad.backends.cpu.llvm.values import Struct, StructRef, Value
from plaingrad.backends.cpu.runtime.runtime_module import RuntimeModule
from plaingrad.backends.guard_program import MISS, Entry, GuardProgram, GuardStep, Op
from plaingrad.staging.errors import FailedSpeculation

HEAD = Struct(row_length=I64, most_arguments=I64, guard_bytes=I64, bytes=I64, speculates=I64)
# `number` is a count of arguments, a length, an index for a tuple, the offset of a field in objects of `owner`, or the
# position at which the dict `owner` had the key.
STEP = Struct(op=I64, first=I64, second=I64, number=I64, owner=PTR)

_RUN = Prototype("plaingrad_bridge_run", PTR, (PTR, PTR, I64))
_FAST_CALL = Prototype("plaingrad_bridge_fast_call", PTR, (PTR, PTR, PTR))
_INPUTS = 3
_MORTAL_COUNTS = 1 << 29
_NO_KEYWORDS: dict[str, Any] = {}


def make_entry(routine: GuardProgram) -> Entry:
    """A builtin that does what the guard program does."""
    parts = routine.guards, routine.actions
    guards, actions = (b"".join(_encode(step, routine.constants) for step in steps) for steps in parts)
    steps = [*routine.guards, *routine.actions]
    length = len(routine.constants) + _INPUTS + sum(not step.op.is_test for step in steps)
    most = max(len(step.operands) for step in steps)
    head = struct.pack("5q", length, most, len(guards), len(guards + actions), routine.speculates)
    entry: Entry = _method(_RUN, abi.POSITIONAL).bind((head + guards + actions, *routine.constants))
    return entry


def make_fast_call(
    root: Any, entries: CellType, detour: list[Any], otherwise: Callable[..., Any]
) -> Callable[..., Any]:
    """The dispatcher: a builtin that takes any arguments, and tries in order the entries in a closure cell's tuple.

    If all miss, or while `detour` is not empty, it gives `otherwise(root, args, kwargs)`.
    """
    call: Callable[..., Any] = _method(_FAST_CALL, abi.WITH_KEYWORDS).bind((root, entries, detour, otherwise))
    return call


@cache
def _method(signature: Prototype, convention: int) -> abi.MethodDef:
    return abi.MethodDef(MODULE.library[signature.name], convention)


def _find_fields() -> dict[str, tuple[int, int]]:
    """For the attributes that most guards read, their offset in the objects of one class, and that class's address."""
    cell = CellType(MISS)
    function = FunctionType((lambda: cell).__code__, {}, None, (MISS,), (cell,))
    wanted = (cell, ["cell_contents"]), (function, ["__code__", "__globals__", "__defaults__", "__closure__"])
    found: dict[str, tuple[int, int]] = {}
    for sample, names in wanted:
        words = list((ctypes.c_size_t * (type(sample).__basicsize__ // PTR.itemsize)).from_address(id(sample)))
        found |= {name: (PTR.itemsize * words.index(id(getattr(sample, name))), id(type(sample))) for name in names}
    return found


_FIELDS = _find_fields()


def _encode(step: GuardStep, constants: Sequence[Any]) -> bytes:
    first, *rest = step.operands
    if step.op in (Op.CALL, Op.FINISH):
        return struct.pack(f"4qP{len(rest)}q", step.op, first, first, len(rest), 0, *rest)
    [second] = rest
    detail = constants[second] if second < len(constants) else None
    number, owner = detail if type(detail) is int and 0 <= detail < 2**63 else -1, 0
    if step.op is Op.ATTRIBUTE:
        number, owner = _FIELDS.get(str(detail), (0, 0))
    if step.op is Op.ITEM and first < len(constants) and type(constants[first]) is dict and type(detail) is str:
        number, owner = _position_of(detail, constants[first]), id(constants[first])
    return struct.pack("4qP", step.op, first, second, number, owner)


def _position_of(key: str, entries: dict[Any, Any]) -> int:
    """From where `PyDict_Next` gives the key's entry. It counts the entries that have been deleted too."""
    position, found = ctypes.c_ssize_t(), ctypes.c_void_p()
    while ctypes.pythonapi.PyDict_Next(ctypes.py_object(entries), ctypes.byref(position), ctypes.byref(found), None):
        if found.value == id(key):
            break
    return max(position.value - 1, 0)


def _write(module: Module) -> None:
    module.export(_RUN, _run)
    module.export(_FAST_CALL, _fast_call)


def _recount(
    f: FunctionBuilder, value: Value, change: int, otherwise: Callable[[FunctionBuilder, Value], object]
) -> None:
    """Change a count of references in line, unless the object may die or may be immortal."""
    head = abi.HEAD.at(value)
    changed = head.references + change
    with f.if_else(f.compare("ult", changed - 1, _MORTAL_COUNTS), likely=True) as (ordinary, special):
        with ordinary:
            head.references = changed
        with special:
            otherwise(f, value)


def _retain(f: FunctionBuilder, value: Value) -> Value:
    _recount(f, value, 1, abi.retain)
    return value


def _release(f: FunctionBuilder, value: Value) -> None:
    _recount(f, value, -1, abi.release)


def _fast_call(f: FunctionBuilder, owner: Value, args: Value, kwargs: Value) -> Value:
    root, cell, detour, otherwise = (abi.item(f, owner, position) for position in range(4))
    keywords = f.select(kwargs.eq(0), abi.known(f, "_NO_KEYWORDS", __name__), kwargs)
    miss, result = abi.known(f, "MISS", __name__), f.variable(PTR)
    with f.if_(abi.SEQUENCE.at(detour).length.eq(0), likely=True):
        # Another thread may replace the tuple while one of its entries runs.
        entries = _retain(f, f.load(PTR, f.gep(I8, cell, _FIELDS["cell_contents"][0])))
        with f.range(0, abi.SEQUENCE.at(entries).length) as position:
            result.value = abi.invoke(f, abi.item(f, entries, position), root, args, keywords)
            with f.if_(result.value.ne(miss), likely=True):
                _release(f, entries)
                f.ret(result.value)
            abi.release(f, miss)
        abi.release(f, entries)
    return abi.invoke(f, otherwise, root, args, keywords)


class _Run:
    """The variables of a running guard program. The row owns what steps have added to it, and borrows the rest."""

    def __init__(self, f: FunctionBuilder, owner: Value, inputs: Value) -> None:
        self.f = f
        self.head = HEAD.at(abi.bytes_data(f, abi.item(f, owner, 0)))
        self.row = f.assign(PTR, f"alloca ptr, {self.head.row_length}")
        self.arguments = f.assign(PTR, f"alloca ptr, {self.head.most_arguments}")
        constants = abi.SEQUENCE.at(owner).length - 1
        f.memcpy(self.row, f.gep(PTR, abi.tuple_items(f, owner), 1), constants * PTR.itemsize)
        f.memcpy(self.place(constants), inputs, _INPUTS * PTR.itemsize)
        self.borrowed = constants + _INPUTS
        self.length, self.offset = f.variable(I64, self.borrowed), f.variable(I64, 0)
        self.next, self.missed, self.raised = f.new_block(), f.new_block(), f.new_block()

    def place(self, position: Value) -> Value:
        return self.f.gep(PTR, self.row, position)

    def __getitem__(self, position: Value) -> Value:
        return self.f.load(PTR, self.place(position))

    def add(self, reference: Value) -> None:
        """End a step with its result, which is null if it raised."""
        self.f.jump_if(reference.eq(0), self.raised, likely=False)
        self.f.store(reference, self.place(self.length.value))
        self.length.value += 1
        self.f.jump(self.next)

    def test(self, condition: Value) -> None:
        self.f.branch(condition, self.next, self.missed, likely=True)

    def test_count(self, count: Value, expected: Value | int) -> None:
        """Test what a function of CPython's returned, which is negative if it raised."""
        self.f.jump_if(count < 0, self.raised, likely=False)
        self.test(count.eq(expected))


def _item(run: _Run, step: StructRef, container: Value, key: Value) -> None:
    f, sequence = run.f, abi.SEQUENCE.at(container)
    with f.if_(sequence.type.eq(abi.known(f, "tuple"))), f.if_(f.compare("ult", step.number, sequence.length)):
        run.add(_retain(f, abi.item(f, container, step.number)))
    with f.if_(container.eq(step.owner), likely=True):  # An inline cache, as for a global in the interpreter.
        position, name, value = f.alloca(I64, 1), f.alloca(PTR, 1), f.alloca(PTR, 1)
        f.store(step.number, position)
        exists = abi.call(f, "PyDict_Next", I32, container, position, name, value).ne(0)
        with f.if_(exists, likely=True), f.if_(f.load(PTR, name).eq(key), likely=True):
            run.add(_retain(f, f.load(PTR, value)))
    run.add(abi.call(f, "PyObject_GetItem", PTR, container, key))


def _attribute(run: _Run, step: StructRef, value: Value, name: Value) -> None:
    f = run.f
    with f.if_(abi.HEAD.at(value).type.eq(step.owner)):
        field = f.load(PTR, f.gep(I8, value, step.number))
        with f.if_(field.ne(0), likely=True):
            run.add(_retain(f, field))
    run.add(abi.call(f, "PyObject_GetAttr", PTR, value, name))


def _call(run: _Run, step: StructRef, function: Value) -> Value:
    f, count = run.f, step.number
    with f.range(0, count) as n:
        f.store(run[f.load(I64, f.gep(I64, f.gep(I8, step.address, STEP.size), n))], f.gep(PTR, run.arguments, n))
    run.offset.value += count * I64.itemsize
    return abi.call(f, "PyObject_Vectorcall", PTR, function, run.arguments, count, f.const(PTR, 0))


def _finish(run: _Run, step: StructRef, function: Value, unused: Value) -> None:
    """Python would raise a signal's exception on entering the function, and so lose all that it stores."""
    f = run.f
    with f.if_(abi.call(f, "PyErr_CheckSignals", I32).ne(0), likely=False):
        error = [f.variable(PTR) for _ in range(3)]
        abi.call(f, "PyErr_Fetch", VOID, *(part.address for part in error))
        abi.release(f, _call(run, step, function))
        abi.call(f, "PyErr_Restore", VOID, *(part.value for part in error))
        f.jump(run.raised)
    run.add(_call(run, step, function))


def _equals(run: _Run, step: StructRef, found: Value, expected: Value) -> None:
    run.test_count(abi.call(run.f, "PyObject_RichCompareBool", I32, found, expected, run.f.const(I32, abi.EQUAL)), 1)


def _in_context(run: _Run, step: StructRef, lookup: Value, expected: Value) -> None:
    f = run.f
    variable, known, table = (abi.item(f, lookup, position) for position in range(3))
    with f.if_(abi.call(f, "PyContextVar_Get", I32, variable, f.const(PTR, 0), run.arguments) < 0, likely=False):
        f.jump(run.raised)
    _release(f, value := f.load(PTR, run.arguments))  # The context still holds it.
    f.jump_if(value.eq(known), run.next, likely=True)
    f.jump_if((found := abi.call(f, "PyObject_GetItem", PTR, table, value)).eq(0), run.raised, likely=False)
    _release(f, found)
    run.test(found.eq(expected))


_CASES: dict[Op, Callable[[_Run, StructRef, Value, Value], None]] = {
    Op.ITEM: _item,
    Op.ATTRIBUTE: _attribute,
    Op.CALL: lambda run, step, function, _: run.add(_call(run, step, function)),
    Op.FINISH: _finish,
    Op.IS: lambda run, step, found, expected: run.test(found.eq(expected)),
    Op.IS_NOT: lambda run, step, found, other: run.test(found.ne(other)),
    Op.EQUALS: _equals,
    Op.IN_CONTEXT: _in_context,
    Op.HAS_TYPE: lambda run, step, found, kind: run.test(abi.HEAD.at(found).type.eq(kind)),
    Op.HAS_LENGTH: lambda run, step, found, _: run.test_count(
        abi.call(run.f, "PyObject_Size", I64, found), step.number
    ),
    Op.LACKS: lambda run, step, found, key: run.test_count(abi.call(run.f, "PySequence_Contains", I32, found, key), 0),
}


def _run(f: FunctionBuilder, owner: Value, inputs: Value, count: Value) -> Value:
    with f.if_(count.ne(_INPUTS), likely=False):
        abi.call(f, "PyErr_BadArgument", I32)
        f.ret(0)
    run, result, done = _Run(f, owner, inputs), f.variable(PTR, 0), f.new_block()

    f.start(run.next)
    with f.if_(run.offset.value.eq(run.head.bytes), likely=False):
        run.length.value -= 1
        result.value = run[run.length.value]
        f.jump(done)
    step = STEP.at(f.gep(I8, run.head.address, run.offset.value + HEAD.size))
    run.offset.value += STEP.size
    first, second = run[step.first], run[step.second]
    blocks = {int(op): f.new_block() for op in _CASES}
    f.switch(step.op, blocks, run.missed)
    for op, case in _CASES.items():
        f.start(blocks[op])
        case(run, step, first, second)

    f.start(run.raised)
    is_action = run.offset.value > run.head.guard_bytes
    kind = f.select(
        is_action, abi.known(f, "FailedSpeculation", FailedSpeculation.__module__), abi.known(f, "Exception")
    )
    f.jump_if(abi.call(f, "PyErr_ExceptionMatches", I32, kind).eq(0) | (is_action & run.head.speculates.eq(0)), done)
    abi.call(f, "PyErr_Clear", VOID)
    f.start(run.missed)
    result.value = abi.retain(f, abi.known(f, "MISS", __name__))
    f.start(done)
    with f.range(run.borrowed, run.length.value) as position:
        _release(f, run[position])
    return result.value


MODULE = RuntimeModule(_write, level=1)  # Every call runs through it.
