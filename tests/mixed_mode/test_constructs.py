"""Whatever surrounds a statement that needs Python, each call does what Python's does."""

import pytest
from mixed_mode.constructs import PROGRAMS

import plaingrad as pg


def described(error):
    return error and (type(error), error.args, described(error.__cause__), described(error.__context__))


def outcome(function, n, capsys):
    try:
        result = repr(function(n))
    except Exception as error:
        result = described(error)
    return result, capsys.readouterr().out


@pytest.mark.parametrize("backend, eager", [("cpu", ""), ("vm", "1")])
@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)
def test_a_construct_behaves_as_in_python(program, backend, eager, capsys, monkeypatch):
    monkeypatch.setenv("PLAINGRAD_EAGER", eager)
    compiled = pg.jit(program, backend=backend, fallback="allow")
    for n in (5, 5, 6):
        assert outcome(compiled, n, capsys) == outcome(program, n, capsys)
