"""A pandas Series or DataFrame means just what it does in Python, whether an operation compiles or not."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.special
from numpy.testing import assert_allclose
from support.labelled import assert_same, frame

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
    "shapes": lambda d: [(x.median(), x.quantile(0.3), x.sem(), x.skew(), x.kurt()) for x in (d.y, d.k)],
    "shapes of frames": lambda d: (d[["x", "y"]].median(), d[["x", "y"]].skew(skipna=False), d.y.median(skipna=False)),
    "extremes so far": lambda d: (d.y.cummax(), d.k.cummin(), d.y.cummin(skipna=False)),
    "replace": lambda d: (d.y.replace([np.nan, 7], 0), d[["x", "y"]].replace(2, np.nan)),
    "covariances": lambda d: (d.x.cov(d.y), d.y.corr(d.k[::-1]), d.x[:1].cov(d.y)),
    "matrices": lambda d: (d[["x", "y", "k"]].cov(), d[["y", "x"]].corr()),
    "composites": lambda d: (d.y.between(1, 2), d.y.apply(lambda y: y / 2), d.x.apply(np.exp), d.x.pipe(np.add, 1)),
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
        lambda d: ((d.x * 0 + 0.1).skew(), (d[["x", "y"]] * 0).kurt(), d.k.replace(1, 0.5), d.x.quantile([0.5])),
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
    with pytest.raises(pg.DifferentiationError, match=r"Series\.rank"):
        pg.grad(lambda w, x: (w * x).rank().sum())(1.0, data.x)
    with pytest.raises(pg.DifferentiationError):  # A number that became a label would lose its derivative.
        pg.grad(lambda w, x: pd.Series(x.values, index=w * x).index.values.sum())(1.0, data.x)
    with pytest.raises(TypeError, match="DataFrame"):
        pg.grad(lambda d: d.x.sum())(data)


def test_neither_library_is_imported():
    script = "import sys, plaingrad as pg; pg.jit(lambda x: 1, backend='vm')(object()); print(*sys.modules)"
    assert not {"pandas", "xarray"} & set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_an_array_may_be_written_after_a_frame_was_made_from_it():
    def f(x):
        x = x * 2
        frame = pd.DataFrame({"a": x})
        x[0] = 9
        return x.sum() + frame["a"].sum()

    assert pg.jit(f, fallback="allow")(np.ones(3)) == f(np.ones(3))


def with_new_column(p, d):
    d = d.copy()
    d["miss"] = d.y - p[0] - p[1] * d.x
    return (d["miss"] ** 2).sum()


MODELS = {
    "rows": lambda p, d: ((p[0] + p[1] * d[d.site == "a"].x) ** 2).sum(),
    "shift": lambda p, d: ((d.y - p[0] - p[1] * d.y.shift()) ** 2).sum(),
    "groupby": lambda p, d: ((d.y - p[0] - p[1] * d.x).groupby(d.site).mean() ** 2).sum(),
    "new column": with_new_column,
    "new series": lambda p, d: (pd.Series(p) ** 2).sum(),
    "rolling": lambda p, d: ((d[d.x > -1].y * p[0] + p[1]).rolling(3, 2).mean() ** 2).sum(),
}


@pytest.mark.parametrize("f", MODELS.values(), ids=MODELS)
def test_the_transforms_pass_through_a_model(f):
    """Each is quadratic, so its differences are exact."""
    p, data, steps = np.array([0.7, 1.3]), frame(0), np.eye(2)
    ahead, behind = (np.array([f(p + sign * step, data) for step in steps]) for sign in (1, -1))
    assert_allclose(pg.jit(pg.grad(f), fallback="error")(p, data), (ahead - behind) / 2)
    assert_allclose(pg.jit(pg.vmap(f, (0, None)), fallback="error", backend="vm")(p + steps, data), ahead)
    jet = pg.jit(lambda p, d: pg.jet(lambda p: f(p, d), (p,), ((steps[0], 0 * p),)), fallback="error", backend="vm")
    assert_allclose(jet(p, data)[1], [(ahead - behind)[0] / 2, (ahead + behind)[0] - 2 * f(p, data)])


@pytest.mark.parametrize("f", MODELS.values(), ids=MODELS)
def test_new_labels_and_lengths_soon_stop_recompiling(f):
    compiled, data, p = pg.jit(f, fallback="error", backend="vm"), pd.concat(map(frame, range(20))), np.ones(2)
    batches = [data.sample(40 + seed, random_state=seed).reset_index() for seed in range(16)]
    assert_allclose([compiled(p, batch) for batch in batches], [f(p, batch) for batch in batches])
    assert compiled.cache_info().misses <= 4


def test_each_batch_gives_a_result_with_its_own_labels():
    def f(d, w):
        e = d[["x", "y"]]
        return d.x * d["y"] + len(d), e.sum(), e.mean(axis=1), e * w, e @ w, d.x.cumsum(), np.asarray(e) * 2

    compiled, w = pg.jit(f, fallback="error", backend="vm"), pd.Series({"y": 1.0, "x": 2.0})
    batches = [frame(seed)[:2] for seed in range(3)]
    for batch in (
        batches[0].set_axis(["x", "y"]),
        *batches,
        batches[1].set_axis(["y", "x"]),
        batches[2].set_axis([1, 1]),
    ):
        assert_same(compiled(batch, w), f(batch, w))


CHANGES = {
    "a number": lambda d: d.loc.__setitem__((d.index[0], "x"), 50.0),
    "a string": lambda d: d.loc.__setitem__((d.index[:5], "site"), "a"),
    "a key": lambda d: d.loc.__setitem__((d.index[:5], "k"), 7),
    "the index": lambda d: setattr(d, "index", d.index[::-1]),
    "its name": lambda d: setattr(d.index, "name", "other"),
    "the columns": lambda d: d.rename(columns={"x": "y", "y": "x"}, inplace=True),
    "a dtype": lambda d: d.__setitem__("x", d.k),
    "the rows": lambda d: d.dropna(inplace=True),
    "attrs": lambda d: d.attrs.update(unit="m"),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_frame_that_changes_in_place_is_seen(change):
    def f():
        picked = data[(data.site == "a") | (data.x > 1)].x
        return picked, data.groupby("k").y.sum(), data.x.sort_index()

    data, compiled = frame(0), pg.jit(f, fallback="error", backend="vm")
    compiled()
    change(data)
    assert_same(compiled(), f())
    assert compiled()[0].attrs == data.attrs


def test_a_filter_follows_the_point_of_a_derivative():
    def f(p, x):
        residual = x - p
        return (residual[residual > 0] ** 2).sum()

    x, gradient = frame(0).x, pg.jit(pg.grad(f), fallback="error", backend="vm")
    for p in (0.0, 0.5, 9.0, -9.0, -0.6):
        assert_allclose(gradient(p, x), -2 * (x - p).clip(lower=0).sum())


def test_a_result_shares_nothing_with_the_next():
    data, f = frame(0), lambda d: (d[["x", "site"]], d.site == "a", d.index, d.columns.tolist())
    compiled = pg.jit(f, fallback="error", backend="vm")
    table, mask, index, names = compiled(data)
    table.iloc[0], mask[:], table.index.name = (5.0, "z"), False, "other"
    index.name, names[0] = "other", "other"
    assert_same((compiled(data), data), (f(frame(0)), frame(0)))


def test_a_missing_label_raises_where_it_is_looked_up():
    def f(d):
        try:
            return d["z"].sum()
        except KeyError:
            return d.x.sum()

    compiled, data = pg.jit(f, fallback="error", backend="vm"), frame(0)
    assert_allclose([compiled(data), compiled(data.assign(z=1.0))], [data.x.sum(), len(data)])


def test_the_gradient_in_a_frame_of_floats_is_a_frame():
    data = frame(0)[["x", "y"]].fillna(1.0)
    assert_same(pg.grad(lambda d: (d.x * d.y).sum())(data), data.assign(x=data.y, y=data.x))
    assert_same(pg.vmap(lambda row: row["x"] * row["y"])(data), (data.x * data.y).to_numpy().copy())


def sees_a_write_through_values(d):
    s = d.x * 2
    view = s.values
    s.iloc[0] = 9.0
    return view.sum()


def writes_through_values(d):
    e = pd.DataFrame({"a": d.x * 2, "b": d.x})
    try:
        e.values[0] = 9.0
    except ValueError:
        return None
    return e


def changes_a_key_after_grouping(d):
    e = d.copy()
    groups = e.groupby("k")
    e["k"] = 0
    return groups.x.sum()


def renames_through_the_index(d):
    e = d.x * 2
    e.index.name = "other"
    return e


@pytest.mark.parametrize(
    "f",
    [
        sees_a_write_through_values,
        writes_through_values,
        changes_a_key_after_grouping,
        renames_through_the_index,
        lambda d: (d.flag.shift(), d.groupby(d.k)[["x"]].sum(), d[["x", "k"]].groupby(d.k).sum(), d.sort_values("x")),
        lambda d: (d.k.where(d.x > 0), d.narrow.fillna(0.1), d.k // d.k, d.k.shift(1, fill_value=d.k.mean() * 0)),
        lambda d: (
            d.count(axis=1),
            d.isna(),
            d.x.rolling(2).count(),
            d.x.expanding().sum(),
            d.iloc[0],
            d[["x", "flag"]].values,
        ),
        lambda d: (pd.Series(np.round(d.x.values), dtype=int), d.x.sum(min_count=99), d.groupby("site").count()),
    ],
)
def test_what_depends_on_more_than_labels_is_still_right(f):
    assert_same(pg.jit(f, fallback="allow", backend="vm")(frame(0)), f(frame(0)))


@pytest.mark.filterwarnings("ignore::plaingrad.FallbackWarning")
def test_a_write_to_a_series_that_is_differentiated_is_not_lost():
    def f(s):
        s *= 2
        return s.sum()

    with pytest.raises(TypeError, match="Series"):
        pg.grad(f)(frame(0).x)


@pytest.mark.filterwarnings("ignore::plaingrad.FallbackWarning")
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_transform_sees_what_python_does_to_a_frame_meanwhile(change):
    def numbers():
        return float(data[data.site == "a"].sort_index().x.cumsum().sum() + data.k.sum())

    def meddle():
        eval("change(data)", names)

    def f(p):
        before = p * numbers()
        meddle()
        return before + p * numbers()

    names = {"change": change, "data": (data := frame(0))}
    expected, changed = f(1.0), data
    names["data"] = data = frame(0)
    assert_same((float(pg.grad(f)(1.0)), data), (expected, changed))


@pytest.mark.filterwarnings("ignore::plaingrad.FallbackWarning")
def test_python_applies_a_filter_that_depends_on_a_mapped_item():
    assert_allclose(pg.vmap(lambda least, x: x[x > least].sum(), (0, None))(np.array([0, 1.5]), table().x), [7, 6])


@pytest.mark.parametrize(
    "f",
    [
        lambda d: (d.sort_values(["k", "y"], ascending=[False, True], ignore_index=True), d.y.sort_values()),
        lambda d: (d.nlargest(2, "x"), d.y.nsmallest(2), d.y.expanding(2).std(), d[["x", "y"]].expanding().sum()),
        lambda d: (d.merge(d[["k", "x"]][:2], how="left", on="k"), pd.merge(d[["text", "y"]], d[1:], on="text")),
    ],
)
def test_keys_order_and_match_rows(f):
    compiled = pg.jit(f, fallback="error", backend="vm")
    for data in table(), table().assign(x=[9.0, 3, 4, 1], k=[2, 2, 0, 1]):
        assert_same(compiled(data), f(data))


def test_an_order_follows_the_point():
    slope = pg.jit(pg.grad(lambda p, d: d.assign(r=d.x * p).sort_values("r").r.iloc[0]), fallback="error", backend="vm")
    assert [slope(p, table()) for p in (1.0, -1.0)] == [-3, 4]
