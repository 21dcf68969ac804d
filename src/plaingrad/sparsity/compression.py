"""Compressed evaluation and direct recovery of a sparse Jacobian.

plan = find_plan(...)
derivatives = map(colour) { yield linear(x, plan.colours == colour) }
data = gather(derivatives, plan.sources)
"""

from __future__ import annotations

from collections.abc import Sequence

from plaingrad.ir import FLOAT, INDEX, Atom, Builder, Effect, Node, Region, Size, is_inexact, size_atom
from plaingrad.passes import simplify
from plaingrad.primitives.cloning import Cloner, closed, inline
from plaingrad.primitives.control import COUNTER, Map, cond, for_loop, has_loops, trace
from plaingrad.primitives.elementwise import Cast, equal
from plaingrad.primitives.indexing import Gather, ScatterAdd, Write, read_item, read_span
from plaingrad.primitives.python import Raise
from plaingrad.primitives.shapes import Iota, element_count, empty, reshape, to_axis
from plaingrad.primitives.ufuncs import maximum
from plaingrad.sparsity.dependences import VERTEX, Flattening, dependence_program, reads_points
from plaingrad.sparsity.plans import FindPlan, Layout, Plan, Planner, SplitPlanner
from plaingrad.sparsity.splitting import split
from plaingrad.staging.errors import DifferentiationError
from plaingrad.staging.staged import Staged, atom_of
from plaingrad.staging.traits import Cost
from plaingrad.transforms.batching import batch
from plaingrad.transforms.slicing import DependenceGraph

_WIDTH = 8  # The colours in a batch, if they can share loops or matrices. Array code fills its vectors with one.
_SHARED = (Cost.PRODUCT, Cost.FACTORISATION, Cost.FOURIER)


def compressed_jacobian(
    linear: Region, points: Sequence[Atom], length: Size, *, is_transposed: bool, is_symmetric: bool, is_final: bool
) -> tuple[Staged, Staged, Staged]:
    """The data, indices and index pointers of a CSR array, whose columns, or else rows, `linear` gives.

    That is a function of the points and a seed, with no effect but to raise, and its result has `length` elements.
    Unless it `is_final`, an outer transform may differentiate or batch the outer values that it reads.
    """
    linear = simplify(linear)
    steady, linear = split(linear) if is_final and not is_symmetric else (None, linear)
    return _compressed(linear, points, length, _layout(linear, is_transposed, is_symmetric), is_final, steady)


def _layout(linear: Region, is_transposed: bool, is_symmetric: bool) -> Layout:
    is_shared = has_loops(linear) or any(node.primitive.cost_class in _SHARED for node in linear.nodes)
    return Layout(_WIDTH if is_shared else 1, is_transposed, is_symmetric)


def _compressed(
    linear: Region, points: Sequence[Atom], length: Size, layout: Layout, is_final: bool, steady: Region | None = None
) -> tuple[Staged, Staged, Staged]:
    seed, dtype = linear.params[-1].type, linear.results[0].type.dtype
    planner, operands = _planner(dependence_program(linear, trusts_zeros=is_final), points, layout)
    finding = FindPlan(FLOAT, planner)
    if steady is not None:
        with Builder() as builder:
            own = _layout(steady, layout.is_transposed, False)
            program = builder.finish(map(atom_of, _compressed(steady, [], length, own, is_final)))
        operands += program.free
        finding = FindPlan(dtype, SplitPlanner(planner, closed(program, program.free), loops=has_loops(steady)))
    plan = Plan(*finding(size_atom(seed.shape[0]), *operands))
    colours = reshape(plan.colours, seed.shape)

    def of_colour(colour: Staged) -> list[Staged]:
        direction = Cast(seed.dtype)(equal(colours, Cast(VERTEX)(colour)))
        return [reshape(inline(linear, [*points, direction.atom])[0], [length])]

    def of_batch(number: Staged) -> list[Staged]:
        if layout.width == 1:
            return of_colour(number)
        numbers = Iota()(layout.width) + number * layout.width
        (result,), (axis,) = batch(trace(of_colour, [COUNTER]), [numbers.atom], [0], layout.width)
        return [reshape(to_axis(result, axis, 1, layout.width), [length, layout.width])]

    def of_round(n: Staged, data: Staged) -> list[Staged]:
        first, start = read_item(plan.batches, n), read_item(plan.entries, n)
        count, size = maximum(read_item(plan.batches, n + 1) - first, 1), read_item(plan.entries, n + 1) - start
        (found,) = Map().emit(count.atom, (Iota()(count) + first).atom, regions=(trace(of_batch, [COUNTER]),))
        sources = Cast(INDEX)(read_span(plan.sources, start, size))
        values = Gather()(reshape(found, [element_count(found.type.shape)]), sources)
        return [Write((1,))(data, values, start, size)]

    initial = empty(plan.sources.shape, dtype)
    (data,) = for_loop(maximum(plan.batches.shape[0] - 1, 1), of_round, [initial], [initial.type])
    (data,) = cond(plan.order.shape[0] > 0, lambda: [reshape(Gather()(data, plan.order), data.shape)], lambda: [data])
    if steady is not None:
        data = ScatterAdd()(plan.steady, data, Cast(INDEX)(reshape(plan.targets, data.shape)))
    return data, plan.indices, plan.indptr


def _planner(program: Region, points: Sequence[Atom], layout: Layout) -> tuple[Planner, list[Atom]]:
    """With its operands. What comes from outer floats alone is emitted here, so that the guard sees masks instead."""
    moves = reads_points(program)
    varying = {*program.params}
    floats = {var for var in program.free if is_inexact(var.type.dtype)}
    invariant: list[Node] = []
    kept: list[Node] = []
    for node in program.nodes:
        defined = [var for result in node.results for var in result.with_bound_sizes]
        if node.effect is Effect.ORDERED or not varying.isdisjoint(node.reads()):
            varying.update(defined)
        else:
            invariant.append(node)
            if not floats.isdisjoint(node.reads()):
                floats.update(var for var in defined if is_inexact(var.type.dtype))
                continue
        kept.append(node)
    outside = Cloner()
    outside.inline(Region((), tuple(invariant), ()))
    inside = simplify(Region(program.params if moves else program.params[-2:], tuple(kept), program.results))
    planner = Planner(closed(inside, inside.free), len(points) * moves, layout)
    return planner, [*(outside[var] for var in inside.free), *(points if moves else ())]


def require_replayable(region: Region, seeds: int) -> None:
    """Effects run once, and a log stands in for them. That cannot serve one that the last `seeds` reach."""
    flat = Flattening().region(region)
    seeded = DependenceGraph(flat.all_nodes()).forward_slice(flat.params[len(flat.params) - seeds :])
    for node in flat.all_nodes():
        if node.primitive.effect is Effect.ORDERED and not isinstance(node.primitive, Raise) and node in seeded:
            problem = "sparse=True cannot find the pattern of a derivative rule that runs in Python"
            raise DifferentiationError(node.location.describe(problem, "Make the rule compile, or use sparse=False."))
