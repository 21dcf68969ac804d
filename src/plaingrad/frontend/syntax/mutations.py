"""Syntactic side-effect analysis: the names whose objects a piece of source must change in place.

A write that leaves the values as they were cannot be seen at run time, and yet it ends a derivative.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

import numpy as np

from plaingrad.frontend.syntax.scopes import own_nodes

READING_METHODS = {*dir(np.ndarray), "get", "keys", "values", "items", "index", "count"} - {
    *("fill", "put", "resize", "sort", "partition")
}


def surely_mutated(block: Sequence[ast.stmt]) -> set[str]:
    """The variables through which the block changes something under no condition, and that it never rebinds."""
    nodes = [node for statement in block for node in own_nodes(statement)]
    updated = {node.target for node in nodes if isinstance(node, ast.AugAssign)}
    names = (node for node in nodes if isinstance(node, ast.Name) and node not in updated)
    rebound = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    return {route[-1] for node in _unconditional(block) if (route := _route(node))} - rebound


def _unconditional(block: Sequence[ast.stmt]) -> Iterator[ast.AST]:
    for statement in block:
        if isinstance(statement, ast.For | ast.With):
            yield from _unconditional(statement.body)
        elif isinstance(statement, ast.Assign | ast.AugAssign | ast.Expr | ast.Return):
            yield from own_nodes(statement)
        if any(isinstance(node, ast.Return | ast.Break | ast.Continue) for node in own_nodes(statement)):
            return


def _route(node: ast.AST) -> list[str]:
    """If the node stores into something, or calls a method that may change it: its attributes, and then its name."""
    match node:
        case ast.Subscript(part, ctx=ast.Store() | ast.Del()) | ast.Attribute(part, ctx=ast.Store() | ast.Del()):
            pass
        case ast.AugAssign(target=part) | ast.keyword(arg="out", value=part):
            pass
        case ast.Call(func=ast.Attribute(part, name)) if name not in READING_METHODS:
            pass
        case _:
            return []
    route = []
    while isinstance(part, ast.Subscript | ast.Attribute):
        route.append(getattr(part, "attr", ""))
        part = part.value
    return [*route, getattr(part, "id", "")]
