"""Quasi-quotation: builds syntax trees from text with holes in it."""

from __future__ import annotations

import ast
from typing import Any


def position_of(place: ast.stmt | ast.expr) -> dict[str, Any]:
    return {name: getattr(place, name) for name in ("lineno", "col_offset", "end_lineno", "end_col_offset")}


def parse(text: str, place: ast.stmt | ast.expr, **parts: ast.expr | list[ast.stmt]) -> list[ast.stmt]:
    """The statements of `text`, where `place` is, with each of `parts` where its name stands."""
    position = position_of(place)

    def filled(node: Any) -> Any:
        if isinstance(node, list):
            return [each for item in map(filled, node) for each in (item if isinstance(item, list) else [item])]
        if isinstance(node, ast.Name) and node.id in parts:
            return parts[node.id]
        if isinstance(node, ast.Expr):  # A hole for a block.
            return filled(node.value) or ast.Pass(**position)
        if isinstance(node, ast.AST) and (node._fields or node._attributes):
            vars(node).update({name: filled(value) for name, value in ast.iter_fields(node)}, **position)
        return node

    return filled(ast.parse(text).body)  # type: ignore[no-any-return]
