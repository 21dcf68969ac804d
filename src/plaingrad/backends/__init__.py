"""Ways to run a graph."""

import importlib

from plaingrad.backends.signature import Executable, Signature
from plaingrad.ir import Region

BACKENDS = ("cpu", "vm")


def compile_graph(backend: str, graph: Region, signature: Signature) -> Executable:
    """A backend loads on first use, which keeps LLVM out of `import plaingrad`."""
    executable: Executable = importlib.import_module(f"{__name__}.{backend}").compile_graph(graph, signature)
    return executable
