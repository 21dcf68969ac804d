"""Each rewrite as printed IR, with the values that the rewritten graph gives."""

import textwrap

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plaingrad as pg
from plaingrad.ir import format_graph

VECTOR = pg.ArrayType((None,), float)
X = np.linspace(1.0, 2.0, 40)


def printed(f, *args):
    return format_graph(pg.graph(f, *args).region)


def names(f, *args):
    return [node.primitive.name for node in pg.graph(f, *args).region.walk()]


def assert_prints(f, args, expected):
    assert printed(f, *args).strip() == textwrap.dedent(expected).strip()


def assert_same_values(f, *args):
    assert_allclose(pg.jit(f, backend="vm", fallback="error")(*args), f(*args), rtol=1e-14)


def test_invariant_work_leaves_the_loop_and_unused_values_are_not_carried():
    def f(x, rate):
        total = unused = 0.0
        for i in range(len(x)):
            total += x[i] * np.exp(rate)
            unused += np.sin(x[i])
        return total

    assert_prints(
        f,
        (X, 0.5),
        """
        graph(%0: float64[40], %1: float64):
          %2: float64 = exp(%1)
          %3: float64 = for(40, 0.)
            body(%4: int64, %5: float64):
              %6: float64 = read[steps=(0,)](%0, %4)
              %7: float64 = multiply(%6, %2)
              %8: float64 = add(%5, %7)
              yield %8
          yield %3
        """,
    )


def stencil(x):
    out = np.zeros(len(x))
    for i in range(1, len(x) - 1):
        out[i] = x[i - 1] + x[i + 1]
    return out


def backwards_with_a_break(x):
    total = 0.0
    for i in range(len(x) - 1, -1, -1):
        if x[i] < 1.5:
            break
        total += np.sum(x[i + 1 :]) + x[-1 - i]
    return total


def periodic(x):
    i, total = 0, 0.0
    while i < len(x):
        total += x[i] * x[(i + 1) % len(x)]
        i += 1
    return total


def strided(x):
    total = 0.0
    for i in range(1, len(x), 3):
        total += x[i] - x[i - 1]
    return total


def guarded(x):
    total = 0.0
    for i in range(len(x)):
        if i != 0 and i + 1 < len(x):
            total += x[i - 1] * x[i + 1]
    return total


def triangle(x):
    total, count = 0.0, 0
    for i in range(len(x)):
        for j in range(i):
            if x[j] > 1.2:
                count += 1
            total += x[i - j] * np.sum(x[j:i])
    return total + count


@pytest.mark.parametrize("f", [stencil, backwards_with_a_break, periodic, strided, guarded, triangle])
def test_checks_that_must_pass_are_proved_away_at_any_size(f):
    assert not [name for name in names(f, VECTOR) if name.startswith(("check", "exact"))]
    assert_same_values(f, X)


@pytest.mark.parametrize("offset", [1, 41, -41])
def test_a_check_that_may_fail_stays(offset):
    def f(x):
        total = 0.0
        for i in range(len(x)):
            total += x[i + offset]
        return total

    with pytest.raises(IndexError):
        pg.jit(f, backend="vm")(X)


def test_a_read_does_not_leave_a_loop_that_may_not_run():
    def f(x, k, n):
        total = 0.0
        for _ in range(n):
            total += x[k]
        return total

    assert pg.jit(f, backend="vm")(X, 1000, 0) == 0.0
    assert names(f, X, 1000, 0).index("for") < names(f, X, 1000, 0).index("read")


def test_an_update_in_place_is_an_accumulation():
    def f(x, i, v):
        x[i] -= v

    assert names(f, X, 1, 2.0) == ["check_index", "negative", "accumulate"]


def test_a_cheap_branch_is_a_choice_and_a_dear_one_stays():
    def cheap(x):
        if x > 1:
            x = x * 2
        return x

    def dear(x):
        if x > 1:
            x = np.log(x)
        return x

    assert names(cheap, 1.0) == ["greater", "multiply", "where"]
    assert names(dear, np.float64(1)) == ["greater", "if", "log"]


def test_work_is_done_before_it_is_repeated():
    assert_prints(
        lambda a: np.exp(np.full((30, 20), a)).T.copy() * 1.0,
        (2.0,),
        """
        graph(%0: float64):
          %1: float64 = exp(%0)
          %2: float64[20, 30] = broadcast(%1, 20, 30)
          yield %2
        """,
    )


def test_elements_of_a_small_array_are_never_stored():
    def f(a, b):
        pair = np.array([a, b])
        for k in range(2):
            pair[k] = pair[k] * 3
        return pair[0] / pair[1]

    assert names(f, 1.0, 2.0) == ["multiply", "multiply", "divide"]


def test_a_copied_row_is_not_read_from_its_array_after_a_write():
    def f(a, i):
        row = a[i].copy()
        a[0, 0] = 0.0
        return row[i]

    nodes = pg.graph(f, np.ones((40, 40)), 3).region.nodes
    assert nodes[-1].primitive.name == "read"
    assert nodes[-1].inputs[0].type.shape == (40,)


SPECIAL = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, 5e-324, -3.0, 1e300])


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x + 0.0,
        lambda x: x - 0.0,
        lambda x: x * 0.0,
        lambda x: 0.0 - x,
        lambda x: x / 4.0 * -1.0,
        lambda x: (-x) * 3.0 + (-x),
        lambda x: x.astype(np.float32).astype(np.float64),
        lambda x: x.astype(bool).astype(np.int8).astype(float),
    ],
)
def test_identities_keep_nan_and_the_sign_of_zero(f):
    with np.errstate(all="ignore"):
        expected = f(SPECIAL)
    found = pg.jit(f, backend="vm")(SPECIAL)
    assert_array_equal(found, expected)
    assert_array_equal(np.signbit(found)[found == 0], np.signbit(expected)[expected == 0])


def test_unused_results_and_parameters_of_recursion_are_dropped():
    def walk(x, waste, depth):
        if depth == 0:
            return x, waste
        return walk(np.sin(x), np.cos(waste), depth - 1)

    def f(x, depth):
        return walk(x, x + 1, depth)[0]

    assert "sin" in printed(f, 1.0, 3)
    assert "cos" not in printed(f, 1.0, 3)
    assert_same_values(f, 1.0, 3)


def test_a_loop_that_never_ends_is_not_dead_code():
    def f(x):
        while True:
            x += 1.0

    assert "while" in names(f, 1.0)


def test_a_read_that_is_in_bounds_anyway_leaves_the_branch_and_the_loop():
    def f(x, k):
        total = 0.0
        for i in range(len(x)):
            for j in range(i):
                if x[j] > 1.5:
                    total += np.exp(x[i] * x[j]) + x[k]
        return total

    assert names(f, X, 3)[:4] == ["for", "read", "for", "read"]
    assert names(f, X, 3).count("read") == 3
    assert_same_values(f, X, 3)
    assert_same_values(f, X[:10], 1000)


def test_a_backward_rule_gets_the_cotangent_of_each_iteration():
    clipped = pg.custom_vjp(lambda x: x * 1)
    clipped.defvjp(lambda x: (x * 1, None), lambda _, cotangent: (np.clip(cotangent, -1.0, 1.0),))

    def f(weight, x):
        total = 0.0
        for item in x:
            total += clipped(weight) * item
        return total

    assert pg.grad(f)(1.0, np.full(50, 3.0)) == 50
