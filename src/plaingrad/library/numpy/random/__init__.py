"""`numpy.random`: the methods of `Generator` and `RandomState`, and the functions that make or seed one."""

from plaingrad.library.numpy.random import distributions, generators, selections, vectors
