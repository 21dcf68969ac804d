"""NumPy's dispatch to other classes, done while staging: `__array_ufunc__`, `__array_function__` and `__array_wrap__`.

before:  np.sin(dual);  x * dual
after:   dual.__array_ufunc__(np.sin, "__call__", dual);  dual.__array_ufunc__(np.multiply, "__call__", x, dual)
"""

from __future__ import annotations

import contextlib
import inspect
import math
from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from plaingrad.frontend.control import exceptions
from plaingrad.frontend.operations import array_subclasses, attributes, for_each, interop, replicas, subclasses
from plaingrad.frontend.operations.library_calls import call_library
from plaingrad.frontend.operations.special_methods import MISSING, find_in_class, special_method
from plaingrad.frontend.reflection import purity
from plaingrad.frontend.reflection.plain_classes import is_inherited
from plaingrad.frontend.state.session import evaluator, narrowed, new_box, resolve
from plaingrad.frontend.structures.mixed_numbers import options_of
from plaingrad.frontend.syntax.source import package_of
from plaingrad.frontend.values.objects import Arguments, Keywords, MutableObject, Value
from plaingrad.frontend.values.queries import class_name, class_of, has_payload, is_foreign, is_numeric, is_static
from plaingrad.staging import hooks
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Array

PROTOCOLS = ("__array_ufunc__", "__array_function__", "__array_wrap__", "__array_priority__")
SCALAR_PRIORITY = -1e6
_UFUNCS = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "floordiv": np.floor_divide,
    "mod": np.remainder, "divmod": np.divmod, "pow": np.power, "matmul": np.matmul, "and": np.bitwise_and,
    "or": np.bitwise_or, "xor": np.bitwise_xor, "lshift": np.left_shift, "rshift": np.right_shift, "lt": np.less,
    "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal, "eq": np.equal, "ne": np.not_equal,
}  # fmt: skip
# `**` takes these short cuts.
_POWERS: dict[Any, np.ufunc] = {(int, 2): np.square, (int, -1): np.reciprocal, (float, 0.5): np.sqrt}
# For a method of a ufunc, the number of its inputs and the names of the arguments that may follow them.
_METHODS = {
    "reduce": (1, ("axis", "dtype", "out", "keepdims", "initial", "where")),
    "accumulate": (1, ("axis", "dtype", "out")),
    "reduceat": (2, ("axis", "dtype", "out")),
    "outer": (2, ()),
    "at": (3, ()),
}


def is_numpys(value: Value) -> bool:
    return is_numeric(value) and issubclass(class_of(value) or object, np.ndarray | np.generic)


def takes_part(value: Value) -> bool:
    """Whether it is a staged instance that has a say in what NumPy does with it."""
    is_own = isinstance(value, MutableObject) and not is_foreign(value)
    return is_own and (has_payload(value) or any(hasattr(class_of(value), name) for name in PROTOCOLS))


def _participants(values: Any, depth: int = 2) -> Iterator[MutableObject]:
    for value in map(narrowed, values):
        for option in options_of(value):
            if takes_part(option):
                yield resolve(value)  # type: ignore[misc]
            elif depth and (items := _items(option)) is not None:
                yield from _participants(items, depth - 1)


def _items(value: Value) -> Any:
    """Those of a tuple or of a list of static length."""
    items = value.value if isinstance(value, MutableObject) and value.kind is list else value
    return items if type(items) in (tuple, list) else None


