"""The quick run of histories, that they are worth running, and that they find faults that are planted."""

from random import Random

import pytest

from fuzz import histories, running
from fuzz.histories import calls, drawing, transforms
from fuzz.outcomes import Fault
from plaingrad.api import derivatives, transformed
from plaingrad.primitives import cloning
from plaingrad.staging import hooks


def history(number):
    return drawing.write_history(Random(number))


def label_of(source):
    try:
        histories.check(source)
    except Fault as fault:
        return fault.label
    return None


@pytest.mark.parametrize("number", range(12))
def test_a_random_history_does_what_numpy_does(number):
    histories.check(history(number))


def test_histories_are_reproducible_and_varied():
    sources = list(map(history, range(60)))
    assert sources[7] == history(7)
    drawn = [calls.Call(*call) for source in sources for call in running.load_plain(source).CALLS]
    assert {call.transform for call in drawn} == transforms.TRANSFORMS.keys()
    assert {call.wrapper for call in drawn} == transforms.WRAPPERS.keys()
    assert {call.route for call in drawn} == {"cpu", "vm", "bare"}
    dtypes, shapes = zip(*(calls.parts_of(operand) for call in drawn for operand in (call.a, call.b)))
    assert set(dtypes) == {"f8", "f4", "c16", "i8", "i4", "float"}
    assert {len(shape or ()) for shape in shapes} == {0, 1, 2, 3}
    assert {size for shape in shapes for size in shape or ()} >= {0, 1, 2, 33}


def forget_static_sizes_in_pullbacks(patch):
    patch.setattr(cloning, "_as_static", lambda argument, param: argument)
    patch.setattr(derivatives.Pullback, "dispatcher", vars(transformed.Transformed)["dispatcher"])


def presume_sizes_equal_with_no_guard(patch):
    patch.setattr(hooks, "are_equal", lambda a, b: a == b or not (isinstance(a, int) or isinstance(b, int)))


# Each search starts near a history that shows the fault, to save time.
@pytest.mark.parametrize(
    ("plant", "start"), [(forget_static_sizes_in_pullbacks, 418), (presume_sizes_equal_with_no_guard, 0)]
)
def test_a_planted_fault_is_found_and_shrunk(monkeypatch, plant, start):
    with monkeypatch.context() as patch:
        plant(patch)
        sources = map(history, range(start, start + 1000))
        source, label = next((source, label) for source in sources if (label := label_of(source)))
        small = histories.shrink(source, lambda smaller: label_of(smaller) == label, attempts=8)
        assert len(small) < len(source) and label_of(small) == label
    assert label_of(small) is None


@pytest.mark.parametrize("step", ["t = t.copy()\nt[...] = b * a", "t = t.squeeze(0)"])
def test_an_array_with_no_axes(step):
    histories.check(calls.write({"f0": [step]}, [calls.Call("f0", "", "jit", "vm", "f8[]", "f8[1]", 0, 0, "float")]))


RUNTIME_DTYPE = "for i in range(n):\n    t = np.sin(t * b)"


@pytest.mark.parametrize(
    ("step", "wrapper", "transform", "operands"),
    [
        ("t = np.polyval(b, t)", "", "jit", [("f4[3]", "f8[1, 3]"), ("f4[9]", "f8[0, 1]")]),
        ("t = t * np.poly(b)", "", "jit", [("f4[1]", "f8[3]"), ("f4[1]", "f8[2]"), ("f4[1]", "f8[0]")]),
        ("t = t if not K else t * b", "", "vjp", [("f4[4]", "f8[4, 4]"), ("f4[4, 1]", "f8[2, 1]")]),
        ("t = np.take(t, [0, -1], -1)", "", "jit", [("f8[2, 3]", "f8[]"), ("f8[0, 0]", "f8[]")]),
        *((RUNTIME_DTYPE, "", name, [("f4[3]", "f8[1]")]) for name in ("jvp", "jet", "derivative")),
        (
            "try:\n    t = t * b\nexcept ValueError:\n    t = t * np.sum(b)",
            "vmap",
            "jit",
            [("f4[2, 2]", "f8[2]"), ("f4[4, 4]", "f8[1]")],
        ),
    ],
)
def test_a_type_that_depends_on_a_runtime_size_or_count(step, wrapper, transform, operands):
    history = [calls.Call("f0", wrapper, transform, "vm", a, b, 0, 0, "float") for a, b in operands]
    histories.check(calls.write({"f0": [step]}, history))


@pytest.mark.parametrize(
    ("step", "wrapper", "a"), [(RUNTIME_DTYPE, "vmap", "f4[0]"), ("t = np.take(t, [0, -1], -1)", "", "f8[0, 0]")]
)
def test_an_empty_array(step, wrapper, a):
    histories.check(calls.write({"f0": [step]}, [calls.Call("f0", wrapper, "vjp", "vm", a, "f8[]", 2, 0, "float")]))
