"""Optimisation remarks: what a backend reports about the code that it makes, by source line."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from plaingrad.ir import Location


class RemarkKind(enum.StrEnum):
    FUSED = "fused"  # Several array operations are one loop nest.
    VECTORISED = "vectorised"  # Iterations or elements share a vector register.
    THREADED = "threaded"  # The work goes to the thread pool, if there is enough of it.
    TAPED = "taped"  # A value is kept for the backward pass.


@dataclass(frozen=True)
class Remark:
    """`text` is a short phrase, with no capital and no full stop, that reads well after the place and the kind."""

    location: Location
    kind: RemarkKind
    text: str
