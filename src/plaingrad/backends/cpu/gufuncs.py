"""Calls of NumPy's FFT and LAPACK through the C loops of its generalised ufuncs, so that loops stay out of Python.

    before:  for(n) { y = fft(x);  w = eigvalsh(a) }
    after:   for(n) { y = gufunc[fft](x, 1.0);  w = gufunc[eigvalsh_lo](a);  if any(isnan(w)): w = eigvalsh(a) }

Only Python can tell whether LAPACK's NaN is an error. Large matrices go to Python too, so that the threads of LAPACK
never start inside ours. These ufuncs are private to NumPy, so one that is not as expected is left to Python.
"""

from __future__ import annotations

import ctypes
import functools
import importlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plaingrad.backends.cpu.complexes.boundary import Interleaved
from plaingrad.ir import ArrayType, Atom, Node, Region, atom_size, size_atom
from plaingrad.passes.copying import Copy
from plaingrad.primitives.complexes import complex_dtype
from plaingrad.primitives.control import Loop, Map, cond, conform
from plaingrad.primitives.elementwise import bitwise_and, equal, less, less_equal, not_equal
from plaingrad.primitives.reductions import Max
from plaingrad.primitives.shapes import element_count, move_axis
from plaingrad.staging.primitive import Builtin
from plaingrad.staging.staged import Input, atom_of, wrap
from plaingrad.staging.traits import Cost

_MODULES = {Cost.FOURIER: "numpy.fft._pocketfft_umath", Cost.FACTORISATION: "numpy.linalg._umath_linalg"}
_MOST_ELEMENTS = 48 * 48  # Of a matrix.
_NO_DATA = ctypes.c_void_p()


class _UFunc(ctypes.Structure):
    """The start of `PyUFuncObject`, which is part of NumPy's C API."""

    _fields_ = (
        ("head", ctypes.c_byte * object.__basicsize__),
        *((name, ctypes.c_int) for name in ("nin", "nout", "nargs", "identity")),
        *((name, ctypes.POINTER(ctypes.c_void_p)) for name in ("functions", "data")),
        ("ntypes", ctypes.c_int),
    )


@dataclass(frozen=True)
class InnerLoop:
    """The C function that a generalised ufunc has for these dtypes, which are spelt as in `ufunc.types`."""

    module: str
    name: str
    types: str

    @property
    def ufunc(self) -> Any:
        return getattr(importlib.import_module(self.module), self.name, None)

    @property
    def core_axes(self) -> list[list[str]]:
        """The names of the last axes of each operand and result."""
        return [re.findall(r"\w+", axes) for axes in re.findall(r"\((.*?)\)", self.ufunc.signature)]

    @functools.cache  # noqa: B019
    def slots(self) -> dict[str, int]:
        """The addresses of the pointers to the function and to its last argument, by symbol, if it can be found."""
        if not isinstance(ufunc := self.ufunc, np.ufunc) or self.types not in ufunc.types:
            return {}
        struct, index = _UFunc.from_address(id(ufunc)), ufunc.types.index(self.types)
        if (struct.nin, struct.nout, struct.ntypes) != (ufunc.nin, ufunc.nout, ufunc.ntypes) or not struct.functions:
            return {}
        offset, stem = (
            index * ctypes.sizeof(ctypes.c_void_p),
            f"{self.module}${self.name}${self.types.replace('->', '.')}",
        )
        data = ctypes.addressof(struct.data.contents) + offset if struct.data else ctypes.addressof(_NO_DATA)
        return {f"{stem}$function": ctypes.addressof(struct.functions.contents) + offset, f"{stem}$data": data}


class _Slots:
    """For the linker, which may meet these symbols in code from the disk cache."""

    def __getitem__(self, symbol: str) -> int:
        module, name, types, _ = symbol.split("$")
        return InnerLoop(module, name, types.replace(".", "->")).slots()[symbol]


MODULE = _Slots()


