"""Random loops and maps, in lanes and over threads wherever that is allowed, agree with the VM.

Many of them have iterations that depend on each other, and so try the analysis as much as the code.
"""

import random

import numpy as np
import pytest
from support.native_graphs import assert_same, eager_iterations, program_of

from plaingrad import passes
from plaingrad.backends import vm
from plaingrad.backends.cpu.lowering import runs
from plaingrad.ir import FLOAT, INDEX, ArrayType, Builder, verify
from plaingrad.primitives import ufuncs
from plaingrad.primitives.checks import CheckIndex, ExactAdd, require
from plaingrad.primitives.control import Map, cond, for_loop, trace, while_loop
from plaingrad.primitives.elementwise import Cast, add, less, multiply, scale, subtract, where
from plaingrad.primitives.indexing import POINT, Accumulate, Read, Write, read_item
from plaingrad.primitives.products import matmul
from plaingrad.primitives.python import Raise
from plaingrad.primitives.reductions import Max, Sum
from plaingrad.primitives.shapes import broadcast, permute, reshape, size_atoms
from plaingrad.primitives.stacks import Push, new_stack, pop
from plaingrad.staging.staged import atom_of, wrap

ROWS, MOST_ITERATIONS, STACK = 80, 37, ArrayType([None], FLOAT)


