"""The text of a graph shows every type, attribute, region and function, and is the same each time."""

from textwrap import dedent

import numpy as np
from corpus.differentiable_graphs import SCALAR, recursive

from plaingrad.ir import FLOAT, ArrayType, Const, Location, at, format_graph
from plaingrad.primitives.control import cond, for_loop, trace
from plaingrad.primitives.elementwise import Cast, add, less, negative
from plaingrad.primitives.python import Raise
from plaingrad.primitives.reductions import Sum


def assert_prints(graph, text, **options):
    assert format_graph(graph, **options) == dedent(text).strip()


def test_types_sizes_and_attributes():
    graph = trace(lambda x: [Cast(np.dtype("f4"))(Sum((1,))(x))], [ArrayType((None, 3), FLOAT)])
    assert_prints(
        graph,
        """
        graph(%0: float64[%1, 3]):
          %2: float64[%1] = sum[axes=(1,)](%0)
          %3: float32[%1] = cast[dtype=float32](%2)
          yield %3
        """,
    )


def test_regions_are_labelled_and_indented():
    def step(i, y):
        cond(less(i, 0), lambda: Raise(ValueError)(i), lambda: [])
        return [add(y, 0.5)]

    assert_prints(
        trace(lambda x: for_loop(3, step, [x]), [SCALAR]),
        """
        graph(%0: float64):
          %1: float64 = for(3, %0)
            body(%2: int64, %3: float64):
              %4: bool = less(%2, 0)
              if(%4)
                then:
                  raise(%2)
                  yield
                else:
                  yield
              %5: float64 = add(%3, 0.5)
              yield %5
          yield %1
        """,
    )


def test_functions_follow_the_graph_and_are_told_apart():
    def same(itself, x):
        return itself(x)

    first, second = (recursive(same, [SCALAR], [SCALAR]) for _ in range(2))
    assert_prints(
        trace(lambda x: second(*first(x)), [SCALAR]),
        """
        graph(%0: float64):
          %1: float64 = call @same.0(%0)
          %2: float64 = call @same.1(%1)
          yield %2
        @same.0(%3: float64):
          %4: float64 = call @same.0(%3)
          yield %4
        @same.1(%5: float64):
          %6: float64 = call @same.1(%5)
          yield %6
        """,
    )


def test_locations_are_shown_on_request():
    with at(Location("/home/ada/model.py", 12, "f")):
        graph = trace(lambda x: [negative(x)], [SCALAR])
    assert "#" not in format_graph(graph)
    assert "negative(%0)  # model.py:12\n" in format_graph(graph, locations=True)


def test_a_large_constant_stays_on_one_short_line():
    _, line = format_graph(trace(lambda: [Const(np.ones((50, 50)))])).splitlines()
    assert "..." in line and len(line) < 300
