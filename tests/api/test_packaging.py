"""What a user of the installed package sees."""

import inspect
import subprocess
import sys
import textwrap

import pytest

import plaingrad as pg


def energy(x: float, mass: float = 1.0) -> float:
    """The kinetic energy."""
    return mass * x * x / 2


DECORATORS = "jit grad value_and_grad jacfwd jacrev hessian vmap checkpoint custom_jvp custom_vjp opaque".split()


@pytest.mark.parametrize("name", DECORATORS)
def test_a_decorator_keeps_the_name_the_docstring_and_the_signature(name):
    decorated = getattr(pg, name)(energy)
    assert (decorated.__name__, decorated.__doc__) == ("energy", "The kinetic energy.")
    assert inspect.signature(decorated) == inspect.signature(energy)


def test_a_type_checker_sees_through_the_decorators(tmp_path):
    program = """
        from typing import assert_type
        import plaingrad as pg

        @pg.jit
        def plain(x: float) -> float: return x

        class Model:
            @pg.jit(fallback="error")
            def method(self, x: float) -> int: return 1

        assert_type(plain(1.0), float)
        assert_type(plain.cache_info().misses, int)
        assert_type(Model().method(1.0), int)
        assert_type(pg.checkpoint(plain)(1.0), float)
        plain("text")  # type: ignore[arg-type]
        pg.grad(plain)(y=1.0)  # type: ignore[call-arg]
    """
    (tmp_path / "user.py").write_text(textwrap.dedent(program))
    command = [sys.executable, "-m", "mypy", "--strict", "--config-file=", "user.py"]
    checked = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout
