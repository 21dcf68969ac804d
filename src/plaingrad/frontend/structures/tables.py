"""Packs a large list from outside, whose items are lists or tuples of numbers, into one matrix parameter."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np

from plaingrad.frontend.structures.dynamic_lists import Rows
from plaingrad.frontend.structures.layouts import Layout, Leaf, Table
from plaingrad.frontend.structures.pytrees import LEAF, Tree
from plaingrad.primitives.indexing import POINT
from plaingrad.primitives.views import window
from plaingrad.staging.staged import Array

FEWEST_NUMBERS = 64  # In a smaller table, each number is a parameter.
LONGEST_TUPLE = 16


class TableShape(NamedTuple):
    """The class of the rows, the length of those that are tuples, and the class of the numbers."""

    row: type
    width: int | None
    number: type


def form_of(items: Any) -> TableShape | None:
    """None unless the rows are alike, and the numbers are floats of one class."""
    if type(items) is not list or not items or type(items[0]) not in (list, tuple):
        return None
    row, width = type(items[0]), len(items[0])
    if len(items) * width < FEWEST_NUMBERS or (row is tuple and width > LONGEST_TUPLE):
        return None
    if any(type(item) is not row or len(item) != width for item in items):
        return None
    number, *others = set(map(type, itertools.chain.from_iterable(items)))
    is_uniform = not others and number in (float, np.float64)
    return TableShape(row, width if row is tuple else None, number) if is_uniform else None


def as_rows(matrix: Array, form: TableShape) -> Rows:
    """The caller's rows may be one object several times, so they do not count as distinct."""
    if form.width is None:
        kind = Leaf(matrix.dtype, 0, form.number is float, depth=1)
        return Rows(Layout(Tree(Table, (0,), (LEAF,)), (kind,), distinct=False), (matrix,))
    tree = Tree(tuple, tuple(range(form.width)), (LEAF,) * form.width)
    kinds = (Leaf(matrix.dtype, 0, form.number is float),) * form.width
    columns = tuple(window(matrix, (1, POINT), (0, n), matrix.shape[:1]) for n in range(form.width))
    return Rows(Layout(tree, kinds), columns)
