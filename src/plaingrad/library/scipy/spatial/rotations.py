"""The Cython routines under `Rotation` and `RigidTransform`, staged from SciPy's other backend, which is in Python."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.spatial.transform import _rigid_transform_cy, _rigid_transform_xp
from scipy.spatial.transform import _rotation_cy as compiled
from scipy.spatial.transform import _rotation_xp as portable

from plaingrad.ir import FLOAT, ArrayType
from plaingrad.library.support.operands import NDArray
from plaingrad.library.support.pure_calls import agrees, modelled, pure_call
from plaingrad.library.support.replicas import substitutes, traced
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.surrogates import held
from plaingrad.staging.staged import Staged

_ALIKE = """
    apply approx_equal as_matrix as_mrp as_rotvec compose_quat from_davenport from_euler from_matrix
    from_mrp from_rotvec inv magnitude"""
_OF_RIGID_MOTIONS = (
    "apply as_exp_coords compose_transforms from_exp_coords from_matrix from_rotation from_translation inv"
)

for _name in _ALIKE.split():
    substitutes(getattr(compiled, _name))(getattr(portable, _name))
for _name in _OF_RIGID_MOTIONS.split():
    substitutes(getattr(_rigid_transform_cy, _name))(getattr(_rigid_transform_xp, _name))


@substitutes(compiled.from_quat)
def from_quat(quat: NDArray, normalize: bool = True, copy: bool = True, scalar_first: bool = False) -> Any:
    if normalize and np.isnan(quat).any():
        raise ValueError("Found zero norm quaternions in `quat`.")
    return portable.from_quat(quat, normalize, copy, scalar_first=scalar_first)


@substitutes(compiled.as_quat)
def as_quat(quat: NDArray, canonical: bool = False, *, scalar_first: bool = False) -> Any:
    return portable.as_quat(quat, canonical, scalar_first=scalar_first).copy()


@substitutes(compiled.align_vectors)
def align_vectors(a: NDArray, b: NDArray, weights: Any = None, return_sensitivity: bool = False) -> Any:
    quat, distance, sensitivity = portable.align_vectors(a, b, weights, return_sensitivity)
    return quat, distance[()], sensitivity


@substitutes(compiled.pow)
def power(quat: NDArray, n: Any) -> Any:
    """At the exponents 0 and ±1 SciPy takes a short cut, which has the wrong derivative in the exponent."""
    return _up_to_sign(portable.from_rotvec(n * portable.as_rotvec(quat)), compiled.pow, quat, n)


@substitutes(compiled.mean)
def mean(quat: NDArray, weights: Any = None, axis: None = None) -> Any:
    return _up_to_sign(portable.mean(quat, weights), compiled.mean, quat, weights, axis)


@traced
def _up_to_sign(model: Staged, routine: Any, *args: Any) -> Staged:
    (quat,) = pure_call(routine, [model.type], *args)
    model = where(np.sum(held(model) * quat, -1, keepdims=True) < 0, -model, model)
    return modelled(quat, model, agrees(quat, model, -1))


@substitutes(compiled.as_euler)
def as_euler(quat: NDArray, seq: str, degrees: bool = False, *, suppress_warnings: bool = False) -> Any:
    """The backends differ in the sign of a half turn. In gimbal lock the angles have no derivative."""
    model = portable.as_euler(quat, seq, degrees, suppress_warnings=True)
    return _angles(model, quat, seq, degrees, suppress_warnings)


@traced
def _angles(model: Staged, quat: Any, seq: str, degrees: bool, is_quiet: bool) -> Staged:
    types = [ArrayType(model.type.shape, FLOAT)]
    (angles,) = pure_call(compiled.as_euler, types, quat, seq, degrees, suppress_warnings=is_quiet)
    middle = angles[..., 1:2] * (np.pi / 180 if degrees else 1)
    return modelled(angles, model, abs(np.sin(middle) if seq[0] == seq[2] else np.cos(middle)) > 2e-7)
