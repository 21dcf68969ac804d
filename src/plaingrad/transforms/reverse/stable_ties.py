"""Limits on rematerialisation, so that values that compared equal in the forward pass still do in the backward pass.

A sum that is computed again may be fused in another way, and so round in another way. None of its elements need then
equal the one that a maximum or a sort picked from it the first time. So either the maximum is computed again too, or
the result of the comparison is taped.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator

from plaingrad.ir import BOOL, Node, Region, Var
from plaingrad.primitives.elementwise import Elementwise
from plaingrad.primitives.products import MatMul
from plaingrad.primitives.reductions import Extremum, Reduction


def extrema_to_find_again(taped: Iterable[Var], restored: Container[Var], own: Container[Var]) -> list[Node]:
    """Those whose operand is restored anyway, as it is for their own derivative, which compares the two."""
    return [
        node
        for var in taped
        if (node := var.node) and isinstance(node.primitive, Extremum) and not node.primitive.overrides
        if all(used in restored or (used not in own and not used.type.shape) for used in node.uses())
    ]


def comparisons_to_tape(region: Region, computed: Container[Node]) -> Iterator[Node]:
    """The `computed` nodes that would compare a sum's second value with something made from its first."""
    second: set[Var] = set()
    first: set[Var] = set()
    for node in region.nodes:
        has_second, has_first = (not group.isdisjoint(node.uses()) for group in (second, first))
        if node not in computed:
            first.update(node.results if has_first or has_second else ())
        elif has_first and has_second and _is_comparison(node):
            yield node
        else:
            first.update(node.results if has_first else ())
            second.update(node.results if has_second or _is_reordered(node) else ())


def _is_comparison(node: Node) -> bool:
    is_test = isinstance(node.primitive, Elementwise) and node.results[0].type.dtype == BOOL
    return is_test and node.inputs[0].type.dtype.kind in "fc"


def _is_reordered(node: Node) -> bool:
    rounds = isinstance(node.primitive, Reduction | MatMul) and not isinstance(node.primitive, Extremum)
    return rounds and node.results[0].type.dtype.kind in "fc"
