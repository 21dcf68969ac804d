"""Functions of a staged vector that build each kind of graph by hand, and both derivative modes on such functions."""

import numpy as np

import plaingrad.library  # noqa: F401
from plaingrad.backends import vm
from plaingrad.ir import FLOAT, INDEX, ArrayType, Builder, Function, verify
from plaingrad.primitives.control import (
    Call,
    CheckpointCall,
    CustomJvpCall,
    CustomVjpCall,
    Map,
    cond,
    for_loop,
    trace,
    while_loop,
)
from plaingrad.primitives.shapes import StopGradient, reshape, size_atoms, zeros
from plaingrad.primitives.stacks import Push, new_stack
from plaingrad.staging.staged import atom_of, wrap
from plaingrad.transforms.forward import jvp
from plaingrad.transforms.reverse import vjp

SIZE = 24
SCALAR = ArrayType((), FLOAT)
PROGRAMS = {}


def program(function):
    PROGRAMS[function.__name__] = function
    return function


def gradient(f):
    def derived(x):
        (value,), pullback = vjp(trace(lambda x: [f(x)], [x.type]), [x.atom], [True], [True])
        (cotangent,) = pullback([atom_of(np.ones((), value.type.dtype)[()])])
        return zeros(x.shape, x.dtype) if cotangent is None else wrap(cotangent)

    return derived


def derivative(f, direction):
    def derived(x):
        along = reshape(direction, x.shape)
        (value,), (tangent,) = jvp(trace(lambda x: [f(x)], [x.type]), [x.atom], [along.atom])
        return zeros(value.type.shape, value.type.dtype) if tangent is None else wrap(tangent)

    return derived


def build(f, size=SIZE):
    graph = trace(lambda x: [f(x)], [ArrayType((size,), FLOAT)])
    verify(graph)
    return graph


def compiled(f, size=SIZE):
    graph = build(f, size)
    return lambda x: vm.run(graph, x)[0]


def wrapped(primitive, body, *args):
    region = trace(body, [arg.type for arg in args])
    return list(map(wrap, primitive.emit(*map(atom_of, args), regions=(region,))))


def mapped(body, *args, summed=0):
    region = trace(body, [ArrayType(arg.type.shape[1:], arg.dtype) for arg in args])
    return list(map(wrap, Map(summed).emit(*size_atoms(args[0].shape[:1]), *map(atom_of, args), regions=(region,))))


def recursive(body, types, result_types):
    """The function `body(itself, *args)`."""
    function = Function(body.__name__, tuple(result_types))

    def call(*args):
        return list(map(wrap, Call(function).emit(*map(atom_of, args))))

    with Builder():
        function.body = trace(lambda *params: body(call, *params), types)
    return call


def unsized(x):
    return ArrayType([size if type(size) is int else None for size in x.type.shape], x.dtype)


@program
def straight_line(x):
    m = x.reshape(4, -1)
    return np.sum(np.tanh(m @ m.T / 9)[1:, ::2] * x[3]) + np.max(x) * np.prod(x[:4]) + np.sum(x[1:] / x[:-1])


@program
def gathers_and_scatters(x):
    y = x.copy()
    y[np.array([0, 2, 2])] = np.sin(x[np.array([5, 5, 7])])
    return np.sum(np.concatenate([y, np.ones(2), x[:2]]) ** 3)


@program
def branch_outside_a_loop(x):
    (y,) = cond(x[0] > x[1], lambda: [np.exp(x[:2]) * x[5]], lambda: [np.sin(x[3:]) ** 2])
    return np.sum(y * y)


@program
def scalar_recurrence(x):
    return for_loop(x.shape[0], lambda i, y: [np.cos(y) + x[i] * y / 2], [x[0]])[0]


@program
def while_loop_with_a_branch(x):
    def step(y, h):
        y, h = cond(y[0] > 2, lambda: [y * (1 + h), h], lambda: [y + np.sin(y) * x[4], h * x[2]])
        return [np.sum(y) < 14, y, h]

    y, h = while_loop(True, step, [x[:3], x[7] / 2])
    return np.sum(y) * h


@program
def sweeps_in_place(x):
    def sweep(_, u):
        def cell(i, u):
            u[i + 1] = np.sin(u[i] * u[i + 2]) + x[i]
            return [u]

        return for_loop(x.shape[0] - 2, cell, [u])

    return np.sum(for_loop(2, sweep, [x * x])[0] ** 2)


@program
def writes_through_reshape_and_permute(x):
    def step(i, u):
        grid = u.reshape(4, -1).T
        (near,) = for_loop(2, lambda k, s: [s + grid[i + k, k] ** 2], [0.0])
        grid[i, 3] = np.sin(near) * u[i]
        return [u]

    return np.sum(for_loop(5, step, [x])[0] ** 2)


@program
def branch_that_writes(x):
    def step(i, u):
        def changed():
            copy = u.copy()
            copy[i] = copy[i] * copy[i - 1]
            return [copy]

        return cond(u[i] > 0.9, changed, lambda: [u])

    return np.sum(np.sin(for_loop(x.shape[0], step, [x])[0]))


@program
def rare_branch_on_the_whole_array(x):
    def step(i, u, total):
        u[i] = u[i] * x[i]
        return [u, *cond(i % 8 == 3, lambda: [total + np.sum(u * u)], lambda: [total])]

    return for_loop(x.shape[0], step, [x, 0.0])[1]


@program
def growing_slices(x):
    def step(i, u):
        u[i] = np.sin(np.dot(u[:i], x[:i]) / 4) + u[i]
        return [u]

    return np.sum(for_loop(x.shape[0], step, [x])[0] ** 2)


