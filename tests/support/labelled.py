"""Seeded tables, expressions on them, and comparison with what pandas and xarray give."""

import linecache

import numpy as np
import pandas as pd
import xarray as xr
from numpy.testing import assert_allclose


def frame(seed):
    """The seed decides the length, the labels, the numbers and where they are NaN."""
    rng = np.random.default_rng(seed)
    n = 9 + seed % 3
    y = np.where(rng.permutation(n) < 2, np.nan, rng.normal(size=n))
    columns = {"x": rng.normal(size=n), "y": y, "k": rng.permutation(n) % 3, "flag": rng.permutation(n) < 4}
    columns |= {
        "narrow": y[::-1].astype(np.float32),
        "site": [["a", "b", "c", None][i % 4] for i in rng.permutation(n)],
    }
    days = pd.Timestamp("2021-01-25") + pd.to_timedelta(np.cumsum(rng.integers(1, 4, n)), "D")
    return pd.DataFrame(columns | {"day": days}, index=pd.Index(rng.permutation(n), name="row"))


def dataset(seed):
    rng = np.random.default_rng(seed)
    n = 5 + seed % 3
    a = np.where(rng.permutation(3 * n) < 2, np.nan, rng.normal(size=3 * n)).reshape(n, 3)
    coords = {"t": pd.date_range("2021-01-01", periods=n, freq=f"{11 + seed}D"), "s": rng.permutation(list("abc"))}
    coords["lat"] = "s", rng.normal(size=3)
    variables = {
        "a": (("t", "s"), a, {"units": "m"}),
        "w": ("s", rng.normal(size=3)),
        "k": ("t", rng.permutation(n) % 2),
    }
    return xr.Dataset(variables, coords)


def assert_same(got, expected):
    assert type(got) is type(expected)
    if isinstance(got, pd.Series | pd.DataFrame | pd.Index):
        compare = {pd.Series: pd.testing.assert_series_equal, pd.DataFrame: pd.testing.assert_frame_equal}
        compare.get(type(got), pd.testing.assert_index_equal)(got, expected)
    elif isinstance(got, xr.DataArray):
        xr.testing.assert_identical(got.copy(data=expected.data), expected)
        assert_same(got.data, expected.data)
    elif isinstance(got, xr.Dataset):
        xr.testing.assert_identical(got.drop_vars(list(got)), expected.drop_vars(list(expected)))
        assert_same(dict(got), dict(expected))
    elif isinstance(got, dict):
        assert_same(list(got.items()), list(expected.items()))
    elif isinstance(got, tuple | list):
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
    elif isinstance(got, np.ndarray | np.number | float) and np.asarray(got).dtype.kind in "fc":
        assert_allclose(got, expected, rtol=1e-5, atol=1e-12, strict=True)
    else:
        np.testing.assert_array_equal(got, expected, strict=True)


def function_of(source):
    """A function of `p` and `d`. In the source, statements come before the last semicolon."""
    *statements, result = source.split("; ")
    text, name = "\n    ".join(["def f(p, d):", *statements, f"return {result}\n"]), f"<{source}>"
    linecache.cache[name] = len(text), None, text.splitlines(keepends=True), name
    exec(compile(text, name, "exec"), names := {"np": np, "pd": pd, "xr": xr})
    return names["f"]


def total(value):
    """A smooth function of all the floats in the value that are not NaN."""
    if isinstance(value, tuple):
        return sum([total(item) for item in value])
    if isinstance(value, pd.DataFrame | xr.Dataset):
        return sum([total(value[name]) for name in value])
    if not isinstance(value, pd.Series | pd.Index | xr.DataArray | np.ndarray | float):
        return 0.0
    if not isinstance(value, float) and value.dtype != float:
        return 0.0
    return np.nansum(np.sin(np.asarray(value)))


