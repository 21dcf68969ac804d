"""Factorisations and linear systems, on stacks of matrices. The rules of each are in terms of them and `matmul`."""

from plaingrad.primitives.linalg import determinants, elimination, fitting, orthogonal, spectra, sylvester, triangular
