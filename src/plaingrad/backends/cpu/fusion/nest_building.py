"""Builds the `Nest` node, a loop nest with its kernel, for one group of fused array operations."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from plaingrad.backends.cpu.fusion.indexed_ops import Axes, IndexedOp, Role, compose
from plaingrad.backends.cpu.fusion.kernel import Apply, Kernel, Load, Reduce, Store, Term
from plaingrad.ir import INDEX, Atom, Node, Size, Var, atom_size
from plaingrad.primitives.elementwise import add, multiply, scale
from plaingrad.primitives.indexing import POINT, Gather, Read, ScatterUpdate, WindowUpdate, Write
from plaingrad.primitives.products import MatMul, ScaleMatMul
from plaingrad.primitives.reductions import Reduction, Sum
from plaingrad.primitives.shapes import Iota
from plaingrad.primitives.stacks import Push
from plaingrad.staging.primitive import Builtin


class MaskedWrite(Write):
    """Its values are its own window with some elements replaced, and the others are not stored."""

    name = "masked_write"


@dataclass(frozen=True)
class NestInput:
    """An array or a scalar that a nest reads. Its first `indexed` axes are those of a gather."""

    atom: Atom
    axes: Axes
    indexed: int = 0


@dataclass(frozen=True)
class Counter:
    """The elements of an `iota`."""

    size: Size
    axis: int | None


@dataclass(frozen=True)
class Output:
    """The result of `node`, or the part of it that the node changes."""

    node: Node
    axes: Axes
    pushed: int | None = None  # Which of the values of a push it is.
    reuses: Var | None = None  # An array that is needed no more, and in whose memory the result is better off.

    @property
    def is_update(self) -> bool:
        """Whether the result starts as the node's first input."""
        return self.node.primitive.updated_input is not None


@dataclass(frozen=True, eq=False)
class Nest(Builtin):
    """Runs `kernel` over `space`, and gives the result of each node that its outputs name."""

    name = "nest"
    outputs = ("*results",)
    space: tuple[Size, ...]
    kernel: Kernel
    operands: tuple[NestInput | Counter | Output, ...]
    ops: tuple[IndexedOp, ...]

    @property
    def read(self) -> list[NestInput]:
        return [operand for operand in self.operands if isinstance(operand, NestInput)]

    @property
    def written(self) -> list[Output]:
        return [operand for operand in self.operands if isinstance(operand, Output)]

    @property
    def is_tiled(self) -> bool:
        return self.ops[-1].is_tiled

    @property
    def speculates(self) -> bool:  # type: ignore[override]
        return any(op.node.primitive.speculates for op in self.ops)


def are_disjoint(first: Node, second: Node) -> bool:
    """Whether two updates of windows surely have no element in common."""
    return any(one and other and _are_apart(one, other) for one, other in zip(_positions(first), _positions(second)))


def _are_apart(one: range, other: range) -> bool:
    (low, high), (other_low, other_high) = (sorted([each[0], each[-1]]) for each in (one, other))
    return high < other_low or other_high < low or (low - other_low) % math.gcd(one.step, other.step) != 0


def _positions(update: Node) -> Iterator[range | None]:
    """For each axis, the places that a window takes, if they are static."""
    sizes = iter(update.primitive.window_shape(update.inputs[2:]))
    for step, start in zip(update.primitive.steps, map(atom_size, update.inputs[2:])):
        size = 1 if step == POINT else next(sizes)
        if isinstance(start, int) and isinstance(size, int):
            yield range(start, start + size * (step or 1), step or 1)
        else:
            yield None


def is_own_window(view: Atom, update: Node, *, or_parallel: bool) -> bool:
    """Whether `view` is exactly the part that `update` changes, so that each point reads only what it writes.

    A parallel view, such as another row, differs only along axes that it drops. It is that part or lies outside it.
    """
    if not isinstance(update.primitive, WindowUpdate) or type(view) is not Var:
        return False
    steps, (base, _, *window) = update.primitive.steps, update.inputs
    if view is base:
        return set(steps) == {1} and update.primitive.window_shape(window) == base.type.shape
    if view.node is None or view.node.primitive != Read(steps) or view.node.inputs[0] is not base:
        return False
    dropped = [axis for axis, step in enumerate(steps) if step == POINT and or_parallel]
    return all(a == b or n in dropped for n, (a, b) in enumerate(zip(view.node.inputs[1:], window)))


