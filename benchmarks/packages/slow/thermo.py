"""thermo: a cubic equation of state, and a fit."""

import numpy as np
from thermo import PR, UNIQUAC

from packages import at

FRACTIONS = [[x, 1 - x] for x in np.linspace(1e-7, 1 - 1e-7, 30).tolist()]


@at(507.6, 299.0)
def sorted_volumes(p):
    return 1e3 * sum(abs(v) for v in PR(Tc=p[0], Pc=3025000.0, omega=0.2975, T=p[1], P=1e6).sorted_volumes)


@at(3.8254, 3.316)
def binary_parameters(p):
    _, fit = UNIQUAC.regress_binary_parameters([[1, 1]] * 30, FRACTIONS, [p[0], 4.4998], [p[1], 3.856])
    return np.sum((np.asarray(fit["calc"]) - 1) ** 2)
