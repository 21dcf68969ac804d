"""Call dispatch: functions with source are inlined, classes are instantiated, and libraries are looked up."""

from __future__ import annotations

import ast
import dataclasses
import enum
import functools
import inspect
from collections.abc import Callable
from types import FunctionType, GeneratorType, MethodDescriptorType, MethodType, SimpleNamespace
from typing import Any, cast

import numpy as np

from plaingrad.frontend import prelude
from plaingrad.frontend.capture.captures import adopt, captured, new_replica
from plaingrad.frontend.capture.objects import replica_for
from plaingrad.frontend.control import branches, exceptions, foreign_calls, recursion
from plaingrad.frontend.control.backtracking import TOO_SLOW, attempt
from plaingrad.frontend.fallback import call_effects, scripts
from plaingrad.frontend.fallback.scripts import Script
from plaingrad.frontend.interpreter import builtins, contexts, diagnostics, reflection, statements, tracing
from plaingrad.frontend.interpreter.frames import Frame
from plaingrad.frontend.operations import (
    array_protocols,
    attribute_stores,
    attributes,
    container_methods,
    for_each,
    interop,
    memoised,
    method_calls,
    operators,
    replicas,
    subclasses,
)
from plaingrad.frontend.operations.library_calls import call_library, with_signature
from plaingrad.frontend.operations.recovery import perform
from plaingrad.frontend.operations.special_methods import MISSING, find_in_class, special_method
from plaingrad.frontend.reflection import plain_classes, purity
from plaingrad.frontend.reflection.builtin_bases import base_of
from plaingrad.frontend.reflection.purity import Memoised
from plaingrad.frontend.state.hints import Decision, Hint
from plaingrad.frontend.state.owners import Exit, ExitKind
from plaingrad.frontend.state.session import hint_here, hinted_here, narrowed, new_box, resolve, session, take
from plaingrad.frontend.syntax import resumption
from plaingrad.frontend.syntax.scopes import binder, parameters, scope_of
from plaingrad.frontend.syntax.source import (
    an_instance_of,
    is_library,
    is_library_layer,
    is_open,
    is_ours,
    public_name,
)
from plaingrad.frontend.values import objects, queries
from plaingrad.frontend.values.callables import Closure, Intrinsic, Method, Partial
from plaingrad.frontend.values.objects import RECIPES, Arguments, Deferred, Keywords, MutableObject, PyObject, Value
from plaingrad.frontend.values.queries import class_name, class_of, contents, is_stand_in, is_static, rebuilt
from plaingrad.ir import at, cursor
from plaingrad.ir.location import is_installed
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.primitive import Primitive
from plaingrad.staging.staged import Array

_BINARY = {operators.special(name): name for name in "add sub mul truediv lt le gt ge eq ne".split()}


def call(function: Value, args: Arguments = (), kwargs: Keywords | None = None, *, used: bool = True) -> Value:
    given = args, kwargs or {}
    if isinstance(function, objects.Pending) and not args and not kwargs:
        return function
    return perform(lambda: _call(resolve(function), *given), lambda: call_effects.script_of(function, *given, used))


def call_directly(function: Value, args: Arguments, kwargs: Keywords) -> Value:
    """As `call`, but neither a function of the user's nor a transform is handed to Python whole."""
    is_replicas = isinstance(function, Method) and queries.is_replica(function.receiver)
    return (_call if is_replicas or isinstance(function, Closure | Intrinsic) else call)(function, args, kwargs)


