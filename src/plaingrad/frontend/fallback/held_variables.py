"""Globals and closure variables that have escaped to Python, so that each read or write of one is a site."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from plaingrad.frontend.capture.captures import captured
from plaingrad.frontend.fallback import scripts
from plaingrad.frontend.fallback.scripts import Script
from plaingrad.frontend.state.hints import Decision
from plaingrad.frontend.state.session import session
from plaingrad.frontend.values.objects import Value
from plaingrad.staging.places import Place

SHARED = "code that runs in Python changes it"


class Held(Place):
    """A variable that Python keeps: an item of a namespace, or the contents of a cell."""

    def __init__(self, read: str, write: str, operands: tuple[Value, ...]) -> None:
        self.read, self.write, self.operands = read, write, operands

    @property
    def value(self) -> Value:
        return scripts.execute(Script.pure(self.read, *self.operands), f"it reads a variable: {SHARED}")

    def store(self, value: Value) -> None:
        script = Script(self.write, (*self.operands, value), gives=type(None))
        scripts.execute(script, f"it assigns to a variable: {SHARED}")


@dataclass(frozen=True, eq=False)
class _Globals:
    entries: dict[str, Any]


def global_place(namespace: dict[str, Any], name: str) -> Place:
    if session().hints.has(Decision.ESCAPE, (id(namespace), name)):
        return Held(f"{{}}.entries[{name!r}]", f"{{}}.entries.__setitem__({name!r}, {{}})", (_Globals(namespace),))
    return captured().global_variable(namespace, name)


def closure_place(place: Place) -> Place:
    """The place of a closure variable from before the call."""
    if (source := captured().held_cells.get(place)) is None:
        return place
    return Held("{}.cell_contents", "setattr({}, 'cell_contents', {})", (captured().object_at(source, None),))
