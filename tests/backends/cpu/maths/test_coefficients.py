"""The checked-in coefficients are the ones that the script derives."""

import runpy
from pathlib import Path


def test_the_coefficients_are_current():
    script = runpy.run_path(str(Path(__file__).parents[4] / "tools/derive_coefficients.py"))
    assert script["source"]() == script["TARGET"].read_text(encoding="utf-8")
