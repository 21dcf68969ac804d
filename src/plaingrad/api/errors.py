"""The warnings and errors of the public interface, and their tracebacks, which leave out the compiler's frames."""

import os
from types import TracebackType

from plaingrad.staging.errors import DifferentiationError, FallbackError


class FallbackWarning(UserWarning):
    """A part of a compiled function runs in Python. The message names the line and the reason.

    >>> import warnings
    >>> warnings.simplefilter("ignore", FallbackWarning)
    """

    __module__ = "plaingrad"


class ZeroDerivativeWarning(UserWarning):
    """An input reaches the result through comparisons alone, as in a grid search. The message names the line.

    >>> import warnings
    >>> warnings.simplefilter("ignore", ZeroDerivativeWarning)
    """

    __module__ = "plaingrad"


def hide_our_frames(error: Exception) -> None:
    """An error that has arisen in our own code may be our own fault, and keeps them all."""
    if os.environ.get("PLAINGRAD_TRACEBACK"):
        return
    theirs, entry, is_ours = [], error.__traceback__, True
    while entry is not None:
        theirs += [] if (is_ours := _is_ours(entry)) else [entry]
        entry = entry.tb_next
    is_placed = any(kept.tb_lasti < 0 for kept in theirs)  # A location's frame has run no instruction.
    if is_placed or not is_ours or isinstance(error, FallbackError | FallbackWarning | DifferentiationError):
        for kept in reversed(theirs):
            kept.tb_next, entry = entry, kept
        error.__traceback__ = entry


def _is_ours(entry: TracebackType) -> bool:
    frame = entry.tb_frame
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package in ("plaingrad", "contextlib") or frame.f_code.co_filename == "<plaingrad>"
