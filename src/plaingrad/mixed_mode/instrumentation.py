"""Instruments a function's source, so that Python can enter compiled regions and go on from where they stop.

    before:  A;  B      after:  if not _at_ and A.is_on: _at_ = A.enter(_cells_)
                                if _at_ <= 1: _at_ = 0;  A
                                if not _at_ and B.is_on: _at_ = B.enter(_cells_)
                                if _at_ <= 2: _at_ = 0;  B

Statements are numbered in source order. `_at_` is that of the one to which Python is skipping, or else 0. Each
variable lives in a cell, where regions read and write it. The points and the call sites are free variables, since the
garbage collector does not see the constants of code.
"""

from __future__ import annotations

import ast
import copy
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import CellType, CodeType, FunctionType
from typing import Any

from plaingrad.frontend.interpreter.side_exits import is_resumable, iterator_name
from plaingrad.frontend.syntax.scopes import own_nodes, scope_of
from plaingrad.frontend.syntax.source import FunctionNode, enclosing_class, nested_codes
from plaingrad.frontend.syntax.templates import parse, position_of
from plaingrad.mixed_mode.cursors import unshared

END, BREAK, RETURN = 1 << 20, -1, -2  # The other values of `_at_`. The first skips the rest of a block.
Places = Mapping[Any, Any]  # Points or call sites, by their nodes.
RESULT = "_result_"
_NAME = "_instrumented_"
_FUTURE_FLAGS = 0x1FE0000
_RESERVED = re.compile(r"_(at|cells|result|instrumented|(iterator|object)\d+)_")
_RETURN = f"if _at_ == {RETURN}: _at_ = 0; return {RESULT}"
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


def uses_reserved_names(code: CodeType) -> bool:
    return any(map(_RESERVED.fullmatch, (*code.co_varnames, *code.co_cellvars, *code.co_freevars, *code.co_names)))


class Layout:
    """The numbers of a function's statements, and the positions of its variables among the cells."""

    def __init__(self, code: CodeType, node: FunctionNode, namespace: dict[str, Any]) -> None:
        self.code, self.node, self.scope, self.namespace = code, node, scope_of(node), namespace
        self.owner = enclosing_class(code)
        self.nodes = [inner for top in self.scope.body for inner in own_nodes(top)]
        statements = [inner for inner in self.nodes if isinstance(inner, ast.stmt)]
        self.numbers = {statement: number for number, statement in enumerate(statements, start=1)}
        self.hidden = [RESULT, *(iterator_name(loop) for loop in statements if isinstance(loop, ast.For))]
        self.names = sorted({*self.scope.locals, *code.co_freevars, *self.hidden}, key=self._mangled)
        self.cells = {name: position for position, name in enumerate(self.names)}

    def last_in(self, statement: ast.stmt) -> int:
        return max(self.numbers[node] for node in own_nodes(statement) if isinstance(node, ast.stmt))

    def is_builtin(self, name: str) -> bool:
        return name not in self.cells and name not in self.namespace

    def _mangled(self, name: str) -> str:
        is_private = self.owner and name.startswith("__") and not name.endswith("__")
        return f"_{(self.owner or '').lstrip('_')}{name}" if is_private else name


class Instrumented:
    """A function's code with these points, before statements and at the heads of loops, and with these call sites.

    The loops among `bodies` are versioned: one copy has no points, for a call that goes on after they are all off.
    """

    def __init__(self, layout: Layout, starts: Places, heads: Places, bodies: Places, calls: Places) -> None:
        rewriter = _Rewriter(layout, starts, heads, bodies, calls)
        self.code = _compiled(layout, rewriter.block(layout.scope.body), [*rewriter.objects])
        names = self.code.co_freevars
        self._cells = [CellType(rewriter.objects.get(name)) for name in names]
        self._own_positions = [names.index(name) for name in layout.code.co_freevars]

    def version_of(self, function: FunctionType) -> FunctionType:
        cells = self._cells.copy()
        for position, cell in zip(self._own_positions, function.__closure__ or ()):
            cells[position] = cell
        version = FunctionType(self.code, function.__globals__, None, function.__defaults__, tuple(cells))
        version.__kwdefaults__ = function.__kwdefaults__
        return version


