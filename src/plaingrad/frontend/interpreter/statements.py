"""Partial evaluation of statements. One that does not compile, and does not jump, is outlined and run by Python."""

from __future__ import annotations

import ast
import bisect
import importlib
from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType
from typing import Any, cast

from plaingrad.frontend.control import branches, exceptions, loops, traps
from plaingrad.frontend.control.backtracking import attempt
from plaingrad.frontend.interpreter import calls, contexts, definitions, expressions, match_patterns
from plaingrad.frontend.interpreter.expressions import assign, define, evaluate, evaluate_call, kept, operand_of, test
from plaingrad.frontend.interpreter.frames import Frame, LoopExits
from plaingrad.frontend.operations import (
    attribute_stores,
    attributes,
    for_each,
    interop,
    operators,
    static_attributes,
)
from plaingrad.frontend.state.hints import Restage
from plaingrad.frontend.state.owners import Exit, ExitKind
from plaingrad.frontend.state.session import Attempt, leave_to_python, resolve, session
from plaingrad.frontend.syntax.scopes import assigned
from plaingrad.frontend.values.objects import UNBOUND, Value
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Array


def run_block(frame: Frame, block: Sequence[ast.stmt]) -> None:
    """A new hint takes staging back only as far as the statement that first asked for it."""
    starts: list[Attempt] = []
    while len(starts) < len(block):
        frame.enter(statement := block[len(starts)])
        starts.append(Attempt())
        try:
            stage = partial(attempt, partial(_run, frame, statement), partial(_run_in_python, frame, statement))
            frame.run_statement(statement, partial(traps.unless_cold, statement, stage))
        except Restage as restage:
            earlier = bisect.bisect(starts, restage.since, key=lambda start: start.start)
            if not earlier or starts[earlier - 1].start < session().hints.irreversible:
                raise
            starts[earlier - 1].abandon()
            del starts[earlier - 1 :]


def finish(frame: Frame, result: Value, live: frozenset[str] = frozenset()) -> None:
    """Return from the function. A `finally` may still read the `live` variables."""
    frame.result.store(result)
    frame.keep_only(live)
    branches.leave(frame.on_return)


def _run_in_python(frame: Frame, statement: ast.stmt, error: Unsupported) -> None:
    live = frame.scope.live_after[statement]
    outputs = sorted(name for name in assigned([statement]) if name in live or name not in frame.scope.mortal)
    for name, value in zip(outputs, expressions.run_in_python(frame, statement, outputs, error)):
        frame.place(name).store(value)


def _run(frame: Frame, node: ast.stmt) -> None:
    match node:
        case ast.Assign(targets, value):
            result = evaluate(frame, value)
            for target in targets:
                assign(frame, target, result)
        case ast.AugAssign():
            _augment(frame, node)
        case ast.AnnAssign(target, _, annotated):
            if annotated is not None:
                assign(frame, target, evaluate(frame, annotated))
        case ast.Expr(value):
            evaluate_call(frame, value, used=False) if isinstance(value, ast.Call) else evaluate(frame, value)
        case ast.If(condition, body, orelse):
            flag = operand_of(frame, node, condition, test)
            branches.branch(flag, lambda: _run_arm(frame, node, body), lambda: _run_arm(frame, node, orelse))
        case ast.For() | ast.While():
            iterable = evaluate(frame, node.iter) if isinstance(node, ast.For) else None
            run_loop(frame, node, iterable, lambda: _run_arm(frame, node, node.orelse))
        case ast.Return(returned):
            finish(frame, returned and kept(frame, evaluate(frame, returned)), frame.scope.live_after[node])
        case ast.Break() if frame.loop:
            frame.keep_only(frame.scope.live_after[frame.loop.node] | frame.scope.live_after[node])
            branches.leave(frame.loop.on_break)
        case ast.Continue() if frame.loop:
            frame.keep_only(frame.scope.live_at_head[frame.loop.node] | frame.scope.live_after[node])
            branches.leave(frame.loop.on_continue)
        case ast.Break() | ast.Continue():  # Python is running the loop.
            leave_to_python(None)
        case ast.FunctionDef(name):
            decorators = [evaluate(frame, decorator) for decorator in node.decorator_list]
            function: Value = define(frame, node)
            for decorator in reversed(decorators):
                function = calls.call(decorator, (function,))
            frame.place(name).store(function)
        case ast.ClassDef(name):
            frame.place(name).store(definitions.define_class(frame, node))
        case ast.Assert(condition, message):
            error = ast.Constant(cast(Any, AssertionError))
            failing = ast.copy_location(ast.Call(error, [message] if message else [], []), node)
            branches.branch(test(frame, condition), lambda: None, lambda: _raise(frame, node, evaluate(frame, failing)))
        case ast.Raise(ast.expr() as exception, ast.expr() as cause):
            raised, reason = (_instance(evaluate(frame, part)) for part in (exception, cause))
            _raise(frame, node, attempt(lambda: exceptions.caused_by(raised, reason)))
        case ast.Raise(exception):
            _raise(frame, node, evaluate(frame, exception) if exception else frame.handling)
        case ast.Try():
            _try(frame, node)
        case ast.With(items):
            _with(frame, node, items)
        case ast.Match(subject, cases):
            _match(frame, node, evaluate(frame, subject), cases)
        case ast.Delete(targets):
            for target in targets:
                _delete(frame, target)
        case ast.Import() | ast.ImportFrom():
            _import(frame, node)
        case ast.Pass() | ast.Global() | ast.Nonlocal():
            pass
        case _:
            raise Unsupported(f"{type(node).__name__} statements are not compiled")


