"""What a call must give: its value from plain NumPy, and its derivatives from central differences in float64."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from fuzz.histories.calls import Call, make_operand
from fuzz.histories.transforms import MAPPED_AXES

_STEP = 2e-3
_TOLERANCES = {"value": 1e-11, "derivative": 1e-6, "float32": 5e-4}


def _is_inexact(x: Any) -> bool:
    return np.asarray(x).dtype.kind in "fc"


def _looped(f: Callable[..., Any], axes: tuple[int | None, ...], a: Any, b: Any, n: int) -> np.ndarray:
    """What `vmap` does. An empty batch has the type that an item of zeros gives."""
    stacks = [None if axis is None else np.moveaxis(x, axis, 0) for x, axis in zip((a, b), axes)]
    (count,) = {len(stack) for stack in stacks if stack is not None}
    stacks = [s if s is None or count else np.zeros((1, *s.shape[1:]), s.dtype) for s in stacks]
    items = [f(*(x if s is None else s[i] for x, s in zip((a, b), stacks)), n) for i in range(count or 1)]
    return np.stack(items)[:count]


class Reference:
    """The numbers of one call follow from its description alone, so they stay as they are while a history shrinks."""

    def __init__(self, call: Call, function: Callable[..., Any]) -> None:
        self.call, self.function = call, function
        self.rng = np.random.default_rng(zlib.crc32(repr(call[4:9]).encode()))
        a, b, self.W = (make_operand(operand, self.rng) for operand in (call.a, call.b, call.W))
        self.xs, self.held = ((a, b), ()) if _is_inexact(b) else ((a,), (b,))
        self.vs = tuple(np.ones_like(x)[()] if call.transform == "derivative" else self.random_like(x) for x in self.xs)
        self.value = self.error = None
        try:
            self.value = self._plain(self.xs)
        except Exception as error:
            self.error = error

    def random_like(self, x: Any) -> Any:
        real, imaginary = self.rng.uniform(-1, 1, (2, *np.shape(x)))
        return np.asarray(real + 1j * imaginary if np.iscomplexobj(x) else real, np.asarray(x).dtype)[()]

    def _plain(self, xs: Iterable[Any]) -> Any:
        self.function.__globals__.update(K=self.call.K, W=self.W)
        if self.call.wrapper in MAPPED_AXES:
            return _looped(self.function, MAPPED_AXES[self.call.wrapper], *xs, *self.held, self.call.n)
        return self.function(*xs, *self.held, self.call.n)

    def _along(self, t: float) -> np.ndarray:
        moved = [x + np.float64(t) * v for x, v in zip(self.xs, self.vs)]
        return np.asarray(
            self._plain(np.asarray(y) if isinstance(x, np.ndarray) else y for x, y in zip(self.xs, moved))
        )

    @cached_property
    def derivatives(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The first two derivatives, or None where two step sizes disagree, as they do near a kink."""
        try:
            y = {k: self._along(k * _STEP) for k in (-4, -2, -1, 0, 1, 2, 4)}
        except (ValueError, IndexError):  # A mask has come to select other elements.
            return None
        if any(each.shape != np.shape(self.value) for each in y.values()):
            return None
        first = {k: (y[k] - y[-k]) / (2 * k * _STEP) for k in (1, 2, 4)}
        second = {k: (y[k] - 2 * y[0] + y[-k]) / (k * _STEP) ** 2 for k in (1, 2, 4)}
        fine, coarse = ([(4 * d[k] - d[2 * k]) / 3 for d in (first, second)] for k in (1, 2))
        return tuple(fine) if all(map(_are_near, fine, coarse, [_TOLERANCES["derivative"]] * 2)) else None

    def is_near(self, found: Any, expected: Any, kind: str, scale: float = 0) -> bool:
        """To the tolerance of that kind of result, relative to the largest number in sight."""
        is_narrow = any(np.asarray(x).dtype.char in "fF" for x in (*self.xs, *self.held, self.W, self.value))
        scale += np.max(np.abs(self.value), initial=0, where=np.isfinite(self.value))
        return _are_near(found, expected, _TOLERANCES["float32" if is_narrow else kind], scale)


def _are_near(found: Any, expected: Any, tolerance: float, scale: float = 0) -> bool:
    scale += 1.0 + np.max(np.abs(expected), initial=0, where=np.isfinite(expected))
    return np.allclose(found, expected, rtol=0, atol=tolerance * scale, equal_nan=True)
