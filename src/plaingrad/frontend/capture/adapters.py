"""The plug-in interface through which the objects of a library, such as a table of numbers, are staged.

An adapter holds such an object as a `MutableObject` whose kind is a `StandIn`, and gives meaning to operations on it.
"""

from __future__ import annotations

import sys
from typing import Any, Protocol, cast

from plaingrad.frontend.capture.guards import Source
from plaingrad.frontend.runtime.sites import Changes
from plaingrad.frontend.state.session import resolve
from plaingrad.frontend.syntax.source import LIBRARIES, package_of
from plaingrad.frontend.values.callables import Method
from plaingrad.frontend.values.objects import Arguments, Keywords, MutableObject, StandIn, Value
from plaingrad.frontend.values.queries import is_stand_in
from plaingrad.staging import hooks


class Fetched:
    """A part of a stand-in that the guards fetch, and that compiled code only passes on. It is static to the graph."""

    problem: str | None = None  # What the stand-in is, if no derivative can be taken in it.


class Adapter(Protocol):
    """A method raises `Unsupported` for what Python must do."""

    def take(self, source: Source, value: Any, /) -> MutableObject | None:
        """The stand-in for an object from outside whose class is already guarded, if it has one."""

    def describe(self, cls: type, /) -> str | None:
        """How a message names an object of the library's that has no stand-in."""

    def as_array(self, held: MutableObject, /) -> Value: ...

    def attribute(self, held: MutableObject, name: str, /) -> Value: ...

    def binary(self, name: str, left: Value, right: Value, /) -> Value: ...

    def call_method(self, held: MutableObject, name: str, args: Arguments, kwargs: Keywords, /) -> Value: ...

    def call_function(self, function: Any, args: Arguments, kwargs: Keywords, /) -> Value:
        """A call of any library's function, or None if this library has no say in it."""

    def only_reads(self, method: Method, kwargs: Keywords, /) -> bool:
        """Whether Python may call this method of the library's on a copy."""

    def changes(self, function: Value, kwargs: Keywords, /) -> Changes | None:
        """What a class or a method of the library's may change, if that is known."""


_MODULES: dict[str, str] = {}  # By the name of a library's package, the module that is its `Adapter`.


def register_adapter(module: str, *packages: str) -> None:
    """The module loads only if the program has one of the packages."""
    _MODULES.update(dict.fromkeys(packages, module))
    LIBRARIES.update(packages)


def adapters_in_use() -> list[Adapter]:
    return list(dict.fromkeys(hooks.load(module) for package, module in _MODULES.items() if package in sys.modules))


def adapter_for(cls: type | None) -> Adapter | None:
    return hooks.load(module) if (module := _MODULES.get(package_of(cls))) else None


def adapter_of(stand_in: Value) -> Adapter:
    """Its class may be another library's, as that of an array of labels is."""
    return cast(Adapter, hooks.load(_MODULES[cast("type[StandIn]", cast(MutableObject, stand_in).kind).package]))


def as_arrays(value: Value) -> Value:
    """The value with an array for each stand-in in it, as NumPy reads an index or a list of arrays."""
    value = resolve(value)
    if is_stand_in(value):
        return adapter_of(value).as_array(value)
    items: Any = value.load() if isinstance(value, MutableObject) and value.kind is list else value
    if type(items) in (list, tuple) and any(map(is_stand_in, items)):
        return tuple(map(as_arrays, items))
    return value
