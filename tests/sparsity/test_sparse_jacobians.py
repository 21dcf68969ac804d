"""`sparse=True` gives the dense derivative's entries on every call, in a pattern that is no larger than it must be."""

import pickle

import numpy as np
import pytest
import scipy.integrate
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose

import plaingrad as pg
from plaingrad.api.transformed import restore
from plaingrad.sparsity import plans

N = 12
RNG = np.random.default_rng(0)
EDGES = RNG.integers(0, N, (15, 2))
BANDED = np.diag(np.arange(1.0, N + 1)) + np.eye(N, k=1)


def reference(function):
    return pg.jit(function, backend="vm", fallback="error")


def assert_matches(found, expected, most=None):
    assert type(found) is scipy.sparse.csr_array and found.dtype == expected.dtype
    found.check_format()
    assert scipy.sparse.csr_array((found.data, found.indices, found.indptr), found.shape).has_canonical_format
    assert_allclose(found.toarray(), expected, rtol=1e-6, atol=1e-9)
    assert most is None or found.nnz <= most


def reaction(state):
    u, v = state.reshape(2, -1)
    return np.concatenate([u**2 * v - 4.4 * u + np.roll(u, 1), 3.4 * u - u**2 * v + np.roll(v, -1) - 2 * v])


def chain(x):
    out = np.zeros(len(x))
    for i in range(1, len(x) - 1):
        out[i] = x[i - 1] * np.sin(x[i]) if x[i] > 0 else x[i + 1] ** 2
    return out


def springs(x):
    forces, pull = np.zeros(len(x)), np.tanh(x[EDGES[:, 0]] - x[EDGES[:, 1]])
    np.add.at(forces, EDGES[:, 0], -pull)
    np.add.at(forces, EDGES[:, 1], pull)
    return forces


def steps(x):
    for _ in range(2):
        x = x + 0.1 * np.diff(x**2, prepend=0)
    return x


def kept(x):
    return np.array([x[i] * x[i - 1] for i in range(len(x)) if x[i] > 0])


