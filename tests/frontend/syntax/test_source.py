"""A function's source is found however its file is written, and counts only while it is that function's."""

import importlib.util

import numpy as np
import pytest

import plaingrad as pg

# Only staging from source can branch on an argument, so with no fallback allowed a right answer shows it was found.
PLAIN = "def f(x):\n    if x > 0:\n        return 2 * x\n    return -x\n"
FILES = {
    "crlf": PLAIN.replace("\n", "\r\n").encode(),
    "tabs": PLAIN.replace("    ", "\t").encode(),
    "form feed": ("\f\n# \f\n" + PLAIN).encode(),
    "byte order mark": PLAIN.encode("utf-8-sig"),
    "no last newline": PLAIN.rstrip().encode(),
    "non-ASCII names": PLAIN.replace("x", "θ_größe").encode(),
    "names that normalise": PLAIN.replace("x", "ﬁµ").encode(),
    "latin-1": ("# coding: latin-1\n" + PLAIN.replace("x", "größe")).encode("latin-1"),
    "lambdas on one line": "g, f = (lambda é: 3 * é if é > 0 else é), (lambda é: 2 * é if é > 0 else -é)\n".encode(),
    "a lambda in a decorator": b"@(lambda g: lambda x: 2 * x if x > 0 else -x)\ndef f(): pass\n",
    "decorated": b"@(lambda g: g)\n\n" + PLAIN.encode(),
}


def load(path):
    spec = importlib.util.spec_from_file_location("model", path)
    module = importlib.util.module_from_spec(spec)
    exec(spec.loader.source_to_code(path.read_bytes(), str(path)), vars(module))
    return module


def staged(f):
    compiled = pg.jit(f, fallback="error", backend="vm")
    return [compiled(1.0), compiled(-3.0)]


@pytest.mark.parametrize("name", FILES)
def test_any_file_is_read(name, tmp_path):
    (path := tmp_path / "modèle 1.py").write_bytes(FILES[name])
    assert staged(load(path).f) == [2.0, 3.0]


def test_non_ascii_names_and_odd_paths_reach_native_code_and_its_errors(tmp_path):
    (path := tmp_path / 'mo"dè\\le%.py').write_text("def größe(θ, 位置):\n    return θ[位置]\n", "utf-8")
    compiled = pg.jit(load(path).größe, fallback="error")
    assert compiled(np.arange(3.0), 位置=2) == 2.0
    with pytest.raises(IndexError) as caught:
        compiled(np.arange(3.0), 位置=3)
    assert caught.traceback[-1].name == "größe"


def test_a_file_that_was_edited_is_not_believed(tmp_path):
    (path := tmp_path / "model.py").write_text(PLAIN)
    f = load(path).f
    path.write_text(PLAIN.replace("2 * x", "7 * x"))
    assert pg.jit(f, fallback="allow", backend="vm")(1.0) == 2.0


def test_a_file_that_was_edited_and_loaded_again_is_read_again(tmp_path):
    (path := tmp_path / "model.py").write_text(PLAIN)
    assert staged(load(path).f) == [2.0, 3.0]
    path.write_text(PLAIN.replace("2 * x", "70 * x"))
    assert staged(load(path).f) == [70.0, 3.0]
