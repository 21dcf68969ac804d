"""The graphs that the slow path runs at nearby points, compiled when they are first needed.

Each counts the hits of every watchpoint apart, and stops a `while` that the move has made endless. The one that
computes the derivative works in double precision, and can bias the rounding of its operations, each by an amount of
its own. What that changes is an estimate of the rounding error, as in stochastic arithmetic.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plaingrad.backends.lazy_compilation import LazyExecutable, apply, function_of
from plaingrad.ir import FLOAT, INDEX, ArrayType, Atom, Builder, Const, Function, Node, Region, Var, is_inexact
from plaingrad.passes import prune
from plaingrad.primitives.checks import require
from plaingrad.primitives.cloning import Cloner
from plaingrad.primitives.control import COUNTER, Call, While, Wrapper
from plaingrad.primitives.elementwise import Cast, Elementwise, add, bitwise_and, divide, equal, multiply, where
from plaingrad.primitives.indexing import read_item, write_item
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.reductions import everywhere, sum_to_shape
from plaingrad.primitives.shapes import to_axis, zeros
from plaingrad.primitives.slow_path import SlowPath
from plaingrad.primitives.ufuncs import power
from plaingrad.singular.instrumentation import Tally
from plaingrad.singular.problem import Problem, ProblemPath, for_each_item
from plaingrad.singular.watchpoints import Doubt
from plaingrad.staging.primitive import Builtin
from plaingrad.staging.staged import Staged, atom_of, lift, wrap
from plaingrad.transforms.activity import Activity
from plaingrad.transforms.counting import Counting

Table = NDArray[Any]  # Its first axis is that of the items.

BIASES = 61  # The factors near 1 by which the operations, in turn, multiply their results.
_SETTINGS = (ArrayType((BIASES,), FLOAT), COUNTER)  # Those, and the most iterations of a `while`.
_EXACT = {"negative", "absolute", "maximum", "minimum", "where", "cast", "sign", "copysign", "floor", "ceil", "rint"}


@dataclass(frozen=True)
class Reading:
    """What one run gave for each item: its results, and a count for each watchpoint and then one of iterations.

    An item that has raised has NaN for its results, and -1 for its counts.
    """

    results: list[Table]
    counts: Table


class Probes:
    """The `census` computes the function, as the fast path does. The `derivative` computes all of a problem.

    Both are for points nearby, and so skip the limits that this one covers. `values` is the census with those.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.census = self.values = LazyExecutable(lambda: self._graph(derives=False), is_rare=True)
        self.derivative = LazyExecutable(lambda: self._graph(derives=True), is_rare=True)
        primitives = (node.primitive for node in problem.region.all_nodes())
        if any(isinstance(each, ProblemPath) and each.is_covered for each in primitives):
            self.values = LazyExecutable(lambda: self._graph(derives=False, takes_all_limits=True), is_rare=True)

    def _graph(self, *, derives: bool, takes_all_limits: bool = False) -> Region:
        problem, region = self.problem, self.problem.region
        if not derives:
            region = prune(Region(region.params, region.nodes, region.results[problem.count :]))
        varied, results = [region.params[n] for n in problem.moved], region.results[:-1]
        probe = _Probe(len(problem.watchpoints), widens=derives, biased=_to_bias(region, varied) if derives else set())

        probe.takes_all_limits = takes_all_limits

        def probed(bias: Atom, iterations: Atom, *operands: Atom) -> list[Atom]:
            probe.settings = bias, iterations
            apply(region, operands, probe)
            return [*(probe[atom] for atom in results), probe[region.results[-1]]]

        types = [*_SETTINGS, *(probe.widened(param.type) for param in region.params)]
        whole = function_of(probed, types)
        counted = {node for node in whole.all_nodes() if isinstance(node.primitive, Tally)}
        census = _Census(counted, [len(problem.watchpoints) + 1]).extended(whole, Builder())
        graph = prune(Region(census.params, census.nodes, (*census.results[:-2], census.results[-1])))
        return graph if problem.axes is None else self._for_items(graph)

    def _for_items(self, graph: Region) -> Region:
        """Each operand that is moved or mapped has the items along its first axis, as has each result."""
        axes = [None, None, *(0 if is_mapped else None for is_mapped in self.mapped)]
        types = [
            p.type if a is None else ArrayType((None, *p.type.shape), p.type.dtype) for p, a in zip(graph.params, axes)
        ]

        def body(*atoms: Atom) -> list[Staged]:
            size = atoms[axes.index(0)].type.shape[0]
            return [to_axis(x, axis, 0, size) for x, axis in zip(*for_each_item(graph, atoms, axes, size))]

        return function_of(body, types)

    @property
    def mapped(self) -> list[bool]:
        problem = self.problem
        axes = [None] * len(problem.types) if problem.axes is None else problem.axes[problem.count :]
        return [axis is not None or n in problem.moved for n, axis in enumerate(axes)]


