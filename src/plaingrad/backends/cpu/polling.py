"""Safepoint polling: loops that let Ctrl-C in now and then, with no call on the hot path of the innermost one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from plaingrad.backends.cpu.bridge import Context
from plaingrad.backends.cpu.llvm.types import I64
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.symbolic_sizes import Count, count_of, value_of
from plaingrad.ir import Region
from plaingrad.primitives import cost_model
from plaingrad.primitives.control import has_loops

_STRIP = 1 << 20  # The cycles of work between two polls in an innermost loop.

AtHead = Callable[..., AbstractContextManager[object]]  # The scope of a poll before an iteration, given its counter.


def strip_length(body: Region) -> int:
    """How many iterations may run between two polls."""
    return max(_STRIP // cost_model.of_region(body), 1)


@contextmanager
def polled_range(
    context: Context, first: Count, count: Count, body: Region, *, is_final: bool = False, at_head: AtHead = nullcontext
) -> Iterator[Value]:
    """Make `count` iterations from `first`. An innermost loop runs in strips. LLVM leaves it be if `is_final`."""
    f, work, iterations = context.f, cost_model.of_region(body), strip_length(body)
    start, total = value_of(f, first), value_of(f, count)
    stop = total if first == 0 else f.binary("add nuw nsw", start, total)
    if has_loops(body):
        with f.range(start, stop) as index:
            with at_head(index):
                context.poll(work)
            yield index
    elif isinstance(count, int) and count <= iterations:
        context.poll(count * work)
        with f.range(start, stop, is_final=is_final) as index:
            yield index
    else:
        with f.range(start, stop, iterations, is_final=True) as strip:
            length = f.min(stop - strip, iterations)
            with at_head(strip):
                context.poll(value_of(f, count_of(length) * work))
            with f.range(strip, f.binary("add nuw nsw", strip, length), is_final=is_final) as index:
                yield index


@contextmanager
def polled_while(
    context: Context, condition: Callable[[], Value], body: Region, at_head: AtHead = nullcontext
) -> Iterator[None]:
    """Repeat while the condition holds. An innermost loop counts its iterations in a register, not in memory."""
    f, work, iterations = context.f, cost_model.of_region(body), strip_length(body)
    if has_loops(body):
        with f.while_(condition):
            with at_head():
                context.poll(work)
            yield
        return
    left = f.variable(I64, iterations)
    with f.while_(condition):
        left.value -= 1
        with f.if_(left.value.eq(0), likely=False):
            with at_head():
                context.poll(iterations * work)
            left.value = iterations
        yield
    context.poll((iterations - left.value) * work)
