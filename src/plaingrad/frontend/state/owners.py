"""The state that several layers share during one attempt at staging, in one small class for each concern."""

from __future__ import annotations

import ast
import enum
import sys
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import Context
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from plaingrad.frontend.runtime.handlers import Unhandled
from plaingrad.frontend.runtime.sites import Site
from plaingrad.frontend.state.hints import Hint, Position
from plaingrad.frontend.values.objects import DEAD, Value
from plaingrad.ir import Atom, Builder, FrameState, Location
from plaingrad.staging.places import Place, Shared


class ExitKind(enum.Enum):
    RUNNING = enum.auto()
    RAISING = enum.auto()
    BREAK = enum.auto()
    CONTINUE = enum.auto()
    RETURN = enum.auto()
    FINISHED = enum.auto()  # The test of a `while` loop has failed.


@dataclass(frozen=True)
class Exit:
    """Where control is going. `depth` tells apart the constructs that are being staged at one time."""

    kind: ExitKind
    depth: int = 0


RUNNING, RAISING, FINISHED = Exit(ExitKind.RUNNING), Exit(ExitKind.RAISING), Exit(ExitKind.FINISHED)


class OpenBranch(Protocol):
    """An `if`, begun at the time `start`, inside one side of which staging goes on."""

    start: int

    def close(self, alive: bool) -> bool: ...


class ControlFlow:
    """Where the present path is going, and the facts that hold on it."""

    def __init__(self) -> None:
        self.exit, self.exception = Place(RUNNING), Place(DEAD)
        self.error: BaseException | None = None  # The last exception that staging has shown to be raised.
        self.joined_views: dict[int, Value] = {}  # By id. Each may be the same object as a view that came in.
        self.polling: set[Builder] = set()  # The bodies of the loops that wait for another thread.
        self.unhandled: list[Unhandled] = []
        self.recoveries = 0  # The handlers staged so far that may end without raising.
        self.forks: list[OpenBranch] = []
        # For the tag of a variant, the values that it can have on this path. It is forgotten where paths meet.
        self.known = Place({})
        self.known.created_at = sys.maxsize
        self.tests: dict[Atom, tuple[Atom, frozenset[int], frozenset[int]]] = {}  # A tag's values if true, if false.
        self.implied: dict[tuple[Atom, bool], list[Atom]] = {}  # Conditions that have the value that this one has.
        self.greatest_tags: dict[Atom, float] = {}  # For the tag of a mixed number, a bound on it.


class DynamicallyScoped:
    @contextmanager
    def using(self, **values: object) -> Iterator[None]:
        """Set attributes for a while."""
        saved = {name: getattr(self, name) for name in values}
        vars(self).update(values)
        try:
            yield
        finally:
            vars(self).update(saved)


class Activation(NamedTuple):
    """A call that is being staged. If it is not inlined, `reenter` stages a recursive call of it."""

    key: tuple[Hashable, ...]
    builder: Builder
    reenter: Callable[[list[Value]], Value] | None
    outline: tuple[Value, ...]  # What is static in its arguments.


@dataclass
class CallStack(DynamicallyScoped):
    """The calls and the constructs around the operation that is being staged."""

    calls: Position = ()
    node: ast.AST | None = None
    depth: int = 0
    activations: tuple[Activation, ...] = ()
    catching: tuple[type[BaseException], ...] = ()
    indexed: ast.AST | None = None  # The expression of which an item is about to be taken.
    is_dry_run: bool = False  # Whether the graph will be thrown away: only what a loop writes is wanted.
    is_transformed: bool = False  # Whether this is inside a transform, for which Python cannot stand in.
    is_in_users_code: bool = False  # Whether it is written in the user's source, and not in the prelude either.
    foreign_call: Position | None = None  # The outermost call from the user's code into an installed package.
    foreign_builder: Builder | None = None  # Where that call began. Any other builder is that of a runtime path.
    cold: tuple[Hint, ...] = ()  # Against the speculation that the statements around this never need Python.
    is_whole: bool = False  # Whether this is inside a call of a package that is being tried with no fallback in it.
    state_at_entry: FrameState | None = None  # That from before the call of a library whose source this is in.
    is_atomic: bool = False  # Whether Ctrl-C goes back to that state.
    pruning: frozenset[Hint] = frozenset()  # The hint under which that call would have no paths to join.
    prunes: bool = False  # Whether a branch is presumed to go the way that it does in this call.
    specialising: Hint | None = None  # Against the values on which the present statement is specialised.
    library_call: Position | None = None  # The call of the library's source that this is in. It compiles whole or not.
    write_throughs: tuple[Callable[[], None], ...] = ()  # Each stores a transform's arguments in their originals.
    loop: ast.AST | None = None  # The innermost one that is not unrolled.
    loop_body: Builder | None = None
    on_python: Callable[[Site], None] | None = None  # It may end a path that needs Python, by a side exit or a trap.
    is_in_library: bool = False  # Whether the present operation is a part of one of the library's functions.

    @property
    def position(self) -> Position:
        return *self.calls, self.node


@dataclass
class StagingCost:
    """How much staging has done, which is limited."""

    steps: int = 0  # The operations and statements staged so far, in passes that were thrown away too.
    began: float = field(default_factory=time.thread_time)
    wasted: float = 0.0  # The seconds spent on attempts that were abandoned, since the call began.
    splits: int = 0  # The operations that have been staged for each option of a variant.
    users_loops: set[Location] = field(default_factory=set)  # The loops that Python would interpret.
    inlined: int = 0  # The calls of a function that have been inlined in itself.
    self_calls: dict[Hashable, int] = field(default_factory=dict)  # Those within each function's latest outermost call.


class PythonHeap:
    """What code that runs in Python may hold or change, for alias analysis."""

    def __init__(self) -> None:
        self.kept = Shared(None)  # It may alias every array of which Python has kept a copy.
        self.lent = Shared(None)  # It may alias every copy of an array that Python holds.
        self.makers: dict[Shared, Hint] = {}  # For an array, the hint under which Python makes it.
        self.first_kept: set[Shared] = set()  # The cells whose backing is the only array that Python has kept of them.
        self.kept_twice: set[Hint] = set()  # Those for the arrays of which Python has kept several copies.
        self.hoisted: set[Hint] = set()  # Against the guards' reading of settings that a loop might go on to change.
        self.locks: dict[Atom | None, int] = {}  # The length of the journal when each was last acquired.
        self.has_changed = False  # Whether Python has run anything whose effects are unknown.


class ErrorModes(DynamicallyScoped):
    """How floating-point errors and warnings are handled at this point."""

    def __init__(self) -> None:
        self.filters = Place(None)  # Inside `warnings.catch_warnings`, the calls that have added filters.
        self.modes: dict[str, str] = {}  # What the `np.errstate` blocks around this point have set.
        self.builder: Builder | None = None  # Where the innermost of those blocks began.
        self.caller: Context | None = None  # The context variables of the call, NumPy's modes among them.
        self.callers_modes: dict[Hashable, tuple[tuple[str, str], ...]] = {}  # Those that have been put under a guard.
