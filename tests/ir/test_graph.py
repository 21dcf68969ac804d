"""What a graph knows of itself: who binds each size, what is free, and which effects it has."""

import numpy as np
import pytest
from corpus.differentiable_graphs import SCALAR, recursive

from plaingrad.ir import FLOAT, ArrayType, Const, Effect, Var, may_match
from plaingrad.primitives.checks import check
from plaingrad.primitives.control import cond, trace
from plaingrad.primitives.python import Raise
from plaingrad.primitives.shapes import zeros

VECTOR = ArrayType((None,), FLOAT)


def test_an_array_binds_only_the_sizes_that_it_first_mentions():
    x = Var(ArrayType((None, 3), FLOAT))
    y = Var(ArrayType((x.type.shape[0], None), FLOAT))
    assert x.bound_sizes == [(0, x.type.shape[0])]
    assert y.bound_sizes == [(1, y.type.shape[1])]


def test_constants_are_equal_if_their_bits_are():
    assert len({Const(np.nan), Const(np.nan)}) == 1
    assert len({Const(0.0), Const(-0.0), Const(0), Const([0.0]), Const(0.0, np.float32)}) == 5


def test_a_constant_does_not_follow_its_source():
    source = np.zeros(2)
    constant = Const(source)
    source += 1
    assert not constant.value.any() and not constant.value.flags.writeable


def test_a_use_of_a_size_is_no_use_of_its_array():
    graph = trace(
        lambda x, flag: cond(flag, lambda: [-x], lambda: [zeros(x.shape, FLOAT)]), [VECTOR, ArrayType((), bool)]
    )
    (x, _), (reads, measures) = graph.params, graph.nodes[0].regions
    assert reads.free == (x.type.shape[0], x)
    assert measures.free == (x.type.shape[0],)
    assert graph.free == ()


@pytest.mark.parametrize(
    ("act", "effect"),
    [
        (lambda x: -x, Effect.PURE),
        (lambda x: check(x, x < 9, ValueError, ""), Effect.CHECK),
        (Raise(ValueError), Effect.ORDERED),
    ],
)
def test_an_effect_shows_through_branches_and_recursion(act, effect):
    def descend(itself, x):
        def last():
            act(x)
            return [x]

        return cond(x > 0, lambda: itself(x - 1), last)

    graph = trace(recursive(descend, [SCALAR], [SCALAR]), [SCALAR])
    assert graph.effect is graph.nodes[0].effect is effect
    assert [function.name for function in graph.functions] == ["descend"]


def test_a_runtime_size_may_match_any_other():
    assert may_match(VECTOR, ArrayType((3,), FLOAT))
    for other in (ArrayType((4,), FLOAT), ArrayType((3,), np.float32), ArrayType((3, 1), FLOAT)):
        assert not may_match(ArrayType((3,), FLOAT), other)
