"""Lists, an idiom a function. Each maps six floats to one."""

import itertools
import math

import numpy as np


def list_grows_and_becomes_an_array(x):
    values = []
    while sum(values) < 5:
        values.append(x[len(values) % 6] ** 2)
    return np.array(values) @ np.arange(len(values)) + values[-1] + np.mean(values[1:])


def list_is_a_stack(x):
    stack, total = [(0.0, x[0])], 0.0
    while stack:
        low, high = stack.pop()
        if high - low < 0.3:
            total += (high - low) * math.sin(high)
        else:
            stack.extend([(low, (low + high) / 2), ((low + high) / 2, high)])
    return total


def list_is_a_queue(x):
    queue, total = [x[0]], 0.0
    while queue:
        value = queue.pop(0)
        total += value
        if value > 0.3:
            queue += [value * 0.5, value * 0.3]
    return total


def list_is_a_bounded_history(x):
    history = []
    for k in range(int(6 + 3 * x[0])):
        history.append(x * k)
        if len(history) > 3:
            del history[0]
    return np.sum(history[0] * history[-1])


def list_grows_at_the_front(x):
    values = []
    for k in range(int(3 + 3 * x[0])):
        values.insert(0, x[k % 6] * k)
    values.reverse()
    values.insert(2, x[1])
    return np.dot(values, np.arange(len(values)))


def list_of_numbers_is_an_array(x):
    weights = [0.0] * len(x)
    for i in range(len(x)):
        weights[i] = x[i] * weights[i - 1] + 1
    return np.dot(weights, x) + np.sum(x * [1, 2, 3, 4, 5, 6])


def table_of_lists(x):
    n = len(x)
    table = [[0.0] * (n + 1) for _ in range(n + 1)]
    for i in range(1, n + 1):
        for j in range(1, n + 1):
            table[i][j] = max(table[i - 1][j], table[i][j - 1]) + x[i - 1] * np.sin(x[j - 1] + i)
    return table[n][n] + table[-2][3]


def table_of_lists_of_runtime_size(x):
    n = int(3 + 2 * x[0])
    table = [[0 for _ in range(n)] for _ in range(n)]
    for i in range(n):
        table[i][0] = x[i % 6]
        for j in range(1, i + 1):
            table[i][j] = table[i][j - 1] * table[i - 1][j - 1] + 0.1
    return table[-1][-1] + np.array(table).sum()


def triangle_of_lists(x):
    rows = [[x[0]]]
    for i in range(1, 5):
        row = [x[i]]
        for j in range(1, i + 1):
            row.append(row[j - 1] + (row[j - 1] - rows[i - 1][j - 1]) / (4**j - 1))
        rows.append(row)
    return rows[-1][-1]


def list_of_arrays_is_written_in_place(x):
    layers = [x * k for k in range(1, 4)]
    for _ in range(int(2 + 2 * x[0])):
        for i in range(len(layers)):
            layers[i] -= 0.1 * layers[i - 1] ** 2
            layers[i][0] = x[1]
    return np.sum(layers)


def list_of_arrays_of_different_shapes(x):
    weights = [np.outer(x[:4], x), np.outer(x[:2], x[:4]), x[None, :2]]
    activations = [x]
    for i in range(len(weights)):
        activations.append(np.tanh(weights[i] @ activations[-1] / 4))
    return sum(np.sum(a**2) for a in reversed(activations))


def history_of_an_array_that_is_then_written(x):
    state, history = x.copy(), []
    for _ in range(int(3 + 2 * x[0])):
        state = state * 0.9
        state[0] += 1
        history.append(state)
    history = np.array(history)
    history[0] *= 2
    return history.sum()


def list_of_none_is_filled(x):
    values = [None] * len(x)
    for i in range(len(x)):
        values[i] = x[i] * (values[i - 1] if i else 1.0)
    return sum(values)


def list_of_records(x):
    records = []
    for k in range(int(3 + 2 * x[0])):
        records.append({"step": k, "value": x[k % 6] ** 2, "state": x * k})
    best = min(records, key=lambda record: record["value"])
    return best["state"].sum() + sum(record["step"] * record["value"] for record in records)


def pairs_are_unzipped(x):
    pairs = [(k, x[k % 6] * k) for k in range(int(3 + 2 * x[0]))]
    steps, values = zip(*pairs)
    return np.dot(steps, values)


