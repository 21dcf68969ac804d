"""Singular loci: the inputs at which a primitive is not smooth, so that the chain rule may fail there."""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass

from plaingrad.staging.staged import Staged


class Kind(enum.Enum):
    KINK = "the derivative jumps, and on the locus is the mean of its two sides"
    JUMP = "the value jumps"
    INEQUALITY = "a comparison that counts the locus to one of its sides"
    EQUALITY = "a comparison that singles the locus out"
    POLE = "the derivative is infinite, or has no single value"
    END = "the derivative is infinite at the end of a range, where the rule gives each partial derivative exactly"
    CLUSTER = "eigenvalues are so close that their gap has few digits"

    @property
    def is_steep(self) -> bool:
        """Whether the locus is about a large derivative, and not about a choice between formulas."""
        return self in (Kind.POLE, Kind.END, Kind.CLUSTER)


@dataclass(frozen=True)
class Locus:
    """Where the input at position `operand` equals `level` or, if that is None, the next input.

    A locus of any other shape has a `test`: from the order of the derivative, the inputs and the results to a mask.
    If `rough` lists some results, all the others have a first derivative there.
    """

    kind: Kind
    level: complex | None = 0
    operand: int = 0
    test: Callable[..., Staged] | None = None
    rough: tuple[int, ...] | None = None


def poles(*levels: complex, operand: int = 0) -> tuple[Locus, ...]:
    return tuple(Locus(Kind.POLE, level, operand) for level in levels)


def ends(*levels: complex, operand: int = 0) -> tuple[Locus, ...]:
    return tuple(Locus(Kind.END, level, operand) for level in levels)


def tie(kind: Kind) -> tuple[Locus, ...]:
    """Where the two inputs are equal."""
    return (Locus(kind, None),)
