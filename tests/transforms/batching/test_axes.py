"""Each family of rules, and each kind of control flow, with the batch at every axis of every operand."""

import numpy as np
import pytest
from support.vmap_oracle import check_against_loop, placements

SIZE = 3


def floats(*shape):
    return np.random.default_rng(sum(shape)).normal(size=(SIZE, *shape))


def ints(limit, *shape):
    return np.random.default_rng(limit).integers(0, limit, size=(SIZE, *shape))


def written(x, index, values):
    x = x.copy()
    x[index] = values
    return x


def added_at(x, index, values):
    x = x.copy()
    np.add.at(x, index, values)
    return x


def recurrence(x, rate):
    y = np.zeros(x.shape)
    for i in range(1, len(x)):
        y[i] = np.sin(y[i - 1]) * rate + x[i]
    return y


def until_small(x, limit):
    steps = 0
    while np.sum(x * x) > abs(limit) / 8:
        x, steps = x / 2, steps + 1
    return x + steps


def power(x, n):
    return np.ones_like(x) if n == 0 else x * power(x, n - 1)


def growing(x, n):
    terms = [x]
    for _ in range(n):
        terms.append(terms[-1] * x)
    return np.sum(np.array(terms), axis=0)


def through_a_shared_matrix(x, w):
    for _ in range(len(x)):
        x = np.tanh(w @ x)
        x = x / np.sum(x[x > 0] + 1) if x[0] > 0 else -x
    return x


CASES = {
    "elementwise of unequal ranks": (lambda a, b, c: np.where(a > c, b, a * c), floats(2, 4), floats(4), floats()),
    "elementwise with ones": (lambda a, b: a - b, floats(2, 1), floats(1, 9)),
    "broadcast": (lambda a, b: np.broadcast_to(a, (2, 4, 5)) + np.broadcast_to(b, (2, 4, 5)), floats(4, 1), floats()),
    "reshape and permute": (lambda a: a.transpose(2, 0, 1).reshape(10, 4), floats(2, 4, 5)),
    "reductions": (lambda a: a.sum((0, 2)) + a.max(2).prod(0) + a.min(), floats(2, 4, 5)),
    "matrix by matrix": (lambda a, b: a @ b, floats(2, 4), floats(4, 5)),
    "matrix by vector": (lambda a, x, y: y @ a @ x, floats(2, 4), floats(4), floats(2)),
    "stacks of matrices": (lambda a, b: a @ b, floats(2, 5, 4), floats(1, 4, 2)),
    "windows": (lambda a: a[1, ::-2, 1:] + a[0, 1, :4], floats(2, 4, 5)),
    "an index": (lambda a, i, j: a[i, ::2, j] + a[i, 0, 0], floats(2, 4, 5), ints(2), ints(5)),
    "an inner index": (lambda a, i: a[:, i] + a[::-1, -i - 1], floats(2, 4, 5), ints(4)),
    "a window whose size is mapped": (lambda a, i: a[i : i + 2] * a[:i].sum(), floats(6, 2), ints(4)),
    "write": (lambda a, v: written(a, (slice(1, None), 2), v), floats(3, 4, 2), floats(2)),
    "write at an index": (lambda a, i, v: written(a, (slice(None), i), v), floats(2, 4), ints(4), floats(2)),
    "write up to an index": (lambda a, i, v: written(a, slice(i), v), floats(4), ints(4), floats()),
    "gather": (lambda a, i: a[i], floats(4, 2, 5), ints(4, 2, 3)),
    "gather by two": (lambda a, i, j: a[i, j], floats(4, 5, 2), ints(4, 2, 1), ints(5, 3)),
    "scatter": (written, floats(3, 2, 4), ints(3, 5), floats(5, 1, 4)),
    "scatter and add": (added_at, floats(3, 2), ints(3, 5), floats(2)),
    "concatenate": (lambda a, b: np.concatenate([a, b, a], axis=1), floats(2, 4), floats(2, 1)),
    "an array of scalars": (lambda a, b: np.array([[a, 1.0], [b, a * b]]), floats(), floats()),
    "scans and orders": (lambda a: np.cumsum(np.sort(a, axis=0), axis=1), floats(4, 5)),
    "solve": (lambda a, b: np.linalg.solve(a + 4 * np.eye(2), b), floats(2, 2), floats(2)),
    "a loop": (recurrence, floats(40, 2), floats()),
    "a loop whose length is mapped": (until_small, floats(4), floats()),
    "a branch": (lambda a, b: a * 2 if b > 0 else a + b, floats(2, 4), floats()),
    "recursion": (power, floats(2), ints(5)),
    "a list that grows": (growing, floats(2), ints(5)),
    "a mask": (lambda a, b: b * np.sum(a[a > 0] ** 2) + len(a[a > 0]), floats(2, 4), floats(2)),
    "divergence between shared products": (through_a_shared_matrix, floats(9), floats(9, 9)),
}


@pytest.mark.parametrize("name", CASES)
def test_every_placement_agrees_with_a_loop(name):
    function, *batches = CASES[name]
    for args, axes in placements(batches):
        check_against_loop(function, args, axes, "vm")


@pytest.mark.parametrize("name", CASES)
def test_native_code_agrees_with_a_loop(name):
    function, *batches = CASES[name]
    every = list(placements(batches))
    check_against_loop(function, *every[-1], "cpu")
