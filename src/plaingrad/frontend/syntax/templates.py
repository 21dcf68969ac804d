"""Quasi-quotation: builds syntax trees from text with holes in it."""

from __future__ import annotations

import ast


def parse(text: str, place: ast.AST, **parts: ast.expr | list[ast.stmt]) -> list[ast.stmt]:
    """The statements of `text`, on the first line of `place`, with each of `parts` where its name stands."""

    class Filler(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> object:
            return parts.get(node.id, node)

        def visit_Expr(self, node: ast.Expr) -> object:
            return self.visit(node.value) or ast.copy_location(ast.Pass(), node)

    module = ast.parse(text)
    for node in ast.walk(module):
        ast.copy_location(node, place)
    return Filler().visit(module).body  # type: ignore[no-any-return]
