"""QuantStats: the statistics of a series of returns."""

import numpy as np
import pandas as pd
from packages import at
from quantstats import stats

RETURNS = pd.DataFrame(
    np.random.default_rng(0).normal(5e-4, 0.01, (120, 2)), pd.bdate_range("2021-01-04", periods=120), ["stock", "bond"]
)


def _portfolio(p):
    return p[0] * RETURNS["stock"] + p[1] * RETURNS["bond"]


@at(0.6, 0.4)
def sharpe_ratio(p):
    return stats.sharpe(_portfolio(p))


@at(0.6, 0.4)
def value_at_risk(p):
    return stats.value_at_risk(_portfolio(p))


@at(0.6, 0.4)
def compounded_return(p):
    return stats.comp(_portfolio(p))


@at(0.6, 0.4)
def ulcer_index(p):
    return stats.ulcer_index(_portfolio(p))
