"""Lists whose length, or the position at which they are written, is a runtime value."""

from __future__ import annotations

import functools
import operator
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plaingrad.frontend.session import Hint
from plaingrad.frontend.trees import Tree, children_of, flatten
from plaingrad.frontend.values import Box, is_static
from plaingrad.ir import Size
from plaingrad.primitives import hooks
from plaingrad.primitives.checks import check
from plaingrad.primitives.elementwise import bitwise_and, bitwise_or, equal
from plaingrad.primitives.errors import Unsupported
from plaingrad.primitives.indexing import Concatenate, read_item, write_item
from plaingrad.primitives.places import Shared
from plaingrad.primitives.promotion import convert, python_type, result_dtype
from plaingrad.primitives.shapes import empty, reshape
from plaingrad.primitives.stacks import Push, pop
from plaingrad.primitives.staged import PYTHON_DTYPES, Array, Scalar, Staged, Value, lift, size_of, wrap


class Retry(Exception):
    """Raised by compiled code that has met a case for which it must be staged again, with `hints`."""

    hints: frozenset[Hashable]


@functools.lru_cache(maxsize=256)
def _retry_with(hints: frozenset[Hashable]) -> type[Retry]:
    return type("Retry", (Retry,), {"hints": hints})


def dtype_of(number: Value) -> np.dtype[Any]:
    return PYTHON_DTYPES.get(type(number)) or number.dtype


def common_number(numbers: Sequence[Value]) -> tuple[np.dtype[Any], bool]:
    """The dtype of a variable that may hold any of these, and whether it is a Python number."""
    if any(type(number) is int and abs(number) >= 2**63 for number in numbers):
        raise Unsupported("an int needs more than 64 bits")
    dtype = result_dtype(*numbers)
    if dtype.kind in "iu" and not all(_fits(number, dtype) for number in numbers):
        dtype = np.dtype(np.int64)
    return dtype, all(map(python_type, numbers))


def _fits(number: Value, dtype: np.dtype[Any]) -> bool:
    if python_type(number) is not int:
        return True
    return not isinstance(number, Staged) and np.iinfo(dtype).min <= number <= np.iinfo(dtype).max


@dataclass(frozen=True)
class Leaf:
    dtype: np.dtype[Any]
    ndim: int
    weak: bool


@dataclass(frozen=True)
class Layout:
    """What all the items of a list have in common."""

    tree: Tree
    leaves: tuple[Leaf, ...]


@dataclass(frozen=True, eq=False)
class Rows:
    """A stack for each leaf of the items. It holds copies, which are twins of the arrays and containers put in."""

    layout: Layout
    columns: tuple[Array, ...]

    @property
    def length(self) -> Value:
        return self.columns[0].shape[0]

    def item(self, index: Value, box: Box | None = None) -> Value:
        """The item at an index that is in range."""
        leaves = [read_item(column, index) for column in self.columns]
        item = self.layout.tree.unflatten(
            Scalar(leaf.atom, kind.weak) if not kind.ndim else leaf for leaf, kind in zip(leaves, self.layout.leaves)
        )
        for part in _mutable_parts(item):
            for column in self.columns:
                for cause in _remedies(box):
                    part.pair_with_kin(column.cell, cause)
        return item

    def static_items(self) -> list[Value]:
        return [self.item(i) for i in range(operator.index(self.length))]

    def appended(self, item: Value, box: Box) -> Rows:
        rows, leaves = self._widened(item, box)
        return rows._with([Push()(_fitted(c, leaf, box), leaf) for c, leaf in zip(rows.columns, leaves)], box, item)

    def replaced(self, index: Value, item: Value, box: Box) -> Rows:
        rows, leaves = self._widened(item, box)
        return rows._with([write_item(_fitted(c, v, box), index, v) for c, v in zip(rows.columns, leaves)], box, item)

    def taken(self, part: slice, box: Box) -> Rows:
        return self._with([wrap(hooks.dispatch(operator.getitem, column, part).atom) for column in self.columns], box)

    def shortened(self, box: Box) -> Rows:
        return self._with([pop(column, [()])[0] for column in self.columns], box)

    def _widened(self, item: Value, box: Box) -> tuple[Rows, list[Value]]:
        layout = common_layout([self.layout, *layouts_of([item])])
        return as_rows(self, layout, box), [convert(v, k.dtype) for v, k in zip(flatten(item)[0], layout.leaves)]

    def _with(self, columns: list[Array], box: Box, item: Value = None) -> Rows:
        for new, old in zip(columns, self.columns):
            for twin, causes in old.cell.twins.items():
                new.cell.pair(twin, causes)
        _pair(columns, [item], _remedies(box))
        return Rows(self.layout, tuple(columns))


