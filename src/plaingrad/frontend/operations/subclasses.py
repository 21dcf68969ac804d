"""Delegation: an instance of a subclass of a built-in type holds a payload, to which its inherited methods apply.

    before:  class Bunch(dict): ...;  b = Bunch(a=x);  b["a"];  dict.keys(b)
    after:   b = Bunch{payload: {"a": x}};  b.payload["a"];  b.payload.keys()

The program never gets a payload that can change. What is particular to arrays is in `array_subclasses`.
"""

from __future__ import annotations

import math
import operator
from collections import OrderedDict, defaultdict
from types import GetSetDescriptorType, MemberDescriptorType, NoneType
from typing import Any, TypeGuard, cast

import numpy as np

from plaingrad.frontend import prelude
from plaingrad.frontend.operations import (
    array_protocols,
    array_subclasses,
    attribute_stores,
    attributes,
    container_methods,
    containers,
    operators,
)
from plaingrad.frontend.operations.special_methods import find_in_class, is_instance, special_method
from plaingrad.frontend.reflection import plain_classes
from plaingrad.frontend.reflection.builtin_bases import BASES, PAYLOAD, base_of
from plaingrad.frontend.reflection.plain_classes import is_inherited
from plaingrad.frontend.state.hints import Decision
from plaingrad.frontend.state.session import evaluator, hint_here, hinted_here, new_box, resolve, session
from plaingrad.frontend.structures.mixed_numbers import options_of
from plaingrad.frontend.values.objects import (
    EXTERNAL,
    Arguments,
    ContainerKind,
    Keywords,
    MutableObject,
    PyObject,
    Value,
)
from plaingrad.frontend.values.queries import class_name, class_of, has_payload, is_foreign, is_number, is_numeric
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Array

_ALLOCATORS = {base.__new__ for base in BASES}
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_BINARY = {*_MIRRORED, *"add sub mul truediv floordiv mod divmod pow matmul and or xor lshift rshift".split()}
_NUMBERS = (int, float, complex)  # Each takes those before it as operands.
_ITEM_HOOKS = ("__getitem__", "__setitem__", "__delitem__", "__contains__", "__iter__")
_COPYING = {
    *"__new__ __reduce__ __reduce_ex__ __getstate__ __setstate__ __setitem__ __iter__ items append extend".split()
}
# For a special method, the builtin that calls it.
_BUILTINS: dict[str, Any] = {
    "__getitem__": operator.getitem, "__neg__": operator.neg, "__len__": len, "__iter__": iter, "__bool__": bool,
    "__reversed__": reversed, "__abs__": abs, "__int__": int, "__float__": float, "__complex__": complex,
    "__round__": round, "__floor__": math.floor, "__ceil__": math.ceil, "__trunc__": math.trunc,
}  # fmt: skip


def payload(value: Value) -> Value:
    """That of an instance which has one. Any other value is its own."""
    if not has_payload(value := resolve(value)):
        return value
    if isinstance(found := resolve(value.load()[PAYLOAD]), PyObject):
        raise Unsupported(f"Python holds the contents of a {class_name(value)}")
    return found


def overrides(cls: Any, *names: str) -> bool:
    """Whether the class has its own version of any of these methods of its base."""
    return any(hasattr(cls, name) and not is_inherited(find_in_class(cls, name)) for name in names)


def new_instance(cls: Any, contents: Value) -> MutableObject:
    if not plain_classes.is_plain(cls) or isinstance(contents, PyObject):
        raise Unsupported(f"a {cls.__name__} is made")
    if hinted_here(Decision.ESCAPE):
        cause = session().profile.reasons.get(hint_here(Decision.ESCAPE))
        raise Unsupported(f"Python must hold this {cls.__name__}, since {cause}")
    return new_box(cls, {PAYLOAD: contents})


def is_allocation(function: Any, args: Arguments) -> bool:
    """Whether it is the `__new__` of a built-in type, for a subclass."""
    return function in _ALLOCATORS and bool(args) and getattr(base_of(args[0]), "__new__", None) == function


def allocate(cls: Any, /, *args: Value, **kwargs: Value) -> Value:
    base = base_of(cls)
    if base is np.ndarray:
        return array_subclasses.allocate(cls, args, kwargs)
    if base is list:
        return new_instance(cls, new_box(list, []))
    if issubclass(base, dict):
        return new_instance(cls, new_box(dict, {}, None if base is dict else ContainerKind(base)))
    return new_instance(cls, resolve(evaluator().call_directly(base, args, kwargs)))


