"""Draws a random history. Each call changes a little of an earlier one, so that the two meet in one dispatcher."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from random import Random
from typing import Any

import numpy as np

from fuzz import generator, running
from fuzz.histories import calls, transforms
from fuzz.histories.calls import Call
from fuzz.histories.reference import Reference

CALLS_AT_MOST = 8
STEPS = generator.read_templates("histories/steps.txt")

_TRANSFORMS = [*transforms.TRANSFORMS, "jit", "jit", "vjp", "vjp", "vjp"]
_WRAPPERS = [*transforms.WRAPPERS, *[""] * 5]
_DTYPES = ["f8"] * 10 + ["f4"] * 3 + ["c16", "i8", "i4"]
_SIZES = [2, 2, 3, 3, 4, 4, 5, 9, 18, 33]  # The last few leave the registers, and fill several vectors.
_MOST_ELEMENTS, _MOST_DENSE_ELEMENTS = 5000, 60
_TRIES = 40


def write_history(random: Random, most_calls: int = CALLS_AT_MOST) -> str:
    functions = {f"f{n}": _draw_steps(random) for n in range(random.choice([1, 2, 2, 3]))}
    plain = running.load_plain(calls.write(functions, []))
    draw, history = _Draw(random, list(functions)), []
    for _ in range(random.randint(min(4, most_calls), most_calls)):
        may_raise = random.random() < 0.04
        candidates = (draw.next_call(history) for _ in range(_TRIES))
        if call := next((c for c in candidates if is_fit(c, getattr(plain, c.function), may_raise)), None):
            history.append(call)
    return calls.write(functions, history)


def _draw_steps(random: Random) -> list[str]:
    kinds = random.choice([["pairs"], ["pairs"], ["pairs", "singles"], ["singles", "pairs"], ["pairs", "pairs"]])
    return [random.choice(STEPS[kind]) for kind in kinds]


def is_fit(call: Call, function: Callable[..., Any], may_raise: bool = True) -> bool:
    """Whether NumPy gives finite numbers that the transform can take, or else finds that the shapes do not fit."""
    a, b = (math.prod(calls.parts_of(operand)[1] or ()) for operand in (call.a, call.b))
    if {"outer", "kron"} & {*function.__code__.co_names} and a * b * b > _MOST_ELEMENTS**2:
        return False  # Two such steps would fill the machine's memory.
    with warnings.catch_warnings(action="error"):
        reference = Reference(call, function)
    if call.transform != "jit" and np.asarray(reference.xs[0]).dtype.kind == "i":
        return False
    if reference.error is not None:
        is_complex = any(map(np.iscomplexobj, reference.xs))
        return (
            may_raise
            and not is_complex
            and type(reference.error) in (ValueError, IndexError)
            and "vmap" not in call.wrapper
        )
    arrays = [np.asarray(x) for x in (*reference.xs, reference.value)]
    if "vmap" in call.wrapper and not len(reference.value) and "opaque" in function.__code__.co_names:
        return False  # With no item, nothing tells the shape of what Python would give.
    is_dense = call.transform in transforms.DENSE
    kinds = "fci" if call.transform == "jit" else "f" if is_dense else "fc"
    most = _MOST_DENSE_ELEMENTS if is_dense else _MOST_ELEMENTS
    return all(x.dtype.kind in kinds and x.size <= most and np.all(np.abs(x) < 1e4) for x in arrays)


class _Draw:
    def __init__(self, random: Random, functions: list[str]) -> None:
        self.random, self.functions = random, functions
        self.sizes = [1, 1, *random.sample(_SIZES, 3), *[0] * (random.random() < 0.3)]

    def next_call(self, history: list[Call]) -> Call:
        random = self.random
        if not history:
            return Call(random.choice(self.functions), *self._usage(), *self._operands(None))
        last = random.choice(history[-2:])
        function = random.choice(self.functions) if random.random() < 0.25 else last.function
        usage = self._usage() if random.random() < 0.12 else last[1:4]
        return Call(function, *usage, *self._operands(last))

    def _usage(self) -> tuple[str, str, str]:
        transform = self.random.choice(_TRANSFORMS)
        wrapper = self.random.choice(_WRAPPERS)
        routes = ["cpu", *["vm"] * 3] + ["bare"] * (transform != "jit" or "vmap" in wrapper)
        return wrapper, transform, self.random.choice(routes)

    def _operands(self, last: Call | None) -> tuple[str, str, int, int, str, int]:
        random = self.random
        common = [random.choice(self.sizes) for _ in range(3)]
        a, b, W = (self._operand(last and getattr(last, name), common) for name in "abW")
        n, K = (
            getattr(last, x) if last and random.random() < 0.5 else random.randrange(k) for x, k in zip("nK", (4, 3))
        )
        return a, b, n, K, W, random.choice([0, 0, 1, 3])

    def _operand(self, last: str | None, common: list[int]) -> str:
        """Most of its sizes are those that are common to the call, or 1, so that the operands broadcast."""
        random = self.random
        dtype, shape = calls.parts_of(last or "f8[]")
        if last is None or random.random() < 0.06 or not dtype[-1].isdecimal():
            dtype = random.choice(_DTYPES)
        rank = (
            random.choice([0, 1, 1, 1, 2, 2, 2, 2, 3]) if last is None or random.random() < 0.12 else len(shape or ())
        )
        if rank == 0:
            return last if last and not shape else random.choice([dtype, f"{dtype}[]", "float"])
        sizes = [random.choice([size, size, size, 1, random.choice(self.sizes)]) for size in common[-rank:]]
        return f"{dtype}{sizes}" + "F" * (rank > 1 and random.random() < 0.03)
