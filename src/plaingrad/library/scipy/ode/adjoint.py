"""The continuous adjoint, integrated backwards along the interpolated solution, with checkpoints.

    λ' = -(∂f/∂y)ᵀ λ;  μ' = -(∂f/∂p)ᵀ λ;  at each output, λ jumps by its cotangent

The state is never integrated backwards, which is unstable wherever it decays. A stretch of it is kept as polynomials,
and earlier stretches are integrated again from their checkpoints. The stages carry only one pseudo-random combination
of μ, for the control of its error. The whole of it is added up by a quadrature rule on each accepted step.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from plaingrad.ir import FLOAT
from plaingrad.library.scipy.ode.problems import Audit, Dense, Pieces, Problem, integrate, strays
from plaingrad.library.scipy.ode.sensitivities import derivative_tolerance, typical
from plaingrad.library.scipy.ode.stepping import (
    FAILED,
    FINISHED,
    STOPPED,
    RungeKutta,
    Stepper,
    System,
    Tolerances,
    polynomial,
)
from plaingrad.library.scipy.ode.switches import switches
from plaingrad.library.scipy.ode.variables import Variables, each_row, stack_of
from plaingrad.library.support.callbacks import jvp, vjp
from plaingrad.primitives.control import for_loop, trace
from plaingrad.primitives.elementwise import scale, where
from plaingrad.primitives.indexing import read_item
from plaingrad.primitives.shapes import Iota, reshape, to_axis, zeros
from plaingrad.primitives.stacks import pop
from plaingrad.staging.staged import Staged, Tangents
from plaingrad.transforms.batching import batch

STRETCH = 2**20  # The most coefficients that are kept at a time, unless that is less than a few steps.
BATCH = 32


def _backwards(problem: Problem, probes: Tangents, path: Dense) -> System:
    def rates(t: Staged, costate: Staged) -> Staged:
        y = path.at(t)
        _, (slope,) = vjp(lambda y: problem.rates(t, y), [y], costate)
        _, change = jvp(lambda *p: problem.equation.rates(p, t, y), problem.parameters, probes)
        return -np.append(slope, np.sum(scale(costate, change)))

    def jacobian(t: Staged, _: Staged) -> Staged:
        return -problem.jacobian(t, path.at(t)).T

    e = problem.equation
    return System(rates, jacobian, problem.size, e.columns, e.lag + 1, e.is_jacobian_constant)


def _probe(x: Staged, seed: int) -> Staged:
    """A change of every element, with no pattern, whose length is about that of one typical change."""
    place = reshape(Iota()(x.size), x.shape) + (1.0 + 0.37 * seed)
    phase = place * place * 0.6180339887498949
    return typical(x) * (phase - np.floor(phase) - 0.5) * (3.5 / np.sqrt(x.size))


def _tolerances(problem: Problem, cotangents: Staged) -> Tolerances:
    """Those that forward sensitivities would keep, for the combination of them that the cotangents make."""
    allowed = np.max(np.abs(cotangents) * derivative_tolerance(problem), initial=0.0)
    absolute = allowed / np.append(typical(problem.initial), 1.0)
    return Tolerances(np.min(problem.tolerances.relative), absolute, problem.tolerances.max_step)


def _nodes(backward: Stepper, nodes: Staged) -> Staged:
    """Run the integration, and push a row for each quadrature node: its time, and its weight times the costate."""
    backward.v.stacks(nodes=nodes)
    with backward.steps():
        piece = backward.piece()[:, :-1]
        for node, weight in zip(*backward.quadrature):
            backward.v.push(
                nodes=np.append(backward.t + node * backward.h, polynomial(piece, node) * (-weight * backward.h))
            )
    return backward.v.nodes


def _added(totals: Mapping[int, Staged], problem: Problem, path: Dense, nodes: Staged) -> list[Staged]:
    """The cotangents of the parameters at these positions, with the terms of the nodes. A batch makes one product."""
    count, wanted = nodes.shape[0], [n in totals for n in range(len(problem.parameters))]

    def add_batch(number: Staged, *sums: Staged) -> list[Staged]:
        places = number * BATCH + np.arange(BATCH)
        rows = nodes[np.minimum(places, count - 1)]
        (states,) = each_row(lambda t: [path.at(t)], rows[:, 0])

        def slopes(*parameters: Staged) -> Staged:
            one = trace(
                lambda t, y: [problem.equation.rates(parameters, t, y)], [problem.start.type, problem.initial.type]
            )
            (found,), (axis,) = batch(one, [rows[:, 0].atom, states.atom], [0, 0], BATCH)
            return to_axis(found, axis, 0, BATCH)

        _, found = vjp(slopes, problem.parameters, where((places < count)[:, None], rows[:, 1:], 0.0), wanted)
        return [total + found[n] for n, total in zip(totals, sums)]

    return for_loop((count + (BATCH - 1)) // BATCH, add_batch, list(totals.values()), [x.type for x in totals.values()])


def adjoint(problem: Problem, moving: Sequence[int], times: Staged, values: Staged, cotangents: Staged) -> list[Staged]:
    """The cotangents of the initial state and the `moving` parameters, from those of the `values` at sorted times."""
    problem = problem.with_equation(switches=switches(problem.equation.rates, problem, moving))
    size, tolerances = problem.size, _tolerances(problem, cotangents)
    probes = [_probe(x, n) if n in moving else None for n, x in enumerate(problem.parameters)]
    # Only the outputs that have a cotangent interrupt the integration. Before them all comes the start.
    (rows,) = np.nonzero(np.any(cotangents != 0, axis=1) & (times != problem.start))
    stops, rows = np.append(problem.start, times[rows]), np.append(0, rows)
    last = stops.shape[0] - 1

    v = Variables(t=read_item(stops, last), stop=last, z=zeros((size + 1,), FLOAT), is_sound=True)
    v.declare(peak=np.abs(problem.initial), **{f"total{n}": zeros(problem.parameters[n].shape, FLOAT) for n in moving})
    v.stacks(checkpoints=stack_of(1 + size))
    v.push(checkpoints=np.append(problem.start, problem.initial))
    with v.loop(lambda: v.is_sound & (v.t != problem.start)):
        v.checkpoints, checkpoint = pop(v.checkpoints, [()])
        stretch = replace(problem, start=checkpoint[0], initial=checkpoint[1:])
        forward = stretch.stepper(v.t)
        pieces = Pieces(forward, max(STRETCH // (8 * size), 16))
        integrate(forward, Audit(forward, stretch), pieces)
        path, status = pieces.dense(), forward.v.status
        v.is_sound, v.peak = status != FAILED, np.maximum(v.peak, forward.v.peak)
        with v.when(status == STOPPED):
            v.push(checkpoints=checkpoint)
            v.push(checkpoints=np.append(forward.v.t, forward.v.y))
        w = Variables(t=v.t, stop=v.stop, z=v.z, is_sound=v.is_sound, h=0.0)
        w.stacks(nodes=stack_of(1 + size))
        with w.loop(lambda: (status == FINISHED) & w.is_sound & (w.t != stretch.start)):
            with w.when(read_item(stops, w.stop) == w.t):
                row = read_item(rows, w.stop)
                w.z += np.append(read_item(cotangents, row), 0.0)
                w.is_sound = ~strays(path.at(w.t), read_item(values, row), v.peak, *problem.tolerances[:2])
                w.stop -= 1
            goal = read_item(stops, w.stop)
            goal = where(forward.is_before(goal, stretch.start), stretch.start, goal)
            backward = problem.equation.method(_backwards(problem, probes, path), w.t, goal, w.z, tolerances)
            if isinstance(backward, RungeKutta):  # After a jump, only a stiff equation has a fast transient.
                backward.v.h = np.maximum(backward.v.h, w.h)
            w.nodes, w.h = _nodes(backward, w.nodes), backward.v.h
            w.t, w.z, w.is_sound = goal, backward.v.y, w.is_sound & (backward.v.status == FINISHED)
        v.t, v.stop, v.z, v.is_sound = w.t, w.stop, w.z, w.is_sound
        for n, total in zip(moving, _added({n: v[f"total{n}"] for n in moving}, problem, path, w.nodes)):
            v[f"total{n}"] = total

    initial = v.z[:-1] + np.sum(where((times == problem.start)[:, None], cotangents, 0.0), axis=0)
    return [where(v.is_sound, x, np.nan) for x in (initial, *(v[f"total{n}"] for n in moving))]
