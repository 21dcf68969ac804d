"""Takes the compiler's frames out of the traceback of an error that is about the user's code."""

from __future__ import annotations

import os
from types import TracebackType

from plaingrad.api.errors import FallbackError, FallbackWarning
from plaingrad.staging.errors import DifferentiationError

_OUR_MESSAGES = (FallbackError, FallbackWarning, DifferentiationError)


def hide_our_frames(error: Exception) -> None:
    """An error that has not been placed at a line of the user's may be our own fault, and keeps them all."""
    if os.environ.get("PLAINGRAD_TRACEBACK"):
        return
    theirs, entry = [], error.__traceback__
    while entry is not None:
        theirs += [] if _is_ours(entry) else [entry]
        entry = entry.tb_next
    is_placed = any(kept.tb_lasti < 0 for kept in theirs)  # A location's frame has run no instruction.
    if is_placed or isinstance(error, _OUR_MESSAGES):
        for kept in reversed(theirs):
            kept.tb_next, entry = entry, kept
        error.__traceback__ = entry


def _is_ours(entry: TracebackType) -> bool:
    frame = entry.tb_frame
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package in ("plaingrad", "contextlib") or frame.f_code.co_filename == "<plaingrad>"