# ruff: noqa: E501
# In these, `p` is a vector of two floats.
OF_FRAMES = """
d[d.site == "a"].x * p[0]
d[d.x > 0]
r = d.y - p[0]; r[r > 0]
r = d.x * p[0]; r[r > 100].sum(), r[r > 100].mean()
d.loc[d.site.isin(["a", "b"]) & (d.k > 0), ["x", "y"]] * p
(d.x * p[0]).iloc[1:-2], (d.y * p[1]).iloc[::-2], d.x.loc[[2, 0]], d.x.loc[3] * p[0], d.iloc[2:5, :2]
(d.y * p[0]).dropna(), d.dropna(), d.dropna(subset=["y"]).x * p[1]
(d.y * p[0]).ffill(), d.y.bfill(), (d.y * p[1]).combine_first(d.x)
(d.y * p[0]).shift(), d.k.shift(-2), d.x.shift(1, fill_value=p[1]), d.x.shift(20), d[["x", "site"]].shift()
(d.y * p[0]).diff(), d.k.diff(2), (d.x + p[1]).pct_change(), d[["x", "y"]].diff()
d.x.iloc[1:] * p[0] - d.x.iloc[:-1], d.k.iloc[2:] + d.k.iloc[::-1], 1 ** d.x.iloc[1:] + d.x.iloc[:2] ** d.k
d[["x", "y"]] * pd.Series(p, index=["y", "z"]), d[["x", "k"]].mul(d.y * p[0], axis=0), d.x.rsub(p[0])
d.x // p[0], d.x % p[1], d.k // 2, d.k / d.k, -d.k, d.flag * p[0], d.narrow * p[0], ~d.flag | (d.x > p[0])
np.exp(d[["x", "y"]] * p[0]), np.maximum(d.x, d.y * p[1]), np.fmax(d.x.iloc[1:], d.y), np.arange(len(d)) * d.x
g = (d.y * p[0]).groupby(d.site); g.sum(), g.mean(), g.std(), g.count(), g.max(), g.size()
g = (d.y * p[0]).groupby(d.site); g.transform("mean"), g.transform("sum"), g.shift(), g.first(), g.agg("min")
e = d.assign(z=d.y * p[0]); e.groupby("k").z.mean(), e.groupby(["site", "k"])[["x", "z"]].sum()
d.groupby("site", as_index=False, sort=False).mean(numeric_only=True), d.groupby("site", dropna=False).k.sum()
(d.x * p[0]).groupby(d.x > 0).var(), (d.x * p[0]).groupby(d.day.dt.month).prod()
s = d.set_index("day").y * p[0]; s.resample("2D").sum(), s.resample("2D").mean(), s.rolling("4D").mean(), s["2021-02":]
s = d.y * p[0]; s.rolling(3).sum(), s.rolling(4, 2, center=True).mean(), s.rolling(3).std(), d[["x", "k"]].rolling(2).max()
s = d.y * p[0]; s.cumsum(), s.cumprod(), np.cumsum(s), s.cumsum(skipna=False), d.flag.cumsum(), d[["x", "k"]].cumsum()
s = d.y * p[0]; s.where(s > 0), s.where(d.flag, d.x), s.mask(s > 0, p[1]), s.fillna(p[1]), s.fillna(d.x), s.isna()
s = d.y * p[0]; s.clip(lower=0), s.clip(p[1], -p[1]), s.clip(d.x), np.clip(s, -0.5, 0.5), d.k.clip(1, 5), d.x.round(1)
s = d.y * p[0]; s.sum(), s.mean(), s.std(), s.var(ddof=0), s.min(), s.prod(), s.count(), s.sum(skipna=False), np.std(s)
d.k.sum(), d.k.max(), d.k.mean(), d.flag.sum(), d.flag.any(), d.flag.all(), d.flag.max(), d.narrow.mean(), d.narrow.std()
e = d[["x", "y", "k"]] * p[0]; e.sum(), e.mean(axis=1), e.std(), e.max(axis="columns"), np.sum(e), d.mean(numeric_only=True)
e = d.copy(); e["miss"] = e.y - p[0] * e.x; e["one"] = 1; e["x"] = p[1]; e["text"] = "t"; del e["k"]; e
e = d.copy(); e.loc[e.site == "a", "x"] = p[0]; e.iloc[0, 1] = p[1]; e["y"] += 1; e
s = d.x * p[0]; s[s < 0] = 0; s.iloc[1] = p[1]; s[d.flag] = d.y; s.name = "s"; s
s = d.x * 1; t = s; u = s.copy(); s *= p[0]; s += d.y.iloc[1:]; t, u
pd.Series(p), pd.Series(p, index=["a", "b"], name="p"), pd.Series({"a": p[0], "b": 2}), pd.Series(p[0], index=d.index)
pd.DataFrame({"a": d.x * p[0], "b": d.y.values, "c": p[1], "site": d.site}), pd.DataFrame(np.outer(p, p), columns=["u", "v"])
pd.concat([d.x * p[0], d.k]), pd.concat([d.x.iloc[1:], d.y * p[1]], axis=1), pd.concat([d, d], ignore_index=True)
(d.x * p[0]).reset_index(), d.set_index("k").x.sort_index(), (d[["x", "y"]] * p).T, (d.x * p[0]).reindex([1, 99])
d[["x", "k"]] @ p, d.x @ d.x.iloc[::-1], d[["x", "k"]].dot(pd.Series(p, ["k", "x"])), d[["x", "k"]] @ np.outer(p, p)
d[["x", "k"]].values * p, d.x.to_numpy() * p[0], np.where(d.flag, d.x, p[0]), np.nanmean(d.y * p[1]), np.ones(3)[d.k]
t = pd.DatetimeIndex(d.day); np.sin(t.dayofyear * p[0]), d.x * t.day, (t[-1] - t[0]) / pd.Timedelta("1D"), t.tz is None
len(d), d.shape, "x" in d, list(d.columns), d.x.name, hasattr(d, "z"), isinstance(d.x * p[0], pd.Series), d.x.dtype
e = pd.DataFrame(np.outer(d.y, np.arange(20)) * p[0]); e.mean(), e.sum(axis=1), e[3], e - e.mean(), e.shift().rolling(2).sum()
""".strip().splitlines()  # fmt: skip

