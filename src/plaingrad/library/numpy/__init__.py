"""NumPy, divided as NumPy divides itself.

The modules in `hooks.on_demand` load when a function is not found among the others. So they may add implementations
of NumPy's own callables, but may replace none, and may fill no other table.
"""

from plaingrad.library.numpy import core, lib
from plaingrad.staging import hooks

_LIB = "calculus statistics index_tricks nanfunctions padding quantiles sets windows polynomials".split()

hooks.on_demand.update({f"{__name__}.lib.{name}": "numpy.lib" for name in _LIB})
hooks.on_demand.update({f"{__name__}.{name}": f"numpy.{name}" for name in ("linalg", "fft", "random")})
