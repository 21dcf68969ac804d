"""Rough estimates of how many cycles a region takes, which decide how often it polls and whether threads pay."""

from __future__ import annotations

import math

from plaingrad.backends.cpu import arithmetic
from plaingrad.backends.cpu.counts import ASSUMED_SIZE
from plaingrad.ir import Atom, Const, Node, Region
from plaingrad.primitives.control import Call, For, Map, While
from plaingrad.primitives.elementwise import Elementwise
from plaingrad.primitives.indexing import WindowUpdate
from plaingrad.primitives.products import MatMul
from plaingrad.primitives.reductions import Reduction

_MOST = 1 << 30
_LANES = 4
_ASSUMED_TRIPS = 16


def has_loops(region: Region) -> bool:
    return any(isinstance(node.primitive, For | While | Map | Call) for node in region.walk())


def of_region(region: Region) -> int:
    return min(1 + sum(map(_of_node, region.nodes)), _MOST)


def _elements(atom: Atom) -> int:
    return math.prod(size if type(size) is int else ASSUMED_SIZE for size in atom.type.shape)


def _of_node(node: Node) -> int:
    inner = max(map(of_region, node.regions), default=1)
    match node.primitive, node.inputs:
        case For() | Map(), [Const() as count, *_]:
            return inner * int(count.value)
        case For() | Map() | While(), _:
            return inner * _ASSUMED_TRIPS
        case Call(), _:
            return ASSUMED_SIZE * _ASSUMED_TRIPS
        case Elementwise() as primitive, _:
            return arithmetic.cost(primitive) * (1 + _elements(node.results[0]) // _LANES)
        case (Reduction(), [x]) | (WindowUpdate(), [_, x, *_]):
            return 1 + _elements(x) // _LANES
        case MatMul(), [a, b]:
            return 1 + _elements(a) * _elements(b) // (_LANES * _elements_of_last_axis(a))
    return inner


def _elements_of_last_axis(atom: Atom) -> int:
    size = atom.type.shape[-1]
    return max(size, 1) if type(size) is int else ASSUMED_SIZE
