"""The minimum cut of a network, by Dinic's algorithm."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable
from itertools import pairwise

SOURCE, SINK = "source", "sink"


class Network:
    def __init__(self) -> None:
        self._spare: dict[Hashable, dict[Hashable, float]] = defaultdict(dict)

    def link(self, tail: Hashable, head: Hashable, capacity: float = math.inf) -> None:
        self._spare[tail][head] = capacity
        self._spare[head].setdefault(tail, 0)

    def sink_side(self) -> set[Hashable]:
        """The fewest vertices, `SINK` among them, that a cheapest set of links cuts off from `SOURCE`."""
        while SOURCE in (distances := self._distances_to_sink()):
            self._saturate_shortest_paths(distances)
        return set(distances)

    def _distances_to_sink(self) -> dict[Hashable, int]:
        distances: dict[Hashable, int] = {SINK: 0}
        queue: list[Hashable] = [SINK]
        for head in queue:
            for tail in self._spare[head]:
                if tail not in distances and self._spare[tail][head] > 0:
                    distances[tail] = distances[head] + 1
                    queue.append(tail)
        return distances

    def _saturate_shortest_paths(self, distances: dict[Hashable, int]) -> None:
        onward = {
            tail: [head for head, spare in self._spare[tail].items() if spare > 0 and distances.get(head) == far - 1]
            for tail, far in distances.items()
        }
        path: list[Hashable] = [SOURCE]
        while path:
            tail = path[-1]
            if tail == SINK:
                self._push_along(path)
                del path[1:]
            elif not onward[tail]:
                path.pop()
            elif self._spare[tail][head := onward[tail][-1]] > 0 and (head == SINK or onward[head]):
                path.append(head)
            else:
                onward[tail].pop()

    def _push_along(self, path: list[Hashable]) -> None:
        links = list(pairwise(path))
        amount = min(self._spare[tail][head] for tail, head in links)
        for tail, head in links:
            self._spare[tail][head] -= amount
            self._spare[head][tail] += amount
