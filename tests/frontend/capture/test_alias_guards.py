"""One side changes an array or a container that the other side reaches by a second route."""

import numpy as np
import pytest
from support.behaviour import assert_alike

import plaingrad as pg

TABLE, SETTINGS = np.zeros(4), [1.0]


def add_to_first(first, second):
    first += 10
    return float(second.sum())


@pytest.mark.parametrize("view", [np.ma.array, lambda x: x.view(np.float16)[3::4], lambda x: np.ma.array(x[1:])])
@pytest.mark.parametrize("is_written", [False, True])
@pytest.mark.parametrize("is_compiled", [False, True])
def test_an_array_may_overlap_one_that_python_holds(view, is_written, is_compiled):
    def call(f, x, other):
        return f(*[x, view(other)][:: -1 if is_written else 1]), x

    compiled, mine, theirs = pg.jit(add_to_first, fallback="allow"), np.ones(3), np.ones(3)
    if is_compiled:
        call(compiled, np.ones(3), np.ones(3))
    assert_alike(call(compiled, mine, mine), call(add_to_first, theirs, theirs))


@pytest.mark.parametrize("part", [lambda: TABLE, lambda: TABLE[1:]])
@pytest.mark.parametrize("is_compiled", [False, True])
def test_python_reads_a_global_that_is_written_as_an_argument(part, is_compiled):
    read = pg.opaque(lambda: TABLE.sum())

    @pg.jit(fallback="allow")
    def f(x):
        x += 1
        return read()

    TABLE[:] = 0
    if is_compiled:
        assert f(part().copy()) == 0
    assert f(part()) == len(part())


def test_python_reads_a_list_in_a_variable_that_is_changed_as_an_argument():
    items = [1.0]
    read = pg.opaque(lambda: items[0] + SETTINGS[0])

    def f(given):
        given[0] = 1.0 + given[0]
        return read()

    for given in [1.0], items, SETTINGS:
        assert pg.jit(f, fallback="allow")(given) == items[0] + SETTINGS[0]


def test_python_may_read_a_global_that_is_also_differentiated():
    seen = []
    log = pg.opaque(lambda *_: seen.append(TABLE.sum()))

    def f(x):
        log(x, 2 * x)
        return x @ x

    TABLE[:] = 1
    assert_alike((pg.grad(f)(TABLE), seen), (2 * TABLE, [4.0]))


@pytest.mark.parametrize(
    "pair", [lambda r: (r, r), lambda r: (r, list(r)), lambda r: ([r[0]], r), lambda r: (r, [r[0]])]
)
def test_a_long_list_of_rows_may_share_them(pair):
    def f(first, second):
        first[0][0] = 5.0
        return second[0][0]

    assert pg.jit(f, fallback="allow")(*pair([[1.0, 2.0] for _ in range(513)])) == 5


def test_an_object_may_come_with_its_own_dict():
    class Settings:
        def __init__(self):
            self.rate = 1.0

    def f(settings, entries):
        settings.rate = 5.0
        return entries["rate"]

    settings = Settings()
    assert pg.jit(f, fallback="allow")(settings, vars(settings)) == 5


def test_python_may_write_one_batch_that_is_mapped_twice():
    mapped, batch = pg.vmap(lambda a, b: pg.opaque(add_to_first)(a, b)), np.ones((3, 2))
    assert mapped(batch, batch).tolist() == [22, 22, 22]
    assert np.all(batch == 11)


def test_a_history_may_start_with_what_is_differentiated():
    def loss(parameters, history):
        pg.opaque(lambda history, value: history.append(value))(history, 1.0)
        return np.sum(parameters["a"] ** 2)

    history = [parameters := {"a": np.ones(3)}]
    assert_alike((pg.grad(loss)(parameters, history), history[1:]), ({"a": np.full(3, 2.0)}, [1.0]))
