"""Write-back from inside a call: the epilogue's stores, for the outer state as it is at this point of staging.

before:  x += 1;  self.steps += 1;  y = table[k]
after:   x2 = x + 1;  steps2 = steps + 1;  check_index(k, n) state(x2, steps2, x, self)
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from plaingrad.backends.signature import Form
from plaingrad.frontend.capture.captures import captured
from plaingrad.frontend.capture.guards import Namespace
from plaingrad.frontend.capture.inputs import Input
from plaingrad.frontend.codegen.epilogue import Results
from plaingrad.frontend.runtime.recording import running
from plaingrad.frontend.state.hints import Decision, Hint
from plaingrad.frontend.state.session import session, undo, undo_mark
from plaingrad.frontend.values.objects import Deferred, MutableObject, Value
from plaingrad.ir import OBJECT, Atom, Builder, FrameState, current_builder, cursor
from plaingrad.primitives.python import Raise
from plaingrad.primitives.safepoints import with_recipe
from plaingrad.staging.errors import DifferentiationError, Unsupported
from plaingrad.staging.places import Cell, Place, journal
from plaingrad.staging.staged import Array


@dataclass(frozen=True)
class Writer:
    """Runs `lines` on the operands of a callback. They are compiled when first needed, which most never are."""

    parameters: tuple[tuple[str, Form], ...]
    lines: tuple[str, ...]
    namespace: Namespace = field(compare=False)
    arrays: tuple[str, ...] = ()  # The names of those that a site is handed, which come last.

    @functools.cached_property
    def _function(self) -> Any:
        return self.namespace.define(
            ", ".join([*(name for name, _ in self.parameters), *self.arrays]), list(self.lines)
        )

    def __call__(self, *operands: Any) -> Any:
        if running.recording.has_raised:
            return None
        results = [_as_result(operand, form) for operand, (_, form) in zip(operands, self.parameters)]
        return self._function(*results, *operands[len(results) :])


def _as_result(operand: Any, form: Form) -> Any:
    """What an executable would return for it."""
    if form is Form.ARRAY:
        return np.array(operand, order="C")
    return operand.item() if form is Form.PYTHON or operand.dtype == OBJECT else operand


@contextmanager
def _written_through() -> Iterator[None]:
    """In the block, what has been written to the arguments of a transform is in their originals."""
    mark = undo_mark()
    try:
        for write_through in reversed(session().stack.write_throughs):
            write_through()
        yield
    finally:
        undo(mark)


def pending(*returned: Value, hand_over: Callable[[Array], str] | None = None) -> tuple[Writer, list[Atom]] | None:
    """What stores each outer variable, container and array that has changed, with its operands. None if none has."""
    captures = captured()
    results = Results(captures, hand_over)
    with _written_through():
        stores = [*results.write_backs(), *(f"return {results.text(value)}" for value in returned)]
        arrays = list(map(results.store_array, results.written_inputs()))
    if not (lines := (*arrays, *results.setup, *stores)):
        return None
    words = set(re.findall(r"\w+", "\n".join(lines)))
    sources = [source for source in captures.guards.sources.values() if source.name in words]
    parameters = [(f"r{n}", form) for n, form in enumerate(results.forms)] + [(s.name, Form.PYTHON) for s in sources]
    objects = [captures.object_at(source, None).atom for source in sources]
    return Writer(tuple(parameters), lines, results.namespace), [*results.atoms, *objects]


class FrameStates:
    """Gives the graph's builder the frame state of each node that may stop the call."""

    def __call__(self) -> FrameState | None:
        if session().stack.is_dry_run:
            return None
        if session().stack.is_atomic and issubclass(BaseException, session().stack.catching):
            return session().stack.state_at_entry
        with Builder() as scratch:
            found = pending()
        if found is None:
            return FrameState(None) if _has_changed() else None
        return with_recipe(FrameState(found[0]), scratch.finish(found[1]))


def describe_once_changed(builder: Builder) -> None:
    """Give a region's nodes frame states if any may stop after it has changed outer state, or else none."""
    if builder.parent is None or (outer := builder.parent.frame_state) is None:
        return
    hint, before = Hint(Decision.EXACT, (FrameStates, session().stack.position)), _changes()

    def exact() -> FrameState | None:
        try:
            return outer()
        except Unsupported as error:
            if not session().stack.is_transformed:  # Python can run it.
                raise
            problem = cursor.location.describe(f"this has raised, and the writes before it cannot be stored: {error}")
            return FrameState(functools.partial(_refuse, problem))

    def watch() -> None:
        if not session().stack.is_dry_run and _changes().keys() != before.keys():
            session().hints.learn([hint])

    builder.frame_state = exact if session().hints.has(*hint) else watch


def _has_changed() -> bool:
    """If any path has, even a state in which all is as it was must be told from that of the nodes around."""
    captures = captured()
    places: list[Any] = [*(each.place for each in captures.variables.values()), *captures.boxes, *captures.inputs]
    return any(place.is_touched for place in places)


def _changes() -> dict[tuple[Place, int], Any]:
    """The value of each part of the outer state that has changed, by its place and its id."""
    captures = captured()
    initial: list[tuple[Place, Any]] = [(each.place, each.initial) for each in captures.variables.values()]
    initial += [(box, contents) for box, (_, contents) in captures.boxes.items()]
    initial += [(taken.cell, taken.var) for taken in captures.inputs if taken.cell]
    with Builder(), _written_through():
        return {(place, id(place.value)): place.value for place, old in initial if place.value is not old}


def _refuse(problem: str) -> None:
    raise DifferentiationError(problem)


def _holds_objects(value: Value) -> bool:
    return any(map(_holds_objects, value)) if isinstance(value, tuple) else isinstance(value, Array | MutableObject)


def raise_with_objects(exception: Value) -> bool:
    """Raise an exception that holds arrays or containers. They may be outer ones, so it is made after the stores."""
    builder, parts = current_builder(), exception.args if isinstance(exception, Deferred) else ()
    if builder.frame_state is None or not _holds_objects(parts):
        return False
    make, operands = cast("tuple[Writer, list[Atom]]", pending(exception))
    builder.add(Raise(make), tuple(operands), ()).state = FrameState(None)
    return True


def has_written_copy(taken: Input) -> bool:
    """Whether a written copy of the argument may be assigned back to it. In place, its writes would show too early."""
    entries = () if taken.is_written_in_parts else journal.entries or ()
    return any(old is taken.var and isinstance(p, Cell) and p is not taken.cell for p, old in entries)
