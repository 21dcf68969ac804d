"""Lets a checkpoint run again without repeating its effects: the first run logs what they return."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from plaingrad.ir import INDEX, OBJECT, ArrayType, Atom, Const, Effect, Node, Region, Var
from plaingrad.primitives.control import COUNTER, Call, Checkpoint, For, If, While, trace
from plaingrad.primitives.elementwise import add
from plaingrad.primitives.indexing import Read
from plaingrad.primitives.shapes import element_count, empty, reshape, size_atoms
from plaingrad.primitives.stacks import Push, new_stack
from plaingrad.primitives.staged import Value, atom_of, wrap
from plaingrad.transforms.activity import all_nodes
from plaingrad.transforms.carrying import Carrying, Extras
from plaingrad.transforms.reverse.graft import Graft


def uses_effects(body: Region) -> bool:
    """Whether the body computes with what an ordered effect returned, and so cannot just be run again."""
    return any(node.primitive.effect is Effect.ORDERED and _answers(node) for node in all_nodes(body))


def checkpoint_with_log(body: Region, arguments: Sequence[Atom]) -> list[Atom]:
    """Emit the body, with the derivative of a checkpoint that reads the results of its effects from a log."""
    dtypes = {INDEX, *(var.type.dtype for node in all_nodes(body) if _is_effect(node) for var in _answers(node))}
    logging = _Logging(sorted(dtypes, key=str))
    values = logging.inline(body, arguments)
    reading = _Reading({dtype: logging.state[dtype] for dtype in logging.dtypes})
    pure = trace(lambda *params: reading.inline(body, list(map(atom_of, params))), [a.type for a in arguments])
    return [Graft(1, 1).emit(*pair)[0] for pair in zip(values, Checkpoint().emit(*arguments, regions=(pure,)))]


def _is_effect(node: Node) -> bool:
    """Whether the node is logged as one effect. A log passes through loops, branches and calls only."""
    return node.effect is Effect.ORDERED and not isinstance(node.primitive, If | For | While | Call)


def _answers(node: Node) -> list[Var]:
    """The results that anything but another effect can use."""
    return [result for result in node.results if result.type.dtype != OBJECT]


class _Logging(Carrying):
    def __init__(self, dtypes: Sequence[np.dtype[Any]]) -> None:
        super().__init__()
        self.dtypes = dtypes
        self.state.update((dtype, atom_of(new_stack(dtype))) for dtype in dtypes)

    def extras(self, node: Node) -> Extras:
        passes_through = node.effect is Effect.ORDERED and not _is_effect(node)
        return {dtype: ArrayType((None,), dtype) for dtype in self.dtypes} if passes_through else {}

    def node(self, node: Node) -> Sequence[Atom]:
        if not _is_effect(node):
            return super().node(node)
        # An effect that holds regions is logged whole, and so is copied with no log.
        plain = Carrying()
        plain.atoms = self.atoms
        self.bind(node.results, results := plain.node(node))
        for answer in _answers(node):
            for var in (*(size for _, size in answer.bound_sizes), answer):
                (self.state[var.type.dtype],) = Push().emit(self.state[var.type.dtype], *Graft(1).emit(self[var]))
        return results


class _Reading(Carrying):
    """Its state is how far it has read each log, and the log itself, since a function can only be passed that."""

    def __init__(self, logs: dict[np.dtype[Any], Atom]) -> None:
        super().__init__()
        self.dtypes = list(logs)
        for dtype, log in logs.items():
            self.state[dtype], self.state[dtype, "log"] = Const(0, INDEX), log

    def extras(self, node: Node) -> Extras:
        if node.effect is not Effect.ORDERED:
            return {}
        extras: dict[Hashable, ArrayType] = dict.fromkeys(self.dtypes, COUNTER)
        if isinstance(node.primitive, Call):
            extras |= {(dtype, "log"): ArrayType((None,), dtype) for dtype in self.dtypes}
        return extras

    def node(self, node: Node) -> Sequence[Atom]:
        if _is_effect(node):
            return [atom_of(self._answer(self.type_of(result))) for result in node.results]
        if hasattr(node.primitive, "unchecked"):
            return [atom_of(node.primitive.unchecked(*(wrap(self[atom]) for atom in node.inputs)))]
        return super().node(node)

    def _answer(self, like: ArrayType) -> Value:
        if like.dtype == OBJECT:
            return empty([size or 0 for size in like.shape], OBJECT)
        shape = [self._answer(COUNTER) if size is None else size for size in like.shape]
        start, (count,) = self.state[like.dtype], size_atoms([element_count(shape)])
        (self.state[like.dtype],) = add.emit(start, count)
        return reshape(Read((1,))(self.state[like.dtype, "log"], start, count), shape)
