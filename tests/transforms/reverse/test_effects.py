"""Effects happen once however often a region is computed, and Python never passes for a constant."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
from corpus.differentiable_graphs import compiled, derivative, gradient, mapped, wrapped
from numpy.testing import assert_allclose

from plaingrad.ir import FLOAT, ArrayType, Effect
from plaingrad.primitives.control import CheckpointCall, for_loop
from plaingrad.staging.errors import DifferentiationError
from plaingrad.staging.primitive import Builtin

X = np.array([0.5, 1.0, 2.0])


@dataclass(frozen=True)
class Ask(Builtin):
    name, inputs, effect, opaque_flow = "ask", ("*x",), Effect.ORDERED, True
    answer: Any
    shape: tuple = ()

    def infer(self, *x):
        return ArrayType(self.shape, FLOAT)

    def compute(self, *x):
        return self.answer()


def test_a_checkpoint_reads_ragged_answers_from_its_log():
    answers = iter([np.array([2.0]), np.array([1.0, 2.0]), np.array([1.0, 1.0, 3.0])])
    ask = Ask(lambda: next(answers), (None,))

    def block(x):
        return for_loop(3, lambda i, total: [total + np.sum(ask()) * x[i] ** 2], [0.0])

    def f(x):
        return wrapped(CheckpointCall(), lambda x: wrapped(CheckpointCall(), block, x), x)[0] ** 2

    weights = np.array([2.0, 3.0, 5.0])
    assert_allclose(compiled(gradient(f), 3)(X), 4 * (weights @ X**2) * weights * X)


def test_the_items_of_a_map_ask_once_and_in_order():
    answers = iter([2.0, 3.0, 5.0])
    ask = Ask(lambda: np.float64(next(answers)))
    assert_allclose(compiled(gradient(lambda x: np.sum(mapped(lambda v: [v * ask()], x)[0])), 3)(X), [2.0, 3.0, 5.0])


@pytest.mark.parametrize("mode", [gradient, lambda f: derivative(f, X)])
def test_an_answer_on_a_later_iteration_may_hold_an_active_value(mode):
    ask = Ask(lambda: np.float64(1.0))

    def step(i, total):
        total = total * ask()
        ask(total)
        return [total]

    with pytest.raises(DifferentiationError, match="ask"):
        compiled(mode(lambda x: for_loop(3, step, [x[0]])[0]), 3)


def test_an_active_value_that_never_comes_back_is_harmless():
    seen = []
    ask = Ask(lambda: seen.append(1) or np.float64(3.0))

    def f(x):
        total = np.sum(x * ask())
        ask(total)
        return total

    assert_allclose(compiled(gradient(f), 3)(X), [3.0] * 3)
    assert len(seen) == 2
