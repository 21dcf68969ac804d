"""`scipy.ndimage`."""

from plaingrad.library.scipy.ndimage import filters, interpolation, morphology, ranks
