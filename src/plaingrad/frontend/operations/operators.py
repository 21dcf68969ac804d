"""Operator dispatch: arithmetic, truth, length, indexing and formatting, on any of the frontend's values."""

from __future__ import annotations

import ast
import functools
import math
import operator
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from plaingrad.frontend import prelude
from plaingrad.frontend.capture import alias_guards, list_tails
from plaingrad.frontend.capture.adapters import adapter_of, as_arrays
from plaingrad.frontend.capture.captures import adopt, captured
from plaingrad.frontend.control import branches, exceptions
from plaingrad.frontend.fallback import errstates
from plaingrad.frontend.fallback.call_effects import HOLDERS
from plaingrad.frontend.fallback.scripts import Script
from plaingrad.frontend.operations import (
    array_protocols,
    constant_folding,
    container_methods,
    containers,
    int_overflow,
    interop,
    replicas,
    result_orders,
    settings,
    subclasses,
    widening,
)
from plaingrad.frontend.operations.library_calls import call_library
from plaingrad.frontend.operations.recovery import operation, perform
from plaingrad.frontend.operations.special_methods import is_instance, special_method
from plaingrad.frontend.reflection import purity
from plaingrad.frontend.runtime.sites import Changes
from plaingrad.frontend.state.session import evaluator, leave_to_python, narrowed, new_box, resolve, session
from plaingrad.frontend.structures import mixed_numbers, strings
from plaingrad.frontend.structures.dynamic_lists import Rows
from plaingrad.frontend.syntax.source import is_readable
from plaingrad.frontend.values import queries
from plaingrad.frontend.values.addresses import Address, Identity
from plaingrad.frontend.values.callables import StagedCallable
from plaingrad.frontend.values.objects import Deferred, Lazy, MutableObject, Pending, PyObject, Range, Value, Variant
from plaingrad.frontend.values.queries import class_of, is_number, is_numeric, is_stand_in, is_static, rebuilt, same
from plaingrad.ir import BOOL, Const
from plaingrad.primitives.elementwise import invert
from plaingrad.staging import hooks
from plaingrad.staging.errors import Unsupported, WholeFunctionFallback
from plaingrad.staging.places import AliasConflict, Cell
from plaingrad.staging.staged import Array, Scalar, wrap

BINARY: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod",
    ast.Pow: "pow", ast.MatMult: "matmul", ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor", ast.LShift: "lshift",
    ast.RShift: "rshift", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne",
}  # fmt: skip
MOST_BITS = 1 << 20  # Of an int that staging computes, perhaps for a path that is never taken.
_TEXT_HOOKS = ("__str__", "__repr__", "__format__")  # Through them the program's code takes part in formatting.
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


def special(name: str) -> Callable[..., Any]:
    return getattr(operator, f"__{name}__")  # type: ignore[no-any-return]


def _evaluate(function: Callable[..., Any], *operands: Value) -> Value:
    if all(map(is_static, operands)):
        return constant_folding.apply(function, *operands)
    if any(id(operand) in session().hints.shared_objects for operand in operands):
        method = f"__{function.__name__.rstrip('_')}__"
        if is_static(first := operands[0]) and is_readable(getattr(type(first), method, None)):
            if (result := call_library(getattr(first, method), operands[1:], {})) is not NotImplemented:
                return result
        return call_library(function, operands, {})
    if function not in (operator.eq, operator.ne) and any(operand is None for operand in operands):
        if all(operand is None or is_numeric(operand) for operand in operands):
            exceptions.throw_now(TypeError(f"unsupported operand type for {function.__name__}: 'NoneType'"))
    return interop.library(function, *operands)


def _arithmetic(function: Callable[..., Any], *operands: Value) -> Value:
    return int_overflow.apply(function, operands, functools.partial(_evaluate, function))


@operation(lambda name, left, right: Script.pure("{}({}, {})", special(name), left, right))
def binary(name: str, left: Value, right: Value) -> Value:
    """The operator whose special method has this name."""
    if isinstance(left, Address) and isinstance(right, Address) and name in ("eq", "ne"):
        return left.equals(right) == (name == "eq")
    if name in ("eq", "ne") and isinstance(left, Identity) and isinstance(right, Identity):
        return (left == right) is (name == "eq")
    pending = [x for x in (left, right) if isinstance(x, Pending)]
    if pending and name in ("add", "sub", "mul") and all(isinstance(x, Pending) or is_number(x) for x in (left, right)):
        return Pending(pending[0].reason, frozenset().union(*(x.causes for x in pending)))
    for chosen, other in ((left, right), (right, left)) if name in ("eq", "ne") else ():
        if type(other) is str and isinstance(chosen, Variant) and strings.options_of(chosen):
            return truth(branches.has_option(chosen, functools.partial(special(name), other)))
    result = widening.operate(special(name), left, right)
    if result is not None:
        return result
    stage = functools.partial(_binary, name, *(operands := (resolve(left), resolve(right))))
    return (
        replicas.or_folded(stage, lambda: special(name), operands, {})
        if any(map(queries.is_replica, operands))
        else stage()
    )