def wide(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.promote_types(dtype, FLOAT) if is_inexact(dtype) else dtype


def _to_bias(region: Region, moved: Sequence[Var]) -> set[Node]:
    """The nodes that round a value which moves. None may part a maximum from the element that is compared with it."""
    nodes = list(region.all_nodes())
    tests = [node.inputs for node in nodes if node.primitive == equal and node.location.is_derived]
    activity = Activity(region, moved, [x for pair in tests if all(isinstance(x, Var) for x in pair) for x in pair])
    return {
        node
        for node in nodes
        if isinstance(node.primitive, Elementwise) and node.primitive.name not in _EXACT
        if node.results[0] in activity.varied and node.results[0] not in activity
    }


class _Probe(Cloner):
    def __init__(self, watchpoints: int, *, widens: bool, biased: set[Node]) -> None:
        super().__init__()
        self.watchpoints, self.widens, self.biased = watchpoints, widens, biased
        self.settings: Sequence[Atom] = ()
        self._functions: dict[Function, Function] = {}
        self.takes_all_limits = self._is_inner = False
        self._roundings = 0

    def widened(self, type: ArrayType) -> ArrayType:
        return ArrayType(type.shape, wide(type.dtype)) if self.widens else type

    def __getitem__(self, atom: Atom) -> Atom:
        is_narrow = isinstance(atom, Const) and self.widened(atom.type) != atom.type
        return Const(atom.value, wide(atom.type.dtype)) if is_narrow else super().__getitem__(atom)  # type: ignore[union-attr]

    def type_of(self, var: Var) -> ArrayType:
        return self.widened(super().type_of(var))

    def node(self, node: Node) -> Sequence[Atom]:
        primitive, inputs = node.primitive, [self[atom] for atom in node.inputs]
        match primitive:
            case Wrapper():
                return self.restate(node, self.inline(node.regions[0], inputs))
            case ProblemPath(count, is_covered=True) if not self.takes_all_limits:
                return inputs[: 1 + count] if self.widens else self._within_domain(primitive, inputs)
            case Tally() if self._is_inner:
                return inputs
            case Call(function):
                return Call(self._function(function)).emit(*self.settings, *inputs)
            case While():
                return self.restate(node, primitive.emit(*inputs, Const(0, INDEX), regions=(self._fuelled(node),))[:-1])
        if node.regions:
            return super().node(node)
        if isinstance(primitive, SlowPath) or not isinstance(primitive, Builtin) or primitive.overrides:
            narrow = [convert(wrap(x), old.type.dtype) for x, old in zip(inputs, node.inputs)]
            results = primitive.emit(*map(atom_of, narrow))
            return [atom_of(convert(wrap(x), self.widened(x.type).dtype)) for x in results]
        results = self._retyped(primitive).emit(*inputs)
        if node.location.is_derived and primitive in (divide, power) and is_inexact(results[0].type.dtype):
            # The slow path uses no point on a pole that the inputs can leave, so what meets this derivative stays zero.
            results = (atom_of(where(np.isinf(derivative := wrap(results[0])), 0, derivative)),)
        return [self._with_bias(results[0])] if node in self.biased else results

    def _within_domain(self, limit: ProblemPath, inputs: Sequence[Atom]) -> list[Atom]:
        """The inner derivatives, or NaN if the inner function is NaN, where they may well be plain zeros."""
        outer, self._is_inner = self._is_inner, True
        values = apply(limit.problem.region, inputs[1 + limit.count :], self)[limit.count : -1]
        self._is_inner = outer
        is_inside = functools.reduce(bitwise_and, (everywhere(equal(wrap(x), wrap(x))) for x in values), lift(True))
        return [inputs[0], *(atom_of(where(is_inside, wrap(x), np.nan)) for x in inputs[1 : 1 + limit.count])]

    def _retyped(self, primitive: Builtin) -> Builtin:
        attributes = {field.name: getattr(primitive, field.name) for field in dataclasses.fields(primitive)}
        dtypes: dict[str, Any] = {
            name: wide(value) for name, value in attributes.items() if isinstance(value, np.dtype)
        }
        return dataclasses.replace(primitive, **dtypes) if dtypes and self.widens else primitive

    def _with_bias(self, atom: Atom) -> Atom:
        self._roundings += 1
        return atom_of(multiply(wrap(atom), read_item(self.settings[0], self._roundings % BIASES)))

    def _fuelled(self, loop: Node) -> Region:
        (body,) = loop.regions
        with Builder.nested() as builder:
            results = self.inline(body, self._parameters(body, builder))
            iterations = wrap(builder.param(COUNTER))
            has_fuel = iterations < wrap(self.settings[1])
            require(has_fuel, TimeoutError, "a loop does not end at a point nearby")
            return builder.finish(
                [
                    *results,
                    atom_of(add(iterations, Tally(self.watchpoints, Doubt.REMEMBERED.name)(Cast(INDEX)(has_fuel)))),
                ]
            )

    def _parameters(self, region: Region, builder: Builder) -> list[Atom]:
        for param in region.params:
            self.bind([param], [builder.param(self.type_of(param))])
        return [self[param] for param in region.params]

    def _function(self, function: Function) -> Function:
        if function not in self._functions:
            copy = self._functions[function] = Function(function.name, tuple(map(self.widened, function.result_types)))
            copy.body, outer, atoms = function.body, self.settings, dict(self.atoms)
            with Builder() as builder:
                self.settings = list(map(builder.param, _SETTINGS))
                copy.body = builder.finish(self.inline(function.body, self._parameters(function.body, builder)))
            self.settings = outer
            self.atoms.update(atoms)
        return self._functions[function]


class _Census(Counting):
    def count(self, node: Node) -> Sequence[Atom]:
        hits = self[node.inputs[0]]
        self.increase(
            write_item(zeros(self.type.shape, INDEX), node.primitive.watchpoint, sum_to_shape(wrap(hits), ()))
        )
        return [hits]
