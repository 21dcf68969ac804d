"""The custom derivative rules of a batched function: the user's rules, batched when a transform calls them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from plaingrad.ir import Atom, Region, Size
from plaingrad.primitives.control import CustomJvpCall, CustomRule, CustomVjpCall
from plaingrad.primitives.reductions import Sum
from plaingrad.primitives.shapes import Axes, to_axis
from plaingrad.staging.staged import Input, Staged, atom_of, wrap
from plaingrad.transforms import rules
from plaingrad.transforms.batching.batcher import batch_as_loop
from plaingrad.transforms.batching.items import mapped_only, trace_items
from plaingrad.transforms.batching.strategies import plan_loop


def batch_wrapper(wrapper: CustomJvpCall | CustomVjpCall, axes: tuple[int | None, ...]) -> CustomRule:
    """The wrapper for inputs that have these batch axes, and results whose batch comes first."""
    if isinstance(wrapper, CustomJvpCall):
        return CustomJvpCall(
            _BatchedJvp(wrapper.derivative, axes), wrapper.forward and _BatchedVjp(wrapper.forward, axes)
        )
    return CustomVjpCall(_BatchedVjp(wrapper.forward, axes))


def _size(values: Sequence[Staged], axes: Axes) -> Size:
    size: Size = next(atom_of(value).type.shape[axis] for value, axis in zip(values, axes) if axis is not None)
    return size


def _stacked(function: Callable[[list[Staged]], Sequence[Input]], values: Sequence[Staged], axes: Axes) -> list[Staged]:
    """The results of `function` for each item, stacked along a first axis."""
    atoms, size = list(map(atom_of, values)), _size(values, axes)
    results, found = batch_as_loop(trace_items(function, atoms, axes), *mapped_only(atoms, axes), size)
    return [to_axis(result, axis, 0, size) for result, axis in zip(results, found)]


@dataclass(frozen=True)
class _BatchedJvp:
    derivative: Callable[..., Any]
    axes: tuple[int | None, ...]

    def __call__(self, primals: Sequence[Staged], tangents: Sequence[Staged]) -> tuple[list[Staged], list[Staged]]:
        count, values = len(primals), [*primals, *tangents]
        both = _stacked(lambda items: [*chain(*self.derivative(items[:count], items[count:]))], values, self.axes * 2)
        return both[: len(both) // 2], both[len(both) // 2 :]


@dataclass(frozen=True)
class _BatchedVjp:
    """Its residuals are the primals and then the items' residuals, unless those differ in shape.

    In that case the backward rule runs the forward rule again.
    """

    forward: Callable[..., Any]
    axes: tuple[int | None, ...]

    def __call__(
        self, primals: Sequence[Staged], *active: Sequence[bool]
    ) -> tuple[list[Staged], list[Staged], Callable[..., list[Staged]]]:
        if active:
            return _BatchedVjp(lambda items: self.forward(items, *active), self.axes)(primals)
        atoms, size = list(map(atom_of, primals)), _size(primals, self.axes)
        region, count, backward = self._trace(atoms)
        if any(map(plan_loop(region, region.params, size).dependence.is_ragged, region.results[count:])):
            region, backward = Region(region.params, region.nodes, region.results[:count]), None
        results, found = batch_as_loop(region, *mapped_only(atoms, self.axes), size)

        def pull_item(items: list[Staged]) -> list[Atom]:
            inputs, kept, cotangents = items[: len(atoms)], items[len(atoms) : -count], items[-count:]
            residuals, rule = (kept, backward) if backward else self.forward(inputs)[1:]
            return rules.all_checked(rule(residuals, cotangents), [x.type for x in inputs], "the backward rule")

        def pull(residuals: Sequence[Staged], cotangents: Sequence[Staged]) -> list[Staged]:
            stacks = _stacked(pull_item, [*residuals, *cotangents], [*self.axes, *found[count:], *[0] * count])
            pairs = zip(stacks, self.axes)
            return [Sum((0,))(stack) if axis is None else to_axis(stack, 0, axis, size) for stack, axis in pairs]

        outputs = [to_axis(result, axis, 0, size) for result, axis in zip(results[:count], found)]
        return outputs, [*primals, *map(wrap, results[count:])], pull

    def _trace(self, primals: Sequence[Atom]) -> tuple[Region, int, Callable[..., Any] | None]:
        """The forward rule of one item, the number of its results that are not residuals, and its backward rule."""
        staged: list[Any] = []

        def forward(items: list[Staged]) -> list[Staged]:
            staged.extend(self.forward(items))
            return [*staged[0], *staged[1]]

        return trace_items(forward, primals, self.axes), len(staged[0]), staged[2]