def intercept(function: Any, args: Arguments, kwargs: Keywords) -> Value:
    """A call of a numerical library that is given such instances. For any other call, `MISSING`."""
    is_ufunc = isinstance(function, np.ufunc) or isinstance(getattr(function, "__self__", None), np.ufunc)
    if not (is_ufunc or package_of(function) in ("numpy", "scipy", "math")) or isinstance(function, type(np)):
        return MISSING
    if not (found := list(_participants([*args, *kwargs.values()]))) or replicas.key_by_dtype(function, args, kwargs):
        return MISSING
    if getattr(math, getattr(function, "__name__", ""), None) is function:
        is_given = not kwargs and any(has_payload(resolve(arg)) for arg in args)
        return subclasses.call_math(function, args) if is_given else MISSING
    if isinstance(function, np.ufunc):
        return call_ufunc(function, "__call__", args, kwargs)
    if is_ufunc:
        is_known = function.__name__ in _METHODS
        return call_ufunc(function.__self__, function.__name__, args, kwargs) if is_known else MISSING
    if isinstance(function, type(np.sum)) and any(_override(x, "__array_function__") is not MISSING for x in found):
        types, asked = _dispatched_on(function, args, kwargs)
        for instance in _in_order(asked, "__array_function__"):
            bound, keywords = special_method(instance, "__array_function__"), new_box(dict, dict(kwargs))
            if subclasses.is_implemented(result := evaluator().call(bound, (function, types, args, keywords))):
                return result
        if asked and np.ndarray not in types and all(_override(x, "__array_function__") is not MISSING for x in asked):
            exceptions.throw_now(TypeError(f"no implementation found for {function.__name__!r}"))
        if any(_override(x, "__array_function__") is not MISSING for x in asked):
            raise Unsupported(f"{function.__name__} is refused by the class of an argument")
    return call_default(function, args, kwargs)


def call_default(function: Any, args: Arguments, kwargs: Keywords) -> Value:
    """What the function does where no class overrides it. Most read their own source, since `export` refuses."""
    if (result := array_subclasses.call_leaf(function, args, kwargs)) is not MISSING:
        return result
    found, rule = list(_participants([*args, *kwargs.values()])), hooks.find_implementation(function)
    are_data = all(has_payload(x) and not issubclass(x.kind, np.ndarray | dict | str) for x in found)
    if are_data and (rule or isinstance(function, type)) and not hasattr(rule, "callback_parameters"):
        if not any(hasattr(x.kind, name) for x in found for name in (*PROTOCOLS, "__array__", function.__name__)):
            return call_stripped(function, args, kwargs)
    return MISSING


def call_stripped(function: Any, args: Arguments, kwargs: Keywords) -> Value:
    return call_library(function, tuple(map(stripped, args)), {name: stripped(x) for name, x in kwargs.items()})


def stripped(value: Value, is_item: bool = False) -> Value:
    """The value as NumPy reads it when it wants a plain array."""
    if next(_participants([value], 8), None) is None:
        return value
    if (items := _items(value := resolve(value))) is not None:
        items = [stripped(item, is_item=True) for item in items]
        return tuple(items) if isinstance(value, tuple) else new_box(list, items)
    assert isinstance(value, MutableObject)
    if isinstance(held := subclasses.payload(value), Array):
        if is_item and not held.ndim and subclasses.overrides(value.kind, "__float__", "__int__"):
            strong: Any = held.dtype.type
            return evaluator().call(strong, (evaluator().call(cast(Value, type(strong().item())), (value,)),))
        return array_subclasses.plain_view(held)
    if (convert := special_method(value, "__array__")) is not None:
        return stripped(evaluator().call(convert))
    if is_numeric(held) and not subclasses.overrides(value.kind, "__float__", "__int__", "__complex__"):
        return evaluator().call(cast(Value, np.dtype(class_of(held)).type), (held,))  # It is not weak.
    if not issubclass(value.kind, list | tuple):
        raise Unsupported(f"a {class_name(value)} is used as a number or an array")
    return stripped(evaluator().call(tuple if issubclass(value.kind, tuple) else list, (value,)))


def _override(value: Value, name: str) -> Value:
    """What the class has for a protocol, unless that is nothing or `ndarray`'s own. It may be None."""
    found = find_in_class(class_of(value) or object, name) if takes_part(value) else MISSING
    return MISSING if is_inherited(found) else found


def _in_order(values: Any, name: str) -> list[Value]:
    """One instance of each class that overrides a protocol: from left to right, but subclasses first."""
    found: list[Any] = []
    for value in values:
        if _override(value, name) is not MISSING and all(value.kind is not other.kind for other in found):
            found.insert(next((n for n, x in enumerate(found) if issubclass(value.kind, x.kind)), len(found)), value)
    return found


