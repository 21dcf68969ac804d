"""Transformed functions in other processes: pickles hold source and options, and no machine code."""

import base64
import linecache
import multiprocessing
import pickle
import pickletools
import subprocess
import sys
import traceback

import cloudpickle
import joblib
import numpy as np
import pytest
from corpus.notebook_cells import model_derivative, run_cell
from numpy.testing import assert_allclose

import plaingrad as pg
from plaingrad.api.pickling import sources_of
from plaingrad.frontend.syntax import source

X = np.array([0.5, 3.0, 9.0, 20.0])

# As format 1 wrote them: pg.jit(pg.vmap(pg.value_and_grad(np.hypot, (0, 1)), in_axes=(0, None)), backend="vm"), and
# then grad, hessian, checkpoint, opaque, custom_jvp, custom_vjp and hvp of np.sin.
FORMAT_1 = """
gASVeAIAAAAAAABdlCiMGXBsYWluZ3JhZC5hcGkudHJhbnNmb3JtZWSUjAdyZXN0b3JllJOUKEsBjANqaXSUfZSMCGZ1bmN0aW9ulGgDKEsBjAR2
bWFwlH2UaAZoAyhLAYwOdmFsdWVfYW5kX2dyYWSUfZRoBowFbnVtcHmUjAVoeXBvdJSTlHN9lCiMB2FyZ251bXOUSwBLAYaUjAdoYXNfYXV4lIl1
fZR0lFKUc32UKIwHaW5fYXhlc5R9lChLAEsASwFOdYwIb3V0X2F4ZXOUSwB1fZR0lFKUc32UKIwIZmFsbGJhY2uUjAR3YXJulIwHYmFja2VuZJSM
AnZtlIwOc3RhdGljX2FyZ251bXOUKYwPc3RhdGljX2FyZ25hbWVzlCl1fZR0lFKUaAMoSwGMBGdyYWSUfZRoBmgLjANzaW6Uk5RzfZQoaA9LAGgR
iXV9lHSUUpRoAyhLAYwGamFjZndklH2UaAZoAyhLAYwGamFjcmV2lH2UaAZoKXN9lChoD0sAaBGJjAtob2xvbW9ycGhpY5SJdX2UdJRSlHN9lCho
D0sAaBGJaDOJdX2UdJRSlGgDKEsBjApjaGVja3BvaW50lH2UaAZoKXN9lH2UdJRSlGgDKEsBjAZvcGFxdWWUfZRoBmgpc32UjAVpbmZlcpROc32U
dJRSlGgDKEsBjApjdXN0b21fanZwlH2UKGgGaCmMBXJ1bGVzlE6FlHV9lIwPbm9uZGlmZl9hcmdudW1zlClzfZR0lFKUaAMoSwGMCmN1c3RvbV92
anCUfZQoaAZoKWhKaEt1fZRoTSlzfZR0lFKUaAMoSwGMA2h2cJR9lGgGaClzfZR9lHSUUpRlLg==
"""


def test_stored_pickles_still_load():
    nested, *others, hvp = pickle.loads(base64.b64decode(FORMAT_1))
    values, (along, across) = nested(np.array([3.0, 0.0]), 4.0)
    assert_allclose([values, along, across], [[5, 4], [0.6, 0], [0.8, 1]])
    assert_allclose([f(1.0) for f in others], [np.cos(1), -np.sin(1), *[np.sin(1)] * 4])
    assert_allclose(hvp(1.0, 2.0), -2 * np.sin(1))


def test_a_pickle_names_one_function_of_ours_and_no_class():
    pickled = pickle.dumps(pg.jit(pg.vmap(pg.hessian(pg.checkpoint(np.hypot)), in_axes=(0, None))), protocol=0)
    names = {name for opcode, name, _ in pickletools.genops(pickled) if opcode.name == "GLOBAL"}
    assert {name for name in names if "plaingrad" in name} == {"plaingrad.api.transformed restore"}


