"""The state of one attempt at staging, and the hints with which the next attempt does better."""

from __future__ import annotations

import ast
import dataclasses
import functools
import sys
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import Context
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from plaingrad.frontend.values.objects import DEAD, Poison, Variant
from plaingrad.ir import Atom, Builder, Const, Location, Node, Var, current_builder, cursor
from plaingrad.ir.graph import clock, size_atom
from plaingrad.primitives.checks import Check
from plaingrad.primitives.control import If
from plaingrad.primitives.stacks import Pop, Push
from plaingrad.staging.errors import NeedsValue, Retry, Unsupported
from plaingrad.staging.places import Place, Shared, journal
from plaingrad.staging.staged import atom_of

if TYPE_CHECKING:
    from plaingrad.frontend.capture.captures import Captures
    from plaingrad.frontend.control.branches import Fork
    from plaingrad.frontend.control.recursion import Activation
    from plaingrad.frontend.fallback.escape_analysis import Reached
    from plaingrad.frontend.fallback.sites import Site
    from plaingrad.frontend.values.item_references import Reference

# A piece of syntax, after the calls that led to it.
Position = tuple[ast.AST | None, ...]


class Hint(NamedTuple):
    """A decision about one `subject`, which is a position or the path of a captured value.

    | Decision | Meaning |
    |---|---|
    | branch | stage this operation for both outcomes of a test that has been seen to fail |
    | exact | where paths meet here, track which array or container each name refers to |
    | outgrown | let arithmetic on this line give a large int, a float or a complex number |
    | refer | take references to the items of this list, not copies |
    | peel | stage the first iteration of this loop by itself |
    | recursive | make this function a `call`, and do not inline it |
    | resume | make this generator a function that can be left and entered again |
    | static | specialise on this number or size |
    | whole | take in this value from outside, however large it is |
    | unroll | unroll this loop |
    | escape | leave this container, array or variable to Python |
    """

    decision: str
    subject: Hashable


_COST = {"static": 1, "unroll": 1, "escape": 2}  # The other decisions cost nothing.


@dataclass
class Profile:
    """What earlier attempts and earlier runs have shown."""

    hints: set[Hint] = field(default_factory=set)
    optional: set[Hint] = field(default_factory=set)  # Those that are worth only a little work.
    classes: dict[Hashable, tuple[Any, ...]] = field(default_factory=dict)  # Those defined inside the function.
    withdrawn: set[Hint] = field(default_factory=set)
    flat_decisions: dict[Location, None] = field(default_factory=dict)  # Comparisons that alone carry an input.
    holds_variables: bool = False  # Whether any hint may leave a variable to Python.
    precedents: dict[Hashable, dict[Site, None]] = field(default_factory=dict)  # By script and operand types.
    reasons: dict[Hint, str] = field(default_factory=dict)
    sites: dict[Hashable, Site] = field(default_factory=dict)
    seen: dict[Hashable, Any] = field(default_factory=dict)  # The first value of each size and captured int.
    varying: set[Hashable] = field(default_factory=set)


class Reason(str):
    """Among the causes of a conflict: what to tell the user, if it is not that two names share memory."""


class Restage(BaseException):
    """There are new hints: start again, from some point before the time `since`."""

    def __init__(self, since: int) -> None:
        self.since = since


@functools.lru_cache(maxsize=256)
def retry_with(hints: frozenset[Hashable]) -> type[Retry]:
    return type("Retry", (Retry,), {"hints": hints})


@dataclass(frozen=True)
class Exit:
    """Where control is going. `depth` tells apart the constructs that are being staged at one time."""

    kind: str
    depth: int = 0


RUNNING, RAISING = Exit("running"), Exit("raising")


class Split(BaseException):
    """The operation being staged has met a variant, and must be staged once for each of its options."""

    def __init__(self, variant: Variant) -> None:
        self.variant = variant


class Decide(BaseException):
    """The operation being staged must be staged twice: where a condition holds, and where it does not."""

    def __init__(self, key: tuple[Hashable, ...], condition: Callable[[], Any]) -> None:
        self.key, self.condition = key, condition
        self.born = max(getattr(part, "born", -1) for part in key)


