"""The fuzzer's judgements: rounding, kinks and chaos raise no alarm, and a small error does."""

from dataclasses import replace

import numpy as np
import pytest

from fuzz import rounding, running
from fuzz.derivatives import differences_refute, may_overflow

EPS = np.finfo(float).eps
X = np.linspace(0.1, 0.9, 50)


def verdict(body, error):
    """What the fuzzer says of a result that is off by `error`."""
    source = f"def f(x):\n    {body}"
    plain, blurred = running.load_plain(source), rounding.load_blurred(source)
    expected = running.record(lambda: {"result": plain.f(X)})
    found = replace(expected, values={"result": expected.values["result"] + error})
    return rounding.difference(expected, found, lambda: running.record(lambda: {"result": blurred.f(X)}))


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("return np.sum(np.append(1e9 * x, -1e9 * x))", 1e-6),
        ("return 1.0 if x.sum() < x[::-1].sum() else 0.0", 1.0),
        ("for _ in range(90): x = 4 * x * (1 - x)\n    return x[0]", 0.3),
    ],
    ids=["cancellation", "tie", "chaos"],
)
def test_what_rounding_can_do_is_excused(body, error):
    assert verdict(body, error) is None


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("return np.sin(x).sum()", 1e-10),
        ("return np.array([np.sum(np.append(1e9 * x, -1e9 * x)), x[0] * x[1]])", np.array([0, 1e-12])),
        ("return x.astype(np.float32) * 3", np.float32(1e-4)),
        ("return x[0]", np.nan),
        ("return x.argmax()", 1),
        ("return x.astype(np.float32)", np.float64(0)),
    ],
    ids=["tenth digit", "beside a noisy element", "float32", "NaN", "int", "dtype"],
)
def test_what_rounding_cannot_do_is_a_fault(body, error):
    assert "result" in verdict(body, error)


@pytest.mark.parametrize(
    ("curve", "claimed", "refuted"),
    [
        (np.exp, np.exp, False),
        (np.exp, lambda t: 1.0001 * np.exp(t), True),
        (np.exp, lambda t: np.nan, True),
        (lambda t: abs(t - 1e-9), lambda t: np.sign(t - 1e-9), None),
        (lambda t: float(t > 1e-9), lambda t: 0.0, None),
        (lambda t: t + 1e-16 * np.sin(1e15 * t), lambda t: 1 + 0.1 * np.cos(1e15 * t), None),
    ],
    ids=["right", "wrong", "NaN", "kink", "jump", "ripple"],
)
def test_differences_refute_only_a_wrong_derivative(curve, claimed, refuted):
    assert differences_refute(claimed, curve, EPS, lambda: 0.0) is refuted


@pytest.mark.parametrize(
    ("lower", "excused"), [([], False), ([1e150], False), ([1e160], True), ([1.0, 1e110], True), ([np.nan], True)]
)
def test_a_derivative_may_overflow_only_after_huge_lower_ones(lower, excused):
    assert may_overflow(np.array(lower), np.finfo(float).max) is excused


@pytest.mark.parametrize(
    ("start", "doublings", "error", "excused"),
    [
        (1, 63, OverflowError(), True),
        (1, 62, OverflowError(), False),
        (-1, 63, OverflowError(), False),
        (-1, 64, OverflowError(), True),
        (1, 63, IndexError(), False),
        (1, 63, None, False),
    ],
)
def test_an_overflow_is_excused_only_if_python_holds_such_an_int(start, doublings, error, excused):
    program = running.load_plain("def f(n, k):\n    for _ in range(k):\n        n += n\n    return n % 7")
    assert running.is_past_64_bits(error, lambda: program.f(start, doublings)) is excused
