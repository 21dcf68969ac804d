"""NumPy, `math` and the builtins in terms of primitives. Importing the package fills the tables in `hooks`."""

from plaingrad.library import pandas, scipy
from plaingrad.library.numpy import fft, linalg, polynomial
from plaingrad.library.numpy.core import (
    bits,
    convolution,
    creation,
    einsum,
    joining,
    masks,
    ordering,
    pointwise,
    products,
    ranges,
    reductions,
    reshaping,
    scans,
    sorting,
    subscripts,
    take_put,
    ufunc_formulas,
    ufunc_methods,
    ufuncs,
)
from plaingrad.library.numpy.lib import (
    calculus,
    diagonals,
    from_source,
    functional,
    index_tricks,
    nanfunctions,
    padding,
    polynomials,
    quantiles,
    rearranging,
    sets,
    statistics,
    windows,
)
from plaingrad.library.numpy.linalg import norms
from plaingrad.library.python import builtins, cmath, math, operator
