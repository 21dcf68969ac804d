"""`scipy.signal`."""

from plaingrad.library.scipy.signal import convolutions, filters, peaks