class Iteration:
    """Writes one iteration. `state` is a scalar sum, a small sum, two arrays with their `habits`, and a wide one."""

    def __init__(self, rng, counter, sources, state, habits):
        self.rng, self.counter, self.sources, self.state, self.habits = rng, counter, sources, list(state), habits
        self.counters, self.depth = [], 0
        self.values = [Cast(FLOAT)(counter) * 0.3]
        self.values += [self.window(sources[0], self.index(), 3)[0], wrap(atom_of(0.25))]

    def write(self, count):
        options = [self.unary, self.binary, self.binary, self.small, self.load, self.load, self.guard]
        options += [self.add_up, self.update, self.update, self.spread] if self.state else []
        options += [self.branch, self.branch, self.loop, self.tape] if self.depth < 2 else []
        for _ in range(count):
            self.values += self.rng.choice(options)()
        return self

    def pick(self, ndim=None):
        fitting = [value for value in self.values if ndim in (None, value.ndim)]
        return self.rng.choice(fitting[-3:] if self.rng.random() < 0.6 else fitting)

    def below(self, limit):
        """An integer that depends on the data."""
        return ufuncs.remainder(Cast(INDEX)(ufuncs.sin(self.pick(0)) * 40 + 0.123), limit)

    def index(self):
        i = self.counter
        options = [lambda: i, lambda: i, lambda: add(i, 1), lambda: multiply(i, 2), lambda: add(multiply(i, 2), 1)]
        options += [lambda: subtract(MOST_ITERATIONS, i), lambda: add(i, 40), lambda: 78, lambda: self.below(ROWS)]
        options += [lambda k=k: k for k in self.counters] + [lambda k=k: add(i, k) for k in self.counters]
        return self.rng.choice(options)()

    def window(self, array, row, size=None):
        """A read, and its steps and operands."""
        size = size or self.rng.choice([1, 1, 3])
        column = self.rng.choice([0, 2, *self.counters, self.below(3)]) if size == 1 else 0
        steps, window = (POINT, POINT if size == 1 else 1), size_atoms([row, column, size][: 2 + (size > 1)])
        return Read(steps)(array, *window), steps, window

    def unary(self):
        return [self.rng.choice([ufuncs.sin, ufuncs.tanh, ufuncs.absolute])(self.pick())]

    def binary(self):
        x, y = self.pick(), self.pick()
        options = [add, subtract, ufuncs.maximum, lambda x, y: scale(x, ufuncs.cos(y))]
        return [self.rng.choice([*options, lambda x, y: where(less(x, 0.4), x, y)])(x, y)]

    def small(self):
        x, y, zero = self.pick(1), self.pick(1), atom_of(0)
        outer = matmul(reshape(ufuncs.tanh(x), [3, 1]), reshape(y, [1, 3]))
        options = [lambda: Sum((0,))(x), lambda: Max((1,))(permute(outer, [1, 0])), lambda: Sum((0, 1))(outer)]
        options += [lambda: read_item(x, 1), lambda: broadcast(self.pick(0), [3]), lambda: Read((-1,))(x, 2, 3)]
        options += [lambda: Write((POINT,))(x, self.pick(0), zero), lambda: Accumulate((1,))(x, self.pick(0), 1, 2)]
        return [self.rng.choice(options)()]

    def load(self):
        grid, line = self.sources
        options = [lambda: self.window(grid, self.index())[0], lambda: read_item(line, self.index())]
        options += [lambda: read_item(read_item(grid, self.index()), self.below(3))]
        options += [lambda: read_item(line, CheckIndex(0)(ExactAdd()(self.index(), self.rng.choice([-9, 0])), ROWS))]
        options += [lambda: Read((self.rng.choice([1, 2]),))(line, self.counter, 3)]
        return [self.rng.choice(options)()]

    def guard(self):
        limit = self.rng.choice([30, 99, 99, 99, 99])
        if self.rng.random() < 0.7:
            require(less(self.counter, limit), ValueError, f"{self.rng.random()} {{}}", self.counter)
        else:
            cond(less(self.counter, limit), list, lambda: Raise(KeyError).emit(self.counter.atom))
        return []

    def add_up(self):
        slot = self.rng.randrange(2)
        self.state[slot] = self.rng.choice([add, subtract])(self.state[slot], self.pick(None if slot else 0))
        return self.state[slot : slot + (self.rng.random() < 0.05)]

    def update(self):
        slot = self.rng.randrange(2)
        row, kinds = self.habits[slot]
        old, steps, window = self.window(self.state[2 + slot], row if self.rng.random() < 0.8 else self.index())
        if (kind := self.rng.choice(kinds)) is Read:
            return [old]
        self.state[2 + slot] = kind(steps)(self.state[2 + slot], self.pick(None if old.ndim else 0), *window)
        for column in self.rng.sample(range(3), self.rng.choice([0, 0, 2, 3])):
            self.state[2 + slot] = kind((POINT, POINT))(self.state[2 + slot], self.pick(0), row, column)
        return []

    def spread(self):
        """Add to some neighbours in a row, as the adjoint of a stencil does."""
        centre, row = self.rng.choice([self.counter, subtract(MOST_ITERATIONS, self.counter)]), self.rng.randrange(2)
        for shift in self.rng.choices(range(9), k=self.rng.randint(1, 4)):
            self.state[4] = Accumulate((POINT, POINT))(self.state[4], self.pick(0), row, add(centre, shift))
        return []

    def inner(self, state, values=(), counters=()):
        """A scalar, a vector and the state, after a few more operations."""
        inner = Iteration.__new__(Iteration)
        vars(inner).update(vars(self), state=list(state), values=[*self.values, *values], depth=self.depth + 1)
        inner.counters = [*self.counters, *counters]
        inner.write(self.rng.randint(0, 3))
        return [inner.pick(0), inner.pick(1), *inner.state]

    def take(self, results):
        self.state = results[2:]
        return results[:2]

    def condition(self):
        return less(self.rng.choice([self.below(4), self.counter, *self.counters]), self.rng.choice([1, 2, 20]))

    def branch(self):
        return self.take(cond(self.condition(), lambda: self.inner(self.state), lambda: self.inner(self.state)))

    def count(self):
        return self.rng.choice([3, self.below(4), ufuncs.remainder(self.counter, 4), *self.counters])

    def loop(self):
        initial, count = [self.pick(0), self.pick(1), *self.state], self.count()
        types = [value.type for value in initial]
        if self.rng.random() < 0.6:
            return self.take(for_loop(count, lambda k, *x: self.inner(x[2:], x[:2], [k]), initial, types))

        def body(k, *x):
            return [less(add(k, 1), count), add(k, 1), *self.inner(x[2:], x[:2], [k])]

        return self.take(while_loop(less(0, count), body, [0, *initial], [atom_of(0).type, *types])[1:])

    def tape(self):
        count, limit, x = self.count(), self.rng.choice([None, self.below(3)]), self.pick()

        def is_kept(k):
            return limit is None or less(k, limit)

        def forward(k, stack, y):
            (longer,) = cond(is_kept(k), lambda: [Push()(stack, y, self.pick(0))], lambda: [stack])
            return [longer, ufuncs.sin(y) + 1]

        def backward(k, stack, y):
            def step():
                shorter, top, other = pop(stack, [x.shape, ()])
                return [shorter, top * other - y]

            return cond(is_kept(k), step, lambda: [stack, y])

        state = for_loop(count, forward, [new_stack(FLOAT), x], [STACK, x.type])
        return for_loop(count, backward, state, [STACK, x.type])[1:]


