"""Tests that are written once, and run both in plain Python and compiled."""

import contextlib
import functools
import io
import warnings

import pytest

import plaingrad as pg
from support import snapshots


def outcome(function, *args):
    """The result of a call, or the name of its exception."""
    try:
        return function(*args)
    except (pg.FallbackError, pg.DifferentiationError):
        raise
    except (Exception, KeyboardInterrupt, SystemExit) as error:
        return type(error).__name__


def _facts(scenario, jit):
    with contextlib.redirect_stdout(io.StringIO()) as output, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        state = scenario(jit)
    assert not [warning.message for warning in caught if "report" in str(warning.message).split()]
    return snapshots.snapshot({"state": state, "output": output.getvalue()})


def as_in_python(scenario):
    """Makes a test of `scenario(jit)`, which builds its own state, calls what `jit` gives it, and returns that state.

    Values, types, layouts, aliases and output must be the same as with a `jit` that does nothing.
    """

    @pytest.mark.parametrize(("backend", "eager"), [("cpu", False), ("cpu", True), ("vm", True)])
    def test(backend, eager, monkeypatch):
        if eager:
            monkeypatch.setenv("PLAINGRAD_EAGER", "1")
        expected = _facts(scenario, lambda function: function)
        found = _facts(scenario, functools.partial(pg.jit, backend=backend))
        assert snapshots.difference(expected, found, tolerance=1e-6) is None

    return test
