"""The primitive that gives a value the derivative of something else."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from plaingrad.ir import ArrayType, Atom
from plaingrad.staging.primitive import Builtin
from plaingrad.staging.staged import Input, Staged
from plaingrad.staging.traits import Cost

Pull = Callable[[list[Staged], list[Staged]], Sequence[Input]]


@dataclass(frozen=True)
class OverrideGradient(Builtin):
    """Returns its `values`, with the derivative that `pull(residuals, cotangents)` gives to its `sources`.

    It speaks to one application of reverse mode, which removes it. With no sources, it holds its values constant.
    """

    name = "override_gradient"
    inputs = ("*values", "*sources", "*residuals")
    outputs = ("*results",)
    is_view, cost_class = True, Cost.FREE
    values: int
    sources: int = 0
    pull: Pull = field(default=lambda residuals, cotangents: cotangents, repr=False)

    def infer(self, *inputs: Atom) -> list[ArrayType]:
        return [atom.type for atom in inputs[: self.values]]

    def has_derivative(self, position: int) -> bool:
        return self.values <= position < self.values + self.sources

    def vjp(self, primals: Sequence[Staged], out: Sequence[Staged], cotangent: Sequence[Staged]) -> list[Input | None]:
        return [*[None] * self.values, *self.pull(list(primals[self.values + self.sources :]), list(cotangent))]
