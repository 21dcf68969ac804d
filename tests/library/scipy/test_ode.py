"""`solve_ivp` and `odeint` give SciPy's results, and the derivatives of the exact solution."""

import math

import numpy as np
import pytest
import scipy.integrate
import scipy.interpolate
import scipy.optimize
import scipy.sparse
import scipy.stats
from numpy.testing import assert_allclose
from scipy.integrate import odeint, solve_ivp
from support.gradients import ruled
from support.oracle import native

import plaingrad as pg
from plaingrad.library.scipy.ode import adjoint

METHODS = ["RK23", "RK45", "DOP853", "Radau", "BDF", "LSODA"]
FINE = {"rtol": 1e-9, "atol": 1e-11}


def assert_same(ours, theirs, tolerance=1e-6):
    assert type(ours) is type(theirs) and list(ours) == list(theirs)
    for name in ("status", "success", "message", "nfev", "njev", "nlu"):
        assert ours[name] == theirs[name], name
    arrays = [[r.t, r.y, *(r.t_events or ()), *(r.y_events or ())] for r in (ours, theirs)]
    for found, expected in zip(*arrays, strict=True):
        assert_allclose(found, expected, tolerance, tolerance, strict=True)


def oscillator(t, y, mu):
    return [y[1], mu * (1 - y[0] ** 2) * y[1] - y[0]]


def oscillator_jacobian(t, y, mu):
    return [[0, 1], [-2 * mu * y[0] * y[1] - 1, mu * (1 - y[0] ** 2)]]


def crossing(t, y, mu):
    return y[0]


crossing.terminal = 2


@pytest.mark.parametrize("method", METHODS)
def test_the_steps_events_and_dense_output_are_scipys(method):
    options = {"jac": oscillator_jacobian} if method in METHODS[3:] else {}

    def solve(mu, end, max_step):
        events = [crossing, lambda t, y, mu: y[1] + 0.1, lambda t, y, mu: 1.0]
        return solve_ivp(
            oscillator, (0, end), [2, 0], method, None, True, events, args=(mu,), max_step=max_step, **options
        )

    for arguments in (1.0, 20.0, np.inf), (30.0, 10.0, np.inf), (0.5, -1.0, 0.125):
        ours, theirs = native(solve)(*arguments), solve(*arguments)
        assert_same(ours, theirs)
        times = np.linspace(0, theirs.t[-1], 9)
        assert type(ours.sol) is scipy.integrate.OdeSolution
        assert_allclose(ours.sol(times), theirs.sol(times), atol=1e-6)


@pytest.mark.parametrize("method", ["RK45", "BDF"])
def test_complex_states_with_options(method):
    matrix = np.array([[-1 + 1j, 1], [0.5j, -2]])
    options = {"jac": matrix} if method == "BDF" else {}

    def solve(y0, t_eval):
        rates = lambda t, y: matrix @ y[:, :1]
        return solve_ivp(
            rates, [0, 2], y0, method, t_eval, vectorized=True, first_step=0.01, atol=[1e-5, 1e-7], **options
        )

    arguments = np.array([1, 2j]), np.array([0, 0.3, 2])
    assert_same(native(solve)(*arguments), solve(*arguments))


def test_an_interval_of_no_length_and_a_scalar_rate():
    solve = lambda end: solve_ivp(lambda t, y: -0.5 * y[0], (1, end), [2.0])
    for end in 1.0, 3.0:
        assert_allclose(native(solve)(end).y, solve(end).y, strict=True)


def test_a_failure_is_reported_and_has_no_derivative():
    solve = lambda k: solve_ivp(lambda t, y: k * y**2, (0, 2), [1.0], t_eval=[0.5, 2])
    assert_same(native(solve)(1.0), solve(1.0))
    slope = native(pg.grad(lambda k: solve(k).y[0, 0]))
    assert np.isnan(slope(1.0)) and np.isclose(slope(0.2), 0.5 / 0.9**2, rtol=1e-2)


def test_bad_arguments_raise_scipys_errors():
    solve = native(lambda times, y0, h: solve_ivp(lambda t, y: -y, (0, 1), y0, t_eval=times, first_step=h).y)
    good, one = np.array([0.0, 1.0]), np.ones(1)
    cases = {"within": (2 * good, one, 0.1), "sorted": (good[::-1], one, 0.1), "finite": (good, np.nan * one, 0.1)}
    for message, arguments in (cases | {"exceeds": (good, one, 2.0)}).items():
        with pytest.raises(ValueError, match=message):
            solve(*arguments)


