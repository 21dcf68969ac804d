"""A builder shares equal nodes within their scope, folds constants, and belongs to one thread."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from plaingrad.ir import FLOAT, NOWHERE, ArrayType, Builder, Const, Location, at, current_builder, cursor
from plaingrad.primitives.elementwise import add, negative
from plaingrad.primitives.python import Raise

SCALAR = ArrayType((), FLOAT)


def test_an_equal_node_is_added_once():
    with Builder() as builder:
        x = builder.param(SCALAR)
        assert add.emit(x, Const(1.0)) == add.emit(x, Const(1.0))
        assert add.emit(x, Const(0.0)) != add.emit(x, Const(-0.0))
    assert len(builder.nodes) == 3


def test_an_inner_region_shares_outer_nodes_and_keeps_its_own():
    with Builder() as outer:
        x = outer.param(SCALAR)
        before = negative.emit(x)
        with Builder.nested():
            assert negative.emit(x) == before
            inside = add.emit(x, x)
        assert add.emit(x, x) != inside
        with Builder():
            assert negative.emit(x) != before


def test_ordered_effects_are_neither_shared_nor_folded():
    with Builder() as builder:
        for _ in range(2):
            Raise(ValueError).emit(Const(1))
    assert len(builder.nodes) == 2


def test_constants_fold_without_a_node():
    with Builder() as builder:
        assert add.emit(Const(1.0), Const(2.0)) == (Const(3.0),)
    assert not builder.nodes


def test_a_node_that_was_taken_back_is_built_again():
    with Builder() as builder:
        x = builder.param(SCALAR)
        kept, dropped = negative.emit(x), add.emit(x, x)
        builder.truncate(1)
        assert negative.emit(x) == kept and add.emit(x, x) != dropped


def test_absorbed_nodes_are_shared():
    with Builder() as outer:
        x = outer.param(SCALAR)
        with Builder.nested() as inner:
            built = negative.emit(x)
        outer.absorb(inner.nodes)
        assert negative.emit(x) == built


def test_finishing_takes_in_the_nodes_that_its_results_still_build():
    with Builder() as builder:
        x = builder.param(SCALAR)
        region = builder.finish(negative.emit(atom)[0] for atom in [x])
    assert region.results == region.nodes[0].results


def test_a_node_has_the_location_of_the_cursor():
    line = Location("model.py", 3, "f")
    with Builder() as builder:
        x = builder.param(SCALAR)
        with at(line):
            negative.emit(x)
        add.emit(x, x)
    assert [node.location for node in builder.nodes] == [line, NOWHERE]


def test_an_exception_leaves_the_cursor_as_it_was():
    with Builder() as outer:
        with pytest.raises(KeyError), Builder.nested(), at(Location("model.py", 3, "f")):
            raise KeyError
        assert (current_builder(), cursor.location) == (outer, NOWHERE)
    with pytest.raises(RuntimeError, match="outside the function"):
        current_builder()


def test_another_thread_is_not_building():
    with Builder(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(add, np.float64(1), np.float64(2)).result() == 3
