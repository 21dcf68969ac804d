"""The epilogue of a call: the graph's results, and the Python that writes back and rebuilds the returned value."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from plaingrad.backends.changes import store_elements
from plaingrad.backends.signature import Form
from plaingrad.frontend.capture import overlaps
from plaingrad.frontend.capture.captures import Captures, source_of
from plaingrad.frontend.capture.guards import Source
from plaingrad.frontend.capture.inputs import Input
from plaingrad.frontend.codegen import stores
from plaingrad.frontend.codegen.identities import REMAKE, Identities
from plaingrad.frontend.codegen.python_codegen import Renderer
from plaingrad.frontend.reflection.builtin_bases import PAYLOAD
from plaingrad.frontend.reflection.plain_classes import set_attribute
from plaingrad.frontend.runtime.recording import backed
from plaingrad.frontend.state.hints import escapes
from plaingrad.frontend.state.session import narrowed, session
from plaingrad.frontend.structures import mixed_numbers, provenance, serials
from plaingrad.frontend.structures.dynamic_lists import Rows
from plaingrad.frontend.values.objects import EXTERNAL, UNBOUND, MutableObject, Poison, Value, Variant
from plaingrad.frontend.values.queries import is_foreign
from plaingrad.ir import Atom, size_atom
from plaingrad.primitives import views
from plaingrad.primitives.shapes import Permute, permute
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.places import Cell
from plaingrad.staging.staged import Array, Scalar, atom_of, lift


class Results(Renderer):
    def __init__(self, captures: Captures, hand_over: Callable[[Array], str] | None = None) -> None:
        """With `hand_over`, a site is about to see the result, and that names the arrays which the call has made."""
        super().__init__(captures.guards.namespace)
        self.captures, self._hand_over = captures, hand_over
        self.atoms: list[Atom] = []
        self.forms: list[Form] = []
        self._cells = {taken.cell: taken.source.name for taken in captures.inputs if taken.cell}
        self._views: dict[int, tuple[Array, str]] = {}  # By id, so that one view is one object.
        self._identities = Identities(is_final=not captures.is_part)

    def output(self, atom: Atom, form: Form) -> str:
        self.atoms.append(atom)
        self.forms.append(form)
        return f"r{len(self.atoms) - 1}"

    def returned(self, value: Value) -> str:
        """As `text`. A mixed number by itself is picked from the outputs by its position, which needs no Python."""
        if self.atoms or not mixed_numbers.is_mixed(value := narrowed(value)):
            return self.text(value)
        position = mixed_numbers.retagged(value, {tag: n for n, tag in enumerate(value.options, start=1)})
        return f"({self.sequence([Scalar(atom_of(position), weak=True), *map(lift, value.options.values())])})[r0]"

    def text(self, value: Value) -> str:
        if not isinstance(value, Variant):
            return super().text(value)
        with self._identities.among(value.options.values()):
            return super().text(value)

    def scalar(self, value: Scalar) -> str:
        return self.output(value.atom, Form.PYTHON if value.weak else Form.SCALAR)

    def array(self, value: Array) -> str:
        """A view is returned as a view: of the caller's own array, if it is of an argument."""
        if (source := source_of(value)) is not None:
            return str(source.name)
        if value.is_iterator:
            raise Unsupported("an iterator leaves compiled code")
        base = self._whole(value.cell)
        if not value.steps:
            return base
        if id(value) not in self._views:
            self._identities.add_view(value)
            text = self.view(base, value.steps)
            guard = "" if value.exists is None else f" if {self.scalar(Scalar(value.exists))} else None"
            self._views[id(value)] = value, self._named(text + guard)
        return self._views[id(value)][1]

    def _named(self, text: str) -> str:
        self.setup.append(f"{(name := f't{len(self.setup)}')} = {text}")
        return name

    @functools.cached_property
    def _built(self) -> str:
        """The table of the arrays that have been built, by serial number."""
        return self._named("{}")

    def _whole(self, cell: Cell) -> str:
        if provenance.is_lent(backing := provenance.backing_of(cell)) and cell.load():
            return self._cells.setdefault(cell, self.text(backing))
        is_intact = cell.origin is not None and cell.load() is cell.origin.atom
        is_remade = is_intact and (provenance.outside_aliases(cell) or session().hints.has(*REMAKE))
        if not is_remade and cell.created_at != EXTERNAL:
            self._identities.add_array(cell, provenance.is_traced(provenance.source_in(Array(cell))))
        if cell not in self._cells:
            self._cells[cell] = self._remade(cell) if is_remade else self._copy_or_source(cell)
        return self._cells[cell]

    def _remade(self, cell: Cell) -> str:
        """NumPy makes the array from the real one, whose sizes and strides decide whether it is a view."""
        array, remake, _ = cell.origin
        sizes = self.sizes(map(size_atom, cell.type.shape))
        return self._named(f"{self.namespace.name(remake)}({self.array(array)}, ({sizes}))")

    def _copy_or_source(self, cell: Cell) -> str:
        """A join's copy may stand for an array from outside. The caller must get that itself."""
        source, text = narrowed(cell.source), self._copy(cell)
        if not isinstance(source, Variant):
            return source.name if isinstance(source, Source) else text
        tag = self.scalar(source.tag)
        tests = (f"{each.name} if {tag} == {n} else " for n, each in source.options.items() if isinstance(each, Source))
        return f"({''.join(tests)}{text})"

    def _copy(self, cell: Cell) -> str:
        """A new array, laid out as NumPy's would be. The graph computes the transpose of one that is not in C order."""
        if self._hand_over is not None:
            return self._hand_over(Array(cell))
        order, name = provenance.order_in(Array(cell)), self.namespace.name
        if isinstance(cell.serial, Poison) and not all(each.is_dense for each in provenance.orders_of(order)):
            session().hints.track_exactly(
                () if session().has_sites else cell.serial.causes
            )  # It may be a strided view.
        if isinstance(order, Variant):
            axes = {tag: each.axes for tag, each in zip(order.options, provenance.orders_of(order))}
            chosen = f"{axes}.get({self.scalar(order.tag)})"
            text = self._named(f"{name(_in_order)}({self.output(cell.load(), Form.ARRAY)}, {chosen})")
        elif order.axes:
            text = self.output(permute(Array(cell), order.axes).atom, Form.ARRAY)
            text = self._named(f"{text}.transpose({Permute(order.axes).inverse})")
        else:
            text = self.output(cell.load(), Form.ARRAY)
        if not cell.writeable and cell.source is None:
            self.setup.append(f"{text}.flags.writeable = False")
        if (serial := serials.serial_of(Array(cell))) is not None:
            text = self._named(f"{self._built}.setdefault({self.output(serial.atom, Form.PYTHON)}, {text})")
        backing = provenance.backing_of(cell)
        return text if backing is None else self._named(f"{name(backed)}({self.text(backing)}, {text})")

    def contents(self, box: MutableObject) -> str:
        if box not in self.captures.boxes:
            self._identities.add_container(box)
        return super().contents(box)

    def columns(self, rows: Rows) -> list[str]:
        if not rows.layout.is_mutable:
            return [self.output(column.atom, Form.ARRAY) for column in rows.columns]
        arrays = [column for column, leaf in zip(rows.columns, rows.layout.leaves) if leaf.ndim]
        is_plain = rows.layout.has_plain_arrays
        is_unordered = not all(views.order_of(column).descends for column in arrays)
        if is_plain and (is_unordered or any(provenance.outside_aliases(column.cell) for column in arrays)):
            session().hints.learn([provenance.KEEP_TOKENS])
        tokens = {id(c): found for c in arrays if is_plain and (found := provenance.tokens_of(c)) is not None}
        if is_unordered and len(tokens) < len(arrays) and serials.are_kept():
            raise Unsupported("a list of runtime length that leaves compiled code holds views that are not in C order")
        self._identities.add_rows(rows, is_traced=is_plain and len(tokens) == len(arrays))
        return [self._column(column, tokens.get(id(column))) for column in rows.columns]

    def _column(self, column: Array, tokens: Array | None) -> str:
        if column.cell not in self._cells:
            self._cells[column.cell] = self.output(column.cell.load(), Form.ARRAY)
        text = self.view(self._cells[column.cell], column.steps)
        if tokens is None:
            return text
        known: list[Any] = session().part(provenance.Meanings)
        meanings = "".join(f"{each.name if isinstance(each, Source) else each.axes}, " for each in known)
        built = self._built if serials.are_kept() else None
        return f"{self.namespace.name(_items)}({text}, {self.output(tokens.atom, Form.ARRAY)}, ({meanings}), {built})"

    def indices(self, atom: Atom) -> str:
        return self.output(atom, Form.ARRAY)

    def outside(self, value: Value) -> str | None:
        source = source_of(value)
        return source and str(source.name)

    def written_inputs(self) -> list[Input]:
        return [taken for taken in self.captures.inputs if taken.final_value is not taken.var]

    def store_array(self, taken: Input) -> str:
        """The statement that updates an array that is not written in place. One that is not regular came as a copy."""
        final = self.output(taken.final_value, Form.ARRAY)
        if taken.is_regular and not (taken.has_gaps and session().has_sites):  # A site may write in the gaps.
            return f"{taken.source.name}[...] = {final}"
        copy = self.captures.guards.call(overlaps.regular_copy, taken.source)
        return f"{self.namespace.name(store_elements)}({taken.source.name}, {final}, {copy.name})"

    def write_backs(self) -> list[str]:
        """Statements that give globals, closure variables and the caller's containers their new values."""
        variables = self.captures.variables.values()
        changed = [v for v in variables if v.place.value is not v.initial]
        lines = [line for v in changed for line in stores.store(self, v.store, v.place.value, v.initial)]
        for box, (source, initial) in self.captures.boxes.items():
            if box.load() is not initial:
                lines += self._write_back(box, source.name, initial)
        return lines

    def _write_back(self, box: MutableObject, name: str, initial: Any) -> list[str]:
        if is_foreign(box):
            session().hints.learn(escapes(box), "it is changed in place")
        if box.kind is list:
            return stores.to_list(self, box, name, initial)
        is_dict = box.kind is dict
        lines = [f"del {name}[{self.text(key)}]" for key in initial if is_dict and key not in box.load()]
        for key, item in box.load().items():
            if item is not (old := initial.get(key, UNBOUND)) and key is not PAYLOAD:
                is_plain = box.kind is not threading.local and not (is_dict or hasattr(box.kind, key))
                is_plain &= all(option is not UNBOUND for option in mixed_numbers.options_of(item))
                setter = "object.__setattr__" if is_plain else self.namespace.name(_assign)
                place = self.text(key)
                statement = f"{name}[{place}] = {{}}" if is_dict else f"{setter}({name}, {place}, {{}})"
                lines += stores.store(self, statement, item, old, may_be_unbound=not is_dict and old is UNBOUND)
        return lines


def _assign(instance: Any, name: str, value: Any) -> None:
    if value is not UNBOUND:
        set_attribute(instance, name, value)
    elif name in getattr(instance, "__dict__", ()):
        del vars(instance)[name]
    else:
        with contextlib.suppress(AttributeError):  # An earlier write-back of this call may have deleted it.
            object.__delattr__(instance, name)


def _in_order(array: Any, axes: tuple[int, ...] | None) -> Any:
    return provenance.laid_out(array, axes) if axes else array


def _items(column: Any, tokens: Any, meanings: tuple[Any, ...], built: dict[int, Any] | None) -> list[Any]:
    """The arrays that the rows of a column stand for."""
    numbers, found = np.divmod(tokens, 2**provenance.MEANING_BITS)
    items = []
    for row, serial, meaning in zip(column, numbers.tolist(), map(meanings.__getitem__, found.tolist())):
        item = _in_order(row, meaning) if type(meaning) is tuple else meaning
        items.append(item if built is None or item is meaning else built.setdefault(serial, item))
    return items
