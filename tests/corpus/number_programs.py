"""Programs in which numbers of different types meet. Each takes a vector of any dtype and length."""

import math

import numpy as np


def sum_from_an_int(x):
    total = 0
    for v in x:
        total += v
    return total


def sum_of_some_from_a_float(x):
    total = 0.0
    for v in x:
        if v > 2:
            total += v
        elif v < -2:
            total -= v
    return total, total * np.float32(3)


def sum_of_positive_parts(x):
    total = 0
    for v in x:
        total += max(0, v)
    return total, -total, total * -1, abs(total)


def sum_of_clipped_items(x):
    return sum(min(3, max(0.5, v)) for v in x)


def builtin_sums(x):
    return sum(x), sum(v for v in x if v > 2), sum([v * 0.5 for v in x]), math.prod(v for v in x if v > 2)


def mean_of_some(x):
    total, count = 0.0, 0
    for v in x:
        if v > 2:
            total, count = total + v, count + 1
    return total / count


def reciprocal_of_a_sum(x):
    total = 0
    for v in x[x > 2]:
        total += v
    return 1 / total, total**2, total // 2, total % 2


def least_from_infinity(x):
    first = math.inf
    for v in x:
        if v < first:
            first = v
    return first, x - first


def greatest_from_zero(x):
    best = 0.0
    for v in x:
        best = max(best, abs(v))
    return best


def least_from_a_huge_int(x):
    best = 10**30
    for i in range(len(x)):
        if x[i] > 2:
            best = min(best, i)
    return best


def position_from_infinity(x):
    first = math.inf
    for i in range(len(x)):
        if x[i] > 2:
            first = min(first, i)
    return x[first:]


def extremes_of_several_types(x):
    return [(max(v, 300), min(v, 2.5), max(1, v, True), min((v, 1), key=abs)) for v in x]


def conditional_expressions(x):
    a = 1 if len(x) and x[0] > 2 else 0.5
    b = len(x) and x[-1]
    return a, b, a * b, a + x, b * x, isinstance(a, int), f"{a} {b}", np.full(2, a), np.sqrt(a), [7, 8][a > 0.7]


def flags_of_both_kinds(x):
    found = False
    for v in x:
        found = v > 2
    return found, found + found, ~found, found is False, not found


def sign_of_zero(x):
    scale = 0 if len(x) else 0.5
    return math.copysign(1, scale * -1), math.copysign(1, -scale), math.atan2(scale * -2, -1)


def recurrence_of_python_floats(x):
    position, speed = 1.0, 0
    for v in x:
        position, speed = position + 0.1 * speed, speed - 0.1 * position**2 / 3 + (v if v > 2 else 0)
    return position, speed, np.array([position, speed]), np.array((speed, 0))


def hash_that_wraps_only_in_numpy(x):
    h = 7
    for i, v in enumerate(x):
        h = h * 3 + (v if i == 2 else 1)
    return h


def stored_in_arrays(x):
    whole, single = np.zeros(len(x), int), np.zeros(len(x), np.float32)
    for i, v in enumerate(x):
        whole[i] = single[i] = 2**53 + 1 if v > 2 else 0.25
    return whole, single


def array_of_positive_parts(x):
    return np.array([max(0, v) for v in x]), np.array([max(0.0, v) for v in x])


def running_totals(x):
    totals = [0]
    for v in x:
        totals.append(totals[-1] + v)
    return totals, np.array(totals), totals[len(x) // 2]


def records_of_steps(x):
    t, records = 0, []
    for v in x:
        records.append((t, {"v": v if v > 2 else 0}))
        t += 0.5
    return records


def fewest_steps(x):
    steps = [math.inf] * (len(x) + 1)
    steps[0] = 0
    for i in range(len(x)):
        if x[i] != 1:
            steps[i + 1] = min(steps[i + 1], steps[i] + 1)
    return steps, steps[-1]


def table_from_zeros(x):
    table = [[0] * 20 for _ in range(20)]
    for i in range(len(x)):
        table[i + 1][i + 1] = table[i][i] + x[i]
    return [row[:6] for row in table[:6]]


def holes_among_numbers(x):
    items = [None] * 20
    for i in range(len(x)):
        items[i] = x[i] if x[i] > 2 else 0
    return items, items[len(x)], items[len(x) // 2]


def coefficients_by_position(x):
    weights = [1, 0.5, 2**60 + 1, True]
    return [weights[i % 4] for i in range(len(x))]


def states_from_an_int_array(x):
    states = [np.array([2**60 + 1, 0])]
    for v in x:
        states.append(states[-1] * 0.5 + v)
    return states, np.array(states)


def array_of_the_selected_pairs(x):
    return np.array([(i, i) for i in range(len(x)) if x[i] > 2]), np.sum([i for i in range(len(x)) if x[i] > 2])


def sorted_with_a_default(x):
    return sorted([0.5, *x, 2])


def _ramp(v):
    return 0 if v < 2 else v / 2


def vectorized_by_its_first_result(x):
    return np.vectorize(_ramp)(x) * 3


def along_an_axis_by_its_first_result(x):
    return np.apply_along_axis(lambda row: _ramp(row[0]), 1, x[:, None])


def recursive_sum(x):
    return 0 if len(x) == 0 else x[0] + recursive_sum(x[1:])


class _Meter:
    def __init__(self):
        self.total = 0


def attributes_in_a_long_list(x):
    meters = [_Meter() for _ in range(20)]
    for i in range(len(x)):
        meters[i].total += x[i]
    return [meter.total for meter in meters]
