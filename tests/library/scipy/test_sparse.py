"""Sparse matrices and their solvers against SciPy: values, classes, derivatives, sharing and failures."""

import linecache
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as spla
from corpus.scipy_sparse import PROGRAMS
from numpy.testing import assert_allclose
from scipy import optimize

import plaingrad as pg

RNG = np.random.default_rng(0)
ROWS, COLUMNS = np.array([0, 1, 2, 3, 0, 3, 1, 0, 2]), np.array([0, 1, 2, 3, 2, 1, 0, 2, 3])
X = np.array([4.0, 5.0, 6.0, 7.0, 0.5, -1.0, 0.0, 0.25, 1.5])  # An entry that is zero has a derivative too.
DENSE = RNG.normal(size=(4, 4)) * (RNG.random((4, 4)) < 0.6) + 5 * np.eye(4)
OUTSIDE = {name: sp.csr_array(DENSE).asformat(name) for name in ("csr", "csc", "coo", "dia", "lil", "dok")}
OUTSIDE["bsr"] = sp.bsr_array(DENSE, blocksize=(2, 2))
NAMES = {"np": np, "sp": sp, "spla": spla, "R": ROWS, "C": COLUMNS, "D": DENSE, "b": RNG.normal(size=4), **OUTSIDE}
NAMES |= {"optimize": optimize, "lu": spla.splu(OUTSIDE["csc"]), "solve": spla.factorized(OUTSIDE["csc"])}
NAMES["op"] = spla.LinearOperator((4, 4), lambda v: DENSE @ v, lambda v: DENSE.T @ v)


def function_of(statements, kind="csr_array"):
    """A function of `x`, which gives the last statement. `A` has the values `x`, and `S` is positive definite."""
    *first, last = statements.split("; ")
    lines = [f"A = sp.coo_{kind[4:]}((x, (R, C)), shape=(4, 4)).asformat('{kind[:3]}')", "v = x[:4]"]
    lines += ["S = A + A.T"] * ("S" in statements) + first
    text = "def f(x):\n" + "".join(f"    {line}\n" for line in [*lines, f"return {last}"])
    name = f"<{kind} {statements}>"
    linecache.cache[name] = len(text), None, text.splitlines(True), name
    exec(compile(text, name, "exec"), scope := {"__name__": "sample", **NAMES})
    return scope["f"]


def compiled(f, backend="vm", fallback="error"):
    return pg.jit(f, fallback=fallback, backend=backend)


def assert_alike(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, tuple):
        for pair in zip(found, expected, strict=True):
            assert_alike(*pair)
        return
    if sp.issparse(expected):
        found, expected = found.toarray(), expected.toarray()
    assert np.shape(found) == np.shape(expected) and np.result_type(found) == np.result_type(expected)
    assert_allclose(found, expected, rtol=1e-6 if np.result_type(found) == "f" else 1e-9, atol=1e-9)


def summary(result):
    if isinstance(result, tuple):
        return sum(summary(item) for item in result)
    array = np.ravel(result.toarray() if sp.issparse(result) else result)
    return np.sum(np.real(array * (1 + 0.5j)) * np.cos(np.arange(array.size)))


def check(statements, kind="csr_array", backend="vm", order=1, fallback="error"):
    f, direction = function_of(statements, kind), np.cos(np.arange(9.0))

    def scalar(x):
        return summary(f(x))

    with warnings.catch_warnings(action="ignore"):
        assert_alike(compiled(f, backend, fallback)(X), f(X))
        if order:
            gradient, step = compiled(pg.grad(scalar), backend), 1e-5 * direction
            expected = (scalar(X + step) - scalar(X - step)) / 2e-5
            assert_allclose(gradient(X) @ direction, expected, rtol=1e-5, atol=1e-7)
        if order > 1:
            expected = (gradient(X + step) - gradient(X - step)) / 2e-5
            assert_allclose(compiled(pg.hessian(scalar), backend)(X) @ direction, expected, rtol=1e-4, atol=1e-6)
            assert_allclose(compiled(pg.jacfwd(scalar), backend)(X), gradient(X), rtol=1e-7, atol=1e-9)
            batch = np.stack([X, X + 0.1])
            assert_allclose(compiled(pg.vmap(pg.grad(scalar)), backend)(batch), list(map(gradient, batch)), atol=1e-9)


def rows(text):
    return text.strip().splitlines()


