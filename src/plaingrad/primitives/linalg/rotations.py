"""Jacobi's method for the eigenvalues and vectors of a tiny real symmetric matrix, with every element a scalar."""

from __future__ import annotations

import itertools

import numpy as np

from plaingrad.primitives.control import while_loop
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.linalg.matrices import hermitian, identity_like
from plaingrad.primitives.linalg.workspace import Grid, Unrolled
from plaingrad.primitives.shapes import empty
from plaingrad.staging.staged import Input, Staged, wrap

SIDES = (1, 2, 3, 4)  # For which this is quicker than a call of LAPACK.


def diagonalise(matrix: Staged) -> list[Staged]:
    """The eigenvalues in order, and their vectors, from the lower triangle. The elements must be far from overflow."""
    space, n = Unrolled(), int(matrix.shape[0])
    pairs = list(itertools.combinations(range(n), 2))

    def sweep(matrix: Staged, basis: Staged) -> list[Input]:
        a, vectors = space.variable(matrix), space.variable(basis)
        for p, q in pairs:
            _rotate(a, vectors, p, q)
        rest, size = sum(abs(a[p, q]) for p, q in pairs), sum(abs(a[p, p]) for p in range(n))
        return [rest > size * np.finfo(matrix.dtype).eps, a.contents(), vectors.contents()]

    a, vectors = map(space.variable, while_loop(n > 1, sweep, [hermitian(matrix), identity_like(matrix)]))
    values = space.variable(empty([n], matrix.dtype))
    for p in range(n):
        values[p] = a[p, p]
    for p, q in pairs:
        swaps = values[q] < values[p]
        for grid, i, j in [(values, p, q), *((vectors, (row, p), (row, q)) for row in range(n))]:
            grid[i], grid[j] = where(swaps, grid[j], grid[i]), where(swaps, grid[i], grid[j])
    return [wrap(values.contents()), wrap(vectors.contents())]


def _rotate(a: Grid, vectors: Grid, p: int, q: int) -> None:
    """Clear `a[p, q]` by the smaller of the two rotations that do."""
    cotangent = (a[q, q] - a[p, p]) / (2 * a[p, q])
    tangent = where(a[p, q] == 0, 0, np.copysign(1, cotangent) / (abs(cotangent) + np.sqrt(cotangent * cotangent + 1)))
    cosine = 1 / np.sqrt(tangent * tangent + 1)
    sine = tangent * cosine

    def turned(x: Staged, y: Staged) -> tuple[Staged, Staged]:
        return cosine * x - sine * y, sine * x + cosine * y

    a[p, p], a[q, q] = a[p, p] - tangent * a[p, q], a[q, q] + tangent * a[p, q]
    a[p, q] = a[q, p] = 0
    for row in range(a.shape[0]):
        vectors[row, p], vectors[row, q] = turned(vectors[row, p], vectors[row, q])
        if row not in (p, q):
            a[row, p], a[row, q] = a[p, row], a[q, row] = turned(a[row, p], a[row, q])
