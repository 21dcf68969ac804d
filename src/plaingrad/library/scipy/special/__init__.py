"""`scipy.special`, for real arguments."""

from plaingrad.library.scipy.special import bessel, gammas, logarithms, probabilities, softmax
