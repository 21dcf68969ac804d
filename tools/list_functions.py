"""Rewrites the tables at the end of docs/reference/numpy.md from what the library implements."""

import functools
import importlib
import re
from collections.abc import Hashable
from pathlib import Path

import numpy as np

import plaingrad.library  # noqa: F401
from plaingrad.frontend import prelude
from plaingrad.frontend.interpreter import builtins
from plaingrad.staging import hooks

PAGE = Path(__file__).parents[1] / "docs" / "reference" / "numpy.md"
MARK = "<!-- `python tools/list_functions.py` writes the rest of this page. -->\n"
MODULES = [
    "builtins", "math", "cmath", "numpy", "numpy.lib.stride_tricks", "numpy.linalg", "numpy.fft",
    "scipy.special", "scipy.linalg", "scipy.stats", "scipy.fft", "scipy.integrate", "scipy.signal", "scipy.ndimage",
    "scipy.spatial.distance",
]  # fmt: skip


def is_compiled(thing: object) -> bool:
    if isinstance(thing, Hashable) and (thing in prelude.FUNCTIONS or thing in builtins.HANDLERS):
        return True
    density = getattr(thing, "pdf", None)
    return any(map(hooks.find_implementation, [thing, getattr(type(thing), "__getitem__", None), density]))


@functools.cache
def public_names(module_name: str) -> set[str]:
    module = importlib.import_module(module_name)
    return {name for name in getattr(module, "__all__", None) or dir(module) if not name.startswith("_")}


def compiled_names(module_name: str) -> list[str]:
    members = vars(importlib.import_module(module_name))
    return sorted(name for name in public_names(module_name) if is_compiled(members.get(name)))


def names_of_other_versions(module_name: str) -> list[str]:
    """The names on the page that the installed version of the module lacks. They stay there."""
    row = re.search(rf"^\| `{module_name}` \| \d+ \|(.*)", PAGE.read_text().partition(MARK)[2], re.MULTILINE)
    return [name for name in re.findall(r"\w+", row[1] if row else "") if name not in public_names(module_name)]


def page() -> str:
    groups = {f"`{name}`": sorted(compiled_names(name) + names_of_other_versions(name)) for name in MODULES}
    groups["Methods of ufuncs"] = sorted(name for name, method in vars(np.ufunc).items() if is_compiled(method))
    groups["Methods of arrays and numbers"] = sorted(hooks.methods)
    groups["Attributes of arrays"] = sorted({*hooks.properties, "dtype", "ndim", "shape"})
    rows = [f"| {title} | {len(names)} | {', '.join(f'`{n}`' for n in names)} |" for title, names in groups.items()]
    return "\n".join(
        [PAGE.read_text().partition(MARK)[0] + MARK, "| Where | Count | Names |", "|---|---|---|", *rows, ""]
    )


if __name__ == "__main__":
    PAGE.write_text(page())
