import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq

import plaingrad as pg

pytestmark = pytest.mark.filterwarnings("error::plaingrad.ZeroDerivativeWarning")


def f(x, p):
    """Its root is the cube root of p."""
    return x * x * x - p


def with_if(p):
    low, high = 0.0, 4.0
    for _ in range(50):
        middle = (low + high) / 2
        if middle * middle * middle < p:
            low = middle
        else:
            high = middle
    return low


def with_signs(p):
    low, high = 0.0, p + 1
    for _ in range(100):
        middle = (low + high) / 2
        value = f(middle, p)
        if value == 0 or high - low < 1e-12:
            return middle
        if np.sign(value) == np.sign(f(low, p)):
            low = middle
        else:
            high = middle
    raise ValueError(f"no root for {p}")


def with_product(p):
    low, high = 0.0, 4.0
    at_low = f(low, p)
    while True:
        middle = (low + high) / 2
        value = f(middle, p)
        if abs(value) < 1e-10:
            return middle
        if value * at_low > 0:
            low, at_low = middle, value
        else:
            high = middle


def three_ways(p):
    low, high = 0.0, 4.0
    while high - low > 1e-11:
        middle = (low + high) / 2
        if f(middle, p) < 0:
            low = middle
        elif f(middle, p) > 0:
            high = middle
        else:
            break
    return (low + high) / 2


def in_an_array(p):
    ends = np.array([0.0, 4.0])
    for _ in range(50):
        ends[int(f(ends.mean(), p) > 0)] = ends.mean()
    return ends[0]


def geometric(p):
    low, high = 1e-9, 1e9
    while high / low > 1 + 1e-12:
        middle = np.sqrt(low * high)
        low, high = (middle, high) if np.linalg.norm(np.array([0.6, 0.8]) * middle**3) < p else (low, middle)
    return high


def halving(p):
    x, step = 0.0, 2.0
    while step > 1e-12:
        if f(x + step, p) < 0:
            x += step
        step /= 2
    return x


def by_sign(p):
    x = p
    for k in range(50):
        x -= 8 * 0.5**k * np.sign(f(x, p))
    return x


def by_digits(p):
    x, step = 0.0, 1.0
    for _ in range(12):
        while f(x + step, p) < 0:
            x += step
        step /= 10
    return x


def regula_falsi(p):
    a, b = 0.0, 3.0
    fa, fb, x = f(a, p), f(b, p), 0.0
    for _ in range(300):
        x = (a * fb - b * fa) / (fb - fa)
        value = f(x, p)
        if abs(value) < 1e-12:
            break
        if value * fa > 0:
            a, fa = x, value
        else:
            b, fb = x, value
    return x


def safeguarded(p, damping=1.0):
    low, high, x = 0.0, 4.0, 3.0
    for _ in range(70):
        value = f(x, p)
        if value < 0:
            low = x
        else:
            high = x
        x -= value / (3 * x * x * damping)
        if not low < x < high:
            x = (low + high) / 2
    return x


def never_newton(p):
    return safeguarded(p, 0.01)


def ridders(p):
    a, b, x = 0.0, 3.0, 0.0
    for _ in range(60):
        middle = (a + b) / 2
        fa, fb, fm = f(a, p), f(b, p), f(middle, p)
        x = middle + (middle - a) * np.sign(fa - fb) * fm / np.sqrt(fm * fm - fa * fb)
        value = f(x, p)
        if abs(value) < 1e-13:
            break
        if fm * value < 0:
            a, b = middle, x
        elif fa * value < 0:
            b = x
        else:
            a = x
    return x


def bowl(x, p):
    """Its minimum is at the cube root of p."""
    return x**4 / 4 - p * x


def golden_section(p):
    ratio, a, b = (5**0.5 - 1) / 2, 0.0, 4.0
    while b - a > 1e-7:
        c, d = b - ratio * (b - a), a + ratio * (b - a)
        if bowl(c, p) < bowl(d, p):
            b = d
        else:
            a = c
    return (a + b) / 2


def ternary(p):
    a, b = 0.0, 4.0
    for _ in range(100):
        c, d = a + (b - a) / 3, b - (b - a) / 3
        a, b = (a, d) if bowl(c, p) < bowl(d, p) else (c, b)
    return a


