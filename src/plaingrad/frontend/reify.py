"""Reification: stages a call as a region of its own, with its effects as extra results, for a transform to work on."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar, cast

from plaingrad.frontend.capture.slices import Passed
from plaingrad.frontend.codegen import write_back
from plaingrad.frontend.control import branches, traps
from plaingrad.frontend.control.edges import Edge, older_places
from plaingrad.frontend.control.joins import Join
from plaingrad.frontend.state.session import Split, narrowed, session, undo, undo_mark
from plaingrad.frontend.structures import dynamic_lists, mixed_numbers
from plaingrad.frontend.structures.dynamic_lists import in_dtype
from plaingrad.frontend.structures.layouts import Layout, layout_of, types_in
from plaingrad.frontend.structures.pytrees import LEAF, Tree, children_of, flatten, needs_its_type
from plaingrad.frontend.values.callables import StagedCallable
from plaingrad.frontend.values.objects import DEAD, MutableObject, Value, Variant
from plaingrad.frontend.values.queries import is_stand_in, is_static, map_items
from plaingrad.ir import Atom, Builder, Region, current_builder, cursor
from plaingrad.ir.graph import clock
from plaingrad.primitives import views
from plaingrad.primitives.checks import require
from plaingrad.primitives.cloning import inline
from plaingrad.primitives.control import conform
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.places import Cell, Place, Shared
from plaingrad.staging.staged import Array, Scalar, Staged, lift, wrap

VARIANT_RESULT = "the type of a transformed function's result depends on the path taken"

T = TypeVar("T")
Path = tuple[Hashable, ...]  # The keys that lead to a part of a value.


@dataclass
class Reified:
    """The region takes the inputs, and may read outer values. Its results come in three groups.

    First are the `outputs`, the leaves of what the call returned. Then come the final contents of the inputs that
    it has `written`, and last the state of whatever else it has changed, such as a captured array. An output whose type
    depends on the path is widened, and the state ends with the other leaves of its layout in `types`.
    """

    region: Region
    inputs: list[Staged]
    outputs: list[Staged]  # As they are inside the region, which tells their types.
    tree: Tree
    written: list[int]
    state: Join
    aliases: dict[Shared, list[Shared]]  # For the cell of a parameter, that of the input.
    outer: dict[Path, MutableObject]  # The containers in the result that are older than the call.
    types: dict[int, Layout]  # By the number of the output.
    caller: Builder

    @property
    def changes_state(self) -> bool:
        return bool(self.state.places)

    def split(self, results: Sequence[Atom]) -> tuple[Sequence[Atom], Sequence[Atom], Sequence[Atom]]:
        first, second = len(self.outputs), len(self.outputs) + len(self.written)
        return results[:first], results[first:second], results[second:]

    def finish(self, results: Sequence[Atom]) -> Value:
        """Make the call's writes, given the results of the region or of a transform of it, and return its value."""
        self._write(results)
        values: list[Value] = [*self.values(results[: len(self.outputs)])]
        for n, leaves in self.typed_leaves(results).items():
            values[n] = dynamic_lists.build(self.types[n], [lift(values[n]), *map(wrap, leaves)])
        return self._with_outer(self.tree.unflatten(values), self.tree, ())

    def _write(self, results: Sequence[Atom]) -> None:
        _, contents, state = self.split(results)
        self.state.enter([conform(atom, type) for atom, type in zip(state, self.state.types)])
        for position, atom in zip(self.written, contents):
            views.assign(cast(Array, self.inputs[position]), wrap(conform(atom, self.inputs[position].type)))

    @contextmanager
    def returned(self, results: Sequence[Atom]) -> Iterator[None]:
        """What the block emits, such as a backward sweep, has the frame state in which the call has made its writes."""
        builder, describe = current_builder(), self.caller.frame_state
        before = builder.frame_state
        if describe is not None and (self.written or self.changes_state):
            mark = undo_mark()
            self._write(results)
            state = describe()
            undo(mark)
            builder.frame_state = lambda: state
        try:
            yield
        finally:
            builder.frame_state = before

    def in_own_dtype(self, results: Sequence[Atom], n: int, derivative: Staged) -> Value:
        """A derivative of output `n`, in the dtype that this output has on the path taken."""
        if n not in self.types:
            return derivative
        options: dict[int, Value] = {t.tag: in_dtype([derivative], t.dtype) for t in types_in(self.types[n])}
        tag = Scalar(self.typed_leaves(results)[n][0])
        return Variant(tag, options, widened=None if derivative.ndim else cast(Scalar, derivative))

    def is_always_complex(self, n: int) -> bool:
        dtypes = [t.dtype for t in types_in(self.types[n])] if n in self.types else [self.outputs[n].dtype]
        return all(dtype.kind == "c" for dtype in dtypes)

    def require_real(self, results: Sequence[Atom], count: int, message: str) -> None:
        """Raise a `TypeError` at run time if the path taken has made one of the first outputs complex."""
        for n, leaves in self.typed_leaves(results).items():
            for each in types_in(self.types[n]):
                if n < count and each.dtype.kind == "c":
                    require(wrap(leaves[0]) != each.tag, TypeError, message)

    def typed_leaves(self, results: Sequence[T]) -> dict[int, list[T]]:
        """For each output in `types`, the results that are the leaves of its layout but the first."""
        rest = iter(results[len(self.outputs) + len(self.written) + len(self.state.types) :])
        return {n: [next(rest) for _ in layout.leaves[1:]] for n, layout in self.types.items()}

    def _with_outer(self, value: Value, tree: Tree, path: Path) -> Value:
        """A part of the result, with the outer containers themselves in the place of their copies."""
        if not any(other[: len(path)] == path for other in self.outer):
            return value
        if path in self.outer:
            return self.outer[path]
        items = children_of(value) or {}
        shell = Tree(tree.kind, tree.keys, (LEAF,) * len(tree.keys), subtype=tree.subtype)
        return shell.unflatten(self._with_outer(items[k], t, (*path, k)) for k, t in zip(tree.keys, tree.children))

    def values(self, outputs: Sequence[Atom]) -> list[Staged]:
        """The leaves of the result. Each array is a copy, and so may alias those whose memory it had."""
        values, known = list(map(like, self.outputs, outputs)), dict(self.aliases)
        for model, value in zip(self.outputs, values):
            if isinstance(model, Array) and isinstance(value, Array):
                if value.ndim == model.ndim:
                    value.cell.order = views.order_of(model)
                for alias in [model.cell, *model.cell.may_alias]:
                    for other in known.get(alias, [alias] if alias.created_at < self.state.start else []):
                        value.cell.pair_transitively(other, views.RETURNED_ALIAS)
                known[model.cell] = [*known.get(model.cell, [model.cell]), value.cell]
        return values


