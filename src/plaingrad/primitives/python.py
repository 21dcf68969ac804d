"""Primitives that run Python code, with its effects, from inside a compiled function."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NoReturn

from plaingrad.ir import ArrayType, Atom, Effect, Location, Var
from plaingrad.staging.errors import DifferentiationError
from plaingrad.staging.primitive import Builtin
from plaingrad.staging.registry import register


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


@register
@dataclass(frozen=True)
class PyExecute(Builtin):
    """Evaluates the Python expression `script`, in which `local_keys` name the `local_values`.

    The script and the keys are static, so a node holds them as attributes. Its results are the number of the type
    that the expression gave, the parts of a value of each type that it may give, and the arrays that it may write.
    `run` computes them all.
    """

    name = "py_execute"
    inputs = ("script", "local_keys", "local_values")
    outputs = ("result",)
    effect = Effect.ORDERED
    opaque_flow = speculates = True

    script: str = ""
    local_keys: tuple[str, ...] = field(default=(), repr=False)
    run: Any = field(default=None, repr=False)
    types: tuple[ArrayType, ...] = field(default=(), repr=False)

    @property
    def has_one_result(self) -> bool:
        return self.run is None

    @property
    def is_trap(self) -> bool:
        """Whether it has never run, so that the code after it is not in the graph."""
        return self.run is not None and not self.run.outcomes

    def infer(self, *local_values: Atom) -> tuple[ArrayType, ...]:
        # A runtime size belongs to the graph in which it was written down, and the node may be in a copy of that.
        return tuple(ArrayType([None if isinstance(n, Var) else n for n in t.shape], t.dtype) for t in self.types)

    def compute(self, *inputs: Any) -> Any:
        if self.run is not None:
            return self.run(*inputs)
        script, local_keys, local_values = inputs
        return eval(script, dict(zip(local_keys, local_values, strict=True)))

    def no_derivative(self, location: Location) -> DifferentiationError:
        problem, reason = "the result depends on code that runs in Python and has no derivative", self.run.site.reason
        remedy = "Give it one with pg.custom_vjp, or hold it constant with pg.stop_gradient."
        return DifferentiationError(location.describe(f"{problem}: {reason}" if reason else problem, remedy))
