"""`scipy.linalg`. Its `overwrite` options permit a write to an argument, and none is made."""

from plaingrad.library.scipy.linalg import blas, decompositions, equations, functions, lapack, patterns, systems
