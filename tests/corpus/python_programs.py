"""Programs of which a part must run in Python. Each takes six floats."""

import contextlib
import heapq
import io
import itertools
import json
import logging
import math
import random
import statistics
import time
import warnings
from collections import Counter
from fractions import Fraction

import numpy as np
import scipy.integrate
import scipy.optimize
import scipy.sparse


def metropolis(x):
    rng = np.random.default_rng(4)
    place, samples, accepted = x[:2].copy(), [], 0
    for step in range(30):
        proposal = place + rng.normal(scale=0.5, size=2)
        if np.log(rng.random()) < place @ place - proposal @ proposal:
            place, accepted = proposal, accepted + 1
        samples.append(place)
        if step % 10 == 0:
            print("step %3d  rate %.2f" % (step, accepted / (step + 1)), end="\r", flush=True)  # noqa: UP031
    return np.array(samples), accepted


def global_generators(x):
    random.seed(2)
    spins = np.random.choice([-1, 1], size=(4, 4))
    for _ in range(20):
        i, j = np.random.randint(0, 4, 2)
        k = random.randrange(4)
        if random.random() < math.exp(-x[k] * spins[i, j] * spins[(i + 1) % 4, j]):
            spins[i, j] *= -1
    order = np.arange(6)
    np.random.shuffle(order)
    return spins, x[order], np.random.permutation(x), np.random.choice(6, p=x / x.sum()), random.choice([1, 2.5, "a"])


def gillespie(x):
    rng, count, times = np.random.RandomState(1), 10, [0.0]
    while count and times[-1] < 1:
        times.append(times[-1] + rng.exponential(1 / (count * x[0])))
        count += rng.choice([-1, 1]) + rng.poisson(x[:2]).sum() // 9
    return times, count, rng.multivariate_normal(x[:2], np.eye(2), count), rng.randn(*x.shape)


def progress_output(x):
    start = time.perf_counter()
    print("=" * 10, "values:", x, [x[0], 2], {"a": x[:2]}, sep="|")
    for i, value in enumerate(x, 1):
        print(f"{i:>3}/{len(x)} {value!r} {value:.{i}e}", "{:5.1%}".format(value), str(i).zfill(3), "#" * i)  # noqa: UP032
    print(", ".join(f"{value:.2f}" for value in x if value > 1), round(x[0], 1), np.round(x, 1).tolist())
    logging.getLogger("quiet").debug("%s", x)
    return time.perf_counter() >= start


def callbacks_of_scipy(x):
    calls = []

    def residual(t, power):
        calls.append(t)
        return t**power - x[0]

    root = scipy.optimize.brentq(residual, 0, 3, args=(2,))
    fit = scipy.optimize.minimize(lambda p: np.sum((p - x[:2]) ** 2), np.zeros(2))
    flow = scipy.integrate.solve_ivp(lambda t, y: -x[1] * y, (0, 1), x[:2])
    return root, len(calls), fit.x * 2, flow.y[:, -1]


def callback_assigns_to_a_variable(x):
    count = 0

    def integrand(t):
        nonlocal count
        count += 1
        return t * x[0]

    return scipy.integrate.quad(integrand, 0, 1)[0], count


def sparse_matrices(x):
    matrix = scipy.sparse.lil_matrix((6, 6))
    for i in range(6):
        matrix[i, i] = x[i]
        matrix[i, i - 1] -= 1
    matrix, y = matrix.tocsr(), x.copy()
    for _ in range(3):
        y += 0.1 * (matrix @ y)
    return y


def containers_with_runtime_keys(x):
    memo, seen, queue = {}, set(), []
    for value in x:
        key = int(2 * value)
        memo[key] = memo.get(key, 0.0) + value
        seen.add(key)
        heapq.heappush(queue, (value, key))
    return memo, sorted(seen), heapq.heappop(queue), Counter(int(v) for v in x).most_common(1)


def lists_of_mixed_things(x):
    states, notes, neighbours = [[1, 0]], [], [[] for _ in x]
    while len(states) < 3 * x[0] + 1:
        states.append(states[-1] + x[:2])
        notes.append("large" if states[-1][0] > 3 else None)
    for i, j in itertools.combinations(range(6), 2):
        if x[i] > x[j]:
            neighbours[i].append(j)
    return np.array(states), notes, neighbours


def text_and_other_numbers(x):
    options = json.loads('{"gain": 2.5, "terms": [1, 2, 3]}')
    words = f"{x[0]} {x[1]}".split()
    exact = sum(Fraction(1, n) for n in options["terms"])
    return _scaled(x, **options), float(words[1]), exact, statistics.median(x), dict(zip("ab", words))


def _scaled(x, gain, terms):
    return gain * x[terms]


def managers_of_python(x):
    with io.StringIO() as stream, contextlib.redirect_stdout(stream):
        for value in x:
            if value > 1.6:
                break
            print(value)
        text = stream.getvalue()
    return text, stream.closed


def floating_point_errors_are_raised(x):
    try:
        with np.errstate(invalid="raise"):
            return np.sqrt(x - 0.5)
    except FloatingPointError:
        return None


def warnings_are_recorded(x):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if x[0] > 1:
            warnings.warn("large", stacklevel=1)
    return len(caught)


def class_defined_inside(x):
    class Accumulator:
        total = 0.0

        def add(self, value):
            self.total += value * x[0]

    accumulator = Accumulator()
    for value in x:
        accumulator.add(value)
    return accumulator.total


def attributes_of_functions_and_exceptions(x):
    def square(value):
        square.calls += 1
        return value**2

    square.calls = 0
    try:
        raise ValueError("failed", square(x[0]))
    except ValueError as error:
        return error.args, square.calls


def _depth(v):
    return v if v < 0.3 else math.sqrt(1.5 - v) + _depth(v / 2)


def recursion_inside_try(x):
    try:
        return _depth(x[1])
    except ValueError:
        return x[0]


def variables_are_read_by_name(x):
    a, b = x[0], 2
    return eval("a * b"), "{a:.1f}".format(**locals())


class Walker:
    def __init__(self, x):
        self.__place = x + np.random.rand(6)
        print("made")

    def step(self):
        self.__place[0] += np.random.rand()
        return statistics.fmean(v for v in self.__place)


def object_is_handed_to_python_after_its_effects(x):
    walker = Walker(x)
    first = walker.step()
    gain = json.loads("2.0")
    return first * gain, json.dumps(walker, default=lambda w: len(vars(w))), walker.step()


def results_that_only_python_can_hold(x):
    return x.astype(np.float16), np.array(["a", "b"])[int(x[0])], 10 ** int(20 + x[0]) if x[0] > 9 else 2**70


def generator_is_sent_values(x):
    def running_total():
        total = 0.0
        while True:
            total += yield total

    totals = running_total()
    next(totals)
    return [totals.send(value) for value in x]


def objects_made_from_constants_are_changed(x):
    first, second, third = (scipy.sparse.csr_matrix(np.eye(2)) for _ in range(3))
    polynomial = np.poly1d([1.0, 2.0])
    if x[0] > 1:
        first.setdiag(3.0)
        polynomial.coeffs[0] = 5.0
    return first.sum(), second.sum() + third.sum(), polynomial(2.0)


class Counted:
    made = 0

    def __init__(self):
        Counted.made += 1
        self.number = self.made


def class_attribute_is_assigned(x):
    return Counted().number - Counted().number
