"""Marshalling: hands staged values to code that Python runs, and takes back the arrays that it writes."""

from __future__ import annotations

import random
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from plaingrad.frontend.capture import overlaps
from plaingrad.frontend.capture.captures import captured, source_of
from plaingrad.frontend.capture.guards import Namespace, Source
from plaingrad.frontend.codegen.python_codegen import Renderer
from plaingrad.frontend.state.hints import escapes
from plaingrad.frontend.state.session import session
from plaingrad.frontend.values.callables import Closure, Intrinsic
from plaingrad.frontend.values.objects import MutableObject, PyObject, Value
from plaingrad.frontend.values.queries import class_of
from plaingrad.ir import Atom
from plaingrad.primitives import views
from plaingrad.primitives.shapes import size_atoms
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import TRACED
from plaingrad.staging.places import Cell
from plaingrad.staging.staged import Array, Scalar

_INERT = (str, bytes, int, np.random.Generator, np.random.RandomState, random.Random)
ON_PURPOSE = "it is given to code that always runs in Python"


class Marshal(Renderer):
    """Renders values for a callback, which gets NumPy scalars, arrays, and objects inside 0-d arrays."""

    def __init__(self, only_reads: bool, reason: str | None = None, shares: bool = False) -> None:
        super().__init__(Namespace())
        self.only_reads, self.reason = only_reads, reason
        self.shares = shares  # Whether an array from outside, or a view of one, is no copy. It must be up to date.
        self.shared: set[int] = set()  # The positions of those.
        self.atoms: list[Atom] = []
        self.arrays: dict[Any, tuple[Array, int]] = {}
        self.is_inert = True  # Whether nothing that has been rendered leads to the program's state or to its code.

    def _input(self, atom: Atom) -> int:
        self.atoms.append(atom)
        return len(self.atoms) - 1

    def scalar(self, value: Scalar) -> str:
        name = f"v{self._input(value.atom)}"
        if isinstance(value, PyObject):
            self.is_inert &= value.kind in _INERT
            return f"{name}.item()"
        return f"{type(value.dtype.type(0).item()).__name__}({name})" if value.weak else name

    def array(self, value: Array) -> str:
        key = value.cell, value.steps
        if key not in self.arrays:
            self.arrays[key] = value, self._input(value.atom)
        return f"a{self.arrays[key][1]}"

    def indices(self, atom: Atom) -> str:
        return f"v{self._input(atom)}"

    def outside(self, value: Value) -> str | None:
        self.is_inert &= class_of(value) in (list, dict, set, str)
        if isinstance(value, MutableObject):
            if not self.only_reads:
                session().hints.learn(escapes(value), self.reason or ON_PURPOSE)
                raise Unsupported("a container of compiled code is handed to Python")
            return None
        if (source := source_of(value)) is None:
            return None
        self._require_real(value)
        return self.scalar(captured().object_at(source, None))

    def constant(self, value: Any) -> str:
        return self.namespace.name(value) if self.only_reads else super().constant(value)

    def _require_real(self, function: Value) -> None:
        if isinstance(function, Closure) and TRACED in function.environment.namespace:
            raise Unsupported("a function that has no source hands Python another that it has made")
        for name in function.wrapped if isinstance(function, Intrinsic) else ():
            self._require_real(getattr(function, name))

    def function(self, *body: str) -> Callable[..., Any]:
        """A function of the atoms, with these lines."""
        by_cell: dict[Cell, dict[int, Array]] = {}
        for array, position in self.arrays.values():
            by_cell.setdefault(array.cell, {})[position] = array
        copies = [self._copy(cell, passed) for cell, passed in by_cell.items()]
        names = ", ".join(f"v{n}" for n in range(len(self.atoms)))
        return self.namespace.define(names, [*copies, *self.setup, *body])  # type: ignore[no-any-return]

    def _copy(self, cell: Cell, passed: dict[int, Array]) -> str:
        """The statement that copies the views of one cell."""
        name = self.namespace.name
        copies, values = (", ".join(f"{letter}{position}" for position in passed) for letter in "av")
        captures, (first, *others) = captured(), passed.values()
        if self.shares and not others and (outer := self._real(first)):
            self.shared |= passed.keys()
            return f"{copies} = {outer}"
        taken = next((taken for taken in captures.inputs if taken.cell is cell), None)
        contents, original, is_real = session().heap.originals.get(cell, (None, None, False))
        if self.shares and original is not None and cell.value is contents:
            self.shared.update(passed if is_real else ())
            own = "{}" if is_real else f"{name(as_strided)}({{}})"  # Its reference count tells whether it is kept.
            views_of_it = ", ".join(own.format(self._place(array)) for array in passed.values())
            return f"base = v{self._input(original)}.item(); {copies}, = {views_of_it},"
        if self.shares and taken is not None:
            self.shared |= passed.keys()
            real = (self._real(array) or self._place(array) for array in passed.values())
            return f"base = {self._outer(taken.source)}; {copies}, = {', '.join(real)},"
        if taken is not None and not taken.is_regular:
            blank = f"{name(np.empty_like)}({self._outer(taken.source)})"
        elif others or not views.is_writeable(first) or not all(step.primitive.keeps_order for step in first.steps):
            blank = f"{name(np.empty)}(({self.sizes(size_atoms(cell.type.shape))}), {name(cell.type.dtype)})"
        else:
            return f"{copies} = {name(np.array)}({values})"
        places = ", ".join(map(self._place, passed.values()))
        return f"base = {blank}; {copies}, = {name(overlaps.copies_like)}([{places}], [{values}], {cell.writeable})"

    def _outer(self, source: Source) -> str:
        return f"v{self._input(captured().object_at(source, None).atom)}.item()"

    def _real(self, array: Array) -> str | None:
        """The array itself, if it is from outside."""
        return None if (source := source_of(array)) is None else self._outer(source)

    def _place(self, array: Array) -> str:
        view = self.view("base", array.steps)
        return view if array.exists is None else f"{view} if v{self._input(array.exists)} else None"