def test_scipy_runs_a_callback_with_effects_and_warns_of_an_unused_option():
    def counted(k):
        calls = []
        found = solve_ivp(lambda t, y: calls.append(t) or -k * y, (0, 1), [1.0])
        return len(calls), found.nfev

    assert pg.jit(counted, fallback="allow")(1.0) == counted(1.0)
    with pytest.warns(UserWarning, match="no effect"):
        pg.jit(lambda k: solve_ivp(lambda t, y: -k * y, (0, 1), [1.0], min_step=0.1).y, fallback="allow")(1.0)


def test_odeint_reports_as_scipy_does():
    def solve(mu, steps):
        options = {"Dfun": oscillator_jacobian, "tfirst": True, "full_output": True, "mxstep": steps, "hmax": 5.0}
        return odeint(oscillator, [2, 0], [0, 1, 1, 30], (mu,), **options)

    (ours, report), (theirs, expected) = native(solve)(30.0, 5000), solve(30.0, 5000)
    assert_allclose(ours, theirs, rtol=1e-9, strict=True)
    assert list(report) == list(expected) and report.pop("message") == expected.pop("message")
    for name in report:
        assert_allclose(report[name], expected[name], rtol=1e-6, strict=True)
    with pytest.warns(scipy.integrate.ODEintWarning, match="Excess work"):
        assert np.isnan(native(pg.grad(lambda mu: solve(mu, 5)[0][1, 0]))(30.0))


@pytest.mark.parametrize("backend", ["cpu", "vm"])
def test_the_derivative_has_its_own_error_control(backend):
    """The state stays at rest, in a few long steps, while its derivative oscillates."""
    end = lambda p: solve_ivp(lambda t, y: p * np.cos(20 * t) - y, (0, 1), [0.0], rtol=1e-6, atol=1e-9).y[0, -1]
    expected = (np.cos(20) + 20 * np.sin(20) - np.exp(-1)) / 401
    assert_allclose(pg.jit(pg.grad(end), fallback="error", backend=backend)(0.0), expected, rtol=1e-5)


def test_a_switch_that_the_inputs_move_has_no_derivative_unless_it_is_continuous():
    def end(p):
        rates = lambda t, y: (p[0] if t < 1 else 0.0) - (y - 0.9 if y[0] > 0.9 else 0 * y) - (t < p[1])
        return solve_ivp(rates, (0, 2), [0.0], rtol=1e-6, atol=1e-9).y[0, -1]

    gradient = native(pg.grad(end))
    # With p[0] = 1 the state passes 0.9 at t = 0.9, and its excess then decays.
    expected = (0.9 * np.exp(-0.1) + 1 - np.exp(-0.1)) * np.exp(-1)
    assert_allclose(gradient(np.array([1.0, -1.0])), [expected, 0], rtol=1e-3)
    assert np.isnan(gradient(np.array([1.0, 0.5]))).all()


SCHEDULE = scipy.interpolate.interp1d([-5, 0, 5], [0, 1, 2], kind="previous")
JUMPS = {
    "argmax": lambda s: np.argmax(np.array([s, 0.0])),
    "argsort": lambda s: np.argsort(np.array([s, 0.0]))[0],
    "search": lambda s: np.searchsorted(np.array([0.0, 9.0]), s),
    "table": lambda s: SCHEDULE(s),
    "support": lambda s: scipy.stats.uniform.pdf(s),
    "angle": lambda s: np.arctan2(s, -1.0),
    "ratio": lambda s: s / abs(s),
    "root of a square": lambda s: s / np.sqrt(s * s),
    "root of a power": lambda s: s * (s**2) ** -0.5,
    "direction": lambda s: s / np.linalg.norm(s * np.array([0.6, 0.8])),
    "multiple": lambda s: s / (2 * abs(s)),
    "custom rule": lambda s: s + 1e-2 * ruled(s),
    "truth": lambda s: 1.0 if max(s, 0.0) else 3.0,
}


