"""An executable from the disk cache is found by its graph, and acts as a fresh one does."""

import copy
import os
import time
import traceback

import numpy as np
import pytest
from support.native_code import run_python

import plaingrad as pg
from plaingrad import backends
from plaingrad.backends import cpu
from plaingrad.backends.cpu.llvm import sources


@pytest.fixture(autouse=True)
def compiles(tmp_path, monkeypatch):
    """A cold cache, and a list that gains an item for each graph that reaches the backend."""
    made, compile_graph = [], cpu.compile_graph
    monkeypatch.setattr(cpu, "compile_graph", lambda *task: made.append(task) or compile_graph(*task))
    monkeypatch.setenv("PLAINGRAD_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(sources, "version", lambda: "1")
    monkeypatch.setattr(sources, "are_as_loaded", lambda: True)
    return made


def twice(f, *args):
    first, second = (pg.jit(f, fallback="allow")(*args) for _ in range(2))
    np.testing.assert_allclose([first, second], [f(*args)] * 2)


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@pytest.mark.parametrize(
    ("f", "argument"),
    [
        (lambda x: np.sum(np.sin(x @ x)[x > 0]), np.ones((40, 40))),
        (lambda x: np.linalg.eigvalsh(x * x), np.eye(30)),
        (lambda z: np.exp(z) * z, np.ones(3, complex)),
        (fibonacci, 10),
    ],
)
def test_a_known_graph_never_reaches_the_backend(compiles, f, argument):
    twice(f, argument)
    assert len(compiles) == 1


def test_whatever_changes_the_code_changes_the_key(compiles, monkeypatch):
    x = np.arange(4.0).reshape(2, 2)
    functions = [lambda x: x * 0.0, lambda x: x * -0.0, lambda x: x.sum(0), lambda x: x.sum(1), lambda x: x[0] - x[1]]
    functions += [lambda x: x[1] - x[0], lambda x: x[0, 0], lambda x: float(x[0, 0])]
    for f in functions:
        twice(f, x)
    twice(functions[0], x.astype("f4"))
    monkeypatch.setattr(sources, "version", lambda: "2")
    twice(functions[0], x)
    monkeypatch.setenv("PLAINGRAD_CPU", "generic")
    twice(functions[0], x)
    assert len(compiles) == len(functions) + 3


def test_an_error_from_shared_code_points_at_the_function_that_ran(compiles):
    def first(x, i):
        return x[i]

    def second(y, j):
        return y[j]

    for f in (first, second):
        with pytest.raises(IndexError) as caught:
            pg.jit(f)(np.ones(2), 5)
        assert traceback.extract_tb(caught.value.__traceback__)[-1].name == f.__name__
    assert len(compiles) == 1


def test_shared_code_calls_the_python_of_the_function_that_ran(compiles):
    for outside in (np.sin, np.cos):
        compiled = pg.jit(pg.grad(lambda x, y: x * pg.opaque(outside, infer=lambda x: x)(y)))
        assert compiled(1.0, 0.0) == outside(0.0)
    assert len(compiles) == 1


def test_a_users_primitive_is_expanded_afresh():
    for factor in (2.0, 3.0):

        class Scale(pg.Primitive):
            name = "scale"

            def infer(self, x):
                return x

            def expand(self, x):
                return factor * x

        scale, sine = Scale(), pg.primitives["sin"]().with_rules(compute=lambda x: np.float64(factor))
        assert pg.jit(lambda x: scale(x) + sine(0.0))(1.0) == 2 * factor


def test_a_damaged_entry_costs_a_compile(compiles, tmp_path):
    twice(fibonacci, 5)
    for path in tmp_path.glob("cache/*/*"):
        path.write_bytes(path.read_bytes()[:-1])
    twice(fibonacci, 5)
    assert len(compiles) == 2


def test_the_cache_can_be_turned_off(compiles, tmp_path, monkeypatch):
    monkeypatch.setenv("PLAINGRAD_CACHE_MB", "0")
    twice(fibonacci, 5)
    assert len(compiles) == 2 and not (tmp_path / "cache").exists()
    monkeypatch.setenv("PLAINGRAD_CACHE_MB", "lots")
    with pytest.raises(ValueError, match="PLAINGRAD_CACHE_MB"):
        twice(fibonacci, 5)


def test_the_version_follows_the_compilers_sources(tmp_path, monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr(sources, "_PACKAGE", str(tmp_path))
    (tmp_path / "layer").mkdir()
    versions = set()
    for text in ("a", "b"):
        (path := tmp_path / "layer" / "rules.py").write_text(text)
        monkeypatch.setattr(backends, "LOADED_AT", path.stat().st_mtime + 10)
        versions.add(sources.version.__wrapped__())
    assert len(versions - {None}) == 2
    monkeypatch.setattr(backends, "LOADED_AT", path.stat().st_mtime - 10)
    assert sources.version.__wrapped__() is None


def test_the_sources_are_read_again_only_after_a_write(tmp_path, monkeypatch):
    monkeypatch.undo()
    monkeypatch.setenv("PLAINGRAD_CACHE_DIR", str(tmp_path / "disk-cache"))
    monkeypatch.setattr(sources, "_PACKAGE", str(tmp_path))
    reads, digest_of = [], sources._digest_of
    monkeypatch.setattr(sources, "_digest_of", lambda stamps: reads.append(stamps) or digest_of(stamps))

    def versions(text, slack):
        """Neither the size of the file nor its time of modification tells of the write."""
        monkeypatch.setattr(sources, "_CLOCK_SLACK", slack)
        (path := tmp_path / "rules.py").write_text(text)
        os.utime(path, (1, 1))
        time.sleep(0.05)
        reads.clear()
        return {sources.version.__wrapped__() for _ in range(3)}, len(reads)

    (first, once), (second, again), (third, always) = versions("a", 0.02), versions("b", 0.02), versions("a", 1000)
    assert first == third != second and len(first | second) == 2
    assert (once, again, always) == (1, 1, 3)


def test_nothing_is_cached_once_a_module_has_loaded_after_an_edit(monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr(backends, "LOADED_AT", time.time() + 10)
    assert sources.are_as_loaded()
    monkeypatch.setattr(backends, "LOADED_AT", 0.0)
    assert sources.are_as_loaded()
    monkeypatch.setattr(cpu, "__spec__", copy.copy(cpu.__spec__))
    assert not sources.are_as_loaded()


def test_a_later_process_of_the_same_version_emits_none_of_the_runtime():
    script = """
        import os, numpy as np, plaingrad as pg
        from plaingrad.backends.cpu.llvm import linker, sources
        sources.version, sources.are_as_loaded = lambda: os.environ["VERSION"], lambda: True
        link, emitted = linker.link, []
        linker.link = lambda *task: emitted.append(task) or link(*task)
        f = pg.jit(lambda x, i, flag: (x[i] * np.linalg.det(x), flag))
        try:
            print(f(2 * np.eye(9), 0, True)[0][0].round(), bool(emitted))
            f(np.eye(9), 9, True)
        except IndexError:
            print("refused")
    """
    runs = [run_python(script, VERSION=version).split() for version in "112"]
    assert runs == [["1024.0", emits, "refused"] for emits in ("True", "False", "True")]


def test_a_later_process_skips_the_backend_but_sees_every_edit(tmp_path):
    script = f"""
        import sys
        sys.path.insert(0, {str(tmp_path)!r})
        import numpy as np, plaingrad as pg, model
        from plaingrad.backends.cpu.llvm import sources
        sources.version, sources.are_as_loaded = lambda: "1", lambda: True
        print(pg.jit(model.f)(np.ones(3)), "plaingrad.backends.cpu.program" in sys.modules)
    """

    def run(helper, power):
        source = f"POWER = {power}\ndef helper(x): return {helper}\ndef f(x): return (helper(x) ** POWER).sum()\n"
        (tmp_path / "model.py").write_text(source)
        return run_python(script, PYTHONDONTWRITEBYTECODE="1")

    runs = [run("x + 1", 2), run("x + 1", 2), run("x + 2", 2), run("x + 1", 3)]
    assert runs == ["12.0 True", "12.0 False", "27.0 True", "24.0 True"]
