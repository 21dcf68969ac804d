"""Stages a piece of a transformed function that Python must run, as a `py_execute` node."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from plaingrad.frontend.capture.captures import captured
from plaingrad.frontend.codegen import marshalling, write_back
from plaingrad.frontend.control import branches, exceptions
from plaingrad.frontend.fallback import errstates, watching
from plaingrad.frontend.runtime import result_types
from plaingrad.frontend.runtime.result_types import NOTHING, Describe, Holder, Outcome, ResultKind, describe_any
from plaingrad.frontend.runtime.runners import CallbackChecks, Raised, Runner
from plaingrad.frontend.runtime.sites import Changes, Site
from plaingrad.frontend.state.hints import Decision, Hint
from plaingrad.frontend.state.session import hint_here, hinted_here, leave_to_python, session, written_since
from plaingrad.frontend.structures import provenance
from plaingrad.frontend.structures.mixed_numbers import options_of
from plaingrad.frontend.values.callables import Closure, Intrinsic, Method
from plaingrad.frontend.values.objects import Keywords, MutableObject, PyObject, Value, Variant
from plaingrad.frontend.values.queries import class_of, is_numeric, is_static, parts, rebuilt, same
from plaingrad.ir import INDEX, OBJECT, ArrayType, Atom, cursor
from plaingrad.primitives import views
from plaingrad.primitives.control import conform
from plaingrad.primitives.python import PyExecute
from plaingrad.staging.axis_order import C_ORDER, AxisOrder
from plaingrad.staging.places import Cell, Clobbered
from plaingrad.staging.staged import Array, Scalar, wrap

HELD_BY_PYTHON = "Python keeps a reference to it"
MOST_LEARNT_SITES = 48  # Learning a type costs a compilation. Past this many sites, a result is just an object.


@dataclass(frozen=True)
class Script:
    """A Python expression with a place for each operand.

    One that `only_reads` neither changes nor keeps a container, so it can be handed a copy. `gives` is the class
    of its result if that is known, and `NoneType` if the result is not needed. `foreseen` is its likely class.
    """

    template: str
    operands: tuple[Value, ...]
    only_reads: bool = False
    gives: type | None = None
    spares_arrays: bool = False  # Whether it is known neither to write nor to keep an array.
    keeps_arrays: bool = False  # Whether it is known to keep them all, and to write none.
    changes: Changes = Changes.ANYTHING
    makes_object: bool = False  # Whether its result is surely new.
    foreseen: type | None = None
    # The operands that it is meant to write. One that happens to be left as it was still has another derivative.
    targets: tuple[Value, ...] = ()
    is_outlined: bool = False  # Whether it is a piece of the program's own source.

    @staticmethod
    def pure(template: str, *operands: Value, gives: type | None = None, only_reads: bool = True) -> Script:
        """One that changes nothing."""
        return Script(template, operands, only_reads, gives, changes=Changes.NOTHING)

    @staticmethod
    def output(template: str, operands: tuple[Value, ...]) -> Script:
        """One that is run only for what it prints, warns of or draws."""
        return Script(template, operands, True, type(None), spares_arrays=True, changes=Changes.STREAM)

    @staticmethod
    def maker(template: str, *operands: Value, gives: type | None, **facts: Any) -> Script:
        """One that gives a new object."""
        return Script(template, operands, gives=gives, changes=Changes.NEW_OBJECTS, makes_object=True, **facts)

    @property
    def target_options(self) -> list[Value]:
        return [option for target in self.targets for option in options_of(target)]

    @property
    def may_write_held_array(self) -> bool:
        if self.changes is Changes.NOTHING or self.spares_arrays or self.keeps_arrays:
            return False
        operands = [option for operand in self.operands for option in options_of(operand)]
        held = [operand.receiver if isinstance(operand, Method) else operand for operand in operands]
        kinds = [value.kind for value in held if isinstance(value, PyObject)]
        return any(kind is None or issubclass(kind, np.ndarray | memoryview) for kind in kinds)

    @property
    def may_reach_kept_array(self) -> bool:
        writes = self.changes in (Changes.NEW_OBJECTS, Changes.ANYTHING)
        return writes and self.may_run_anything and not (self.spares_arrays or self.keeps_arrays)

    @property
    def may_run_anything(self) -> bool:
        """To read an object, such as a generator, runs its code."""
        is_opaque = self.changes is Changes.ANYTHING and all(isinstance(each, PyObject) for each in self.operands)
        return is_opaque or not self.only_reads


def spell_call(function: Value, args: Sequence[Value], kwargs: Keywords) -> tuple[str, tuple[Value, ...]]:
    """The template and the operands of a call."""
    template = "{}(" + "{}, " * len(args) + "**{{{}: {}}}, " * len(kwargs) + ")"
    return template, (function, *args, *itertools.chain(*kwargs.items()))


def execute(script: Script, reason: str | None, declared: Callable[[], Any] | None = None) -> Value:
    """Have Python evaluate the script. `declared` gives its result types, in containers, instead of learning them."""
    leave_to_python(reason)
    watching.note_locking(callee := next(iter(script.operands), None))
    state = session()
    marshal = marshalling.Marshal(script.only_reads, reason, script.changes is Changes.ANYTHING or script.keeps_arrays)
    text = script.template.format(*map(marshal.text, script.operands))
    is_isolated = marshal.is_inert and script.changes is not Changes.ANYTHING and not errstates.has_lasting_filter()
    state.heap.kept.load(), state.heap.lent.load()
    given = len(marshal.arrays)  # Those after them are in the outer state.
    publish = None if is_isolated else _publisher(marshal, not (script.spares_arrays or script.keeps_arrays))
    # To take one item of an array that Python holds, it is not worth copying the array.
    is_indexed = script.changes is Changes.NOTHING and state.stack.node is state.stack.indexed is not None
    as_object = hinted_here(Decision.ESCAPE) or is_indexed
    arrays = [array for array, _ in marshal.arrays.values()]
    positions = [position for _, position in marshal.arrays.values()]
    site = _site_of(script, reason, arrays, as_object)
    site.kept |= set(range(given * script.keeps_arrays))
    result = f"[{text}, None][1]" if script.gives is type(None) else text
    hand_over, function = _functions(marshal, result, positions)
    function = watching.for_method(function, callee)

    describe, exact_types = _describer(site, script.gives, as_object), None
    is_certain = script.gives is not None and (script.spares_arrays or script.keeps_arrays or not arrays)
    if declared is not None:
        outcome, describe, exact_types = result_types.declared_as(declared())
        site.outcomes[:] = [outcome, *(other for other in site.outcomes if other.is_raised)]
        is_certain = not arrays
    elif describe is describe_any and script.foreseen:
        site.outcomes[:] = dict.fromkeys([Outcome(ResultKind.PYTHON, script.foreseen), *site.outcomes])
        is_certain = script.foreseen is float and not arrays
    elif not site.outcomes and len(state.profile.sites) > MOST_LEARNT_SITES:
        site.outcomes.append(result_types.ANY_OBJECT)
    shapes = [list(outcome.types()) for outcome in site.outcomes]
    shapes[:1] = shapes[:1] if exact_types is None else [exact_types]
    may_write = script.may_write_held_array or site.writes_kept
    site.reaches_kept = bool(state.heap.kept.may_alias) and (may_write or script.may_reach_kept_array)
    read_only = frozenset(n for n, array in enumerate(arrays) if not views.is_writeable(array))
    spares_arrays = script.changes is Changes.NOTHING or script.keeps_arrays
    shared = frozenset(n for n, position in enumerate(positions) if position in marshal.shared)
    may_keep = site.kept or any(outcome.is_held_by(Holder.ARGUMENT) for outcome in site.outcomes)
    backed = [n for n, position in enumerate(positions) if may_keep and position in marshal.backable]
    is_certain &= not state.stack.catching and (may_write or not site.reaches_kept)
    checks = CallbackChecks(
        is_certain, read_only, may_write, not spares_arrays, publish, shared, backed, hint_here(Decision.ESCAPE)
    )
    runner = Runner(site, hand_over, function, positions, describe, shapes, checks)
    written = [arrays[n] for n in runner.written]
    types = [ArrayType((), INDEX), *itertools.chain(*shapes)]
    others = [*(array.type for array in written), *(ArrayType((), OBJECT) for _ in backed)]
    keys = tuple(f"v{n}" for n in range(len(marshal.atoms)))
    tag, *atoms = PyExecute(text, keys, runner, (*types, *others)).emit(*marshal.atoms)

    _note_changes(script, may_write)
    rest = iter(atoms[len(types) - 1 :])
    for array, atom in zip(written, rest):
        views.assign(array, wrap(conform(atom, array.type)))
    for n, atom in zip(backed, rest):
        arrays[n].cell.back_with(PyObject(atom))
    for cell in dict.fromkeys(arrays[n].cell for n in sorted(runner.kept & set(range(len(arrays))) - shared)):
        _note_kept(cell)
    results = iter(atoms)  # They show the arrays as the site has left them, so those writes clobber none.
    options = [_build(outcome, results, arrays, shared) for outcome in runner.outcomes]
    for option in options:
        if isinstance(option, PyObject) and script.makes_object:
            option.is_new = True
    for operand in script.operands * any(isinstance(option, PyObject) for option in options):
        state.hints.unshare(operand)  # The result may be a part of it.
    return _outcome(Scalar(tag), runner.outcomes, options)


def _publisher(marshal: marshalling.Marshal, hands_over: bool) -> Callable[..., None]:
    """A function of the site's values and arrays that stores all that compiled code has written to the outer state."""
    if (pending := write_back.pending(hand_over=marshal.array if hands_over else None)) is None:
        return lambda values, arrays: None
    captured().note_stored()
    writer, first = replace(pending[0], arrays=tuple(f"a{n}" for _, n in marshal.arrays.values())), len(marshal.atoms)
    marshal.atoms += pending[1]
    last = len(marshal.atoms)
    return lambda values, arrays: writer(*values[first:last], *arrays)


