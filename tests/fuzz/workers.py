"""Checks programs in another process, so that a crash or a hang of the compiler is a result like any other."""

from __future__ import annotations

import contextlib
import faulthandler
import multiprocessing
import resource
import signal
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import Connection

from fuzz.outcomes import Fault, Tally

_MOST_BYTES = 4 << 30

Checker = Callable[[str, Sequence[str]], Tally]


@dataclass
class Result:
    """With no `label`, the program passed."""

    events: dict[str, str] = field(default_factory=dict)
    stage: str = ""
    label: str = ""
    message: str = ""


def _serve(connection: Connection, check: Checker) -> None:
    faulthandler.enable()
    resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, resource.getrlimit(resource.RLIMIT_DATA)[1]))
    connection.send(None)
    with contextlib.suppress(EOFError, KeyboardInterrupt):
        while True:
            source, stage = connection.recv()
            try:
                connection.send(Result(check(source, [stage]).events))
            except Fault as fault:
                connection.send(Result({}, stage, fault.label, str(fault)))
            except Exception as error:
                connection.send(Result({}, stage, f"the fuzzer raised {type(error).__name__}", traceback.format_exc()))


class Worker:
    """A process that is started again whenever it is lost. It has `patience` seconds for each stage of a check."""

    def __init__(self, patience: float, check: Checker) -> None:
        self.patience, self.checker = patience, check
        self.process = None

    def check(self, source: str, stages: Sequence[str]) -> Result:
        events: dict[str, str] = {}
        for stage in stages:
            if (result := self._stage(source, stage)).label:
                return result
            events = result.events | events
        return Result(events)

    def _stage(self, source: str, stage: str) -> Result:
        if self.process is None:
            self._start()
        self.connection.send((source, stage))
        if not self.connection.poll(self.patience):
            self.stop()
            return Result({}, stage, f"{stage}: hang", f"{stage}: no answer in {self.patience} s")
        try:
            return self.connection.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            code = self.process.exitcode
            self.stop()
            ending = signal.Signals(-code).name if code < 0 else f"status {code}"
            return Result({}, stage, f"{stage}: crash", f"{stage}: the process ended with {ending}")

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, self.checker), daemon=True)
        self.process.start()
        theirs.close()
        self.connection.recv()

    def stop(self) -> None:
        if self.process is not None:
            self.process.kill()
            self.process.join()
            self.connection.close()
            self.process = None
