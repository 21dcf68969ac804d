"""Chooses how hard LLVM works on a graph."""

from __future__ import annotations

from plaingrad.backends.cpu.llvm.linker import LinkOptions
from plaingrad.backends.signature import Signature
from plaingrad.ir import Node, Region
from plaingrad.passes.rewriting import is_small, number
from plaingrad.primitives.control import For, Loop, Map, has_loops

MOST_OPTIMISED = 20_000  # Lines of LLVM IR, which take about two seconds. A slow path gets an eighth as many.
_FEW = 8192  # Elements or iterations.
_MANY_NESTS = 100


def options_for(graph: Region, signature: Signature) -> LinkOptions:
    """Nests are vector code already. Only the program's own loops gain from LLVM's passes, which are slow."""
    most = None if _has_hot_loop(graph) else MOST_OPTIMISED // (8 if signature.is_rare else 1)
    is_looping = has_loops(graph)
    return LinkOptions(level=2 if is_looping else 1, vectorise_loops=is_looping, most_optimised=most)


def _has_hot_loop(graph: Region) -> bool:
    """Whether much work is likely, and in a loop that does more than call nests."""
    loops = [node for node in graph.all_nodes() if isinstance(node.primitive, Loop | Map)]
    is_large = any(param.type.size is None or param.type.size > _FEW for param in graph.params)
    if not loops or not (is_large or max(map(_iterations, graph.with_callees)) > _FEW):
        return False
    return any(sum(map(_needs_nest, loop.regions[0].all_nodes())) < _MANY_NESTS for loop in loops)


def _iterations(region: Region) -> int:
    """The most that a nest of its loops is sure to make."""
    return max((_count(node) * _iterations(inner) for node in region.nodes for inner in node.regions), default=1)


def _count(node: Node) -> int:
    return (isinstance(node.primitive, For | Map) and number(node.inputs[0])) or 1


def _needs_nest(node: Node) -> bool:
    is_access = node.primitive.is_stack_operation or node.primitive.takes_indices
    return not is_access and not all(is_small(result.type) for result in node.results)
