"""Compares the derivatives of a case with mpmath's.

An error is allowed if moving the arguments in their last digits would explain it. At an end of a range, a derivative
that is infinite must not come out finite.
"""

import itertools

import numpy as np

import plaingrad as pg
from support.special_derivatives.differences import Inverse, derivatives, orders, sensitivity

TOLERANCES = {np.float64: (1e-10, 1e-7), np.float32: (2e-5, 3e-4)}  # Of the first and of the second derivatives.
# The rounding of a quantile moves its derivatives, which at a shape of 1e8 keep only six digits.
LARGEST_SHAPE = {False: np.inf, True: 1e4}


def is_at_an_end(case, point):
    return any(x in axis.ends for x, axis in zip(point, case.axes))


def points_of(case, dtype):
    """Those at which SciPy's value is finite. A limit at an end shows only if the shapes are moderate."""
    is_inverse = isinstance(case.precise, Inverse)
    largest = 3 if is_inverse else 1e4

    def has_limit(point):
        shapes = [x for x, axis in zip(point, case.axes) if axis.is_shape]
        return all(0.3 < x <= largest if is_at_an_end(case, point) else x <= LARGEST_SHAPE[is_inverse] for x in shapes)

    grid = itertools.product(*(np.array(axis.points, dtype).tolist() for axis in case.axes))
    admitted = [p for p in dict.fromkeys(grid) if np.isfinite(p).all() and case.admits(*p) and has_limit(p)]
    return list(itertools.compress(admitted, np.isfinite(case.function(*np.array(admitted, dtype).T))))


def compiled_derivatives(case, points, dtype, backend):
    """For each of the `orders`, what each mode gives at the points."""
    moving, function = tuple(i for i, axis in enumerate(case.axes) if axis.moves), case.function

    def f(*point):
        return function(*point)

    def series(i, point):
        curve = [np.ones_like(point[i]), np.zeros_like(point[i])]
        return pg.jet(lambda x: f(*point[:i], x, *point[i + 1 :]), (point[i],), (curve,))[1]

    def everything(*point):
        reverse, both = pg.vmap(pg.grad(f, moving))(*point), pg.vmap(pg.hessian(f, moving))(*point)
        return reverse, both, [series(i, point) for i in moving]

    reverse, both, jets = pg.jit(everything, fallback="error", backend=backend)(*np.array(points, dtype).T.copy())
    places = {order: [moving.index(i) for i in order] for order in orders(case.axes)}
    return {
        order: [reverse[i], jets[i][0]] if not rest else [both[i][j], both[j][i], *jets[i][1:] * (i == j)]
        for order, (i, *rest) in places.items()
        for j in [rest[0] if rest else i]
    }


def _margin(name, case, point, true, order, dtype):
    info, (i, j) = np.finfo(dtype), (order[0], order[-1])
    is_special = is_at_an_end(case, point) or any(x == 0 for x, axis in zip(point, case.axes) if axis.moves)
    margin = TOLERANCES[dtype][len(order) - 1] * abs(true[order]) + (1e-14 if is_special else float(info.tiny) ** 0.8)
    if len(order) == 1:
        return margin
    # The terms that a second derivative is the difference of.
    terms = [true[i,] / max(1, abs(point[j])) / 10, true[i,] * true[j,] * (".log" in name)]
    terms.append(abs(true[i, i]) ** 0.5 * abs(true[j, j]) ** 0.5)
    return margin + 1e3 * float(info.eps) * sum(abs(term) for term in terms if np.isfinite(term))


def faults(name, case, points, dtype, backend):
    """A line for each derivative that is wrong."""
    found = compiled_derivatives(case, points, dtype, backend)
    for n, point in enumerate(points):
        true, spread = dict(zip(found, derivatives(case.precise, case.axes, point))), None
        for k, (order, modes) in enumerate(found.items()):
            got = np.array([mode[n] for mode in modes], float)
            if np.isinf(true[order]):
                exists = len(order) == 1 or np.isfinite([true[i,] for i in order]).all()
                is_wrong = is_at_an_end(case, point) and exists and np.isfinite(got).any()
            else:
                error, margin = np.max(abs(got - true[order])), _margin(name, case, point, true, order, dtype)
                if is_wrong := abs(true[order]) < float(np.finfo(dtype).max) ** 0.9 and not error <= margin:
                    spread = sensitivity(case.precise, case.axes, point, dtype) if spread is None else spread
                    is_wrong = not error <= margin + 100 * spread[k]
            if is_wrong:
                yield f"{name}{point} in {order}: {got.tolist()}, not {true[order]}"


def sample(case, dtype, count, seed):
    """So many points from inside the ranges, and as many from their ends."""
    random, points = np.random.default_rng(seed), points_of(case, dtype)
    groups = [[point for point in points if is_at_an_end(case, point) == flag] for flag in (False, True)]
    return [group[i] for group in groups for i in random.permutation(len(group))[:count]]
