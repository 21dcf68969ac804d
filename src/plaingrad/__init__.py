"""jit, grad, vmap and Taylor mode for plain NumPy code."""

from plaingrad import library as _library  # noqa: F401  (It fills the tables that staging reads.)
from plaingrad.api.checking import check_grads
from plaingrad.api.custom import checkpoint, custom_jvp, custom_vjp
from plaingrad.api.derivatives import grad, jvp, stop_gradient, value_and_grad, vjp
from plaingrad.api.errors import FallbackError, FallbackWarning
from plaingrad.api.inspection import explain, graph, infer
from plaingrad.api.jacobians import hessian, hvp, jacfwd, jacrev
from plaingrad.api.jit import jit, opaque
from plaingrad.api.taylor import derivative, jet
from plaingrad.api.vmap import vmap
from plaingrad.ir import ArrayType
from plaingrad.primitives.base import Primitive
from plaingrad.primitives.errors import DifferentiationError
from plaingrad.primitives.registry import primitives, register

__all__ = [
    "ArrayType",
    "DifferentiationError",
    "FallbackError",
    "FallbackWarning",
    "Primitive",
    "check_grads",
    "checkpoint",
    "custom_jvp",
    "custom_vjp",
    "derivative",
    "explain",
    "grad",
    "graph",
    "hessian",
    "hvp",
    "infer",
    "jacfwd",
    "jacrev",
    "jet",
    "jit",
    "jvp",
    "opaque",
    "primitives",
    "register",
    "stop_gradient",
    "value_and_grad",
    "vjp",
    "vmap",
]
