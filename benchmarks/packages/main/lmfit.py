"""lmfit: line shapes and models."""

import numpy as np
from lmfit import lineshapes, models
from packages import at

X = np.linspace(-3.0, 4.0, 40)
DATA = np.exp(-0.5 * (X - 0.4) ** 2)
PEAK = models.GaussianModel() + models.LinearModel()


@at(2.0, 0.3, 0.8, 0.4)
def voigt(p):
    return np.sum((lineshapes.voigt(X, p[0], p[1], p[2], p[3]) - DATA) ** 2)


@at(2.0, 0.3, 0.8, 1.6)
def pearson7(p):
    return np.sum((lineshapes.pearson7(X, p[0], p[1], p[2], p[3]) - DATA) ** 2)


@at(2.0, 0.1, 0.8, 1.5)
def exponential_gaussian(p):
    return np.sum((lineshapes.expgaussian(X, p[0], p[1], p[2], p[3]) - DATA) ** 2)


@at(2.0, 0.3, 0.8, 0.05)
def composite_model(p):
    return np.sum((PEAK.eval(x=X, amplitude=p[0], center=p[1], sigma=p[2], slope=p[3], intercept=0.1) - DATA) ** 2)
