"""Complex values where they meet Python. There they are interleaved: a real array with a last axis of two."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from plaingrad.backends.cpu.complexes.formulas import Pair
from plaingrad.ir import ArrayType, Atom, Effect, atom_size
from plaingrad.primitives.complexes import complex_dtype, part_dtype
from plaingrad.primitives.indexing import read_item, write_item
from plaingrad.primitives.shapes import empty
from plaingrad.staging.primitive import Builtin, Primitive
from plaingrad.staging.staged import atom_of


def interleaved_type(type: ArrayType) -> ArrayType:
    return ArrayType((*type.shape, 2), part_dtype(type.dtype)) if type.dtype.kind == "c" else type


def interleave(z: Pair) -> Atom:
    both = empty((*z.re.shape, 2), z.re.dtype)
    for position, part in enumerate((z.re, z.im)):
        both = write_item(both, position, part, z.re.ndim)
    return atom_of(both)


def separate(both: Atom) -> Pair:
    return Pair(*(read_item(both, position, both.type.ndim - 1) for position in range(2)))


GIVEN = "given"  # stands in a type for a runtime size that is an operand


@dataclass(frozen=True)
class Interleaved(Builtin):
    """Runs the `compute` of a primitive that takes or gives complex values.

    Its inputs are those of `inner`, then one for each size in `types` that is `GIVEN`.
    """

    name = "interleaved"
    inputs = ("*operands",)
    outputs = ("*results",)
    inner: Primitive
    is_complex: tuple[bool, ...] = field(repr=False)
    types: tuple[ArrayType, ...] = field(repr=False)

    @property
    def effect(self) -> Effect:  # type: ignore[override]
        return self.inner.effect

    @property
    def speculates(self) -> bool:  # type: ignore[override]
        return self.inner.speculates

    @property
    def may_stop(self) -> bool:
        return self.inner.may_stop

    def _inner_types(self, sizes: Sequence[Any]) -> tuple[ArrayType, ...]:
        given = iter(sizes)
        return tuple(ArrayType([next(given) if n is GIVEN else n for n in t.shape], t.dtype) for t in self.types)

    def infer(self, *operands: Atom) -> tuple[ArrayType, ...]:
        return tuple(map(interleaved_type, self._inner_types([*map(atom_size, operands[len(self.is_complex) :])])))

    def compute(self, *operands: Any) -> tuple[Any, ...]:
        inputs = [_as_complex(x) if is_complex else x for x, is_complex in zip(operands, self.is_complex)]
        compute: Any = self.inner.own_rule("compute")
        if self.inner.cost_class is not None and not dict(self.inner.overrides).get("compute"):  # It is ours.
            return tuple(_as_real(np.asarray(result)) for result in self.inner.as_tuple(compute(*inputs)))
        types = self._inner_types([*map(int, operands[len(inputs) :])])
        return tuple(map(_as_real, self.inner.check_results(compute(*inputs), types)))


def _as_complex(both: Any) -> Any:
    return np.ascontiguousarray(both).view(complex_dtype(both.dtype))[..., 0][()]


def _as_real(x: Any) -> Any:
    return np.ascontiguousarray(x[..., None]).view(part_dtype(x.dtype)) if x.dtype.kind == "c" else x