class Session:
    def __init__(self, knowledge: Profile, captures: Captures) -> None:
        self.knowledge = knowledge
        self.captures = captures
        self.exit = Place(RUNNING)
        self.exception = Place(DEAD)
        # For the tag of a variant, the values that it can have on this path. It is forgotten where paths meet.
        self.known = Place({})
        self.known.born = sys.maxsize
        self.tests: dict[Atom, tuple[Atom, frozenset[int], frozenset[int]]] = {}  # A tag's values if true, if false.
        self.implied: dict[tuple[Atom, bool], list[Atom]] = {}  # Conditions that have the value that this one has.
        self.greatest_tags: dict[Atom, float] = {}  # For the tag of a mixed number, a bound on it.
        self.kept = Shared(None)  # The twin of every array of which Python has kept a copy.
        self.lent = Shared(None)  # The twin of every copy of an array that Python holds.
        self.forks: list[Fork] = []
        self.calls: Position = ()
        self.node: ast.AST | None = None
        self.depth = 0
        self.activations: list[Activation] = []
        self.catching: tuple[type[BaseException], ...] = ()
        self.sketching = False  # Whether the graph will be thrown away: only what a loop writes is wanted.
        self.causes: dict[Var, list[Hint | Atom]] = {}  # What would make each of these variables static.
        self.error: BaseException | None = None  # The last exception that staging has shown to be raised.
        self.must_restart = False  # Whether an int is so likely to pass 64 bits that the call must allow for it.
        self.inlined = 0
        self.steps = 0  # The operations and statements staged so far, in passes that were thrown away too.
        self.effort = 0  # The same, with the places joined, and with all earlier attempts at this call.
        self.irreversible = -1  # The time of the last change that the journal cannot take back.
        self.indexed: ast.AST | None = None  # The expression of which an item is about to be taken.
        # By id, the objects of libraries that staging has made for all calls to share, and the hints against that.
        self.shared_objects: dict[int, tuple[Any, frozenset[Hint]]] = {}
        self.iteration_counts: dict[Hint, int] = {}  # For the hint that unrolls a loop, if that is static.
        self.splits = 0  # The operations that have been staged for each option of a variant.
        self.makers: dict[Shared, Hint] = {}  # For an array, the hint under which Python makes it.
        self.kept_twice: set[Hint] = set()  # Those for the arrays of which Python has kept several copies.
        self.changes_held: set[type] = set()  # `np.ndarray` or `object`, if a site may change one that Python holds.
        self.changes_items = False  # Whether one changes an object that is no input, and so may be an item of one.
        self.filters = Place(None)  # Inside `warnings.catch_warnings`, the calls that have added filters.
        self.modes: dict[str, str] = {}  # What the `np.errstate` blocks around this point have set.
        self.caller: Context | None = None  # The context variables of the call, NumPy's modes among them.
        self.callers_modes: dict[Hashable, tuple[tuple[str, str], ...]] = {}  # Those that have been put under a guard.
        self.is_transformed = False  # Whether this is inside a transform, for which Python cannot stand in.
        self.is_in_library = False  # Whether the present operation is a part of one of the library's functions.
        self.exposed: dict[Reached, Any] = {}  # The variables that Python may read, each with its namespace or cell.
        self.references: dict[Shared, list[Reference]] = {}  # Those that have been taken into each list.
        self._consulted: dict[Hint, int] = {}  # When each hint was first asked for.

    @property
    def position(self) -> Position:
        return *self.calls, self.node

    def hinted(self, decision: str, subject: Hashable) -> bool:
        hint = Hint(decision, subject)
        self._consulted.setdefault(hint, next(clock))
        return hint in self.knowledge.hints and hint not in self.knowledge.withdrawn

    def withdraw(self, hint: Hint) -> NoReturn:
        """Start again without a hint that has proved too costly."""
        self.knowledge.withdrawn.add(hint)
        raise Restage(self._consulted[hint])

    def untried(self, causes: Iterable[Hashable]) -> frozenset[Hint]:
        """The hints among these to try next, which are the cheapest."""
        new = frozenset(cause for cause in causes if isinstance(cause, Hint)) - self.knowledge.hints
        least = min((_COST.get(hint.decision, 0) for hint in new), default=0)
        return frozenset(hint for hint in new if _COST.get(hint.decision, 0) == least)

    def learn(self, causes: Iterable[Hashable], reason: str = "") -> None:
        """Start again if any of these is a new hint."""
        if new := self.untried(causes):
            self.knowledge.hints |= new
            self.knowledge.reasons |= dict.fromkeys(new, f"{reason} (at {cursor.location})")
            raise Restage(min(self._consulted.get(hint, -1) for hint in new))

    def unshare(self, value: Any) -> None:
        """If staging has made this object, start again and have each call make its own."""
        if id(value) in self.shared_objects:
            self.learn(self.shared_objects[id(value)][1], "it may be changed")

    def remedy(self, error: Unsupported) -> None:
        """Start again if specialising or unrolling may avoid the error."""
        if isinstance(error, NeedsValue):
            self.learn(self.hints_to_know(error.atom))

    def hints_to_know(self, atom: Atom, kinds: str = "biufc") -> list[Hint]:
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

    @contextmanager
    def using(self, **values: Any) -> Iterator[None]:
        """Set attributes for a while."""
        saved = {name: getattr(self, name) for name in values}
        vars(self).update(values)
        try:
            yield
        finally:
            vars(self).update(saved)


