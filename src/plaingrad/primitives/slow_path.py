"""Slow paths: rare work that a graph names but does not hold, so that it is compiled only when it is first needed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from plaingrad.ir import ArrayType, Atom, Const, Location, Region
from plaingrad.primitives.control import cond, conform
from plaingrad.primitives.elementwise import equal
from plaingrad.primitives.reductions import everywhere
from plaingrad.staging.primitive import Builtin
from plaingrad.staging.staged import Staged


class Work(Protocol):
    def __call__(self, backend: str, hits: Any, values: Sequence[Any], operands: Sequence[Any]) -> Sequence[Any]:
        """A status of the type of `hits`, and the right values."""


@dataclass(frozen=True)
class SlowPath(Builtin):
    """Returns its `count` values, which a fast path has computed, unless that has had `hits`: then `work` does.

    Its first result is a status, which is zero if the values have passed through.
    """

    name = "slow_path"
    inputs = ("hits", "*values", "*operands")
    outputs = ("status", "*results")
    speculates = True
    count: int
    work: Work = field(repr=False, metadata={"is_borrowed": True})

    @property
    def causes(self) -> Sequence[Location]:
        """The place that each status from 1 stands for, if it tells one."""
        return ()

    def infer(self, *inputs: Atom) -> list[ArrayType]:
        return [atom.type for atom in inputs[: 1 + self.count]]

    def emit(self, *inputs: Atom, regions: tuple[Region, ...] = ()) -> tuple[Atom, ...]:
        if isinstance(inputs[0], Const) and not inputs[0].value.any():
            return inputs[: 1 + self.count]
        return super().emit(*inputs)

    def compute(self, *inputs: Any) -> Any:
        return self.take("vm", inputs) if np.any(inputs[0]) else inputs[: 1 + self.count]

    def expand(self, *inputs: Staged) -> list[Staged]:
        fast = inputs[: 1 + self.count]

        def slow() -> list[Atom]:
            return [conform(x, like.type) for x, like in zip(_Taken(self.count, self.work)(*inputs), fast)]

        return cond(everywhere(equal(inputs[0], 0)), lambda: fast, slow)

    def take(self, backend: str, inputs: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(self.work(backend, inputs[0], inputs[1 : 1 + self.count], inputs[1 + self.count :]))


class _Taken(SlowPath):
    """What native code calls back."""

    name = "take_slow_path"
    expand = None  # type: ignore[assignment]

    def compute(self, *inputs: Any) -> Any:
        return self.take("cpu", inputs)
