"""Rough estimates of how many cycles a region takes, which decide how often it polls and whether threads pay."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable
from typing import TypeAlias

from plaingrad.backends.cpu import arithmetic
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.symbolic_sizes import ASSUMED_SIZE
from plaingrad.ir import Node, Region, Size, Var, atom_size
from plaingrad.primitives.checks import CheckIndex
from plaingrad.primitives.control import Call, For, Map, While
from plaingrad.primitives.elementwise import Elementwise
from plaingrad.primitives.indexing import WindowUpdate
from plaingrad.primitives.products import MatMul
from plaingrad.primitives.python import Raise
from plaingrad.primitives.reductions import Reduction

Amount: TypeAlias = float | Value  # A float64 if it is known only at run time.

_MOST = 1 << 30
_LANES = 4
_ASSUMED_ITERATIONS = 16


def has_loops(region: Region) -> bool:
    return any(isinstance(node.primitive, For | While | Map | Call) for node in region.walk())


def of_region(region: Region) -> int:
    cycles = Estimator(lambda _: None).region(region)
    assert not isinstance(cycles, Value)
    return int(min(cycles, _MOST))


class Estimator:
    """`measure` gives a runtime size or count, or None if it is to be guessed."""

    def __init__(self, measure: Callable[[Var], Amount | None]) -> None:
        self._measure = measure

    def region(self, region: Region) -> Amount:
        return self._sum([1.0, *map(self._node, region.nodes)])

    def elements(self, shape: Iterable[Size]) -> Amount:
        return functools.reduce(operator.mul, (self._size(size, ASSUMED_SIZE) for size in shape), 1.0)

    def _sum(self, amounts: Iterable[Amount]) -> Amount:
        """The static terms go first, so that they make one constant."""
        return functools.reduce(operator.add, sorted(amounts, key=lambda amount: isinstance(amount, Value)))

    def _size(self, size: Size, guess: float) -> Amount:
        measured = float(size) if isinstance(size, int) else self._measure(size)
        return guess if measured is None else measured

    def _node(self, node: Node) -> Amount:
        match node.primitive, node.inputs:
            case For() | Map(), [count, *_]:
                return self.region(node.regions[0]) * self._size(atom_size(count), _ASSUMED_ITERATIONS)
            case While(), _:
                return self.region(node.regions[0]) * _ASSUMED_ITERATIONS
            case Call(), _:
                return ASSUMED_SIZE * _ASSUMED_ITERATIONS
            case Elementwise() as primitive, _:
                return arithmetic.cost(primitive) * self._vectors(node.results[0].type.shape)
            case (Reduction(), [x]) | (WindowUpdate(), [_, x, *_]):
                return self._vectors(x.type.shape)
            case MatMul(), [a, b]:
                return self._vectors((*a.type.shape, b.type.shape[-1]))
        return self._sum(map(self.region, node.regions)) * (1 / len(node.regions)) if node.regions else 1.0

    def _vectors(self, shape: tuple[Size, ...]) -> Amount:
        return 1.0 + self.elements(shape) * (1 / _LANES) if shape else 1.0


def rare_branch(node: Node) -> Region | None:
    """The branch of an `if` that next to never runs: one that raises, or the checked copy of a versioned loop."""
    then, otherwise = node.regions
    if raises(then) != raises(otherwise):
        return then if raises(then) else otherwise
    loops = [[each.location for each in branch.nodes if isinstance(each.primitive, For)] for branch in node.regions]
    if len(loops[0]) != 1 or loops[0] != loops[1]:
        return None
    checks = [sum(isinstance(each.primitive, CheckIndex) for each in branch.walk()) for branch in node.regions]
    return otherwise if checks[0] < checks[1] else None


def raises(branch: Region) -> bool:
    return any(isinstance(node.primitive, Raise) for node in branch.nodes)
