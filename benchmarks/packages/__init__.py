"""A corpus of numerical functions from public packages, called as they are installed.

Each folder is a batch, and each module in it calls one package. A case is a function from a vector to a scalar, marked
with `at`. It was chosen before plaingrad saw it, and stays whether it passes or not.
"""

import ast
from pathlib import Path

import numpy as np

BATCHES = ["main", "second", "third", "fourth", "fifth"]
POINTS = {}


def at(*point, spread=0.03):
    """Marks a case, to be checked at `point` and at a second point that differs by up to the fraction `spread`."""

    def mark(function):
        first = np.array(point, float)
        POINTS[function] = first, first * (1 + spread * np.cos(1 + 2 * np.arange(len(first))))
        return function

    return mark


def cases(batch):
    """The names `batch.package.function` of a batch. They are read from the source, so no package is imported."""
    return [
        f"{batch}.{path.stem}.{node.name}"
        for path in sorted((Path(__file__).parent / batch).glob("*.py"))
        for node in ast.parse(path.read_text()).body
        if isinstance(node, ast.FunctionDef) and any(ast.unparse(d).startswith("at(") for d in node.decorator_list)
    ]
