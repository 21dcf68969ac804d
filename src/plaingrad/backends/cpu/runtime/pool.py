"""The thread pool.

    i32 parallel(i32 (*task)(void *env, i64 chunk, i64 worker), void *env, i64 chunks, i32 (*poll)(void *env))
    i64 threads(void)

`parallel` runs `task` once for each chunk. Threads claim the chunks in order, one at a time. The caller takes
part as worker 0, and no two threads of one job have the same index, which is below `threads()`. A task that
returns a status other than zero stops further claims, and the result is the status of the lowest chunk that
failed: the one that a serial loop would have met. While the pool serves one job, any other, nested or from
another thread, runs serially on its caller. Workers take on the floating-point environment of each job's caller.

`poll` may be null. While the caller waits long for the workers, it calls `poll` every few tens of milliseconds,
which is how Ctrl-C reaches a worker: `poll` must itself tell the tasks to stop, through `env`. Once it returns a
status other than zero it is not called again, and that status is the result.
"""

from __future__ import annotations

import os

from plaingrad.backends import fenv
from plaingrad.backends.cpu.llvm import host
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder, Module, Prototype
from plaingrad.backends.cpu.llvm.host import call_c
from plaingrad.backends.cpu.llvm.linker import Library
from plaingrad.backends.cpu.llvm.types import I8, I32, I64, PTR, VOID
from plaingrad.backends.cpu.llvm.values import Struct, StructRef, Value, Variable
from plaingrad.backends.cpu.runtime.runtime_module import RuntimeModule

PARALLEL = Prototype("plaingrad_pool_parallel", I32, (PTR, PTR, I64, PTR))
THREADS = Prototype("plaingrad_pool_threads", I64)
_RESET = Prototype("plaingrad_pool_reset", VOID, (I64,))
_WORKER = Prototype("worker", PTR, (PTR,))
_DRAIN = Prototype("drain", VOID, (I64,))

_STACK_BYTES = 16 << 20
_SPINS = 1 << 13  # some hundreds of microseconds, which spans the serial code between two jobs
_SPINS_PER_YIELD = 1 << 8
_NAP_MICROSECONDS = 50
_NAPS_PER_POLL = 1 << 8

# The epoch is odd while a job is open. A worker counts itself as inside before it looks at the epoch, and the
# caller closes the job before it waits for that count to reach zero. So the job never changes under a worker,
# and the caller never waits for one that is still waking up.
_JOB = Struct(epoch=I64, task=PTR, env=PTR, chunks=I64, failed_chunk=I64, status=I32)
_POOL = Struct(taken=I64, threads=I64, started=I64, sleepers=I64)


def task_signature(name: str) -> Prototype:
    """The type of a task: (env, chunk, worker) to a status."""
    return Prototype(name, I32, (PTR, I64, I64))


def poll_signature(name: str) -> Prototype:
    return Prototype(name, I32, (PTR,))


def parallel(
    f: FunctionBuilder, task: Prototype, env: Value, chunks: Value | int, poll: Prototype | None = None
) -> Value:
    return MODULE.call(f, PARALLEL, f.address_of(task), env, chunks, 0 if poll is None else f.address_of(poll))


def threads(f: FunctionBuilder) -> Value:
    return MODULE.call(f, THREADS)


class _State:
    """The pool's globals as one function sees them. Those that different threads write have a cache line each."""

    def __init__(self, f: FunctionBuilder) -> None:
        def storage(name: str, size: int) -> Value:
            return f.address_of(f.module.storage(name, size))

        self.job: StructRef = _JOB.at(storage("job", _JOB.size))
        self.pool: StructRef = _POOL.at(storage("pool", _POOL.size))
        self.next_chunk = Variable(I64, storage("next_chunk", I64.itemsize))
        self.inside = Variable(I64, storage("inside", I64.itemsize))
        self.environment = storage("environment", fenv.BYTES)
        self.mutex = storage("mutex", host.PTHREAD_OBJECT_BYTES)
        self.wakeup = storage("wakeup", host.PTHREAD_OBJECT_BYTES)


def _write(module: Module) -> None:
    module.define(_DRAIN, _drain)
    module.define(_WORKER, _worker)
    module.export(PARALLEL, _parallel)
    module.export(THREADS, lambda f: _State(f).pool.threads)
    module.export(_RESET, _reset)


def _reset(f: FunctionBuilder, threads: Value) -> None:
    state = _State(f)
    f.memzero(state.job.address, _JOB.size)
    f.memzero(state.pool.address, _POOL.size)
    state.inside.value = 0
    state.pool.threads, state.pool.started = threads, 1
    call_c(f, "pthread_mutex_init", state.mutex, f.const(PTR, 0))
    call_c(f, "pthread_cond_init", state.wakeup, f.const(PTR, 0))


