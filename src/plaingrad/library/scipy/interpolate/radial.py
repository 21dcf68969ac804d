"""The Pythran routines under `RBFInterpolator`, staged from the source of SciPy's other backend, which is in Python."""

from scipy.interpolate import _rbfinterp_np as compiled
from scipy.interpolate import _rbfinterp_xp as portable

from plaingrad.library.support.replicas import substitutes

for _name in ("_build_system", "_build_evaluation_coefficients", "polynomial_matrix"):
    substitutes(getattr(compiled, _name))(getattr(portable, _name))
