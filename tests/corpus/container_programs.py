"""Dicts, sets, tuples and iteration, an idiom a function. Each maps six floats to one."""

import collections
import copy
import functools
import itertools
import math
import operator

import numpy as np


def dict_methods(x):
    rates = dict.fromkeys("abc", 0.0) | dict(zip("de", x))
    rates.update(a=x[2])
    rates.setdefault("f", x[3])
    for name in rates:
        rates[name] += rates.get("z", 1.0) * x[4]
    del rates["b"]
    return rates.pop("a") * sum(rates.values()) + len({**rates, "g": 1}) + ("b" in rates)


def dict_of_lists_grows(x):
    log = {"loss": [], "step": []}
    for k in range(int(3 + 2 * x[0])):
        log["loss"].append(np.sum(x**k))
        log["step"].append(k)
    return np.dot(log["loss"], log["step"])


def dict_with_keys_made_from_a_counter(x):
    params = {}
    for layer in range(1, 4):
        params["W" + str(layer)] = x[:layer] * layer
        params[f"b{layer}"] = x[layer]
    return sum(params[f"W{k}"].sum() * params["b%d" % k] for k in range(1, len(params) // 2 + 1))  # noqa: UP031


def dict_is_read_at_a_runtime_key(x):
    weights = {0: x[0], 1: x[1] ** 2, 3: 0.5}
    return sum(weights.get(int(2 * value), x[2]) * value for value in x) + weights[int(x[0] > 1)]


def dict_is_written_at_a_runtime_key(x):
    totals = {"small": 0.0, "large": 0.0}
    for value in x:
        totals["small" if value < 1 else "large"] += value**2
    return totals["small"] / totals["large"]


def dict_chooses_its_best_key(x):
    scores = {"a": x[0], "b": x[1], "c": x[2]}
    best = max(scores, key=scores.get)
    return scores[best] ** 2 + (best == "b")


def default_dict(x):
    groups, totals = collections.defaultdict(list), collections.defaultdict(float)
    for name, value in zip("abacab", x):
        groups[name].append(value)
        totals[name] += value**2
    return sum(np.prod(values) * totals[name] for name, values in groups.items())


def ordered_dict(x):
    layers = collections.OrderedDict([("first", x[0])], second=x[1])
    layers["third"] = x[2]
    return functools.reduce(lambda a, b: a * b + 1, layers.values())


def bounded_deque(x):
    recent, total = collections.deque(maxlen=3), 0.0
    for k in range(int(5 + 3 * x[0])):
        recent.append(x[k % 6] * k)
        total += np.mean(recent) * recent[0]
    return total


def deque_is_a_queue(x):
    queue, total = collections.deque([x[0], x[1]]), 0.0
    while queue:
        value = queue.popleft()
        total += value**2
        if value > 0.4:
            queue.appendleft(value / 3)
    return total


def sets_of_constants(x):
    fixed = {0, 3} | {5}
    free = sorted(set(range(6)) - fixed)
    return sum(x[i] ** 2 for i in range(6) if i not in fixed) + x[free].prod()


def tuples_are_unpacked(x):
    (a, b), *middle, [c, d] = x[:2], x[2], x[3], x[4:]
    for _ in range(int(2 + 2 * x[0])):
        a, b, (c, d) = b, a + c, (d, c * 0.5)
    return a * b + sum(middle) * d


def tuple_grows(x):
    values = ()
    for i in range(3):
        values += (x[i] * i,)
    return values[1] * values[-1] + ((1, x[0]) < (1, x[1]))


def containers_are_copied(x):
    original = {"a": x * 2, "b": [x[0], x * 3]}
    shallow, deep = copy.copy(original), copy.deepcopy(original)
    shallow["a"][0] = 5
    deep["b"][1][1] = 7
    return original["a"] @ original["b"][1] + deep["a"] @ deep["b"][1]


def comprehensions(x):
    squares = [a * b for i, a in enumerate(x) for b in x[:i] if a > b]
    by_name = {name: value for name, value in zip("abc", x)}
    return sum(squares) + by_name["b"] * len({i % 2 for i in range(5)}) + sum(y for v in x if (y := v * v) > 1)


def generators(x):
    def powers(base):
        value = 1.0
        while True:
            yield value
            value *= base

    def both():
        yield x[0]
        yield from x[3:]

    total = sum(itertools.islice(powers(x[1]), 4)) + sum(v * k for k, v in enumerate(both()))
    for power in powers(1 + x[0]):
        if power > 20:
            return total + power


def generator_is_advanced_by_hand(x):
    def walk():
        place = x[0]
        while True:
            place = np.cos(place) * x[1]
            yield place

    steps = walk()
    first = next(steps)
    return first * next(steps) + sum(next(steps) for _ in range(int(2 + x[0])))


def iterator_is_advanced_by_hand(x):
    values = iter(x)
    total = next(values)
    for value in values:
        total = total * value + 1
    return total + next(values, 3.0) + next(v for v in x if v > 1.5)


def builtins_over_iterables(x):
    order = sorted(range(6), key=lambda i: -x[i])
    total = sum(map(operator.mul, x, reversed(order))) + sum(filter(lambda v: v > 1, x)) + sorted(x)[1]
    total += max(zip(x, range(6)))[0] + min(x[0], x[1], 1.0) + max(enumerate(x), key=operator.itemgetter(1))[0]
    return total + any(v > 2 for v in x) + all(x > 0.4) + math.prod(x[:3]) + math.fsum(v for v in x)


def builtins_on_numbers(x):
    whole, part = divmod(x[0] * 7, 2)
    return whole + part + round(x[1]) + round(x[2], 1) + abs(-x[3]) + pow(x[4], 2) + isinstance(x[0], float)


def combinatorial_itertools(x):
    total = sum(a * b for a, b in itertools.combinations(x, 2))
    total += sum(x[i] * x[j] ** 2 for i, j in itertools.product(range(2), range(1, 4)))
    total += sum(a * b**2 * c**3 for a, b, c in itertools.permutations(x[:3]))
    return total + sum(a * b for a, b in itertools.combinations_with_replacement(x[:3], 2))


def sequential_itertools(x):
    total = sum(itertools.accumulate(x, operator.mul)) + sum(b / a for a, b in itertools.pairwise(x))
    total += sum(itertools.chain(x[:2], [1.0])) + sum(map(operator.mul, x, itertools.cycle([1, -1])))
    total += sum(itertools.takewhile(lambda v: v < 1.6, x)) + sum(itertools.dropwhile(lambda v: v < 1.6, x))
    total += sum(a * b for a, b in itertools.zip_longest(x, x[:2], fillvalue=2.0))
    return total + sum(itertools.compress(x, x > 1)) + sum(itertools.filterfalse(lambda v: v > 1, x))


def arrays_from_iterators(x):
    squares = np.fromiter((v * v for v in x if v > 0.6), float)
    return squares.sum() + np.array(list(map(math.sin, x))) @ x + sum(v * i for (i,), v in np.ndenumerate(x))


def generators_are_zipped(x):
    def batches(size):
        while True:
            for start in range(0, 6, size):
                if x[start] > 0.5:
                    yield x[start : start + size]
                else:
                    yield from x.reshape(3, 2)

    rates = (0.9**k for k in range(7) if k != 2)
    return sum(rate * batch[0] * other for batch, rate, other in zip(batches(2), rates, (v * v for v in x)))


def dict_gains_its_keys_on_the_first_iteration(x):
    params, speeds = {"a": x[:2] * 1, "b": x[2]}, {}
    for _ in range(int(3 + 2 * x[0])):
        for name in params:
            speeds[name] = 0.9 * speeds.get(name, 0.0) - 0.1 * params[name] ** 2
            params[name] += speeds[name]
    counts = {}
    while params["b"] < 3:
        counts["calls"] = counts.get("calls", 0) + 1
        params["b"] = abs(params["b"]) + 0.5 * counts["calls"]
    return params["a"].sum() * params["b"]


def running_product_of_ints_grows_past_64_bits(x):
    factorial, total = 1, 0.0
    for n in range(1, 25):
        factorial *= n
        total += x[0] ** n / factorial
    return total


def keys_are_a_set(x):
    rates = {"a": x[0], "b": x[1]}
    return sum(rates[name] for name in rates.keys() & {"b", "c"}) * (rates.keys() == {"b": 0, "a": 0}.keys())
