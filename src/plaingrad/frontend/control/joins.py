"""SSA construction: merges the states in which paths reach the end of a branch, a loop's head or a call, by φ-slots."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

from plaingrad.frontend.control import phi_layout, tags
from plaingrad.frontend.control.edges import Edge, Owned, find_aliases, is_any_writeable, merge_options
from plaingrad.frontend.control.phi_layout import CallTemplate, Filling, Keep, RecordTemplate, Slot, Template
from plaingrad.frontend.control.slots import ByEdge, Slots
from plaingrad.frontend.state.hints import Decision, Hint, Reason, escapes
from plaingrad.frontend.state.session import Split, narrowed, session
from plaingrad.frontend.structures import dynamic_lists, layouts, mixed_numbers, provenance, serials, strings
from plaingrad.frontend.structures.item_references import Reference
from plaingrad.frontend.structures.mixed_numbers import NumberType
from plaingrad.frontend.structures.pytrees import Tree
from plaingrad.frontend.values.callables import Closure
from plaingrad.frontend.values.objects import (
    DEAD,
    EXTERNAL,
    UNBOUND,
    Lazy,
    MutableObject,
    Poison,
    PyObject,
    Value,
    Variant,
)
from plaingrad.frontend.values.queries import is_number, parts, same
from plaingrad.ir import BOOL, INDEX, ArrayType, Atom, Const
from plaingrad.primitives.promotion import python_type
from plaingrad.staging.axis_order import meet
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.places import AliasConflict, Cell, Clobbered, Place
from plaingrad.staging.staged import Array, Scalar

MOST_OPTIONS = 12
MAY_SHARE = "two names may share what one of them writes"


def _first(values: ByEdge) -> Any:
    return next(iter(values.values()))


class Join(Slots):
    """Templates for `places`, general enough for every edge.

    `subject` names the join in hints, and `remedies` may help with a value that cannot be joined. Those
    `for_new_keys` may help only with a dict that gains keys.
    """

    def __init__(
        self,
        edges: Sequence[Edge],
        places: Sequence[Place],
        start: int,
        subject: Hashable,
        remedies: Callable[[], Iterable[Hashable]] = frozenset,
        exact: bool = False,
        for_new_keys: frozenset[Hashable] = frozenset(),
    ) -> None:
        super().__init__(edges, start)
        self.places = places
        self.cause = Hint(Decision.EXACT, subject)
        self.exact = exact or session().hints.has(*self.cause)
        self._remedies, self.for_new_keys = remedies, for_new_keys
        self.originals: list[dict[int, Any]] = []  # For each new cell or box, the array or box that it stands for.
        self.cell_slots: dict[int, int] = {}
        self.tags: dict[int, tags.Tag] = {}  # By slot.
        self._tag_slots: dict[Hashable, int] = {}
        self._known: dict[Hashable, Template] = {}
        self._owned: dict[tuple[int, Cell], Owned] = {}
        self.templates = [self._place(place) for place in places]
        self.may_alias = find_aliases(self.originals, start, self.cause)

    @functools.cached_property
    def remedies(self) -> frozenset[Hashable]:
        return frozenset(self._remedies())

    def same_as(self, other: Join) -> bool:
        mine, theirs = ((j.places, j.types, j.templates, {t[:2] for t in j.may_alias}) for j in (self, other))
        return mine == theirs

    def enter(self, atoms: Sequence[Atom], edge: int | None = None) -> Filling:
        """Give each place its joined value. With `edge`, control is known to have come along that one."""
        filling = Filling(atoms, edge)
        for place, template in zip(self.places, self.templates):
            place.store(template.fill(filling))
        for number, other, causes, on in self.may_alias:
            alias = filling.made.get(other) if isinstance(other, int) else other
            if number in filling.made and alias is not None and edge in (None, on):
                filling.made[number].pair(alias, causes)
        return filling

    def _place(self, place: Place) -> Template:
        values = {k: edge.value(place) for k, edge in enumerate(self.edges)}
        if clobbered := [value.causes for value in values.values() if isinstance(value, Clobbered)]:
            return Keep(Clobbered(frozenset().union(*clobbered)))
        if isinstance(place, Cell):
            return self._atom(values, place.type)
        if isinstance(place, Reference):
            return Keep(None)
        return self._contents(place, values) if isinstance(place, MutableObject) else self._value(values, place.value)

    def _lost(self, reason: str, causes: frozenset[Hashable] = frozenset()) -> Template:
        return Keep(Poison(reason, causes | self.remedies | session().stack.pruning))

    def _value(self, values: ByEdge, before: Value = None) -> Template:
        known = session().flow.known
        values = {k: narrowed(v, known=self.edges[k].value(known)) for k, v in values.items() if v is not DEAD}
        if not values:
            return Keep(DEAD)
        for k, value in values.items():
            if isinstance(value, Variant) and value.exact:
                values[k] = merge_options(value, self.edges[k], self.places, self.start, self.cause)
        # Options that can share a template, each with the tags that lead to it on each edge.
        groups: dict[Hashable, tuple[ByEdge, dict[int, list[int]]]] = {}
        position = object()
        for k, value in values.items():
            for tag, option in value.options.items() if isinstance(value, Variant) else [(0, value)]:
                if isinstance(option, Poison):
                    return Keep(option)
                key: Hashable = self._kind(k, option, position, isinstance(value, Variant) and value.exact)
                while key in groups and not same(groups[key][0].get(k, option), option):
                    key = (key,)
                members, old_tags = groups.setdefault(key, ({}, {}))
                members[k] = option
                old_tags.setdefault(k, []).append(tag)
        texts = {key: n for key, (members, _) in groups.items() for n in strings.options_of(_first(members))}
        others = [key for key in groups if not isinstance(key, NumberType) and key not in texts]
        if len(others) > MOST_OPTIONS or len(texts) > strings.MOST_STRINGS:
            return self._lost("a variable takes too many different forms")
        wide = self._widened(values, [members for members, _ in groups.values()])
        options = [self._alike(members, wide) for members, _ in groups.values()]
        if lost := [option for option in options if isinstance(option, Keep) and isinstance(option.value, Poison)]:
            return lost[0]
        if len(options) == 1:
            return options[0]
        names = [key.tag if isinstance(key, NumberType) else texts.get(key) or others.index(key) for key in groups]
        numbers = {k: {t: n for n, (_, old) in zip(names, groups.values()) for t in old.get(k, ())} for k in values}
        is_old = isinstance(before, Variant) and self._visible(before.tag.atom)
        index = self._tag(tags.Tag(values, numbers, before if is_old else None))
        exact = self.exact or any(isinstance(value, Variant) and value.exact for value in values.values())
        edges = tuple(frozenset(members) for members, _ in groups.values())
        return phi_layout.Union(index, tuple(zip(names, options)), exact, wide, edges)

    def _tag(self, tag: tags.Tag) -> int:
        """Mixed numbers that change their types together share a slot, so that a test of one tells of all."""
        key = tag.identity() if all(map(mixed_numbers.type_of, tag.options())) else object()
        if key not in self._tag_slots:
            self._tag_slots[key] = self._slot(ArrayType((), INDEX), {k: k for k in tag.values}, tag.on_edge)
            self.tags[self._tag_slots[key]] = tag
        return self._tag_slots[key]

    def _widened(self, values: ByEdge, groups: list[ByEdge]) -> int | None:
        """The slot in which numbers of several types lie in their common dtype."""
        numbers = [members for members in groups if mixed_numbers.type_of(_first(members))]
        if len(numbers) < 2:
            return None
        dtype = mixed_numbers.common_type(tags.any_of(members.values()) for members in numbers).dtype
        having = {k: value for k, value in values.items() if any(k in members for members in numbers)}
        return self._slot(ArrayType((), dtype), having, lambda value: mixed_numbers.widened(value, dtype))

    def _kind(self, edge: int, value: Value, position: object, exact: bool) -> Any:
        """Equal for the values that one template can cover."""
        exact = exact or self.exact
        if number_type := mixed_numbers.type_of(value):
            return number_type
        match value:
            case PyObject(kind=type() as kind) if issubclass(kind, BaseException):  # Its class chooses the handler.
                return PyObject, kind
            case PyObject():
                return PyObject
            case Array() if exact:
                cell = value.cell if self._visible(value.cell) else self._own(edge, value.cell, position)
                return cell, *(step.primitive for step in value.steps)
            case Array():
                return Array, value.ndim, value.dtype
            case Reference():
                return value.root, *(step if isinstance(step, int) else None for step in value.path)
            case MutableObject() if exact and self._visible(value):
                return value
            case MutableObject():
                contents = self.edges[edge].value(value)
                return MutableObject, value.kind, value.subtype, tuple(contents) if isinstance(contents, dict) else None
            case Closure():
                return value.node, value.environment
        record = parts(value)
        return record[0] if record else (type(value), value if isinstance(value, Hashable) else id(value))

    def _alike(self, values: ByEdge, wide: int | None) -> Template:
        first = _first(values)
        unanimous = all(same(first, value) for value in values.values())
        if is_number(first) or isinstance(first, PyObject):
            if unanimous and not (isinstance(first, Scalar) and not self._visible(first.atom)):
                return Keep(first)
            return self._scalar(values, wide)
        if isinstance(first, Array):
            return self._array(values)
        if isinstance(first, MutableObject):
            if unanimous and self._visible(first):
                return Keep(first)
            return self._reference(values) if isinstance(first, Reference) else self._box(values)
        if record := parts(first):
            return self._record(record[0], {k: (parts(value) or record)[1] for k, value in values.items()})
        if isinstance(first, Closure | Lazy) and not (unanimous and self._outlives(first)):
            return self._lost("a function or an iterator is made inside a branch or a loop, and used after it")
        return Keep(first)

    def _outlives(self, value: Closure | Lazy) -> bool:
        if isinstance(value, Lazy):
            return value.created_at < self.start
        defaults = (*value.defaults, *value.keyword_defaults.values())
        is_visible = all(map(self._visible, value.environment.variables.values()))
        is_visible &= self._visible(value.attributes) or not any(edge.value(value.attributes) for edge in self.edges)
        return is_visible and all(isinstance(self._value({0: default}), Keep) for default in defaults)

    def _scalar(self, values: ByEdge, wide: int | None) -> Template:
        first = _first(values)
        if isinstance(first, PyObject):
            kind = first.kind if all(value.kind is first.kind for value in values.values()) else None
            is_new = all(value.is_new for value in values.values())
            return phi_layout.Object(self._slot(first.type, values), kind, is_new, first.reason)
        type = ArrayType((), mixed_numbers.dtype_of(first))
        index = wide if wide is not None and self.types[wide] == type else self._slot(type, values)
        return CallTemplate(Scalar, (Slot(index), Keep(bool(python_type(first)))))

    def _record(self, key: Hashable, items: Mapping[int, Sequence[Value]]) -> Template:
        return RecordTemplate(key, tuple(self._value(dict(zip(items, column))) for column in zip(*items.values())))

    def _array(self, arrays: dict[int, Array]) -> Template:
        edge, first = next(iter(arrays.items()))
        needed = [first.cell, *(operand for step in first.steps for operand in step.operands)]
        is_old = all(array is first for array in arrays.values()) and all(map(self._visible, needed))
        if is_old and (type(first) is not Array or first.cell.created_at == EXTERNAL) and first.exists is None:
            return Keep(first)  # It keeps its identity, which a view that is made anew would lose.
        if any(type(array) is not Array for array in arrays.values()):
            return self._lost("a flat iterator is made inside a branch or a loop")
        one_map = len({tuple(step.primitive for step in array.steps) for array in arrays.values()}) == 1
        owners = {self._owned.get((k, array.cell)) for k, array in arrays.items()}
        cell: Template
        if one_map and self._visible(first.cell) and all(array.cell is first.cell for array in arrays.values()):
            cell = Keep(first.cell)
        elif one_map and len(owners) == 1 and None not in owners:
            cell = self._new_cell(self._owned[edge, first.cell].arrays)
        else:
            cell = self._new_cell(arrays)
            return cell if isinstance(cell, Keep) else phi_layout.View(cell)
        if isinstance(cell, Keep) and isinstance(cell.value, Poison):
            return cell
        steps = []
        for s, step in enumerate(first.steps):
            operands = ({k: a.steps[s].operands[i] for k, a in arrays.items()} for i in range(len(step.operands)))
            templates = tuple(self._atom(atoms, self._type([a.type for a in atoms.values()])) for atoms in operands)
            steps.append((step.primitive, templates))
        is_fixed = phi_layout.is_fixed(first.cell.type, steps) and len({a.cell.type for a in arrays.values()}) == 1
        return phi_layout.View(cell, tuple(steps), Keep(None) if not steps or is_fixed else self._exists(arrays))

    def _exists(self, views: ByEdge) -> Template:
        """Whether control has come by a path that has made one of these views or references. None if all have."""
        flags = {k: view.exists or Const(True) for k, view in views.items()}
        if len(flags) == len(self.edges) and set(flags.values()) == {Const(True)}:
            return Keep(None)
        key = "exists", *flags.items()
        if key not in self._known:
            everywhere = dict.fromkeys(range(len(self.edges)), Const(False)) | flags
            self._known[key] = self._atom(everywhere, ArrayType((), BOOL))
        return self._known[key]

    def _own(self, edge: int, cell: Cell, position: object) -> Owned:
        """Each cell made on the way is carried once, by the first variable that refers to it."""
        if (edge, cell) not in self._owned:
            alike = (o for o in self._owned.values() if o.position is position and o.accepts(edge, cell))
            self._owned[edge, cell] = owned = next(alike, None) or Owned(position)
            owned.arrays[edge] = Array(cell)
        return self._owned[edge, cell]

    def _new_cell(self, arrays: dict[int, Array]) -> Template:
        key = tuple((k, array.cell, array.steps) for k, array in arrays.items())
        if key not in self._known:
            if lost := self._clobbered({k: array.cell for k, array in arrays.items()}):
                return lost
            index = self._slot(self._type([array.type for array in arrays.values()]), arrays)
            facts = self._source(arrays), self._order(arrays), is_any_writeable(arrays.values())
            backing = self._value(provenance.backings(arrays, lambda k, place: self.edges[k].value(place)))
            self._known[key] = phi_layout.NewCell(len(self.originals), index, *facts, backing, self._serial(arrays))
            self.cell_slots[len(self.originals)] = index
            self.originals.append(arrays)
        return self._known[key]

    def _serial(self, arrays: dict[int, Array]) -> Template:
        if (lost := serials.lost(arrays.values(), self.cause)) or not serials.are_kept():
            return Keep(lost)
        return CallTemplate(Scalar, (Slot(self._slot(ArrayType((), INDEX), arrays, serials.serial_of)),))

    def _source(self, arrays: dict[int, Array]) -> Template:
        sources: ByEdge = {k: provenance.source_in(array) for k, array in arrays.items()}
        if all(isinstance(source, Array) for source in sources.values()):
            return self._array(sources)
        return self._value({k: provenance.UNTRACED if isinstance(s, Array) else s for k, s in sources.items()})

    def _order(self, arrays: dict[int, Array]) -> Template:
        orders = {k: provenance.order_in(array) for k, array in arrays.items()}
        options = [option for order in orders.values() for option in provenance.orders_of(order)]
        return self._value(orders) if provenance.needs_tag(options) else Keep(meet(options))

    def _clobbered(self, places: dict[int, Any]) -> Template | None:
        found = [self.edges[k].value(place) for k, place in places.items()]
        causes = [value.causes for value in found if isinstance(value, Clobbered)]
        return Keep(Poison(MAY_SHARE, frozenset().union(*causes))) if causes else None

    def _reference(self, references: dict[int, Reference]) -> Template:
        first = _first(references)
        root = self._value(dict.fromkeys(references, first.root))
        if lost := self._clobbered(references) or (isinstance(root, Keep) and isinstance(root.value, Poison) and root):
            return lost
        path = self._value({k: reference.path for k, reference in references.items()})
        settings = map(Keep, (Tree(first.kind, subtype=first.subtype), first.causes))
        return CallTemplate(Reference, (root, path, *settings, self._exists(references)))

    def _box(self, boxes: dict[int, MutableObject]) -> Template:
        key = tuple(boxes.items())
        if key not in self._known:
            if lost := self._clobbered(boxes):
                return lost
            self._known[key] = self._lost("a container holds itself")
            first = _first(boxes)
            contents = self._contents(first, {k: self.edges[k].value(box) for k, box in boxes.items()})
            origins = frozenset().union(*(box.origins for box in boxes.values()))
            self._known[key] = phi_layout.NewBox(len(self.originals), first.kind, contents, origins, first.subtype)
            self.originals.append(boxes)
        return self._known[key]

    def _contents(self, box: MutableObject, contents: ByEdge) -> Template:
        # An unrolled loop keeps the container static. Failing that, Python has to hold it.
        unusable = self.remedies | session().stack.pruning | escapes(box)
        if box.kind is list:
            lengths = {len(items) if isinstance(items, list) else None for items in contents.values()}
            if len(lengths) == 1 and None not in lengths:
                return self._record((list,), contents)
            try:
                return self._table(box, contents)
            except Unsupported as error:
                return Keep(Clobbered(unusable | {Reason(error)}))
            except (Split, AliasConflict):
                return Keep(Clobbered(unusable))
        keys = {key: None for items in contents.values() for key in items}
        if box.kind in (dict, set) and any(list(items) != list(keys) for items in contents.values()):
            return Keep(Clobbered(unusable | self.for_new_keys | {Reason("its keys depend on the path taken")}))
        rows = {k: [items.get(key, UNBOUND) for key in keys] for k, items in contents.items()}
        return self._record((dict, *keys), rows)

    def _table(self, box: MutableObject, lists: ByEdge) -> Template:
        found, tables = [], {}
        for k, items in lists.items():
            with self.edges[k].resumed():
                found += dynamic_lists.layouts_in(items)
        layout = layouts.common_layout(found)
        if layout.chooses_strings and session().hints.untried(self.remedies):
            raise Unsupported("its strings are better known at compile time")
        shapes = next(filter(None, (phi_layout.optional_shapes(x, self._visible) for x in lists.values())), None)
        for k, items in lists.items():
            with self.edges[k].resumed():
                tables[k] = dynamic_lists.as_rows(items, layout, box, self.remedies, shapes)
        columns = [self._array({k: t.columns[c] for k, t in tables.items()}) for c in range(len(layout.leaves))]
        if lost := [column.value for column in columns if isinstance(column, Keep)]:
            return Keep(Clobbered(lost[0].causes))
        filled = frozenset(k for k, table in tables.items() if table.has_items)
        return phi_layout.TableTemplate(layout, tuple(columns), len(filled) == len(tables), filled)
