"""The functions of `numpy.lib`, which are built on those of `core` and `linalg`."""

from plaingrad.library.numpy.lib import (
    array_api,
    calculus,
    diagonals,
    functional,
    index_tricks,
    iteration,
    memory,
    nanfunctions,
    padding,
    polynomials,
    quantiles,
    rearranging,
    records,
    sets,
    statistics,
    windows,
)