ANY_FORMAT = """
A, A.T, -A, 2 * A, A / 4, A.copy(), A.tocsc(), A.tocoo(), A.todense(), A.conj(), A.shape[0]
A + csr, A - A.T, dia + A, A + D, D - A, sum([A, A]), A @ A, A @ coo, A * A, A.multiply(D), A.multiply(v), A**2
A @ v, v @ A, A @ D, D @ A, A.dot(v), A.T @ v, A.sum(), A.sum(axis=0), A.mean(1), A.diagonal(-1), A.trace()
"""
KINDS = ["csr_array", "csc_matrix", "coo_matrix", "coo_array", "dia_array", "lil_matrix", "bsr_array"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("statements", rows(ANY_FORMAT))
def test_arithmetic(statements, kind):
    check(statements, kind)


@pytest.mark.parametrize("name", OUTSIDE)
def test_a_matrix_from_outside(name):
    check(f"M = {name}; M @ v, v @ M, M * x[0] + A, M.T @ A, M.sum(1) * v, M.toarray() * v")


SUBSCRIPTS = """
A[0, 2], A[-1, 0], A[1:3], A[:, ::-2], A[1:, :3], A[[3, 0, 0]], A[:, C[:5]], A[R[:3], :][:, R[1:4]]
A[np.ix_(R[2:6], C[:3])], A[R[:3, None], C[1:3]], A[b > 0], A[:, b < 0], A[2:2]
"""


@pytest.mark.parametrize("kind", ["csr_array", "csc_matrix", "lil_array"])
@pytest.mark.parametrize("statements", rows(SUBSCRIPTS))
def test_subscripts(statements, kind):
    check(statements, kind)


MORE = """
A[R, C], A.power(2), abs(A - 3 * csr), A.sin(), A.max(), A.min(), np.sum(A), (1j * A).imag, A.astype(complex)
A.data, A.nnz, A[1:].data, A.tocoo().data, A.tocsc().data, spla.norm(A), spla.norm(A, 1), spla.norm(A, axis=0)
M = sp.csr_matrix(A); M[1], M[:, 2], M[R, C], np.asarray(M.sum(1)).ravel(), M.sum(0).A1, M * v, v * M
sp.csr_array(np.outer(v, x[5:])), sp.csc_matrix(A), sp.coo_array((x, (R, C))), sp.csr_array((3, 2))
sp.csr_array((x, C, [0, 2, 2, 9])), sp.csc_matrix((x, C, [0, 4, 9]), shape=(5, 2)), sp.csr_array((x, np.array([R, C])))
sp.diags([v, x[6:], 2.0], [0, 1, -2]), sp.diags_array([x[0], 1.0], offsets=[-1, 2], shape=(3, 5), format="csc")
sp.spdiags(x.reshape(3, 3), [-1, 0, 2], 3, 4), sp.dia_array((v, 1), shape=(4, 4)), sp.diags(v) @ sp.diags(v[1:], 1)
x[0] * sp.eye(3), sp.eye_array(3, 4, k=1, format="csr") * x[1], sp.identity(2, format="lil") * x[2]
sp.kron(A, sp.eye(3)), sp.kron(csr, A, format="csr"), sp.kron(D, A, "coo"), sp.kronsum(A, csc), sp.triu(A, 1, "csr")
sp.bmat([[A, None], [D[:2], sp.eye(2)]]), sp.block_array([[A, csr], [csr, A]]), sp.block_diag([A, D], format="csc")
sp.hstack([A, csr]), sp.vstack((A, coo, A), format="lil"), sp.vstack([A, csr], dtype=complex)
B = A.T; A *= x[1]; A.data[0] = x[3]; A.data **= 2; A.data = A.data + 1; A += csr; A, B
L = sp.lil_matrix((4, 5)); L[0, 1] = x[0]; L[0, 1] += x[1]; L[2, :4] = v; L[:, 3] = 0; L.setdiag(x[6:], 1); L, L.tocsr()
L = A.tolil(); L[np.ix_(R[:2], R[1:3])] += np.outer(v[:2], v[2:]); L[3, :] = 0; L[R[:2], C[:2]] = 1; L.tocsc()
L = sp.dok_array((3, 3)); L[1, 2] = x[0]; L[1, 2] *= x[1]; L, L.tocsr() @ v[:3]
A[0], A[:, 2], A[1] @ v, D @ A[:, 0], A[0].dot(D), A[2, 1:].sum(), A[R[:3], 1].toarray(), A[0].data, np.sum(A[1])
P = A.multiply(sp.eye(4)); P.power(-1), abs(P).power(x[4]), sp.csr_array(D * x[0]).power(-2), sp.csr_array(D * x[0]) / D
sp.coo_array((x * 0 + 0.6, (R, C))).astype(int) * x[0]
i, k = R.copy(), np.arange(2); B, E = sp.coo_matrix((x, (i, C))), sp.spdiags([v, v], k, 4, 4); i[:] = 0; k -= 1; B, E
y = x + 1; B = sp.csr_array((y[:3], C[:3], [0, 1, 3])); B *= 2; E = sp.csr_array((y[3:], C[3:], [0, 6])); E *= 3; y
sp.csgraph.laplacian(sp.eye(4, k=1).tocsr()) @ v, spla.expm(sp.eye(4, format="csc")) @ A, sp.eye(4).tocsr().argmax()
"""


@pytest.mark.parametrize("statements", rows(MORE))
def test_construction_and_methods(statements):
    check(statements)


SOLVERS = """
spla.spsolve(A, v), spla.spsolve(A.tocsc(), D), spla.spsolve(A.tocoo(), b[:, None]), spla.spsolve(csr, 1j * v)
F = spla.splu(A.tocsc(), permc_spec="NATURAL"); F.solve(v), F.solve(D, "T"), spla.factorized(A.tocsc())(b)
spla.splu((A + 1j * csr).tocsc()).solve(v, trans="H"), lu.solve(v), solve(v * v)
f = spla.spsolve_triangular; f(sp.tril(A, format="csr"), v), f(sp.triu(A, format="csr"), D, False, unit_diagonal=True)
spla.cg(S, v, x0=b, rtol=1e-13, M=sp.diags(1 / S.diagonal()))
spla.gmres(A, v, rtol=1e-13, restart=3, M=spla.LinearOperator((4, 4), spla.spilu(A.tocsc()).solve))
spla.bicgstab(op + spla.aslinearoperator(A).T, v, rtol=0, atol=1e-12)
spla.gmres(A.toarray() + 1j * D, v, rtol=1e-13, restart=2)
spla.minres(S, v, rtol=1e-13), spla.lgmres(A, v, rtol=1e-13)
O = spla.LinearOperator((4, 4), lambda u: x[0] * (A @ u), lambda u: A.T @ u * x[0]); O @ v, O.H @ D, (2 * O @ op - O)(b)
spla.eigsh(S, 2, return_eigenvectors=False), spla.eigsh(S, 2, M=(csr + csr.T) * x[0], sigma=0)[0]
w, V = spla.eigsh(S, k=2, M=sp.diags(v), which="LA"); w, V**2
"""


@pytest.mark.parametrize("statements", rows(SOLVERS))
def test_solvers(statements):
    check(statements, order=2)


@pytest.mark.parametrize("f, x", PROGRAMS.values(), ids=PROGRAMS)
def test_a_program_under_each_transform(f, x):
    direction = np.cos(np.arange(x.size)) * x
    step, both = 1e-4 * direction, compiled(pg.value_and_grad(f), "cpu")
    value, gradient = both(x)
    assert_allclose(value, f(x), rtol=1e-8)
    assert_allclose(gradient @ direction, (f(x + step) - f(x - step)) / 2e-4, rtol=1e-5)
    assert_allclose(compiled(pg.vmap(f))(np.stack([x, x + step])), [value, f(x + step)], rtol=1e-8)
    expected = (both(x + step)[1] - both(x - step)[1]) / 2e-4
    assert_allclose(compiled(pg.hvp(f))(x, direction), expected, atol=1e-5 * np.abs(expected).max())


def test_native_products_and_batches():
    check("A @ v, v @ A, A @ D, D @ A, csr @ (1j * v), coo @ v, dia @ v, spla.spsolve(A, v)", backend="cpu", order=2)


def test_a_matrix_from_outside_may_change_between_calls():
    def f(matrix, v):
        matrix.data[0] += 1
        matrix *= 2
        return spla.spsolve(matrix + matrix.T, v[: matrix.shape[0]]), matrix

    fast = compiled(f, "cpu")
    for n in (5, 5, 8, 9):
        ours = sp.random_array((n, n), density=0.4, rng=RNG, format="csr") + 3 * sp.eye_array(n)
        theirs = ours.copy()
        found = fast(ours, X)
        assert found[1] is ours
        assert_alike(found, f(theirs, X))


def test_the_gradient_in_a_matrix_has_its_pattern():
    b = NAMES["b"]
    found = compiled(pg.grad(lambda matrix: spla.spsolve(matrix, b).sum()))(OUTSIDE["csc"])
    assert_alike(found, sp.csc_array(pg.grad(lambda a: np.linalg.solve(a, b).sum())(DENSE) * (DENSE != 0)))


def test_a_tangent_must_have_the_pattern_of_its_matrix():
    product = compiled(lambda matrix, tangent: pg.jvp(lambda m: m @ X[:3], (matrix,), (tangent,))[1])
    assert_allclose(product(one := sp.csr_array(np.eye(3)), 2 * one), 2 * X[:3])
    with pytest.raises(ValueError, match="sparsity pattern"):
        product(one, one[::-1])


@pytest.mark.parametrize("write", ["A[0, 0] = x[3]", "A[0, :] = 0", "A[R[:2], C[3:5]] = 1", "A.setdiag(v[1:], 1)"])
def test_an_assignment_reaches_the_matrices_that_share_its_data(write):
    check(f"B = A.T; {write}; A, B", fallback="allow")


def test_a_solve_of_no_steps_has_no_derivative():
    assert np.isnan(compiled(pg.grad(function_of("spla.cg(S, v, maxiter=0)[0].sum()")))(X)[0])


def test_an_iterative_solve_inside_a_root():
    check("optimize.brentq(lambda t: spla.cg(S + t * sp.eye(4), v, rtol=1e-13)[0].sum() - 1, 0, 50, xtol=1e-13)")


def test_a_sparse_jacobian_can_be_solved_with():
    def newton_step(u):
        return spla.spsolve(pg.jacfwd(lambda u: u**3 + np.roll(u, 1), sparse=True)(u), u)

    assert_allclose(compiled(newton_step)(X[:4]), newton_step(X[:4]))


@pytest.mark.parametrize("change", ["M.setdiag(1)", "M[0, 0] = 9", "M.resize(4, 4); M.data[0] = 9", "M.data = -M.data"])
@pytest.mark.parametrize("matrix", ["csr.copy()", "sp.csr_array(np.eye(4))"])
def test_python_may_change_a_matrix_under_a_transform(matrix, change):
    f = function_of(f"M = {matrix}; {change}; (M @ b) @ v")
    assert_allclose(compiled(pg.value_and_grad(f), fallback="allow")(X)[0], f(X))


@pytest.mark.parametrize(
    "statements",
    [
        "A[R[:2], :] = 0; A[R[4:], R[4:]] = x[4:]; A[3, 0] += x[1]; A[1:3, :2] = v[:2]; A[:, 2] = v[:, None]; A",
        "M = sp.csc_matrix(A); M.setdiag(v**2, 1); M[np.ix_(R[:2], R[2:4])] = x[0]; M.eliminate_zeros(); M",
        "M = sp.coo_array((x, (R, C))); M.sum_duplicates(); M.power(2)",
        "spla.minres(spla.aslinearoperator(S), v, rtol=1e-13), spla.bicg(A, b, M=op, rtol=1e-13)",
    ],
)
def test_what_compiles_only_under_a_transform(statements):
    check(statements, fallback="allow")


def test_a_returned_sum_has_no_explicit_zeros():
    assert compiled(function_of("A - A"))(X).nnz == 0


@pytest.mark.parametrize(
    "statements",
    [
        "(A + A.T).data",
        "A[0]",
        "A[0, 1] = 2; A",
        "A > 1",
        "A.reshape(2, 8)",
        "spla.splu(A.tocsc()).L",
        "np.array(A).ndim",
    ],
)
def test_what_does_not_compile_runs_in_python(statements):
    f = function_of(statements)
    with warnings.catch_warnings(action="ignore"):
        assert_alike(compiled(f, fallback="allow")(X), f(X))


@pytest.mark.parametrize(
    "statements",
    [
        "sp.coo_array((x, (R, C)), shape=(3, 4))",
        "sp.csr_array((x, (R - 1, C)))",
        "A @ x",
        "A + sp.eye(3)",
        "A[4, 0]",
        "A[R + 1]",
        "spla.splu(0 * A.tocsc())",
        "spla.spsolve(A[:3], v)",
        "spla.spsolve_triangular(sp.tril(A, -1, 'csr'), v)",
        "spla.cg(A, x)",
    ],
)
def test_errors_are_scipys(statements):
    with pytest.raises(Exception) as expected:
        function_of(statements)(X)
    with pytest.raises(expected.type):
        compiled(function_of(statements))(X)


def test_a_singular_matrix_warns_and_gives_nan():
    f = function_of("spla.spsolve(A @ sp.diags(x[3:7]), b).sum()")
    with pytest.warns(spla.MatrixRankWarning):
        value, gradient = compiled(pg.value_and_grad(f))(X)
    assert np.isnan(value) and np.isnan(gradient).any()


@pytest.mark.parametrize("solver", ["cg", "bicgstab", "cgs"])
def test_a_solver_that_stops_early_says_so_and_has_no_derivative(solver):
    f = function_of(f"spla.{solver}(S, b, maxiter=1)")
    assert_alike(compiled(f)(X), f(X))
    assert np.isnan(compiled(pg.grad(lambda x: f(x)[0].sum()))(X)).all()


def test_a_gradient_factorises_once(monkeypatch):
    gradient, calls, splu = compiled(pg.grad(function_of("spla.spsolve(A, v).prod()"))), [], spla.splu
    gradient(X)
    monkeypatch.setattr(spla, "splu", lambda *args, **kwargs: calls.append(1) or splu(*args, **kwargs))
    gradient(X)
    assert len(calls) == 1
