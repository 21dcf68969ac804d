"""The graph builder: appends nodes to a region, with value numbering. Each thread has one current builder."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from plaingrad.ir.graph import Atom, Effect, FrameState, Node, Region, Var, clock
from plaingrad.ir.location import NOWHERE, Location
from plaingrad.ir.types import ArrayType


class _Cursor(threading.local):
    builder: Builder | None = None
    location: Location = NOWHERE


cursor = _Cursor()
_ORDERED = Effect.ORDERED


class Builder:
    """Inside `with builder:`, which may be entered again later, new nodes go to this region.

    A node equal to one in this region or in a `parent` is not added again. That is what makes two
    computations of one size the same variable, and so provably equal.
    """

    def __init__(self, parent: Builder | None = None) -> None:
        self.parent = parent
        self.created_at = next(clock)
        self.params: list[Var] = []
        self.nodes: list[Node] = []
        self.frame_state: Callable[[], FrameState | None] | None = None  # For each new node that needs one.
        self._seen: dict[int, list[Node]] = {}  # By `key_of`, which is then hashed once for all the parents.
        self._suspended: list[Builder | None] = []

    @staticmethod
    def nested() -> Builder:
        """A builder for a region inside the current one."""
        return Builder(cursor.builder)

    def continuation(self) -> Builder:
        """A builder for a region inside this one, whose nodes get their frame states in the same way."""
        builder = Builder(self)
        builder.frame_state = self.frame_state
        return builder

    def __enter__(self) -> Builder:
        self._suspended.append(cursor.builder)
        cursor.builder = self
        return self

    def __exit__(self, *exception: object) -> None:
        cursor.builder = self._suspended.pop()

    def param(self, type: ArrayType) -> Var:
        """Add a parameter, which binds each size that is `None`."""
        self.params.append(Var(type))
        return self.params[-1]

    def find(self, primitive: Any, inputs: tuple[Atom, ...], key: int) -> Node | None:
        """An earlier node in scope that computes the same. `key` is their `key_of`."""
        builder: Builder | None = self
        while builder is not None:
            if key in builder._seen:
                for node in reversed(builder._seen[key]):
                    if node.inputs == inputs and (node.primitive is primitive or node.primitive == primitive):
                        return node
            builder = builder.parent
        return None

    def add(
        self,
        primitive: Any,
        inputs: tuple[Atom, ...],
        types: Iterable[ArrayType],
        regions: tuple[Region, ...] = (),
        key: int | None = None,
    ) -> Node:
        node = Node(primitive, inputs, tuple(map(Var, types)), regions, cursor.location)
        for result in node.results:
            result.node = node
        if self.frame_state is not None:
            self.describe(node)
        self._append(node, key)
        return node

    def describe(self, node: Node) -> None:
        """Give a node that is about to be appended the present frame state, if it needs one."""
        if self.frame_state is not None and node.state is None and node.needs_state:
            node.state = self.frame_state()

    def absorb(self, nodes: Iterable[Node]) -> None:
        """Append nodes that exist already, such as those built for a region that turned out not to be needed."""
        for node in nodes:
            self._append(node, None)

    def _append(self, node: Node, key: int | None) -> None:
        self.nodes.append(node)
        if not node.regions and node.primitive.callee is None and node.primitive.effect is not _ORDERED:
            self._seen.setdefault(key or key_of(node.primitive, node.inputs), []).append(node)

    def truncate(self, length: int) -> None:
        """Forget all but the first `length` nodes."""
        while len(self.nodes) > length:
            node = self.nodes.pop()
            if node in (alike := self._seen.get(key_of(node.primitive, node.inputs), [])):
                alike.remove(node)

    def finish(self, results: Iterable[Atom]) -> Region:
        results = tuple(results)  # A generator may still add nodes.
        return Region(tuple(self.params), tuple(self.nodes), results)


def key_of(primitive: Any, inputs: tuple[Atom, ...]) -> int:
    return hash((type(primitive), primitive, inputs))


def current_builder() -> Builder:
    if cursor.builder is None:
        raise RuntimeError("a staged value was used outside the function that was being compiled")
    return cursor.builder


@contextmanager
def at(location: Location) -> Iterator[None]:
    """Nodes built inside come from `location`."""
    outer, cursor.location = cursor.location, location
    try:
        yield
    finally:
        cursor.location = outer
