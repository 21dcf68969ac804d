"""Inlining, and its limit: a function that calls itself under a runtime condition becomes a `call` node."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

from plaingrad.frontend.codegen import write_back
from plaingrad.frontend.control import branches, exceptions, shared_calls
from plaingrad.frontend.control.concrete import Clues
from plaingrad.frontend.control.edges import Edge, older_places
from plaingrad.frontend.control.joins import Join
from plaingrad.frontend.control.shared_calls import Run
from plaingrad.frontend.state.hints import Decision, Hint, Position, Restage
from plaingrad.frontend.state.owners import Activation
from plaingrad.frontend.state.session import Attempt, NeedsPython, session, take, undo, written_since
from plaingrad.frontend.structures import serials
from plaingrad.frontend.structures.mixed_numbers import is_mixed
from plaingrad.frontend.values.callables import Closure
from plaingrad.frontend.values.objects import DEAD, MutableObject, Value
from plaingrad.frontend.values.queries import is_number, is_static, memory_of, same, with_open_sizes
from plaingrad.ir import ArrayType, Atom, Builder, Function, Region, Var, current_builder, cursor
from plaingrad.ir.graph import clock
from plaingrad.primitives import views
from plaingrad.primitives.cloning import closed
from plaingrad.primitives.control import Call, conform
from plaingrad.primitives.safepoints import Safepoint
from plaingrad.staging.errors import Unsupported, WholeFunctionFallback
from plaingrad.staging.places import Cell, Place, journal
from plaingrad.staging.staged import Scalar, wrap

DEEPEST_INLINING = 12  # Of one function in itself, while its conditions are static.
DEEPEST_CALLS = 200  # Of any functions. Each takes dozens of our own frames.
MOST_INLINED = 300
CALLS_PER_ITEM = 4  # Divide and conquer makes fewer. An enumeration of subsets or orders soon makes more.
MOST_PASSES = 32


def enter(closure: Closure, values: list[Value], run: Run) -> Value:
    """Stage a call whose parameters have these values."""
    return shared_calls.call(closure, values, lambda values: _activate(closure, values, run))


def _activate(closure: Closure, values: list[Value], run: Run) -> Value:
    state = session()
    # An integrator that integrates a function that integrates is not recursive: it is given another function.
    key = closure.node, closure.environment, *((v.node, v.environment) for v in values if isinstance(v, Closure))
    earlier = [activation for activation in state.stack.activations if activation.key == key]
    if earlier and (reenter := earlier[-1].reenter) is not None:
        return reenter(values)
    hint = Hint(Decision.RECURSIVE, closure.node)
    has_no_structure = earlier and not any(isinstance(value, MutableObject | tuple) for value in values)
    outline = tuple(map(_outline, values))
    is_no_nearer = earlier and same(outline, earlier[-1].outline)
    if (is_too_deep := len(earlier) > DEEPEST_INLINING) or has_no_structure or is_no_nearer:
        state.work.inlined += 1
        if earlier[-1].builder is not cursor.builder or is_too_deep or state.work.inlined > MOST_INLINED:
            state.hints.learn([hint])
    calls = state.work.self_calls[closure.node] = state.work.self_calls[closure.node] + 1 if earlier else 0
    if calls > MOST_INLINED and (length := _items_in_flat(earlier[0].outline)) and calls > CALLS_PER_ITEM * length:
        state.profile.optional |= state.hints.untried([hint])
        state.hints.learn([hint])
    if sum(activation.key[0] is closure.node for activation in state.stack.activations) > 2 * DEEPEST_INLINING:
        raise Unsupported("a function calls itself with a new function each time")
    if len(state.stack.activations) >= DEEPEST_CALLS:
        raise Unsupported(f"calls are nested more than {DEEPEST_CALLS} deep")
    recursion = _Recursion(closure.name, values, run) if state.hints.has(*hint) else None
    activation = Activation(key, current_builder(), recursion.call if recursion else None, outline)
    with state.stack.using(activations=(*state.stack.activations, activation)):
        if recursion and hint in state.profile.optional:
            return _unless_python_is_needed(recursion, hint)
        return recursion.stage() if recursion else run(values)


def _items_in_flat(outline: tuple[Value, ...]) -> int | None:
    """How many items the arguments' lists hold, if all are numbers. Such lists can have runtime lengths."""
    items = [item for value in outline if isinstance(value, tuple) for item in value]
    return len(items) if all(item is Scalar or is_number(item) for item in items) else None


