"""Dynamic dependence analysis: a derivative in which each element is replaced by its vertex in the computational graph.

    before:  dz = scale(dx, c) + read(dy, i)
    after:   vz = union(vx, read(vy, i))

Vertex 0 is zero, and the elements of the seed are 1, 2, .... Each later vertex is the union of two earlier ones, which
two stacks hold at its number. Loops, branches and indices stay as they are, so the graph is that of the call itself.
"""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plaingrad.ir import ArrayType, Atom, Const, Node, Region, is_inexact
from plaingrad.passes import prune, simplify
from plaingrad.passes.copying import Copy
from plaingrad.primitives import indexing, shapes
from plaingrad.primitives.checks import CheckIndex, require
from plaingrad.primitives.cloning import Cloner
from plaingrad.primitives.control import Control, Map, Wrapper, cond, conform, flows, for_loop, steering_values, trace
from plaingrad.primitives.elementwise import Cast, Elementwise, Scale, Where, add, equal, not_equal, where
from plaingrad.primitives.fft import Fourier
from plaingrad.primitives.linalg.family import MatrixFunction
from plaingrad.primitives.products import MatMul, ScaleMatMul, transposed
from plaingrad.primitives.reductions import Max, Reduction, everywhere
from plaingrad.primitives.safepoints import Stateless
from plaingrad.primitives.shapes import Iota, broadcast, common_shape, element_count, permute, reshape, zeros
from plaingrad.primitives.slow_path import SlowPath
from plaingrad.primitives.stacks import Push
from plaingrad.primitives.ufuncs import maximum
from plaingrad.staging.primitive import Builtin, Primitive
from plaingrad.staging.staged import Staged, Tangent, Tangents, atom_of, wrap
from plaingrad.transforms import rules
from plaingrad.transforms.activity import Activity, reachable
from plaingrad.transforms.carrying import Carrying, Extras
from plaingrad.transforms.propagation import ArrayPropagation, Derivatives
from plaingrad.transforms.reverse.prepare import map_as_loop

VERTEX = np.dtype(np.int32)
PREVIOUS = -1  # As the second part of a union: the vertex whose number is one less.
_MOST_TERMS = 2**24  # Of a product of two matrices that is followed term by term.
_SIDES = ("left", "right")


def dependence_program(linear: Region, *, trusts_zeros: bool) -> Region:
    """From the derivative as a function of the points and then the seed, one that takes the seed's vertices too.

    It returns the two stacks, the result's vertices and, if they depend on the points, the counts of singular loci.
    If it `trusts_zeros`, a zero in a matrix that no point moves cuts a dependence.
    """
    hits = [node.inputs[0] for node in linear.nodes if isinstance(node.primitive, SlowPath)]
    flat = prune(Flattening().region(Region(linear.params, linear.nodes, (*linear.results, *hits))))
    *points, seed = flat.params
    moving, checks = _Reached(flat, points), [n for n in flat.all_nodes() if isinstance(n.primitive, _PassedCheck)]

    def traced_with(kept: Iterable[Node], results: int) -> Region:
        numbering = _Numbering(flat, [seed], points if trusts_zeros else None, kept)

        def body(*params: Staged) -> list[Atom]:
            numbering.derivatives[seed] = params[-1].atom
            others = numbering.inline(flat, [param.atom for param in params[:-1]])[1:results]
            return [numbering.vertices(flat.results[0]).atom, *others]

        return simplify(trace(body, [*(param.type for param in flat.params), ArrayType(seed.type.shape, VERTEX)]))

    # A backward pass computes indices again with no checks. Those of the forward pass must stay wherever it may do so.
    traced = traced_with((n for n in checks if isinstance(n.primitive.check, CheckIndex) and not moving.reaches(n)), 1)
    if reads_points(traced):
        traced = traced_with(checks, len(flat.results))

    def record(*params: Staged) -> list[Atom]:
        recording = _Recording(zeros([params[-1].shape[0] + 1], VERTEX).atom)
        results = recording.inline(traced, [param.atom for param in params])
        fits = wrap(recording.state["left"]).shape[0] <= np.iinfo(VERTEX).max
        require(fits, MemoryError, "a function has too many operations for its sparsity pattern to be found")
        return [*recording.state.values(), *results]

    return trace(record, [param.type for param in traced.params])


