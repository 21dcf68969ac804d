"""A transform takes a container whole, though it is too long for `jit` to take apart."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plaingrad as pg
from plaingrad.frontend.capture import budgets, objects
from plaingrad.frontend.control import loops


@dataclass
class Layer:
    weights: np.ndarray


def penalty(arrays):
    return sum(np.sum(a * a) for a in arrays)


def test_gradient_in_a_list_of_600_arrays():
    assert_allclose(pg.grad(penalty)([np.ones(2) for _ in range(600)]), 2)


ARRAYS = [np.full(1 + n % 3, float(n)) for n in range(24)]
CONTAINERS = {
    "tuple": (tuple(ARRAYS), lambda items: [items[n] for n in range(len(items))]),
    "dict": ({f"w{n}": a for n, a in enumerate(ARRAYS)}, lambda entries: list(entries.values())),
    "nested": ([{"pair": (a, None)} for a in ARRAYS], lambda items: [item["pair"][0] for item in items]),
    "objects": (list(map(Layer, ARRAYS)), lambda layers: [layer.weights for layer in layers]),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_every_limit_is_lifted_for_a_differentiated_argument(name, monkeypatch):
    for module, limit in (budgets, "LONGEST_CONTAINER"), (objects, "LONGEST_CONTAINER"), (loops, "MOST_UNROLLED"):
        monkeypatch.setattr(module, limit, 20)
    monkeypatch.setattr(budgets, "MOST_GUARDS", 60)
    container, arrays_of = CONTAINERS[name]
    gradient = pg.jit(pg.grad(lambda given: penalty(arrays_of(given))), fallback="error", backend="vm")(container)
    assert type(gradient) is type(container)
    assert_allclose(np.concatenate(arrays_of(gradient)), 2 * np.concatenate(ARRAYS))


def test_jit_leaves_a_long_container_to_python():
    with pytest.warns(pg.FallbackWarning):
        assert pg.jit(penalty)([np.ones(2) for _ in range(600)]) == 1200


class Element:
    def __init__(self, mass):
        self.stored, self.isotopes = mass, {}

    @property
    def mass(self):
        return self.stored

    def __getitem__(self, number):
        return self.isotopes.get(number, 0.0)


def test_an_instance_past_the_limits_is_read_as_it_is_needed(monkeypatch):
    monkeypatch.setattr(budgets, "LONGEST_CONTAINER", 4)
    table = [Element(float(n)) for n in range(10)]
    gradient = pg.jit(pg.grad(lambda x: x * (table[8].mass + table[9][2])), fallback="error", backend="vm")
    assert gradient(1.0) == 8
    table[8].stored, table[9].isotopes[2] = 80.0, 0.5
    assert gradient(1.0) == 80.5
