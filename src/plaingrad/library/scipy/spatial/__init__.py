"""`scipy.spatial`."""

from plaingrad.library.scipy.spatial import distance, rotations, searches
