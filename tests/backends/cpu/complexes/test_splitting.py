"""Complex values pass through every kind of node in native code, and across the boundary with Python."""

import numpy as np
import pytest
from support.complex_oracle import assert_compiles, assert_differentiates, assert_same, sample

import plaingrad as pg


def branches_and_loops(z):
    w = z[0, 0]
    while abs(w) < 50:
        w = 1.5j * w + z[1, 1] if w.real > 0 else 2 * w
    for i in range(len(z)):
        w += z[i, i] ** 2
    return w


def growing_list(z):
    seen = [z[0, 0]]
    while abs(seen[-1]) < 20:
        seen.append(seen[-1] * (1.5 + 1j))
    return np.array(seen)


def runtime_shapes(z):
    picked = z[z.real > 0]
    for _ in range(int(abs(z[0, 0])) + 2):
        picked = np.concatenate([picked, 1j * picked[:1]])
    return picked * picked.conj()[::-1]


def descend(w, z):
    return z if abs(w) > 30 else descend(2 * w, z * (0.9 + 0.1j)) + w


def recursion(z):
    return descend(z[0, 0], z[1])


def indexing(z):
    out = np.zeros((3, 3), z.dtype)
    out[1:, ::-1] = z[:2]
    out[[0, 2], [1, 1]] += z[[2, 2], [0, 1]]
    return out.T.reshape(-1)[1:]


def reductions(z):
    return z.sum(0) + z.prod(1) + z.mean() + np.maximum(z[0], z[1])


def products(z):
    return z @ z.conj().T @ z.real + z @ z[0]


def scans(z):
    return np.cumsum(z, axis=1) * np.sort(z, axis=0)


PROGRAMS = [branches_and_loops, growing_list, runtime_shapes, recursion, indexing, reductions, products, scans]


@pytest.mark.parametrize("program", PROGRAMS)
def test_values(program):
    assert_compiles(program, sample(3, 3))


@pytest.mark.parametrize("program", [indexing, reductions, products])
def test_single_precision_stays_single(program):
    assert_compiles(program, sample(3, 3, dtype=np.complex64))


@pytest.mark.parametrize("program", PROGRAMS)
def test_derivatives(program):
    assert_differentiates(program, sample(3, 3))


def test_each_item_of_a_map_takes_its_own_path():
    batch = sample(4, 3, 3)
    assert_same(pg.vmap(branches_and_loops)(batch), np.array([branches_and_loops(z) for z in batch]))


def test_a_map_sums_complex_cotangents():
    def total(c):
        return pg.vmap(lambda z: branches_and_loops(z * c))(batch).sum()

    batch = sample(4, 3, 3)
    assert_differentiates(total, np.complex128(1 + 0.5j))


def test_arguments_of_every_form():
    def mix(python, scalar, point, array):
        array *= python
        point += scalar
        return python * 2, scalar * 2, array + point, python.real

    assert_compiles(mix, 1 + 2j, np.complex64(3 - 1j), np.array(2j), sample(3000))


def test_casts():
    assert_compiles(
        lambda z, n: (z.astype("c8"), z.astype(bool), n.astype(complex)), np.array([0, 1j, 2]), np.arange(3)
    )


def test_python_sees_complex_values():
    seen = []

    @pg.opaque
    def spy(w, z):
        seen.append((w, z))
        return z[z.imag > 0] * w

    z = sample(5)
    assert_same(pg.jit(lambda z: spy(z[0], z * 2) + 1)(z), 2 * z[z.imag > 0] * z[0] + 1)
    assert_same(seen, [(z[0], z * 2)])
