"""Functions come from notebooks, `exec`, `python -c` and files that have changed, and each runs as Python runs it."""

import importlib.util
import linecache
import subprocess
import sys

import numpy as np
import pytest
import scipy.optimize
from support.behaviour import X, Y, assert_right_derivative, assert_same_behaviour

import plaingrad as pg
from plaingrad.frontend.state.session import session

HALVING = """
import numpy as np
def halve(x):
    while np.sum(x) > 1:
        x = x / 2
    return np.sum(x * x)
"""


def load(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def run_python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True, **options).stdout


@pytest.mark.parametrize(
    "data",
    [
        HALVING.replace("\n", "\r\n").encode(),
        HALVING.replace("\n", "\r").encode(),
        HALVING.replace("    ", "\t").encode(),
        HALVING.replace("x", "größe_µ").encode(),
        HALVING.encode("utf-8-sig"),
        ("# coding: latin-1" + HALVING.replace("x", "é")).encode("latin-1"),
        HALVING.replace("def", "'\u2028\x0c'\n\x0c\ndef").encode(),
        HALVING.replace("x / 2", "x \\\n / 2").rstrip().encode(),
    ],
    ids=["crlf", "cr", "tabs", "names", "bom", "latin-1", "separators", "continuation"],
)
def test_a_file_may_be_written_in_any_way(data, tmp_path):
    (path := tmp_path / "modèle {0}.py").write_bytes(data)
    assert_right_derivative(load(path).halve, X)


def test_lambdas_that_share_a_line_are_told_apart():
    pair = (lambda x: "é" and (x[0] if x[0] > 1 else x[1]), lambda x: x[2] if x[0] > 1 else (lambda y: y[3])(x))
    nested = (lambda k: lambda x: k * x[0] if x[0] > 1 else k)(2.0)
    for function in (*pair, nested):
        assert_same_behaviour(function, (X,), (Y,))


@pytest.mark.parametrize("edit", [("/ 2", "/ 3"), ("def", "\n\ndef"), ("def", "not Python"), (HALVING, "")])
def test_a_file_edited_since_import_does_not_change_its_functions(edit, tmp_path):
    (path := tmp_path / "edited.py").write_text(HALVING)
    module = load(path)
    path.write_text(HALVING.replace(*edit))
    linecache.checkcache()
    assert_same_behaviour(module.halve, (X,), fallback="allow")


