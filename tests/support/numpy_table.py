"""Runs rows of NumPy code under every transform, with plain NumPy as the oracle.

A row is a line of `library/tables/*.txt`: any statements, then the results, written in the names of `INPUTS`.
A row that starts with `!` must raise what NumPy raises. One that starts with `~` is not checked for views,
since whether NumPy copies there depends on sizes. One that starts with `?` uses what only some versions of NumPy
or SciPy have, and under the others it must raise as they do. A comment at the end holds marks for `differential`, and a
line `# Marks: ...` gives some to all the rows after it.
"""

import ast
import cmath
import copy
import linecache
import math
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose, assert_array_equal

import plaingrad as pg

_random = np.random.default_rng(3)
INPUTS = {
    "v": np.array([1.37, 0.62, 2.11, 0.93, 1.74, 0.41]),
    "w": np.array([-1.23, 0.57, 1.91, -0.34, 2.46, -2.08]),
    "m": _random.normal(size=(3, 4)),
    "q": _random.normal(size=(4, 4)),
    "t": _random.normal(size=(2, 3, 4)),
    "z": np.array(0.83),
    "s": np.float64(1.618),
    "p": 0.7312,
    "f": np.array([0.5, -1.25, 2.0, 3.5, -0.75, 1.5], np.float32),
    "n": np.array([1.5, np.nan, np.inf, -2.0, -np.inf, 0.0]),
    "e": np.zeros(0),
    "e2": np.zeros((0, 3)),
    "i": np.array([3, -2, 1, 0, 3]),
    "u": np.array([7, 200, 0, 93], np.uint8),
    "b": np.array([False, True, True, False, True, False]),
    "k": 2,
    "j": -3,
}
# The derivatives are taken along these directions.
DIRECTIONS = {name: _random.uniform(-1, 1, np.shape(INPUTS[name])) for name in "vwmqtzsp"}
# These are written once the results are made, which shows in the results that are views of them.
WRITTEN = "vwmqtzfi"


def _with_nan(x):
    x = x.copy()
    x.flat[1] = np.nan
    return x


# Awkward inputs, each of which replaces some of the usual ones.
WITH_NAN = {name: _with_nan(INPUTS[name]) for name in "vmtf"}
EMPTY = {name: INPUTS[name][:0] for name in "vwmfiub"} | {"q": np.zeros((0, 0)), "t": np.zeros((2, 0, 4))}
WITHOUT_AXES = {name: np.array(INPUTS[name].flat[1]) for name in "vwmqtfiub"}
MODULES = {"np": np, "math": math, "cmath": cmath, "scipy": scipy}


@dataclass(frozen=True)
class Row:
    place: str
    text: str
    replaced: tuple = ()  # Pairs of a name and the input that stands in for the usual one.
    fallback: str = "error"

    @property
    def raises(self):
        return self.text.startswith("! ")

    @property
    def statements(self):
        return ast.parse(self.text.removeprefix("! ").removeprefix("~ "))

    @property
    def names(self):
        used = {node.id for node in ast.walk(self.statements) if isinstance(node, ast.Name)}
        return [name for name in INPUTS if name in used]

    @property
    def inputs(self):
        inputs = INPUTS | dict(self.replaced)
        return [copy.copy(inputs[name]) for name in self.names]

    @property
    def marks(self):
        """The words of the comment at its end, each with what follows its `=`. `differential` explains them."""
        return dict(word.partition("=")[::2] for word in self.text.partition("  # ")[2].replace(",", " ").split())

    def meanings(self, tree):
        """Each node of the statements, with what it names through a module or through a variable that holds one."""
        namespace, found = dict(MODULES), []

        def resolve(node):
            if isinstance(node, ast.Attribute):
                owner = resolve(node.value)
                return getattr(np.ndarray if owner is None else owner, node.attr, None)
            return namespace.get(node.id) if isinstance(node, ast.Name) else None

        for statement in tree.body:
            if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
                namespace[statement.targets[0].id] = resolve(statement.value)
            found += [(node, resolve(node)) for node in ast.walk(statement)]
        return found

    @property
    def callables(self):
        return [meaning for _, meaning in self.meanings(self.statements)]

    def calls(self, tree):
        """Each call of a known function in the statements, with that function."""
        meanings = dict(self.meanings(tree))
        return [(node, meanings[node.func]) for node in meanings if isinstance(node, ast.Call) and meanings[node.func]]

    def parts(self):
        """A row for each result. One that raises on the usual inputs need not on others, and is only marked so."""
        *setup, last = self.statements.body
        results = last.value.elts if isinstance(last, ast.Expr) and isinstance(last.value, ast.Tuple) else [last]
        texts = ["; ".join(map(ast.unparse, [*setup, result])) for result in results]
        marks = "  # " + self.text.partition("  # ")[2] + ", raises" * self.raises
        return [replace(self, place=f"{self.place}.{number}", text=text + marks) for number, text in enumerate(texts)]

    def split(self, replaced):
        """On other inputs: a row for each result for which NumPy raises, and one for all the others."""
        *setup, last = self.statements.body

        def keeping(results, mark):
            text = "; ".join([*map(ast.unparse, setup), ", ".join(map(ast.unparse, results)) + ","])
            return Row(self.place, mark + text, tuple(replaced.items()))

        results = last.value.elts if isinstance(last.value, ast.Tuple) else [last.value]
        results = [result for result in results if replaced.keys() & set(keeping([result], "").names)]
        failing = [result for result in results if keeping([result], "").fails()]
        others = [result for result in results if result not in failing]
        return [keeping([result], "! ") for result in failing] + [keeping(others, "~ ")] * bool(others)

    def fails(self):
        try:
            self.function(self.names)(*self.inputs)
        except Exception:
            return True
        return False

    def function(self, parameters, prologue=(), epilogue=()):
        body = list(map(ast.unparse, self.statements.body))
        is_expression = isinstance(self.statements.body[-1], ast.Expr)
        body[-1] = f"results = {body[-1]}" if is_expression else f"{body[-1]}; results = None"
        source = "\n    ".join([f"def row({', '.join(parameters)}):", *prologue, *body, *epilogue, "return results\n"])
        file = f"<{self.place} {hash(source)}>"
        linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
        namespace = MODULES | {
            "score": score,
            "flattened": flattened,
            "INPUTS": INPUTS,
            "DIRECTIONS": DIRECTIONS,
            "__name__": "row",
        }
        exec(compile(source, file, "exec"), namespace)
        return namespace["row"]


