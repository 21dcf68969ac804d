"""Write buffering: a region appends to a list that Python holds, without taking in any of its earlier items.

before:  while ...: out.append(x)
after:   tail = [];  while ...: tail.append(x);  out.extend(tail)

Any other use of the list than `len` needs Python, which sees it only after the epilogue.
"""

from __future__ import annotations

from typing import cast

from plaingrad.backends.guard_program import Op
from plaingrad.frontend.capture.captures import CapturedVariable, OuterPlace, captured
from plaingrad.frontend.capture.guards import Source
from plaingrad.frontend.state.hints import Decision
from plaingrad.frontend.state.session import session
from plaingrad.frontend.values.objects import EXTERNAL, UNBOUND, MutableObject, PyObject, Value


def tail_of(held: PyObject) -> MutableObject | None:
    """The buffer for a list that a region has captured, if it can have one."""
    captures, found = captured(), _find(held)
    if found is None or not captures.is_part or session().stack.is_transformed:
        return None
    source, _ = found
    if session().hints.has(Decision.ESCAPE, key := _key(source)):
        return None
    if key not in captures.variables:
        tail = MutableObject(list, [], frozenset([key]))
        tail.created_at, store = EXTERNAL, f"{source.name}.extend({{}})"
        captures.variables[key] = CapturedVariable(OuterPlace(tail), UNBOUND, store, None, None, key)
    return cast(MutableObject, captures.variables[key].place.value)


def length_at_entry(held: PyObject) -> Value:
    captures, (source, items) = captured(), cast("tuple[Source, list[object]]", _find(held))
    return captures.take(captures.guards.call(len, source, label=f"the length of {source.label}"), len(items))


def require_no_aliases() -> None:
    """In a later call, another of the captured lists might be the same one, and would lack its tail."""
    captures, sources = captured(), [source for _, source, _ in _lists()]
    for source in sources:
        for other in sources if _key(source) in captures.variables else ():
            if other != source:
                captures.guards.require(source, Op.IS_NOT, other)


def _find(held: PyObject) -> tuple[Source, list[object]] | None:
    found = ((source, items) for items, source, x in _lists() if isinstance(x, PyObject) and x.atom is held.atom)
    return next(found, None)


def _lists() -> list[tuple[list[object], Source, Value]]:
    return [entry for entry in captured().taken.values() if type(entry[0]) is list]


def _key(source: Source) -> str:
    return f"the tail of {source.path}"
