"""The epilogue of a call: the graph's results, and the Python that writes back and rebuilds the returned value."""

from __future__ import annotations

from typing import Any

from plaingrad.backends.signature import Form
from plaingrad.frontend.capture.captures import Captures, source_of
from plaingrad.frontend.capture.guards import Source
from plaingrad.frontend.capture.inputs import Input
from plaingrad.frontend.codegen.python_codegen import Renderer
from plaingrad.frontend.state.hints import escapes
from plaingrad.frontend.state.session import narrowed, session
from plaingrad.frontend.structures import mixed_numbers
from plaingrad.frontend.values.objects import EXTERNAL, UNBOUND, MutableObject, Value, Variant
from plaingrad.frontend.values.queries import is_stand_in
from plaingrad.ir import Atom, size_atom
from plaingrad.staging.places import Cell
from plaingrad.staging.staged import Array, Scalar, atom_of, lift


class Results(Renderer):
    def __init__(self, captures: Captures) -> None:
        super().__init__(captures.guards.namespace)
        self.captures = captures
        self.atoms: list[Atom] = []
        self.forms: list[Form] = []
        self._cells = {taken.cell: taken.source.name for taken in captures.inputs if taken.cell}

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

    def scalar(self, value: Scalar) -> str:
        return self.output(value.atom, Form.PYTHON if value.weak else Form.SCALAR)

    def array(self, value: Array) -> str:
        """A view is returned as a view: of the caller's own array, if it is of an argument."""
        if (source := source_of(value)) is not None:
            return str(source.name)
        cell: Cell = value.cell
        if cell not in self._cells and self._may_view_an_input(cell):
            self._cells[cell] = self._remade(cell)
        if cell not in self._cells:
            self._cells[cell] = self._copy_or_source(cell)
        return self.view(self._cells[cell], value.steps)

    def _may_view_an_input(self, cell: Cell) -> bool:
        if cell.origin is None or cell.load() is not cell.origin.atom:
            return False
        base = cell.origin.array.cell
        return any(taken.cell is base for taken in self.captures.inputs) or self._may_view_an_input(base)

    def _remade(self, cell: Cell) -> str:
        """NumPy makes the array from the caller's own array, whose sizes and strides decide whether it is a view."""
        array, remake, _ = cell.origin
        made = f"{self.namespace.name(remake)}({self.array(array)}, ({self.sizes(map(size_atom, cell.type.shape))}))"
        self.setup.append(f"{(name := f't{len(self.setup)}')} = {made}")
        return name

    def _copy_or_source(self, cell: Cell) -> str:
        """A join's copy may stand for an array from outside, or for another result. The caller must get that itself."""
        source = narrowed(cell.source)
        is_traced = all(each is None or isinstance(each, Source) for each in mixed_numbers.options_of(source))
        for alias, causes in cell.may_alias.items():
            if alias in self._cells and not (is_traced and alias.created_at == EXTERNAL):
                session().hints.track_exactly(causes)
        text = self.output(cell.load(), Form.ARRAY)
        if not isinstance(source, Variant):
            return source.name if isinstance(source, Source) else text
        tag = self.scalar(source.tag)
        tests = (f"{each.name} if {tag} == {n} else " for n, each in source.options.items() if isinstance(each, Source))
        return f"({''.join(tests)}{text})"

    def indices(self, atom: Atom) -> str:
        return self.output(atom, Form.ARRAY)

    def outside(self, value: Value) -> str | None:
        source = source_of(value)
        return source and str(source.name)

    def written_inputs(self) -> list[Input]:
        return [taken for taken in self.captures.inputs if taken.final_value is not taken.var]

    def write_backs(self) -> list[str]:
        """Statements that give globals, closure variables and the caller's containers their new values."""
        variables = self.captures.variables.values()
        lines = [v.store.replace("{}", self.text(v.place.value)) for v in variables if v.place.value is not v.initial]
        for box, (source, initial) in self.captures.boxes.items():
            if box.load() is not initial:
                lines += self._write_back(box, source.name, initial)
        return lines

    def _write_back(self, box: MutableObject, name: str, initial: Any) -> list[str]:
        if is_stand_in(box):
            session().hints.learn(escapes(box), "it is changed in place")
        if box.kind is list:
            return [f"{name}[:] = {self.contents(box)}"]
        changed = {key: self.text(item) for key, item in box.load().items() if item is not initial.get(key, UNBOUND)}
        if box.kind is dict:
            deletions = [f"del {name}[{self.text(key)}]" for key in initial if key not in box.load()]
            return [*deletions, *(f"{name}[{self.text(key)}] = {text}" for key, text in changed.items())]
        unbound = self.namespace.name(UNBOUND)
        return [
            f"if (x := {text}) is not {unbound}: object.__setattr__({name}, {key!r}, x)"
            for key, text in changed.items()
        ]
