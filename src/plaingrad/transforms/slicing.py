"""The program dependence graph: which values and nodes depend on which, through data and through control."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

from plaingrad.ir import Atom, Node, Var
from plaingrad.primitives.control import Control, flows, steering_values
from plaingrad.transforms.activity import reachable


class DependenceGraph:
    """`inputs_of` gives those inputs of a plain node that count. What a branch or a loop does depends on its test."""

    def __init__(self, nodes: Iterable[Node], inputs_of: Callable[[Node], Sequence[Atom]] = lambda n: n.inputs) -> None:
        self._users: dict[Hashable, list[Hashable]] = defaultdict(list)
        self._needs: dict[Hashable, list[Hashable]] = defaultdict(list)
        for node in nodes:
            if isinstance(node.primitive, Control):
                self._link({*node.inputs[:1], *steering_values(node)}, [node])
                self._link([node], [inner for region in node.regions for inner in region.nodes])
                for source, target in flows(node):
                    self._link([source], [target])
            else:
                self._link(inputs_of(node), [node])
            for result in node.results:
                self._link([node, *(n for n in result.type.shape if isinstance(n, Var) and not n.owner)], [result])
                self._link([node], [size for _, size in result.bound_sizes])

    def _link(self, sources: Iterable[Hashable], targets: Sequence[Hashable]) -> None:
        for source in sources:
            self._users[source] += targets
            for target in targets:
                self._needs[target].append(source)

    def forward_slice(self, sources: Iterable[Hashable]) -> set[Hashable]:
        return reachable(sources, self._users)

    def backward_slice(self, sinks: Iterable[Hashable]) -> set[Hashable]:
        return reachable(sinks, self._needs)
