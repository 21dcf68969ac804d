"""Backtracking with learnt decisions: the hints with which the next attempt at staging does better.

Staging first assumes the cheapest form of everything. Where that fails, it records a `Hint` in the function's `Profile`
and raises `Restage`, which goes back to before the point at which that hint was first asked for.
"""

from __future__ import annotations

import ast
import enum
import functools
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

from plaingrad.frontend.runtime.sites import Site
from plaingrad.frontend.values.objects import MutableObject
from plaingrad.ir import Atom, Location, Node, Var, cursor
from plaingrad.ir.graph import clock, size_atom
from plaingrad.primitives.control import If
from plaingrad.primitives.stacks import Pop, Push
from plaingrad.staging.errors import NeedsValue, Retry, Unsupported

# A piece of syntax, after the calls that led to it.
Position = tuple[ast.AST | None, ...]


class Decision(enum.Enum):
    BRANCH = "stage this operation for both outcomes of a test that has been seen to fail"
    CHECKPOINT = "let reverse mode run parts of these loops again, since their tape has passed its limit"
    COLD = "stage this path, which is very long or needs Python, since a call has taken it"
    CATCH = "let Python make this call, since a `try` has had to catch its exception"
    EXACT = "where paths meet here, track which array or container each name refers to"
    PROMOTE = "let arithmetic on this line give a large int, a float or a complex number"
    REFER = "take references to the items of this list, not copies"
    PATH = "stage both sides of this branch, although others around it are pruned"
    PRUNE = "inside this call of a package, stage only the sides of branches that calls have taken"
    VALUE = "specialise this statement of a package on the ints that it needs, as they are in this call"
    PEEL = "stage the first iteration of this loop by itself"
    RECURSIVE = "make this function a `call`, and do not inline it"
    SHARE = "make this long function a `call` even where it is first met"
    RESUME = "make this generator a function that can be left and entered again"
    STATIC = "specialise on this number or size"
    WHOLE = "take in this value from outside, however large it is"
    UNROLL = "unroll this loop"
    EXIT = "let Python run this statement, or make this call"
    ESCAPE = "leave this container, array or variable to Python"


class Hint(NamedTuple):
    """A decision about one `subject`, which is a position or the path of a captured value."""

    decision: Decision
    subject: Hashable


_COST = {Decision.STATIC: 1, Decision.UNROLL: 1, Decision.PRUNE: 2, Decision.ESCAPE: 3}  # The others cost nothing.


@dataclass
class Profile:
    """What earlier attempts and earlier runs have shown."""

    hints: set[Hint] = field(default_factory=set)
    optional: set[Hint] = field(default_factory=set)  # Those that are worth only a little work.
    classes: dict[Hashable, tuple[Any, ...]] = field(default_factory=dict)  # Those defined inside the function.
    withdrawn: set[Hint] = field(default_factory=set)
    flat_decisions: dict[Location, None] = field(default_factory=dict)  # Comparisons that alone carry an input.
    must_compile: bool = False  # Whether the user has refused every fallback.
    has_traps: bool = False  # Whether some path of a package has been left out, which a call may yet take.
    has_left_a_library: bool = False  # Whether the source of a library's function has failed to compile.
    surveys: bool = False  # Whether to go on through such source, so as to find all that stops it.
    longest: float = 0.0  # The most seconds that staging has spent on work that it kept.
    staged_sites: list[Site] = field(default_factory=list)  # Those of the latest program.
    precedents: dict[Hashable, dict[Site, None]] = field(default_factory=dict)  # By script and operand types.
    reasons: dict[Hint, str] = field(default_factory=dict)
    sites: dict[Hashable, Site] = field(default_factory=dict)
    seen: dict[Hashable, Any] = field(default_factory=dict)  # The first value of each size and captured int.
    varying: set[Hashable] = field(default_factory=set)
    tentative: dict[Position, set[Hint]] = field(default_factory=dict)  # Those learnt in a library's source.

    def has(self, decision: Decision, subject: Hashable) -> bool:
        return Hint(decision, subject) in self.hints


class Reason(str):
    """Among the causes of a conflict: what to tell the user, if it is not that two names share memory."""


class Restage(BaseException):
    """There are new hints: start again, from some point before the time `since`."""

    def __init__(self, since: int) -> None:
        self.since = since


@functools.lru_cache(maxsize=256)
def retry_with(hints: frozenset[Hashable]) -> type[Retry]:
    return type("Retry", (Retry,), {"hints": hints})


