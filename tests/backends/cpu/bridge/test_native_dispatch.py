"""Native guards and fast calls fetch, test and call as their steps say, and leak nothing."""

import operator
import sys
from types import CellType

import pytest

from plaingrad.backends.cpu.bridge import native_dispatch
from plaingrad.backends.guard_program import MISS, GuardProgram, GuardStep, Op

TOKEN = object()


def with_defaults(x=TOKEN):
    return x


class Touchy:
    def __eq__(self, other):
        raise ValueError("no answer")


def both(routine, root):
    """What the native entry gives, which is what the routine gives."""
    result, expected = (entry(root, (), {}) for entry in (native_dispatch.make_entry(routine), routine))
    assert result is expected
    return result


@pytest.mark.parametrize(
    ("op", "root", "detail", "expected"),
    [
        (Op.ITEM, (0, TOKEN), 1, TOKEN),
        (Op.ITEM, (0, TOKEN), -1, TOKEN),
        (Op.ITEM, (0, TOKEN), 2, MISS),
        (Op.ITEM, [0, TOKEN], 1, TOKEN),
        (Op.ITEM, {2**70: TOKEN}, 2**70, TOKEN),
        (Op.ITEM, {}, "key", MISS),
        (Op.ITEM, 1.0, 0, MISS),
        (Op.ATTRIBUTE, with_defaults, "__code__", with_defaults.__code__),
        (Op.ATTRIBUTE, with_defaults, "__globals__", globals()),
        (Op.ATTRIBUTE, with_defaults, "__defaults__", with_defaults.__defaults__),
        (Op.ATTRIBUTE, with_defaults, "__closure__", None),
        (Op.ATTRIBUTE, CellType(TOKEN), "cell_contents", TOKEN),
        (Op.ATTRIBUTE, CellType(), "cell_contents", MISS),
        (Op.ATTRIBUTE, 1.0, "__code__", MISS),
        (Op.CALL, with_defaults, None, None),
        (Op.CALL, len, None, MISS),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_guard_fetches_or_misses(op, root, detail, expected):
    routine = GuardProgram((detail, with_defaults), (GuardStep(op, (2, 0)),), (GuardStep(Op.CALL, (1, 5)),))
    assert both(routine, root) is expected


@pytest.mark.parametrize(
    ("op", "detail", "passing", "failing"),
    [
        (Op.IS, TOKEN, TOKEN, [None]),
        (Op.IS_NOT, TOKEN, None, [TOKEN]),
        (Op.EQUALS, [1], [1], [[2], [Touchy()]]),
        (Op.HAS_TYPE, int, 1, [True]),
        (Op.HAS_LENGTH, 0, {}, [[1], 0]),
        (Op.LACKS, "key", {}, [{"key": 1}, 0]),
    ],
)
def test_a_test_passes_or_misses(op, detail, passing, failing):
    routine = GuardProgram((detail, with_defaults), (GuardStep(op, (2, 0)),), (GuardStep(Op.CALL, (1,)),))
    assert [both(routine, root) for root in (passing, *failing)] == [TOKEN, *[MISS] * len(failing)]


def throw(kind):
    raise kind


def test_only_an_ordinary_error_in_a_guard_is_a_miss():
    step = GuardStep(Op.CALL, (0, 1))
    assert both(GuardProgram((throw,), (step,), (step,)), KeyError) is MISS
    with pytest.raises(KeyboardInterrupt):
        native_dispatch.make_entry(GuardProgram((throw,), (step,), (step,)))(KeyboardInterrupt, (), {})
    with pytest.raises(KeyError):
        native_dispatch.make_entry(GuardProgram((throw,), (), (step,)))(KeyError, (), {})


def test_a_fast_call_tries_its_entries_in_order_unless_there_is_a_detour():
    entries, detour = CellType((lambda *call: MISS, lambda *call: ("second", *call))), []
    function = native_dispatch.make_fast_call("root", entries, detour, lambda *call: ("otherwise", *call))
    assert function(1, key=2) == ("second", "root", (1,), {"key": 2})
    detour.append(None)
    assert function() == ("otherwise", "root", (), {})
    detour.clear()
    entries.cell_contents = entries.cell_contents[:1]
    assert function()[0] == "otherwise"


def test_no_way_out_leaks_a_reference():
    steps = GuardStep(Op.ITEM, (4, 0)), GuardStep(Op.CALL, (1, 6, 2)), GuardStep(Op.IS, (7, 3))
    routine = GuardProgram((0, operator.is_, TOKEN), steps, (GuardStep(Op.ITEM, (4, 0)), GuardStep(Op.CALL, (1, 8))))
    entries = CellType(
        (
            native_dispatch.make_entry(routine),
            native_dispatch.make_entry(GuardProgram(routine.constants, steps[:1], steps[:1])),
        )
    )
    functions = [native_dispatch.make_fast_call(root, entries, [], lambda *call: None) for root in (True, False)]
    watched = TOKEN, MISS, entries.cell_contents
    before = list(map(sys.getrefcount, watched))
    for _ in range(10):
        assert functions[1](TOKEN) is TOKEN and functions[1]() is None
        with pytest.raises(TypeError):
            functions[0](TOKEN)
    assert list(map(sys.getrefcount, watched)) == before


def test_an_entry_of_a_constant_dict_is_found_wherever_it_has_moved():
    entries = {"first": 0, "key": TOKEN}
    entry = native_dispatch.make_entry(GuardProgram((entries, "key"), (GuardStep(Op.ITEM, (0, 1)),), ()))
    assert entry(None, (), {}) is TOKEN
    del entries["key"]
    assert entry(None, (), {}) is MISS
    entries.update(other=1, key=2)
    assert entry(None, (), {}) == 2
    entries.clear()
    assert entry(None, (), {}) is MISS
