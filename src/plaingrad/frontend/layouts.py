"""What all the items of a list have in common, so that each of their numbers and arrays can lie in one column."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plaingrad.frontend.session import resolve
from plaingrad.frontend.trees import Tree, children_of
from plaingrad.frontend.values import Box, is_number, is_numeric, is_static
from plaingrad.ir import BOOL
from plaingrad.primitives.errors import Unsupported
from plaingrad.primitives.promotion import python_type, result_dtype
from plaingrad.primitives.staged import PYTHON_DTYPES, Staged, Value

LONGEST_RECORD = 4  # An inner list no longer than this keeps its ints among floats, as in `[step, loss]`.


class Table:
    """The kind of a tree that stands for an inner list. Its one child describes the items, and adds an axis."""


class Maybe:
    """The kind of a tree whose item may be None. Its children are whether it is not, and the item."""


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
    """A number or an array, inside `depth` tables."""

    dtype: np.dtype[Any]
    ndim: int
    weak: bool
    depth: int = 0


@dataclass(frozen=True)
class Layout:
    """With `distinct`, no array or container is in the list twice."""

    tree: Tree
    leaves: tuple[Leaf, ...]
    distinct: bool = True

    @property
    def is_mutable(self) -> bool:
        """Whether an item is, or holds, an array or a container."""
        return any(leaf.ndim for leaf in self.leaves) or _has_container(self.tree)

    def children(self) -> Iterator[tuple[Layout, slice]]:
        """The layout of each child of the tree, and which of the leaves are its."""
        ends = itertools.accumulate(child.size for child in self.tree.children)
        for child, end in zip(self.tree.children, ends):
            part = slice(end - child.size, end)
            leaves = _deepened(self.leaves[part], -1 if self.tree.kind is Table else 0)
            yield Layout(child, leaves, self.distinct), part


def _has_container(tree: Tree) -> bool:
    return tree.kind is not None and (
        not issubclass(tree.kind, tuple | Maybe) or any(map(_has_container, tree.children))
    )


def _deepened(leaves: Sequence[Leaf], by: int) -> tuple[Leaf, ...]:
    return tuple(dataclasses.replace(leaf, depth=leaf.depth + by) for leaf in leaves)


def layout_of(item: Value) -> Layout:
    item = resolve(item)
    if is_numeric(item):
        return Layout(Tree(leaf=True), (Leaf(dtype_of(item), getattr(item, "ndim", 0), bool(python_type(item))),))
    if isinstance(item, Box) and item.kind is list and (inner := _as_table(item.load())) is not None:
        tree = Tree(Table, (0,), (inner.tree,), flavour=item.flavour)
        return Layout(tree, _deepened(inner.leaves, 1), inner.distinct)
    if (entries := children_of(item)) is None:
        if not is_static(item):
            raise Unsupported("a list whose length is a runtime value holds a function or a Python object")
        return Layout(Tree(other=item), ())
    children = list(map(layout_of, entries.values()))
    kind, flavour = (item.kind, item.flavour) if isinstance(item, Box) else (type(item), None)
    tree = Tree(kind, tuple(entries), tuple(child.tree for child in children), flavour=flavour)
    leaves = tuple(leaf for child in children for leaf in child.leaves)
    return Layout(tree, leaves, all(child.distinct for child in children))


def _as_table(items: Any) -> Layout | None:
    """The layout of an inner list's items, unless each is better kept by itself."""
    if not isinstance(items, list):
        return items.layout  # type: ignore[no-any-return]
    if not items or not all(is_number(item) or getattr(item, "kind", None) is list for item in map(resolve, items)):
        return None
    layouts = list(map(layout_of, items))
    kinds = {tuple(leaf.dtype.kind for leaf in layout.leaves) for layout in layouts}
    if len({layout.tree for layout in layouts}) > 1 or () in kinds or (len(kinds) > 1 and len(items) <= LONGEST_RECORD):
        return None
    return common_layout(layouts)


def layouts_of(items: Any) -> list[Layout]:
    """Those of a static list's items, or that of rows."""
    if not isinstance(items, Sequence):
        return [items.layout]
    constants = {kind: layout_of(kind()) for kind in {bool, int, float} & set(map(type, items))}
    return [constants.get(type(item)) or layout_of(item) for item in items]


def _optional(layout: Layout) -> Layout:
    if layout.tree.kind is Maybe:
        return layout
    tree = Tree(Maybe, (0, 1), (Tree(leaf=True), layout.tree))
    return Layout(tree, (Leaf(BOOL, 0, weak=False), *layout.leaves), distinct=False)


def common_layout(layouts: Sequence[Layout]) -> Layout:
    layouts = list(dict.fromkeys({id(layout): layout for layout in layouts}.values()))  # Most are one object.
    different = [layout for layout in layouts if layout.tree != Tree()]
    if not different or not all(layout.leaves for layout in different):
        raise Unsupported("a list that is built at run time holds something other than numbers and arrays")
    if any(layout.tree == Tree() or layout.tree.kind is Maybe for layout in layouts):
        different = list(map(_optional, different))
    first, *others = different
    if any(other.tree != first.tree for other in others):
        raise Unsupported("the items of a list that is built at run time differ in structure")
    leaves = tuple(map(_common_leaf, zip(*(layout.leaves for layout in different))))
    return Layout(first.tree, leaves, all(layout.distinct for layout in different))


def _common_leaf(leaves: Sequence[Leaf]) -> Leaf:
    common = np.result_type(*(leaf.dtype for leaf in leaves))
    # Arrays keep their dtype, but for whole numbers among floats, such as a starting state that was typed as ints.
    arrays = {leaf.dtype for leaf in leaves if leaf.ndim and not (leaf.dtype.kind == "i" and common.kind == "f")}
    if len({(leaf.ndim, leaf.dtype.kind == "b") for leaf in leaves}) > 1 or not arrays <= {common}:
        raise Unsupported("the items of a list that is built at run time differ in type")
    return Leaf(common, leaves[0].ndim, all(leaf.weak for leaf in leaves), leaves[0].depth)
