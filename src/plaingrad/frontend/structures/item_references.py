"""References to the items of a list that is held as rows, for a program that changes those items.

An item is then no copy. Its arrays are views of the columns, and a container in it reads and writes them. That is
exact while no item is in the list twice, and until the items move, which clobbers every reference.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any, cast

from plaingrad.frontend.state.hints import Decision
from plaingrad.frontend.state.session import session
from plaingrad.frontend.structures import dynamic_lists
from plaingrad.frontend.structures.dynamic_lists import Causes, Rows
from plaingrad.frontend.structures.layouts import Layout, Mixed, Table, Text, common_layout, composed, layout_of
from plaingrad.frontend.structures.pytrees import Tree
from plaingrad.frontend.values.objects import EXTERNAL, MutableObject, Value
from plaingrad.frontend.values.queries import rebuilt, same
from plaingrad.ir import Atom
from plaingrad.primitives import views
from plaingrad.primitives.control import conform
from plaingrad.primitives.elementwise import equal
from plaingrad.primitives.indexing import POINT
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.places import AliasConflict, Cell, Clobbered, Shared
from plaingrad.staging.staged import Array, Int, Staged, wrap

# The way from a list to a part of an item: a runtime index at each table, and a child's number at each record.
Path = tuple[int | tuple[Int], ...]


def are_wanted(box: MutableObject | None) -> bool:
    """Whether the items of the list are to be referred to. Those of the caller's own lists are objects outside."""
    if box is None or isinstance(box, Reference):
        return box is not None
    if box.created_at == EXTERNAL:
        return False
    # Each hint is asked for, so that staging knows how far back any of them takes it.
    return True in [session().hints.has(Decision.REFER, origin) for origin in box.origins]


def item(box: MutableObject, index: Int) -> Value:
    """The item at an index that is in range."""
    root, path = (box.root, box.path) if isinstance(box, Reference) else (box, ())
    return _part(root, (*path, (index,)))


def is_there(box: MutableObject, index: Int, value: Value) -> bool:
    """Whether the value is a reference to that very item, as after `items[i] += ...`."""
    is_referred_to = (
        isinstance(value, Array | MutableObject) and are_wanted(box) and box.load().layout.allows_references
    )
    return is_referred_to and _is_unchanged(item(box, index), value)


def invalidate(box: MutableObject) -> None:
    """The items of the list are about to move."""
    root, depth = (box.root, len(box.path)) if isinstance(box, Reference) else (box, 0)
    for reference in session().part(_References).get(root, ()):
        if len(reference.path) > depth and not isinstance(reference.value, Clobbered):
            reference.store(Clobbered(reference.causes))


def _locate(table: Rows, path: Path) -> tuple[Layout, range, list[Int]]:
    """The layout at the end of the path, the numbers of its columns, and the index into each."""
    (index,), *rest = path  # type: ignore[misc]
    layout, numbers, indices = table.layout, range(len(table.columns)), [index]
    for step in rest:
        layout, part = list(layout.children())[step if isinstance(step, int) else 0]
        numbers, indices = numbers[part], [*indices, *(() if isinstance(step, int) else step)]
    return layout, numbers, indices


def _with_part(layout: Layout, path: Path, part: Layout) -> Layout:
    if not path:
        return part
    children, number = [child for child, _ in layout.children()], path[0] if isinstance(path[0], int) else 0
    children[number] = _with_part(children[number], path[1:], part)
    return composed(layout.tree, children, layout.distinct)


def _view(column: Array, indices: list[Int], exists: Atom | None = None) -> Array:
    sizes = column.shape[len(indices) :]
    view = views.window(column, [POINT] * len(indices) + [1] * len(sizes), [*indices, *[0] * len(sizes)], sizes)
    return views.existing_if(exists, view)


def _part(root: MutableObject, path: Path, exists: Atom | None = None) -> Value:
    table = root.load()
    layout, numbers, indices = _locate(table, path)
    tree = layout.tree
    if tree.kind in (None, Mixed, Text):
        return dynamic_lists.build(layout, [_view(table.columns[n], indices, exists) for n in numbers])
    if tree.is_tuple:
        return rebuilt(tree.kind, [_part(root, (*path, n), exists) for n in range(len(tree.children))])
    return Reference(root, path, tree, dynamic_lists.remedies(root, table.columns[0]), exists)


