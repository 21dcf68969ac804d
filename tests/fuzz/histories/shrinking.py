"""Makes a failing history smaller: fewer calls, fewer steps, and plainer calls."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator

from fuzz import running
from fuzz.histories import calls, drawing
from fuzz.histories.calls import Call

Functions = dict[str, list[str]]
_PLAINEST = {
    "wrapper": "",
    "route": "vm",
    "W": "float",
    "K": 0,
    "n": 0,
    "pull_after": 0,
    "b": "float",
    "transform": "jit",
}


def _read(source: str) -> tuple[Functions, list[Call]]:
    history = [Call(*call) for call in running.load_plain(source).CALLS]
    definitions = {node.name: node.body for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)}
    return {call.function: list(map(ast.unparse, definitions[call.function][1:-1])) for call in history}, history


def _edits(functions: Functions, history: list[Call]) -> Iterator[tuple[Functions, list[Call]]]:
    for n in reversed(range(len(history))):
        yield functions, history[:n] + history[n + 1 :]
    for name, steps in functions.items():
        yield from (({**functions, name: steps[:n] + steps[n + 1 :]}, history) for n in range(len(steps)))
    for field, plainest in _PLAINEST.items():
        yield functions, [call._replace(**{field: plainest}) for call in history]


def shrink(source: str, still_fails: Callable[[str], bool], attempts: int = 300) -> str:
    """The smallest history found in so many calls of `still_fails`."""
    tried = {source}

    def is_better(functions: Functions, history: list[Call]) -> bool:
        if (text := calls.write(functions, history)) in tried or len(tried) > attempts:
            return False
        tried.add(text)
        plain = running.load_plain(text)
        return all(drawing.is_fit(call, getattr(plain, call.function)) for call in history) and still_fails(text)

    while better := next((edit for edit in _edits(*_read(source)) if is_better(*edit)), None):
        source = calls.write(*better)
    return calls.write(*_read(source))