def test_a_module_that_is_edited_and_loaded_again_compiles(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for divisor in ("2", "3.5"):
        (path := tmp_path / "reloaded.py").write_text(HALVING.replace("/ 2", f"/ {divisor}"))
        assert_right_derivative(load(path).halve, X)


def test_a_function_from_exec_is_traced():
    text = "def f(x):\n y = x.copy()\n for i in range(1, 6):\n  y[i] += gain * np.sin(y[i - 1])\n return sum(y)"
    exec(text, namespace := {"np": np, "gain": 0.5})
    assert_right_derivative(namespace["f"], X)
    compiled = assert_same_behaviour(namespace["f"], (X,))
    namespace["gain"] = 2.0
    assert compiled(X) == pytest.approx(namespace["f"](X))


def without_source(body):
    helper = "def part(v):\n return v if v > 1 else 0\n"
    exec(helper + "def f(x):\n " + body.replace("\n", "\n "), namespace := {"np": np})
    return namespace["f"]


@pytest.mark.parametrize(
    "body",
    [
        "return x[0] ** 2 if x[1] > 1 else x[1]",
        "return x[0] * x[2] if 0.5 < x[0] < 2 and not x[1] > 1 else x[3] or 1.0",
        "x[0] += x[1]\nif x[0] > 2.1:\n x[1] *= x[0]\nx[0] += 1\nreturn np.sum(x * x)",
        "if x[0] > 1:\n print('large')\nreturn x[0] ** 2",
        "y = part(x[0]) + part(x[1])\nreturn y * y if y > 1.5 else y",
        "return sum([v * v for v in x[:3] if v > 1])",
        "while np.sum(x) > 1:\n x = x / 2\nreturn np.sum(x * x)",
    ],
)
def test_a_function_without_source_may_branch_on_data(body):
    assert_same_behaviour(without_source(body), (X,), (Y,))
    assert_right_derivative(without_source(body), X, Y)


def test_a_function_without_source_raises_on_the_right_path_and_keeps_its_writes():
    compiled = pg.jit(without_source("x[1] += 1\nif x[0] < 1:\n raise ValueError('small')"), fallback="error")
    compiled(x := X.copy())
    with pytest.raises(ValueError, match="small"):
        compiled(y := Y.copy())
    assert (x[1], y[1]) == (X[1] + 1, Y[1] + 1)


@pytest.mark.parametrize(
    "body",
    [
        "return f(x / 2) + f(x / 3) if x[0] > 1 else x[1]",
        "return x[0] if np.random.rand() > 0.6 else np.random.rand()",
        "while x[0] > 1e-12 and x[1] > 1:\n x[0] /= 2\nreturn x[0]",
        "if x[1] > 1:\n return f'{x[0]}'\nreturn x[0]",
        "return sum([v for v in np.append(x, x) if v > 1])",
    ],
)
def test_python_runs_a_function_without_source_whose_paths_cannot_be_followed(body):
    with pytest.warns(pg.FallbackWarning, match="no source"):
        assert_same_behaviour(without_source(body), (X,), (Y,), fallback="warn")


def test_an_effect_before_a_branch_is_not_repeated():
    assert_same_behaviour(without_source("print('once')\nreturn x[0] if x[1] > 1 else x[1]"), (X,), fallback="allow")


def test_a_function_from_eval_may_sum_a_generator():
    assert_right_derivative(eval("lambda x: sum(v * v for v in (x[0], x[1]))"), X)


def test_a_function_from_eval_may_hand_another_to_python():
    root = eval("lambda a: scipy.optimize.broyden1(lambda r: r * r - a, 2.5)", {"scipy": scipy})
    assert_same_behaviour(root, (4.0,), (9.0,), fallback="allow")


def test_a_function_from_the_command_line_compiles():
    program = HALVING + "import plaingrad as pg\nprint(pg.jit(pg.grad(halve), fallback='error', backend='vm')(4.0))"
    assert run_python("-c", program) == "0.5\n"


def test_functions_from_notebook_cells_compile_and_can_be_redefined(tmp_path):
    cells = [
        "%time import numpy as np, plaingrad as pg",
        "def step(x):\n    return x / 2",
        "%pwd\ndef f(x):\n    while x > 1:\n        x = step(x)\n    return np.square(x)",
        "g = pg.jit(pg.grad(f), fallback='error', backend='vm')\nresults = [g(4.0)]",
        "def step(x):\n    return x / 4 if x > 0 else x",
        "results += [g(8.0), pg.jit(lambda x: x if x > 0 else -x, fallback='error', backend='vm')(-3.0)]",
        "%%time\ndef h(x):\n    return x if x > 0 else 0.0\nresults += [pg.jit(h, fallback='allow')(2.0)]",
    ]
    (script := tmp_path / "notebook.py").write_text(
        "from IPython.core.interactiveshell import InteractiveShell\n"
        f"shell = InteractiveShell.instance(ipython_dir={str(tmp_path)!r})\n"
        f"for cell in {cells!r}:\n"
        "    shell.run_cell(cell, store_history=True).raise_error()\n"
        "print(*shell.user_ns['results'])"
    )
    assert run_python(str(script)).splitlines()[-1] == "0.5 0.0625 3.0 2.0"


def test_staged_source_cannot_read_the_state_of_the_compiler():
    with pytest.raises(Exception, match="reads the compiler's state"):
        pg.jit(lambda x: x * session().stack.is_transformed, fallback="error")(1.0)
