"""Calls of C functions, as in a foreign function interface.

    y = NativeCall(FLOAT)(Symbol("numpy.random._generator", "random_gamma")(), state, shape, scale)

The graph holds the name of a function and never its address, so compiled code stays valid in another process.
"""

from __future__ import annotations

import ctypes
import functools
import importlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from plaingrad.ir import INDEX, ArrayType, Atom, Effect
from plaingrad.staging.primitive import Builtin
from plaingrad.staging.traits import Cost

_ADDRESS = ArrayType((), INDEX)


@dataclass(frozen=True)
class Exports:
    """The C functions of an extension module, or those of a Python module's `MODULE`, by name."""

    module: str

    @functools.cache  # noqa: B019
    def __getitem__(self, name: str) -> int:
        module = importlib.import_module(self.module)
        if hasattr(module, "MODULE"):
            return int(module.MODULE[name])
        return ctypes.cast(ctypes.CDLL(module.__file__)[name], ctypes.c_void_p).value or 0


@dataclass(frozen=True)
class Symbol(Builtin):
    """The address of one of the `Exports` of a module."""

    name = "symbol"
    inputs = ()
    is_speculatable, cost_class = True, Cost.FREE
    module: str
    symbol: str

    def infer(self) -> ArrayType:
        return _ADDRESS

    def infer_value(self) -> None:
        return None

    def compute(self) -> Any:
        return np.int64(Exports(self.module)[self.symbol])


class AddressOf(Builtin):
    """The address of a Python object, which lives at least as long as the call."""

    name = "address_of"
    is_speculatable, cost_class = True, Cost.FREE

    def infer(self, x: Atom) -> ArrayType:
        return _ADDRESS

    def compute(self, x: Any) -> Any:
        return np.int64(id(x.item()))


@dataclass(frozen=True)
class NativeCall(Builtin):
    """Calls the C function at `address` on real scalars, of which an int64 may stand for a pointer.

    The function may have any effect, but must not need the GIL. It has no derivative.
    """

    name = "native_call"
    inputs = ("address", "*arguments")
    effect, may_stop = Effect.ORDERED, False
    returns: np.dtype[Any]

    def infer(self, address: Atom, *arguments: Atom) -> ArrayType:
        return ArrayType((), self.returns)

    def compute(self, address: Any, *arguments: Any) -> Any:
        types = map(np.ctypeslib.as_ctypes_type, (self.returns, *(x.dtype for x in arguments)))
        return self.returns.type(ctypes.CFUNCTYPE(*types)(int(address))(*(x.item() for x in arguments)))
