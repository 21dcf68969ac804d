"""Small native functions for the tests of the builder and the runtime, and Python in a process of its own."""

import os
import subprocess
import sys
import textwrap

from plaingrad.backends.cpu.llvm import linker
from plaingrad.backends.cpu.llvm.builder import Module, Prototype


def native(result, *parameters, level=0):
    """A decorator that compiles `body(f, *parameters)` to a Python callable."""

    def compile_body(body):
        module = Module()
        signature = module.export(Prototype("main", result, parameters), body)
        return linker.link(module, linker.LinkOptions(level)).function(signature)

    return compile_body


def run_python(source, **environment):
    """What a script prints. It must exit cleanly."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **environment}
    command = [sys.executable, "-c", textwrap.dedent(source)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