def reads_points(program: Region) -> bool:
    return not set(program.params[:-2]).isdisjoint(Region((), program.nodes, program.results).free)


@dataclass(frozen=True)
class _Union(Builtin):
    """A new vertex for each pair of elements, numbered in C order."""

    name, inputs = "union", _SIDES

    def infer(self, left: Atom, right: Atom) -> ArrayType:
        return left.type


@dataclass(frozen=True)
class _PassedCheck(Builtin):
    """A check that the derivative makes too. It is pure, and so stays only where an index or a size needs it."""

    name, inputs = "passed_check", ("*operands",)
    check: Primitive

    def infer(self, *operands: Atom) -> ArrayType:
        return self.check.result_types(operands, ())[0]


class Flattening(Copy, Stateless):
    """Leaves only the control flow through which a stack can be carried, and only the fast paths."""

    def node(self, node: Node) -> Sequence[Atom]:
        match primitive := node.primitive:
            case Map():
                return self.restate(node, map_as_loop(node, self))
            case Wrapper():
                return self.restate(node, self.inline(node.regions[0], self.inputs(node)))
            case SlowPath():
                return self.inputs(node)[: 1 + primitive.count]
        if hasattr(primitive, "unchecked"):
            return _PassedCheck(primitive).emit(*self.inputs(node))
        return super().node(node)


class _Reached(Activity):
    """All that comes from the sources, of any dtype, since a user's backward rule need not be linear."""

    def __init__(self, region: Region, sources: Iterable[Hashable]) -> None:
        users: dict[Hashable, list[Hashable]] = defaultdict(list)
        for node in region.all_nodes():
            is_control = isinstance(node.primitive, Control)
            direct = itertools.product(steering_values(node) if is_control else node.inputs, node.results)
            for source, target in (*direct, *(flows(node) if is_control else ())):
                users[source].append(target)
        self._active = reachable(sources, users)


