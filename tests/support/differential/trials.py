"""A trial compiles one result of a row for drawn keywords and dtypes, and calls it on many drawn values."""

import ast
import re
import warnings
import zlib
from dataclasses import dataclass

import numpy as np

import plaingrad as pg
from support.differential import agreement, inputs, keywords
from support.numpy_table import INPUTS

_MOST_ELEMENTS = 10**6


@dataclass(frozen=True)
class Fault:
    kind: str
    text: str
    details: str


@dataclass
class Outcome:
    """`compared` counts the calls that gave a result or an exception in both, and `fell_back` ends a trial."""

    compared: int = 0
    fell_back: bool = False
    faults: tuple = ()


def _varied(random, row, changes):
    for _ in range(changes):
        if found := list(keywords.variants(row)):
            keyword = random.choice(sorted({each[2] for each in found}))
            found = [each for each in found if each[2] == keyword]
            number, _, keyword, value = found[random.integers(len(found))]
            row = keywords.with_keyword(row, number, keyword, value)
    return keywords.as_method(row) if random.random() < 0.2 else row


def _copies(values):
    """With the same strides."""

    def copied(x):
        return x[::-1].copy()[::-1] if x.ndim and x.strides[0] < 0 else x.copy("K")

    return [copied(x) if isinstance(x, np.ndarray) else x for x in values]


def _attempt(function, values):
    """The results and what became of the arguments, or the exception. Then whether a cast was undefined or lossy."""
    values = _copies(values)
    with warnings.catch_warnings(record=True) as caught, np.errstate(all="ignore", invalid="warn"):
        warnings.simplefilter("always")
        try:
            result = function(*values), values
        except Exception as error:
            result = error
    return result, any(re.search("encountered in cast|discards the imaginary", str(each.message)) for each in caught)


def _is_too_large(result):
    is_refused = isinstance(result, MemoryError) or (isinstance(result, OverflowError) and "C long" in str(result))
    return is_refused or any(np.size(x) > _MOST_ELEMENTS for x in agreement.leaves(result))


def _with_arguments(function):
    return lambda *args: (function(*args), args)


def _compare(got, expected, function, values, marks):
    if isinstance(expected, Exception):
        public = next(kind for kind in type(expected).__mro__ if not kind.__name__.startswith(("_", "UFunc")))
        found = repr(got) if isinstance(got, Exception) else "a result"
        kind = "exception" if isinstance(got, Exception) else "accepted"
        return None if isinstance(got, public) else (kind, f"{found}, not {expected!r}")
    if isinstance(got, Exception):
        return "refused", repr(got)
    return agreement.disagreement(got, expected, _with_arguments(function), values, marks)


def _calls(random, row, marks, count):
    """The arguments of each call. Sizes that change from one call to the next become runtime values."""
    names = row.names
    types = inputs.usual_types(names) if random.random() < 0.2 else inputs.draw_types(random, names, marks)
    usual, plan = inputs.usual_shapes(random, names), random.choice(["usual", "other", "runtime"], p=[0.5, 0.2, 0.3])
    extents = inputs.EXTENTS["nonempty" in marks :]
    shapes = usual if plan == "usual" else inputs.resized(random, usual, (7, 8, 9) if plan == "runtime" else extents)
    layouts = {name: random.choice(["C", "F", "reversed"], p=[0.85, 0.1, 0.05]) for name in names}
    palettes = inputs.palettes_for(marks)
    for number in range(count):
        if plan == "runtime" and number:
            shapes = usual if number % 3 else inputs.resized(random, usual, extents)
        shared = palettes[number % len(palettes)]
        each = {name: shared if random.random() < 0.7 else random.choice(palettes) for name in names}
        yield [inputs.draw_input(random, n, types[n], shapes[n], each[n], layouts[n]) for n in names]


def _departures(names, values, marks):
    """How many reasons to raise the call may have, beside its keywords."""
    usual = [INPUTS[name] for name in names]
    kinds = {(np.asarray(a).dtype.kind, np.asarray(b).dtype.kind) for a, b in zip(values, usual)}
    has_other_shapes = list(map(np.shape, values)) != list(map(np.shape, usual))
    is_empty = not all(map(np.size, values))
    return ("raises" in marks) + has_other_shapes + is_empty + sum(a != b for a, b in kinds)


def _shown(names, values):
    with np.printoptions(precision=17, threshold=30, linewidth=10**6):
        return "; ".join(f"{name} = {' '.join(repr(value).split())}" for name, value in zip(names, values))


def _epilogue(random, row):
    """Writing the arguments shows which results are views of them, and flattening shows their layout."""
    arrays = [name for name in row.names if isinstance(INPUTS[name], np.ndarray)]
    writes = [f"if isinstance({name}, np.ndarray): {name}[...] = 1" for name in arrays if random.random() < 0.15]
    return writes + ["results = results, flattened(results)"] * (random.random() < 0.1)


def run_trial(part, seed, backend, calls=34):
    """The seed and the text of the part decide all that is drawn."""
    random = np.random.default_rng([seed, zlib.crc32(ast.unparse(part.statements).encode())])
    changes = random.choice([0, 0, 1, 1, 1, 2, 3])
    row, marks, outcome = _varied(random, part, changes), part.marks, Outcome()
    marks |= {"out": ""} if "out=" in row.text else {}
    function = row.function(row.names, epilogue=_epilogue(random, row))
    compiled = pg.jit(function, fallback="error", backend=backend)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        for values in _calls(random, row, marks, calls if row.names else 1):
            expected, is_undefined = _attempt(function, values)
            if is_undefined or _is_too_large(expected):
                continue
            got, _ = _attempt(compiled, values)
            if isinstance(got, pg.FallbackError):
                outcome.fell_back = True
                break
            if isinstance(got, OverflowError) and re.search("64.bit", str(got)):
                continue  # The stated limit on Python's ints.
            outcome.compared += 1
            found = _compare(got, expected, function, values, marks)
            if found and found[0] == "exception" and changes + _departures(row.names, values, marks) > 1:
                continue  # Of two mistakes in a call, either may be reported.
            if found and "singular" in marks and agreement.is_singular(_with_arguments(function), values, expected):
                continue
            if found and all(fault.kind != found[0] for fault in outcome.faults):
                text = "; ".join(map(ast.unparse, row.statements.body))
                outcome.faults += (Fault(found[0], text, f"{found[1]}\n    {_shown(row.names, values)}"),)
    return outcome
