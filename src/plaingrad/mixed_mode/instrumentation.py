"""Instruments a function's source, so that Python can enter compiled regions and go on from where they stop.

    before:  A;  B      after:  if not _at_ and A.is_on: _at_ = A.enter(_cells_)
                                if _at_ <= 1: _at_ = 0;  A
                                if not _at_ and B.is_on: _at_ = B.enter(_cells_)
                                if _at_ <= 2: _at_ = 0;  B

Statements are numbered in source order. `_at_` is that of the one to which Python is skipping, or else 0. Each
variable lives in a cell, where regions read and write it.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Mapping, Sequence
from types import CodeType
from typing import Any

from plaingrad.frontend.syntax.scopes import own_nodes, scope_of
from plaingrad.frontend.syntax.source import FunctionNode, enclosing_class, nested_codes
from plaingrad.frontend.syntax.templates import parse

END, BREAK, RETURN = 1 << 20, -1, -2  # The other values of `_at_`. The first skips the rest of a block.
RESULT = "_result_"
_NAME = "_instrumented_"
_FUTURE_FLAGS = 0x1FE0000
_OBJECT = "<plaingrad object>"  # A constant that starts so stands for one of the points or the call sites.
_RETURN = f"if _at_ == {RETURN}: return {RESULT}"


class Layout:
    """The numbers of a function's statements, and the positions of its variables among the cells."""

    def __init__(self, code: CodeType, node: FunctionNode) -> None:
        self.code, self.node, self.scope = code, node, scope_of(node)
        self.owner = enclosing_class(code)
        self.nodes = [inner for top in self.scope.body for inner in own_nodes(top)]
        statements = [inner for inner in self.nodes if isinstance(inner, ast.stmt)]
        self.numbers = {statement: number for number, statement in enumerate(statements, start=1)}
        self.hidden = [RESULT, *(self.iterator_of(loop) for loop in statements if isinstance(loop, ast.For))]
        self.names = sorted({*self.scope.locals, *code.co_freevars, *self.hidden}, key=self._mangled)
        self.cells = {name: position for position, name in enumerate(self.names)}

    def iterator_of(self, loop: ast.stmt) -> str:
        return f"_iterator{self.numbers[loop]}_"

    def last_in(self, statement: ast.stmt) -> int:
        return max(self.numbers.get(node, 0) for node in own_nodes(statement))  # type: ignore[call-overload,no-any-return]

    def _mangled(self, name: str) -> str:
        is_private = self.owner and name.startswith("__") and not name.endswith("__")
        return f"_{(self.owner or '').lstrip('_')}{name}" if is_private else name


def instrument(
    layout: Layout, starts: Mapping[ast.stmt, Any], heads: Mapping[ast.stmt, Any], calls: Mapping[ast.Call, Any]
) -> CodeType:
    """The code with these points, before statements and at the heads of loops, and with these call sites."""
    rewriter, code, node = _Rewriter(layout, starts, heads, calls), layout.code, layout.node
    prologue = f"_at_ = {' = '.join(layout.hidden)} = 0\n_cells_ = (lambda: ({', '.join(layout.names)})).__closure__"
    (function,) = parse(f"def {_NAME}(): BODY", node, BODY=parse(prologue, node) + rewriter.block(layout.scope.body))
    assert isinstance(function, ast.FunctionDef)
    function.args = _without_defaults(node.args)
    # Private names are mangled as they were, and the free variables are the same.
    inner: list[ast.stmt] = parse(f"class {layout.owner}: BODY", node, BODY=[function]) if layout.owner else [function]
    bound = {layout.owner or _NAME}.difference(code.co_freevars)
    inner[:0] = [each for name in bound for each in parse(f"global {name}", node)]
    module = ast.Module(parse(f"def outer({', '.join(code.co_freevars)}): BODY", node, BODY=inner), [])
    compiled = compile(module, code.co_filename, "exec", code.co_flags & _FUTURE_FLAGS, dont_inherit=True)
    found = next(each for each in nested_codes(compiled) if each.co_name == _NAME)
    assert found.co_freevars == code.co_freevars
    return _linked(found, rewriter.objects, found.co_qualname, code.co_qualname).replace(co_name=code.co_name)


def _without_defaults(arguments: ast.arguments) -> ast.arguments:
    bare = copy.deepcopy(arguments)
    bare.defaults, bare.kw_defaults = [], [None] * len(bare.kwonlyargs)
    for argument in ast.walk(bare):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return bare


