"""Modules that count as someone else's package, since they lie in a folder of installed packages."""

import importlib.util
import textwrap

import pytest


@pytest.fixture
def install(tmp_path):
    """A function from the text of a module, in which NumPy is imported, to that module."""
    (folder := tmp_path / "site-packages").mkdir()

    def load(text, name="theirs"):
        (file := folder / f"{name}.py").write_text("import numpy as np\n" + textwrap.dedent(text))
        spec = importlib.util.spec_from_file_location(name, file)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return module

    return load