def _compiled(layout: Layout, body: list[ast.stmt], objects: list[str]) -> CodeType:
    code, node = layout.code, layout.node
    prologue = f"_at_ = {' = '.join(layout.hidden)} = 0\n_cells_ = (lambda: ({', '.join(layout.names)},)).__closure__"
    (function,) = parse(f"def {_NAME}(): BODY", node, BODY=parse(prologue, node) + body)
    assert isinstance(function, ast.FunctionDef)
    function.args = _without_defaults(node.args)
    # Inside a class of the same name, private names are mangled as they were. That name itself must stay global.
    inner: list[ast.stmt] = [function]
    if layout.owner:
        declaration = "pass" if layout.owner in code.co_freevars else f"global {layout.owner}"
        inner = parse(f"{declaration}\nclass {layout.owner}: BODY", node, BODY=inner)
    module = ast.Module(parse(f"def outer({', '.join([*code.co_freevars, *objects])}): BODY", node, BODY=inner), [])
    compiled = compile(module, code.co_filename, "exec", code.co_flags & _FUTURE_FLAGS, dont_inherit=True)
    found = next(each for each in nested_codes(compiled) if each.co_name == _NAME)
    assert set(found.co_freevars) - set(objects) == set(code.co_freevars)
    return _renamed(found, found.co_qualname, code.co_qualname).replace(co_name=code.co_name)


def _without_defaults(arguments: ast.arguments) -> ast.arguments:
    bare = copy.deepcopy(arguments)
    bare.defaults, bare.kw_defaults = [], [None] * len(bare.kwonlyargs)
    for argument in ast.walk(bare):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return bare


def _renamed(code: CodeType, old: str, new: str) -> CodeType:
    """With the original's qualified name, in the functions and the classes that it defines too."""

    def renamed(constant: Any) -> Any:
        if isinstance(constant, CodeType):
            return _renamed(constant, old, new)
        return constant.replace(old, new, 1) if type(constant) is str else constant

    return code.replace(co_consts=tuple(map(renamed, code.co_consts)), co_qualname=renamed(code.co_qualname))


