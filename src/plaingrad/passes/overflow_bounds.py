"""Run-time bounds on integers: one test, made in advance, that shows that no later check for overflow can fail.

    before:  for(n, s) { yield exact_add(s, exact_multiply(i, k)) }
    test:    |n| |k| < 2**63  and  |s| + (|n| + 1) |n| |k| < 2**63, in floats

The checks stay. The test only tells whether anyone need prepare for their failure.
"""

from __future__ import annotations

import functools
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple, cast

from plaingrad.ir import FLOAT, Atom, Builder, Const, Node, Region, Var, size_atom
from plaingrad.passes.affine import age
from plaingrad.passes.copying import definition
from plaingrad.passes.intervals import ANY, MOST_STEPS, Ranges, origins
from plaingrad.passes.liveness import without_dead_code
from plaingrad.primitives import elementwise, ufuncs
from plaingrad.primitives.checks import Check, CheckIndex, Exact, ExactAdd, ExactMultiply, ExactSubtract
from plaingrad.primitives.control import COUNTER, Carried, For, If, Loop, carried, counters
from plaingrad.primitives.elementwise import Cast, Where
from plaingrad.primitives.stacks import MOST_SHARES, LimitedPush, Push

_LIMIT = Const(0.99 * 2.0**63)  # The margin is for rounding.
_DEEPEST, _MOST_VISITS = 60, 20_000


class _Bound(NamedTuple):
    """A magnitude is at most the float `excess`, plus the greatest magnitude of some loop parameters, if any."""

    excess: Atom
    params: frozenset[Var] = frozenset()


_UNBOUNDED = _Bound(Const(2.0**63))


def speculation_holds(nodes: Sequence[Node], known: Container[Atom]) -> Region:
    """A region that reads only `known` values. If it gives True, none of the nodes fails a speculation."""
    later = Region((), tuple(nodes), ())
    with Builder() as builder:
        bounds = _Bounds(later, known)
        excesses = [bounds.of_check(node) for node in later.all_nodes() if node.primitive.speculates]
        worst = Const(float("inf")) if None in excesses else _greatest(filter(None, excesses))
        return without_dead_code(builder.finish(elementwise.less.emit(worst, _LIMIT)))


def _greatest(values: Iterable[Atom]) -> Atom:
    distinct = sorted(dict.fromkeys(values), key=age) or [Const(0.0)]  # The constants come first, and fold.
    return functools.reduce(lambda x, y: ufuncs.maximum.emit(x, y)[0], distinct)


def _product(values: Iterable[Atom]) -> Atom:
    return functools.reduce(lambda x, y: elementwise.multiply.emit(x, y)[0], values, cast(Atom, Const(1.0)))


def _length(array: Atom) -> Atom:
    return size_atom(array.type.shape[0])