@dataclass(eq=False)
class FusionGroup:
    """`members` are the operations that it computes, last first, each at some axes. `outputs` are those it keeps."""

    space: tuple[Size, ...]
    lead: int
    members: list[tuple[IndexedOp, Axes]] = field(default_factory=list)
    outputs: list[IndexedOp] = field(default_factory=list)

    def as_node(self) -> Node:
        builder = _KernelBuilder()
        for op, axes in reversed(self.members):
            term = builder.member(op, axes)
            if op in self.outputs:
                builder.output(op, axes, term)
        kernel = Kernel(tuple(builder.terms), tuple(builder.stores), tuple(builder.reductions))
        inputs = [operand.atom for operand in builder.operands if isinstance(operand, NestInput)]
        results = tuple(op.node.results[0] for op in reversed(self.outputs))
        inputs += [atom for op in self.outputs for atom in op.other_inputs if atom not in results]
        sizes = [*self.space, *(operand.size for operand in builder.operands if isinstance(operand, Counter))]
        inputs += [size for size in sizes if type(size) is Var]
        nest = Nest(self.space, kernel, tuple(builder.operands), tuple(op for op, _ in reversed(self.members)))
        return Node(nest, tuple(inputs), results, (), self.outputs[0].node.location)


class _KernelBuilder:
    def __init__(self) -> None:
        self.operands: list[NestInput | Counter | Output] = []
        self.terms: list[Term] = []
        self.stores: list[Store] = []
        self.reductions: list[Reduce] = []
        self.known: dict[tuple[Atom, Axes], Term] = {}

    def _operand(self, operand: NestInput | Counter | Output) -> int:
        self.operands.append(operand)
        return len(self.operands) - 1

    def _term(self, term: Term) -> Term:
        self.terms.append(term)
        return term

    def _inputs(self, op: IndexedOp, axes: Axes) -> tuple[Term, ...]:
        keys = [(atom, compose(own, axes)) for atom, own in op.operands]
        for atom, walk in keys:
            if (atom, walk) not in self.known:
                self.known[atom, walk] = self._term(Load(atom.type.dtype, self._operand(NestInput(atom, walk))))
        return tuple(map(self.known.__getitem__, keys))

    def member(self, op: IndexedOp, axes: Axes) -> Term:
        """The element of the operation's result or, for a sink, what it takes in at this point."""
        node, inputs = op.node, self._inputs(op, axes)
        (result,) = node.results
        match node.primitive:
            case Iota():
                term = self._term(Load(INDEX, self._operand(Counter(op.shape[0], axes[0]))))
            case Gather():
                base = node.inputs[0]
                walk = (None,) * len(inputs) + axes[len(axes) - (base.type.ndim - len(inputs)) :]
                term = self._term(Load(result.type.dtype, self._operand(NestInput(base, walk, len(inputs))), inputs))
            case MatMul():
                product = scale if isinstance(node.primitive, ScaleMatMul) else multiply
                term = self._term(Apply(result.type.dtype, product, inputs))
            case _ if op.role is Role.POINTWISE:
                term = self._term(Apply(result.type.dtype, node.primitive, inputs))
            case _:
                term = inputs[0]
        if op.role is not Role.SINK:
            self.known[result, axes] = term
        return term

    def output(self, op: IndexedOp, axes: Axes, term: Term) -> None:
        primitive = op.node.primitive
        output = Output(op.node, compose(op.target, axes))
        if isinstance(primitive, Push):
            terms = {atom: each for (atom, _), each in zip(op.operands, self._inputs(op, axes))}
            for position, value in enumerate(op.node.inputs[1:]):
                if value in terms:
                    self.stores.append(Store(self._operand(replace(output, pushed=position)), terms[value]))
            return
        operand = self._operand(output)
        if isinstance(primitive, Reduction):
            self.reductions.append(Reduce(operand, term, primitive))
        elif isinstance(primitive, MatMul) and op.role is Role.SINK:
            self.reductions.append(Reduce(operand, term, Sum(()), is_dot=True))
        else:
            combine = add if primitive.adds_in_place else None
            indices = self._inputs(op, axes)[1:] if isinstance(primitive, ScatterUpdate) else ()
            self.stores.append(Store(operand, term, combine, indices, self._old(op, term)))

    def _old(self, op: IndexedOp, term: Term) -> Term | None:
        """The element that a masked write finds in its place, if its values are computed here."""
        if not (isinstance(op.node.primitive, MaskedWrite) and isinstance(term, Apply)):
            return None
        own = (each for (atom, _), each in self.known.items() if is_own_window(atom, op.node, or_parallel=False))
        return next((each for each in own if each in term.inputs[1:]), None)
