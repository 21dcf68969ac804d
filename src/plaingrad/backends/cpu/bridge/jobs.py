"""Parallel jobs whose tasks can fail, poll and be interrupted: the pool, with a context for each chunk."""

from __future__ import annotations

from plaingrad.backends.cpu.bridge import state
from plaingrad.backends.cpu.bridge.state import CONTEXT, JOB, Status
from plaingrad.backends.cpu.llvm import host
from plaingrad.backends.cpu.llvm.builder import FunctionBuilder, Module, Prototype
from plaingrad.backends.cpu.llvm.types import I32, I64, PTR
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.runtime import arena, pool
from plaingrad.backends.cpu.runtime.runtime_module import RuntimeModule

PARALLEL = Prototype("plaingrad_bridge_parallel", I32, (PTR, PTR, PTR, I64))
_REPORT = Prototype("report", I32, (PTR, I64, I32, PTR))
_CHUNK, _WAITING = pool.task_signature("chunk"), pool.poll_signature("waiting")


def task_signature(name: str) -> Prototype:
    """The type of a task: (context, env, chunk, worker) to a status."""
    return Prototype(name, I32, (PTR, PTR, I64, I64))


def _write(module: Module) -> None:
    module.define(_REPORT, _report)
    module.define(_CHUNK, _chunk)
    module.define(_WAITING, _waiting)
    module.export(PARALLEL, _parallel)


def _parallel(f: FunctionBuilder, context: Value, task: Value, env: Value, chunks: Value) -> Value:
    job = JOB.at(f.alloca(I64, JOB.size // I64.itemsize))
    job.parent, job.task, job.env, job.failed_chunk = context, task, env, chunks
    job.lock = job.record = job.status = 0
    state.MODULE.call(f, state.RELEASE_GIL, context)
    pool.parallel(f, _CHUNK, job.address, chunks, _WAITING)
    with f.if_(job.status.eq(Status.NEEDS_PYTHON)):
        with f.range(0, chunks) as chunk:
            status = f.call_pointer(task, task_signature("task"), context, env, chunk, 0)
            f.ret_if(status.ne(Status.OK), status)
        f.ret(Status.OK)
    CONTEXT.at(context).record = job.record
    return job.status


def _chunk(f: FunctionBuilder, address: Value, chunk: Value, worker: Value) -> Value:
    job = JOB.at(address)
    parent = CONTEXT.at(job.parent)
    context = state.new_context(f, parent.call, arena.for_worker(f, parent.arena, worker))
    # A nested job's worker 0 may itself be a worker of the pool.
    context.job, context.chunk, context.worker = address, chunk, parent.worker | worker
    status = f.variable(I32, Status.NO_MEMORY)
    with f.if_(context.arena.ne(0)):
        # A chunk may be too short to run out of fuel, and so each starts with a poll.
        status.value = state.MODULE.call(f, state.POLL, context.address)
    with f.if_(status.value.eq(Status.OK)):
        status.value = f.call_pointer(job.task, task_signature("task"), context.address, job.env, chunk, worker)
    return f.call(_REPORT, address, chunk, status.value, context.record)


def _waiting(f: FunctionBuilder, address: Value) -> Value:
    return f.call(_REPORT, address, -1, state.MODULE.call(f, state.POLL, JOB.at(address).parent), 0)


def _report(f: FunctionBuilder, address: Value, chunk: Value, status: Value, record: Value) -> Value:
    """Keep the failure of the lowest chunk, which stops all later ones. An exception from Python stops them all."""
    job = JOB.at(address)
    with f.if_(status.ne(Status.OK)):
        rank = f.select(status.eq(Status.RAISED), -1, chunk)
        with f.while_(lambda: job["lock"].atomic_update("xchg", 1).ne(0)):
            host.pause(f)
        with f.if_(rank < job.failed_chunk):
            job.status, job.record = status, record
            job["failed_chunk"].atomic_store(rank)
        job["lock"].atomic_store(0)
    return status


MODULE = RuntimeModule(_write, level=0)