def _linked(code: CodeType, objects: Mapping[str, Any], old_name: str, name: str) -> CodeType:
    def linked(constant: Any) -> Any:
        if isinstance(constant, CodeType):
            return _linked(constant, objects, old_name, name)
        return objects.get(constant, constant.replace(old_name, name, 1)) if type(constant) is str else constant

    return code.replace(co_consts=tuple(map(linked, code.co_consts)), co_qualname=linked(code.co_qualname))


class _Rewriter:
    """It copies what it changes, since staging names places by the nodes of the original."""

    def __init__(
        self,
        layout: Layout,
        starts: Mapping[ast.stmt, Any],
        heads: Mapping[ast.stmt, Any],
        calls: Mapping[ast.Call, Any],
    ) -> None:
        self.layout, self.starts, self.heads, self.calls = layout, starts, heads, calls
        self.objects: dict[str, Any] = {}

    def block(self, block: Sequence[ast.stmt], may_skip: bool = False) -> list[ast.stmt]:
        rewritten: list[ast.stmt] = []
        for statement in block:
            if statement in self.starts:
                point, may_skip = repr(self._name(self.starts[statement])), True
                rewritten += parse(
                    f"if not _at_ and {point}.is_on:\n _at_ = {point}.enter(_cells_)\n {_RETURN}", statement
                )
            if not may_skip:
                rewritten.append(self._statement(statement))
            elif isinstance(statement, ast.If):
                rewritten += self._branch(statement)
            else:
                text = f"if _at_ <= {self.layout.numbers[statement]}:\n _at_ = 0\n BODY"
                rewritten += parse(text, statement, BODY=[self._statement(statement)])
        return rewritten + (parse("_at_ = 0", block[-1]) if may_skip and block else [])

    def _name(self, value: Any) -> str:
        self.objects[name := f"{_OBJECT}{len(self.objects)}"] = value
        return name

    def _branch(self, node: ast.If) -> list[ast.stmt]:
        own, middle, last = self.layout.numbers[node], self.layout.last_in(node.body[-1]), self.layout.last_in(node)
        text = f"if _at_ <= {last}:\n if (_at_ <= {middle} if _at_ > {own} else (_at_ := 0) or TEST): THEN\n else: ELSE"
        then, otherwise = self.block(node.body, True), self.block(node.orelse, True)
        return parse(text, node, TEST=self._copy(node.test), THEN=then, ELSE=otherwise)

    def _statement(self, node: ast.stmt) -> ast.stmt:
        if node not in self.heads:
            return self._copy(node)  # type: ignore[no-any-return]
        assert isinstance(node, ast.For | ast.While)
        point, jumps = repr(self._name(self.heads[node])), f"if _at_ == {BREAK}:\n   _at_ = 0\n   break\n  {_RETURN}"
        blocks = {"BODY": self.block(node.body, True), "ELSE": self.block(node.orelse)}
        if isinstance(node, ast.For):
            text = (
                f"for TARGET in {point}.start(ITEMS, _cells_):\n if {point}.is_on:\n  _at_ = {point}.enter(_cells_)\n"
            )
            text += f"  {jumps}\n BODY\nelse: ELSE"
            return parse(text, node, TARGET=node.target, ITEMS=self._copy(node.iter), **blocks)[0]
        text = f"while (_at_ != {END} if {point}.is_on and (_at_ := {point}.enter(_cells_)) else TEST):\n"
        text += f" if _at_ < 0:\n  {jumps}\n BODY\nelse:\n _at_ = 0\n ELSE"
        return parse(text, node, TEST=self._copy(node.test), **blocks)[0]

    def _copy(self, node: Any) -> Any:
        """A piece of syntax, with its blocks and its calls instrumented."""
        if isinstance(node, list):
            return self.block(node) if node and isinstance(node[0], ast.stmt) else list(map(self._copy, node))
        if not isinstance(node, ast.AST) or isinstance(node, _SCOPES):
            return node
        duplicate = copy.copy(node)
        vars(duplicate).update({name: self._copy(value) for name, value in ast.iter_fields(node)})
        if isinstance(node, ast.Call) and isinstance(duplicate, ast.Call) and node in self.calls:
            site = ast.copy_location(ast.Constant(self._name(self.calls[node])), node)
            method = ast.copy_location(ast.Attribute(site, "resolve", ast.Load()), node)
            duplicate.func = ast.copy_location(ast.Call(method, [duplicate.func], []), node)
        return duplicate


_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
