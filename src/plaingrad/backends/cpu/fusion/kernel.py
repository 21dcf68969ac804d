"""The loop-level IR: a `Kernel` is the work at one point of an iteration space, and a `Stream` walks memory."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from plaingrad.backends.cpu.arithmetic import DType
from plaingrad.backends.cpu.arrays import MemRef, Pointer
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.symbolic_sizes import Count
from plaingrad.primitives import cost_model
from plaingrad.primitives.elementwise import Elementwise, Ufunc
from plaingrad.primitives.reductions import Reduction


@dataclass(frozen=True, eq=False)
class Load:
    """The element of the operand with this number. `inputs` are indices along axes that no loop walks."""

    dtype: DType
    operand: int
    inputs: tuple[Term, ...] = ()


@dataclass(frozen=True, eq=False)
class Apply:
    dtype: DType
    primitive: Elementwise
    inputs: tuple[Term, ...]


Term: TypeAlias = Load | Apply


def live_terms(terms: Sequence[Term], roots: Iterable[Term]) -> tuple[Term, ...]:
    """The roots and all that they are computed from, in the order of `terms`."""
    live = set(roots)
    for term in reversed(terms):
        if term in live:
            live.update(term.inputs)
    return tuple(term for term in terms if term in live)


@dataclass(frozen=True, eq=False)
class Store:
    """Puts `term`, or its combination with what is there, where a `Load` of the same operand would read.

    It leaves alone each element for which `term` has the same bits as `old`.
    """

    operand: int
    term: Term
    combine: Ufunc | None = None
    indices: tuple[Term, ...] = ()
    old: Term | None = None


@dataclass(frozen=True, eq=False)
class Reduce:
    """Reduces `term` along the axes in which the operand has a stride of zero.

    The operand is new memory, unless it `resumes` from what is there.
    """

    operand: int
    term: Term
    reduction: Reduction
    is_dot: bool = False  # Whether it need be only as accurate as BLAS, and not as `np.sum`.
    resumes: bool = False
    may_overflow: bool = False  # Whether a result that is not finite is to be computed again, from scaled terms.


@dataclass(frozen=True, eq=False)
class Kernel:
    """Each term comes after its inputs. At any point all loads come before all stores."""

    terms: tuple[Term, ...]
    stores: tuple[Store, ...] = ()
    reductions: tuple[Reduce, ...] = ()
    bundles: tuple[tuple[Store, ...], ...] = ()  # Stores of which each goes to the element after the one before.

    @cached_property
    def cost(self) -> int:
        """Roughly the cycles for one vector register of points."""
        computing = sum(cost_model.vector_cost(term.primitive) for term in self.terms if isinstance(term, Apply))
        loading = sum(1 + 4 * len(term.inputs) for term in self.terms if isinstance(term, Load))
        return computing + loading + len(self.stores) + len(self.reductions)

    @property
    def results(self) -> list[Term]:
        """The term of each store, and then of each reduction."""
        return [store.term for store in self.stores] + [sink.term for sink in self.reductions]

    @property
    def is_ordered(self) -> bool:
        """Whether two points may store to one place, so that they must come in C order."""
        return any(store.indices for store in self.stores)


@dataclass(frozen=True)
class Stream:
    """An operand: where it starts, and a stride for each loop and for each index.

    It starts at a pointer or, if it is a number, at its value, to which the strides are added.
    """

    start: Pointer | Value
    strides: tuple[Count, ...]
    index_strides: tuple[Count, ...] = ()

    @staticmethod
    def over(array: MemRef) -> Stream:
        return Stream(array.data, array.strides)


@dataclass(frozen=True)
class Loops:
    """A kernel with all that it needs to run. The last loop is the innermost."""

    kernel: Kernel
    extents: tuple[Count, ...]
    operands: tuple[Stream, ...]
    runs: int = 1  # A guess at how often they run in one call, which decides how much code they are worth.

    def walked(self, operand: int) -> frozenset[int]:
        return frozenset(axis for axis, stride in enumerate(self.operands[operand].strides) if stride != 0)

    @cached_property
    def axes_of(self) -> dict[Term, frozenset[int]]:
        """The axes along which each term varies."""
        axes: dict[Term, frozenset[int]] = {}
        for term in self.kernel.terms:
            own = self.walked(term.operand) if isinstance(term, Load) else frozenset()
            axes[term] = own.union(*map(axes.__getitem__, term.inputs))
        return axes


def transfer(source: Stream, target: MemRef, combine: Ufunc | None = None) -> Loops:
    """The loops that copy `source` to `target`, or combine it with what is there."""
    element = Load(target.dtype, 0)
    return Loops(Kernel((element,), (Store(1, element, combine),)), target.shape, (source, Stream.over(target)))


def transfer_changes(new: MemRef, old: MemRef, target: MemRef) -> Loops:
    """The loops that copy to `target` the elements of `new` that differ from those of `old`."""
    after, before = Load(target.dtype, 0), Load(target.dtype, 1)
    kernel = Kernel((after, before), (Store(2, after, old=before),))
    return Loops(kernel, target.shape, tuple(map(Stream.over, (new, old, target))))
