"""Widening with if-conversion: emit a loop's body for one group of iterations, each in its own SIMD lane.

    before:  if x[i] > 0: y[i] = a * x[i]
    after:   v = x[i:i+8];  mask = v > 0;  if any(mask): masked_store(y[i:i+8], a * v, mask)

A value with a step (see `uniformity`) is held as its first lane, and any other as a vector. Where the lanes diverge, a
mask says which of them run, and it is never empty. The others compute what nothing uses, and touch no memory.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace

import numpy as np

from plaingrad.backends.cpu import arithmetic, vectors
from plaingrad.backends.cpu.arithmetic import type_of
from plaingrad.backends.cpu.llvm.types import I64
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.polling import polled_range, polled_while
from plaingrad.backends.cpu.region_frames import RegionFrame
from plaingrad.backends.cpu.symbolic_sizes import count_of, plus, value_of
from plaingrad.backends.cpu.vectorize.dependence import moved_by
from plaingrad.backends.cpu.vectorize.lane_stacks import LaneStack, greatest
from plaingrad.backends.cpu.vectorize.profitability import VectorPlan, in_order, is_empty_stack
from plaingrad.backends.cpu.vectorize.small_arrays import Elements, compute, each, elements_of
from plaingrad.backends.cpu.vectorize.store_coalescing import Neighbours
from plaingrad.backends.cpu.vectorize.vector_memory import LaneAddress, VectorAccess
from plaingrad.ir import INDEX, Atom, Const, Effect, Node, Region, Var
from plaingrad.primitives import cost_model
from plaingrad.primitives.checks import Check, Exact
from plaingrad.primitives.control import For, If, Loop, carried_params, carried_results, passed_inputs
from plaingrad.primitives.elementwise import Elementwise
from plaingrad.primitives.indexing import POINT, Read, WindowUpdate
from plaingrad.primitives.shapes import Permute

_FEW_CYCLES = 12  # A branch that takes no more is run without asking whether any lane wants it.


class LaneGroup:
    """`places` has the arrays that the loop carries, by position. A group that cannot finish jumps to `failed`."""

    def __init__(
        self,
        frame: RegionFrame,
        plan: VectorPlan,
        places: Mapping[Hashable, LaneAddress],
        stacks: Mapping[Hashable, LaneStack],
        failed: str,
    ) -> None:
        self.frame, self.f, self.plan, self.lanes = frame, frame.f, plan, plan.lanes
        self.places, self.stacks, self.failed = dict(places), stacks, failed
        self.values: dict[Atom, Elements] = {}  # For a stack of the iteration's own, its length.
        self.views: dict[Atom, LaneAddress] = {}
        self.neighbours: dict[Node, Neighbours] = {}
        self.mask: Value | None = None
        self._waiting: dict[Node, Value] = {}  # What goes to each column of a row that is not yet complete.

    # Values.

    def held(self, atom: Atom) -> Elements:
        if atom in self.values:
            return self.values[atom]
        if is_empty_stack(atom):
            return elements_of([self.f.const(I64, 0)], ())
        if isinstance(atom, Const):
            element = type_of(atom.type.dtype)
            return elements_of([self.f.const(element, x) for x in atom.value.ravel().tolist()], atom.type.shape)
        if not self.frame.aliasing.in_registers(atom):
            return self.load(self.place(atom))
        vector = self.frame.register(atom, atom.type.shape)
        lanes = range(vectors.lanes_of(vector))
        return elements_of([vectors.pick(self.f, vector, [lane]) for lane in lanes], atom.type.shape)

    def operand(self, atom: Atom) -> Elements:
        """The elements as vectors, or as scalars if all lanes hold the same."""
        held, step = self.held(atom), self.plan.variation[atom]
        if not step or atom.type.shape:
            return held
        return elements_of([held.item() + self.f.const_vector(I64, [step * k for k in range(self.lanes)])], ())

    def vector(self, atom: Atom) -> Elements:
        return each(self._widened, self.operand(atom))

    def _widened(self, value: Value) -> Value:
        return self.f.coerce(value, value.type.vector(self.lanes))

    def _is_vector(self, var: Var) -> bool:
        return self.plan.variation[var] is None

    def define(self, var: Var, elements: Elements) -> None:
        self.values[var] = each(self._widened, elements) if self._is_vector(var) else elements

    # Memory.

    def place(self, atom: Atom) -> LaneAddress:
        if atom in self.plan.carried:
            return self.places[self.plan.carried[atom]]
        return self.views[atom] if atom in self.views else LaneAddress(self.frame.array(atom))

    def access(self, place: LaneAddress) -> VectorAccess:
        return VectorAccess(self.f, place, self.lanes, self.mask)

    def load(self, place: LaneAddress) -> Elements:
        return elements_of(self.access(place).load(), place.array.shape)

    def _window(self, node: Node, window: Sequence[Atom]) -> LaneAddress:
        f, place, steps = self.f, self.place(node.inputs[0]), node.primitive.steps
        strides = place.array.strides
        for start, stride in zip(window, strides):
            index, step = self.held(start).item(), self.plan.variation[start]
            if step is None:
                offsets = index * value_of(f, stride)
                place = replace(place, offsets=offsets if place.offsets is None else place.offsets + offsets)
            else:
                place = replace(place.moved(f, count_of(index) * stride), step=plus(f, place.step, stride * step))
        # Only a small window is ever loaded, so the sizes that are not static play no part.
        shape = [size if isinstance(size, int) else 0 for size in node.primitive.window_shape(window)]
        return place.seen_as(shape, [stride * step for stride, step in zip(strides, steps) if step != POINT])

    def _update(self, node: Node) -> None:
        place = self._window(node, node.inputs[2:])
        values = np.broadcast_to(self.vector(node.inputs[1]), place.array.static_shape).ravel().tolist()
        if row := self.plan.rows.get(node):
            (self._waiting[node],) = values
            if not all(update in self._waiting for update in row):
                return
            place = place.moved(self.f, -row.index(node)).seen_as([len(row)], [1])
            values = list(map(self._waiting.pop, row))
        if node in self.neighbours:
            self.neighbours[node].add(node, place, *values)
        elif node.primitive.adds_in_place:
            self.access(place).accumulate(values)
        else:
            self.access(place).store(values)

    def _stack(self, node: Node) -> None:
        stack, change, popped = node.results[0], moved_by(node), []
        assert change is not None
        pushed = [element for value in node.inputs[1:] for element in self.vector(value).flat] if change > 0 else []
        if stack in self.plan.carried:
            before = self.place(stack)
            stride = before.array.strides[0]
            after = self.places[self.plan.carried[stack]] = before.moved(self.f, stride * change)
            if pushed:
                self.access(before.seen_as([change], [stride])).store(pushed)
            else:
                popped = self.access(after.seen_as([-change], [stride])).load()
        else:
            memory, depth = self.stacks[self.plan.stacks[stack]], self.held(node.inputs[0]).item()
            self.define(stack, elements_of([depth + change], ()))
            if pushed:
                memory.write(depth, pushed, self.mask)
            else:
                popped = memory.read(depth + change, -change, self.mask)
        for value in node.results[1:]:
            self.define(value, elements_of([popped.pop(0) for _ in range(value.type.size or 1)], value.type.shape))

    # Masks.

    def _active(self, condition: Value) -> Value:
        return condition if self.mask is None or condition.type.lanes is None else self.mask & condition

    def _any(self, condition: Value) -> Value:
        return arithmetic.any_lane(self.f, self._active(condition))

    @contextmanager
    def _masked(self, mask: Value | None) -> Iterator[None]:
        outer, self.mask = self.mask, mask
        yield
        self.mask = outer

    def _fail_if(self, condition: Value) -> None:
        self.f.jump_if(self._any(condition), self.failed, likely=False)

    # Nodes.

    def run(self, region: Region) -> None:
        for node in region.nodes:
            self._node(node)

    def _node(self, node: Node) -> None:
        result = node.results[0] if node.results else None
        is_in_memory = result is not None and not self.frame.aliasing.in_registers(result)
        match node.primitive, *node.inputs:
            case (If(), _):
                self._branches(node)
            case (Loop(), *_):
                self._loop(node)
            case _ if node.primitive.is_stack_operation:
                self._stack(node)
            case _ if node.primitive.effect is Effect.CHECK:
                self.define(node.results[0], self._checked(node))
            case (Read(), _, *window) if is_in_memory:
                self.views[node.results[0]] = self._window(node, window)
            case (Read(), base, *window) if isinstance(base, Const) or not self.frame.aliasing.in_registers(base):
                with self._masked(None if node in self.plan.safe_reads else self.mask):
                    self.define(node.results[0], self.load(self._window(node, window)))
            case (Permute(axes), base) if is_in_memory:
                self.views[node.results[0]] = replace(self.place(base), array=self.place(base).array.permuted(axes))
            case (WindowUpdate(), *_) if is_in_memory:
                self._update(node)
            case _ if result and not is_in_memory:
                form = self.operand if self._is_vector(node.results[0]) else self.held
                self.define(node.results[0], compute(self.f, node, list(map(form, node.inputs))))

    def _checked(self, node: Node) -> Elements:
        f, primitive, (first, second, *_) = self.f, node.primitive, node.inputs
        x, y = self.operand(first).item(), self.operand(second).item()
        if isinstance(primitive, Check):
            self._fail_if(~y)
            return self.held(first)
        if isinstance(primitive, Exact):
            result, overflowed = f.with_overflow(f"s{primitive.wrapping.name[:3]}", x, y)
            self._fail_if(overflowed)
            if not self._is_vector(node.results[0]):
                firsts = self.held(first).item(), self.held(second).item()
                result = arithmetic.apply(f, primitive.wrapping, [INDEX] * 2, firsts)
            return elements_of([result], ())
        index = arithmetic.convert(f, x, first.type.dtype, INDEX)
        if not (has_step := self.plan.variation[node.results[0]]) and first.type.dtype.kind != "u":
            index = f.select(index < 0, index + y, index)
        self._fail_if(f.compare("uge", index, y))
        return self.held(first) if has_step else elements_of([index], ())

    def _branches(self, node: Node) -> None:
        f, joined, condition = self.f, _Joined(self, node.results), self.operand(node.inputs[0]).item()
        arms = dict(zip(node.regions, (condition, ~condition)))
        for branch in filter(self.plan.abandoned.__contains__, node.regions):
            self._fail_if(arms.pop(branch))
        if len(arms) == 1:
            self._branch(next(iter(arms)), joined, None)
        elif not self.plan.variation.diverges(node):
            with f.if_else(condition) as blocks:
                for block, branch in zip(blocks, arms):
                    with block:
                        self._branch(branch, joined, None)
        else:
            for position, branch in enumerate(in_order(node)):
                with self._guard(branch, arms[branch]), self._masked(self._active(arms[branch])):
                    self._branch(branch, joined, arms[branch] if position else None)
        joined.define(node.results)

    def _guard(self, branch: Region, chosen: Value) -> AbstractContextManager[None]:
        is_harmless = all(isinstance(node.primitive, Elementwise) for node in branch.nodes)
        in_registers = all(self.frame.aliasing.in_registers(var) or var in self.plan.carried for var in branch.read)
        is_cheap = is_harmless and in_registers and cost_model.of_region(branch) <= _FEW_CYCLES
        return nullcontext() if is_cheap else self.f.if_(self._any(chosen))

    def _branch(self, branch: Region, joined: _Joined, chosen: Value | None) -> None:
        self.run(branch)
        joined.store(branch.results, chosen)

    def _loop(self, node: Node) -> None:
        (body,), params = node.regions, carried_params(node)
        joined, diverges = _Joined(self, params), self.plan.variation.diverges(node)
        joined.store(passed_inputs(node), None)
        iterations = self._counted_iterations if isinstance(node.primitive, For) else self._open_iterations
        if self.plan.wave and node is self.plan.wave.row:
            iterations = self._wave_iterations
        with iterations(node) as running, self._masked(running) if diverges else nullcontext():
            joined.define(params)
            self.run(body)
            joined.store(carried_results(node), running if diverges else None)
        joined.define(node.results)

    @contextmanager
    def _counted_iterations(self, node: Node) -> Iterator[Value]:
        """Loop until no lane is left, and give those that make each iteration."""
        (body,), count = node.regions, self.operand(node.inputs[0]).item()
        most = greatest(self.f, count, self.mask)
        with polled_range(self.frame.context, 0, count_of(most), body) as index:
            late = index - (most - count) if self._is_vector(body.params[0]) else None
            self.values[body.params[0]] = elements_of([index if late is None else late], ())
            yield self._active(index < count if late is None else late >= 0)

    @contextmanager
    def _wave_iterations(self, node: Node) -> Iterator[Value]:
        f, (body,), count = self.f, node.regions, self.operand(node.inputs[0]).item()
        counter, starts = body.params[0], dict(self.places)
        lag = -(self.plan.variation[counter] or 0)
        self._fail_if(count < lag * self.lanes)  # So some lane runs on each iteration, and no two share an address.
        with polled_range(self.frame.context, 0, count_of(count + lag * (self.lanes - 1)), body) as index:
            self.values[counter] = elements_of([index], ())
            for slot, change in self.plan.tapes.items():
                distance = starts[slot].array.strides[0] * change
                top = starts[slot].moved(f, count_of(index) * distance)
                self.places[slot] = replace(top, step=plus(f, top.step, distance * -lag))
            yield f.compare("ult", self.operand(counter).item(), count)

    @contextmanager
    def _open_iterations(self, node: Node) -> Iterator[Value]:
        f, (body,), go = self.f, node.regions, self.operand(node.inputs[0]).item()
        go = self._active(self._widened(go)) if self.plan.variation.diverges(node) else go
        running = f.variable(go.type, go)
        with polled_while(self.frame.context, lambda: arithmetic.any_lane(f, running.value), body):
            yield (mask := running.value)
            running.value = mask & self.operand(body.results[0]).item()


class _Joined:
    """Variables for what a branch or a loop hands on. An array that the outer loop carries needs none."""

    def __init__(self, group: LaneGroup, like: Sequence[Var]) -> None:
        self.group, self.like = group, like
        self.variables = [None if var in group.plan.carried else self._variables(var) for var in like]

    def _variables(self, var: Var) -> Elements:
        group, is_stack = self.group, var in self.group.plan.stacks
        element = I64 if is_stack else type_of(var.type.dtype)
        held = element.vector(group.lanes if group.plan.variation[var] is None else None)
        count, shape = (1, ()) if is_stack else (var.type.size or 1, var.type.shape)
        return np.fromiter([group.f.variable(held, 0) for _ in range(count)], object).reshape(shape)

    def store(self, atoms: Sequence[Atom], chosen: Value | None) -> None:
        """Take the atoms in the `chosen` lanes, or in all."""
        group = self.group
        for var, variables, atom in zip(self.like, self.variables, atoms, strict=True):
            if variables is not None:
                elements = group.vector(atom) if group.plan.variation[var] is None else group.held(atom)
                for variable, new in zip(variables.flat, elements.flat, strict=True):
                    variable.value = new if chosen is None else group.f.select(chosen, new, variable.value)

    def define(self, results: Sequence[Var]) -> None:
        for var, variables in zip(results, self.variables, strict=True):
            if variables is not None:
                self.group.values[var] = each(lambda variable: variable.value, variables)