OF_DATASETS = """
d.a * p[0] + d.w, d.w * d.k, np.exp(d.a * p[1]), -d["a"], d.a.T - d.a, d.a > p[0], d.a * np.arange(3), d * p[0]
d.a.isel(t=slice(1, None)) * p[0] + d.a.isel(t=slice(None, 4), s=[2, 0]), d.w * np.cos(d.lat * p[0]), d.t.dt.month * p[1]
a = d.a * p[0]; a.sum(), a.mean("t"), a.std(dim="s"), a.max(["s", "t"]), a.var("t", ddof=1), a.sum("s", skipna=False)
a = d.a * p[0]; a.count("t"), np.mean(a), a.sum(axis=0), (d * p[0]).mean("t"), d.sum(), d.k.sum(), float(a.sum())
a = d.a * p[0]; a.sel(s="b"), a.isel(t=0, s=1), a.sel(t="2021-01"), a[1:, ::-1], a.loc[:, ["c", "a"]], a.transpose("s", "t")
a = d.a * p[0]; a.shift(t=1), a.roll(s=1), a.diff("t"), a.cumsum("t"), a.dropna("t"), a.isel(t=d.k.values), a[d.k > 0]
a = d.a * p[0]; a.where(a > 0), a.where(d.w > 0, p[1]), a.fillna(0), a.clip(min=0), xr.where(d.k > 0, a, d.w), a.isnull()
a = d.a * p[0]; a.groupby("t.month").mean(), a.groupby(d.k).sum(), a.rolling(t=2).mean()
xr.DataArray(p, dims="q") * d.w, xr.DataArray(p[0]), xr.DataArray(p, coords={"s": ["c", "a"]}, dims="s", name="p") * d.a
xr.DataArray(d.a.values * p[0], coords=d.a.coords, dims=d.a.dims), xr.Dataset({"u": ("q", p), "v": d.w * p[1]})
e = d.copy(); e["b"] = e.a * p[0]; e.assign(c=d.w * p[1]), xr.concat([d.w, d.w * p[0]], "q"), d.w.broadcast_like(d.a) * p[0]
a = d.a * 1; b = a.isel(s=0); a[0] = p[0]; a *= p[1]; a.values[1] = 2; a, b
v = p * 2; a = xr.DataArray(v, dims="q"); v[0] = 5; a
d.a.fillna(0) @ (d.w * p[0]), d.a.sizes["t"], d.a.dims, d.a.shape, (d.w * p[0]).to_series(), d.a.values, d.w.sum().item()
""".strip().splitlines()  # fmt: skip
