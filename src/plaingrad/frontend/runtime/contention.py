"""Detects calls on two threads that write the same outer state around their sites.

Each would put that state back as it had found it, and so erase the other's writes. Python holds it instead.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Hashable, Sequence

from plaingrad.frontend.runtime.outer_state import Snapshot

PATIENCE = 1.0  # Seconds. A call that does not stop within them is inside a site, which may be waiting for this thread.


class Claim:
    """What one call writes. `contested` has the hints for the parts that another call has come to write."""

    def __init__(self) -> None:
        self.thread, self.contested = threading.get_ident(), frozenset[Hashable]()
        self.written: Sequence[Snapshot] = ()

    def make(self, written: Sequence[Snapshot]) -> None:
        """If it is contested, wait for the other call to stop at its next site."""
        self.written, rivals = written, []
        _claims.add(self)
        for other in (each for each in list(_claims) if each.thread != self.thread):
            theirs = other.written
            if pairs := [(a.watch.hint, b.watch.hint) for a in written for b in theirs if a.overlaps(b)]:
                mine, others = zip(*pairs)
                self.contested, other.contested = self.contested.union(mine), other.contested.union(others)
                rivals.append((other, theirs))
        deadline = time.monotonic() + PATIENCE
        while any(other.written is theirs for other, theirs in rivals) and time.monotonic() < deadline:
            time.sleep(0.001)

    def release(self) -> None:
        self.written = ()
        _claims.discard(self)


_claims: set[Claim] = set()
