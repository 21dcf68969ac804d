"""The operations of the graph, each with its rules. The larger families load when a program or the registry asks."""

from plaingrad.primitives import checks, control, products, python, reductions, stacks, ufuncs
from plaingrad.staging import registry

registry.on_demand.extend(f"{__name__}.{name}" for name in ("fft", "linalg", "special"))
