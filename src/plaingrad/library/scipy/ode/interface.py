"""`solve_ivp` and `odeint`: their arguments become a `Problem`, and what is found gets its derivatives."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import scipy.integrate

from plaingrad.frontend.operations import interop
from plaingrad.frontend.state.session import resolve, session
from plaingrad.frontend.values.callables import takes_staged_values
from plaingrad.ir import FLOAT, Atom, Const
from plaingrad.library.scipy.ode import lsoda, stepping, stiff
from plaingrad.library.scipy.ode.flow import Solution, ordinary
from plaingrad.library.scipy.ode.problems import Equation, Function, Problem, Trajectory, trajectory
from plaingrad.library.scipy.ode.results import Result, as_given, dense_solution
from plaingrad.library.scipy.ode.stepping import FAILED, FINISHED, STOPPED, Tolerances
from plaingrad.library.support import callbacks
from plaingrad.library.support.callbacks import Parameters, held, takes_callbacks
from plaingrad.library.support.operands import as_real, strong
from plaingrad.library.support.replicas import Message, Wording, assemble
from plaingrad.library.support.results import with_shape
from plaingrad.primitives.checks import require
from plaingrad.primitives.complexes import make_complex
from plaingrad.primitives.control import cond
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.indexing import read_span
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import Iota, broadcast, reshape, zeros
from plaingrad.staging import hooks
from plaingrad.staging.errors import DifferentiationError, Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import ArrayLike, Int, Operand, Scalar, Staged, lift

# The method that takes the steps. For LSODA, it takes only those of the derivatives.
METHODS: Mapping[str, type[stepping.Stepper]] = {
    "RK23": stepping.BogackiShampine,
    "RK45": stepping.DormandPrince5,
    "DOP853": stepping.DormandPrince8,
    "Radau": stiff.Radau,
    "BDF": stiff.Ndf,
    "LSODA": stiff.Radau,
}
_OPTIONS = {
    "Radau": ["jac", "jac_sparsity"],
    "BDF": ["jac", "jac_sparsity"],
    "LSODA": ["jac", "lband", "uband", "min_step"],
}
_WORDING = Wording(
    {
        FAILED: "Required step size is less than spacing between numbers.",
        FINISHED: "The solver successfully reached the end of the integration interval.",
        STOPPED: "A termination event occurred.",
    }
)
LEAST_RTOL = 100 * np.finfo(float).eps
TIGHT = 1e-7  # From this `rtol` down, an explicit method's derivatives take the longer steps of order 8.
DENSE_LIMIT = 400  # Unknowns. SciPy factors a larger sparse Jacobian faster than we do a dense one.
TRANSFORMED_DENSE_LIMIT = 4000  # Under a transform, SciPy cannot stand in.
NEWTON_LIMIT = 16  # Unknowns. With more, the derivatives of LSODA's solution are explicit unless it was stiff.


def _as_reals(y: Staged) -> Staged:
    return np.concatenate([y.real, y.imag]) if y.dtype.kind == "c" else y


@takes_staged_values
def _require_small(size: int) -> None:
    if size > (TRANSFORMED_DENSE_LIMIT if session().stack.is_transformed else DENSE_LIMIT):
        raise Unsupported("a large sparse Jacobian is not compiled")


def _dense(value: Any) -> Any:
    if not hasattr(value, "toarray"):
        return callbacks.as_inexact(value)
    _require_small(value.shape[0])
    return callbacks.as_inexact(value.toarray())


class _Callbacks:
    """Converts a user's functions of a time and a state to `Function`s of one list of real parameters."""

    def __init__(self, y0: Staged, args: Any, time: float) -> None:
        """`time` has the type in which the functions get one."""
        if y0.ndim != 1:
            raise ValueError("`y0` must be 1-dimensional.")
        self.size, self.is_complex, self.args = operator.index(y0.shape[0]), y0.dtype.kind == "c", args
        if not self.size:
            raise Unsupported("a state with no components is not compiled")
        self.example = zeros((self.size,), np.dtype(complex) if self.is_complex else FLOAT)
        self.initial = _as_reals(convert(reshape(y0, (self.size,)), self.example.dtype))
        self.time = time
        self.parameters: dict[Atom, Staged] = {}

    def _position(self, x: Staged) -> int:
        real = np.stack([x.real, x.imag]) if x.dtype.kind == "c" else x
        self.parameters.setdefault(x.atom, convert(real, FLOAT) if real.dtype.kind == "f" else real)
        return list(self.parameters).index(x.atom)

    def function(self, given: Any, is_time_first: bool = True, is_vectorized: bool = False) -> Function:
        """Its result is as the user's function gives it."""
        order, is_complex = 1 if is_time_first else -1, self.is_complex
        shape = (self.size, 1) if is_vectorized else (self.size,)
        examples: list[Operand] = [self.time, reshape(self.example, shape).copy()]
        callback, read = callbacks.convert(given, examples[::order], self.args, finish=_dense)
        places = [(self._position(x), x.dtype.kind == "c") for x in read]
        if callback.types[0].dtype.kind == "c" and not is_complex:
            raise Unsupported("its callback gives complex numbers for a real state")

        def call(parameters: Parameters, t: Staged, y: Staged) -> Staged:
            own = [make_complex(*parameters[n]) if is_pair else parameters[n] for n, is_pair in places]
            result = callback(own, *[t, reshape(as_given(y, is_complex), shape)][::order])
            return convert(result, np.result_type(result.dtype, FLOAT))

        return call

    def rates(self, given: Any, **form: bool) -> Function:
        function, size, dtype = self.function(given, **form), self.size, self.example.dtype

        def rates(parameters: Parameters, t: Staged, y: Staged) -> Staged:
            slope = function(parameters, t, y)
            if (slope.ndim > 1 and not form.get("is_vectorized")) or slope.type.size not in (size, None):
                raise Unsupported("its callback's result does not have the shape of the state")
            slope = with_shape(
                np.ravel(slope), (size,), ValueError, "the right-hand side does not have the shape of the state"
            )
            return _as_reals(convert(slope, dtype))

        return rates

    def event(self, given: Any) -> Function:
        function = self.function(given)

        def level(parameters: Parameters, t: Staged, y: Staged) -> Staged:
            found = function(parameters, t, y)
            if found.type.size != 1 or found.dtype.kind == "c":
                raise Unsupported("an event function must give one real number")
            return reshape(found, ())

        return level

    def jacobian(self, given: Any) -> tuple[Function, bool]:
        """With whether it is constant."""
        size, is_complex, is_constant = self.size, self.is_complex, not hooks.stage(callable, given)
        function = self.function(hooks.stage(_constantly, given) if is_constant else given)

        def matrix(parameters: Parameters, t: Staged, y: Staged) -> Staged:
            j = with_shape(function(parameters, t, y), (size, size), ValueError, "`jac` has the wrong shape")
            return np.block([[j.real, -j.imag], [j.imag, j.real]]) if is_complex else j

        return matrix, is_constant

    def problem(self, equation: Equation, start: Staged, rtol: ArrayLike, atol: ArrayLike, longest: Staged) -> Problem:
        def spread(tolerance: Staged, name: str) -> Staged:
            if tolerance.ndim:
                tolerance = with_shape(tolerance, (self.size,), ValueError, f"`{name}` has wrong shape.")
            return np.tile(broadcast(tolerance, (self.size,)), 1 + self.is_complex)

        allowed = spread(np.maximum(as_real(rtol), LEAST_RTOL), "rtol"), spread(as_real(atol), "atol"), longest
        return Problem(equation, start, self.initial, tuple(self.parameters.values()), Tolerances(*held(allowed)))