@pytest.mark.parametrize("transform", [pg.jit, pg.grad, pg.jacfwd, pg.jacrev, pg.hessian, pg.checkpoint])
def test_a_pickle_is_the_same_before_and_after_compiling(transform):
    function = transform(np.sin)
    before = pickle.dumps(function)
    expected = function(1.0)
    assert pickle.dumps(function) == before
    assert pickle.loads(before)(1.0) == expected


def test_only_the_cells_that_a_function_reaches_are_sent():
    cell = run_cell()
    run_cell("def unrelated(): return 'private'", "<cell-2>")
    assert list(sources_of(pg.grad(cell["make_model"](2.0)))) == ["<cell-1>"]
    assert sources_of(pg.grad(model_derivative)) == {}


def test_a_closure_from_a_notebook_compiles_under_joblib():
    derivatives = pg.jit(pg.vmap(pg.grad(run_cell()["make_model"](3.0))), fallback="error")
    with joblib.Parallel(n_jobs=2) as parallel:
        found = parallel(joblib.delayed(derivatives)(part) for part in np.split(X, 2))
    assert_allclose(np.concatenate(found), model_derivative(X, 3.0))


def test_a_function_of_a_module_needs_only_pickle():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        found = pool.starmap(pg.vmap(pg.grad(model_derivative, 1), (0, None)), [(X, 1.0), (X, 2.0)])
    assert_allclose(found, [model_derivative(X, 1.0)] * 2)


def test_a_pullback_says_that_it_cannot_be_pickled():
    with pytest.raises(TypeError, match="send the function that calls vjp"):
        pickle.dumps(pg.vjp(np.sin, 1.0)[1])


def test_pickle_of_a_gradient_omits_the_rest_of_the_script(tmp_path):
    (path := tmp_path / "script.py").write_text("""
import pickle, plaingrad as pg
NOTE = "-".join(["unrelated", "text"])  # unrelated-text
def square(x):
    return x * x
print(NOTE.encode() in pickle.dumps(pg.grad(square)))
""")
    assert subprocess.run([sys.executable, path], capture_output=True, text=True, check=True).stdout.strip() == "False"


def sent(text, monkeypatch):
    """The pickle of the cell's `f`, after which this process has forgotten the cell."""
    pickled = cloudpickle.dumps(pg.jit(run_cell(text, "<cell-3>")["f"], fallback="error", backend="vm"))
    del linecache.cache["<cell-3>"]
    monkeypatch.setattr(source, "received", {})
    return pickled


