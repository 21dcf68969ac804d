"""What packages ask of methods, partials, classes and instances, and the assertions with which they check input."""

import dataclasses
import functools
import inspect
import itertools

import numpy as np
import pytest
from support.gradients import assert_compiles_whole
from support.one_liners import function_of

import plaingrad as pg

MODULES = functools, inspect, itertools


@dataclasses.dataclass(order=True)
class Term:
    weight: float

    def at(self, x: float) -> float:
        return self.weight * x

    def __str__(self):
        return "term"


class Vector:
    def __init__(self, items):
        self.items = items

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.items[index]


TWICE = functools.partial(Term.at, Term(2.0))
LINES = """
m = Term(x[0]).at; x @ x * (inspect.ismethod(m) + 2 * inspect.isfunction(m) + 4 * inspect.ismethod(TWICE))
m = Term(x[0]).at; m.__func__(m.__self__, x[1]) * len(m.__annotations__) * (1 + hasattr(m, "unit"))
TWICE.func(*TWICE.args, x @ x) * isinstance(TWICE, functools.partial)
x @ x * ("at" in Term.__dict__) * len(vars(Term)) * (str(Term(x[0])) in ["term"])
max(Term(x[0]), Term(x[1])).weight ** 2 * (Term(x[0]) <= Term(x[1]))
np.sum(np.asarray(Vector([x[0], x[1]])) ** 2)
items = iter([x[0], x[1]]); items.__next__() * items.__iter__().__next__()
x @ x * sum(len(list(group)) ** 2 for _, group in itertools.groupby("aaba"))
x @ x * len(set(np.concatenate([x, x, [1.0]]))) * len(frozenset({"a": 1}.items()))
np.testing.assert_allclose(x, x + 1e-9); np.testing.assert_array_equal(x.shape, (2,)); x @ x
""".strip().splitlines()


@pytest.mark.parametrize("line", LINES)
def test_it_compiles_whole(line):
    assert_compiles_whole(function_of(line, globals()))


@pytest.mark.parametrize("name", ["allclose", "array_equal", "almost_equal", "array_almost_equal"])
def test_an_assertion_fails_where_numpys_does(name):
    def passes(check, *operands):
        try:
            check(*operands)
        except AssertionError:
            return False
        return True

    plain = getattr(np.testing, f"assert_{name}")
    compiled, x = pg.jit(lambda a, b: plain(a, b), fallback="error", backend="vm"), np.array([1.0, np.nan, np.inf])
    for y in (x.copy(), x + 1e-8, x + 1e-6, x + 1e-3, -x, x[::-1].copy(), x[:1], x[None], np.float64(1)):
        assert passes(compiled, x, y) == passes(plain, x, y)
