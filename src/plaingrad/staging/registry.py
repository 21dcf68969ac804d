"""The open table of primitive classes, by name."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from plaingrad.staging import hooks
from plaingrad.staging.primitive import Builtin, Primitive

P = TypeVar("P", bound=type[Primitive])

_classes: dict[str, type[Primitive]] = {}
on_demand: list[str] = []  # Modules that register built-in primitives, and that nothing need have imported.


def _all_classes() -> dict[str, type[Primitive]]:
    for module in on_demand:
        hooks.load(module)
    return _classes


class _Registry(Mapping[str, type[Primitive]]):
    """Every registered primitive class, by name.

    >>> float(primitives["sqrt"]()(4.0))
    2.0
    """

    def __getitem__(self, name: str) -> type[Primitive]:
        if name not in _all_classes():
            import difflib

            nearest = difflib.get_close_matches(str(name), _classes, n=1)
            raise KeyError(f"no primitive is named {name!r}" + "".join(f"; did you mean {n!r}?" for n in nearest))
        return _classes[name]

    def __iter__(self) -> Iterator[str]:
        return iter(list(_all_classes()))

    def __len__(self) -> int:
        return len(_all_classes())


primitives = _Registry()


def builtin(name: str) -> Any:
    """The class of a built-in primitive, for code that cannot import it. Nothing is loaded for it."""
    return _classes[name]


def is_registered(cls: type[Primitive]) -> bool:
    return _classes.get(getattr(cls, "name", "")) is cls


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
    old = (_classes if cls.__module__.startswith("plaingrad.") else _all_classes()).get(cls.name, Primitive)
    is_remade = old is not cls and old.__module__ == cls.__module__  # Ctrl-C cut the first import of its module short.
    if issubclass(old, Builtin) and not is_remade:
        raise ValueError(f"{cls.name!r} is the name of a built-in primitive")
    _classes[cls.name] = cls
    return cls
