"""jit, grad, vmap and Taylor mode for plain NumPy code."""

import functools
import importlib
from types import ModuleType
from typing import TYPE_CHECKING, Any

from plaingrad import backends as _backends  # It notes the time, ahead of any edit to a source file.
from plaingrad.ir import ArrayType
from plaingrad.staging import hooks as _hooks
from plaingrad.staging import patches as _patches
from plaingrad.staging.errors import DifferentiationError, FallbackError
from plaingrad.staging.primitive import Primitive
from plaingrad.staging.registry import primitives, register

if TYPE_CHECKING:
    from plaingrad.api.checking import check_grads
    from plaingrad.api.custom import checkpoint, custom_jvp, custom_vjp
    from plaingrad.api.derivatives import grad, jvp, stop_gradient, value_and_grad, vjp
    from plaingrad.api.errors import FallbackWarning, ZeroDerivativeWarning
    from plaingrad.api.explanation import explain
    from plaingrad.api.inspection import graph, infer
    from plaingrad.api.jacobians import hessian, hvp, jacfwd, jacrev
    from plaingrad.api.jit import jit, opaque
    from plaingrad.api.taylor import derivative, jet
    from plaingrad.api.vmap import vmap

# The frontend, the library and each transform load when a name that needs them is first used.
_MODULES = {
    "checking": ["check_grads"],
    "custom": ["checkpoint", "custom_jvp", "custom_vjp"],
    "derivatives": ["grad", "jvp", "stop_gradient", "value_and_grad", "vjp"],
    "errors": ["FallbackWarning", "ZeroDerivativeWarning"],
    "explanation": ["explain"],
    "inspection": ["graph", "infer"],
    "jacobians": ["hessian", "hvp", "jacfwd", "jacrev"],
    "jit": ["jit", "opaque"],
    "taylor": ["derivative", "jet"],
    "vmap": ["vmap"],
}

__all__ = [
    "ArrayType",
    "DifferentiationError",
    "FallbackError",
    "FallbackWarning",
    "Primitive",
    "ZeroDerivativeWarning",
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


@functools.cache
def _import(module: str) -> ModuleType:
    # A fork in the middle of an import would leave the child waiting for it.
    with _backends.lock, _backends.rare_collections(), _patches.lifted():
        return importlib.import_module(module)


def _load(module: str, name: str) -> Any:
    _import(f"{__name__}.library")  # It fills the tables that staging reads.
    return getattr(_import(f"{__name__}.{module}"), name)


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            globals()[name] = _load(f"api.{module}", name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


def _forward(module: str, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return _load(module, name)(*args, **kwargs)


_hooks.services["load"] = _import
_hooks.services["stage"] = functools.partial(_forward, "frontend.driver", "stage")
_hooks.derivations.update(
    (rule, functools.partial(_forward, f"transforms.{package}", f"derive_{rule}"))
    for rule, package in {"vjp": "reverse", "vmap": "batching", "taylor": "taylor"}.items()
)
