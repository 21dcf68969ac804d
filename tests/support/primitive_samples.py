"""Sample applications of every built-in primitive, by its name or, failing that, by its family."""

import dataclasses
import functools
import itertools
from collections.abc import Callable
from contextlib import suppress

import numpy as np
from corpus.differentiable_graphs import SCALAR, mapped, recursive, wrapped

import plaingrad as pg
from plaingrad.ir import FLOAT, INDEX, ArrayType
from plaingrad.primitives.checks import Exact
from plaingrad.primitives.control import cond, for_loop, while_loop
from plaingrad.primitives.elementwise import Elementwise
from plaingrad.primitives.indexing import POINT, ScatterUpdate, WindowUpdate
from plaingrad.primitives.linalg.elimination import factored
from plaingrad.primitives.reductions import Reduction
from plaingrad.primitives.special.bessel import Bessel
from plaingrad.staging.primitive import Builtin
from plaingrad.staging.staged import atom_of, wrap
from support.precise_functions import inverse, precise_function

BUILT_IN = {name: cls for name, cls in pg.primitives.items() if issubclass(cls, Builtin)}
COMPLEX = np.dtype(complex)


@dataclasses.dataclass(frozen=True)
class Sample:
    """`apply` takes staged values and `precise` takes arrays of mpmath's numbers. Each returns a sequence.

    An argument that is a Python number is a constant. The rest are NumPy's, and those that are floats move.
    """

    apply: Callable
    precise: Callable
    args: tuple
    order: int = 8  # Of the series that are checked.


def of(primitive, *args):
    def apply(*values):
        return list(map(wrap, primitive.emit(*map(atom_of, values))))

    return Sample(apply, lambda *values: primitive.as_tuple(precise_function(primitive)(*values)), args)


def program(apply, precise, *args):
    return Sample(apply, precise, args)


def floats(*shape, low=0.25, seed=0):
    """Distinct numbers from `low` to `low` + 0.5."""
    return np.random.default_rng([seed, *shape]).uniform(low, low + 0.5, shape)


def complexes(*shape, seed=0):
    return floats(*shape, seed=seed) + 1j * floats(*shape, seed=seed + 9)


def matrix(rows, columns, values=floats):
    """Well conditioned, with eigenvalues and singular values far apart."""
    return values(rows, columns) + np.eye(rows, columns) * np.arange(2.0, 2 + 2 * columns, 2)


def elementwise(cls):
    """One sample for each kind of dtype that the function takes, whose later operands broadcast."""
    primitive, shapes = cls(), [(2, 2), (2,), ()][: len(cls.inputs)]
    kinds = [
        [[floats(*shape, low=low, seed=len(shape)) for shape in shapes] for low in (0.25, 1.25)],
        [[complexes(*shape, seed=len(shape)) for shape in shapes]] * (cls.name not in REAL_ONLY),
        [[(floats(*shape) * 8).astype(int) for shape in shapes]],
    ]

    def takes(args):
        with suppress(TypeError):
            return bool(primitive.result_dtype(*(arg.dtype for arg in args)).name)

    samples = []
    for candidates in kinds:
        with np.errstate(all="ignore"):
            valid = (args for args in candidates if takes(args) and np.isfinite(primitive.compute(*args)).all())
            samples += [of(primitive, *args) for args in itertools.islice(valid, 1)]
    return samples


# NumPy has complex loops for these, but the library never asks the primitive for them.
REAL_ONLY = {"less", "less_equal", "greater", "greater_equal", "maximum", "minimum", "rint"}


def window_update(cls):
    return [of(cls((2, -1)), floats(5, 4), floats(3), 1, 3, 2, 3), of(cls((POINT, 1)), X, floats(), ONE, 0, 3)]


def scatter_update(cls):
    repeated = np.array([1, 0, 1])
    return [of(cls(), X, floats(3, 3), repeated), of(cls(), X, floats(3), repeated[:2, None], np.array([2, 2, 0]))]


FAMILIES = {
    Bessel: lambda cls: [of(cls(), order, floats(2, low=1.25)) for order in (1.0, 0.75)],
    Elementwise: elementwise,
    Reduction: lambda cls: [of(cls(axes), floats(2, 3, 2)) for axes in [(1,), (0, 2)]],
    WindowUpdate: window_update,
    ScatterUpdate: scatter_update,
    Exact: lambda cls: [of(cls(), np.int64(7), np.int64(-3))],
}

X, Z, ONE = floats(2, 3), complexes(2, 3), np.int64(1)
SQUARE, COMPLEX_SQUARE, TALL, WIDE = matrix(3, 3), matrix(2, 2, complexes), matrix(3, 2), matrix(2, 3)
ROTATING = SQUARE + 3 * (np.eye(3, k=1) - np.eye(3, k=-1))  # Two of its eigenvalues are complex.