def like(model: Staged, atom: Atom) -> Staged:
    """A new value of the same Python type as `model`."""
    return Array(Cell(atom)) if isinstance(model, Array) or atom.type.shape else Scalar(atom, model.weak)


def reify(action: Callable[[list[Staged]], Value], inputs: Sequence[Value], keeps_types: bool = True) -> Reified:
    """Stage `action` on parameters that stand for `inputs`, which are numbers and arrays.

    If the call never returns, it is staged on the inputs themselves, and staging does not go on after it.
    """
    staged = list(map(lift, inputs))
    result, parent = Place(DEAD), current_builder()
    start, mark = next(clock), undo_mark()
    cursor.builder = builder = Builder(parent)
    try:
        write_back.describe_once_changed(builder)
        params = [like(value, builder.param(value.type)) for value in staged]
        session().part(Passed).update(zip(builder.params, (value.atom for value in staged)))
        arrays = [(p, v) for p, v in zip(params, staged) if isinstance(p, Array) and isinstance(v, Array)]
        for param, value in arrays:
            param.cell.order, param.cell.writeable = views.order_of(value), value.cell.writeable
        with session().stack.using(catching=(), is_transformed=True):
            alive = branches.contain(lambda: result.store(traps.unless_none(action(params))))
        leaves, tree = _flatten_result(result.value) if alive else ([], Tree())
        types = {n: layout_of(leaf) for n, leaf in enumerate(leaves) if needs_its_type(leaf)}
        parts = {n: _leaves_in(leaves[n], layout) for n, layout in types.items()}
        outputs = [parts[n][0] if n in parts else lift(mixed_numbers.widened(leaf)) for n, leaf in enumerate(leaves)]
        extras = [leaf.atom for each in parts.values() for leaf in each[1:] if keeps_types]
        outer = _outer_containers(result.value, start) if alive else {}
        cells = {n: param.cell.load() for n, param in enumerate(params) if isinstance(param, Array)}
        written = [n for n, atom in cells.items() if alive and atom is not builder.params[n]]
        results = [*(output.atom for output in outputs), *(cells[n] for n in written)]
    finally:
        cursor.builder = parent
    result.store(DEAD)
    edge = Edge(builder, undo(mark))
    if not alive:
        inline(builder.finish([]), [value.atom for value in staged])
        raise branches.Diverged
    changed = [place for place in older_places([edge], start) if edge.value(place) is not place.value]
    state = Join([edge], changed, start, session().stack.position)
    region = builder.finish([*results, *state.atoms(0), *extras])
    _require_whole(region)
    _require_separate(staged, written, changed, region)
    aliases: dict[Shared, list[Shared]] = {param.cell: [value.cell] for param, value in arrays}
    return Reified(region, staged, outputs, tree, written, state, aliases, outer, types if keeps_types else {}, parent)