def _constantly(matrix: Any) -> Callable[..., Any]:
    return lambda *_: matrix


def _by_forward_mode(rates: Function) -> Function:
    """Newton's method can do without an entry that is not finite."""

    def jacobian(parameters: Parameters, t: Staged, y: Staged) -> Staged:
        try:
            _, matrix = callbacks.jacobian(lambda y: rates(parameters, t, y), y)
        except DifferentiationError:
            raise Unsupported("its callback has no derivative, which an implicit method needs") from None
        return where(np.abs(matrix) < np.inf, matrix, 0.0)

    return jacobian


def _listed(events: Any) -> tuple[Any, ...]:
    """Each event, with its direction and the number of its zeros that ends the integration."""
    listed = () if events is None else (events,) if callable(events) else events
    return tuple([(e, getattr(e, "direction", 0), getattr(e, "terminal", None)) for e in listed])


def _triggers(events: Sequence[Any]) -> Parameters:
    directions = np.stack([as_real(interop.export(direction)) for _, direction, _ in events])
    given = [interop.export(terminal) for _, _, terminal in events]
    limits = np.stack([as_real(0 if terminal is None else terminal) for terminal in given])
    message = "The `terminal` attribute of each event must be a boolean or positive integer."
    require(np.all((limits >= 0) & (limits == np.floor(limits))), ValueError, message)
    return held([directions, limits])