class _Bounds:
    def __init__(self, region: Region, known: Container[Atom]) -> None:
        self.known, self.ranges = known, Ranges()
        self._found: dict[Atom, _Bound] = {}
        self._depth = self._visits = 0
        loops = [node for node in region.all_nodes() if isinstance(node.primitive, Loop)]
        self._counts: dict[Atom, Atom] = {counter: loop.inputs[0] for loop in loops for counter in counters(loop)}
        self._carried: dict[Atom, tuple[Node, Carried]] = {x.param: (loop, x) for loop in loops for x in carried(loop)}
        for loop, value in list(self._carried.values()):  # A loop carries the length of a stack as it does an int.
            for length in (size for axis, size in value.param.bound_sizes if axis == 0):
                self._carried[length] = loop, Carried(_length(value.initial), length, _length(value.following), length)
        for param in self._carried:  # An inner loop may take the parameters of an outer one as settled.
            if param.type == COUNTER:
                self.of(param)

    def of_check(self, node: Node) -> Atom | None:
        """A float that is below the limit only if the node passes."""
        if isinstance(node.primitive, Exact):
            return self.of(node.results[0]).excess
        if isinstance(node.primitive, LimitedPush):
            sizes = (self.of(size_atom(size)).excess for size in node.results[0].type.shape)
            share = Const(2.0**64 * MOST_SHARES * node.results[0].type.dtype.itemsize / max(node.primitive.limit, 1))
            return _product([*sizes, share])
        return self._of_condition(node.inputs[1]) if isinstance(node.primitive, Check) else None

    def _of_condition(self, ok: Atom) -> Atom | None:
        match definition(ok):
            case (elementwise.not_equal, x, y) if x.type == COUNTER and y == Const(ANY.low):
                return self.of(x).excess
            case (elementwise.bitwise_or, x, y):
                return self._of_condition(x) or self._of_condition(y)
        return None

    def of(self, atom: Atom) -> _Bound:
        if atom not in self._found:
            self._depth, self._visits = self._depth + 1, self._visits + 1
            is_affordable = self._depth < _DEEPEST and self._visits < _MOST_VISITS
            self._found[atom] = self._find(atom) if is_affordable and atom.type == COUNTER else _UNBOUNDED
            self._depth -= 1
        return self._found[atom]

    def _find(self, atom: Atom) -> _Bound:
        if atom in self.known:
            return _Bound(ufuncs.absolute.emit(*Cast(FLOAT).emit(atom))[0])
        if atom in self._counts:
            return self.of(self._counts[atom])
        if atom in self._carried:
            return self._of_carried(*self._carried[atom])
        if isinstance(atom, Var) and atom.owner is not None and atom is _length(atom.owner):
            return self._of_length(atom.owner)
        match definition(atom):
            case (elementwise.add | elementwise.subtract | ExactAdd() | ExactSubtract(), x, y):
                x, y = self.of(x), self.of(y)
                total = _Bound(elementwise.add.emit(x.excess, y.excess)[0], x.params | y.params)
                return _UNBOUNDED if x.params and y.params else total
            case (elementwise.multiply | ExactMultiply(), x, y):
                x, y = self.of(x), self.of(y)
                return _UNBOUNDED if x.params or y.params else _Bound(elementwise.multiply.emit(x.excess, y.excess)[0])
            case (elementwise.negative | ufuncs.absolute | ufuncs.floor_divide | ufuncs.right_shift | Check(), x, *_):
                return self.of(x)
            case (ufuncs.remainder | CheckIndex(), _, x):
                return self.of(x)
            case (ufuncs.maximum | ufuncs.minimum, x, y) | (Where(), _, x, y):
                return self._either([x, y])
            case (If() | Loop(), *_) if isinstance(atom, Var):
                return self._either(origins(atom))
        return _Bound(Const(float(max(map(abs, self.ranges.span_of(atom))))))

    def _of_length(self, array: Var) -> _Bound:
        match definition(array):
            case (Push(), stack, *values):
                bound = self.of(_length(stack))
                for value in values:
                    sizes = [self.of(size_atom(n)) for n in value.type.shape[: value.type.ndim - stack.type.ndim + 1]]
                    if any(size.params for size in sizes):
                        return _UNBOUNDED
                    (excess,) = elementwise.add.emit(bound.excess, _product(size.excess for size in sizes))
                    bound = _Bound(excess, bound.params)
                return bound
            case (If() | Loop(), *_):
                return self._either(map(_length, origins(array)))
        return _Bound(Const(float(max(map(abs, self.ranges.span_of(_length(array)))))))

    def _either(self, atoms: Iterable[Atom]) -> _Bound:
        bounds = list(map(self.of, atoms))
        return _Bound(_greatest(b.excess for b in bounds), frozenset().union(*(b.params for b in bounds)))

    def _of_carried(self, loop: Node, value: Carried) -> _Bound:
        """An iteration either replaces the value, or adds at most some step to it."""
        outer, self._found = self._found, {**self._found, value.param: _Bound(Const(0.0), frozenset([value.param]))}
        first, step = self.of(value.initial), self.of(value.following)
        count = self.of(loop.inputs[0]) if isinstance(loop.primitive, For) else _Bound(Const(float(MOST_STEPS)))
        self._found, params = outer, (first.params | step.params) - {value.param}
        if value.param in first.params:
            return _UNBOUNDED
        if value.param not in step.params:
            return _Bound(_greatest([first.excess, step.excess]), params)
        (growth,) = elementwise.multiply.emit(Const(float(MOST_STEPS)) if count.params else count.excess, step.excess)
        return _Bound(elementwise.add.emit(first.excess, growth)[0], params)
