"""The longest functions of a long module get quick code generation, and compute the same."""

import numpy as np
import pytest
from support.behaviour import X, Y, assert_right_derivative

import plaingrad as pg
from plaingrad.backends.cpu import levels
from plaingrad.backends.cpu.fusion import nest_functions
from plaingrad.backends.cpu.llvm import linker


def formula(x):
    total, table = 0.0, np.sqrt(x)
    while total < 5:
        for weight in (0.5, 1.5, 2.5, 3.5, 4.5, 5.5, 6.5, 7.5) * 2:
            total += np.exp(-weight * x[0]) / (1 + x[1] ** weight) + table[2]
    return total


def layers(x):
    for weight in (0.31, 0.32, 0.33, 0.34, 0.35, 0.36, 0.37, 0.38) * 2:
        for shift in 0.1, -0.0, 0.0:
            x = weight * np.tanh(x + shift) + np.mean(x * x) / 10
    return x[0]


@pytest.fixture
def compiled(monkeypatch):
    """The text of each object file of a program, and whether its code is quick."""
    found, compile_object = [], linker.compile_object

    def record(text, options):
        found.extend([(text, options.level == 0)] if "@plaingrad_body(" in text else [])
        return compile_object(text, options)

    monkeypatch.setenv("PLAINGRAD_CACHE_MB", "0")
    monkeypatch.setattr(levels, "MOST_OPTIMISED", 500)
    monkeypatch.setattr(linker, "compile_object", record)
    return found


def test_a_formula_on_few_numbers_gets_quick_code(compiled):
    assert_right_derivative(formula, X, Y, backend="cpu")
    assert [is_quick for _, is_quick in compiled[:2]] == [False, True]


def test_a_loop_over_much_data_is_always_optimised(compiled):
    pg.jit(formula)(np.tile(X, 10_000))
    assert [is_quick for _, is_quick in compiled] == [False]


def test_the_nests_of_a_long_function_are_shared_and_optimised(compiled, monkeypatch):
    monkeypatch.setattr(nest_functions, "_MOST_SPECIALISED", 0)
    x = np.linspace(-1, 1, 9000)
    np.testing.assert_allclose(pg.jit(layers, fallback="error")(x), layers(x), rtol=1e-12)
    (nests, _), (body, is_quick) = compiled
    assert is_quick
    assert "define void @nest." not in body
    assert body.count("call void @nest.") > 10 * nests.count("define void @nest.") > 0
