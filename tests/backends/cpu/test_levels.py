"""A long formula gets quick code generation, and computes the same."""

import numpy as np
from support.behaviour import X, Y, assert_right_derivative

from plaingrad.backends.cpu import levels


def formula(x):
    total, table = 0.0, np.sqrt(x)
    while total < 5:
        for weight in (0.5, 1.5, 2.5, 3.5, 4.5, 5.5, 6.5, 7.5) * 2:
            total += np.exp(-weight * x[0]) / (1 + x[1] ** weight) + table[2]
    return total


def test_only_a_formula_on_few_numbers_gets_quick_code(monkeypatch):
    chosen, choose = [], levels.options_for
    monkeypatch.setattr(levels, "MOST_OPTIMISED", 100)
    monkeypatch.setattr(levels, "options_for", lambda *args: chosen.append(choose(*args)) or chosen[-1])
    assert_right_derivative(formula, X, Y, backend="cpu")
    assert_right_derivative(formula, np.tile(X, 50), backend="cpu")
    assert [options.has_quick_codegen for options in chosen][:2] == [True, False]
