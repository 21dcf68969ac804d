"""Marshalling: hands staged values to code that Python runs, and takes back the arrays that it writes."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from plaingrad.frontend.capture import overlaps
from plaingrad.frontend.capture.captures import captured, source_of
from plaingrad.frontend.capture.guards import Namespace, Source
from plaingrad.frontend.codegen.python_codegen import Renderer
from plaingrad.frontend.runtime.recording import backed
from plaingrad.frontend.state.hints import escapes
from plaingrad.frontend.state.session import session
from plaingrad.frontend.structures import provenance
from plaingrad.frontend.values.callables import Closure, Intrinsic
from plaingrad.frontend.values.objects import MutableObject, PyObject, Value
from plaingrad.frontend.values.queries import class_of
from plaingrad.ir import Atom
from plaingrad.primitives.shapes import size_atoms
from plaingrad.staging.axis_order import AxisOrder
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
        self.backable: set[int] = set()  # Those of the arrays that the call has made, and Python may keep for good.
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
            if not self.only_reads or (
                value.kind is dict and any(isinstance(key, MutableObject) for key in value.load())
            ):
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
        return self.define(*self.handover(), *self.setup, *body)

    def define(self, *lines: str, takes_arrays: bool = False) -> Callable[..., Any]:
        names = [f"v{n}" for n in range(len(self.atoms))] + [f"a{n}" for _, n in self.arrays.values() if takes_arrays]
        return self.namespace.define(", ".join(names), list(lines))  # type: ignore[no-any-return]

    def handover(self) -> list[str]:
        """The statements that set `a<n>` to each array that Python gets, and `b<n>` to the base of that."""
        by_cell: dict[Cell, dict[int, Array]] = {}
        for array, position in self.arrays.values():
            by_cell.setdefault(array.cell, {})[position] = array
        lines = []
        for cell, passed in by_cell.items():
            base, arrays = self._views_of(cell, passed)
            lines += [" = ".join(["base", *(f"b{n}" for n in passed), base]), f"{_listed('a', passed)} = {arrays}"]
        return lines

    def _views_of(self, cell: Cell, passed: dict[int, Array]) -> tuple[str, str]:
        """The one array that stands for the cell in Python, and the views of that."""
        name, backing = self.namespace.name, provenance.backing_of(cell)
        taken = next((taken for taken in captured().inputs if taken.cell is cell), None)
        wholes = [n for n, array in passed.items() if not array.steps]
        real = taken and self._outer(taken.source)
        if provenance.is_lent(backing):  # It is None in the options of a variant that have not come.
            value = f"{name(np.array)}(v{wholes[0] if wholes else self._input(cell.load())})"
            real = f"({value} if (base := {self.text(backing)}) is None else base)"
        if real and self.shares:
            self.shared |= passed.keys()
            sources = ((source_of(array), array, n) for n, array in passed.items())
            return real, "".join(f"{self._outer(s) if s else self._place(array, n)}, " for s, array, n in sources)
        self.backable.update(() if real else passed)
        places = "".join(f"{self._place(array, n)}, " for n, array in passed.items())
        axes, shape = cell.order.axes if isinstance(cell.order, AxisOrder) else (), size_atoms(cell.type.shape)
        new = f"{name(_blank)}(({self.sizes(shape)}), {name(cell.type.dtype)}, {axes})"
        blank, fill = f"{name(np.empty_like)}({real})" if real else new, name(overlaps.filled)
        # To hand over a row costs no more than the row.
        if real or (backing is None and cell.writeable and not wholes):
            return blank, f"{fill}([{places}], [{_listed('v', passed)}], {cell.writeable})"
        value = f"v{wholes[0] if wholes else self._input(cell.load())}"
        whole = f"{name(np.array)}({value}, order='C')"
        if axes or not cell.writeable:
            whole = f"{fill}([{blank}], [{value}], {cell.writeable})[0]"
        return whole if backing is None else f"{name(backed)}({self.text(backing)}, {whole})", places

    def _outer(self, source: Source) -> str:
        return f"v{self._input(captured().object_at(source, None).atom)}.item()"

    def _place(self, array: Array, position: int) -> str:
        view, unread = self.view("base", array.steps), f"{self.namespace.name(np.array)}(v{position})"
        return view if array.exists is None else f"({view} if v{self._input(array.exists)} else {unread})"


def _listed(letter: str, positions: Iterable[int]) -> str:
    return "".join(f"{letter}{n}, " for n in positions)


def _blank(shape: tuple[int, ...], dtype: Any, axes: tuple[int, ...]) -> Any:
    """It owns its memory, and so is the base of every view of it."""
    blank = np.empty([shape[axis] for axis in axes] or shape, dtype)
    return np.empty_like(blank.transpose(np.argsort(axes))) if axes else blank