def _dispatched_on(function: Any, args: Arguments, kwargs: Keywords) -> tuple[tuple[type, ...], list[Value]]:
    """The classes and the instances that the function asks. NumPy itself tells, given a probe for each."""
    asked: list[Value] = []
    probes: dict[Any, Any] = {}

    def record(probe: Any, *_: Any) -> Any:
        asked.append(probe.value)
        return NotImplemented

    def probe(value: Value) -> Any:
        if (items := _items(value := resolve(value))) is not None:
            return type(items)(map(probe, items))
        if not hasattr(kind := class_of(value), "__array_function__"):
            return value if is_static(value) else None
        made = probes.setdefault(kind, type("Probe", (), {"__array_function__": record}))()
        made.value = value
        return made

    given, keywords = list(map(probe, args)), {name: probe(value) for name, value in kwargs.items()}
    with contextlib.suppress(Exception):
        function(*given, **keywords)
    if not all(takes_part(value) or isinstance(value, Array) for value in asked):
        raise Unsupported(f"{function.__name__} is given a Python object")
    return tuple(class_of(value) or object for value in asked), [value for value in asked if takes_part(value)]


def normalised(ufunc: np.ufunc, method: str, args: Arguments, kwargs: Keywords) -> tuple[Arguments, Keywords]:
    """The inputs and the keywords, with `out` as a tuple or absent, as an override gets them."""
    count, names = _METHODS.get(method, (ufunc.nin, ()))
    inputs, rest = tuple(map(resolve, args[:count])), args[count:]
    given = {"out": (*rest, *[None] * (ufunc.nout - len(rest)))} if method == "__call__" and rest else {}
    options = given | dict(zip(names, rest)) | kwargs
    options = {name: value for name, value in options.items() if value is not purity.NO_VALUE}
    out = resolve(options.pop("out", None))
    outputs = tuple(map(resolve, out if isinstance(out, tuple) else (out,)))
    if any(output is Ellipsis for output in outputs):
        return inputs, options | {"out": out}
    return inputs, options | ({"out": outputs} if any(output is not None for output in outputs) else {})


def _overriding(inputs: Arguments, options: Keywords) -> list[Value]:
    outputs = out if isinstance(out := options.get("out"), tuple) else ()
    return _in_order([*inputs, *outputs, resolve(options.get("where"))], "__array_ufunc__")


def call_ufunc(ufunc: np.ufunc, method: str, args: Arguments, kwargs: Keywords) -> Value:
    inputs, options = normalised(ufunc, method, args, kwargs)
    if not (instances := _overriding(inputs, options)):
        return _call_and_wrap(ufunc, method, inputs, options)
    if any(_override(instance, "__array_ufunc__") is None for instance in instances):
        exceptions.throw_now(TypeError("an operand does not support ufuncs (__array_ufunc__=None)"))
    if any(class_of(x) is None or is_foreign(x) or (hasattr(x, "__array_ufunc__") and is_static(x)) for x in inputs):
        raise Unsupported(f"{ufunc.__name__} is given a Python object")
    options = {name: value for name, value in options.items() if value is not Ellipsis}
    for instance in instances:
        result = evaluator().call(special_method(instance, "__array_ufunc__"), (ufunc, method, *inputs), options)
        if subclasses.is_implemented(result):
            return result
    return exceptions.throw_now(TypeError(f"operand type(s) all returned NotImplemented for {ufunc.__name__!r}"))


def call_inherited_ufunc(ufunc: Any, method: Any, /, *args: Value, **kwargs: Value) -> Value:
    """`ndarray.__array_ufunc__`."""
    ufunc, method = interop.constant((ufunc, method))
    if _overriding(*normalised(ufunc, method, args, kwargs)):
        return NotImplemented  # type: ignore[no-any-return]
    return evaluator().call(ufunc if method == "__call__" else getattr(ufunc, method), args, kwargs)


