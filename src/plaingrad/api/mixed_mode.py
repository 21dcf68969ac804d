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
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from plaingrad.api.dispatch import CacheInfo, Dispatcher, Specialisation
from plaingrad.api.entry_points import HOT, Points, Tiering
from plaingrad.api.reporting import Reporter
from plaingrad.api.transformed import Transformed, caller, structure_of
from plaingrad.frontend import driver
from plaingrad.frontend.driver import Request, Unstageable
from plaingrad.frontend.linking import StagedProgram, handing_to
from plaingrad.frontend.syntax.source import find_definition, is_library, is_users, package_of
from plaingrad.ir.location import is_installed
from plaingrad.mixed_mode.instrumentation import Instrumented, Layout, uses_reserved_names
from plaingrad.mixed_mode.profitability import Trial
from plaingrad.staging.errors import FallbackError, MalformedPrimitive

MOST_MODES = 8  # Past this many sets of guards, one form serves all calls that need Python.
MOST_FUNCTIONS = 4096  # A program that makes code without end must not be made to keep it all.
FIRST_TRIAL = 1024  # The calls after which a function is first timed.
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
        except (FallbackError, MalformedPrimitive, Warning):
            raise
        except Exception as error:
            self.reporter.report_fault(error, driver.definition_of(request.root))
            guards = None
        self.modes.append(mode := MixedMode(self, request.root, self.reporter))
        self.misses += 1
        return self.add(handing_to(mode.call, guards))

    def cache_info(self) -> CacheInfo:
        return CacheInfo(self.misses + sum(mode.tiering.compiles for mode in self.modes), len(self.specialisations))

    def give_up(self, request: Request, error: BaseException) -> Any:
        return MixedMode(self, request.root, Reporter("allow")).call(request.args, request.kwargs)


class MixedMode:
    """All that has been learnt and compiled for the calls of `root` that pass one set of guards."""

    def __init__(self, owner: PlainDispatcher, root: Any, reporter: Reporter) -> None:
        self.root, self.tiering = root, Tiering(owner.backend, reporter, owner.programs)
        self._package = package_of(inspect.unwrap(root) if isinstance(root, Transformed) else root)
        self._functions: dict[int, MixedFunction] = {}  # By the id of their code.
        self._transforms: dict[Any, Dispatcher] = {}

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self.resolve(self.root)(*args, **kwargs)

    def resolve(self, callee: Any) -> Any:
        """What to call in the place of `callee`, so that as much of it as pays is compiled."""
        kind = type(callee)
        if kind is FunctionType:
            function = self._functions.get(id(callee.__code__)) or self._meet(callee)
            return self._as_caller(callee) if function.runs_transforms else function.version_of(callee)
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

    def function_of(self, callee: Any) -> MixedFunction | None:
        """That of a function or a method that has been resolved."""
        return self._functions.get(id(getattr(getattr(callee, "__func__", callee), "__code__", None)))

    def _meet(self, function: FunctionType) -> MixedFunction:
        if len(self._functions) >= MOST_FUNCTIONS:
            self._functions.clear()
        code = function.__code__
        is_own = not is_installed(code.co_filename) or package_of(function) == self._package
        is_own |= (code.co_filename, code.co_name) in self.tiering.reporter.functions
        return self._functions.setdefault(id(code), MixedFunction(self, function, is_own))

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
            self._transforms[key] = Dispatcher(self.tiering.backend, self.tiering.reporter, is_fixed=False)
        return self._transforms[key]


