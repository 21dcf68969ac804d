"""Tracing: stages a function that has no source, by running its code on staged values.

It runs with copies of its globals and closure variables, which are captured like any others, so it changes
nothing outside. Where it branches on a runtime value, it runs again for each outcome (see `paths`).
"""

from __future__ import annotations

import ast
import dis
import enum
import functools
import math
import sys
import traceback
from collections.abc import Callable
from types import CellType, FunctionType, GeneratorType
from typing import Any

from plaingrad.frontend.capture.captures import adopt, captured
from plaingrad.frontend.control import branches, exceptions
from plaingrad.frontend.interpreter import paths
from plaingrad.frontend.operations import attributes, int_overflow, interop, operators, result_orders
from plaingrad.frontend.operations.special_methods import is_instance
from plaingrad.frontend.reflection import purity
from plaingrad.frontend.state.session import evaluator, narrowed, session
from plaingrad.frontend.syntax.source import nested_codes
from plaingrad.frontend.values.callables import Closure, Intrinsic, StagedCallable
from plaingrad.frontend.values.objects import UNBOUND, Arguments, Keywords, MutableObject, PyObject, Value, Variant
from plaingrad.frontend.values.queries import is_replica, is_static, map_items, rebuilt
from plaingrad.ir import Location, at, cursor
from plaingrad.primitives.elementwise import equal
from plaingrad.staging import hooks
from plaingrad.staging.errors import NeedsValue, Unsupported
from plaingrad.staging.hooks import TRACED

_EXHAUSTING = (sum, min, max, sorted, math.fsum, math.prod)
_WRITES = {"STORE_GLOBAL", "DELETE_GLOBAL", "IMPORT_NAME", "STORE_ATTR"}
_STAGED_BUILTINS = (len, int, float, min, max, sum, print, round, any, all, isinstance)


def trace(closure: Closure, args: Arguments, kwargs: Keywords) -> Value:
    code, no_source = closure.original.__code__, f"{closure.name} has no source"
    instructions = [instruction for inner in (code, *nested_codes(code)) for instruction in dis.get_instructions(inner)]
    changes = {i.opname for i in instructions if i.opname != "STORE_DEREF" or i.argval in code.co_freevars}
    if changes & {*_WRITES, "STORE_DEREF"} or code.co_exceptiontable:
        raise Unsupported(f"{no_source}, and does more than compute")
    names = {i.argval for i in instructions if i.opname == "LOAD_GLOBAL"}
    with at(Location(code.co_filename, code.co_firstlineno, closure.name, cursor.location)):
        if int_overflow.may_promote():
            raise Unsupported(f"{no_source}, and a number in it changes its type")
        return paths.explore(code, functools.partial(_follow, closure, names, args, kwargs), no_source)


def _follow(closure: Closure, names: set[str], args: Arguments, kwargs: Keywords, path: paths.Path) -> Value:
    """Run the function, which reads these globals, along one path."""
    code, no_source = closure.original.__code__, f"{closure.name} has no source"
    failures: list[Exception] = []
    lent: list[tuple[Any, Any]] = []

    def lend(value: Value) -> Any:
        real = _real(value)
        if isinstance(value, MutableObject) and not isinstance(real, _Module):
            lent.append((real, real.copy()))
        return real

    environment, captures = closure.environment, captured()
    values = {name: captures.global_variable(environment.namespace, name).value for name in names}
    namespace = {name: lend(value) for name, value in values.items() if value is not UNBOUND}
    namespace[TRACED] = path.decide
    cells = tuple(CellType(lend(environment.variables[name].value)) for name in code.co_freevars)
    function = FunctionType(code, namespace, closure.name, tuple(map(lend, closure.defaults)), cells)
    function.__kwdefaults__ = {name: lend(value) for name, value in closure.keyword_defaults.items()}
    arguments, keywords = list(map(lend, args)), {name: lend(value) for name, value in kwargs.items()}

    def run() -> Any:
        try:
            with hooks.intercepting(result_orders.call):
                result = function(*arguments, **keywords)
        except NeedsValue as error:
            session().hints.remedy(error)
            raise Unsupported(f"{no_source}, and needs a value that is known only at run time") from None
        except Unsupported:
            raise
        except Exception as error:  # Staged values are not quite the real ones, so Python must confirm most errors.
            if not (isinstance(error, IndexError | ZeroDivisionError) or _is_deliberate(error) or path.outcomes):
                raise Unsupported(f"{no_source}, and tracing it failed: {error}") from error
            failures.append(error)
            result = None
        if any(_identities(real) != _identities(before) for real, before in lent):
            raise Unsupported(f"{no_source}, and changes a container")
        return _unwrapped(result)

    result = interop.run(run)
    for error in failures:
        if isinstance(error, IndexError | ZeroDivisionError) or _is_deliberate(error):
            exceptions.throw_now(error)
        paths.give_up_here(f"{no_source}, and tracing it failed: {error}")
    return result


