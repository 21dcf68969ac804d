"""Loop-invariant code motion: move what is the same on every iteration out of a loop's body.

before:  for i in range(n): y[i] = x[i] * exp(a)
after:   t = exp(a);  for i in range(n): y[i] = x[i] * t
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from plaingrad.ir import ArrayType, Atom, Const, Effect, FrameState, Node, Region, Var, current_builder, size_atom
from plaingrad.passes.load_forwarding import axes_of
from plaingrad.passes.range_analysis import Facts
from plaingrad.passes.rewriting import is_small
from plaingrad.primitives.control import CustomVjpCall, If
from plaingrad.primitives.elementwise import Elementwise
from plaingrad.primitives.indexing import Read
from plaingrad.primitives.safepoints import Safepoint, head_of, moved_before
from plaingrad.primitives.shapes import Barrier, Reshape
from plaingrad.staging.primitive import Builtin


def hoist(body: Region, facts: Facts, *, is_entered: bool, arguments: Sequence[Atom] = ()) -> Region:
    """Emit the invariant nodes of a body that was just built, and return the rest of it.

    `facts` hold before the loop, and `is_entered` says that the loop makes at least one iteration. `arguments`
    are those of the first one, which frame states need.
    """
    varying = {var for param in body.params for var in param.with_bound_sizes}
    kept: list[Node] = []
    hoisted, is_first_effect = [], True
    for node in body.nodes:
        if isinstance(node.primitive, If):
            hoisted += _take_reads(node, varying, facts)
        is_invariant = varying.isdisjoint(node.reads())
        if node.effect is Effect.PURE:
            may_move = is_invariant and (is_entered or _is_harmless(node, facts))
        else:
            may_move = is_invariant and is_entered and is_first_effect and node.effect is Effect.CHECK
        if may_move and _is_worth_keeping(node) and not _has_reverse_rule(node):
            if not varying.isdisjoint(node.uses()):
                node.state = _on_first_iteration(node, Region(body.params, tuple(kept), ()), arguments)
                node.regions = tuple(map(_without_states, node.regions))
            current_builder().describe(node)
            hoisted.append(node)
        else:
            kept.append(node)
            varying.update(var for result in node.results for var in result.with_bound_sizes)
            is_first_effect = is_first_effect and node.effect is Effect.PURE
    current_builder().absorb(hoisted)
    return Region(body.params, tuple(kept), body.results) if hoisted else body


def _on_first_iteration(node: Node, before: Region, arguments: Sequence[Atom]) -> FrameState | None:
    """The frame state of a node that leaves the loop. If it fails, the writes that came `before` it are made then."""
    inside = {var for each in Region((), (node,), ()).walk() for region in each.regions for var in region.defined}
    own = [each.state for each in Region((), (node,), ()).walk() if node.effect]
    states = [*own, (head := head_of(before)) and head.state]
    state = next((state for state in states if state and inside.isdisjoint(state.operands)), None)
    return state and moved_before(state, before.nodes, before.params, arguments)


def _without_states(region: Region) -> Region:
    """A region that was just built, whose nodes it takes over."""
    for node in region.nodes:
        node.state, node.regions = None, tuple(map(_without_states, node.regions))
    nodes = tuple(node for node in region.nodes if not isinstance(node.primitive, Safepoint))
    return Region(region.params, nodes, region.results)


def _has_reverse_rule(node: Node) -> bool:
    """A backward rule need not be linear, so it must get each iteration's cotangent and not their sum."""
    return any(isinstance(inner.primitive, CustomVjpCall) for inner in Region((), (node,), ()).all_nodes())


def _take_reads(branch: Node, varying: set[Var], facts: Facts) -> list[Node]:
    """Remove from an `if` that was just built, and return, the small invariant reads that are safe anywhere."""
    taken: list[Node] = []
    regions = []
    for region in branch.regions:
        inside = varying | region.defined
        for node in region.nodes:
            if isinstance(node.primitive, If):
                taken += _take_reads(node, inside, facts)
            elif isinstance(node.primitive, Read) and is_small(node.results[0].type) and inside.isdisjoint(node.uses()):
                taken += [node] if _is_harmless(node, facts) else []
        regions.append(Region(region.params, tuple(node for node in region.nodes if node not in taken), region.results))
    if taken:
        branch.regions = tuple(regions)
    return taken


def is_in_bounds(read: Read, array: ArrayType, window: Sequence[Atom], facts: Facts) -> bool:
    for axis, length in zip(axes_of(read, window), array.shape):
        if not isinstance(axis.size, int):
            return False
        first, end = facts.form(axis.start), facts.form(size_atom(length))
        last = first + axis.step * (axis.size - 1)
        if not all(facts.holds(at) and facts.holds(end - at - 1) for at in (first, last)):
            return False
    return True


def _is_harmless(node: Node, facts: Facts) -> bool:
    """Whether it may run although the loop does not. A check on its sizes may have been dropped since the loop runs."""
    if node.primitive.overrides:
        return False
    if isinstance(node.primitive, Read):
        return is_in_bounds(node.primitive, node.inputs[0].type, node.inputs[1:], facts)
    if isinstance(node.primitive, Reshape):
        return node.inputs[0].type.size is not None and all(type(atom) is Const for atom in node.inputs[1:])
    return bool(node.primitive.is_speculatable)


def _likely_size(type: ArrayType) -> tuple[int, int]:
    """Orders types by how many elements they are likely to have."""
    static = [size for size in type.shape if isinstance(size, int)]
    return type.ndim - len(static), math.prod(static)


def _is_worth_keeping(node: Node) -> bool:
    """A large array that is cheap to make is better made where it is used, fused with its users or in their memory."""
    primitive = node.primitive
    if isinstance(primitive, Barrier | Safepoint) or primitive.is_stack_operation or not isinstance(primitive, Builtin):
        return False
    if all(is_small(result.type) for result in node.results):
        return True
    if isinstance(primitive, Elementwise):
        return _likely_size(node.results[0].type) <= max(_likely_size(atom.type) for atom in node.inputs)
    return not primitive.is_generated and primitive.updated_input is None
