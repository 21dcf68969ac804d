"""What the array API standard adds to NumPy's functions (`device=` and `like=`), and questions about dtypes."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from plaingrad.library.numpy.lib import diagonals  # noqa: F401  # It implements some of the functions below.
from plaingrad.library.support.arguments import only
from plaingrad.library.support.operands import operand
from plaingrad.primitives.promotion import python_type
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import attribute, implementations, implements
from plaingrad.staging.staged import Array, Staged

_KEYWORDS = {
    ("device", "like"): "arange asanyarray asarray empty eye full ones zeros",
    ("device",): "astype empty_like full_like linspace ones_like zeros_like",
    ("like",): "array ascontiguousarray asfortranarray identity tri",
}


def _taking(names: tuple[str, ...], implementation: Callable[..., Any]) -> Callable[..., Any]:
    def create(*args: Any, device: str | None = None, like: object = None, **kwargs: Any) -> Any:
        only("device", device, None, "cpu")
        if like is not None and not isinstance(like, Array):
            raise Unsupported("like= is compiled for an array")
        return implementation(*args, **kwargs)

    own, added = inspect.signature(implementation), inspect.signature(create).parameters
    create.__signature__ = own.replace(parameters=[*own.parameters.values(), *map(added.get, names)])  # type: ignore
    return create


for _keywords, _names in _KEYWORDS.items():
    for _function in [getattr(np, name) for name in _names.split()]:
        implements(_function)(_taking(_keywords, implementations[_function]))

attribute("device")(lambda a: "cpu")


def _on_dtypes(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """The answer for values of the same types."""

    def like(x: Staged) -> Any:
        kind = python_type(operand(x))
        return kind() if kind else np.zeros([1] * x.ndim, x.dtype) if isinstance(x, Array) else x.dtype.type()

    if not any(isinstance(x, Staged) for x in args) or any(isinstance(x, Staged) for x in kwargs.values()):
        raise Unsupported(f"{function.__name__} is compiled for a number or an array")
    return function(*(like(x) if isinstance(x, Staged) else x for x in args), **kwargs)


for _function in np.can_cast, np.common_type, np.finfo, np.iinfo:
    implements(_function)(functools.partial(_on_dtypes, _function))
