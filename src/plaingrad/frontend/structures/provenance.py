"""Provenance of copies: which array from outside one stands for, and in what order NumPy would hold it.

Where the path taken decides either, it is a variant. For the items of a list that is held as rows, a column of tokens
says it, and has their serial numbers in its high bits. That column is kept only once an epilogue has asked for it.

    before:  xs = push(xs, x)
    after:   xs = push(xs, x);  tokens = push(tokens, 1 if x is the argument else 0)
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, cast

import numpy as np

from plaingrad.frontend.state.hints import Decision, Hint
from plaingrad.frontend.state.session import narrowed, session
from plaingrad.frontend.structures import serials
from plaingrad.frontend.structures.mixed_numbers import options_of, retagged, select
from plaingrad.frontend.values.objects import EXTERNAL, MutableObject, Poison, PyObject, Value, Variant
from plaingrad.ir import INDEX
from plaingrad.primitives.elementwise import not_equal, where
from plaingrad.primitives.indexing import read_item, write_item
from plaingrad.primitives.shapes import zeros
from plaingrad.primitives.strides import order_of_view
from plaingrad.staging.axis_order import C_ORDER, UNKNOWN_ORDER, AxisOrder, meet
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.places import Cell, Place, Shared
from plaingrad.staging.staged import Array, Int, Scalar, Staged, lift, wrap_array

UNTRACED = "it may share memory with an array from outside, in a way that is not recorded"
KEEP_TOKENS = Hint(Decision.EXACT, "the items of lists")
MEANING_BITS = 12


def outside_aliases(place: Shared) -> list[Shared]:
    """The arrays and containers from before the call with which it may share memory."""
    older = (alias for alias in place.may_alias if alias.created_at == EXTERNAL)
    return [each for each in older if (each.source if isinstance(each, Cell) else isinstance(each, MutableObject))]


def source_in(array: Array) -> Value:
    """The source of the array from outside that this is, None if it is new, `UNTRACED`, or a variant of those.

    For a column it may be the column of tokens.
    """
    whole: Value = array.cell.source
    if whole is None:
        return UNTRACED if outside_aliases(array.cell) else None
    return UNTRACED if array.steps else whole


def is_traced(source: Value) -> bool:
    return not any(each is UNTRACED or isinstance(each, Poison | Array) for each in options_of(narrowed(source)))


def backing_of(cell: Cell) -> Value:
    """The array that Python has for the cell. It may be None, at run time too."""
    return cell.backing and narrowed(cell.backing.value)


def is_lent(backing: Value) -> bool:
    """Whether it is Python's own memory, which compiled code only reads. Any other is one that Python was handed."""
    return isinstance(backing, PyObject) and backing.kind is np.ndarray


def backings(arrays: Mapping[int, Array], read: Callable[[int, Place], Value]) -> dict[int, Value]:
    """By edge, that of a join's copy of the arrays. It is lent on all edges or none, as nothing may be stored in it."""
    found = {k: None if a.steps or a.cell.backing is None else read(k, a.cell.backing) for k, a in arrays.items()}
    is_always_lent = all(map(is_lent, found.values()))
    return {k: each if is_always_lent or not is_lent(each) else None for k, each in found.items()}


def order_in(array: Array) -> AxisOrder | Variant:
    """That of the array, which may depend on the path taken."""
    if type(array) is not Array:
        return UNKNOWN_ORDER
    order = narrowed(array.cell.order)
    if isinstance(order, Variant):
        return one_of(order.tag, {tag: order_of_view(array, cast(AxisOrder, o)) for tag, o in order.options.items()})
    return order_of_view(array, order if isinstance(order, AxisOrder) else UNKNOWN_ORDER)


def orders_of(order: AxisOrder | Variant) -> list[AxisOrder]:
    return cast("list[AxisOrder]", options_of(order))


def needs_tag(orders: Sequence[AxisOrder]) -> bool:
    """Whether to tell these orders apart at run time. What a transform returns need not keep its order."""
    return len({(order.axes, order.repeated) for order in orders}) > 1 and not session().stack.is_transformed


def one_of(tag: Scalar, orders: Mapping[int, AxisOrder | Variant]) -> AxisOrder | Variant:
    """The order that the tag chooses."""
    distinct = list(dict.fromkeys(each for order in orders.values() for each in orders_of(order)))
    if not needs_tag(distinct):
        return meet(distinct)
    if not any(isinstance(order, Variant) for order in orders.values()):
        return Variant(tag, dict(orders))
    inner = {number: _numbered(order, distinct.index) for number, order in orders.items()}
    return Variant(Scalar(lift(select(tag, inner)).atom), dict(enumerate(distinct)))


