"""`jit`, which compiles a function, and `opaque`, which keeps one from being compiled."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any, Concatenate, ParamSpec, Protocol, Self, TypedDict, TypeVar, Unpack, overload

from plaingrad.api.dispatch import CacheInfo, Dispatcher
from plaingrad.api.mixed_mode import PlainDispatcher
from plaingrad.api.reporting import Reporter
from plaingrad.api.transformed import Annotated, Transformed, as_tuple
from plaingrad.backends import BACKENDS
from plaingrad.frontend.driver import specialise_on
from plaingrad.frontend.fallback import scripts
from plaingrad.frontend.fallback.call_effects import targets_of
from plaingrad.frontend.fallback.scripts import Script, spell_call
from plaingrad.frontend.interpreter import calls
from plaingrad.frontend.reify import reify
from plaingrad.frontend.structures.pytrees import as_one_type
from plaingrad.frontend.values.callables import takes_staged_values
from plaingrad.frontend.values.objects import Value
from plaingrad.frontend.values.queries import is_numeric
from plaingrad.ir import ArrayType
from plaingrad.staging.staged import lift

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)

POLICIES = ("warn", "allow", "error")


class DebugNans(Transformed):
    """Raises `FloatingPointError`, at the line where it arose, for a NaN or an inf that it returns or writes."""

    def apply(self, *args: Value, **kwargs: Value) -> Value:
        from plaingrad.transforms.nan_tracking import refuse_nonfinite  # Plain `jit` loads no transform.

        call = reify(lambda _: calls.call(self.function, args, kwargs), [])
        return call.finish(refuse_nonfinite(call.region))


class Jit(Transformed):
    is_plain_call = True

    @functools.cached_property
    def dispatcher(self) -> Dispatcher:
        options = self.options
        dispatcher = dispatcher_for(without_jit(self), options["backend"], options["fallback"])
        specialise_on(dispatcher.profile, options["static_argnums"], options["static_argnames"])
        return dispatcher

    @property
    def root(self) -> Any:
        return self.function

    def apply(self, *args: Value, **kwargs: Value) -> Value:
        return calls.call(self.function, args, kwargs)

    def recipe(self) -> tuple[dict[str, Any], dict[str, Any]]:
        if isinstance(self.function, DebugNans):
            return {"function": self.function.function}, {**self.options, "debug_nans": True}
        return super().recipe()

    def cache_info(self) -> CacheInfo:
        """How many times the function has been compiled, and how many compiled forms it keeps."""
        return self.dispatcher.cache_info()

    def plain_function(self) -> Any:
        return self.function


def without_jit(function: Any) -> Any:
    return without_jit(function.function) if isinstance(function, Jit) else function


def dispatcher_for(root: Any, backend: str, policy: str) -> Dispatcher:
    inner = root
    while isinstance(inner, Transformed) and (plain := inner.plain_function()) is not None and plain is not inner:
        inner = plain
    if isinstance(inner, Transformed) and inner.plain_function() is None:
        return Dispatcher(backend, Reporter(policy), is_fixed=True)
    return PlainDispatcher(backend, Reporter(policy))


class Compiled(Protocol[P, R_co]):
    """What `jit` returns, as a type checker sees it."""

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R_co: ...

    @overload
    def __get__(self, instance: None, owner: type, /) -> Self: ...
    @overload
    def __get__(self: Compiled[Concatenate[Any, Q], R_co], instance: object, owner: type, /) -> Compiled[Q, R_co]: ...

    def cache_info(self) -> CacheInfo: ...


class _Keywords(TypedDict, total=False):
    fallback: str
    backend: str
    static_argnums: int | Iterable[int]
    static_argnames: str | Iterable[str]
    debug_nans: bool


@overload
def jit(function: Callable[P, R], /, **options: Unpack[_Keywords]) -> Compiled[P, R]: ...
@overload
def jit(**options: Unpack[_Keywords]) -> Callable[[Callable[P, R]], Compiled[P, R]]: ...
@takes_staged_values
def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    fallback: str = "warn",
    backend: str = "cpu",
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
    debug_nans: bool = False,
) -> Any:
    """Compile a function. The result does what the function does, as machine code.

    `fallback` says what happens when a part must run in Python: "warn", "allow" or "error". `backend` is "cpu", or
    "vm" for the reference interpreter. The function is compiled anew for each value of a static argument.
    With `debug_nans`, a NaN or an inf that it returns or writes is a `FloatingPointError` that names the line where it
    arose.

    >>> @jit
    ... def halvings(x):
    ...     count = 0
    ...     while x > 1:
    ...         x, count = x / 2, count + 1
    ...     return count
    >>> halvings(1000.0)
    10
    """
    if fallback not in POLICIES:
        raise ValueError(f"fallback must be one of {POLICIES}, not {fallback!r}")
    if backend not in BACKENDS:
        raise ValueError(f"backend must be one of {BACKENDS}, not {backend!r}")
    static = {"static_argnums": as_tuple(static_argnums, int), "static_argnames": as_tuple(static_argnames, str)}
    options: dict[str, Any] = {"fallback": fallback, "backend": backend, **static}
    if function is None:
        return takes_staged_values(functools.partial(jit, **options, debug_nans=debug_nans))
    return Jit(DebugNans(function) if debug_nans else function, **options)


class Opaque(Annotated):
    is_plain_call = True

    def apply(self, *args: Value, **kwargs: Value) -> Value:
        def declared() -> Any:
            values = map(as_one_type, args)
            types = [ArrayType(lift(arg).shape, lift(arg).dtype) if is_numeric(arg) else arg for arg in values]
            return self.options["infer"](*types, **kwargs)

        script = Script(*spell_call(self.function, args, kwargs), targets=targets_of(self.function, args, kwargs))
        return scripts.execute(script, None, self.options["infer"] and declared)

    def plain_function(self) -> Any:
        return self  # Not even its parts are compiled.


@takes_staged_values
def opaque(function: Callable[P, R], infer: Callable[..., Any] | None = None) -> Callable[P, R]:
    """Make compiled code always run `function` in Python, with no warning.

    The type of its result is learnt by running it, unless `infer` gives it: a function from the arguments, with an
    `ArrayType` for each number and array, to an `ArrayType`, a tuple of them, or None.

    >>> import numpy as np, plaingrad as pg
    >>> flip = opaque(lambda x: x[::-1], infer=lambda x: x)
    >>> pg.infer(lambda x: flip(x)[1:], np.ones(3))
    float64[2]
    """
    return Opaque(function, infer=infer)
