"""Nothing that a function reads from outside is ever stale, once the function is warm."""

import dataclasses
import enum
import functools
import heapq
import types
import typing

import numpy as np
import pytest
from support.behaviour import assert_alike

import plaingrad as pg

RATE, STEPS, TABLE, CONFIG, MODE = 2.0, 2, np.ones(3), {"gain": 1.0, "taps": [1.0, 2.0]}, "add"
settings = types.ModuleType("settings")
settings.gain = 1.0


def helper(x, power=2, *, shift=0.0):
    return x**power + shift


class Base:
    scale = 2.0

    def apply(self, x):
        return self.scale * x

    @property
    def twice(self):
        return 2 * self.scale


class Model(Base):
    pass


@dataclasses.dataclass(slots=True)
class Spring:
    stiffness: float


MODEL, SPRING, BOUND, PARTIAL = Model(), Spring(3.0), Model().apply, functools.partial(helper, shift=1.0)
INNER, KEYED, SHAPE = pg.jit(helper), {1: 2.0}, (1, 3)


def program(x):
    total = RATE * x + np.sum(TABLE) * x + CONFIG["gain"] * sum(CONFIG["taps"]) * x + settings.gain * x
    for _ in range(STEPS):
        total = total + x if MODE == "add" else total * x
    total += helper(x) + PARTIAL(x) + INNER(x) + abs(-x) + BOUND(x) + np.ones(SHAPE).sum(axis=0)[0] * x
    total += sum(x * (2.0 if isinstance(key, int) else 3.0) for key in KEYED)
    return total + MODEL.apply(x) + MODEL.twice * x + SPRING.stiffness * x


def rebind(name, value):
    return lambda patch: patch.setitem(globals(), name, value)


def assign(owner, name, value):
    return lambda patch: patch.setattr(owner, name, value, raising=False)


def bind_other(patch):
    other = Model()
    other.scale = 9.0
    patch.setitem(globals(), "BOUND", other.apply)


def cube(x, power=2, *, shift=0.0):
    return x**3 + shift


CHANGES = {
    "a float": rebind("RATE", 3.0),
    "its type": rebind("RATE", np.int8(5)),
    "an trip count": rebind("STEPS", 5),
    "a string": rebind("MODE", "multiply"),
    "a shape": rebind("SHAPE", (4, 2)),
    "an array": rebind("TABLE", np.ones((2, 5), int)),
    "an item of a dict": lambda patch: patch.setitem(CONFIG, "gain", 4.0),
    "the length of a list": lambda patch: patch.setitem(CONFIG, "taps", [1.0, 2.0, 3.0]),
    "an equal key": rebind("KEYED", {1.0: 2.0}),
    "a module's variable": assign(settings, "gain", 7.0),
    "a helper": rebind("helper", cube),
    "a helper for a method": rebind("helper", types.MethodType(helper, 3.0)),
    "a helper's code": assign(helper, "__code__", cube.__code__),
    "a default": assign(helper, "__defaults__", (3,)),
    "a keyword default": lambda patch: patch.setitem(helper.__kwdefaults__, "shift", 5.0),
    "a partial's keyword": lambda patch: patch.setitem(PARTIAL.keywords, "shift", 5.0),
    "a compiled helper": rebind("INNER", pg.jit(cube)),
    "a helper's transform": rebind("INNER", pg.grad(cube)),
    "a builtin, by a new global": rebind("abs", lambda x: 10 * x),
    "a library, by another": rebind("np", types.SimpleNamespace(sum=np.mean, ones=np.ones)),
    "a slot": assign(SPRING, "stiffness", 8.0),
    "a class attribute": assign(Base, "scale", 5.0),
    "a method": assign(Base, "apply", lambda self, x: x * x),
    "a property": assign(Base, "twice", property(lambda self: 11.0)),
    "an attribute, by a subclass": assign(Model, "scale", 6.0),
    "a method, by a subclass": assign(Model, "apply", lambda self, x: x * x),
    "an attribute, by the instance": lambda patch: patch.setitem(vars(MODEL), "scale", 7.0),
    "a bound method's object": bind_other,
}
# The guards run natively for the first of these, and in Python for the second.
COMPILED = pg.jit(program, fallback="error"), pg.jit(program, fallback="error", backend="vm")


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_shows_in_the_next_call(name, monkeypatch):
    before = program(1.5)
    assert [f(1.5) for f in COMPILED * 2] == pytest.approx([before] * 4)
    CHANGES[name](monkeypatch)
    assert program(1.5) != before
    assert [f(1.5) for f in COMPILED] == pytest.approx([program(1.5)] * 2)


