"""Path exploration, as in concolic testing: traced code runs once for each outcome of the conditions that it tests.

before:  f(x), where f is  a = g(x);  return h(a) if a > 0 else k(a)
after:   a = g(x);  if a > 0: f(x), told True  else: f(x), told False

A run stops at the first condition whose outcome it has not been told. Its writes are undone, and its nodes stay, where
value numbering lets the next runs find them. So all that comes before a condition must be free of other effects.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from types import CodeType

from plaingrad.frontend.control import branches, exceptions
from plaingrad.frontend.operations import operators
from plaingrad.frontend.state.hints import Decision
from plaingrad.frontend.state.owners import DynamicallyScoped
from plaingrad.frontend.state.session import Attempt, hint_here, hinted_here, session, undo
from plaingrad.frontend.values.objects import Value
from plaingrad.ir import Atom, Region, current_builder
from plaingrad.primitives.draws import StreamEffect
from plaingrad.primitives.python import PyExecute
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Staged

MOST_PATHS = 64
MOST_CONDITIONS = 24  # On one path. A loop that goes on for longer is left to Python, once that has happened.


class _Undecided(BaseException):
    def __init__(self, path: Path, condition: Staged) -> None:
        self.path, self.condition = path, condition


@dataclass
class Path:
    """One run. `outcomes` are those of the different conditions that it tests, in order."""

    outcomes: tuple[bool, ...]
    start: Attempt = field(default_factory=Attempt)
    decided: dict[Atom, bool] = field(default_factory=dict)

    def decide(self, condition: Staged) -> bool:
        if current_builder() is not self.start.builder:  # The library has called traced code in a region of its own.
            return bool(condition.static())
        if (atom := condition.atom) not in self.decided:
            if len(self.decided) == len(self.outcomes):
                raise _Undecided(self, condition)
            self.decided[atom] = self.outcomes[len(self.decided)]
        return self.decided[atom]


@dataclass
class _Branching(DynamicallyScoped):
    """The code objects inside whose branches staging is."""

    codes: tuple[CodeType, ...] = ()


def explore(code: CodeType, run: Callable[[Path], Value], no_source: str) -> Value:
    """The result of `run`, which runs the code, on whichever path the data takes."""
    state, paths = session(), 0
    known, around = state.flow.known.value, state.part(_Branching)

    def follow(outcomes: tuple[bool, ...]) -> Value:
        nonlocal paths
        path, paths = Path(outcomes), paths + 1
        if paths > 2 * MOST_PATHS:
            raise Unsupported(f"{no_source}, and has more than {MOST_PATHS} paths")
        state.flow.known.store(known)  # A run that knew more than the last could skip a condition.
        try:
            return run(path)
        except _Undecided as undecided:
            if undecided.path is not path:
                raise
            condition = operators.truth(undecided.condition)
        _take_back(path.start, no_source)
        if len(outcomes) == MOST_CONDITIONS:
            give_up_here(f"{no_source}, and tests more than {MOST_CONDITIONS} runtime conditions in a row")
        with around.using(codes=(*around.codes, code)):
            return branches.choose(condition, lambda: follow((*outcomes, True)), lambda: follow((*outcomes, False)))

    if code in around.codes:
        raise Unsupported(f"{no_source}, and calls itself under a runtime condition")
    if hinted_here(Decision.EXIT):
        raise Unsupported(state.profile.reasons.get(hint_here(Decision.EXIT), no_source))
    return follow(())


def give_up_here(reason: str) -> None:
    """If the data ever takes this path, Python makes the call."""
    exceptions.throw_retry([hint_here(Decision.EXIT)], reason)


def _take_back(start: Attempt, no_source: str) -> None:
    state, nodes = session(), Region((), tuple(start.builder.nodes[start.nodes :]), ()).all_nodes()
    undo(start.writes)
    if state.hints.irreversible > start.start or any(isinstance(n.primitive, PyExecute | StreamEffect) for n in nodes):
        raise Unsupported(f"{no_source}, and branches on a runtime value after it has had an effect")
    if state.stack.catching:
        raise Unsupported(f"{no_source}, and branches on a runtime value in a try block")
