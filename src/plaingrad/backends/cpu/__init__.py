"""Native code through LLVM."""

from __future__ import annotations

from typing import TYPE_CHECKING

from plaingrad.backends.remarks import Remark
from plaingrad.backends.signature import Executable, Signature
from plaingrad.ir import Region

if TYPE_CHECKING:
    from plaingrad.backends.cpu.program import Program


def compile_graph(graph: Region, signature: Signature) -> Executable:
    return _emit(graph, signature).link()


def remarks_on(graph: Region, signature: Signature) -> list[Remark]:
    """What `compile_graph` would make of the graph, each remark once. Its code is emitted, but not compiled."""
    return list(dict.fromkeys(_emit(graph, signature).remarks))


def _emit(graph: Region, signature: Signature) -> Program:
    from plaingrad.backends.cpu.program import Program  # A hit in the disk cache needs none of the compiler.

    return Program(graph, signature)