def list_methods(x):
    values = list(x)
    values.sort(reverse=True)
    values.remove(max(values))
    values[1:3] = [values[0] * 2]
    return values.index(min(values)) * values[1] + (x[0] in values) + values.count(values[0]) + len(values + values)


def list_is_cleared_and_sliced(x):
    window, total = [], 0.0
    for k in range(int(8 + 3 * x[0])):
        window.append(x[k % 6])
        window = window[-3:]
        total += max(window) * k
        if k == 4:
            window.clear()
    return total


def lists_are_concatenated_in_a_loop(x):
    coefficients = [1.0]
    for root in x:
        coefficients = [a - root * b for a, b in zip(coefficients + [0], [0] + coefficients)]
    return coefficients[2] + coefficients[-1]


def arrays_become_lists(x):
    rows = x.reshape(2, 3).tolist()
    return rows[1][2] * sum(x.tolist()) + sum(v * v for v in x.reshape(2, 3).flat) + np.sum(tuple(x[x > 1]))


def list_of_runtime_length_is_joined(x):
    parts = []
    for k in range(int(2 + 2 * x[0])):
        parts.append(x[:3] * k)
    return np.sum(np.concatenate(parts) ** 2) + np.vstack(parts)[-1, 1] + np.column_stack(parts)[1, -1]


def ragged_list_is_joined(x):
    parts = []
    for k in range(1, 5):
        parts.append(x[:k] * k)
    return np.sum(np.concatenate(parts) ** 2)


def large_table_of_lists(x):
    n = 300
    table = [[0] * n for _ in range(n)]
    for i in range(1, 9):
        row = table[i]
        for j in range(1, 9):
            row[j] = table[i - 1][j] * 0.5 + row[j - 1] * 0.25 + x[(i + j) % 6]
            table[j][i] += 0.1 * x[0]
    return table[8][8] + sum(table[3]) + sum(row[2] for row in table)


def three_levels_of_lists(x):
    n = int(2 + 2 * x[0])
    cube = [[[0.0] * n for _ in range(n)] for _ in range(n)]
    for i, j, k in itertools.product(range(n), repeat=3):
        cube[i][j][k] = x[(i + j + k) % 6] + 0.5 * cube[i - 1][j][k - 1]
    cube[1][0] = [x[0]] * n
    return np.sum(np.array(cube) ** 2)


def rows_of_a_table_are_built_one_by_one(x):
    table = [[1.0] * 3]
    while table[-1][0] < 9:
        row = []
        for j in range(3):
            row.append(table[-1][j] * (1 + x[j]))
        table.append(row)
    return sum(a * b for a, b, _ in table) + sum(max(column) for column in zip(*table))


def arrays_in_a_growing_list_are_written(x):
    states = [x.copy()]
    while states[-1][0] < 9:
        states.append(states[-1] * 2)
        states[-1][1] = states[-2][2]
        states[0] += 0.1
    return np.sum(np.array(states) ** 2)


def long_list_of_pairs(x):
    pairs = [(k % 6, math.sin(k)) for k in tuple(range(16))] * 3
    return sum(x[i] * weight for i, weight in pairs)


def records_are_sorted_on_each_iteration(x):
    simplex = [[x[i : i + 2], x[i]] for i in range(4)]
    for _ in range(int(3 + 2 * x[0])):
        simplex.sort(key=lambda vertex: vertex[1])
        centre = np.mean([place for place, _ in simplex[:-1]], axis=0)
        reflected = 1.7 * centre - 0.7 * simplex[-1][0]
        simplex[-1] = [reflected, np.sum(reflected**2) / 3]
    return simplex[0][1] + simplex[1][0][0]


def stars_on_a_runtime_length(x):
    first, *middle, last = x[x > 0.6]
    return np.dot([*middle, first, *x[:2]], np.arange(len(middle) + 3)) * last


def long_list_of_none_is_filled(x):
    states, memo = [None] * 260, [None] * 260
    for i in range(260):
        states[i] = x[:2] if i == 0 else 0.99 * states[i - 1] + 0.01 * x[2]
        if memo[i % 7] is None:
            memo[i % 7] = states[i][0] ** 2
    return np.mean(states) + sum(value for value in memo[:9] if value is not None)


def list_that_grows_holds_none(x):
    readings = []
    while len(readings) < 3 + 2 * x[0]:
        value = x[len(readings) % 6]
        readings.append(value**2)
        if value > 1:
            readings.append(None)
    readings[0] = None
    return sum(k * value for k, value in enumerate(readings) if value is not None)
