"""`vmap`: a function of one item, applied to a batch of them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from plaingrad.api.argument_checks import refuse_sparse_jacobians
from plaingrad.api.axes import AxisTree, axes_of_arguments, axes_of_leaves, by_key, read_axes, write_axes
from plaingrad.api.transformed import Transformed, is_staging
from plaingrad.frontend.capture.captures import adopt
from plaingrad.frontend.capture.slices import Mapped
from plaingrad.frontend.control import branches
from plaingrad.frontend.control.backtracking import attempt
from plaingrad.frontend.interpreter import calls
from plaingrad.frontend.operations import interop
from plaingrad.frontend.reify import Reified, like, reify
from plaingrad.frontend.state.session import resolve, session
from plaingrad.frontend.structures.layouts import Layout
from plaingrad.frontend.structures.pytrees import Tree, flatten
from plaingrad.frontend.values.callables import Intrinsic, takes_staged_values
from plaingrad.frontend.values.objects import EXTERNAL, Keywords, Value
from plaingrad.frontend.values.queries import items_in
from plaingrad.ir import Atom, Size, current_builder
from plaingrad.primitives import views
from plaingrad.primitives.checks import require
from plaingrad.primitives.elementwise import equal
from plaingrad.primitives.shapes import empty, reshape, to_axis, without_entry
from plaingrad.staging.axis_order import C_ORDER, UNKNOWN_ORDER
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.places import Cell
from plaingrad.staging.staged import Array, Scalar, Staged, atom_of, lift, size_of, staged_size, wrap
from plaingrad.transforms.batching import Batched, batch_as_loop


@dataclass(frozen=True)
class Batch:
    """An array whose items lie along `axis`."""

    array: Array
    axis: int
    name: str

    @property
    def size(self) -> Size:
        return size_of(self.array.shape[self.axis])

    def item(self, number: Value) -> Value:
        return self.array[(*[slice(None)] * self.axis, number)]

    def model(self) -> Value:
        """A value of an item's type, which can be written if the array can."""
        item = atom_of(empty(without_entry(self.array.shape, self.axis), self.array.dtype))
        if not item.type.ndim:
            return Scalar(item)
        writeable = all(cell.writeable for cell in views.cells_of(self.array))
        order = C_ORDER if self.axis == 0 and views.is_contiguous(self.array) else UNKNOWN_ORDER
        return Array(Cell(item, order=order, writeable=writeable))


class MappedArguments:
    """The arguments of a call. The `batches` are the arrays among them that are mapped."""

    def __init__(self, args: Sequence[Value], kwargs: Keywords, in_axes: AxisTree) -> None:
        self.values = by_key(args, kwargs)
        self.batches: list[Batch] = []
        self._parts: dict[Hashable, tuple[Tree, list[Value], list[int | None]]] = {}
        for key, axes in axes_of_arguments(in_axes, len(args), kwargs).items():
            if axes is not None:
                self._add(key, self.values[key], axes)
        if not self.batches:
            raise ValueError("vmap needs an array to map over, but in_axes gives no argument an axis")

    def _add(self, key: Hashable, value: Value, given: AxisTree) -> None:
        (leaves, tree), what = flatten(value), f"argument {key!r}"
        axes = axes_of_leaves(given, tree, "in_axes", what)
        self._parts[key] = tree, leaves, axes
        for leaf, axis, name in zip(map(lift, leaves), axes, tree.paths(what)):
            if axis is not None:
                if not -leaf.ndim <= axis < leaf.ndim:
                    raise ValueError(f"in_axes asks for axis {axis} of {name}, which has the type {leaf.type}")
                self.batches.append(Batch(cast(Array, leaf), axis % leaf.ndim, name))

    def common_size(self) -> Size:
        """The number of items, once the batches are known to agree on it."""
        first = next((batch for batch in self.batches if isinstance(batch.size, int)), self.batches[0])
        for batch in self.batches:
            if batch.size != first.size:
                mine, theirs = (b.name.replace("{", "{{").replace("}", "}}") for b in (first, batch))
                message = f"vmap needs one size for the mapped axes, but {mine} has {{}} and {theirs} has {{}}"
                sizes = staged_size(first.size), staged_size(batch.size)
                require(equal(*sizes), ValueError, message, *sizes)
        return first.size

    def call(self, function: Value, items: Sequence[Value]) -> Value:
        """Stage the function on one item of each batch."""
        values, remaining = dict(self.values), iter(items)
        for key, (tree, leaves, axes) in self._parts.items():
            values[key] = tree.unflatten(leaf if axis is None else next(remaining) for leaf, axis in zip(leaves, axes))
        args = tuple(value for key, value in values.items() if isinstance(key, int))
        return calls.call(function, args, {key: value for key, value in values.items() if isinstance(key, str)})


