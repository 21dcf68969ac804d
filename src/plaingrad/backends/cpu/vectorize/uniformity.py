"""Uniformity analysis: find whether each value of a loop's body is uniform, linear or varying across the SIMD lanes.

A *step* of zero means that all lanes hold the same, and None that they may hold anything. An integer can also have
another step: then each lane holds that much more than the one before. For a view of memory, the step is that of its
address, as far as the types tell, and for a stack it is that of its length.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from plaingrad.backends.cpu.alias_analysis import Aliasing
from plaingrad.ir import INDEX, Atom, Const, Node, Region, Var
from plaingrad.primitives import cost_model, elementwise
from plaingrad.primitives.checks import Check, CheckIndex, ExactAdd, ExactMultiply, ExactSubtract
from plaingrad.primitives.control import For, If, Loop, carried, counters, steering_values
from plaingrad.primitives.indexing import Read, WindowUpdate
from plaingrad.primitives.shapes import Permute
from plaingrad.primitives.stacks import Pop

Step = int | None

_LARGEST_STEP = 1 << 20


class Uniformity:
    """`variation[atom]` is the step. `params` gives those of the body's parameters, and of a wavefront's counter."""

    def __init__(self, body: Region, params: Mapping[Var, Step], aliasing: Aliasing) -> None:
        self._sharing = aliasing
        self._steps: dict[Atom, Step] = dict(params.items())
        before = None
        while before != self._steps:
            before = dict(self._steps)
            self._region(body)

    def __getitem__(self, atom: Atom) -> Step:
        return self._steps.get(atom, 0)

    def diverges(self, node: Node) -> bool:
        """Whether the lanes may part ways at a branch or a loop."""
        return any(self[atom] != 0 for atom in (*steering_values(node), *counters(node)))

    def of_window(self, access: Node) -> Step:
        """The step of the address of a read or an update, if its array is in C order."""
        base, step, stride = access.inputs[0], self[access.inputs[0]], 1
        starts = access.primitive.index_operands(access.inputs)[: base.type.ndim]
        for start, size in zip(reversed(starts), reversed(base.type.shape)):
            step = _combined([step, self[start]], [1, stride])
            stride *= max(size, 1) if type(size) is int else cost_model.SIZE
        return None if step == 0 and any(self[atom] != 0 for atom in (base, *starts)) else step

    def _join(self, var: Var, *steps: Step) -> None:
        step = steps[0] if len({*steps, self._steps.get(var, steps[0])}) == 1 else None
        is_loaded = var.type.shape and self._sharing.in_registers(var)
        self._steps[var] = None if step and is_loaded else step

    def _region(self, region: Region) -> None:
        for node in region.nodes:
            if isinstance(node.primitive, If):
                self._branches(node)
            elif isinstance(node.primitive, Loop):
                self._loop(node)
            elif isinstance(node.primitive, Pop):
                self._join(node.results[0], self[node.inputs[0]])
                self._steps.update(dict.fromkeys(node.results[1:]))
            else:
                for result in node.results:
                    self._join(result, self._step(node))

    def _branches(self, node: Node) -> None:
        for branch in node.regions:
            self._region(branch)
        for result, *given in zip(node.results, *(branch.results for branch in node.regions)):
            self._join(result, *map(self.__getitem__, given), *self._parted(node, result))

    def _loop(self, node: Node) -> None:
        # Lanes that pop for different numbers of iterations start late so as to end together, and so stay at one depth.
        pops = any(isinstance(inner.primitive, Pop) for inner in node.regions[0].nodes)
        if pops and isinstance(node.primitive, For) and self[node.inputs[0]] != 0:
            self._join(node.regions[0].params[0], None)
        for initial, param, _, _ in carried(node):
            self._join(param, self[initial], *self._parted(node, param))
        self._region(node.regions[0])
        for _, param, following, result in carried(node):
            self._join(param, self[following])
            self._join(result, self[param])

    def _parted(self, node: Node, var: Var) -> list[Step]:
        """Lanes that part ways bring back different values, but an array that is updated stays where it is."""
        stays = not self._sharing.in_registers(var) and not var.bound_sizes
        return [None] if self.diverges(node) and not stays else []

    def _step(self, node: Node) -> Step:
        inputs, result = node.inputs, node.results[0]
        steps = [self[atom] for atom in inputs]
        in_memory = not self._sharing.in_registers(result)
        stays_in_place = in_memory and isinstance(node.primitive, WindowUpdate | Permute)
        if stays_in_place or node.primitive.is_stack_operation or isinstance(node.primitive, Check):
            return steps[0]
        if in_memory and isinstance(node.primitive, Read):
            return self.of_window(node)
        if set(steps) <= {0}:
            return 0
        if result.type.shape or any(atom.type != result.type or atom.type.dtype != INDEX for atom in inputs):
            return None
        match node.primitive, *inputs:
            case (elementwise.add | ExactAdd(), _, _):
                step = _combined(steps, [1, 1])
            case (elementwise.subtract | ExactSubtract(), _, _):
                step = _combined(steps, [1, -1])
            case (elementwise.negative, _):
                step = _combined(steps, [-1])
            case (elementwise.multiply | ExactMultiply(), _, Const() as factor):
                step = _combined(steps[:1], [int(factor.value)])
            case (elementwise.multiply | ExactMultiply(), Const() as factor, _):
                step = _combined(steps[1:], [int(factor.value)])
            case (CheckIndex(), _, _) if steps[0] != 0:
                step = steps[0]  # A group that meets a negative index is left to scalar code.
            case _:
                step = None
        return None if step is None or abs(step) > _LARGEST_STEP else step


def _combined(steps: Sequence[Step], factors: Iterable[int]) -> Step:
    return None if None in steps else sum(step * factor for step, factor in zip(steps, factors) if step)
