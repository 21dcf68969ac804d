"""The limit on the tapes of reverse mode, and the hints that a call leaves when it passes that limit."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Hashable, Iterable

from plaingrad.frontend.state.hints import Decision, Hint, Hints, retry_with
from plaingrad.ir import Node
from plaingrad.passes.tape_limits import is_tape_limit
from plaingrad.staging.errors import Retry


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
    if not (setting := os.environ.get("PLAINGRAD_TAPE_MB")):
        from plaingrad.backends.cpu.llvm import host

        return host.memory_bytes() // 4
    try:
        megabytes = float(setting)
    except ValueError:
        megabytes = math.nan
    if not megabytes >= 0:
        raise ValueError(f"PLAINGRAD_TAPE_MB must be a number of MiB that is not negative, not {setting!r}")
    return int(min(megabytes * 2**20, 2**62))


def can_relieve(nodes: Iterable[Node], known: set[Hint]) -> bool:
    """Whether staging again may help each tape that fills. It cannot change a pullback that another call has staged."""
    return all(known.isdisjoint(node.primitive.error.hints) for node in nodes if is_tape_limit(node))
