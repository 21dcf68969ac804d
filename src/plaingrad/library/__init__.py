"""The library: NumPy, SciPy and Python's own functions, written in terms of primitives for staged values.

Its packages mirror the modules that they implement. Importing one registers its functions in `staging.hooks`.
"""

from plaingrad.library import labelled, numpy, python, scipy, sklearn
from plaingrad.staging import hooks

hooks.deferred["numpy.testing"] = f"{__name__}.numpy.testing"
