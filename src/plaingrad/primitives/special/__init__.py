"""The functions of `scipy.special` that need a derivative or a kernel of their own. Importing them loads no SciPy."""

from plaingrad.primitives.special import bessel, gammas, incomplete, logarithms, sigmoids, student
