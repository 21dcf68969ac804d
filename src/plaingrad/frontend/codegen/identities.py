"""Alias check of an epilogue: it builds each array and container anew, which is right only if nothing else may be it.

a = x if c else y * 2;  return a, y      the join is staged again, and tracks which array `a` is
return [row for row in x if row[0] > 0]  the rows would be copies, so this does not compile
"""

from __future__ import annotations

import enum
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import NoReturn

from plaingrad.frontend.state.hints import Decision, Hint
from plaingrad.frontend.state.session import session
from plaingrad.frontend.structures import provenance, serials
from plaingrad.frontend.structures.dynamic_lists import Rows
from plaingrad.frontend.structures.item_references import Reference
from plaingrad.frontend.values.objects import EXTERNAL, MutableObject, Value
from plaingrad.primitives.views import RETURNED_ALIAS, UNKNOWN_LAYOUT
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.places import Cell, Shared
from plaingrad.staging.staged import Array

REMAKE = Hint(Decision.EXACT, UNKNOWN_LAYOUT)  # Have NumPy itself make each array that may or may not be a view.
FROM_OUTSIDE = "an array or a container that leaves compiled code may be, or be a view of, one from outside"
SHARED = "two arrays or containers that leave compiled code may be one, or share memory"


class Role(enum.Enum):
    ARRAY = "an array"
    CONTAINER = "a list, a dict, a set or an object"
    ARRAYS = "a column of a list whose items hold no containers"
    CONTAINERS = "a column of a list whose items do"


class Identities:
    """What one epilogue has built. With `is_final`, no Python goes on with the function."""

    def __init__(self, is_final: bool) -> None:
        self.is_final = is_final
        self._roles: dict[Shared, Role] = {}
        self._alternatives: list[Cell] = []
        self._numbered: set[Shared] = set()  # Those whose arrays are built once for each serial number.
        self._views: list[Array] = []

    def add_array(self, cell: Cell, is_traced: bool) -> None:
        """`is_traced` says that the epilogue gives the array from outside itself, wherever the cell stands for one."""
        self._numbered.update([cell] if serials.serial_of(Array(cell)) is not None else [])
        self._add(cell, self._roles.get(cell, Role.ARRAY), is_traced, self._alternatives)

    def add_view(self, view: Array) -> None:
        """A join makes its views anew, and Python could tell that by `is`."""
        joined, steps = session().flow.joined_views, [step.primitive for step in view.steps]
        for other in () if self.is_final else self._views:
            is_alike = other.cell is view.cell and [step.primitive for step in other.steps] == steps
            if is_alike and (id(view) in joined or id(other) in joined):
                raise Unsupported(SHARED)
        self._views.append(view)

    @contextmanager
    def among(self, options: Iterable[Value]) -> Iterator[None]:
        """Only one of the options is handed over, so they may share memory. One that has another name may not."""
        outer, options = self._alternatives, list(options)
        cells = [option.cell for option in options if isinstance(option, Array)]
        own = [cell for cell in cells if cell not in self._roles and cell.created_at != EXTERNAL]
        self._alternatives = own if len(cells) == len(options) else []
        try:
            yield
        finally:
            self._alternatives = outer

    def add_container(self, box: MutableObject) -> None:
        self._add(box, Role.CONTAINER, is_traced=False)
        if isinstance(box, Reference):
            self._add_columns(list(box.memory()), Role.CONTAINERS, is_traced=False)

    def add_rows(self, rows: Rows, is_traced: bool) -> None:
        role = Role.CONTAINERS if rows.layout.has_containers else Role.ARRAYS
        cells: list[Shared] = [column.cell for column in rows.columns]
        self._numbered.update(cells if is_traced and serials.are_kept() else [])
        self._add_columns(cells, role, is_traced)
        if not rows.layout.distinct and not (role is Role.ARRAYS and self._are_told_apart(*cells)):
            _refuse((), "a list of runtime length that leaves compiled code may hold one array or container twice")

    def _add_columns(self, cells: list[Shared], role: Role, is_traced: bool) -> None:
        if any(self._roles.get(cell) is Role.CONTAINERS for cell in cells):
            _refuse((), SHARED)
        for cell in cells:
            self._add(cell, role, is_traced, siblings=cells)

    def _add(self, place: Shared, role: Role, is_traced: bool, siblings: Iterable[Shared] = ()) -> None:
        outside = set(provenance.outside_aliases(place))
        for alias, causes in place.may_alias.items():
            if RETURNED_ALIAS in causes or alias in siblings:
                continue
            if alias in outside and not (is_traced and isinstance(alias, Cell)):
                if role is Role.ARRAY and _through_a_list(causes):
                    session().hints.learn([provenance.KEEP_TOKENS])
                _refuse(causes, FROM_OUTSIDE)
            if alias in self._roles:
                self._compare(place, alias, {role, self._roles[alias]}, causes)
        self._roles[place] = role

    def _compare(self, place: Shared, alias: Shared, roles: set[Role], causes: frozenset[Hashable]) -> None:
        if Role.CONTAINER in roles and roles & {Role.ARRAY, Role.ARRAYS}:  # The array in it is checked by itself.
            return
        if roles == {Role.ARRAY}:
            session().hints.track_exactly(causes)
        are_arrays = Role.CONTAINER not in roles and roles != {Role.CONTAINERS}
        if not (are_arrays and _through_a_list(causes) and self._are_told_apart(place, alias)):
            _refuse(causes, SHARED)

    def _are_told_apart(self, *places: Shared) -> bool:
        """What leaves a transform need not be."""
        if session().has_sites:
            return True
        session().hints.learn([provenance.KEEP_TOKENS, serials.KEEP_SERIALS])
        return self._numbered.issuperset(places)


def _through_a_list(causes: Iterable[Hashable]) -> bool:
    return any(isinstance(cause, Hint) and cause.decision is Decision.REFER for cause in causes)


def _refuse(causes: Iterable[Hashable], reason: str) -> NoReturn:
    """A hint to refer helps only with a table from outside, whose rows are then taken in one by one."""
    hints = session().hints
    hints.track_exactly([*causes, *[REMAKE] * (UNKNOWN_LAYOUT in causes)])
    refer = [cause for cause in causes if isinstance(cause, Hint) and cause.decision is Decision.REFER]
    hints.learn(hint for hint in refer if isinstance(hint.subject, str))
    raise Unsupported(reason)
