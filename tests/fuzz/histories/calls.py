"""What a history is: some functions, and a list of calls. As text, it is a module that defines them and `CALLS`."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from fuzz import running

_HEADER = """from scipy import special, stats


def pattern(n):
    return [np.float32(2), np.arange(1.0, 2.0), np.ones((1, 1), "i1"), np.arange(3.0)][n]


"""


class Call(NamedTuple):
    """`function(a, b, n)` under a transform, while the globals have these values.

    An operand is a dtype and a shape, as in "f8[3, 4]", with F after it for Fortran's order. With no shape it is a
    NumPy scalar, and "float" is a Python number.
    """

    function: str
    wrapper: str  # What is applied to the function first, if anything.
    transform: str
    route: str  # The backend of a `jit` around the transform, or "bare" for none.
    a: str
    b: str
    n: int
    K: int
    W: str
    pull_after: int = 0  # For `vjp`: how many calls go by before the pullback is used. It is used again at the end.


def parts_of(operand: str) -> tuple[str, tuple[int, ...] | None]:
    """The dtype and the shape."""
    dtype, bracket, sizes = operand.partition("[")
    return dtype, tuple(map(int, re.findall(r"\d+", sizes))) if bracket else None


def make_operand(operand: str, rng: np.random.Generator) -> Any:
    name, shape = parts_of(operand)
    dtype = np.dtype(name)
    real, imaginary = rng.uniform(-1.5, 1.5, (2, *(shape or ())))
    drawn = {"f": real, "c": real + 0.1j * imaginary, "i": np.abs(real) * 1.9 // 1}[dtype.kind]
    values = np.array(drawn, dtype, order="F" if operand.endswith("F") else "C")
    return values if shape is not None else float(values) if name == "float" else values[()]


def write(functions: dict[str, Sequence[str]], calls: Sequence[Call]) -> str:
    """The text of a history whose functions have these steps."""
    bodies = {
        name: "\n".join(["t = a", *steps, "return t"]).replace("\n", "\n    ") for name, steps in functions.items()
    }
    definitions = "".join(f"def {name}(a, b, n):\n    {body}\n\n\n" for name, body in bodies.items())
    return _HEADER + definitions + "CALLS = [\n" + "".join(f"    {tuple(call)},\n" for call in calls) + "]\n"


@contextlib.contextmanager
def loaded(source: str) -> Iterator[tuple[SimpleNamespace, SimpleNamespace, list[Call]]]:
    """The history as plain Python, the same for the compiler, and its calls."""
    with running.loaded(source) as program:
        yield running.load_plain(source), program, [Call(*call) for call in program.CALLS]