def _for_this_version(row):
    if not row.text.startswith("? "):
        return row
    plain = Row(row.place, row.text.removeprefix("? "))
    with warnings.catch_warnings(action="ignore"):
        return Row(row.place, f"! {plain.text}", fallback="allow") if plain.fails() else plain


def _read_table(path):
    shared = ""
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if line.startswith("# Marks:"):
            shared = line.removeprefix("# Marks:").strip()
        elif line and not line.startswith("#"):
            marks = (", " if "  # " in line else "  # ") + shared if shared else ""
            yield _for_this_version(Row(f"{path.stem}:{number}", line + marks))


def read_rows(folder):
    return [row for path in sorted(Path(folder).glob("*.txt")) for row in _read_table(path)]


_ABBREVIATIONS = {
    "B": "scipy.linalg.blas",
    "L": "scipy.linalg.lapack",
    "R": "scipy.spatial.transform.Rotation",
    "a": "q @ q.T + np.eye(len(q))",
    "c": "q + 1j * q[::-1].T ** 2",
    "h": "q @ q.T + 9 * np.eye(len(q)) + 1j * (q - q.T)",
}


def read_leaves():
    """The rows for SciPy's compiled routines, each after the definitions of the abbreviations in it."""

    def expanded(row):
        used = {node.id for node in ast.walk(row.statements) if isinstance(node, ast.Name)}
        return replace(row, text="".join(f"{n} = {x}; " for n, x in _ABBREVIATIONS.items() if n in used) + row.text)

    return list(map(expanded, read_rows(Path(__file__).parents[1] / "library" / "scipy")))


def assert_same(got, expected, where="results"):
    if isinstance(expected, tuple | list):
        assert isinstance(got, tuple if isinstance(expected, tuple) else list) and len(got) == len(expected), where
        for position, pair in enumerate(zip(got, expected)):
            assert_same(*pair, f"{where}[{position}]")
        return
    assert type(got) is type(expected), where
    dtype = np.asarray(expected).dtype
    if dtype.kind in "fc":
        precision = 1e-5 if np.finfo(dtype).bits == 32 else 1e-11
        assert_allclose(got, expected, rtol=precision, atol=precision / 100, err_msg=where, strict=True)
    else:
        assert_array_equal(got, expected, err_msg=where, strict=True)


def _compare(row, function, compiled, *extra):
    if not row.raises:
        return assert_same(compiled(*row.inputs, *extra), function(*row.inputs, *extra), row.text)
    with pytest.raises(Exception) as expected:
        function(*row.inputs, *extra)
    with pytest.raises(next(kind for kind in expected.type.__mro__ if not kind.__name__.startswith(("_", "UFunc")))):
        compiled(*row.inputs, *extra)


def _writes(row):
    return [] if row.text.startswith("~ ") else [f"{name} += 1" for name in row.names if name in WRITTEN]


def check_values(row, backend):
    """Values, types, dtypes, shapes, views and exceptions."""
    function = row.function(row.names, epilogue=_writes(row))
    _compare(row, function, pg.jit(function, fallback=row.fallback, backend=backend))


