"""Chooses LLVM's optimisation level for a graph."""

from __future__ import annotations

from plaingrad.backends.cpu.llvm.linker import LinkOptions
from plaingrad.backends.signature import Signature
from plaingrad.ir import Const, Node, Region
from plaingrad.primitives.control import For, Map, has_loops

# Nests are vector code already. Only the program's own loops gain from LLVM's passes, which are slow.
_STRAIGHT, _LOOPING = LinkOptions(level=1), LinkOptions(level=2, vectorise_loops=True)
# For long formulas on numbers, nearly all of LLVM's time goes to selecting instructions and allocating registers.
_QUICK = LinkOptions(level=1, has_quick_codegen=True)

MOST_OPTIMISED = 8000  # Nodes. A slow path gets an eighth as many.
_FEW = 256  # Elements or iterations.


def options_for(graph: Region, signature: Signature) -> LinkOptions:
    nodes = list(graph.all_nodes())
    if len(nodes) > MOST_OPTIMISED // (8 if signature.is_rare else 1) and _is_formula(graph, nodes):
        return _QUICK
    return _LOOPING if has_loops(graph) else _STRAIGHT


def _is_formula(graph: Region, nodes: list[Node]) -> bool:
    """Whether it takes a few numbers, and nearly all its nodes compute on numbers, in no loop that is surely long."""
    counts = (node.inputs[0] for node in nodes if isinstance(node.primitive, For | Map))
    is_long = any(isinstance(count, Const) and count.value > _FEW for count in counts)
    is_large = any(param.type.size is None or param.type.size > _FEW for param in graph.params)
    computing = (node for node in nodes if not (node.primitive.is_stack_operation or node.primitive.takes_indices))
    sizes = [result.type.size or 0 for node in computing for result in node.results[:1] if result.type.size != 1]
    return not (is_long or is_large) and 20 * len(sizes) < len(nodes) and max(sizes, default=0) <= _FEW**2
