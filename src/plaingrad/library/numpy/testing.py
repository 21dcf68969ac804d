"""The assertions of `numpy.testing`, with which packages check their input. Each is one check, with a short message."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from plaingrad.library.support.operands import as_array
from plaingrad.primitives.checks import require
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements


def _assert_all(holds: Callable[[Any, Any], Any], left: Any, right: Any, what: str, equal_nan: Any = True) -> None:
    x, y = as_array(left), as_array(right)
    if x.ndim and y.ndim:
        require(x.ndim == y.ndim, AssertionError, "the shapes differ")
        for mine, theirs in zip(x.shape, y.shape):
            require(mine == theirs, AssertionError, "the shapes differ")
    require(np.all(holds(x, y) | (np.isnan(x) & np.isnan(y) & equal_nan)), AssertionError, f"Arrays are not {what}")


@implements(np.testing.assert_allclose)
def assert_allclose(
    actual: Any, desired: Any, rtol: Any = 1e-7, atol: Any = 0, equal_nan: Any = True, err_msg: str = ""
) -> None:
    _assert_all(lambda x, y: np.isclose(x, y, rtol, atol), actual, desired, "close", equal_nan)


@implements(np.testing.assert_array_equal)
def assert_array_equal(actual: Any, desired: Any, err_msg: str = "") -> None:
    _assert_all(np.equal, actual, desired, "equal")


def _almost_equal(default: int) -> Callable[..., None]:
    def assert_almost_equal(actual: Any, desired: Any, decimal: int = default, err_msg: str = "") -> None:
        if any(as_array(each).dtype != np.float64 for each in (actual, desired)):
            raise Unsupported("this assertion is compiled for floats")
        _assert_all(lambda x, y: (x == y) | (abs(x - y) < 1.5 * 10.0**-decimal), actual, desired, "almost equal")

    return assert_almost_equal


implements(np.testing.assert_almost_equal)(_almost_equal(7))
implements(np.testing.assert_array_almost_equal)(_almost_equal(6))
