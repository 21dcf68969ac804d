"""`explain` reports what the compiler did at the user's own lines."""

import json

import numpy as np

import plaingrad as pg


def relax(rates, y):
    for _ in range(20):
        y = y + rates * np.sin(y * y)
    return np.sum(y)


def notes_on(report, function, offset):
    return {note.kind for note in report.notes if note.line == function.__code__.co_firstlineno + offset}


def test_loops_and_the_tape_are_reported_at_their_lines():
    report = pg.explain(pg.grad(relax), np.ones(200_000), np.ones(200_000))
    assert notes_on(report, relax, 2) >= {"fused", "vectorised", "threaded", "taped"}
    lines = str(report).splitlines()
    (at,) = (n for n, line in enumerate(lines) if line.endswith("y = y + rates * np.sin(y * y)"))
    assert lines[at + 1].index("^") == lines[at].index("y")
    assert lines[-1] == "No line falls back to Python."


def parsed(x):
    x[0] = 5.0
    scale = json.loads(str(x[0]))
    return x * scale


def test_a_fallback_is_shown_with_its_reason_and_the_arguments_are_left_alone():
    x = np.ones(3)
    report = pg.explain(parsed, x)
    assert "python" in notes_on(report, parsed, 2)
    assert "json.loads is not compiled" in str(report)
    assert x.tolist() == [1.0, 1.0, 1.0]


def test_it_says_why_a_function_was_compiled_again():
    f = pg.jit(lambda x: x + 1)
    f(np.ones(3))
    f(np.ones(3, np.float32))
    report = pg.explain(f, np.ones(3))
    assert report.recompilations == ["argument x was float64[3], and is now float32[3]"]
    assert report.recompilations[0] in str(report)


def test_work_inside_the_library_is_shown_at_the_users_line():
    report = pg.explain(lambda x: np.interp(x, x, x).std(), np.arange(1000.0))
    assert report.notes
    assert {note.file for note in report.notes} == {__file__}
