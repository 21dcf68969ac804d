"""Polyvariant specialisation: a long function is staged once for each form of its arguments, and is then called.

before:  y = <body of f, on a> + <body of f, on b>
after:   y = call f(a) + call f(b)

It must write nothing that it has not made, and the outer state must be as the call found it. Then its result depends on
its arguments and the graph's inputs alone. `passes/inlining.py` puts the body back wherever that adds little.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

from plaingrad.frontend.capture.captures import captured
from plaingrad.frontend.capture.slices import Passed
from plaingrad.frontend.control import branches, traps
from plaingrad.frontend.control.edges import Edge
from plaingrad.frontend.control.joins import Join
from plaingrad.frontend.state.hints import Decision, Hint, Position
from plaingrad.frontend.state.session import (
    Attempt,
    Decide,
    NeedsPython,
    Split,
    narrowed,
    session,
    take,
    undo,
)
from plaingrad.frontend.structures import provenance, serials
from plaingrad.frontend.syntax.source import is_ours
from plaingrad.frontend.values.callables import Closure
from plaingrad.frontend.values.objects import DEAD, EXTERNAL, MutableObject, Value, Variant
from plaingrad.frontend.values.queries import is_number, is_static, items_in, memory_of, rebuilt, with_open_sizes
from plaingrad.ir import Atom, Builder, Const, Function, Var, cursor
from plaingrad.ir.graph import clock
from plaingrad.primitives.cloning import closed
from plaingrad.primitives.control import Call, conform
from plaingrad.primitives.draws import StreamEffect
from plaingrad.staging.axis_order import AxisOrder
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.places import AliasConflict, Cell, Place, journal
from plaingrad.staging.staged import Array, Scalar

LONG = 150  # Steps of staging. A function that takes so many is shared from its second call on.
VERY_LONG = 1500  # For one that takes so many, it pays to go back to its first call.

Run = Callable[[list[Value]], Value]


class _NotShared(BaseException):
    pass


def _refuse(*_: object) -> NoReturn:
    raise _NotShared


class _LocalWrites(list[tuple[Place, Any]]):
    """A journal that refuses to write a place older than itself, even on a path that raises or puts it back."""

    def __init__(self, entries: list[tuple[Place, Any]]) -> None:
        super().__init__(entries)
        state, self.start = session(), next(clock)
        self.own = state.flow.exit, state.flow.exception, state.errors.filters

    def append(self, entry: tuple[Place, Any]) -> None:
        if entry[0].created_at < self.start and entry[0] not in self.own:
            _refuse()
        super().append(entry)


@contextmanager
def _isolated(builder: Builder) -> Iterator[None]:
    """Stage code that knows nothing of the path around it, calls no Python and returns to none of its callers."""
    state, entries = session(), journal.entries
    assert entries is not None
    around = tuple(activation._replace(reenter=_refuse) for activation in state.stack.activations)
    saved, mark = (cursor.builder, state.has_sites), len(entries)
    cursor.builder, state.has_sites, journal.entries = builder, False, _LocalWrites(entries)
    state.flow.known.store({})
    try:  # It may be called from any loop, so it counts as the body of one.
        with state.stack.using(activations=around, on_python=None, loop=None, loop_body=builder):
            yield
    finally:
        undo(mark)
        (cursor.builder, state.has_sites), journal.entries = saved, entries


class _Arguments:
    """The values of a call: their `form`, the `atoms` in them, and the same values made of a builder's parameters."""

    def __init__(self, values: Sequence[Value]) -> None:
        self.builder = Builder()
        self.atoms: dict[Atom, Var] = {}
        self.cells: dict[Cell, Cell] = {}
        self.form: list[Any] = []
        self.values = list(map(self._abstract, values))

    def _param(self, atom: Atom) -> Atom:
        if isinstance(atom, Var) and atom not in self.atoms:
            if atom.type.dtype.kind in "iu" and session().hints.to_know(atom):
                _refuse()  # The result may be needed as a size, or the like.
            self.atoms[atom] = param = self.builder.param(atom.type)
            session().hints.causes[param], session().part(Passed)[param] = [atom], atom
        self.form.append((list(self.atoms).index(atom), atom.type) if isinstance(atom, Var) else atom)
        return self.atoms.get(atom, atom)

    def _abstract(self, value: Value) -> Any:
        self.form.append(type(value := narrowed(value)))
        if type(value) is Scalar:
            self.form.append(value.weak)
            return Scalar(self._param(value.atom), value.weak)
        if isinstance(value, tuple) and not hasattr(value, "__dict__"):
            self.form.append(len(value))
            return rebuilt(type(value), map(self._abstract, value))
        if isinstance(value, Variant):
            self.form.append((value.exact, *value.options))
            options = {tag: self._abstract(option) for tag, option in value.options.items()}
            return Variant(self._abstract(value.tag), options, value.exact, widened=self._abstract(value.widened))
        if type(value) is Array and value.cell.created_at != EXTERNAL:
            return self._array(value)
        is_outer = isinstance(value, Array | MutableObject) and memory_of(value).created_at == EXTERNAL
        if not (is_static(value) or _is_from_outside(value) or (is_outer and not getattr(value, "steps", ()))):
            _refuse()
        self.form.append(repr(value) if is_number(value) or type(value) is str else _Identity(value))
        return value

    def _array(self, array: Array) -> Array:
        """Only an array that has no other name can be told from no parameter."""
        order = provenance.order_in(array)
        if array.steps or array.cell.may_alias or array.cell in self.cells or not isinstance(order, AxisOrder):
            _refuse()
        self.form += order, array.cell.writeable
        self.cells[array.cell] = cell = Cell(self._param(array.atom), order=order, writeable=array.cell.writeable)
        return Array(cell)


