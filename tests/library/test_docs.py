"""The manual lists the functions that compile."""

import runpy
from pathlib import Path

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "list_functions.py"))


def test_the_list_of_functions_is_current():
    assert SCRIPT["PAGE"].read_text() == SCRIPT["page"](), "run `python tools/list_functions.py`"
