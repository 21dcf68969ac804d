"""Makes a failing program smaller, by edits of its syntax tree that keep it failing in the same way.

Each attempt costs a compile, so this knows the language, where Hypothesis would shrink the random choices blindly.
"""

from __future__ import annotations

import ast
import itertools
import warnings
from collections.abc import Callable, Iterator

from fuzz import checks, running

_SIMPLEST = ["0.5", "1", "x", "s", "n"]


def _statement_edits(block: list[ast.stmt], position: int) -> Iterator[list[ast.stmt]]:
    statement = block[position]
    yield [] if len(block) > 1 else [ast.Pass()]
    if not isinstance(statement, ast.FunctionDef | ast.ClassDef):
        for field in ("body", "orelse", "finalbody"):
            if inner := getattr(statement, field, None):
                yield inner


def _expression_edits(node: ast.expr) -> Iterator[ast.expr]:
    children = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
    yield from children
    yield from (inner for child in children for inner in ast.iter_child_nodes(child) if isinstance(inner, ast.expr))
    yield from (ast.parse(text, mode="eval").body for text in _SIMPLEST if children)


def _smaller_statements(tree: ast.Module) -> Iterator[str]:
    for node, field in itertools.product(list(ast.walk(tree)), ("body", "orelse", "finalbody")):
        if isinstance(block := getattr(node, field, None), list):
            for position in reversed(range(len(block))):
                for edit in _statement_edits(block, position):
                    setattr(node, field, [*block[:position], *edit, *block[position + 1 :]])
                    yield ast.unparse(tree)
                    setattr(node, field, block)
            if field == "orelse" and block:
                node.orelse = []
                yield ast.unparse(tree)
                node.orelse = block


def _smaller_expressions(tree: ast.Module) -> Iterator[str]:
    for node in [inner for top in tree.body if isinstance(top, ast.FunctionDef) for inner in ast.walk(top)]:
        for field, value in ast.iter_fields(node):
            items = value if isinstance(value, list) else [value]
            for position, item in enumerate(items):
                for edit in _expression_edits(item) if isinstance(item, ast.expr) else ():
                    edited = [*items[:position], edit, *items[position + 1 :]]
                    setattr(node, field, edited if value is items else edit)
                    yield ast.unparse(tree)
                    setattr(node, field, value)


def _errors_in_python(source: str) -> set[type] | None:
    """The exceptions that the program raises, or None if it is no longer a program."""
    try:
        with warnings.catch_warnings(action="error"):
            program = running.load_plain(source)
        records = []
        for p, n in checks.points(program):
            with running.line_limit():
                records.append(running.record_call(program, program.f, p, n))
    except (Exception, running.Endless):
        return None
    # What is an int on one path and a float on another becomes a float, which would pass for a fault.
    kinds = {(name, value.dtype.kind) for run in records for name, value in run.values.items()}
    if len(kinds) > len(dict(kinds)):
        return None
    return {type(run.error) for run in records if run.error}


def shrink(
    source: str,
    still_fails: Callable[[str], bool],
    attempts: int = 300,
    errors_in_python: Callable[[str], set[type] | None] = _errors_in_python,
) -> str:
    """The smallest program found in so many calls of `still_fails`."""
    errors, tried = errors_in_python(source) or set(), set()

    def is_better(candidate: str) -> bool:
        nonlocal attempts
        if not attempts or len(candidate) >= len(source) or candidate in tried:
            return False
        tried.add(candidate)
        if (found := errors_in_python(candidate)) is None or not found <= errors:
            return False
        attempts -= 1
        return still_fails(candidate)

    before, source = "", source.strip()
    while attempts and source != before:
        before = source
        for edits in _smaller_statements, _smaller_expressions:
            # After a success the search goes on from the same place, since the edits before it would mostly fail again.
            start = 0
            while better := next((e for e in _from(start, edits(ast.parse(source))) if is_better(e[1])), None):
                start, source = better
    return source + "\n"


def _from(start: int, candidates: Iterator[str]) -> Iterator[tuple[int, str]]:
    return itertools.islice(enumerate(candidates), start, None)
