"""`scipy.integrate`: rules for samples, quadrature of functions, and differential equations."""

from plaingrad.library.scipy import ode
from plaingrad.library.scipy.integrate import boundary_values, quadrature, samples