def _binary(name: str, left: Value, right: Value) -> Value:
    if all(is_numeric(x) or int_overflow.is_large(x) for x in (left, right)):
        if type(left) is type(right) is int and _bits_of(name, left, right) > MOST_BITS:
            raise Unsupported("an int is too large to compute before it is known to be needed")
        if name == "pow" and type(left) is int and abs(left) > 1:
            int_overflow.keep_exact(right, int_overflow.SAFE_BITS / math.log2(abs(left)))
        return _arithmetic(special(name), left, right)
    if subclasses.take_part(left, right):
        return subclasses.binary(name, left, right)
    if (is_stand_in(left) or is_stand_in(right)) and not is_instance(left):
        return adapter_of(left if is_stand_in(left) else right).binary(name, left, right)
    for this, other, method in (left, right, name), (right, left, _MIRRORED.get(name, f"r{name}")):
        if (bound := special_method(this, f"__{method}__")) is not None:
            if subclasses.is_implemented(result := evaluator().call_directly(bound, (other,), {})):
                return result
        if isinstance(left, Array) and not queries.is_replica(right):
            break
    if queries.is_replica(left) or queries.is_replica(right):
        raise Unsupported(
            f"this operator is not compiled for {queries.class_name(left)} and {queries.class_name(right)}"
        )
    if name == "ne" and not (isinstance(left, Array) or isinstance(right, Array)):
        if isinstance(left, MutableObject | tuple) or isinstance(right, MutableObject | tuple):
            return negation(binary("eq", left, right))
    if name == "mod" and class_of(left) is str and not is_static((left, right)):
        return deferred(str, operator.mod, left, right)
    kinds = {class_of(left), class_of(right)}
    is_text = kinds == {str} if name == "add" else name == "mul" and kinds in ({str, int}, {str, np.int64})
    if is_text and not is_static((left, right)):
        return deferred(str, special(name), left, right)
    if name in ("eq", "ne") and {is_number(left), is_number(right)} == {True, False}:
        if any(x is None or type(x) is str for x in (left, right)):
            return name == "ne"
    result = container_methods.binary(name, left, right)
    return _evaluate(special(name), left, right) if result is None else result


def _bits_of(name: str, left: int, right: int) -> int:
    """The least size of the result, for the operators that can give a vast int from small ones."""
    return (abs(left).bit_length() - 1) * max(right, 0) if name == "pow" else right * (name == "lshift" and left != 0)


def _update(template: str, function: Value, target: Value, *operands: Value, **facts: Any) -> Script:
    return Script(template, (function, target, *operands), changes=changes_to(target), targets=(target,), **facts)


@operation(lambda name, target, operand: _update("{}({}, {})", special(f"i{name}"), target, operand))
def in_place(name: str, target: Value, operand: Value) -> Value:
    if mixed_numbers.is_mixed(narrowed(target)):
        return binary(name, target, operand)
    left = resolve(target)
    if (bound := special_method(left, f"__i{name}__")) is not None:
        return evaluator().call(bound, (operand,))
    if containers.is_container(left) and hasattr(class_of(left), f"__i{name}__"):
        container_methods.in_place(name, cast(MutableObject, left), resolve(operand))
        return left
    if name == "mul" and class_of(left) is class_of(operand) is int and not same(operand, -1):
        int_overflow.keep_exact(left, 12)  # A running product, such as a factorial.
    session().hints.unshare(left)
    if isinstance(left, PyObject) and not int_overflow.is_large(left):
        raise Unsupported("a Python object is updated in place")
    if not isinstance(left, Array):
        return binary(name, left, operand)
    if array_protocols.takes_part(right := narrowed(operand)):
        return array_protocols.operate(f"i{name}", name, left, right)
    if errstates.present_settings().modes:  # NumPy can repeat the operation only on operands that it has not changed.
        binary(name, left, operand)
    return interop.library(special(f"i{name}"), *widening.as_operands(special(name), left, operand))


@operation(lambda name, operand: Script.pure("{}({})", special(name), operand))
def unary(name: str, operand: Value) -> Value:
    if (result := widening.operate(special(name), operand)) is not None:
        return result
    bound = special_method(resolve(operand), f"__{name}__")
    return _arithmetic(special(name), resolve(operand)) if bound is None else evaluator().call(bound)