def _functions(marshal: marshalling.Marshal, result: str, positions: list[int]) -> tuple[Any, Any]:
    """The one that makes the arrays and their bases, and the one that runs the script."""
    lines, name = [f"return {result}"], marshal.namespace.name
    if (settings := errstates.present_settings()).modes or settings.filters is not None:
        lines = [f"with {name(settings)}.applied(): {lines[0]}"]
    if catching := session().stack.catching:
        lines = ["try:", f"    {lines[0]}", f"except {name(catching)} as error: return {name(Raised)}(error)"]
    arrays, bases = (", ".join(f"{letter}{n}" for n in positions) for letter in "ab")
    hand_over = marshal.define(*marshal.handover(), f"return [{arrays}], [{bases}]")
    return hand_over, marshal.define(*marshal.setup, *lines, takes_arrays=True)


def _site_of(script: Script, reason: str | None, arrays: list[Array], as_object: bool) -> Site:
    """The present site, with all that is known of it before it has run."""
    state, position, cells = session(), session().stack.position, [array.cell for array in arrays]
    # The tape names the arrays that a site has written by their positions, which must not change on starting again.
    if not script.only_reads and not script.spares_arrays:
        state.hints.track_exactly(cause for cell in cells for causes in cell.may_alias.values() for cause in causes)
    sharing = tuple(-1 if provenance.is_lent(provenance.backing_of(cell)) else cells.index(cell) for cell in cells)
    new = Site(cursor.location, reason, position, sharing=sharing)
    site = _site_at((position, script.template, script.gives), new)
    if not site.outcomes:
        likeness = script.template, script.gives, as_object, _likeness(script.operands)
        (precedents := state.profile.precedents.setdefault(likeness, {}))[site] = None
        learnt = next((other.outcomes for other in precedents if other.outcomes), [])
        site.outcomes += [each for each in learnt if not each.is_raised and not each.has(ResultKind.GIVEN_BACK)]
    site.changes, site.is_outlined = script.changes, script.is_outlined
    site.written |= {n for n, array in enumerate(arrays) if any(same(array, each) for each in script.target_options)}
    return site