@dataclass(frozen=True)
class Gufunc(Builtin):
    """Runs an inner loop on arrays that share their leading axes, and on scalars. Complex arrays are interleaved.

    The operands are followed by the sizes of the results, which have these ranks and the first operand's dtype.
    """

    name = "gufunc"
    inputs = ("*operands", "*sizes")
    outputs = ("*results",)
    cost_class = Cost.FOURIER
    loop: InnerLoop
    ranks: tuple[int, ...]

    def infer(self, *inputs: Atom) -> tuple[ArrayType, ...]:
        sizes = map(atom_size, inputs[self.loop.ufunc.nin :])
        return tuple(ArrayType([next(sizes) for _ in range(rank)], inputs[0].type.dtype) for rank in self.ranks)


def call_inner_loops(graph: Region) -> Region:
    """Outside loops and functions, the time of a call through Python does not matter."""
    bodies = [node.regions[0] for node in graph.walk() if isinstance(node.primitive, Loop | Map)]
    bodies += [function.body for function in graph.functions]
    found = {node: loops for body in bodies for node in body.walk() if (loops := _inner_loops(node))}
    return _Calling(found).apart(graph) if found else graph


def _unwrapped(node: Node) -> Any:
    return node.primitive.inner if isinstance(node.primitive, Interleaved) else node.primitive


def _inner_loops(node: Node) -> list[InnerLoop]:
    primitive = _unwrapped(node)
    if not primitive.gufuncs or any(name != "expand" for name, _ in primitive.overrides):
        return []
    real, is_wrapped = node.inputs[0].type.dtype, primitive is not node.primitive
    if primitive.cost_class is Cost.FACTORISATION and real != np.float64:
        return []  # NumPy factors these in double precision.
    taken = (complex_dtype(real) if is_wrapped and node.primitive.is_complex[0] else real).char
    given = "".join(
        type.dtype.char for type in (node.primitive.types if is_wrapped else (y.type for y in node.results))
    )
    types = f"{taken}{real.char * (primitive.cost_class is Cost.FOURIER)}->{given}"
    loops = [InnerLoop(_MODULES[primitive.cost_class], name, types) for name in primitive.gufuncs]
    return loops if all(loop.slots() for loop in loops) else []


def _call(loop: InnerLoop, operands: Sequence[Input], shapes: Sequence[Sequence[Any]]) -> Sequence[Atom]:
    sizes = [size_atom(size) for shape in shapes for size in shape]
    return Gufunc(loop, tuple(map(len, shapes))).emit(*map(atom_of, operands), *sizes)


class _Calling(Copy):
    def __init__(self, loops: dict[Node, list[InnerLoop]]) -> None:
        super().__init__()
        self.loops = loops

    def node(self, node: Node) -> Sequence[Atom]:
        if node not in self.loops:
            return super().node(node)
        emit = self._transform if _unwrapped(node).cost_class is Cost.FOURIER else self._factorise
        return self.conformed(node, list(map(atom_of, emit(node, self.loops[node]))))

    def _transform(self, node: Node, loops: Sequence[InnerLoop]) -> Sequence[Input]:
        """With two loops, the first is for even lengths."""
        x, axis, shape = wrap(self[node.inputs[0]]), _unwrapped(node).axis, list(self.type_of(node.results[0]).shape)
        last = x.ndim - 1 - loops[0].types[0].isupper()
        shape.insert(last, shape.pop(axis))
        operands = move_axis(x, axis, last), x.dtype.type(1)
        branches = [functools.partial(_call, loop, operands, [shape]) for loop in loops]
        (y,) = cond(len(loops) == 1 or equal(bitwise_and(x.shape[axis], 1), 0), branches[0], branches[-1])
        return [move_axis(y, last, axis)]

    def _factorise(self, node: Node, loops: Sequence[InnerLoop]) -> Sequence[Input]:
        a, types = wrap(self[node.inputs[0]]), list(map(self.type_of, node.results))

        def in_python() -> list[Atom]:
            return list(map(conform, node.primitive.emit(*self.inputs(node)), types))

        def directly() -> Sequence[Input]:
            results = _call(loops[0], [a], [type.shape for type in types])
            first = wrap(results[0])
            return cond(Max(tuple(range(first.ndim)))(not_equal(first, first)), in_python, lambda: results)

        elements = element_count(a.shape[: a.ndim - loops[0].types[0].isupper()][-2:])
        return cond(bitwise_and(less(0, elements), less_equal(elements, _MOST_ELEMENTS)), directly, in_python)