def with_where(p):
    low, high = np.zeros_like(p), p + 1
    for _ in range(50):
        middle = (low + high) / 2
        is_above = f(middle, p) > 0
        low, high = np.where(is_above, low, middle), np.where(is_above, middle, high)
    return (low + high) / 2


def with_masks(p):
    low, high = np.zeros_like(p), p + 1
    active = high > low
    while active.any():
        middle, is_above = (low + high) / 2, np.zeros(p.shape, bool)
        is_above[active] = f(middle[active], p[active]) > 0
        high[is_above] = middle[is_above]
        low[active & ~is_above] = middle[active & ~is_above]
        active = high - low > 1e-11
    return low


def with_arithmetic(p):
    x, step = np.zeros_like(p), 2.0
    for _ in range(45):
        x += step * (f(x + step, p) < 0)
        step *= 0.5
    return x


def one_by_one(p):
    return np.array([with_if(p[i]) for i in range(len(p))])


ROOTS = [with_if, with_signs, with_product, in_an_array, geometric, halving, by_sign, by_digits]
ROOTS += [regula_falsi, safeguarded, never_newton, ridders]
P = np.array([2.3, 1.0, 8.0, 0.4])  # Bisection lands on the roots 1 and 2 exactly.


def slope(p):
    return np.cbrt(p) / (3 * p)


@pytest.mark.parametrize("search", ROOTS)
def test_a_search_has_the_derivative_of_its_root(search):
    assert_allclose(list(map(pg.grad(search), P)), slope(P), rtol=1e-8)


@pytest.mark.parametrize("search", [golden_section, ternary])
def test_a_search_has_the_derivative_of_its_minimum(search):
    assert_allclose(list(map(pg.grad(search), P)), slope(P), rtol=1e-5)


def blended(p):
    low, high = np.zeros_like(p), p + 1
    for _ in range(50):
        middle = (low + high) / 2
        is_above = f(middle, p) > 0
        low, high = low * is_above + middle * ~is_above, middle * is_above + high * ~is_above
    return low


@pytest.mark.parametrize("search", [blended, with_where, with_masks, with_arithmetic, one_by_one, pg.vmap(with_if)])
def test_searches_side_by_side_have_a_diagonal_jacobian(search):
    jacobian = pg.jacrev(search)
    for p in (P, P[1:]):
        assert_allclose(jacobian(p), np.diag(slope(p)), rtol=1e-8)


@pytest.mark.parametrize("search", [with_if, halving])
def test_transforms_compose(search):
    p = P[0]
    assert_allclose(pg.vmap(pg.grad(search))(P), slope(P))
    assert_allclose(pg.grad(pg.grad(search))(p), -2 * slope(p) / (3 * p))
    series = pg.jet(search, (p,), (np.array([1.0, 0.0, 0.0]),))[1]
    assert_allclose(series, slope(p) * np.cumprod([1, -2 / (3 * p), -5 / (3 * p)]))


def bisect(residual, low, high, steps=50):
    for _ in range(steps):
        middle = (low + high) / 2
        low, high = (low, middle) if residual(middle) > 0 else (middle, high)
    return (low + high) / 2


def in_place(p):
    low, high = np.zeros(2), np.full(2, 4.0)
    for i in range(2):
        while high[i] - low[i] > 1e-10:
            middle = (low[i] + high[i]) / 2
            if f(middle, p + i) < 0:
                low[i] = middle
            else:
                high[i] = middle
    return low.sum()


def from_a_guess(p):
    x, step = p / 4, 1.0
    for _ in range(50):
        if f(x + step, 2) < 0:
            x += step
        step /= 2
    return x


DATA = np.array([0.1, 0.5, 0.77, 1.3, 1.9])
USES = {
    "three ways": three_ways,
    "nested": lambda p: bisect(lambda x: with_if(x * p) - 1 - 0.1 * p, 0.01, 5.0),
    "chained": lambda p: with_if(halving(p) + 1),
    "at a jump": lambda p: bisect(lambda x: x + 1 if x * x > p else x - 9, 0.0, 8.0),
    "median": lambda p: bisect(lambda x: np.mean(DATA * p <= x) - 0.5, 0.0, 8.0),
    "no root": lambda p: bisect(lambda x: x - 100 * p, 0.0, p),
    "few steps": lambda p: bisect(lambda x: f(x, p), 0.0, p, 4),
    "only the bracket moves": lambda p: bisect(lambda x: f(x, 2), 0.0, p),
    "only the guess moves": from_a_guess,
    "in place": in_place,
    "in a solver": lambda p: brentq(lambda x: with_if(x * p) + x - 2, 0.01, 5.0),
}


