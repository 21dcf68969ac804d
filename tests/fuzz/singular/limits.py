"""The oracle: a case's own source in mpmath, differenced a tiny step away from its point, on several sides."""

from types import SimpleNamespace

import mpmath as mp
import numpy as np

_AWAY, _STEP, _DIGITS = mp.mpf(10) ** -20, mp.mpf(10) ** -35, 200


def _each(function, arity=1):
    return np.frompyfunc(function, arity, 1)


def _real(function):
    def within_domain(x):
        if isinstance(y := function(x), mp.mpc):
            raise ValueError("outside the domain")
        return y

    return _each(within_domain)


def _as_array(matrix):
    return np.array(matrix.tolist(), object)


def _eigh(a):
    values, vectors = mp.eigsy(mp.matrix(a.tolist()))
    return _as_array(values)[:, 0], _as_array(vectors)


def _svd(a):
    u, s, vh = mp.svd_r(mp.matrix(a.tolist()))
    return _as_array(u), _as_array(s)[:, 0], _as_array(vh)


PRECISE = SimpleNamespace(
    **{name: _real(getattr(mp, name)) for name in "sqrt log log1p exp expm1 sin cos tanh cosh sign".split()},
    arccos=_real(mp.acos),
    hypot=_each(mp.hypot, 2),
    maximum=_each(max, 2),
    minimum=_each(min, 2),
    logaddexp=_each(lambda a, b: mp.log(mp.exp(a) + mp.exp(b)), 2),
    where=lambda test, a, b: a if test else b,
    array=lambda rows: np.array(rows, object) * mp.mpf(1),
    sum=np.sum,
    max=np.max,
    min=np.min,
    eye=np.eye,
    linalg=SimpleNamespace(eigh=_eigh, eigvalsh=lambda a: _eigh(a)[0], svd=_svd, norm=lambda v: mp.sqrt(np.sum(v * v))),
)


def _at(f, x, units):
    """The gradient and the Hessian, in those units, as one vector."""
    steps, middle = np.diag(units * _STEP), f(x)
    ahead, behind = [f(x + e) for e in steps], [f(x - e) for e in steps]
    hessian = np.empty((len(x), len(x)), object)
    for i, j in zip(*np.triu_indices(len(x))):
        hessian[i, j] = hessian[j, i] = (f(x + steps[i] + steps[j]) - ahead[i] - ahead[j] + middle) / _STEP**2
    return np.array([*((a - b) / (2 * _STEP) for a, b in zip(ahead, behind)), *hessian.ravel()], float)


def derivatives(source, point, units):
    """The limits of the gradient and the Hessian. At a kink they are the mean of opposite sides, and else NaN."""
    exec(source.replace("import numpy as np", ""), names := {"np": PRECISE})
    random, count, means = np.random.default_rng(1), len(point), []
    with mp.workdps(_DIGITS):
        x, units = PRECISE.array(point), PRECISE.array(units)
        for _ in range(3):
            v = random.uniform(0.3, 1, count) * random.choice([-1, 1], count)
            sides = [np.where(names["INWARDS"], np.abs(v) * names["INWARDS"], sign * v) for sign in (1, -1)]
            means.append(sum(_at(names["f"], x + _AWAY * units * side, units) for side in sides) / 2)
    limits = np.where(np.ptp(means, axis=0) < 1e-8 * (1 + np.abs(means[0])), means[0], np.nan)
    return limits[:count], limits[count:].reshape(count, count)
