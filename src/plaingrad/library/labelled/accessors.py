"""Indexers, groups and windows: chains of calls that the inspector makes together with the one that ends them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from plaingrad.frontend.operations import interop
from plaingrad.frontend.state.hints import escapes
from plaingrad.frontend.state.session import resolve
from plaingrad.frontend.values.objects import Arguments, ContainerKind, Keywords, MutableObject, Value
from plaingrad.frontend.values.queries import class_of, contents, is_number, items_in
from plaingrad.ir import BOOL, FLOAT
from plaingrad.library.labelled import executor, formats, inspection, methods, operands, reductions
from plaingrad.library.labelled.executor import refuse
from plaingrad.library.labelled.expressions import Apply, Invoke
from plaingrad.library.labelled.operands import Accessor, Question, call_of, format_in, is_data, replay, schema_of
from plaingrad.primitives.shapes import StopGradient

INDEXERS = {"loc", "iloc", "at", "iat"}
PROPERTIES = INDEXERS | {"dt", "str", "cat", "coords"}
WINDOWS = {"rolling", "expanding"}
GROUPS = {"groupby", "resample", *WINDOWS}
_NAMING_COLUMNS = ("by", "group", "keys", "on")
Step = tuple[Any, ...]


def chain_of(box: MutableObject) -> tuple[MutableObject, tuple[Step, ...]]:
    """The object, and the steps that lead from it to this."""
    if box.kind is not Accessor:
        return box, ()
    return cast(MutableObject, resolve(box.load()["owner"])), cast("tuple[Step, ...]", resolve(box.load()["steps"]))


def start_of(box: MutableObject) -> str:
    """The name of the first step, if there is any."""
    return next((step[1] if step[0].callee is getattr else step[0].callee for step in chain_of(box)[1]), "")


def _after(question: Question, start: Any, steps: Sequence[Step]) -> Any:
    return functools.reduce(lambda x, step: Apply(step[0], (x, *question.key(step[1:]))), steps, start)


def expression(question: Question, box: MutableObject, is_real: bool = False, sees_nan: bool = False) -> Any:
    owner, steps = chain_of(box)
    return _after(question, question.key(owner) if is_real else question.data(owner, sees_nan, _keys(box)), steps)


def _options(box: MutableObject) -> dict[str, Value]:
    """Those of the groups or the windows."""
    owner, ((invoke, *given), *_) = chain_of(box)
    count = len(given) - len(invoke.names)
    return methods.by_name(owner, invoke.callee, tuple(given[:count]), dict(zip(invoke.names, given[count:])))


def _keys(box: MutableObject) -> list[int]:
    return _named_parts(chain_of(box)[0], _options(box)) if start_of(box) in GROUPS else []


def _named_parts(box: MutableObject, given: dict[str, Value]) -> list[int]:
    """The parts that the arguments name as keys, whose numbers the library must see."""
    names = [x for name in _NAMING_COLUMNS for x in (given.get(name), *_items(given.get(name)))]
    question, names = Question(), [x for x in names if is_number(x) or type(x) in (str, tuple)]
    if not names or not format_in(box).has_columns:
        return []
    call = Apply(_are_named, (question.data(box), schema_of(box).keys, question.key(tuple(names))))
    return list(np.flatnonzero(interop.constant(executor.evaluate(question, call))))


def _items(value: Value) -> list[Value]:
    return [] if is_data(value := resolve(value)) else list(map(resolve, items_in(contents(value))))


def _are_named(table: Any, keys: tuple[Any, ...], names: tuple[Any, ...]) -> tuple[bool, ...]:
    named = [label in names or (type(label) is tuple and label[0] in names) for label in table]
    is_frame = formats.format_of(type(table)) is formats.FRAME
    return tuple(any(named) if key is None else named[key] if is_frame else key in names for key in keys)


def extended(box: MutableObject, callee: Any, args: Arguments, kwargs: Keywords) -> MutableObject:
    owner, steps = chain_of(box)
    steps = (*steps, (Invoke(callee, tuple(kwargs)), *args, *kwargs.values()))
    made, question = MutableObject(Accessor, {"owner": owner, "steps": steps}, owner.origins), Question()
    made.subtype = ContainerKind(question.ask(inspection.class_of, expression(question, made)))
    for other in question.boxes * (start_of(made) in GROUPS):  # The library has looked at them before any later write.
        made.pair(other, escapes(other))
    return made


def move(box: MutableObject, name: str, args: Arguments, kwargs: Keywords) -> Value:
    are_names = name == "__getitem__" and all(type(key) is str for key in _items(args[0]) or args)
    question, sees_nan = Question(are_names and format_in(box) is formats.FRAME), name in methods.SEES_NAN
    if name in ("set_index", "join"):
        receiver = question.data(box, keys=_named_parts(box, methods.by_name(box, name, args, kwargs)))
    else:
        receiver = expression(question, box, sees_nan=sees_nan)
    rest, keywords = methods.arguments(question, name, getattr(class_of(box), name), args, kwargs)
    return executor.rearrange(question, call_of(name, (receiver, *rest), keywords), name in ("copy", "assign"))


def sort(box: MutableObject, name: str, args: Arguments, kwargs: Keywords) -> Value:
    """The library orders a copy that has real keys, and the numbers follow by position."""
    question, given = Question(), methods.by_name(box, name, args, kwargs)
    if "axis" in given or not format_in(box).is_pandas:
        refuse(f"{name} along this axis")
    keys = _columns(box, given.get("by", given.get("columns"))) if format_in(box) is formats.FRAME else [0]
    parts = [StopGradient()(x) if x.dtype.kind == "f" else x for x in operands.parts_in(box)]
    keyed = question.data(operands.new_data(operands.labels_in(box), parts, box.origins), keys=keys)
    options = {key: question.key(x) for key, x in given.items()}
    return executor.rearrange(question, call_of(_in_order, (question.data(box), keyed, name), options))


def _columns(box: MutableObject, names: Value) -> list[int]:
    if not all(type(name) in (str, int) for name in (_items(names) if class_of(names) is list else [names])):
        refuse("a key that is not named by a string or an int")
    return _named_parts(box, {"by": names})


def _in_order(table: Any, keyed: Any, name: str, /, ignore_index: bool = False, **options: Any) -> Any:
    if keyed.ndim == 1:
        order = getattr(keyed.reset_index(drop=True), name)(**options).index
    else:
        order = getattr(keyed.assign(_position_=np.arange(len(keyed))), name)(**options)["_position_"]
    moved = table.take(np.asarray(order))
    return moved.reset_index(drop=True) if ignore_index else moved


def merge(left: MutableObject, name: str, args: Arguments, kwargs: Keywords) -> Value:
    question, given = Question(), methods.by_name(left, name, args, kwargs)
    tables = []
    for side, table in ("left", left), ("right", given.pop("right", None)):
        if not is_data(table):
            refuse("a merge with anything but a table")
        keys = [] if given.get(f"{side}_index") is True else _columns(table, given.get("on", given.get(f"{side}_on")))
        if any(schema_of(table).dtypes[n].kind in "fc" for n in keys):
            refuse("a merge on floats")
        tables.append(question.data(table, keys=keys))
    return executor.rearrange(question, call_of(name, tables, {key: question.key(x) for key, x in given.items()}))


BY_KEYS = {"sort_values": sort, "nlargest": sort, "nsmallest": sort, "merge": merge}


def write(box: MutableObject, name: str, key: Value, *value: Value) -> None:
    """An assignment to an item or to an attribute, or the deletion of an item."""
    (owner, steps), question = chain_of(box), Question()
    if name == "__setattr__" and (steps or key not in ("name", "index", "columns")):
        refuse(f"an assignment to the attribute {key} of labelled data")
    are_series = format_in(owner) is format_in(key) is formats.SERIES and start_of(box) in ("", "loc")
    if name == "__setitem__" and are_series and is_number(value[0]):
        # As a choice, it needs no mask that the guards can compute.
        if schema_of(owner).dtypes + schema_of(key).dtypes == (FLOAT, BOOL):
            key, value, steps = slice(None), (methods.METHODS["mask"](owner, key, *value),), ()
    receiver, chain = question.data(owner), [(step[0], *question.key(step[1:])) for step in steps]
    given = question.key(key), *map(question.key if name == "__setattr__" else question.data, value)
    executor.write(owner, question, Apply(_written, (receiver, chain, name, *given)))


def _written(owner: Any, steps: Sequence[Step], name: str, *args: Any) -> Any:
    getattr(replay(owner, steps), name)(*args)
    return owner


def reduce(box: MutableObject, name: str, args: Arguments, kwargs: Keywords) -> Value:
    """A statistic of each group or window, which `transform` spreads over the members."""
    (owner, steps), question, options = chain_of(box), Question(), _options(box)
    statistic: Any = args[0] if name in ("transform", "agg") and len(args) == 1 else name
    if statistic not in reductions.STATISTICS or (args and statistic is name):
        refuse(f"{name} with these arguments")
    kwargs = {key: interop.constant(value) for key, value in kwargs.items()}
    reduction, start = reductions.described(statistic, owner, kwargs), question.data(owner, keys=_keys(box))
    call = call_of(name, (groups := _after(question, start, steps), *args), kwargs)
    if start_of(box) in WINDOWS:
        if (
            statistic in ("count", "any", "all")
            or not reduction.skipna
            or "on" in options
            or kwargs.get("numeric_only")
        ):
            refuse(f"{statistic} of these windows")
        options |= {"min_periods": 1}
        lenient = _after(question, start, [(Invoke(start_of(box), tuple(options)), *options.values()), *steps[1:]])
        return reductions.over_windows(reduction, question, call, groups, lenient)
    if format_in(owner) is formats.FRAME and not steps[1:] and len(question.boxes) > 1:
        refuse("grouping all columns by a Series")  # pandas leaves out a column that is that very Series.
    kept = {key: kwargs[key] for key in kwargs.keys() & {"numeric_only", "keep_attrs"}}
    probe = call_of(name, (groups, "max"), kept) if args else call_of("max", (groups,), kept)
    return reductions.over_groups(reduction, question, call, probe, groups, start)
