"""Forward mode: each active value gets a tangent, which is computed and carried beside it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import compress

from plaingrad.ir import ArrayType, Atom, Builder, Function, Node, Region, Var, at, is_inexact
from plaingrad.passes import simplify
from plaingrad.primitives.control import Call, Checkpoint, CustomJvp, CustomVjp, For, If, Map, While, conform
from plaingrad.primitives.replay import Replay
from plaingrad.primitives.staged import Value, atom_of, wrap
from plaingrad.transforms import rules
from plaingrad.transforms.activity import Activity, carried_params, carried_results
from plaingrad.transforms.reverse.linear import transpose_rule

Derivatives = tuple[list[Atom], list[Atom | None]]


def jvp(
    region: Region, primals: Sequence[Atom], tangents: Sequence[Atom | None], useful: Sequence[bool] | None = None
) -> Derivatives:
    """Emit the region's results, and the tangents of those that are `useful`. None is zero.

    The region's free variables are constants.
    """
    region = simplify(region)
    seeds = [param for param, tangent in zip(region.params, tangents, strict=True) if tangent is not None]
    forward = _Forward(Activity(region, seeds, region.results if useful is None else compress(region.results, useful)))
    forward.tangents.update((param, t) for param, t in zip(region.params, tangents) if t is not None)
    results = forward.inline(region, primals)
    return results, [forward.tangent(atom) for atom in region.results]


class _Forward(Replay):
    def __init__(self, activity: Activity) -> None:
        super().__init__()
        self.activity = activity
        self.tangents: dict[Atom, Atom] = {}
        self.functions: dict[Function, Function] = {}

    def tangent(self, atom: Atom) -> Atom | None:
        """The tangent in the sizes of its primal, or None for zero."""
        return conform(self.tangents[atom], self[atom].type) if atom in self.tangents else None

    def dense(self, atoms: Iterable[Atom], receivers: Iterable[Var]) -> list[Atom]:
        """The tangents, zeros too, of the atoms whose receivers are active."""
        chosen = [atom for atom, receiver in zip(atoms, receivers) if receiver in self.activity]
        return [self.tangents.get(atom) or rules.zeros_like(self[atom].type) for atom in chosen]

    def node(self, node: Node) -> Sequence[Atom]:
        if not self.activity.reaches(node):
            return super().node(node)
        inputs = [self[atom] for atom in node.inputs]
        match node.primitive:
            case Map():
                return self._map(node, inputs)
            case If() | For() | While() | Call() | Checkpoint():
                emitted = self._control(node, inputs)
                self.tangents.update(zip(self.activity.among(node.results), emitted[len(node.results) :], strict=True))
                return self.restate(node, emitted[: len(node.results)])
            case CustomJvp():
                results, tangents = self._custom_jvp(node, inputs)
            case CustomVjp():
                results, tangents = self._custom_vjp(node, inputs)
            case _:
                results, tangents = self._primitive(node, inputs)
        self.tangents.update((r, t) for r, t in zip(node.results, tangents) if t is not None and r in self.activity)
        return results

    def _control(self, node: Node, inputs: list[Atom]) -> Sequence[Atom]:
        """The node with tangents after its inputs and after its results."""
        match node.primitive:
            case If():
                regions = [self._body(branch, branch.results, node.results) for branch in node.regions]
                return If().emit(*inputs, regions=tuple(regions))
            case For() | While():
                params = carried_params(node)
                body = self._body(node.regions[0], carried_results(node), params)
                emitted = node.primitive.emit(*inputs, *self.dense(node.inputs[1:], params), regions=(body,))
                return self._without_unused(node, emitted, params)
            case Call(function):
                emitted = Call(self._function(function)).emit(*inputs, *self.dense(node.inputs, function.body.params))
                return self._without_unused(node, emitted, function.body.results)
        body = self._body(node.regions[0], node.regions[0].results, node.results)
        return Checkpoint().emit(*inputs, *self.dense(node.inputs, node.regions[0].params), regions=(body,))

    def _without_unused(self, node: Node, emitted: Sequence[Atom], sources: Sequence[Atom]) -> list[Atom]:
        """Drop the tangents that only later trips or other calls need."""
        wanted = [result in self.activity for result, source in zip(node.results, sources) if source in self.activity]
        return [*emitted[: len(node.results)], *compress(emitted[len(node.results) :], wanted)]

    def _body(
        self, region: Region, results: Sequence[Atom], receivers: Sequence[Var], builder: Builder | None = None
    ) -> Region:
        """The region with the tangents of its parameters, and those of the `results` that have active receivers."""
        with builder or Builder.nested() as builder:
            for param in region.params:
                self.bind([param], [builder.param(self.type_of(param))])
            primals = list(builder.params)
            self.tangents.update((p, builder.param(self.type_of(p))) for p in self.activity.among(region.params))
            return builder.finish([*self.inline(region, primals), *self.dense(results, receivers)])

    def _function(self, function: Function) -> Function:
        if function not in self.functions:
            body = function.body
            active = [(atom, t) for atom, t in zip(body.results, function.result_types) if atom in self.activity]
            derived = Function(f"{function.name}_jvp", (*function.result_types, *(t for _, t in active)))
            self.functions[function] = derived
            receivers = [atom for atom, _ in active if isinstance(atom, Var)]
            derived.body = self._body(body, receivers, receivers, Builder())
        return self.functions[function]

    def _map(self, node: Node, inputs: list[Atom]) -> Sequence[Atom]:
        (body,) = node.regions
        stacked = len(node.results) - node.primitive.summed
        with Builder.nested() as builder:
            items = [builder.param(self.type_of(param)) for param in body.params]
            self.tangents.update((p, builder.param(self.type_of(p))) for p in self.activity.among(body.params))
            results = self.inline(body, items)
            slots = [(slot, False) for slot in range(len(results))]
            slots += [(slot, True) for slot, result in enumerate(node.results) if result in self.activity]
            slots.sort(key=lambda pair: pair[0] >= stacked)
            region = builder.finish(
                self.tangent(body.results[slot]) or rules.zeros_like(results[slot].type) if derived else results[slot]
                for slot, derived in slots
            )
        mapping = Map(sum(slot >= stacked for slot, _ in slots))
        emitted = mapping.emit(*inputs, *self.dense(node.inputs[1:], body.params), regions=(region,))
        self.tangents.update((node.results[slot], atom) for (slot, derived), atom in zip(slots, emitted) if derived)
        return self.restate(node, [atom for (_, derived), atom in zip(slots, emitted) if not derived])

    def _primitive(self, node: Node, inputs: list[Atom]) -> Derivatives:
        primitive = node.primitive
        rule = rules.choose_rule(primitive, "jvp") or rules.choose_rule(primitive, "expand")
        if rule is None:
            raise rules.missing_rule(node)
        find = self.tangents.get if isinstance(primitive, rules.STACK_OPERATIONS) else self.tangent
        tangents = [find(atom) for atom in node.inputs]
        if rule == "expand":
            expanded, derived = jvp(rules.expansion(primitive, inputs), inputs, tangents)
            return [conform(atom, self.type_of(old)) for atom, old in zip(expanded, node.results)], derived
        results = list(primitive.emit(*inputs))
        if not any(tangents):
            return results, []
        primals, out = list(map(wrap, inputs)), primitive.from_tuple(list(map(wrap, results)))
        types = [atom.type for atom in results]
        if rules.is_ours(primitive, "jvp"):
            returned = primitive.as_tuple(primitive.jvp(primals, out, [t and wrap(t) for t in tangents]))
            if isinstance(primitive, rules.STACK_OPERATIONS):
                return results, list(map(atom_of, returned))
            return results, [None if t is None else rules.fit(t, like) for t, like in zip(returned, types)]

        def user_rule(given: list[Value]) -> list[Atom]:
            returned = primitive.as_tuple(primitive.run_rule("jvp", tuple(primals), out, tuple(given)))
            return rules.all_checked(returned, types, f"the jvp rule of {primitive.name!r}")

        return results, [*rules.run_rule(user_rule, [atom.type for atom in inputs], tangents)]

    def _custom_jvp(self, node: Node, inputs: list[Atom]) -> Derivatives:
        rules.require_explicit_inputs(node, self.activity)

        def user_rule(given: list[Value]) -> list[Value]:
            results, tangents = node.primitive.derivative(list(map(wrap, inputs)), given)
            return [*results, *tangents]

        both = rules.run_rule(user_rule, [atom.type for atom in inputs], list(map(self.tangent, node.inputs)))
        return list(self.restate(node, both[: len(node.results)])), [*both[len(node.results) :]]

    def _custom_vjp(self, node: Node, inputs: list[Atom]) -> Derivatives:
        """The backward rule is linear in the cotangents, and its transpose is the forward derivative."""
        rules.require_explicit_inputs(node, self.activity)
        returned, residuals, backward = node.primitive.forward(list(map(wrap, inputs)))
        results = list(self.restate(node, list(map(atom_of, returned))))
        types: list[ArrayType] = [atom.type for atom in results]
        with at(node.location):
            tangents = transpose_rule(
                lambda cotangents: rules.all_checked(
                    backward(residuals, cotangents), [atom.type for atom in inputs], "the backward rule"
                ),
                types,
                [is_inexact(like.dtype) for like in types],
                list(map(self.tangent, node.inputs)),
                "the backward rule of a custom_vjp function, which forward mode transposes,",
            )
        return results, tangents