def _call(function: Value, args: Arguments, kwargs: Keywords) -> Value:
    this = args[0] if args else None
    match function:
        case Closure():
            return invoke(function, args, kwargs)
        case Partial():
            return call(adopt(function.function), (*function.args, *args), function.kwargs | kwargs)
        case Method(receiver, name) if (method := _handled_method(resolve(receiver), name)) is not None:
            return _call(method, (receiver, *args), kwargs)
        case Method():
            return method_calls.call_method(resolve(function.receiver), function.name, args, kwargs)
        case Intrinsic() if function.is_plain_call:
            return function.apply(*args, **kwargs)
        case Intrinsic():
            return interop.run(function.apply, *args, **kwargs)
        case staticmethod():
            return _call(adopt(function.__func__), args, kwargs)
        case Primitive():
            return interop.run(function, *map(interop.export, args), **kwargs)
        case Deferred() if function.kind in RECIPES:
            return method_calls.call_method(function, "__call__", args, kwargs)
        case _ if plain_classes.is_inherited(function) and queries.has_payload(this := resolve(this)):
            if not issubclass(this.kind, function.__objclass__):
                raise Unsupported(f"{function.__qualname__} is applied to a {class_name(this)}")
            return subclasses.call_inherited(function, this, args[1:], kwargs)
        case MethodDescriptorType() if isinstance(this, MutableObject) and this.kind is function.__objclass__:
            return container_methods.call_plain_method(this, function.__name__, args[1:], kwargs)
        case MethodDescriptorType() if isinstance(this, Array) and function.__objclass__ is np.ndarray:
            return method_calls.call_method(this, function.__name__, args[1:], kwargs)
        case PyObject():
            raise Unsupported("it calls a Python object")
    if (bound := special_method(function, "__call__")) is not None:
        return call(bound, args, kwargs)
    if not is_static(function) or not callable(function):
        exceptions.throw_now(TypeError(f"{class_name(function)!r} object is not callable"))
    if type(function).__hash__ is None:
        return call_library(function, args, kwargs)
    if hasattr(function, "takes_staged_values") and function not in HANDLERS:
        return interop.run(function, *args, **kwargs)
    if subclasses.is_allocation(function, args):
        return subclasses.allocate(*args, **kwargs)
    if (result := array_protocols.intercept(function, args, kwargs)) is not MISSING:
        return result
    if isinstance(function, MethodType) and _handler_for(function.__func__):
        function, args = function.__func__, (function.__self__, *args)
    if (handler := _handler_for(function)) is not None:
        return with_signature(handler, args, kwargs)(*args, **kwargs)
    if queries.is_replica(this := narrowed(this)) and function in (table := cast(Any, this.kind).functions):
        return _call(adopt(table[function]), args, kwargs)
    if function in prelude.FUNCTIONS:
        if function is dict and any(isinstance(arg, PyObject) or is_stand_in(arg) for arg in map(resolve, args)):
            raise Unsupported("a dict is made from a Python object")
        return prelude.run(prelude.FUNCTIONS[function], *args, **kwargs)
    if (key := replicas.key_by_dtype(function, args, kwargs)) is not None:
        return _substitute(key, args, kwargs)
    if replica_for(function) is not None or function in objects.SUBSTITUTES:
        return replicas.or_folded(lambda: _substitute(function, args, kwargs), lambda: function, args, kwargs)
    if contexts.is_decorated(function):
        return contexts.call_decorated(function, args, kwargs)
    if isinstance(function, Memoised):
        return memoised.call(function, args, kwargs)
    if function is tuple.__new__ and len(args) == 2 and hasattr(args[0], "_fields"):
        return rebuilt(args[0], for_each.to_list(args[1]))
    if function in _BINARY and len(args) == 2:
        return operators.binary(_BINARY[function], *args)
    if reflection.dispatches_on_class(function):
        return call(reflection.overload_of(function, args), args, kwargs)
    if isinstance(function, type) and (made := _instantiate(function, args, kwargs)) is not None:
        return made
    return call_library(function, args, kwargs)


def _handler_for(function: Any) -> Callable[..., Value] | None:
    return HANDLERS.get(function) or diagnostics.handler_for(function)


def _handled_method(receiver: Value, name: str) -> Any:
    method = getattr(receiver.kind, name, None) if isinstance(receiver, PyObject) else None
    return method if inspect.isroutine(method) and _handler_for(method) else None