@dataclass
class _Rewriter:
    """It copies what it changes, since staging names places by the nodes of the original."""

    layout: Layout
    starts: Places
    heads: Places
    bodies: Places
    calls: Places
    objects: dict[str, Any] = field(default_factory=dict)
    _in_loop_region: bool = False  # Whether an enclosing loop has a point at its head.

    def block(self, block: Sequence[ast.stmt], may_skip: bool = False) -> list[ast.stmt]:
        rewritten: list[ast.stmt] = []
        for statement in block:
            if statement in self.starts:
                point, may_skip = self._name(self.starts[statement]), True
                text = f"if not _at_ and {point}.is_on:\n _at_ = {point}.enter(_cells_)\n {_RETURN}"
                rewritten += parse(text, statement)
            rewritten += self._skippable(statement) if may_skip else self._statement(statement)
        return rewritten + (parse("_at_ = 0", block[-1]) if may_skip and block else [])

    def _name(self, value: Any) -> str:
        self.objects[name := f"_object{len(self.objects)}_"] = value
        return name

    def _skippable(self, node: ast.stmt) -> list[ast.stmt]:
        own = self.layout.numbers[node]
        if isinstance(node, ast.If):
            return self._branch(node)
        if isinstance(node, ast.For | ast.While) and self._in_loop_region and is_resumable(node):
            text = f"if _at_ <= {self.layout.last_in(node.body[-1])}:\n if _at_ <= {own}: _at_ = 0\n BODY"
            return parse(text, node, BODY=self._loop(node, is_resumed=True))
        return parse(f"if _at_ <= {own}:\n _at_ = 0\n BODY", node, BODY=self._statement(node))

    def _branch(self, node: ast.If) -> list[ast.stmt]:
        own, middle, last = self.layout.numbers[node], self.layout.last_in(node.body[-1]), self.layout.last_in(node)
        text = f"if _at_ <= {last}:\n if (_at_ <= {middle} if _at_ > {own} else (_at_ := 0) or TEST): THEN\n else: ELSE"
        then, otherwise = self.block(node.body, True), self.block(node.orelse, True)
        return parse(text, node, TEST=self._copy(node.test), THEN=then, ELSE=otherwise)

    def _statement(self, node: ast.stmt) -> list[ast.stmt]:
        if isinstance(node, ast.For | ast.While) and (node in self.heads or node in self.bodies):
            return self._loop(node)
        return [self._copy(node)]

    def _body(self, loop: ast.For | ast.While) -> list[ast.stmt]:
        body = self.block(loop.body, may_skip=True)
        if loop not in self.bodies:
            return body
        name, plain = self._name(self.bodies[loop]), replace(self, starts={}).block(loop.body)
        text = f"if not _at_ and ({name}.is_quiet or {name}.falls_quiet()): PLAIN\nelse: BODY"
        return parse(text, loop, PLAIN=plain, BODY=body)

    def _loop(self, node: ast.For | ast.While, is_resumed: bool = False) -> list[ast.stmt]:
        """With `is_resumed`, `_at_` may name a statement of the body as the loop starts."""
        outer, point = self._in_loop_region, self._name(self.heads[node]) if node in self.heads else None
        self._in_loop_region |= point is not None
        blocks = {"BODY": self._body(node)}
        self._in_loop_region, blocks["ELSE"] = outer, self.block(node.orelse)
        is_on, enter = f"{point}.is_on and not _at_" if point else "False", f"{point}.enter(_cells_)"
        jumps = f"  if _at_ == {BREAK}: _at_ = 0; break\n  {_RETURN}"
        if isinstance(node, ast.While):
            test = f"(_at_ != {END} if {is_on} and (_at_ := {enter}) else _at_ or TEST)"
            text = f"while {test}:\n if _at_ < 0:\n{jumps}\n BODY\nelse:\n _at_ = 0\n ELSE"
            return parse(text, node, TEST=self._copy(node.test), **blocks)
        items = f"{iterator_name(node)} if _at_ else ITEMS" if is_resumed else "ITEMS"
        items = f"{point}.start({items}, _cells_)" if point else f"({items})"
        text = f"for TARGET in {items}:\n if {is_on}:\n  _at_ = {enter}\n{jumps}\n BODY\nelse: ELSE"
        iterable = self._unshared(node.iter) if point else self._copy(node.iter)
        return parse(f"{text}\n{iterator_name(node)} = None", node, TARGET=node.target, ITEMS=iterable, **blocks)

    def _unshared(self, node: ast.expr) -> ast.expr:
        """What a loop goes over, with the iterators hidden that the loop does not make itself."""
        match node:
            case ast.Call(ast.Name("range" as name)) if self.layout.is_builtin(name):
                return self._copy(node)  # type: ignore[no-any-return]
            case ast.Call(ast.Name("zip" | "enumerate" as name), args, keywords) if self.layout.is_builtin(name):
                if not any(isinstance(arg, ast.Starred) for arg in args) and (args or not keywords):
                    return ast.copy_location(ast.Call(node.func, list(map(self._unshared, args)), keywords), node)
        return _expression(f"{self._name(unshared)}(ITEMS)", node, ITEMS=self._copy(node))

    def _copy(self, node: Any) -> Any:
        """A piece of syntax, with its blocks and its calls instrumented."""
        if isinstance(node, list):
            return self.block(node) if node and isinstance(node[0], ast.stmt) else list(map(self._copy, node))
        if not isinstance(node, ast.AST) or isinstance(node, _SCOPES) or type(node) is ast.Name or not node._fields:
            return node
        duplicate = type(node)(**vars(node) | {name: self._copy(value) for name, value in ast.iter_fields(node)})
        return self._call(node, duplicate) if isinstance(duplicate, ast.Call) and node in self.calls else duplicate

    def _call(self, node: ast.AST, plain: ast.Call) -> ast.expr:
        """An innermost call comes in both forms, so that it costs nothing once its site is off."""
        site, resolved = self._name(self.calls[node]), copy.copy(plain)
        at = position_of(plain)

        def attribute(name: str) -> ast.expr:
            return ast.Attribute(ast.Name(site, ast.Load(), **at), name, ast.Load(), **at)

        resolved.func = ast.Call(attribute("resolve"), [plain.func], [], **at)
        if any(inner in self.calls for inner in own_nodes(node) if inner is not node):
            return resolved
        return ast.IfExp(attribute("is_on"), resolved, plain, **at)


def _expression(text: str, place: ast.expr, **parts: ast.expr) -> ast.expr:
    (statement,) = parse(f"return {text}", place, **parts)
    assert isinstance(statement, ast.Return) and statement.value
    return statement.value
