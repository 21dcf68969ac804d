"""The compiled leaves of `ndarray` for a subclass: each runs on the payload, and `__array_finalize__` gets the result.

    before:  m.T
    after:   t = Matrix{payload: m.payload.T};  t.__array_finalize__(m)

NumPy's other functions reach these, and the ufuncs, through their own source.
"""

from __future__ import annotations

import importlib
from typing import Any, cast

import numpy as np

from plaingrad.frontend import prelude
from plaingrad.frontend.capture.captures import adopt
from plaingrad.frontend.operations import (
    array_protocols,
    attribute_stores,
    attributes,
    interop,
    method_calls,
    operators,
    subclasses,
)
from plaingrad.frontend.operations.library_calls import call_library, with_signature
from plaingrad.frontend.operations.special_methods import MISSING, special_method
from plaingrad.frontend.reflection.builtin_bases import PAYLOAD, base_of
from plaingrad.frontend.state.session import evaluator, resolve
from plaingrad.frontend.values.addresses import interface_of
from plaingrad.frontend.values.objects import EXTERNAL, Arguments, Keywords, MutableObject, Value
from plaingrad.frontend.values.queries import class_of, contents, has_payload
from plaingrad.primitives import views
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Array

_IN_PYTHON = importlib.import_module("numpy._core._methods")  # NumPy's own source for these methods.
_REDUCTIONS = {name: f"_{name}" for name in "all any clip mean prod std sum var".split()} | {
    "max": "_amax",
    "min": "_amin",
}
_UNARY = {"__neg__": np.negative, "__pos__": np.positive, "__abs__": np.absolute, "__invert__": np.invert}
# An array that these give is of the subclass.
_DERIVED = {
    *"__getitem__ argmax argmin argsort astype copy cumprod cumsum diagonal flatten ravel repeat reshape".split(),
    *"squeeze swapaxes take transpose T mT real imag".split(),
}
_PLAIN = {
    *"__bool__ __complex__ __float__ __int__ __len__ __setitem__ fill item nonzero sort tolist".split(),
    *"__array_priority__ device dtype flags itemsize nbytes ndim shape size strides".split(),
}
# These see only the elements, and give plain arrays and scalars.
_STRIPPING = {
    np.asarray, np.ascontiguousarray, np.asfortranarray, np.bincount, np.can_cast, np.copyto, np.result_type, np.vdot,
    np.where, np.einsum, np.may_share_memory, np.shares_memory, np.linalg.det, np.linalg.slogdet, np.linalg.norm,
    np.linalg.eigvals, np.linalg.eigvalsh, np.float64,
    np.interp, np.convolve, np.cross, np.fft.fft, np.fft.ifft, np.fft.rfft, np.fft.irfft,
}  # fmt: skip
_WRAPPING = {np.linalg.inv: 0, np.linalg.cholesky: 0, np.linalg.solve: 1}  # By the `__array_wrap__` of this argument.


def is_subclass_instance(value: Value) -> bool:
    return has_payload(value) and issubclass(value.kind, np.ndarray)


def plain_view(array: Array) -> Array:
    """Another object for the same elements."""
    return views.transposed(array, range(array.ndim))


def derived(cls: Any, array: Value, parent: Value) -> Value:
    """An array as an instance of the class, made from `parent`. A scalar stays one."""
    if not isinstance(array := resolve(array), Array) or cls is np.ndarray:
        return plain_view(array) if isinstance(array, Array) else array
    instance = subclasses.new_instance(cls, Array(array.cell, array.steps, array.type))
    if (finalise := special_method(instance, "__array_finalize__")) is not None:
        evaluator().call_directly(finalise, (parent,), {})
    return instance


def allocate(cls: Any, args: Arguments, kwargs: Keywords) -> Value:
    """`ndarray.__new__`."""
    return derived(cls, prelude.run(prelude.arrays.allocated, *args, **kwargs), None)


def is_cast(args: Arguments, kwargs: Keywords) -> bool:
    """Whether these arguments of `view` name a subclass."""
    return any(base_of(value) is np.ndarray for value in (*args, *kwargs.values()))


def view(this: Value, dtype: Value = MISSING, type: Value = MISSING) -> Value:
    if type is MISSING and (dtype is np.ndarray or base_of(dtype) is np.ndarray):
        dtype, type = MISSING, dtype
    held = subclasses.payload(this)
    if dtype is not MISSING:
        held = method_calls.call_method(held, "view", (np.float64 if dtype is None else dtype,), {})
    return derived(class_of(this) if type is MISSING else interop.constant(type), held, this)


def read_field(this: MutableObject, name: str) -> Value:
    held = cast(Array, subclasses.payload(this))
    if name == "__array_interface__":
        return adopt(interface_of(held))
    if name == "real" and held.dtype.kind != "c":
        return this
    if name not in _DERIVED and name not in _PLAIN:
        raise Unsupported(f"the attribute {name} of a subclass of ndarray is not compiled")
    found = attributes.get(held, name)
    return derived(this.kind, found, this) if name in _DERIVED else found


def write_field(this: MutableObject, name: str, value: Value) -> None:
    held = subclasses.payload(this)
    if name != "shape" or not isinstance(held, Array) or this.created_at == EXTERNAL:
        raise Unsupported(f"it sets the attribute {name} of a {this.kind.__name__}")
    if cast(Array, reshaped := interop.library(np.reshape, held, value)).cell is not held.cell:
        raise Unsupported("the shape of an array that may not be contiguous is assigned")
    attribute_stores.store(this, PAYLOAD, reshaped)