def truth(value: Value) -> Value:
    """`bool(value)`, which is static or a staged Python bool."""
    if isinstance(value, bool):
        return value

    def stage() -> Value:
        this = resolve(widening.by_value(value))
        if isinstance(this, Scalar) and this.dtype == BOOL:
            return adopt(Scalar(this.atom, weak=True))
        if (bound := special_method(this, "__bool__")) is not None:
            return truth(evaluator().call(bound))
        if _has_length(this) or special_method(this, "__len__"):
            return truth(length(this))
        return isinstance(this, MutableObject | StagedCallable | Lazy) or _arithmetic(bool, this)

    return perform(stage, lambda: Script.pure("bool({})", value, gives=bool))


def _has_length(value: Value) -> bool:
    return isinstance(value, Range) or containers.is_container(value) or containers.is_view(value)


def negation(value: Value) -> Value:
    flag = truth(value)
    return Scalar(invert(flag).atom, weak=True) if isinstance(flag, Scalar) else not flag


@operation(lambda value: Script.pure("len({})", value, gives=int))
def length(value: Value) -> Value:
    this = resolve(value)
    if (bound := special_method(this, "__len__")) is not None:
        return evaluator().call(bound)
    if isinstance(this, PyObject) and (tail := list_tails.tail_of(this)) is not None:
        return binary("add", list_tails.length_at_entry(this), containers.length(tail))
    if containers.is_view(this):
        return len(containers.view_items(this))
    return containers.length(this) if _has_length(this) else _evaluate(len, this)


def identical(left: Value, right: Value) -> Value:
    unique = is_static(right) and not is_number(right)
    if unique and isinstance(left, Variant):
        held = [option.kind for option in left.options.values() if isinstance(option, PyObject | Deferred | Lazy)]
        if None not in held and type(right) not in held:
            return truth(branches.has_option(left, lambda option: option is right))

    def stage() -> Value:
        a, b = resolve(left), resolve(right)
        kinds = class_of(a), class_of(b)
        if None not in kinds and kinds[0] is not kinds[1]:
            return False
        if kinds[0] is kinds[1] is type(None) or (a is b and not isinstance(a, Array | MutableObject)):
            return True
        if kinds[0] is kinds[1] in (bool, np.bool_):  # Each has only two objects.
            return truth(binary("eq", a, b))
        if isinstance(a, Scalar | Deferred) or isinstance(b, Scalar | Deferred):
            raise Unsupported("the identity of a runtime value is tested")
        mine, theirs = (x.cell if isinstance(x, Array) else x for x in (a, b))
        if isinstance(mine, MutableObject | Cell) and theirs in mine.may_alias:
            raise AliasConflict(mine.may_alias[theirs])
        alias_guards.keep_apart(a, b)
        return a is b or (isinstance(a, Array) and isinstance(b, Array) and mine is theirs and _are_one_view(a, b))

    return perform(stage, lambda: Script.pure("({}) is ({})", left, right, gives=bool, only_reads=False))


def _are_one_view(a: Array, b: Array) -> bool:
    """Whether two arrays of one cell are one object. Where paths meet, views are made anew, and lose their identity."""
    if [step.primitive for step in a.steps] != [step.primitive for step in b.steps]:
        return False
    pairs = (pair for mine, theirs in zip(a.steps, b.steps) for pair in zip(mine.operands, theirs.operands))
    if any(type(x) is type(y) is Const and x != y for x, y in pairs):
        return False
    if a.steps:
        raise WholeFunctionFallback("`is` compares two views that may show the same elements")
    return True


@operation(lambda collection, item: Script.pure("({1}) in ({0})", collection, item, gives=bool))
def contains(collection: Value, item: Value) -> Value:
    if containers.is_view(
        this := interop.settled(resolve(collection)) if isinstance(collection, Deferred) else resolve(collection)
    ):
        this = resolve(this.args[0]) if containers.is_keys(this) else containers.view_items(this)
    if (bound := special_method(this, "__contains__")) is not None:
        return truth(evaluator().call(bound, (item,)))
    if isinstance(this, Array):
        return truth(interop.library(np.any, binary("eq", this, item)))
    if not isinstance(item, Identity) and is_static((this, resolve(item))):
        return constant_folding.apply(operator.contains, this, resolve(item))
    if isinstance(this, MutableObject) and this.kind in (dict, set):
        return containers.with_key(this.load(), item, this.load().__contains__)
    if settings.is_table(this):
        return settings.has_entry(this, item)
    if isinstance(this, PyObject | Deferred | str):
        raise Unsupported("a Python object is searched")
    return prelude.run(prelude.methods.contains, this, item)


def _get_in_python(collection: Value, key: Value) -> Script:
    return Script.pure("({})[{}]", collection, key, only_reads=isinstance(collection, PyObject | Array))