def _is_deliberate(error: Exception) -> bool:
    """Whether a `raise` in traced code has raised it, with nothing in it but that code's own constants."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    is_raised = dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RAISE") and TRACED in frame.f_globals
    return is_raised and all(any(arg is constant for constant in frame.f_code.co_consts) for arg in error.args)


def _identities(container: Any) -> list[Any]:
    entries = container.items() if isinstance(container, dict) else enumerate(container)
    return [(key, id(item)) for key, item in entries]


def _real(value: Value) -> Any:
    """What traced code gets for a staged value. Modules, functions and classes lead back into the frontend."""
    if isinstance(value, StagedCallable | Intrinsic) or any(value is builtin for builtin in _STAGED_BUILTINS):
        return _Callable(value)
    if isinstance(value, tuple):
        return rebuilt(type(value), map(_real, value))
    if isinstance(value, MutableObject) and is_instance(value) and not is_replica(value):
        return _Callable(value)
    if not is_static(value) or _is_harmless(value):
        return interop.export(value)
    proxies = session().profile.seen.setdefault(TRACED, {})  # One for each object, which `is` may test.
    return proxies.setdefault(id(value), (_Callable if callable(value) else _Module)(value))


def _result(value: Value) -> Any:
    """Python has made the object, perhaps by an effect, so it is too late to leave the whole function to Python."""
    return _Callable(value) if isinstance(value, PyObject) and value.kind else _real(value)


def _is_harmless(value: Any) -> bool:
    """Whether traced code may use the object itself, since all that it can do with it is pure."""
    if isinstance(value, type):
        is_basic = value.__module__ in ("builtins", "numpy") and (value is object or purity.is_pure(value))
        return is_basic or issubclass(value, BaseException)
    return purity.is_value(value) or isinstance(value, enum.Enum)


def _unwrapped(value: Any) -> Any:
    if isinstance(value, tuple | list | dict) and any(isinstance(item, _Module) for item in purity.leaves(value)):
        return (
            rebuilt(type(value), map(_unwrapped, value)) if isinstance(value, tuple) else map_items(value, _unwrapped)
        )
    return value.target if isinstance(value, _Module) else value


def _staged(value: Any) -> Value:
    return adopt(_unwrapped(value))


class _Module:
    def __init__(self, target: Value) -> None:
        self.target = target

    def __getattr__(self, name: str) -> Any:
        return _result(attributes.get(self.target, name))

    def __bool__(self) -> bool:
        return bool(operators.truth(self.target))

    def __eq__(self, other: Any) -> Any:
        return _result(operators.binary("eq", self.target, _staged(other)))

    def __hash__(self) -> int:
        return id(self.target)

    def __repr__(self) -> str:
        raise Unsupported("a function that has no source makes text of an object")


class _Callable(_Module):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if any(isinstance(arg, GeneratorType) for arg in args):  # Its code must run while staging goes on.
            if not any(self.target is function for function in _EXHAUSTING):
                raise Unsupported("a function that has no source passes on a generator")
            args = tuple(list(arg) if isinstance(arg, GeneratorType) else arg for arg in args)
        results: list[Value] = []
        keywords = {name: _staged(value) for name, value in kwargs.items()}
        call = functools.partial(evaluator().call, self.target, tuple(map(_staged, args)), keywords)
        state, caller = session(), sys._getframe(1)
        # What is learnt of a call is kept under its node, so each instruction gets one.
        node = state.profile.seen.setdefault((caller.f_code, caller.f_lasti), ast.Pass())
        with state.stack.using(calls=state.stack.position, node=node), hooks.intercepting(None):
            branches.complete(lambda: results.append(call()))
        return _result(_one_option(results[0], hooks.tester_in(caller)))


def _one_option(value: Value, decide: Callable[[Any], bool] | None) -> Value:
    """Traced code can hold no variant, so it takes one path for each option."""
    if not isinstance(value := narrowed(value), Variant) or decide is None:
        return value
    *tested, (_, last) = value.options.items()
    return next((option for tag, option in tested if decide(equal(value.tag, tag))), last)
