"""Ways to run a graph. A backend loads on first use, which keeps LLVM out of `import plaingrad`."""

from __future__ import annotations

import functools
import gc
import importlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CellType
from typing import TYPE_CHECKING, Any, TypeVar, cast

from plaingrad.backends.guard_program import Entry, GuardProgram
from plaingrad.backends.signature import Executable, Signature
from plaingrad.primitives.slow_path import SlowPath
from plaingrad.primitives.stacks import is_tape_limit, limiting_tapes
from plaingrad.staging import patches

if TYPE_CHECKING:
    from plaingrad.ir import Region

F = TypeVar("F", bound=Callable[..., Any])
BACKENDS = ("cpu", "vm")
_YOUNG_OBJECTS = 200_000
LOADED_AT = time.time()  # No source file that is newer can be trusted to show the compiler that is running.

# Held while anything is staged, compiled or loaded. A child that was forked meanwhile would inherit half-filled
# tables, and locks of LLVM's that nobody releases.
lock = threading.RLock()
os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


@contextmanager
def rare_collections() -> Iterator[None]:
    """A graph's nodes last, so frequent collections of garbage only waste time. Hold the lock around this."""
    thresholds = gc.get_threshold()
    try:
        gc.set_threshold(thresholds[0] and max(thresholds[0], _YOUNG_OBJECTS))
        yield
    finally:
        gc.set_threshold(*thresholds)


def in_one_chunk(function: F) -> F:
    """Run a deep recursion without the hot split of a segmented stack.

    CPython keeps frames in chunks of 16 kB, and maps and unmaps one each time that a call crosses an edge. A frame of
    just over a power of two gets a chunk of twice that, whose other half is left for those above it.
    """

    def roomy(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    roomy.__code__ = roomy.__code__.replace(co_stacksize=1 << 16)
    return cast(F, functools.wraps(function)(roomy))


@in_one_chunk
def compile_graph(backend: str, graph: Region, signature: Signature, *, speculates: bool = True) -> Executable:
    with lock, patches.lifted(), limiting_tapes(None):
        make: Callable[[Region, Signature], Executable] = _load(backend).compile_graph
        if not signature.limits_tapes and any(map(is_tape_limit, graph.all_nodes())):
            from plaingrad.passes.tape_limits import without_tape_limits  # A hit in the disk cache needs no pass.

            graph = without_tape_limits(graph)
        if backend != "cpu":
            return make(graph, signature)
        graph = speculated(graph) if speculates else graph
        return _load("cpu.bridge.executable_cache").find_or_make(graph, signature, make)  # type: ignore[no-any-return]


def speculated(graph: Region) -> Region:
    """The graph with its slow paths outside its loops. Only a derivative has any, and so loads the pass."""
    has_slow_path = any(isinstance(node.primitive, SlowPath) for node in graph.all_nodes())
    return _load("speculation").speculate(graph) if has_slow_path else graph


def make_entry(backend: str, routine: GuardProgram) -> Entry:
    """The quickest callable that does what the guard program does."""
    with lock, patches.lifted():
        return _load("cpu.bridge.native_dispatch").make_entry(routine) if backend == "cpu" else routine


def make_fast_call(backend: str, root: Any, entries: CellType, detour: list[Any], call: Entry) -> Callable[..., Any]:
    """The dispatcher: it gives `call(root, args, kwargs)`. While `detour` is empty, it may try the entries itself."""
    if backend == "cpu":
        return _load("cpu.bridge.native_dispatch").make_fast_call(root, entries, detour, call)  # type: ignore[no-any-return]
    return lambda *args, **kwargs: call(root, args, kwargs)


def _load(name: str) -> Any:
    with lock:
        return importlib.import_module(f"{__name__}.{name}")
