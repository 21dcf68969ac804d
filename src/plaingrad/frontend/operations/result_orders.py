"""Layout inference by concrete execution: NumPy makes the call on tiny stand-ins, which shows how it lays results out.

staged:  np.cumsum(a.T, 0), where a is float64[n, 500] in C order
probe:   np.cumsum(np.ones((4, 4)).T, 0).strides == (8, 32), so the result is in Fortran order
"""

from __future__ import annotations

import itertools
import math
import operator
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from plaingrad.frontend.structures import provenance
from plaingrad.frontend.structures.mixed_numbers import retagged
from plaingrad.frontend.values.objects import Variant
from plaingrad.ir import Atom, Const
from plaingrad.ir.graph import clock
from plaingrad.primitives import views
from plaingrad.staging.axis_order import C_ORDER, UNKNOWN_ORDER, AxisOrder, meet
from plaingrad.staging.places import Cell
from plaingrad.staging.staged import Array, Scalar, Staged, lift

TINY = 4  # The size that stands in for a larger one.
SMALL = 4096  # Arrays of no more elements may stand in at their own sizes.
MOST_CASES = 8  # Combinations of the orders that operands have on different paths.
ELIDED_BYTES = 256 * 1024  # An operator may write its result over a temporary that is so large.

Orders = Mapping[int, AxisOrder]  # By the id of an operand.
_AS_THEY_ARE = (str, float, complex, bool, np.generic, np.dtype, np.ufunc, type(None), type(...))


def call(original: Any, implementation: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """What the implementation returns, with the order that `original` would give to each new array."""
    start = next(clock)
    result = implementation(*args, **kwargs)
    new = {n: array for n, array in enumerate(_leaves(result)) if _is_new_matrix(array, start)}
    if not new or getattr(original, "__name__", "") == "reshape":  # Its rule is exact, and depends on the sizes.
        return result
    operands = [x for x in _leaves((args, list(kwargs.values()))) if isinstance(x, Array) and x.ndim > 1]
    orders = {id(x): provenance.order_in(x) for x in operands}
    is_plain = all(isinstance(order, AxisOrder) and order.descends for order in orders.values())
    if is_plain and not kwargs and (isinstance(original, np.ufunc) or _is_arithmetic(original)):
        return result
    probe = _Probe(original, args, kwargs, operands, new)
    tag, cases = _cases(orders)
    found = {number: probe.orders(case) for number, case in cases.items()}
    made = {}
    for n, array in new.items():
        by_case = {number: each[n] for number, each in found.items()}
        made[id(array)] = _in_order(array, provenance.one_of(tag, by_case) if tag is not None else by_case[0])
    return _mapped(result, lambda leaf: made.get(id(leaf), leaf))


def _is_arithmetic(function: Any) -> bool:
    return getattr(function, "__module__", "") == "_operator" and function is not operator.getitem


def _is_new_matrix(value: Any, start: int) -> bool:
    if type(value) is not Array or value.ndim < 2 or value.cell.created_at < start:
        return False
    return all(alias.created_at > start for alias in value.cell.may_alias)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple | list):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _mapped(value: Any, function: Callable[[Any], Any]) -> Any:
    if not isinstance(value, tuple | list):
        return function(value)
    items = [_mapped(item, function) for item in value]
    if all(map(operator.is_, items, value)):
        return value
    return items if isinstance(value, list) else tuple.__new__(type(value), items)


def _in_order(array: Array, order: AxisOrder | Variant) -> Array:
    if not array.steps:
        array.cell.order = order
    elif provenance.order_in(array) != order:
        return Array(Cell(array.atom, order=order))
    return array


def _cases(orders: Mapping[int, AxisOrder | Variant]) -> tuple[Scalar | None, dict[int, Orders]]:
    """The orders that the operands may have together, each under its value of a tag."""
    variants: dict[Atom, Variant] = {o.tag.atom: o for o in orders.values() if isinstance(o, Variant)}
    if not variants or math.prod(len(variant.options) for variant in variants.values()) > MOST_CASES:
        return None, {0: {key: meet(provenance.orders_of(order)) for key, order in orders.items()}}
    tag: Staged = lift(np.int64(0))
    for variant in variants.values():
        tag = tag * len(variant.options) + retagged(variant, {old: n for n, old in enumerate(variant.options)})
    cases: dict[int, Any] = {}
    for number, tags in enumerate(itertools.product(*(variant.options for variant in variants.values()))):
        chosen = dict(zip(variants, tags))
        cases[number] = {
            key: o.options.get(chosen[o.tag.atom], C_ORDER) if isinstance(o, Variant) else o
            for key, o in orders.items()
        }
    return Scalar(tag.atom), cases


class _NoStandIn(BaseException):
    """An argument may hold code of the user's, which a probe must not run."""


class _Scale(NamedTuple):
    """One way to make up arguments. Whether an int is a size or a position is not known, so several are tried."""

    most: float  # The largest size or int that stands for itself.
    number: int  # What stands for a larger int, and for a runtime one.
    element: int  # What fills an array of ints.
    size: int = TINY  # What stands for a runtime size.