def _run_arm(frame: Frame, node: ast.stmt, block: Sequence[ast.stmt]) -> None:
    run_block(frame, block)
    frame.keep_only(frame.scope.live_after[node])


def _augment(frame: Frame, node: ast.AugAssign) -> None:
    load: Callable[[], Value]
    store: Callable[[Value], object]
    match node.target:
        case ast.Subscript(owner, index):
            operands = expressions.evaluate_indexed(frame, owner), evaluate(frame, index)
            load, store = partial(operators.get_item, *operands), partial(operators.set_item, *operands)
        case ast.Attribute(owner, name):
            operands = evaluate(frame, owner), frame.environment.mangle(name)
            load, store = partial(attributes.get, *operands), partial(attribute_stores.set_, *operands)
        case target:
            load, store = partial(evaluate, frame, target), partial(assign, frame, target)
    frame.enter(node.target)
    current, operand = load(), evaluate(frame, node.value)
    frame.enter(node)
    result = operators.in_place(operators.BINARY[type(node.op)], current, operand)
    frame.enter(node.target)
    collection = operands[0] if isinstance(node.target, ast.Subscript) else None
    # A view has been updated where it lies, and storing it there again would change nothing.
    if not (isinstance(collection, Array) and isinstance(result, Array) and result.cell is collection.cell):
        store(result)


def run_loop(frame: Frame, node: ast.For | ast.While, iterable: Value, on_finish: branches.Action) -> None:
    live = frame.scope.live_at_head[node]

    def whole(on_break: Exit) -> None:
        loop = LoopExits(node, on_break, Exit(ExitKind.CONTINUE, on_break.depth))

        def iteration(item: Value = None) -> None:
            def body() -> None:
                frame.on_iteration(node, iterable, item)
                if isinstance(node, ast.For):
                    assign(frame, node.target, item)
                run_block(frame, node.body)
                frame.keep_only(live)

            with frame.using(loop=loop):
                branches.until(loop.on_continue, body)

        frame.keep_only(live)
        frame.enter(node)
        if isinstance(node, ast.For):
            for_each.each(iterable, iteration)
        else:
            loops.conditional(lambda: test(frame, node.test), iteration)
        on_finish()

    for_each.with_exit(whole)


def _raise(frame: Frame, node: ast.stmt, exception: Value) -> None:
    frame.enter(node)
    if exception is None:
        leave_to_python(None)  # It may be handling one.
        exceptions.throw_now(RuntimeError("No active exception to reraise"))
    exceptions.throw(exceptions.while_handling(_instance(exception), frame.handling))


def _instance(exception: Value) -> Value:
    return calls.call(exception) if isinstance(exception, type) else exception


def _try(frame: Frame, node: ast.Try) -> None:
    def handler(clause: ast.ExceptHandler) -> exceptions.Handler:
        def handle(exception: Value) -> None:
            with frame.using(handling=exception):
                if clause.name:
                    frame.place(clause.name).store(exception)
                run_block(frame, clause.body)
                if clause.name:
                    frame.place(clause.name).store(UNBOUND)

        kinds = interop.constant(evaluate(frame, clause.type)) if clause.type else BaseException
        return kinds if isinstance(kinds, tuple) else (kinds,), handle

    def protected() -> None:
        handlers = list(map(handler, node.handlers))
        exceptions.try_except(lambda: run_block(frame, node.body), handlers, lambda: run_block(frame, node.orelse))

    if node.finalbody:
        exceptions.try_finally(protected, lambda: run_block(frame, node.finalbody))
    else:
        protected()


def _with(frame: Frame, node: ast.With, items: Sequence[ast.withitem]) -> None:
    item, *others = items
    manager = operand_of(frame, item.context_expr, item.context_expr)

    def body(value: Value) -> None:
        if item.optional_vars is not None:
            assign(frame, item.optional_vars, value)
        _with(frame, node, others) if others else run_block(frame, node.body)

    attempt(lambda: contexts.enter(resolve(manager), body))


def _match(frame: Frame, node: ast.Match, subject: Value, cases: Sequence[ast.match_case]) -> None:
    if not cases:
        return
    case, *others = cases
    flag = match_patterns.matches(frame, case.pattern, subject)
    if (guard := case.guard) is not None:
        flag = branches.choose(flag, lambda: test(frame, guard), lambda: False)
    branches.branch(flag, lambda: _run_arm(frame, node, case.body), lambda: _match(frame, node, subject, others))


def _delete(frame: Frame, target: ast.expr) -> None:
    match target:
        case ast.Name(name) if name in frame.scope.locals:
            frame.place(name).store(UNBOUND)
        case ast.Subscript(collection, index):
            operators.delete_item(evaluate(frame, collection), evaluate(frame, index))
        case ast.Attribute(owner, name):
            attribute_stores.delete(evaluate(frame, owner), frame.environment.mangle(name))
        case _:
            raise Unsupported("this del is not compiled")


def _import(frame: Frame, node: ast.Import | ast.ImportFrom) -> None:
    for alias in node.names:
        if isinstance(node, ast.Import):
            module = interop.run(importlib.import_module, alias.name)
            top = alias.name.partition(".")[0]
            static_attributes.require_imported(alias.name if alias.asname else top)
            frame.place(alias.asname or top).store(module if alias.asname else importlib.import_module(top))
        else:
            request = node.module or "", frame.environment.namespace, None, [alias.name], node.level
            static_attributes.require_imported(cast(ModuleType, module := interop.run(__import__, *request)).__name__)
            frame.place(alias.asname or alias.name).store(attributes.get(resolve(module), alias.name))