@dataclass(frozen=True, eq=False)
class _Identity:
    value: object

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


@dataclass
class _Specialisation:
    """`join` builds the function's value from its results, of which some are `constants`."""

    function: Function
    free: tuple[Var, ...]
    join: Join
    constants: list[Const | None]

    def call(self, atoms: Sequence[Atom], inline: Hint) -> Value:
        """If a result is needed at compile time, the hint has the function inlined after all."""
        results = Call(self.function).emit(*self.free, *atoms)
        for result in results:
            for var in result.with_bound_sizes if isinstance(result, Var) else ():
                session().hints.causes[var] = [inline, *atoms]
        self.join.places = [Place(DEAD)]
        self.join.enter([c or conform(x, type) for c, x, type in zip(self.constants, results, self.join.types)])
        return take(self.join.places[0])


class _Inlined(NamedTuple):
    key: Hashable
    position: Position
    steps: int


@dataclass
class _Record:
    """What a session has found out about the functions that it has staged."""

    specialisations: dict[Hashable, _Specialisation] = field(default_factory=dict)
    long: dict[Hashable, _Inlined] = field(default_factory=dict)  # For each, the longest call that was inlined.
    refused: set[Hashable] = field(default_factory=set)


def call(closure: Closure, values: list[Value], inline: Run) -> Value:
    """Stage a call whose parameters have these values."""
    if not _is_from_outside(closure) or serials.are_kept():
        return inline(values)
    state, start, before = session(), Attempt(), session().work.steps
    long, position = state.part(_Record).long, state.stack.position
    earlier = long.get(closure.node, _Inlined(None, position, -1))
    if earlier.steps >= VERY_LONG:
        traps.defer_if_not_reached(start, position)
    if shared := _shared(closure, values, inline, earlier):
        return shared()
    result = inline(values)
    if (steps := state.work.steps - before) >= max(LONG, earlier.steps):
        long[closure.node] = _Inlined((_key_and_arguments(closure, values) or [None])[0], position, steps)
    if steps >= VERY_LONG:
        traps.defer_if_not_reached(start, position)
    return result


