"""Landing pads: before a failure or Ctrl-C leaves compiled code, a cold block writes a frame state back.

    before:  if not ok: return fail()
    after:   if not ok: status = fail(); write_back(x, steps); return status

A poll takes a signal only where there is a state to write. The head of an outermost loop takes it at once, and a
place that leaves a less tidy state only once the signal has waited for so long.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from plaingrad.backends import vm
from plaingrad.backends.cpu.bridge.python_handlers import is_failed_speculation
from plaingrad.backends.cpu.bridge.state import Patience
from plaingrad.backends.cpu.fusion.indexed_ops import indexed_op
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.region_frames import Held, Lowering, RegionFrame, lowers
from plaingrad.ir import NOWHERE, OBJECT, Const, FrameState, Node, Region, Var
from plaingrad.primitives.control import Call, Loop, Map, has_loops
from plaingrad.primitives.safepoints import Safepoint, head_of, moved_before
from plaingrad.staging.primitive import Builtin

Values = Callable[[RegionFrame], Sequence[Held]]  # Those of some parameters, for the frame of a landing pad.


@dataclass(frozen=True)
class WriteBack(Builtin):
    """The callback of a landing pad. Its first input tells what has gone wrong."""

    name = "write_back"
    inputs = ("cause", "*operands")
    outputs = ()
    state: FrameState = field(repr=False)

    def compute(self, cause: Any, *operands: Any) -> tuple[()]:
        if not is_failed_speculation(cause.item()):
            vm.write_back(self.state, operands)
        return ()


@lowers(Safepoint)
def safepoint(frame: RegionFrame, node: Node) -> list[Held]:
    return []


def covering(lowering: Lowering) -> Lowering:
    """The lowering of a node in a program that has frame states."""

    def covered(frame: RegionFrame, node: Node) -> Sequence[Held]:
        with _scope_of(frame, node):
            return lowering(frame, node)

    return covered


def _scope_of(frame: RegionFrame, node: Node) -> AbstractContextManager[None]:
    if node.state is not None:
        return landing(frame, node.state, _patience(frame))
    if not isinstance(node.primitive, Loop | Map | Call):
        return nullcontext()
    if (head := Head.of(frame, node.bodies[0])) is not None:
        is_fixed = not head.changing and node.primitive.callee is None
        return landing(frame, head.state if is_fixed else None, _patience(frame) if is_fixed else Patience.ENDLESS)
    return landing(frame, None, Patience.NONE) if frame.depth == 0 else nullcontext()  # Nothing has changed yet.


def _patience(frame: RegionFrame) -> Patience:
    return Patience.SHORT if frame.depth else Patience.NONE


@contextmanager
def landing(
    frame: RegionFrame,
    state: FrameState | None,
    patience: Patience,
    params: Sequence[Var] = (),
    values: Values = lambda _: (),
) -> Iterator[None]:
    """Whatever stops inside writes the state back. In a chunk of a job, that is left to the code that started it."""
    if frame.is_worker:
        yield
        return
    pads = {} if params else frame.context.pads

    def jump(status: Value) -> None:
        assert state is not None
        f, kept = frame.f, frame.context.status
        kept.value = status
        # A view may have moved to other memory since the last jump.
        held = [frame.values.get(atom) if isinstance(atom, Var) else atom for atom in state.operands]
        key = state, *map(id, held)
        if key in pads:
            f.jump(pads[key][0])
            return
        pads[key] = f.start(f.new_block()), held
        pad = frame.inner(Region(tuple(params), (), ()))
        pad.is_cold = True
        with frame.context.unwinding(None, Patience.ENDLESS):
            pad.bind(params, values(pad))
            _write_back(pad, state, kept.value)
        f.ret(kept.value)

    with frame.context.unwinding(jump if state is not None and state.writer else None, patience):
        yield


def _write_back(pad: RegionFrame, state: FrameState, status: Value) -> None:
    cause = Var(Const(None, OBJECT).type)
    pad.bind([cause], [pad.context.cause_of(status)])
    callback = WriteBack(FrameState(state.writer, (), state.recipes))
    node = Node(callback, (cause, *state.operands), (), (), NOWHERE)
    pad.program.lowering(node)(pad, node)


@dataclass(frozen=True)
class Head:
    """The frame state at the start of a body, in terms of its parameters and of outer values."""

    frame: RegionFrame
    body: Region
    state: FrameState

    @staticmethod
    def of(frame: RegionFrame, body: Region) -> Head | None:
        if frame.is_worker or (node := head_of(body)) is None or node.state is None:
            return None
        return Head(frame, body, moved_before(node.state, body.nodes[: body.nodes.index(node)]))

    @property
    def changing(self) -> list[Var]:
        """The parameters that it needs."""
        return [param for param in self.body.params if not set(param.with_bound_sizes).isdisjoint(self.state.operands)]

    @property
    def sees_failures(self) -> bool:
        """Whether the body may raise, at a state that depends on the iteration."""
        return bool(self.changing) and any(node.state and node.effect for node in self.body.walk())

    @cached_property
    def has_long_iterations(self) -> bool:
        """Whether the body itself may poll, and so use up the work after which the head would."""
        nodes = (node for node in self.body.walk() if not node.regions)
        return has_loops(self.body) or any(map(indexed_op, nodes))

    def stops(
        self, params: Sequence[Var], values: Values, patience: Patience | None = None
    ) -> AbstractContextManager[None]:
        """Polls inside stop at this head, with these values of its parameters."""
        return landing(self.frame, self.state, _patience(self.frame) if patience is None else patience, params, values)