def _substitute(function: Any, args: Arguments, kwargs: Keywords) -> Value:
    if function in objects.SUBSTITUTES:
        return _call(adopt(objects.SUBSTITUTES[function]), args, kwargs)
    return _make_replica(objects.REPLICAS[function], args, kwargs)


def _make_replica(cls: type[objects.Replica], args: Arguments, kwargs: Keywords) -> Value:
    instance = new_replica(cls, {})
    replicas.call_method(instance, "__init__", args, kwargs)
    return instance


def _instantiate(cls: Any, args: Arguments, kwargs: Keywords) -> Value:
    if cls is Unsupported and session().stack.library_call is not None:
        raise Unsupported(interop.constant(args[0]))
    if issubclass(cls, objects.Replica):
        return _make_replica(cls, args, kwargs)
    if call_effects.full_name(cls) == "numba.misc.special.prange":
        return call(range, args, kwargs)
    if issubclass(cls, enum.Enum) and len(args) == 1 and not kwargs:
        return interop.run(cls, interop.constant(args[0]))
    if issubclass(cls, BaseException):
        return operators.deferred_instance(cls, *args, **kwargs)
    if issubclass(cls, tuple) and hasattr(cls, "_fields") and not base_of(cls):
        return _make_named_tuple(cls, args, kwargs)
    if cls is SimpleNamespace and not args:
        return new_box(cls, dict(kwargs))
    if issubclass(cls, Primitive) or not plain_classes.is_plain(cls) or inspect.isabstract(cls):
        return None
    if not is_library(cls):
        maker = find_in_class(type(cls), "__call__") if is_open(type(cls)) else None
        return call_directly(maker, (cls, *args), kwargs) if isinstance(maker, Closure) else _new(cls, *args, **kwargs)
    name = public_name(cls) or cls.__name__

    def from_source(error: Unsupported) -> Value:
        if type(cls).__call__ is not type.__call__:
            raise error
        return foreign_calls.stage(name, make)

    def make() -> Value:
        """At a position of its own, since a hint against a constant object is none against a staged one."""
        with session().stack.using(calls=session().stack.position):
            return _new(cls, *args, **kwargs)

    return attempt(lambda: call_library(cls, args, kwargs), from_source)


def _new(cls: type, /, *args: Value, **kwargs: Value) -> Value:
    """As `type.__call__`."""
    new = attributes.bind(find_in_class(cls, "__new__"), None, cls, "__new__")
    is_plain = not isinstance(new, Closure | FunctionType) and not base_of(cls)
    instance = _allocate(cls) if is_plain else resolve(call_directly(new, (cls, *args), kwargs))
    if issubclass(class_of(instance) or object, cls) and (is_plain or not plain_classes.is_default(cls, "__init__")):
        call(attributes.get(instance, "__init__"), args, kwargs)
    return instance


def _allocate(cls: Any) -> Value:
    """As `object.__new__`."""
    if not plain_classes.is_plain(cls) or base_of(cls):
        raise Unsupported(f"{an_instance_of(cls)} is made")
    if not hinted_here(Decision.ESCAPE):
        return new_box(cls, {})
    cause = session().profile.reasons.get(hint_here(Decision.ESCAPE))
    reason = f"Python must hold this {cls.__name__}, since {cause}"
    if not (_is_straight(find_in_class(cls, "__init__")) or scripts.has_effects_inside()):
        raise Unsupported(reason)
    return scripts.execute(Script.maker("{}({})", object.__new__, cls, gives=cls), reason)


HANDLERS = builtins.HANDLERS | contexts.HANDLERS | reflection.HANDLERS
HANDLERS |= {object.__new__: _allocate, vars(type)["__call__"]: _new}


