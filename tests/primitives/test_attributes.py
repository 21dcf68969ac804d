"""Equal primitives are merged, so a user's primitive may have no attribute that equality misses."""

from dataclasses import dataclass

import numpy as np
import pytest

import plaingrad as pg

INTS = np.array([1, 2])


@dataclass(frozen=True)
class Times(pg.Primitive):
    name = "times"
    factor: object

    def expand(self, x):
        return x * self.factor


def test_attributes_that_only_compare_equal_are_told_apart():
    whole, real, zero, negative = pg.jit(lambda x: [Times(k)(x) for k in (1, 1.0, 0.0, -0.0)])(INTS)
    assert (whole.dtype, real.dtype) == (int, float)
    assert np.signbit(negative).all() and not np.signbit(zero).any()
    assert len({Times((1, 2.0)), Times((1, 2.0)), Times((1, 2))}) == 2


def test_an_attribute_that_is_no_field_is_refused():
    class Plain(pg.Primitive):
        def __init__(self, factor):
            self.factor = factor

    with pytest.raises(TypeError, match="Plain sets 'factor': make it a field"):
        Plain(2)


def test_an_array_attribute_is_refused():
    times = Times(INTS)
    with pytest.raises(TypeError, match="attributes of Times must be hashable"):
        pg.jit(times)(INTS)


def test_a_missing_name_and_a_wrong_infer_rule_are_named():
    class Nameless(pg.Primitive):
        pass

    with pytest.raises(TypeError, match="Nameless needs a name"):
        pg.jit(Nameless())(INTS)
    with pytest.raises(TypeError, match="infer rule of 'times' must return an ArrayType"):
        pg.jit(Times(2).with_rules(infer=lambda x: x.shape))(INTS)