class _Numbering(ArrayPropagation):
    """A factor or a condition may cut a dependence if it is a constant, or else if none of the `points` moves it."""

    def __init__(
        self, region: Region, seeds: Iterable[Atom], points: Iterable[Atom] | None, kept: Iterable[Node] = ()
    ) -> None:
        super().__init__(_Reached(region, seeds))
        self.kept = set(kept)  # The checks that are made whether or not their results are used.
        self.moving = None if points is None else _Reached(region, points)

    def packed_type(self, primal: ArrayType, slot: ArrayType) -> ArrayType:
        return ArrayType(primal.shape, VERTEX)

    def vertices(self, atom: Atom) -> Staged:
        return wrap(self.tangent(atom) or rules.zeros_like(ArrayType(self[atom].type.shape, VERTEX)))

    def _is_steady(self, atom: Atom) -> bool:
        return isinstance(atom, Const) or not (self.moving is None or atom in self.moving or atom in self.derivatives)

    def node(self, node: Node) -> Sequence[Atom]:
        if node in self.kept:
            node.primitive.check.emit(*self.inputs(node))
        if isinstance(node.primitive, Control) and any(atom in self.activity for atom in steering_values(node)):
            plain = Cloner()
            plain.atoms = self.atoms
            results = plain.node(node)
            for result, vertices in zip(node.results, _spread(self._dense(node), results)):
                self._record(result, vertices)
            return results
        return super().node(node)

    def derive(self, node: Node) -> Derivatives:
        results = list(node.primitive.emit(*self.inputs(node)))
        if not any(atom in self.derivatives for atom in node.inputs):
            return results, []
        if (found := self._by_rule(node, results)) is None and node.primitive.own_rule("expand"):
            expansion = prune(Flattening().region(rules.expansion(node.primitive, self.inputs(node))))
            return results, self._through(node, expansion, results)
        if found is not None and node.primitive.is_stack_operation:
            return results, [None if vertices is None else vertices.atom for vertices in found]
        return results, _spread(self._dense(node) if found is None else found, results)

    def _through(self, node: Node, expansion: Region, results: Sequence[Atom]) -> list[Atom | None]:
        pairs = list(zip(expansion.params, node.inputs))
        seeds = {param: vertices for param, atom in pairs if (vertices := self.tangent(atom))}
        unsteady = [*expansion.free, *(param for param, atom in pairs if not self._is_steady(atom))]
        inner = _Numbering(expansion, seeds, unsteady)
        inner.derivatives.update(seeds.items())
        inner.inline(expansion, self.inputs(node))
        return [conform(inner.vertices(atom), y.type) for atom, y in zip(expansion.results, results)]

    def _dense(self, node: Node) -> Tangents:
        """Every element of a result depends on every element that the node reads."""
        parts = [self.vertices(var) for var in dict.fromkeys(node.reads()) if var in self.derivatives]
        return [_union_of([_union_along(part, range(part.ndim)) for part in parts])] * len(node.results)

    def _by_rule(self, node: Node, results: Sequence[Atom]) -> Tangents | None:
        """The vertices of the results, but for broadcasting. None if there is no rule."""
        primitive, operands = node.primitive, list(map(wrap, self.inputs(node)))
        if not rules.is_ours(primitive, "compute") or not rules.is_ours(primitive, "expand"):
            return None
        if primitive.index_kind or (primitive.only_moves and not isinstance(primitive, Where)):
            return self._moved(node, operands)
        given = [self.vertices(atom) if atom in self.derivatives else None for atom in node.inputs]
        x = self.vertices(node.inputs[0])
        match primitive:
            case Where() if self._is_steady(node.inputs[0]):
                return [where(operands[0], *map(self.vertices, node.inputs[1:]))]
            case Scale():
                for factor, other in zip(node.inputs, reversed(node.inputs)):
                    if self._is_steady(factor) and (isinstance(factor, Const) or factor.type.ndim > 1):
                        return [where(not_equal(wrap(self[factor]), 0), self.vertices(other), 0)]
                return [_union_of(given)]
            case Elementwise():
                return [_union_of(given)]
            case shapes.Identity() | _PassedCheck():
                return [x]
            case Reduction():
                return [_union_along(x, primitive.axes)]
            case Fourier():
                return [_keeping_axes(x, [primitive.axis])]
            case MatMul():
                (a, b), (da, db) = operands, given
                steady = [isinstance(primitive, ScaleMatMul) and self._is_steady(atom) for atom in node.inputs]
                left = None if da is None else _product(da, b if steady[1] else None)
                right = (
                    None if db is None else transposed(_product(transposed(db), transposed(a) if steady[0] else None))
                )
                return [_union_of([left, right])]
            case MatrixFunction():
                stack = operands[0].shape[:-2]
                each = _union_of([None if v is None else _union_along(v, range(len(stack), v.ndim)) for v in given])
                assert each is not None
                return [reshape(each, (*stack, *[1] * (y.type.ndim - len(stack)))) for y in results]
        return None

    def _moved(self, node: Node, operands: list[Staged]) -> Tangents | None:
        primitive = node.primitive
        if any(atom in self.derivatives and not is_inexact(atom.type.dtype) for atom in node.inputs):
            return None
        for n, atom in enumerate(node.inputs):
            if is_inexact(atom.type.dtype):
                is_stack = primitive.is_stack_operation and n == 0 and atom in self.derivatives
                operands[n] = wrap(self.derivatives[atom]) if is_stack else self.vertices(atom)
        if not primitive.adds_in_place:
            return primitive.as_tuple(primitive(*operands))  # type: ignore[no-any-return]
        x, values, *places = operands
        if node.inputs[1] not in self.derivatives:
            return [x]
        if isinstance(primitive, indexing.Accumulate):
            return [_added(x, values, primitive.steps, places)]
        return [_scattered(x, values, places)]


def _spread(found: Tangents, results: Sequence[Atom]) -> list[Atom | None]:
    return [None if vertices is None else broadcast(vertices, y.type.shape).atom for vertices, y in zip(found, results)]


