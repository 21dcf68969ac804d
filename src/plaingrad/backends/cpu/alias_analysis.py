"""Alias and ownership analysis of a whole program: which arrays are views of which, and who must own what."""

from __future__ import annotations

from collections.abc import Sequence

from plaingrad.backends.cpu.symbolic_sizes import static_size
from plaingrad.ir import OBJECT, ArrayType, Atom, Const, Function, Node, Region, Var
from plaingrad.primitives.control import Call, If, Loop, carried
from plaingrad.primitives.indexing import Read
from plaingrad.primitives.shapes import Barrier, Broadcast, Empty, Reshape
from plaingrad.staging.traits import Indexing

SMALL = 16  # The most elements that an array may have and be one vector in registers.

# While recursive functions are being analysed, this stands for a result about which nothing is known yet.
_UNKNOWN = Const(0)


def is_small(type: ArrayType) -> bool:
    """Whether a value of this type fits one vector. A scalar does."""
    return not type.shape or (type.dtype != OBJECT and 0 < (static_size(type.shape) or 0) <= SMALL)


def _is_always_copied(atom: Atom) -> bool:
    """Whether whoever takes the array over gets new memory, so that one array of zeros can start many."""
    return type(atom) is Var and atom.node is not None and isinstance(atom.node.primitive, Broadcast | Empty | Read)


def _is_indexed_at_run_time(node: Node) -> bool:
    """Whether the node needs its first input in memory, however small that is."""
    if node.primitive.index_kind is Indexing.WINDOW:
        return Var in map(type, node.primitive.index_operands(node.inputs))
    return node.primitive.index_kind is Indexing.ARRAYS or node.primitive.updated_input is not None


class _UnionFind:
    """Sets of variables that only ever merge."""

    def __init__(self) -> None:
        self._parents: dict[Atom, Atom] = {}

    def find(self, atom: Atom) -> Atom:
        path = []
        while atom in self._parents:
            path.append(atom)
            atom = self._parents[atom]
        self._parents.update(dict.fromkeys(path, atom))
        return atom

    def merge(self, first: Atom, *others: Atom) -> None:
        for other in others:
            if type(other) is Var and type(first) is Var and self.find(other) is not self.find(first):
                self._parents[self.find(other)] = self.find(first)


