"""Primitives that run Python code, with its effects, from inside a compiled function."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NoReturn

from plaingrad.ir import ArrayType, Atom, Effect
from plaingrad.primitives.base import Builtin
from plaingrad.primitives.registry import register


@register
@dataclass(frozen=True)
class Raise(Builtin):
    """Raises what `make` returns for the values of the inputs."""

    name = "raise"
    inputs = ("*details",)
    outputs = ()
    effect = Effect.ORDERED
    make: Callable[..., BaseException] = field(repr=False)

    def infer(self, *details: Atom) -> tuple[ArrayType, ...]:
        return ()

    def compute(self, *details: Any) -> NoReturn:
        raise self.make(*details)