def _shared(closure: Closure, values: list[Value], inline: Run, earlier: _Inlined) -> Callable[[], Value] | None:
    """What emits a `call`, unless the function is to be inlined here."""
    state, node = session(), closure.node
    record, share, never = state.part(_Record), Hint(Decision.SHARE, node), Hint(Decision.STATIC, node)
    if not (state.hints.has(*share) or node in record.long) or node in record.refused or state.hints.has(*never):
        return None
    if (found := _key_and_arguments(closure, values)) is None:
        return None
    (key, arguments), is_dry_run = found, state.stack.is_dry_run
    if (
        key == earlier.key
        and earlier.steps >= VERY_LONG
        and earlier.position != state.stack.position
        and not is_dry_run
    ):
        state.hints.learn([share])
    key = key, frozenset(state.profile.hints - state.profile.withdrawn)  # A new hint may concern the body.
    if key not in record.specialisations and not is_dry_run:
        if (made := _specialise(closure, arguments, inline)) is None:
            record.refused.add(node)
        else:
            record.specialisations[key] = made
    known = record.specialisations.get(key)
    return None if known is None else functools.partial(known.call, list(arguments.atoms), never)


def _is_from_outside(value: Value) -> bool:
    """Whether it is a function of the program's that existed before the call, as all that it closes over did."""
    return isinstance(value, Closure) and value.original is not None and not is_ours(value.environment.namespace)


def _key_and_arguments(closure: Closure, values: list[Value]) -> tuple[Hashable, _Arguments] | None:
    """Calls with equal keys do the same with their atoms. None if this call has to be inlined."""
    state = session()
    if state.stack.catching or captured().is_constant or any(a.key[0] is closure.node for a in state.stack.activations):
        return None
    if any(place.created_at == EXTERNAL for place, _ in journal.entries or ()):
        return None
    try:
        arguments = _Arguments(values)
    except (_NotShared, Split, AliasConflict, Unsupported):
        return None
    settings = repr((state.errors.modes, state.errors.filters.value))
    return (closure, settings, state.stack.is_transformed, state.heap.has_changed, *arguments.form), arguments


def _specialise(closure: Closure, arguments: _Arguments, inline: Run) -> _Specialisation | None:
    state, start, builder = session(), Attempt(), arguments.builder
    try:
        with _isolated(builder):
            result = Place(DEAD)
            if not branches.contain(lambda: result.store(inline(arguments.values))):
                _refuse()
            _require_plain(result.value, set(arguments.cells.values()))
            join = Join([Edge(builder)], [result], builder.created_at, state.stack.position)
            body = builder.finish(join.atoms(0))
        sizes = {size for atom in arguments.atoms for size in atom.type.shape}
        reads_caller = any(var.created_at != EXTERNAL and var not in sizes for var in body.free)
        if reads_caller or any(isinstance(node.primitive, StreamEffect) for node in body.walk()):
            _refuse()
    except (_NotShared, NeedsPython, Unsupported, Split, Decide, AliasConflict):
        start.abandon()
        return None
    function = Function(closure.name, tuple(map(with_open_sizes, join.types)), staged_at=start.location)
    function.body = closed(body, body.free)
    constants = [atom if isinstance(atom, Const) else None for atom in body.results]
    return _Specialisation(function, body.free, join, constants)


def _require_plain(value: Value, params: set[Cell], depth: int = 0) -> None:
    """A result must be made of constants, numbers, containers and arrays that are none of the arguments."""
    if isinstance(value, Array):
        if not params.isdisjoint([value.cell, *value.cell.may_alias]) or value.steps:
            _refuse()
    elif isinstance(value, Variant | tuple | MutableObject) and depth < 8:
        held = value.value if type(value) is MutableObject else getattr(value, "options", value)
        for item in items_in(held) if isinstance(held, list | dict | tuple) else _refuse():
            _require_plain(item, params, depth + 1)
    elif not (is_static(value) or is_number(value)):
        _refuse()
