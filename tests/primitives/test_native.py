"""A C function is called by name, on either backend and from the disk cache of another process."""

import os
import subprocess
import sys

import numpy as np
import pytest

import plaingrad as pg
from plaingrad.ir import FLOAT
from plaingrad.primitives.draws import NUMPY, bitgen_offset
from plaingrad.primitives.native import AddressOf, NativeCall, Symbol


@pytest.mark.parametrize("backend", ["cpu", "vm"])
def test_a_c_function_is_called_on_scalars(backend):
    def f(x):
        return NativeCall(FLOAT)(Symbol(NUMPY, "random_loggam")(), x)

    assert pg.jit(f, backend=backend, fallback="error")(5.0) == pytest.approx(np.log(24))


def test_an_object_is_passed_by_its_address():
    (boxed := np.empty((), object))[()] = np.random.default_rng(0)
    bitgen = AddressOf()(boxed) + bitgen_offset(np.random.Generator)
    assert NativeCall(FLOAT)(Symbol(NUMPY, "random_standard_uniform")(), bitgen) == np.random.default_rng(0).random()


def test_cached_code_finds_the_functions_of_a_new_process(tmp_path):
    (script := tmp_path / "draw.py").write_text(
        "import numpy as np, plaingrad as pg\n"
        "def f(rng): return rng.normal() + rng.random()\n"
        "assert pg.jit(f)(np.random.default_rng(0)) == f(np.random.default_rng(0))\n"
    )
    for _ in range(2):
        subprocess.run([sys.executable, script], check=True, env=os.environ | {"PLAINGRAD_CACHE_DIR": str(tmp_path)})
