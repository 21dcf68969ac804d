"""Closure conversion for late staging: the state that some functions can reach, kept as it is now.

A custom derivative rule is staged only when a transform needs it. By then its variables have moved on, and the
graph has been rebuilt with other names for their values.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from plaingrad.frontend.capture.captures import captured
from plaingrad.frontend.control import branches
from plaingrad.frontend.reify import Reified, like, reify
from plaingrad.frontend.state.hints import escapes
from plaingrad.frontend.state.session import session, undo, undo_mark
from plaingrad.frontend.structures.dynamic_lists import Rows
from plaingrad.frontend.structures.item_references import Reference
from plaingrad.frontend.structures.pytrees import Tree
from plaingrad.frontend.syntax.scopes import mentioned, scope_of
from plaingrad.frontend.values.callables import Closure, Intrinsic
from plaingrad.frontend.values.objects import MutableObject, Value, Variant
from plaingrad.frontend.values.queries import parts
from plaingrad.ir import Atom, Builder, Var
from plaingrad.primitives.cloning import Cloner
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.places import Place
from plaingrad.staging.staged import Array, Scalar, Staged, lift


class Snapshot:
    """`variables` are the runtime values in that state, each after the sizes in its type."""

    def __init__(self, roots: Iterable[Value]) -> None:
        self._places: dict[Place, Value] = {}
        found: dict[Var, None] = {}
        seen: dict[int, object] = {}
        pending: list[object] = list(roots)
        while pending:
            value = pending.pop()
            if id(value) not in seen:
                seen[id(value)] = value
                if isinstance(value, Var):
                    found.update(dict.fromkeys([*(size for size in value.type.shape if isinstance(size, Var)), value]))
                elif isinstance(value, Place):
                    self._places[value] = value.value
                pending += _inside(value)
        self.variables = tuple(found)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Snapshot) and self._key() == other._key()

    def _key(self) -> object:
        return self.variables, {place: id(value) for place, value in self._places.items()}

    def __hash__(self) -> int:
        return hash(self.variables)

    def run(
        self, action: Callable[[list[Staged]], Value], inputs: Sequence[Value], variables: Sequence[Atom]
    ) -> tuple[list[Staged], Tree] | None:
        """Emit `action(inputs)` in that state, where `variables` are the present names of the snapshot's own.

        Returns the leaves and the structure of the result, or None if the action never returns.
        """
        mark, call = undo_mark(), None
        replay = Cloner()
        replay.atoms.update(zip(self.variables, variables, strict=True))
        with Builder() as scratch:
            # An input may be one of the snapshot's variables, and yet not stand for it.
            params = [like(value, scratch.param(value.type)) for value in map(lift, inputs)]
            try:
                for place, value in self._places.items():
                    place.store(value)
                with session().errors.using(
                    modes=dict.fromkeys(np.geterr(), "ignore")
                ):  # Tangents must stay out of Python.
                    call = reify(action, params, keeps_types=False)
                _require_no_writes(call)
            except branches.Diverged:
                pass
            finally:
                undo(mark)
        atoms = [lift(value).atom for value in inputs]
        replay.inline(scratch.finish([]), atoms)
        if call is None:
            return None
        return list(map(like, call.outputs, replay.inline(call.region, atoms))), call.tree


def _require_no_writes(call: Reified) -> None:
    """The action runs at a time that the frontend has passed, so only Python can keep what it changes."""
    if call.changes_state:
        boxes = [place for place in call.state.places if isinstance(place, MutableObject)]
        session().hints.learn(escapes(*boxes))
        raise Unsupported("a derivative rule writes to a variable or an array from outside")


def _inside(value: object) -> Iterable[object]:
    """The values, places and variables to which a value refers."""
    match value:
        case Reference():
            return [value.root, value.path, value.exists]
        case Place():
            return [value.value]
        case Scalar():
            return [value.atom]
        case Array():
            operands = (operand for step in value.steps for operand in step.operands)
            return [value.cell, value.cell.source, value.exists, *operands, *value.type.shape]
        case Variant():
            return [value.tag, value.widened, *value.options.values()]
        case Rows():
            return value.columns
        case list():
            return value
        case Closure():
            return [*_places_of(value), *value.defaults, *value.keyword_defaults.values(), value.attributes]
        case Intrinsic():
            return [getattr(value, name) for name in value.wrapped]
    record = parts(value)
    return record[1] if record else ()


def _places_of(closure: Closure) -> Iterator[Place]:
    environment = closure.environment
    if closure.node is None:
        yield from environment.variables.values()
        return
    for name in sorted(mentioned(closure.node) - scope_of(closure.node).locals):
        if (place := environment.find(name)) is not None:
            yield place
        elif name in environment.namespace:
            yield captured().global_variable(environment.namespace, name)
