"""Every idiom of programs.py under every transform."""

import numpy as np
import pytest
from corpus.programs import PROGRAMS
from support import oracle

# Three inputs that take different paths through the branches and loops.
X, *OTHERS = np.array(
    [
        [1.31, 0.74, 1.63, 0.52, 1.17, 0.93],
        [0.43, 1.87, 0.66, 2.71, 0.35, 1.41],
        [2.13, 0.58, 0.87, 1.26, 1.95, 0.47],
    ]
)
NAMES = list(PROGRAMS)
CONTROL_AND_MUTATION = NAMES[: NAMES.index("list_grows_in_a_while_loop")]


def on(vm, cpu):
    """Run a test for these programs on each backend."""
    cases = [(name, "vm") for name in vm] + [(name, "cpu") for name in cpu]
    return pytest.mark.parametrize(("name", "backend"), cases)


@pytest.fixture
def f(name, backend, monkeypatch):
    monkeypatch.setattr(oracle, "BACKEND", backend)
    return PROGRAMS[name]


@on(vm=NAMES, cpu=NAMES)
def test_jit(f):
    for x in (X, *OTHERS):
        oracle.check_jit(f, x)


@on(vm=NAMES, cpu=NAMES)
def test_reverse(f):
    for x in (X, *OTHERS):
        oracle.check_grad(f, x)


@on(vm=NAMES, cpu=CONTROL_AND_MUTATION)
def test_jvp(f):
    oracle.check_jvp(f, X)


@on(vm=NAMES, cpu=CONTROL_AND_MUTATION)
def test_second_order(f):
    oracle.check_reverse_over_reverse(f, X)


@on(vm=NAMES, cpu=[])
def test_vmap_outside(f):
    oracle.check_vmap_of_grad(f, X, others=OTHERS)


@on(vm=NAMES, cpu=[])
def test_vmap_inside(f):
    oracle.check_grad_of_vmap(f, X, others=OTHERS)


@on(vm=NAMES, cpu=[])
def test_jet(f):
    oracle.check_jet(f, X)
