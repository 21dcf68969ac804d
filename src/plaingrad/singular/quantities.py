"""Traces what a locus tests back through elementwise steps, to find the loci that one quantity may meet at once."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field

from plaingrad.ir import Atom, Node, Var
from plaingrad.passes.rewriting import number
from plaingrad.primitives.elementwise import Add, Divide, Elementwise, Multiply, Subtract
from plaingrad.primitives.indexing import Gather, Read
from plaingrad.primitives.reductions import Reduction
from plaingrad.primitives.shapes import Broadcast, Permute, Reshape
from plaingrad.transforms.activity import Activity

_DEPTH = 8
_KEEP_ZERO = {"negative", "absolute", "sqrt", "cast", "sum", "reshape", "broadcast", "permute", "read", "gather"}
_MULTIPLES = {"cast", "reshape", "broadcast", "permute", "where", "multiply", "divide"}


@dataclass
class Quantity:
    """The difference of two operands, as a function of its `origins`: varied values, or pairs of them.

    `arrays` are those of which an origin is a part, and `steps` the nodes on the way. If the difference is zero only
    where its origin is, or only where it is not, `at_zero` tells which.
    """

    operand: Atom
    level: complex | None
    origins: set[Hashable] = field(default_factory=set)
    arrays: set[Hashable] = field(default_factory=set)
    steps: set[Node] = field(default_factory=set)
    at_zero: bool | None = None

    @staticmethod
    def of(x: Atom, y: Atom, activity: Activity, *, is_bound: bool) -> Quantity:
        """A level that `is_bound` of a magnitude can be crossed only away from zero."""
        x, y = (x, y) if x in activity.varied else (y, x)
        found = Quantity(x, number(y))
        if y in activity.varied:
            found.origins.add(found._pair(x, y, activity, _DEPTH))
            found.at_zero = True
        else:
            found.at_zero = found.level == 0 if found.level is not None else False if is_bound else None
            found._trace(x, activity, _DEPTH, found.origins)
        return found

    @property
    def sources(self) -> set[Hashable]:
        return self.origins | self.arrays

    @property
    def is_multiple(self) -> bool:
        """Whether it is zero wherever its origin is, if that is chosen at all."""
        return self.level == 0 and all(node.primitive.name in _MULTIPLES for node in self.steps)

    def may_vanish_with(self, other: Quantity) -> bool:
        if self.operand is other.operand and None not in (self.level, other.level):
            return self.level == other.level
        if {self.at_zero, other.at_zero} == {True, False}:
            return False
        return bool(self.origins & other.sources or other.origins & self.sources)

    def _trace(self, atom: Atom, activity: Activity, depth: int, found: set[Hashable]) -> Hashable:
        """Add the origins of the atom to `found`, and return the chief one."""
        node = atom.node if isinstance(atom, Var) and depth else None
        origin: Hashable = atom
        if sources := [x for x in activity.across_calls.get(atom, ()) if depth and x in activity.varied]:
            depth = depth // 2 if sources[1:] else depth - 1
            chief, *_ = [self._trace(source, activity, depth, found) for source in dict.fromkeys(sources)]
            return chief
        if node is not None and isinstance(node.primitive, Elementwise | Reduction | Reshape | Broadcast | Permute):
            self.steps.add(node)
            match list(dict.fromkeys(x for x in node.inputs if x in activity.varied)):
                case [x]:
                    if node.primitive.name not in _KEEP_ZERO and not _is_proportional(node, x):
                        self.at_zero = None
                    return self._trace(x, activity, depth - 1, found)
                case [x, y] if isinstance(node.primitive, Add | Subtract):
                    origin = self._pair(x, y, activity, depth - 1)
                case [*factors] if isinstance(node.primitive, Multiply | Divide):
                    for factor in factors:
                        self._trace(factor, activity, depth // 2, found)
        elif node is not None and isinstance(node.primitive, Read | Gather):
            self._trace(node.inputs[0], activity, depth - 1, self.arrays)
        found.add(origin)
        return origin

    def _pair(self, x: Atom, y: Atom, activity: Activity, depth: int) -> Hashable:
        """A sum or a difference is an origin, unless its terms have the same one."""
        at_zero = self.at_zero
        origins = frozenset(self._trace(term, activity, depth // 2, set()) for term in (x, y))
        self.at_zero = at_zero if len(origins) > 1 else None
        return origins if len(origins) > 1 else next(iter(origins))


def _is_proportional(node: Node, x: Atom) -> bool:
    return isinstance(node.primitive, Multiply) or (isinstance(node.primitive, Divide) and node.inputs[0] is x)