def write_loop(rng, count, sources, initial):
    def habits(i):
        rows = [i, i, 79, multiply(i, 2), subtract(MOST_ITERATIONS, i), ufuncs.remainder(multiply(i, i), 5), 3]
        return [(rng.choice(rows), rng.choice([[Accumulate], [Write], [Read, Write, Accumulate]])) for _ in range(2)]

    def body(i, tape, *state, pops=False):
        iteration = Iteration(rng, i, sources, state, habits(i))
        if pops:
            tape, *popped = pop(tape, [(3,), ()])
            iteration.values += popped
        iteration.write(rng.randint(2, 7))
        for step in (iteration.update, iteration.add_up, iteration.update, iteration.spread):
            step()
        return [Push()(tape, iteration.pick(1), iteration.pick(0)) if has_tape and not pops else tape, *iteration.state]

    has_tape, types = rng.random() < 0.3, [STACK, *(value.type for value in initial)]
    results = for_loop(count, body, [new_stack(FLOAT), *initial], types)
    if has_tape:
        return for_loop(count, lambda *params: body(*params, pops=True), results, types)
    return results[1:]


def write_map(rng, count, sources):
    def body(i, row):
        iteration = Iteration(rng, i, sources, [], [])
        iteration.values.append(read_item(row, iteration.below(3)) if rng.random() < 0.3 else row)
        iteration.write(rng.randint(2, 8))
        return [
            iteration.pick(),
            less(iteration.pick(0), 0.4),
            iteration.values[-1],
            iteration.pick(),
            iteration.pick(),
        ]

    region = trace(body, [atom_of(0).type, ArrayType([3], FLOAT)])
    items = Read((1,))(np.arange(ROWS), 0, count), Read((2, 1))(sources[0], 1, 0, count, 3)
    return Map(2).emit(count.atom, *map(atom_of, items), regions=(region,))


def outcome(function, *args):
    try:
        return function(*args)
    except (ValueError, KeyError) as error:
        return repr(error)


def check(seed):
    """Give the kinds of the backend's remarks."""
    rng = random.Random(seed)
    arguments = [np.random.default_rng([seed, k]).normal(size=shape) for k, shape in enumerate([(ROWS, 3), ROWS])]
    with Builder() as builder:
        count = wrap(builder.param(atom_of(0).type))
        grid, line = (wrap(builder.param(ArrayType(argument.shape, FLOAT))) for argument in arguments)
        if rng.random() < 0.3:
            results = write_map(rng, count, (grid, line))
        else:
            initial = [read_item(line, 0), read_item(grid, 0), grid, ufuncs.cos(grid), broadcast(line, [2, ROWS])]
            results = write_loop(rng, count, (grid, line), initial)
    graph = builder.finish(map(atom_of, results))
    verify(graph)
    with eager_iterations():
        program = program_of(passes.lower(graph, runs))
    executable = program.link()
    for iterations in (0, 21, MOST_ITERATIONS):
        expected, found = (
            outcome(vm.run, graph, iterations, *arguments),
            outcome(executable, np.array(iterations), *arguments),
        )
        if isinstance(expected, str):
            assert found == expected
        else:
            assert_same(found, expected)
    return {remark.kind for remark in program.remarks}


@pytest.mark.parametrize("first", range(0, 40, 10))
def test_independent_iterations_agree_with_the_vm(first):
    assert {"vectorised", "threaded"} <= set().union(*map(check, range(first, first + 10)))
