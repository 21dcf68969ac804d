"""Runs a plain function: as one compiled program if it can be, and otherwise in Python, with compiled regions.

Compiled code never calls the user's Python. So there is one memory: Python's own objects, which each region reads
under guards as it starts, and has brought up to date when it returns.
"""

from __future__ import annotations

import ast
import builtins
import dis
import functools
import inspect
import math
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from plaingrad.api.dispatch import CacheInfo, Dispatcher, Specialisation
from plaingrad.api.entry_points import HOT, EntryPoint, LoopHead, is_eager
from plaingrad.api.reporting import Reporter
from plaingrad.api.transformed import Transformed, caller, structure_of
from plaingrad.frontend import driver
from plaingrad.frontend.driver import Request, Unstageable
from plaingrad.frontend.linking import StagedProgram, handing_to
from plaingrad.frontend.syntax.source import find_definition, is_installed, is_library, is_users, package_of
from plaingrad.mixed_mode.instrumentation import Layout, instrument
from plaingrad.mixed_mode.regions import Region
from plaingrad.staging.errors import FallbackError

MOST_MODES = 8  # Past this many sets of guards, one form serves all calls that need Python.
PATIENCE = 2.0  # Seconds of staging that has led to no code, after which only what is hot is staged.
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_SEE_THE_FRAME = frozenset(["locals", "vars", "dir", "eval", "exec"])


class PlainDispatcher(Dispatcher):
    """That of `jit` on a function which Python can run itself."""

    has_sites = False

    def __init__(self, backend: str, reporter: Reporter) -> None:
        super().__init__(backend, reporter, is_fixed=True)
        self.modes: list[MixedMode] = []
        self.programs: list[StagedProgram] | None = None  # Set it, to collect the regions that are staged.

    def compile(self, request: Request) -> Specialisation | None:
        try:
            return self.link(self.stage(request))
        except Unstageable as failure:
            self.reporter.report([failure.site])
            if failure.guards is None:
                return None
            guards = failure.guards.coarse() if len(self.modes) < MOST_MODES else None
        except (FallbackError, Warning):
            raise
        except Exception as error:
            self.reporter.report_fault(error, driver.definition_of(request.root))
            guards = None
        self.modes.append(mode := MixedMode(self, request.root, self.reporter))
        self.misses += 1
        return self.add(handing_to(mode.call, guards))

    def cache_info(self) -> CacheInfo:
        return CacheInfo(self.misses + sum(mode.compiles for mode in self.modes), len(self.specialisations))

    def give_up(self, request: Request, error: BaseException) -> Any:
        return MixedMode(self, request.root, Reporter("allow")).call(request.args, request.kwargs)


