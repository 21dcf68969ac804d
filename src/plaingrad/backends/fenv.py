"""The floating-point environment of C99: a thread's rounding mode, and whether it flushes subnormals to zero."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager

BYTES = 128  # Room for a `fenv_t` in any C library.

_C = ctypes.CDLL(None)
_DEFAULT = ctypes.byref(ctypes.c_char.in_dll(_C, "_FE_DFL_ENV")) if sys.platform == "darwin" else ctypes.c_void_p(-1)


@contextmanager
def default() -> Iterator[None]:
    """Inside, the thread rounds to nearest and keeps subnormals."""
    saved = ctypes.create_string_buffer(BYTES)
    _C.fegetenv(saved)
    try:
        _C.fesetenv(_DEFAULT)
        yield
    finally:
        _C.fesetenv(saved)
