"""Random graphs reuse old values at will, which tries fusion and in-place updates where programs seldom do."""

import random

import numpy as np
import pytest
from support.native_graphs import assert_same, native

from plaingrad.backends import vm
from plaingrad.ir import FLOAT, ArrayType, Builder, Function, verify
from plaingrad.primitives import elementwise, ufuncs
from plaingrad.primitives.control import Call, Map, cond, conform, for_loop, trace, while_loop
from plaingrad.primitives.elementwise import Cast, add, less, multiply, subtract
from plaingrad.primitives.indexing import POINT, Accumulate, Gather, Read, Scatter, ScatterAdd, Write
from plaingrad.primitives.products import matmul, scale_matmul
from plaingrad.primitives.reductions import Max, Sum
from plaingrad.primitives.shapes import Iota, broadcast, element_count, permute, reshape, size_atoms
from plaingrad.primitives.stacks import Push, new_stack, pop
from plaingrad.staging.staged import atom_of, wrap


class Writer:
    """Each method adds an operation on random earlier values, and returns its results. No size is ever zero."""

    def __init__(self, rng, values, counters, depth=0):
        self.rng, self.values, self.counters, self.depth = rng, list(values), list(counters), depth

    def write(self, count):
        plain = [self.unary, self.binary, self.binary, self.read, self.update, self.update, self.shift, self.view]
        plain += [self.reduce, self.product, self.indexed, self.stack]
        nested = [self.branch, self.loop, self.tape, self.map, self.recurse] if self.depth < 2 else []
        for _ in range(count):
            self.values += self.rng.choice(plain * 2 + nested)()
        return self

    def pick(self, test=lambda value: True):
        fitting = [value for value in self.values if test(value)]
        return self.rng.choice(fitting[-4:] if self.rng.random() < 0.6 else fitting)

    def array(self):
        return self.pick(lambda value: value.ndim)

    def fitting(self, shape):
        """A value that broadcasts to `shape`."""
        sizes = tuple(ArrayType([n if type(n) is int else atom_of(n) for n in shape], FLOAT).shape)
        return self.pick(
            lambda v: v.ndim <= len(sizes) and all(a in (1, b) for a, b in zip(v.type.shape[::-1], sizes[::-1]))
        )

    def like(self, value):
        same = [other for other in self.values if other.type == value.type]
        return self.rng.choice(same[-2:] if self.rng.random() < 0.8 else same)

    def below(self, size):
        return ufuncs.remainder(self.rng.choice([*self.counters, 0, 1]), size)

    def window(self, x):
        steps, starts, sizes = [], [], []
        for size in x.shape:
            half = ufuncs.floor_divide(add(size, 1), 2)
            step, start, length = self.rng.choice(
                [(POINT, self.below(size), None), (-1, subtract(size, 1), size), (2, 0, half), (1, 0, half)]
                + [(1, 0, size), (1, subtract(size, half), half)] * 2
            )
            steps, starts, sizes = [*steps, step], [*starts, start], sizes + [length] * (step != POINT)
        return tuple(steps), size_atoms([*starts, *sizes])

    def unary(self):
        return [self.rng.choice([ufuncs.sin, ufuncs.cos, elementwise.negative])(self.pick())]

    def binary(self):
        x = self.pick()
        y = self.fitting(x.shape)
        operation = self.rng.choice([add, subtract, ufuncs.maximum, elementwise.scale])
        return [operation(x, ufuncs.sin(y) if operation == elementwise.scale else y)]

    def read(self):
        x = self.array()
        steps, window = self.window(x)
        return [Read(steps)(x, *window)]

    def update(self):
        x = self.array()
        steps, window = self.window(x)
        old = Read(steps)(x, *window)
        values = self.fitting(old.shape)
        values = add(old, values) if self.rng.random() < 0.4 else values
        return [self.rng.choice([Write, Accumulate])(steps)(x, values, *window)]

    def shift(self):
        x = self.array()
        steps, sizes = (1,) * x.ndim, [*x.shape[:-1], subtract(x.shape[-1], 1)]
        left, right = self.rng.sample([size_atoms([0] * (x.ndim - 1) + [k, *sizes]) for k in (0, 1)], 2)
        moved = Read(steps)(x, *left)
        return [Write(steps)(x, self.rng.choice([moved, subtract(moved, Read(steps)(x, *right))]), *right)]

    def view(self):
        x = self.pick()
        axes = self.rng.sample(range(x.ndim), x.ndim)
        options = [lambda: permute(x, axes), lambda: reshape(x, x.shape[::-1])]
        options += [lambda: broadcast(self.fitting(x.shape), x.shape)]
        if x.ndim < 3:
            options += [lambda: reshape(x, [*x.shape, 1]), lambda: broadcast(x, [3, *x.shape])]
        return [self.rng.choice(options)()]

    def reduce(self):
        x = self.array()
        axes = tuple(sorted(self.rng.sample(range(x.ndim), self.rng.randint(1, x.ndim))))
        return [self.rng.choice([Sum, Max])(axes)(multiply(x, 0.1))]

    def product(self):
        x = self.pick(lambda value: value.ndim >= 2)
        y = permute(self.like(x), [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2])
        return [ufuncs.tanh(multiply(self.rng.choice([matmul, scale_matmul])(x, y), 0.01))]

    def indexed(self):
        x = self.array()
        indices = ufuncs.remainder(multiply(Iota()(self.rng.choice([3, 21])), 2), x.shape[0])
        part = Gather()(x, indices)
        return [part, self.rng.choice([Scatter, ScatterAdd])()(x, add(part, self.fitting(part.shape)), indices)]

    def stack(self):
        values = [self.pick(), self.pick()]
        stack = Push()(self.pick(lambda value: value.ndim == 1), *values)
        shorter, *popped = pop(stack, [value.shape for value in values])
        return [*popped, Sum((0,))(Push()(shorter, Cast(FLOAT)(element_count(stack.shape))))]

    def inner(self, values=(), counters=()):
        writer = Writer(self.rng, [*self.values, *values], [*self.counters, *counters], self.depth + 1)
        return writer.write(self.rng.randint(0, 4))

    def changed(self, values, counters=()):
        inner = self.inner(values, counters)
        return [inner.like(value) for value in values]

    def branch(self):
        models = [self.pick() for _ in range(2)]
        return cond(less(self.below(2), 1), lambda: self.changed(models), lambda: self.changed(models))

    def loop(self):
        initial = [self.pick() for _ in range(3)]
        types = [value.type for value in initial]
        if self.rng.random() < 0.6:
            return for_loop(self.below(4), lambda i, *carried: self.changed(carried, [i]), initial, types)

        def body(i, *carried):
            return [less(i, 2), add(i, 1), *self.changed(carried, [i])]

        return while_loop(True, body, [0, *initial], [atom_of(0).type, *types])[1:]

    def tape(self):
        x, iterations, stack_type = self.pick(), add(self.below(3), 1), ArrayType([None], FLOAT)

        def forward(i, stack, y):
            return [*cond(less(i, 2), lambda: [Push()(stack, y)], lambda: [stack]), *self.changed([y], [i])]

        def backward(i, stack, total):
            shorter, y = cond(less(i, 2), lambda: pop(stack, [x.shape]), lambda: [stack, total])
            return [shorter, subtract(wrap(conform(y, x.type)), total)]

        stack, y = for_loop(iterations, forward, [new_stack(FLOAT), x], [stack_type, x.type])
        return [for_loop(iterations, backward, [stack, start], [stack_type, x.type])[1] for start in (x, y)]

    def map(self):
        x = self.array()

        def body(item):
            return [*self.changed([item]), *self.changed([item])]

        region = trace(body, [ArrayType(x.type.shape[1:], FLOAT)])
        stacked, total = map(wrap, Map(1).emit(*size_atoms(x.shape[:1]), x.atom, regions=(region,)))
        return [stacked, multiply(total, 0.1)]

    def recurse(self):
        arguments = [self.pick(lambda v: v.ndim == 0), self.pick(lambda v: v.ndim == 2), self.pick()]
        types = [ArrayType([n if type(n) is int else None for n in a.type.shape], FLOAT) for a in arguments]
        function = Function("walk", tuple(types))

        def call(level, values):
            results = Call(function).emit(*map(atom_of, [level, *values]))
            return [wrap(conform(result, value.type)) for result, value in zip(results, values)]

        def body(level, *params):
            writer = Writer(self.rng, params, [level], 1)
            writer.values.append(Sum((0,))(params[1]))

            def deeper():
                return writer.changed(call(subtract(level, 1), writer.changed(params)))

            return cond(less(level, 1), lambda: params, deeper)

        with Builder():
            function.body = trace(body, [atom_of(0).type, *types])
        return call(self.below(3), arguments)


