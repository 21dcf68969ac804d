"""`solve_bvp`. SciPy finds the mesh and the solution, and the collocation equations give their derivatives.

The equations are those of the three-stage Lobatto IIIA method: a cubic through the ends of each interval meets the
differential equation there and at the middle. Their Jacobian is banded once the unknown parameters and the state at the
start are carried along the mesh as constants.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.integrate
from scipy.integrate._bvp import BVPResult

from plaingrad.frontend.state.session import resolve
from plaingrad.ir import FLOAT
from plaingrad.library.scipy.integrate.adaptive import EPSILON
from plaingrad.library.scipy.interpolate.piecewise import PPoly
from plaingrad.library.scipy.linalg.banded import eliminate
from plaingrad.library.scipy.optimize.delegation import Compiled, Reported, delegate, start
from plaingrad.library.support.callbacks import (
    Callback,
    CustomFunction,
    Parameters,
    as_inexact,
    held,
    jacobian,
    jvp,
    takes_callbacks,
)
from plaingrad.library.support.implicit import Residual, implicit, void_unless
from plaingrad.library.support.jumps import has_moving_jump, nudged
from plaingrad.library.support.replicas import assemble, updated
from plaingrad.library.support.results import with_shape
from plaingrad.primitives.control import for_loop
from plaingrad.primitives.elementwise import Surrogate, scale, where
from plaingrad.primitives.shapes import Iota, broadcast, or_zeros, reshape, zeros
from plaingrad.primitives.stacks import Push, new_stack
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Int, Operand, Staged, Tangents, lift


class Solution(Reported):
    stands_for = BVPResult


class Interpolant(PPoly):
    """SciPy's cubics. They are evaluated as a `finer` spline, whose derivatives hold between SciPy's nodes too."""

    finer: Any

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.finer(*args, **kwargs)

    def derivative(self, nu: int = 1) -> Any:
        return updated(PPoly.derivative(self, nu), finer=self.finer.derivative(nu))

    def integrate(self, *args: Any, **kwargs: Any) -> Any:
        return self.finer.integrate(*args, **kwargs)


@dataclass(frozen=True)
class _Collocation:
    """For n states and k unknown parameters. Its unknowns are the states, node by node, and then those parameters.

    What is `given` is the mesh, the matrix S if there is one, and the parameters of `fun` and of `bc`.
    """

    fun: Callback
    bc: Callback
    n: int
    k: int
    has_parameters: bool
    is_singular: bool

    def split(self, given: Parameters, z: Staged) -> tuple[Staged, Staged]:
        count = given[0].shape[0] * self.n
        return reshape(z[:count], (given[0].shape[0], self.n)).T, reshape(z[count:], (self.k,))

    def rates(self, given: Parameters, x: Staged, y: Staged, p: Staged) -> Staged:
        own = given[1 + self.is_singular :][: len(self.fun.variables)]
        found = self.fun(own, x, reshape(y, (self.n, *x.shape)), *[p] * self.has_parameters)
        found = with_shape(found, (self.n, *x.shape), ValueError, "`fun` returns an array of the wrong shape")
        if not self.is_singular:
            return found
        distance, matrix = x - given[0][0], given[1]
        is_start = held([distance])[0] == 0
        at_start = np.linalg.pinv(np.eye(self.n) - matrix) @ found
        return where(is_start, at_start, found + reshape(matrix @ y, found.shape) / where(is_start, 1.0, distance))

    def _defects(self, given: Parameters, left: Staged, right: Staged, p: Staged) -> Staged:
        """A row for each interval, from the states at its ends."""
        x = given[0]
        h = x[1:] - x[:-1]
        left, right = (reshape(y, (self.n, *h.shape)) for y in (left, right))
        first, last = (self.rates(given, reshape(at, h.shape), y, p) for at, y in ((x[:-1], left), (x[1:], right)))
        middle = self.rates(given, x[:-1] + h / 2, (left + right) / 2 - h / 8 * (last - first), p)
        return (right - left - h / 6 * (first + 4 * middle + last)).T

    def _conditions(self, given: Parameters, first: Staged, last: Staged, p: Staged) -> Staged:
        own = given[len(given) - len(self.bc.variables) :]
        return reshape(self.bc(own, first, last, *[p] * self.has_parameters), (self.n + self.k,))

    def residual(self, given: Parameters, z: Staged) -> Staged:
        y, p = self.split(given, z)
        defects = self._defects(given, y[:, :-1], y[:, 1:], p).ravel()
        return reshape(np.concatenate([defects, self._conditions(given, y[:, 0], y[:, -1], p)]), z.shape)

    def solve(self, residual: Residual, given: Parameters, z: Staged, b: Staged) -> tuple[Staged, Staged]:
        """Each node has the unknowns (y, p, y at the start), and the n equations that tie the last to y come first."""
        (y, p), n, k, nodes = self.split(given, z), self.n, self.k, given[0].shape[0]
        size, origin = 2 * n + k, zeros([2 * n + k], FLOAT)

        def defects(d: Staged) -> Staged:
            return self._defects(given, y[:, :-1] + d[:n, None], y[:, 1:] + d[n + k :, None], p + d[n : n + k])

        def conditions(d: Staged) -> Staged:
            return self._conditions(given, y[:, 0] + d[n + k :], y[:, -1] + d[:n], p + d[n : n + k])

        slopes = jacobian(defects, origin)[1]
        blocks = zeros([slopes.shape[0], size, 2 * size], FLOAT) + (
            np.eye(size, 2 * size, size) - np.eye(size, 2 * size)
        )
        blocks[:, :n, : n + k], blocks[:, :n, size : size + n] = slopes[..., : n + k], slopes[..., n + k :]
        below, above = n + size - 1, 2 * size - 1 - n
        bands, sides = zeros([below + above + 1, nodes * size], FLOAT), zeros([nodes * size], FLOAT)

        def place(block: Any, offset: int, column: Int) -> None:
            rows, columns = np.indices(block.shape[-2:])
            bands[above + offset + rows - columns, column + columns] = block

        ends, count = jacobian(conditions, origin)[1], slopes.shape[0] * n
        units = 1 / np.max(np.abs(held([ends])[0]), axis=1, initial=1e-300)
        place(np.eye(n, size) - np.eye(n, size, n + k), 0, 0)
        place(blocks, n, size * Iota()(slopes.shape[0])[:, None, None])
        place(ends * units[:, None], n, size * slopes.shape[0])
        sides[(n + size * Iota()(slopes.shape[0])[:, None] + np.arange(n)).ravel()] = b[:count]
        sides[-n - k :] = reshape(b[count:], (n + k,)) * units
        found, pivots = eliminate(below, above, bands, sides[:, None])
        found = reshape(found, (nodes, size))
        return np.concatenate([found[:, :n].ravel(), found[0, n : n + k]]), np.all(np.abs(pivots) > 0)


def _cubics(x: Staged, y: Staged, slopes: Staged) -> Staged:
    """The coefficients of Hermite's interpolant, as `PPoly` holds them."""
    h = x[1:] - x[:-1]
    y0, y1, s0, s1 = (
        reshape(v.T, (*h.shape, y.shape[0])) for v in (y[:, :-1], y[:, 1:], slopes[:, :-1], slopes[:, 1:])
    )
    h = h[:, None]
    secant = (y1 - y0) / h
    bend = (s0 + s1 - 2 * secant) / h
    return np.stack([bend / h, (secant - s0) / h - bend, s0, y0])


