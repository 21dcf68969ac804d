"""The distributions of `scipy.stats`."""

from plaingrad.library.scipy.stats import frozen, methods, multivariate

__all__ = ["frozen", "methods", "multivariate"]
