"""Stages a function that has no source, by running its code on staged values.

It runs with copies of its globals and closure variables, which are captured like any others, so it changes
nothing outside. It cannot branch on runtime values.
"""

from __future__ import annotations

import dis
import functools
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from plaingrad.frontend import attributes, calls, natives, paths
from plaingrad.frontend.session import session
from plaingrad.frontend.values import UNBOUND, Box, Closure, Function, Intrinsic
from plaingrad.ir import Location, at, cursor
from plaingrad.primitives.errors import NeedsValue, Unsupported
from plaingrad.primitives.staged import Staged, Value

MARK = "<traced>"  # A key of the globals of traced code, whose functions hold staged values.
_WRITES = {"STORE_GLOBAL", "DELETE_GLOBAL", "IMPORT_NAME", "STORE_ATTR"}
_STAGED_BUILTINS = (len, int, float, min, max, sum, print, round, any, all, isinstance)


def trace(closure: Closure, args: tuple[Value, ...], kwargs: dict[str, Value]) -> Value:
    code: CodeType = closure.original.__code__
    instructions = [instruction for inner in _codes(code) for instruction in dis.get_instructions(inner)]
    changes = {i.opname for i in instructions if i.opname != "STORE_DEREF" or i.argval in code.co_freevars}
    if changes & {*_WRITES, "STORE_DEREF"} or any(inner.co_exceptiontable and inner is code for inner in _codes(code)):
        raise Unsupported(f"{closure.name} has no source, and does more than compute")
    lent: list[tuple[Any, Any]] = []

    def lend(value: Value) -> Any:
        real = _real(value)
        if isinstance(value, Box):
            lent.append((real, real.copy()))
        return real

    environment, captures = closure.environment, session().captures
    names = {i.argval for i in instructions if i.opname == "LOAD_GLOBAL"}
    values = {name: captures.global_variable(environment.namespace, name).value for name in names}
    namespace = {name: lend(value) for name, value in values.items() if value is not UNBOUND}
    namespace[MARK] = True
    cells = tuple(CellType(lend(environment.variables[name].value)) for name in code.co_freevars)
    function = FunctionType(code, namespace, closure.name, tuple(map(lend, closure.defaults)), cells)
    function.__kwdefaults__ = {name: lend(value) for name, value in closure.keyword_defaults.items()}
    arguments, keywords = list(map(lend, args)), {name: lend(value) for name, value in kwargs.items()}

    def run() -> Value:
        try:
            result = function(*arguments, **keywords)
        except NeedsValue as error:
            session().remedy(error)
            raise Unsupported(
                f"{closure.name} has no source, and needs a value that is known only at run time"
            ) from None
        except (Unsupported, IndexError, ZeroDivisionError):
            raise
        except Exception as error:  # Staged values are not quite the real ones, so Python must confirm it.
            raise Unsupported(f"{closure.name} has no source, and tracing it failed: {error}") from error
        if any(_identities(real) != _identities(before) for real, before in lent):
            raise Unsupported(f"{closure.name} has no source, and changes a container")
        return result

    with at(Location(code.co_filename, code.co_firstlineno, closure.name, cursor.location)):
        return natives.run(run)


def _codes(code: CodeType) -> list[CodeType]:
    return [code, *(inner for const in code.co_consts if isinstance(const, CodeType) for inner in _codes(const))]


def _identities(container: Any) -> list[Any]:
    return [
        (key, id(item)) for key, item in (container.items() if isinstance(container, dict) else enumerate(container))
    ]


def _real(value: Value) -> Any:
    """What traced code gets for a staged value. Modules and functions lead back into the frontend."""
    if isinstance(value, ModuleType):
        return _Module(value)
    is_function = isinstance(value, Function | Intrinsic) or (callable(value) and not isinstance(value, type | Staged))
    if is_function or any(value is builtin for builtin in _STAGED_BUILTINS):
        return _Callable(value)
    return natives.export(value)


def _staged(value: Any) -> Value:
    return value.target if isinstance(value, _Module | _Callable) else natives.adopt(value)


class _Module:
    def __init__(self, target: Value) -> None:
        self.target = target

    def __getattr__(self, name: str) -> Any:
        return _real(attributes.get(self.target, name))


class _Callable(_Module):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        results: list[Value] = []
        keywords = {name: _staged(value) for name, value in kwargs.items()}
        call = functools.partial(calls.call, self.target, tuple(map(_staged, args)), keywords)
        if not paths.contain(lambda: results.append(call())):
            raise paths.Diverged
        return _real(results[0])
