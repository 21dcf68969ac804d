"""The native code of each primitive: a function from a frame and a node to the node's results.

Every module here is imported, and registers its functions with `@lowers`. An array operation that `fusion` knows, and
that is not small, becomes part of a `Nest`, and so never comes to its own function.
"""

from __future__ import annotations

import importlib
import pkgutil

from plaingrad.backends.cpu import arithmetic
from plaingrad.backends.cpu.lowering import calls
from plaingrad.backends.cpu.region_frames import LOWERINGS, Lowering
from plaingrad.primitives.elementwise import Elementwise
from plaingrad.primitives.indexing import Gather, ScatterUpdate
from plaingrad.primitives.reductions import Reduction
from plaingrad.staging.primitive import Primitive

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")


def runs(primitive: Primitive) -> bool:
    """Whether the backend has code of its own for the primitive."""
    if primitive.overrides and dict(primitive.overrides).keys() & {"compute", "expand"}:
        return False
    if isinstance(primitive, Elementwise):
        return arithmetic.has_code(primitive)
    if isinstance(primitive, Reduction):
        return primitive.is_reorderable
    return isinstance(primitive, (Gather, ScatterUpdate, *LOWERINGS))  # The first two are always nests.


def lowering_of(primitive: Primitive) -> Lowering:
    if not runs(primitive):
        return calls.callback
    return next(LOWERINGS[base] for base in type(primitive).__mro__ if base in LOWERINGS)