@operation(_get_in_python)
def get_item(collection: Value, key: Value) -> Value:
    this = resolve(collection)
    if (bound := special_method(this, "__getitem__")) is not None:
        return evaluator().call(bound, (key,))
    if settings.is_table(this):
        if not contains(this, key):
            exceptions.throw(Deferred(KeyError, KeyError, (key,)))
        return settings.entry(this, key)
    if isinstance(key, Identity) and class_of(this) is dict and isinstance(this, MutableObject):
        return containers.get_item(this, key)
    index = widening.as_index(key)
    if containers.is_container(this) or (isinstance(this, range | Range) and not is_static((this, index))):
        return containers.get_item(this, resolve(index))
    if indexer := is_static(this) and hooks.find_implementation(getattr(type(this), "__getitem__", None)):
        real, implementation = cast(Any, this).__getitem__, functools.partial(indexer, this)
        return interop.run(result_orders.call, real, implementation, interop.export(index))
    if isinstance(this, str) and isinstance(at := resolve(index), Scalar) and containers.has_few_letters(this):
        return containers.letter(this, at)
    if is_static(this):
        return constant_folding.apply(operator.getitem, this, interop.constant(index))
    return interop.library(operator.getitem, this, _as_index(index))


def _as_index(index: Value) -> Value:
    """A tuple that is held as a list has an item for each axis."""
    is_held = isinstance(index := resolve(array_protocols.stripped(index)), MutableObject) and class_of(index) is tuple
    return tuple(containers.static_items(index)) if is_held else as_arrays(index)


def _set_in_python(collection: Value, index: Value, value: Value) -> Script:
    keeps = class_of(collection) in HOLDERS
    return _update("{}({}, {}, {})", operator.setitem, collection, index, value, gives=type(None), keeps_arrays=keeps)


@operation(_set_in_python)
def set_item(collection: Value, index: Value, value: Value) -> None:
    this = resolve(collection)
    if (bound := special_method(this, "__setitem__")) is not None:
        evaluator().call(bound, (index, value))
    elif containers.is_container(this):
        containers.set_item(this, index if isinstance(index, Identity) else resolve(widening.as_index(index)), value)
    else:
        value = array_protocols.stripped(value, is_item=True)
        element = (
            widening.as_element(as_arrays(value) if is_stand_in(value) else value, this.dtype)
            if isinstance(this, Array)
            else value
        )
        interop.library(operator.setitem, this, _as_index(widening.as_index(index)), element)


def changes_to(target: Value) -> Changes:
    is_new = isinstance(target, Array) or is_number(target) or (isinstance(target, PyObject) and target.is_new)
    return Changes.NEW_OBJECTS if is_new else Changes.ANYTHING


@operation(lambda collection, index: Script("{}({}, {})", (operator.delitem, collection, index), gives=type(None)))
def delete_item(collection: Value, index: Value) -> None:
    if is_stand_in(this := resolve(collection)):
        adapter_of(this).call_method(this, "__delitem__", (index,), {})
    elif (bound := special_method(this, "__delitem__")) is not None:
        evaluator().call(bound, (index,))
    else:
        containers.delete_item(this, resolve(index))


def deferred(kind: type, function: Callable[..., Any], *args: Value) -> Value:
    """The result of a pure call that only reads its arguments: now if they are static, else when it is needed."""
    has_own_text = (special_method(x, name) for x in purity.leaves(args) for name in _TEXT_HOOKS)
    if kind is str and is_static(args) and not any(has_own_text):
        return interop.run(function, *args)
    return Deferred(
        kind, function, args if issubclass(kind, BaseException) else tuple(_snapshot(arg, {}) for arg in args)
    )


def deferred_instance(cls: type, /, *args: Value, **kwargs: Value) -> Value:
    return deferred(cls, _construct, cls, args, new_box(dict, kwargs) if kwargs else None)


def _construct(cls: type, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> Any:
    return cls(*args, **(kwargs or {}))


def _snapshot(value: Value, copies: dict[MutableObject, MutableObject]) -> Value:
    """A copy that later writes do not reach. An object may hold itself."""
    inner = functools.partial(_snapshot, copies=copies)
    match value:
        case Array():
            return wrap(value.atom)
        case Variant():
            return Variant(value.tag, {tag: inner(option) for tag, option in value.options.items()})
        case Deferred():
            return Deferred(value.kind, value.function, tuple(map(inner, value.args)))
        case tuple():
            return rebuilt(type(value), map(inner, value))
        case MutableObject():
            if isinstance(held := value.load(), Rows):
                return new_box(value.kind, held.detached(), value.subtype)
            if value not in copies:
                copies[value] = new_box(value.kind, held, value.subtype)
                copies[value].value = queries.map_items(held, inner)
            return copies[value]
        case PyObject() if captured().is_part and value.kind not in (str, bytes, int):
            leave_to_python(None)  # It may hold a list or an array that the region goes on to change.
    return value
