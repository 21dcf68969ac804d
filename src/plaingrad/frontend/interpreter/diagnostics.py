"""Calls that report on a computation or configure it, and play no part in its result: logs, warnings and timers."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from plaingrad.frontend.fallback import scripts
from plaingrad.frontend.fallback.scripts import Script, spell_call
from plaingrad.frontend.operations import settings
from plaingrad.frontend.state.hints import Decision, Hint
from plaingrad.frontend.state.session import session
from plaingrad.frontend.syntax.source import is_library, public_name
from plaingrad.frontend.values.objects import Pending, Value
from plaingrad.staging.errors import Unsupported

_LEVELS = {"debug": 10, "info": 20, "warning": 30, "error": 40}
_NEEDS_THE_TIME = Hint(Decision.ESCAPE, "the time")
_CLOCKS = """
    builtins.datetime.now time.monotonic time.perf_counter time.process_time time.thread_time time.time uuid.uuid4"""
_SETTINGS = """
    _contextvars.ContextVar.get configparser.RawConfigParser.get configparser.RawConfigParser.getboolean
    configparser.RawConfigParser.getfloat configparser.RawConfigParser.getint logging.Logger.getEffectiveLevel
    logging.Logger.isEnabledFor logging.getLogger numpy.get_printoptions os.getenv posix.cpu_count
    sys.getrecursionlimit"""


def _report(function: Any, /, *args: Value, **kwargs: Value) -> Value:
    """Like `print`, it is Python's to do, and is no fallback."""
    return scripts.execute(Script.output(*spell_call(function, args, kwargs)), None)


def _log(method: Any, logger: Value, /, *args: Value, **kwargs: Value) -> Value:
    is_enabled = settings.read(sys.modules["logging"].Logger.isEnabledFor, logger, _LEVELS[method.__name__])
    return _report(method, logger, *args, **kwargs) if is_enabled else None


def _read_clock(clock: Callable[..., object], /, *args: Value) -> Value:
    """Clocks are read only once something has proved to need the time."""
    if session().hints.has(*_NEEDS_THE_TIME):
        raise Unsupported(f"{public_name(clock) or clock.__qualname__} is not compiled")
    return Pending("it reads a clock", frozenset([_NEEDS_THE_TIME]))


# By name, since a program that does not use one of these modules should not have to load it.
_HANDLERS: dict[str, Callable[..., Value]] = {
    "_warnings.warn": _report,
    **dict.fromkeys(_CLOCKS.split(), _read_clock),
    **{f"logging.Logger.{level}": _log for level in _LEVELS},
    **dict.fromkeys(_SETTINGS.split(), settings.read),
}


def handler_for(function: Any) -> Callable[..., Value] | None:
    module = getattr(getattr(function, "__objclass__", function), "__module__", None) or "builtins"
    handler = _HANDLERS.get(f"{module}.{getattr(function, '__qualname__', '')}")
    return functools.partial(handler, function) if handler and is_library(function) else None