def _is_straight(function: Value) -> bool:
    """Whether it has source and no loop, so that a site for each use of its `self` costs little."""
    node = function.node if isinstance(function, Closure) else None
    return node is not None and not any(isinstance(inner, ast.For | ast.While) for inner in ast.walk(node))


def _initialise_dataclass(closure: Closure, args: Arguments, kwargs: Keywords) -> None:
    """What the `__init__` that `dataclass` writes, which has no source, does."""
    initialiser, given = closure.original, {}
    signature, code = inspect.signature(initialiser), initialiser.__code__
    interop.run(lambda: given.update(signature.bind(*args, **kwargs).arguments))
    defaults = dict(zip(code.co_varnames[: code.co_argcount][::-1], closure.defaults[::-1])) | closure.keyword_defaults
    instance, captures = cast(MutableObject, args[0]), captured()
    owner = next(base for base in instance.kind.__mro__ if vars(base).get("__init__") is initialiser)
    fields, values = dataclasses.fields(owner), defaults | given
    assign = attribute_stores.plain_set if plain_classes.is_frozen(owner) else attribute_stores.set_
    for field in fields:
        if field.name not in given and field.default_factory is not dataclasses.MISSING:
            assign(instance, field.name, call(adopt(field.default_factory)))
        elif field.init:
            assign(instance, field.name, values[field.name])
        elif field.default is not dataclasses.MISSING and field.name in code.co_names + code.co_consts:
            assign(instance, field.name, captures.field(captures.guards.constant(field), field, "default"))
    if "__post_init__" in code.co_names:
        _, *names = signature.parameters
        extra = [name for name in names if name not in {field.name for field in fields}]
        call(attributes.get(instance, "__post_init__"), tuple(values[name] for name in extra))


def _make_named_tuple(cls: Any, args: Arguments, kwargs: Keywords) -> Value:
    owner = next(base for base in cls.__mro__ if "__new__" in vars(base))
    if "_fields" not in vars(owner):
        return call(attributes.get(cls, "__new__"), (cls, *args), kwargs)
    return _fill_named_tuple(owner.__new__, cls, args, kwargs)


def _fill_named_tuple(new: Any, cls: Any, args: Arguments, kwargs: Keywords) -> Value:
    """What the `__new__` that `namedtuple` writes, which has no source, does."""
    made: list[Arguments] = []
    interop.run(lambda: made.append(new(cls, *args, **kwargs)))
    if not (omitted := set(cls._fields[len(args) :]) - kwargs.keys()):
        return made[0]
    captures = captured()
    defaults = cast(Arguments, captures.field(captures.guards.constant(new, cls.__name__), new, "__defaults__"))
    found = dict(zip(cls._fields[::-1], defaults[::-1]))
    return rebuilt(cls, [found[name] if name in omitted else item for name, item in zip(cls._fields, made[0])])


def _of_tuple_with_attributes(method: Closure, args: Arguments, kwargs: Keywords) -> Value:
    """What the methods that SciPy writes for its results, which have no source, do. The real ones check the names."""
    cls: Any = getattr(args[0], "kind", args[0])
    made: list[Any] = []
    if method.name == "__new__":
        interop.run(lambda: made.append(tuple(method.original(*args, **kwargs))))
        return subclasses.new_instance(cls, made[0])
    interop.run(method.original, blank := tuple.__new__(cls), *args[1:], **kwargs)
    for name, value in vars(blank).items():
        attribute_stores.store(args[0], name, value)
    return None


