"""`scipy.sparse`: a matrix is a vector of values, on which transforms act, and a pattern of integers."""

from plaingrad.library.scipy.sparse import construction
