"""Lists the outer state that a transformed function has taken in, for its sites to guard. See `runtime.outer_state`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from plaingrad.frontend.capture.captures import Captures
from plaingrad.frontend.capture.guards import Source
from plaingrad.frontend.runtime.outer_state import Watch
from plaingrad.frontend.runtime.recording import running
from plaingrad.frontend.state.hints import Decision, Hint
from plaingrad.frontend.structures.dynamic_lists import Rows
from plaingrad.frontend.values.queries import class_of, has_payload, is_foreign, is_replica
from plaingrad.ir import is_inexact
from plaingrad.staging.staged import Array


def watch_outer_state(captures: Captures) -> None:
    """Add the step that takes a snapshot of it, as the call starts."""
    found = [(watch, source) for watch, source in _watches(captures) if watch.hint not in captures.profile.hints]
    floats = frozenset(taken.source.path for taken in captures.inputs if is_inexact(taken.var.type.dtype))
    captures.guards.call(_begin, tuple(watch for watch, _ in found), floats, *(source for _, source in found))


def _begin(*arguments: Any) -> None:
    running.recording.watch(*arguments)


def end_watch(outputs: Any) -> Any:
    running.recording.require_unchanged()
    running.recording.audit(running.recording.kept.latest())
    return outputs


def _watches(captures: Captures) -> Iterator[tuple[Watch, Source]]:
    for variable in captures.variables.values():
        if variable.holder is not None:
            yield Watch(Hint(Decision.ESCAPE, variable.subject), variable.name, True), variable.holder
    for cls, name in captures.class_attributes:
        yield Watch(Hint(Decision.ESCAPE, (cls, name)), name), captures.guards.constant(cls)
    for box, (source, initial) in captures.boxes.items():
        if has_payload(box):  # Its payload is watched by itself.
            if box.kind.__dictoffset__:
                yield (
                    Watch(Hint(Decision.ESCAPE, source.path), None, box.is_touched),
                    captures.guards.call(vars, source),
                )
        elif not is_replica(box) and class_of(box) is not tuple:
            yield Watch(Hint(Decision.ESCAPE, source.path), None, box.is_touched, isinstance(initial, Rows)), source
    arrays = {source: staged for _, source, staged in captures.taken.values() if isinstance(staged, Array)}
    for source, array in arrays.items():
        if array.cell.writeable:
            yield Watch(Hint(Decision.ESCAPE, source.path), None, array.cell.is_touched), source
    for table, _ in (pair for box, pair in captures.boxes.items() if is_foreign(box)):
        columns = (taken.source for taken in captures.inputs if taken.cell and table.path in taken.source.path)
        yield from ((Watch(Hint(Decision.ESCAPE, table.path)), column) for column in columns)
