"""Partial evaluation of expressions, and assignment to targets."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Callable, Sequence
from types import GeneratorType, ModuleType
from typing import Any

from plaingrad.frontend.capture.captures import adopt, captured
from plaingrad.frontend.codegen import outlining
from plaingrad.frontend.control import branches, exceptions, loops
from plaingrad.frontend.control.backtracking import attempt
from plaingrad.frontend.fallback import scripts
from plaingrad.frontend.fallback.scripts import Script, spell_call
from plaingrad.frontend.interpreter import calls, polling
from plaingrad.frontend.interpreter.frames import Frame
from plaingrad.frontend.operations import (
    attribute_stores,
    attributes,
    containers,
    float_errors,
    for_each,
    iterators,
    object_keys,
    operators,
    widening,
)
from plaingrad.frontend.operations.recovery import made
from plaingrad.frontend.operations.special_methods import special_method
from plaingrad.frontend.state.hints import Decision, Hint
from plaingrad.frontend.state.session import leave_to_python, narrowed, new_box, resolve, session
from plaingrad.frontend.syntax import mutations, resumption
from plaingrad.frontend.syntax.scopes import assigned, evaluated, mentioned
from plaingrad.frontend.syntax.source import FunctionNode, is_ours
from plaingrad.frontend.values.callables import Closure
from plaingrad.frontend.values.objects import DEAD, UNBOUND, Keywords, MutableObject, Value, Variant
from plaingrad.ir import BOOL, at, cursor
from plaingrad.staging.errors import Unsupported, WholeFunctionFallback
from plaingrad.staging.places import Place
from plaingrad.staging.staged import Array, Scalar

Evaluate = Callable[[Frame, ast.expr], Value]
_UNARY = {ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"}
_CONVERSIONS: dict[int, Callable[[Any], str]] = {ord("s"): str, ord("r"): repr, ord("a"): ascii}


def evaluate(frame: Frame, node: ast.expr) -> Value:
    match node:
        case ast.Constant(constant):
            return constant
        case ast.Name(name):
            return kept(frame, _load(frame, node, name))
        case ast.BinOp(left, operator, right):
            operands = evaluate(frame, left), operand_of(frame, node, right)
            return operators.binary(operators.BINARY[type(operator)], *operands)
        case ast.Subscript(collection, index):
            return operators.get_item(evaluate_indexed(frame, collection), operand_of(frame, node, index))
        case ast.Attribute(owner, name):
            value = operand_of(frame, node, owner)
            if isinstance(value, ModuleType) and is_ours(frame.environment.namespace):  # No patch is meant for us.
                return adopt(getattr(value, name))
            return attributes.get(value, frame.environment.mangle(name))
        case ast.Call():
            return evaluate_call(frame, node)
        case ast.ListComp() | ast.SetComp() | ast.DictComp():
            return _or_in_python(frame, node, lambda: _comprehension(frame, node))
        case ast.List() | ast.Set() | ast.Dict():
            return _or_in_python(frame, node, lambda: _display(frame, node))
        case ast.UnaryOp(ast.Not(), operand):
            return operators.negation(operand_of(frame, node, operand, test))
        case ast.UnaryOp(operator, operand):
            return operators.unary(_UNARY[type(operator)], operand_of(frame, node, operand))
        case ast.Compare(left, relations, comparators):
            return _compare(frame, node, evaluate(frame, left), list(zip(relations, comparators)))
        case ast.BoolOp(_, values):
            return _short_circuit(frame, node, values)
        case ast.IfExp(condition, then, otherwise):
            flag = operand_of(frame, node, condition, test)
            return branches.choose(flag, lambda: evaluate(frame, then), lambda: evaluate(frame, otherwise))
        case ast.Tuple(items):
            return tuple(_sequence(frame, items))
        case ast.Slice(lower, upper, step):
            return slice(*(part and evaluate(frame, part) for part in (lower, upper, step)))
        case ast.Lambda():
            return define(frame, node)
        case ast.NamedExpr(target, value_node):
            assign(frame, target, value := evaluate(frame, value_node))
            return value
        case ast.JoinedStr(parts):
            return operators.deferred(str, _concatenate, *(evaluate(frame, part) for part in parts))
        case ast.FormattedValue(value_node, conversion, spec):
            value = evaluate(frame, value_node)
            return operators.deferred(str, _format, value, conversion, evaluate(frame, spec) if spec else "")
        case ast.Yield(value_node) if frame.on_yield:
            return frame.on_yield(value_node and evaluate(frame, value_node))
        case ast.YieldFrom(value_node) if frame.on_yield:
            for_each.each(operand_of(frame, node, value_node), frame.on_yield)
            return None
    return _display(frame, node)


def operand_of(frame: Frame, node: ast.expr | ast.stmt, part: ast.expr, how: Evaluate = evaluate) -> Value:
    """Evaluate a part of `node`. What is staged next comes from `node` itself."""
    value = how(frame, part)
    frame.enter(node)
    return value


def kept(frame: Frame, value: Value) -> Value:
    """A value that outlives the expression that made it."""
    if isinstance(value, Array) and value.is_iterator and not is_ours(frame.environment.namespace):
        raise WholeFunctionFallback("`.flat` is kept, and compiled code does not follow how far it has been iterated")
    return value


def evaluate_indexed(frame: Frame, node: ast.expr) -> Value:
    if isinstance(node, ast.Name):
        return _load(frame, node, node.id)
    if not isinstance(node, ast.Attribute | ast.Subscript):
        return evaluate(frame, node)
    with session().stack.using(indexed=node):
        return evaluate(frame, node)


def _concatenate(*parts: str) -> str:
    return "".join(parts)


def _format(value: Any, conversion: int, spec: str) -> str:
    return format(_CONVERSIONS[conversion](value) if conversion in _CONVERSIONS else value, spec)


def test(frame: Frame, node: ast.expr) -> Value:
    """The truth of an expression."""
    if isinstance(node, ast.BoolOp):
        return _connected(frame, node, node.values)
    truth = operators.truth(operand_of(frame, node, node))
    polling.note_test(frame, node, truth)
    return truth


def _load(frame: Frame, node: ast.expr, name: str) -> Value:
    place = frame.place(name)
    value: Value = place.value
    if value is DEAD or value is UNBOUND or isinstance(value, Variant):
        frame.enter(node)
        local = frame.environment.find(name) is not None
        message = f"cannot access local variable {name!r} where it is not associated with a value"
        error = UnboundLocalError(message) if local else NameError(f"name {name!r} is not defined")
        unbound = branches.has_option(value, lambda option: option is UNBOUND or option is DEAD)
        exceptions.throw_if(unbound, error)
        return narrowed(value)
    return value


def _connected(frame: Frame, node: ast.BoolOp, values: Sequence[ast.expr]) -> Value:
    first = test(frame, values[0])
    if len(values) == 1:
        return first
    frame.enter(node)
    return branches.connect(first, lambda: _connected(frame, node, values[1:]), isinstance(node.op, ast.Or))


def _short_circuit(frame: Frame, node: ast.BoolOp, values: Sequence[ast.expr]) -> Value:
    first = evaluate(frame, values[0])
    if len(values) == 1:
        return first
    frame.enter(node)
    flag, deciding = operators.truth(first), isinstance(node.op, ast.Or)
    known = deciding if isinstance(first, Scalar) and first.dtype == BOOL and first.weak else first

    def rest() -> Value:
        return _short_circuit(frame, node, values[1:])

    return branches.choose(flag, lambda: known, rest) if deciding else branches.choose(flag, rest, lambda: known)


def _compare(frame: Frame, node: ast.Compare, left: Value, links: list[tuple[ast.cmpop, ast.expr]]) -> Value:
    (operator, right_node), *others = links
    right = operand_of(frame, node, right_node)
    if isinstance(operator, ast.Is | ast.IsNot):
        result = operators.identical(left, right)
    elif isinstance(operator, ast.In | ast.NotIn):
        result = operators.contains(right, left)
    else:
        result = operators.binary(operators.BINARY[type(operator)], left, right)
    if isinstance(operator, ast.IsNot | ast.NotIn):
        result = operators.negation(result)
    if not others:
        return result
    return branches.choose(operators.truth(result), lambda: _compare(frame, node, right, others), lambda: result)


def _sequence(frame: Frame, nodes: Sequence[ast.expr]) -> list[Value]:
    values = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            values += for_each.to_list(operand_of(frame, node, node.value))
        else:
            values.append(evaluate(frame, node))
    return values


def _entries(value: Value) -> dict[Any, Value]:
    if special_method(value := resolve(value), "keys") is not None:
        value = calls.call(dict, (value,))
    if not isinstance(value, MutableObject) or value.kind is not dict:
        raise Unsupported("** is applied to something other than a dict of compiled code")
    object_keys.refuse_any(value.load())
    return value.load()  # type: ignore[no-any-return]


def _or_in_python(frame: Frame, node: ast.expr, stage: Callable[[], Value]) -> Value:
    """If no operation inside the expression can be handed to Python by itself, the whole of it is."""

    def recover(error: Unsupported) -> Value:
        frame.enter(node)
        return run_in_python(frame, outlining.as_statement(node), [outlining.RESULT], error)[0]

    return attempt(stage, recover)


def run_in_python(frame: Frame, statement: ast.stmt, outputs: Sequence[str], error: Unsupported) -> list[Value]:
    """Have Python run what `error` has shown cannot be staged. Returns the values of the variables `outputs`."""
    environment, names = frame.environment, assigned([statement]) - {outlining.RESULT}
    if session().stack.is_whole or session().stack.cold:
        raise error
    if not is_ours(environment.namespace):
        leave_to_python(str(error))
    if is_ours(environment.namespace) or not outlining.can_outline(statement) or not names <= frame.scope.locals:
        raise error
    if (names and outlining.RESULT in outputs) or frame.scope.binds_late(statement):
        raise error
    if session().stack.catching and frame.scope.binds_before_raising(statement):
        raise error  # A site that raises gives back no variables.
    inputs = sorted(name for name in mentioned(statement) | names if environment.find(name))
    function = outlining.outline([statement], environment, inputs, outputs, frame.name)
    values = [frame.place(name).value for name in inputs]
    written = mutations.surely_mutated([statement])
    targets = tuple(value for name, value in zip(inputs, values) if name in written)
    gives = None if outputs else type(None)
    script = Script(*spell_call(function, values, {}), gives=gives, targets=targets, is_outlined=True)
    results = scripts.execute(script, str(error))
    return [operators.get_item(results, i) for i in range(len(outputs))]


def evaluate_call(frame: Frame, node: ast.Call, used: bool = True) -> Value:
    return _or_in_python(frame, node, lambda: _call(frame, node, used))


def _call(frame: Frame, node: ast.Call, used: bool) -> Value:
    function = evaluate(frame, node.func)
    if function is zip and len(node.args) == 1 and isinstance(node.args[0], ast.Starred) and not node.keywords:
        table = operand_of(frame, node, node.args[0].value)
        return attempt(lambda: iterators.transposed(resolve(table)))
    args = _sequence(frame, node.args)
    kwargs: Keywords = {}
    for keyword in node.keywords:
        value = evaluate(frame, keyword.value)
        entries = {keyword.arg: value} if keyword.arg else _entries(value)
        if repeated := kwargs.keys() & entries.keys():
            exceptions.throw_now(TypeError(f"got multiple values for keyword argument {repeated.pop()!r}"))
        kwargs |= entries
    frame.enter(node)
    if function is globals and not args and not kwargs:
        namespace = captured().object_at(captured().guards.constant(frame.environment.namespace), dict)
        captured().namespaces[namespace.atom] = frame.environment.namespace
        return namespace
    if (function is locals or function is vars) and not args and frame.scope.is_inspected:
        values = {
            name: resolve(frame.place(name).value) for name in frame.scope.visible if frame.environment.find(name)
        }
        return new_box(dict, {name: value for name, value in values.items() if value is not UNBOUND})
    if function is eval and len(args) == 1 and not kwargs and frame.scope.is_inspected and type(args[0]) is str:
        if (expression := evaluated(args[0], node)) is not None:
            return evaluate(frame, expression)
    if any(function is reader for reader in (locals, eval, exec)) or (function is vars and not args):
        raise Unsupported(f"{getattr(function, '__name__', '')} reads the variables of the function that calls it")
    if function is super and not args:
        args = [frame.place("__class__").value, frame.first_argument]

    if (arguments := float_errors.without_out(function, args, kwargs)) is not None:
        calls.call(function, *arguments)

    def call() -> Value:
        values = widening.as_arguments(function, [*args, *kwargs.values()])
        return calls.call(function, tuple(values[: len(args)]), dict(zip(kwargs, values[len(args) :])), used=used)

    return attempt(call) if widening.may_apply(function, [*args, *kwargs.values()]) else call()


def define(frame: Frame, node: FunctionNode) -> Closure:
    defaults = tuple(evaluate(frame, default) for default in node.args.defaults)
    pairs = zip(node.args.kwonlyargs, node.args.kw_defaults)
    keyword_defaults = {argument.arg: evaluate(frame, default) for argument, default in pairs if default}
    return Closure(getattr(node, "name", "<lambda>"), node, frame.environment, defaults, keyword_defaults)


def _display(frame: Frame, node: ast.expr) -> Value:
    match node:
        case ast.List(items) if any(isinstance(item, ast.Starred) for item in items):
            frame.enter(node)
            result = made(new_box(list, []))
            for item in items:
                value = evaluate(frame, item.value if isinstance(item, ast.Starred) else item)
                frame.enter(item)
                method = attributes.get(result, "extend" if isinstance(item, ast.Starred) else "append")
                calls.call(method, (value,), used=False)
            return result
        case ast.List(items) | ast.Set(items):
            values = _sequence(frame, items)
            frame.enter(node)
            return made(new_box(list, values) if isinstance(node, ast.List) else containers.new_set(values))
        case ast.Dict(keys, value_nodes):
            entries: dict[Any, Value] = {}
            for key_node, value_node in zip(keys, value_nodes):
                key, value = key_node and evaluate(frame, key_node), evaluate(frame, value_node)
                entries |= {containers.key_of(key): value} if key_node else _entries(value)
            frame.enter(node)
            return made(new_box(dict, entries))
        case ast.GeneratorExp(element, generators):
            first, location, outer = evaluate(frame, generators[0].iter), cursor.location, session().stack.calls

            def run(body: for_each.Body) -> None:
                with session().stack.using(calls=outer, node=node), at(location):
                    _comprehend(frame, generators, first, lambda inner: body(evaluate(inner, element)))

            if not session().hints.has(*(hint := Hint(Decision.RESUME, (*outer, node)))):
                return for_each.Iterator(GeneratorType, run=run, remedy=hint)
            generator = Closure("<genexpr>", resumption.as_function(node), frame.environment, (), {})
            return calls.start_resumable(generator, [first])
    raise Unsupported(f"{type(node).__name__} expressions are not compiled")


def _comprehension(frame: Frame, node: ast.ListComp | ast.SetComp | ast.DictComp) -> Value:
    first = operand_of(frame, node, node.generators[0].iter)
    kind = {ast.ListComp: list, ast.SetComp: set, ast.DictComp: dict}[type(node)]
    result = made(new_box(kind, [] if kind is list else {}))

    def add(inner: Frame) -> None:
        parts = (node.key, node.value) if isinstance(node, ast.DictComp) else (node.elt,)
        values = tuple(evaluate(inner, part) for part in parts)
        inner.enter(node)
        if kind is dict:
            operators.set_item(result, *values)
        else:
            calls.call(attributes.get(result, "append" if kind is list else "add"), values, used=False)

    _comprehend(frame, node.generators, first, add)
    return result


def _comprehend(
    frame: Frame, clauses: Sequence[ast.comprehension], iterable: Value, body: Callable[[Frame], object]
) -> None:
    clause, *others = clauses

    def iteration(item: Value) -> None:
        inner.environment.variables.update({name: Place(UNBOUND) for name in names})
        assign(inner, clause.target, item)
        where(clause.ifs)

    def where(conditions: Sequence[ast.expr]) -> None:
        if conditions:
            branches.branch(test(inner, conditions[0]), lambda: where(conditions[1:]))
        elif others:
            _comprehend(inner, others, evaluate(inner, others[0].iter), body)
        else:
            body(inner)

    names = assigned([clause.target])
    inner = dataclasses.replace(frame, environment=frame.environment.child(names))
    frame.enter(clause.iter)
    for_each.each(iterable, iteration, loops.SHORT)


def assign(frame: Frame, target: ast.expr, value: Value) -> None:
    match target:
        case ast.Name(name):
            frame.place(name).store(value)
        case ast.Subscript(collection, index):
            operators.set_item(evaluate_indexed(frame, collection), operand_of(frame, target, index), value)
        case ast.Attribute(owner, name):
            attribute_stores.set_(operand_of(frame, target, owner), frame.environment.mangle(name), value)
        case ast.Tuple(targets) | ast.List(targets):
            star = next((i for i, part in enumerate(targets) if isinstance(part, ast.Starred)), None)
            frame.enter(target)
            values = attempt(lambda: tuple(for_each.unpack(resolve(value), len(targets), star)))
            for part, item in zip(targets, values):
                assign(frame, part.value if isinstance(part, ast.Starred) else part, item)