@pytest.mark.parametrize("function", USES.values(), ids=USES)
def test_agrees_with_differences(function):
    assert_allclose(pg.grad(function)(2.3), (function(2.301) - function(2.299)) / 0.002, atol=1e-6)


def coupled(p):
    x, step = np.zeros(2), 1.0
    for _ in range(200):
        x = x - step * np.sign(np.array([x[0] + 0.3 * x[1] - p, x[1] - 0.2 * x[0] - 0.5 * p]))
        step *= 0.85
    return x[0]


def halving_to_a_jump(p):
    x, step = 0.0, 4.0
    for _ in range(50):
        if np.searchsorted(DATA * p, x + step) < 3:
            x += step
        step /= 2
    return x


def long_division(p):
    quotient, step = 0.0, 4.0
    for _ in range(50):
        if p >= 3 * step:
            p, quotient = p - 3 * step, quotient + step
        step /= 2
    return quotient


def to_a_jump(p):
    return bisect(lambda x: np.floor(x * p) - 2.5, 0.0, 4.0)


@pytest.mark.parametrize("search", [coupled, halving_to_a_jump, long_division, to_a_jump, pg.grad(to_a_jump)])
def test_nan_where_the_theorem_does_not_apply(search):
    assert np.isnan(pg.grad(search)(2.3))


def newton(p):
    x = 1.0
    for _ in range(50):
        step = f(x, p) / (3 * x * x)
        if abs(step) < 1e-14:
            break
        x -= step
    return x


def step_control(p):
    t, h, y = 0.0, 1.0, 1.0
    while t < 3:
        slope = t - p * y
        if abs(h * (t + h - p * (y + h * slope) - slope)) > 1e-3:
            h /= 2
        else:
            t, y, h = t + h, y + h * slope, min(1.0, 2 * h)
    return y


def clamped(p):
    x = 1.0
    for k in range(100):
        x += np.sin(k * p)
        x = 0.0 if x < 0 else p if x > p else x
    return x


def thermostat(p):
    x = 0.0
    for _ in range(100):
        x += 0.01 * ((6.0 if x < p else 0.0) - x)
    return x * p


def index_search(p):
    low, high = 0, len(DATA) - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if DATA[middle] < p else (low, middle)
    return p - DATA[low]


def scan(p):
    best, place = -9.0, 0.0
    for k in range(100):
        if np.sin(k * p) > best:
            best, place = np.sin(k * p), k * p
    return best + place


@pytest.mark.parametrize("loop", [newton, step_control, clamped, thermostat, index_search, scan])
def test_other_loops_are_left_alone(loop):
    assert "stop_gradient" in str(pg.graph(pg.grad(with_if), 2.3))
    assert "stop_gradient" not in str(pg.graph(pg.grad(loop), 2.3))


def by_copysign(p):
    x, step = 2.0, 1.0
    while step > 1e-12:
        x += step * np.copysign(1.0, -f(x, p))
        step /= 2
    return x


def descend(residual, low, high):
    middle = (low + high) / 2
    if high - low < 1e-12:
        return middle
    if residual(middle) < 0:
        return descend(residual, middle, high)
    return descend(residual, low, middle)


def recursive(p):
    return descend(lambda x: f(x, p), 0.0, 4.0)


def counted(p, low=0.0, high=4.0):
    middle = (low + high) / 2
    if abs(f(middle, p)) < 1e-11:
        return middle, 0
    root, steps = counted(p, middle, high) if f(middle, p) < 0 else counted(p, low, middle)
    return root, steps + 1


def recursive_with_where(p, low, high, steps):
    middle = (low + high) / 2
    if steps == 0:
        return middle
    is_above = f(middle, p) > 0
    return recursive_with_where(p, np.where(is_above, low, middle), np.where(is_above, middle, high), steps - 1)