class MixedMode:
    """All that has been learnt and compiled for the calls of `root` that pass one set of guards."""

    def __init__(self, owner: PlainDispatcher, root: Any, reporter: Reporter) -> None:
        self.backend, self.reporter, self.root, self._programs = owner.backend, reporter, root, owner.programs
        self.compiles, self.wasted = 0, 0.0
        self._package = package_of(inspect.unwrap(root) if isinstance(root, Transformed) else root)
        self._functions: dict[int, MixedFunction] = {}  # By the id of their code.
        self._transforms: dict[Any, Dispatcher] = {}

    @property
    def is_thorough(self) -> bool:
        """Whether every statement is staged before it first runs."""
        return self.reporter.policy == "error" or self._programs is not None or is_eager()

    @property
    def is_exhausted(self) -> bool:
        return self.wasted > PATIENCE and not self.is_thorough

    def observe(self, program: StagedProgram) -> None:
        if self._programs is not None:
            self._programs.append(program)

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self.resolve(self.root)(*args, **kwargs)

    def resolve(self, callee: Any) -> Any:
        """What to call in the place of `callee`, so that as much of it as pays is compiled."""
        kind = type(callee)
        if kind is FunctionType:
            function = self._functions.get(id(callee.__code__)) or self._meet(callee)
            return function.version_of(callee)
        if kind is MethodType:
            inner = self.resolve(callee.__func__)
            return callee if inner is callee.__func__ else MethodType(inner, callee.__self__)
        if kind is functools.partial:
            inner = self.resolve(callee.func)
            return callee if inner is callee.func else functools.partial(inner, *callee.args, **callee.keywords)
        if isinstance(callee, Transformed):
            inner = callee.plain_function()
            return self._as_caller(callee) if inner is None else self.resolve(inner) if inner is not callee else callee
        method = None if isinstance(callee, type) else inspect.getattr_static(kind, "__call__", None)
        if type(method) is FunctionType and (inner := self.resolve(method)) is not method:
            return MethodType(inner, callee)
        return callee

    def _meet(self, function: FunctionType) -> MixedFunction:
        is_own = not is_installed(function.__code__.co_filename) or package_of(function) == self._package
        return self._functions.setdefault(id(function.__code__), MixedFunction(self, function, is_own))

    def _as_caller(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The transforms that the function runs have the backend and the policy of this call."""

        def call(*args: Any, **kwargs: Any) -> Any:
            token = caller.set(self._dispatcher_of)
            try:
                return function(*args, **kwargs)
            finally:
                caller.reset(token)

        return call

    def _dispatcher_of(self, transformed: Transformed) -> Dispatcher:
        if type(transformed).dispatcher is not Transformed.dispatcher:
            return transformed.dispatcher
        if (key := structure_of(transformed)) not in self._transforms:
            self._transforms[key] = Dispatcher(self.backend, self.reporter, is_fixed=False)
        return self._transforms[key]


class MixedFunction:
    """The instrumented code of one function. It is made again without the points and call sites that are off.

    Of another package's function, nothing is staged before it is hot.
    """

    def __init__(self, mode: MixedMode, function: FunctionType, is_own: bool) -> None:
        self.mode, self.is_own = mode, is_own
        self.original, self.namespace = function.__code__, function.__globals__
        self.code, self.is_stale = self.original, False
        self.starts: dict[ast.stmt, EntryPoint] = {}
        self.heads: dict[ast.stmt, LoopHead] = {}
        self.calls: dict[ast.Call, CallSite] = {}
        self._layout: Layout | None = None
        self._runs_transforms = hasattr(function, "takes_staged_values") and package_of(function) == "plaingrad"
        may_gain = is_users(function) and not self.original.co_flags & _SUSPENDS
        may_gain &= _SEE_THE_FRAME.isdisjoint(self.original.co_names)
        self._due = math.inf if not may_gain else 1 if self.is_own or _has_loop(self.original) else HOT
        self._count = 0

    @property
    def is_settled(self) -> bool:
        """Whether Python runs it as it is, for good."""
        return self._due == math.inf and not self._runs_transforms

    def version_of(self, function: FunctionType) -> Any:
        self._count += 1
        if self._count >= self._due:
            try:
                self._revise()
            except Exception as error:
                self.code, self._due = self.original, math.inf
                self.mode.reporter.report_fault(error, driver.definition_of(function))
        if self.code is self.original or function.__globals__ is not self.namespace:
            return self.mode._as_caller(function) if self._runs_transforms else function
        version = FunctionType(self.code, self.namespace, None, function.__defaults__, function.__closure__)
        version.__kwdefaults__ = function.__kwdefaults__
        return version

    def cover(self, statements: Collection[ast.stmt], exits: Collection[ast.stmt]) -> None:
        """Turn off the points inside a region that is too small to gain much, and those at its exits."""
        for statement in statements:
            for point in (self.starts.get(statement), None if statement in exits else self.heads.get(statement)):
                if point is not None and not point.specialisations:
                    point.turn_off()

    def _revise(self) -> None:
        began, self._due = time.thread_time(), 2 * self._count
        if self._layout is None and (self.is_own or not self.mode.is_exhausted or self._count >= HOT):
            with driver.compiling():
                self._find_points()
        if self._layout is not None and (self.is_stale or (self._count > HOT and self._is_idle())):
            self.is_stale = False
            tables: list[Any] = [self.starts, self.heads, self.calls]
            starts, heads, calls = ({node: each for node, each in table.items() if each.is_on} for table in tables)
            if self._count == 1 and not self.mode.is_thorough and not _has_loop(self.original):
                self.is_stale = True  # Without a loop, no region can pay for itself in one call.
                self.code = instrument(self._layout, {}, {}, calls) if calls else self.original
            elif not (starts or heads or calls) or (self._count > HOT and self._is_idle()):
                self.code, self._due = self.original, math.inf
            else:
                self.code = instrument(self._layout, starts, heads, calls)
        self.mode.wasted += 0 if self.is_own else time.thread_time() - began

    def _is_idle(self) -> bool:
        """Whether all that is on lies on paths that no call has taken, and that have no loop."""
        places: list[EntryPoint | CallSite] = [*self.starts.values(), *self.calls.values()]
        return not any(each.is_on for each in self.heads.values()) and not any(p.is_on and p.is_visited for p in places)

    def _find_points(self) -> None:
        if self._layout is not None:
            return
        if (node := find_definition(self.original, self.namespace)) is None:
            self._due = math.inf
            return
        layout = Layout(self.original, node)
        for block in _blocks(layout.scope.body):
            for n, statement in enumerate(block):
                if not _is_trivial(statement):
                    self.starts[statement] = EntryPoint(self, Region(layout, self.namespace, block[n:], False))
                if isinstance(statement, ast.While) or (isinstance(statement, ast.For) and _is_names(statement.target)):
                    self.heads[statement] = LoopHead(self, Region(layout, self.namespace, [statement], True))
        self.calls = {
            call: CallSite(self) for call in layout.nodes if isinstance(call, ast.Call) and self._may_gain(call, layout)
        }
        self._layout, self.is_stale = layout, True

    def _may_gain(self, call: ast.Call, layout: Layout) -> bool:
        """False for a builtin, and for a function of a library's module."""
        root = call.func
        while isinstance(root, ast.Attribute):
            root = root.value
        if not isinstance(root, ast.Name) or root.id in layout.cells:
            return True
        if root.id not in self.namespace:
            return not hasattr(builtins, root.id)
        return not (isinstance(module := self.namespace[root.id], ModuleType) and is_library(module))


class CallSite:
    """A call that Python makes. It is turned off when its callee proves to have nothing to compile."""

    def __init__(self, function: MixedFunction) -> None:
        self.function, self.is_on, self.is_visited = function, True, False

    def resolve(self, callee: Any) -> Any:
        if not self.is_on:
            return callee
        self.is_visited, mode = True, self.function.mode
        if (version := mode.resolve(callee)) is callee:
            known = mode._functions.get(id(getattr(getattr(callee, "__func__", callee), "__code__", None)))
            if known is None or known.is_settled:
                self.is_on, self.function.is_stale = False, True
        return version


def _blocks(block: Sequence[ast.stmt]) -> Iterator[Sequence[ast.stmt]]:
    yield block
    for statement in block:
        if not isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.TryStar):
            holders = [statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
            for inner in (getattr(holder, name, ()) for holder in holders for name in ("body", "orelse", "finalbody")):
                yield from _blocks(inner) if inner else ()


def _is_trivial(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Return | ast.Expr):
        return statement.value is None or isinstance(statement.value, ast.Name | ast.Constant)
    return isinstance(statement, ast.Pass | ast.Break | ast.Continue | ast.Raise | ast.Global | ast.Nonlocal)


def _is_names(target: ast.expr) -> bool:
    """Whether assigning to it twice is harmless."""
    return isinstance(target, ast.Name) or (isinstance(target, ast.Tuple) and all(map(_is_names, target.elts)))


def _has_loop(code: CodeType) -> bool:
    return any("BACKWARD" in dis.opname[op] for op in code.co_code[::2])