def is_field(found: Any) -> TypeGuard[GetSetDescriptorType | MemberDescriptorType]:
    """Whether it is an attribute that the built-in type keeps, such as `real` or `shape`."""
    return isinstance(found, GetSetDescriptorType | MemberDescriptorType) and found.__objclass__ in BASES


def read_field(instance: MutableObject, name: str) -> Value:
    if isinstance(held := payload(instance), Array):
        return array_subclasses.read_field(instance, name)
    return attributes.get(held, name)


def call_inherited(method: Any, this: MutableObject, args: Arguments, kwargs: Keywords) -> Value:
    """A method of the built-in type, called on an instance of a subclass."""
    name, held = method.__name__, payload(this)
    if name == "__getattribute__":
        return evaluator().call(object.__getattribute__, (this, *args))
    if len(args) == 1 and is_operator(name):
        return call_operator(name[2:-2], this, resolve(args[0]))
    if isinstance(held, Array):
        return array_subclasses.call_method(this, name, args, kwargs)
    if issubclass(this.kind, dict) and (written := _dict_method(method, this)) is not None:
        return prelude.run(written, this, *args, **kwargs)
    if name == "__init__":
        _initialise(method.__objclass__, this, args, kwargs)
        return None
    if name in ("__str__", "__repr__", "__format__"):
        return operators.deferred(str, method, this, *args)
    return apply(name, held, args, kwargs)


def apply(name: str, held: Value, args: Arguments, kwargs: Keywords) -> Value:
    """The method of a payload."""
    match name, args:
        case "__setitem__", (key, item):
            return operators.set_item(held, key, item)
        case "__delitem__", (key,):
            return operators.delete_item(held, key)
        case "__contains__", (item,):
            return operators.contains(held, item)
        case "__pos__" | "__invert__", ():
            return operators.unary(name[2:-2], held)
        case "__index__", () if is_number(held):
            return held
    if name in _BUILTINS:
        return evaluator().call_directly(_BUILTINS[name], (held, *args), kwargs)
    if name.startswith("__"):
        raise Unsupported(f"the method {name} of a {class_name(held)} is not compiled")
    if containers.is_container(held):
        return container_methods.call_method(held, name, args, kwargs)
    return evaluator().call(attributes.get(held, name), args, kwargs)


def _dict_method(method: Any, this: MutableObject) -> Any:
    """The Python for a method that calls others of the instance. Those of `dict` itself call only `__missing__`."""
    name, owner, written = method.__name__, method.__objclass__, prelude.methods
    if name == "__getitem__" and special_method(this, "__missing__") is not None:
        return written.item_or_missing
    if name == "__missing__":
        return written.default_item
    if owner is OrderedDict and name in ("__init__", "update"):
        return written.update
    if owner is dict and base_of(this.kind) is not dict and name == "copy":
        raise Unsupported("dict.copy is applied to a subclass of another kind of dict")
    reenters = owner is OrderedDict and name in ("setdefault", "pop", "popitem") and overrides(this.kind, *_ITEM_HOOKS)
    if reenters or (owner is not dict and name == "copy"):
        raise Unsupported(f"{owner.__name__}.{name} is not compiled for a subclass")
    return None


def _initialise(owner: type, this: MutableObject, args: Arguments, kwargs: Keywords) -> None:
    if owner is list:
        operators.set_item(payload(this), slice(None), evaluator().call_directly(list, args, kwargs))
        return
    if owner is defaultdict:
        if this.created_at == EXTERNAL:
            raise Unsupported("a defaultdict from outside gets a new factory")
        old, kind = cast(MutableObject, payload(this)), ContainerKind(defaultdict, args[0] if args else None)
        attribute_stores.store(this, PAYLOAD, MutableObject(dict, old.load(), old.origins, kind))
        args = args[1:]
    prelude.run(prelude.methods.update, payload(this), *args, **kwargs)


def take_part(left: Value, right: Value) -> bool:
    """Whether `binary` must stage an operator on these."""
    if any(isinstance(x, PyObject) or is_foreign(x) for x in (left, right)):
        return False
    if has_payload(left) or has_payload(right):
        return True
    return array_protocols.is_numpys(left) and array_protocols.takes_part(right)


