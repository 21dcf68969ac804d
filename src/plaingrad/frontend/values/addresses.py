"""Symbolic addresses: those that `id` gives, and those by which a subclass of `ndarray` tells a view from a copy."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from plaingrad.frontend.values.objects import EXTERNAL, Poison
from plaingrad.primitives.indexing import Gather, Read
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Array, ViewStep

_REASON = "it asks where an array lies in memory"


@dataclass(frozen=True)
class Address(Poison):
    """That of an array's first element. It can only be compared with another."""

    array: Array = field(kw_only=True)

    def equals(self, other: Address) -> bool:
        mine, theirs = self.array.cell, other.array.cell
        if mine is theirs and _moves(self.array) == _moves(other.array):
            return True
        if mine is theirs or theirs in mine.may_alias or mine.created_at == theirs.created_at == EXTERNAL:
            raise Unsupported(_REASON)
        return False


@dataclass(frozen=True)
class Identity(Poison):
    """What `id` gives for an object that exists only while staging. It can be a key, or be compared with another."""

    subject: Hashable = field(kw_only=True)
    causes: frozenset[Hashable] = field(compare=False)


def _moves(array: Array) -> tuple[ViewStep, ...]:
    """Its steps, up to the last that may start it elsewhere."""
    moving = [n for n, step in enumerate(array.steps, 1) if isinstance(step.primitive, Read | Gather)]
    return array.steps[: max(moving, default=0)]


def interface_of(array: Array) -> dict[str, Any]:
    """Its `__array_interface__`."""
    unknown, text = Poison(_REASON, frozenset()), array.dtype.str
    data = Address(_REASON, frozenset(), array=array), unknown
    return {
        "data": data,
        "strides": unknown,
        "descr": [("", text)],
        "typestr": text,
        "shape": array.shape,
        "version": 3,
    }