def invoke(closure: Closure, args: Arguments, kwargs: Keywords) -> Value:
    node = closure.node
    if node is None:
        if closure.name == "__init__" and args and dataclasses.is_dataclass(class_of(args[0])):
            _initialise_dataclass(closure, args, kwargs)
            return None
        if "_tuple_new" in closure.environment.namespace and args and base_of(getattr(args[0], "kind", args[0])):
            return _of_tuple_with_attributes(closure, args, kwargs)
        if closure.name == "__new__" and args and "_tuple_new" in closure.environment.namespace:
            return _fill_named_tuple(closure.original, args[0], args[1:], kwargs)
        if inspect.iscoroutinefunction(closure.original) or inspect.isasyncgenfunction(closure.original):
            raise Unsupported("an async function is not compiled")
        return tracing.trace(closure, args, kwargs)
    bind = FunctionType(binder(node), {}, closure.name, closure.defaults)
    bind.__kwdefaults__ = closure.keyword_defaults
    try:
        values = list(bind(*args, **kwargs))
    except TypeError as error:
        if is_library_layer(closure.environment.namespace.get("__name__")):
            raise Unsupported(f"these arguments are not compiled: {error}") from None
        exceptions.throw_now(error)
    if node.args.kwarg:
        values[-1] = new_box(dict, values[-1])
    if scope_of(node).is_generator:
        return _start_generator(closure, values)
    stack = session().stack
    is_entering = stack.foreign_call is None and is_installed(closure.environment.file)
    if is_entering and hinted_here(Decision.EXIT):
        raise Unsupported(f"{closure.name} is not compiled: {TOO_SLOW}")
    if is_entering and session().has_sites and stack.activations and _only_objects(values):
        raise Unsupported(f"{closure.name} is given only objects that Python holds")
    namespace = closure.environment.namespace
    library_call = stack.library_call if is_ours(namespace) else None
    if is_library_layer(namespace.get("__name__")):
        library_call = library_call or stack.position

    def enter() -> Value:
        with stack.using(library_call=library_call):
            return recursion.enter(closure, values, lambda values: _run(closure, values, stack.position))

    return foreign_calls.stage(closure.name, enter, enter) if is_entering else enter()


def _only_objects(values: list[Value]) -> bool:
    """If so, staging another package's function could only cut it into many sites."""
    leaves = [leaf for value in values for leaf in purity.leaves(contents(narrowed(value)))]
    leaves = [inner for leaf in leaves for inner in purity.leaves(contents(leaf))]
    if any(isinstance(x, PyObject) and x.atom in session().hints.over_budget for x in leaves):
        return False
    return any(isinstance(x, PyObject) for x in leaves) and all(isinstance(x, PyObject) or is_static(x) for x in leaves)


def _start_generator(closure: Closure, values: list[Value]) -> Value:
    position = session().stack.position
    hint = Hint(Decision.RESUME, position)
    if not isinstance(closure.node, ast.FunctionDef) or not session().hints.has(*hint):
        return for_each.Iterator(GeneratorType, run=lambda body: _run(closure, values, position, body), remedy=hint)
    return start_resumable(closure, values)


def start_resumable(closure: Closure, values: list[Value]) -> Value:
    environment = closure.environment.child(["_sequence_"])
    environment.variables["_sequence_"].value = for_each.as_sequence
    factory = dataclasses.replace(closure, node=resumption.resumable(closure.node), environment=environment)
    step = _run(factory, values, session().stack.position)
    steps = functools.partial(prelude.run, prelude.iterators.stepped, step)
    return for_each.Iterator(GeneratorType, run=lambda body: for_each.each(steps(), body), resumes=True)


def _run(closure: Closure, values: list[Value], position: Any, on_yield: for_each.Body | None = None) -> Value:
    assert closure.node is not None
    state, scope = session(), scope_of(closure.node)
    environment = closure.environment.child(scope.locals)
    for name, value in zip(parameters(closure.node), values):
        environment.variables[name].value = value
    with state.stack.using(calls=position, node=state.stack.node, depth=state.stack.depth + 1), at(cursor.location):
        done = Exit(ExitKind.RETURN, state.stack.depth)
        frame = Frame(closure.name, scope, environment, cursor.location, done, values[0] if values else None)
        frame.on_yield = on_yield

        def body() -> None:
            statements.run_block(frame, scope.body)
            statements.finish(frame, None)

        branches.until(done, body)
    return take(frame.result)