def _subdivided(x: Staged, y: Staged, slopes: Staged, parts: Int) -> Parameters:
    """The mesh with each interval cut into equal parts, and the interpolant and its slope there."""
    h, c = x[1:] - x[:-1], _cubics(x, y, slopes)[:, :, None]
    s = (h[:, None] * (Iota()(parts) / parts))[..., None]
    inner = x[:-1, None, None] + s, ((c[0] * s + c[1]) * s + c[2]) * s + c[3], (3 * c[0] * s + 2 * c[1]) * s + c[2]
    mesh, *rest = (
        np.concatenate([v.reshape(-1, v.shape[-1]), e.T[-1:]]).T for v, e in zip(inner, (x[None], y, slopes))
    )
    return mesh[0], *(reshape(v, (v.shape[0], mesh.shape[1])) for v in rest)


def _with_error_control(system: _Collocation, given: Parameters, z: Staged, success: Staged, tol: Staged) -> Staged:
    """The solution, whose derivative is NaN unless a mesh of half the step confirms it, in a generic direction."""

    def rule(primals: Parameters, tangents: Tangents) -> tuple[Parameters, Tangents]:
        z, tol, *given = held(primals)
        seeds = [None if t is None else nudged(x, n, 1.0) - x for n, (x, t) in enumerate(zip(given, tangents[2:]))]
        is_sound = _is_resolved(system, tuple(given), seeds, z, tol)
        change = or_zeros(tangents[0], z)
        change += scale(change, _zero_unless_kinked(system, primals[2:], seeds, primals[0]))
        return custom(*primals), [void_unless(is_sound, change, tangents[2:])]

    custom = CustomFunction(lambda z, *_: [z], rule)
    return custom(implicit(system.residual, given, z, success, system.solve), *held([tol]), *given)[0]


