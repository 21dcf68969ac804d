"""The fast path of NumPy's ziggurat for normals, with no branch on the random sign, which takes most of its time.

A word of the stream holds a layer, a sign and a magnitude. Nearly always the draw is the magnitude times the layer's
width. Any other word goes to NumPy's own function, through a bit generator that gives that word again. The tables are
measured from that function too, and are cleared unless the two agree, so the draws are NumPy's in any version.
"""

from __future__ import annotations

import ctypes

import numpy as np

from plaingrad.backends.cpu.llvm.builder import FunctionBuilder, Module, Prototype
from plaingrad.backends.cpu.llvm.linker import Library
from plaingrad.backends.cpu.llvm.types import F64, I64, PTR, VOID, Type
from plaingrad.backends.cpu.llvm.values import Struct, StructRef, Value
from plaingrad.primitives.draws import NUMPY
from plaingrad.primitives.native import Exports

_LAYERS, _SIGN_BIT, _MAGNITUDE_BITS = 256, 8, 52
# A `bitgen_t`, and what one needs that gives `word` first and then the stream of `real`.
_BITGEN = Struct(state=PTR, next_word=PTR, next_half=PTR, next_double=PTR, next_raw=PTR, word=I64, calls=I64, real=PTR)
_LAYER = Struct(limit=I64, width=F64)

NORMAL = Prototype("standard_normal", F64, (PTR,))
_MEASURE, _NUMPYS = Prototype("measure", VOID, (PTR,)), Prototype("random_standard_normal", F64, (PTR,))
_WORD, _DOUBLE = Prototype("replayed_word", I64, (PTR,)), Prototype("replayed_double", F64, (PTR,))


def _next(f: FunctionBuilder, bitgen: Value, type: Type) -> Value:
    source = _BITGEN.at(bitgen)
    return f.call_pointer(*((source.next_word, _WORD) if type == I64 else (source.next_double, _DOUBLE)), source.state)


def _replayed(f: FunctionBuilder, address: Value) -> Value:
    (replay := _BITGEN.at(address)).calls += 1
    if f.signature is _WORD:
        f.ret_if(replay.calls.eq(1), replay.word)
    return _next(f, replay.real, f.signature.result)


def _by_numpy(f: FunctionBuilder, bitgen: Value, word: Value) -> tuple[Value, Value]:
    """The draw that starts with this word, and whether it took no more."""
    replay = _BITGEN.at(f.alloca(I64, _BITGEN.size // I64.itemsize))
    replay.state, replay.next_word, replay.next_double = replay.address, f.address_of(_WORD), f.address_of(_DOUBLE)
    replay.word, replay.calls, replay.real = word, 0, bitgen
    return f.call(_NUMPYS, replay.address), replay.calls.eq(1)


def _layer(f: FunctionBuilder, number: Value) -> StructRef:
    table = f.module.storage("layers", _LAYERS * _LAYER.size, exported=True)
    return _LAYER.at(f.gep(I64, f.address_of(table), number * (_LAYER.size // I64.itemsize)))


def _normal(f: FunctionBuilder, bitgen: Value) -> Value:
    word = _next(f, bitgen, I64)
    layer, magnitude = _layer(f, word & _LAYERS - 1), f.binary("lshr", word, _SIGN_BIT + 1) & 2**_MAGNITUDE_BITS - 1
    with f.if_(magnitude >= layer.limit, likely=False):
        f.ret(_by_numpy(f, bitgen, word)[0])
    sign = f.binary("shl", f.binary("lshr", word, _SIGN_BIT), 63)
    return f.bitcast(f.bitcast(f.cast("sitofp", magnitude, F64) * layer.width, I64) | sign, F64)


def _measure(f: FunctionBuilder, bitgen: Value) -> None:
    """Find each layer's limit by bisection."""
    with f.range(0, _LAYERS) as number:
        layer = _layer(f, number)
        layer.width = _by_numpy(f, bitgen, number | 1 << _SIGN_BIT + 1)[0]
        with f.range(_MAGNITUDE_BITS - 1, -1, -1) as bit:
            trial = layer.limit | f.binary("shl", f.const(I64, 1), bit)
            is_fast = _by_numpy(f, bitgen, number | f.binary("shl", trial, _SIGN_BIT + 1))[1]
            layer.limit = f.select(is_fast, trial, layer.limit)


def write(module: Module) -> None:
    module.imports[_NUMPYS.name] = Exports(NUMPY)
    module.define(_WORD, _replayed)
    module.define(_DOUBLE, _replayed)
    module.export(NORMAL, _normal)
    module.export(_MEASURE, _measure)


def prepare(library: Library) -> None:
    scratch, ours, normal = np.random.PCG64(0), np.random.PCG64(0), library.function(NORMAL)
    library.function(_MEASURE)(scratch.ctypes.bit_generator)
    expected = np.random.Generator(np.random.PCG64(0)).standard_normal(_LAYERS)
    if [normal(ours.ctypes.bit_generator) for _ in expected] != expected.tolist():
        ctypes.memset(library["layers"], 0, _LAYERS * _LAYER.size)
