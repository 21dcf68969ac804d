"""What the slow path is given: the graph of a derivative, and which of its operands approach a singular point."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar

from plaingrad.backends.lazy_compilation import apply, function_of
from plaingrad.ir import ArrayType, Atom, Location, Region, Size
from plaingrad.primitives.control import conform, trace
from plaingrad.primitives.shapes import Axes, with_entry, without_entry
from plaingrad.primitives.slow_path import SlowPath
from plaingrad.singular.watchpoints import Doubt
from plaingrad.staging.staged import Input, Staged, atom_of


@dataclass(frozen=True, eq=False)
class Problem:
    """A derivative whose limit may be needed, as the operands at the positions `moved` approach their values.

    `build` gives a closed region on operands of these `types`. It returns `count` derivatives, then the values of the
    function, and last its count of hits. If there are `axes`, one for each derivative and then for each operand,
    every item of a batch has a limit of its own. If it `adds`, the fast path has only totals to add the derivatives to.
    """

    build: Callable[[], Region]
    types: tuple[ArrayType, ...]
    moved: tuple[int, ...]
    count: int
    watchpoints: tuple[tuple[Doubt, Location], ...]
    axes: Axes | None = None
    adds: bool = False

    @cached_property
    def region(self) -> Region:
        return self.build()

    def derived(self, body: Callable[..., Sequence[Input]], operands: Sequence[Input], **changes: Any) -> Problem:
        """The problem whose region `body` builds, from this one's operands and any others after them."""
        types = tuple(atom_of(operand).type for operand in operands)
        return replace(self, build=partial(function_of, body, types), types=types, **changes)


class ProblemPath(SlowPath):
    """A slow path whose work is a problem. If it `is_covered`, an outer one moves off the same loci."""

    is_covered: ClassVar[bool] = False

    @property
    def problem(self) -> Problem:
        raise NotImplementedError


def with_parameters(region: Region, operands: Sequence[Atom], types: dict[int, ArrayType]) -> Region:
    """A closed region applied to the operands, with parameters of these types in the place of some of them."""

    def body(*params: Staged) -> list[Atom]:
        given = dict(zip(types, map(atom_of, params)))
        return apply(region, [given.get(n, operand) for n, operand in enumerate(operands)])

    return trace(body, types.values())


def for_each_item(
    region: Region, operands: Sequence[Atom], axes: Axes, size: Size
) -> tuple[list[Atom], list[int | None]]:
    """Emit a closed region for a batch, and return its results and their axes."""
    from plaingrad.transforms.batching import batch  # A plain derivative needs no batching.

    mapped = {n: axis for n, axis in enumerate(axes) if axis is not None}
    items = {
        n: ArrayType(without_entry(operands[n].type.shape, at), operands[n].type.dtype) for n, at in mapped.items()
    }
    stacks = [conform(operands[n], ArrayType(with_entry(t.shape, mapped[n], size), t.dtype)) for n, t in items.items()]
    return batch(with_parameters(region, operands, items), stacks, list(mapped.values()), size)
