"""Instrumentation that sums up the decisions of a right-hand side, to find where it may jump.

    before:  y = if x < p: a else: b
    after:   the same, and signature = 1 * sign(x - p)

A decision on the time alone is left out: no input moves it, so the sensitivity equation holds across it.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence, Set

import numpy as np

from plaingrad.ir import INDEX, Atom, Node, Region
from plaingrad.library.scipy.integrate.switches import Reader, Revealing, reader_of
from plaingrad.library.scipy.ode.problems import Function, Problem, Switches
from plaingrad.library.support.jumps import hidden_switches
from plaingrad.passes import prune
from plaingrad.primitives.cloning import Cloner
from plaingrad.primitives.control import trace
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import Iota
from plaingrad.staging.loci import Kind
from plaingrad.staging.staged import Staged, atom_of, wrap
from plaingrad.transforms.activity import Activity
from plaingrad.transforms.counting import Counting

_JUMPS = (Kind.JUMP, Kind.INEQUALITY, Kind.EQUALITY)
_MULTIPLIER = 0x9E3779B1  # Odd, and with no pattern, so that changes of several decisions do not cancel.


class _Signature(Counting):
    def __init__(self, readers: Mapping[Node, Reader]) -> None:
        self.readers, self.weights = readers, {node: pow(_MULTIPLIER, n, 2**31) for n, node in enumerate(readers)}
        super().__init__(readers)

    def accumulated(self, total: Atom, count: Atom) -> Atom:
        """The order matters: a binary search that goes left and then right ends elsewhere than the reverse."""
        return atom_of(wrap(total) * _MULTIPLIER + wrap(count))

    def count(self, node: Node) -> Sequence[Atom]:
        results = Cloner.node(self, node)
        for outcome, _ in self.readers[node](*map(wrap, (*self.inputs(node), *results))):
            numbers = convert(np.ravel(where(outcome == outcome, outcome, 2)), INDEX)
            self.increase(np.sum(numbers * (1 + Iota()(numbers.shape[0]))) * self.weights[node])
        return results


def _decisions(region: Region, varied: Set[Hashable]) -> dict[Node, Reader]:
    """A kink counts only where it meets a pole, as in x / abs(x). A network's many others would each cost a search."""
    nodes = [node for node in region.all_nodes() if not (node.regions or varied.isdisjoint(node.inputs))]
    poles = {node.inputs[c.operand] for node in nodes for c in node.primitive.loci if c.kind is Kind.POLE}
    found = {
        node: reader_of(node, _JUMPS if poles.isdisjoint(node.results) else (*_JUMPS, Kind.KINK)) for node in nodes
    }
    return {node: reader for node, reader in found.items() if reader}


def signature_of(
    function: Callable[..., Staged], inputs: Sequence[Staged], moving: Sequence[int]
) -> tuple[Callable[..., Staged] | None, bool]:
    """A function of the same inputs, and whether a jump may be hidden from it.

    It is None if no decision depends on the inputs at the positions `moving`.
    """
    region = prune(Revealing().apart(trace(lambda *given: [function(*given)], [x.type for x in inputs])))
    activity = Activity(region, [region.params[n] for n in moving], ())
    readers = _decisions(region, activity.varied)

    def signature(*given: Staged) -> Staged:
        return wrap(_Signature(readers).counting(region, list(map(atom_of, given[: len(inputs)])))[-1])

    return signature if readers else None, bool(hidden_switches(region.all_nodes(), activity, activity.varied))


def switches(function: Function, problem: Problem, moving: Sequence[int]) -> Switches:
    """For a function of the problem's state, of whose parameters those at the positions `moving` vary."""
    inputs, positions = (problem.start, problem.initial, *problem.parameters), [1, *(2 + n for n in moving)]
    signature, are_hidden = signature_of(lambda t, y, *parameters: function(parameters, t, y), inputs, positions)
    summed = signature and (lambda parameters, t, y: signature(t, y, *parameters))
    return Switches(function, summed, are_hidden, moving)
