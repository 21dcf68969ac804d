"""The fuzzer finds faults that are planted in the compiler, as wrong numbers and in few programs."""

from random import Random

import pytest

from fuzz import checks, generator
from plaingrad.backends.cpu import region_frames
from plaingrad.backends.cpu.lowering import fused
from plaingrad.primitives.stacks import Push
from plaingrad.staging.staged import atom_of, wrap
from plaingrad.transforms.reverse import tape

MOST_PROGRAMS = 150


def overwrite_arrays_under_their_views(patch):
    patch.setattr(region_frames.RegionFrame, "_evict", lambda frame, view: None)


def let_a_fused_loop_overwrite_what_it_has_yet_to_read(patch):
    patch.setattr(fused, "_read_out_of_step", lambda nest, output: set())


def tape_floats_to_four_digits(patch):
    class Careless:
        def emit(self, stack, *values):
            return Push().emit(stack, *(atom_of(wrap(v) * 1.0001) if v.type.dtype.kind == "f" else v for v in values))

    patch.setattr(tape.Recorder, "push", property(lambda _: Careless(), lambda *_: None), raising=False)


def first_with_a_wrong_number(stage, topic):
    for number in range(MOST_PROGRAMS):
        source = generator.write_program(Random(number), 4, [topic])
        label = checks.label_of(source, [stage]) or ""
        if "value of" in label or "differences" in label:
            return source
    pytest.fail(f"{MOST_PROGRAMS} programs did not show the fault")


@pytest.mark.parametrize(
    ("plant", "stage", "topic"),
    [
        (overwrite_arrays_under_their_views, "cpu", "writes"),
        (let_a_fused_loop_overwrite_what_it_has_yet_to_read, "cpu", "writes"),
        (tape_floats_to_four_digits, "derivative", "sweeps"),
    ],
)
def test_a_planted_fault_is_found(monkeypatch, plant, stage, topic):
    monkeypatch.setenv("PLAINGRAD_CACHE_MB", "0")
    with monkeypatch.context() as patch:
        plant(patch)
        source = first_with_a_wrong_number(stage, topic)
    assert checks.label_of(source, [stage]) is None
