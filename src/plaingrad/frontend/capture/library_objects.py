"""Captured objects of libraries that only wrap what compiled code can hold: a function, a dict or some numbers."""

from __future__ import annotations

import functools
from collections import OrderedDict, defaultdict
from typing import TYPE_CHECKING, Any

from plaingrad.backends.guard_program import Op
from plaingrad.frontend.capture.guards import Source
from plaingrad.frontend.values.objects import RECIPES, ContainerKind, Deferred
from plaingrad.staging.staged import Value

if TYPE_CHECKING:
    from plaingrad.frontend.capture.captures import Captures

Memoised = type(functools.cache(len))


def take(captures: Captures, source: Source, value: Any, steady: bool) -> Value:
    """The staged form of a value whose class is already guarded, or None if it has none."""
    kind = type(value)
    if kind in (OrderedDict, defaultdict):
        if (box := captures.container(source, value, steady)) is not None:
            factory = captures.field(source, value, "default_factory") if kind is defaultdict else None
            box.kind, box.flavour = dict, ContainerKind(kind, factory)
        return box
    if kind is Memoised:
        captures.guards.require(source, Op.IS, value)
        return value
    if kind.__module__.startswith("numba.") and hasattr(value, "py_func"):
        return captures.field(source, value, "py_func", source.label)
    if (recipe := RECIPES.get(kind)) is not None:
        where = captures.guards.call(recipe.take_apart, source, label=source.label)
        parts = captures.take(where, recipe.take_apart(value), steady=True)
        return parts and captures.remember(source, value, Deferred(kind, recipe.make, parts))
    return None