def call_method(this: MutableObject, name: str, args: Arguments, kwargs: Keywords) -> Value:
    held = cast(Array, subclasses.payload(this))
    if name in _SPECIAL:
        return with_signature(_SPECIAL[name], (this, *args), kwargs)(this, *args, **kwargs)
    if name in _REDUCTIONS:
        return call_library(getattr(_IN_PYTHON, _REDUCTIONS[name]), (this, *args), kwargs)
    if name in ("conj", "conjugate") and not args:
        return array_protocols.call_ufunc(np.conjugate, "__call__", (this,), {}) if held.dtype.kind == "c" else this
    if name in _UNARY:
        return array_protocols.call_ufunc(_UNARY[name], "__call__", (this,), {})
    is_hooked = name.startswith("cum") and subclasses.overrides(this.kind, "__array_ufunc__", "__array_wrap__")
    if (name not in _DERIVED and name not in _PLAIN) or is_hooked or resolve(kwargs.get("out")) is not None:
        raise Unsupported(f"the method {name} of a subclass of ndarray is not compiled")
    options = {key: array_protocols.stripped(value) for key, value in kwargs.items()}
    keeps_class = interop.constant(options.pop("subok", True))
    plain = args if name.endswith("item__") else tuple(map(array_protocols.stripped, args))
    result = resolve(subclasses.apply(name, held, plain, options))
    if name in _PLAIN:
        return result
    is_same = (name == "astype" and result is held) or (name == "squeeze" and cast(Array, result).ndim == held.ndim)
    return this if is_same and keeps_class else derived(this.kind if keeps_class else np.ndarray, result, this)


def _wrap(this: MutableObject, array: Value, context: Value = None, return_scalar: Value = False, /) -> Value:
    if not isinstance(held := subclasses.payload(array), Array):
        raise Unsupported("`__array_wrap__` is given something other than an array")
    return array if class_of(resolve(array)) is this.kind else derived(this.kind, held, this)


def _inherited_function(this: Value, function: Value, types: Value, args: Value, kwargs: Value, /) -> Value:
    """`ndarray.__array_function__`."""
    if not all(issubclass(kind, np.ndarray) for kind in interop.constant(types)):
        return NotImplemented  # type: ignore[no-any-return]
    real, given = interop.constant(function), cast(Arguments, evaluator().call(tuple, (args,)))
    result = array_protocols.call_default(real, given, keywords := contents(resolve(kwargs)))
    return call_library(real, given, keywords) if result is MISSING else result


_SPECIAL: dict[str, Any] = {
    "view": view,
    "dot": lambda this, b, /: dot(this, resolve(b)),
    "__copy__": lambda this, /: call_method(this, "copy", ("K",), {}),
    "__contains__": lambda this, item, /: evaluator().call(np.any, (operators.binary("eq", this, item),)),
    "__iter__": lambda this, /: prelude.run(prelude.arrays.rows, this),
    "__array__": lambda this, /, *args, **kwargs: array_protocols.call_stripped(np.asarray, (this, *args), kwargs),
    "__array_finalize__": lambda this, parent, /: None,
    "__array_function__": _inherited_function,
    "__array_namespace__": lambda this, /, api_version=None: np,
    "__array_ufunc__": lambda this, /, *args, **kwargs: array_protocols.call_inherited_ufunc(*args, **kwargs),
    "__array_wrap__": _wrap,
}


def call_leaf(function: Any, args: Arguments, kwargs: Keywords) -> Value:
    """A function whose source does not show what it does with a subclass. For any other, `MISSING`."""
    if function in _STRIPPING and (function is not np.einsum or not kwargs):
        return array_protocols.call_stripped(function, args, kwargs)
    if function in (np.array, np.asanyarray, np.empty_like) and args:
        return _converted(function, resolve(args[0]), args[1:], dict(kwargs))
    operands = tuple(map(resolve, args))
    if function in _WRAPPING and len(args) > _WRAPPING[function]:
        result, owner = array_protocols.call_stripped(function, args, kwargs), operands[_WRAPPING[function]]
        bound = special_method(owner, "__array_wrap__")
        return result if bound is None else evaluator().call(bound, (result,))
    if function is np.dot and len(args) == 2 and not kwargs and any(map(is_subclass_instance, operands)):
        return dot(*operands)
    if function is np.concatenate and args and resolve(kwargs.get("out")) is None and len(args) < 3:
        items = map(resolve, cast(Arguments, evaluator().call(tuple, args[:1])))
        owner = max(filter(is_subclass_instance, items), key=array_protocols.priority, default=None)
        result = array_protocols.call_stripped(function, args, kwargs)
        return (
            derived(class_of(owner), result, None)
            if owner is not None and array_protocols.priority(owner) > 0
            else result
        )
    return MISSING


def dot(a: Value, b: Value) -> Value:
    owner = max(a, b, key=lambda x: array_protocols.priority(x, 0.0))
    cls = class_of(owner) if is_subclass_instance(owner) else np.ndarray
    if not all(getattr(subclasses.payload(x), "ndim", 0) for x in (a, b)):  # With a scalar, it may call a ufunc.
        if array_protocols.priority(owner) <= 0 or subclasses.overrides(cls, "__array_ufunc__", "__array_wrap__"):
            raise Unsupported("dot is given a scalar and a subclass of ndarray")
    return derived(cls, array_protocols.call_stripped(np.dot, (a, b), {}), owner)


def _converted(function: Any, value: Value, args: Arguments, kwargs: Keywords) -> Value:
    keeps_class = interop.constant(kwargs.pop("subok", function is not np.array))
    if not has_payload(value) and keeps_class and (convert := special_method(value, "__array__")) is not None:
        value = resolve(evaluator().call(convert))
    result = array_protocols.call_stripped(function, (held := array_protocols.stripped(value), *args), kwargs)
    if not (keeps_class and is_subclass_instance(value)):
        return result
    return value if result is held else derived(class_of(value), result, value)