@program
def factorisation(x):
    a = x.reshape(4, -1)

    def row(i, low):
        def column(j, low):
            (inner,) = for_loop(j, lambda k, s: [s + low[i, k] * low[j, k]], [0.0])
            low[i, j] = (a[i, j] - inner) / low[j, j]

            def damped():
                copy = low.copy()
                copy[j, 4:] += copy[j, :2] @ copy[i, :2] / 9
                return [copy]

            return cond(a[i, j] > 0.9, damped, lambda: [low])

        low[i, 5] = low[0, 0] * low[1, 0]
        (low,) = for_loop(i, column, [low])
        low[i, i] = np.sqrt(9 * a[i, i] - np.dot(low[i, :i], low[i, :i]))
        return [low]

    return np.sum(for_loop(4, row, [np.sin(a)])[0] ** 3)


@program
def size_changes_round_a_loop(x):
    return np.sum(for_loop(4, lambda i, y: [np.sin(y[1:] * y[:-1]) + x[i]], [x])[0])


@program
def size_depends_on_values(x):
    return np.sum(for_loop(3, lambda i, y: [np.cos(y[y > 0.62] / 2) * x[i] + 0.3], [x])[0] ** 2)


@program
def list_that_grows(x):
    def step(i, path):
        return [Push()(path, np.sin(path[-1]) * x[i], x[i] ** 2)]

    return np.sum(for_loop(5, step, [Push()(new_stack(FLOAT), x[0])])[0] ** 2)


@program
def all_pairs(x):
    def row(i, total):
        def pair(j, total):
            square = (x[i] - x[j]) ** 2
            return cond(square < 0.1, lambda: [total + np.exp(-square)], lambda: [total])

        return for_loop(i, pair, [total])

    return for_loop(8, row, [0.0])[0]


@program
def work_that_only_one_branch_needs(x):
    def step(i, u, total):
        before, wave = u[i], np.sin(u[i - 1] * total)
        u[i] = np.cos(before)
        after = np.exp(u[i - 2] * wave) * before

        def taken():
            return cond(after > 1.2, lambda: [total * after], lambda: [total + wave])

        return [u, *cond(wave > 0.3, taken, lambda: [total / 2 + 0.3])]

    return for_loop(6, step, [x * x, x[9]])[1]


@program
def iteration_for_each_element(x):
    def solve(i, roots, total):
        def newton(y, k):
            return [k < i % 3 + 1, (y + x[i] / y) / 2, k + 1]

        roots[i] = root = while_loop(True, newton, [x[i + 1], 0])[0]
        return [roots, total + np.sin(root)]

    roots, total = for_loop(5, solve, [np.zeros(5), 0.0])
    return np.sum(roots**3) * total


@program
def mixed_dtypes(x):
    def step(i, y, k):
        return [np.abs(np.exp(1j * y) * x[k] + y), (k * 5 + (y > 1)) % 7]

    return for_loop(5, step, [x[0], 1])[0]


@program
def tree_recursion(x):
    def halves(call, v, low, high):
        middle = (low + high) // 2

        def both():
            return [np.sin(call(v, low, middle)[0]) * call(v, middle, high)[0] + v[middle]]

        return cond(high - low < 2, lambda: [v[low] ** 2], both)

    index = ArrayType((), INDEX)
    return recursive(halves, [unsized(x), index, index], [SCALAR])(x, 0, 7)[0]


@program
def recursion_that_writes(x):
    def spread(call, v, i):
        def deeper():
            copy = v.copy()
            copy[i] = np.sin(copy[i] * copy[i - 1])
            (result,) = call(copy, i - 1)
            result[i] = result[i] * result[0]
            return [result]

        return cond(i > 0, deeper, lambda: [v])

    return np.sum(recursive(spread, [unsized(x), ArrayType((), INDEX)], [unsized(x)])(x, 4)[0] ** 2)


@program
def recursion_on_shorter_arrays(x):
    def shrink(call, v):
        return cond(v.shape[0] > 20, lambda: [v[0] * call(np.sin(v[1:]))[0]], lambda: [np.sum(v * v)])

    return recursive(shrink, [ArrayType((None,), FLOAT)], [SCALAR])(x)[0]


@program
def map_with_loops_and_sums(x):
    head = x[:2]

    def item(a, b):
        (y,) = while_loop(True, lambda y: [y < 3, y * (1.2 + np.sin(a * x[1]) ** 2)], [b])
        return [y * a, np.sin(y) * head]

    stacked, summed = mapped(item, x[:3], x[3:6], summed=1)
    return np.sum(stacked**2) * np.prod(summed)


@program
def checkpoints_in_a_loop(x):
    def block(y):
        return for_loop(3, lambda i, y: wrapped(CheckpointCall(), lambda y: [np.sin(y) * x[i] + y], y), [y])

    return np.sum(for_loop(2, lambda _, y: wrapped(CheckpointCall(), block, y), [x])[0])


def hidden_sine(x):
    """Only its rule has a derivative."""

    def derivative(primals, tangents):
        return [hidden_sine(primals[0])], [np.cos(primals[0]) * tangents[0]]

    return wrapped(CustomJvpCall(derivative), lambda x: [np.sin(StopGradient()(x))], x)[0]


def hidden_exp(x):
    def forward(primals):
        y = hidden_exp(primals[0])
        return [y], [y], lambda residuals, cotangents: [residuals[0] * cotangents[0]]

    return wrapped(CustomVjpCall(forward), lambda x: [np.exp(StopGradient()(x))], x)[0]


@program
def custom_rules_in_a_loop(x):
    return np.sum(for_loop(3, lambda i, y: [hidden_sine(y * x[i]) * hidden_exp(y / 4)], [x])[0])
