"""The layout of a join's φ-functions: a template describes a value by the slots that a region takes or returns."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from plaingrad.frontend.state.session import session
from plaingrad.frontend.structures.dynamic_lists import Rows, Shapes
from plaingrad.frontend.structures.layouts import Layout, Maybe
from plaingrad.frontend.values.objects import ContainerKind, MutableObject, PyObject, Variant
from plaingrad.frontend.values.queries import assemble, same
from plaingrad.ir import ArrayType, Atom, Const, Var, atom_size
from plaingrad.primitives.views import existing_if
from plaingrad.staging.places import Cell, Shared
from plaingrad.staging.staged import Array, Scalar, ViewStep


class Filling:
    """Builds values from templates. With `edge`, they are known to have come along that edge."""

    def __init__(self, atoms: Sequence[Atom], edge: int | None = None) -> None:
        self.atoms = atoms
        self.edge = edge
        self.made: dict[int, Shared] = {}


class Template:
    def fill(self, filling: Filling) -> Any:
        """A value, or a part of one: an atom, a cell, or the contents of a container."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Keep(Template):
    value: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Keep) and same(self.value, other.value)

    def fill(self, filling: Filling) -> Any:
        return self.value


@dataclass(frozen=True)
class Slot(Template):
    """An atom itself."""

    index: int

    def fill(self, filling: Filling) -> Any:
        return filling.atoms[self.index]


@dataclass(frozen=True)
class Object(Template):
    index: int
    kind: type | None
    is_new: bool
    reason: str = field(compare=False)

    def fill(self, filling: Filling) -> Any:
        return PyObject(filling.atoms[self.index], self.kind, self.is_new, self.reason)


@dataclass(frozen=True)
class RecordTemplate(Template):
    key: Hashable
    items: tuple[Template, ...]

    def fill(self, filling: Filling) -> Any:
        return assemble(self.key, [item.fill(filling) for item in self.items])


@dataclass(frozen=True)
class CallTemplate(Template):
    function: Callable[..., object]
    arguments: tuple[Template, ...]

    def fill(self, filling: Filling) -> Any:
        return self.function(*(argument.fill(filling) for argument in self.arguments))


@dataclass(frozen=True)
class NewCell(Template):
    """`number` is its place in the list of all that the join makes."""

    number: int
    index: int
    source: Template
    order: Template
    writeable: bool
    backing: Template
    serial: Template

    def fill(self, filling: Filling) -> Any:
        if self.number not in filling.made:
            cell = Cell(filling.atoms[self.index], order=self.order.fill(filling), writeable=self.writeable)
            filling.made[self.number], cell.source = cell, self.source.fill(filling)
            cell.serial = self.serial.fill(filling)
            if (backing := self.backing.fill(filling)) is not None:
                cell.back_with(backing)
        return filling.made[self.number]


@dataclass(frozen=True)
class NewBox(Template):
    number: int
    kind: type
    contents: Template
    origins: frozenset[Hashable]
    subtype: ContainerKind | None

    def fill(self, filling: Filling) -> Any:
        if self.number not in filling.made:
            contents = self.contents.fill(filling)
            filling.made[self.number] = MutableObject(self.kind, contents, self.origins, self.subtype)
        return filling.made[self.number]


@dataclass(frozen=True)
class View(Template):
    cell: Template
    steps: tuple[tuple[Any, tuple[Template, ...]], ...] = ()
    exists: Template = field(default_factory=lambda: Keep(None))

    def fill(self, filling: Filling) -> Any:
        cell = self.cell.fill(filling)
        steps = tuple(ViewStep(op, tuple(each.fill(filling) for each in operands)) for op, operands in self.steps)
        seen: ArrayType = cell.type
        for step in steps:
            (seen,) = step.primitive.result_types((Var(seen), *step.operands), ())
        array, exists = Array(cell, steps, seen), self.exists.fill(filling)
        array = array if exists is None else existing_if(exists, array)
        session().flow.joined_views[id(array)] = array
        return array


def is_fixed(type: ArrayType, steps: Sequence[tuple[Any, Sequence[Template]]]) -> bool:
    """Whether a view lies at constant places in an array of constant shape, and so is in bounds on every path."""
    operands = (operand for _, operands in steps for operand in operands)
    is_constant = all(isinstance(size, int) for size in type.shape)
    return is_constant and all(isinstance(x, Keep) and isinstance(x.value, Const) for x in operands)


def optional_shapes(items: Any, is_visible: Callable[[Any], bool]) -> Shapes | None:
    """Those of the leaves of rows that may hold None, if every edge can see their sizes."""
    if not isinstance(items, Rows) or items.layout.tree.kind is not Maybe:
        return None
    sizes = (size for column in items.columns for size in column.type.shape[1:])
    return [column.shape[1:] for column in items.columns] if all(map(is_visible, sizes)) else None


@dataclass(frozen=True)
class TableTemplate(Template):
    layout: Layout
    columns: tuple[Template, ...]
    has_items: bool
    filled: frozenset[int] = field(compare=False)  # The edges along which it surely has some.

    def fill(self, filling: Filling) -> Any:
        columns = tuple(column.fill(filling) for column in self.columns)
        return Rows(self.layout, columns, self.has_items or filling.edge in self.filled)


@dataclass(frozen=True)
class Union(Template):
    index: int
    options: tuple[tuple[int, Template], ...]  # Each after its tag.
    exact: bool
    widened: int | None
    edges: tuple[frozenset[int], ...] = field(compare=False)  # Those along which each option can come.

    def fill(self, filling: Filling) -> Any:
        templates, tag = dict(self.options), filling.atoms[self.index]
        session().flow.greatest_tags.setdefault(tag, max(templates))
        possible = [n for n, edges in zip(templates, self.edges) if filling.edge in edges] or list(templates)
        if isinstance(tag, Const) and atom_size(tag) in possible:
            possible = [int(tag.value)]
        options = {n: templates[n].fill(filling) for n in possible}
        if len(options) == 1:
            return options.popitem()[1]
        widened = None if self.widened is None else Scalar(filling.atoms[self.widened])
        return Variant(Scalar(tag), options, self.exact, widened=widened)
