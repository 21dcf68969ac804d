"""Past a limit a function falls back or is refused, and below it the work of staging is linear in the source."""

import json
import types

import numpy as np
import pytest
from support.behaviour import X, assert_same_behaviour

import plaingrad as pg
from plaingrad.frontend.control import backtracking, joins, loops, recursion
from plaingrad.frontend.fallback import scripts


@pytest.fixture
def define(tmp_path):
    def function_of(text):
        (path := tmp_path / f"generated{len(text)}.py").write_text(text)
        module = types.ModuleType("generated")
        exec(compile(text, str(path), "exec"), vars(module))
        return module.f

    return function_of


@pytest.fixture
def count_steps(monkeypatch):
    """The number of operations that staging a function tries, in all its attempts."""
    started = []
    monkeypatch.setattr(backtracking, "Attempt", lambda real=backtracking.Attempt: started.append(None) or real())

    def count(function):
        started.clear()
        assert_same_behaviour(function, (X,))
        return len(started)

    return count


PIECES = {
    "assignments": "y = y * 0.5 + x[1]",
    "branches": "if y > x[2]:\n  y = y / 2",
    "early returns": "if y > 1e9:\n  return y",
    "loops": "for i in range(6):\n  y = y * 0.5 + x[i]",
    "loops that are unrolled": "for i in range(2):\n  y += (x[:2], 1.0, 'a')[i + 0] @ x[:2] if i == 0 else 1",
    "names that share arrays": "a = x * 1; b = a if y > 1 else x * 2; b[0] = 0.5; y = a[0] + y / 2",
    "handlers": "try:\n  y = x[int(y) % 9]\n except IndexError:\n  y = 0.5",
}


@pytest.mark.parametrize("piece", PIECES.values(), ids=PIECES)
def test_work_grows_linearly_with_lines(piece, define, count_steps):
    short, long = (count_steps(define("def f(x):\n y = x[0]\n" + f" {piece}\n" * n + " return y")) for n in (10, 40))
    assert long < 4.2 * short


def test_work_grows_slowly_with_the_depth_of_loops(define, count_steps):
    def nest(depth):
        heads = "".join(f"{' ' * d} s{d + 1} = 0\n{' ' * d} for i{d} in range(2):\n" for d in range(depth))
        tails = "".join(f"{' ' * d} s{d} += s{d + 1}\n" for d in reversed(range(depth)))
        return define(f"def f(x):\n s0 = 0\n{heads}{' ' * depth} s{depth} += x[i0]\n{tails} return s0")

    assert count_steps(nest(8)) < 8 * count_steps(nest(4))


def keyed(x, count):
    entries = {}
    for i in range(count):
        entries[f"k{i}"] = x[i % 6]
    return entries[f"k{count - 1}"]


def test_a_loop_is_unrolled_up_to_a_number_of_iterations():
    assert_same_behaviour(keyed, (X, loops.MOST_UNROLLED))
    with pytest.warns(pg.FallbackWarning):
        assert_same_behaviour(keyed, (X, loops.MOST_UNROLLED + 1), fallback="warn")


def test_nested_loops_are_not_unrolled_past_a_number_of_steps(monkeypatch):
    def f(x):
        entries = {}
        for i in range(40):
            for j in range(40):
                entries[i, j] = x[i % 6] * j
        return entries[7, 9]

    monkeypatch.setattr(loops, "MOST_UNROLLED_STEPS", 2000)
    with pytest.warns(pg.FallbackWarning):
        assert_same_behaviour(f, (X,), fallback="warn")


def test_calls_that_multiply_are_shared_or_else_run_in_python(define, monkeypatch):
    monkeypatch.setattr(backtracking, "MOST_STEPS", 2000)
    levels = "".join(f"def g{n + 1}(x):\n return g{n}(x) + g{n}(x / 2)\n" for n in range(12))
    assert_same_behaviour(define(f"def g0(x):\n return x\n{levels}f = g12"), (1.0,))
    f = define(f"def g0(x):\n global last\n last = x\n return x\n{levels}f = g12")
    with pytest.warns(pg.FallbackWarning, match="more than 2000 steps"):
        assert_same_behaviour(f, (1.0,), fallback="warn")
    with pytest.raises(pg.FallbackError, match="more than 2000 steps"):
        pg.grad(f)(1.0)


