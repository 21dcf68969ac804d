"""Runs SciPy's LSODA on compiled callbacks. Its steps follow from too many heuristics to be taken by anything else."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import scipy.integrate

from plaingrad import backends
from plaingrad.backends.lazy_compilation import function_of
from plaingrad.backends.signature import Form, Signature
from plaingrad.ir import FLOAT, INDEX, ArrayType, Atom
from plaingrad.library.scipy.ode.problems import Dense, Function, Problem, Trajectory
from plaingrad.library.scipy.optimize.delegation import SolverCall
from plaingrad.library.support.callbacks import held
from plaingrad.library.support.replicas import Wording
from plaingrad.primitives.indexing import read_span
from plaingrad.staging.staged import Staged, wrap

DEGREE = 12  # The highest order of its Adams formulas.
COUNT, TIMES = ArrayType((), INDEX), ArrayType((None,), FLOAT)

_MESSAGES: dict[int, str] = {}  # Those that SciPy has given so far.
WORDING = Wording(_MESSAGES)


def _number_of(message: str) -> int:
    _MESSAGES[number := hash(message)] = message.replace("{", "{{").replace("}", "}}")
    return number


class _Driver:
    """Calls `drive(functions, **options)` with real arrays, where each function takes a time and a state."""

    def __init__(
        self,
        drive: Callable[..., Sequence[Any]],
        problem: Problem,
        functions: Sequence[Function | None],
        names: Sequence[str],
    ) -> None:
        types = [x.type for x in (problem.start, problem.initial, *problem.parameters)]

        def flat(function: Function, t: Atom, y: Atom, *parameters: Atom) -> list[Staged]:
            return [function(tuple(map(wrap, parameters)), wrap(t), wrap(y))]

        graphs = [function and function_of(functools.partial(flat, function), types) for function in functions]
        signature = Signature((Form.PYTHON, *[Form.ARRAY] * (len(types) - 1)), (Form.ARRAY,))
        self.on = functools.cache(lambda backend: [g and backends.compile_graph(backend, g, signature) for g in graphs])
        self.drive, self.names = drive, names

    def __call__(self, backend: str, inputs: Sequence[Any]) -> Sequence[Any]:
        options = {name: np.array(x) if np.ndim(x) else x.item() for name, x in zip(self.names, inputs)}
        parameters = [np.require(x, None, ("C", "A")) for x in inputs[len(self.names) :]]

        def bound(executable: Callable[..., Any]) -> Callable[..., Any]:
            return lambda t, y: executable(float(t), np.ascontiguousarray(y), *parameters)[0]

        return self.drive([executable and bound(executable) for executable in self.on(backend)], **options)


def _run(
    drive: Callable[..., Sequence[Any]],
    problem: Problem,
    functions: Sequence[Function | None],
    options: Mapping[str, Staged],
    types: Sequence[ArrayType],
) -> list[Staged]:
    driver = _Driver(drive, problem, functions, list(options))
    return list(SolverCall(tuple(types), True, driver)(*held([*options.values(), *problem.parameters])))


def _polynomials(solution: Any) -> list[Any]:
    """The fields of a `Dense`, by interpolation at Chebyshev's nodes."""
    nodes = (1 - np.cos(np.linspace(0, np.pi, DEGREE + 1))) / 2
    widths = np.array([piece.t - piece.t_old or 1.0 for piece in solution.interpolants])
    values = [piece(piece.t_old + width * nodes).T for piece, width in zip(solution.interpolants, widths)]
    return [solution.ts, widths, np.linalg.solve(np.vander(nodes, increasing=True), values)]


def _solve_ivp(functions: Sequence[Any], directions: Any = (), limits: Any = (), **options: Any) -> list[Any]:
    rates, jacobian, *events = functions
    for event, direction, limit in zip(events, directions, limits):
        event.direction, event.terminal = direction, int(limit)
    found = scipy.integrate.solve_ivp(rates, method="LSODA", jac=jacobian, events=events or None, **options)
    size, crossings = len(options["y0"]), list(zip(found.t_events or (), found.y_events or ()))
    stopper = next((k for k, (times, _) in enumerate(crossings) if len(times) == limits[k] > 0), -1)
    results = [found.t, np.reshape(found.y, (size, len(found.t))).T, found.status, stopper]
    results += [found.nfev, found.njev, found.nlu, _number_of(found.message)]
    results += [x for times, states in crossings for x in (times, states.reshape(len(times), size))]
    return results + (_polynomials(found.sol) if found.sol else [])


def solve_ivp(
    problem: Problem, jacobian: Function | None, is_dense: bool, options: Mapping[str, Staged]
) -> tuple[Trajectory, Staged]:
    """With the number of its message."""
    events, states = problem.equation.events, ArrayType((None, problem.size), FLOAT)
    types = [TIMES, states, *[COUNT] * 6, *[TIMES, states] * len(events)]
    types += [TIMES, TIMES, ArrayType((None, DEGREE + 1, problem.size), FLOAT)] * is_dense
    drive = functools.partial(_solve_ivp, dense_output=is_dense)
    t, y, status, stopper, *rest = _run(drive, problem, [problem.equation.rates, jacobian, *events], options, types)
    found = [(rest[n], rest[n + 1]) for n in range(4, 4 + 2 * len(events), 2)]
    dense = Dense(*rest[-3:]) if is_dense else None
    return Trajectory(t, read_span(y, 0, t.shape[0]), status, stopper, tuple(rest[:3]), found, dense), rest[3]


_REPORT = {
    **dict.fromkeys(["hu", "tcur", "tolsf", "tsw"], TIMES),
    **dict.fromkeys(["nst", "nfe", "nje", "nqu"], ArrayType((None,), np.int32)),
    **dict.fromkeys(["imxer", "lenrw", "leniw"], COUNT),
    "mused": ArrayType((None,), np.int32),
}


def _odeint(functions: Sequence[Any], **options: Any) -> list[Any]:
    states, report = scipy.integrate.odeint(functions[0], Dfun=functions[1], tfirst=True, full_output=True, **options)
    has_failed = not report["message"].startswith(("Integration successful", "Nothing was done"))
    return [states, has_failed, _number_of(report["message"]), *(report[name] for name in _REPORT)]


def odeint(
    problem: Problem, jacobian: Function | None, options: Mapping[str, Staged]
) -> tuple[Staged, Staged, Staged, dict[str, Staged]]:
    """The states, whether it has failed, the number of its message, and the rest of its report."""
    types = [ArrayType((None, problem.size), FLOAT), ArrayType((), bool), COUNT, *_REPORT.values()]
    states, has_failed, message, *report = _run(_odeint, problem, [problem.equation.rates, jacobian], options, types)
    return states, has_failed, message, dict(zip(_REPORT, report))
