"""Hoisting of undo logging: save before a loop all that it may overwrite, so that its body logs nothing.

before:  for i in range(n): save(a[k + i]);  a[k + i] = ...
after:   save(a[k : k + n]);  for i in range(n): a[k + i] = ...
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from plaingrad.backends.cpu.arrays import MemRef
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.lowering.control import State
from plaingrad.backends.cpu.region_frames import Held, RegionFrame, lowers
from plaingrad.backends.cpu.rollback import Watch
from plaingrad.backends.cpu.symbolic_sizes import Count, count_of, value_of
from plaingrad.backends.cpu.vectorize.access_analysis import AccessRange, Indices
from plaingrad.backends.cpu.vectorize.update_chains import UnfitError, UpdateChains
from plaingrad.ir import Node, Region, Var
from plaingrad.passes.affine import Affine
from plaingrad.primitives.control import carried_params, carried_results, has_loops
from plaingrad.primitives.indexing import WindowUpdate


@lowers(Watch)
def watch(frame: RegionFrame, node: Node) -> list[Held]:
    frame.program.rollback.watch(frame.context, frame.register(node.inputs[0]))
    return []


@contextmanager
def saved_in_advance(state: State, *, is_spread: bool) -> Iterator[None]:
    """Emit a `for` inside. Lanes and threads cannot log. Other code need not, if it writes only runs of elements."""
    frame, loop = state.frame, state.node
    params = carried_params(loop)
    updates = {var: _updates(loop, var) for var in params if var.type.shape and frame.needs_saving(var, repeats=True)}
    indices = Indices(loop) if updates else None
    if indices is None or not (is_spread or all(_write_runs(indices, nodes) for nodes in updates.values())):
        yield
        return
    arrays = dict(zip(params, state.load(frame.inner(Region((), (), ())))))
    for var, nodes in updates.items():
        if isinstance(array := arrays[var], MemRef):
            with frame.program.rollback.saving(frame.context, var) as save:
                for hull in [[None] * var.type.ndim] if nodes is None else map(indices.hull, nodes):
                    save(_part(frame, array, hull))
    frame.is_saved = True
    yield
    frame.is_saved = False


def _updates(loop: Node, param: Var) -> list[Node] | None:
    """The nodes that write to a carried array, if all write windows."""
    try:
        accesses = UpdateChains(loop.regions[0], {param: 0}, lambda *_: None)
    except UnfitError:
        return None
    nodes = [node for node in accesses.accesses[0] if not node.primitive.reads_by_index]
    following = carried_results(loop)[carried_params(loop).index(param)]
    return (
        nodes if accesses.last[0] is following and all(isinstance(n.primitive, WindowUpdate) for n in nodes) else None
    )


def _write_runs(indices: Indices, updates: Sequence[Node] | None) -> bool:
    """Whether the loop is innermost, and each update moves by at most one place on each iteration."""
    if updates is None or has_loops(indices.body) or any(None in indices.hull(node) for node in updates):
        return False
    return all(sum(abs(span.low.terms.get(indices.counter, 0)) for span in indices.spans(n)) <= 1 for n in updates)


def _part(frame: RegionFrame, array: MemRef, hull: Sequence[AccessRange | None]) -> MemRef:
    """An update that is never made may lie out of bounds, so the hull is clipped."""
    f = frame.f
    starts: list[Count] = [0] * len(hull)
    sizes = list(array.shape)
    for axis, span in enumerate(hull):
        if span and all(atom in frame.values for atom in (*span.low.terms, *span.high.terms)):
            size = value_of(f, sizes[axis])
            start, stop = (f.min(f.max(_value(frame, end), 0), size) for end in (span.low, span.high + 1))
            starts[axis], sizes[axis] = count_of(start), count_of(f.max(stop - start, 0))
    return array.window(f, [1] * len(hull), [*starts, *sizes])


def _value(frame: RegionFrame, form: Affine) -> Value:
    terms = (frame.register(atom) * factor for atom, factor in form.terms.items())
    return sum(terms, value_of(frame.f, form.constant))
