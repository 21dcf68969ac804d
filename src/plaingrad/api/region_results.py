"""Gets values out of a reified call that `reify` would copy or refuse: outer arrays and containers, and pullbacks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, cast

from plaingrad.api.derivatives import Backward, Pullback
from plaingrad.frontend.structures.pytrees import children_of, node_like
from plaingrad.frontend.values.objects import MutableObject, Value
from plaingrad.staging.places import Shared
from plaingrad.staging.staged import Array


@dataclass(frozen=True, eq=False)
class _Sealed:
    """A value that passes as a constant."""

    value: Value


class _PackedPullback(NamedTuple):
    backward: _Sealed
    residuals: tuple[Value, ...]


def seal_older(value: Value, start: int) -> Value:
    """The value, in which the arrays and containers from before the time `start` will keep their identity."""

    def seal(part: Value) -> Value:
        place = part.cell if isinstance(part, Array) and not part.steps else part
        return _Sealed(part) if isinstance(place, Shared) and place.created_at < start else part

    return _with_parts(value, seal)


def pack_pullbacks(value: Value) -> Value:
    """The value, in which each pullback is a container of its residuals."""

    def pack(part: Value) -> Value:
        return _PackedPullback(_Sealed(part.function), part.residuals) if isinstance(part, Pullback) else part

    return _with_parts(value, pack)


def unpack(value: Value) -> Value:
    """Undo either of those."""

    def restore(part: Value) -> Value:
        if isinstance(part, _PackedPullback):
            return Pullback.of(cast(Backward, part.backward.value), part.residuals)
        return part.value if isinstance(part, _Sealed) else part

    return _with_parts(value, restore)


def _with_parts(value: Value, replace: Callable[[Value], Value]) -> Value:
    """The value with `replace(part)` for the outermost parts that it changes, in new containers."""
    if (replaced := replace(value)) is not value:
        return replaced
    items = children_of(value) if isinstance(value, tuple | MutableObject) else None
    if items is None:
        return value
    return node_like(value, items).unflatten(_with_parts(item, replace) for item in items.values())