def _remedies(box: Box | None) -> frozenset[Hashable]:
    return frozenset(Hint("escape", origin) for origin in box.origins) if box else frozenset(["a list holds it"])


def _pair(columns: Sequence[Array], items: Sequence[Value], causes: frozenset[Hashable]) -> None:
    for part in (part for item in items for part in _mutable_parts(item)):
        for column in columns:
            for cause in causes:
                column.cell.pair_with_kin(part, cause)


def _mutable_parts(item: Value) -> Iterator[Shared]:
    if isinstance(item, Array | Box):
        yield item.cell if isinstance(item, Array) else item
    for child in (children_of(item) or {}).values():
        yield from _mutable_parts(child)


def _fitted(column: Array, leaf: Value, box: Box) -> Value:
    """The column, in the sizes of an item that it must be able to hold."""
    sizes: list[tuple[Size, Size]] = [(a, b) for a, b in zip(column.type.shape[1:], leaf.type.shape) if a != b]
    if not sizes:
        return column
    if column.type.shape[0] != 0 and any(isinstance(a, int) and isinstance(b, int) for a, b in sizes):
        raise Unsupported("the arrays of a list whose length is a runtime value differ in shape")
    agree = functools.reduce(bitwise_and, (equal(a, b) for a, b in zip(column.shape[1:], leaf.shape)))
    length = column.shape[0]
    length = check(length, bitwise_or(agree, equal(length, 0)), _retry_with(_remedies(box)), "")
    return reshape(column, (size_of(length), *leaf.shape))


def layouts_of(items: Rows | Sequence[Value]) -> list[Layout]:
    if isinstance(items, Rows):
        return [items.layout]
    found = []
    for item in items:
        leaves, tree = flatten(item)
        if not leaves or not _is_plain(tree):
            raise Unsupported("a list whose length is a runtime value holds something other than numbers and arrays")
        kinds = (Leaf(dtype_of(leaf), getattr(leaf, "ndim", 0), bool(python_type(leaf))) for leaf in leaves)
        found.append(Layout(tree, tuple(kinds)))
    return found


def _is_plain(tree: Tree) -> bool:
    return is_static(tree.other) and all(map(_is_plain, tree.children))


def common_layout(layouts: Sequence[Layout]) -> Layout:
    first, *others = dict.fromkeys(layouts)
    if any(other.tree != first.tree for other in others):
        raise Unsupported("the items of a list whose length is a runtime value differ in structure")
    return Layout(first.tree, tuple(map(_common_leaf, zip(*(layout.leaves for layout in (first, *others))))))


def _common_leaf(leaves: Sequence[Leaf]) -> Leaf:
    if len({(leaf.ndim, leaf.dtype if leaf.ndim else leaf.dtype.kind == "b") for leaf in leaves}) > 1:
        raise Unsupported("the items of a list whose length is a runtime value differ in type")
    return Leaf(np.result_type(*(leaf.dtype for leaf in leaves)), leaves[0].ndim, all(leaf.weak for leaf in leaves))


def as_rows(
    items: Rows | Sequence[Value], layout: Layout, box: Box | None, remedies: frozenset[Hashable] = frozenset()
) -> Rows:
    """The items in a layout that covers them."""
    if isinstance(items, Rows):
        if items.layout == layout:
            return items
        columns = [convert(column, leaf.dtype) for column, leaf in zip(items.columns, layout.leaves)]
        return Rows(layout, tuple(columns))
    if not items:
        return Rows(layout, tuple(empty((0,) * (leaf.ndim + 1), leaf.dtype) for leaf in layout.leaves))
    columns = [_stack(values, leaf) for values, leaf in zip(zip(*(flatten(i)[0] for i in items)), layout.leaves)]
    _pair(columns, items, remedies or _remedies(box))
    return Rows(layout, tuple(columns))


def _stack(values: Sequence[Value], leaf: Leaf) -> Array:
    if all(map(is_static, values)):
        return lift(np.array(values, leaf.dtype))  # type: ignore[no-any-return]
    staged = [convert(value, leaf.dtype) for value in values]
    if len({value.type.shape for value in staged}) > 1:
        raise Unsupported("the arrays of a list that is indexed at run time differ in shape")
    return Concatenate(0)(len(staged), *(reshape(value, (1, *value.shape)) for value in staged))  # type: ignore[no-any-return]


def rows_of(items: Rows | Sequence[Value], box: Box | None) -> Rows:
    return items if isinstance(items, Rows) else as_rows(items, common_layout(layouts_of(items)), box)
