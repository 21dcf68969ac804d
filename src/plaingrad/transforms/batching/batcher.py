"""The batching transform: push a batch axis through a region, so that each mapped value is one array for all items.

before:  y = sum(x * w)            # x: float64[3]
after:   y = sum(x * w, axis=1)    # x: float64[n, 3]
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from plaingrad.ir import ArrayType, Atom, Builder, Function, Node, Region, Size, Var, at, size_atom, static_part
from plaingrad.passes import simplify
from plaingrad.primitives.cloning import Cloner
from plaingrad.primitives.control import COUNTER, Call, Control, CustomRule, Loop, Map, conform
from plaingrad.primitives.shapes import Axes, to_axis, with_entry, without_entry
from plaingrad.staging.primitive import Primitive
from plaingrad.staging.staged import Int, Staged, atom_of, size_of, staged_size, wrap
from plaingrad.transforms import rules
from plaingrad.transforms.batching.items import map_items, map_tiles, mapped_only, trace_items
from plaingrad.transforms.batching.mapped_values import has_vmap_rule
from plaingrad.transforms.batching.strategies import BatchPlan, plan_loop, plan_together

Batched = tuple[list[Atom], list[int | None]]


def batch(region: Region, arguments: Sequence[Atom], axes: Axes, size: Size) -> Batched:
    """Emit the region for `size` items, which lie along `axes` of the arguments, and tell the results' axes.

    An axis of None means that all items share the value, as they do the region's free variables. Whatever reads
    nothing else runs once, even if it is an effect.
    """
    region = simplify(region)
    return _follow(plan_together(region, mapped_only(region.params, axes)[0]), arguments, axes, size)


def batch_as_loop(region: Region, arguments: Sequence[Atom], axes: Axes, size: Size) -> Batched:
    """As `batch`, but with the effects that a loop over the items would have, in its order."""
    region = simplify(region)
    return _follow(plan_loop(region, mapped_only(region.params, axes)[0], size), arguments, axes, size)


def _follow(plan: BatchPlan, arguments: Sequence[Atom], axes: Axes, size: Size) -> Batched:
    region, batching = plan.dependence.region, _Batching(plan, size, {})
    batching.define(region.params, arguments, axes)
    batching.run(region)
    return [batching[atom] for atom in region.results], list(map(batching.axes.get, region.results))


def derive_vmap(primitive: Primitive) -> Callable[..., Any] | None:
    """The `vmap` rule of a primitive that has none of its own."""
    if isinstance(primitive, Control):
        return None

    def rule(args: Sequence[Staged], axes: Axes, size: Int) -> tuple[Staged, Any]:
        atoms = list(map(atom_of, args))
        body = trace_items(lambda items: primitive.emit(*map(atom_of, items)), atoms, axes)
        results, found = batch_as_loop(body, *mapped_only(atoms, axes), size_of(size))
        return primitive.from_tuple(list(map(wrap, results))), primitive.from_tuple(found)

    return rule


class _Batching(Cloner):
    """`axes` has the batch axis of each variable that has one. `Cloner` itself copies the nodes with nothing mapped."""

    def __init__(self, plan: BatchPlan, size: Size, functions: dict[Function, Function]) -> None:
        super().__init__()
        self.plan, self.dependence, self.size, self.functions = plan, plan.dependence, size, functions
        self.axes: dict[Atom, int] = {}

    def define(self, variables: Iterable[Var], atoms: Iterable[Atom], axes: Iterable[int | None]) -> None:
        for var, atom, axis in zip(variables, atoms, axes, strict=True):
            self.atoms[var] = atom = conform(atom, self._with_batch(self.type_of(var), axis))
            shape = atom.type.shape
            if axis is not None:
                self.axes[var], shape = axis, without_entry(shape, axis)
            self.atoms.update((size, size_atom(shape[position])) for position, size in var.bound_sizes)

    def _with_batch(self, item: ArrayType, axis: int | None) -> ArrayType:
        return item if axis is None else ArrayType(with_entry(item.shape, axis, self.size), item.dtype)

    def _along(self, atom: Atom, axis: int | None) -> Atom:
        """The new value of `atom`, with its batch at `axis`."""
        return self[atom] if axis is None else atom_of(to_axis(self[atom], self.axes.get(atom), axis, self.size))

    def run(self, region: Region) -> None:
        """Emit the nodes. Separate ones share a `map` for as long as only unmapped nodes come between them."""
        pending: list[Node] = []
        for position, node in enumerate(region.nodes):
            if node in self.dependence.separate:
                pending.append(node)
                continue
            is_mapped = self.dependence.touches(node)
            if pending and is_mapped:
                self._separately(pending, Region((), region.nodes[position:], region.results).free)
                pending = []
            with at(node.location):
                if node.state is not None and self.axes.keys().isdisjoint(node.state.operands):
                    self.in_state(node.state, self._together, node)
                else:
                    self._together(node)
        if pending:
            self._separately(pending, region.results)

    def _separately(self, nodes: Sequence[Node], needed: Iterable[Atom]) -> None:
        defined = Region((), tuple(nodes), ()).defined
        outputs = [var for var in dict.fromkeys(needed) if isinstance(var, Var) and var in defined]
        span = Region((), tuple(nodes), tuple(outputs))

        def on_items(items: list[Staged]) -> list[Atom]:
            replay = Cloner()
            replay.atoms.update(zip(span.free, map(atom_of, items)))
            return replay.inline(span)

        with at(nodes[0].location):
            body = trace_items(on_items, [self[var] for var in span.free], list(map(self.axes.get, span.free)))
            stacks = [self._along(var, 0) for var in span.free if var in self.axes]
            self.atoms.update(zip(outputs, self._map(body, stacks)))
        self.axes.update(dict.fromkeys(outputs, 0))

    def _map(self, body: Region, stacks: Sequence[Atom]) -> Sequence[Atom]:
        tile = self.plan.tile
        if tile == 1:
            return map_items(body, stacks, self.size)

        def on_tile(*parts: Staged) -> list[Staged]:
            results, axes = batch(body, list(map(atom_of, parts)), [0] * len(parts), tile)
            return [to_axis(result, axis, 0, tile) for result, axis in zip(results, axes)]

        return map_tiles(on_tile, stacks, self.size, tile)

    def _together(self, node: Node) -> None:
        primitive = node.primitive
        inputs, axes = self.inputs(node), list(map(self.axes.get, node.inputs))
        if not any(var in self.axes for var in node.uses()):
            self.bind(node.results, self.node(node))
        elif isinstance(primitive, CustomRule):
            self._custom(node, inputs, axes)
        elif isinstance(primitive, Control):
            self._control(node)
        elif has_vmap_rule(primitive):
            self._by_rule(node, inputs, axes)
        elif _is_only_its_expansion(primitive):
            body = trace_items(lambda items: primitive.as_tuple(primitive.run_rule("expand", *items)), inputs, axes)
            self.define(node.results, *batch(body, *mapped_only(inputs, axes), self.size))
        else:
            self._separately([node], node.results)

    def _by_rule(self, node: Node, inputs: Sequence[Atom], axes: Axes) -> None:
        primitive = node.primitive
        returned = primitive.run_rule("vmap", tuple(map(wrap, inputs)), tuple(axes), staged_size(self.size))
        if not rules.is_ours(primitive, "vmap"):
            self.define(node.results, *self._checked(node, returned))
        elif returned is NotImplemented:
            self._separately([node], node.results)
        else:
            results, found = map(primitive.as_tuple, returned)
            self.define(node.results, map(atom_of, results), found)

    def _checked(self, node: Node, returned: Any) -> Batched:
        """What a user's rule returned. One axis may serve all the results."""
        primitive, rule = node.primitive, f"the vmap rule of {node.primitive.name!r}"
        if not isinstance(returned, tuple | list) or len(returned) != 2:
            raise TypeError(node.location.describe(f"{rule} must return a pair: the result and its mapped axis"))
        values = primitive.as_tuple(returned[0])
        given = returned[1] if isinstance(returned[1], tuple | list) else [returned[1]] * len(values)
        if not len(values) == len(given) == len(node.results):
            raise TypeError(node.location.describe(f"{rule} must return {len(node.results)} results, and their axes"))
        results, axes = [], []
        for var, value, axis in zip(node.results, values, given):
            if axis is not None and not -var.type.ndim - 1 <= int(axis) <= var.type.ndim:
                raise ValueError(node.location.describe(f"{rule} returned the axis {int(axis)}, which is out of range"))
            axes.append(None if axis is None else int(axis) % (var.type.ndim + 1))
            expected, own = self._with_batch(self.type_of(var), axes[-1]), atom_of(value).type.shape
            sizes = [mine if size is None else size for size, mine in zip(expected.shape, [*own, *[0] * expected.ndim])]
            results.append(rules.checked(value, ArrayType(sizes, expected.dtype), rule))
        return results, axes

    def _resting_axes(self, receivers: Iterable[Atom]) -> list[int | None]:
        """Where mapped values have their batch as they cross into or out of a region.

        It is last, as a stack needs. So no array is transposed between loops, and the items of an element are a vector.
        """
        return [atom.type.ndim if atom in self.dependence.mapped else None for atom in receivers]

    def _body(self, region: Region, builder: Builder, taken: Axes, returned: Axes) -> Region:
        with builder:
            for param, axis in zip(region.params, taken, strict=True):
                self.define([param], [builder.param(self._with_batch(self.type_of(param), axis))], [axis])
            self.run(region)
            return builder.finish(map(self._along, region.results, returned))

    def _control(self, node: Node) -> None:
        """Emit control flow that takes one path for all items."""
        primitive, inputs, body = node.primitive, [], node.bodies[0]
        # The axes of the node's last inputs, its regions' parameters, their results, and its results.
        passed = taken = self._resting_axes(body.params)
        returned = given = self._resting_axes(node.results)
        match primitive:
            case Loop():
                passed = given = taken[primitive.steering_params :]
                returned = [*[None] * primitive.steering_results, *given]
            case Map(summed=summed):
                passed = [axis if axis is None else axis + 1 for axis in taken]
                stacked = len(given) - summed
                returned = [*(axis if axis is None else axis - 1 for axis in given[:stacked]), *given[stacked:]]
            case Call(function):
                given = self._resting_axes(body.results)
                primitive = Call(self._function(function, taken, given))
                inputs = [self.size] if isinstance(self.size, Var) else []
        regions = tuple(self._body(region, Builder.nested(), taken, returned) for region in node.regions)
        arguments = map(self._along, node.inputs, [*[None] * (len(node.inputs) - len(passed)), *passed])
        self.define(node.results, primitive.emit(*inputs, *arguments, regions=regions), given)

    def _function(self, function: Function, taken: Axes, returned: Axes) -> Function:
        """The batched function. It takes the number of items first, if that is a runtime value."""
        if function not in self.functions:
            types = map(self._with_batch, function.result_types, returned)
            batched = self.functions[function] = Function(f"{function.name}_vmap", tuple(map(static_part, types)))
            builder = Builder()
            size = builder.param(COUNTER) if isinstance(self.size, Var) else self.size
            inner = _Batching(self.plan, size, self.functions)
            batched.body = inner._body(function.body, builder, taken, returned)
        return self.functions[function]

    def _custom(self, node: Node, inputs: Sequence[Atom], axes: Axes) -> None:
        from plaingrad.transforms.batching.custom_rules import batch_wrapper

        if all(axis is None for axis in axes):
            self._separately([node], node.results)
            return
        given = [0] * len(node.results)
        body = self._body(node.regions[0], Builder.nested(), axes, given)
        self.define(node.results, batch_wrapper(node.primitive, tuple(axes)).emit(*inputs, regions=(body,)), given)


def _is_only_its_expansion(primitive: Primitive) -> bool:
    """Whether `expand` may stand for it, with no kernel and no derivative lost."""
    others = map(primitive.own_rule, ("compute", "jvp", "vjp", "transpose", "taylor"))
    return primitive.own_rule("expand") is not None and not any(others)
