"""`scipy.special`: formulas in native code for the common real functions, and SciPy's own routines for the rest."""

from plaingrad.library.scipy.special import bessel, gammas, logarithms, probabilities, softmax

# isort: split
# These take over only the complex arguments of a function that has a formula above.
from plaingrad.library.scipy.special import (
    cylinders,
    distributions,
    elementary,
    harmonics,
    hypergeometric,
    integrals,
    sequences,
)
