"""Loop tiling for Taylor mode: run an elementwise recurrence on a few elements at a time.

At a high order the loops read each coefficient K times. A tile's coefficients stay in the nearest cache and its
sums in registers, and the tiles spread over threads.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from plaingrad.ir import ArrayType, Atom, Builder, size_atom
from plaingrad.primitives.control import Map
from plaingrad.primitives.indexing import Read, Write
from plaingrad.primitives.shapes import broadcast, element_count, move_axis, reshape, size_atoms, zeros
from plaingrad.staging.staged import Index, Staged, atom_of, size_of, wrap
from plaingrad.transforms.taylor.series import PowerSeries, Stacked, Terms, dense

TILE = 16  # Elements.


def exceeds_a_tile(like: ArrayType) -> bool:
    return like.size is None or like.size > TILE


def by_tiles(
    expand: Callable[[Sequence[PowerSeries], Atom], Terms | None],
    operands: Sequence[PowerSeries],
    result: Atom,
    order: int,
) -> Terms:
    """Emit `expand(operands, result)`, which treats each element alone, on one tile after another."""
    shape = result.type.shape
    size = element_count(shape)
    count = (size + (TILE - 1)) // TILE
    padded = count * TILE
    arrays: list[Atom] = []

    def tiled(x: Staged, orders: tuple[int, ...]) -> Atom:
        aligned = reshape(x, (*orders, *[1] * (len(orders) + len(shape) - x.ndim), *x.shape[len(orders) :]))
        flat = reshape(broadcast(aligned, (*orders, *shape)), (*orders, size))
        if size_of(padded) != size_of(size):
            flat = Write((1,) * flat.ndim)(zeros((*orders, padded), x.dtype), flat, *_corner(flat.shape))
        return atom_of(move_axis(reshape(flat, (*orders, count, TILE)), len(orders), 0))

    body = Builder.nested()

    def item(atom: Atom, *orders: int) -> Atom:
        arrays.append(tiled(wrap(atom), orders))
        return body.param(ArrayType((*orders, TILE), atom.type.dtype))

    def items(x: PowerSeries) -> PowerSeries:
        if not x.value.type.shape:
            return x
        return PowerSeries(item(x.value), x.terms and Stacked(item(dense(x.terms, x.value.type, order), order)))

    distinct = {x: items(x) for x in dict.fromkeys(operands)}
    own = item(result)
    with body:
        region = body.finish([dense(expand([distinct[x] for x in operands], own), own.type, order)])
    (tiles,) = Map().emit(size_atom(size_of(count)), *arrays, regions=(region,))
    flat = reshape(move_axis(tiles, 0, 1), (order, padded))
    if size_of(padded) != size_of(size):
        flat = Read((1, 1))(flat, *_corner((order, size)))
    return Stacked(atom_of(reshape(flat, (order, *shape))))


def _corner(shape: Sequence[Index]) -> list[Atom]:
    return size_atoms([*[0] * len(shape), *shape])
