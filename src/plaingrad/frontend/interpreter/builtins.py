"""The builtins that the frontend itself must know, since they look into its values."""

from __future__ import annotations

import copy
import functools
import itertools
import math
import operator
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from types import MethodType
from typing import Any

import numpy as np

from plaingrad.frontend import prelude
from plaingrad.frontend.control import branches, exceptions
from plaingrad.frontend.control.loops import MOST_UNROLLED
from plaingrad.frontend.fallback import scripts
from plaingrad.frontend.fallback.scripts import Script
from plaingrad.frontend.operations import (
    attribute_stores,
    attributes,
    container_methods,
    containers,
    for_each,
    function_attributes,
    int_overflow,
    interop,
    iterators,
    object_keys,
    operators,
    subclasses,
)
from plaingrad.frontend.operations.copies import deep_copy, shallow_copy
from plaingrad.frontend.operations.library_calls import call_library
from plaingrad.frontend.operations.special_methods import MISSING, is_instance, special_method
from plaingrad.frontend.state.hints import Decision
from plaingrad.frontend.state.session import evaluator, hint_here, hinted_here, narrowed, new_box, resolve, session
from plaingrad.frontend.structures import mixed_numbers
from plaingrad.frontend.structures.dynamic_lists import Rows
from plaingrad.frontend.values.callables import Partial, StagedCallable
from plaingrad.frontend.values.objects import UNBOUND, ContainerKind, MutableObject, Poison, PyObject, Range, Value
from plaingrad.frontend.values.queries import (
    class_name,
    class_of,
    has_payload,
    is_number,
    is_numeric,
    is_replica,
    is_static,
)
from plaingrad.ir import INDEX, ArrayType, Const
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Array, Scalar, Staged, wrap

_TAKING_LARGE_INTS = "ceil comb factorial floor gcd isqrt lcm log log10 log2 perm sqrt trunc".split()


def _known_class(value: Value) -> type:
    if (kind := class_of(resolve(value))) is None:
        raise Unsupported("the type of a Python object is tested")
    return kind


def _is_instance(value: Value, kinds: Any) -> Value:
    is_ours = is_replica(value) and session().stack.library_call is not None and issubclass(value.kind, kinds)
    return is_ours or interop.run(issubclass, _known_class(value), kinds)


def _print(*args: Value, **kwargs: Value) -> Value:
    return scripts.execute(Script.output("print(*{}, **{})", (args, new_box(dict, kwargs))), None)


def _getattr(value: Value, name: Value, default: Value = MISSING) -> Value:
    if default is MISSING:
        return attributes.get(value, interop.constant(name))
    found = resolve(attributes.lookup(resolve(value), interop.constant(name)))
    return default if found is MISSING or found is UNBOUND else found


def _plain_getattr(value: Value, name: Value) -> Value:
    if not is_instance(value := resolve(value)):
        raise Unsupported("it reads an attribute of a Python object")
    if (found := attributes.plain_lookup(value, interop.constant(name))) is MISSING:
        exceptions.throw_now(AttributeError(f"{class_name(value)!r} object has no attribute {name!r}"))
    return found


def _hasattr(value: Value, name: Value) -> bool:
    if is_numeric(value := resolve(value)):
        return attributes.instances_have(value, interop.constant(name))
    absent = object()
    return _getattr(value, name, absent) is not absent


def _callable(value: Value) -> bool:
    is_function = isinstance(resolve(value), StagedCallable)
    return is_function or any("__call__" in vars(base) for base in _known_class(value).__mro__)


def _of_numbers(function: Any, /, *args: Value, **kwargs: Value) -> Value:
    """A builtin or a function of `math`, which may take or give a large int."""
    values = list(map(resolve, args))
    if function is math.factorial and values:
        int_overflow.keep_exact(values[0], 10)  # The factorial of 2 * 10 is the last that has 64 bits.
    if kwargs or not all(is_number(value) or int_overflow.is_large(value) for value in values):
        return call_library(function, args, kwargs)
    return int_overflow.apply(function, values, lambda *numbers: call_library(function, numbers, {}))


def _divmod(x: Value, y: Value) -> Value:
    if any(has_payload(narrowed(value)) for value in (x, y)):
        return subclasses.binary("divmod", resolve(x), resolve(y))
    if all(_is_any_number(value) or int_overflow.is_large(value) for value in map(narrowed, (x, y))):
        return operators.binary("floordiv", x, y), operators.binary("mod", x, y)
    return call_library(divmod, (x, y), {})


def _conversion(function: Any, method: str) -> Callable[..., Value]:
    def convert(*args: Value, **kwargs: Value) -> Value:
        bound = special_method(resolve(args[0]), method) if args else None
        return _of_numbers(function, *args, **kwargs) if bound is None else evaluator().call(bound, args[1:], kwargs)

    return convert