# Each `f` is `2 * x if x > 0 else -x`. Only staging from source can branch on an argument.
BODY = "2 * x if x > 0 else -x"
CELLS = {
    "comments": f"# secret\ndef f(x):  # secret\n    # secret\n    return (  # secret\n{BODY})  # secret",
    "a hash in a string": 'def f(x):\n    s = """\n#"""  # secret\n    return len(s) * x if x > 0 else -x',
    "a continued line": "def f(x):\n    return 2 * x if x > 0 \\\n  else -x  # secret",
    "windows lines": f"a = 'secret'\r\ndef f(x):  # secret\r\n\treturn {BODY}\r\n",
    "lambdas on one line": f"g, f, h = (lambda x: 'secret é'), (lambda x: {BODY}), (lambda x: 'secret')",
    "a lambda of several lines": "a = 'secret'\nf = [0,\nlambda x: 2 * x  # secret\n if x > 0 else -x, 'secret'][1]",
    "a lambda in a lambda": "f = (lambda k, s='secret': lambda x: k * x if x > 0 else -x)(2)",
    "a lambda in a comprehension": "f,=[lambda x: k * x if x > 0 else -x for k in [2] if 'secret']",
    "a lambda as a default": f"class A:\n def g(s='secret', h=lambda x: {BODY}): return h\nf = A.g()",
    "a lambda in a class": "class A:__k=2;s='secret';f=lambda x,__j=2:__j*x if x>0 else -x\nf = A.f",
    "nested": "def g(k, s='secret'):\n    t = 'secret'\n    def f(x):\n        nonlocal k\n"
    "        return k * x if x > 0 else -x\n    return f\nf = g(2)",
    "in a branch": f"if not 'secret':\n  pass\nelse:\n   with memoryview(b'secret'):\n     def f(x): return {BODY}",
    "decorated": "import functools\ndef twice(note):\n def decorate(g):\n  @functools.wraps(g)\n"
    "  def wrapper(x): return g(x) * (2 if x > 0 else -1)\n  return wrapper\n return decorate\n"
    "@twice(\n'secret')\n# secret\ndef f(x): return x",
    "a method": "class A:\n def g(self, x): return x if x > 0 else -x / 2\nclass B(A):\n __k = 2  # secret\n"
    " def g(self, x): return self.__k * super().g(x)\nf = B().g",
    "a method with a builtin's name": "def make(k):\n 'secret'\n class A:\n  def abs(self, x):\n"
    "   return k * x if x > 0 else abs(x)\n return A()\nf = make(2).abs",
    "a function in a method": "class A:\n s = 'secret'\n def g(self, k):\n"
    "  def f(x): return k * x if x > 0 else -x\n  return f\nf = A().g(2)",
    "a module's function on another line": "import numpy as np, os as secret\ndef f(x):\n"
    "    return 2 * x if x > 0 else (np\n        .abs(x))",
    "postponed annotations": f"from __future__ import annotations\ndef f(x):\n def g(x: Real): return {BODY}\n"
    " return g(x)",
    "a function named as an attribute is": "def real(): return 'secret'\ndef f(x): return 2 * x.real if x > 0 else -x",
    "held by a namespace": f"import types\nn = types.SimpleNamespace(g=lambda x: {BODY})\ndef f(x): return n.g(x)",
    "held by a slot": f"class A: __slots__ = ['g']\na = A()\na.g = lambda x: {BODY}\ndef f(x): return a.g(x)",
    "a factory of a field": "from dataclasses import *\ndef two():\n try: return 2\n finally: pass\n@dataclass\n"
    "class A: k: int = field(default_factory=two)\ndef f(x): return A().k * x if x > 0 else -x",
}


@pytest.mark.parametrize("name", CELLS)
def test_a_pickle_holds_the_source_that_it_needs_and_no_other(name, monkeypatch):
    pickled = sent(CELLS[name], monkeypatch)
    assert b"secret" not in pickled
    f = pickle.loads(pickled)
    assert [f(1.0), f(-3.0)] == [2.0, 3.0]


def test_a_function_that_was_received_can_be_sent_on(monkeypatch):
    pickled = cloudpickle.dumps(pickle.loads(sent(CELLS["a method"], monkeypatch)))
    monkeypatch.setattr(source, "received", {})
    assert pickle.loads(pickled)(-3.0) == 3.0


def test_a_pickle_keeps_line_numbers_and_does_not_grow_with_them(monkeypatch):
    text = "def make():\n @(lambda g: g)\n def f(x):\n  # A remark.\n  return x[0] and x[9]\n return f\nf = make()"
    short, long = sent(text, monkeypatch), sent("# A remark.\n" * 5000 + text, monkeypatch)
    assert len(long) < len(short) + 20
    with pytest.raises(IndexError) as caught:
        pickle.loads(long)(X)
    assert traceback.extract_tb(caught.tb)[-1].lineno == 5005


def test_a_function_inside_a_wrapper_of_a_library_is_sent():
    cell = run_cell("import contextlib\n@contextlib.contextmanager\ndef g(): yield\ndef f():\n with g(): pass")
    assert any("def g(): yield" in text for text in sources_of(cell["f"])["<cell-1>"])
