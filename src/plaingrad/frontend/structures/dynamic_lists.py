"""Struct-of-arrays lowering of lists whose length, or the position at which they are used, is a runtime value.

before:  items.append((t, x))
after:   ts = push(ts, t);  xs = push(xs, x)
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from plaingrad.frontend.state.hints import Decision, Hint, escapes, retry_with
from plaingrad.frontend.state.session import narrowed, new_box, resolve, session
from plaingrad.frontend.structures import layouts, mixed_numbers, provenance, strings
from plaingrad.frontend.structures.layouts import Layout, Leaf, Maybe, Mixed, Table, Text, common_layout, types_in
from plaingrad.frontend.structures.pytrees import LEAF, children_of
from plaingrad.frontend.values.objects import Flag, MutableObject, Value, Variant
from plaingrad.frontend.values.queries import contents, is_numeric, is_static, rebuilt
from plaingrad.ir import Size
from plaingrad.ir.graph import size_atom
from plaingrad.primitives.checks import check
from plaingrad.primitives.elementwise import bitwise_and, bitwise_or, equal, where
from plaingrad.primitives.indexing import Concatenate, read_item, write_item
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import broadcast, empty, reshape
from plaingrad.primitives.stacks import Push, pop
from plaingrad.staging import staged
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.places import Shared
from plaingrad.staging.staged import Array, Int, Operand, Scalar, Staged, atom_of, lift, size_of, wrap_array

DIFFERENT_SHAPES = "the items of a list that is indexed at run time differ in shape"

Causes = frozenset[Hashable]
Shapes = Sequence[Sequence[Int]]


@dataclass(frozen=True, eq=False)
class Rows:
    """A stack for each leaf of the items. It holds copies, which may alias the arrays and containers put in."""

    layout: Layout
    columns: tuple[Array, ...]
    has_items: bool = False  # Whether it is known not to be empty.

    @staticmethod
    def of_numbers(column: Array, weak: bool = False) -> Rows:
        return Rows(Layout(LEAF, (Leaf(column.dtype, 0, weak),)), (column,))

    @property
    def length(self) -> Int:
        return self.columns[0].shape[0]

    def item(self, index: Int, box: MutableObject | None = None, causes: Causes = frozenset()) -> Value:
        """A copy of the item at an index that is in range."""
        leaves = [read_item(column, index) for column in self.columns]
        for leaf, column in zip(leaves, self.columns):
            if isinstance(leaf, Array):
                provenance.recall(leaf, column, index, self.layout.has_plain_arrays)
        item = build(self.layout, leaves)
        if self.layout.is_mutable:
            causes |= remedies(box, self.columns[0])
            for part in mutable_parts(item):
                for column in self.columns:
                    part.pair_transitively(column.cell, *causes)
        return item

    def static_items(self) -> list[Value]:
        return [self.item(i) for i in range(operator.index(self.length))]

    def transposed(self) -> list[Rows] | None:
        """A list for each place in the items, which are sequences."""
        if self.layout.tree.kind is Table:
            (inner, _), count = next(self.layout.children()), self.columns[0].type.shape[1]
            if inner.is_mutable or not isinstance(count, int):
                return None
            return [Rows(inner, tuple(cast(Array, read_item(c, i, 1)) for c in self.columns)) for i in range(count)]
        fields = [Rows(layout, self.columns[part]) for layout, part in self.layout.children()]
        return fields if all(field.columns for field in fields) else None

    def appended(self, item: Value, box: MutableObject) -> Rows:
        rows, leaves = self.widened(item, box)
        return rows._changed(Push(), box, item, leaves, has_items=True)

    def replaced(self, index: Int, item: Value, box: MutableObject) -> Rows:
        rows, leaves = self.widened(item, box)
        return rows._changed(lambda column, leaf: write_item(column, index, leaf), box, item, leaves, has_items=True)

    def taken(self, part: slice, box: MutableObject) -> Rows:
        return self._changed(lambda column: wrap_array(column[part].atom), box)

    def shortened(self, box: MutableObject) -> Rows:
        return self._changed(lambda column: pop(column, [()])[0], box)

    def copied(self, box: MutableObject) -> Rows:
        """The same items, for another list."""
        return self._changed(lambda column: wrap_array(column.atom), box, has_items=self.has_items)

    def detached(self) -> Rows:
        """A copy that may alias nothing."""
        return Rows(self.layout, tuple(wrap_array(column.atom) for column in self.columns))

    def widened(self, item: Value, box: MutableObject) -> tuple[Rows, list[Staged]]:
        """These rows in a layout that covers the item too, and its leaves."""
        try:
            layout = common_layout([self.layout, *layouts.layouts_of([item])])
            if layout.is_mutable and not are_distinct([item], [column.cell for column in self.columns]):
                layout = dataclasses.replace(layout, distinct=False)
            rows = as_rows(self, layout, box)
            if _is_none(item):
                return rows, [_zeros(column.shape[1:], column.dtype) for column in rows.columns]
            return rows, leaves_of(item, layout, _escapes(box))
        except Unsupported as error:
            session().hints.learn(_ways_out(box, self.columns[0]), str(error))
            raise

    def _changed(
        self,
        change: Callable[..., Any],
        box: MutableObject,
        item: Value = None,
        leaves: Sequence[Staged] = (),
        has_items: bool = False,
    ) -> Rows:
        """`change` takes each column, and its leaf if an item is put in."""
        columns: list[Array] = []
        for n, old in enumerate(self.columns):
            columns.append(change(fitted(old, leaves[n].shape, box), leaves[n]) if leaves else change(old))
            provenance.inherit(columns[n], old, change, *leaves[n : n + 1])
        if self.layout.is_mutable:
            causes = remedies(box, self.columns[0])
            for new, old in zip(columns, self.columns):
                new.cell.pair_transitively(old.cell, *causes)
            pair(columns, [item], causes)
        return Rows(self.layout, tuple(columns), has_items)


Contents = Rows | Sequence[Value]  # Those of a list.


def build(layout: Layout, leaves: Sequence[Staged]) -> Value:
    """The item that has these leaves."""
    tree = layout.tree
    if tree.kind is None:
        return tree.other if not tree.leaf else _as_type(leaves[0], *types_in(layout))
    if tree.kind is Mixed:
        options = {type.tag: _as_type(in_dtype(leaves, type.dtype), type) for type in types_in(layout)}
        return Variant(Scalar(leaves[1].atom), options, widened=None if leaves[0].ndim else Scalar(leaves[0].atom))
    if tree.kind is Text:
        return narrowed(Variant(Scalar(leaves[0].atom), dict(cast(Any, tree.keys))))
    if tree.kind is Maybe:
        inner, part = list(layout.children())[1]
        return _or_none(Scalar(leaves[0].atom), build(inner, leaves[part]))
    if tree.kind is Table:
        held: Any = Rows(next(layout.children())[0], cast("tuple[Array, ...]", tuple(leaves)))
    else:
        held = [build(child, leaves[part]) for child, part in layout.children()]
        if tree.is_tuple:
            return rebuilt(tree.kind, held)
        held = held if tree.kind is list else dict(zip(tree.keys, held))
    return new_box(list if tree.kind is Table else tree.kind, held, tree.subtype)


def _as_type(leaf: Staged, type: mixed_numbers.NumberType) -> Value:
    return leaf if leaf.ndim else Scalar(leaf.atom, type.weak)


def _or_none(is_there: Scalar, item: Value) -> Variant:
    if not isinstance(item, Variant):
        return Variant(is_there, {0: None, 1: item})
    return Variant(cast(Scalar, where(is_there, item.tag, 0)), {0: None, **item.options}, widened=item.widened)


def in_dtype(leaves: Sequence[Staged], dtype: np.dtype[Any]) -> Staged:
    """Given the leaves or the columns of a number or an array, its value, if that fits the dtype."""
    return lift(convert(next((leaf for leaf in leaves[2:] if leaf.dtype == dtype), leaves[0]), dtype))


def leaves_of(item: Value, layout: Layout, causes: Causes = frozenset()) -> list[Staged]:
    """The inverse of `build`, for an item that the layout covers."""
    tree = layout.tree
    if tree.kind is Mixed and not layout.leaves[0].ndim:
        tag = lift(mixed_numbers.tag_of(narrowed(item)))
        return [lift(mixed_numbers.widened(item, x.dtype)) if n != 1 else tag for n, x in enumerate(layout.leaves)]
    if tree.kind is Maybe:
        return [lift(np.True_), *leaves_of(item, list(layout.children())[1][0], causes)]
    if tree.kind is Text:
        return [lift(strings.tag_of(item))]
    item = resolve(item)
    if tree.kind is Mixed:
        return converted([lift(item)], layouts.layout_of(item), layout)
    if tree.kind is None:
        return [lift(convert(cast(Operand, item), leaf.dtype)) for leaf in layout.leaves]
    if tree.kind is Table:
        return list(columns_of(contents(item), next(layout.children())[0], causes))
    children = zip((children_of(item) or {}).values(), layout.children())
    return [leaf for child, (inner, _) in children for leaf in leaves_of(child, inner, causes)]


def converted(columns: Sequence[Staged], old: Layout, new: Layout) -> list[Staged]:
    """The columns of the same items in another layout that covers them."""
    if old.tree == new.tree or new.tree.kind is Text:
        return list(columns)
    if new.tree.kind is Maybe and old.tree.kind is not Maybe:
        present = broadcast(lift(np.True_), columns[0].shape[:1])
        return [present, *converted(columns, old, list(new.children())[1][0])]
    if not (types := types_in(old)):
        pairs = zip(old.children(), new.children())
        return [column for (mine, part), (theirs, _) in pairs for column in converted(columns[part], mine, theirs)]
    counts = columns[0].shape[: columns[0].ndim - old.leaves[0].ndim]
    tags = columns[1] if len(types) > 1 else broadcast(lift(np.int64(types[0].tag)), counts)
    return [tags if n == 1 else in_dtype(columns, leaf.dtype) for n, leaf in enumerate(new.leaves)]


def _is_none(item: Value) -> bool:
    return not (mixed_numbers.is_mixed(narrowed(item)) or strings.options_of(item)) and resolve(item) is None


def _ways_out(box: MutableObject | None, column: Array) -> Causes:
    """What helps where rows cannot stand for a list: making its length static, or else leaving it to Python."""
    return _escapes(box).union(session().hints.to_know(size_atom(column.type.shape[0])))


def _escapes(box: MutableObject | None) -> Causes:
    return escapes(box) if box else frozenset(["a list holds it"])


def remedies(box: MutableObject | None, column: Array) -> Causes:
    """What helps where an item is written."""
    return _ways_out(box, column) | {Hint(Decision.REFER, origin) for origin in (box.origins if box else ())}


def pair(columns: Sequence[Array], items: Sequence[Value], causes: Causes) -> None:
    """Note that the columns may alias all that the items hold, but not each other."""
    aliases = {part: causes for item in items for part in mutable_parts(item)}
    aliases |= {alias: causes | why for part in list(aliases) for alias, why in part.may_alias.items()}
    for column in columns:
        for part, why in aliases.items():
            column.cell.pair(part, why)


def mutable_parts(item: Value) -> Iterator[Shared]:
    if isinstance(item, Variant) and any(x is None or type(x) is str or is_numeric(x) for x in item.options.values()):
        yield from (part for option in item.options.values() for part in mutable_parts(option))
        return
    item = resolve(item)
    if isinstance(item, Array):
        yield item.cell
    elif isinstance(item, MutableObject):
        yield from item.memory()
    if isinstance(item, MutableObject) and isinstance(rows := item.load(), Rows):
        yield from (column.cell for column in rows.columns if rows.layout.is_mutable)
    else:
        for child in (children_of(item) or {}).values():
            yield from mutable_parts(child)


def are_distinct(items: Sequence[Value], others: Sequence[Shared] = ()) -> bool:
    seen = set(others)
    for item in items:
        parts = list(mutable_parts(item))
        if len(set(parts)) < len(parts) or any(not seen.isdisjoint([part, *part.may_alias]) for part in parts):
            return False
        seen.update(parts)
    return True


def fitted(column: Array, shape: Sequence[Int], box: MutableObject) -> Staged:
    """The column, for items of this shape, which it must be able to hold."""
    sizes: list[tuple[Size, Size]] = [(a, b) for a, b in zip(column.type.shape[1:], map(size_of, shape)) if a != b]
    if not sizes:
        return column
    if column.type.shape[0] != 0 and any(isinstance(a, int) and isinstance(b, int) for a, b in sizes):
        session().hints.learn(_ways_out(box, column), DIFFERENT_SHAPES)
        raise Unsupported(DIFFERENT_SHAPES)
    agree = functools.reduce(bitwise_and, (equal(a, b) for a, b in zip(column.shape[1:], shape)))
    length = column.shape[0]
    length = require_or_retry(bitwise_or(agree, equal(length, 0)), _ways_out(box, column), length)
    return lift(reshape(column, (size_of(length), *shape)))


def require_or_retry(agree: Flag, causes: Causes, value: Int = True, reason: str = DIFFERENT_SHAPES) -> Staged:
    """The value, if the condition holds. If not, the call is staged again with other hints."""
    if not (hints := session().hints.untried(causes)):
        raise Unsupported(reason)
    session().profile.reasons |= dict.fromkeys(hints, reason)
    return lift(check(value, agree, retry_with(hints), ""))


def layouts_in(items: Contents) -> list[Layout]:
    found = layouts.layouts_of(items)
    if isinstance(items, Rows) or not any(layout.is_mutable for layout in found) or are_distinct(items):
        return found
    return [dataclasses.replace(layout, distinct=False) for layout in found]


def as_rows(
    items: Contents,
    layout: Layout,
    box: MutableObject | None,
    causes: Causes = frozenset(),
    shapes: Shapes | None = None,
) -> Rows:
    """The items in a layout that covers them. `shapes` are those of the leaves, in case every item is None."""
    if isinstance(items, Rows):
        if items.layout.tree == layout.tree:
            return dataclasses.replace(items, layout=layout)
        columns = columns_of(items, layout)
        if layout.is_mutable:
            _inherit_aliases(columns, items.columns, remedies(box, items.columns[0]))
        return Rows(layout, tuple(columns), items.has_items)
    if layout.tree.kind is Maybe:
        columns = _sparse_columns(items, layout, causes | _escapes(box), shapes)
    else:
        columns = columns_of(items, layout, causes | _escapes(box))
    if layout.is_mutable:
        pair(columns, items, causes | remedies(box, columns[0]))
    return Rows(layout, tuple(columns), bool(items))


def _inherit_aliases(new: Sequence[Array], old: Sequence[Array], causes: Causes) -> None:
    mine, theirs = ({column.cell: causes for column in columns} for columns in (new, old))
    aliases = {alias: causes | why for cell in theirs for alias, why in cell.may_alias.items()} | theirs
    for cell, alias in itertools.product(mine.keys() - theirs, aliases.keys() - mine):
        cell.pair(alias, aliases[alias])


def columns_of(items: Contents, layout: Layout, causes: Causes = frozenset()) -> list[Array]:
    if isinstance(items, Rows):
        return cast("list[Array]", converted(items.columns, items.layout, layout))
    if not items:
        blanks = (cast(Array, empty((0,) * (leaf.depth + leaf.ndim + 1), leaf.dtype)) for leaf in layout.leaves)
        return [provenance.describe(column, {}) for column in blanks]
    if layout.tree.leaf and is_static(tuple(items)):
        return [wrap_array(atom_of(np.array(items, layout.leaves[0].dtype)))]
    return [_stack(values, causes) for values in zip(*(leaves_of(item, layout, causes) for item in items))]


def _zeros(shape: Sequence[Int], dtype: np.dtype[Any]) -> Staged:
    return lift(broadcast(lift(dtype.type(0)), shape))


def _sparse_columns(items: Sequence[Value], layout: Layout, causes: Causes, shapes: Shapes | None) -> list[Array]:
    present = {n: leaves_of(item, layout, causes) for n, item in enumerate(items) if not _is_none(item)}
    for leaves in present.values():
        shapes = [leaf.shape for leaf in leaves]
    if len({tuple(leaf.type.shape for leaf in leaves) for leaves in present.values()}) > 1:
        raise Unsupported(DIFFERENT_SHAPES)
    if shapes is None:
        raise Unsupported(DIFFERENT_SHAPES)
    columns = [_zeros((len(items), *shape), leaf.dtype) for shape, leaf in zip(shapes, layout.leaves)]
    for n, leaves in present.items():
        columns = [write_item(column, n, leaf) for column, leaf in zip(columns, leaves)]
    by_column = ({n: leaves[c] for n, leaves in present.items()} for c in range(len(columns)))
    return list(map(provenance.describe, cast("list[Array]", columns), by_column))


def _stack(values: Sequence[Staged], causes: Causes) -> Array:
    shape = values[0].shape
    for axis, sizes in enumerate(zip(*(value.type.shape for value in values))):
        if len({size for size in sizes if isinstance(size, int)}) > 1:
            raise Unsupported(DIFFERENT_SHAPES)
        for other in dict.fromkeys(size for size in sizes if size != sizes[0]):
            require_or_retry(equal(shape[axis], staged.staged_size(other)), causes)
    column = Concatenate(0)(len(values), *(reshape(value, (1, *shape)) for value in values))
    return provenance.describe(cast(Array, column), dict(enumerate(values)))


def rows_for(items: Sequence[Value], item: Value, box: MutableObject) -> Rows:
    """Rows that can take this item too."""
    layout = common_layout([*layouts_in(items), *layouts.layouts_of([item])])
    shapes = None if _is_none(item) else [leaf.shape for leaf in leaves_of(item, layout, _escapes(box))]
    return as_rows(items, layout, box, shapes=shapes)


def rows_of(items: Contents, box: MutableObject | None, causes: Causes = frozenset()) -> Rows:
    return items if isinstance(items, Rows) else as_rows(items, common_layout(layouts_in(items)), box, causes)