@pytest.mark.parametrize("transform", [pg.jit, pg.grad])
def test_closure_variables_and_the_contents_of_arrays_are_read_afresh(transform):
    scale, weights = 1.0, np.ones(3)
    compiled = transform(lambda x: scale * np.sum(weights) * x)
    assert [compiled(1.0) for _ in range(3)] == [3.0] * 3
    scale, weights[0] = 2.0, 5.0
    assert compiled(1.0) == 14.0
    weights = np.ones((2, 2))
    assert compiled(1.0) == 8.0


def test_the_defaults_of_records_and_the_values_of_enums_are_read_afresh():
    weights = np.ones(2)

    @dataclasses.dataclass
    class Settings:
        held: tuple = (weights,)
        gain: float = 1.0

    class Pair(typing.NamedTuple):
        first: float
        second: np.ndarray = weights

    Kind = enum.Enum("Kind", {"ONLY": (weights,)})

    def f():
        return Settings().held[0].sum(), Settings().gain, Pair(1.0).second.sum(), Kind.ONLY.value[0].sum()

    compiled = pg.jit(f, fallback="error", backend="vm")
    assert compiled() == (2, 1, 2, 2)
    weights[0], Settings.__init__.__defaults__ = 4.0, ((weights,), 3.0)
    assert compiled() == (5, 3, 5, 5)


@pytest.mark.parametrize("starts_apart", [False, True])
def test_what_python_changes_under_one_name_shows_under_another(starts_apart):
    def push_and_peek(heap, other):
        heapq.heappush(heap, 0.0)
        return other[0]

    compiled, heap = pg.jit(push_and_peek, fallback="allow", backend="vm"), [1.0]
    if starts_apart:
        assert compiled([1.0], [1.0]) == 1
    assert compiled(heap, heap) == 0


def test_a_global_that_has_gone_is_a_name_error(monkeypatch):
    compiled = pg.jit(lambda x: RATE * x, fallback="error")
    assert compiled(1.0) == compiled(1.0) == 2.0
    monkeypatch.delitem(globals(), "RATE")
    with pytest.raises(NameError, match="RATE"):
        compiled(1.0)


@pytest.mark.parametrize(
    ("f", "one", "other"),
    [
        (lambda r: r.stop, range(0, 4, 2), range(0, 3, 2)),
        (
            lambda items: [item / 2 if isinstance(item, float) else item for item in items],
            frozenset([1]),
            frozenset([1.0]),
        ),
    ],
)
def test_equal_values_that_can_be_told_apart_are(f, one, other):
    compiled = pg.jit(f, fallback="error", backend="vm")
    assert_alike([compiled(one), compiled(other)], [f(one), f(other)])


def test_a_static_zero_keeps_its_sign():
    compiled = pg.jit(lambda x: np.copysign(1.0, x), static_argnums=0, backend="vm")
    assert [compiled(x) for x in (0.0, -0.0, 0.0)] == [1.0, -1.0, 1.0]


@pytest.mark.parametrize("make", [lambda: np.ones(2), lambda: [1.0], lambda: Spring(1.0)])
def test_whether_two_arguments_are_one_object_is_never_stale(make):
    compiled, one, other = pg.jit(lambda a, b: a is b, fallback="error", backend="vm"), make(), make()
    assert [compiled(one, other), compiled(one, one), compiled(one, other)] == [False, True, False]


def test_a_list_that_is_written_may_become_another_argument():
    def f(a, b):
        a[0] += 1.0
        return b[0]

    compiled, shared = pg.jit(f, fallback="error", backend="vm"), [1.0]
    assert_alike([compiled([1.0], [1.0]), compiled(shared, shared), compiled([1.0], [1.0])], [1.0, 2.0, 1.0])


def test_a_size_in_a_class_attribute_can_become_static():
    class Layout:
        axis = 0

    compiled = pg.jit(lambda x: x.sum(axis=Layout.axis), fallback="error", backend="vm")
    for Layout.axis in (0, 1, 0):
        assert_alike(compiled(np.ones((2, 3))), np.ones((2, 3)).sum(axis=Layout.axis))
