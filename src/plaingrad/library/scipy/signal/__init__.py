"""The convolutions and the recursive filter of `scipy.signal`."""

from plaingrad.library.scipy.signal import convolution, filters

__all__ = ["convolution", "filters"]
