"""A sample of native code on lesser processors, with the runtime compiled for them too."""

import platform

import pytest
from support.native_code import run_python

LEVELS = ["x86-64-v3", "x86-64"] if platform.machine() == "x86_64" else ["generic"]


@pytest.mark.parametrize("level", LEVELS)
def test_values_and_gradients_hold_without_wide_vectors(level):
    assert run_python("from corpus import native_sample; native_sample.run()", PLAINGRAD_CPU=level) == "passed"