def _unless_python_is_needed(recursion: _Recursion, hint: Hint) -> Value:
    """Stage a recursion that could be inlined too, and go back to that if its lists must be static."""
    state = session()
    known, had_sites, state.has_sites = set(state.profile.hints), state.has_sites, False
    try:
        return recursion.stage()
    except Restage:
        if not any(each.decision in (Decision.ESCAPE, Decision.EXIT) for each in state.profile.hints - known):
            raise
    except (NeedsPython, Unsupported):
        pass
    finally:
        state.has_sites = had_sites
    state.profile.hints &= known
    state.hints.withdraw(hint)


def _outline(value: Value) -> Value:
    """Equal for two arguments that inlining cannot tell apart: runtime numbers, or equally long lists of them."""
    is_list = type(value) is MutableObject and isinstance(value.value, list)
    if is_list or isinstance(value, tuple):
        items = cast(Any, value.value if isinstance(value, MutableObject) else value)
        return tuple(object() if isinstance(item, MutableObject | tuple) else _outline(item) for item in items)
    return value if is_static(value) else Scalar if isinstance(value, Scalar) or is_mixed(value) else object()


class _Widen(BaseException):
    def __init__(self, recursion: _Recursion) -> None:
        self.recursion = recursion


class _Recursion:
    """Stages the body until three things settle: the state at its head, that at its end, and what it captures."""

    def __init__(self, name: str, values: list[Value], run: Run) -> None:
        self.name, self.values, self.run = name, values, run
        self.arguments, self.result = [Place(DEAD) for _ in values], Place(DEAD)
        self.position, self.parent = session().stack.position, current_builder()
        self.start = next(clock)
        self.head = self._join([self._entry({})], self.arguments)
        self.tail: Join | None = None  # None until some path is known to return.
        self.at_head: dict[Place, Any] | None = None
        self.free: tuple[Var, ...] = ()
        self.written: tuple[int, ...] = ()  # The numbers of the head's own cells that the body writes.
        self.returned: tuple[int, ...] = ()  # Those that the result may be.
        self.reentries: set[Position] = set()  # The insides of its calls to itself.

    def _join(self, edges: list[Edge], known: Sequence[Place]) -> Join:
        places = list(dict.fromkeys([*known, *older_places(edges, self.start)]))
        return Join(edges, [place for place in places if place is not session().flow.exit], self.start, self.position)

    def _entry(self, before: dict[Place, Any]) -> Edge:
        return Edge(self.parent, before | dict(zip(self.arguments, self.values)))

    def stage(self) -> Value:
        if session().stack.catching:
            raise Unsupported("a recursive function is called in a try block")
        for _ in range(MOST_PASSES):
            self.attempt = Attempt()
            try:
                with session().stack.using(is_dry_run=False, on_python=None):
                    body = self._pass()
            except _Widen as widen:
                if widen.recursion is not self:
                    raise
                self.attempt.abandon()
                continue
            if body is not None:
                self.function.body = closed(body, self.free)
                self._mark_sites()
                self.attempt, self.at_head = Attempt(), None
                return self.call(self.values)
        raise Unsupported("the arguments or the result of a recursive function change their form on every call")

    def _mark_sites(self) -> None:
        """If Python comes to make one of the calls, it runs the sites of the body too."""
        for site in session().profile.sites.values():
            if site.position[: len(self.position)] == self.position:
                site.reentries |= self.reentries

    def _result_types(self) -> list[ArrayType]:
        cells = [self.head.types[self.head.cell_slots[number]] for number in self.written]
        return [*self.tail.types, *cells] if self.tail else []

    def _pass(self) -> Region | None:
        """The body, unless it has shown that something must be more general."""
        self.function = Function(self.name, tuple(map(with_open_sizes, self._result_types())))
        # One that changes nothing outside itself needs no frame states, unless it does so on its way to raising.
        changes = {*self.head.places, *(self.tail.places if self.tail else ())} - {*self.arguments, self.result}
        cursor.builder = builder = self.parent.continuation() if changes else Builder(self.parent)
        if not changes:
            write_back.describe_once_changed(builder)
        params = [builder.param(type) for type in self.head.types]
        if session().stack.foreign_call is not None and not any(param.type.shape for param in params):
            session().part(Clues).outermost.update(zip(params, self.head.atoms(0)))
        made = self.head.enter(params).made
        self.at_head = written_since(self.attempt.writes)
        self.made = made
        initial = {number: place.value for number, place in made.items()}
        values = [place.value for place in self.arguments]
        Safepoint().emit()
        with serials.iteration(self.position):
            alive = branches.contain(lambda: self.result.store(self.run(values)))
        for place in self.arguments:
            place.store(DEAD)
        end = Edge(builder, undo(self.attempt.writes))
        cursor.builder, cursor.location = self.parent, self.attempt.location
        results: list[Atom] = []
        settled = True
        if alive:
            changed = [n for n, place in made.items() if end.value(place) is not initial[n]]
            if any(not isinstance(made[n], Cell) for n in changed):
                raise Unsupported("a recursive function changes a container that it has made and passed on")
            tail = self._join([end, *self._previous_end(builder)], self.tail.places if self.tail else [self.result])
            originals = [memory_of(found[0]) for found in tail.originals if 0 in found]
            sources = {alias for place in originals for alias in (place, *place.may_alias)}
            returned = tuple(n for n in made if made[n] in sources or n in self.returned)
            found = tuple(sorted({*self.written, *changed})), returned
            settled = self.tail is not None and tail.same_as(self.tail) and found == (self.written, self.returned)
            self.tail, (self.written, self.returned) = tail, found
            with end.resumed():
                cells = [made[number].load() for number in self.written]
            results = [*tail.atoms(0), *cells]
        body = builder.finish(results)
        if not set(body.free) <= set(self.free):
            self.free, settled = tuple(dict.fromkeys([*self.free, *body.free])), False
        return body if settled else None

    def _previous_end(self, builder: Builder) -> list[Edge]:
        """An end as general as any so far, which keeps the search from going round in circles.

        Nothing defines its variables, so what a join computes from them must stay out of the body.
        """
        if self.tail is None:
            return []
        self.tail.enter([Var(type) for type in self.tail.types])
        return [Edge(Builder(builder), undo(self.attempt.writes))]

    def call(self, values: list[Value]) -> Value:
        assert journal.entries is not None
        self.reentries.add((*session().stack.position, None))
        before = dict(reversed(journal.entries[self.attempt.writes :]))
        here = Edge(current_builder(), written_since(self.attempt.writes) | dict(zip(self.arguments, values)))
        is_first = self.at_head is None  # The first call has to fit the settled head like any other.
        if self.at_head is None:
            self.head.enter([Var(type) for type in self.head.types])
            self.at_head = undo(self.attempt.writes)
        older = {place: value for place, value in before.items() if place.created_at < self.start}
        made = {place: value for place, value in before.items() if place in self.made.values()}
        as_before = Edge(Builder.nested(), older | made | self.at_head)
        head = self._join([self._entry(older), here, as_before], self.head.places)
        if not head.same_as(self.head):
            if is_first:
                raise WholeFunctionFallback(
                    "a recursive function writes arguments that may share memory, in changing roles"
                )
            self.head, self.tail, self.written, self.returned = head, None, (), ()
            raise _Widen(self)
        results = Call(self.function).emit(*self.free, *head.atoms(1))
        if self.tail is None:
            exceptions.throw_now(RecursionError("maximum recursion depth exceeded"))
        count = len(self.tail.types)
        filling = self.tail.enter([conform(atom, type) for atom, type in zip(results, self.tail.types)])
        for number, atom in zip(self.written, results[count:]):
            if (argument := head.originals[number].get(1)) is not None:
                views.assign(argument, wrap(conform(atom, argument.type)))
        for number in self.returned:
            if (argument := head.originals[number].get(1)) is not None:
                for place in filling.made.values():
                    place.pair_transitively(memory_of(argument), "a recursive function may return its argument")
        return take(self.result)
