"""The open table of primitive classes, by name."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from plaingrad.staging.primitive import Builtin, Primitive

P = TypeVar("P", bound=type[Primitive])

_classes: dict[str, type[Primitive]] = {}


class _Registry(Mapping[str, type[Primitive]]):
    """Every registered primitive class, by name.

    >>> float(primitives["sqrt"]()(4.0))
    2.0
    """

    def __getitem__(self, name: str) -> type[Primitive]:
        if name not in _classes:
            nearest = difflib.get_close_matches(str(name), _classes, n=1)
            raise KeyError(f"no primitive is named {name!r}" + "".join(f"; did you mean {n!r}?" for n in nearest))
        return _classes[name]

    def __iter__(self) -> Iterator[str]:
        return iter(_classes)

    def __len__(self) -> int:
        return len(_classes)


primitives = _Registry()


def builtin(name: str) -> Any:
    """The class of a built-in primitive, for a rule that may not import it because it is built on the rule's module."""
    return _classes[name]


def register(cls: P) -> P:
    """Add a `Primitive` subclass to `primitives`. A second class of the same name replaces the first.

    >>> @register
    ... class Double(Primitive):
    ...     name = "double"
    ...     def expand(self, x):
    ...         return x + x
    >>> primitives["double"]()(3)
    6
    """
    if not (isinstance(cls, type) and issubclass(cls, Primitive) and isinstance(getattr(cls, "name", None), str)):
        raise TypeError(f"register takes a subclass of Primitive that has a name, not {cls!r}")
    if issubclass(_classes.get(cls.name, Primitive), Builtin):
        raise ValueError(f"{cls.name!r} is the name of a built-in primitive")
    _classes[cls.name] = cls
    return cls
