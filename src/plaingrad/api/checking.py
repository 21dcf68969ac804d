"""`check_grads`, which compares derivatives with central differences and says where they part."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from plaingrad.api.derivatives import Jvp, Pullback, Vjp
from plaingrad.api.errors import FallbackWarning
from plaingrad.api.jit import DebugNans
from plaingrad.api.transformed import Transformed
from plaingrad.frontend.interpreter import calls
from plaingrad.frontend.structures.pytrees import Tree, flatten
from plaingrad.frontend.values.callables import Partial
from plaingrad.frontend.values.objects import Arguments, Value
from plaingrad.ir import is_inexact
from plaingrad.staging.staged import Array, lift, wrap

Leaves = tuple[Any, ...]

SMALLEST_SCALE = 1e-2  # A step is in proportion to its number, or to this.


def _inexact(value: Value, name: str) -> tuple[tuple[str, ...], Leaves]:
    leaves, tree = flatten(value)
    kept = [(path, leaf) for path, leaf in zip(tree.paths(name), leaves) if is_inexact(lift(leaf).dtype)]
    return tuple(path for path, _ in kept), tuple(leaf for _, leaf in kept)


def _replaced(tree: Tree, old: Sequence[Value], new: Sequence[Value]) -> Arguments:
    """The arguments with other inexact leaves. All are copies, which the function may write."""
    given = iter(new)
    leaves = (next(given) if is_inexact(lift(leaf).dtype) else leaf for leaf in old)
    return tree.unflatten_tuple(wrap(leaf.atom) if isinstance(leaf, Array) else leaf for leaf in leaves)


class Names(Transformed):
    """The names of the inexact leaves of the arguments, those leaves, and the names of those of the result."""

    def apply(self, args: Value) -> Value:
        old, tree = flatten(args)
        names, leaves = _inexact(args, "args")
        return names, leaves, _inexact(calls.call(self.function, _replaced(tree, old, leaves)), "result")[0]


class FlatFunction(Transformed):
    """The function from the inexact leaves of the arguments to those of the result."""

    def apply(self, args: Value, leaves: Leaves) -> Value:
        old, tree = flatten(args)
        return _inexact(calls.call(self.function, _replaced(tree, old, leaves)), "result")[1]


class Pushed(Transformed):
    """The derivative of a flat function along the tangents that come with its fixed argument."""

    def apply(self, fixed: Arguments, leaves: Leaves) -> Value:
        return Jvp(Partial(self.function, fixed[:1]), has_aux=False).apply((leaves,), fixed[1:])[1]


class Pulled(Transformed):
    """The pullback of a flat function, on the cotangents that come with its fixed argument."""

    def apply(self, fixed: Arguments, leaves: Leaves) -> Value:
        pullback = cast(Pullback, Vjp(Partial(self.function, fixed[:1]), has_aux=False).apply(leaves)[1])
        return cast(Arguments, pullback.apply(fixed[1]))[0]


def _pairing(left: Leaves, right: Leaves) -> Any:
    """The terms of the sum that pairs a cotangent with a tangent, where zero times anything is zero."""
    with np.errstate(invalid="ignore"):
        terms = [np.ravel(np.where((a == 0) | (b == 0), 0, np.real(a * b))) for a, b in zip(left, right)]
    return np.concatenate([np.zeros(0), *terms])


def _within(leaves: Leaves, span: range) -> Leaves:
    """The leaves with zeros outside a range of their elements, which are counted through them all."""
    masked, start = [], 0
    for leaf in leaves:
        place = np.arange(start, start := start + np.size(leaf)).reshape(np.shape(leaf))
        masked.append((leaf * ((span.start <= place) & (place < span.stop)))[()])
    return tuple(masked)


def _element(names: Sequence[str], leaves: Leaves, place: int) -> tuple[str, float]:
    """The name of an element, and its value or, if that is complex, its magnitude."""
    for name, leaf in zip(names, leaves):
        if place < np.size(leaf):
            index = [int(i) for i in np.unravel_index(place, np.shape(leaf))]
            value = np.ravel(leaf)[place]
            return name + (str(index) if index else ""), float(abs(value) if np.iscomplexobj(value) else value)
        place -= np.size(leaf)
    raise IndexError(place)


@dataclass(frozen=True)
class _Check:
    """The comparison of one flat function with its derivatives."""

    function: Callable[[Any, Leaves], Leaves]
    fixed: Any
    point: Leaves
    inputs: Sequence[str]
    outputs: Sequence[str]
    atol: float
    rtol: float
    step: float
    rounding: float
    rng: np.random.Generator
    history: str = ""

    def run(self, order: int, modes: Sequence[str]) -> None:
        tangents = tuple(self._noise(x, np.maximum(np.abs(x), SMALLEST_SCALE)) for x in self.point)
        cotangents = tuple(self._noise(y, 1) for y in self.function(self.fixed, self.point))
        for mode in modes:
            if self._compare(mode, tangents, cotangents)[0] > 1:
                self._trace_nans(mode, tangents, cotangents)
                raise AssertionError(self._locate(mode, tangents, cotangents))
        for mode in modes if order > 1 else ():
            derived, seeds = (Pushed, tangents) if mode == "fwd" else (Pulled, cotangents)
            kind, names = ("tangent", self.outputs) if mode == "fwd" else ("cotangent", self.inputs)
            outputs, history = [f"the {kind} of {name}" for name in names], f" over {mode}{self.history}"
            function, fixed = derived(self.function), (self.fixed, seeds)
            replace(self, function=function, fixed=fixed, outputs=outputs, history=history).run(order - 1, modes)

    def _noise(self, like: Any, scale: Any) -> Any:
        """Random, and never near zero, so that every element counts."""
        shape, dtype = np.shape(like), np.result_type(like)
        is_complex = dtype.kind == "c"
        turn = np.exp(1j * self.rng.uniform(0, 2 * np.pi, shape)) if is_complex else self.rng.choice([-1, 1], shape)
        return np.asarray(scale * turn * self.rng.uniform(0.5, 1.5, shape), dtype)[()]

    def _compare(self, mode: str, tangents: Leaves, cotangents: Leaves) -> tuple[float, float, float]:
        """How many times the tolerance they are apart, the derivative, and the difference."""
        if mode == "fwd":
            terms = _pairing(cotangents, Pushed(self.function)((self.fixed, tangents), self.point))
        else:
            terms = _pairing(Pulled(self.function)((self.fixed, cotangents), self.point), tangents)
        moved = [tuple(x + step * v for x, v in zip(self.point, tangents)) for step in (self.step, -self.step)]
        ahead, behind = (_pairing(cotangents, self.function(self.fixed, point)) for point in moved)
        differences = (ahead - behind) / (2 * self.step)
        scale = max(np.linalg.norm(terms), np.linalg.norm(differences))
        tolerance = self.atol + self.rtol * scale + self.rounding * np.linalg.norm(ahead) / self.step
        derivative, difference = terms.sum(), differences.sum()
        with np.errstate(all="ignore"):
            excess = 0.0 if derivative == difference else abs(derivative - difference) / tolerance
        return float(np.nan_to_num(excess, nan=np.inf)), derivative, difference

    def _trace_nans(self, mode: str, tangents: Leaves, cotangents: Leaves) -> None:
        """If a NaN or an inf is why they part, say where it arose."""
        derived, seeds = (Pushed, tangents) if mode == "fwd" else (Pulled, cotangents)
        try:
            DebugNans(self.function)(self.fixed, self.point)
            DebugNans(derived(self.function))((self.fixed, seeds), self.point)
        except FloatingPointError as error:
            raise AssertionError(f"in mode {mode}{self.history}, {error}") from None

    def _locate(self, mode: str, tangents: Leaves, cotangents: Leaves) -> str:
        """Narrow the inputs, and then the outputs, to the one element where the two are furthest apart."""

        def narrowed(leaves: Leaves, excess: Callable[[Leaves], float]) -> range:
            span = range(sum(map(np.size, leaves)))
            while len(span) > 1:
                span = max(span[: len(span) // 2], span[len(span) // 2 :], key=lambda s: excess(_within(leaves, s)))
            return span

        column = narrowed(tangents, lambda part: self._compare(mode, part, cotangents)[0])
        tangents = _within(tangents, column)
        row = narrowed(cotangents, lambda part: self._compare(mode, tangents, part)[0])
        _, derivative, difference = self._compare(mode, tangents, _within(cotangents, row))
        (x, dx), (y, dy) = _element(self.inputs, tangents, column[0]), _element(self.outputs, cotangents, row[0])
        return (
            f"in mode {mode}{self.history}, the derivative of {y} in {x} is {derivative / (dx * dy):.7g}, "
            f"but differences give {difference / (dx * dy):.7g}"
        )


def _prepare(function: Any, args: Leaves, atol: float | None, rtol: float | None, eps: float | None) -> _Check:
    inputs, point, outputs = Names(function)(args)
    if not inputs or not outputs:
        raise TypeError("check_grads needs a function with float or complex numbers in its arguments and its result")
    flat = FlatFunction(function)
    rounding = max(float(np.finfo(np.result_type(x)).eps) for x in (*point, *flat(args, point)))
    atol = rounding**0.5 if atol is None else atol
    rtol, step = (rounding ** (1 / 3) if given is None else given for given in (rtol, eps))
    return _Check(flat, args, point, inputs, outputs, atol, rtol, step, 10 * rounding, np.random.default_rng(0))


def check_grads(
    function: Callable[..., Any],
    args: Sequence[Any],
    order: int = 1,
    modes: Sequence[str] = ("fwd", "rev"),
    atol: float | None = None,
    rtol: float | None = None,
    eps: float | None = None,
) -> None:
    """Raise `AssertionError` unless the derivatives of `function(*args)` up to `order` match central differences.

    Each is checked in each of the `modes`, along random directions, in every float and complex number of the
    arguments. `eps` is the relative step. It and the tolerances default to what suits the least precise dtype.
    If a NaN or an inf is the cause, the message names the line where it arose.

    >>> import plaingrad as pg
    >>> check_grads(np.sin, (np.array([1.0, 2.0]),), order=2)
    >>> check_grads(lambda x: x[1] * pg.stop_gradient(x[1]), (np.array([1.0, 2.0]),))
    Traceback (most recent call last):
    AssertionError: in mode fwd, the derivative of result in args[0][1] is 2, but differences give 4
    """
    if not isinstance(args, tuple | list):
        raise TypeError("check_grads takes the arguments as a tuple")
    if order < 1 or not modes or not set(modes) <= {"fwd", "rev"}:
        raise ValueError(
            f"check_grads needs an order of at least 1 and modes among 'fwd' and 'rev', not {order}, {modes}"
        )
    # Every derivative that is compiled would warn of the same lines again.
    with warnings.catch_warnings(action="ignore", category=FallbackWarning):
        _prepare(function, tuple(args), atol, rtol, eps).run(order, modes)
