"""The functions of `numpy.lib`, which are built on those of `core` and `linalg`. Most load on demand."""

from plaingrad.library.numpy.lib import array_api, diagonals, functional, iteration, memory, rearranging, records
