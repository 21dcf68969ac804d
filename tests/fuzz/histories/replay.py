"""Makes the calls of a history in turn, and holds each to its reference."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

import plaingrad as pg
from fuzz.histories import calls, transforms
from fuzz.histories.calls import Call
from fuzz.histories.reference import Reference
from fuzz.outcomes import Fault, Tally
from plaingrad.api import transformed

# A call that learns a type may be refused, as docs/reference/fallback.md states. The same call must then work.
_PASSING_REFUSAL, _MOST_TRIES = "later calls will work", 3


def check(source: str) -> Tally:
    """Raises a `Fault` if the compiler is wrong about a call, or refuses one that it takes as a first call."""
    tally = Tally()
    with calls.loaded(source) as (plain, program, history), tally.watching_fallbacks(), np.errstate(all="ignore"):
        for trial in _replay(plain, program, history, tally):
            if trial.refusal and not _replay(plain, program, [trial.call], tally)[0].refusal:
                raise trial.fault("refused only after other calls", trial.refusal)
    return tally


def _replay(plain: SimpleNamespace, program: SimpleNamespace, history: Sequence[Call], tally: Tally) -> list[Trial]:
    transformed._shared_dispatcher.cache_clear()  # No earlier history is a part of this one.
    trials, jit = [], functools.cache(lambda function, backend: pg.jit(function, backend=backend))
    for now, call in enumerate(history):
        trials.append(Trial(Reference(call, getattr(plain, call.function)), f"call {now}", tally, jit))
        trials[-1].run(getattr(program, call.function))
        for then, trial in enumerate(trials):
            if then + trial.call.pull_after == now:
                trial.pull_back()
    for trial in reversed(trials):
        trial.pull_back()
    return trials


class Trial:
    """One call. Afterwards its arrays are overwritten, so that nothing may go on reading them."""

    def __init__(self, reference: Reference, name: str, tally: Tally, jit: Callable[..., Any]) -> None:
        self.reference, self.call, self.name, self.tally, self.jit = reference, reference.call, name, tally, jit
        self.pullback = self.refusal = None

    def run(self, function: Any) -> None:
        call, reference = self.call, self.reference
        w = reference.random_like(1.0 if reference.error else reference.value)
        xs, held, vs, weights, W = arrays = copy.deepcopy((reference.xs, reference.held, reference.vs, w, reference.W))
        function.__globals__.update(K=call.K, W=W)
        transform, wrapped = transforms.TRANSFORMS[call.transform], transforms.WRAPPERS[call.wrapper](function)
        found = self._attempt(transforms.apply, transform, wrapped, xs, held, call.n, vs, weights)
        self.pullback = found.pop("pullback", None)
        if not all(map(np.array_equal, (*xs, *held, W), (*reference.xs, *reference.held, reference.W))):
            raise self.fault("an argument has changed")
        for name, result in found.items():
            self._compare(name, result, w)
        _overwrite([arrays, *found.values()])

    def pull_back(self) -> None:
        if self.pullback is not None:
            w = self.reference.random_like(self.reference.value)
            cotangents = self._attempt(transforms.pull, self.pullback, w.copy())
            self._compare("cotangent", cotangents, w)
            _overwrite(cotangents)

    def _attempt(self, function: Callable[..., Any], *args: Any, tries: int = _MOST_TRIES) -> Any:
        expected = self.reference.error
        try:
            found = (function if self.call.route == "bare" else self.jit(function, self.call.route))(*args)
        except Exception as error:
            if _PASSING_REFUSAL in str(error) and tries > 1:
                self.tally.note("had to repeat a call that learnt a type")
                return self._attempt(function, *args, tries=tries - 1)
            if self.tally.is_refusal(error):
                self.refusal = error
            elif isinstance(error, type(expected)):
                self.tally.note("raised on some calls", type(error))
            else:
                raise self.fault(f"raised {type(error).__name__}", error) from error
            return {}
        if expected is not None:
            raise self.fault(f"did not raise: {expected!r}")
        return found

    def _compare(self, name: str, found: Any, w: Any) -> None:
        reference = self.reference
        value, xs, vs = reference.value, reference.xs, reference.vs
        if name in ("value", "tangent", "curvature"):
            if self.call.wrapper in transforms.MAPPED_AXES and not len(value):
                # In an empty batch, a size that only an item could tell is 0.
                value = value[tuple(slice(None if size else 0) for size in np.shape(found)[: value.ndim])]
                return self._require_type(name, found, value)
            self._require_type(name, found, value)
        if name in ("gradient", "cotangent", "product"):
            for leaf, x in zip(found, xs, strict=True):
                self._require_type(name, leaf, x)
        if name in ("value", "total"):
            expected, scale = (value, 0) if name == "value" else (np.sum(value * w).real, np.sum(np.abs(value)))
            return self._require_near(name, found, expected, "value", scale)
        if reference.derivatives is None:
            return self.tally.note("was too near a kink for differences")
        expected = reference.derivatives[name in ("curvature", "hessian", "product")]
        if name in ("tangent", "curvature"):
            return self._require_near(name, found, expected, "derivative")
        along = _contract([_contract(row, vs) for row in found] if name == "hessian" else found, vs)
        if name == "jacobian":
            self._require_type(name, np.zeros(np.shape(along)), np.zeros(np.shape(value)))
            return self._require_near(name, along, expected, "derivative")
        return self._require_near(name, along.real, np.sum(expected * w).real, "derivative", np.sum(np.abs(expected)))

    def _require_type(self, name: str, found: Any, model: Any) -> None:
        mine, theirs = ((np.asarray(x).dtype, np.shape(x)) for x in (found, model))
        if mine != theirs or (self.call.transform == "jit" and type(found) is not type(model)):
            raise self.fault(f"type of {name}: {type(found).__name__} {mine}, not {type(model).__name__} {theirs}")

    def _require_near(self, name: str, found: Any, expected: Any, kind: str, scale: float = 0) -> None:
        if not self.reference.is_near(found, expected, kind, scale):
            raise self.fault(f"wrong {name}: {found}, not {expected}")

    def fault(self, message: str, error: Exception | None = None) -> Fault:
        fault = Fault("history", message, error)
        fault.args = (f"{self.name}, {fault}",)
        return fault


def _contract(blocks: Sequence[Any], vs: Sequence[Any]) -> Any:
    """The sum of each block's product with its direction, over the block's last axes."""
    return sum(np.tensordot(block, v, np.ndim(v)) for block, v in zip(blocks, vs, strict=True))


def _overwrite(value: Any) -> None:
    if isinstance(value, tuple | list):
        for item in value:
            _overwrite(item)
    elif isinstance(value, np.ndarray) and value.flags.writeable:
        value[...] = 77