class Vmap(Transformed):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if "dask.array" in sys.modules and not is_staging():
            from plaingrad.api import dask_arrays

            if dask_arrays.maps_dask_array(self.options["in_axes"], args, kwargs):
                return dask_arrays.map_lazily(self, args, kwargs)
        return self._call(*args, **kwargs)

    def recipe(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return {"function": self.function}, {name: write_axes(axes) for name, axes in self.options.items()}

    def apply(self, *args: Value, **kwargs: Value) -> Value:
        arguments = MappedArguments(args, kwargs, self.options["in_axes"])
        batches, size = arguments.batches, arguments.common_size()
        call = self._reify(arguments, size)
        refuse_sparse_jacobians(call.tree, call.tree.size)
        if _items_interfere(call, batches):
            (results, axes), typed = _in_turn(self.function, arguments, call, size), {}
        else:
            results, axes = _together(call, batches, size)
            typed = call.typed_leaves(list(zip(results, axes)))
        wanted = axes_of_leaves(self.options["out_axes"], call.tree, "out_axes", "the result")
        placed = zip(call.outputs, results, axes, wanted, call.tree.paths("the result"))
        leaves = [_place(*output, size) for output in placed]
        for n, others in typed.items():
            if (axis := wanted[n]) is not None:
                columns = [to_axis(wrap(atom), own, 0, size) for atom, own in [(results[n], axes[n]), *others]]
                if others[0][1] is None:  # All the items have one type, which is then known for an empty batch too.
                    columns[1] = to_axis(wrap(others[0][0]), None, 0, 1)
                leaves[n] = _in_stacked_dtype(call.types[n], cast("list[Array]", columns), axis)
        return call.tree.unflatten(leaves)

    def _reify(self, arguments: MappedArguments, size: Size) -> Reified:
        builder = current_builder()
        length = len(builder.nodes)
        try:
            return reify(lambda items: arguments.call(self.function, items), [b.model() for b in arguments.batches])
        except branches.Diverged:
            if size != 0:  # The function never returns, and its error may quote the first item.
                builder.truncate(length)
                session().part(Mapped).update(batch.array.cell.load() for batch in arguments.batches)
                arguments.call(self.function, [batch.item(0) for batch in arguments.batches])
                raise Unsupported("a mapped function returns only if its arguments share memory") from None
            raise


def _in_stacked_dtype(layout: Layout, columns: Sequence[Array], axis: int) -> Value:
    """A result whose type differs from item to item, in the dtype that `np.stack` would give it."""
    return attempt(lambda: interop.library(np.moveaxis, interop.stacked_types(layout, columns), 0, axis))


def _items_interfere(call: Reified, batches: Sequence[Batch]) -> bool:
    """Whether one item may read or overwrite what another has written, or stop the call with the caller's half done."""
    may_stop = any(node.primitive.may_stop for node in call.region.all_nodes())
    for position in call.written:
        own = views.cells_of(batches[position].array)
        aliases = {alias for cell in own for alias in (cell, *cell.may_alias)}
        if may_stop and any(cell.created_at == EXTERNAL for cell in aliases):
            return True
        others = [cell for n, batch in enumerate(batches) if n != position for cell in views.cells_of(batch.array)]
        if not aliases.isdisjoint(others) or any(cell.value in call.region.free for cell in aliases):
            return True
    return call.changes_state


def _together(call: Reified, batches: Sequence[Batch], size: Size) -> Batched:
    results, axes = batch_as_loop(call.region, [b.array.atom for b in batches], [b.axis for b in batches], size)
    count = len(call.outputs)
    for position, contents, axis in zip(call.written, results[count:], axes[count:]):
        batch = batches[position]
        views.assign(batch.array, reshape(to_axis(contents, axis, batch.axis, size), batch.array.shape))
    return results, axes


@dataclass(frozen=True, eq=False)
class _Visit(Intrinsic):
    """Gives the leaves of the function's result for the item of a given number."""

    function: Value
    arguments: MappedArguments
    result: Tree
    is_staged_only = True

    def apply(self, number: Value) -> Value:
        value = self.arguments.call(self.function, [batch.item(number) for batch in self.arguments.batches])
        return tuple(self.result.leaves_of(value, "the result"))


def _loop(visit: Callable[[int], Any], size: int, empties: tuple[Any, ...]) -> Any:
    """The frontend stages this as it does the user's own loops, with whatever state they change."""
    if size == 0:
        return empties
    columns: list[list[Any]] = [[] for _ in empties]
    for number in range(size):
        for column, leaf in zip(columns, visit(number)):
            column.append(np.array(leaf))
    return tuple([np.stack(column) for column in columns])


def _in_turn(function: Value, arguments: MappedArguments, call: Reified, size: Size) -> Batched:
    shapes = [[n if isinstance(n, int) else 0 for n in model.type.shape] for model in call.outputs]
    empties = tuple(empty((0, *shape), model.dtype) for shape, model in zip(shapes, call.outputs))
    stacks = calls.call(adopt(_loop), (_Visit(function, arguments, call.tree), staged_size(size), empties))
    arrays = [lift(resolve(stack)) for stack in items_in(resolve(stacks))]
    results = [atom_of(reshape(array, (size, *array.shape[1:]))) for array in arrays]
    return results, [0] * len(results)


def _place(model: Staged, result: Atom, axis: int | None, wanted: int | None, name: str, size: Size) -> Value:
    """A result with its batch where `out_axes` wants it."""
    if wanted is None:
        if axis is not None:
            raise ValueError(f"out_axes is None for {name}, which may differ from item to item")
        return like(model, result)
    if not -model.ndim - 1 <= wanted <= model.ndim:
        raise ValueError(f"out_axes asks for axis {wanted} of {name}, which has {model.ndim + 1} with the batch")
    return wrap(atom_of(to_axis(result, axis, wanted % (model.ndim + 1), size)))


@takes_staged_values
def vmap(function: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """Apply a function to each item along `in_axes` of its arguments, and stack the results along `out_axes`.

    An axis is an int, or None for a value that all items share. A container of axes matches a container of values,
    and `in_axes` may be a tuple with an entry for each positional argument. Keyword arguments are mapped along axis 0.
    If a mapped argument is a Dask array, the results are lazy Dask arrays.

    >>> vmap(lambda x, y: x if x > y else y, in_axes=(0, None))(np.array([1.0, 5.0]), 3.0)
    array([3., 5.])
    """
    return Vmap(function, in_axes=read_axes(in_axes, "in_axes"), out_axes=read_axes(out_axes, "out_axes"))
