"""A sample of `python -m support.differential`, and checks of its reach and of its oracle."""

import inspect
import warnings
from pathlib import Path

import numpy as np
import pytest
from support import numpy_table as table
from support.differential import agreement, keywords
from support.differential.trials import run_trial

import plaingrad.library  # noqa: F401
from plaingrad.staging import hooks

ROWS = table.read_rows(Path(__file__).parent / "tables")
PARTS = [part for row in ROWS for part in row.parts()]
SAMPLED = [
    "calculus", "creation", "fft", "functional", "indexing", "linalg", "operators", "products", "rearranging",
    "reductions", "scipy", "shapes", "signals", "sorting", "statistics", "ufuncs",
]  # fmt: skip
STRIDE = 8  # One result in so many is sampled.


@pytest.mark.parametrize("name", SAMPLED)
@pytest.mark.parametrize(("seed", "backend"), [(0, "vm"), (1, "cpu")])
def test_drawn_inputs_and_keywords_give_the_original_results(name, seed, backend):
    parts = [part for part in PARTS if part.place.startswith(f"{name}:")][seed::STRIDE]
    outcomes = [run_trial(part, seed, backend, calls=17) for part in parts]
    assert [fault for outcome in outcomes for fault in outcome.faults] == []
    assert sum(outcome.compared for outcome in outcomes) > 4 * len(parts)


def _implementation(function):
    if getattr(function, "__objclass__", None) is np.ndarray:
        return hooks.methods.get(function.__name__)
    is_ufunc_method = isinstance(getattr(function, "__self__", None), np.ufunc)
    return hooks.find_implementation(getattr(np.ufunc, function.__name__) if is_ufunc_method else function)


def _is_taken(implementation, keyword):
    """A call with a keyword that the implementation lacks falls back."""
    parameters = inspect.signature(implementation).parameters
    return keyword in parameters or any(each.kind == each.VAR_KEYWORD for each in parameters.values())


def unexercised_keywords(package):
    """Those that compile, and that the original takes in no row, whether as written or with a drawn keyword."""
    wanted, exercised = set(), set()
    for part in [*PARTS, *map(keywords.as_method, PARTS)]:
        for call, function in part.calls(part.statements):
            exercised |= {(function, keyword) for keyword in keywords.given(call, function)}
            if keywords.package_of(function) == package and (implementation := _implementation(function)):
                optional = filter(keywords.is_keyword, keywords.documented(function))
                wanted |= {(function, each.name) for each in optional if _is_taken(implementation, each.name)}
        for number, function, keyword, value in keywords.variants(part):
            if (function, keyword) in wanted and (function, keyword) not in exercised:
                with warnings.catch_warnings(action="ignore"):
                    if not keywords.with_keyword(part, number, keyword, value).fails():
                        exercised.add((function, keyword))
    return sorted(f"{getattr(each, '__name__', each)}({keyword}=)" for each, keyword in wanted - exercised)


@pytest.mark.parametrize("package", ["numpy", "scipy"])
def test_each_documented_keyword_is_exercised_or_falls_back(package):
    assert unexercised_keywords(package) == []


def _verdict(function, got, *inputs, **marks):
    with np.errstate(all="ignore"):
        found = agreement.disagreement(got, function(*inputs), function, inputs, marks)
    return found and found[0]


def test_the_oracle_allows_rounding_and_nothing_else():
    cancelling = np.array([1e20, 1, -1e20])
    assert _verdict(np.sum, np.float64(1), cancelling) is None
    assert _verdict(np.sum, np.float64(1e9), cancelling) == "value"
    assert _verdict(np.exp, np.exp(0.3) * (1 + 1e-11), np.float64(0.3)) == "value"
    assert _verdict(np.floor, np.float64(1), np.float64(2)) == "value"
    assert _verdict(np.negative, np.float64(0), np.float64(0)) == "sign"
    assert _verdict(np.sum, np.float64(np.inf), cancelling, reordered="") == "nonfinite"
    assert _verdict(np.negative, np.float32(-1), np.float64(1)) == "type"
