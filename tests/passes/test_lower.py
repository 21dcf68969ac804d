"""What only the last passes do: expansion, and the versioning of loops."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plaingrad as pg
from plaingrad.passes import lower


def lowered(f, *args):
    return lower(pg.graph(f, *args).region, runs=lambda primitive: False)


def names(region):
    return [node.primitive.name for node in region.walk()]


def shifted(x, out, start, stop, shift):
    for i in range(start, stop):
        out[i] = x[2 * i + shift] - x[shift]


def test_one_test_picks_a_loop_with_no_checks():
    graph = lowered(shifted, np.ones(50), np.ones(30), 0, 10, 1)
    (choice,) = (node for node in graph.nodes if node.regions)
    unchecked, checked = map(names, choice.regions)
    assert not [name for name in unchecked if name.startswith(("check", "exact"))]
    assert checked.count("check_index") == 3


def outcome(f, *bounds):
    out = np.zeros(30)
    try:
        f(np.arange(50.0) ** 2, out, *bounds)
    except (IndexError, OverflowError):
        return "refused"
    return out.tolist()


@pytest.mark.parametrize("backend", ["cpu", "vm"])
def test_both_versions_do_what_python_does(backend):
    compiled = pg.jit(shifted, backend=backend, fallback="error")
    for start in (-31, -30, -1, 0, 5, 2**62):
        for length in (-1, 0, 1, 20, 24, 25, 26, 31):
            for shift in (-51, -50, -1, 0, 1, 2, 49, 50, 2**63 - 1, -(2**63)):
                bounds = start, start + length, shift
                if start < 2**62 or shift >= 0:
                    assert outcome(compiled, *bounds) == outcome(shifted, *bounds), bounds


def test_wrappers_and_stop_gradient_are_gone():
    graph = lowered(lambda x: pg.checkpoint(np.sin)(pg.stop_gradient(x)), np.ones(3))
    assert names(graph) == ["sin"]


def test_half_powers_come_from_a_root_and_keep_the_special_cases():
    def f(x):
        return np.stack([x**-2.5, x**-1.5, x**-0.5, x**1.5, x**3.5], axis=1)

    x = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -2.0, 0.3, 7.0, 1e50])
    with np.errstate(all="ignore"):
        expected = f(x)
    found = pg.jit(f)(x)
    assert "power" not in names(lowered(f, x))
    assert_allclose(found, expected, rtol=1e-15)
    assert_array_equal(np.signbit(found[:4]), np.signbit(expected[:4]))
