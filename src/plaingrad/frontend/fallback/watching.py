"""Lists the outer state that a transformed function has taken in, for its sites to guard. See `runtime.outer_state`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

from plaingrad.frontend.capture.captures import Captures, captured
from plaingrad.frontend.capture.guards import Source
from plaingrad.frontend.runtime.outer_state import Watch
from plaingrad.frontend.runtime.recording import noting_contexts, running
from plaingrad.frontend.state.hints import Decision, Hint, Profile
from plaingrad.frontend.state.session import session, undo_mark, written_since
from plaingrad.frontend.structures.dynamic_lists import Rows
from plaingrad.frontend.values.callables import Method
from plaingrad.frontend.values.objects import PyObject, Value
from plaingrad.frontend.values.queries import class_of, has_payload, is_foreign, is_replica
from plaingrad.ir import is_inexact
from plaingrad.staging.places import Place
from plaingrad.staging.staged import Array


def watch_outer_state(captures: Captures, *, has_sites: bool) -> None:
    """Add the step that takes a snapshot of it, as the call starts."""
    found = [(watch, source) for watch, source, _ in _watches(captures) if watch.hint not in captures.profile.hints]
    floats = frozenset(taken.source.path for taken in captures.inputs if is_inexact(taken.var.type.dtype))
    begin = functools.partial(_begin, captures.profile if has_sites else None)
    captures.guards.call(begin, tuple(watch for watch, _ in found), floats, *(source for _, source in found))


def _begin(profile: Profile | None, *arguments: Any) -> None:
    running.recording.watch(*arguments)
    if profile is not None:
        running.recording.claim(profile.hints)


def for_method(run: Callable[..., Any], method: Value) -> Callable[..., Any]:
    """The function of a site, which notes it if this call enters or leaves a context manager."""
    if (
        isinstance(method, Method)
        and isinstance(method.receiver, PyObject)
        and method.name in ("__enter__", "__exit__")
    ):
        return noting_contexts(run, enters=method.name == "__enter__")
    return run


def note_locking(method: Value) -> None:
    """What is written under a lock is for other threads to see, and so is left to Python."""
    if not isinstance(method, Method) or not hasattr(class_of(method.receiver), "acquire"):
        return
    marks, lock = session().heap.locks, getattr(method.receiver, "atom", None)
    if method.name in ("acquire", "__enter__"):
        marks[lock] = undo_mark()
    elif method.name in ("release", "__exit__", "wait"):
        written = written_since(marks.get(lock, 0))
        hints = [watch.hint for watch, _, place in _watches(captured()) if watch.is_written and place in written]
        session().hints.learn(hints, "it is written under a lock")


def end_watch(outputs: Any) -> Any:
    running.recording.require_unchanged()
    running.recording.audit(running.recording.kept.latest())
    return outputs


def _watches(captures: Captures) -> Iterator[tuple[Watch, Source, Place | None]]:
    for variable in captures.variables.values():
        if variable.holder is not None:
            watch = Watch(Hint(Decision.ESCAPE, variable.subject), variable.name, variable.place.is_touched)
            yield watch, variable.holder, variable.place
    for cls, name in captures.class_attributes:
        yield Watch(Hint(Decision.ESCAPE, (cls, name)), name), captures.guards.constant(cls), None
    for box, (source, initial) in captures.boxes.items():
        hint = Hint(Decision.ESCAPE, source.path)
        if has_payload(box):  # Its payload is watched by itself.
            if box.kind.__dictoffset__:
                yield Watch(hint, None, box.is_touched), captures.guards.call(vars, source), box
        elif not is_replica(box) and class_of(box) is not tuple:
            yield Watch(hint, None, box.is_touched, isinstance(initial, Rows)), source, box
    arrays = {source: staged for _, source, staged in captures.taken.values() if isinstance(staged, Array)}
    for source, array in arrays.items():
        if array.cell.writeable:
            yield Watch(Hint(Decision.ESCAPE, source.path), None, array.cell.is_touched), source, array.cell
    for table, _ in (pair for box, pair in captures.boxes.items() if is_foreign(box)):
        columns = (taken.source for taken in captures.inputs if taken.cell and table.path in taken.source.path)
        yield from ((Watch(Hint(Decision.ESCAPE, table.path)), column, None) for column in columns)
