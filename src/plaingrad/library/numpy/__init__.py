"""NumPy, divided as NumPy divides itself."""

from plaingrad.library.numpy import core, fft, lib, linalg, random