@pytest.mark.parametrize("jump", JUMPS.values(), ids=JUMPS)
def test_a_jump_is_seen_however_it_is_written(jump):
    end = lambda p: solve_ivp(lambda t, y: [jump(t - p)], (0, 1), [0.0]).y[0, -1]
    gradient = pg.jit(pg.grad(end), fallback="error", backend="vm")
    assert np.isnan(gradient(0.7)) and np.isfinite(gradient(2.0))


def test_friction_that_reverses_along_a_line_has_no_derivative():
    def end(stiffness, velocity):
        rates = lambda t, y: np.concatenate([y[2:], -stiffness * y[:2] - 0.1 * y[2:] / np.linalg.norm(y[2:])])
        return solve_ivp(rates, (0, 2), [0.6, 0.8, 0.3, velocity], rtol=1e-7, atol=1e-9).y[0, -1]

    gradient = pg.jit(pg.grad(end), backend="vm")
    assert np.isnan(gradient(2.0, 0.4))
    assert_allclose(gradient(2.0, -0.4), (end(2.001, -0.4) - end(1.999, -0.4)) / 0.002, rtol=1e-4)


def test_a_jump_at_a_fixed_time_inside_a_rule_is_no_obstacle():
    end = lambda p: solve_ivp(lambda t, y: p * y * ruled(t - 0.5 + 0 * y[0]), (0, 1), [1.0], **FINE).y[0, -1]
    assert_allclose(pg.jit(pg.grad(end), backend="vm")(2.0), np.e / 2, rtol=1e-6)


def test_a_try_catches_what_a_callback_of_odeint_raises():
    def area(p):
        try:
            return odeint(lambda y, t: math.sqrt(p - t), 0.0, [0, 1])[-1, 0]
        except ValueError:
            return 3 * p

    gradient = pg.jit(pg.grad(area), fallback="allow")
    assert_allclose([gradient(2.0), gradient(0.5)], [math.sqrt(2) - 1, 3], rtol=1e-6)
    assert pg.jit(area, fallback="allow")(0.5) == 1.5


def test_a_result_can_be_rescaled_in_place():
    def end(k):
        found = solve_ivp(lambda t, y: -k * y, (0, 1), [1.0], rtol=1e-6)
        found.y *= 2
        return found.y[0, -1]

    assert_allclose(pg.jit(pg.grad(end), fallback="error", backend="vm")(1.0), -2 / np.e, rtol=1e-4)


def test_an_event_that_jumps_across_zero_has_no_derivative():
    side = lambda t, y: 1.0 if y[0] > 0.5 else -1.0
    when = lambda k: solve_ivp(lambda t, y: -k * y, (0, 2), [1.0], events=side).t_events[0][0]
    value, slope = native(pg.value_and_grad(when))(1.0)
    assert np.isclose(value, when(1.0)) and np.isnan(slope)


def test_an_event_at_a_jump_of_the_equation_gives_the_derivative_from_before_or_none():
    def landing_speed(g):
        ground = lambda t, y: y[0]
        ground.terminal = True
        return solve_ivp(lambda t, y: [y[1], -g if y[0] > 0 else 0], (0, 9), [1, 0], events=ground, rtol=1e-6).y[1, -1]

    for g in 1.0, 2.0, 5.0:
        slope = native(pg.grad(landing_speed))(g)
        assert np.isnan(slope) or np.isclose(slope, -1 / np.sqrt(2 * g))


def test_a_sparse_jacobian_and_a_result_from_outside():
    line = scipy.sparse.diags_array([1.0, -2.0, 1.0], offsets=[-1, 0, 1], shape=(5, 5)).tocsr()
    earlier = solve_ivp(lambda t, y: line @ y, (0, 1), np.ones(5))

    def go_on(k):
        return solve_ivp(lambda t, y: k * (line @ y), (1, 2), earlier.y[:, -1], "BDF", jac=lambda t, y: k * line)

    assert_same(native(go_on)(2.0), go_on(2.0))


def test_dense_output_has_derivatives_inside_its_interval():
    def states(k, times):
        return solve_ivp(lambda t, y: -k * y, (0, 2), [1.0], dense_output=True).sol(times)[0]

    times = np.array([1.5, 0.0, 2.0, 0.5, 3.0])
    expected = np.where(times <= 2, -times * np.exp(-times), np.nan)
    assert_allclose(native(pg.jacfwd(states))(1.0, times), expected, atol=1e-3)


