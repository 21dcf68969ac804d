"""A location points messages and tracebacks at the user's line."""

import traceback

from plaingrad.ir import NOWHERE, Location


def test_a_message_quotes_the_line_between_the_problem_and_the_remedy(tmp_path):
    (tmp_path / "model.py").write_text("def f(x):\n        return g(x)\n")
    place = Location(str(tmp_path / "model.py"), 2, "f")
    assert place.describe("it failed", "Mend it.") == "model.py:2: it failed\n    return g(x)\nMend it."


def test_a_message_needs_no_source():
    assert Location("gone.py", 2, "f").describe("it failed") == "gone.py:2: it failed"


def test_an_error_gets_a_frame_for_each_call_outermost_first():
    place = Location("helpers.py", 7, "g", caller=Location("model.py", 2, "f", NOWHERE))
    frames = traceback.extract_tb(place.attach(ValueError()).__traceback__)
    assert [(f.filename, f.lineno, f.name) for f in frames] == [("model.py", 2, "f"), ("helpers.py", 7, "g")]
    assert NOWHERE.attach(ValueError()).__traceback__ is None
