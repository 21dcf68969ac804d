"""`numpy.linalg`, but for its norms and plain products."""

from plaingrad.library.numpy.linalg import decompositions, fitting, systems

__all__ = ["decompositions", "fitting", "systems"]
