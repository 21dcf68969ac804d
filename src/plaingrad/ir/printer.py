"""A graph as text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from plaingrad.ir.graph import Atom, Function, Node, Region, Var
from plaingrad.ir.location import NOWHERE


def format_graph(graph: Region, *, locations: bool = False) -> str:
    """The graph and the functions that it calls. With `locations`, each node ends with its source line."""
    printer = _Printer(graph, locations)
    lines = list(printer.region("graph", graph))
    for function in graph.functions:
        lines += printer.region(printer.functions[function], function.body)
    return "\n".join(lines)


class _Printer:
    def __init__(self, graph: Region, locations: bool) -> None:
        self.locations = locations
        self.numbers: dict[Var, int] = {}
        self.functions: dict[Function, str] = {f: f"@{f.name}.{i}" for i, f in enumerate(graph.functions)}

    def atom(self, atom: Atom | int) -> str:
        return f"%{self.numbers.setdefault(atom, len(self.numbers))}" if isinstance(atom, Var) else repr(atom)

    def atoms(self, atoms: Iterable[Atom | int]) -> str:
        return ", ".join(map(self.atom, atoms))

    def definitions(self, variables: Iterable[Var]) -> str:
        return ", ".join(
            f"{self.atom(var)}: {var.type.dtype.name}" + (f"[{self.atoms(var.type.shape)}]" if var.type.shape else "")
            for var in variables
        )

    def region(self, label: str, region: Region) -> Iterator[str]:
        yield f"{label}({self.definitions(region.params)}):" if region.params else f"{label}:"
        for node in region.nodes:
            yield from ("  " + line for line in self.node(node))
        yield f"  yield {self.atoms(region.results)}".rstrip()

    def node(self, node: Node) -> Iterator[str]:
        results = f"{self.definitions(node.results)} = " if node.results else ""
        callee = node.primitive.callee
        operation = f"call {self.functions[callee]}" if callee else str(node.primitive)
        place = f"  # {node.location}" if self.locations and node.location is not NOWHERE else ""
        state = f" state({self.atoms(node.state.operands)})" if node.state else ""
        yield f"{results}{operation}({self.atoms(node.inputs)}){state}{place}"
        for label, region in zip(node.primitive.regions, node.regions):
            yield from ("  " + line for line in self.region(label, region))
