"""Type unification for the items of a list, so that each of their numbers and arrays can lie in one column."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plaingrad.frontend.state.session import narrowed, resolve
from plaingrad.frontend.structures import mixed_numbers, strings
from plaingrad.frontend.structures.mixed_numbers import NumberType
from plaingrad.frontend.structures.pytrees import LEAF, Tree, children_of, differs_in_dtype, node_like
from plaingrad.frontend.values.objects import MutableObject, Value
from plaingrad.frontend.values.queries import is_number, is_static
from plaingrad.ir import BOOL, INDEX
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Array

LONGEST_RECORD = 4  # An inner list no longer than this keeps its ints among floats, as in `[step, loss]`.


class Table:
    """The kind of a tree that stands for an inner list. Its one child describes the items, and adds an axis."""


class Maybe:
    """The kind of a tree whose item may be None. Its children are whether it is not, and the item."""


class Mixed:
    """The kind of a tree for a number, or an array, whose type differs from item to item. Its keys are the types.

    Its leaves are the item in their common dtype, its tag, and the item in each dtype that the common one would round.
    """


class Text:
    """The kind of a tree for a string. Its keys are those that it may be, each after its number, which is its leaf."""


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
        return any(leaf.ndim for leaf in self.leaves) or self.has_containers

    @property
    def allows_references(self) -> bool:
        """Whether each array and container in the list has a place of its own, through which it can be written."""
        is_converted = self.tree.kind is Maybe or (self.tree.kind is Mixed and self.leaves[0].ndim > 0)
        return self.distinct and not is_converted and all(child.allows_references for child, _ in self.children())

    @property
    def has_containers(self) -> bool:
        return _has_container(self.tree)

    @property
    def chooses_strings(self) -> bool:
        """Whether an item is a string, or holds one that differs from item to item."""
        return self.tree.kind is Text or _has_choice(self.tree)

    @property
    def has_plain_arrays(self) -> bool:
        """Whether each array in an item is one row of a column, in its own dtype, and the item has no inner table."""
        if self.tree.kind is Table or (self.tree.kind is Mixed and self.leaves[0].ndim):
            return False
        return all(child.has_plain_arrays for child, _ in self.children())

    def children(self) -> Iterator[tuple[Layout, slice]]:
        """The layout of each child of the tree, and which of the leaves are its."""
        ends = itertools.accumulate(child.size for child in self.tree.children)
        for child, end in zip(self.tree.children, ends):
            part = slice(end - child.size, end)
            leaves = _deepened(self.leaves[part], -1 if self.tree.kind is Table else 0)
            yield Layout(child, leaves, self.distinct), part


def _has_container(tree: Tree) -> bool:
    return not issubclass(tree.kind or tuple, tuple | Maybe | Mixed | Text) or any(map(_has_container, tree.children))


def _has_choice(tree: Tree) -> bool:
    return (tree.kind is Text and len(tree.keys) > 1) or any(map(_has_choice, tree.children))


def _deepened(leaves: Sequence[Leaf], by: int) -> tuple[Leaf, ...]:
    return tuple(dataclasses.replace(leaf, depth=leaf.depth + by) for leaf in leaves)


def composed(shell: Tree, children: Sequence[Layout], distinct: bool = True) -> Layout:
    """The inverse of `Layout.children`."""
    leaves = _deepened([leaf for child in children for leaf in child.leaves], shell.kind is Table)
    tree = dataclasses.replace(shell, children=tuple(child.tree for child in children))
    return Layout(tree, leaves, distinct and all(child.distinct for child in children))


def types_in(layout: Layout) -> tuple[NumberType, ...]:
    """Those that an item may have, if it is a number or an array."""
    if layout.tree.leaf:
        return (NumberType(layout.leaves[0].dtype, layout.leaves[0].weak),)
    return layout.tree.keys if layout.tree.kind is Mixed else ()  # type: ignore[return-value]


def of_types(types: Iterable[NumberType], ndim: int = 0) -> Layout:
    first, *others = types = sorted(set(types), key=lambda type: type.tag)
    if not others:
        return Layout(LEAF, (Leaf(first.dtype, ndim, first.weak),))
    wide = np.result_type(*(type.dtype for type in types))
    rounded = dict.fromkeys(type.dtype for type in types if not mixed_numbers.can_hold(wide, type.dtype))
    leaves = Leaf(wide, ndim, False), Leaf(INDEX, 0, False), *(Leaf(dtype, ndim, False) for dtype in rounded)
    return Layout(Tree(Mixed, tuple(types), (LEAF,) * len(leaves)), leaves)


def _of_strings(options: Iterable[Any]) -> Layout:
    if len(keys := tuple(sorted(set(options)))) > strings.MOST_STRINGS:
        raise Unsupported(f"a list that is built at run time holds more than {strings.MOST_STRINGS} different strings")
    return Layout(Tree(Text, keys, (LEAF,)), (Leaf(INDEX, 0, weak=False),))


def layout_of(item: Value) -> Layout:
    if texts := strings.options_of(item):
        return _of_strings(texts.items())
    if differs_in_dtype(item := narrowed(item)):
        return _common_number(list(map(layout_of, item.options.values())))
    item = resolve(item)
    if isinstance(item, Array):
        return of_types([NumberType(item.dtype, weak=False)], item.ndim)
    if number_type := mixed_numbers.type_of(item):
        return of_types([number_type])
    if isinstance(item, MutableObject) and item.kind is list and (inner := _as_table(item.load())) is not None:
        return composed(Tree(Table, (0,), subtype=item.subtype), [inner])
    if (entries := children_of(item)) is None:
        if not is_static(item):
            raise Unsupported("a list whose length is a runtime value holds a function or a Python object")
        return Layout(Tree(other=item), ())
    return composed(node_like(item, entries), list(map(layout_of, entries.values())))


def _as_table(items: Any) -> Layout | None:
    """The layout of an inner list's items, unless each is better kept by itself."""
    if not isinstance(items, list):
        return items.layout  # type: ignore[no-any-return]
    if not items or not all(_is_number_or_list(item) for item in map(narrowed, items)):
        return None
    layouts = list(map(layout_of, items))
    kinds = set(map(_kinds, layouts))
    if () in kinds or (len(kinds) > 1 and len(items) <= LONGEST_RECORD):
        return None
    try:
        return common_layout(layouts)
    except Unsupported:
        return None