def _call_and_wrap(ufunc: np.ufunc, method: str, inputs: Arguments, options: Keywords) -> Value:
    out, keeps_class = options.get("out"), interop.constant(options.get("subok", True))
    outputs = out if isinstance(out, tuple) else (None,) * ufunc.nout
    plain = {name: value for name, value in options.items() if name != "subok" and value is not Ellipsis}
    if isinstance(out, tuple) and len(out) == 1:
        plain["out"] = out[0]
    function = getattr(ufunc, method) if method != "__call__" else np.clip if ufunc.__name__ == "clip" else ufunc
    result = call_stripped(function, inputs, plain)
    wrapper = _wrapper(inputs[:1] if method.startswith("reduce") else inputs) if keeps_class else None
    if method == "at" or (wrapper is None and out is not Ellipsis and not any(map(takes_part, outputs))):
        return result
    if method == "outer":
        raise Unsupported("outer is applied to a subclass of ndarray")
    results = []
    for n, (value, output) in enumerate(zip(for_each.to_list(result) if ufunc.nout > 1 else [result], outputs)):
        context = (ufunc, inputs + outputs * isinstance(out, tuple), n) if method == "__call__" else None
        if output is not None:
            value = wrap(output, output, context, False) if takes_part(output) else value
        elif wrapper is not None or out is Ellipsis:
            array: Any = resolve(evaluator().call(np.asarray, (value,)))
            value = array if wrapper is None else wrap(wrapper, array, context, not array.ndim and out is not Ellipsis)
        results.append(value)
    return tuple(results) if ufunc.nout > 1 else results[0]


def _wrapper(inputs: Arguments) -> Value:
    """The input whose `__array_wrap__` makes the result, or None for a plain array."""
    best, highest = None, -math.inf
    for value in inputs:
        if takes_part(value) and special_method(value, "__array_wrap__") is not None:
            if (rank := priority(value, 0.0)) > highest or (rank == highest == 0 and best is None):
                best, highest = value, rank
        elif isinstance(value, Array) and highest < 0:
            best, highest = None, 0.0
    return best


def wrap(instance: Value, array: Value, context: Value, as_scalar: bool) -> Value:
    method = inspect.getattr_static(class_of(instance), "__array_wrap__")
    if inspect.isfunction(method) and method.__code__.co_argcount < 4 and not method.__code__.co_flags & 4:
        raise Unsupported("an `__array_wrap__` takes fewer arguments than NumPy gives")
    return evaluator().call(special_method(instance, "__array_wrap__"), (array, context, as_scalar))


def priority(value: Value, default: float = SCALAR_PRIORITY) -> float:
    if not takes_part(value):
        return 0.0 if isinstance(value, Array) else default
    found = attributes.lookup(value, "__array_priority__")
    return default if found is MISSING else float(interop.constant(found))


def operate(method: str, name: str, this: Value, other: Value) -> Value:
    """The method of an array or of a NumPy scalar for the operator `name`: itself, reflected or in place."""
    if not hasattr(class_of(subclasses.payload(this)), f"__{method}__"):
        return NotImplemented  # type: ignore[no-any-return]
    if method != f"r{name}" and _defers(this, other, name, in_place=method != name):
        if method != name:
            raise Unsupported("an operator in place defers to its right operand")
        return NotImplemented  # type: ignore[no-any-return]
    if not isinstance(held := subclasses.payload(this), Array) and issubclass(class_of(other) or object, list | tuple):
        raise Unsupported("a NumPy scalar meets a subclass of list or tuple")
    operands: Arguments
    ufunc, operands = _UFUNCS[name], (other, this) if method == f"r{name}" else (this, other)
    if name == "pow" and operands[0] is this and isinstance(held, Array) and type(other) in (int, float):
        if (short := _POWERS.get((type(other), other))) and (held.dtype.kind in "fc" or short is np.square):
            ufunc, operands = short, (this,)
    return call_ufunc(ufunc, "__call__", operands, {"out": this} if method == f"i{name}" else {})


def _defers(this: Value, other: Value, name: str, in_place: bool) -> bool:
    mine, theirs = class_of(this) or object, class_of(other) or object
    if not takes_part(other) or mine is theirs:
        return False
    if (found := find_in_class(theirs, "__array_ufunc__")) is not MISSING:
        return found is None and not in_place
    has_method = name in ("lt", "le", "gt", "ge", "eq", "ne") or hasattr(theirs, f"__r{name}__")
    return has_method and priority(this) < priority(other)
