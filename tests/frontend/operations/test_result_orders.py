"""Results have the layout in memory that NumPy gives them. `library/test_tables.py` checks each function."""

import numpy as np
import pytest
import scipy.linalg
from support.behaviour import assert_alike
from support.numpy_table import LAYOUTS, layouts_in

import plaingrad as pg

pytestmark = pytest.mark.parametrize("backend", ["vm", "cpu"])

OTHERS = [lambda a: a[::-1, :, ::2], lambda a: np.asfortranarray(a)[:, ::2], lambda a: np.broadcast_to(a[0], a.shape)]


def made_in_fortran_order(a, n):
    b = np.zeros((n + 2, 300), order="F")
    return b, b + 1, b.copy(), np.copy(b), np.asfortranarray(a), np.full((3, 2), n, order="F"), np.sin(a, order="F")


def like_the_argument(a, n):
    return a * 2, np.zeros_like(a), a.astype(np.float32), np.sort(a), a.sum(1), np.concatenate([a, a], 1), a.imag


def from_views(a, n):
    b = a * 2
    return (
        b.T + 1,
        -b[1:, ::2],
        -b[:, n],
        -b[:, None],
        -b.diagonal(),
        -b[:, :: n + 1],
        np.copy(np.broadcast_to(b[0], b.shape)),
    )


def through_a_branch(a, n):
    b = a[0, :4, :4] * 2 if n > 1 else a[0, :4, :4].T * 2
    c = np.asfortranarray(b * 3) if n else np.ones((4, 4))
    return b, b + 1, b + c, c.T * b


def through_a_loop(a, n):
    b, c = a + 1, np.eye(3)
    for _ in range(n):
        b, c = b * 2, scipy.linalg.solve_triangular(np.eye(3) + 1, c)
    return b, c, c * 2


def transposed_on_each_iteration(a, n):
    b = a[0, :4, :4] + 1
    for _ in range(n):
        b = b.T * 2
    return b


def beside_a_view_that_turns(a, n):
    b = c = a[0, :4, :4]
    for _ in range(n):
        if n > 2:
            b = b.T
            c = b + b
    return c, b


def in_a_list(a, n):
    return [a * i if i else np.ones(a.shape) for i in range(n)]


def out_of_a_list(a, n):
    steps = [a]
    for i in range(n):
        steps.append(np.asfortranarray(steps[-1] + 1) if i == 1 else steps[-1] * 2)
    return steps[n] * 2, steps[n // 2] + 1


def in_the_order_of_memory(a, n):
    return (a.T * 2).ravel("K"), (a + 1).flatten("K")


def from_constants(a, n):
    return scipy.linalg.hadamard(4).T * n, np.ones((2, 3)).T + n


PROGRAMS = [
    made_in_fortran_order,
    like_the_argument,
    from_views,
    through_a_branch,
    through_a_loop,
    transposed_on_each_iteration,
    beside_a_view_that_turns,
    in_a_list,
    out_of_a_list,
    in_the_order_of_memory,
    from_constants,
]


@pytest.mark.parametrize("f", PROGRAMS)
def test_the_layout_follows_each_argument_and_path(f, backend):
    compiled = pg.jit(f, fallback="error", backend=backend)
    for lay_out in [*LAYOUTS.values(), *OTHERS] if backend == "vm" else [LAYOUTS["fortran"]]:
        for n, shape in (0, (5, 8, 9)), (1, (5, 8, 9)), (3, (6, 10, 100)):
            a = lay_out(np.arange(float(np.prod(shape))).reshape(shape))
            got, expected = compiled(a, n), f(a, n)
            assert_alike(got, expected)
            assert layouts_in(got) == layouts_in(expected), (a.strides, n)


def test_a_stored_array_keeps_its_layout(backend):
    def f(state):
        state["w"] = state["w"] * 2

    pg.jit(f, fallback="error", backend=backend)(state := {"w": np.ones((2, 3), order="F")})
    assert state["w"].flags.f_contiguous


def test_a_function_without_source_keeps_the_layout(backend):
    f = eval("lambda a: (a.T * 2, (a.T + 1).cumsum(0), a[:, [0, 1]])")
    a = np.ones((3, 4))
    assert layouts_in(pg.jit(f, fallback="error", backend=backend)(a)) == layouts_in(f(a))


def test_the_layout_decides_between_a_view_and_a_copy(backend):
    def f(a):
        b = a * 2
        view, copy = b.T.ravel(), b.ravel()
        view[1], copy[2] = -1, -2
        return b, copy

    a = np.asfortranarray(np.arange(6.0).reshape(2, 3))
    assert_alike(pg.jit(f, fallback="error", backend=backend)(a), f(a))


def test_nothing_is_decided_where_numpy_may_reuse_a_temporary(backend):
    def f(a):
        return (a.T * 2 + a).ravel("K")

    a = np.arange(40_000.0).reshape(200, 200)
    assert_alike(pg.jit(f, fallback="allow", backend=backend)(a), f(a))