def _is_resolved(system: _Collocation, given: Parameters, seeds: Tangents, z: Staged, tol: Staged) -> Staged:
    y, p = system.split(given, z)
    slopes = system.rates(given, given[0], y, p)

    def solved(parts: Staged, mesh: Staged, *others: Staged) -> Staged:
        fine, values, _ = _subdivided(mesh, y, slopes, parts)
        guess = np.concatenate([values.T.ravel(), p])
        found = system.split((fine,), implicit(system.residual, (fine, *others), guess, True, system.solve))[0]
        return reshape(found[:, Iota()(mesh.shape[0]) * parts], y.shape)

    def refine(i: Staged, _: Staged, last: Staged) -> list[Staged]:
        return [last, jvp(partial(solved, i + 1), given, seeds)[1]]

    coarse, fine = for_loop(2, refine, [y, y])
    sizes = np.max(abs(fine), axis=1, keepdims=True)
    return lift(np.all(abs(fine - coarse) <= np.clip(30 * tol, 1e-4, 0.05) * (sizes + 1e-4 * np.max(sizes))))


def _zero_unless_kinked(system: _Collocation, given: Parameters, seeds: Tangents, z: Staged) -> Staged:
    """Zero. Its derivative is NaN if a kink of `fun` moves, since a second derivative would lack the term for that."""

    def rule(primals: Parameters, tangents: Tangents) -> tuple[Parameters, Tangents]:
        z, mesh, *others = held(primals)
        y, p = system.split((mesh,), z)
        peak, inputs = np.max(abs(y), axis=1), (p, *others)

        def moved(values: Parameters, size: Operand) -> list[Staged]:
            pairs = enumerate(zip(values, (True, *is_moving[1:])))
            return [nudged(x, n, size) if moves else x for n, (x, moves) in pairs]

        def scan(i: Staged, found: Staged) -> list[Staged]:
            def slope(s: Staged, nudge: Operand = 0.0) -> Staged:
                x, rise = (mesh[i] + s * (mesh[i + 1] - mesh[i]))[None], nudged(peak, 0, 1.0) - peak
                state = y[:, i] + s * (y[:, i + 1] - y[:, i]) + nudge * rise
                changes = [new - old if new is not old else None for new, old in zip(moved(inputs, 1.0), inputs)]
                rates = lambda state, p, *rest: system.rates((mesh, *rest), x, state[:, None], p)  # noqa: E731
                return lift(jvp(rates, [state, *moved(inputs, nudge)], [rise, *changes])[1])

            return [found | has_moving_jump(slope, slope, system.n, 0.0)]

        (is_kinked,) = for_loop(mesh.shape[0] - 1, scan, [False])
        return custom(*primals), [void_unless(~is_kinked, zeros((), FLOAT), tangents)]

    is_moving = [seed is not None for seed in seeds]
    custom = CustomFunction(lambda *_: [zeros((), FLOAT)], rule)
    return custom(z, *given)[0]


def _as_arrays(returned: Any) -> Any:
    return tuple(as_inexact(part) for part in returned)


