"""Traits, as in MLIR: properties that a primitive declares, so that passes ask for those and not for its class.

Each default is the one that promises nothing, so a primitive that declares no trait is compiled correctly.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import ClassVar, TypeVar

T = TypeVar("T")


class Indexing(enum.Enum):
    """How a primitive picks the part of its first input that it reads or updates."""

    WINDOW = "by a start and a size for each axis"
    ARRAYS = "by an array of positions for each leading axis"
    STACK = "at its end, so that its length changes"


class Cost(enum.Enum):
    """What a primitive's time grows with. `primitives.cost_model` has the prices."""

    FREE = "nothing"
    COPY = "the elements of the result, each of which is only written"
    ELEMENTWISE = "the elements of the result, each of which is computed"
    REDUCTION = "the elements of the input"
    PRODUCT = "the terms of a matrix product"
    FACTORISATION = "the cube of a matrix's side"
    FOURIER = "the elements, times their logarithm"


class Traits:
    is_view: ClassVar[bool] = False  # Each result shares the memory of the input at its position.
    selects_elements: ClassVar[bool] = False  # What holds of all elements of the first input holds of the result's.
    rearranges_elements: ClassVar[bool] = False  # The result has each element of the first input exactly once.
    only_moves: ClassVar[bool] = False  # Each element of a result is a copy of an element of an input, of any dtype.
    is_partwise: ClassVar[bool] = False  # It only moves and adds, and so acts on real and imaginary parts separately.
    is_generated: ClassVar[bool] = False  # Its result is cheaper to make where it is used than to keep.
    is_speculatable: ClassVar[bool] = False  # It is safe on any operands, even where a check would have stopped it.
    speculates: ClassVar[bool] = False  # It may raise a `FailedSpeculation`.
    updated_input: ClassVar[int | None] = None  # The input of which the first result is the next version, in place.
    adds_in_place: ClassVar[bool] = False  # Its update adds to what is there, so that two of them commute.
    index_kind: ClassVar[Indexing | None] = None
    cost_class: ClassVar[Cost | None] = None  # With none, reverse mode never computes it again to spare the tape.
    differentiable_inputs: ClassVar[tuple[int, ...] | None] = None  # The others give no derivative. None is all.
    is_flat_on_reals: ClassVar[bool] = False  # Only a complex input gives it a derivative.
    vjp_takes_activity: ClassVar[bool] = False  # Its own `vjp` is also told which inputs need a cotangent.
    opaque_flow: ClassVar[bool] = False  # It may keep what it is given, and hand that to a later node of its kind.

    @property
    def gufuncs(self) -> tuple[str, ...]:
        """The generalised ufunc of NumPy's FFT or LAPACK that `compute` runs, or one for each parity of the axis."""
        return ()

    @property
    def takes_indices(self) -> bool:
        return self.index_kind in (Indexing.WINDOW, Indexing.ARRAYS)

    @property
    def reads_by_index(self) -> bool:
        return self.takes_indices and self.updated_input is None

    @property
    def is_stack_operation(self) -> bool:
        """A stack and its derivative have one length, in two variables. Stating one in the other would tape it."""
        return self.index_kind is Indexing.STACK

    def updated(self, inputs: Sequence[T]) -> Sequence[T]:
        """The input that it updates, if any."""
        return () if self.updated_input is None else (inputs[self.updated_input],)

    def index_operands(self, inputs: Sequence[T]) -> Sequence[T]:
        """Those that place the part. They follow the array and, in an update, the values."""
        return inputs[1 if self.updated_input is None else 2 :]
