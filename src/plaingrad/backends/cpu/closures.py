"""Closure conversion: start a task function for the thread pool, and capture the current function's values for it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from plaingrad.backends.cpu.arrays import MemRef, Pointer
from plaingrad.backends.cpu.bridge import Context, task_signature
from plaingrad.backends.cpu.llvm.types import I64
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.symbolic_sizes import Count, count_of, substituted
from plaingrad.backends.cpu.vectors import words_of


class Task:
    """The function `f` does one `chunk`. It must take in all that it needs before its first branch."""

    def __init__(self, caller: Context) -> None:
        self._caller = caller
        self.signature = task_signature(caller.f.module.fresh_name("task"))
        self.f = caller.f.module.function(self.signature)
        address, self._environment, self.chunk, _ = self.f.parameters
        self.context = Context(caller.bridge, self.f, address, is_task=True)
        self._taken: dict[Value, tuple[int, Value]] = {}
        self._words = 0

    def value(self, outer: Value) -> Value:
        if not outer.name.startswith("%"):
            return Value(self.f, outer.type, outer.name)
        if outer not in self._taken:
            self._taken[outer] = self._words, self.f.load(outer.type, self.f.gep(I64, self._environment, self._words))
            self._words += words_of(outer.type)
        return self._taken[outer][1]

    def count(self, outer: Count) -> Count:
        return substituted(outer, self.value)

    def counts(self, outer: Iterable[Count]) -> tuple[Count, ...]:
        return tuple(map(self.count, outer))

    def pointer(self, outer: Pointer) -> Pointer:
        return replace(outer, address=self.value(outer.address))

    def array(self, outer: MemRef) -> MemRef:
        """The array, which the task does not own."""
        return MemRef(self.pointer(outer.data), self.counts(outer.shape), self.counts(outer.strides))

    def finish(self) -> Value:
        """End the function, and give the environment with which the caller must run it."""
        self.f.ret(0)
        f = self._caller.f
        environment = f.alloca(I64, max(self._words, 1))
        for outer, (word, _) in self._taken.items():
            f.store(outer, f.gep(I64, environment, word))
        return environment

    def run(self, chunks: Value) -> None:
        """End the function, and run each chunk. A single one needs no pool."""
        f, environment = self._caller.f, self.finish()
        if isinstance(count_of(chunks), int):
            self._caller.parallel(self.signature, environment, chunks)
            return
        with f.if_else(chunks.eq(1)) as (single, many):
            with single:
                self._caller.run(lambda: f.call(self.signature, self._caller.address, environment, 0, 0))
            with many:
                self._caller.parallel(self.signature, environment, chunks)
