"""The Python side of a running call: what native code calls on its slow paths."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from plaingrad.backends.cpu.bridge.argument_slots import FREE, ArgumentSlot, with_offsets
from plaingrad.backends.cpu.bridge.state import Status
from plaingrad.backends.cpu.llvm.types import I64
from plaingrad.ir import ArrayType, Location
from plaingrad.staging.errors import FailedSpeculation
from plaingrad.staging.primitive import outside_staging

_ERRORS: dict[int, tuple[type[Exception], str]] = {
    Status.NO_MEMORY: (MemoryError, "compiled code ran out of memory"),
    Status.TOO_DEEP: (RecursionError, "maximum recursion depth exceeded in compiled code"),
}


@dataclass(frozen=True)
class CheckHandler:
    """A place where a check can fail."""

    primitive: Any
    location: Location
    dtypes: tuple[np.dtype[Any], ...]

    def error(self, words: bytes) -> BaseException:
        operands = [np.frombuffer(words, dtype, 1, I64.itemsize * i)[0] for i, dtype in enumerate(self.dtypes)]
        return _arisen(self.location.attach(self.primitive.failure(*operands)))


def is_failed_speculation(cause: object) -> bool:
    """Given the handler of a check that has failed, or an exception."""
    return not cause.primitive.may_stop if isinstance(cause, CheckHandler) else isinstance(cause, FailedSpeculation)


class Callback(NamedTuple):
    """A place where native code calls `compute`, which it reads as the first item."""

    compute: Any
    primitive: Any
    location: Location
    results: Sequence[ArgumentSlot]

    def convert(self, returned: Any, frame: bytes) -> tuple[Any, ...]:
        """Arrays that native code can unpack, for what it could not. The frame has the sizes that they must have."""
        types = tuple(
            ArrayType([None if size == FREE else size for size in slot.read_sizes(frame, offset)], slot.dtype)
            for slot, offset in with_offsets(self.results)
        )
        return tuple(np.array(result, order="C") for result in self.primitive.check_results(returned, types))

    def locate(self, error: BaseException) -> None:
        self.location.attach(error)


class RunningCall(list[object]):
    """Holds the objects that callbacks return. Until it closes, Python runs in the state that the VM gives it."""

    def __init__(self) -> None:
        self._errors, self._staging = np.errstate(all="ignore"), outside_staging()
        self._errors.__enter__()
        self._staging.__enter__()

    def close(self) -> None:
        self._staging.__exit__()
        self._errors.__exit__(None, None, None)


def error_of(status: int) -> BaseException:
    kind, message = _ERRORS[status]
    return _arisen(kind(message))


def _arisen(error: BaseException) -> BaseException:
    """Chain a new exception as `raise` would."""
    error.__context__ = sys.exception()
    return error
