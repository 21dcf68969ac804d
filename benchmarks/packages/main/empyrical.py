"""empyrical: the risk and return of a portfolio."""

import empyrical
import numpy as np
from packages import at

RETURNS = np.random.default_rng(0).normal(5e-4, 0.01, (120, 3))
MARKET = RETURNS.mean(1)


@at(0.5, 0.3, 0.2)
def sharpe_ratio(p):
    return empyrical.sharpe_ratio(RETURNS @ p, risk_free=1e-4)


@at(0.5, 0.3, 0.2)
def sortino_ratio(p):
    return empyrical.sortino_ratio(RETURNS @ p)


@at(0.5, 0.3, 0.2)
def maximum_drawdown(p):
    return empyrical.max_drawdown(RETURNS @ p)


@at(0.5, 0.3, 0.2)
def alpha_and_beta(p):
    return np.sum(empyrical.alpha_beta(RETURNS @ p, MARKET))