def binary(name: str, left: Value, right: Value) -> Value:
    """As Python does: first the left operand's method, unless the right one is of a subclass that has its own."""
    mine, theirs, reflected = class_of(left) or object, class_of(right) or object, _MIRRORED.get(name, f"r{name}")
    tries = [(left, right, name), (right, left, reflected)]
    if mine is theirs:
        tries = tries[: 1 + (name in _MIRRORED)]
    elif issubclass(theirs, mine):
        is_own = getattr(theirs, f"__{reflected}__", None) is not getattr(mine, f"__{reflected}__", None)
        tries = tries[::-1] if is_own or name in _MIRRORED else tries
    for this, other, method in tries:
        if (bound := special_method(this, f"__{method}__")) is not None:
            result = evaluator().call_directly(bound, (other,), {})
        else:
            is_plain = not is_instance(this) or isinstance(this, tuple)
            result = call_operator(method, this, other) if is_plain else NotImplemented
        if is_implemented(result):
            return result
    if name not in ("eq", "ne"):
        raise Unsupported(f"this operator is not compiled for {class_name(left)} and {class_name(right)}")
    return name == "ne"


def is_implemented(result: Value) -> bool:
    """Whether a special method has given something other than `NotImplemented`."""
    return (resolve(result) if any(x is NotImplemented for x in options_of(result)) else result) is not NotImplemented


def is_operator(name: str) -> bool:
    return name[:2] == "__" and (name[2:-2] in _BINARY or (name[2] in "ri" and name[3:-2] in _BINARY))


def call_operator(method: str, this: Value, other: Value) -> Value:
    """The method, such as `add`, `radd` or `iadd`, that the built-in type of `this` has."""
    held, operand = payload(this), payload(other)
    name = method if method in _BINARY else method[1:]
    if array_protocols.is_numpys(held):
        return array_protocols.operate(method, name, this, other)
    base, kind = class_of(held), class_of(operand)
    if base is None or kind is None or not (issubclass(base, BASES) or base is NoneType or is_instance(held)):
        raise Unsupported(f"this operator is not compiled for {class_name(this)} and {class_name(other)}")
    if not hasattr(base, f"__{method}__") or not _accepts(name, base, kind):
        return NotImplemented  # type: ignore[no-any-return]
    if isinstance(held, MutableObject) and method == f"i{name}":
        if base is OrderedDict:
            raise Unsupported("this operator is not compiled for a subclass of OrderedDict")
        container_methods.in_place(name, held, other if name == "add" else operand)
        return this
    if is_number(operand) and issubclass(kind, np.inexact):
        operand = evaluator().call(float if issubclass(kind, float) else complex, (operand,))
    pair = (operand, held) if method == f"r{name}" else (held, operand)
    return evaluator().call(divmod, pair) if name == "divmod" else operators.binary(name, *pair)


def _accepts(name: str, base: type, kind: type) -> bool:
    if issubclass(base, _NUMBERS):
        return issubclass(kind, _NUMBERS[: 1 + next(n for n, each in enumerate(_NUMBERS) if issubclass(base, each))])
    if name == "mul":
        return issubclass(kind, int | np.integer)
    return name == "mod" or any(issubclass(base, each) and issubclass(kind, each) for each in BASES)


def as_index(value: Value) -> Value:
    """What `operator.index` gives for an instance. Any other value stays as it is."""
    bound = special_method(value, "__index__") if isinstance(value, MutableObject) else None
    return value if bound is None else resolve(evaluator().call(bound))


def call_math(function: Any, args: Arguments) -> Value:
    """A function of `math` on instances that extend a number or an array."""
    if (bound := special_method(resolve(args[0]), f"__{function.__name__}__")) is not None and len(args) == 1:
        return evaluator().call(bound)

    def number(value: Value) -> Value:
        if has_payload(value) and (isinstance(payload(value), Array) or issubclass(value.kind, int)):
            is_converted = isinstance(payload(value), Array) or overrides(value.kind, "__float__")
            return evaluator().call(float, (value,)) if is_converted else payload(value)
        return payload(value) if is_numeric(payload(value)) else evaluator().call(list, (value,))

    return evaluator().call(function, tuple(number(x) if has_payload(x) else x for x in map(resolve, args)))


def require_plain_copy(instance: MutableObject) -> None:
    """`copy` takes an instance apart and fills a new one, by methods that must then be the built-in type's."""
    own = {name for base in instance.kind.__mro__[:-1] if base not in (dict, list) for name in vars(base)}
    if own & _COPYING:
        raise Unsupported(f"a {class_name(instance)} is copied")