def _numbered(value: Value, number: Callable[[Any], int]) -> Staged:
    """The number of the option that the value has."""
    options = value.options if isinstance(value, Variant) else {0: value}
    return lift(retagged(value, {tag: number(option) for tag, option in options.items()}))


def laid_out(array: Any, axes: tuple[int, ...]) -> Any:
    """A copy of a real array, with these as the `axes` of its order."""
    return array.transpose(axes).copy().transpose(np.argsort(axes)) if axes else array.copy()


class Meanings(list[Hashable]):
    """By token, the source of an array from outside or the order of a new one."""

    def __init__(self) -> None:
        super().__init__([C_ORDER])

    def token(self, meaning: Hashable) -> int:
        if meaning not in self:
            if isinstance(meaning, AxisOrder):  # An item that has been read already may have this order too.
                session().hints.learn([Hint(Decision.EXACT, meaning)])
            if len(self) >> MEANING_BITS:
                raise Unsupported(f"lists hold more than {len(self)} different arrays from outside")
            self.append(meaning)
        return self.index(meaning)


def token_of(array: Array) -> Staged | None:
    """None unless tokens are kept, and one can describe the array."""
    if not session().hints.has(*KEEP_TOKENS) or not is_traced(source := narrowed(source_in(array))):
        return None
    outside = _tokens(source)
    token = where(not_equal(outside, 0), outside, _tokens(order_in(array) if array.ndim > 1 else None))
    if not serials.are_kept():
        return token
    return None if (serial := serials.serial_of(array)) is None else lift(token + (serial << MEANING_BITS))


def _tokens(value: Value) -> Staged:
    return _numbered(value, lambda option: session().part(Meanings).token(option or C_ORDER))


def tokens_of(column: Array) -> Array | None:
    return column.cell.source if isinstance(column.cell.source, Array) and not column.steps else None


def inherit(new: Array, old: Array, change: Callable[..., Staged], *items: Staged) -> None:
    """`new` is `change(old, *items)`, and so are its tokens."""
    arrays = [item for item in items if isinstance(item, Array)]
    _note_orders(new, [old, *arrays])
    tokens = [tokens_of(old), *map(token_of, arrays)]
    if len(arrays) == len(items) and all(each is not None for each in tokens):
        new.cell.source = wrap_array(change(*tokens).atom)


def describe(column: Array, items: Mapping[int, Staged]) -> Array:
    """The column, which has just been made with these items at these positions, and with zeros at any others."""
    arrays = {n: item for n, item in items.items() if isinstance(item, Array)}
    _note_orders(column, list(arrays.values()))
    if column.ndim > 1 and session().hints.has(*KEEP_TOKENS):
        tokens = zeros(column.shape[:1], INDEX)
        for n, array in arrays.items():
            if (token := token_of(array)) is None:
                return column
            tokens = write_item(tokens, n, token)
        column.cell.source = wrap_array(tokens.atom)
    return column


def _note_orders(column: Array, arrays: Sequence[Array]) -> None:
    if not all(order.descends for array in arrays for order in orders_of(order_in(array))):
        column.cell.order = UNKNOWN_ORDER


def recall(item: Array, column: Array, index: Int, is_plain: bool) -> None:
    """The item has just been read from the column. `is_plain` says that it is as it was when it was put there."""
    if is_unordered := item.ndim > 1 and not meet(orders_of(order_in(column))).descends:
        item.cell.order = UNKNOWN_ORDER
        session().hints.learn([KEEP_TOKENS] if is_plain and not session().stack.is_transformed else [])
    if not is_plain or (tokens := tokens_of(column)) is None:
        item.cell.serial = serials.UNNUMBERED if serials.are_kept() else None
        return
    token, number = read_item(tokens, index), session().part(Meanings).token
    if serials.are_kept():
        item.cell.serial, token = token >> MEANING_BITS, token & (2**MEANING_BITS - 1)
    cells = [alias for alias in outside_aliases(column.cell) if isinstance(alias, Cell)]
    item.cell.source = narrowed(_by_token(token, {0: None} | {number(cell.source): cell.source for cell in cells}))
    if is_unordered:
        met = sorted((h.subject for h in session().profile.hints if isinstance(h.subject, AxisOrder)), key=repr)
        orders = {number(order): order for order in (C_ORDER, *met)} | {number(c.source): c.order for c in cells}
        fitting = {n: order for n, order in orders.items() if order.fits(item.ndim)}
        item.cell.order = one_of(_by_token(token, fitting).tag, fitting)


def _by_token(token: Staged, options: Mapping[int, Value]) -> Variant:
    """Option 0 stands for every token that is not listed."""
    tag = lift(np.int64(0))
    for number in options:
        tag = where(not_equal(token, number), tag, token)
    return Variant(Scalar(tag.atom), dict(options))
