"""Initial value problems: `solve_ivp` and `odeint`. docs/internals/solvers.md shows how the modules fit together."""

from plaingrad.library.scipy.ode import interface as interface
