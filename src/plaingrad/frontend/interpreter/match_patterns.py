"""Compiles the patterns of `match` to a chain of tests."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import cast

from plaingrad.frontend.control import branches
from plaingrad.frontend.control.backtracking import attempt
from plaingrad.frontend.interpreter import calls, expressions
from plaingrad.frontend.interpreter.frames import Frame
from plaingrad.frontend.operations import attributes, for_each, operators
from plaingrad.frontend.state.session import new_box, resolve
from plaingrad.frontend.values.objects import PyObject, Value
from plaingrad.frontend.values.queries import class_of, contents, has_payload
from plaingrad.staging.errors import Unsupported

_MATCH_THEMSELVES = (bool, int, float, str, bytes, list, tuple, dict, set)

Test = Callable[[], Value]


def matches(frame: Frame, pattern: ast.pattern, subject: Value) -> Value:
    """Whether the subject matches, as a bool that may be static. Names are bound on the way."""
    return attempt(lambda: _matches(frame, pattern, resolve(subject)))


def _all(tests: Sequence[Test]) -> Value:
    return branches.choose(tests[0](), lambda: _all(tests[1:]), lambda: False) if tests else True


def _each(frame: Frame, patterns: Sequence[ast.pattern], subjects: Sequence[Value]) -> Value:
    return _all([lambda p=p, s=s: matches(frame, p, s) for p, s in zip(patterns, subjects)])


def _matches(frame: Frame, pattern: ast.pattern, subject: Value) -> Value:
    match pattern:
        case ast.MatchValue(value):
            return operators.truth(operators.binary("eq", subject, expressions.evaluate(frame, value)))
        case ast.MatchSingleton(constant):
            return operators.identical(subject, constant)
        case ast.MatchAs(name=name) | ast.MatchStar(name=name):
            if name:
                frame.place(name).store(subject)
            inner = getattr(pattern, "pattern", None)
            return inner is None or matches(frame, inner, subject)
        case ast.MatchOr([first, *others]):
            flag, rest = matches(frame, first, subject), ast.MatchOr(others)
            return branches.choose(flag, lambda: True, lambda: bool(others) and matches(frame, rest, subject))
    kind = class_of(subject)
    if (
        kind is None
        or isinstance(subject, PyObject)
        or (has_payload(subject) and isinstance(pattern, ast.MatchMapping))
    ):
        raise Unsupported("a Python object is matched against a pattern")
    match pattern:
        case ast.MatchSequence(parts) if issubclass(kind, tuple | list | range):
            star = next((i for i, part in enumerate(parts) if isinstance(part, ast.MatchStar)), None)
            relation, least = ("eq", len(parts)) if star is None else ("ge", len(parts) - 1)
            fits = operators.binary(relation, operators.length(subject), least)
            return _all([lambda: fits, lambda: _each(frame, parts, for_each.unpack(subject, len(parts), star))])
        case ast.MatchMapping(key_nodes, parts, name) if issubclass(kind, dict):
            keys, entries = [expressions.evaluate(frame, key) for key in key_nodes], contents(subject)
            if name:
                frame.place(name).store(new_box(dict, {k: item for k, item in entries.items() if k not in keys}))
            return all(key in entries for key in keys) and _each(frame, parts, [entries[key] for key in keys])
        case ast.MatchClass(cls_node, positional, names, named):
            cls = cast(type, expressions.evaluate(frame, cls_node))
            if not issubclass(kind, cls):
                return False
            if cls in _MATCH_THEMSELVES:
                return _each(frame, positional, [subject])
            names = [*getattr(cls, "__match_args__", ())[: len(positional)], *names]
            present = all(calls.call(hasattr, (subject, name)) for name in names)
            return present and _each(frame, [*positional, *named], [attributes.get(subject, name) for name in names])
    return False
