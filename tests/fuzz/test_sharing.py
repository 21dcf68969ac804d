"""The quick run over state that Python also holds, and that it finds compilers which keep a copy of that state."""

import copy
from random import Random

import numpy as np
import pytest

import plaingrad as pg
from fuzz import sharing
from fuzz.outcomes import Fault
from fuzz.sharing import drawing


def case(number):
    return drawing.write_program(Random(number))


@pytest.mark.parametrize("number", range(40))
def test_a_random_program_leaves_the_state_that_python_does(number):
    sharing.check(case(number), sharing.usual_stages(number))


def use_as_jit(monkeypatch, jit):
    monkeypatch.setattr(pg, "jit", lambda f, backend: jit(f))
    monkeypatch.setattr(pg, "opaque", lambda f: f)


def test_python_agrees_with_itself(monkeypatch):
    use_as_jit(monkeypatch, lambda f: f)
    for number in range(50):
        sharing.check(case(number), ["vm"])


def copying_its_results(f):
    return lambda *args: copy.deepcopy(f(*args))


def undoing_writes_at_an_exception(f):
    def call(p, x, n):
        before = x.copy()
        try:
            return f(p, x, n)
        except Exception:
            x[:] = before
            raise

    return call


def returning_c_order(f):
    def in_c_order(value):
        return np.ascontiguousarray(value) if np.ndim(value) == 2 and value.base is None else value

    return lambda *args: tuple(in_c_order(item) if isinstance(item, np.ndarray) else item for item in f(*args))


FAULTY = {
    copying_its_results: ("return s, U", "identity"),
    undoing_writes_at_an_exception: ("x += 1; raise Oops", "after an exception, value"),
    returning_c_order: ("return s, 2 * FORTRAN", "layout"),
}


@pytest.mark.parametrize("jit", FAULTY)
def test_a_planted_fault_is_found(monkeypatch, jit):
    use_as_jit(monkeypatch, jit)
    body, label = FAULTY[jit]
    with pytest.raises(Fault, match=label):
        sharing.check(f"U = SMALL\nCALLS = [(U, 1)]\ndef f(p, x, n):\n    s = p[0]; {body}\n", ["vm"])