def test_all_attempts_at_one_call_share_a_budget(define, monkeypatch):
    """Each axis needs a constant, and so starts staging again. No one attempt is long."""
    names = [f"axis{n}" for n in range(30)]
    lines = "".join(f" x = x + np.cumsum(x, {name}) / 9\n" for name in names)
    f = define(f"import numpy as np\ndef f(x, {', '.join(names)}):\n{lines} return x")
    arguments = X.reshape(2, 3), *[0, 1] * 15
    assert_same_behaviour(f, arguments)
    monkeypatch.setattr(backtracking, "MOST_WASTED", -1000)
    monkeypatch.setattr(backtracking, "PATIENCE", -1)
    assert_same_behaviour(f, arguments)
    with pytest.warns(pg.FallbackWarning, match="got nowhere"):
        assert_same_behaviour(f, arguments, fallback="warn")


def test_a_long_chain_of_helpers_is_inlined(define):
    levels = "".join(f"def g{n + 1}(x):\n return g{n}(x) + 1\n" for n in range(150))
    assert_same_behaviour(define(f"def g0(x):\n return x\n{levels}f = g150"), (1.0,))


def test_a_chain_of_helpers_too_long_to_inline_falls_back(define):
    count = recursion.DEEPEST_CALLS + 10
    levels = "".join(f"def g{n + 1}(x):\n return g{n}(x) + 1\n" for n in range(count))
    with pytest.warns(pg.FallbackWarning, match="calls are nested"):
        assert_same_behaviour(define(f"def g0(x):\n return x\n{levels}f = g{count}"), (1.0,), fallback="warn")


def fibonacci(n):
    return 1 if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def test_recursion_on_constants_is_not_inlined_for_ever():
    assert len(str(pg.graph(lambda x: x * fibonacci(60), 1.0)).splitlines()) < 50


def test_a_variable_of_too_many_forms_falls_back(define):
    arms = "".join(f" if x[0] > {n / 10}:\n  y = (1.0,) * {n}\n" for n in range(joins.MOST_OPTIONS + 2))
    with pytest.warns(pg.FallbackWarning, match="too many different forms"):
        assert_same_behaviour(define(f"def f(x):\n y = None\n{arms} return len(y)"), (X,), fallback="warn")


@pytest.mark.parametrize(
    "function",
    [
        lambda x: sum([0.5] * 3000) * x[0],
        lambda x: sum(np.tile(x, 500).tolist()),
        lambda x: np.outer(np.tile(x, 50), np.tile(x, 50)).tolist()[7][9],
        lambda x: max(list(range(3000))) * x[0],
        lambda x: sum(v * x[0] for v in (0.5,) * 3000),
        lambda x: sum(tuple(np.tile(x, 500))),
    ],
)
def test_a_long_container_is_not_unrolled(function, count_steps):
    assert count_steps(function) < 500
    assert len(str(pg.graph(function, X)).splitlines()) < 100


def test_only_so_many_sites_cost_a_compilation_each(define, monkeypatch):
    monkeypatch.setattr(scripts, "MOST_LEARNT_SITES", 4)
    f = define("def f(read):\n y = 0\n" + "".join(f" y += read('{n}')\n" for n in range(12)) + " return y")
    assert assert_same_behaviour(f, (json.loads,), fallback="allow").cache_info().misses <= 6


@pytest.mark.parametrize("vast", [lambda n: 3**n, lambda n: 1 << n * n])
def test_a_vast_constant_is_not_computed_for_a_path_that_is_not_taken(vast):
    assert pg.jit(lambda x: x if x > 0 else x + vast(10**9) % 7, fallback="allow")(1.0) == 1


def test_an_argument_that_holds_itself_is_refused_by_a_transform():
    parent = {"weight": 1.0}
    parent["child"] = {"parent": parent}
    with pytest.raises(pg.FallbackError, match="a dict that holds itself"):
        pg.grad(lambda model: 2 * model["weight"])(parent)


@pytest.mark.parametrize(
    "make",
    [
        lambda n: np.repeat(np.ones(4), n),
        lambda n: np.tile(np.ones(4), n),
        lambda n: np.ones((4, n)).size,
        lambda n: np.broadcast_to(1.0, (4, n)).reshape(-1),
        lambda n: np.concatenate([np.ones(n)] * 4),
    ],
)
def test_the_size_of_a_vast_array_does_not_wrap(make):
    compiled = pg.jit(make)
    with pytest.raises(MemoryError):
        compiled(2**62 + 1)
    assert np.array_equal(compiled(2), make(2))