@pytest.mark.parametrize("search", [by_copysign, recursive, lambda p: counted(p)[0]])
def test_other_ways_to_write_a_search(search):
    assert_allclose(list(map(pg.grad(search), P)), slope(P), rtol=1e-8)


def test_transforms_compose_on_a_recursive_search():
    assert_allclose(pg.vmap(pg.grad(recursive))(P), slope(P))
    assert_allclose(pg.jacfwd(pg.vmap(recursive))(P), np.diag(slope(P)))
    assert_allclose(pg.grad(pg.grad(recursive))(2.3), -2 * slope(2.3) / 6.9)


def test_recursive_searches_side_by_side_are_right_or_nan():
    gradient = pg.grad(lambda p: recursive_with_where(p, np.zeros_like(p), p + 1, 50).sum())
    for p in (P, P[1:]):
        found = gradient(p)
        assert np.all(np.isnan(found) | np.isclose(found, slope(p)))


def summed_steps(p, x=0.0, step=2.0):
    if step < 1e-12:
        return 0.0
    taken = step if f(x + step, p) < 0 else 0.0
    return taken + summed_steps(p, x + taken, step / 2)


def test_nan_where_a_recursive_search_computes_on_its_way_back():
    assert np.isnan(pg.grad(summed_steps)(2.3))


def test_a_recursive_search_with_no_end_raises():
    with pytest.raises(RecursionError):
        pg.grad(lambda p: counted(p)[0])(100.0)


def recursive_newton(p, x=1.0):
    step = f(x, p) / (3 * x * x)
    return x if abs(step) < 1e-14 else recursive_newton(p, x - step)


def quadrature(p, a=0.0, b=1.0):
    middle = (a + b) / 2
    if abs(np.sin(p * a) + np.sin(p * b) - 2 * np.sin(p * middle)) < 1e-4:
        return (b - a) * np.sin(p * middle)
    return quadrature(p, a, middle) + quadrature(p, middle, b)


@pytest.mark.parametrize("function", [recursive_newton, quadrature])
def test_other_recursions_are_left_alone(function):
    assert "while" not in str(pg.graph(pg.grad(function), 2.3))


def interpolated(x, low=0.0, high=1.0):
    middle = (low + high) / 2
    if high - low < 1e-3:
        return low * low + (x - low) * (low + high)
    return interpolated(x, low, middle) if x < middle else interpolated(x, middle, high)


def test_a_walk_down_a_tree_is_no_search():
    assert_allclose(pg.grad(interpolated)(0.3), 0.6, rtol=1e-2)


CELLS = 2**17
TABLE = np.sin(3 * np.linspace(0, 1, CELLS + 1))


def by_indices(x):
    low, high = 0, CELLS
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if middle / CELLS <= x else (low, middle)
    return TABLE[low] + (x * CELLS - low) * (TABLE[high] - TABLE[low])


def by_bits(x):
    low, high, i = 0.0, 1.0, 0
    for _ in range(17):
        middle = (low + high) / 2
        low, high, i = (middle, high, 2 * i + 1) if middle**2 <= x**2 else (low, middle, 2 * i)
    return TABLE[i] + (x - low) * CELLS * (TABLE[i + 1] - TABLE[i])


def by_place(x):
    low, high = 0.0, 1.0
    while high - low > 1.5 / CELLS:
        middle = (low + high) / 2
        low, high = (middle, high) if x - middle >= 0 else (low, middle)
    return (TABLE[int(low * CELLS)] * (high - x) + TABLE[int(high * CELLS)] * (x - low)) * CELLS


def by_levels(x, low=0.0, high=1.0, i=0):
    if high - low < 1.5 / CELLS:
        return TABLE[i] + (x - low) * CELLS * (TABLE[i + 1] - TABLE[i])
    middle = (low + high) / 2
    return by_levels(x, middle, high, 2 * i + 1) if middle <= x else by_levels(x, low, middle, 2 * i)


@pytest.mark.parametrize("lookup", [by_indices, by_bits, by_place, by_levels])
def test_a_walk_to_the_cell_of_a_table_is_no_search(lookup):
    assert_allclose(pg.jit(pg.grad(lookup), backend="vm")(0.3123), 3 * np.cos(0.9369), rtol=1e-4)


