"""Checks the ladders of a driver: values against Python, each rung against differences, and one against another."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import SimpleNamespace

import numpy as np

import plaingrad as pg
from fuzz import drivers, rounding, running
from fuzz.outcomes import Fault, Tally
from fuzz.rounding import MARGIN
from fuzz.running import Record

_BATCH = {"vm": 3, "cpu": 11}  # Native code takes eight rows at a time in the lanes of a vector.

Curve = Callable[[float], float]


def differences_refute(claimed: Curve, curve: Curve, eps: float, noise: Callable[[], float]) -> bool | None:
    """Whether `claimed` is not the derivative of `curve` at 0, or None if differences cannot tell.

    They can tell only if the slopes on both sides, at two steps, agree far better with each other than with the claim,
    and the claim is as steady. That rules out a kink or a jump nearby, and a curve too noisy or too quick to follow.
    """
    step, curve, claim = eps ** (1 / 3), functools.cache(curve), claimed(0)
    for h in step * np.array([1, 0.1, 10, 0.01]):
        if abs((curve(h) - curve(-h)) / (2 * h) - claim) <= 4 * eps**0.5 * (1 + abs(claim)):
            return False
    steps = step * np.array([0.1, -0.1, 0.01, -0.01])
    slopes = np.array([(curve(h) - curve(0)) / h for h in steps])
    wavering = np.ptp([claim, *map(claimed, steps)]) if np.isfinite(claim) else 0
    doubt = MARGIN * (np.ptp(slopes) + wavering + (noise() + eps * abs(curve(0))) / steps[0])
    return True if np.isfinite(doubt) and not abs(slopes.mean() - claim) <= doubt else None


def may_overflow(derivatives: np.ndarray, largest: float) -> bool:
    """Whether the next derivative may have a term that no float holds: the chain rule multiplies the lower ones."""
    return not np.all(np.abs(derivatives) < largest ** (1 / (len(derivatives) + 1)))


class Check:
    """One driver on one program. A single point is a batch of one row."""

    def __init__(self, source: str, program, random: np.random.Generator, tally: Tally) -> None:
        self.source, self.random, self.tally = source, random, tally
        self.name, self.inputs = f"{program.DERIVATIVE} on {program.BACKEND}", program.INPUTS
        driver = drivers.DRIVERS[program.DERIVATIVE]
        self.maps = driver in drivers.MAPPING
        self.rows = _BATCH[program.BACKEND] if self.maps else 1
        self.maps_n = self.maps and self.inputs % 3 == 0
        self.compiled = pg.jit(drivers.driven(driver, drivers.objective(program)), backend=program.BACKEND)
        self.plain = drivers.objective(running.load_plain(source))
        floats = np.finfo(np.float32 if "float32" in source else np.float64)
        self.eps, self.largest = float(floats.eps), float(floats.max)

    @functools.cached_property
    def blurred(self):
        program = rounding.load_blurred(self.source)

        def f(*arguments):  # The objective's weighted sum rounds too.
            return list(map(program.blur, program.f(*arguments)))

        return drivers.objective(SimpleNamespace(f=f, arguments=program.arguments))

    def at_a_new_point(self) -> None:
        rows = self.rows
        self.batch = self.random.uniform(-1.2, 1.2, (rows, self.inputs))
        self.v = self.random.uniform(0.5, 1, self.inputs) * self.random.choice([-1, 1], self.inputs)
        self.n = np.broadcast_to(self.random.integers(-1, 6, rows if self.maps_n else 1), rows)
        with running.line_limit():
            expected = self.loop(self.plain, self.batch)
        found = self.run(self.batch)
        if self.tally.is_refusal(found.error) or isinstance(expected.error, OverflowError):
            return
        if running.is_past_64_bits(found.error, lambda: self.loop(self.plain, self.batch)):
            self.tally.note("had an int past 64 bits")
            return
        if expected.error and found.error and self.maps:  # Any row may be the first to fail.
            errors = [running.record(lambda: {"": self.plain(p, int(n))}).error for p, n in zip(self.batch, self.n)]
            if type(found.error) in map(type, errors):
                return
        ladders = found.values.get("ladders", np.zeros((1, 1, 0)))
        for ladder in ladders:
            values = Record({} if found.error else {"values": ladder[0]}, expected.output, found.error)
            if wrong := rounding.difference(expected, values, lambda: self.loop(self.blurred, self.batch)):
                raise Fault(self.name, wrong, found.error)
        if not expected.error and np.isfinite(expected.values["values"]).all() and self.is_stable(ladders):
            self.compare_ladders(ladders)
            self.compare_with_differences(ladders[0])

    def loop(self, total, batch: np.ndarray) -> Record:
        return running.record(lambda: {"values": np.array([total(p, int(n)) for p, n in zip(batch, self.n)])})

    def run(self, batch: np.ndarray) -> Record:
        """The ladders as one array, by ladder, rung and row. A shorter ladder borrows its last rungs from the first."""

        def call():
            n = self.n.copy() if self.maps_n else int(self.n[0])
            ladders = self.compiled(batch.copy() if self.maps else batch[0].copy(), n, self.v.copy())
            along = [[np.ravel(r @ self.v if np.ndim(r) > self.maps else r) for r in rungs] for rungs in ladders]
            return {"ladders": np.array([rungs + along[0][len(rungs) :] for rungs in along])}

        return running.record(call)

    def is_stable(self, ladders: np.ndarray) -> bool:
        """Whether the compiled code took the path that Python did, as far as its values show."""
        values = self.loop(self.plain, self.batch).values["values"]
        if not (stable := np.allclose(ladders[:, 0], values, rtol=self.eps**0.5, atol=self.eps**0.5)):
            self.tally.note("was too unstable for differences")
        return stable

    def noise(self, row: int, rung: int) -> float:
        """How far rounding can move a rung. Python knows only the values, so the rest have their inputs moved."""
        runs = rounding.reruns(lambda: running.record(lambda: {"": self.blurred(self.batch[row], int(self.n[row]))}))
        noise = np.ptp([np.nan if run.error else run.values[""] for run in runs])
        if rung:
            shaken = (self.batch * (1 + 8 * self.eps * self.random.uniform(-1, 1, self.batch.shape)) for _ in range(12))
            noise += np.ptp([self.rung_at(batch, row, rung) for batch in shaken])
        return float(noise)

    def rung_at(self, batch: np.ndarray, row: int, rung: int) -> float:
        if rung == 0:
            with running.line_limit():
                run = running.record(lambda: {"": self.plain(batch[row], int(self.n[row]))})
            return np.nan if run.error else float(run.values[""])
        run = self.run(batch)
        return np.nan if run.error else float(run.values["ladders"][0, rung, row])

    def compare_ladders(self, ladders: np.ndarray) -> None:
        gaps = rounding.gap(ladders[0], ladders[-1])
        for rung, row in np.argwhere(gaps > 1000 * self.eps * (1 + np.nan_to_num(np.abs(ladders[0])))):
            if rung and gaps[rung, row] > MARGIN * self.noise(row, rung):
                raise Fault(self.name, f"derivative {rung} depends on the mode: {ladders[:, rung, row]}")

    def compare_with_differences(self, ladder: np.ndarray) -> None:
        for (rung, row), claim in np.ndenumerate(ladder[1:]):
            if not np.isfinite(claim) and may_overflow(ladder[1 : rung + 1, row], self.largest):
                self.tally.note("overflowed")
                continue
            with np.errstate(all="ignore"):
                refuted = differences_refute(
                    lambda t: self.rung_at(self.batch + t * self.v, row, rung + 1) if t else claim,
                    lambda t: self.rung_at(self.batch + t * self.v, row, rung),
                    self.eps,
                    lambda: self.noise(row, rung),
                )
            if refuted:
                raise Fault(self.name, f"derivative {rung + 1} is not what differences give: {claim} in row {row}")
            if refuted is None:
                self.tally.note("was too unstable for differences")
