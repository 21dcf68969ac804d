"""Chooses how hard LLVM works on a graph."""

from __future__ import annotations

from plaingrad.backends.cpu.llvm.linker import LinkOptions
from plaingrad.backends.signature import Signature
from plaingrad.ir import Const, Node, Region
from plaingrad.primitives.control import For, Loop, Map, has_loops

MOST_OPTIMISED = 20_000  # Lines of LLVM IR, which take about two seconds. A slow path gets an eighth as many.
_FEW = 256  # Elements or iterations.
_MANY_NESTS = 100


def options_for(graph: Region, signature: Signature) -> LinkOptions:
    """Nests are vector code already. Only the program's own loops gain from LLVM's passes, which are slow."""
    most = None if _has_hot_loop(graph) else MOST_OPTIMISED // (8 if signature.is_rare else 1)
    is_looping = has_loops(graph)
    return LinkOptions(level=2 if is_looping else 1, vectorise_loops=is_looping, most_optimised=most)


def _has_hot_loop(graph: Region) -> bool:
    """Whether much work is likely, and in a loop that does more than call nests."""
    loops = [node for node in graph.all_nodes() if isinstance(node.primitive, Loop | Map)]
    counts = (loop.inputs[0] for loop in loops if isinstance(loop.primitive, For | Map))
    is_long = any(isinstance(count, Const) and count.value > _FEW for count in counts)
    is_large = any(param.type.size is None or param.type.size > _FEW for param in graph.params)
    if not (loops and (is_long or is_large or any(_size(node) > _FEW**2 for node in graph.all_nodes()))):
        return False
    return any(sum(_size(node) > _FEW // 16 for node in loop.regions[0].all_nodes()) < _MANY_NESTS for loop in loops)


def _size(node: Node) -> int:
    """The elements that it computes. A runtime number of them counts as a few."""
    if not node.results or node.primitive.is_stack_operation or node.primitive.takes_indices:
        return 0
    return _FEW if (size := node.results[0].type.size) is None else size
