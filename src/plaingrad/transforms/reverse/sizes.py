"""What reverse mode assumes about the sizes of arrays when it weighs one plan against another."""

from __future__ import annotations

import math

from plaingrad.ir import ArrayType

ASSUMED_SIZE = 64  # Of an axis whose size is a runtime value, and of a loop.


def estimated_size(of: ArrayType) -> int:
    return math.prod(size if type(size) is int else ASSUMED_SIZE for size in of.shape)
