"""Labelling and binary morphology, whose results are indices and flags."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.ndimage

from plaingrad.ir import BOOL, ArrayType
from plaingrad.library.support.operands import filled
from plaingrad.library.support.pure_calls import INT, declare
from plaingrad.staging.staged import ArrayLike


def _mask(
    input: ArrayLike, structure: Any = None, *, iterations: Any = 1, mask: Any = None, border_value: Any = 0
) -> Any:
    return [ArrayType(filled(input).type.shape, BOOL)]


declare(scipy.ndimage.label, lambda input, structure=None: [ArrayType(filled(input).type.shape, np.dtype("i4")), INT])
for _name in ("erosion", "dilation", "opening", "closing", "propagation", "fill_holes"):
    declare(getattr(scipy.ndimage, f"binary_{_name}"), _mask)
