"""The core of NumPy: array creation, indexing, ufuncs, reductions, products and sorting."""

from plaingrad.library.numpy.core import (
    bits,
    complex_parts,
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
