"""`scipy.optimize`: roots and minima, whose derivatives come from the equations that they satisfy."""

from plaingrad.library.scipy.optimize import assignment, fitting, isotonic, minima, scalar_roots, systems
