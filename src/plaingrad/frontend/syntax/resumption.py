"""Generator lowering: rewrites a generator as a state machine, for a program that calls `next` on it.

    before:  A; yield x; B      after:  def _step_():
                                            if _state_ == 0: A; _state_ = 1; return (x,)
                                            _state_ = 0; B; _state_ = -1

`_state_` is the number of the `yield` at which it stopped, and 0 once it has found its way back there.
"""

from __future__ import annotations

import ast
import copy
import functools
import itertools
from collections.abc import Sequence
from typing import Any

from plaingrad.frontend.syntax.scopes import own_nodes, scope_of
from plaingrad.frontend.syntax.templates import parse
from plaingrad.staging.errors import Unsupported

_FINISH = "_state_ = -1\nreturn None"


@functools.lru_cache(maxsize=256)
def resumable(generator: ast.FunctionDef) -> ast.FunctionDef:
    """A function of the generator's parameters. It needs `_sequence_`, which gives random access to an iterable."""
    rewriter = _Rewriter()
    body = [*rewriter.block(copy.deepcopy(generator.body)), *parse(_FINISH, generator)]
    names = ", ".join(sorted({*scope_of(generator).locals, *rewriter.names}))
    text = f"def f():\n _state_ = 0\n def _step_():\n  nonlocal {names}\n return _step_\n {names}, = ()"
    (function,) = parse(text, generator)
    assert isinstance(function, ast.FunctionDef)
    step: Any = function.body[1]
    function.name, function.args, step.body = generator.name, generator.args, step.body + body
    return function


@functools.lru_cache(maxsize=256)
def as_function(node: ast.GeneratorExp) -> ast.FunctionDef:
    """The generator expression as a function of its first iterable."""
    body: list[ast.stmt] = [ast.Expr(ast.Yield(node.elt))]
    for clause in reversed(node.generators):
        for condition in reversed(clause.ifs):
            body = [ast.If(condition, body, [])]
        iterable = ast.Name("_first_", ast.Load()) if clause is node.generators[0] else clause.iter
        body = [ast.For(clause.target, iterable, body, [])]
    (function,) = parse("def genexpr(_first_): BODY", node, BODY=body)
    return ast.fix_missing_locations(function)  # type: ignore[return-value]


def _yields(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in own_nodes(statement))


class _Finisher(ast.NodeTransformer):
    def visit_Return(self, node: ast.Return) -> object:
        return parse(_FINISH, node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> object:
        return node


class _Rewriter:
    def __init__(self) -> None:
        self.count = 0  # Of the `yield`s so far, so that those inside a statement have a range of numbers.
        self.names = {"_state_"}

    def block(self, block: Sequence[ast.stmt]) -> list[ast.stmt]:
        rewritten: list[ast.stmt] = []
        for has_yield, group in itertools.groupby(block, _yields):
            statements = list(group)
            if has_yield:
                rewritten += [new for statement in statements for new in self._statement(statement)]
            else:
                plain = _Finisher().visit(ast.Module(statements, [])).body
                rewritten += parse("if not _state_: BODY", statements[0], BODY=plain)
        return rewritten

    def _inner(self, block: Sequence[ast.stmt]) -> tuple[list[ast.stmt], str]:
        """The block, and the test of whether the generator stopped inside it."""
        before, body = self.count, self.block(block)
        return body, f"{before} < _state_ <= {self.count}"

    def _statement(self, node: ast.stmt) -> list[ast.stmt]:
        match node:
            case ast.Expr(ast.Yield(value)):
                self.count += 1
                text = f"if not _state_:\n _item_ = ITEM,\n _state_ = {self.count}\n return _item_\n"
                return parse(f"{text}if _state_ == {self.count}: _state_ = 0", node, ITEM=value or ast.Constant(None))
            case ast.Expr(ast.YieldFrom(iterable)):
                loop = ast.For(ast.Name("_each_", ast.Store()), iterable, [], [])
                loop.body = [ast.Expr(ast.Yield(ast.Name("_each_", ast.Load())))]
                return self._statement(ast.fix_missing_locations(ast.copy_location(loop, node)))
            case ast.If(test, body, orelse):
                (then, inside), (otherwise, _) = self._inner(body), self._inner(orelse)
                text = f"if ({inside} if _state_ else TEST): THEN\nelse: OTHERWISE"
                return parse(text, node, TEST=test, THEN=then, OTHERWISE=otherwise)
            case ast.While(test, body, []):
                body, inside = self._inner(body)
                return parse(f"while ({inside} if _state_ else TEST): BODY", node, TEST=test, BODY=body)
            case ast.For(target, iterable, body, []):
                items, index = f"_items{len(self.names)}_", f"_index{len(self.names)}_"
                self.names |= {items, index}
                body, inside = self._inner(body)
                text = f"if not _state_: {items}, {index} = _sequence_(ITERABLE), 0\n"
                text += f"while ({inside} if _state_ else {index} < len({items})):\n"
                text += f" if not _state_: TARGET, {index} = {items}[{index}], {index} + 1\n BODY"
                return parse(text, node, ITERABLE=iterable, TARGET=target, BODY=body)
        raise Unsupported("a generator that is advanced by `next` yields from inside this kind of statement")