def check_awkward(row, replaced, backend):
    """The results or the exceptions on other inputs, for which a function may fall back."""
    for part in row.split(replaced):
        function = part.function(part.names)
        _compare(part, function, pg.jit(function, fallback="allow", backend=backend))


def _permuted(a):
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(a, 0, -1)), -1, 0)


LAYOUTS = {"c": np.ascontiguousarray, "fortran": np.asfortranarray, "permuted": _permuted}


def layouts_in(results):
    """For each array, its axes from the largest stride to the smallest, and whether it may be written."""
    if isinstance(results, tuple | list):
        return [layouts_in(result) for result in results]
    if not isinstance(results, np.ndarray) or results.ndim < 2 or not results.size:
        return None
    axes = [axis for axis in range(results.ndim) if results.shape[axis] > 1]
    return sorted(axes, key=lambda axis: -abs(results.strides[axis])), 0 in results.strides or results.flags.writeable


def check_layouts(row, lay_out, backend):
    row = replace(row, replaced=tuple((name, lay_out(x)) for name, x in INPUTS.items() if np.ndim(x) > 1))
    if row.fails():  # As `dot` does with an `out` that is not in C order.
        return
    function = row.function(row.names)
    compiled = pg.jit(function, fallback="allow", backend=backend)
    assert layouts_in(compiled(*row.inputs)) == layouts_in(function(*row.inputs)), row.text


def _with_runtime_sizes(row):
    """Statements that cut each array at `limit`, which leaves it whole."""
    arrays = [name for name in row.names if np.ndim(INPUTS[name])]
    return [f"{name} = {name}[{', '.join([':limit'] * INPUTS[name].ndim)}].copy()" for name in arrays]


def check_runtime_sizes(row, backend):
    """The same, where every size is a runtime value."""
    function = row.function([*row.names, "limit"], _with_runtime_sizes(row), _writes(row))
    _compare(row, function, pg.jit(function, fallback=row.fallback, backend=backend), 100)


def score(results):
    """One number that depends on every finite double among the results."""
    if isinstance(results, tuple | list):
        return sum([score(result) for result in results])
    values = np.asarray(results).flatten()
    if values.dtype != np.float64 and values.dtype != np.complex128:
        return 0.0
    values = values.real + values.imag / 2
    return np.sum(np.where(np.isfinite(values), values, 0) * np.cos(np.arange(len(values))))


def flattened(results):
    """The elements of each array, in the order of memory."""
    if isinstance(results, tuple | list):
        return [flattened(result) for result in results]
    return results.ravel("K") if isinstance(results, np.ndarray) else results


def is_differentiable(row):
    return not row.raises and not DIRECTIONS.keys().isdisjoint(row.names)


def along_a_line(row, has_runtime_sizes):
    """The row's score, as a function of how far its inputs have moved in their directions."""

    def moved(name):
        if name not in DIRECTIONS:
            return f"{name} = INPUTS[{name!r}]" + ".copy()" * isinstance(INPUTS[name], np.ndarray)
        kind = {"z": "np.array", "p": "float"}.get(name, "")
        return f"{name} = {kind}(INPUTS[{name!r}] + distance * DIRECTIONS[{name!r}])"

    prologue = [*map(moved, row.names), *_with_runtime_sizes(row) * has_runtime_sizes]
    return row.function(["distance", "limit=100"], prologue, ["results = score(results) + 0.0 * distance"])


def differences(function, step=1e-4):
    """The first two derivatives at zero."""
    before, middle, after = function(-step), function(0.0), function(step)
    return (after - before) / (2 * step), (after - 2 * middle + before) / step**2


def check_transforms(row, backend, has_runtime_sizes):
    """`grad`, `jet` and `vmap`, against differences and a loop."""
    function, distances = along_a_line(row, has_runtime_sizes), np.array([0.0, 1e-3, -2e-3])

    def transformed(at, distances, limit):
        def line(distance):
            return function(distance, limit)

        return pg.grad(line)(at), pg.jet(line, (at,), ((1.0, 0.0),))[1], pg.vmap(line)(distances[:limit])

    derivative, series, batch = pg.jit(transformed, fallback="error", backend=backend)(0.0, distances, 100)
    first, second = differences(function)
    assert_allclose(derivative, first, rtol=1e-4, atol=1e-6, err_msg="grad")
    assert_allclose(series[0], derivative, rtol=1e-9, atol=1e-9, err_msg="jet")
    assert_allclose(series[1], second, rtol=1e-3, atol=1e-4, err_msg="jet")
    assert_allclose(batch, list(map(function, distances)), rtol=1e-9, atol=1e-9, err_msg="vmap")
