"""k-d trees, convex hulls and triangulations. SciPy finds the indices, and lengths get their derivatives from those."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
import scipy.spatial

from plaingrad.frontend.operations.interop import export
from plaingrad.frontend.values.callables import takes_staged_values
from plaingrad.ir import FLOAT, INDEX, ArrayType
from plaingrad.library.support.operands import NDArray, filled, strong
from plaingrad.library.support.pure_calls import modelled, pure_call
from plaingrad.library.support.replicas import Replica, sealed, traced
from plaingrad.library.support.results import weak
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.surrogates import held
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import ArrayLike, Staged, is_object, size_of

INT32 = np.dtype(np.int32)
_latest: list[tuple[Any, ...]] = [(None, None, None)]  # So that a loop of queries builds its tree once.


def _search(method: str, source: Any, leafsize: int, compact: bool, balanced: bool, box: Any, /, **query: Any) -> Any:
    """`source` is the points, or holds a tree from outside."""
    if source.dtype == object:
        return getattr(source[()][0], method)(**query)
    options = leafsize, compact, True, balanced, box if box is None else box.tolist()
    points, known, tree = _latest[0]
    if known != options or not np.array_equal(points, source):
        tree = scipy.spatial.cKDTree(source, *options)
        _latest[0] = tree.data, options, tree
    return getattr(tree, method)(**query)


@traced
def _points(x: ArrayLike, *ranks: int) -> Staged:
    if filled(x).dtype.kind == "c" or strong(x).ndim not in (ranks or range(64)):
        raise Unsupported("this is compiled for an array of real points")
    return convert(strong(x), FLOAT)


@takes_staged_values
def _ask(recipe: Any, method: str, shapes: Any, **query: Any) -> Any:
    """Each of `shapes` is that of a result, and the last result holds indices."""
    dtypes = [FLOAT] * (len(shapes) - 1) + [INDEX]
    types = [ArrayType([n if n is None else size_of(n) for n in shape], t) for shape, t in zip(export(shapes), dtypes)]
    given = [x if is_object(x) else export(x) for x in recipe]
    return tuple(pure_call(_search, types, method, *given, **{name: export(x) for name, x in query.items()}))


@traced
def _distances(found: Staged, places: Staged, x: Staged, data: Any, box: Staged | None, p: Any) -> Staged:
    """A neighbour that is missing has the number of points as its index, and stays infinitely far."""
    gaps = x[..., None, :] - data[np.minimum(places, data.shape[0] - 1)]
    if box is not None:
        gaps = gaps - box * np.rint(held(gaps) / where(box > 0, box, np.inf))
    return modelled(found, where(places < data.shape[0], np.linalg.norm(gaps, float(p), -1), 0))


class Tree(Replica, stands_for=scipy.spatial.cKDTree):
    def __init__(
        self,
        data: Any,
        leafsize: int = 16,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: Any = None,
    ) -> None:
        self.data = np.array(_points(data, 2))
        self.boxsize = None if boxsize is None else np.zeros(self.data.shape[1]) + boxsize
        self._recipe = self.data.copy(), leafsize, compact_nodes, balanced_tree, self.boxsize
        if not np.isfinite(self.data).all():
            raise ValueError("data must be finite, check for nan or inf values")

    @property
    def n(self) -> Any:
        return self.data.shape[0]

    @property
    def m(self) -> Any:
        return self.data.shape[1]

    def query(
        self,
        x: Any,
        k: int = 1,
        eps: float = 0.0,
        p: float = 2.0,
        distance_upper_bound: float = np.inf,
        workers: int = 1,
    ) -> tuple[Any, Any]:
        x, count = _points(x), _count(k)
        shape = x.shape[:-1] + (() if count == 1 else (count,))
        options = {"k": count, "eps": eps, "p": p, "distance_upper_bound": distance_upper_bound, "workers": workers}
        found, places = _ask(self._recipe, "query", (shape, shape), x=x, **options)
        wide = (*x.shape[:-1], count)
        found = _distances(found.reshape(wide), places.reshape(wide), x, self.data, self.boxsize, p).reshape(shape)
        return (found, places) if shape else (float(found), self._index(places))

    def _index(self, place: Any) -> Any:
        return int(place)

    def query_ball_point(self, x: Any, r: Any, p: float = 2.0, *, return_length: bool = False, **options: Any) -> Any:
        x = _points(x) if return_length else _points(x, 1)
        shape = x.shape[:-1] if return_length else (None,)
        (found,) = _ask(
            self._recipe, "query_ball_point", (shape,), x=x, r=r, p=p, return_length=return_length, **options
        )
        return found if return_length else found.tolist()

    def query_pairs(self, r: float, p: float = 2.0, eps: float = 0.0, output_type: str = "set") -> Any:
        if output_type != "ndarray":
            raise Unsupported("query_pairs is compiled for output_type='ndarray'")
        return _ask(self._recipe, "query_pairs", ((None, 2),), r=r, p=p, eps=eps, output_type=output_type)[0]

    @classmethod
    def take_apart(cls, real: Any, /) -> dict[str, Any] | None:
        return {"data": real.data, "boxsize": real.boxsize, "_recipe": (sealed(real), 0, False, False, None)}

    def rebuild(self) -> Any:
        source, leafsize, compact, balanced, box = self._recipe
        return source[0] if source.dtype == object else self.stands_for(source, leafsize, compact, False, balanced, box)


class PythonTree(Tree, stands_for=scipy.spatial.KDTree):
    def __init__(self, data: Any, leafsize: int = 10, *args: Any, **options: Any) -> None:
        super().__init__(data, leafsize, *args, **options)

    def _index(self, place: Any) -> Any:
        return place


@traced
def _count(k: Any) -> int:
    if isinstance(k, list | tuple | range) or strong(k).ndim or operator.index(k) < 1:
        raise Unsupported("query is compiled for a positive number of neighbours")
    return operator.index(k)


def _attributes(kind: str, names: str, points: NDArray, options: str | None) -> tuple[Any, ...]:
    return operator.attrgetter(*names.split())(getattr(scipy.spatial, kind)(points, qhull_options=options))


@traced
def _hull(points: Any, options: str | None) -> tuple[Staged, ...]:
    """The hull is the union of the cones from an inner point to its facets."""
    rank = operator.index(points.shape[1])
    types = [*[ArrayType((None, rank), INT32)] * 2, ArrayType([None], INT32), *[ArrayType((), FLOAT)] * 2]
    names = "simplices neighbors vertices volume area"
    facets, neighbours, vertices, volume, area = pure_call(_attributes, types, "ConvexHull", names, points, options)
    corners = points[facets]
    edges = corners[:, 1:] - corners[:, :1]
    cones = np.sum(abs(np.linalg.det(corners - held(np.mean(points, 0))))) / math.factorial(rank)
    faces = np.sum(np.sqrt(np.linalg.det(edges @ edges.mT))) / math.factorial(rank - 1)
    return facets, neighbours, vertices, weak(modelled(volume, cones)), weak(modelled(area, faces))


class Hull(Replica, stands_for=scipy.spatial.ConvexHull):
    def __init__(self, points: Any, *, qhull_options: str | None = None) -> None:
        self.points, self._options = np.array(_points(points, 2)), qhull_options
        self.simplices, self.neighbors, self.vertices, self.volume, self.area = _hull(self.points, qhull_options)

    def rebuild(self) -> Any:
        return self.stands_for(self.points, qhull_options=self._options)


@traced
def _triangulation(points: Any, options: str | None) -> tuple[Staged, ...]:
    types = [ArrayType((None, operator.index(points.shape[1]) + 1), INT32)] * 2
    return tuple(pure_call(_attributes, types, "Delaunay", "simplices neighbors", points, options))


class Triangulation(Hull, stands_for=scipy.spatial.Delaunay):
    def __init__(self, points: Any, *, qhull_options: str | None = None) -> None:
        self.points, self._options = np.array(_points(points, 2)), qhull_options
        self.simplices, self.neighbors = _triangulation(self.points, qhull_options)
