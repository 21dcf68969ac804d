"""A `dataclass` decorator that copies its methods from templates, where the standard one compiles them for each class.

That compilation is slow, and we have hundreds of classes to import. Here the source of a method calls the fields
`_0`, `_1` and so on, so that classes of one shape share a code object, and each class gets a copy with its own names.
The result is an ordinary dataclass. A class that needs any other option, or an `InitVar`, uses the standard decorator.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
import reprlib
from collections.abc import Iterable, Sequence
from dataclasses import MISSING, Field
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

_FROM_FACTORY = object()  # The default of a parameter whose field has a `default_factory`.

_SETATTR = """def __setattr__(self, name, value):
    if type(self) is cls or name in cls.__dataclass_fields__:
        raise FrozenInstanceError(f"cannot assign to field {name!r}")
    super(cls, self).__setattr__(name, value)"""
_DELATTR = """def __delattr__(self, name):
    if type(self) is cls or name in cls.__dataclass_fields__:
        raise FrozenInstanceError(f"cannot delete field {name!r}")
    super(cls, self).__delattr__(name)"""

if TYPE_CHECKING:
    from dataclasses import dataclass as dataclass
else:

    def dataclass(cls=None, /, *, frozen=False, eq=True, kw_only=False):
        decorate = functools.partial(_decorate, frozen=frozen, eq=eq, kw_only=kw_only)
        return decorate if cls is None else decorate(cls)


def _decorate(cls: Any, *, frozen: bool, eq: bool, kw_only: bool) -> Any:
    if hasattr(cls, "__dataclass_params__") and cls.__dataclass_params__.frozen != frozen:
        raise TypeError(f"{cls.__name__} must be frozen exactly if its bases are")
    cls.__dataclass_params__ = _parameters(frozen, eq)
    cls.__dataclass_fields__ = _declared_fields(cls, kw_only)
    fields = dataclasses.fields(cls)
    members = {
        "__init__": _initialiser(cls, fields, frozen),
        "__match_args__": tuple(field.name for field in fields if field.init and not field.kw_only),
        "__repr__": _describe,
    }
    if frozen:
        members |= {"__setattr__": _method(cls, _SETATTR), "__delattr__": _method(cls, _DELATTR)}
    if eq:
        members["__eq__"] = _equality(cls, [field for field in fields if field.compare])
        if vars(cls).get("__hash__") is None:
            hashed = [field for field in fields if (field.compare if field.hash is None else field.hash)]
            cls.__hash__ = _hash(cls, hashed) if frozen else None
    for name in members.keys() - vars(cls).keys():
        setattr(cls, name, members[name])
    return cls


@functools.cache
def _parameters(frozen: bool, eq: bool) -> object:
    model: Any = dataclasses.dataclass(frozen=frozen, eq=eq)(type("Model", (), {"__doc__": "Empty."}))
    return model.__dataclass_params__


def _declared_fields(cls: type, kw_only: bool) -> dict[str, Field[Any]]:
    """Those of the bases, then the class's own, which the standard decorator reads from a class with no methods."""
    annotations = inspect.get_annotations(cls)
    defaults = {name: getattr(cls, name) for name in annotations if hasattr(cls, name)}
    body = {**defaults, "__annotations__": annotations, "__module__": cls.__module__, "__doc__": "Fields."}
    bare: Any = dataclasses.dataclass(init=False, repr=False, eq=False, kw_only=kw_only)(type(cls.__name__, (), body))
    for name, default in defaults.items():
        if isinstance(default, Field) and default.default is MISSING:
            delattr(cls, name)
        elif isinstance(default, Field):
            setattr(cls, name, default.default)
    tables = [getattr(base, "__dataclass_fields__", {}) for base in (*cls.__mro__[:0:-1], bare)]
    return {name: field for table in tables for name, field in table.items()}


def _initialiser(cls: type, fields: Sequence[Field[Any]], frozen: bool) -> FunctionType:
    positional = {f"_{n}": field for n, field in enumerate(fields) if field.init and not field.kw_only}
    keywords = {f"_{n}": field for n, field in enumerate(fields) if field.init and field.kw_only}
    lines = [f"def __init__({', '.join(['self', *positional, *['*'][: len(keywords)], *keywords])}):", "pass"]
    for n, field in enumerate(fields):
        value = f"_{n}" if field.init else ""
        if field.default_factory is not MISSING:
            value = f"fields[{n}].default_factory()" + f" if _{n} is FROM_FACTORY else _{n}" * field.init
        if value:
            lines.append(f"assign(self, '_{n}', {value})" if frozen else f"self._{n} = {value}")
    if hasattr(cls, "__post_init__"):
        lines.append("self.__post_init__()")
    method = _method(cls, "\n ".join(lines), fields)
    defaults = _defaults(positional.values())
    if list(defaults) != [field.name for field in positional.values()][len(positional) - len(defaults) :]:
        raise TypeError(f"in {cls.__name__}, a field without a default follows one with a default")
    method.__defaults__ = tuple(defaults.values()) or None
    method.__kwdefaults__ = _defaults(keywords.values()) or None
    return method


def _defaults(fields: Iterable[Field[Any]]) -> dict[str, Any]:
    found = {field.name: field.default if field.default_factory is MISSING else _FROM_FACTORY for field in fields}
    return {name: default for name, default in found.items() if default is not MISSING}


def _equality(cls: type, fields: Sequence[Field[Any]]) -> FunctionType:
    test = f"{_tuple_of('self', fields)} == {_tuple_of('other', fields)}"
    source = f"def __eq__(self, other): return {test} if other.__class__ is self.__class__ else NotImplemented"
    return _method(cls, source, fields)


def _hash(cls: type, fields: Sequence[Field[Any]]) -> FunctionType:
    return _method(cls, f"def __hash__(self): return hash({_tuple_of('self', fields)})", fields)


def _tuple_of(owner: str, fields: Sequence[Field[Any]]) -> str:
    return f"({''.join(f'{owner}._{n},' for n in range(len(fields)))})"


@reprlib.recursive_repr()
def _describe(self: Any) -> str:
    shown = (f"{field.name}={getattr(self, field.name)!r}" for field in dataclasses.fields(self) if field.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"


def _method(cls: type, source: str, fields: Sequence[Field[Any]] = ()) -> FunctionType:
    """The function that the source defines, with the name of each field in place of its number."""
    code, names = _template(source), {f"_{n}": field.name for n, field in enumerate(fields)}
    code = code.replace(
        co_varnames=tuple(map(names.get, code.co_varnames, code.co_varnames)),
        co_names=tuple(map(names.get, code.co_names, code.co_names)),
        co_consts=tuple(map(names.get, code.co_consts, code.co_consts)),
        co_qualname=f"{cls.__qualname__}.{code.co_name}",
    )
    return FunctionType(code, {**_GLOBALS, "__name__": cls.__module__, "cls": cls, "fields": fields})


_GLOBALS = {
    "assign": object.__setattr__,
    "FROM_FACTORY": _FROM_FACTORY,
    "FrozenInstanceError": dataclasses.FrozenInstanceError,
}


@functools.cache
def _template(source: str) -> CodeType:
    return next(each for each in compile(source, "<string>", "exec").co_consts if isinstance(each, CodeType))
