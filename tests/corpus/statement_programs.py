"""Functions and statements, an idiom a function. Each maps six floats to one."""

import contextlib
import functools
import math
import operator
import warnings
from collections import namedtuple

import numpy as np
from numpy import exp
from numpy import sum as total_of

Point = namedtuple("Point", "x y", defaults=[1.0])


def _scaled(by):
    def decorate(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            return by * function(*args, **kwargs)

        return wrapper

    return decorate


@_scaled(3.0)
def _energy(x, /, power=2, *, shift=0.0):
    return total_of((x - shift) ** power)


def decorators(x):
    @_scaled(x[0])
    def inner(v):
        return _energy(v, shift=v[1])

    return inner(x) + _energy(x, 3)


@functools.cache
def _nodes(n):
    return np.polynomial.legendre.leggauss(n)


@functools.lru_cache(maxsize=None)  # noqa: UP033
def _ways(n):
    return 1 if n < 2 else _ways(n - 1) + _ways(n - 2)


def cached_functions_of_constants(x):
    nodes, weights = _nodes(6)
    return weights @ np.cos(nodes * x) * _ways(30)


def closures_share_a_variable(x):
    total = 0.0

    def add(value):
        nonlocal total
        total = total * 0.5 + value

    late, early = [lambda: x[i] for i in range(3)], [lambda i=i: x[i] for i in range(3)]
    for value in x:
        add(value)
    return total + sum(f() * g() for f, g in zip(late, early))


def function_is_chosen_at_run_time(x):
    f = np.sin if x[0] > 1 else lambda v: v * x[1]
    table = {"square": np.square, "half": functools.partial(operator.mul, 0.5)}
    return sum(f(v) + table["square" if v > 1 else "half"](v) + (np.cos, exp)[int(v > 1)](v) for v in x)


def function_is_defined_in_a_branch(x):
    if x[0] > 1:

        def f(v):
            return v * x[1]
    else:

        def f(v):
            return v + x[2]

    return f(x[3])


def starred_arguments(x):
    def model(t, a, b=1.0, *others, scale=1.0, **options):
        return scale * (a * t + b) + sum(others) * options.get("weight", 1.0)

    return model(2.0, *x) + model(*x[:2], **{"scale": x[2]}, weight=2) + functools.reduce(model, x[:3])


def _step(v):
    return 1.0 if v > 1 else v * v


_STEP = np.vectorize(_step)


def vectorized_functions(x):
    return _STEP(x) @ np.vectorize(math.sin)(x)


def match_statements(x):
    total = 0.0
    for k, value in enumerate(x):
        match k % 3, value > 1:
            case 0, True:
                total += value
            case (1 | 2) as n, _ if value > 0.6:
                total *= n * value
            case _:
                total -= value
    match {"point": Point(total, x[0]), "rest": [1, 2, 3]}:
        case {"point": Point(x=a, y=b), "rest": [first, *others]}:
            return a * b + first + len(others)


@contextlib.contextmanager
def _doubled(options):
    options["scale"] *= 2
    try:
        yield options["scale"]
    finally:
        options["scale"] /= 2


class Frozen:
    def __init__(self, array):
        self.array = array

    def __enter__(self):
        self.saved = self.array.copy()
        return self.array

    def __exit__(self, kind, error, traceback):
        self.array[:] = self.saved


def with_statements(x):
    with np.errstate(divide="ignore", invalid="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        total = np.sum(np.where(x > 1, np.log(x - 1), 0.0))
    with contextlib.suppress(IndexError):
        total += x[int(5 * x[0])]
    return total


def context_managers_of_the_users(x):
    options, y = {"scale": x[0]}, x.copy()
    with _doubled(options) as scale, Frozen(y) as z:
        z *= scale
        total = z.sum()
    return total * options["scale"] + y[1]


def _checked(value):
    if value > 1.5:
        raise ValueError(f"{value} is too large")
    return value


def try_statements(x):
    total = 0.0
    for i in range(8):
        try:
            value = _checked(x[i]) + math.log(x[i] - 0.6)
        except ValueError:
            value = -x[0]
        except (IndexError, KeyError):
            break
        else:
            value *= 2
        finally:
            total *= 0.9
        total += value
    return total


class Diverged(Exception):
    def __init__(self, value):
        super().__init__("diverged")
        self.value = value


def exception_leaves_nested_loops(x):
    total = 0.0
    try:
        for a in x:
            for b in x:
                total += a * b
                if total > 9:
                    raise Diverged(total)
    except Diverged:
        return total * 2
    return total


def check_fails_inside_a_loop_inside_try(x):
    total = 0.0
    try:
        for i in range(int(5 * x[0] + 1)):
            total += x[i] ** 2
    except IndexError:
        total = -total
    return total


def variable_starts_as_none(x):
    best = previous = None
    for k in range(6):
        candidate = x * np.sin(k * x[0])
        if previous is not None and (best is None or candidate.sum() > best.sum()):
            best = candidate - previous
        previous = candidate
    return best @ x


def variable_changes_type(x):
    value = 0
    for k in range(int(2 + 2 * x[0])):
        value = value + (x if k else x[1])
    result = (value, 1) if x[0] > 1 else [x[0]]
    return np.sum(result[0]) * len(result)


def pure_functions_of_constants(x):
    from scipy.linalg import hilbert

    nodes = np.polynomial.chebyshev.chebpts1(6)
    return x @ hilbert(6) @ nodes * np.finfo(float).eps ** 0.01 * math.comb(5, 2) * float("1e-1")