class MixedFunction:
    """The instrumented code of one function.

    Each time that its calls have doubled, it is made again without the points and the call sites that are off, or is
    given up. Of another package's function into which staging has not been led, only what is hot is staged.
    """

    def __init__(self, mode: MixedMode, function: FunctionType, is_own: bool) -> None:
        self.mode, self.tiering, self.is_own = mode, mode.tiering, is_own
        self.code, self.namespace = function.__code__, function.__globals__
        self.runs_transforms = hasattr(function, "takes_staged_values") and package_of(function) == "plaingrad"
        self.points: Points | None = None
        self.calls: dict[ast.Call, CallSite] = {}
        self._instrumented: Instrumented | None = None
        self._places = 0  # The number of points and call sites in it.
        may_gain = is_users(function) and not self.code.co_flags & _SUSPENDS
        may_gain &= _SEE_THE_FRAME.isdisjoint(self.code.co_names) and not uses_reserved_names(self.code)
        self._count, self._due = 0, 1 if may_gain and (is_own or _has_loop(self.code)) else math.inf
        self._trial: Iterator[int] | None = None
        self._next_trial = FIRST_TRIAL

    @property
    def is_settled(self) -> bool:
        """Whether Python runs it as it is, for good."""
        return self._due == math.inf and not self.runs_transforms

    def version_of(self, function: FunctionType) -> FunctionType:
        self._count += 1
        if self._count >= self._due:
            with driver.compiling():
                try:
                    self._revise()
                except Exception as error:
                    self._settle()
                    self.tiering.reporter.report_fault(error, driver.definition_of(function))
        if (instrumented := self._instrumented) is None or function.__globals__ is not self.namespace:
            return function
        return instrumented.version_of(function)

    def may_gain(self, seen: set[MixedFunction]) -> bool:
        """Whether compiled code may yet run in it, or in what it has called. A recursive call is no reason."""
        seen.add(self)
        if self.is_settled or self.points is None or not self.points.are_idle:
            return not self.is_settled
        callees = [callee for site in self.calls.values() if site.is_on for callee in site.callees]
        return any(callee is None or (callee not in seen and callee.may_gain(seen)) for callee in callees)

    def _settle(self) -> None:
        self._instrumented, self._due = None, math.inf

    def _revise(self) -> None:
        if self._count < self._due:  # Another thread has done it.
            return
        if self._trial is not None and (calls := next(self._trial, 0)):
            self._due = self._count + calls
            return
        if self.is_settled:
            return
        began, self._due, self._trial = time.thread_time(), 2 * self._count, None
        if self.points is None and (self.is_own or not self.tiering.is_exhausted or self._count >= HOT):
            self._find_points()
        if self._count > HOT and not self.may_gain(set()):
            self._settle()
        elif self.points is not None:
            self._instrument(self.points)
        if self._count >= self._next_trial and not self.is_settled and not self.tiering.is_thorough:
            self._trial = self._run_trial()
            self._due = self._count + next(self._trial)
        self.tiering.wasted += 0 if self.is_own else time.thread_time() - began

    def _run_trial(self) -> Iterator[int]:
        """Gives the function up if it is quicker as it was. It yields the number of calls to wait for."""
        stagings, trial = self.tiering.stagings, Trial(self._count // 2)
        yield trial.calls
        if stagings == self.tiering.stagings and trial.start_plain():
            instrumented, self._instrumented, self._next_trial = self._instrumented, None, 16 * self._count
            for _ in range(trial.calls // 16):
                yield 16
                if trial.is_plain_slower:
                    self._instrumented = instrumented
                    return
            self._settle()

    def _instrument(self, points: Points) -> None:
        tables: list[dict[Any, Any]] = [points.starts, points.heads, points.bodies, self.calls]
        starts, heads, bodies, calls = ({node: each for node, each in table.items() if each.is_on} for table in tables)
        if not (starts or heads or calls):
            return self._settle()
        if self._count == 1 and not self.tiering.is_thorough and not _has_loop(self.code):
            starts = {}  # Without a loop, no region can pay for itself in one call.
        if (places := len(starts) + len(heads) + len(calls)) != self._places or self._count == 2:
            self._instrumented = Instrumented(points.layout, starts, heads, bodies, calls) if places else None
            self._places = places

    def _find_points(self) -> None:
        if (node := find_definition(self.code, self.namespace)) is None:
            return self._settle()
        layout = Layout(self.code, node, self.namespace)
        calls = (node for node in layout.nodes if isinstance(node, ast.Call) and not _calls_a_library(node, layout))
        self.calls = {call: CallSite(self.mode) for call in calls}
        self.points = Points(layout, self.tiering, wait=0 if self.is_own else HOT)


class CallSite:
    """A call that Python makes. It is turned off when its callee proves to have nothing to compile."""

    def __init__(self, mode: MixedMode) -> None:
        self.mode, self.is_on = mode, True
        self.callees: list[MixedFunction | None] = []  # The first, if it has been called. None for an unknown one.

    def resolve(self, callee: Any) -> Any:
        if not self.is_on:
            return callee
        version = self.mode.resolve(callee)
        if version is callee or not self.callees:
            self.callees = [function := self.mode.function_of(callee)]
            self.is_on = version is not callee or (function is not None and not function.is_settled)
        return version


def _calls_a_library(call: ast.Call, layout: Layout) -> bool:
    """Whether the callee is a builtin, or is reached through a library's module."""
    root = call.func
    while isinstance(root, ast.Attribute):
        root = root.value
    if not isinstance(root, ast.Name) or root.id in layout.cells:
        return False
    if layout.is_builtin(root.id):
        return hasattr(builtins, root.id)
    return isinstance(module := layout.namespace[root.id], ModuleType) and is_library(module)


def _has_loop(code: CodeType) -> bool:
    return any("BACKWARD" in dis.opname[op] for op in code.co_code[::2])
