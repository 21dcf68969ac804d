"""The executor: stages the inspector's plans for operations that move numbers, or that combine them one by one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, cast

import numpy as np

from plaingrad.frontend.capture.captures import adopt
from plaingrad.frontend.interpreter import calls
from plaingrad.frontend.operations import interop
from plaingrad.frontend.state.hints import Decision, escapes
from plaingrad.frontend.state.session import hint_here, hinted_here, resolve, session
from plaingrad.frontend.values.objects import MutableObject, Value
from plaingrad.frontend.values.queries import class_name, is_number, same
from plaingrad.library.labelled import inspection
from plaingrad.library.labelled.expressions import Apply
from plaingrad.library.labelled.formats import PLAIN, SERIES, format_of
from plaingrad.library.labelled.inspection import Gather, Known, Result, View
from plaingrad.library.labelled.operands import (
    Labels,
    Question,
    format_in,
    inspected,
    is_data,
    labels_in,
    new_data,
    parts_in,
    schema_of,
)
from plaingrad.primitives import views
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Array, Scalar, Staged, lift, wrap_array


def refuse(what: str) -> NoReturn:
    raise Unsupported(f"{what} is not compiled")


def fresh(value: Any, dtype: Any = None) -> Array:
    return wrap_array(lift(value).astype(dtype or lift(value).dtype).atom)


def finish(result: Result, parts: Sequence[Array], owners: Sequence[MutableObject] = ()) -> Value:
    """The value with these parts. Python must hold the `owners` too if it holds this, since it could change them."""
    cls = (schema := result.template.schema).cls
    if schema.is_numeric and format_of(cls) is PLAIN:
        return parts[0] if cls is np.ndarray else adopt(Scalar(parts[0].atom, weak=not issubclass(cls, np.generic)))
    if format_of(cls).copies_on_write:
        owners = ()
    elif (owners or any(n is not None for n in result.shared)) and hinted_here(Decision.ESCAPE):
        raise Unsupported(f"Python must hold this {cls.__name__}")
    return new_data(result.template, parts, frozenset([session().stack.position]).union(*(x.origins for x in owners)))


def evaluate(question: Question, call: Any, is_new: bool = False) -> Value:
    """The result of a call that reads no numbers of the graph's. It may be a view, unless `is_new`."""
    result, owners = question.ask(inspection.value, call), question.boxes * (not is_new)
    if isinstance(result, inspection.Constant):
        return cast(Value, result.value)
    if isinstance(result, list):
        return calls.call(list, tuple(result))
    is_pandas = format_of(result.template.schema.cls).is_pandas
    return finish(result, [_lent(fresh(part.array), owners * (not is_pandas)) for part in result.parts], owners)


def _lent(array: Array, owners: Sequence[MutableObject]) -> Array:
    """A copy of what may be a view of the owners. If the program writes to it, Python takes over."""
    if owners:
        array.cell.pair(session().heap.lent, escapes(*owners) | {hint_here(Decision.ESCAPE)})
    return array


def move(plan: Any, operands: Sequence[Staged], dtype: Any = None) -> Staged:
    """The numbers that the plan selects. Where there are holes, they are floats."""
    if isinstance(plan, Known):
        return fresh(plan.array)
    if isinstance(plan, View):
        source = operands[plan.source]
        return cast(Staged, plan.apply(source if isinstance(source, Array) else wrap_array(source.atom)))
    sources: list[Any] = [np.ravel(cast(Any, operands[n])) for n in plan.sources] or [lift(np.zeros(1))]
    common = dtype or np.result_type(*(source.dtype for source in sources))
    flat = np.concatenate([source.astype(common) for source in sources]) if sources[1:] else sources[0]
    if plan.has_holes and common.kind == "b":
        refuse("the alignment of bools that lack some labels")
    picked = flat[plan.positions]
    return cast(Staged, np.where(plan.positions < 0, np.nan, picked) if plan.has_holes else picked)


def _moved(question: Question, result: Result, target: MutableObject | None = None) -> list[Array]:
    """The parts of a rearrangement, which share memory where the library's do. `target` is what it has written."""
    operands, parts, schema = question.operands, [], result.template.schema
    for plan, dtype, shared in zip(result.parts, schema.dtypes, result.shared):
        part = move(plan, operands, dtype)
        sources = [] if isinstance(plan, Known) else [plan.source] if isinstance(plan, View) else plan.sources
        given = [operands[n] for n in sources if isinstance(adopt(operands[n]), Staged)]
        if not all(np.can_cast(x.dtype, dtype) for x in given):
            refuse("a conversion that may lose digits")
        own = [operands[n].dtype for n in sources if n in question.owners]
        if format_of(schema.cls).is_pandas and own and own[0] != dtype and any(isinstance(x, Scalar) for x in given):
            refuse("a result whose dtype depends on the numbers")
        if shared is None:
            is_label = isinstance(plan, Known) and not format_of(schema.cls).is_pandas
            parts.append(_lent(fresh(part, dtype), question.boxes * is_label))
        elif isinstance(plan, View) and plan.source == shared:
            parts.append(cast(Array, part))
        elif target is not None and question.owners.get(shared) is target:
            parts.append(_overwritten(target, cast(Array, operands[shared]), fresh(part, dtype)))
        else:
            parts.append(fresh(part, dtype))
            parts[-1].cell.pair_transitively(cast(Array, operands[shared]).cell, views.UNKNOWN_LAYOUT)
        if shared is not None and shared not in question.owners:
            inspected().exposed.add(cast(Array, operands[shared]).cell)
    return parts


