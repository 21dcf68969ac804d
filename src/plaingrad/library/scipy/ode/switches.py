"""Instrumentation that sums up the decisions of a right-hand side, to find where it may jump.

    before:  y = if x < p: a else: b
    after:   the same, and signature = 1 * (x < p)

A decision on the time alone is left out: no input moves it, so the sensitivity equation holds across it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from plaingrad.ir import INDEX, Atom, Node
from plaingrad.library.scipy.ode.problems import Function, Problem, Switches
from plaingrad.library.support.callbacks import Parameters
from plaingrad.passes import prune
from plaingrad.primitives import elementwise, ufuncs
from plaingrad.primitives.cloning import Cloner
from plaingrad.primitives.control import trace
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import Iota
from plaingrad.staging.primitive import Primitive
from plaingrad.staging.staged import Staged, atom_of, wrap
from plaingrad.transforms.activity import Activity
from plaingrad.transforms.counting import Counting

_COMPARISONS = {elementwise.less, elementwise.less_equal, elementwise.greater, elementwise.greater_equal}
_STEPS = {ufuncs.sign, ufuncs.signbit, ufuncs.floor, ufuncs.ceil, ufuncs.trunc, ufuncs.rint, ufuncs.floor_divide}
# Primitives that jump, each with a function of its inputs that is constant between the jumps.
_BRANCHES: dict[Primitive, Callable[..., Any]] = {
    ufuncs.remainder: np.floor_divide,
    ufuncs.fmod: lambda x, y: np.trunc(x / y),
    ufuncs.copysign: lambda _, y: np.signbit(y),
    elementwise.Cast(INDEX): np.trunc,
    **{primitive: primitive for primitive in _COMPARISONS | _STEPS},
}


class _Signature(Counting):
    def __init__(self, decisions: Sequence[Node]) -> None:
        self.weights = {node: 2 * n * n + 1 for n, node in enumerate(decisions)}
        super().__init__(self.weights)

    def count(self, node: Node) -> Sequence[Atom]:
        outcome = convert(np.ravel(_BRANCHES[node.primitive](*map(wrap, self.inputs(node)))), INDEX)
        self.increase(np.sum(outcome * (1 + Iota()(outcome.shape[0]))) * self.weights[node])
        return Cloner.node(self, node)


def switches(function: Function, problem: Problem, moving: Sequence[int]) -> Switches | None:
    """For a function of the problem's state, of whose parameters those at the positions `moving` vary."""
    inputs = problem.start, problem.initial, *problem.parameters
    region = prune(trace(lambda t, y, *parameters: [function(parameters, t, y)], [x.type for x in inputs]))
    varied = Activity(region, [region.params[1], *(region.params[2 + n] for n in moving)], ()).varied
    decisions = [
        node
        for node in region.all_nodes()
        if node.primitive in _BRANCHES and not varied.isdisjoint(node.inputs) and node.inputs[0].type.dtype.kind == "f"
    ]

    def signature(parameters: Parameters, t: Staged, y: Staged) -> Staged:
        given = [t, y, *parameters][: len(inputs)]
        return wrap(_Signature(decisions).counting(region, list(map(atom_of, given)))[-1])

    return Switches(function, signature) if decisions else None
