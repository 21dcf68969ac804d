"""In-place buffer reuse: let the next version of a whole array overwrite the last one, as `x += y` does in NumPy.

before:  x2 = allocate(n);  for i in range(n): x2[i] = x1[i] + y[i]
after:   x2 = x1;           for i in range(n): x2[i] = x1[i] + y[i]    # if nothing needs x1 afterwards
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from plaingrad.backends.cpu.alias_analysis import Aliasing
from plaingrad.backends.cpu.fusion.indexed_ops import Role, indexed_op
from plaingrad.backends.cpu.fusion.nest_building import Nest, Output
from plaingrad.ir import Atom, Effect, Node, Region, Var


def with_reuse(nodes: Sequence[Node], region: Region, aliasing: Aliasing, homes: Mapping[Atom, Var]) -> list[Node]:
    """The scheduled nodes, with `Output.reuses` set where it can be."""
    needed = set(map(aliasing.origin, region.results))
    rewritten = []
    may_raise = False  # Before the program has made the write, which the caller must then not see.
    for node in reversed(nodes):
        may_raise |= node.effect is not Effect.PURE
        if isinstance(nest := node.primitive, Nest) and not may_raise:
            operands = list(nest.operands)
            for position, output in enumerate(operands):
                if isinstance(output, Output) and (old := _predecessor(node, output, aliasing, homes, needed)):
                    operands[position] = replace(output, reuses=old)
                    needed.add(old)
            node = replace(node, primitive=replace(nest, operands=tuple(operands)))
        needed.update(map(aliasing.origin, node.uses()))
        rewritten.append(node)
    return rewritten[::-1]


def _predecessor(
    node: Node, output: Output, aliasing: Aliasing, homes: Mapping[Atom, Var], needed: set[Atom]
) -> Var | None:
    nest, op, (result,) = node.primitive, indexed_op(output.node), output.node.results
    if op is None or output.is_update or aliasing.in_registers(result):
        return None
    versions = [atom for atom in node.inputs if type(atom) is Var and aliasing.are_versions(atom, result)]
    for old in [homes[result]] if result in homes else versions:
        uses = [atom for atom in node.inputs if aliasing.origin(atom) is old]
        reads = [each for each in nest.read if each.atom in uses]
        in_step = all(each.atom is old and each.axes == output.axes and not each.indexed for each in reads)
        is_safe = not uses or (op.role is Role.POINTWISE and in_step and len(uses) == len(reads))
        if is_safe and old.type == result.type and old not in needed and aliasing.origin(old) is old:
            return old
    return None