def test_a_root_moves_through_a_table():
    gradient = pg.jit(pg.grad(lambda p: by_indices(with_if(p))), backend="vm")
    assert_allclose(gradient(0.4), 3 * np.cos(3 * np.cbrt(0.4)) * slope(0.4), rtol=1e-4)


def refined(pick, passes):
    low, high = 0.0, 4.0
    for _ in range(passes):
        grid = np.linspace(low, high, 101)
        low, high = grid[pick(grid) - 1], grid[pick(grid) + 1]
    return low


GRIDS = {
    "least error": lambda p: refined(lambda x: np.argmin(abs(f(x, p))), 5),
    "minimum": lambda p: refined(lambda x: np.argmin(bowl(x, p)), 4),
    "sorted": lambda p: refined(lambda x: np.searchsorted(x**3, p), 9),
}


@pytest.mark.parametrize("search", GRIDS.values(), ids=GRIDS)
def test_a_grid_that_is_refined_has_the_derivative_of_its_root(search):
    assert_allclose(pg.jit(pg.grad(search), backend="vm")(2.3), slope(2.3), rtol=1e-4)


def six_ways(p, x=0.0, step=1.0):
    if step < 1e-11:
        return x
    if f(x + step, p) > 0:
        return six_ways(p, x, step / 6)
    if f(x + 2 * step, p) > 0:
        return six_ways(p, x + step, step / 6)
    if f(x + 3 * step, p) > 0:
        return six_ways(p, x + 2 * step, step / 6)
    if f(x + 4 * step, p) > 0:
        return six_ways(p, x + 3 * step, step / 6)
    if f(x + 5 * step, p) > 0:
        return six_ways(p, x + 4 * step, step / 6)
    return six_ways(p, x + 5 * step, step / 6)


def test_a_search_that_calls_itself_from_many_places():
    assert_allclose(pg.jit(pg.grad(six_ways), backend="vm")(2.3), slope(2.3))


def next_digit(p, x=0.0, step=1.0):
    for k in range(10 if step > 1e-8 else 0):
        if f(x + (k + 1) * step, p) > 0:
            return next_digit(p, x + k * step, step / 10)
    return x


def unfinished(p, low, high):
    if not len(low):
        return 0.0
    middle = (low + high) / 2
    low, high = np.where(f(middle, p) > 0, low, middle), np.where(f(middle, p) > 0, middle, high)
    rest = np.flatnonzero(high - low > 1e-10)
    return low[high - low <= 1e-10].sum() + unfinished(p, low[rest], high[rest])


@pytest.mark.parametrize("search", [next_digit, lambda p: unfinished(p, np.zeros(2), np.array([2.0, 30.0]))])
def test_nan_where_a_search_calls_itself_in_a_loop_or_on_shrinking_arrays(search):
    assert np.isnan(pg.jit(pg.grad(search), backend="vm")(2.3))


def potential(p, centre=0.5, size=1.0):
    total = 0.0
    for side in range(-1, 2, 2):
        child = centre + side * size / 4
        total += potential(p, child, size / 2) if size > 1e-3 and abs(p - child) < size else size * np.sin(p - child)
    return total


def test_a_tree_code_that_calls_itself_in_a_loop_is_no_search():
    expected = (potential(0.3 + 1e-7) - potential(0.3 - 1e-7)) / 2e-7
    assert_allclose(pg.jit(pg.grad(potential), backend="vm")(0.3), expected, rtol=1e-6)


SAMPLES = np.random.default_rng(0).normal(size=(100, 2))


def population(p, choose):
    centre, spread = np.zeros(2), 1.0
    for _ in range(20):
        x, y = (points := centre + spread * SAMPLES).T
        centre, spread = choose(points, (x - p) ** 2 + (y - p * x) ** 2), spread / 2
    return centre[1] + p


@pytest.mark.parametrize("choose", [lambda x, v: x[np.argmin(v)], lambda x, v: x[np.argsort(v)[:5]].mean(0)])
def test_nan_where_the_best_of_many_points_close_in_on_coupled_unknowns(choose):
    assert np.isnan(pg.jit(pg.grad(population), backend="vm")(0.7, choose))
