"""Nelson-Siegel-Svensson: yield curves."""

import numpy as np
from nelson_siegel_svensson import NelsonSiegelCurve, NelsonSiegelSvenssonCurve, calibrate
from packages import at

MATURITIES = np.array([0.25, 0.5, 1.0, 2.0, 3.0, 5.0, 7.0, 10.0, 20.0, 30.0])
YIELDS = np.array([0.010, 0.011, 0.013, 0.016, 0.019, 0.023, 0.026, 0.029, 0.033, 0.034])


@at(0.035, -0.025, -0.01, 0.01, 2.0, 5.0)
def zero_curve(p):
    return np.sum((NelsonSiegelSvenssonCurve(*p)(MATURITIES) - YIELDS) ** 2)


@at(0.035, -0.025, -0.01, 2.0)
def forward_curve(p):
    return NelsonSiegelCurve(*p).forward(MATURITIES).sum()


@at(1.5)
def calibration_error(p):
    return calibrate.errorfn_ns_ols(p[0], MATURITIES, YIELDS)


@at(1.5, 6.0)
def fitted_long_rate(p):
    return calibrate.betas_nss_ols((p[0], p[1]), MATURITIES, YIELDS)[0].beta0
