"""Places in the user's source, and tracebacks that point at them."""

from __future__ import annotations

import linecache
import os
from dataclasses import dataclass
from types import FunctionType, TracebackType
from typing import TypeVar

E = TypeVar("E", bound=BaseException)


@dataclass(frozen=True, slots=True)
class Location:
    """A line of a function, and the call that led to it."""

    file: str
    line: int
    function: str
    caller: Location | None = None

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}"

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def describe(self, problem: str, remedy: str = "") -> str:
        """An error message: the place and the problem, the source line, then the remedy."""
        return "\n".join(filter(None, [f"{self}: {problem}", self.text and f"    {self.text}", remedy]))

    def attach(self, error: E) -> E:
        """Give `error` the frames that it would have had if Python had run this line."""
        place: Location | None = self
        traceback = error.__traceback__
        while place is not None and place is not NOWHERE:
            traceback = place._frame_above(traceback)
            place = place.caller
        return error.with_traceback(traceback)

    def _frame_above(self, below: TracebackType | None) -> TracebackType:
        # Only running code has a frame, and a generator that has not started is the cheapest such code.
        code = _FRAME_CODE.replace(
            co_filename=self.file, co_name=self.function, co_qualname=self.function, co_firstlineno=self.line
        )
        return TracebackType(below, FunctionType(code, {})().gi_frame, -1, self.line)


_FRAME_CODE = (lambda: (yield)).__code__

NOWHERE = Location("<compiled>", 0, "")
