"""Native code through LLVM."""

from plaingrad import passes
from plaingrad.backends.cpu.complexes import has_complex, split_complex
from plaingrad.backends.cpu.lowering import runs
from plaingrad.backends.cpu.program import Program
from plaingrad.backends.signature import Executable, Signature
from plaingrad.ir import Region

__all__ = ["compile_graph"]


def compile_graph(graph: Region, signature: Signature) -> Executable:
    graph = passes.lower(graph, runs)
    if has_complex(graph):
        graph, signature = split_complex(graph, signature)
        graph = passes.lower(graph, runs)
    return Program(graph, signature).link()