class _Probe:
    """A call, to be made on stand-ins. `results` are the staged ones that matter, by their place among the leaves."""

    def __init__(
        self,
        original: Any,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        operands: list[Array],
        results: dict[int, Array],
    ) -> None:
        self.original, self.args, self.kwargs, self.operands, self.results = original, args, kwargs, operands, results
        arrays = [*results.values(), *(x for x in _leaves((args, list(kwargs.values()))) if isinstance(x, Array))]
        self.scales = [
            _Scale(TINY, TINY, 1),
            _Scale(TINY - 1, 2, 1),
            _Scale(1, 0, 0),
            _Scale(TINY, 1, 1, 3),
            _Scale(TINY, 1, 1, 2),
        ]
        if all(array.type.size is not None and array.type.size <= SMALL for array in arrays):
            self.scales[:0] = _Scale(SMALL, 1, 1), _Scale(SMALL, 0, 0)
        self.rank = max(array.ndim for array in arrays)

    def orders(self, given: Orders) -> dict[int, AxisOrder]:
        try:
            found = self._run(given)
        except _NoStandIn:
            return self._own(is_certain=all(order.descends for order in given.values()))
        if found is None:
            own = self._own(is_certain=not given and "order" not in self.kwargs)
            return {n: order if order.descends else UNKNOWN_ORDER for n, order in own.items()}
        guessed = [x for x in self.operands if not given[id(x)].is_certain]
        for step in (1, -1) if guessed else ():
            other = self._run({**given, **{id(x): AxisOrder(tuple(range(x.ndim))[::step]) for x in guessed}}) or {}
            found = {n: order if other.get(n) == order else order.as_guess() for n, order in found.items()}
        return {n: o.as_guess() if self._may_be_elided(self.results[n], o, given) else o for n, o in found.items()}

    def _own(self, is_certain: bool) -> dict[int, AxisOrder]:
        """The orders that follow from how the library has built the results."""
        own = {n: views.order_of(array) for n, array in self.results.items()}
        return own if is_certain else {n: order.as_guess() for n, order in own.items()}

    def _may_be_elided(self, result: Array, order: AxisOrder, given: Orders) -> bool:
        size = result.type.size
        if not _is_arithmetic(self.original) or (size is not None and size * result.dtype.itemsize < ELIDED_BYTES):
            return False
        whole = [x for x in self.operands if not x.steps and x.cell.source is None and x.type == result.type]
        return self.original is not operator.matmul and any(given[id(x)].axes != order.axes for x in whole)

    def _run(self, given: Orders) -> dict[int, AxisOrder] | None:
        """None unless some call gives results with several elements along each axis that may have several."""
        if self.original is None:
            raise _NoStandIn
        for scale in self.scales:
            try:
                args = [self._stand_in(x, given, scale) for x in self.args]
                kwargs = {name: self._stand_in(x, given, scale) for name, x in self.kwargs.items()}
                with warnings.catch_warnings(action="ignore"):
                    real = list(_leaves(self.original(*args, **kwargs)))
                if all(_shows_order(real[n], array) for n, array in self.results.items()):
                    return {n: AxisOrder.of(real[n]) for n in self.results}
            except Exception:
                continue
        return None

    def _stand_in(self, value: Any, given: Orders, scale: _Scale) -> Any:
        match value:
            case Array() | np.ndarray():
                return _array_like(staged := lift(value), given.get(id(staged), C_ORDER), scale)
            case Scalar() if isinstance(value.atom, Const):
                return self._stand_in(value.static(), given, scale)
            case Scalar():
                number = value.dtype.type({"i": scale.number, "u": scale.number, "b": True}.get(value.dtype.kind, 0.5))
                return number.item() if value.weak else number
            case int() | np.integer():
                return value if abs(int(value)) <= max(scale.most, self.rank) else type(value)(scale.number)
            case slice() if scale.most < SMALL or any(
                isinstance(x, Staged) for x in (value.start, value.stop, value.step)
            ):
                return slice(None)
            case tuple() | list() | range():
                is_cut = len(value) > max(scale.most, TINY, self.rank) and not isinstance(value[0], Array)
                items = [self._stand_in(item, given, scale) for item in (value[:TINY] if is_cut else value)]
                return tuple(items) if isinstance(value, tuple) else items
        if isinstance(value, (*_AS_THEY_ARE, slice)) or (isinstance(value, type) and np.dtype(value) != object):
            return value
        raise _NoStandIn


def _shows_order(real: Any, staged: Array) -> bool:
    sizes = zip(real.shape, staged.type.shape, strict=True)
    return type(real) is np.ndarray and all(size > 1 or size == own for size, own in sizes)


def _array_like(array: Staged, order: AxisOrder, scale: _Scale) -> Any:
    """Its matrices are positive definite, and its vectors rise."""
    most = max(scale.most, TINY)
    shape = tuple(
        (size if size <= most else TINY) if isinstance(size, int) else scale.size for size in array.type.shape
    )
    values: Any = scale.element if array.dtype.kind in "iu" else 0.5
    if isinstance(array.cell.value if isinstance(array, Array) else None, Const) and shape == array.type.shape:
        values = values if array.steps or scale.element == 0 else array.static()  # type: ignore[attr-defined]
    if array.dtype.kind in "fc" and shape:
        values = 0.25 + np.eye(shape[-2], shape[-1]) / 2 if len(shape) > 1 else np.linspace(0.25, 0.75, shape[0])
    axes = order.all_axes(len(shape))
    held = [1 if axis in order.repeated else shape[axis] for axis in axes]
    memory = np.empty([*held, 1 if order.is_dense else 2], array.dtype)[..., 0].transpose(np.argsort(axes))
    memory[...] = np.broadcast_to(values, shape)[*map(slice, memory.shape)]
    return np.broadcast_to(memory, shape) if order.repeated else memory
