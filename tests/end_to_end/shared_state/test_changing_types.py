"""A call goes on, with no effect repeated, when an int passes 64 bits or Python returns a new type."""

import fractions
import json
import math

import numpy as np
from support.scenarios import as_in_python


@as_in_python
def test_factorials_pass_64_bits_after_writes(jit):
    def series(terms, count):
        factorial = 1
        for n in range(1, count):
            factorial *= n
            terms[n] += 1 / factorial
        return factorial

    terms, run = np.zeros(30), jit(series)
    return run(terms, 5), run(terms, 10), run(terms, 30), run(terms, 6), terms


@as_in_python
def test_fibonacci_numbers_are_appended_once(jit):
    def extend(numbers, count):
        for _ in range(count):
            numbers.append(numbers[-1] + numbers[-2])

    numbers, run = [0, 1], jit(extend)
    run(numbers, 50), run(numbers, 60), run(numbers, 3)
    return numbers


@as_in_python
def test_congruential_generator_overflows_only_inside_an_expression(jit):
    def fill(state, out):
        for i in range(len(out)):
            out[i] += 1
            state["seed"] = (state["seed"] * 6364136223846793005 + 1442695040888963407) % 2**64
            out[i] += state["seed"] / 2**64

    state, out, run = {"seed": 1}, np.zeros(5), jit(fill)
    run(state, out), run(state, out)
    return state, out


@as_in_python
def test_lines_are_printed_once_around_an_overflow(jit):
    def powers(base, rng):
        power = 1
        while power < 10**30:
            power *= base
            print(power, rng.integers(10))
        return power

    rng = np.random.default_rng(0)
    return jit(powers)(10**7 + 19, rng), rng


@as_in_python
def test_row_of_pascals_triangle_is_updated_in_place(jit):
    def binomials(row):
        for n in range(1, len(row)):
            for k in range(n, 0, -1):
                row[k] += row[k - 1]

    row = [1] + [0] * 70
    jit(binomials)(row)
    return row, row[35] == math.comb(70, 35)


@as_in_python
def test_numpy_ints_wrap_where_python_ints_grow(jit):
    def both(hashes, count):
        exact = 1
        for _ in range(count):
            hashes *= 1_000_003
            exact *= 1_000_003
        return exact

    hashes = np.ones(2, np.int64)
    return jit(both)(hashes, 6), hashes


@as_in_python
def test_records_have_another_type_on_each_line(jit):
    def load(lines, totals):
        for line in lines:
            totals[0] += 1
            record = json.loads(line)
            if record is not None:
                totals[1] += np.sum(record)
        return record

    totals, run = np.zeros(2), jit(load)
    return run(["1", "2.5", "null", "[1, 2]"], totals), run(["[0.5]", "true", "7"], totals), totals


@as_in_python
def test_sum_becomes_a_fraction_half_way(jit):
    def harmonic(count, visits):
        total = 0
        for n in range(1, count):
            visits[n] += 1
            total += 1 if n < 3 else fractions.Fraction(1, n)
        return str(total)

    visits = np.zeros(8)
    return jit(harmonic)(8, visits), visits


@as_in_python
def test_roots_turn_complex_during_a_sweep(jit):
    def sweep(dampings, found):
        for damping in dampings:
            found.append(np.sort(np.roots([1.0, damping, 1.0])) * 2)

    found = []
    jit(sweep)(np.array([3.0, 2.5, 1.0, 4.0]), found)
    return found
