"""Automatic parallelisation: run a `for` in chunks over threads, if its iterations are independent and costly enough.

The first chunk adds to the loop's own sums. Each other one has sums of its own, which are added afterwards, in order.
The chunks depend on the sizes alone, and so does the result. A stack is made longer first, and each chunk pushes on the
part that its iterations would have filled.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import cast

from plaingrad.backends.cpu.arrays import MemRef
from plaingrad.backends.cpu.bridge.state import Patience, Status
from plaingrad.backends.cpu.closures import Task
from plaingrad.backends.cpu.fusion import parallel
from plaingrad.backends.cpu.llvm.types import F64, I32, I64, PTR
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.lowering import stacks
from plaingrad.backends.cpu.lowering.control import State, enter_loop, run_iterations, spreadable
from plaingrad.backends.cpu.lowering.undo import saved_in_advance
from plaingrad.backends.cpu.region_frames import Held, RegionFrame, lowers
from plaingrad.backends.cpu.runtime import arena
from plaingrad.backends.cpu.symbolic_sizes import Count, count_of, value_of
from plaingrad.backends.cpu.vectorize.dependence import CarriedRole, Independence
from plaingrad.backends.remarks import RemarkKind
from plaingrad.ir import Effect, Node, Region, Var, atom_size
from plaingrad.primitives import cost_model
from plaingrad.primitives.control import For, carried_params, has_loops, passed_inputs
from plaingrad.primitives.elementwise import Elementwise

# In the cycles of `cost_model`, which knows nothing of lanes or of how much a processor overlaps.
_WORTH_THREADS = 1 << 19
_CHUNK = 1 << 16
_ROUND = 1 << 26  # The work between two places at which Ctrl-C finds the sums whole.
_MOST_CHUNKS = 32
_WORK_PER_ELEMENT = 64  # That a chunk must do for each element of its own sums.
_PER_BACKUP = 8  # That a job must do for each element that it copies first.
_SPARE_ELEMENTS = 1 << 19  # That the sums of all chunks but the first two may have together.


@lowers(For)
def for_loop(frame: RegionFrame, node: Node) -> list[Held]:
    if not frame.depth:
        stacks.foresee_overflow(frame, node)
    count, state = frame.count(node.inputs[0]), enter_loop(frame, node, passed_inputs(node))
    found = spreadable(frame, node)
    wanted = _wanted_chunks(state, found) if found and _may_use_threads(state, found) else None
    is_spread = found is not None and (wanted is not None or (not frame.is_cold and frame.program.planner.plan(node)))
    with saved_in_advance(state, is_spread=bool(is_spread)):
        if found is None or wanted is None:
            run_iterations(state, 0, count)
        elif not _backed_up(state, found):
            _run_in_rounds(state, found, value_of(frame.f, count), *wanted)
        else:
            with frame.f.if_else(wanted[0].eq(1)) as (alone, spread):
                with alone:
                    run_iterations(state, 0, count)
                with spread:
                    _run_in_rounds(state, found, value_of(frame.f, count), *wanted)
    return state.load(frame)


def _may_use_threads(state: State, found: Independence) -> bool:
    frame, loop = state.frame, state.node
    (body,) = loop.regions
    is_row_in_hot_loop = frame.depth > 1 and isinstance(loop.inputs[0], Var) and not has_loops(body)
    is_shareable = {CarriedRole.SPLIT, CarriedRole.REDUCTION, CarriedRole.TAPE}.issuperset(found.roles)
    # A stack has its final length while the chunks fill it, which a failure must not show.
    is_shareable &= all(change > 0 and state.head is None for change in found.tapes.values())
    if frame.is_worker or frame.is_cold or is_row_in_hot_loop or not is_shareable:
        return False
    if not all(map(frame.program.is_native, body.all_nodes())):
        return False
    # After an exception, the caller must not find the writes of iterations that come after the one that failed.
    return body.effect is Effect.PURE or not any(map(frame.program.reaches_caller, carried_params(loop)))


def _backed_up(state: State, found: Independence) -> list[int]:
    """The arrays that a job must copy first, since a failure would show them to the caller or to a second run."""
    if state.head is None or not state.head.sees_failures:
        return []
    return [
        slot
        for slot, var in enumerate(carried_params(state.node))
        if not state.frame.aliasing.in_registers(var)
        and (var in state.head.changing or any(node.primitive.reads_by_index for node in found.chains.accesses[slot]))
    ]


def _wanted_chunks(state: State, found: Independence) -> tuple[Value, Value] | None:
    """About how many chunks the loop is worth, and how many rounds. None if that is surely one."""
    frame, loop, params = state.frame, state.node, carried_params(state.node)
    f, (body,) = frame.f, loop.regions

    def measure(size: Var) -> float | Value | None:
        if size in frame.values:
            return f.cast("sitofp", frame.register(size), F64)
        return iterations * 0.5 if _follows(size, body.params[0]) else None

    estimator = cost_model.Estimator[Value](measure)
    iterations = estimator.elements([atom_size(loop.inputs[0])])
    work = iterations * estimator.region(body)
    sums = (param.type.shape for param, role in zip(params, found.roles) if role is CarriedRole.REDUCTION)
    elements = sum(map(estimator.elements, sums), 1.0)
    each = elements * _WORK_PER_ELEMENT + _CHUNK
    if not isinstance(work, Value) and work < max(_WORTH_THREADS, 0 if isinstance(each, Value) else 2 * each):
        return None
    work, most = f.coerce(work, F64), f.math("minnum", 2 + _SPARE_ELEMENTS / f.coerce(elements, F64), _MOST_CHUNKS)
    backup = sum((estimator.elements(params[slot].type.shape) for slot in _backed_up(state, found)), 0.0) * _PER_BACKUP
    chunks = f.select(work < backup + _WORTH_THREADS, 1.0, f.math("minnum", work / each, most))
    rounds = f.math("minnum", work / f.math("maxnum", chunks * each + backup, _ROUND), 2.0**62)
    return f.max(f.cast("fptosi", chunks, I64), 1), f.cast("fptosi", rounds, I64) + 1


def _follows(size: Var, counter: Var) -> bool:
    """Whether the size is a short formula in the counter, as the rows of a triangle are."""
    sources = {size}
    for _ in range(3):
        nodes = [var.node for var in sources if var.node and isinstance(var.node.primitive, Elementwise)]
        sources.update(var for node in nodes for var in node.uses())
    return counter in sources


def _run_in_rounds(state: State, found: Independence, count: Value, wanted: Value, rounds: Value) -> None:
    """A sum that the caller can see is whole only between two jobs. So for Ctrl-C, a long loop is several."""
    f, params = state.frame.f, carried_params(state.node)
    if state.head is None or not any(params[slot] in state.head.changing for slot in found.reductions):
        _run_in_chunks(state, found, 0, count, wanted, None)
        return
    length = f.max(count // rounds + 1, _MOST_CHUNKS)
    with f.range(0, count, length, is_final=True) as first:
        with state.at_head(first):
            state.frame.context.poll_if_overdue()
        _run_in_chunks(state, found, count_of(first), f.min(length, count - first), wanted, Patience.LONG)


def _run_in_chunks(
    state: State, found: Independence, first: Count, count: Value, wanted: Value, patience: Patience | None
) -> None:
    frame, loop, f = state.frame, state.node, state.frame.f
    frame.remark(loop.location, RemarkKind.THREADED, "iterations run in chunks, if they are many")
    plan, params = frame.program.planner.plan(loop), carried_params(loop)
    lanes = plan.lanes if plan else 1
    each = (f.max(count - 1, 0) // (wanted * lanes) + 1) * lanes
    chunks = f.max(count - 1, 0) // each + 1

    frame.aliasing.pinned.update(var for var, slot in found.chains.keys.items() if slot not in found.reductions)
    keeper = frame.inner(Region(params, (), params))
    held = state.load(keeper)
    for slot, change in found.tapes.items():
        stack = cast(MemRef, held[slot])
        length = count_of(value_of(f, stack.shape[0]) + f.max(count, 0) * change)
        held[slot] = stacks.with_length(keeper, params[slot], stack, length)
    keeper.bind(params, held)
    arrays = list(map(keeper.array, params))
    partials = {
        slot: parallel.new_partials(frame.context, count_of(chunks - 1), array.data, array.size)
        for slot, array in enumerate(arrays)
        if slot in found.reductions
    }
    backups = [(arrays[slot], keeper.copy(arrays[slot], params[slot])) for slot in _backed_up(state, found)]
    task = Task(frame.context)
    _emit_chunk(task, state, found, task.count(first), (count, each), arrays, partials)
    with (
        state.at_head(value_of(f, first), values=lambda _: arrays, patience=patience),
        _repeating_failures(state, first, count, backups),
    ):
        task.run(chunks)

    for slot, rows in partials.items():
        with f.range(0, chunks - 1, is_final=True) as chunk:
            row = MemRef.dense(rows.item(f, count_of(chunk)).data, arrays[slot].shape)
            keeper.assign(arrays[slot], row, found.reductions[slot].combine)
        arena.free(f, rows.data.address)
    keeper.bind(params, arrays)
    keeper.run()
    state.leave(keeper)


@contextmanager
def _repeating_failures(
    state: State, first: Count, count: Value, backups: Sequence[tuple[MemRef, MemRef]]
) -> Iterator[None]:
    """A chunk does not know the state at its failure. To find that, the iterations are made again in order."""
    frame, f, context = state.frame, state.frame.f, state.frame.context
    if state.head is None or not state.head.sees_failures:
        yield
        return
    status, stopped = f.variable(I32, Status.OK), f.new_block()

    def stop(found: Value) -> None:
        status.value = found
        f.jump(stopped)

    with context.unwinding(stop, context.patience):
        yield
    f.start(stopped)
    with f.if_(status.value.eq(Status.FAILED), likely=False), context.unwinding(None, Patience.ENDLESS):
        again = State(frame.inner(Region((), (), ())), state.node, state.ways)
        again.frame.is_cold = True
        for array, backup in backups:
            again.frame.assign(array, backup)
        again.store([variable.value for variable in state.variables])
        run_iterations(again, first, count_of(count))
    context.propagate(status.value)


def _emit_chunk(
    task: Task,
    outer: State,
    found: Independence,
    start: Count,
    iterations: tuple[Value, Value],
    arrays: Sequence[MemRef],
    partials: dict[int, MemRef],
) -> None:
    """`iterations` are those of the whole job, from `start` on, and of a full chunk."""
    f, frame, loop, (count, each) = task.f, outer.frame, outer.node, map(task.value, iterations)
    (body,), first = loop.regions, task.chunk * each
    params = carried_params(loop)
    homes, rows = list(map(task.array, arrays)), {slot: task.array(array) for slot, array in partials.items()}
    worker = frame.worker(task, Region(params, (), ()), body.free)
    for slot, own in rows.items():
        home = homes[slot]
        place = f.select(task.chunk.eq(0), home.data.address, own.item(f, count_of(task.chunk - 1)).data.address)
        homes[slot] = MemRef.dense(home.data.at(place), home.shape)
        with f.if_(task.chunk.ne(0)):
            worker.assign(homes[slot], found.reductions[slot].identity(home.dtype))
    shapes = [home.shape for home in homes]
    for slot, change in found.tapes.items():
        shapes[slot] = (count_of(value_of(f, homes[slot].shape[0]) - f.max(count - first, 0) * change),)
    # With no block to free, the worker may treat the memory as its own.
    owned = [worker.adopt(home.data, shape, f.const(PTR, 0), home.size) for home, shape in zip(homes, shapes)]
    worker.bind(params, owned)
    state = enter_loop(worker, loop, params)
    run_iterations(
        state, count_of(first if start == 0 else value_of(f, start) + first), count_of(f.min(each, count - first))
    )
    finals = state.load(worker)
    for slot in rows:
        worker.settle(homes[slot], finals[slot])
    worker.close()
