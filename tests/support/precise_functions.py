"""What the primitives compute, in mpmath, on NumPy arrays of objects; and Taylor coefficients from that."""

import functools

import mpmath
import numpy as np
from mpmath import mp

from plaingrad.primitives.elementwise import Elementwise

DIGITS = 70
STEP = mpmath.mpf(2) ** -22


def precise(x):
    """Floats as arrays of mpmath's numbers. Indices and masks stay as they are."""
    return _each(mpmath.mpmathify)(np.array(x, object)) if np.asarray(x).dtype.kind in "fc" else x


def taylor_coefficients(function, order):
    """For each array that `function(t)` returns, its coefficients of orders 0 to `order`, by interpolation."""
    with mp.workdps(DIGITS):
        samples = [function(STEP * (k - order // 2)) for k in range(order + 1)]
        stacks = [np.array(column, object) for column in zip(*samples)]
        return [np.array(np.tensordot(_interpolation(order), stack, 1), complex) for stack in stacks]


@functools.cache
def _interpolation(order):
    vandermonde = mp.matrix([[mp.mpf(k - order // 2) ** n for n in range(order + 1)] for k in range(order + 1)])
    return _array(mp.diag([STEP**-n for n in range(order + 1)]) * vandermonde**-1)


def precise_function(primitive):
    """An elementwise function goes by its name in mpmath. A kernel that only moves and adds runs on objects."""
    if primitive.name in ARRAY_FUNCTIONS:
        return functools.partial(ARRAY_FUNCTIONS[primitive.name], primitive)
    if isinstance(primitive, Elementwise):
        return _each(SCALAR_FUNCTIONS.get(primitive.name) or getattr(mp, primitive.name.replace("arc", "a")))
    return primitive.compute


def _each(function):
    return lambda *arrays: np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def _gammainc(a, x):
    return x**a * mp.exp(-x) * mp.hyp1f1(1, a + 1, x) / mp.gamma(a + 1)


def _betainc(a, b, x):
    return mp.betainc(a, b, 0, x, regularized=True)


def _stdtr(df, t):
    return (1 + mp.sign(t) * _betainc(0.5, df / 2, t * t / (df + t * t))) / 2


def _inverse(function, name):
    """In the last argument, from where SciPy finds it."""

    def solve(*arguments):
        import scipy.special

        *parameters, p = arguments
        near = mp.mpf(getattr(scipy.special, name)(*map(float, arguments)))
        return mp.findroot(lambda x: function(*parameters, x) - p, (near, near + 1e-14))

    return solve


SCALAR_FUNCTIONS = {
    "add": lambda x, y: x + y,
    "subtract": lambda x, y: x - y,
    "negative": lambda x: -x,
    "multiply": lambda x, y: x * y,
    "scale": lambda x, y: x * y,
    "divide": lambda x, y: x / y,
    "where": lambda condition, x, y: x if condition else y,
    "imag": mp.im,
    "make_complex": mp.mpc,
    "conjugate": mp.conj,
    "absolute": abs,
    "maximum": max,
    "minimum": min,
    "copysign": lambda x, y: abs(x) * mp.sign(y),
    "nextafter": lambda x, y: x,
    "remainder": lambda x, y: x - y * mp.floor(x / y),
    "fmod": lambda x, y: x - y * int(x / y),
    "floor_divide": lambda x, y: mp.floor(x / y),
    "trunc": int,
    "rint": mp.nint,
    "exp2": lambda x: 2**x,
    "log2": lambda x: mp.log(x, 2),
    "logaddexp": lambda x, y: mp.log(mp.exp(x) + mp.exp(y)),
    "logaddexp2": lambda x, y: mp.log(2**x + 2**y, 2),
    "expit": mp.sigmoid,
    "log_expit": lambda x: mp.log(mp.sigmoid(x)),
    "logistic_density": lambda x: mp.sigmoid(x) * mp.sigmoid(-x),
    "log_logistic_density": lambda x: mp.log(mp.sigmoid(x) * mp.sigmoid(-x)),
    "log_student_density": lambda df, t: (
        -mp.log(mp.beta(df / 2, 0.5) * mp.sqrt(df) * (1 + t * t / df) ** (df / 2 + 0.5))
    ),
    "log_gamma_ratio": lambda x, step: mp.log(mp.rf(x, step)),
    "log_ratio": lambda x, y: mp.log(x / y),
    "times_log_ratio": lambda x, y: x * mp.log(x / y),
    "divergence": lambda x, y: x * mp.log(x / y) - x + y,
    "logit": lambda p: mp.log(p / (1 - p)),
    "erfcx": lambda x: mp.exp(x * x) * mp.erfc(x),
    "erfcinv": lambda q: mp.erfinv(1 - q),
    "log_ndtr": lambda x: mp.log(mp.ncdf(x)),
    "gammaln": mp.loggamma,
    "jv": mp.besselj,
    "yv": mp.bessely,
    "iv": mp.besseli,
    "ive": lambda order, x: mp.besseli(order, x) * mp.exp(-x),
    "kv": mp.besselk,
    "kve": lambda order, x: mp.besselk(order, x) * mp.exp(x),
    "gammainc": _gammainc,
    "gammaincc": lambda a, x: 1 - _gammainc(a, x),
    "betainc": _betainc,
    "betaincc": lambda a, b, x: 1 - _betainc(a, b, x),
    "stdtr": _stdtr,
    "gammaincinv": _inverse(_gammainc, "gammaincinv"),
    "gammainccinv": _inverse(lambda a, x: 1 - _gammainc(a, x), "gammainccinv"),
    "betaincinv": _inverse(_betainc, "betaincinv"),
    "stdtrit": _inverse(_stdtr, "stdtrit"),
}


def _array(matrix):
    return np.array(matrix.tolist(), object)


def _matrix(a):
    return mp.matrix(a.tolist())


def _rounded(a):
    found = np.array(a, complex)
    return found if found.imag.any() else found.real


def inverse(a):
    return _array(_matrix(a) ** -1)


def _hermitian(a, upper=False):
    a = a.T.conj() if upper else a
    return _matrix(np.tril(a, -1) + np.tril(a, -1).T.conj() + np.diag(_each(mp.re)(np.diag(a))))


def _signs(columns, model):
    """The sign for each of the real columns that makes it like LAPACK's."""
    return np.sign(np.sum(_rounded(columns) * model, 0)).real.astype(int)


def _solve_triangular(p, a, b):
    triangle = np.tril(a, -p.unit) if p.lower else np.triu(a, int(p.unit))
    return inverse(triangle + p.unit * np.eye(len(a), dtype=int)) @ b


def _lu(p, a):
    pivots, a = p.compute(_rounded(a))[1], a.copy()
    for k, pivot in enumerate(pivots):
        a[[k, pivot]] = a[[pivot, k]]
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return a, pivots


def _eigh(p, a):
    values, vectors = map(_array, mp.eigh(_hermitian(a, p.upper)))
    return values[:, 0], vectors * _signs(vectors, p.compute(_rounded(a))[1])


def _eig(a, model):
    """In the order of the values `model`. As in LAPACK, each vector has the length 1 and a real largest element."""
    values, vectors = mp.eig(_matrix(a))
    order = [np.argmin(abs(_rounded(values) - value)) for value in model]
    columns = [column / mp.norm(column.tolist()) / mp.sign(max(column, key=abs)) for column in _array(vectors).T]
    return np.array(values, object)[order], np.array(columns, object)[order].T


def _signed_eig(p, a):
    model = p.compute(_rounded(a))
    values, vectors = _eig(a, model[0])
    return values, vectors * _signs(vectors, model[1].conj())


def _qr(p, a):
    if len(a) < len(a.T):
        q, _ = _qr(p, a[:, : len(a)])
    else:
        q = _array(mp.qr(_matrix(a), "full" if p.complete else "skinny")[0])
        q = q * _signs(q, p.compute(_rounded(a))[0].conj())
    return q, np.triu(q.T.conj() @ a)


def _svd(p, a):
    u, s, vh = map(_array, mp.svd(_matrix(a)))
    signs = _signs(u, p.compute(_rounded(a))[0])
    return u * signs, s[:, 0], vh * signs[:, None]


def _pinv(p, a, cutoff):
    adjoint = a.T.conj()
    return inverse(adjoint @ a) @ adjoint if len(a) > len(adjoint) else adjoint @ inverse(a @ adjoint)


def _least_squares(p, a, b, ratio):
    return _pinv(p, a, 0) @ b, ARRAY_FUNCTIONS["svdvals"](p, a)


def _sylvester(p, a, b, q):
    system = np.kron(a, np.eye(len(b), dtype=int)) + np.kron(np.eye(len(a), dtype=int), b.T)
    return (inverse(system) @ q.ravel()).reshape(q.shape)


def _fourier(x, axis, sign, size, terms):
    roots = [[mp.expjpi(mp.mpf(2 * sign * j * k) / size) for j in range(x.shape[axis])] for k in range(terms)]
    return np.moveaxis(np.tensordot(np.array(roots, object), x, (1, axis)), 0, axis)


def _irfft(p, x, size):
    copies = [1 if 2 * k in (0, size) else 2 for k in range(x.shape[p.axis])]
    return _each(mp.re)(_fourier(np.moveaxis(np.moveaxis(x, p.axis, -1) * copies, -1, p.axis), p.axis, 1, size, size))


ARRAY_FUNCTIONS = {
    "cast": lambda p, x: x if p.dtype.kind == "c" else _each(mp.re)(x),
    "polygamma": lambda p, x: _each(functools.partial(mp.psi, p.order))(x),
    "polygamma_difference": lambda p, x, y: _each(lambda x, y: mp.psi(p.order, x + y) - mp.psi(p.order, x))(x, y),
    "power_derivative": lambda p, x, y: _each(lambda *at: mp.diff(mp.power, at, (p.in_base, p.in_exponent)))(x, y),
    "scale_matmul": lambda p, a, b: a @ b,
    "fft": lambda p, x: _fourier(x, p.axis, 1 if p.inverse else -1, x.shape[p.axis], x.shape[p.axis]),
    "rfft": lambda p, x, terms: _fourier(x, p.axis, -1, x.shape[p.axis], terms),
    "irfft": _irfft,
    "solve_triangular": _solve_triangular,
    "cholesky": lambda p, a: _array(mp.cholesky(_hermitian(a))),
    "lu": _lu,
    "det": lambda p, a: mp.det(_matrix(a)),
    "slogdet": lambda p, a: (mp.sign(mp.det(_matrix(a))), mp.log(abs(mp.det(_matrix(a))))),
    "eigh": _eigh,
    "eigvalsh": lambda p, a: _array(mp.eigh(_hermitian(a), eigvals_only=True))[:, 0],
    "eig": _signed_eig,
    "eigvals": lambda p, a: _eig(a, p.compute(_rounded(a)))[0],
    "qr": _qr,
    "svd": _svd,
    "svdvals": lambda p, a: _array(mp.svd(_matrix(a), compute_uv=False))[:, 0],
    "pinv": _pinv,
    "least_squares": _least_squares,
    "sylvester": _sylvester,
    "sqrtm": lambda p, a: _array(mp.sqrtm(_matrix(a))),
}
