"""The functions of `numpy._core`: array creation, indexing, ufuncs and reductions."""
