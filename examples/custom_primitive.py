"""Fits a diode's parameters to noisy readings, through a function of SciPy that plaingrad does not know.

    python examples/custom_primitive.py [custom_primitive.png]

A diode in series with a resistor has a closed form in Wright's omega function. A primitive brings SciPy's kernel and
one forward rule, from which the Jacobian of the fit and the Taylor series of the curve both follow.
"""

import sys

import numpy as np
from scipy.optimize import least_squares
from scipy.special import wrightomega

import plaingrad as pg

THERMAL_VOLTAGE = 0.02585
VOLTS = np.linspace(0.3, 1.0, 36)
# The logarithm of the saturation current in amperes, the ideality factor, and the resistance in ohms.
TRUE_PARAMETERS = np.array([np.log(2e-9), 1.7, 12.0])


@pg.register
class WrightOmega(pg.Primitive):
    """The w for which w + log(w) = x."""

    name = "wright_omega"

    def infer(self, x):
        return x

    def compute(self, x):
        return wrightomega(x)

    def jvp(self, primals, out, tangents):
        return out / (1 + out) * tangents[0]

    def vmap(self, args, axes, size):
        # Without this rule, SciPy would be called once for each item.
        return self(args[0]), axes[0]


omega = WrightOmega()


def current(parameters, volts):
    log_saturation, ideality, resistance = parameters
    saturation, scale = np.exp(log_saturation), ideality * THERMAL_VOLTAGE
    exponent = log_saturation + np.log(resistance / scale) + (volts + saturation * resistance) / scale
    return scale / resistance * omega(exponent) - saturation


def misfit(parameters, readings):
    return current(parameters, VOLTS) / readings - 1


def measure():
    return current(TRUE_PARAMETERS, VOLTS) * np.random.default_rng(0).normal(1, 0.02, VOLTS.shape)


def fit(readings):
    residuals = pg.jit(misfit, fallback="error")
    return least_squares(residuals, [-24.0, 2.0, 5.0], pg.jacfwd(misfit), args=(readings,)).x


def taylor_polynomial(parameters, bias, order):
    """The current near a working point, as a polynomial in the signal's voltage."""
    signal = np.eye(order)[0]
    value, terms = pg.jet(lambda volts: current(parameters, volts), (bias,), (signal,), factorial_scaled=False)
    return np.polynomial.Polynomial([value, *terms])


def plot(readings, parameters, path, bias=0.65):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    whole, near = figure.subplots(1, 2)
    whole.semilogy(VOLTS, 1e3 * current(parameters, VOLTS), label="fit")
    whole.semilogy(VOLTS, 1e3 * readings, ".", label="readings")
    whole.set(title="Diode and resistor", xlabel="V", ylabel="mA")
    signal = np.linspace(-0.16, 0.16, 200)
    near.plot(bias + signal, 1e3 * current(parameters, bias + signal), color="0.75", linewidth=5, label="fit")
    for order in (1, 3, 12):
        near.plot(bias + signal, 1e3 * taylor_polynomial(parameters, bias, order)(signal), label=f"order {order}")
    near.set(title=f"Taylor series at {bias} V", xlabel="V", ylabel="mA", ylim=(-2, 12))
    whole.legend()
    near.legend()
    figure.savefig(path)


if __name__ == "__main__":
    path = sys.argv[1] if len(sys.argv) > 1 else "custom_primitive.png"
    readings = measure()
    parameters = fit(readings)
    print("saturation current {:.2e} A, ideality {:.3f}, {:.2f} ohms".format(np.exp(parameters[0]), *parameters[1:]))
    plot(readings, parameters, path)
    print(f"wrote {path}")
