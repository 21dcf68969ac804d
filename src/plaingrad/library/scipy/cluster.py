"""The compiled routines under `scipy.cluster.vq`."""

from __future__ import annotations

import numpy as np
from scipy.cluster import _vq

from plaingrad.ir import ArrayType
from plaingrad.library.support.operands import NDArray
from plaingrad.library.support.pure_calls import modelled, pure_call
from plaingrad.library.support.replicas import substitutes
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import Staged


@implements(_vq.vq)
def quantise(points: Staged, codes: Staged) -> tuple[Staged, Staged]:
    types = [ArrayType(points.type.shape[:1], dtype) for dtype in (np.dtype(np.int32), points.dtype)]
    nearest, distances = pure_call(_vq.vq, types, points, codes)
    gaps = points - codes[nearest]
    return nearest, modelled(distances, np.linalg.norm(gaps, axis=1) if gaps.ndim > 1 else abs(gaps))


@substitutes(_vq.update_cluster_means)
def _means(points: NDArray, labels: NDArray, count: int) -> tuple[NDArray, NDArray]:
    sums, sizes = np.zeros((count, *points.shape[1:]), points.dtype), np.bincount(labels, minlength=count)
    np.add.at(sums, labels, points)
    return (sums.T / np.maximum(sizes, 1)).T.astype(points.dtype), sizes > 0
