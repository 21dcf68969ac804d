"""PyFENG: the pricing of options."""

import numpy as np
import pyfeng
from packages import at

STRIKES = np.array([85.0, 95.0, 105.0, 120.0])


@at(0.25, 0.03, 100.0)
def black_scholes(p):
    return pyfeng.Bsm(sigma=p[0], intr=p[1]).price(STRIKES, p[2], 1.2).sum()


@at(20.0, 100.0)
def bachelier_delta(p):
    return pyfeng.Norm(sigma=p[0]).delta(STRIKES, p[1], 1.2).sum()


@at(2.0, 0.5, -0.3, 0.5)
def sabr_smile(p):
    return pyfeng.SabrHagan2002(sigma=p[0], vov=p[1], rho=p[2], beta=p[3]).vol_for_price(STRIKES, 100.0, 1.2).sum()


@at(2.0, 0.5)
def constant_elasticity(p):
    return pyfeng.Cev(sigma=p[0], beta=p[1]).price(STRIKES, 100.0, 1.2).sum()


@at(0.04, 0.5, -0.6, 1.5)
def heston(p):
    return pyfeng.HestonFft(p[0], vov=p[1], rho=p[2], mr=p[3], theta=0.05).price(STRIKES, 100.0, 1.2).sum()


@at(0.2, 0.3, 0.4)
def spread_option(p):
    return pyfeng.BsmSpreadKirk((p[0], p[1]), rho=p[2]).price(np.array([2.0, 5.0]), np.array([105.0, 100.0]), 1.2).sum()
