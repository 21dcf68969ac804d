"""Converts and checks the matrices that `scipy.linalg` takes."""

from __future__ import annotations

from plaingrad.library.numpy.linalg import operands
from plaingrad.library.support.operands import strong
from plaingrad.primitives.linalg.matrices import adjoint
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import ArrayLike, Staged


def read(check_finite: bool, *arrays: ArrayLike) -> list[Staged]:
    """The arrays in the dtype in which SciPy hands them to LAPACK."""
    staged = list(map(strong, arrays))
    if any(a.dtype.kind not in "fc" and a.dtype.itemsize < 4 for a in staged):
        raise Unsupported("the dtype to which SciPy converts short ints differs between its versions")
    staged = operands.common(*staged)
    if check_finite:
        operands.require_finite(*staged)
    return staged


def squares(a: Staged, error: type[Exception] = ValueError) -> Staged:
    if a.ndim < 2:
        raise Unsupported("a number or a vector is used as a matrix")
    return operands.squares(a, error, "expected square matrix")


def one_matrix(a: Staged) -> Staged:
    if a.ndim != 2:
        raise Unsupported("this function is compiled for one matrix")
    return a


def lower_first(a: Staged, is_lower: bool) -> Staged:
    """A matrix whose lower triangle is that of the Hermitian matrix which has the chosen triangle of `a`."""
    return a if is_lower else adjoint(a)
