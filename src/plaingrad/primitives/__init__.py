"""The operations of the graph, each with its rules. Importing the package registers them all."""

from plaingrad.primitives import checks, control, fft, linalg, products, python, reductions, special, stacks, ufuncs
