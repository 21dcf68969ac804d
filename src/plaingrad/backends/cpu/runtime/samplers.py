"""Samplers of the form `f(bitgen, *parameters)` that NumPy lacks, or that can be quicker, written with its own.

Each takes the same numbers from the stream as the method of its name, and gives the same result to the last bit.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from plaingrad.backends.cpu.llvm.builder import FunctionBuilder, Module, Prototype
from plaingrad.backends.cpu.llvm.types import F64, I1, I8, I32, I64, PTR, Type
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.maths import libm
from plaingrad.backends.cpu.runtime import ziggurat
from plaingrad.backends.cpu.runtime.runtime_module import RuntimeModule
from plaingrad.primitives.draws import NUMPY, SPARE_NORMAL
from plaingrad.primitives.native import Exports

_BINOMIAL_WORDS = 32  # Room for a `binomial_t`, which caches what follows from n and p.


def _numpys(f: FunctionBuilder, name: str, result: Type, *arguments: Value) -> Value:
    f.module.imports[name := f"random_{name}"] = Exports(NUMPY)
    return f.call(Prototype(name, result, tuple(x.type for x in arguments)), *arguments)


def _unit(f: FunctionBuilder, bitgen: Value) -> Value:
    return _numpys(f, "standard_uniform", F64, bitgen)


def _bounded(f: FunctionBuilder, bitgen: Value, low: Value, last: Value, *, is_masked: bool = False) -> Value:
    """An int from `low` to `last`: by Lemire's multiplication, or by rejection under a mask of bits."""
    span = last - low
    zeros = f.intrinsic("ctlz.i64", I64, span | 1, f.const(I1, False))
    mask = f.binary("lshr", f.const(I64, -1), zeros)
    return _numpys(f, "bounded_uint64", I64, bitgen, low, span, mask, f.const(I32, is_masked))


def _binomial(f: FunctionBuilder, bitgen: Value, n: Value, p: Value) -> Value:
    f.store(f.const(I64, 0), cache := f.alloca(I64, _BINOMIAL_WORDS))
    return _numpys(f, "binomial", I64, bitgen, p, n, cache)


def _polar_normal(f: FunctionBuilder, bitgen: Value) -> Value:
    """Marsaglia's polar method. It makes two normals, of which a `RandomState` keeps the first for its next draw."""
    has_spare, spare = (f.gep(I8, bitgen, SPARE_NORMAL + offset) for offset in (0, 8))
    with f.if_(f.load(I32, has_spare).ne(0)):
        kept = f.load(F64, spare)
        f.memzero(has_spare, 16)
        f.ret(kept)
    with f.loop() as loop:
        x, y = (2.0 * _unit(f, bitgen) - 1.0 for _ in range(2))
        square = x * x + y * y
        loop.exit_if((square < 1.0) & square.ne(0.0))
    factor = f.math("sqrt", -2.0 * libm.call("log", square) / square)
    f.store(f.const(I32, 1), has_spare)
    f.store(factor * x, spare)
    return factor * y


_POLAR = Prototype("legacy_standard_normal", F64, (PTR,))


def _normal(standard: Prototype, f: FunctionBuilder, bitgen: Value, loc: Value, scale: Value) -> Value:
    return loc + scale * f.call(standard, bitgen)


def _exponential(f: FunctionBuilder, bitgen: Value) -> Value:
    return -libm.call("log", 1.0 - _unit(f, bitgen))


# The type of the result, those of the parameters, and the code.
SAMPLERS: dict[str, tuple[Type, tuple[Type, ...], Callable[..., Value]]] = {
    "normal": (F64, (F64, F64), partial(_normal, ziggurat.NORMAL)),
    "lognormal": (F64, (F64, F64), lambda *operands: libm.call("exp", _normal(ziggurat.NORMAL, *operands))),
    "uniform": (F64, (F64, F64), lambda f, bitgen, low, high: low + (high - low) * _unit(f, bitgen)),
    "binomial": (I64, (I64, F64), _binomial),
    "integers": (I64, (I64, I64), lambda f, bitgen, low, high: _bounded(f, bitgen, low, high - 1)),
    "integers_to": (I64, (I64, I64), _bounded),
    "randint": (I64, (I64, I64), lambda f, bitgen, low, high: _bounded(f, bitgen, low, high - 1, is_masked=True)),
    "legacy_standard_normal": (F64, (), _polar_normal),
    "legacy_normal": (F64, (F64, F64), partial(_normal, _POLAR)),
    "legacy_lognormal": (F64, (F64, F64), lambda *operands: libm.call("exp", _normal(_POLAR, *operands))),
    "legacy_standard_exponential": (F64, (), _exponential),
    "legacy_exponential": (F64, (F64,), lambda f, bitgen, scale: scale * _exponential(f, bitgen)),
}


def _write(module: Module) -> None:
    ziggurat.write(module)
    for name, (result, parameters, code) in SAMPLERS.items():
        module.export(Prototype(name, result, (PTR, *parameters)), code)


MODULE = RuntimeModule(_write, level=2, prepare=ziggurat.prepare)
