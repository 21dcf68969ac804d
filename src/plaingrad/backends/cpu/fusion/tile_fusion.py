"""Tile and fuse: join nests that work row by row into a `Chain`, which takes a strip of rows through all of them.

    before:  for all rows { m = max(x) };  for all rows { s = sum(exp(x - m)) };  for all rows { y = exp(x - m) / s }
    after:   for each strip of rows { m = max(x);  s = sum(exp(x - m));  y = exp(x - m) / s }

A softmax is three nests, since each needs a reduction that the one before it finishes. But a row needs only its
own reduction. So a strip stays in cache from one nest to the next, an array that only the chain reads is never
larger than a strip, and the threads meet once.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from plaingrad.backends.cpu.alias_analysis import Aliasing
from plaingrad.backends.cpu.fusion import tiling
from plaingrad.backends.cpu.fusion.indexed_ops import Axes
from plaingrad.backends.cpu.fusion.nest_building import Nest, Output
from plaingrad.backends.cpu.fusion.parallel import WORTH_THREADS
from plaingrad.ir import Atom, Effect, Node, Region, Size
from plaingrad.primitives.cost_model import volume
from plaingrad.staging.primitive import Builtin
from plaingrad.staging.traits import Indexing

_FEWEST_ROWS = 16  # With fewer, the threads do better to share each nest.
_MOST_ROW_ELEMENTS = 1 << 15
_MOST_FACTOR_ELEMENTS = 1 << 13  # Every strip of a product's rows reads all of its right factor.
_REACH = 64  # How many nodes a chain may span.


@dataclass(frozen=True, eq=False)
class Chain(Builtin):
    """Runs the nests in `steps`. Their first `depth` loops are the same, and no point needs one at other indices."""

    name = "chain"
    outputs = ("*results",)
    steps: tuple[Node, ...]
    depth: int

    @property
    def speculates(self) -> bool:  # type: ignore[override]
        return any(step.primitive.speculates for step in self.steps)


def work_of(nest: Nest) -> float:
    """Roughly the cycles for each point."""
    return (1 if nest.is_tiled else nest.kernel.cost) / tiling.register_lanes(nest.kernel)


def with_chains(nodes: Sequence[Node], region: Region, aliasing: Aliasing) -> list[Node]:
    done: list[Node] = []
    pending = list(reversed(nodes))
    has_rows = any(isinstance(node.primitive, Nest) and len(node.primitive.space) > 1 for node in nodes)
    while pending:
        first = pending.pop()
        if not (has_rows and _may_be_step(first)) or not (depth := _depth_for(first, len(first.primitive.space), {})):
            done.append(first)
            continue
        chain = _Growing(aliasing, first, depth)
        window = pending[: -_REACH - 1 : -1]
        seen = next((count for count, node in enumerate(window) if not chain.place(node)), len(window))
        if not chain.is_worthwhile():
            done.append(first)
            continue
        pending[len(pending) - seen :] = reversed(chain.after)
        done += [*chain.before, chain.as_node({*region.results, *(var for node in pending for var in node.uses())})]
    return done


def _may_be_step(node: Node) -> bool:
    nest = node.primitive
    return isinstance(nest, Nest) and not any(
        x.is_update and x.node.primitive.index_kind is not Indexing.WINDOW for x in nest.written
    )


def _position(axes: Axes, loop: int) -> int | None:
    return axes.index(loop) if loop in axes else None


def _depth_for(step: Node, most: int, made: dict[Atom, Output]) -> int:
    """How many loops, up to `most`, the step can share with those that have `made` some of its inputs, or 0."""
    nest = step.primitive
    depth = min(most, len(nest.space))
    if nest.is_tiled:
        depth = min(depth, len(nest.space) - (2 if _is_within(nest.space[-2:], _MOST_FACTOR_ELEMENTS) else 3))
    for loop in reversed(range(depth)):
        is_apart = any(
            each.indexed or _position(each.axes, loop) != _position(made[each.atom].axes, loop) or loop not in each.axes
            for each in nest.read
            if each.atom in made
        )
        # A result has a part for each strip, or else it is a reduction to which all strips add.
        if is_apart or any((loop in output.axes) != (0 in output.axes) for output in nest.written):
            depth = loop
    rows = [size for size in nest.space[:depth] if isinstance(size, int)]
    arrays = [[nest.space[a] for a in x.axes if a is not None and a >= depth] for x in nest.written if 0 in x.axes]
    has_rows = len(rows) < depth or math.prod(rows) >= _FEWEST_ROWS
    return depth if has_rows and all(volume(sizes) <= _MOST_ROW_ELEMENTS for sizes in arrays) else 0


def _is_within(sizes: Sequence[Size], most: int) -> bool:
    return all(isinstance(size, int) for size in sizes) and volume(sizes) <= most


class _Growing:
    """A chain, and the nodes among its steps that are to run before it or after it."""

    def __init__(self, aliasing: Aliasing, first: Node, depth: int) -> None:
        self.aliasing, self.depth = aliasing, depth
        self.steps: list[Node] = []
        self.before: list[Node] = []
        self.after: list[Node] = []
        self.made: dict[Atom, Output] = {}  # The results that later steps may read.
        self.late: set[Atom] = set()  # What is there only once the chain has ended.
        self.read: set[Atom] = set()  # The memory that the steps and the nodes after them read.
        self.read_late: set[Atom] = set()  # The part of that which is not read strip by strip.
        self.is_connected = False
        self._add(first)

    def place(self, node: Node) -> bool:
        """False if the node must stay behind all the others, which ends the chain."""
        uses, depth = set(node.uses()), self._depth_with(node)
        follows = not uses.isdisjoint(self.made)
        is_step = uses.isdisjoint(self.late) and depth > 0 and (follows or depth == self.depth)
        if node.effect is not Effect.PURE or self._overwrites_input(node, is_step):
            return False
        if is_step:
            self.depth, self.is_connected = depth, self.is_connected or follows
            self._add(node)
        elif follows or not uses.isdisjoint(self.late):
            self.after.append(node)
            self.late.update(*(var.with_bound_sizes for var in node.results))
            self.read_late.update(map(self.aliasing.origin, uses))
        else:
            self.before.append(node)
        return True

    def _depth_with(self, node: Node) -> int:
        if not _may_be_step(node) or any(output.node.inputs[0] in self.made for output in self._updates(node)):
            return 0
        pairs = zip(self.steps[0].primitive.space[: self.depth], node.primitive.space)
        depth = _depth_for(node, next((n for n, (a, b) in enumerate(pairs) if a != b), self.depth), self.made)
        return depth if all(_depth_for(step, depth, {}) == depth for step in self.steps if depth < self.depth) else 0

    def _updates(self, node: Node) -> list[Output]:
        return [output for output in node.primitive.written if output.is_update]

    def _overwrites_input(self, node: Node, is_step: bool) -> bool:
        """Whether running it earlier would destroy an array that is still to be read, or force a copy of one."""
        outputs = node.primitive.written if isinstance(node.primitive, Nest) else []
        taken = [atom for each in [node, *(output.node for output in outputs)] for atom in self.aliasing.consumed(each)]
        lost = set(map(self.aliasing.origin, taken))
        lost.update(x.reuses for x in outputs if x.reuses and not (is_step and self._is_read_by_strips(x)))
        return not (lost.isdisjoint(self.read) and lost.isdisjoint(self.read_late))

    def _is_read_by_strips(self, output: Output) -> bool:
        """Whether each strip of the chain reads only the part of the old array that the output replaces in it."""
        inputs = [each for step in self.steps for each in step.primitive.read]
        reads = [x for x in inputs if self.aliasing.origin(x.atom) is output.reuses]
        is_in_step = all(x.atom is output.reuses and x.axes == output.axes and not x.indexed for x in reads)
        is_base = any(output.reuses in each.node.inputs[:1] for step in self.steps for each in self._updates(step))
        return is_in_step and 0 in output.axes and not is_base and output.reuses not in self.read_late

    def _add(self, step: Node) -> None:
        self.steps.append(step)
        self.read.update(map(self.aliasing.origin, step.uses()))
        for output in step.primitive.written:
            if 0 in output.axes and not output.is_update:
                self.made[output.node.results[0]] = output
            else:
                self.late.add(output.node.results[0])

    def is_worthwhile(self) -> bool:
        nests: list[Nest] = [step.primitive for step in self.steps]
        is_static = all(isinstance(size, int) for nest in nests for size in nest.space)
        work = sum(volume(nest.space) * work_of(nest) for nest in nests)
        has_rows = any(len(nest.space) > self.depth for nest in nests)
        return self.is_connected and has_rows and (work >= WORTH_THREADS or not is_static)

    def as_node(self, needed: set[Atom]) -> Node:
        defined = [result for step in self.steps for result in step.results]
        local = {var for var, output in self.made.items() if var not in needed and not output.reuses}
        inputs = dict.fromkeys(var for step in self.steps for var in step.uses() if var not in defined)
        results = tuple(var for var in defined if var not in local)
        return Node(Chain(tuple(self.steps), self.depth), tuple(inputs), results, (), self.steps[-1].location)