def _site_at(key: Hashable, new: Site) -> Site:
    """One that has written or kept its copies, and now gets its arrays in another way, is another site."""
    known = session().profile.sites
    site = known.setdefault(key, new)
    if site.kept or site.written:
        new.predecessor = site
        return site if site.sharing == new.sharing else known.setdefault((key, new.sharing), new)
    site.sharing = new.sharing
    return site


def _note_changes(script: Script, may_write: bool) -> None:
    """What the script may change of the objects that Python holds. With `may_write`, that includes arrays."""
    state = session()
    state.heap.has_changed |= script.changes is Changes.ANYTHING
    state.hints.learn(state.heap.hoisted if state.heap.has_changed else ())
    if may_write or script.may_run_anything:
        state.heap.lent.overwrite(None)
    if may_write:
        state.hints.learn(state.heap.kept_twice, HELD_BY_PYTHON)
        state.heap.kept.overwrite(None)


def _note_kept(cell: Cell) -> None:
    """Python has a copy. If either side writes, the array must be Python's from the start."""
    state, aliases = session(), [cell, *cell.may_alias]
    hints = {state.heap.makers[each] for each in aliases if each in state.heap.makers}
    hints |= {Hint(Decision.ESCAPE, taken.source.path) for taken in captured().inputs if taken.cell in aliases}
    state.hints.learn(cell.may_alias.get(state.heap.lent, ()), HELD_BY_PYTHON)
    if state.heap.kept not in cell.may_alias:
        state.heap.first_kept.update([cell] if cell.backing else [])
    elif cell not in state.heap.first_kept:
        state.heap.kept_twice |= hints
    for alias in aliases:
        state.heap.kept.pair(alias, frozenset([HELD_BY_PYTHON, *hints]))


