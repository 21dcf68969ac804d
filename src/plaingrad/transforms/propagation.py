"""What forward and Taylor mode share: carrying a derivative beside each active value, and staging forward rules."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Generic, TypeVar

from plaingrad.ir import ArrayType, Atom, Builder, Function, Node, Region, Var, at, cursor, is_inexact
from plaingrad.primitives import control
from plaingrad.primitives.cloning import Cloner
from plaingrad.staging.primitive import Primitive
from plaingrad.staging.staged import Staged, atom_of, wrap
from plaingrad.transforms import rules
from plaingrad.transforms.activity import Activity
from plaingrad.transforms.reverse.linear import transpose_rule

D = TypeVar("D")
Derivatives = tuple[list[Atom], list[Atom | None]]


class Propagation(Cloner, ABC, Generic[D]):
    """Clones a region with a derivative for each active value. One that is zero is absent, or None.

    A derivative crosses the boundary of a region *packed* into one array. How it is packed may depend on the
    `slot`, which is the type that the original graph has for the value there. A `map` has one `outer` axis.
    """

    def __init__(self, activity: Activity) -> None:
        super().__init__()
        self.activity = activity
        self.derivatives: dict[Atom, D] = {}
        self._functions: dict[Function, Function] = {}

    @abstractmethod
    def derive(self, node: Node) -> tuple[Sequence[Atom], Sequence[D | None]]:
        """Emit a node that is not control flow, and return its results and their derivatives."""

    @abstractmethod
    def packed_type(self, primal: ArrayType, slot: ArrayType) -> ArrayType: ...

    @abstractmethod
    def pack(self, derivative: D | None, primal: ArrayType, slot: ArrayType, outer: int = 0) -> Atom: ...

    @abstractmethod
    def unpack(self, packed: Atom, slot: ArrayType, outer: int = 0) -> D: ...

    def node(self, node: Node) -> Sequence[Atom]:
        if not self.activity.reaches(node):
            return super().node(node)
        match node.primitive:
            case control.Map():
                return self._map(node)
            case control.CustomRule():
                rules.require_explicit_inputs(node, self.activity)
            case control.Control():
                emitted, carriers = self._control(node)
                for (position, slot), packed in zip(carriers.items(), emitted[len(node.results) :], strict=True):
                    self._record(node.results[position], self.unpack(packed, slot))
                return self.restate(node, emitted[: len(node.results)])
        results, derivatives = self.derive(node)
        for result, derivative in zip(node.results, derivatives):
            self._record(result, derivative)
        return results

    def _record(self, var: Var, derivative: D | None) -> None:
        if derivative is not None and var in self.activity:
            self.derivatives[var] = derivative

    def _slots(self, receivers: Iterable[Atom]) -> dict[int, ArrayType]:
        """The positions and types of the receivers that are active."""
        return {position: atom.type for position, atom in enumerate(receivers) if atom in self.activity}

    def _packed(self, atoms: Sequence[Atom], slots: dict[int, ArrayType], outer: int = 0) -> list[Atom]:
        return [self.pack(self.derivatives.get(atoms[i]), self[atoms[i]].type, slots[i], outer) for i in slots]

    def _control(self, node: Node) -> tuple[Sequence[Atom], dict[int, ArrayType]]:
        """Emit the node with derivatives after its inputs and after its results, and tell whose the latter are."""
        inputs = self.inputs(node)
        match node.primitive:
            case control.Loop():
                slots = self._slots(control.carried_params(node))
                regions = [self._body(node.regions[0], control.carried_results(node), slots, Builder.nested())]
                inputs += self._packed(control.passed_inputs(node), slots)
            case control.Call(function):
                derived, slots = self._function(function)
                inputs += self._packed(node.inputs, self._slots(function.body.params))
                return control.Call(derived).emit(*inputs), slots
            case _:
                slots = self._slots(node.results)
                regions = [self._body(region, region.results, slots, Builder.nested()) for region in node.regions]
                inputs += self._packed(node.inputs, self._slots(node.regions[0].params))
        return node.primitive.emit(*inputs, regions=tuple(regions)), slots

    def _enter(self, region: Region, builder: Builder) -> list[Atom]:
        """Emit the region's nodes, with parameters for its own and then for their derivatives."""
        primals = self.new_params(region, builder)
        for param in self.activity.among(region.params):
            packed = builder.param(self.packed_type(self.type_of(param), param.type))
            self.derivatives[param] = self.unpack(packed, param.type)
        return self.inline(region, primals)

    def _body(self, region: Region, results: Sequence[Atom], slots: dict[int, ArrayType], builder: Builder) -> Region:
        with builder:
            return builder.finish([*self._enter(region, builder), *self._packed(results, slots)])

    def _function(self, function: Function) -> tuple[Function, dict[int, ArrayType]]:
        body = function.body
        slots = {position: function.result_types[position] for position in self._slots(body.results)}
        if function not in self._functions:
            types = (*function.result_types, *(self.packed_type(slot, slot) for slot in slots.values()))
            derived = self._functions[function] = Function(f"{function.name}_jvp", types)
            derived.body = self._body(body, body.results, slots, Builder())
        return self._functions[function], slots

    def _map(self, node: Node) -> Sequence[Atom]:
        (body,) = node.regions
        count = len(node.results)
        stacked = count - node.primitive.summed
        slots = {position: body.results[position].type for position in self._slots(node.results)}
        # The summed results stay last, and their derivatives with them.
        owners = [*range(count), *slots]
        order = sorted(range(len(owners)), key=lambda i: owners[i] >= stacked)
        with Builder.nested() as builder:
            results = self._enter(body, builder)
            # No size of a result may depend on the item, as one that a derivative binds would seem to.
            types = [self.packed_type(results[position].type, slot) for position, slot in slots.items()]
            results += map(control.conform, self._packed(body.results, slots), types)
            region = builder.finish(results[i] for i in order)
        inputs = [*self.inputs(node), *self._packed(control.passed_inputs(node), self._slots(body.params), 1)]
        mapping = control.Map(sum(owner >= stacked for owner in owners))
        emitted = dict(zip(order, mapping.emit(*inputs, regions=(region,))))
        for i, (position, slot) in enumerate(slots.items(), count):
            self._record(node.results[position], self.unpack(emitted[i], slot, int(position < stacked)))
        return self.restate(node, [emitted[i] for i in range(count)])