def _decides_size(size: Var, node: Node) -> list[Atom] | None:
    """What decides a size that the node's result binds, if the elements of its arrays play no part."""
    assert size.owner is not None
    position, axis = node.results.index(size.owner), size.owner.type.shape.index(size)
    if isinstance(node.primitive, Push | Pop):
        return [size_atom(node.inputs[0].type.shape[0])]
    if isinstance(node.primitive, If):
        return [*node.inputs, *(size_atom(region.results[position].type.shape[axis]) for region in node.regions)]
    return None


class _Current(threading.local):
    session: Session | None = None


current = _Current()


def session() -> Session:
    assert current.session is not None
    return current.session


@contextmanager
def open_session(knowledge: Profile, captures: Captures) -> Iterator[Session]:
    saved = current.session, journal.entries, cursor.builder, cursor.location
    current.session, journal.entries = Session(knowledge, captures), []
    try:
        yield current.session
    finally:
        current.session, journal.entries, cursor.builder, cursor.location = saved


def narrowed(value: Any, test: Callable[[Any], bool] = lambda _: True, known: dict[Atom, Any] | None = None) -> Any:
    """`value` with only the options that it can have on this path, where they are known to pass the test too."""
    if not isinstance(value, Variant):
        return value
    possible = (session().known.value if known is None else known).get(value.tag.atom, value.options)
    options = {tag: option for tag, option in value.options.items() if tag in possible and test(option)}
    first, *others = (options or value.options).values()
    if all(other is first for other in others) or not options:
        return first
    return value if len(options) == len(value.options) else dataclasses.replace(value, options=options)


def resolve(value: Any) -> Any:
    """The value, for an operation that must look into it."""
    value = narrowed(value)
    if isinstance(value, Variant):
        raise Split(value)
    if isinstance(value, Poison):
        session().learn(value.causes, value.reason)
        raise Unsupported(value.reason)
    return value


def outgrown(file: str, line: int, error: type) -> Hint:
    """The hint against an `Outgrown` of this class."""
    return Hint("outgrown", (file, line, error.__name__))


def holds(key: tuple[Hashable, ...], condition: Callable[[], Any]) -> bool:
    """A runtime condition that nearly always holds, for an operation whose type depends on it.

    It is speculated on: a check restarts the call if it fails, and the operation is then staged for both outcomes.
    `key` names the condition, and has among its parts the variables or the cells that it reads.
    """
    state = session()
    if key in state.known.value:
        return bool(state.known.value[key])
    if state.hinted(*(hint := Hint("branch", state.position))):
        raise Decide(key, condition)
    Check(retry_with(frozenset([hint])), "").emit(Const(True), atom_of(condition()))
    return True


def written_since(mark: int) -> dict[Place, Any]:
    """The present value of each place written since the journal had `mark` entries."""
    assert journal.entries is not None
    return {place: place.value for place, _ in journal.entries[mark:]}


def undo(mark: int) -> dict[Place, Any]:
    """Take back those writes, and return them."""
    assert journal.entries is not None
    writes = written_since(mark)
    while len(journal.entries) > mark:
        place, old = journal.entries.pop()
        place.value = old
    return writes


def redo(writes: dict[Place, Any]) -> None:
    for place, value in writes.items():
        place.store(value)


def journal_mark() -> int:
    return len(journal.entries or ())


class Attempt:
    """A point to which staging can go back."""

    def __init__(self) -> None:
        self.builder: Builder = current_builder()
        self.location: Location = cursor.location
        self.nodes, self.writes, self.forks = len(self.builder.nodes), journal_mark(), len(session().forks)
        self.node, self.start = session().node, next(clock)

    def abandon(self) -> None:
        undo(self.writes)
        self.builder.truncate(self.nodes)
        del session().forks[self.forks :]
        cursor.builder, cursor.location, session().node = self.builder, self.location, self.node
