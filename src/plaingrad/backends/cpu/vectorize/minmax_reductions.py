"""Min/max reduction recognition: the nodes that keep the greater or lesser of two, as convergence tests do."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from plaingrad.ir import Atom, Node, Region
from plaingrad.passes.copying import definition
from plaingrad.primitives import elementwise, ufuncs
from plaingrad.primitives.reductions import Max, Min, Reduction


class MinMax(NamedTuple):
    reduction: Reduction
    running: tuple[Atom, ...]  # The operands that may be the extreme so far, with the result the same in any order.


def find_minmax(body: Region) -> dict[Node, MinMax]:
    nodes = list(body.walk())
    results = [atom for region in (body, *(r for node in nodes for r in node.regions)) for atom in region.results]
    uses = Counter([*results, *(atom for node in nodes for atom in node.inputs)])
    found = {}
    for node in nodes:
        match node.primitive, *node.inputs:
            case (ufuncs.maximum | ufuncs.minimum, *operands):
                found[node] = MinMax(Max(()) if node.primitive == ufuncs.maximum else Min(()), tuple(operands))
            # Python's `max` and `min` keep the old value if either is NaN, and if the two are zeros of either sign.
            case (elementwise.where, test, new, old) if uses[test] == 1 and _has_one_zero(new):
                if definition(test) == (elementwise.less, old, new):
                    found[node] = MinMax(Max(()), (old,))
                elif definition(test) == (elementwise.less, new, old):
                    found[node] = MinMax(Min(()), (old,))
    return found


def _has_one_zero(atom: Atom) -> bool:
    """Whether the value is never minus zero."""
    match definition(atom):
        case (ufuncs.absolute, _):
            return True
        case (elementwise.multiply, x, y) if x is y:
            return True
        case (ufuncs.sqrt, x):
            return _has_one_zero(x)
        case (elementwise.add, x, y) if atom.type.dtype.kind == "f":
            return definition(y)[:1] != (elementwise.add,) and _has_one_zero(y)
    return atom.type.dtype.kind in "biu"
