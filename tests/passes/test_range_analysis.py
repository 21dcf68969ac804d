"""The prover never proves what is false: random index arithmetic gives the same values before and after it."""

import random

import numpy as np
import pytest

from plaingrad.backends.vm import run
from plaingrad.ir import INDEX, ArrayType
from plaingrad.passes import lower, simplify
from plaingrad.primitives import checks, elementwise, ufuncs
from plaingrad.primitives.control import cond, for_loop, trace, while_loop

INTEGER = ArrayType((), INDEX)
ARITHMETIC = [
    *[elementwise.add, elementwise.subtract] * 2,
    elementwise.multiply,
    elementwise.bitwise_and,
    *[ufuncs.maximum, ufuncs.minimum] * 2,
    ufuncs.floor_divide,
    ufuncs.remainder,
    ufuncs.right_shift,
    checks.ExactAdd(),
    checks.ExactSubtract(),
    checks.ExactMultiply(),
]
TESTS = [getattr(elementwise, name) for name in "less less_equal greater greater_equal equal not_equal".split()]
EXTREMES = [2**63 - 1, 2**63 - 2, -(2**63), -(2**63) + 1, 2**62]


def program(rng, values, depth):
    """Stages random steps, and returns a digest of all their results."""
    values, known = list(values), len(values)

    def pick():
        return np.int64(rng.randint(-3, 4)) if rng.random() < 0.3 else rng.choice(values[-6:])

    def nested(*more):
        return program(random.Random(seed), [*values, *more], depth - 1)

    for _ in range(6):
        kind, seed, x, y = rng.random(), rng.random(), rng.choice(values[-4:]), pick()
        if kind < 0.5:
            values.append(rng.choice(ARITHMETIC)(x, y))
        elif kind < 0.55:
            values.append(checks.CheckIndex(0)(x, ufuncs.minimum(ufuncs.maximum(y, 7), 9)))
        elif kind < 0.75 or not depth:
            values.append(elementwise.where(rng.choice(TESTS)(x, y), pick(), pick()))
        elif kind < 0.85:
            values += cond(rng.choice(TESTS)(x, y), lambda: [nested(x)], lambda: [nested(x, x)])
        elif kind < 0.95:
            count, step = ufuncs.maximum(ufuncs.minimum(x, 5), 0), rng.randint(-2, 2)
            values += for_loop(count, lambda i, k, s: [elementwise.add(k, step), s ^ nested(k, count, i)], [y, x])
        else:
            start, stop = (ufuncs.remainder(value, 5) for value in (x, y))
            values += while_loop(start < stop, lambda i, s: [i + 1 < stop, i + 1, s ^ nested(stop, i)], [start, x])
    digest = values[0]
    for value in values[known:]:
        digest = (digest << 1) ^ value
    return digest


def outcome(graph, arguments):
    try:
        with np.errstate(all="ignore"):
            return int(run(graph, *map(np.int64, arguments))[0])
    except (IndexError, OverflowError):
        return "refused"


@pytest.mark.parametrize("batch", range(4))
def test_random_index_arithmetic_keeps_its_values(batch):
    for seed in range(batch * 12, batch * 12 + 12):
        rng = random.Random(seed)
        graph = trace(lambda *params: [program(rng, params, depth=2)], [INTEGER] * 3)
        rewritten = lower(simplify(graph), runs=lambda primitive: True)
        for _ in range(12):
            arguments = [rng.choice(EXTREMES) if rng.random() < 0.1 else rng.randint(-4, 6) for _ in range(3)]
            assert outcome(rewritten, arguments) == outcome(graph, arguments), (seed, arguments)