def _checked_times(t_eval: ArrayLike, start: Staged, end: Staged) -> Staged:
    times = as_real(t_eval)
    if times.ndim != 1:
        raise ValueError("`t_eval` must be 1-dimensional.")
    is_outside = (times < np.minimum(start, end)) | (times > np.maximum(start, end))
    require(~np.any(is_outside), ValueError, "Values in `t_eval` are not within `t_span`.")
    is_sorted = ~np.any(np.diff(times) * np.sign(end - start) <= 0) | (start == end)
    require(is_sorted, ValueError, "Values in `t_eval` are not properly sorted.")
    return times


def _unless(has_failed: Staged, problem: Problem) -> Problem:
    """No step meets a tolerance of NaN, so the derivatives of a failed integration are NaN at once."""
    relative = where(has_failed, np.nan, problem.tolerances.relative)
    return replace(problem, tolerances=problem.tolerances._replace(relative=relative))


def _attached(solution: Solution, is_stiff: Staged | None) -> Sequence[Staged]:
    if is_stiff is None or solution.problem.size <= NEWTON_LIMIT:
        return solution.attached()
    explicit = replace(solution, problem=solution.problem.with_equation(method=stepping.DormandPrince5))
    return cond(is_stiff, solution.attached, explicit.attached)


def _with_derivatives(
    problem: Problem, found: Trajectory, end: Staged, t_eval: Staged | None, is_stiff: Staged | None
) -> list[tuple[Staged, Staged]]:
    """The times and states of the result, and then of each event. The ends of the steps in between stay fixed."""
    times, kinds = found.times, ordinary(found.times)
    if t_eval is None:
        place = Iota()(times.shape[0])
        is_last = place == times.shape[0] - 1
        times = where(place == 0, problem.start, where(is_last & (found.status == FINISHED), end, times))
        kinds = where(is_last, found.stopper, kinds)
    else:
        times = read_span(t_eval, 0, times.shape[0])
    groups = [(times, found.states, kinds), *((t, y, ordinary(t) + 1 + k) for k, (t, y) in enumerate(found.events))]
    times, states, kinds = (lift(np.concatenate(parts)) if found.events else parts[0] for parts in zip(*groups))
    attached, results = _attached(Solution(problem, times, states, kinds, is_sorted=not found.events), is_stiff), []
    first: Int = 0
    for t, _, _ in groups:
        results.append((read_span(attached[0], first, t.shape[0]), read_span(attached[1], first, t.shape[0])))
        first = first + t.shape[0]
    return results


def _first_step(first_step: ArrayLike | None, span: Staged) -> Staged | None:
    if first_step is None:
        return None
    (h,) = held([as_real(first_step)])
    require(~(h <= 0), ValueError, "`first_step` must be positive.")
    require(~(h > np.abs(span)), ValueError, "`first_step` exceeds bounds.")
    return h


def _python_number(x: Staged) -> Staged:
    return Scalar(x.atom, weak=True)