def update_kept(mark: int) -> None:
    """Store what has been written since the mark in the arrays that Python has kept, if it has one for each."""
    heap = session().heap
    cells = [place for place in written_since(mark) if isinstance(place, Cell) and heap.kept in place.may_alias]
    is_plain = (c in heap.first_kept and len(c.may_alias) == 1 and not isinstance(c.value, Clobbered) for c in cells)
    if cells and all(is_plain):
        heap.kept.store(None)
        execute(Script.output(f"({'{}, ' * len(cells)})", tuple(map(Array, cells))), None)


def _likeness(value: Value) -> Hashable:
    """Equal for operands on which a script is likely to give the same type."""
    if isinstance(value, Closure):
        return value.node or value.original
    if isinstance(value, Intrinsic):
        return type(value), *(_likeness(getattr(value, name)) for name in value.wrapped)
    if record := parts(value):
        return record[0], *map(_likeness, record[1])
    if is_numeric(value):
        return class_of(value), getattr(value, "dtype", None), getattr(value, "ndim", 0)
    return value if is_static(value) and isinstance(value, Hashable) else class_of(value)


def has_effects_inside() -> bool:
    """Whether the present call has been staged with sites that must not run again, and so should stay inlined."""
    here = session().stack.position
    inner = (site for site in session().profile.sites.values() if not site.repeatable)
    return any(len(site.position) > len(here) and site.position[: len(here)] == here for site in inner)


