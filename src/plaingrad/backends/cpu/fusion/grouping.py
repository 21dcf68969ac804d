"""Loop fusion: group the array operations of a region into loop nests, and schedule the nests and the other nodes.

    before:  t = exp(x);  u = t * w;  s = sum(u)
    after:   s = nest { for i in range(n): s += exp(x[i]) * w[i] }

The region is walked backwards, so that all uses of a value are known when its turn comes. A value is computed
inside the nests that use it if there is just one, or if it is cheap. Otherwise it is stored, by a nest over its
shape that is there already if that can be. Everything runs as late as it can, which is what brings a forward pass
and its backward pass together, but before any update of the memory that it reads.

A `lead` says how long before the end something runs. Nests have odd leads, and all other nodes even ones.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from plaingrad.backends.cpu.alias_analysis import Aliasing
from plaingrad.backends.cpu.fusion.buffer_reuse import with_reuse
from plaingrad.backends.cpu.fusion.indexed_ops import Axes, IndexedOp, Role, compose, indexed_op
from plaingrad.backends.cpu.fusion.nest_building import FusionGroup, are_disjoint, is_own_window
from plaingrad.backends.cpu.fusion.tile_fusion import with_chains
from plaingrad.ir import Atom, Effect, Node, Region, Size, Var
from plaingrad.primitives import cost_model
from plaingrad.primitives.elementwise import Elementwise
from plaingrad.primitives.indexing import WindowUpdate

_CHEAP = 6  # The most that a value may cost, loads included, and be computed again in each nest that uses it.
_MOST_OUTPUTS = 12
_REACH = 8  # How much earlier than it must an operation will run, to join a nest.


def schedule(
    region: Region, aliasing: Aliasing, is_native: Callable[[Node], bool], homes: Mapping[Atom, Var] = {}
) -> Sequence[Node]:
    """The nodes to run in place of the region's own. They define every variable that is needed outside a nest.

    `homes` gives the argument to which a value will be copied, unless it is there already.
    """
    ops = {node: op for node in region.nodes if is_native(node) and (op := indexed_op(node))}
    if not ops:
        return region.nodes
    nodes = with_reuse(_Scheduler(region, aliasing, ops).run(), region, aliasing, homes)
    return with_chains(nodes, region, aliasing)


class _Scheduler:
    def __init__(self, region: Region, aliasing: Aliasing, ops: dict[Node, IndexedOp]) -> None:
        self.region, self.aliasing, self.ops = region, aliasing, ops
        self.updated = {self.aliasing.origin(atom) for node in region.nodes for atom in aliasing.consumed(node)}
        self.costs: dict[Atom, int] = {}
        # For each value, the updated arrays that computing it may read, and through which views: None stands for one
        # that is not read at the value's own points. A view of lower rank is left out, since it is cheap to copy.
        self.reads: dict[Node, dict[Atom, set[Atom | None]]] = {}
        self.use_counts = Counter([*(var for node in region.nodes for var in node.uses()), *region.results])
        self.uses: dict[Atom, dict[tuple[FusionGroup, Axes], None]] = defaultdict(dict)
        self.needed: dict[Atom, int] = dict.fromkeys(region.results, 0)  # The lead of the first use outside any nest.
        self.updaters: dict[Atom, tuple[int, Node, FusionGroup | None]] = {}  # The next update of each array.
        self.groups: dict[tuple[tuple[Size, ...], int], FusionGroup] = {}
        self.placed: list[tuple[int, Node | FusionGroup]] = []
        self.longest_lead = 0

    def run(self) -> list[Node]:
        self._weigh()
        for node in reversed(self.region.nodes):
            op = self.ops.get(node)
            if op is None:
                self._place_node(node)
            elif op.role is Role.VIEW:
                self._inline(op)
                if node.results[0] in self.needed:
                    self._place_node(node)
            elif self._is_better_inline(op):
                self._inline(op)
            elif self._leads_of_uses(node):
                self._place_op(op)
        self.placed.sort(key=lambda entry: entry[0])
        return [each.as_node() if isinstance(each, FusionGroup) else each for _, each in reversed(self.placed)]

    def _weigh(self) -> None:
        """Find what each operation costs and reads, if all that can be is computed inside it."""
        stored = {var for node in self.region.nodes if node not in self.ops for var in node.uses()}
        stored.update(atom for atom in (*self.region.results, *self.updated) if type(atom) is Var)
        users = Counter(atom for op in self.ops.values() for atom in set(op.node.inputs))
        inner: dict[Atom, Node] = {}  # The values that are likely to be computed inside their users.
        for node, op in self.ops.items():
            cost = cost_model.vector_cost(node.primitive) if isinstance(node.primitive, Elementwise) else 0
            reads = self.reads[node] = defaultdict(set)
            for atom in op.other_inputs:
                if atom.type.shape:
                    cost += 2 * cost_model.LOAD
                    reads[self.aliasing.origin(atom)].add(None)
            for atom, axes in dict.fromkeys(op.operands):
                is_aligned = compose(axes, op.own_axes) == op.own_axes and atom.type.shape == op.shape
                is_full = sum(axis is not None for axis in axes) == len(op.space)
                cost += self.costs.get(atom, cost_model.LOAD) if is_full else 0
                through = self.reads[inner[atom]] if atom in inner else {self.aliasing.origin(atom): {atom}}
                for origin, views in through.items():
                    if origin in self.updated:
                        is_copied = not is_full and op.space and atom is not origin
                        reads[origin].update(views if is_aligned else () if is_copied else [None])
            result = node.results[0]
            if op.role is Role.VIEW or (op.role is Role.POINTWISE and result not in stored):
                self.costs[result] = cost
                if op.role is Role.VIEW or cost <= _CHEAP or users[result] == 1:
                    inner[result] = node

    def _may_read_in(self, op: IndexedOp, group: FusionGroup, axes: Axes) -> bool:
        """Whether all that the operation reads is still there when `group` runs it."""
        for origin, views in self.reads[op.node].items():
            if origin in self.updaters:
                lead, updater, home = self.updaters[origin]
                in_step = axes == op.own_axes and all(
                    view and is_own_window(view, updater, or_parallel=True) for view in views
                )
                if group.lead <= lead and not (home is group and in_step):
                    return False
        return True

    def _is_better_inline(self, op: IndexedOp) -> bool:
        result = op.node.results[0]
        if op.role is Role.SINK or result in self.needed:
            return False
        uses, cost = self.uses[result], self.costs.get(result, _CHEAP + 1)
        is_repeated = any(sum(axis is not None for axis in axes) < len(group.space) for group, axes in uses)
        if any(group.outputs[0].is_tiled for group, _ in uses):
            return False
        if (is_repeated and op.operands) or (len(uses) > 1 and cost > _CHEAP):
            return False
        return all(self._may_read_in(op, group, axes) for group, axes in uses)

    def _inline(self, op: IndexedOp) -> None:
        for group, axes in self.uses.pop(op.node.results[0], {}):
            self._compute_in(op, group, axes)

    def _compute_in(self, op: IndexedOp, group: FusionGroup, axes: Axes) -> None:
        group.members.append((op, axes))
        for atom, own in op.operands:
            self.uses[atom][group, compose(own, axes)] = None
        sizes = [size for atom in (*op.node.inputs, *op.node.results) for size in atom.type.shape]
        self._need([*op.other_inputs, *sizes], group.lead)

    def _need(self, atoms: Iterable[Atom | int], lead: int) -> None:
        for atom in atoms:
            if type(atom) is Var:
                self.needed[atom] = max(lead, self.needed.get(atom, 0))

    def _leads_of_uses(self, node: Node) -> list[int]:
        defined = [var for result in node.results for var in result.with_bound_sizes]
        leads = [self.needed[var] for var in defined if var in self.needed]
        return leads + [group.lead for var in defined for group, _ in self.uses.get(var, ())]

    def _leads_of_updates(self, origins: Iterable[Atom]) -> list[int]:
        return [self.updaters[origin][0] for origin in origins if origin in self.updaters]

    def _record(self, node: Node, lead: int, group: FusionGroup | None) -> None:
        self.longest_lead = max(self.longest_lead, lead)
        for atom in self.aliasing.consumed(node):
            self.updaters[self.aliasing.origin(atom)] = lead, node, group

    def _place_node(self, node: Node) -> None:
        leads = self._leads_of_uses(node)
        if node.effect is not Effect.PURE:  # What follows may be safe only because this did not raise.
            leads.append(self.longest_lead)
        if not leads:
            return
        used = list(node.uses())
        lead = max(leads + self._leads_of_updates(map(self.aliasing.origin, used)))
        lead += lead % 2
        self._need([*used, *(size for var in used for size in var.type.shape)], lead)
        self._record(node, lead, None)
        self.placed.append((lead, node))

    def _place_op(self, op: IndexedOp) -> None:
        node = op.node
        after = max(self._leads_of_uses(node) + self._leads_of_updates(self.reads[node]))
        nearby = [self.groups.get((op.space, lead)) for lead in range(after, after + _REACH) if not op.is_alone]
        group = next((group for group in nearby if group and self._may_join(op, group)), None)
        if group is None:
            group = FusionGroup(op.space, after + 1 + after % 2)
            self.placed.append((group.lead, group))
            if not op.is_alone:
                self.groups[group.space, group.lead] = group
        self._compute_in(op, group, op.own_axes)
        group.outputs.append(op)
        self._record(node, group.lead, group)

    def _may_join(self, op: IndexedOp, group: FusionGroup) -> bool:
        result = op.node.results[0]
        at_same_point = (group, op.own_axes) if op.role is Role.POINTWISE else None
        return (
            len(group.outputs) < _MOST_OUTPUTS
            and (op.is_crosswise == group.outputs[0].is_crosswise or at_same_point in self.uses[result])
            and (self.needed.get(result, 0) < group.lead or self._starts_updates_in(op, group))
            and all(use[0].lead < group.lead or use == at_same_point for use in self.uses[result])
            and self._may_read_in(op, group, op.own_axes)
        )

    def _starts_updates_in(self, op: IndexedOp, group: FusionGroup) -> bool:
        """Whether the operation is an update after which its array only has other windows updated, by `group`."""
        following = {each.base: each.node for each in group.outputs if isinstance(each.node.primitive, WindowUpdate)}
        result = op.node.results[0]
        if not (isinstance(op.node.primitive, WindowUpdate) and result in following and self.use_counts[result] == 1):
            return False
        while result in following:
            if not are_disjoint(op.node, following[result]):
                return False
            result = following[result].results[0]
        return True