def _over_items(function: Any) -> Callable[..., Value]:
    """A builtin that the library has for numbers and vectors, and the prelude for any other iterable."""

    def reduce(*args: Value, **kwargs: Value) -> Value:
        values = list(map(narrowed, args))
        if function in (min, max) and len(values) > 1 and not kwargs and all(map(_is_any_number, values)):
            return functools.reduce(partial(_extreme, function), values)
        values[:1] = map(resolve, values[:1])
        if len(values) == 1 and isinstance(values[0], Array) and values[0].ndim == 1 and not kwargs:
            return _of_vector(function, values[0])
        if values and isinstance(values[0], PyObject):
            raise Unsupported(f"{function.__name__} is applied to a Python object")
        return prelude.run(prelude.FUNCTIONS[function], *values, **kwargs)

    return reduce


def _is_any_number(value: Value) -> bool:
    return is_number(value) or mixed_numbers.is_mixed(value)


def _extreme(function: Any, best: Value, other: Value) -> Value:
    if is_number(best) and mixed_numbers.type_of(best) == mixed_numbers.type_of(other) is not None:
        return call_library(function, (best, other), {})
    wins = operators.truth(operators.binary("gt" if function is max else "lt", other, best))
    return branches.choose(wins, lambda: other, lambda: best)


def _of_vector(function: Any, vector: Array) -> Value:
    result = call_library(function, (vector,), {})
    if function is not sum or not isinstance(vector.shape[0], Scalar):
        return result
    return branches.choose(operators.truth(vector.shape[0]), lambda: result, lambda: 0)


def _stable_order(keys: Value) -> Value:
    if not isinstance(keys, MutableObject):
        raise Unsupported("a list that Python holds is sorted")
    items = keys.load()
    if isinstance(items, list) and all(type(key) is tuple and key and type(key[0]) is str for key in items):
        items = names if len(set(names := [key[0] for key in items])) == len(items) else items
    if isinstance(items, Rows) or not is_static(tuple(items)):
        return prelude.run(prelude.functions.stable_order, keys)
    return interop.run(lambda: tuple(sorted(range(len(items)), key=items.__getitem__)))


def _order_in_python(keys: Value) -> Value:
    """It is rarely needed, and so compiled only once it has been."""
    if not session().hints.has(*(hint := hint_here(Decision.BRANCH))):
        exceptions.throw_retry([hint], "a key is NaN or a rounded int")
    return scripts.execute(Script.pure("{}({})", _positions_in_order, keys), None, lambda: ArrayType((None,), INDEX))


def _positions_in_order(keys: list[Any]) -> Any:
    return np.array(sorted(range(len(keys)), key=keys.__getitem__), INDEX)


def _is_same(a: Value, b: Value) -> Value:
    are_arrays = all(isinstance(option, Array) for x in (a, b) for option in mixed_numbers.options_of(x))
    return operators.identical(a, b) if are_arrays else a is b


def _list(iterable: Value = ()) -> Value:
    if isinstance(resolve(iterable), PyObject):
        raise Unsupported("a list is made from a Python object")
    return for_each.collect(iterable)


def _tuple(iterable: Value = ()) -> Value:
    """A tuple of a great or a runtime length is held as a list."""
    iterable = resolve(iterable)
    if isinstance(iterable, Array | MutableObject | Range | for_each.Iterator):
        iterable = for_each.collect(iterable)
        if isinstance(items := iterable.load(), Rows):
            if isinstance(items.length, Scalar):
                session().hints.learn(session().hints.to_know(items.length.atom))
            if isinstance(items.length, Staged) or items.length > MOST_UNROLLED:
                return new_box(list, items, ContainerKind(tuple))
    return tuple(for_each.to_list(iterable))


@dataclass(frozen=True)
class _Distinct(Poison):
    """A set of the floats of a vector. Python has to make it for any other use than its length."""

    numbers: Value = field(compare=False)


def _set(iterable: Value = ()) -> Value:
    if isinstance(iterable, Array) and iterable.ndim == 1 and iterable.dtype.kind == "f":
        if not isinstance(iterable.atom, Const) and not hinted_here(Decision.ESCAPE):
            return _Distinct("a set holds runtime values", frozenset([hint_here(Decision.ESCAPE)]), wrap(iterable.atom))
    return containers.new_set(for_each.to_list(iterable))


def _length(value: Value, /) -> Value:
    if isinstance(value, _Distinct):
        return prelude.run(prelude.functions.count_distinct, value.numbers)
    return operators.length(value)


def _filled(subtype: ContainerKind, /, *args: Value, **entries: Value) -> Value:
    return prelude.run(prelude.methods.filled, new_box(dict, {}, subtype), *args, **entries)