@contextmanager
def written_through(copy: Value, original: Value) -> Iterator[None]:
    """What the block does to the copy, it does to the original, even if it raises. It is all of a reified call."""
    pairs = list(_paired(copy, original))
    originals = {id(mine): theirs for mine, theirs in pairs if isinstance(mine, MutableObject | Array)}

    def write_through(with_arrays: bool = True) -> None:
        for mine, theirs in pairs:
            if isinstance(mine, MutableObject) and mine.is_touched:
                has_items = isinstance(items := mine.load(), list | dict)
                new = map_items(items, lambda item: originals.get(id(item), item)) if has_items else items
                cast(MutableObject, theirs).overwrite(new)
            elif with_arrays and isinstance(mine, Array) and isinstance(theirs, Array) and mine.cell.is_touched:
                views.assign(theirs, wrap(conform(mine, theirs.type)))

    with session().stack.using(write_throughs=(*session().stack.write_throughs, write_through)):
        yield
    write_through(with_arrays=False)  # Those are among the region's results.


def _paired(copy: Value, original: Value) -> Iterator[tuple[Value, Value]]:
    yield copy, narrowed(original)
    if mine := children_of(copy):
        for pair in zip(mine.values(), (children_of(original) or {}).values()):
            yield from _paired(*pair)


def _outer_containers(value: Value, start: int, path: Path = ()) -> dict[Path, MutableObject]:
    value = _as_numbers(value)
    if is_stand_in(value):
        return {}
    if isinstance(value, MutableObject) and value.created_at < start:
        return {path: value}
    items = (children_of(value) or {}).items()
    return {at: box for key, item in items for at, box in _outer_containers(item, start, (*path, key)).items()}


def _as_numbers(value: Value) -> Value:
    """In a variant of numbers and of arrays with no axes, such as a spline gives, those arrays become scalars."""
    options = mixed_numbers.options_of(value := narrowed(value))
    others = [option for option in options if not mixed_numbers.type_of(option)]
    if not 0 < len(others) < len(options) or not all(type(other) is Array and not other.ndim for other in others):
        return value
    return branches.switch(value, lambda option: Scalar(option.atom) if isinstance(option, Array) else option)


def _flatten_result(result: Value) -> tuple[list[Value], Tree]:
    try:
        leaves, tree = flatten(result, keeps_variants=True, prepare=_as_numbers)
    except Split:
        raise Unsupported(VARIANT_RESULT) from None

    def is_plain(tree: Tree) -> bool:
        return (is_static(tree.other) or isinstance(tree.other, StagedCallable)) and all(map(is_plain, tree.children))

    if not is_plain(tree):
        raise Unsupported("a transformed function returns a Python object")
    return leaves, tree


def _leaves_in(leaf: Value, layout: Layout) -> list[Staged]:
    if mixed_numbers.is_mixed(leaf):
        return dynamic_lists.leaves_of(leaf, layout)
    leaves = branches.switch(leaf, lambda array: tuple(dynamic_lists.leaves_of(array, layout)))
    return list(cast("tuple[Staged, ...]", leaves))


def _require_whole(region: Region) -> None:
    """A transform needs the body of each function that the region calls."""
    seen: set[object] = set()
    pending = [region]
    while pending:
        for callee in {node.primitive.callee for node in pending.pop().walk()} - {None, *seen}:
            if not hasattr(callee, "body"):
                raise Unsupported("a function calls itself through a transform, to a depth that depends on the data")
            seen.add(callee)
            pending.append(callee.body)


def _require_separate(inputs: list[Staged], written: list[int], changed: list[Place], region: Region) -> None:
    """Each input has its own cell in the region, which is wrong if it is written and has another name there."""
    cells = [value.cell if isinstance(value, Array) else None for value in inputs]
    for n, cell in enumerate(cells):
        shared = cell is not None and (cells.count(cell) > 1 or cell.value in region.free)
        if (n in written and shared) or cell in changed:
            raise Unsupported("a transformed function writes an argument that it also reaches by another name")
