"""Real instances of subclasses of built-in types, as attributes and a *payload*: the value of the built-in type.

Nothing here runs a method that the subclass has overridden.
"""

from __future__ import annotations

from collections import OrderedDict, defaultdict
from typing import Any

import numpy as np

BASES = (OrderedDict, defaultdict, dict, list, tuple, int, float, complex, str, np.ndarray)
PAYLOAD = "<payload>"  # Its key among the attributes of a staged instance.


def base_of(cls: Any) -> Any:
    """The built-in type that a class extends, or None. A named tuple is staged as the tuple that it is."""
    if not isinstance(cls, type) or cls in BASES or (issubclass(cls, tuple) and hasattr(cls, "_make")):
        return None
    return next((base for base in BASES if issubclass(cls, base)), None)


def payload_of(instance: Any) -> Any:
    """A copy, or for an array a view."""
    base = base_of(type(instance))
    if base is np.ndarray:
        return np.ndarray.view(instance, np.ndarray)
    if base is defaultdict:
        return defaultdict(vars(base)["default_factory"].__get__(instance), dict.items(instance))
    if base in (int, float, complex, str):
        return getattr(base, f"__{base.__name__}__")(instance)
    return base(base.items(instance) if issubclass(base, dict) else base.__iter__(instance))


def with_payload(cls: Any, payload: Any) -> Any:
    """An instance that has no attributes yet."""
    base = base_of(cls)
    if base is np.ndarray:
        return _view_as(cls, payload)
    if not issubclass(base, dict | list):
        return base.__new__(cls, payload)
    instance = base.__new__(cls)
    if base is defaultdict:
        base.__init__(instance, payload.default_factory)
    for key, item in payload.items() if base is not list else [(slice(None), payload)]:
        base.__setitem__(instance, key, item)
    return instance


class _Blank(np.ndarray):
    """A view of this class is made with no call of `__array_finalize__`, and then given its own class."""


def _view_as(cls: Any, array: Any) -> Any:
    view = array.view(_Blank)
    try:
        view.__class__ = cls
    except TypeError:  # Its instances have another layout.
        return array.view(cls)
    return view


class PayloadProxy:
    """Reads and writes the items of an instance, as if it were a plain list or dict."""

    def __init__(self, instance: Any) -> None:
        self._instance, self._base = instance, base_of(type(instance))

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._base

    def __getattr__(self, name: str) -> Any:
        return getattr(self._base, name).__get__(self._instance)

    def update(self, entries: dict[Any, Any]) -> None:
        for key, item in entries.items():
            self._base.__setitem__(self._instance, key, item)

    def pop(self, key: Any, default: Any) -> None:
        if dict.__contains__(self._instance, key):
            self._base.__delitem__(self._instance, key)


for _name in ("__getitem__", "__setitem__", "__delitem__", "__iter__", "__len__", "__contains__"):
    setattr(PayloadProxy, _name, lambda self, *args, name=_name: self.__getattr__(name)(*args))
