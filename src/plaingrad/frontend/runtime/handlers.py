"""Speculation that a `try` has nothing to catch from an operation whose failure compiled code cannot branch on."""

from __future__ import annotations

import traceback
from collections.abc import Sequence
from typing import Any, NamedTuple

from plaingrad.backends.signature import Executable
from plaingrad.frontend.runtime.recording import running
from plaingrad.staging.errors import FailedSpeculation, Retry


class Unhandled(NamedTuple):
    """An operation inside a `try`, for whose exceptions there is no path to the handler."""

    line: tuple[str, int]
    catching: tuple[type[BaseException], ...]
    retry: type[Retry]


def retrying(executable: Executable, operations: Sequence[Unhandled]) -> Executable:
    """The executable, with a failed speculation in place of each exception that a handler should have had."""

    def run(*arguments: Any) -> Any:
        try:
            return executable(*arguments)
        except FailedSpeculation:
            raise
        except Exception as error:
            lines = {(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)}
            for operation in operations:
                if operation.line in lines and isinstance(error, operation.catching):
                    running.recording.outer_state.restore([])  # A frame state has been stored.
                    raise operation.retry(f"a try block has to catch {error!r}") from None
            raise

    return run
