"""Nothing that a function reads from outside is ever stale, whether Python changes it between calls or during one."""

import functools
import sys
import types
from collections import OrderedDict, defaultdict

import numpy as np
import pytest
import scipy.integrate
import scipy.sparse
from support.behaviour import X, assert_alike

import plaingrad as pg


def module_of(text, tmp_path):
    (path := tmp_path / "model.py").write_text(text)
    module = types.ModuleType("model")
    vars(module).update(
        np=np, pg=pg, scipy=scipy, functools=functools, OrderedDict=OrderedDict, defaultdict=defaultdict
    )
    exec(compile(text, str(path), "exec"), vars(module))
    return module


MODEL = """
gain, count, table, options = 2.0, 3, np.ones(6), {"shift": 1.0}
layers, totals = OrderedDict(a=1.0, b=2.0), defaultdict(float, a=1.0)
class Base:
    rate = 0.5
    def scale(self): return self.rate
    def twice(self): return 2 * self.rate
class Model(Base): pass
model = Model()
def helper(x, power=2): return x**power
def other(x, power=2): return np.sin(x)
@functools.cache
def weights(n): return np.arange(n) * gain
def f(x):
    total = sum(helper(x[i]) * table[i] for i in range(count)) * gain + options["shift"] + weights(6) @ x
    for value in layers.values():
        total = total * value + abs(-1.0)
    return total * model.scale() + totals["a"]
"""


@pytest.mark.parametrize(
    "change",
    [
        "gain = 3.5",
        "gain = 4",
        "gain = 7.0; weights.cache_clear()",
        "weights(6)[0] = 9.0",
        "count = 5",
        "table[1] = 7.0",
        "table = np.arange(9)",
        "options['shift'] = -1.0",
        "layers.move_to_end('a')",
        "totals['a'] += 1",
        "helper = other",
        "helper.__code__ = other.__code__",
        "helper.__defaults__ = (3,)",
        "Base.rate = 0.25",
        "Model.rate = 4.0",
        "model.rate = 9.0",
        "Model.scale = Base.twice",
        "abs = np.negative; layers['b'] = 3.0",
    ],
)
def test_a_change_between_calls_is_seen(change, tmp_path):
    module = module_of(MODEL, tmp_path)
    compiled = pg.jit(module.f, fallback="error", backend="vm")
    before = compiled(X)
    exec(change, vars(module))
    assert_alike(compiled(X), module.f(X))
    assert compiled(X) != before


SHARED = """
count, history, table = 0, [], np.zeros(3)
class Settings:
    scale = 1.0
settings = Settings()
settings.scale = 2.0
def make_counter():
    calls = 0
    def bump():
        nonlocal calls
        calls += 1
    def read():
        return calls
    return bump, read
bump, read = make_counter()
def count_call(t):
    global count
    count += 1
    return t
def remember(t):
    history.append(t)
    table[0] += 1
    return t
def look():
    return table.sum() * settings.scale + count
def f(x):
    global count
"""


@pytest.mark.parametrize(
    "body",
    [
        "before = count; scipy.integrate.quad(count_call, 0, 1); return before, count",
        "scipy.integrate.quad(lambda t: remember(t), 0, 1); return len(history), table[0]",
        "pg.opaque(remember)(x[0]); table[1] = table[0] * 2; return history[-1], table.sum()",
        "table[2] += x[0]; return pg.opaque(look)()",
        "settings.scale += 1; table[0] = 1; return pg.opaque(look)()",
        "count += 5; return pg.opaque(look)(), count",
        "return [(pg.opaque(bump)(), read()) for _ in range(2)]",
        "bump(); return pg.opaque(read)()",
        "return [(pg.opaque(look)(), table.fill(value)) for value in x]",
    ],
)
def test_a_change_during_a_call_is_seen_on_both_sides(body, tmp_path):
    ours, theirs = (module_of(f"{SHARED}    {body}", tmp_path) for _ in range(2))
    compiled = pg.jit(ours.f, fallback="allow", backend="vm")
    for _ in range(3):
        assert_alike(compiled(X), theirs.f(X))
    assert_alike((ours.count, ours.history, ours.table), (theirs.count, theirs.history, theirs.table))


def test_an_attribute_of_a_module_is_read_on_each_call(monkeypatch):
    monkeypatch.setitem(sys.modules, "settings", settings := types.ModuleType("settings"))

    def f(x):
        import settings

        settings.calls += 1
        return x * settings.gain

    compiled = pg.jit(f, fallback="error", backend="vm")
    settings.calls = 0
    for settings.gain in (2.0, 3.0):
        assert compiled(1.0) == settings.gain
    assert settings.calls == 2


def test_each_call_returns_its_own_object_of_a_library():
    compiled = pg.jit(lambda: scipy.sparse.lil_matrix((2, 2)), fallback="allow", backend="vm")
    compiled()[0, 0] = 1.0
    assert compiled().nnz == 0
