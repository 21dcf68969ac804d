"""The VJP of one node that holds no regions: by its own rule, or by transposing the node or its JVP."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence

from plaingrad.ir import Atom, Node, Var, current_builder
from plaingrad.primitives.control import conform
from plaingrad.primitives.shapes import Linear
from plaingrad.staging.staged import Input, Staged, Tangents, atom_of, wrap
from plaingrad.transforms import rules
from plaingrad.transforms.reverse.cotangents import Term, Totals
from plaingrad.transforms.reverse.linear import transpose_jvp
from plaingrad.transforms.reverse.prepare import reverse_rule
from plaingrad.transforms.reverse.undo import is_writable_view

Cotangents = rules.Tangents
Sink = Callable[[Atom, Term], None]


def pull_back(node: Node, cotangents: Cotangents, totals: Totals) -> None:
    """Add the cotangents of the node's active inputs to their totals."""
    primitive = node.primitive
    active = [atom in totals.activity for atom in node.inputs]

    def sink(atom: Atom, term: Term) -> None:
        if atom in totals.activity:
            totals.add(atom, term)

    if is_writable_view(node) and cotangents[0] is not None:
        totals.add_to_base(node, cotangents[0])
    elif reverse_rule(node) == "vjp":
        _apply_vjp(node, active, _conformed(node, cotangents), sink)
    elif (found := _structured_vjp(node, active, cotangents)) is not None:
        _hand_out(node, found, sink)
    elif not primitive.overrides and type(primitive).jvp is Linear.jvp and primitive.own_rule("transpose"):
        _transpose(node, node.inputs[: primitive.linear_inputs], cotangents, sink)
    elif not (rules.is_ours(primitive, "jvp") and _transpose_in_line(node, active, cotangents, totals)):
        _hand_out(node, transpose_jvp(primitive, node.inputs, node.results, active, _conformed(node, cotangents)), sink)


def _structured_vjp(node: Node, active: Sequence[bool], cotangents: Cotangents) -> Tangents | None:
    primitive = node.primitive
    if not hasattr(primitive, "structured_vjp") or primitive.overrides or not all(active):
        return None
    (result,), (cotangent,) = node.results, _conformed(node, cotangents)
    return primitive.structured_vjp(list(map(wrap, node.inputs)), wrap(result), cotangent and wrap(cotangent))  # type: ignore[no-any-return]


def _conformed(node: Node, cotangents: Cotangents) -> Cotangents:
    if node.primitive.is_stack_operation:
        return cotangents
    return [cotangent and conform(cotangent, result.type) for cotangent, result in zip(cotangents, node.results)]


def _hand_out(node: Node, returned: Sequence[Input | Term | None], sink: Sink) -> None:
    for atom, term in zip(node.inputs, returned):
        if term is None or not isinstance(atom, Var) or atom.type.dtype.kind not in "fc":
            continue
        if callable(term) and not isinstance(term, Staged):
            sink(atom, term)
        else:
            sink(atom, atom_of(term) if node.primitive.is_stack_operation else rules.fit(term, atom.type))


def _apply_vjp(node: Node, active: Sequence[bool], cotangents: Cotangents, sink: Sink) -> None:
    primitive = node.primitive
    primals, out = tuple(map(wrap, node.inputs)), primitive.from_tuple(list(map(wrap, node.results)))
    if rules.is_ours(primitive, "vjp"):
        given = primitive.from_tuple([c and wrap(c) for c in cotangents])
        _hand_out(node, primitive.vjp(primals, out, given, *[active] * primitive.vjp_takes_activity), sink)
        return

    def user_rule(given: list[Staged]) -> list[Atom]:
        returned = primitive.run_rule("vjp", primals, out, primitive.from_tuple(given))
        found = returned if isinstance(returned, tuple | list) else [returned]
        return rules.all_checked(found, [atom.type for atom in node.inputs], f"the vjp rule of {primitive.name!r}")

    _hand_out(node, rules.run_rule(user_rule, [result.type for result in node.results], cotangents), sink)


def _transpose(node: Node, linear: Container[Atom], cotangents: Cotangents, sink: Sink) -> None:
    primitive = node.primitive
    operands = [rules.described(atom.type) if atom in linear else wrap(atom) for atom in node.inputs]
    given = primitive.from_tuple([cotangent and wrap(cotangent) for cotangent in _conformed(node, cotangents)])
    _hand_out(node, primitive.transpose(operands, given), sink)


def _transpose_in_line(node: Node, active: Sequence[bool], cotangents: Cotangents, totals: Totals) -> bool:
    """Stage our `jvp` rule on unknown tangents, and transpose it node by node. False if it is not that simple.

    The nodes that took the unknowns stay behind as dead code.
    """
    primitive, builder = node.primitive, current_builder()
    start = len(builder.nodes)
    unknowns = [Var(atom.type) if here else None for atom, here in zip(node.inputs, active)]
    primals, out = list(map(wrap, node.inputs)), primitive.from_tuple(list(map(wrap, node.results)))
    returned = primitive.as_tuple(primitive.jvp(primals, out, [unknown and wrap(unknown) for unknown in unknowns]))
    tangents = [None if t is None else rules.fit(t, result.type) for t, result in zip(returned, node.results)]

    # Each linear variable, and the variable whose total takes its cotangent.
    owners: dict[Atom, Atom] = {unknown: atom for unknown, atom in zip(unknowns, node.inputs) if unknown is not None}
    chain = []
    for step in builder.nodes[start:]:
        if any(var in owners for var in step.uses()):
            chain.append(step)
            owners.update((result, result) for result in step.results)
    if not all(step.primitive.own_rule("transpose") and rules.is_ours(step.primitive, "transpose") for step in chain):
        builder.truncate(start)
        return False

    def sink(atom: Atom, term: Term) -> None:
        if atom in owners:
            totals.add(owners[atom], term)

    for tangent, cotangent in zip(tangents, cotangents):
        if tangent is not None and cotangent is not None:
            sink(tangent, cotangent)
    for step in reversed(chain):
        if any(found := [totals.take(result) for result in step.results]):
            _transpose(step, owners, found, sink)
    return True
