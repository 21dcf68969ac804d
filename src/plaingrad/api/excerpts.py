"""Cuts one function out of its file, as a module of its own that compiles to the same bytecode and positions.

    file:     def make(gain, key="secret"):       excerpt:  def _(gain):
                  # A remark.
                  @logged                                       @_
                  def f(x):  # Another.                         def f(x):
                      return gain * x                               return gain * x

Stubs stand for the scopes around it, which decide what is a closure variable and how private names are mangled.
"""

from __future__ import annotations
import __future__

import ast
import io
import tokenize
from collections.abc import Iterator
from types import CodeType, FunctionType

from plaingrad.frontend.syntax import source
from plaingrad.frontend.syntax.source import FunctionNode, Parsed

_SCOPES = (ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def excerpt_of(function: FunctionType) -> str | None:
    code, namespace = function.__code__, function.__globals__
    for module in source.candidates(code, namespace):
        if node := source.find_in(module, code, namespace):
            return _excerpt(module, node, code)
    return None


def _excerpt(module: Parsed, node: FunctionNode, code: CodeType) -> str:
    *rows, last = module.text.encode().splitlines()[node.lineno - 1 : node.end_lineno]  # Columns count bytes.
    whole = b"\n".join([*rows, last[: node.end_col_offset]])
    before, text = whole[: node.col_offset].decode(), whole[node.col_offset :].decode()
    scopes = list(_scopes_around(node, module.tree))
    if isinstance(node, ast.Lambda):
        lines = _lambda(text, node, code, scopes)
    else:
        lines = [*_heading(before, node, code, scopes), before + text]
    # A method call is compiled in another way if its receiver is a name that the module imports.
    imported = sorted(_imported(module.tree) & {name.id for name in ast.walk(node) if isinstance(name, ast.Name)})
    return _without_comments("\n".join([*lines, *(f"import {name}" for name in imported), ""]))


def _heading(indent: str, node: ast.FunctionDef, code: CodeType, scopes: list[ast.AST]) -> list[str]:
    """The lines before a `def`. Each stub takes one, as the statement that it stands for did."""
    owner = next((scope for scope in reversed(scopes) if isinstance(scope, ast.ClassDef)), None)
    function = next((scope for scope in reversed(scopes) if not isinstance(scope, ast.ClassDef)), None)
    headers = {owner: f"class {owner and owner.name}:", function: f"def _({', '.join(code.co_freevars)}):"}
    stubs = [headers[scope] for scope in scopes if scope in headers] or ["if 1:"] * bool(indent)
    future = ["from __future__ import annotations"] * bool(code.co_flags & __future__.annotations.compiler_flag)
    before = [*future, *(indent[:depth] + stub for depth, stub in enumerate(stubs))]
    decorators = [f"{indent}@_", *[""] * (node.lineno - code.co_firstlineno - 1)] * bool(node.decorator_list)
    blank = [""] * (code.co_firstlineno - 1 - len(before))
    return [*blank, *before, *decorators]


def _lambda(text: str, node: ast.Lambda, code: CodeType, scopes: list[ast.AST]) -> list[str]:
    """A generator expression binds the closure variables, since that needs only one column before the lambda."""
    opening = "".join([f"class {scope.name}:" for scope in scopes if isinstance(scope, ast.ClassDef)][-1:]) + "("
    closing = f" for {', '.join(code.co_freevars)} in _)" if code.co_freevars else ")"
    if node.lineno > 1:
        return [*[""] * (node.lineno - 2), opening, " " * node.col_offset + text + closing]
    return [opening.encode().ljust(node.col_offset).decode() + text + closing if node.col_offset else text]


def _scopes_around(node: FunctionNode, parent: ast.AST) -> Iterator[ast.AST]:
    """The classes and functions whose bodies hold the node, the outermost first."""
    for child in ast.iter_child_nodes(parent):
        if not isinstance(child, ast.stmt) or child.lineno <= node.lineno <= (child.end_lineno or 0):
            if isinstance(child, _SCOPES) and any(node in ast.walk(statement) for statement in child.body):
                yield child
            yield from _scopes_around(node, child)


def _imported(node: ast.AST) -> set[str]:
    """The names that imports bind in the module's own scope."""
    if isinstance(node, ast.alias):
        return {node.asname or node.name.partition(".")[0]}
    inner = (child for child in ast.iter_child_nodes(node) if not isinstance(child, (*_SCOPES, ast.expr)))
    return set().union(*map(_imported, inner))


def _without_comments(text: str) -> str:
    lines = text.split("\n")
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        if token.type == tokenize.COMMENT:
            row, column = token.start
            lines[row - 1] = lines[row - 1][:column].rstrip()
    return "\n".join(lines)
