"""What every transformed function is: compiled when Python calls it, and inlined when staged code does."""

from __future__ import annotations

import copy
import functools
import operator
import re
import sys
from collections.abc import Callable, Hashable, Iterable
from contextvars import ContextVar
from types import MethodType
from typing import Any, cast

import numpy as np

from plaingrad.api import pickling
from plaingrad.api.dispatch import Dispatcher
from plaingrad.frontend.capture.captures import adopt
from plaingrad.frontend.operations import interop
from plaingrad.frontend.values.callables import Intrinsic, StagedCallable
from plaingrad.frontend.values.objects import Value
from plaingrad.ir import cursor

PICKLE_FORMAT = 1
# While a function in mixed mode calls a transform: what gives that a dispatcher with the function's own options.
caller: ContextVar[Callable[[Transformed], Dispatcher] | None] = ContextVar("caller", default=None)
_CALL_STATE = ("dispatcher", "_call")


def is_staging() -> bool:
    return cursor.builder is not None


def as_tuple(items: Any, kind: type) -> tuple[Any, ...]:
    """An option that is one item or several."""
    items = interop.constant(items) if is_staging() else items
    return (items,) if isinstance(items, kind) else tuple(items or ())


def read_argnums(argnums: int | Iterable[int], name: str = "argnums") -> int | tuple[int, ...]:
    given: Any = interop.constant(cast(Value, argnums)) if is_staging() else argnums
    is_one = not isinstance(given, Iterable)
    numbers = (given,) if is_one else tuple(given)
    if not all(isinstance(n, int | np.integer) for n in numbers) or len(set(numbers)) != len(numbers):
        raise TypeError(f"{name} must be an int or distinct ints, not {given!r}")
    return int(numbers[0]) if is_one else tuple(map(int, numbers))


class _Forwarded(property):
    """A special method that an instance may replace, at no cost in Python: it is whatever that attribute holds."""

    def __init__(self, attribute: str) -> None:
        super().__init__(operator.attrgetter(attribute))

    def __call__(self, instance: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self.__get__(instance)(*args, **kwargs)


class Transformed(Intrinsic):
    """A subclass defines `apply`, which stages a call. Its `options` are static, and hashable."""

    wrapped: tuple[str, ...] = ("function",)

    def __init__(self, function: Any, **options: Hashable) -> None:
        if not is_staging() and not callable(function):
            raise TypeError(f"a function is needed, not {type(function).__name__}")
        if not isinstance(function, StagedCallable):
            functools.update_wrapper(self, function, updated=())
        self.function: Any = adopt(function) if is_staging() else function
        self.options: dict[str, Any] = options
        self._identity = tuple(options.items())

    def identity(self) -> Hashable:
        return self._identity

    @functools.cached_property
    def dispatcher(self) -> Dispatcher:
        return _shared_dispatcher(structure_of(self))

    def plain_function(self) -> Any:
        """What gives the same result when Python calls it, outside any transform. None if only compiling can."""
        return None

    @property
    def root(self) -> Any:
        """What the dispatcher stages."""
        return self

    __call__: Callable[..., Any] = _Forwarded("_call")

    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        """A function that has been called twice hides this method behind its dispatcher's fast call."""
        if is_staging():
            return StagedCallable.__call__(self, *args, **kwargs)  # type: ignore[arg-type]
        if (dispatcher_of := caller.get()) is not None and self.plain_function() is None:
            return dispatcher_of(self).call(self.root, args, kwargs)
        is_known = "dispatcher" in vars(self)
        result = self.dispatcher.call(self.root, args, kwargs)
        if is_known:
            # If it held this very object, it would keep that and all that it wraps until a garbage collection.
            vars(self)["_call"] = self.dispatcher.fast_call(copy.copy(self).root)
        return result

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<{type(self).__name__.lower()} of {getattr(self, '__qualname__', self.function)}>"

    def __copy__(self) -> Transformed:
        duplicate = object.__new__(type(self))
        vars(duplicate).update({name: value for name, value in vars(self).items() if name not in _CALL_STATE})
        return duplicate

    def __reduce__(self) -> Any:
        """By name if a module holds it, as after a decorator. Otherwise its functions and options, never its code."""
        name = getattr(self, "__qualname__", "")
        if self.__module__ != "__main__" and getattr(sys.modules.get(self.__module__), name, None) is self:
            return name
        maker = re.sub("(?<=.)(?=[A-Z])", "_", type(self).__name__).lower()
        return restore, (PICKLE_FORMAT, maker, *self.recipe(), pickling.sources_of(self))

    def recipe(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The functions that it holds, and the keywords with which the public function of its class's name makes it."""
        return {name: getattr(self, name) for name in self.wrapped}, self.options


class Annotated(Transformed):
    """It changes only how a call is compiled or differentiated, so Python calls the function itself."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return super().__call__(*args, **kwargs) if is_staging() else self.function(*args, **kwargs)

    def plain_function(self) -> Any:
        return self.function


def restore(
    version: int, maker: str, functions: dict[str, Any], options: dict[str, Any], sources: pickling.Sources
) -> Any:
    """Pickles name this function, so it may not move. All else in them is public: the `maker`, and its options."""
    if version != PICKLE_FORMAT:
        raise ValueError(f"this function was pickled in format {version}, by a later version of plaingrad")
    pickling.receive(sources)
    restored = getattr(sys.modules["plaingrad"], maker)(functions.pop("function"), **options)
    vars(restored).update(functions)
    return restored


def structure_of(function: Any) -> Any:
    """Equal for functions that are likely to compile alike. The guards decide whether they do."""
    if isinstance(function, Transformed):
        return type(function), function.identity(), structure_of(function.function)
    inner = getattr(function, "__func__", None) or getattr(function, "func", None)
    if inner is not None:
        return type(function), structure_of(inner)
    return getattr(function, "__code__", None) or (type(function), getattr(function, "__name__", None))


# `grad(f)(x)` in a loop makes a new function on every iteration, and they all share their compiled code.
@functools.lru_cache(maxsize=128)
def _shared_dispatcher(structure: Hashable) -> Dispatcher:
    return Dispatcher(is_fixed=False)
