"""Compiled code on an unusual account, and in the floating-point modes that a process may set."""

import ctypes
import os
import platform
import subprocess
import sys
import textwrap
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import plaingrad as pg

# The values of FE_DOWNWARD, FE_UPWARD and FE_TOWARDZERO.
DIRECTED = [0x400, 0x800, 0xC00] if platform.machine() == "x86_64" else [0x800000, 0x400000, 0xC00000]


def run_script(tmp_path, source, **environment):
    script = tmp_path / "script.py"
    script.write_text(textwrap.dedent(source))
    environment = {k: v for k, v in {**os.environ, **environment}.items() if v is not None}
    command = [sys.executable, str(script)]
    done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr[-600:]
    return done.stdout.strip()


def test_a_user_with_no_home_folder_can_compile(tmp_path):
    """A uid with no entry, and no HOME."""
    source = """
        import pwd

        def unknown(uid):
            raise KeyError(uid)

        pwd.getpwuid = unknown
        import plaingrad as pg

        print(pg.jit(lambda x: x + 1)(1.0))
    """
    assert run_script(tmp_path, source, HOME=None, XDG_CACHE_HOME=None, PLAINGRAD_CACHE_DIR=None) == "2.0"
    assert [path.name for path in tmp_path.iterdir()] == ["script.py"]


def test_a_user_who_cannot_write_at_home_can_compile(tmp_path):
    source = "import plaingrad as pg\nprint(pg.jit(lambda x: x + 1)(1.0))"
    home = str(tmp_path / "script.py")  # Not even root can make a folder in a file.
    assert run_script(tmp_path, source, HOME=home, XDG_CACHE_HOME=None, PLAINGRAD_CACHE_DIR=None) == "2.0"


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="sets MXCSR through glibc")
def test_workers_follow_the_floating_point_mode_of_the_caller(tmp_path):
    """`torch.set_flush_denormal` switches this mode, and so does loading a library that was linked with -ffast-math."""
    source = """
        import ctypes, struct
        import numpy as np, plaingrad as pg

        libm = ctypes.CDLL("libm.so.6")

        def flush_subnormals(bits):
            state = ctypes.create_string_buffer(32)
            libm.fegetenv(state)
            struct.pack_into("I", state, 28, struct.unpack_from("I", state, 28)[0] & ~0x8040 | bits)
            libm.fesetenv(state)

        x, halve = np.full(4_000_000, 1e-310), pg.jit(lambda x: x * 0.5)
        flush_subnormals(0x8040)
        pg.jit(lambda x: x + 1)(x)  # This starts the pool.
        flush_subnormals(0)
        print(max(np.count_nonzero(halve(x) != x * 0.5) for _ in range(10)))
    """
    assert run_script(tmp_path, source, PLAINGRAD_NUM_THREADS="4") == "0"


def test_workers_round_as_the_caller_does(tmp_path):
    source = f"""
        import ctypes
        import numpy as np, plaingrad as pg

        x, third = np.linspace(-1, 1, 2_000_000), pg.jit(lambda x, y: x / y)
        for mode in [*{DIRECTED}, 0]:
            ctypes.CDLL(None).fesetround(mode)
            print(max(np.count_nonzero(third(x, 3.0) != x / 3.0) for _ in range(5)))
    """
    assert run_script(tmp_path, source, PLAINGRAD_NUM_THREADS="4").split() == ["0"] * 4


@contextmanager
def rounding(mode):
    assert ctypes.CDLL(None).fesetround(mode) == 0
    try:
        yield
    finally:
        ctypes.CDLL(None).fesetround(0)


@pytest.mark.parametrize("backend", ["cpu", "vm"])
@pytest.mark.parametrize("mode", DIRECTED)
def test_constants_do_not_keep_the_mode_in_which_they_were_compiled(mode, backend):
    def f(x):
        return x * (np.arange(1.0, 9.0) / 7)

    compiled = pg.jit(f, backend=backend)
    with rounding(mode):
        compiled(1.0)
        assert ctypes.CDLL(None).fegetround() == mode
    assert_array_equal(compiled(1.0), f(1.0))


@pytest.mark.parametrize("f", [np.sin, np.cos, np.tan, np.tanh, np.exp, np.expm1, np.rint, special.psi])
def test_range_reduction_holds_in_every_rounding_mode(f):
    x = np.random.default_rng(0).normal(size=(4, 500)) * [[1e-9], [0.5], [3], [30]]
    compiled, expected = pg.jit(lambda x: f(x)), f(x)
    for mode in DIRECTED:
        with rounding(mode):
            found = compiled(x)
        assert_allclose(found, expected, rtol=1e-10)
