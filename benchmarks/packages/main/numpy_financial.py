"""NumPy Financial: the time value of money."""

import numpy as np
import numpy_financial as npf
from packages import at


@at(0.06, -100.0, 30.0, 45.0, 60.0)
def net_present_value(p):
    return npf.npv(p[0], p[1:])


@at(-100.0, 30.0, 45.0, 60.0)
def internal_rate_of_return(p):
    return npf.irr(p)


@at(0.005, 2e5)
def interest_payments(p):
    return npf.ipmt(p[0], np.arange(1, 13), 120, p[1]).sum()


@at(-1300.0, 1e5)
def loan_rate(p):
    return npf.rate(120, p[0], p[1], 0.0, tol=1e-12)