def _on(*arrays):
    return lambda cls: [of(cls(), array) for array in arrays]


def _products(cls):
    return [of(cls(), X, floats(3, 2, seed=1)), of(cls(), complexes(2, 1, 2), complexes(1, 2, 2))]


def _solves(cls):
    def sample(transposed, a, b):
        return program(
            lambda a, b: [cls(transposed)(a, *factored(a), b)],
            lambda a, b: [inverse(a.T if transposed else a) @ b],
            a,
            b,
        )

    return [sample(False, SQUARE[::-1].copy(), floats(3, 2)), sample(True, COMPLEX_SQUARE, complexes(2, 1))]


def _unsigned_eigh(cls):
    def without_signs(values, vectors):
        return [values, vectors * vectors[:1]]

    exact = precise_function(pg.primitives["eigh"]())
    return [program(lambda a: without_signs(*cls()(a)), lambda a: without_signs(*exact(a)), SQUARE)]


def _incomplete(cls):
    """The derivatives in a shape are long loops, whose series take seconds to compile at a high order."""
    *shapes, x = [floats(seed=n) for n in range(len(cls.inputs))]
    return [of(cls(), *map(float, shapes), x), dataclasses.replace(of(cls(), *shapes, x), order=2)]


def _empty(cls):
    def filled(x):
        y = cls(FLOAT)(*x.shape)
        y[...] = x
        return [y]

    return [program(filled, lambda x: [x], X)]


def _raise(cls):
    def guarded(x):
        cond(x > 5, lambda: cls(ValueError)(x), lambda: [])
        return [x * x]

    return [program(guarded, lambda x: [x * x], floats())]


def _py_execute(cls):
    node = cls("n + 1", ("n",), lambda n: (n + 1,), (ArrayType((), INDEX),))
    return [program(node, lambda n: [n + 1], ONE)]


def _call(cls):
    def power(itself, x, n):
        return cond(n > 0, lambda: [x * itself(x, n - 1)[0]], lambda: [x])

    def apply(x, n):
        return recursive(power, [SCALAR, n.type], [SCALAR])(x, n)

    return [program(apply, lambda x, n: [x ** (int(n) + 1)], floats(), np.int64(3))]


def _cube(wrapper):
    return [program(lambda x: wrapped(wrapper, lambda x: [x * x * x], x), lambda x: [x**3], X)]


def _cube_forward(primals):
    (x,) = primals
    return [x * x * x], [3 * x * x], lambda residuals, cotangents: [residuals[0] * cotangents[0]]


def _branch(x, y):
    return cond(y > 0.1, lambda: [x * y], lambda: [x / y])


def _square_until_small(x):
    return while_loop(x > 0.05, lambda y: [y * y > 0.05, y * y], [x])


