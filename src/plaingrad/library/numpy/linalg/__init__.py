"""`numpy.linalg`, but for its plain products, which are in `core`."""

from plaingrad.library.numpy.linalg import decompositions, fitting, norms, systems
