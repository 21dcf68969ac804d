"""Legalisation: replace each primitive that a backend has no code for by its `expand` rule, and inline wrappers.

before:  y = softplus(x);    z = checkpoint(y) { yield y * y }
after:   y = log1p(exp(x));  z = y * y
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from plaingrad.ir import Atom, Node
from plaingrad.passes.rewriting import is_small, number
from plaingrad.passes.simplifier import Simplifier
from plaingrad.primitives.control import Wrapper, conform, trace
from plaingrad.primitives.elementwise import Elementwise, where
from plaingrad.primitives.ufuncs import power
from plaingrad.staging.primitive import Primitive
from plaingrad.staging.staged import Staged, wrap

_HALF_POWERS = frozenset([-3.5, -2.5, -1.5, -0.5, 1.5, 2.5, 3.5])


class LogHead(Elementwise):
    """With `LogTail`, log |x| to twice the precision. Only a backend that has code for them meets the two."""

    name = "log_head"


class LogTail(Elementwise):
    name = "log_tail"


class PowerFromLog(Elementwise):
    """The rest of `power`, so that a base that is repeated has its logarithm taken only once."""

    name, inputs = "power_from_log", ("x", "y", "head", "tail")


class Expander(Simplifier):
    """Also inlines the regions that only the transforms care about."""

    def __init__(self, runs: Callable[[Primitive], bool]) -> None:
        super().__init__(is_lowered=True)
        self.runs = runs

    def node(self, node: Node) -> Sequence[Atom]:
        primitive, inputs = node.primitive, self.inputs(node)
        if isinstance(primitive, Wrapper):
            return self.restate(node, self.inline(node.regions[0], inputs))
        if primitive == power and node.results[0].type.dtype.kind == "f" and number(inputs[1]) in _HALF_POWERS:
            return self.inline(trace(lambda: [_half_power(wrap(inputs[0]), number(inputs[1]))]))
        if primitive == power and _repeats_base(node) and self.runs(PowerFromLog()):
            return [self.apply(PowerFromLog(), *inputs, *LogHead().emit(inputs[0]), *LogTail().emit(inputs[0]))]
        if primitive.own_rule("expand") is None or self.runs(primitive):
            return super().node(node)
        results = self.inline(trace(lambda: primitive.as_tuple(primitive.run_rule("expand", *map(wrap, inputs)))))
        return [conform(new, self.type_of(old)) for old, new in zip(node.results, results, strict=True)]


def _repeats_base(node: Node) -> bool:
    """Whether a large power of floats has more axes than its base, whose powers are no mere signs."""
    base, result = node.inputs[0], node.results[0].type
    axes = [sum(size != 1 for size in shape) for shape in (base.type.shape, result.shape)]
    return result.dtype.kind == "f" and not is_small(result) and axes[0] < axes[1] and number(base) != -1


def _half_power(x: Staged, exponent: float) -> Staged:
    """From a square root, many times faster than `power`. It may differ from that by a few units in the last place."""
    # As for `power`, -inf counts as inf and -0.0 as 0.0.
    base = where(x == -np.inf, np.inf, x + 0.0)
    result = np.sqrt(base)
    for _ in range(int(abs(exponent))):
        result = result * base
    return result if exponent > 0 else 1 / result
