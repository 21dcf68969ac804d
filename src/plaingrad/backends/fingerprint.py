"""The cache key of a graph: a canonical text of all that a backend's work depends on, the same in any process."""

from __future__ import annotations

import dataclasses
import hashlib
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from plaingrad.ir import OBJECT, ArrayType, Atom, Const, Effect, Function, Node, Region, Var
from plaingrad.staging.primitive import Builtin

_PLAIN = (type(None), bool, int, float, complex, str, bytes)


class _Uncacheable(Exception):
    """The graph holds code of the user's that a backend may run, or a value that has no spelling."""


class Fingerprint:
    """Graphs with the same `text` compile alike, but for the objects in `borrowed`.

    Those are locations, primitives, and whatever Python an effect or a rule holds. Compiled code may refer to them,
    and one graph's can stand in for another's, position by position.
    """

    def __init__(self, graph: Region) -> None:
        self.borrowed: list[object] = []
        self._positions: dict[Hashable, int] = {}
        self._met: dict[int, tuple[object, int]] = {}  # By id. Holding the object keeps its id from being used again.
        self._numbers: dict[Var | Function, int] = {function: n for n, function in enumerate(graph.functions)}
        self._words: list[str] = []
        self._region(graph)
        for function in graph.functions:
            self._words.append(self._attribute(function.result_types, may_borrow=False))
            self._region(function.body)
        self.text = "\n".join(self._words)

    @staticmethod
    def of(graph: Region) -> Fingerprint | None:
        try:
            return Fingerprint(graph)
        except _Uncacheable:
            return None

    def position_of(self, value: object) -> int | None:
        """Where `borrowed` has this object, or one that is as good."""
        return self._met[id(value)][1] if id(value) in self._met else None

    def _borrow(self, value: object, key: Hashable) -> int:
        position = self._positions.setdefault(key, len(self.borrowed))
        if position == len(self.borrowed):
            self.borrowed.append(value)
        self._met[id(value)] = value, position
        return position

    def _region(self, region: Region) -> None:
        self._words.append(f"region {self._definitions(region.params)}")
        for node in region.nodes:
            self._node(node)
        self._words.append(f"yield {self._atoms(region.results)}")

    def _node(self, node: Node) -> None:
        place = self.position_of(node.location)
        place = self._borrow(node.location, node.location) if place is None else place
        operation = f"{self._primitive(node.primitive)}({self._atoms(node.inputs)})"
        self._words.append(f"{self._definitions(node.results)} = {operation} at {place} with {len(node.regions)}")
        if (state := node.state) is not None:
            self._words.append(f"state {self._attribute(state.writer, may_borrow=True)} {self._atoms(state.operands)}")
        for region in (*node.regions, *(state.recipes if state else ())):
            self._region(region)

    def _primitive(self, primitive: Any) -> int:
        if (position := self.position_of(primitive)) is not None:
            return position
        cls = type(primitive)
        if not isinstance(primitive, Builtin) or primitive.overrides or not cls.__module__.startswith("plaingrad."):
            raise _Uncacheable
        # The Python that an effect holds runs only with the compiled code, and that of a region only in transforms.
        may_borrow = primitive.effect is not Effect.PURE or bool(primitive.regions)
        attributes = [
            self._attribute(getattr(primitive, f.name), may_borrow or "is_borrowed" in f.metadata)
            for f in dataclasses.fields(primitive)
        ]
        spelling = f"{cls.__module__}.{cls.__qualname__} {primitive.name} {' '.join(attributes)}"
        if spelling not in self._positions:
            self._words.append(spelling)
        return self._borrow(primitive, spelling)

    def _attribute(self, value: Any, may_borrow: bool) -> str:
        if type(value) in _PLAIN or isinstance(value, np.dtype):
            return repr(value)
        if type(value) is tuple:
            return f"({', '.join(self._attribute(item, may_borrow) for item in value)})"
        if type(value) is ArrayType:
            return f"{value.dtype}{[size if type(size) is int else None for size in value.shape]}"
        if type(value) is Function:
            return f"@{self._numbers[value]}"
        if not (may_borrow and callable(value)):
            raise _Uncacheable
        try:
            position = self._borrow(value, value)
        except TypeError:  # It has no hash.
            raise _Uncacheable from None
        return f"<{position} {[base.__qualname__ for base in getattr(value, '__mro__', ())]}>"

    def _definitions(self, variables: Iterable[Var]) -> str:
        return " ".join(f"{self._atom(var)}:{var.type.dtype.char}[{self._sizes(var)}]" for var in variables)

    def _sizes(self, var: Var) -> str:
        return ",".join(
            self._atom(size) + "!" * (size.owner is var) if type(size) is Var else str(size) for size in var.type.shape
        )

    def _atoms(self, atoms: Iterable[Atom]) -> str:
        return " ".join(map(self._atom, atoms))

    def _atom(self, atom: Atom) -> str:
        if not isinstance(atom, Const):
            return f"%{self._numbers.setdefault(atom, len(self._numbers))}"
        value = atom.value
        if value.dtype == OBJECT:
            if any(item is not None for item in value.flat):
                raise _Uncacheable
            return f"None{value.shape}"
        contents = hashlib.sha256(value.tobytes()).hexdigest() if value.shape else value.tobytes().hex()
        return f"{value.dtype.char}{value.shape}{contents}"
