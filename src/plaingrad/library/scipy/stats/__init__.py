"""The distributions and the descriptive statistics of `scipy.stats`."""

from plaingrad.library.scipy.stats import frozen, kernels, multivariate, numerical, routines, sampling, summaries
