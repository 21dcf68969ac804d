"""Interpolation of scattered data. SciPy finds each point's simplex or its nearest neighbour."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import interpolate, spatial
from scipy.interpolate import _interpnd

from plaingrad.frontend.operations.interop import export
from plaingrad.frontend.values.callables import takes_staged_values
from plaingrad.ir import INDEX, ArrayType
from plaingrad.library.scipy.interpolate.lookup import doubles, filled_where
from plaingrad.library.support.operands import NDArray
from plaingrad.library.support.pure_calls import pure_call
from plaingrad.library.support.replicas import Replica, sealed, substitutes, traced
from plaingrad.primitives.linalg import elimination
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Staged, is_object

_latest: list[Any] = [None]  # So that a loop of queries triangulates once.


@substitutes(_interpnd._ndim_coords_from_arrays)
def coordinates(points: Any, ndim: Any = None) -> Any:
    """An array whose last axis holds the coordinates of a point."""
    points = points[0] if isinstance(points, tuple) and len(points) == 1 else points
    if isinstance(points, tuple):
        return np.stack(np.broadcast_arrays(*points), -1).astype(float)
    points = np.asanyarray(points)
    return points.reshape(-1, 1 if ndim is None else ndim) if points.ndim == 1 else points


def _find_corners(source: Any, x: NDArray) -> Any:
    """`source` is the points, or holds a triangulation from outside. The corners of a point outside it are -1."""
    if source.dtype != object and (_latest[0] is None or not np.array_equal(_latest[0].points, source)):
        _latest[0] = spatial.Delaunay(source.copy())
    mesh = source[()][0] if source.dtype == object else _latest[0]
    found = mesh.find_simplex(x)
    return np.where(found[:, None] < 0, -1, mesh.simplices[found])


@takes_staged_values
def _corners(source: Any, x: Any) -> Staged:
    x = export(x)
    types = [ArrayType((x.type.shape[0], int(x.shape[1]) + 1), INDEX)]
    return pure_call(_find_corners, types, source if is_object(source) else export(source), x)[0]


@traced
def _barycentric(points: Staged, values: Staged, corners: Staged, x: Staged, fill: Any) -> Staged:
    is_outside, last = corners[:, :1] < 0, points[corners[:, -1:]]
    edges = np.where(is_outside[..., None], np.eye(int(x.shape[1])), points[corners[:, :-1]] - last)
    weights = elimination.solve(edges.mT, (x[:, None] - last).mT)
    weights = np.concatenate([weights, 1 - np.sum(weights, 1, keepdims=True)], 1)
    return filled_where(is_outside[:, 0], fill, np.sum(weights * values[corners], 1))


class Scattered(Replica):
    def _hold(self, points: Any, count: int, rescale: bool) -> None:
        points = coordinates(points)
        if rescale or points.ndim != 2 or points.dtype.kind == "c" or points.shape[1] < 2:
            raise Unsupported("scattered data is compiled for real points in a plane or a space, without rescale")
        if count != len(points):
            raise ValueError("different number of values and points")
        self.points = doubles(points)

    def _queries(self, args: tuple[Any, ...]) -> Any:
        x = coordinates(args, self.points.shape[1])
        if x.shape[-1] != self.points.shape[1]:
            raise ValueError("number of dimensions in xi does not match x")
        return x.reshape(-1, self.points.shape[1]).astype(float), x.shape[:-1]


class Linear(Scattered, stands_for=interpolate.LinearNDInterpolator):
    def __init__(self, points: Any, values: Any, fill_value: Any = np.nan, rescale: bool = False) -> None:
        values = np.asarray(values)
        self._hold(points, len(values), rescale)
        self.values, self._example = doubles(values.reshape(len(values), -1)), np.zeros(values.shape[1:])
        self.fill_value = complex(fill_value) if values.dtype.kind == "c" else float(fill_value)
        self._source = self.points.copy()
        _corners(self._source, self._source[:1])  # For the errors of the triangulation.

    def __call__(self, *args: Any) -> Any:
        x, shape = self._queries(args)
        found = _barycentric(self.points, self.values, _corners(self._source, x), x, self.fill_value)
        return found.reshape(shape + self._example.shape)

    @classmethod
    def take_apart(cls, real: Any, /) -> dict[str, Any] | None:
        parts = {name: getattr(real, name) for name in ("points", "values", "fill_value")}
        hidden = {"_source": sealed(real.tri), "_example": np.zeros(real.values_shape)}
        return parts | hidden if real.scale is None else None

    def rebuild(self) -> Any:
        mesh = self._source[0] if self._source.dtype == object else self._source
        return self.stands_for(mesh, self.values.reshape(-1, *self._example.shape), self.fill_value)


class Nearest(Scattered, stands_for=interpolate.NearestNDInterpolator):
    def __init__(self, x: Any, y: Any, rescale: bool = False) -> None:
        self.values = np.asarray(y)
        self._hold(x, len(self.values), rescale)
        self.tree = spatial.cKDTree(self.points)

    def __call__(self, *args: Any) -> Any:
        x, shape = self._queries(args)
        found = self.values[self.tree.query(x)[1]].reshape(shape + self.values.shape[1:])
        return found if found.dtype.kind == "c" else found.astype(float)

    @classmethod
    def take_apart(cls, real: Any, /) -> dict[str, Any] | None:
        return {"points": real.points, "values": real.values, "tree": real.tree} if real.scale is None else None

    def rebuild(self) -> Any:
        return self.stands_for(self.points, self.values)
