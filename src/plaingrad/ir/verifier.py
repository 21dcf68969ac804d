"""Checks that a graph is well formed: scopes, single definitions and types."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from plaingrad.ir.graph import Atom, Node, Region, Var
from plaingrad.ir.types import INDEX, ArrayType, may_match


class InvalidGraph(Exception):
    """A fault of the compiler, never of the user's program."""


def verify(graph: Region, outer: Iterable[Var] = ()) -> None:
    """Raise `InvalidGraph` unless the graph, which may read `outer`, and all that it calls are well formed."""
    defined: set[Var] = set()
    _verify_region(graph, set(outer), defined)
    for function in graph.functions:
        _verify_region(function.body, set(), defined)
        require_types(f"results of {function}", [atom.type for atom in function.body.results], function.result_types)


def require_types(what: str, found: Sequence[ArrayType], expected: Sequence[ArrayType]) -> None:
    if len(found) != len(expected) or not all(map(may_match, found, expected)):
        raise InvalidGraph(f"{what}: expected {list(expected)}, found {list(found)}")


def _verify_region(region: Region, outer: set[Var], defined: set[Var]) -> None:
    scope = set(outer)
    _define(region.params, scope, defined)
    for node in region.nodes:
        try:
            _verify_node(node, scope, defined)
        except InvalidGraph as error:
            error.add_note(f"in {node.primitive}{node.inputs} from {node.location}")
            raise
    _use(region.results, scope)


def _verify_node(node: Node, scope: set[Var], defined: set[Var]) -> None:
    _use([*node.inputs, *(node.state.operands if node.state else ())], scope)
    if len(node.regions) != len(node.primitive.regions):
        raise InvalidGraph(f"expected the regions {node.primitive.regions}")
    for region in node.regions:
        _verify_region(region, scope, defined)
    node.primitive.verify(node)
    if any(result.node is not node for result in node.results):
        raise InvalidGraph("a result does not point back at its node")
    _define(node.results, scope, defined)


def _use(atoms: Iterable[Atom], scope: set[Var]) -> None:
    for atom in atoms:
        if isinstance(atom, Var) and atom not in scope:
            raise InvalidGraph(f"{atom}: {atom.type} is used outside its scope")


def _define(variables: Iterable[Var], scope: set[Var], defined: set[Var]) -> None:
    for var in variables:
        if var in defined:
            raise InvalidGraph(f"{var} is defined twice")
        defined.add(var)
        scope.update(var.with_bound_sizes)
        for size in var.type.shape:
            if isinstance(size, Var):
                _use([size], scope)
                require_types("a size", [size.type], [ArrayType((), INDEX)])
            elif type(size) is not int or size < 0:
                raise InvalidGraph(f"{size!r} is not a size")
