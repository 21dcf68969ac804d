"""Places in the user's source, and tracebacks that point at them."""

from __future__ import annotations

import linecache
import os
from collections.abc import Iterator
from dataclasses import dataclass
from types import FunctionType, TracebackType
from typing import TypeVar

E = TypeVar("E", bound=BaseException)
_OWN_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_STANDARD_FILES = (os.path.dirname(os.__file__) + os.sep, "<frozen ")


def is_installed(file: str) -> bool:
    """Whether the file belongs to a package of someone else's, and not to the program or to the compiler."""
    return ("-packages" in file or file.startswith(_STANDARD_FILES)) and not file.startswith(_OWN_FOLDER)


@dataclass(frozen=True, slots=True)
class Location:
    """A line of a function, and the call that led to it. Work that only a derivative of the line needs `is_derived`."""

    file: str
    line: int
    function: str
    caller: Location | None = None
    is_derived: bool = False

    def __str__(self) -> str:
        _, is_packaged, path = self.file.rpartition("-packages" + os.sep)
        return f"{path if is_packaged else os.path.basename(self.file)}:{self.line}"

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def derived(self) -> Location:
        if self.is_derived or self is NOWHERE:
            return self
        return Location(self.file, self.line, self.function, self.caller, is_derived=True)

    def chain(self) -> Iterator[Location]:
        """This place, and then each call that led to it."""
        place: Location | None = self
        while place is not None and place is not NOWHERE:
            yield place
            place = place.caller

    @property
    def in_program(self) -> Location:
        """The nearest of those places that is not in an installed package, if there is one."""
        return next((place for place in self.chain() if not is_installed(place.file)), self)

    def describe(self, problem: str, remedy: str = "") -> str:
        """An error message: the user's line and the problem, the line in the package if it lies there, the remedy."""
        own = self.in_program
        lines = [problem if own is NOWHERE else f"{own}: {problem}", own.text and f"    {own.text}"]
        if own is not self:
            lines += [f"That is in {self.function}, at {self}", self.text and f"    {self.text}"]
        return "\n".join(filter(None, [*lines, remedy]))

    def attach(self, error: E) -> E:
        """Give `error` the frames that it would have had if Python had run this line."""
        traceback = error.__traceback__
        for place in self.chain():
            traceback = place._frame_above(traceback)
        return error.with_traceback(traceback)

    def _frame_above(self, below: TracebackType | None) -> TracebackType:
        # Only running code has a frame, and a generator that has not started is the cheapest such code.
        code = _FRAME_CODE.replace(
            co_filename=self.file, co_name=self.function, co_qualname=self.function, co_firstlineno=self.line
        )
        return TracebackType(below, FunctionType(code, {})().gi_frame, -1, self.line)


_FRAME_CODE = (lambda: (yield)).__code__

NOWHERE = Location("<compiled>", 0, "")
