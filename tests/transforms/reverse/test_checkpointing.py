"""Loops whose tapes pass the limit are checkpointed, with the same results, and with each effect happening once."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plaingrad as pg
from plaingrad.ir import FLOAT, ArrayType, Effect
from plaingrad.primitives.stacks import Push

X = np.linspace(0.1, 0.4, 20)
KIB = str(1 / 1024)


def step(u, k):
    u[1:-1] += k[1:-1] * np.sin(u[2:] + u[:-2] - 2 * u[1:-1])


def counted(k, n):
    u = np.cos(9 * k)
    for _ in range(n):
        step(u, k)
    return np.sum(u * u)


def open_ended(k, n):
    u, t = np.cos(9 * k), 0.0
    while t < n:
        step(u, k)
        t += 1 + u[3] ** 2
    return np.sum(u * u) + t


def nested(k, n):
    u, total = np.cos(9 * k), 0.0
    for run in range(n // 50):
        for _ in range(75):
            step(u, k)
        total += u[run + 1]
    return total


def tabulated(k, n):
    u, table, probes = np.cos(9 * k), np.zeros((n, 20)), []
    for i in range(n):
        step(u, k)
        table[i] = u
        probes.append(u[4] * i)
    return np.sum(table) + np.sum(np.array(probes))


def ragged(k, n):
    u = k
    for i in range(n):
        u = np.sin(u) * k[: len(u)] + 1 if i % 3 else np.resize(u, 20 - i % 7)
    return np.sum(u)


def batched(k, n):
    return np.sum(pg.vmap(lambda scale: counted(k * scale, n + int(scale > 0.6)))(np.array([0.5, 1.0])))


def in_one_shot(k, n):
    return np.sum(pg.grad(counted)(k, n) ** 2)


def forward_over_reverse(f):
    return lambda k, n: pg.jvp(lambda k: pg.grad(f)(k, n), (k,), (k,))


def over_items(f):
    return lambda k, n: pg.vmap(lambda k: pg.value_and_grad(f)(k, n))(np.stack([k, k / 2]))


@pytest.fixture
def longest_stack(monkeypatch):
    """The bytes of the longest stack that the VM has made since this was last called."""
    sizes, compute = [], Push.compute

    def spy(self, *operands):
        sizes.append((stack := compute(self, *operands)).nbytes)
        return stack

    def take():
        longest, sizes[:] = max(sizes), []
        return longest

    monkeypatch.setattr(Push, "compute", spy)
    return take


def compiled(function, backend="vm"):
    return pg.jit(lambda *args: function(*args), backend=backend, fallback="error")


def assert_same(found, expected):
    for mine, theirs in zip(found, expected, strict=True):
        assert_allclose(mine, theirs, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize(
    ("transform", "f"),
    [
        *((pg.value_and_grad, f) for f in (counted, open_ended, nested, tabulated, ragged, batched, in_one_shot)),
        (forward_over_reverse, counted),
        (over_items, open_ended),
    ],
)
def test_a_long_tape_gives_way_to_checkpoints(transform, f, monkeypatch, longest_stack):
    expected, whole = compiled(transform(f))(X, 150), longest_stack()
    monkeypatch.setenv("PLAINGRAD_TAPE_MB", str(6 / 1024))
    derivative = compiled(transform(f))
    assert_same(derivative(X, 150), expected)
    longest_stack()
    derivative(X, 150)
    assert longest_stack() < whole / 3


@pytest.mark.parametrize("f", [counted, open_ended, batched])
def test_native_code_compiles_again_only_past_the_limit(f, monkeypatch):
    expected = compiled(pg.value_and_grad(f))(X, 150)
    monkeypatch.setenv("PLAINGRAD_TAPE_MB", str(8 / 1024))
    derivative = compiled(pg.value_and_grad(f), "cpu")
    short = derivative(X, 1)
    assert derivative.cache_info().misses == 1
    assert_same(derivative(X, 150), expected)
    assert_same(derivative(X, 1), short)
    assert derivative.cache_info().misses == 2


def test_too_many_checkpoints_are_checkpointed_in_their_turn(monkeypatch, longest_stack):
    def f(x, n):
        y = x
        for _ in range(n):
            y = np.sin(y) + x * np.cos(y) * y
        return y

    expected = compiled(pg.grad(f), "cpu")(0.3, 3000)
    monkeypatch.setenv("PLAINGRAD_TAPE_MB", "0")
    derivative = compiled(pg.grad(f))
    assert_allclose(derivative(0.3, 3000), expected)
    assert derivative.cache_info().misses == 3


def test_a_compiled_function_follows_the_setting(monkeypatch, longest_stack):
    derivative = compiled(pg.grad(counted))
    derivative(X, 100)
    whole = longest_stack()
    monkeypatch.setenv("PLAINGRAD_TAPE_MB", KIB)
    derivative(X, 100)
    assert longest_stack() < whole / 3


def test_an_executable_on_disk_keeps_no_old_limit(monkeypatch):
    def compilations():
        (derivative := compiled(pg.grad(counted), "cpu"))(X, 150)
        return derivative.cache_info().misses

    for setting, expected in [(str(8 / 1024), 2), ("inf", 1), (str(8 / 1024), 2)]:
        monkeypatch.setenv("PLAINGRAD_TAPE_MB", setting)
        assert compilations() == expected


@pytest.mark.parametrize("backend", ["vm", "cpu"])
def test_effects_happen_once(backend, monkeypatch, capsys):
    def run():
        rng, counts, asked = np.random.default_rng(0), np.zeros(30), []
        ask = pg.opaque(lambda i: asked.append(i) or len(asked) / 100)

        def f(k, n):
            u, i = k.copy(), 0
            while i < n:
                u = np.sin(u * rng.uniform(size=20) + ask(i)) + k
                counts[i % 30] += 1
                print(i := i + 1)
            return np.sum(u)

        derivative = pg.jit(pg.grad(f), backend=backend, fallback="allow")
        return derivative(X, 40), rng.uniform(), counts, asked, np.array(capsys.readouterr().out.split(), int)

    expected = run()
    monkeypatch.setenv("PLAINGRAD_TAPE_MB", KIB)
    assert_same(run(), expected)
    assert_array_equal(expected[-1], np.arange(1, 41))


def test_writes_in_place_and_native_draws_are_taken_back_before_the_call_starts_again(monkeypatch):
    def f(k, u, rng, n):
        for i in range(n):
            if u[1] < 9:
                u[i % 20] += np.sin(k * u[i % 7] * rng.normal())
        return np.sum(u)

    def run(backend):
        u, rng = X.copy(), np.random.default_rng(0)
        derivative = compiled(pg.grad(f), backend)
        return derivative(0.1, u, rng, 300), u, rng.normal(), derivative.cache_info().misses

    *expected, _ = run("vm")
    monkeypatch.setenv("PLAINGRAD_TAPE_MB", KIB)
    assert_same(run("cpu"), [*expected, 2])


def test_a_call_that_cannot_start_again_has_no_limit(monkeypatch):
    ticks = []

    class Tick(pg.Primitive):
        name, inputs, effect = "tick", (), Effect.ORDERED

        def infer(self):
            return ArrayType((), FLOAT)

        def compute(self):
            return np.float64(ticks.append(None) or 1)

    expected = compiled(pg.grad(counted))(X, 20)
    monkeypatch.setenv("PLAINGRAD_TAPE_MB", KIB)
    assert_allclose(compiled(pg.grad(lambda k, n: Tick()() * counted(k, n)))(X, 20), expected)
    assert len(ticks) == 1


def test_a_pullback_from_an_earlier_call_ends_although_its_tapes_are_full(monkeypatch):
    expected = compiled(pg.grad(batched))(X, 20)
    monkeypatch.setenv("PLAINGRAD_TAPE_MB", KIB)
    assert_allclose(pg.vjp(lambda k: batched(k, 20), X)[1](1.0)[0], expected)


@pytest.mark.parametrize("setting", ["1 GB", "-1", "nan"])
def test_a_bad_setting_is_an_error(setting, monkeypatch):
    monkeypatch.setenv("PLAINGRAD_TAPE_MB", setting)
    with pytest.raises(ValueError, match="PLAINGRAD_TAPE_MB must be a number"):
        compiled(pg.grad(counted))(X, 20)