def test_vmap_stacks_solutions_and_their_gradients():
    times, rates = np.linspace(0, 1, 3), np.array([1.0, 2.0])
    path = lambda k: solve_ivp(lambda t, y: -k * y, (0, 1), [1.0], t_eval=times, **FINE).y[0]
    assert_allclose(native(pg.vmap(path))(rates), np.exp(-np.outer(rates, times)), rtol=1e-7)
    total = native(pg.grad(lambda rates: np.sum(pg.vmap(path)(rates))))
    assert_allclose(total(rates), -np.exp(-np.outer(rates, times)) @ times, rtol=1e-7)


def halving_time(k):
    level = lambda t, y: y[0] - k / 2
    level.terminal = True
    return solve_ivp(lambda t, y: -k * y, (0, np.inf), [1.0], events=level, **FINE).t[-1]


def between_moving_times(k):
    return solve_ivp(lambda t, y: -k * t * y, (k, 3 * k), [k], **FINE).y[0, -1]


@pytest.mark.parametrize(
    "f, exact", [(halving_time, lambda k: -np.log(k / 2) / k), (between_moving_times, lambda k: k * np.exp(-4 * k**3))]
)
def test_taylor_mode(f, exact):
    line = np.eye(5)[0]
    found = native(lambda k: pg.jet(f, (k,), (line,))[1])(0.5)
    assert_allclose(found, pg.jet(exact, (0.5,), (line,))[1], rtol=1e-6)


def test_reverse_over_reverse_through_an_event():
    expected = pg.grad(pg.grad(lambda k: -np.log(k / 2) / k))(0.5)
    assert_allclose(native(pg.grad(pg.grad(halving_time)))(0.5), expected, rtol=1e-6)


TIMES = np.array([0.0, 0.5, 2.0])


def weighted_decay(p):
    rates = lambda t, y: -np.mean(np.cos(p[2:] * t)) * y
    return np.sum(solve_ivp(rates, (0, p[1]), [p[0], 1], t_eval=TIMES * p[1] / 2, rtol=2e-7, atol=1e-10).y ** 2)


def exact_weighted_decay(p):
    return (p[0] ** 2 + 1) * np.sum(np.exp(-2 * np.mean(np.sin(np.outer(TIMES * p[1] / 2, p[2:])) / p[2:], axis=1)))


def test_the_adjoint_goes_back_through_checkpoints(monkeypatch):
    monkeypatch.setattr(adjoint, "STRETCH", 0)
    gradient = native(pg.grad(weighted_decay))
    for p in np.linspace(2, 40, 10_000), np.linspace(1, 9, 30):
        expected = pg.grad(exact_weighted_decay)(p)
        assert_allclose(gradient(p), expected, rtol=1e-5, atol=1e-4 * np.abs(expected[2:]).max())


def test_a_tangent_equation_in_a_custom_rule_is_transposed():
    miss = lambda y0, p: solve_ivp(lambda t, y: -np.mean(p * p) * y, (0, 1), [y0], rtol=1e-6).y[0, -1] - 1
    p = np.linspace(0.5, 1, 30)
    found = native(pg.grad(lambda p: scipy.optimize.brentq(miss, 0, 9, args=(p,))))(p)
    assert_allclose(found, np.exp(np.mean(p * p)) * p / 15, rtol=1e-5)


def test_second_derivatives_of_the_adjoint():
    p, v = np.linspace(1, 3, 25), np.cos(np.arange(25.0))
    expected = pg.hvp(exact_weighted_decay)(p, v)
    assert_allclose(native(pg.hvp(weighted_decay))(p, v), expected, atol=1e-5)
    assert_allclose(native(pg.grad(lambda p: pg.grad(weighted_decay)(p) @ v))(p), expected, atol=1e-5)


def test_an_event_function_keeps_its_attributes_when_it_leaves():
    def make(level):
        event = lambda t, y: y[0] - level
        event.terminal = level > 0
        return event, event.terminal, hasattr(event, "direction")

    event, *others = pg.jit(make, fallback="allow")(1.0)
    assert vars(event) == {"terminal": True} and others == [True, False]


def test_a_change_to_an_event_function_is_seen(monkeypatch):
    count = native(lambda mu: len(solve_ivp(oscillator, (0, 20), [2, 0], events=crossing, args=(mu,)).t_events[0]))
    assert count(1.0) == 2
    monkeypatch.setattr(crossing, "terminal", False)
    assert count(1.0) == 6
