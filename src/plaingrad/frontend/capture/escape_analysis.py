"""Escape analysis of globals and closure variables: those that the user's functions reach when Python runs them.

Compiled code reads such a variable as the call starts, and writes it back as the call ends. If either side changes
one that the other can see, it is left to Python: each use of it is then a site.
"""

from __future__ import annotations

import ast
import dis
import functools
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from plaingrad.frontend.capture.captures import captured, source_of
from plaingrad.frontend.reflection.plain_classes import contents_of
from plaingrad.frontend.reflection.purity import Memoised
from plaingrad.frontend.state.hints import Decision
from plaingrad.frontend.state.session import session
from plaingrad.frontend.syntax import mutations
from plaingrad.frontend.syntax.source import find_definition, is_users
from plaingrad.frontend.values.callables import Closure, Intrinsic
from plaingrad.frontend.values.objects import MutableObject, Value
from plaingrad.frontend.values.queries import items_in
from plaingrad.staging.places import Place
from plaingrad.staging.staged import Array

SHARED = "both compiled code and a function that Python runs can reach it, and one of them changes it"


@dataclass(frozen=True)
class Reached:
    """A variable that Python can read. `subject` names it in hints, and `key` among the captured variables."""

    subject: Any
    key: Any
    rebinds: bool
    mutates: bool


class Exposed(dict[Reached, Any]):
    """The variables that Python may read, each with its namespace or cell."""


def expose(thing: Any, syntax: ast.AST | None = None, seen: set[int] | None = None) -> None:
    """Python may run this function, or the methods of this class. `syntax` is that of a function made by us."""
    seen = set() if seen is None else seen
    if id(thing) in seen:
        return
    seen.add(id(thing))
    if isinstance(thing, FunctionType) and (syntax or is_users(thing)):
        inner = list(_note_variables(thing, syntax or find_definition(thing.__code__, thing.__globals__)))
    else:
        inner = _functions_in(thing)
    for each in inner:
        expose(each, None, seen)


def _functions_in(thing: Any) -> list[Any]:
    match thing:
        case MethodType():
            return [thing.__func__, thing.__self__]
        case functools.partial():
            return [thing.func, *thing.args, *thing.keywords.values()]
        case Intrinsic():
            return [getattr(thing, name) for name in thing.wrapped]
        case property():
            return [thing.fget, thing.fset]
        case type():
            return [member for base in thing.__mro__ if is_users(base) for member in vars(base).values()]
        case FunctionType() | staticmethod() | classmethod() | Memoised():
            return [getattr(thing, "__wrapped__", None)]
    return [type(thing)]


def _note_variables(function: FunctionType, syntax: ast.AST | None) -> Iterator[Any]:
    """Record the variables that the function uses, and yield their values."""
    code, namespace, exposed = function.__code__, function.__globals__, session().part(Exposed)
    uses, mutated = _uses(code), None if syntax is None else mutations.mutated(syntax)
    cells = dict(zip(code.co_freevars, function.__closure__ or ()))
    found = [(namespace, name, op) for op, name in uses if op.endswith("GLOBAL")]
    modules = [namespace.get(name) for _, name, _ in found]
    for module in (each for each in modules if isinstance(each, ModuleType) and is_users(each)):
        found += [(vars(module), name, op) for op, name in uses if op.endswith("ATTR") and name in vars(module)]
    for owner, name, op in found:
        key = id(owner), name
        exposed[Reached(key, key, not op.startswith("LOAD"), mutated is None or name in mutated)] = owner
        yield owner.get(name)
    for op, name in uses:
        if op.endswith("DEREF") and name in cells:
            changes = mutated is None or name in mutated
            exposed[Reached(None, id(cells[name]), not op.startswith("LOAD"), changes)] = cells[name]
            yield contents_of(cells[name])


@functools.lru_cache(maxsize=1024)
def _uses(code: CodeType) -> frozenset[tuple[str, str]]:
    """The instructions that take a name, in the code and in that of the functions inside it."""
    own = {(i.opname, i.argval) for i in dis.get_instructions(code) if i.opname.endswith(("GLOBAL", "DEREF", "ATTR"))}
    return frozenset(own.union(*(_uses(inner) for inner in code.co_consts if isinstance(inner, CodeType))))


def settle() -> None:
    """Before a site: leave to Python whatever it can reach, if it may change that or compiled code has."""
    state = session()
    subjects: list[Hashable] = []
    for reached, owner in session().part(Exposed).items():
        if isinstance(owner, dict) and (reached.rebinds or reached.mutates):
            if state.profile.has(Decision.ESCAPE, reached.subject):
                continue
            if reached.rebinds:
                subjects.append(reached.subject)
            elif not isinstance(owner.get(reached.key[1]), ModuleType | type | FunctionType):
                captured().global_variable(owner, reached.key[1])
        if (variable := captured().variables.get(reached.key)) is None:
            continue
        parts = list(_mutable_parts(variable.initial, set()))
        if reached.rebinds or variable.place.value is not variable.initial:
            subjects.append(reached.subject or cell_of(variable.place)[0])
        if reached.rebinds or reached.mutates or any(map(_is_written, parts)):
            subjects += [source.path for source in map(source_of, parts) if source]
    state.profile.holds_variables |= bool(subjects)
    state.hints.escape(subjects, SHARED)


def _mutable_parts(value: Value, seen: set[int]) -> Iterator[Array | MutableObject]:
    if id(value) not in seen and isinstance(value, Array | MutableObject | tuple):
        seen.add(id(value))
        yield from () if isinstance(value, tuple) else [value]
        initial = captured().boxes.get(value, (None, ()))[1] if isinstance(value, MutableObject) else value
        for child in items_in(initial):
            yield from _mutable_parts(child, seen)


def _is_written(part: Array | MutableObject) -> bool:
    captures = captured()
    if isinstance(part, MutableObject):
        return part in captures.boxes and part.value is not captures.boxes[part][1]
    return any(taken.cell is part.cell and part.cell.value is not taken.var for taken in captures.inputs)


def cell_of(place: Place) -> tuple[Any, Value, int]:
    """For a captured closure variable: its subject in hints, a function that has it, and its position there."""
    for closure, _ in captured().origins.values():
        if isinstance(closure, Closure):
            for position, (name, other) in enumerate(closure.environment.variables.items()):
                if other is place:
                    return (closure.original.__code__, name), closure, position
    return None, None, 0
