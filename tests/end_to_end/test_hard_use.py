"""Threads, processes, Ctrl-C and exhaustion. The scenarios are in hard_use.py."""

import pytest
from corpus.hard_use import SCENARIOS
from support.native_code import run_python


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_process_survives(scenario):
    assert run_python(f"from corpus import hard_use; hard_use.run({scenario!r})", PLAINGRAD_NUM_THREADS="3") == "passed"