def _union_of(parts: Tangents) -> Tangent:
    def union(left: Staged, right: Staged) -> Staged:
        shape = common_shape(left.type.shape, right.type.shape)
        return left if left.atom is right.atom else _Union()(broadcast(left, shape), broadcast(right, shape))

    present = [part for part in parts if part is not None]
    return functools.reduce(union, present) if present else None


def _union_along(x: Staged, axes: Sequence[int]) -> Staged:
    """A chain of unions, of which the last has the highest number."""
    if not axes:
        return x
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    count = element_count([x.shape[axis] for axis in axes])
    rows = reshape(permute(x, [*kept, *axes]), (*(x.shape[axis] for axis in kept), count))
    links = Cast(VERTEX)(where(equal(Iota()(count), 0), 0, PREVIOUS))
    return maximum(Max((len(kept),))(_Union()(rows, broadcast(links, rows.shape))), 0)


def _keeping_axes(x: Staged, axes: Sequence[int]) -> Staged:
    return reshape(_union_along(x, axes), [1 if axis in axes else size for axis, size in enumerate(x.shape)])


def _product(a: Staged, b: Staged | None) -> Staged:
    """The vertices of a matrix product, from those of its left factor, and the right one if its zeros count."""
    if b is None:
        return _keeping_axes(a, [a.ndim - 1])
    mask = not_equal(b, 0)
    shape = (*common_shape(a.type.shape[:-2], mask.type.shape[:-2]), a.shape[-2], mask.shape[-1])

    def by_terms() -> list[Staged]:
        rows = reshape(a, (*a.shape[:-1], 1, a.shape[-1]))
        columns = reshape(transposed(mask), (*mask.shape[:-2], 1, mask.shape[-1], mask.shape[-2]))
        return [reshape(_union_along(where(columns, rows, 0), [a.ndim]), shape)]

    is_affordable = element_count([*shape, a.shape[-1]]) <= maximum(element_count(mask.shape), _MOST_TERMS)
    return cond(~everywhere(mask) & is_affordable, by_terms, lambda: [broadcast(_product(a, None), shape)])[0]


def _added(x: Staged, values: Staged, steps: tuple[int, ...], window: Sequence[Any]) -> Staged:
    old = indexing.Read(steps)(x, *window)
    return indexing.Write(steps)(x, _Union()(old, broadcast(values, old.shape)), *window)


def _scattered(x: Staged, values: Staged, indices: Sequence[Staged]) -> Staged:
    """One place at a time, since places may repeat."""
    shape, rest = common_shape(*(index.type.shape for index in indices)), x.shape[len(indices) :]
    count, steps = element_count(shape), (indexing.POINT,) * len(indices) + (1,) * len(rest)
    flat = [reshape(broadcast(index, shape), [count]) for index in indices]
    items = reshape(broadcast(values, (*shape, *rest)), (count, *rest))

    def add_item(k: Staged, total: Staged) -> list[Staged]:
        window = shapes.size_atoms([*(indexing.read_item(index, k) for index in flat), *[0] * len(rest), *rest])
        return [_added(total, indexing.read_item(items, k), steps, window)]

    return for_loop(count, add_item, [x], [x.type])[0]


class _Recording(Carrying):
    """Pushes each union on the stacks, and makes the checks that are left."""

    def __init__(self, seeds: Atom) -> None:
        super().__init__()
        self.state.update(dict.fromkeys(_SIDES, seeds))

    def extras(self, node: Node) -> Extras:
        has_unions = any(isinstance(inner.primitive, _Union) for body in node.bodies for inner in body.all_nodes())
        return dict.fromkeys(_SIDES, ArrayType((None,), VERTEX)) if has_unions else {}

    def node(self, node: Node) -> Sequence[Atom]:
        if isinstance(node.primitive, _PassedCheck):
            return node.primitive.check.emit(*self.inputs(node))
        if not isinstance(node.primitive, _Union):
            return super().node(node)
        first, shape = wrap(self.state["left"]).shape[0], self[node.inputs[0]].type.shape
        for side, vertices in zip(_SIDES, self.inputs(node)):
            (self.state[side],) = Push().emit(self.state[side], vertices)
        offsets = reshape(Iota()(element_count(shape)), shape) if shape else 0
        return [atom_of(Cast(VERTEX)(add(offsets, first)))]
