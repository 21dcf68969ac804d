"""Affinity scheduling with work stealing: a thread returns to the same chunks in each job, while they are in its cache.

The pool hands out turns in order, to whichever thread asks. Where no chunk depends on that order, a turn can
instead take the first chunk that is still free, counting from the thread's own share.
"""

from __future__ import annotations

from plaingrad.backends.cpu.llvm.builder import FunctionBuilder, Prototype
from plaingrad.backends.cpu.llvm.types import I1, I64, PTR
from plaingrad.backends.cpu.llvm.values import Value, Variable
from plaingrad.backends.cpu.runtime import pool

_BITS = 64
_CLAIM = Prototype("claim", I64, (PTR, I64, I64, I64), "nounwind noinline")


def claim(f: FunctionBuilder, taken: Value, chunks: Value, turn: Value, worker: Value) -> Value:
    """A chunk that no other turn has. `taken` is the address of a word that starts as zero, with a bit for each."""
    return f.call(f.module.define(_CLAIM, _claim), taken, chunks, turn, worker)


def _claim(f: FunctionBuilder, address: Value, chunks: Value, turn: Value, worker: Value) -> None:
    f.ret_if(chunks.eq(1) | (chunks > _BITS), turn)
    taken, every = Variable(I64, address), f.binary("lshr", -1, _BITS - chunks)
    own = f.const(I64, -1) << f.binary("udiv", worker * chunks, pool.threads(f))
    with f.loop():
        free = every & ~taken.atomic_load("monotonic")
        # A thread that has finished its share helps from the far end of another's.
        last = _BITS - 1 - f.intrinsic("ctlz.i64", I64, free, f.const(I1, 0))
        chunk = f.select((free & own).ne(0), f.intrinsic("cttz.i64", I64, free & own, f.const(I1, 0)), last)
        f.ret_if((taken.atomic_update("or", 1 << chunk, "monotonic") & (1 << chunk)).eq(0), chunk)
