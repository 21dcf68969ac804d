"""No draw is lost or repeated, whatever happens to the compiled call that makes it."""

import copy
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.random import default_rng, normal
from numpy.testing import assert_allclose, assert_array_equal
from support.oracle import native

import plaingrad as pg

each_kind = pytest.mark.parametrize("make", [default_rng, np.random.RandomState])


def lenient(function):
    return pg.jit(function, fallback="allow")


def assert_as_python(compiled, plain, make, *args):
    ours, theirs = make(5), make(5)
    for _ in range(2):
        assert_allclose(np.array(compiled(*args, ours), float), np.array(plain(*args, theirs), float), rtol=1e-12)
        assert_array_equal(copy.deepcopy(ours).normal(size=3), copy.deepcopy(theirs).normal(size=3))


@each_kind
def test_a_failed_speculation_takes_its_draws_back(make):
    def f(n, rng):
        total, power = rng.normal() + rng.permutation(5)[0], 1
        for _ in range(n):
            total += rng.normal()
            power *= 1000
        return total, power

    assert_as_python(lenient(f), f, make, 10)


@each_kind
def test_a_side_exit_does_not_go_back_past_a_draw(make):
    def rarely_needs_python(x):
        return float(repr(x)) if x > 0.8 else x

    def f(n, rng):
        total = 0.0
        for _ in range(n):
            total += rarely_needs_python(rng.random())
        return total

    assert_as_python(lenient(f), f, make, 300)


def test_a_generator_made_inside_lives_on_in_python():
    def f(seed):
        rng, total = default_rng([seed, 7]), 0.0
        for _ in range(2000):
            total += rng.normal()
        total += len(rng.bytes(3))
        for _ in range(2000):
            total += rng.random()
        return total, rng

    def g(seed):
        rng = np.random.Generator(np.random.Philox(np.random.SeedSequence(seed)))
        return default_rng(rng).normal(), rng

    for compiled, plain in (lenient(f), f), (native(g), g):
        (found, ours), (expected, theirs) = compiled(3), plain(3)
        assert (found, ours.random()) == (expected, theirs.random())


def test_the_global_generator_is_seeded_and_drawn_from():
    def f(seed):
        before = np.random.rand()
        np.random.seed(seed)
        return before, normal(), np.random.randn(), normal(size=3).sum()

    def run(function):
        np.random.seed(0)
        return function(1), normal(), function(2), normal()

    assert run(native(f)) == run(f)


def test_a_generator_without_a_seed_is_new_on_each_call():
    compiled = native(lambda: default_rng().random())
    assert compiled() != compiled()


@each_kind
@pytest.mark.parametrize("sees_generator", [False, True])
def test_a_derivative_that_is_evaluated_again_from_its_tape(make, sees_generator, capsys):
    @pg.opaque
    def in_python(i, rng):
        return [1, 2.5, np.float32(3)][i] * (1 if rng is None else int(10 * rng.random()))

    def f(x, rng):
        total, own = 0.0, default_rng(1)
        for i in range(3):
            print(z := rng.normal())
            total += rng.normal(x, 2.0) * z * own.random()
            total += x * (
                in_python(i, rng) + in_python(i, own) if sees_generator else random.Random(i).choice([i, 0.5])
            )
        return total

    assert_as_python(lenient(lambda x, rng: pg.value_and_grad(f)(x, rng)[0]), f, make, 1.5)
    lines = capsys.readouterr().out.split()
    assert lines[:3] == lines[3:6] and lines[6:9] == lines[9:]


def test_draws_stay_native_beside_a_print(capsys):
    def f(x, n, rng):
        power = 1
        for _ in range(n):
            print(z := rng.normal())
            x, power = x * z, power * 1000
        return x if power > 0 else -x

    assert "draw[" in str(pg.graph(pg.grad(f), 1.0, 3, default_rng(0)))
    assert lenient(pg.grad(f))(1.0, 9, rng := default_rng(0)) == pytest.approx(np.prod(default_rng(0).normal(size=9)))
    assert [*map(float, capsys.readouterr().out.split()), rng.normal()] == list(default_rng(0).normal(size=10))


def test_checkpoints_and_the_slow_path_reuse_draws():
    def f(x, rng):
        step = pg.checkpoint(lambda y: y * rng.normal(size=2).sum())
        for _ in range(3):
            x = step(x)
        return np.sqrt(x**4) + x * rng.normal()

    ours, theirs = default_rng(1), default_rng(1)
    gradient = native(pg.grad(f))(0.0, ours)
    z = theirs.normal(size=7)
    assert_allclose(gradient, z[:6].reshape(3, 2).sum(1).prod() * z[6])
    assert ours.random() == theirs.random()


@each_kind
def test_items_and_iterations_draw_in_turn_however_many(make):
    def item(x, rng):
        return np.sin(x) * rng.normal() + (rng.random() if x > 0.5 else 0.0)

    def looped(xs, rng):
        out = np.empty_like(xs)
        for i in range(len(xs)):
            out[i] = item(xs[i], rng)
        return out

    xs = np.linspace(0, 1, 100_000)
    expected = looped(xs, make(0))
    assert_allclose(native(pg.vmap(item, (0, None)))(xs, make(0)), expected, atol=1e-14)
    assert_allclose(native(looped)(xs, make(0)), expected, atol=1e-14)


def test_threads_that_share_a_generator_split_its_stream():
    @native
    def fill(n, rng):
        out = np.empty(n)
        for i in range(n):
            out[i] = rng.random()
        return out

    rng, n, barrier = default_rng(0), 1_000_000, threading.Barrier(3)
    fill(1, default_rng())

    def work(which):
        barrier.wait()
        return fill(n, rng) if which else np.concatenate([rng.random(n // 100) for _ in range(100)])

    with ThreadPoolExecutor(3) as pool:
        assert_array_equal(
            np.sort(np.concatenate(list(pool.map(work, range(3))))), np.sort(default_rng(0).random(3 * n))
        )


def test_an_exception_keeps_the_draws_before_it_and_frees_the_lock():
    def f(scales, rng):
        total = 0.0
        for scale in scales:
            try:
                total += rng.normal(0.0, scale)
            except ValueError:
                total += 10.0
        return total + rng.normal(0.0, scales[-1])

    ours, theirs = default_rng(0), default_rng(0)
    assert native(f)(np.array([1.0, -1, 2]), ours) == f(np.array([1.0, -1, 2]), theirs)
    for function, rng in (native(f), ours), (f, theirs):
        with pytest.raises(ValueError, match="scale < 0"):
            function(np.array([1.0, 2, -1]), rng)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(ours.random).result(timeout=10) == theirs.random()