class Reference(MutableObject):
    """A container inside an item of `root`. As a place, it holds only whether it is clobbered.

    `exists` is as in a `ViewStep`.
    """

    __slots__ = ("causes", "exists", "path", "root")

    def __init__(self, root: MutableObject, path: Path, tree: Tree, causes: Causes, exists: Atom | None) -> None:
        super().__init__(list if tree.kind is Table else cast(type, tree.kind), None, root.origins, tree.subtype)
        self.root, self.path, self.causes, self.exists = root, path, causes, exists
        session().part(_References).setdefault(root, []).append(self)

    def memory(self) -> Iterator[Shared]:
        return (column.cell for column in self._table().columns)

    def _table(self) -> Rows:
        super().load()
        if not isinstance(table := self.root.load(), Rows) or not table.layout.allows_references:
            raise AliasConflict(self.causes)
        return table

    def load(self) -> Any:
        table = self._table()
        layout, numbers, indices = _locate(table, self.path)
        tree = layout.tree
        if tree.kind is Table:
            columns = tuple(_view(table.columns[n], indices, self.exists) for n in numbers)
            return Rows(next(layout.children())[0], columns)
        children = [_part(self.root, (*self.path, n), self.exists) for n in range(len(tree.children))]
        return children if tree.kind is list else dict(zip(tree.keys, children))

    def overwrite(self, value: Any) -> None:
        old = self.load()
        if isinstance(old, dict) and list(old) == list(value):
            for n, (before, after) in enumerate(zip(old.values(), value.values())):
                if not _is_unchanged(before, after):
                    self._set((*self.path, n), after)
        else:
            self._set(self.path, MutableObject(self.kind, value, self.origins, self.subtype))

    def set_item(self, index: Int, value: Value) -> None:
        """For an inner table, and an index that is in range."""
        if not _is_unchanged(item(self, index), value):
            self._set((*self.path, (index,)), value)

    def _set(self, path: Path, value: Value) -> None:
        table = self._table()
        layout, numbers, indices = _locate(table, path)
        try:
            wider = common_layout([layout, layout_of(value)])
            leaves = [wrap(leaf.atom) for leaf in dynamic_lists.leaves_of(value, wider)]
        except Unsupported:
            raise AliasConflict(self.causes) from None
        if wider.tree != layout.tree:
            if not wider.allows_references:
                raise AliasConflict(self.causes)
            table = dynamic_lists.as_rows(table, _with_part(table.layout, path[1:], wider), self.root)
            self.root.overwrite(table)
            numbers = _locate(table, path)[1]
        distinct = not wider.is_mutable or dynamic_lists.are_distinct([value], list(self.memory()))
        columns = list(table.columns)
        for n, leaf, kind in zip(numbers, leaves, wider.leaves):
            old = columns[n].cell
            if kind.ndim:
                # Views of the old column keep the array that is replaced, and other lists that hold it are clobbered.
                old.overwrite(old.load())
                columns[n] = Array(Cell(columns[n].atom))
            views.assign(view := _view(columns[n], indices), wrap(self._conformed(leaf, view)))
            columns[n].cell.pair(old, self.causes)
        if wider.is_mutable:
            dynamic_lists.pair([columns[n] for n in numbers], [value], self.causes)
        if wider.tree.kind not in (None, Mixed, Text):
            invalidate(self)
        new = dataclasses.replace(table.layout, distinct=distinct)
        if new != table.layout or any(a is not b for a, b in zip(columns, table.columns)):
            self.root.overwrite(Rows(new, tuple(columns), table.has_items))

    def _conformed(self, leaf: Staged, view: Array) -> Atom:
        for mine, theirs in zip(leaf.shape, view.shape):
            if isinstance(mine, int) and isinstance(theirs, int):
                if mine != theirs:
                    raise AliasConflict(self.causes)
            elif not same(mine, theirs):
                dynamic_lists.require_or_retry(equal(mine, theirs), self.causes)
        return conform(leaf, view.type)


class _References(dict[Shared, list[Reference]]):
    """Those that have been taken into each list."""


def _is_unchanged(old: Value, new: Value) -> bool:
    if isinstance(old, Reference) and isinstance(new, Reference):
        return old.root is new.root and same(old.path, new.path)
    return same(old, new)
