"""Decides whether the trips of a `for` are independent: whether each does the same in whatever order they run."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from plaingrad.backends.cpu.sharing import carried
from plaingrad.backends.cpu.trips.versions import BrokenChainError, Chains
from plaingrad.ir import INDEX, OBJECT, Atom, Node, Region, Var
from plaingrad.passes.affine import Affine
from plaingrad.primitives import elementwise
from plaingrad.primitives.checks import CheckIndex, ExactAdd, ExactMultiply, ExactSubtract
from plaingrad.primitives.control import For
from plaingrad.primitives.elementwise import Add, Subtract
from plaingrad.primitives.indexing import POINT, Accumulate, Read, ScatterAdd, Windowed
from plaingrad.primitives.stacks import Pop, Push

_MOST_ACCESSES = 100  # To one array. They are compared in pairs.


class Role(enum.Enum):
    """What the trips do with a value that the loop carries."""

    SPLIT = "no trip writes a part that another reads or writes"
    SUM = "they only add to it"
    TAPE = "each pushes, or each pops, the same number of elements"


@dataclass(frozen=True)
class Independence:
    roles: tuple[Role, ...]
    chains: Chains  # Under the position of each carried value.


def independence(loop: Node) -> Independence | None:
    """None if a trip may depend on what an earlier one leaves in a carried value. Effects are not looked at."""
    (body,) = loop.regions
    try:
        chains = Chains(body, {param: slot for slot, param in enumerate(body.params[1:])}, lambda *_: None)
    except BrokenChainError:
        return None
    indices, roles = _Indices(body), []
    for slot, (_, param, following, _) in enumerate(carried(loop)):
        role = _role(param, chains.accesses[slot], indices) if chains.last[slot] is following is not param else None
        if role is None:
            return None
        roles.append(role)
    return Independence(tuple(roles), chains)


def _role(param: Var, accesses: Sequence[Node], indices: _Indices) -> Role | None:
    def all_are(*kinds: type) -> bool:
        return all(isinstance(node.primitive, kinds) and not node.primitive.overrides for node in accesses)

    if param.type.dtype == OBJECT:
        return None
    if all_are(Push) or all_are(Pop):
        is_even = all(node in indices.body.nodes and moved_by(node) is not None for node in accesses)
        return Role.TAPE if is_even and param.type.ndim == 1 else None
    if param.bound_sizes:
        return None
    if all_are(Windowed) and indices.are_apart(accesses):
        return Role.SPLIT
    return Role.SUM if all_are(Add, Subtract, Accumulate, ScatterAdd) else None


def moved_by(node: Node) -> int | None:
    """The change that a push or a pop makes to the length of a vector, if that is static."""
    is_push = isinstance(node.primitive, Push)
    sizes = [value.type.size for value in (node.inputs if is_push else node.results)[1:]]
    return None if None in sizes else sum(filter(None, sizes)) * (1 if is_push else -1)


@dataclass(frozen=True)
class _Span:
    """The lowest and the highest index that an access reaches along one axis."""

    low: Affine
    high: Affine


class _Indices:
    """The integers of a body, as sums over its counters, values from outside, and values that are not understood."""

    def __init__(self, body: Region) -> None:
        self.body, self.counter = body, body.params[0]
        self.counters: set[Atom] = {self.counter}
        self.inner: set[Atom] = set(body.defined)
        self.forms: dict[Atom, Affine] = {}
        for node in body.walk():
            self.inner.update(*(region.defined for region in node.regions))
            if isinstance(node.primitive, For):
                self.counters.add(node.regions[0].params[0])
            elif node.inputs and all(atom.type == self.counter.type for atom in node.inputs):
                self._visit(node)

    def form(self, atom: Atom) -> Affine:
        return self.forms.get(atom) or Affine.of(atom)

    def _visit(self, node: Node) -> None:
        match node.primitive, *map(self.form, node.inputs):
            case (elementwise.add | ExactAdd(), x, y):
                form = x + y
            case (elementwise.subtract | ExactSubtract(), x, y):
                form = x - y
            case (elementwise.multiply | ExactMultiply(), x, y) if not x.terms or not y.terms:
                form = x * y.constant if x.terms else y * x.constant
            case (elementwise.negative, x):
                form = -x
            case (CheckIndex(), index, _) if self._is_natural(index):
                form = index
            case _:
                return
        # With factors this small, an index that wrapped round on one trip would be out of bounds on the next.
        if node.results[0].type.dtype == INDEX and all(abs(factor) < 2**32 for factor in form.terms.values()):
            self.forms[node.results[0]] = form

    def _is_natural(self, form: Affine) -> bool:
        return form.constant >= 0 and all(atom in self.counters and k > 0 for atom, k in form.terms.items())

    def are_apart(self, accesses: Sequence[Node]) -> bool:
        if len(accesses) > _MOST_ACCESSES:
            return False
        spans = {node: self._spans(node) for node in accesses}
        writes = (node for node in accesses if not isinstance(node.primitive, Read))
        pairs = itertools.product(writes, accesses)
        return all(any(map(self._never_meet, spans[write], spans[other])) for write, other in pairs)

    def _spans(self, access: Node) -> list[_Span]:
        steps = access.primitive.steps
        window = access.inputs[1 if isinstance(access.primitive, Read) else 2 :]
        sizes, spans = iter(window[len(steps) :]), []
        for first, step in zip(map(self.form, window), steps):
            last = first if step == POINT else first + (self.form(next(sizes)) - 1) * step
            spans.append(_Span(first, last) if step >= 0 else _Span(last, first))
        return spans

    def _never_meet(self, first: _Span, second: _Span) -> bool:
        """Whether the spans are apart whenever they belong to two different trips."""
        is_below = self._is_below(first.high, second.low) or self._is_below(second.high, first.low)
        return is_below or self._interleave(first, second)

    def _is_below(self, lower: Affine, upper: Affine) -> bool:
        """On any two trips, so that only the values from outside can cancel."""
        falls = all(factor < 0 and atom in self.counters for atom, factor in lower.terms.items() if atom in self.inner)
        rises = all(factor > 0 and atom in self.counters for atom, factor in upper.terms.items() if atom in self.inner)
        return falls and rises and self._is_natural(upper - lower - 1)

    def _interleave(self, first: _Span, second: _Span) -> bool:
        """Whether both move by one stride on each trip, and no multiple of it but zero brings them together."""
        terms = first.low.terms
        if any(form.terms != terms for form in (first.high, second.low, second.high)):
            return False
        if self.inner.intersection(terms) != {self.counter}:
            return False
        stride = abs(terms[self.counter])
        least, most = first.low.constant - second.high.constant, first.high.constant - second.low.constant
        return range(-(-least // stride), most // stride + 1) in (range(0), range(1))
