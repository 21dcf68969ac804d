"""The quick run of the fuzzer, and that its programs are worth running."""

import ast
import contextlib
from collections import Counter
from random import Random

import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings

from fuzz import checks, drivers, generator, running, shrinking
from fuzz.outcomes import Fault


@seed(0)
@settings(
    max_examples=40, deadline=None, database=None, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
)
@given(generator.programs())
def test_random_programs_do_what_python_does(source):
    try:
        checks.check(source)
    except Fault as fault:
        label = fault.label
        fault.add_note(shrinking.shrink(source, lambda smaller: checks.label_of(smaller) == label, attempts=60))
        raise


@pytest.fixture(scope="module")
def sample():
    return [generator.write_program(Random(number)) for number in range(400)]


def test_nearly_all_programs_run_to_their_end(sample):
    endings = Counter()
    for program in map(running.load_plain, sample):
        with contextlib.suppress(running.Endless), running.line_limit():
            endings[type(running.record_call(program, program.f, *checks.points(program)[0]).error)] += 1
    assert endings[type(None)] > 0.95 * len(sample)
    assert endings.keys() <= {type(None), ValueError, IndexError, ZeroDivisionError, AssertionError}


def test_programs_use_every_kind_of_control_flow_and_every_driver(sample):
    syntax = {type(node) for source in sample for node in ast.walk(ast.parse(source))}
    assert syntax >= {ast.While, ast.Break, ast.Continue, ast.Try, ast.Raise, ast.Nonlocal, ast.Yield, ast.ListComp}
    assert {running.load_plain(source).DERIVATIVE for source in sample} == drivers.DRIVERS.keys()