@implements(scipy.integrate.solve_bvp)
@takes_callbacks("fun", "bc", "fun_jac", "bc_jac")
def solve_bvp(
    fun: Any,
    bc: Any,
    x: ArrayLike,
    y: ArrayLike,
    p: ArrayLike | None = None,
    S: ArrayLike | None = None,
    fun_jac: Any = None,
    bc_jac: Any = None,
    tol: Operand = 1e-3,
    max_nodes: Operand = 1000,
    verbose: int = 0,
    bc_tol: Operand | None = None,
) -> Solution:
    mesh, guess, unknowns = start(x), start(y), [start(p)] if p is not None else []
    if mesh.ndim != 1 or guess.ndim != 2 or any(each.ndim != 1 for each in unknowns):
        raise Unsupported("solve_bvp is given an array of the wrong rank")
    n, k = int(guess.shape[0]), sum(int(each.shape[0]) for each in unknowns)
    # Nothing else has the size of this mesh, so the callbacks assume nothing of it.
    (any_mesh,) = for_loop(mesh.shape[0], lambda _, stack: [Push()(stack, 0.0)], [new_stack(FLOAT)])
    on_mesh = (any_mesh, broadcast(any_mesh, [n, *any_mesh.shape]), *[zeros([k], FLOAT)] * len(unknowns))
    at_ends = (zeros([n], FLOAT), zeros([n], FLOAT), *on_mesh[2:])

    def compiled(function: Any, examples: Parameters, finish: Any = as_inexact) -> Any:
        return None if resolve(function) is None else Compiled.of(function, examples, (), None, finish, any_size=True)

    rates, conditions = compiled(fun, on_mesh), compiled(bc, at_ends)
    if (rates.rank, conditions.rank) != (2, 1):
        raise Unsupported("a callback of solve_bvp returns an array of the wrong rank")
    jacobians = (
        compiled(fun_jac, on_mesh, _as_arrays if unknowns else as_inexact),
        compiled(bc_jac, at_ends, _as_arrays),
    )
    kinds: dict[str, Any] = {"x": (None,), "y": (n, None), "yp": (n, None), "rms_residuals": (None,)}
    kinds |= {"niter": int, "status": int, "success": bool} | ({"p": (k,)} if unknowns else {})
    arguments = rates, conditions, mesh, guess, p, S, *jacobians, tol, max_nodes
    fields: dict[str, Any] = delegate(scipy.integrate.solve_bvp, kinds, *arguments, verbose=verbose, bc_tol=bc_tol)

    # SciPy's nodes are fixed fractions of the given intervals. Its mesh may be too coarse for the derivative, as where
    # the solution is zero, so the derivative is found on one that has as many nodes as a smooth function needs.
    nodes = fields["x"]
    values, slopes = (reshape(fields[name], (n, *nodes.shape)) for name in ("y", "yp"))
    wanted = 4 * np.maximum(held([tol])[0], 100 * EPSILON) ** -0.25
    parts = np.maximum(np.ceil(wanted / (nodes.shape[0] - 1)).astype(int), 1)
    fine, values, slopes = _subdivided(nodes, values, slopes, parts)
    fine = Surrogate()(fine, np.interp(fine, held([mesh])[0], mesh))
    system = _Collocation(rates.callback, conditions.callback, n, k, p is not None, S is not None)
    given = (fine, *([] if S is None else [start(S)]), *rates.parameters, *conditions.parameters)
    z = np.concatenate([values.T.ravel(), *([fields["p"]] if unknowns else [])])
    values, found = system.split(given, _with_error_control(system, given, lift(z), fields["success"], lift(tol)))
    slopes = Surrogate()(slopes, system.rates(given, fine, values, found))

    def spline(kind: type[PPoly], *samples: Staged, **more: Any) -> PPoly:
        return assemble(kind, c=_cubics(*samples), x=samples[0], axis=1, extrapolate=True, **more)

    coarse = [v[..., Iota()(nodes.shape[0]) * parts] for v in (fine, values, slopes)]
    fields |= dict(zip(("x", "y", "yp"), coarse), p=found if unknowns else None)
    return assemble(Solution, **fields, sol=spline(Interpolant, *coarse, finer=spline(PPoly, fine, values, slopes)))
