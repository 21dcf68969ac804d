"""The limit on the tapes of reverse mode, and the hints that a call leaves when it passes that limit."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Hashable, Iterable

from plaingrad.backends.guard_program import Op
from plaingrad.frontend.capture.guards import Guards
from plaingrad.frontend.state.hints import Decision, Hint, Hints, retry_with
from plaingrad.ir import Node
from plaingrad.primitives.stacks import is_tape_limit
from plaingrad.staging.errors import Retry

SETTING = "PLAINGRAD_TAPE_MB"


class HintedTapes:
    """The `TapePolicy` of a call that is being staged."""

    def __init__(self, hints: Hints) -> None:
        self._hints = hints

    @functools.cached_property
    def limit(self) -> int:
        return tape_limit()

    def has_overflowed(self, subject: Hashable) -> bool:
        return self._hints.has(Decision.CHECKPOINT, subject)

    def failure(self, subject: Hashable) -> type[Retry]:
        return retry_with(frozenset([Hint(Decision.CHECKPOINT, subject)]))


def tape_limit() -> int:
    """In bytes: `PLAINGRAD_TAPE_MB`, or else a quarter of the memory that the process may use."""
    if not (setting := os.environ.get(SETTING)):
        from plaingrad.backends.cpu.llvm import host

        return host.memory_bytes() // 4
    try:
        megabytes = float(setting)
    except ValueError:
        megabytes = math.nan
    if not megabytes >= 0:
        raise ValueError(f"{SETTING} must be a number of MiB that is not negative, not {setting!r}")
    return int(min(megabytes * 2**20, 2**62))


def keeps_limits(nodes: Iterable[Node], guards: Guards, known: set[Hint]) -> bool:
    """Whether tapes have limits that staging again can act on. If so, the code holds for one value of the setting.

    A hint that is `known` already has not helped, as in a pullback that another call has staged.
    """
    failures = {node.primitive.error for node in nodes if is_tape_limit(node)}
    if not failures or not all(known.isdisjoint(failure.hints) for failure in failures):
        return False
    read, key = getattr(os.environ, "_data", {}).get, os.fsencode(SETTING)  # Its own `get` takes a microsecond.
    guards.require(guards.call(read, key, label=SETTING), Op.EQUALS, read(key))
    return True
