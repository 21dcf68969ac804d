"""vollib: option prices, sensitivities and implied volatility."""

from packages import at
from vollib.black_scholes import black_scholes
from vollib.black_scholes.greeks import analytical
from vollib.black_scholes.implied_volatility import implied_volatility


@at(100.0, 0.5, 0.02, 0.25)
def price(p):
    return black_scholes("c", p[0], 95.0, p[1], p[2], p[3])


@at(100.0, 0.5, 0.02, 0.25)
def theta(p):
    return analytical.theta("p", p[0], 95.0, p[1], p[2], p[3])


@at(10.5, 100.0, 0.5, 0.02)
def implied(p):
    return implied_volatility(p[0], p[1], 95.0, p[2], p[3], "c")
