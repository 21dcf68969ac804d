"""Lock elision: no other thread can have a lock that compiled code has made and has given to no one."""

from __future__ import annotations

import _thread
from typing import Any

from plaingrad.library.support.replicas import Replica, substitutes
from plaingrad.staging.errors import Unsupported


class Lock(Replica):
    stands_for = _thread.LockType

    def __init__(self) -> None:
        self._is_held = False

    def __enter__(self) -> bool:
        if self._is_held:
            raise Unsupported("it waits for a lock that it holds")
        self._is_held = True
        return True

    def __exit__(self, *_: object) -> None:
        self._is_held = False

    def rebuild(self) -> Any:
        lock = _thread.allocate_lock()
        if self._is_held:
            lock.acquire()
        return lock


substitutes(_thread.allocate_lock)(lambda: Lock())
