"""The cost model of mixed mode: the microseconds that Python would take over a region, and those of entering it."""

from __future__ import annotations

import math
import time
from collections.abc import Collection

from plaingrad.frontend.linking import StagedProgram
from plaingrad.ir import Const, Location, Node, Region
from plaingrad.primitives import cost_model
from plaingrad.primitives.control import Call, For, If, Loop

COMPILING = 20_000.0  # The least that LLVM takes.
_ENTRY, _GUARD, _VALUE = 1.2, 0.03, 0.05
_NUMBER, _ARRAY, _ELEMENT = 0.03, 0.3, 0.0005  # For an operation on numbers or on arrays, and for each element.
_COPIED, _UNBOXED = 0.002, 0.06  # For each element of a strided array, or of a list, that a region takes in.
_RESOLVING, _QUICK_CALL = 0.5, 10.0  # To find a callee's version; and a call to which that makes a difference.


def of_entering(program: StagedProgram) -> float:
    values = len(program.graph.params) + len(program.graph.results)
    copies = sum(_COPIED * taken.array.size for taken in program.captures.inputs if not taken.is_regular)
    items = sum(len(value) for value, _, _ in program.captures.taken.values() if type(value) in (list, tuple))
    return _ENTRY + _GUARD * len(program.captures.guards.clauses) + _VALUE * values + copies + _UNBOXED * items


def of_interpreting(region: Region, users_loops: Collection[Location], iterations: float = math.inf) -> float:
    """`iterations` is taken for each of the user's loops whose count is not known."""

    def cost(node: Node) -> float:
        inside = [of_interpreting(body, users_loops, iterations) for body in node.regions]
        if isinstance(node.primitive, If):
            return _NUMBER + max(inside)
        if isinstance(node.primitive, Call):
            return iterations
        if isinstance(node.primitive, Loop) and node.location in users_loops:
            is_known = isinstance(node.primitive, For) and isinstance(node.inputs[0], Const)
            count = int(node.inputs[0].value) if is_known else iterations  # type: ignore[union-attr]
            return count and count * (_NUMBER + inside[0])
        sizes = [cost_model.volume(var.type.shape) for var in node.results if var.type.shape]
        return _ARRAY + _ELEMENT * max(sizes) * (node.primitive.updated_input is None) if sizes else _NUMBER

    return sum(map(cost, region.nodes))


def of_an_iteration(program: StagedProgram) -> float:
    """For a region that is one loop."""
    bodies = [node.regions[0] for node in program.graph.walk() if isinstance(node.primitive, Loop)]
    return _NUMBER + of_interpreting(bodies[0], program.users_loops) if bodies else _NUMBER


class Trial:
    """Times a function that is called in quick succession: first as instrumented, then as often without that.

    The model cannot tell how long a loop will be, nor how often a path is taken.
    """

    def __init__(self, calls: int) -> None:
        self.calls, self._began = calls, _now()
        self._deadline = -math.inf

    def start_plain(self) -> bool:
        """To be called after `calls` calls. False if they were too slow for the instrumentation to matter."""
        taken = (now := _now()) - self._began
        self._deadline = now + taken + _RESOLVING * self.calls
        return taken < _QUICK_CALL * self.calls

    @property
    def is_plain_slower(self) -> bool:
        return _now() > self._deadline


def _now() -> float:
    return time.process_time() * 1e6
