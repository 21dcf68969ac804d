"""What release 0.1.0 has pickled, in format 1, loads and compiles with no source but its own."""

import pickle
import sys
from pathlib import Path

import cloudpickle
import pytest
from corpus.stored_pickles import CALLS, CALLS_BY_VALUE, SCRIPT, file_of
from numpy.testing import assert_allclose

import plaingrad as pg
from plaingrad.frontend.syntax import source

FOLDER = Path(__file__).parent / "format_1"


def load(pickler, monkeypatch):
    if not (path := FOLDER / file_of(pickler)).exists():
        pytest.skip("no bytecode is stored for this version of Python")
    monkeypatch.setattr(source, "received", {})
    if pickler is pickle:
        exec(compile(SCRIPT, "script.py", "exec"), script := {"__name__": "__main__"})
        for name in (name for name in script if not name.startswith("_")):
            monkeypatch.setattr(sys.modules["__main__"], name, script[name], raising=False)
    return pickle.loads(path.read_bytes())


def assert_same_tree(found, expected):
    if isinstance(expected, tuple):
        for mine, theirs in zip(found, expected, strict=True):
            assert_same_tree(mine, theirs)
    else:
        assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("pickler", "name"),
    [*((pickle, name) for name in CALLS), *((cloudpickle, name) for name in CALLS | CALLS_BY_VALUE)],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_a_stored_function_compiles_and_is_right(pickler, name, monkeypatch):
    args, expected = (CALLS | CALLS_BY_VALUE)[name]
    assert_same_tree(pg.jit(load(pickler, monkeypatch)[name], fallback="error", backend="vm")(*args), expected)


def test_stored_options_are_kept(monkeypatch):
    stored = load(pickle, monkeypatch)
    for k in (2, 3, 4):
        assert stored["jit options"](CALLS["jit"][0][0], k) == 9 * k
    assert stored["jit options"].cache_info().misses == 3
    with pytest.raises(FloatingPointError):
        stored["jit debug_nans"](1e200 * CALLS["jit"][0][0])
