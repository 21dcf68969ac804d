"""Mutable variables for traced code, whose `with` blocks become branches and loops of the graph.

    v = Variables(x=1.0, steps=0)
    with v.loop(lambda: v.x < limit):
        v.x *= 2
        with v.when(v.x > 1):
            v.steps += 1

A block is traced once. What it computes may leave it only through the variables of the object that opened it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from plaingrad.ir import FLOAT, ArrayType, Atom, Builder
from plaingrad.primitives.control import If, Map, While, conform, trace
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import empty, reshape, size_atoms
from plaingrad.primitives.stacks import Push
from plaingrad.staging.staged import Input, Int, Operand, Staged, atom_of, wrap


def stack_of(*shape: Int) -> Staged:
    """An empty stack of floats, whose items have this shape."""
    return empty((0, *shape), FLOAT)


def each_row(function: Callable[..., Sequence[Input]], *arrays: Staged) -> list[Staged]:
    count = arrays[0].type.shape[0]
    body = trace(function, [ArrayType(x.type.shape[1:], x.dtype) for x in arrays])
    rows = [atom_of(reshape(x, (count, *x.shape[1:]))) for x in arrays]
    return list(map(wrap, Map().emit(*size_atoms([count]), *rows, regions=(body,))))


class Variables:
    """Each variable keeps its first dtype and shape. Only a stack, which is declared by `stacks`, changes length."""

    _atoms: dict[str, Atom]
    _stacks: set[str]

    def __init__(self, **initial: Operand) -> None:
        vars(self).update(_atoms={}, _stacks=set())
        self.declare(**initial)

    def declare(self, **initial: Operand) -> None:
        self._atoms.update({name: atom_of(value) for name, value in initial.items()})

    def stacks(self, **initial: Staged) -> None:
        self.declare(**initial)
        self._stacks.update(initial)

    def __getattr__(self, name: str) -> Staged:
        return wrap(self._atoms[name])

    def __setattr__(self, name: str, value: Operand) -> None:
        like = self._type(name)
        self._atoms[name] = conform(convert(wrap(atom_of(value)), like.dtype), like)

    __getitem__, __setitem__ = __getattr__, __setattr__

    def _type(self, name: str) -> ArrayType:
        like = self._atoms[name].type
        return ArrayType((None, *like.shape[1:]), like.dtype) if name in self._stacks else like

    def push(self, **items: Operand) -> None:
        for name, item in items.items():
            self[name] = Push()(self._atoms[name], item)

    def _assign(self, names: Sequence[str], atoms: Sequence[Atom]) -> None:
        self._atoms.update({name: conform(atom, self._type(name)) for name, atom in zip(names, atoms, strict=True)})

    @contextmanager
    def when(self, condition: Staged | bool | np.bool) -> Iterator[None]:
        flag, before = atom_of(condition), dict(self._atoms)
        with Builder.nested() as builder:
            yield
            changed = [name for name, atom in before.items() if self._atoms[name] is not atom]
            then = builder.finish(self._atoms[name] for name in changed)
        self._atoms.update(before)
        self._assign(changed, If().emit(flag, regions=(then, trace(lambda: [before[name] for name in changed]))))

    @contextmanager
    def loop(self, condition: Callable[[], Staged]) -> Iterator[None]:
        go, before = atom_of(condition()), dict(self._atoms)
        with Builder.nested() as builder:
            self._atoms.update({name: builder.param(self._type(name)) for name in before})
            yield
            body = builder.finish([atom_of(condition()), *self._atoms.values()])
        self._atoms.update(before)
        self._assign(list(before), While().emit(go, *before.values(), regions=(body,)))
