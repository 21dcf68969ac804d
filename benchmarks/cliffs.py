"""Pairs of spellings that give the same numbers, and so should take about the same time.

    python benchmarks/cliffs.py [names]

The first of each pair is the spelling that the compiler has to see through. The second avoids the cause by hand, or is
plain NumPy where no compiled spelling does. Times are of the processor, on one thread, and the best of several calls.
"""

import os
import sys
import time

os.environ["PLAINGRAD_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

import plaingrad as pg

MOST_RATIO = 1.5
RNG = np.random.default_rng(0)


def packed_form(weights, vectors):
    """A counter that is kept by hand."""
    total = 0.0
    for v in vectors:
        form, at = 0.0, 0
        for i in range(len(v)):
            for j in range(i):
                form += weights[at] * v[i] * v[j]
                at += 1
        total += np.tanh(form)
    return total


def packed_form_by_formula(weights, vectors):
    total = 0.0
    for v in vectors:
        form = 0.0
        for i in range(len(v)):
            for j in range(i):
                form += weights[i * (i - 1) // 2 + j] * v[i] * v[j]
        total += np.tanh(form)
    return total


def chamfer(points, targets):
    """A running minimum."""
    total = 0.0
    for point in points:
        least = np.inf
        for target in targets:
            least = min(least, np.sum((point - target) ** 2))
        total += least
    return total


def chamfer_by_index(points, targets):
    total = 0.0
    for point in points:
        least, nearest = np.inf, 0
        for k in range(len(targets)):
            distance = np.sum((point - targets[k]) ** 2)
            if distance < least:
                least, nearest = distance, k
        total += np.sum((point - targets[nearest]) ** 2)
    return total


def polynomial(coefficients, x):
    """A carried array that needs no derivative."""
    y, power = np.zeros(len(x)), np.ones(len(x))
    for coefficient in coefficients:
        y += coefficient * power
        power *= x
    return np.sum(y**2)


def polynomial_by_horner(coefficients, x):
    y = np.zeros(len(x))
    for coefficient in coefficients[::-1]:
        y = y * x + coefficient
    return np.sum(y**2)


def polynomial_by_powers(coefficients, x):
    """Negative bases, each with many exponents."""
    return np.sum((x[:, None] ** np.arange(len(coefficients)) @ coefficients) ** 2)


def polynomial_by_vander(coefficients, x):
    return np.sum((np.vander(x, len(coefficients), increasing=True) @ coefficients) ** 2)


def alternating(terms):
    """A power of -1."""
    total = 0.0
    for k in range(len(terms)):
        total = 0.5 * total + (-1) ** k * terms[k] ** 2
    return total


def alternating_by_flips(terms):
    total, sign = 0.0, 1.0
    for k in range(len(terms)):
        total = 0.5 * total + sign * terms[k] ** 2
        sign = -sign
    return total


def blend(shares, images):
    """Tangents that are mostly zero, of a large total."""
    total = np.zeros(images.shape[1:])
    for k in range(len(images)):
        total += np.tanh(shares[k]) * images[k]
    return total


def blend_by_product(shares, images):
    return np.tensordot(np.tanh(shares), images, 1)


def gram(rows):
    """A sum of outer products."""
    total = np.zeros((rows.shape[1], rows.shape[1]))
    for row in rows:
        total += np.outer(row, row)
    return total


def permanent(a, columns):
    """A recursion over a list that shrinks."""
    total = 0.0 if len(columns) else 1.0
    for k, column in enumerate(columns):
        total += a[len(columns) - 1, column] * permanent(a, columns[:k] + columns[k + 1 :])
    return total


def permanent_by_arrays(a, columns):
    total = 0.0 if len(columns) else 1.0
    for k, column in enumerate(columns):
        total += a[len(columns) - 1, column] * permanent_by_arrays(a, np.delete(columns, k))
    return total


def details(signal):
    """A recursion that makes a short array for each call. It does log n times the arithmetic of its twin."""
    if len(signal) == 1:
        return signal[0] ** 2
    half = len(signal) // 2
    return details(signal[:half] - 0.5 * signal[0]) + details(signal[half:] - 0.5 * signal[0])


def details_by_offsets(signal, start, size, offset):
    first = signal[start] - offset
    if size == 1:
        return first**2
    half, offset = size // 2, offset + 0.5 * first
    return details_by_offsets(signal, start, half, offset) + details_by_offsets(
        signal, start + half, size - half, offset
    )


def each(function):
    def loop(items):
        total = 0.0
        for item in items:
            total += np.sum(np.abs(function(item)))
        return total

    return loop


def compiled(transform, first, second, *args):
    return *(pg.jit(transform(f), fallback="error") for f in (first, second)), args


def against_numpy(function, *args):
    return pg.jit(function, fallback="error"), function, args


def same(function):
    return function


def normal(*shape):
    return RNG.normal(size=shape)


PAIRS = {
    "counter": lambda: compiled(
        pg.grad, packed_form, packed_form_by_formula, normal(48 * 47 // 2) / 50, normal(4000, 48)
    ),
    "running_minimum": lambda: compiled(pg.grad, chamfer, chamfer_by_index, normal(4000, 8), normal(300, 8)),
    "recurrence": lambda: compiled(pg.grad, polynomial, polynomial_by_horner, normal(300), RNG.uniform(0.9, 1, 10000)),
    "negative_base": lambda: compiled(
        pg.grad, polynomial_by_powers, polynomial_by_vander, normal(100), RNG.uniform(-1, -0.5, 20000)
    ),
    "signs": lambda: compiled(pg.grad, alternating, alternating_by_flips, normal(500000)),
    "sparse_tangents": lambda: compiled(pg.jacfwd, blend, blend_by_product, normal(24), normal(24, 200, 200)),
    "outer_products": lambda: compiled(same, gram, lambda rows: rows.T @ rows, normal(4000, 200)),
    "list_recursion": lambda: compiled(
        pg.grad,
        lambda a: permanent(a, list(range(len(a)))),
        lambda a: permanent_by_arrays(a, np.arange(len(a))),
        normal(8, 8),
    ),
    "slice_recursion": lambda: compiled(
        pg.grad, details, lambda x: details_by_offsets(x, 0, len(x), 0.0), normal(65536)
    ),
    "sum_down": lambda: against_numpy(lambda m: np.sum(m, 0), normal(1000, 1000)),
    "prod_along": lambda: against_numpy(lambda m: np.prod(m, 1), RNG.uniform(0.99, 1.01, (1000, 1000))),
    "argmax_short_rows": lambda: against_numpy(lambda m: np.argmax(m, 1), normal(1000, 1000)),
    "argmax_long_rows": lambda: against_numpy(lambda m: np.argmax(m, 1), normal(10, 100000)),
    "fortran_product": lambda: against_numpy(lambda m, v: m @ v, normal(1000, 1000).T, normal(1000)),
    "fortran_formula": lambda: against_numpy(lambda m: 2 * m + 1, normal(1000, 1000).T),
    "histogram": lambda: against_numpy(lambda x, w: np.histogram(x, 50, weights=w)[0], normal(10**6), normal(10**6)),
    "bincount": lambda: against_numpy(lambda k, w: np.bincount(k, w), RNG.integers(0, 16, 10**6), normal(10**6)),
    "short_ffts": lambda: against_numpy(each(np.fft.rfft), normal(2000, 64)),
    "short_sorts": lambda: against_numpy(each(lambda x: np.sort(x)[:5]), normal(2000, 64)),
    "complex_eigenvalues": lambda: against_numpy(
        each(np.linalg.eigvalsh), normal(1000, 6, 6) + 1j * normal(1000, 6, 6)
    ),
    "complex_solves": lambda: against_numpy(
        each(lambda a: np.linalg.solve(a, a[0])), normal(100, 40, 40) + 1j * normal(100, 40, 40)
    ),
}


def milliseconds(function, args):
    times = []
    for _ in range(9):
        start = time.process_time()
        function(*args)
        times.append(time.process_time() - start)
    return 1e3 * min(times)


def main(names):
    print("| Pair | First (ms) | Second (ms) | Ratio |\n|---|---|---|---|")
    for name in names or PAIRS:
        first, second, args = PAIRS[name]()
        np.testing.assert_allclose(first(*args), second(*args), rtol=1e-7, atol=1e-7)
        slow, quick = milliseconds(first, args), milliseconds(second, args)
        verdict = ", a cliff" * (slow > MOST_RATIO * quick)
        print(f"| {name} | {slow:.3g} | {quick:.3g} | {slow / quick:.2f}{verdict} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