def _describer(site: Site, gives: type | None, as_object: bool) -> Describe:
    if gives is type(None):
        describe, known = result_types.describe_nothing, [NOTHING]
    elif as_object or gives not in (None, bool, int, float):
        describe, known = result_types.describe_object, [Outcome(ResultKind.OBJECT, gives)] if gives else []
        site.outcomes[:] = [each for each in site.outcomes if each.form is ResultKind.OBJECT or each.is_raised]
    else:
        describe, known = describe_any, [Outcome(ResultKind.PYTHON, gives)] if gives else []
    site.outcomes += [outcome for outcome in known if outcome not in site.outcomes]
    return describe


def _build(outcome: Outcome, atoms: Iterator[Atom], arguments: Sequence[Array], shared: frozenset[int]) -> Value:
    match outcome.form:
        case ResultKind.CONSTANT:
            return cast(Value, outcome.detail)
        case ResultKind.GIVEN_BACK:
            return arguments[int(outcome.detail)]
        case ResultKind.PYTHON | ResultKind.SCALAR:
            return Scalar(next(atoms), outcome.form is ResultKind.PYTHON)
        case ResultKind.TUPLE:
            return rebuilt(outcome.detail[0], [_build(item, atoms, arguments, shared) for item in outcome.detail[1:]])
        case ResultKind.ARRAY:
            cell = Cell(
                next(atoms), order=C_ORDER if outcome.detail[1] < 2 else AxisOrder(outcome.detail[3]).as_guess()
            )
            if outcome.detail[2] is not None:
                array, is_lent = next(atoms), outcome.detail[2] is Holder.PYTHON or len(shared) == len(arguments)
                if is_lent or not shared:
                    cell.back_with(PyObject(array, np.ndarray if is_lent else None))
            if outcome.detail[2] is Holder.PYTHON or (outcome.detail[2] and not arguments):
                cell.pair(session().heap.lent, frozenset([hint_here(Decision.ESCAPE)]))
            for argument in arguments if outcome.detail[2] is Holder.ARGUMENT else ():
                cell.pair_transitively(argument.cell, HELD_BY_PYTHON)
            return Array(cell)
    return PyObject(next(atoms), outcome.detail)


def _outcome(tag: Scalar, outcomes: Sequence[Outcome], options: Sequence[Value]) -> Value:
    if not outcomes:  # Until it has run once, the site is a trap.
        session().flow.error = None
        raise branches.Diverged

    def among(numbers: list[int]) -> Value:
        return options[numbers[0]] if len(numbers) == 1 else Variant(tag, {n: options[n] for n in numbers})

    raised = [n for n, outcome in enumerate(outcomes) if outcome.is_raised]
    returned = [n for n in range(len(outcomes)) if n not in raised]
    if raised:
        failed = branches.has_option(Variant(tag, {n: n for n in range(len(outcomes))}), raised.__contains__)
        branches.branch(failed, lambda: exceptions.throw(among(raised)))
    return among(returned)


def make_in_python(box: MutableObject) -> Value:
    """A new container, as a Python object if it is known to be handed to Python later."""
    if not hinted_here(Decision.ESCAPE):
        return box
    contents, template = box.load(), f"{box.kind.__name__}({{}})"
    if box.subtype is not None or box.kind not in (list, set, dict) or not isinstance(contents, list | dict):
        script = Script.maker("{}", box, gives=class_of(box), only_reads=True)
    else:
        items = tuple(box.load().items() if box.kind is dict else contents)
        script = Script.maker(template, items, gives=box.kind, keeps_arrays=True)
    cause = session().profile.reasons.get(hint_here(Decision.ESCAPE), marshalling.ON_PURPOSE)
    reason = f"Python must hold this {(class_of(box) or object).__name__}, since {cause}"
    if cause.startswith(marshalling.ON_PURPOSE):
        return execute(script, None)
    made = execute(script, reason)
    return PyObject(made.atom, made.kind, is_new=True, reason=reason) if isinstance(made, PyObject) else made
