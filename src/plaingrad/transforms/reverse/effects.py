"""Record and replay: let a region run again without repeating its effects, from a log of what they returned.

before:  y = py_execute(x)
after:   y = py_execute(x);  log = push(log, y)    and, when it runs again:  y = read(log, position)
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from plaingrad.ir import INDEX, OBJECT, ArrayType, Atom, Builder, Const, Effect, Node, Region, Var
from plaingrad.passes import prune
from plaingrad.primitives.checks import check, require
from plaingrad.primitives.cloning import closed
from plaingrad.primitives.control import COUNTER, Call, CheckpointCall, If, Loop, trace
from plaingrad.primitives.elementwise import add, equal
from plaingrad.primitives.indexing import Read
from plaingrad.primitives.python import Raise
from plaingrad.primitives.safepoints import Stateless
from plaingrad.primitives.shapes import StopGradient, element_count, empty, reshape, size_atoms
from plaingrad.primitives.stacks import Push, new_stack
from plaingrad.staging.staged import Staged, atom_of, wrap
from plaingrad.transforms.carrying import Carrying, Extras
from plaingrad.transforms.reverse.override_gradient import OverrideGradient

_OTHER_EFFECTS = "this run has other effects than the one that was logged"


def uses_effects(body: Region) -> bool:
    """Whether the body computes with what an ordered effect returned, and so cannot just be run again."""
    return any(node.primitive.effect is Effect.ORDERED and _answers(node) for node in body.all_nodes())


def _is_effect(node: Node) -> bool:
    """Whether the node is logged as one effect. A log passes through loops, branches, calls and checkpoints only."""
    if not node.regions:
        return node.primitive.effect is Effect.ORDERED
    return not isinstance(node.primitive, If | Loop | CheckpointCall) and uses_effects(node.regions[0])


def _carries_log(node: Node) -> bool:
    return not _is_effect(node) and any(map(uses_effects, node.bodies))


def _answers(node: Node) -> list[Var]:
    """The results that anything but another effect can use."""
    return [result for result in node.results if result.type.dtype != OBJECT]


class Logging(Carrying):
    """Emits `body`, and keeps what its effects return."""

    def __init__(self, body: Region) -> None:
        super().__init__()
        dtypes = {var.type.dtype for node in body.all_nodes() if _is_effect(node) for var in _answers(node)}
        self.dtypes = sorted({INDEX, *dtypes}, key=str) if dtypes else []
        self.state.update((dtype, atom_of(new_stack(dtype))) for dtype in self.dtypes)

    @property
    def logs(self) -> dict[np.dtype[Any], Atom]:
        return {dtype: self.state[dtype] for dtype in self.dtypes}

    def extras(self, node: Node) -> Extras:
        return {dtype: ArrayType((None,), dtype) for dtype in self.dtypes} if _carries_log(node) else {}

    def checkpoint(self, body: Region, arguments: Sequence[Atom], values: Sequence[Atom]) -> list[Atom]:
        """The values, with the derivative of a checkpoint that computes them again and reads effects from the log."""
        reading = _Reading(self.logs, is_faithful=True)
        pure = trace(lambda *params: reading.inline(body, list(map(atom_of, params))), [a.type for a in arguments])
        again = CheckpointCall().emit(*arguments, regions=(pure,))
        return [OverrideGradient(1, 1).emit(*pair)[0] for pair in zip(values, again)]

    def replayed(self, body: Region) -> Region:
        """The body with no effect but to raise, for other arguments too. It fails unless it takes the same effects."""
        if body.effect is not Effect.ORDERED:
            return Stateless().region(body) if body.has_states else body
        reading = _Reading(self.logs, is_faithful=False)
        with Builder.nested() as builder:
            results = reading.inline(body, reading.new_params(body, builder))
            for dtype, log in self.logs.items():
                require(equal(wrap(reading.state[dtype]), wrap(log).shape[0]), EOFError, _OTHER_EFFECTS)
            return prune(builder.finish(results))

    def replayed_later(self, body: Region) -> tuple[Callable[[], Region], tuple[Var, ...]]:
        """What gives `replayed(body)` as a closed region, which is seldom needed, and the variables that it takes."""
        if any(_is_effect(node) and not isinstance(node.primitive, Raise) for node in body.all_nodes()):
            pure = self.replayed(body)
            return lambda: closed(pure, pure.free), pure.free
        return lambda: closed(body, body.read, _Reading({}, is_faithful=False)), body.read

    def node(self, node: Node) -> Sequence[Atom]:
        if not _is_effect(node):
            return super().node(node)
        # An effect that holds regions is logged whole, and so is copied with no log.
        plain = Carrying()
        plain.atoms = self.atoms
        self.bind(node.results, results := plain.node(node))
        for answer in _answers(node):
            for var in (*(size for _, size in answer.bound_sizes), answer):
                held = StopGradient().emit(self[var])
                (self.state[var.type.dtype],) = Push().emit(self.state[var.type.dtype], *held)
        return results


class _Reading(Carrying, Stateless):
    """Its state is how far it has read each log, and the log itself, since a function can only be passed that.

    A run that `is_faithful` takes the path of the logged one, and so fails no check.
    """

    def __init__(self, logs: dict[np.dtype[Any], Atom], *, is_faithful: bool) -> None:
        super().__init__()
        self.dtypes, self.is_faithful = list(logs), is_faithful
        for dtype, log in logs.items():
            self.state[dtype], self.state[dtype, "log"] = Const(0, INDEX), log

    def extras(self, node: Node) -> Extras:
        if not _carries_log(node):
            return {}
        extras: dict[Hashable, ArrayType] = dict.fromkeys(self.dtypes, COUNTER)
        if isinstance(node.primitive, Call):
            extras |= {(dtype, "log"): ArrayType((None,), dtype) for dtype in self.dtypes}
        return extras

    def node(self, node: Node) -> Sequence[Atom]:
        if _is_effect(node) and (self.is_faithful or not isinstance(node.primitive, Raise)):
            return [atom_of(self._answer(self.type_of(result))) for result in node.results]
        if self.is_faithful and hasattr(node.primitive, "unchecked"):
            return [atom_of(node.primitive.unchecked(*map(wrap, self.inputs(node))))]
        return super().node(node)

    def _answer(self, like: ArrayType) -> Staged:
        if like.dtype == OBJECT:
            return empty([size or 0 for size in like.shape], OBJECT)
        shape = [self._answer(COUNTER) if size is None else size for size in like.shape]
        start, (count,) = self.state[like.dtype], size_atoms([element_count(shape)])
        (self.state[like.dtype],) = add.emit(start, count)
        log = self.state[like.dtype, "log"]
        if not self.is_faithful:
            fits = wrap(self.state[like.dtype]) <= wrap(log).shape[0]
            start = atom_of(check(wrap(start), fits & (wrap(count) >= 0), EOFError, _OTHER_EFFECTS))
        return reshape(Read((1,))(log, start, count), shape)
