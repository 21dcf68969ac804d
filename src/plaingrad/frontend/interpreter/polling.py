"""Finds the loops that wait for a flag, such as `while not control.stop`, which only another thread can set.

Compiled code reads outer state once. So Python has to run such a loop, and the test with it.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterator
from types import ModuleType

from plaingrad.frontend.interpreter.frames import Frame
from plaingrad.frontend.state.session import session
from plaingrad.frontend.syntax.scopes import own_nodes
from plaingrad.frontend.values.objects import EXTERNAL, MutableObject, Value
from plaingrad.frontend.values.queries import is_input, memory_of
from plaingrad.ir import Atom, Var
from plaingrad.staging.staged import Array, Scalar


def note_test(frame: Frame, node: ast.expr, truth: Value) -> None:
    """Mark the innermost loop if this test alone ends it, and reads outer state that the loop leaves as it is."""
    stack = session().stack
    if session().has_sites or not isinstance(stack.loop, ast.For | ast.While) or stack.loop_body is None:
        return
    if (name := _flags(stack.loop).get(node)) is None:
        return
    place = frame.place(name)
    is_object = isinstance(place.value, Array | MutableObject) and memory_of(place.value).created_at == EXTERNAL
    is_outer = is_object or is_input(place.value) or isinstance(place.value, ModuleType) or place.created_at == EXTERNAL
    if is_outer and (not isinstance(truth, Scalar) or _is_older(truth.atom, stack.loop_body.created_at)):
        session().flow.polling.add(stack.loop_body)


def _is_older(atom: Atom, time: int) -> bool:
    """Whether it depends only on what existed by then."""
    if not isinstance(atom, Var) or atom.created_at < time:
        return True
    return atom.node is not None and not atom.node.regions and all(_is_older(x, time) for x in atom.node.inputs)


@functools.lru_cache(maxsize=256)
def _flags(loop: ast.For | ast.While) -> dict[ast.expr, str]:
    """The tests that end the loop and only read a variable, an attribute or an item, each with its first name."""
    branches = (node for statement in loop.body for node in own_nodes(statement) if isinstance(node, ast.If))
    exits = [node.test for node in branches if isinstance(node.body[-1], ast.Break | ast.Return)]
    tests = [each for test in exits for each in _deciding(test, ast.Or)]
    tests += _deciding(loop.test, ast.And) if isinstance(loop, ast.While) else ()
    return {test: name for test in tests if (name := _root(test))}


def _deciding(test: ast.expr, operator: type[ast.boolop]) -> Iterator[ast.expr]:
    if isinstance(test, ast.BoolOp) and isinstance(test.op, operator):
        yield from (each for value in test.values for each in _deciding(value, operator))
    elif isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        yield from _deciding(test.operand, ast.Or if operator is ast.And else ast.And)
    else:
        yield test


def _root(test: ast.expr) -> str | None:
    match test:
        case ast.Name(name):
            return name
        case ast.Attribute(owner) | ast.Subscript(owner, ast.Constant()):
            return _root(owner)
        case ast.Compare(left, [ast.Eq() | ast.NotEq() | ast.Is() | ast.IsNot()], [ast.Constant()]):
            return _root(left)
    return None