def check(seed):
    rng = random.Random(seed)
    n, m = (rng.choice([1, 2, 3, 5, 19, 37]) for _ in range(2))
    shapes = [(n, m), (m,), (), (n, m), (4,)]
    arguments = [np.random.default_rng([seed, k]).normal(size=shape) for k, shape in enumerate(shapes)]
    with Builder() as builder:
        counter, first = (
            builder.param(atom_of(0).type),
            builder.param(ArrayType([rng.choice([size, None]) for size in (n, m)], FLOAT)),
        )
        rest = [first.type.shape[1:], (), first.type.shape, (4,)]
        params = [first, *(builder.param(ArrayType(shape, FLOAT)) for shape in rest)]
        writer = Writer(rng, map(wrap, params), [wrap(counter)]).write(rng.randint(3, 12))
        results = [*writer.values[-2:], *(writer.pick() for _ in range(2)), writer.like(wrap(first))]
    graph = builder.finish(map(atom_of, results))
    verify(graph)
    executable = native(graph, written=(1,))
    for count in (3, 4):
        expected = [np.copy(result) for result in vm.run(graph, count, *arguments)]
        given = list(map(np.copy, arguments))
        assert_same([*executable(count, *given), given[0]], expected)
        assert_same(given[1:], arguments[1:])


@pytest.mark.parametrize("seed", range(60))
def test_native_code_agrees_with_the_vm(seed):
    check(seed)