def _is_number_or_list(item: Value) -> bool:
    return mixed_numbers.is_mixed(item) or is_number(item := resolve(item)) or getattr(item, "kind", None) is list


def _kinds(layout: Layout) -> tuple[str, ...]:
    if types_in(layout):
        return (layout.leaves[0].dtype.kind,)
    return tuple(kind for child, _ in layout.children() for kind in _kinds(child))


def layouts_of(items: Any) -> list[Layout]:
    """Those of a static list's items, or that of rows."""
    if not isinstance(items, Sequence):
        return [items.layout]
    constants: dict[type, Layout] = {kind: layout_of(kind()) for kind in {bool, float} & set(map(type, items))}
    if (ints := [item for item in items if type(item) is int]) and mixed_numbers.type_of(max(map(abs, ints))):
        constants[int] = layout_of(0)
    return [constants.get(type(item)) or layout_of(item) for item in items]


def _optional(layout: Layout) -> Layout:
    if layout.tree.kind is Maybe:
        return layout
    tree = Tree(Maybe, (0, 1), (LEAF, layout.tree))
    return Layout(tree, (Leaf(BOOL, 0, weak=False), *layout.leaves), layout.distinct)


def common_layout(layouts: Sequence[Layout]) -> Layout:
    layouts = list(dict.fromkeys({id(layout): layout for layout in layouts}.values()))  # Most are one object.
    different = [layout for layout in layouts if layout.tree != Tree()]
    if not different or not all(layout.leaves for layout in different):
        raise Unsupported("a list that is built at run time holds something other than numbers, arrays and strings")
    if any(layout.tree == Tree() or layout.tree.kind is Maybe for layout in layouts):
        different = list(map(_optional, different))
    return _common(different)


def _common(layouts: Sequence[Layout]) -> Layout:
    first, *others = layouts
    if all(other == first for other in others):
        return first
    if all(layout.tree.kind is Text for layout in layouts):
        return _of_strings(key for layout in layouts for key in layout.tree.keys)
    distinct = all(layout.distinct for layout in layouts)
    if all(map(types_in, layouts)):
        common = _common_number(layouts)
        return dataclasses.replace(common, distinct=distinct)
    shell, *rest = (dataclasses.replace(layout.tree, children=()) for layout in layouts)
    if any(other != shell for other in rest):
        raise Unsupported("the items of a list that is built at run time differ in structure")
    children = zip(*([child for child, _ in layout.children()] for layout in layouts))
    return composed(shell, list(map(_common, children)), distinct)


def _common_number(layouts: Sequence[Layout]) -> Layout:
    ndim, *others = {layout.leaves[0].ndim for layout in layouts}
    if others:
        raise Unsupported("the items of a list that is built at run time differ in type")
    return of_types((type for layout in layouts for type in types_in(layout)), ndim)
