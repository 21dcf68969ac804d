"""A pandas Series or DataFrame means just what it does in Python, whether an operation compiles or not."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.special
from numpy.testing import assert_allclose

import plaingrad as pg


def table(rows=4):
    columns = {
        "x": [1.0, 2, 4, -3, 5],
        "y": [2, np.nan, 7, 1, 0],
        "k": [1, 0, 2, 1, 1],
        "flag": [True, False, True, True, False],
        "narrow": np.float32([1, 2, np.nan, 0.1, 3]),
        "text": list("abcde"),
    }
    return pd.DataFrame(columns, index=[5, 0, 1, 9, 3])[:rows].copy()


def assert_same(got, expected):
    assert type(got) is type(expected)
    if isinstance(got, pd.Series):
        pd.testing.assert_series_equal(got, expected)
    elif isinstance(got, pd.DataFrame):
        pd.testing.assert_frame_equal(got, expected)
    elif isinstance(got, tuple | list):
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
    elif isinstance(got, np.ndarray | np.number | float):
        assert_allclose(got, expected, rtol=1e-6, strict=True)
    else:
        assert got == expected


def carried_round_a_loop(d):
    total, seen = d.x, []
    for i in range(d.k.sum()):
        total = total * 0.5 + d.y
        seen.append(d.x * i)
    return total, seen


def updated_in_place(d):
    result = d.x * 1
    alias, before = result, result.values
    result += d.y
    return alias, before


def reductions(column):
    methods = column.sum(), column.mean(), column.max(), column.min(), column.std(), column.var(), column.count()
    return methods, np.std(column), np.mean(column)


COMPILED = {
    "arithmetic": lambda d: (d.x + d.y, d.x * d["x"], -d.k, abs(d.x), d.k / d.k, np.ones(len(d)) - d.x, d.flag * 2.0),
    "logic": lambda d: (~d.flag, (d.x > 1) & d.flag, np.ones(d.shape[0]) < d.y),
    "ufuncs": lambda d: (np.exp(d.x), np.maximum(d.x, d.y), scipy.special.expit(d.x)),
    "conversions": lambda d: (d.flag.astype(float), np.clip(d.y, 1.5, 3), d.y.clip(upper=2), d.x.copy()),
    "promotion": lambda d: (d.x.sum() * d.narrow, np.maximum(d.narrow, d.x.sum()), d.narrow > np.float64(0.1)),
    "reductions": lambda d: [reductions(column) for column in (d.y, d.k, d.narrow)],
    "nothing but NaN": lambda d: np.array(reductions(d.x * np.nan)[0]),
    "products": lambda d: (d.x @ d.y, d.x.dot(d.k), d[["x", "k"]] @ np.ones(2), np.ones((2, len(d))) @ d.x),
    "arrays": lambda d: (d[["x", "k"]].values, np.column_stack([d.x, d.k]), np.where(d.flag, d.x, 0), np.ones(3)[d.k]),
    "items": lambda d: (d.x[0], d.x.loc[1], d.x.iloc[-1], [a * b for a, b in zip(d.x, d.k)], list(d)),
    "classes": lambda d: (isinstance(d.x * 2, pd.Series), d),
    "loop": carried_round_a_loop,
    "update": updated_in_place,
}


@pytest.mark.parametrize("f", COMPILED.values(), ids=COMPILED)
def test_what_compiles_gives_the_result_of_pandas(f):
    compiled = pg.jit(f, fallback="error", backend="vm")
    for rows in (4, 5):
        assert_same(compiled(table(rows)), f(table(rows)))


def writes_a_column(d):
    before = d.x.sum()
    d["x"] = d.x * 2
    return before, d.x.sum()


def writes_a_result(d):
    result = d.y * 2
    result.fillna(0, inplace=True)
    result.iloc[0] = 5
    return result


def updates_a_column(d):
    column = d.x
    column += 1
    return column, d.x


def prints_before_a_write(d):
    total = d.x.sum()
    print(total)
    d.loc[0, "x"] = d.x.cumsum().max()


@pytest.mark.parametrize(
    "f",
    [
        lambda d: d.x[1:] - d.x[:-1],
        lambda d: (np.cumsum(d.y * 2), d.k // 0, d.y.sum(skipna=False)),
        lambda d: (1.0 in d.x, 2.0 in d.x, list(dict(d.x)), (d.x * 2).name, list(d.text)),
        writes_a_column,
        writes_a_result,
        updates_a_column,
        prints_before_a_write,
    ],
)
def test_python_runs_the_rest(f, capsys):
    mine, theirs = table(), table()
    got = pg.jit(f, fallback="allow", backend="vm")(mine), mine, capsys.readouterr().out
    assert_same(got, (f(theirs), theirs, capsys.readouterr().out))


def test_labels_and_values_are_never_stale():
    data, add = table(), pg.jit(lambda a, b: a + b, fallback="allow", backend="vm")
    for pair in [(data.x, data.x), (data.y, data.x), (data.y, data.x[::-1]), (data.y[::-1], data.x[::-1])]:
        assert_same(add(*pair), pair[0] + pair[1])
    total = pg.jit(lambda: data.x.sum(), backend="vm")
    assert total() == 4
    data.loc[5, "x"] = 11.0
    assert total() == 14


def loss(theta, x, y):
    return np.mean((y - theta[0] * x - theta[1]) ** 2)


def test_a_gradient_passes_through_series_and_skips_what_they_skip():
    data, theta = table(), np.array([1.0, 2.0])
    assert_allclose(pg.grad(loss)(theta, data.x, data.y), [2, -4 / 3])
    assert_allclose(pg.grad(lambda theta, d: loss(theta, d.x, d["y"]))(theta, data), [2, -4 / 3])


def test_the_gradient_in_a_series_is_a_series():
    gradient = pg.grad(lambda p: p["a"] * p.b**2)
    assert_same(gradient(pd.Series({"a": 1.0, "b": 3.0})), pd.Series({"a": 9.0, "b": 6.0}))
    assert_same(gradient(pd.Series({"b": 1.0, "a": 3.0})), pd.Series({"b": 6.0, "a": 1.0}))


def test_a_result_of_another_rank_is_an_array():
    assert_same(pg.vmap(lambda w, x: w * x, (0, None))(np.ones(2), table().x), np.array([table().x] * 2))


def test_a_runtime_label_of_the_default_index_is_checked():
    pick = pg.jit(lambda series, i: series[i], fallback="error", backend="vm")
    assert pick(pd.Series([1.0, 2.0]), 1) == 2
    with pytest.raises(KeyError):
        pick(pd.Series([1.0, 2.0]), -1)


@pytest.mark.filterwarnings("ignore::plaingrad.FallbackWarning")
def test_a_gradient_refuses_the_rest_by_name():
    data = table()
    with pytest.raises(pg.DifferentiationError, match=r"Series\.cumsum"):
        pg.grad(lambda w, x: (w * x).cumsum().sum())(1.0, data.x)
    with pytest.raises(pg.DifferentiationError, match="different indexes"):
        pg.grad(loss)(np.ones(2), data.x, data.y[::-1])
    with pytest.raises(TypeError, match="DataFrame"):
        pg.grad(lambda d: d.x.sum())(data)


def test_pandas_is_not_imported():
    script = "import sys, plaingrad as pg; pg.jit(lambda x: 1, backend='vm')(object()); print('pandas' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_an_array_may_be_written_after_a_frame_was_made_from_it():
    def f(x):
        x = x * 2
        frame = pd.DataFrame({"a": x})
        x[0] = 9
        return x.sum() + frame["a"].sum()

    assert pg.jit(f, fallback="allow")(np.ones(3)) == f(np.ones(3))