BY_NAME = {
    "empty": _empty,
    "iota": lambda cls: [program(lambda x: [cls()(x.shape[1])], None, X)],
    "broadcast": lambda cls: [of(cls(), floats(2, 1), 4, 2, 3)],
    "reshape": lambda cls: [of(cls(), X, 3, 1, 2)],
    "permute": lambda cls: [of(cls((2, 0, 1)), floats(2, 3, 4))],
    "stop_gradient": lambda cls: [program(lambda x, n: [x * cls()(n)], lambda x, n: [x * int(n)], X, np.int64(3))],
    "barrier": _on(X),
    "conjugate": _on(Z),
    "where": lambda cls: [of(cls(), X > 0.5, X, floats(3))],
    "cast": lambda cls: [of(cls(COMPLEX), X), of(cls(FLOAT), Z), of(cls(INDEX), 8 * X)],
    "check": lambda cls: [of(cls(ValueError, "{}"), floats(), np.True_, ONE)],
    "check_index": lambda cls: [of(cls(0), np.array([-3, 2]), 3), of(cls(0), -ONE, 3)],
    "if": lambda cls: [program(_branch, lambda x, y: [x * y], X, floats())],
    "for": lambda cls: [program(lambda x: for_loop(3, lambda i, y: [y * x], [x]), lambda x: [x**4], X)],
    "while": lambda cls: [program(_square_until_small, lambda x: [x**8], np.float64(0.6))],
    "map": lambda cls: [
        program(lambda x: mapped(lambda row: [row * row, 1 / row], x, summed=1), lambda x: [x * x, sum(1 / x)], X)
    ],
    "call": _call,
    "checkpoint": lambda cls: _cube(cls()),
    "custom_jvp": lambda cls: _cube(cls(lambda xs, ts: ([xs[0] ** 3], [3 * xs[0] ** 2 * ts[0]]))),
    "custom_vjp": lambda cls: _cube(cls(_cube_forward)),
    "raise": _raise,
    "py_execute": _py_execute,
    "read": lambda cls: [of(cls((2, -1)), floats(5, 4), 1, 3, 2, 3), of(cls((POINT, 1)), X, ONE, 0, 3)],
    "gather": lambda cls: [of(cls(), X, np.array([1, 0, 1])), of(cls(), X, np.array([[1], [0]]), np.array([2, 2, 0]))],
    "concatenate": lambda cls: [of(cls(1), 5, X, floats(2, 2))],
    "push": lambda cls: [of(cls(), floats(4), X, floats())],
    "pop": lambda cls: [of(cls((2, 0)), floats(9), 2, 3)],
    "fft": lambda cls: [of(cls(1), Z), of(cls(0, inverse=True), Z)],
    "rfft": lambda cls: [of(cls(1), X, 2), of(cls(0), floats(4, 2), 3)],
    "irfft": lambda cls: [of(cls(1), Z, 5), of(cls(0), Z, 2)],
    "matmul": _products,
    "scale_matmul": _products,
    "solve_triangular": lambda cls: [
        of(cls(lower=True), SQUARE, floats(3, 2)),
        of(cls(lower=False, unit=True), COMPLEX_SQUARE, complexes(2, 1)),
    ],
    "cholesky": _on(SQUARE, COMPLEX_SQUARE),
    "lu": _on(SQUARE[::-1].copy(), COMPLEX_SQUARE),
    "exchange": lambda cls: [of(cls(backwards), np.array([[2], [2], [2]]), TALL) for backwards in (False, True)],
    "solve": _solves,
    "slogdet": _on(-SQUARE, COMPLEX_SQUARE),
    "det": _on(SQUARE, matrix(4, 4), COMPLEX_SQUARE),
    "eigh": lambda cls: [of(cls(upper), SQUARE) for upper in (False, True)],
    "sylvester": lambda cls: [of(cls(), SQUARE, matrix(2, 2), floats(3, 2))],
    "sqrtm": _on(SQUARE, COMPLEX_SQUARE),
    "unsigned_eigh": _unsigned_eigh,
    "least_squares": lambda cls: [of(cls(), TALL, floats(3, 1), 1e-9), of(cls(), WIDE, floats(2, 2), 1e-9)],
    "eigvalsh": _on(SQUARE, COMPLEX_SQUARE),
    "eig": _on(ROTATING),
    "eigvals": _on(ROTATING),
    "qr": lambda cls: [of(cls(), TALL), of(cls(), WIDE), of(cls(complete=True), TALL)],
    "svd": _on(TALL, WIDE),
    "svdvals": _on(TALL, COMPLEX_SQUARE),
    "pinv": lambda cls: [of(cls(), a, 1e-9) for a in (TALL, matrix(2, 3, complexes))],
    **dict.fromkeys("gammainc gammaincc gammaincinv gammainccinv".split(), _incomplete),
    **dict.fromkeys("betainc betaincc betaincinv stdtr stdtrit".split(), _incomplete),
    "polygamma": lambda cls: [of(cls(order), floats(2, low=1.25)) for order in (0, 2)],
    "polygamma_difference": lambda cls: [dataclasses.replace(of(cls(1), floats(2, low=1.25), floats(2)), order=4)],
    "power_derivative": lambda cls: [dataclasses.replace(of(cls(2, 1), floats(2), floats(2, low=1.25)), order=4)],
    "log_gamma_ratio": _incomplete,
    "log_student_density": _incomplete,
    "surrogate": lambda cls: [program(lambda x: [cls()(x * x, x**2)], lambda x: [x * x], X)],
    "flat_nonzero": lambda cls: [of(cls(), np.array([True, False, True]), 2)],
    "invert_permutation": _on(np.array([2, 0, 1]), np.argsort(floats(3, 2, 9))),
    "argsort": lambda cls: [of(cls(stable=True), X)],
    "argpartition": lambda cls: [of(cls(), X, np.arange(3))],
    "partition": lambda cls: [of(cls(), floats(2, 5), np.array([3, 1]))],
    "exact_sum": lambda cls: [of(cls((1,)), floats(2, 5))],
    "order_statistics": lambda cls: [of(cls(), floats(2, 5), np.array([3, 1]))],
    "sort": _on(X),
    "cumulative_sum": lambda cls: [of(cls(axis), X) for axis in (0, 1)],
}


@functools.cache
def samples_of(name):
    """Empty for a primitive that has none, which fails its tests."""
    cls = BUILT_IN[name]
    families = (make for family, make in FAMILIES.items() if issubclass(cls, family))
    return next(itertools.chain(filter(None, [BY_NAME.get(name)]), families), lambda cls: [])(cls)
