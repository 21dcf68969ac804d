"""Def-use chains of updates: follow a value from each version to the next, to show that it can stay in one place."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping

from plaingrad.backends.cpu.vectorize.minmax_reductions import find_minmax
from plaingrad.ir import Atom, Node, Region, Var
from plaingrad.primitives.control import If, Loop, carried, steering_values
from plaingrad.primitives.elementwise import Add, Subtract, Where
from plaingrad.primitives.indexing import Read

# The present version of each chain, or None once it is lost.
_Present = dict[Hashable, Atom | None]


class UnfitError(Exception):
    """Code cannot run in lanes: a node is unfit, or a version is used after its successor or cannot be followed."""


class UpdateChains:
    """The chains of versions that run through a region, each under a key.

    A chain starts at one of `params`, or else where `opens(initial, var)` gives a key for a node that makes `var`
    from `initial`.
    """

    def __init__(
        self, region: Region, params: Mapping[Var, Hashable], opens: Callable[[Atom, Var], Hashable | None]
    ) -> None:
        self.keys: dict[Atom, Hashable] = dict(params.items())
        self.accesses: dict[Hashable, list[Node]] = defaultdict(list)  # The nodes that read or update each chain.
        self._opens, self.extremes = opens, find_minmax(region) if params else {}
        self._tests = {node.inputs[0] for node in self.extremes if isinstance(node.primitive, Where)}
        self.last = self._region(region, {key: param for param, key in params.items()})

    def _region(self, region: Region, before: _Present) -> _Present:
        present = dict(before)
        for node in region.nodes:
            if node.state is not None:  # It keeps an array as it is, so that an update needs a copy.
                for atom in (atom for atom in node.state.operands if atom in self.keys and atom.type.shape):
                    require(present.get(self.keys[atom]) is atom and not (node.regions and atom in node.inputs))
            match node.primitive:
                case If():
                    self._branches(node, present)
                case Loop():
                    self._loop(node, present)
                case _:
                    self._access(node, present)
        return present

    def _key(self, atom: Atom, successor: Var, present: _Present) -> Hashable | None:
        if atom not in self.keys:
            return self._opens(atom, successor)
        require(present.get(self.keys[atom]) is atom)
        return self.keys[atom]

    def _advance(self, key: Hashable, version: Var, present: _Present) -> None:
        self.keys[version] = key
        present[key] = version

    def _access(self, node: Node, present: _Present) -> None:
        primitive, uses = node.primitive, [var for var in node.reads() if var in self.keys]
        commutes = isinstance(primitive, Add) or node in self.extremes
        advances = primitive.updated_input is not None or primitive.is_stack_operation
        if not (commutes or advances or isinstance(primitive, Read | Subtract)):
            require(not uses or not self._tests.isdisjoint(node.results))
            return
        base = uses[0] if uses and commutes else node.inputs[0]
        require(uses in ([], [base]))
        require(not uses or node not in self.extremes or base in self.extremes[node].running)
        if (key := self._key(base, node.results[0], present)) is not None:
            self.accesses[key].append(node)
            if not isinstance(primitive, Read):
                self._advance(key, node.results[0], present)

    def _branches(self, node: Node, present: _Present) -> None:
        require(node.inputs[0] not in self.keys)
        ends = [self._region(branch, present) for branch in node.regions]
        changed = {key for end in ends for key in end if end[key] is not present.get(key)}
        present.update(dict.fromkeys(changed))
        for result, *given in zip(node.results, *(branch.results for branch in node.regions)):
            key, other = (self._key(atom, result, end) for atom, end in zip(given, ends))
            require(key == other)
            if key is not None:
                self._advance(key, result, present)

    def _loop(self, node: Node, present: _Present) -> None:
        (body,), inside = node.regions, dict(present)
        keys = [self._key(initial, param, present) for initial, param, _, _ in carried(node)]
        for key, (_, param, _, _) in zip(keys, carried(node)):
            if key is not None:
                require(keys.count(key) == 1)
                self._advance(key, param, inside)
        end = self._region(body, inside)
        require(self.keys.keys().isdisjoint(steering_values(node)))
        for key in [key for key in end if end[key] is not present.get(key)]:
            require(present.get(key) not in body.read)
            present[key] = None
        for key, (_, param, following, result) in zip(keys, carried(node)):
            require(self._key(following, param, end) == key)
            if key is not None:
                self._advance(key, result, present)


def require(holds: bool) -> None:
    if not holds:
        raise UnfitError
