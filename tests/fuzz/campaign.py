"""Checks many programs in worker processes, shrinks the first that shows each fault, and sums up."""

from __future__ import annotations

import contextlib
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from fuzz.workers import Result, Worker

_ONCE = "it passed when run again, so an earlier program may have damaged the process"


class Job(NamedTuple):
    name: str
    source: str
    stages: Sequence[str]


@dataclass
class Campaign:
    """Failing programs are written to `folder`, each under its name."""

    folder: Path
    attempts: int  # How many checks the shrinking of one program may take.
    shrink: Callable[[str, Callable[[str], bool], int], str] = lambda source, still_fails, attempts: source
    count: int = 0
    events: dict[str, dict[str, list[str]]] = field(default_factory=dict)  # Programs by event and reason.
    faults: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    stopping: threading.Event = field(default_factory=threading.Event)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def run(self, programs: Iterator[Job], new_worker: Callable[[], Worker], workers: int) -> None:
        """Ctrl-C ends the run early."""
        with ThreadPoolExecutor(workers) as pool, contextlib.suppress(KeyboardInterrupt):
            try:
                for future in [pool.submit(self._work, programs, new_worker()) for _ in range(workers)]:
                    future.result()
            finally:
                self.stopping.set()

    def _work(self, programs: Iterator[Job], worker: Worker) -> None:
        try:
            while True:
                with self.lock:
                    program = next(programs, None)
                if program is None:
                    return
                result = worker.check(program.source, program.stages)
                if self.stopping.is_set():
                    return
                self._count(program.name, program.source, result, worker)
        finally:
            worker.stop()

    def _count(self, name: str, source: str, result: Result, worker: Worker) -> None:
        with self.lock:
            self.count += 1
            for event, reason in result.events.items():
                self.events.setdefault(event, {}).setdefault(reason, []).append(name)
            if self.count % 1000 == 0:
                print(f"{time.strftime('%X')}: {self.count} programs", flush=True)
            if not result.label:
                return
            self.faults[result.label].append(name)
            is_new = len(self.faults[result.label]) == 1

        def still_fails(smaller: str) -> bool:
            return not self.stopping.is_set() and worker.check(smaller, [result.stage]).label == result.label

        if is_new and self.attempts and not result.label.endswith("hang"):
            source = self.shrink(source, still_fails, self.attempts)
            again = worker.check(source, [result.stage])
            result = again if again.label else replace(result, message=f"{result.message} ({_ONCE})")
        self.folder.mkdir(parents=True, exist_ok=True)
        (path := self.folder / f"{name}.py").write_text(source)
        print(f"FAULT in {path}: {result.message}" + f"\n\n{source}" * is_new, flush=True)

    def summary(self) -> str:
        lines = [f"{self.count} programs, of which {_total(self.faults)} differed", *_table(self.faults)]
        for event, reasons in sorted(self.events.items()):
            lines += [f"{_total(reasons)} ({_total(reasons) / self.count:.1%}) {event}", *_table(reasons)[:8]]
        return "\n".join(lines)


def _total(programs: dict[str, list[str]]) -> int:
    return sum(map(len, programs.values()))


def _table(programs: dict[str, list[str]]) -> list[str]:
    rows = sorted(programs.items(), key=lambda row: -len(row[1]))
    return [f"{len(names):8}  {reason:.120} ({', '.join(names[:3])})" for reason, names in rows]