def _parallel(f: FunctionBuilder, task: Value, env: Value, chunks: Value, poll: Value) -> Value:
    state = _State(f)
    job, pool = state.job, state.pool
    with f.if_((chunks > 1) & (pool.threads > 1)), f.if_(pool["taken"].atomic_update("xchg", 1).eq(0)):
        job.task, job.env, job.chunks, job.failed_chunk, job.status = task, env, chunks, chunks, 0
        state.next_chunk.value = 0
        call_c(f, "fegetenv", state.environment)
        job["epoch"].atomic_update("add", 1)
        _start_workers(f, state, f.min(chunks, pool.threads))
        with f.if_(pool["sleepers"].atomic_load() > 0):
            # A worker that has counted itself is certainly waiting once the mutex has been free.
            call_c(f, "pthread_mutex_lock", state.mutex)
            call_c(f, "pthread_mutex_unlock", state.mutex)
            call_c(f, "pthread_cond_broadcast", state.wakeup)
        f.call(_DRAIN, 0)
        job["epoch"].atomic_update("add", 1)
        interruption = _await_workers(f, state, poll, env)
        status = f.select(interruption.ne(0), interruption, job.status)
        pool["taken"].atomic_store(0, "release")
        f.ret(status)
    with f.range(0, chunks) as chunk:
        status = f.call_pointer(task, task_signature("task"), env, chunk, 0)
        f.ret_if(status.ne(0), status)
    return f.const(I32, 0)


def _start_workers(f: FunctionBuilder, state: _State, wanted: Value) -> None:
    """If the system refuses a thread, the job makes do with those that there are."""
    attributes = f.alloca(I8, host.PTHREAD_OBJECT_BYTES, align=16)
    with f.while_(lambda: state.pool.started < wanted) as loop:
        call_c(f, "pthread_attr_init", attributes)
        call_c(f, "pthread_attr_setstacksize", attributes, f.const(I64, _STACK_BYTES))
        index = f.cast("inttoptr", state.pool.started, PTR)
        error = call_c(f, "pthread_create", f.alloca(PTR), attributes, f.address_of(_WORKER), index)
        call_c(f, "pthread_attr_destroy", attributes)
        loop.exit_if(error.ne(0))
        state.pool.started += 1


def _spin(f: FunctionBuilder, turn: Value) -> None:
    """One turn of a busy wait. Now and then it yields, in case the awaited thread needs this processor."""
    host.pause(f)
    with f.if_((turn & (_SPINS_PER_YIELD - 1)).eq(_SPINS_PER_YIELD - 1)):
        call_c(f, "sched_yield")


def _await_workers(f: FunctionBuilder, state: _State, poll: Value, env: Value) -> Value:
    turn, interruption = f.variable(I64, 0), f.variable(I32, 0)
    with f.while_(lambda: state.inside.atomic_load().ne(0)):
        with f.if_else(turn.value < _SPINS) as (soon, late):
            with soon:
                _spin(f, turn.value)
            with late:
                call_c(f, "usleep", f.const(I32, _NAP_MICROSECONDS))
                is_due = (turn.value & (_NAPS_PER_POLL - 1)).eq(_NAPS_PER_POLL - 1)
                with f.if_(is_due & poll.ne(0) & interruption.value.eq(0)):
                    interruption.value = f.call_pointer(poll, poll_signature("poll"), env)
        turn.value += 1
    return interruption.value


def _drain(f: FunctionBuilder, worker: Value) -> None:
    state = _State(f)
    job = state.job
    with f.loop() as loop:
        chunk = state.next_chunk.atomic_update("add", 1)
        loop.exit_if(chunk >= job.chunks)
        status = f.call_pointer(job.task, task_signature("task"), job.env, chunk, worker)
        with f.if_(status.ne(0)):
            state.next_chunk.atomic_store(job.chunks)
            call_c(f, "pthread_mutex_lock", state.mutex)
            with f.if_(chunk < job.failed_chunk):
                job.failed_chunk, job.status = chunk, status
            call_c(f, "pthread_mutex_unlock", state.mutex)


def _worker(f: FunctionBuilder, argument: Value) -> None:
    state = _State(f)
    epoch, seen = state.job["epoch"], f.variable(I64, 0)
    with f.loop():
        _await_change(f, state, seen.value)
        state.inside.atomic_update("add", 1)
        seen.value = epoch.atomic_load()
        with f.if_((seen.value & 1).ne(0)):
            call_c(f, "fesetenv", state.environment)
            f.call(_DRAIN, f.cast("ptrtoint", argument, I64))
        state.inside.atomic_update("sub", 1)
        seen.value += seen.value & 1


def _await_change(f: FunctionBuilder, state: _State, seen: Value) -> None:
    """Wait until a job later than the closed epoch `seen` has opened."""
    epoch, changed = state.job["epoch"], f.new_block()
    with f.range(0, _SPINS) as turn:
        f.jump_if(epoch.atomic_load() > seen, changed)
        _spin(f, turn)
    call_c(f, "pthread_mutex_lock", state.mutex)
    state.pool["sleepers"].atomic_update("add", 1)
    with f.while_(lambda: epoch.atomic_load() <= seen):
        call_c(f, "pthread_cond_wait", state.wakeup, state.mutex)
    state.pool["sleepers"].atomic_update("sub", 1)
    call_c(f, "pthread_mutex_unlock", state.mutex)
    f.start(changed)


def _prepare(library: Library) -> None:
    reset, count = library.function(_RESET), host.thread_count()
    reset(count)
    # A forked child has none of the workers, and may have inherited a job that another thread had open.
    os.register_at_fork(after_in_child=lambda: reset(count))


MODULE = RuntimeModule(_write, level=0, prepare=_prepare)