def _deque(iterable: Value = (), maxlen: Value = None) -> Value:
    box = new_box(list, [], ContainerKind(deque, interop.constant(maxlen)))
    container_methods.call_method(box, "extend", (iterable,), {})
    return box


def _fsum(numbers: Value, /) -> Value:
    lazy = isinstance(resolve(numbers), for_each.Iterator) or containers.is_view(resolve(numbers))
    return call_library(math.fsum, (for_each.collect(numbers) if lazy else numbers,), {})


def _compilers_state() -> Value:
    """Its guards would never hold again, so staging would not end."""
    raise AssertionError("staged source reads the compiler's state: mark the function that does as `traced`")


HANDLERS: dict[Any, Callable[..., Value]] = {
    session: _compilers_state,
    len: _length,
    bool: lambda value=False: operators.truth(value),
    abs: lambda value: operators.unary("abs", value),
    divmod: _divmod,
    pow: lambda base, exp, mod=None: (
        operators.binary("pow", base, exp) if mod is None else _of_numbers(pow, base, exp, mod)
    ),
    **{
        getattr(operator, name): partial(operators.binary, name)
        for name in ("pow", "floordiv", "mod", "lshift", "rshift")
    },
    operator.neg: lambda value, /: operators.unary("neg", value),
    type: _known_class,
    isinstance: lambda value, kinds: _is_instance(resolve(value), interop.constant(kinds)),
    callable: _callable,
    hash: lambda value, /: object_keys.hash_of(value),
    getattr: _getattr,
    hasattr: _hasattr,
    setattr: lambda value, name, new: attribute_stores.set_(value, interop.constant(name), new),
    object.__setattr__: lambda value, name, new: attribute_stores.plain_set(
        resolve(value), interop.constant(name), new
    ),
    object.__getattribute__: _plain_getattr,
    delattr: lambda value, name: attribute_stores.delete(value, interop.constant(name)),
    object.__delattr__: lambda value, name: attribute_stores.plain_delete(resolve(value), interop.constant(name)),
    super: lambda start, instance: attributes.Super(start, resolve(instance)),
    print: _print,
    **{function: partial(operators.deferred, str, function) for function in (str, repr, format)},
    slice: lambda *bounds: slice(*bounds),
    list: _list,
    tuple: _tuple,
    OrderedDict: partial(_filled, ContainerKind(OrderedDict)),
    defaultdict: lambda factory=None, /, *args, **more: _filled(ContainerKind(defaultdict, factory), *args, **more),
    deque: _deque,
    math.fsum: _fsum,
    vars: lambda instance: attributes.get(instance, "__dict__"),
    set: _set,
    frozenset: lambda iterable=(): interop.run(frozenset, interop.constant(tuple(for_each.to_list(iterable)))),
    range: lambda *bounds: for_each.make_range(*bounds),
    zip: lambda *iterables, strict=False: iterators.make_zip(*iterables, strict=strict),
    enumerate: lambda iterable, start=0: iterators.make_enumerate(iterable, start),
    reversed: lambda sequence: iterators.make_reversed(sequence),
    iter: lambda iterable: iterators.make_iter(iterable),
    next: lambda *args: iterators.take_next(*args),
    itertools.count: lambda start=0, step=1: iterators.make_count(start, step),
    partial: lambda function, /, *args, **kwargs: Partial(function, args, kwargs, partial),
    functools.wraps: lambda wrapped: Partial(functools.update_wrapper, (), {"wrapped": wrapped}, partial),
    functools.update_wrapper: function_attributes.update_wrapper,
    MethodType: lambda function, receiver, /: Partial(function, (receiver,)),
    object: lambda: new_box(object, {}),
    copy.copy: lambda value: shallow_copy(value),
    copy.deepcopy: lambda value: deep_copy(value),
    operator.getitem: lambda collection, index: operators.get_item(collection, index),
    operator.setitem: lambda collection, index, value: operators.set_item(collection, index, value),
    operator.contains: lambda collection, item: operators.contains(collection, item),
    operator.is_: lambda a, b: operators.identical(a, b),
    operator.is_not: lambda a, b: operators.negation(operators.identical(a, b)),
    prelude.functions.pick: lambda items, position: containers.pick(resolve(items), resolve(position)),
    prelude.functions.sorting_order: _stable_order,
    prelude.functions.order_in_python: _order_in_python,
    prelude.methods.is_same: _is_same,
    **{kind: _conversion(kind, f"__{kind.__name__}__") for kind in (int, float, complex, round)},
    **{getattr(math, name): partial(_of_numbers, getattr(math, name)) for name in _TAKING_LARGE_INTS},
    **{function: _over_items(function) for function in (sum, min, max, any, all)},
}
