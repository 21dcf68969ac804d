"""The sigmoids and distribution functions of `scipy.special`, and their inverses."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from plaingrad.library.scipy.special.ufuncs import ufunc
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.special import incomplete, sigmoids, student
from plaingrad.primitives.special.family import in_double
from plaingrad.primitives.special.incomplete import gammainc, gammaincc
from plaingrad.primitives.surrogates import surrogate
from plaingrad.staging.staged import Staged


def _with_double_derivatives(function: Callable[..., Staged], *operands: Staged) -> Staged:
    return surrogate(function(*operands), in_double(function)(*operands))


for _name in "expit log_expit logit erf erfc erfcx erfinv erfcinv log_ndtr".split():
    ufunc(_name)(getattr(sigmoids, _name))
for _name in "gammainc gammaincc gammaincinv gammainccinv betainc betaincc betaincinv stdtr stdtrit".split():
    ufunc(_name)(partial(_with_double_derivatives, getattr(student if "std" in _name else incomplete, _name)))

ufunc("chdtr")(in_double(lambda df, x: where(x < 0, np.nan, gammainc(0.5 * df, 0.5 * x))))
ufunc("chdtrc")(in_double(lambda df, x: where(x < 0, np.nan, gammaincc(0.5 * df, 0.5 * x))))
ufunc("pdtr")(in_double(lambda k, mean: where(k < 0, np.nan, gammaincc(np.floor(k) + 1, mean))))
ufunc("pdtrc")(in_double(lambda k, mean: where(k < 0, np.nan, gammainc(np.floor(k) + 1, mean))))


@ufunc("ndtr")
@in_double
def ndtr(x: Staged) -> Staged:
    return 0.5 * sigmoids.erfc(-sigmoids.ROOT_HALF * x)


@ufunc("ndtri")
def ndtri(p: Staged) -> Staged:
    return 0 - math.sqrt(2) * sigmoids.erfcinv(2 * p)