class Hints:
    """One attempt's view of the profile: the hints that it has asked for, and those that would help with each value."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.causes: dict[Var, list[Hint | Atom]] = {}  # What would make each of these variables static.
        self.iteration_counts: dict[Hint, int] = {}  # For the hint that unrolls a loop, if that is static.
        self.over_budget: dict[Atom, Hint] = {}  # The hint that captures an object which only a limit has kept out.
        # By id, the objects of libraries that staging has made for all calls to share, and the hints against that.
        self.shared_objects: dict[int, tuple[Any, frozenset[Hint]]] = {}
        self.irreversible = -1  # The time of the last change that the journal cannot take back.
        self._consulted: dict[Hint, int] = {}  # When each hint was first asked for.

    def has(self, decision: Decision, subject: Hashable) -> bool:
        hint = Hint(decision, subject)
        self._consulted.setdefault(hint, next(clock))
        return hint in self.profile.hints and hint not in self.profile.withdrawn

    def withdraw(self, hint: Hint) -> NoReturn:
        """Start again without a hint that has proved too costly."""
        self.profile.withdrawn.add(hint)
        raise Restage(self._consulted[hint])

    def untried(self, causes: Iterable[Hashable]) -> frozenset[Hint]:
        """The hints among these to try next, which are the cheapest."""
        new = frozenset(cause for cause in causes if isinstance(cause, Hint)) - self.profile.hints
        least = min((_COST.get(hint.decision, 0) for hint in new), default=0)
        return frozenset(hint for hint in new if _COST.get(hint.decision, 0) == least)

    def learn(self, causes: Iterable[Hashable], reason: str = "") -> None:
        """Start again if any of these is a new hint."""
        if new := self.untried(causes):
            self.profile.hints |= new
            self.profile.reasons |= dict.fromkeys(new, f"{reason} (at {cursor.location})")
            raise Restage(min(self._consulted.get(hint, -1) for hint in new))

    def escape(self, subjects: Iterable[Hashable], reason: str = "") -> None:
        """Start again if Python does not yet hold all of these."""
        self.learn([Hint(Decision.ESCAPE, subject) for subject in subjects], reason)

    def track_exactly(self, causes: Iterable[Hashable]) -> None:
        """Start again if any of these causes of aliasing is a join that could tell its arrays apart."""
        self.learn(cause for cause in causes if isinstance(cause, Hint) and cause.decision is Decision.EXACT)

    def unshare(self, value: Any) -> None:
        """If staging has made this object, start again and have each call make its own."""
        if id(value) in self.shared_objects:
            self.learn(self.shared_objects[id(value)][1], "it may be changed")

    def remedy(self, error: Unsupported) -> None:
        """Start again if specialising or unrolling may avoid the error."""
        if isinstance(error, NeedsValue):
            self.learn(self.to_know(error.atom))

    def to_know(self, atom: Atom, kinds: str = "biufc") -> list[Hint]:
        """The hints under which the value is a constant, or none if it depends on data or on other kinds of number."""
        hints: list[Hint] = []
        pending: list[Hint | Atom] = [atom]
        visited = set()
        while pending:
            item = pending.pop()
            if isinstance(item, Hint):
                hints.append(item)
            elif isinstance(item, Var) and item not in visited:
                visited.add(item)
                node = (item.owner or item).node
                if item.type.dtype.kind not in kinds:
                    return []
                if item in self.causes:
                    pending += self.causes[item]
                elif node is None or (node.primitive.own_rule("compute") is None and not node.regions):
                    return []
                elif item.owner is not None and (sizes := _decides_size(item, node)) is not None:
                    pending += sizes
                elif node.regions:
                    pending += [*node.inputs, *(atom for region in node.regions for atom in region.results)]
                elif node.primitive.name == "py_execute":
                    return []
                else:
                    pending += node.inputs
        return hints


def _decides_size(size: Var, node: Node) -> list[Atom] | None:
    """What decides a size that the node's result binds, if the elements of its arrays play no part."""
    assert size.owner is not None
    position, axis = node.results.index(size.owner), size.owner.type.shape.index(size)
    if isinstance(node.primitive, Push | Pop):
        return [size_atom(node.inputs[0].type.shape[0])]
    if isinstance(node.primitive, If):
        return [*node.inputs, *(size_atom(region.results[position].type.shape[axis]) for region in node.regions)]
    return None


def promotion_hint(file: str, line: int, error: type) -> Hint:
    """The hint against an `Outgrown` of this class."""
    return Hint(Decision.PROMOTE, (file, line, error.__name__))


def escapes(*boxes: MutableObject) -> frozenset[Hint]:
    """The hints under which Python holds these containers."""
    return frozenset(Hint(Decision.ESCAPE, origin) for box in boxes for origin in box.origins)
