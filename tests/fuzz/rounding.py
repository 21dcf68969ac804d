"""Tells a fault from rounding, by running the program in Python with random errors in every operation.

The compiler may reorder sums and has its own `sin`. How far that can move a result depends on the program, and has no
bound at a tie or in a chaotic loop. So no tolerance is fixed: a difference is excused only if errors of a few units in
the last place make one about as large.
"""

from __future__ import annotations

import ast
import functools
import operator
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from fuzz import running
from fuzz.running import Record

_ULPS = 4
_RUNS = 40
MARGIN = 20  # How many times larger than any made by random errors a difference must be, to be a fault.

# Functions and methods that round. Each returns a new value, so it may be given a copy of its arguments.
_ROUNDING = set(
    """sum mean var std prod cumsum cumprod dot einsum norm trace bincount linspace sin cos tanh exp sqrt log log1p
    logaddexp abs arctan arctan2 hypot outer solve convolve interp polyval""".split()
)
_OPERATORS = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mult": operator.mul,
    "Div": operator.truediv,
    "Mod": operator.mod,
    "Pow": operator.pow,
    "MatMult": operator.matmul,
}


class _Blur(ast.NodeTransformer):
    """Blurring the operands too makes the error of a sum as large as that of its terms."""

    def blurred(self, node: ast.expr) -> ast.expr:
        return ast.Call(ast.Name("blur", ast.Load()), [node], [])

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        return node if node.name == "arguments" else self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if (name := type(node.op).__name__) not in _OPERATORS:
            return node
        return ast.Call(ast.Name("rounded", ast.Load()), [ast.Constant(name), node.left, node.right], [])

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.AST]:
        """A running total rounds too, and by far more than its terms do. It is blurred in place."""
        target = ast.unparse(node.target)
        is_plain = not any(isinstance(part, ast.Call | ast.NamedExpr) for part in ast.walk(node.target))
        self.generic_visit(node)
        node.value = self.blurred(node.value)
        if not is_plain or not isinstance(node.op, ast.Add | ast.Sub):
            return [node]
        return [node, *ast.parse(f"if rounds({target}): {target} += error_in({target})").body]

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if getattr(node.func, "attr", getattr(node.func, "id", None)) not in _ROUNDING:
            return node
        node.args = [self.blurred(argument) for argument in node.args]
        if isinstance(node.func, ast.Attribute):
            node.func.value = self.blurred(node.func.value)
        return self.blurred(node)


def _rounds(value: Any) -> bool:
    return isinstance(value, float | complex | np.inexact | np.ndarray) and np.asarray(value).dtype.kind in "fc"


@functools.lru_cache(maxsize=1)
def load_blurred(source: str) -> SimpleNamespace:
    """The program, with new random errors on each call."""
    random = np.random.default_rng(0)

    def blur(value: Any) -> Any:
        if not _rounds(value):
            return value
        copy = np.array(value)
        copy *= 1 + np.finfo(copy.dtype).eps * random.integers(-_ULPS, _ULPS + 1, copy.shape)
        return copy if isinstance(value, np.ndarray) else type(value)(copy)

    def error_in(value: Any) -> Any:
        error = np.nan_to_num(blur(value) - value, posinf=0, neginf=0)
        return error if isinstance(value, np.ndarray) else type(value)(error)

    def rounded(name: str, left: Any, right: Any) -> Any:
        # Both operands are evaluated before either is copied, since the second may write the first.
        return blur(_OPERATORS[name](blur(left), right if name == "Pow" else blur(right)))

    tree = ast.fix_missing_locations(_Blur().visit(ast.parse(source)))
    return running.load_plain(tree, blur=blur, rounded=rounded, rounds=_rounds, error_in=error_in)


def gap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """How far apart the elements are. NaN is at no distance from itself, and infinitely far from all else."""
    with np.errstate(all="ignore"):
        same = (first == second) | (np.isnan(first) & np.isnan(second))
        return np.where(same, 0, np.nan_to_num(np.abs(first - second), nan=np.inf, posinf=np.inf))


def excesses(expected: Record, found: Record) -> dict[str, np.ndarray]:
    """The gaps in those float values that differ by more than their last few digits."""
    gaps = {}
    for name, value in expected.values.items():
        if value.dtype.kind in "fc" and value.tobytes() != found.values[name].tobytes():
            size, distance = 1 + np.nan_to_num(np.abs(value), posinf=0), gap(value, found.values[name])
            if (wide := distance > MARGIN * np.finfo(value.dtype).eps * size).any():
                gaps[name] = np.where(wide, distance, 0)
    return gaps


def reruns(run: Callable[[], Record]) -> Iterator[Record]:
    for _ in range(_RUNS):
        with running.line_limit():
            blurred = run()
        yield blurred


def difference(expected: Record, found: Record, blurred: Callable[[], Record]) -> str | None:
    """What differs by more than rounding can explain, if anything."""
    outline, other = expected.outline(), found.outline()
    wrong = [name for name in outline | other if outline.get(name) != other.get(name)]
    gaps = {} if wrong else excesses(expected, found)
    if not wrong and not gaps:
        return None
    for rerun in reruns(blurred):
        if rerun.outline() != outline:
            return None
        for name in list(gaps):
            gaps[name][gaps[name] <= MARGIN * gap(expected.values[name], rerun.values[name])] = 0
            if not gaps[name].any():
                del gaps[name]
        if not wrong and not gaps:
            return None
    if wrong:
        return f"{wrong[0]}: {other.get(wrong[0])!r}, not {outline.get(wrong[0])!r}"
    name = next(iter(gaps))
    at = np.unravel_index(gaps[name].argmax(), gaps[name].shape)
    return f"value of {name}: {found.values[name][at]} at {[int(i) for i in at]}, not {expected.values[name][at]}"