@implements(scipy.integrate.solve_ivp)
@takes_callbacks("fun", "events", "args", "options")
def solve_ivp(
    fun: Any,
    t_span: ArrayLike,
    y0: ArrayLike,
    method: Any = "RK45",
    t_eval: ArrayLike | None = None,
    dense_output: bool = False,
    events: Any = None,
    vectorized: bool = False,
    args: Any = None,
    *,
    rtol: ArrayLike = 1e-3,
    atol: ArrayLike = 1e-6,
    max_step: ArrayLike = np.inf,
    first_step: ArrayLike | None = None,
    **options: Any,
) -> Result:
    name = next((name for name in METHODS if method is getattr(scipy.integrate, name)), method)
    if name not in METHODS:
        raise Unsupported(f"the method {method!r} is not compiled")
    if unused := options.keys() - _OPTIONS.get(name, ()):
        raise Unsupported(f"{name} has no option {min(unused)}")
    options = {key: value for key, value in options.items() if resolve(value) is not None}
    start, end = with_shape(as_real(t_span), (2,), ValueError, "`t_span` must have two members")
    times = None if t_eval is None else _checked_times(t_eval, start, end)
    own = _Callbacks(strong(y0), () if resolve(args) is None else args, 0.0 if name == "LSODA" else np.float64(0))
    require(np.all(np.isfinite(own.initial)), ValueError, "All components of the initial state `y0` must be finite.")
    require(~(as_real(max_step) <= 0), ValueError, "`max_step` must be positive.")
    require(~np.any(as_real(atol) < 0), ValueError, "`atol` must be positive.")
    if own.is_complex and name in ("Radau", "LSODA"):
        raise ValueError("`y0` is complex, but the chosen solver does not support integration in a complex domain.")
    if "jac_sparsity" in options and "jac" not in options:
        _require_small(own.size)

    rates, listed = (
        own.rates(fun, is_vectorized=bool(vectorized)),
        cast("tuple[Any, ...]", resolve(hooks.stage(_listed, events))),
    )
    equation = Equation(rates, _by_forward_mode(rates), METHODS[name], tuple(own.event(e) for e, _, _ in listed))
    jac, triggers = options.pop("jac", None), _triggers(listed) if listed else ()
    if jac is not None and name != "LSODA":
        matrix, is_constant = own.jacobian(jac)
        equation = replace(equation, jacobian=matrix, is_jacobian_constant=is_constant)
    packed = own.function(jac) if jac is not None and name == "LSODA" else None
    problem, h = own.problem(equation, start, rtol, atol, as_real(max_step)), _first_step(first_step, end - start)
    if name == "LSODA":
        given = {"t_span": t_span, "y0": own.initial, "t_eval": times, "rtol": rtol, "atol": atol, "first_step": h}
        given |= {"max_step": max_step, **dict(zip(["directions", "limits"], triggers))}
        given |= {key: interop.export(value) for key, value in options.items()}
        found, number = lsoda.solve_ivp(problem, packed, bool(dense_output), _present(given))
        message, is_stiff = _message(lsoda.WORDING, number), found.counts[1] > 0
    else:
        fixed = problem.held()
        stepper = fixed.stepper(held([end])[0], h, own.is_complex)
        found = trajectory(stepper, fixed, None if times is None else held([times])[0], triggers, bool(dense_output))
        message, is_stiff = _message(_WORDING, found.status), None

    if name in ("RK23", "RK45") and isinstance(tight := strong(rtol).atom, Const) and tight.value.max() <= TIGHT:
        problem = problem.with_equation(method=stepping.DormandPrince8)
    problem = _unless(found.status == FAILED, problem)
    (t, y), *crossings = _with_derivatives(problem, found, end, times, is_stiff)
    solution = None
    if found.dense is not None:
        last = where(found.status == FINISHED, end, found.dense.breaks[-1])
        for k, (when, _) in enumerate(crossings):
            last = where(found.stopper == k, np.append(last, when)[-1], last)
        solution = dense_solution(problem, found.dense, last, own.is_complex)
    has_events = resolve(events) is not None
    return assemble(
        Result,
        t=convert(t, FLOAT if t_eval is None else strong(t_eval).dtype).copy(),
        y=as_given(y, own.is_complex).T,
        sol=solution,
        t_events=[when.copy() for when, _ in crossings] if has_events else None,
        y_events=[as_given(states, own.is_complex) for _, states in crossings] if has_events else None,
        **dict(zip(["nfev", "njev", "nlu"], map(_python_number, found.counts))),
        status=_python_number(found.status),
        message=message,
        success=_python_number(found.status != FAILED),
    )


def _message(wording: Wording, number: Staged) -> Message:
    return assemble(Message, wording=wording, status=number, numbers=())


def _present(options: Mapping[str, Any]) -> dict[str, Staged]:
    return {name: strong(value) for name, value in options.items() if value is not None}


@implements(scipy.integrate.odeint)
@takes_callbacks("func", "args", "Dfun")
def odeint(
    func: Any,
    y0: ArrayLike,
    t: ArrayLike,
    args: Any = (),
    Dfun: Any = None,
    col_deriv: bool = False,
    full_output: bool = False,
    *,
    tfirst: bool = False,
    **options: ArrayLike | None,
) -> Any:
    times, initial = as_real(t), np.atleast_1d(as_real(y0))
    if times.ndim != 1 or not isinstance(resolve(args), tuple):
        raise Unsupported("odeint is compiled for a vector of times and a tuple of arguments")
    own = _Callbacks(initial, args, 0.0)
    rates = own.rates(func, is_time_first=bool(tfirst))
    packed = None if resolve(Dfun) is None else own.function(Dfun, bool(tfirst))
    given = _present({"y0": own.initial, "t": times, "col_deriv": col_deriv, **options})
    longest = as_real(given.get("hmax", 0.0))
    equation = Equation(rates, _by_forward_mode(rates), stiff.Radau)
    rtol, atol = (given.get(name, 1.49012e-8) for name in ("rtol", "atol"))
    problem = own.problem(equation, times[0], rtol, atol, where(longest > 0, longest, np.inf))
    states, has_failed, number, report = lsoda.odeint(problem, packed, given)
    solution = Solution(_unless(has_failed, problem), times, states, ordinary(times), is_sorted=True)
    found = _attached(solution, np.any(report["nje"] > 0))[1].copy()
    if not full_output:
        return found
    fields = {name: x if x.ndim else _python_number(x) for name, x in report.items()}
    return found, {**fields, "message": _message(lsoda.WORDING, number)}
