"""The cost model: the price of each operation in rough cycles, and what is assumed of sizes that are not known.

Reverse mode weighs taping against computing again with it, `vmap` chooses its tiles, and a backend decides what to
fuse, vectorise, poll and thread. A primitive declares its `cost_class`, and no other module puts a number on it.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, Generic, Protocol, Self, TypeVar

from plaingrad.ir import ArrayType, Const, Node, Region, Size, Var, atom_size
from plaingrad.primitives.checks import CheckIndex
from plaingrad.primitives.control import Call, For, Map, While
from plaingrad.primitives.indexing import WindowUpdate
from plaingrad.primitives.python import Raise
from plaingrad.primitives.safepoints import Safepoint
from plaingrad.staging.primitive import Primitive
from plaingrad.staging.traits import Cost

# What a runtime size or count is taken for. Each client's thresholds were tuned with its own value.
SIZE, TAPED_SIZE = 100, 64  # Of an axis: in a backend, and where reverse mode plans its tape.
ITERATIONS, TAPED_ITERATIONS = 16, 64  # Of a loop: for polling and threads, and for the tape.
_SIMD_ITERATIONS, _SIMD_WHILE_ITERATIONS = 64, 8  # Of a loop that may be vectorised.

# For one vector register of results. A function that is not listed takes one cycle.
_VECTOR_CYCLES = {
    **{"scale": 2, "divide": 6, "sech_squared": 8, "sqrt": 10, "floor_divide": 40, "remainder": 40},
    **dict.fromkeys("exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh".split(), 16),
    **dict.fromkeys("arcsin arccos arctan arctan2 hypot fmod erf".split(), 16),
    **dict.fromkeys("power cbrt erfc arcsinh arccosh arctanh".split(), 48),
    **dict.fromkeys("log_head log_tail power_from_log".split(), 20),
    **dict.fromkeys("gammaln nextafter".split(), 100),  # The C library computes these a lane at a time.
}
_FOURIER_CYCLES = 64
_LANES = 4
_MOST_CYCLES = 1 << 30

# For one element that is computed again, where taping a byte costs one. A function that is not listed is slow.
_ELEMENT_CYCLES = {
    **dict.fromkeys("add subtract negative multiply scale where cast absolute sign".split(), 1),
    **dict.fromkeys("maximum minimum floor ceil trunc rint copysign real imag".split(), 1),
    **dict.fromkeys("divide sqrt".split(), 5),
}
_SLOW_CYCLES = 20
_PUSH_CYCLES = 4
BRANCH_CYCLES = 2

# Of a vectorised loop.
SETUP_CYCLES = 12  # For its sums and its last iterations.
STALL_CYCLES = 40  # On each step of a wavefront, a gather waits for the scatter of the step before to reach the cache.
WAIT = 0.5  # What a chain of dependent operations takes beyond the time to issue them, as a share of that.

# Of a loop nest or a matrix product, in vector instructions.
LOAD = 2  # Reading an operand that is as large as the result.
STREAMING = 4  # A vector that is read or written once.
ZERO_TEST, NAN_TEST = 4, 3  # What `scale` takes beyond a product, and a branch on whether a result is NaN.

# Of a batch.
TILE = 16  # The items in a tile of scalars. Those of short vectors have half as many.
_SMALL_MATRIX = 64  # Elements. The items gain nothing from sharing a product with a matrix that is no larger.


def volume(shape: Iterable[Size], unknown: int = SIZE) -> int:
    return math.prod(size if isinstance(size, int) else unknown for size in shape)


def taped_size(of: ArrayType) -> int:
    return volume(of.shape, TAPED_SIZE)


def tape_cost(var: Var) -> int:
    return _PUSH_CYCLES + taped_size(var.type) * var.type.dtype.itemsize


def is_slow_function(node: Node) -> bool:
    is_function = node.primitive.cost_class is Cost.ELEMENTWISE and node.primitive.name not in _ELEMENT_CYCLES
    return is_function and node.results[0].type.dtype.kind in "fc"


def recomputing_cost(node: Node) -> int | None:
    """The cost of computing again a node that has no regions, or None if that is not known."""
    written = sum(taped_size(result.type) for result in node.results)
    match node.primitive.cost_class:
        case Cost.FREE:
            return 1
        case Cost.COPY:
            return written
        case Cost.ELEMENTWISE:
            return written * _ELEMENT_CYCLES.get(node.primitive.name, _SLOW_CYCLES if is_slow_function(node) else 1)
        case Cost.REDUCTION:
            return taped_size(node.inputs[0].type)
        case Cost.PRODUCT:
            return written * volume(node.inputs[0].type.shape[-1:], TAPED_SIZE)
    return None


def vector_cost(primitive: Primitive) -> int:
    """Of an elementwise primitive, for one vector register of results."""
    return _VECTOR_CYCLES.get(primitive.name, 1)


def small_cost(node: Node) -> tuple[int, int] | None:
    """For arithmetic on arrays that fit a register: the cost of each element, and their number."""
    match node.primitive.cost_class:
        case Cost.ELEMENTWISE:
            return vector_cost(node.primitive), node.results[0].type.size or 1
        case Cost.REDUCTION:
            return 1, node.inputs[0].type.size or 1
        case Cost.PRODUCT:
            return node.inputs[0].type.shape[-1], node.results[0].type.size or 1
    return None


def simd_iterations(loop: Node) -> int:
    if isinstance(loop.primitive, While):
        return _SIMD_WHILE_ITERATIONS
    return int(loop.inputs[0].value) if isinstance(loop.inputs[0], Const) else _SIMD_ITERATIONS


def width(node: Node) -> int:
    """How many lanes of a vector the node keeps busy for one item of a batch."""
    match node.primitive.cost_class:
        case Cost.PRODUCT | Cost.FACTORISATION:
            return TILE
        case Cost.ELEMENTWISE | Cost.REDUCTION:
            return max(TILE if atom.type.size is None else atom.type.size for atom in node.inputs)
    return 1


def is_worth_sharing(matrix: ArrayType) -> bool:
    """Whether the items of a batch gain from making one product with this matrix."""
    return matrix.size is None or matrix.size > _SMALL_MATRIX


def of_region(region: Region) -> int:
    return int(min(Estimator[float](lambda _: None).region(region), _MOST_CYCLES))


class Amount(Protocol):
    """What stands for a float that is known only at run time."""

    def __add__(self, other: Any, /) -> Self: ...
    def __radd__(self, other: Any, /) -> Self: ...
    def __mul__(self, other: Any, /) -> Self: ...
    def __rmul__(self, other: Any, /) -> Self: ...


A = TypeVar("A", bound=Amount)


class Estimator(Generic[A]):
    """`measure` gives a runtime size or count, or None if it is to be guessed."""

    def __init__(self, measure: Callable[[Var], float | A | None]) -> None:
        self._measure = measure

    def region(self, region: Region) -> float | A:
        return self._sum([1.0, *map(self._node, region.nodes)])

    def elements(self, shape: Iterable[Size]) -> float | A:
        return functools.reduce(operator.mul, (self._size(size, SIZE) for size in shape), 1.0)

    def _sum(self, amounts: Iterable[float | A]) -> float | A:
        """The static terms go first, so that they make one constant."""
        return functools.reduce(operator.add, sorted(amounts, key=lambda amount: not isinstance(amount, float | int)))

    def _size(self, size: Size, guess: float) -> float | A:
        measured = float(size) if isinstance(size, int) else self._measure(size)
        return guess if measured is None else measured

    def _node(self, node: Node) -> float | A:
        match node.primitive.cost_class, node.primitive:
            case _, For() | Map():
                return self.region(node.regions[0]) * self._size(atom_size(node.inputs[0]), ITERATIONS)
            case _, While():
                return self.region(node.regions[0]) * ITERATIONS
            case _, Safepoint():
                return 0.0
            case _, Call():
                return SIZE * ITERATIONS
            case _, WindowUpdate():
                return self._vectors(node.inputs[1].type.shape)
            case Cost.ELEMENTWISE, primitive:
                return vector_cost(primitive) * self._vectors(node.results[0].type.shape)
            case Cost.REDUCTION, _:
                return self._vectors(node.inputs[0].type.shape)
            case Cost.FOURIER, _:
                return _FOURIER_CYCLES * self._vectors(node.inputs[0].type.shape)
            case Cost.PRODUCT, _:
                return self._vectors((*node.inputs[0].type.shape, node.inputs[1].type.shape[-1]))
        return self._sum(map(self.region, node.regions)) * (1 / len(node.regions)) if node.regions else 1.0

    def _vectors(self, shape: tuple[Size, ...]) -> float | A:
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