def halves(x, low, high):
    return x[low] if high - low == 1 else halves(x, low, (low + high) // 2) * halves(x, (low + high) // 2, high)


def recursive(x):
    return np.array([halves(x, i, i + 2 + (x[i] > 0)) for i in range(0, 9, 3)])


def blocks(x):
    return np.linalg.solve(x.reshape(3, 2, 2) + 4 * np.eye(2), np.ones((3, 2, 1))).ravel()


def newton_root(a):
    r = 1.0
    while abs(r * r - a) > 1e-14:
        r = (r + a / r) / 2
    return r


PROGRAMS = {
    "stencil": (reaction, 3 * N),
    "branches": (chain, 3 * N),
    "scatter": (springs, N + 2 * len(EDGES)),
    "time steps": (steps, 3 * N),
    "list": (kept, 2 * N),
    "recursion": (recursive, 9),
    "mask": (lambda x: x[x > 0] ** 2, N),
    "sort": (lambda x: np.diff(np.sort(x)) ** 2, 2 * N),
    "lookup": (lambda x: np.interp(x[:3], np.linspace(-3, 3, 9), x[3:]), 15),
    "matrix": (lambda x: BANDED @ np.sin(x) + x @ BANDED, 3 * N),
    "pairs": (lambda x: np.sum(BANDED * np.sin(x - x[:, None]), axis=1), 2 * N),
    "rows": (lambda x: np.max(x.reshape(4, 3), axis=1) * np.prod(x.reshape(4, 3), axis=1), N),
    "prefix": (lambda x: np.cumsum(x**2), N * (N + 1) // 2),
    "fourier": (lambda x: np.fft.irfft(np.fft.rfft(x.reshape(3, 4)) ** 2).ravel(), 4 * N),
    "solves": (blocks, 2 * N),
    "vmap": (lambda x: pg.vmap(newton_root)(2 + x**2), N),
    "roots": (lambda x: pg.vmap(lambda a: scipy.optimize.brentq(lambda r: r**3 + r - a, -9, 9))(np.diff(x)), 2 * N),
    "checkpoint": (lambda x: pg.checkpoint(reaction)(x) * pg.stop_gradient(x.sum()), 3 * N),
    "constant": (lambda x: np.ones(3), 0),
    "empty": (lambda x: x[:0] * 2, 0),
}


@pytest.mark.parametrize("mode", [pg.jacfwd, pg.jacrev], ids=["jacfwd", "jacrev"])
@pytest.mark.parametrize("f, most", PROGRAMS.values(), ids=PROGRAMS)
def test_a_jacobian_is_right_on_every_call(mode, f, most):
    sparse, dense = reference(mode(f, sparse=True)), reference(mode(f))
    for x in np.random.default_rng(1).normal(size=(3, N)):
        assert_matches(sparse(x), dense(x), most)


@pytest.mark.parametrize("name", ["branches", "scatter", "time steps", "rows", "solves"])
def test_a_hessian_is_right_on_every_call(name):
    f = PROGRAMS[name][0]
    energy = lambda x: np.sum(f(x) ** 2)
    sparse, dense = reference(pg.hessian(energy, sparse=True)), reference(pg.hessian(energy))
    for x in np.random.default_rng(1).normal(size=(2, N)):
        assert_matches(sparse(x), dense(x), N * N - 1)


@pytest.mark.parametrize("mode, f", [(pg.jacfwd, chain), (pg.jacrev, chain), (pg.jacrev, reaction)])
def test_native_code_follows_the_size_and_the_branches_of_each_call(mode, f):
    sparse, dense = mode(f, sparse=True), reference(mode(f))
    for size in (20, 20, 30, 8):
        x = RNG.normal(size=size)
        assert_matches(sparse(x), dense(x), 3 * size)


@pytest.mark.parametrize("mode", [pg.jacfwd, pg.jacrev])
def test_captured_arrays_may_change_in_place(mode):
    places, matrix, weights = np.arange(N), np.eye(N), np.zeros(N)
    f = lambda x: x[places] ** 2 + matrix @ x + weights * x[::-1]
    sparse, dense, x = mode(f, sparse=True), reference(mode(f)), RNG.normal(size=N)
    for array, place, value in [(weights, 0, 0), (places, 3, 7), (matrix, (2, 6), 5), (weights, 4, 2), (places, 3, 3)]:
        array[place] = value
        assert_matches(sparse(x), dense(x), 2 * N + 2)
    places[0] = N
    with pytest.raises(IndexError):
        sparse(x)


def test_an_entry_that_is_zero_at_first_is_in_the_pattern():
    sparse = reference(pg.jacfwd(lambda x: np.maximum(x[1:], 0) * x[:-1], sparse=True))
    assert sparse(np.zeros(4)).nnz == sparse(-np.ones(4)).nnz == 6


def test_a_limit_has_the_entries_of_the_branches_nearby():
    def guarded(x):
        out = np.zeros(len(x) - 1)
        for i in range(len(out)):
            if x[i] != x[i + 1]:
                out[i] = np.sin(x[i] - x[i + 1])
        return out

    for mode in pg.jacfwd, pg.jacrev:
        assert_matches(mode(guarded, sparse=True)(np.ones(4)), np.eye(3, 4) - np.eye(3, 4, 1))
    hessian = pg.hessian(lambda x: np.sum(np.hypot(x[::2], x[1::2]) ** 2), sparse=True)
    assert_matches(hessian(np.array([0.0, 0.0, 1.0, 2.0])), 2 * np.eye(4), 8)


def test_results_share_no_memory():
    sparse, x = pg.jacfwd(reaction, sparse=True), RNG.normal(size=8000)
    first, second = sparse(x), sparse(x)
    expected = first.copy()
    for part in first.data, first.indices, first.indptr:
        part[:] = 0
    assert (second != expected).nnz == (sparse(x) != expected).nnz == 0


def test_a_large_hessian_with_a_full_row_takes_few_colours():
    energy = lambda x: np.sum((x[2:] - x[0] * x[1:-1] ** 2) ** 2)
    x, v = RNG.normal(size=(2, 200_000))
    assert_allclose(pg.hessian(energy, sparse=True)(x) @ v, pg.hvp(energy)(x, v), rtol=1e-9, atol=1e-9)


def test_many_colours_go_in_rounds(monkeypatch):
    monkeypatch.setattr(plans, "_ROUND", 1)
    f, x = lambda x: np.append(x**2, np.sum(x**3)), RNG.normal(size=70)
    for mode in pg.jacfwd, pg.jacrev:
        g = f if mode is pg.jacfwd else lambda x: x * x[0]
        assert_matches(pg.jit(mode(g, sparse=True))(x), reference(mode(g))(x), 140)


@pg.custom_vjp
def clipped(x):
    return x


clipped.defvjp(lambda x: (x, None), lambda _, g: (g / np.linalg.norm(g) if np.linalg.norm(g) > 1 else g,))


@pg.custom_jvp
def lopsided(x):
    return np.sum(x)


lopsided.defjvp(lambda primals, tangents: (lopsided(*primals), np.sum(primals[0] ** 2) * tangents[0][0]))


def test_rules_of_the_users_need_be_neither_linear_nor_symmetric():
    x, f = RNG.normal(size=N), lambda x: 5 * clipped(x) ** 2
    assert_matches(reference(pg.jacrev(f, sparse=True))(x), reference(pg.jacrev(f))(x))
    assert_matches(reference(pg.hessian(lopsided, sparse=True))(x), reference(pg.hessian(lopsided))(x), N)


@pytest.mark.parametrize("mode", [pg.jacfwd, pg.jacrev])
def test_effects_happen_once(mode, capsys):
    def f(x, total):
        print("called")
        total += x
        return x[pg.opaque(lambda x: np.argsort(x))(pg.stop_gradient(x))] * x

    sparse = pg.jit(mode(f, sparse=True), backend="vm")
    for x in RNG.normal(size=(2, N)):
        found = sparse(x, total := np.zeros(N))
        assert capsys.readouterr().out == "called\n" and np.array_equal(total, x)
        assert_matches(found, np.diag(np.sort(x)) + np.eye(N)[np.argsort(x)] * x[:, None], 2 * N)


def test_python_on_the_path_of_the_derivative_is_an_error():
    with pytest.raises(pg.DifferentiationError, match="runs in Python"):
        pg.jacfwd(lambda x: pg.opaque(np.sin)(x), sparse=True)(np.ones(3))
    rule = pg.custom_vjp(lambda x: x)
    rule.defvjp(lambda x: (x, None), lambda _, g: (pg.opaque(np.copy, lambda g: g)(g),))
    with pytest.raises(pg.DifferentiationError, match="cannot find the pattern"):
        pg.jacrev(rule, sparse=True)(np.ones(3))


@pytest.mark.parametrize("mode", [pg.jacfwd, pg.jacrev, pg.hessian])
def test_argnums_and_aux(mode):
    def f(t, x, y, *, scale):
        value = scale * x[1:] ** 2 * y * t
        return (value.sum() if mode is pg.hessian else value), {"first": x[0]}

    args = 2.0, RNG.normal(size=5).astype(np.float32), RNG.normal(size=4)
    found, aux = reference(mode(f, (1, 2), has_aux=True, sparse=True))(*args, scale=3)
    expected, _ = reference(mode(f, (1, 2), has_aux=True))(*args, scale=3)
    assert aux == {"first": args[1][0]}
    for pair in zip(*(sum(each, ()) if mode is pg.hessian else each for each in (found, expected)), strict=True):
        assert_matches(*pair, 4)


def test_complex_values():
    z, f = RNG.normal(size=4) + 1j, lambda z: z[1:] * np.exp(z[:-1])
    for mode in pg.jacfwd, pg.jacrev:
        assert_matches(reference(mode(f, holomorphic=True, sparse=True))(z), reference(mode(f, holomorphic=True))(z), 6)


def test_only_vectors_are_taken():
    with pytest.raises(TypeError, match=r"needs an argument that is a vector, not the shape \(2, 2\)"):
        pg.jacfwd(np.ravel, sparse=True)(np.eye(2))
    with pytest.raises(TypeError, match="needs a result that is a scalar"):
        pg.hessian(np.sin, sparse=True)(np.ones(2))


def test_it_is_pickled_and_earlier_pickles_load():
    x = RNG.normal(size=N)
    for mode, f in (pg.jacrev, reaction), (pg.hessian, np.prod):
        assert_matches(reference(pickle.loads(pickle.dumps(mode(f, sparse=True))))(x), reference(mode(f))(x))
    earlier = restore(1, "jacfwd", {"function": np.sin}, {"argnums": 0, "has_aux": False, "holomorphic": False}, {})
    assert_allclose(reference(earlier)(x), np.diag(np.cos(x)))


def broyden(x, shift):
    padded = np.pad(x, 1)
    return (3 - 2 * x) * x - padded[:-2] - 2 * padded[2:] + shift


def test_scipys_solvers_take_it():
    start, jacobian = -np.ones(50), pg.jacfwd(broyden, sparse=True)
    fit = scipy.optimize.least_squares(broyden, start, jacobian, loss="soft_l1", f_scale=20, args=(1.0,))
    assert fit.cost < 1e-12

    rates = lambda t, y: -broyden(y, 1.0)
    jac = pg.jacfwd(rates, argnums=1, sparse=True)
    assert_allclose(scipy.integrate.solve_ivp(rates, (0, 50), start, "BDF", jac=jac).y[:, -1], fit.x, rtol=1e-3)

    hessian = pg.hessian(lambda x, v: v @ broyden(x, 1.0), sparse=True)
    equations = scipy.optimize.NonlinearConstraint(lambda x: broyden(x, 1.0), 0, 0, lambda x: jacobian(x, 1.0), hessian)
    options = {"jac": lambda x: 2 * x, "hess": pg.hessian(lambda x: x @ x, sparse=True), "constraints": equations}
    found = scipy.optimize.minimize(lambda x: x @ x, start, method="trust-constr", **options)
    assert_allclose(found.x, fit.x, rtol=1e-5)


def test_linear_terms_follow_their_coefficients_and_the_path():
    def f(x, rate, shift):
        return rate * (np.roll(x, shift) - 2 * x + np.roll(x, -1)) + x[np.argmax(x)] ** 2

    for mode in pg.jacfwd, pg.jacrev:
        sparse, dense, (x, y) = reference(mode(f, sparse=True)), reference(mode(f)), RNG.normal(size=(2, N))
        for args in (x, 1.0, 1), (x, 2.0, 1), (y, 2.0, 1), (y, 2.0, 3), (x, 0.0, 2), (x, 1.0, 1):
            assert_matches(sparse(*args), dense(*args), 4 * N)


def test_what_is_computed_from_it_can_be_transformed():
    f = lambda x, matrix: x**3 + matrix @ x
    sparse, dense, x = pg.jacfwd(f, sparse=True), pg.jacfwd(f), RNG.normal(size=N)

    def transformed(jacobian):
        product = lambda x, matrix: jacobian(x, matrix) @ x
        gradients = pg.grad(lambda *args: x @ product(*args), (0, 1))
        return [*reference(gradients)(x, BANDED), reference(pg.vmap(product, (0, None)))(np.stack([x, -x]), BANDED)]

    for found, expected in zip(transformed(sparse), transformed(dense)):
        assert_allclose(found, expected)
    for refused in lambda: pg.vmap(sparse, (0, None))(BANDED, BANDED), lambda: pg.jvp(sparse, *[(x, BANDED)] * 2):
        with pytest.raises(TypeError, match="cannot be differentiated or mapped"):
            refused()


@pytest.mark.parametrize("mode", [pg.jacfwd, pg.jacrev])
def test_a_captured_sparse_matrix_lends_its_pattern(mode):
    matrix, x = scipy.sparse.csr_array(BANDED), RNG.normal(size=N)
    sparse = reference(mode(lambda x: matrix @ x + matrix @ np.sin(x), sparse=True))
    for column in 1, 5:
        matrix.indices[1], matrix.data[0] = column, column
        assert_matches(sparse(x), matrix.toarray() * (1 + np.cos(x)), matrix.nnz)
