"""Idiom recognition: a sum of outer products over a loop becomes a matrix product for each strip of iterations.

    before:  for k in range(n): total += u(k)[:, None] * v(k)
    after:   for strip in strips(n): { for k in strip: U[k], V[k] = u(k), v(k) };  total += U.T @ V

The total is then swept once for a strip, and not for each iteration. A factor that is a row of an outer array is read
in place. Such sums are Gram matrices built row by row, and the tangents and weight gradients of many loops.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from plaingrad.ir import Atom, Node, Region, atom_size
from plaingrad.passes.copying import Copy, definition
from plaingrad.primitives import elementwise
from plaingrad.primitives.control import For, carried, for_loop
from plaingrad.primitives.cost_model import volume
from plaingrad.primitives.elementwise import Ufunc, add, multiply, subtract
from plaingrad.primitives.indexing import Read, item_window, read_span, write_item
from plaingrad.primitives.products import MatMul, matmul, scale_matmul, transposed
from plaingrad.primitives.shapes import Permute, Reshape, element_count, empty, reshape
from plaingrad.primitives.ufuncs import floor_divide, maximum, minimum
from plaingrad.staging.staged import Input, Int, Staged, atom_of, wrap

_LEAST_SIDE, _LEAST_WORK = 8, 1 << 22  # Less work would not repay the time to compile the product.
_UNKNOWN_SIZE = 256
_SHORTEST_STRIP, _LONGEST_STRIP = 32, 256


class _OuterSum(NamedTuple):
    """The carried value at `slot` is combined with the product of two factors. The first has its leading axes."""

    slot: int
    combine: Ufunc
    product: MatMul
    factors: tuple[Atom, Atom]


class StripProducts(Copy):
    def node(self, node: Node) -> Sequence[Atom]:
        if not (sums := list(outer_sums(node))):
            return super().node(node)
        count, *initial = self.inputs(node)
        sides = [self._side(factor) for factor in sums[0].factors]
        # The stacked factors take at most a few times the room of the total.
        length = maximum(minimum(multiply(minimum(*sides), 4), _LONGEST_STRIP), _SHORTEST_STRIP)

        def strip(number: Staged, *values: Staged) -> list[Input]:
            first = multiply(number, length)
            return self._strip(node, sums, first, minimum(subtract(wrap(count), first), length), values)

        strips = add(floor_divide(subtract(wrap(count), 1), length), 1)
        types = [self.type_of(each.param) for each in carried(node)]
        return self.conformed(node, list(map(atom_of, for_loop(strips, strip, initial, types))))

    def _side(self, factor: Atom) -> Int:
        return element_count([n if isinstance(n, int) else atom_size(self[n]) for n in factor.type.shape])

    def _strip(
        self, loop: Node, sums: Sequence[_OuterSum], first: Staged, count: Staged, initial: Sequence[Staged]
    ) -> list[Input]:
        (body,), types = loop.regions, [self.type_of(each.param) for each in carried(loop)]
        factors = dict.fromkeys(factor for each in sums for factor in each.factors)
        rows = {x: read_span(self[array], first, count) for x in factors if (array := _array_with_row(x, body))}
        stacked = [x for x in factors if x not in rows]
        buffers = [empty((count, self._side(x)), x.type.dtype) for x in stacked]

        def iteration(k: Staged, *values: Staged) -> list[Input]:
            results: list[Input] = [*self.inline(body, list(map(atom_of, [add(first, k), *values[: len(types)]])))]
            for each in sums:
                results[each.slot] = values[each.slot]
            pairs = zip(values[len(types) :], stacked)
            return [*results, *(write_item(buffer, k, reshape(self[x], buffer.shape[1:])) for buffer, x in pairs)]

        finals = for_loop(count, iteration, [*initial, *buffers], [*types, *(buffer.type for buffer in buffers)])
        rows.update(zip(stacked, finals[len(types) :]))
        results: list[Input] = [*finals[: len(types)]]
        for each in sums:
            left, right = (reshape(rows[x], (count, self._side(x))) for x in each.factors)
            term = reshape(each.product(transposed(left), right), initial[each.slot].shape)
            results[each.slot] = each.combine(initial[each.slot], term)
        return results


def outer_sums(loop: Node) -> Iterator[_OuterSum]:
    """The large totals to which the loop only adds outer products. No frame state may see them in between."""
    if not isinstance(loop.primitive, For) or loop.regions[0].has_states:
        return
    (body,), iterations = loop.regions, volume([atom_size(loop.inputs[0])], _UNKNOWN_SIZE)
    for slot, (_, param, following, _) in enumerate(carried(loop)):
        if param.type.dtype.kind != "f" or param.type.ndim < 2 or param.bound_sizes:
            continue
        match definition(following):
            case (elementwise.add | elementwise.subtract as combine, x, term) if x is param:
                pass
            case (elementwise.add as combine, term, x) if x is param:
                pass
            case _:
                continue
        if term.type != param.type or (found := _as_outer_product(term)) is None:
            continue
        product, left, right = found
        sides = [iterations, *(volume(x.type.shape, _UNKNOWN_SIZE) for x in (left, right))]
        uses = [*(var for node in body.nodes for var in node.reads()), *body.results]
        is_private = uses.count(param) == uses.count(following) == uses.count(term) == 1
        is_regular = body.defined.isdisjoint([*left.type.shape, *right.type.shape])
        if is_private and is_regular and min(sides) >= _LEAST_SIDE and volume(sides) >= _LEAST_WORK:
            yield _OuterSum(slot, combine, product, (_unshaped(left), _unshaped(right)))


def _as_outer_product(term: Atom) -> tuple[MatMul, Atom, Atom] | None:
    term = _unshaped(term)
    places = tuple(range(term.type.ndim))  # Of the product's axes, among those of the term.
    match definition(term):
        case (MatMul() as product, x, y) if x.type.shape[1:] == (1,):
            return product, x, y
        case (Permute() as permute, inner):
            term, places = inner, permute.inverse
    match definition(term):
        case (elementwise.multiply | elementwise.scale as function, x, y):
            for left, right in (x, y), (y, x):
                order = [places[axis] for axis in (*_long_axes(left), *_long_axes(right))]
                if order == sorted(set(order)):
                    return matmul if function == multiply else scale_matmul, left, right
    return None


def _long_axes(x: Atom) -> list[int]:
    """Counted from the end, as broadcasting aligns them."""
    return [axis - x.type.ndim for axis, size in enumerate(x.type.shape) if size != 1]


def _unshaped(atom: Atom) -> Atom:
    match definition(atom):
        case (Reshape(), x, *_) if atom.type.size is not None and x.type.size is not None:
            return _unshaped(x)
        case (Reshape(), x, *_) if [n for n in x.type.shape if n != 1] == [n for n in atom.type.shape if n != 1]:
            return _unshaped(x)
    return atom


def _array_with_row(factor: Atom, body: Region) -> Atom | None:
    """The outer array, if the factor is its row at the loop's counter."""
    match definition(factor):
        case (Read(steps), array, *window) if array not in body.defined:
            return array if (steps, window) == item_window(array.type.shape, body.params[0]) else None
    return None
