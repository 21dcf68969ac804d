"""`scipy.sparse.linalg`. Each derivative comes from the equation that is solved."""

from plaingrad.library.scipy.sparse.linalg import direct, eigenvalues, krylov, operators
