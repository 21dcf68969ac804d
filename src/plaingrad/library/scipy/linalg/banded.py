"""Gaussian elimination of a banded system with partial pivoting, written as loops so that it needs no rules."""

from __future__ import annotations

from plaingrad.library.support.operands import strong
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.linalg.elimination import pivot_row
from plaingrad.primitives.linalg.workspace import Grid, Workspace
from plaingrad.primitives.shapes import Iota, StopGradient, zeros
from plaingrad.staging.staged import Int, Staged, wrap


def eliminate(below: int, above: int, bands: Staged, b: Staged) -> tuple[Staged, Staged]:
    """The solution for the matrix `b`, and the pivots, of which one is 0 if there is none.

    Element (i, j) of the system is `bands[above + i - j, j]`.
    """
    space, n, reach = Workspace(), strong(b.shape[0]), below + above
    # Exchanging rows widens the upper band by the lower. With the margins, every step has the same extent.
    rows = Iota()(reach + 1)[:, None] - above + Iota()(n)
    stored, x = zeros((n + reach, below + reach + 1), b.dtype), zeros((n + reach, b.shape[1]), b.dtype)
    stored[: b.shape[0], below:] = where((rows >= 0) & (rows < n), bands, 0).T
    x[: b.shape[0]] = b
    a, solution = _Band(space.variable(stored), reach), space.variable(x)
    for k in space.range(0, n, a.columns, solution):
        _clear_column(space, a, solution, k, below)
    for step in space.range(0, n, solution):
        k = n - 1 - step
        for column in space.range(0, solution.shape[1], solution):
            rest = space.variable(solution[k, column])
            for j in space.range(1, reach + 1, rest):
                rest[()] -= a[k, k + j] * solution[k + j, column]
            solution[k, column] = rest[()] / a[k, k]
    return wrap(solution.contents())[: b.shape[0]], wrap(a.columns.contents())[: b.shape[0], reach]


class _Band:
    """A matrix of which each row of `columns` holds one column, from `reach` above the diagonal."""

    def __init__(self, columns: Grid, reach: int) -> None:
        self.columns, self.reach = columns, reach

    def __getitem__(self, place: tuple[Int, Int]) -> Staged:
        return self.columns[place[1], self.reach + place[0] - place[1]]

    def __setitem__(self, place: tuple[Int, Int], element: Staged) -> None:
        self.columns[place[1], self.reach + place[0] - place[1]] = element


def _clear_column(space: Workspace, a: _Band, x: Grid, k: Int, below: int) -> None:
    row = k + pivot_row(space, 0, below + 1, lambda i: StopGradient()(a[k + i, k]))
    for j in space.range(0, a.reach + 1, a.columns):
        a[k, k + j], a[row, k + j] = a[row, k + j], a[k, k + j]
    space.swap_rows(x, k, row)
    for i in space.range(1, below + 1, a.columns, x):
        factor = a[k + i, k] / a[k, k]
        for j in space.range(1, a.reach + 1, a.columns):
            a[k + i, k + j] -= factor * a[k, k + j]
        for column in space.range(0, x.shape[1], x):
            x[k + i, column] -= factor * x[k, column]
