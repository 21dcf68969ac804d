"""Calls of the inner loop of a generalised ufunc: `loop(char **data, intp *sizes, intp *strides, void *extra)`."""

from __future__ import annotations

from collections.abc import Sequence

from plaingrad.backends.cpu import gufuncs
from plaingrad.backends.cpu.arrays import MemRef
from plaingrad.backends.cpu.bridge.state import Status
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder, Prototype
from plaingrad.backends.cpu.llvm.types import I32, PTR, VOID
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.region_frames import Held, RegionFrame, lowers
from plaingrad.backends.cpu.symbolic_sizes import Count, product, saturated, value_of
from plaingrad.ir import Atom, Node, Var
from plaingrad.primitives.native import Exports

_LOOP = Prototype("loop", VOID, (PTR,) * 4)
_UNWRITTEN = 0x7FF7A5C3  # In either precision, twice this is NaN with a payload that no arithmetic makes.
_CYCLES_PER_ELEMENT = 16


@lowers(gufuncs.Gufunc)
def gufunc(frame: RegionFrame, node: Node) -> list[Held]:
    f, loop = frame.f, node.primitive.loop
    results = [frame.room_for(var) for var in node.results]
    arrays = [*(_dense(frame, atom) for atom in node.inputs[: loop.ufunc.nin]), *results]
    sizes: dict[str, Count] = {}
    outer, inner = [], []
    for array, names, code in zip(arrays, loop.core_axes, loop.types.replace("->", ""), strict=True):
        end, itemsize = len(array.shape) - code.isupper(), array.dtype.itemsize
        start = end - len(names)
        sizes.setdefault("", product(array.shape[:start]))
        sizes.update(zip(names, array.shape[start:end]))
        outer.append(product(array.shape[start:]) * itemsize if names else 0)
        inner += [product(array.shape[axis + 1 :]) * itemsize for axis in range(start, end)]
    for symbol in loop.slots():
        f.module.imports[symbol] = Exports(gufuncs.__name__)
    function, extra = (f.load(PTR, f.address_of(f.module.declare_data(symbol))) for symbol in loop.slots())
    frame.context.poll(saturated(f, arrays[0].size * _CYCLES_PER_ELEMENT))
    with f.if_(value_of(f, results[0].size) > 0):
        tables = [[array.data.address for array in arrays]]
        tables += [[value_of(f, count) for count in counts] for counts in (sizes.values(), outer + inner)]
        # A loop that gets no memory for its work has no way to say so, and leaves its results as they were.
        words = results[0].size * (results[0].dtype.itemsize // I32.itemsize)
        marks = [f.gep(I32, results[0].data.address, f.max(value_of(f, words) - back, 0)) for back in (1, 2)]
        for mark in marks:
            f.store(f.const(I32, _UNWRITTEN), mark)
        f.call_pointer(function, _LOOP, *(_table(f, values) for values in tables), extra)
        f.ret_if(f.load(I32, marks[0]).eq(_UNWRITTEN) & f.load(I32, marks[1]).eq(_UNWRITTEN), Status.NO_MEMORY)
    return list(results)


def _dense(frame: RegionFrame, atom: Atom) -> MemRef:
    array = frame.array(atom)
    return array if array.is_dense else frame.copy(array, Var(atom.type))


def _table(f: FunctionBuilder, values: Sequence[Value]) -> Value:
    address = f.alloca(values[0].type, len(values))
    for position, value in enumerate(values):
        f.store(value, f.gep(value.type, address, position))
    return address