class Aliasing:
    """An array that a loop, a branch or a call hands on is owned, so that whoever has it can update it in place.

    The exception is a *prefix*: an array that at most gets shorter on the way, as a stack does that is only
    popped. Its memory stays with the first owner, and only its length is handed on.
    """

    def __init__(self, graph: Region) -> None:
        self.prefixes: dict[Var, Atom] = {}
        self._viewed: dict[Var, Atom] = {}
        self._consumed: dict[Node, Sequence[Atom]] = {}
        self._lineages = _UnionFind()  # Versions of one array.
        self._families = _UnionFind()  # Arrays that may be in one block at some time.
        self._family_numbers: dict[Atom, int] = {}
        self._indexed: list[Atom] = []
        self._popped: list[Atom] = []
        self._limited: list[Node] = []
        # For each result of a function, the parameter of which it is a prefix.
        self.returned: dict[Function, list[Atom | None]] = {
            function: [_UNKNOWN if type.shape else None for type in function.result_types]
            for function in graph.functions
        }
        self.owned_params: set[Var] = set()
        self.pinned: set[Atom] = set()  # Arrays that several threads update, of which a copy would lose writes.
        self.results = {function: tuple(map(Var, function.result_types)) for function in graph.functions}
        self._settle_functions()
        self._region(graph)
        self._limits = {self._lineages.find(push.results[0]): push for push in self._limited}
        self._in_memory = set(map(self._lineages.find, self._indexed))

    def in_registers(self, var: Var) -> bool:
        """A small array is in memory after all if some version of it is indexed by a runtime value."""
        return not var.type.shape or (is_small(var.type) and self._lineages.find(var) not in self._in_memory)

    def consumed(self, node: Node) -> Sequence[Atom]:
        """The arrays that the node, or a branch of it, takes over if nothing needs them afterwards."""
        return [atom for atom in self._consumed.get(node, ()) if type(atom) is Var and not self.in_registers(atom)]

    def origin(self, atom: Atom) -> Atom:
        """The array whose memory `atom` may be a view of: often itself."""
        while type(atom) is Var and not self.in_registers(atom) and (base := self._viewed.get(atom)) is not None:
            atom = base
        return atom

    def are_versions(self, first: Atom, second: Atom) -> bool:
        return self._lineages.find(first) is self._lineages.find(second)

    def is_popped(self, stack: Atom) -> bool:
        """Whether what is pushed to the stack may be popped, as from a tape."""
        return self._families.find(stack) in map(self._families.find, self._popped)

    def limited_push(self, stack: Atom) -> Node | None:
        """A push that sets a limit on some version of the stack."""
        return self._limits.get(self._lineages.find(stack))

    def family(self, var: Var) -> int:
        return self._family_numbers.setdefault(self._families.find(var), len(self._family_numbers))

    def _settle_functions(self) -> None:
        """Assume the best of recursive calls, and retreat until the bodies bear the assumptions out."""
        while True:
            before = dict(self.returned), set(self.owned_params)
            for function in self.returned:
                self._function(function)
            if before == (self.returned, self.owned_params):
                if not any(base is _UNKNOWN for bases in self.returned.values() for base in bases):
                    return
                for function, bases in self.returned.items():
                    self.returned[function] = [None if base is _UNKNOWN else base for base in bases]

    def _function(self, function: Function) -> None:
        body = function.body
        wanted, bases = self._region(body), []
        for result, assumed in zip(body.results, self.returned[function]):
            base = self._prefix_root(result, body)
            holds = (base is _UNKNOWN or base in body.params) and (assumed is _UNKNOWN or assumed is base)
            bases.append(base if holds else None)
        self.returned[function] = bases
        for declared, result in zip(self.results[function], body.results):
            self._link(declared, result)
        wanted += [self._whole_root(result, body) for result, base in zip(body.results, bases) if base is None]
        self.owned_params.update(param for param in body.params if param in wanted)
        self.owned_params.difference_update(bases)  # What comes back as a prefix stays with the caller.

    def _prefix_root(self, atom: Atom, region: Region) -> Atom:
        while type(atom) is Var and atom in region.defined and atom in self.prefixes:
            atom = self.prefixes[atom]
        return atom

    def _whole_root(self, atom: Atom, region: Region) -> Atom:
        """What must be owned, as far as `region` can tell, for `atom` to be."""
        while (atom := self._prefix_root(atom, region)) in region.defined and type(atom) is Var:
            if atom.node is None or not atom.node.primitive.rearranges_elements:
                break
            atom = atom.node.inputs[0]
        return atom

    def _region(self, region: Region) -> list[Atom]:
        """Analyse the region, and give the arrays that its nodes would like to own."""
        for node in region.nodes:
            for result in node.results:
                self.prefixes.pop(result, None)
                self._viewed.pop(result, None)
            self._consumed[node] = self._node(node, [self._region(inner) for inner in node.regions])
        return [self._whole_root(atom, region) for node in region.nodes for atom in self._consumed[node]]

    def _node(self, node: Node, wanted: list[list[Atom]]) -> Sequence[Atom]:
        primitive = node.primitive
        if _is_indexed_at_run_time(node):
            self._indexed.append(node.inputs[0])
        if primitive.is_stack_operation and primitive.speculates:
            self._limited.append(node)
        if updated := primitive.updated(node.inputs):
            self._link(node.results[0], *updated)
            return list(updated)
        if primitive.is_view or primitive.is_stack_operation:  # What is popped stays in the stack's memory.
            self._view(node)
        match primitive:
            case If():
                return self._branches(node, wanted)
            case Loop():
                return self._loop(node)
            case Call(function):
                return self._call(node, function)
        return ()

    def _view(self, node: Node) -> None:
        base, result = node.inputs[0], node.results[0]
        for view in node.results:
            if view.type.shape:
                self._viewed[view] = base
                self._families.merge(view, base)
        is_whole = node.primitive.rearranges_elements or isinstance(node.primitive, Barrier)
        if is_whole and result.type.shape and base.type.shape:
            self._link(result, base)
        restates = isinstance(node.primitive, Barrier | Reshape) and base.type.shape[1:] == result.type.shape[1:]
        if node.primitive.is_stack_operation:
            self._popped.append(base)
        if node.primitive.is_stack_operation or (restates and base.type.ndim == result.type.ndim > 0):
            self._mark_prefix(result, base)

    def _link(self, var: Var, *versions: Atom) -> None:
        if var.type.shape:
            passed_on = [version for version in versions if not _is_always_copied(version)]
            self._lineages.merge(var, *passed_on)
            self._families.merge(var, *passed_on)

    def _mark_prefix(self, var: Var, base: Atom) -> None:
        self.prefixes[var] = self._viewed[var] = base
        self._families.merge(var, base)

    def _branches(self, node: Node, wanted: list[list[Atom]]) -> Sequence[Atom]:
        then, otherwise = node.regions
        for result, *given in zip(node.results, then.results, otherwise.results):
            if not result.type.shape:
                continue
            self._link(result, *given)
            bases = [self._prefix_root(atom, region) for atom, region in zip(given, node.regions)]
            base, *others = [base for base in bases if base is not _UNKNOWN] or [_UNKNOWN]
            if all(other is base for other in others) and base not in then.defined and base not in otherwise.defined:
                self._mark_prefix(result, base)
            else:
                for atom, region, arrays in zip(given, node.regions, wanted):
                    arrays.append(self._whole_root(atom, region))
        outer = [atom for region, arrays in zip(node.regions, wanted) for atom in arrays if atom not in region.defined]
        return list(dict.fromkeys(outer))

    def _loop(self, node: Node) -> Sequence[Atom]:
        consumed = []
        for initial, param, following, result in carried(node):
            if result.type.shape:
                self._link(result, initial, param, following)
                base = self._prefix_root(following, node.regions[0])
                if base is param or base is _UNKNOWN:
                    self._mark_prefix(result, initial)
                else:
                    consumed.append(initial)
        return consumed

    def _call(self, node: Node, function: Function) -> Sequence[Atom]:
        arguments: dict[Atom, Atom] = dict(zip(function.body.params, node.inputs))
        for param, argument in zip(function.body.params, node.inputs):
            self._link(param, argument)
            self._families.merge(param, argument)
        for result, declared, base in zip(node.results, self.results[function], self.returned[function]):
            self._link(result, declared)
            if base is not None:
                self._mark_prefix(result, arguments.get(base, base))
        return [argument for param, argument in arguments.items() if param in self.owned_params]
