"""How Python calls a compiled graph: the contract that every backend keeps."""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias


class Form(enum.Enum):
    """The Python type of an argument or a result. One whose dtype is `OBJECT` is any object, passed as it is."""

    PYTHON = "an exact bool, int, float or complex"
    SCALAR = "a NumPy scalar"
    ARRAY = "an exact ndarray, 0-d too"


@dataclass(frozen=True)
class Signature:
    """The graph returns one value for each of `results`, then the final contents of each `written` parameter.

    Those that are also `partial` are never assigned as a whole: each update that leads to their final contents is one
    that the program makes to the argument itself, and not to a copy of it.
    """

    params: tuple[Form, ...]
    results: tuple[Form, ...]
    written: tuple[int, ...] = ()
    partial: tuple[int, ...] = ()
    is_rare: bool = False  # Whether it will run so seldom that compiling it quickly matters more.
    limits_tapes: bool = False  # Whether the caller can start again when a tape is full. Otherwise none ever is.


# Takes one argument for each parameter, updates the written ones in place, and returns a tuple of results, whose
# arrays are writeable, in C order, and share memory with nothing.
#
# It does nothing and returns `NotImplemented` unless every argument fits: in form, dtype, rank and static sizes;
# sizes that the parameters' types share are equal; a Python int has at most 64 bits; an array is C-contiguous,
# aligned and in native byte order; and a written array is writeable and overlaps no other argument.
#
# If it raises a `FailedSpeculation`, the written arguments are as they were. Of a `partial` one, it stores only the
# elements that the graph updates, so other threads may write the rest meanwhile.
Executable: TypeAlias = Callable[..., Any]
