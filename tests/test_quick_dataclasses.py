"""The standard decorator is the oracle."""

import dataclasses
import inspect
from dataclasses import field
from typing import ClassVar

import pytest

from plaingrad import quick_dataclasses


def classes(decorator):
    @decorator
    class Base:
        a: int
        items: tuple = field(default_factory=tuple, repr=False)
        tag: str = field(default="t", kw_only=True, compare=False)
        shared: ClassVar[int] = 7

    @decorator
    class Derived(Base):
        b: float = field(default=1.5, hash=False)
        made: tuple = field(default_factory=lambda: (1,), init=False)
        twice: int = field(init=False)

        def __post_init__(self):
            object.__setattr__(self, "twice", 2 * self.a)

    @decorator
    class OwnEquality(Base):
        def __eq__(self, other):
            return True

    class Undecorated(Base):
        pass

    return Base, Derived, OwnEquality, Undecorated


def outcome(function, *args, **kwargs):
    try:
        return repr(function(*args, **kwargs))
    except (TypeError, AttributeError) as error:
        return type(error)


def behaviour(cls):
    x = cls(1)
    return [
        [(each.name, each.kind) for each in inspect.signature(cls).parameters.values()],
        [each.name for each in dataclasses.fields(cls)],
        [cls.__match_args__, cls.tag, cls.shared, hasattr(cls, "items"), cls.__dataclass_params__.frozen],
        [vars(x), repr(x), vars(cls(2, (3,), tag="u")), vars(dataclasses.replace(x, a=5))],
        [x == cls(1), x == cls(1, tag="u"), x == cls(2), x == 1],
        [outcome(hash, x) if cls.__hash__ is not object.__hash__ else None],
        [outcome(cls), outcome(cls, 1, 2, 3, 4), outcome(cls, 1, c=2)],
        [outcome(setattr, x, "a", 2), outcome(setattr, x, "other", 2), outcome(delattr, x, "a")],
    ]


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("eq", [False, True])
def test_classes_behave_as_standard_dataclasses_do(frozen, eq):
    ours, theirs = (classes(module.dataclass(frozen=frozen, eq=eq)) for module in (quick_dataclasses, dataclasses))
    assert list(map(behaviour, ours)) == list(map(behaviour, theirs))


def test_a_standard_dataclass_may_derive_from_ours():
    base, *_ = classes(quick_dataclasses.dataclass(frozen=True))
    derived = dataclasses.make_dataclass("Derived", [("c", int, 3)], bases=(base,), frozen=True)
    assert dataclasses.astuple(derived(1, c=4)) == (1, (), "t", 4)


def test_mistakes_in_a_declaration_are_refused():
    base, *_ = classes(quick_dataclasses.dataclass(frozen=True))
    with pytest.raises(TypeError, match="without a default follows"):
        quick_dataclasses.dataclass(frozen=True)(type("Late", (base,), {"__annotations__": {"c": int}}))
    with pytest.raises(TypeError, match="frozen"):
        quick_dataclasses.dataclass(type("Thawed", (base,), {}))
