"""Chooses how hard LLVM works on a graph."""

from __future__ import annotations

from dataclasses import replace

from plaingrad.backends.cpu.llvm.linker import LinkOptions
from plaingrad.backends.signature import Signature
from plaingrad.ir import Node, Region
from plaingrad.passes.rewriting import is_small, number
from plaingrad.primitives.control import For, Loop, Map, has_loops

MOST_OPTIMISED = 20_000  # Lines of LLVM IR, which take about two seconds. A slow path gets an eighth as many.
_FEW = 8192  # Elements or iterations.
_MANY_NESTS = 100
_VERY_LONG = 8000  # Nodes.
_OUTSIDE_NESTS = "plaingrad_body", "function."


def options_for(graph: Region, signature: Signature) -> LinkOptions:
    """Nests are vector code already. Only the program's own loops gain from LLVM's passes, which are slow."""
    is_looping = has_loops(graph)
    options = LinkOptions(level=2 if is_looping else 1, vectorise_loops=is_looping)
    most = MOST_OPTIMISED // (8 if signature.is_rare else 1)
    if _is_light(graph) and (signature.is_rare or not _may_take_a_count(graph)):
        return replace(options, most_optimised=most)
    loops = (node.regions[0] for node in graph.all_nodes() if isinstance(node.primitive, Loop | Map))
    only_calls_nests = all(sum(map(_needs_nest, body.all_nodes())) >= _MANY_NESTS for body in loops)
    return replace(options, most_optimised=most, demotable=_OUTSIDE_NESTS) if only_calls_nests else options


def _is_light(graph: Region) -> bool:
    """Whether it takes a few numbers, and has no array or loop that is surely long."""
    if any(param.type.size is None for param in graph.params):
        return False
    arrays = [*graph.params, *(var for node in graph.all_nodes() if _needs_nest(node) for var in node.results)]
    return max([*(var.type.size or 0 for var in arrays), *map(_iterations, graph.with_callees)]) <= _FEW


def _may_take_a_count(graph: Region) -> bool:
    """An int may make any amount of work. In a graph that is too long, that is no reason to optimise all of it."""
    has_int = any(param.type.size == 1 and param.type.dtype.kind in "iu" for param in graph.params)
    return has_int and sum(1 for _ in graph.all_nodes()) <= _VERY_LONG


def _iterations(region: Region) -> int:
    """The most that a nest of its loops is sure to make."""
    return max((_count(node) * _iterations(inner) for node in region.nodes for inner in node.regions), default=1)


def _count(node: Node) -> int:
    return (isinstance(node.primitive, For | Map) and number(node.inputs[0])) or 1


def _needs_nest(node: Node) -> bool:
    is_access = node.primitive.is_stack_operation or node.primitive.takes_indices
    return not is_access and not all(is_small(result.type) for result in node.results)
