"""Legality and cost model of vectorisation: a loop runs in SIMD lanes if its every node can, and that is cheapest.

Costs are rough cycles.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from plaingrad.backends.cpu.alias_analysis import Aliasing, is_small
from plaingrad.backends.cpu.llvm import host
from plaingrad.backends.cpu.vectorize.dependence import CarriedRole, Independence, independence
from plaingrad.backends.cpu.vectorize.store_coalescing import Lags, find_neighbours, find_rows
from plaingrad.backends.cpu.vectorize.uniformity import Step, Uniformity
from plaingrad.backends.cpu.vectorize.update_chains import UnfitError, UpdateChains, require
from plaingrad.backends.cpu.vectorize.vector_memory import is_shuffled
from plaingrad.backends.cpu.vectorize.wavefront import Wavefront
from plaingrad.ir import OBJECT, ArrayType, Atom, Const, Effect, Node, Region, Var
from plaingrad.primitives import cost_model
from plaingrad.primitives.control import For, If, Loop, Map, While, carried_params, has_loops
from plaingrad.primitives.elementwise import Elementwise
from plaingrad.primitives.indexing import Read, Windowed, WindowUpdate
from plaingrad.primitives.reductions import Reduction
from plaingrad.primitives.safepoints import Safepoint
from plaingrad.primitives.shapes import Empty, Permute
from plaingrad.staging.traits import Cost

_MARGIN = 0.75  # Lanes cost time to compile, so they must be clearly cheaper.
_MOST_ELEMENTS = 1500  # That a body may compute. Each is one instruction or more.
_FEW_ELEMENTS = 150
_MOST_INTERLEAVED, _MOST_LANES = 4, 32  # Registers, and the lanes in all of them.


@dataclass(frozen=True)
class VectorPlan:
    lanes: int
    variation: Uniformity
    carried: Mapping[Atom, Hashable]  # Each version of an array that the loop carries, with its position.
    stacks: Mapping[Atom, Hashable]  # Each version of a stack that lives within one iteration, with a key for it.
    abandoned: Container[Region]  # The branches for which a group is left to scalar code.
    cost: float  # Of the whole loop.
    # What an iteration adds to the length of each stack that the loop carries, by position.
    tapes: Mapping[int, int] = field(default_factory=dict)
    reductions: Mapping[int, Reduction] = field(default_factory=dict)  # Of what the loop carries, by position.
    rows: Mapping[Node, Sequence[Node]] = field(default_factory=dict)  # For each update that is joined with others.
    neighbours: Sequence[Lags] = ()
    safe_reads: Container[Node] = ()  # Those that need no mask.
    wave: Wavefront | None = None  # With one, `tapes` counts for an iteration of its row.


class _Cost(NamedTuple):
    """Of one iteration in scalar code, with its inner loops at their best, and of one register of them in lanes."""

    scalar: float
    group: float


def in_order(node: Node) -> list[Region]:
    """The branches as a group runs them. The shorter goes first, so that if it is empty, only the other blends."""
    return sorted(node.regions, key=lambda branch: len(branch.nodes))


def is_empty_stack(atom: Atom) -> bool:
    return atom.type.shape == (0,)


class Planner:
    def __init__(
        self,
        graph: Region,
        aliasing: Aliasing,
        is_native: Callable[[Node], bool],
        reaches_caller: Callable[[Var], bool],
    ) -> None:
        self.aliasing, self.is_native, self.reaches_caller = aliasing, is_native, reaches_caller
        self._counters = {node.regions[0].params[0] for node in graph.all_nodes() if isinstance(node.primitive, For)}
        self._independences: dict[Node, Independence | None] = {}
        self._plans: dict[Node, VectorPlan | None] = {}

    def independence(self, loop: Node) -> Independence | None:
        if loop not in self._independences:
            self._independences[loop] = independence(loop, self._counters)
        return self._independences[loop]

    def plan(self, loop: Node) -> VectorPlan | None:
        """How a `for` or a `map` runs in lanes, if it should."""
        if loop not in self._plans:
            try:
                self._plans[loop] = self._plan(loop)
            except UnfitError:
                self._plans[loop] = None
        return self._plans[loop]

    def _plan(self, loop: Node) -> VectorPlan | None:
        (body,) = loop.regions
        if isinstance(loop.primitive, Map):
            require(all(is_small(atom.type) and atom.type.dtype != OBJECT for atom in body.results))
            return self._weighed(loop, {param: self._step_of_item(param) for param in body.params}, {}, None)
        if (found := self.independence(loop)) is None:
            return None
        params = carried_params(loop)
        sums = {param: role for param, role in zip(params, found.roles) if self.aliasing.in_registers(param)}
        require(set(sums.values()) <= {CarriedRole.REDUCTION})
        carried = {version: slot for version, slot in found.chains.keys.items() if self.is_in_memory(version)}
        steps: dict[Var, Step] = {body.params[0]: 1, **dict.fromkeys(sums)}
        if found.wave:
            steps[found.wave.row.regions[0].params[0]] = -found.wave.lag
        if (plan := self._weighed(loop, steps, carried, found)) is None:
            return None
        neighbours = []
        for slot, role in enumerate(found.roles):
            if role is CarriedRole.REDUCTION and params[slot] in carried:
                neighbours += find_neighbours(found.chains.accesses[slot], found.indices, plan.lanes)
        rows = [row for accesses in found.chains.accesses.values() for row in find_rows(accesses, body)]
        joined = {node: row for row in rows for node in row if node.inputs[0] in carried}
        reads = (node for node in body.walk() if isinstance(node.primitive, Read) and node.inputs[0] in body.free)
        return replace(
            plan,
            tapes=found.tapes,
            reductions=found.reductions,
            rows=joined,
            wave=found.wave,
            neighbours=neighbours,
            safe_reads=set(filter(found.indices.is_always_in_bounds, reads)),
        )

    def _weighed(
        self, loop: Node, params: Mapping[Var, Step], carried: Mapping[Atom, Hashable], found: Independence | None
    ) -> VectorPlan | None:
        (body,) = loop.regions
        survey = _Survey(self, body, params, carried)
        if found and found.wave:
            survey.row = found.wave.row
            tables = [slot for slot, role in enumerate(found.roles) if role is CarriedRole.TABLE]
            if found.wave.is_repeatable and not any(self.reaches_caller(carried_params(loop)[slot]) for slot in tables):
                survey.repeatable.update(node for slot in tables for node in found.chains.accesses[slot])
        else:
            survey.interleave(loop.inputs[0])
        iteration, iterations, lanes = survey.cost(loop), cost_model.simd_iterations(loop), survey.lanes
        rest = iterations % lanes if isinstance(loop.inputs[0], Const) else lanes // 2
        groups = (iterations - rest) / survey.register_lanes
        cost = cost_model.SETUP_CYCLES + groups * iteration.group + rest * iteration.scalar
        pays = cost < _MARGIN * iterations * iteration.scalar
        return VectorPlan(lanes, survey.variation, carried, survey.stacks, survey.abandoned, cost) if pays else None

    def is_in_memory(self, atom: Atom) -> bool:
        return not self.aliasing.in_registers(atom) if isinstance(atom, Var) else bool(atom.type.shape)

    def _step_of_item(self, param: Var) -> Step:
        return param.type.size if self.is_in_memory(param) and param.type.size else None


class _Survey:
    """Walks a body, adds up its costs, and raises if a node of it is unfit."""

    def __init__(
        self, planner: Planner, body: Region, params: Mapping[Var, Step], carried: Mapping[Atom, Hashable]
    ) -> None:
        self.planner, self.body, self.carried = planner, body, carried
        self.stacks = UpdateChains(body, {}, self._opens_stack).keys
        self.variation = Uniformity(body, params, planner.aliasing)
        defined = [var for node in body.walk() for var in node.results]
        elements = _elements(body.walk())
        require(elements <= _MOST_ELEMENTS)
        regions = [body, *(region for node in body.walk() for region in node.regions)]
        self.inner_sizes = {size for region in regions for size in region.defined if size.owner is not None}
        sizes = (var.type.dtype.itemsize for var in defined if self.variation[var] is None)
        self.register_lanes = host.cpu().vector_bytes // max(4, *sizes, 0)
        # Each iteration of a `while` waits for the one before, and a second register of lanes fills that time.
        waiting = [node for loop in body.walk() if isinstance(loop.primitive, While) for node in loop.regions[0].walk()]
        is_doubled = 0 < _elements(waiting) <= _FEW_ELEMENTS and 2 * elements <= _MOST_ELEMENTS
        self.lanes = self.register_lanes * (2 if is_doubled else 1)
        # A group that fails a check is left to scalar code, which must find memory as the group found it.
        self.has_written = False
        self.repeatable: set[Node] = set()  # The writes that scalar code may make again.
        self.abandoned: set[Region] = set()
        self.row: Node | None = None  # Of a wavefront.

    def interleave(self, count: Atom) -> None:
        """Unroll and jam: a short inner recurrence, such as a sum, waits for itself, and more lanes fill that time."""
        has_arrays = any(var.type.shape and is_small(var.type) for node in self.body.walk() for var in node.results)
        recurs = not has_arrays and any(map(_is_recurrence, self.body.walk()))
        registers = min(_MOST_INTERLEAVED if isinstance(count, Const) else 2, _MOST_LANES // self.register_lanes)
        while recurs and registers * self.register_lanes > self.lanes:
            lanes = registers * self.register_lanes
            is_filled = not isinstance(count, Const) or int(count.value) % lanes * 8 <= int(count.value)
            if is_filled and registers * _elements(self.body.walk()) <= _FEW_ELEMENTS:
                self.lanes = lanes
            registers //= 2

    def _opens_stack(self, initial: Atom, var: Var) -> Hashable | None:
        return self.planner.aliasing.family(var) if is_empty_stack(initial) and var.bound_sizes else None

    def cost(self, loop: Node) -> _Cost:
        costs = [self._region(self.body)]
        if isinstance(loop.primitive, Map):
            items = [*self.body.params, *self.body.results[: len(self.body.results) - loop.primitive.summed]]
            costs += [self._access(atom.type, atom.type.size) for atom in items if is_small(atom.type)]
        return _total(costs)

    def _region(self, region: Region) -> _Cost:
        require(self.inner_sizes.isdisjoint(region.results))
        return _total([self._node(node) for node in region.nodes])

    def _node(self, node: Node) -> _Cost:
        if isinstance(node.primitive, Safepoint):
            return _Cost(0, 0)
        require(self.planner.is_native(node) and self.inner_sizes.isdisjoint(node.inputs))
        require(all(atom.type.dtype != OBJECT for atom in (*node.inputs, *node.results)))
        match node.primitive:
            case Read() | Permute() if self.planner.is_in_memory(node.results[0]):
                require(self._is_constant_memory(node.inputs[0]))
                return _Cost(0, 0)
            case Empty() if is_empty_stack(node.results[0]):
                return _Cost(0, 0)
        self._require_followed(node.results)
        match node.primitive:
            case If():
                return self._branches(node)
            case Loop():
                return self._loop(node)
            case primitive if primitive.is_stack_operation:
                return self._stack(node)
            case Read() if self.planner.is_in_memory(node.inputs[0]):
                require(node.inputs[0] not in self.stacks)
                return self._access(node.results[0].type, self.variation.of_window(node))
            case WindowUpdate() if node.inputs[0] in self.carried:
                return self._update(node)
        require(all(is_small(atom.type) for atom in (*node.inputs, *node.results)))
        require(not any(atom in self.carried for atom in node.inputs))
        return self._in_registers(node)

    def _require_followed(self, variables: Sequence[Var]) -> None:
        require(all(var in self.carried or var in self.stacks for var in filter(self.planner.is_in_memory, variables)))

    def _is_constant_memory(self, atom: Atom) -> bool:
        return self.planner.is_in_memory(atom) and atom not in self.carried and atom not in self.stacks

    def _in_registers(self, node: Node) -> _Cost:
        if node.primitive.effect is Effect.CHECK:
            require(not self.has_written and not node.results[0].type.shape)
            return _Cost(0.5, 0.5 if all(self.variation[atom] == 0 for atom in node.inputs) else 2)
        if isinstance(access := node.primitive, Windowed):
            require(all(isinstance(atom, Const) for atom in access.index_operands(node.inputs)))
            return _Cost(0.5, access.adds_in_place)
        if (price := cost_model.small_cost(node)) is None:
            require(node.primitive.cost_class is Cost.FREE)
            return _Cost(0, 0)
        each, elements = price
        # Scalar code has a small array in vectors already, but must shuffle them for all that is not elementwise.
        scalar = each * self._registers(elements) * (1 if isinstance(node.primitive, Elementwise) else 2.5)
        return _Cost(scalar, each * elements if self.variation[node.results[0]] is None else scalar)

    def _registers(self, elements: int) -> float:
        """The time for an operation on one small value, where one on a full vector takes 1."""
        # Processors run narrow operations twice as fast as those of 64 bytes.
        narrow = 0.5 if host.cpu().vector_bytes >= 64 else 1
        return narrow if elements <= 2 else -(-elements // self.register_lanes)

    def _access(self, of: ArrayType, step: Step) -> _Cost:
        require(is_small(of))
        elements = of.size or 1
        if step == 0:
            group = elements / 2
        elif step is not None and is_shuffled(step, elements):
            group = abs(step) * max(1.5, min(elements, self.register_lanes) / 2)
        else:
            group = 1.5 * self.register_lanes * elements
        return _Cost(self._registers(elements), group)

    def _update(self, node: Node) -> _Cost:
        self.has_written |= node not in self.repeatable
        step = self.variation.of_window(node)
        once = self._access(node.primitive.window_type(node.inputs), step)
        if not node.primitive.adds_in_place:
            return _Cost(2 * once.scalar, 1.5 * once.group)
        return _Cost(3 * once.scalar, (10 if step == 0 else 2.5) * once.group)

    def _stack(self, node: Node) -> _Cost:
        stack, values = node.results[0], (node.inputs if node.primitive.updated(node.inputs) else node.results)[1:]
        require(stack.type.ndim == 1 and all(is_small(value.type) for value in values))
        elements = sum(value.type.size or 1 for value in values)
        each = 2 if stack not in self.carried else 3 if self.row is None else 1.5 * self.register_lanes
        return _Cost(1 + elements / 2, (1 if self.variation[stack] == 0 else 10) + elements * each)

    def _branches(self, node: Node) -> _Cost:
        rare, had_written = cost_model.rare_branch(node), self.has_written
        taken = [branch for branch in in_order(node) if had_written or branch is not rare]
        self.abandoned.update(node.regions)
        self.abandoned.difference_update(taken)
        self._require_handed_on([atom for branch in taken for atom in branch.results])
        both = _total([self._region(branch) for branch in taken])
        if self.variation.diverges(node):
            return _Cost(3 + both.scalar / len(taken), 3 + both.group)
        return _Cost(1 + both.scalar / len(taken), 1 + both.group / len(taken))

    def _loop(self, node: Node) -> _Cost:
        (body,) = node.regions
        self._require_handed_on([*node.inputs, *body.params, *body.results])
        self._require_followed(body.params)
        had_written = self.has_written
        iteration, iterations = self._region(body), cost_model.simd_iterations(node)
        if self.has_written and not had_written:
            self._region(body)  # The checks of the second iteration come after the writes of the first.
        inner = self.planner.plan(node) if isinstance(node.primitive, For) else None
        if node is self.row:
            # A wave is for rows in which each cell waits for the one before. It takes time to fill and drain.
            require(not had_written and self.planner.independence(node) is None)
            wait, lag = cost_model.WAIT * iteration.scalar, -(self.variation[body.params[0]] or 0)
            group = (iterations + lag * self.lanes) * (wait + cost_model.STALL_CYCLES + iteration.group)
            return _Cost(iterations * (wait + iteration.scalar), group)
        # The slowest lane sets the pace.
        waste = 1 if not self.variation.diverges(node) else 1.5 if self.variation[node.inputs[0]] is None else 1.2
        scalar = inner.cost if inner else iterations * (1 + iteration.scalar)
        return _Cost(scalar, waste * iterations * (1 + iteration.group))

    def _require_handed_on(self, atoms: list[Atom]) -> None:
        require(all(is_small(a.type) or is_empty_stack(a) or a in self.carried or a in self.stacks for a in atoms))


def _is_recurrence(node: Node) -> bool:
    """Whether it is an innermost `for` that carries floats, and no memory."""
    if not isinstance(node.primitive, For) or has_loops(node.regions[0]):
        return False
    types = [param.type for param in carried_params(node)]
    return not any(type.shape for type in types) and any(type.dtype.kind == "f" for type in types)


def _elements(nodes: Iterable[Node]) -> int:
    return sum(var.type.size or 1 for node in nodes for var in node.results if is_small(var.type))


def _total(costs: list[_Cost]) -> _Cost:
    return _Cost(sum(cost.scalar for cost in costs), sum(cost.group for cost in costs))