class ArrayPropagation(Propagation[Atom]):
    """Carries one array beside each active value, of the same shape."""

    def tangent(self, atom: Atom) -> Atom | None:
        """The tangent in the sizes of its primal, or None for zero."""
        return control.conform(self.derivatives[atom], self[atom].type) if atom in self.derivatives else None

    def packed_type(self, primal: ArrayType, slot: ArrayType) -> ArrayType:
        return primal

    def pack(self, derivative: Atom | None, primal: ArrayType, slot: ArrayType, outer: int = 0) -> Atom:
        return derivative or rules.zeros_like(self.packed_type(primal, slot))

    def unpack(self, packed: Atom, slot: ArrayType, outer: int = 0) -> Atom:
        return packed


def apply_jvp(
    primitive: Primitive, inputs: Sequence[Atom], results: Sequence[Atom], tangents: rules.Tangents
) -> list[Atom | None]:
    """Emit the tangents of the results by the primitive's `jvp` rule."""
    primals, out = list(map(wrap, inputs)), primitive.from_tuple(list(map(wrap, results)))
    types = [atom.type for atom in results]

    def user_rule(given: list[Staged]) -> list[Atom]:
        returned = primitive.as_tuple(primitive.run_rule("jvp", tuple(primals), out, tuple(given)))
        return rules.all_checked(returned, types, f"the jvp rule of {primitive.name!r}")

    with at(cursor.location.derived()):
        if not rules.is_ours(primitive, "jvp"):
            return [*rules.run_rule(user_rule, [atom.type for atom in inputs], tangents)]
        returned = primitive.as_tuple(primitive.run_rule("jvp", primals, out, [t and wrap(t) for t in tangents]))
        if primitive.is_stack_operation:
            return list(map(atom_of, returned))
        return [None if t is None else rules.fit(t, like) for t, like in zip(returned, types)]


def apply_custom(wrapper: control.CustomRule, inputs: Sequence[Atom], tangents: rules.Tangents) -> Derivatives:
    """Emit the results of a function with a custom rule, and their tangents, both by that rule."""
    primals, input_types = list(map(wrap, inputs)), [atom.type for atom in inputs]
    if isinstance(wrapper, control.CustomJvpCall):
        both = rules.run_rule(lambda given: [*chain(*wrapper.derivative(primals, given))], input_types, tangents)
        return both[: len(both) // 2], [*both[len(both) // 2 :]]
    assert isinstance(wrapper, control.CustomVjpCall)
    # The backward rule is linear in the cotangents, and its transpose is the forward derivative.
    returned, residuals, backward = wrapper.forward(primals)
    results = list(map(atom_of, returned))
    with at(cursor.location.derived()):
        return results, transpose_rule(
            lambda cotangents: rules.all_checked(backward(residuals, cotangents), input_types, "the backward rule"),
            [atom.type for atom in results],
            [is_inexact(atom.type.dtype) for atom in results],
            tangents,
            "the backward rule of a custom_vjp function, which forward mode transposes,",
        )