def _overwritten(box: MutableObject, old: Array, new: Array) -> Array:
    """The part after the library has written to it. pandas does that in place only if no other object shares it."""
    if not format_in(box).is_pandas:
        views.assign(old, new)
        return old
    if not format_in(box).copies_on_write or inspected().exposed & {old.cell, *old.cell.may_alias}:
        refuse(f"a write to a {class_name(box)} that shares its memory")
    return new


def rearrange(question: Question, call: Any, is_copy: bool = False) -> Value:
    """An operation that only moves numbers. Unless it `is_copy`, pandas may give a view where the sample is none."""
    result = question.ask(inspection.rearrangement, call)
    is_new = all(n is None and not isinstance(plan, Known) for n, plan in zip(result.shared, result.parts))
    is_plain = result.template.schema.is_numeric and not any(format_in(box).is_pandas for box in question.boxes)
    is_new &= is_plain or (is_copy and bool(result.parts))
    return finish(result, _moved(question, result), () if is_new else question.boxes)


def write(box: MutableObject, question: Question, call: Any) -> None:
    """`call` changes the box's object, and returns it."""
    try:
        result = question.ask(inspection.rearrangement, call)
    except inspection.Raised as error:  # The samples may be at fault.
        raise Unsupported(str(error)) from None
    if not format_in(box).is_pandas and any(isinstance(plan, Known) for plan in result.parts):
        refuse("a write to coordinates")
    if not format_in(box).copies_on_write and len(box.origins) > 1 and not result.template.schema.is_numeric:
        refuse("a write to labels that another object may share")
    _store(box, result.template, _moved(question, result, box))


def _store(box: MutableObject, labels: Labels, parts: Sequence[Array]) -> None:
    if labels is not labels_in(box) or not same(tuple(parts), tuple(parts_in(box))):
        box.overwrite({"parts": tuple(parts), "labels": labels})


def as_array(box: MutableObject, may_be_kept: bool) -> Value:
    """`np.asarray(box)`. Unless it `may_be_kept`, it is only read, and at once."""
    schema, question = schema_of(box), Question(ignores_rows=True)
    is_whole = schema.is_numeric and schema.keys == (None,)
    array = parts_in(box)[0] if is_whole else rearrange(question, Apply(np.asarray, (question.data(box),)))
    if not (may_be_kept and format_in(box).is_pandas and isinstance(array, Array)) or len(set(schema.dtypes)) > 1:
        return array
    inspected().exposed.update(part.cell for part in parts_in(box))
    if format_in(box) is SERIES and SERIES.copies_on_write:
        return cast(Array, np.broadcast_to(array, cast(Any, array.shape)))  # It is read-only.
    return _lent(fresh(array), [box])  # Whether it is a view depends on how pandas has laid out its blocks.


def elementwise(
    function: Callable[..., Any],
    compute: Callable[..., Any],
    values: Sequence[Value],
    axis: Value = None,
    target: MutableObject | None = None,
    allows_holes: bool = True,
) -> Value:
    """The library's `function` aligns the values, and `compute` does the same to arrays. It updates the `target`."""
    question, values = Question(ignores_rows=True), list(map(resolve, values))
    if any(is_data(x) and not schema_of(x).is_numeric for x in values):
        refuse("arithmetic between numbers and labels")
    given = [x if x is None or is_data(x) or is_number(x) else lift(interop.export(x)) for x in values]
    expressions = list(map(question.data, given))
    are_placed = [is_data(x) or (isinstance(x, Array) and x.ndim > 0) for x in given]
    placed = tuple(each for each, is_placed in zip(expressions, are_placed) if is_placed)
    result = question.ask(inspection.alignment, Apply(function, tuple(expressions)), placed, question.key(axis))
    parts = []
    for plans, dtype in zip(result.parts, result.template.schema.dtypes):
        if not allows_holes and any(isinstance(plan, Gather) and plan.has_holes for plan in plans):
            refuse("a choice between operands that lack some labels")
        arrays = (move(plan, question.operands) for plan in plans)
        part = lift(compute(*(next(arrays) if is_placed else x for x, is_placed in zip(given, are_placed))))
        if part.dtype != dtype and not (target and np.can_cast(part.dtype, dtype, "same_kind")):
            refuse(f"an operation on labelled data that gives {dtype}, where NumPy gives {part.dtype},")
        parts.append(fresh(part, dtype))
    if target is None:
        return finish(result, parts)
    if not format_in(target).copies_on_write:
        parts = [_overwritten(target, *pair) for pair in zip(parts_in(target), parts, strict=True)]
    _store(target, result.template, parts)
    return target
