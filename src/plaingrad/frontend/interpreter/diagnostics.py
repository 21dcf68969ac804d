"""Calls that report on a computation or configure it, and play no part in its result: logs, warnings and timers."""

from __future__ import annotations

import functools
import sys
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, cast

from plaingrad.frontend.capture.captures import captured
from plaingrad.frontend.control.backtracking import attempt
from plaingrad.frontend.fallback import errstates, scripts
from plaingrad.frontend.fallback.scripts import Script, spell_call
from plaingrad.frontend.operations import settings
from plaingrad.frontend.state.hints import Decision, Hint
from plaingrad.frontend.state.session import resolve, session
from plaingrad.frontend.syntax.source import is_library, public_name
from plaingrad.frontend.values.objects import Pending, Poison, Value
from plaingrad.frontend.values.queries import class_of
from plaingrad.staging.errors import Unsupported

_LEVELS = {"debug": 10, "info": 20, "warning": 30, "error": 40, "exception": 40, "critical": 50, "log": None}
_NEEDS_THE_TIME = Hint(Decision.ESCAPE, "the time")
_CLOCKS = """
    builtins.datetime.now inspect.currentframe inspect.stack sys._getframe time.monotonic time.monotonic_ns
    time.perf_counter time.perf_counter_ns time.process_time time.thread_time time.time time.time_ns uuid.uuid4"""
_UNSET = Ellipsis
_SETTINGS = """
    genericpath.exists genericpath.isdir genericpath.isfile importlib.metadata.version importlib.util.find_spec
    configparser.RawConfigParser.get configparser.RawConfigParser.getboolean
    configparser.RawConfigParser.getfloat configparser.RawConfigParser.getint logging.Logger.getEffectiveLevel
    logging.Logger.isEnabledFor logging.getLogger os.getenv posix.cpu_count"""


def _report(function: Any, /, *args: Value, **kwargs: Value) -> Value:
    """Like `print`, it is Python's to do, and is no fallback."""
    return scripts.execute(Script.output(*spell_call(function, args, kwargs)), None)


def _warn(function: Any, /, *args: Value, **kwargs: Value) -> Value:
    category = dict(zip(("message", "category"), args), **kwargs).get("category")
    is_quiet = (
        not errstates.filters_in_force()
        and isinstance(category, type)
        and class_of(resolve(args[0] if args else None)) is str
    )
    return (
        None
        if is_quiet and attempt(lambda: settings.read(_is_ignored, category), lambda _: False)
        else _report(function, *args, **kwargs)
    )


def _is_ignored(category: type) -> bool:
    """Whether the filters drop each such warning, whatever its text and its place."""
    for action, message, kind, module, line in warnings.filters:
        if issubclass(category, kind) and (action != "ignore" or not (message or module or line)):
            return action == "ignore"
    return False


def _log(method: Any, logger: Value, /, *args: Value, **kwargs: Value) -> Value:
    level = _LEVELS[method.__name__] or (args[0] if args else kwargs.get("level"))
    reach = attempt(lambda: settings.read(_reach_of_record, logger, level), lambda _: "program")
    if reach == "library":
        _report(method, logger, *args, **kwargs)
    elif reach == "program":
        scripts.execute(Script(*spell_call(method, (logger, *args), kwargs), gives=type(None)), None)
    return None


def _reach_of_record(logger: Any, level: int) -> str | None:
    """Whose code a record of this level would run, if any."""
    if not logger.isEnabledFor(level):
        return None
    parts = [logger]
    while logger is not None:
        parts += logger.handlers
        logger = logger.parent if logger.propagate else None
    return "library" if all(is_library(type(part)) and not part.filters for part in parts) else "program"


def _log_at_root(function: Any, /, *args: Value, **kwargs: Value) -> Value:
    """The first such call also sets logging up."""
    logging = sys.modules["logging"]
    if not settings.read(logging.Logger.hasHandlers, logging.root):
        return _report(function, *args, **kwargs)
    return _log(getattr(logging.Logger, function.__name__), logging.root, *args, **kwargs)


@dataclass(frozen=True)
class _Token(Poison):
    """What undoes the setting of a context variable. Python has to set it if the token is put to any other use."""

    variable: Any
    before: Value


def _in_context(method: Any, variable: Value, /, *args: Value) -> Value:
    """A context variable is outer state like a global, and is written back unless the call restores it."""
    settings.require_unchanged()
    real, captures = settings.real_object(variable), captured()
    if session().hints.has(Decision.ESCAPE, real):
        raise Unsupported("code that runs in Python may use this context variable")
    store = f"{captures.guards.namespace.name(_store)}({captures.guards.namespace.name(real)}, {{}})"
    place = captures.outer_variable(real, settings.read(ContextVar.get, variable, _UNSET), store)
    if method is ContextVar.get:
        return (
            place.value if resolve(place.value) is not _UNSET else args[0] if args else settings.read(method, variable)
        )
    if method is ContextVar.reset and not (isinstance(args[0], _Token) and args[0].variable is real):
        raise Unsupported("it resets a context variable that Python has set")
    token = _Token("a context variable's token is used", frozenset([Hint(Decision.ESCAPE, real)]), real, place.value)
    place.store(args[0] if method is ContextVar.set else cast(_Token, args[0]).before)
    return token if method is ContextVar.set else None


def _store(variable: ContextVar[Any], value: Any) -> None:
    if value is not _UNSET:
        variable.set(value)


def _read_clock(clock: Callable[..., object], /, *args: Value) -> Value:
    """Clocks are read only once something has proved to need the time."""
    if session().hints.has(*_NEEDS_THE_TIME):
        raise Unsupported(f"{public_name(clock) or clock.__qualname__} is not compiled")
    return Pending("it reads a clock or the stack", frozenset([_NEEDS_THE_TIME]))


# By name, since a program that does not use one of these modules should not have to load it.
_HANDLERS: dict[str, Callable[..., Value]] = {
    "_warnings.warn": cast("Callable[..., Value]", _warn),
    **dict.fromkeys(_CLOCKS.split(), _read_clock),
    **{f"logging.Logger.{level}": _log for level in _LEVELS},
    **{f"logging.{level}": _log_at_root for level in _LEVELS},
    **{f"_contextvars.ContextVar.{method}": _in_context for method in ("get", "reset", "set")},
    **dict.fromkeys(_SETTINGS.split(), settings.read),
}


def handler_for(function: Any) -> Callable[..., Value] | None:
    module = getattr(getattr(function, "__objclass__", function), "__module__", None) or "builtins"
    handler = _HANDLERS.get(f"{module}.{getattr(function, '__qualname__', '')}")
    return functools.partial(handler, function) if handler and is_library(function) else None
