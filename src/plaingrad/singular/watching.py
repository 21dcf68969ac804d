"""Differentiates a function with its watchpoints, and gives the derivative its slow path."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from plaingrad.ir import ArrayType, Atom, Builder, Const, Node, Region, Var, is_inexact
from plaingrad.passes import simplify
from plaingrad.passes.copying import Copy
from plaingrad.primitives.checks import Check
from plaingrad.primitives.cloning import inline
from plaingrad.primitives.control import Control, Map, conform
from plaingrad.primitives.elementwise import Surrogate
from plaingrad.singular.computed_keys import refusing_hits
from plaingrad.singular.decisions import flat_decisions
from plaingrad.singular.instrumentation import Tally, instrument
from plaingrad.singular.limit import CoveredLimit, Limit
from plaingrad.singular.problem import Problem
from plaingrad.singular.watchpoints import Analysis, Doubt, Watchpoint, choose_watchpoints
from plaingrad.staging.staged import wrap
from plaingrad.transforms import reverse, rules
from plaingrad.transforms.reverse.effects import Logging, uses_effects
from plaingrad.transforms.reverse.prepare import map_as_loop
from plaingrad.transforms.searches import with_roots

Derivatives = list[Atom | None]  # None is zero.
# From a region, its arguments and the results that are useful, to its results and some derivatives.
Transform = Callable[[Region, Sequence[Atom], Sequence[bool]], tuple[Sequence[Atom], Sequence[Atom | None]]]


class Watched:
    """A function whose first `count` results are to be differentiated, to that order, in all of its parameters.

    If it `remembers`, it changes state that a later call may read. `flat_decisions` are the comparisons that alone
    lead from some parameter to the results, and `exposed` the calls of Python that may see a value which varies.
    """

    def __init__(self, region: Region, count: int, order: int = 1, *, remembers: bool = False) -> None:
        analysis, active = prepared(region, count)
        if remembers and (region := refusing_hits(analysis, count)) is not analysis.region:
            analysis, active = prepared(region, count)
        if (region := with_roots(analysis.region)) is not analysis.region:
            analysis, active = prepared(region, count)
        # A parameter that decides on a trap, and has no derivative without its code, would get no slow path.
        idle = [p for p in analysis.region.params if p in analysis.before_traps and p not in analysis.activity]
        if idle and not all(map(_can_be_filled, analysis.traps)):
            analysis, active = prepared(_depending_on(analysis.region, count, idle), count)
        order = max(order, 1 + any(node.location.is_derived for node in active))
        is_nested = any(node.location.is_derived for node in analysis.region.all_nodes())
        self.flat_decisions = [] if is_nested else list(flat_decisions(analysis))
        self.exposed = [
            n for n in analysis.region.all_nodes() if n.primitive.opaque_flow and n in analysis.activity.varied
        ]
        self.needed_traps = [trap for trap in analysis.traps if _can_be_filled(trap) and idle]
        self.watchpoints = choose_watchpoints(analysis, order, remembers=remembers)
        if any(isinstance(node.primitive, CoveredLimit) for node in active):
            tallies = [node for node in analysis.region.all_nodes() if isinstance(node.primitive, Tally)]
            self.watchpoints += [Watchpoint(node, None, Doubt[node.primitive.doubt]) for node in tallies]
        self.region, self.count = analysis.region, count
        if self.watchpoints:
            self.region = instrument(analysis.region, self.watchpoints, analysis.activity, order)
        self.useful = [n < count for n in range(len(self.region.results))]

    def differentiate(self, primals: Sequence[Atom], transform: Transform) -> tuple[list[Atom], Derivatives]:
        """Emit what the transform emits, with limits at singular points."""
        if not self.watchpoints:
            results, derivatives = transform(self.region, primals, self.useful)
            return list(results), list(derivatives)
        with Builder.nested() as builder:
            results, derivatives = transform(self.region, [builder.param(x.type) for x in primals], self.useful)
        whole = builder.finish([*results, *filter(None, derivatives)])
        log = Logging(whole)
        return log.inline(whole, primals)[: len(results) - 1], self._with_limit(whole, log, results, derivatives)

    def linearise(self, primals: Sequence[Atom]) -> tuple[list[Atom], Callable[[Sequence[Atom | None]], Derivatives]]:
        """Reverse mode in two steps: the results, and what emits the pullback of their cotangents."""
        wanted, rest = [True] * len(primals), [None] * (len(self.useful) - self.count)
        if not self.watchpoints:
            outputs, plain = reverse.vjp(self.region, primals, wanted, self.useful)
            return outputs, lambda cotangents: plain([*cotangents, *rest])
        with Builder.nested() as forward:
            results, pullback = reverse.vjp(self.region, [forward.param(x.type) for x in primals], wanted, self.useful)
            with Builder.nested() as backward:
                types = [atom.type for atom in results[: self.count]]
                seeds = [_cotangent(backward, like) if is_inexact(like.dtype) else None for like in types]
                derivatives = pullback([*seeds, *rest])
        first, second = forward.finish(results), backward.finish(filter(None, derivatives))
        whole = Region((*first.params, *second.params), (*first.nodes, *second.nodes), second.results)
        log = Logging(whole)
        outputs = log.inline(first, primals)[:-1]

        def pull(cotangents: Sequence[Atom | None]) -> Derivatives:
            given = [(c, y.type) for c, y, seed in zip(cotangents, outputs, seeds) if seed is not None]
            log.inline(second, [conform(c, like) if c else rules.zeros_like(like) for c, like in given])
            return self._with_limit(whole, log, results, derivatives)

        return outputs, pull

    def _with_limit(
        self, whole: Region, log: Logging, results: Sequence[Atom], derivatives: Sequence[Atom | None]
    ) -> Derivatives:
        """The derivatives of `whole`, which `log` has just emitted, after their slow path."""
        if not (present := list(filter(None, derivatives))):
            return list(derivatives)
        values, hits = [atom for atom in results[: self.count] if is_inexact(atom.type.dtype)], results[-1]
        build, free = log.replayed_later(Region(whole.params, whole.nodes, (*present, *values, hits)))
        problem = Problem(
            build=build,
            types=tuple(var.type for var in (*free, *whole.params)),
            moved=tuple(range(len(free), len(free) + len(self.region.params))),
            count=len(present),
            watchpoints=tuple((point.doubt, point.location) for point in self.watchpoints),
        )
        fast, operands = [log[atom] for atom in present], [*free, *(log[param] for param in whole.params)]
        limits = iter(Limit.of(problem).emit(log[hits], *fast, *operands)[1:])
        return [atom and next(limits) for atom in derivatives]


def _can_be_filled(trap: Node) -> bool:
    """Whether it stands for a whole path. A pruned branch or a speculated int has a condition, and is there of need."""
    return isinstance(trap.primitive, Check) and isinstance(trap.inputs[1], Const)


def _cotangent(builder: Builder, like: ArrayType) -> Atom:
    """A parameter with sizes of its own, since at a point nearby the result may have others."""
    param = builder.param(ArrayType([size if isinstance(size, int) else None for size in like.shape], like.dtype))
    return rules.checked(wrap(param), like, "a cotangent")


def _depending_on(region: Region, count: int, params: Sequence[Var]) -> Region:
    """The same function, whose derivatives in these parameters are zeros that a slow path can replace."""
    with Builder.nested() as builder:
        given = {param: builder.param(param.type) for param in region.params}
        results = list(inline(region, list(given.values())))
        nothing = 0 * sum(np.sum(wrap(given[param])).real for param in params if is_inexact(param.type.dtype))
        for n, result in enumerate(map(wrap, results[:count])):
            if is_inexact(result.dtype):
                results[n] = Surrogate()(result, (result + nothing).astype(result.dtype)).atom
        return builder.finish(results)


def prepared(region: Region, count: int, also: Callable[[Node], bool] | None = None) -> tuple[Analysis, list[Node]]:
    """The function with all its loci in sight, and its active nodes. `also` picks more maps to turn into loops."""
    while True:
        analysis = Analysis(region := simplify(region), count)
        active = [node for node in region.all_nodes() if analysis.activity.reaches(node)]
        replaced = {node for node in active if _is_composite(node) or _is_covered(node, region)}
        if not (replaced := replaced.union(filter(also, analysis.open_nodes) if also else ())):
            return analysis, active
        region = _Replacing(replaced).region(region)


def _is_composite(node: Node) -> bool:
    """Whether all its derivatives are those of its expansion. A log of effects passes through a loop, not a `map`."""
    if isinstance(node.primitive, Map):
        return uses_effects(node.regions[0])
    if isinstance(node.primitive, Control) or rules.choose_rule(node.primitive, "jvp", "vjp", "taylor"):
        return False
    return node.primitive.own_rule("expand") is not None


def _is_covered(node: Node, region: Region) -> bool:
    if type(node.primitive) is not Limit or node.primitive.problem.axes is not None:
        return False
    return all(node.inputs[1 + node.primitive.count + n] in region.params for n in node.primitive.problem.moved)


class _Replacing(Copy):
    def __init__(self, nodes: set[Node]) -> None:
        super().__init__()
        self.nodes = nodes

    def node(self, node: Node) -> Sequence[Atom]:
        if node not in self.nodes:
            return super().node(node)
        inputs = [self[atom] for atom in node.inputs]
        if isinstance(node.primitive, Limit):
            return CoveredLimit(node.primitive.count, node.primitive.work).emit(*inputs)
        if isinstance(node.primitive, Map):
            results = map_as_loop(node, self)
        else:
            results = inline(rules.expansion(node.primitive, inputs), inputs)
        return [conform(atom, self.type_of(old)) for atom, old in zip(results, node.results)]
