"""Random tables, filled along a slanted front wherever that is allowed, agree with the VM."""

import random

import numpy as np
import pytest
from support.native_graphs import assert_same, eager_iterations, graph_of, program_of

from plaingrad import passes
from plaingrad.backends import vm
from plaingrad.ir import FLOAT, ArrayType
from plaingrad.primitives.checks import CheckIndex
from plaingrad.primitives.control import cond, for_loop
from plaingrad.primitives.elementwise import less
from plaingrad.primitives.indexing import POINT, Accumulate, Read, Write, read_item
from plaingrad.primitives.stacks import Push, new_stack, pop

ROWS, COLUMNS, MARGIN, CELL = 18, 27, 2, (POINT, POINT)
SHIFTS = [(0, -1), (-1, 0), (-1, -1), (-1, 1), (-2, 2), (0, 0), (0, 1), (1, 0), (1, -1)]


def fill(rng, table, line, columns, tape, *, pops):
    """One pass over the table. A few cells read `line` at a negative index, which sends their group to scalar code."""
    up, left, swaps, looks_back = (rng.random() < share for share in (0.3, 0.3, 0.2, 0.6))
    shifts = [(0, -1), (-1, 0), *rng.sample(SHIFTS[: rng.choice([5, 9])], 2)]
    updates = [(rng.choice([Write, Write, Accumulate]), (0, 0))]
    updates += [(Accumulate, rng.choice(SHIFTS))] * (rng.random() < 0.3)

    def row(i, *state):
        def cell(j, tape, table, total, last):
            def place(down, across):
                r, c = i + down, j + across
                found = [MARGIN + (ROWS - 1 - r if up else r), MARGIN + (columns - 1 - c if left else c)]
                return found[::-1] if swaps else found

            value = last + sum(Read(CELL)(table, *place(*shift)) * (0.1 + n / 9) for n, shift in enumerate(shifts))
            if looks_back:
                value += read_item(line, CheckIndex(0)(i + (COLUMNS - 4 - j), len(line)))
            if pops:
                tape, scalar, pair = pop(tape, [(), (2,)])
                value += scalar * read_item(pair, 1)
            else:
                tape = Push()(tape, value, value * np.array([1.0, 0.5]))
            for kind, shift in updates:

                def updated(kind=kind, shift=shift, table=table):
                    return [kind(CELL)(table, np.sin(value), *place(*shift))]

                (table,) = cond(less(-0.7, value), updated, lambda table=table: [table])
            return [tape, table, total + value, np.cos(value) / 4]

        return for_loop(columns, cell, [*state, 0.0], [*types, ArrayType((), FLOAT)])[:3]

    types = [ArrayType([None], FLOAT), table.type, ArrayType((), FLOAT)]
    return for_loop(ROWS, row, [tape, table, 0.0], types)


def check(seed):
    """Give the texts of the backend's remarks."""
    rng, numbers = random.Random(seed), np.random.default_rng(seed)

    def passes_over(table, line, columns):
        columns = rng.choice([columns, COLUMNS])
        tape, table, first = fill(rng, table, line, columns, new_stack(FLOAT), pops=False)
        return [first, tape, *fill(rng, table, line, columns, tape, pops=True)[1:]]

    arrays = numbers.normal(size=(COLUMNS + 2 * MARGIN,) * 2), numbers.normal(size=ROWS + COLUMNS)
    graph = graph_of(passes_over, [*arrays, 0])
    with eager_iterations():
        program = program_of(passes.prune(graph))  # Lowering would take the checks out of the rows.
    executable = program.link()
    for columns in (3, COLUMNS):
        assert_same(executable(*arrays, np.array(columns)), vm.run(graph, *arrays, columns), rtol=1e-8)
    return {remark.text for remark in program.remarks}


@pytest.mark.parametrize("first", [0, 4])
def test_waves_agree_with_the_vm(first):
    assert any("wave" in text for text in set().union(*map(check, range(first, first + 4))))
