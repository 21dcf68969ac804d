"""Builds the guard program: steps that fetch what a compiled function takes from outside, and test that it fits."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from plaingrad.backends.guard_program import ContextLookup, GuardProgram, GuardStep, Op


@dataclass(frozen=True)
class Source:
    """How a call reaches a value.

    `path` leads to it from the arguments or from a constant, and is the same in every attempt at staging. `name`
    stands for it in generated code, and `label` in messages.
    """

    path: str
    name: str
    label: str = field(default="", compare=False)
    is_constant: bool = False


ROOT = Source("root", "root", "the function")
ARGS = Source("args", "args", "the positional arguments")
KWARGS = Source("kwargs", "kwargs", "the keyword arguments")
_FEW = 16


class Namespace(dict[str, Any]):
    """The globals of generated code. Users' text reaches that code only through here or through `repr`."""

    def __init__(self) -> None:
        self._names: dict[int, str] = {}

    def name(self, value: Any) -> str:
        """Text for the value, which holds no address and so is the same in any process."""
        if value is None or type(value) in (bool, str) or (type(value) is int and value.bit_length() <= 64):
            return repr(value)
        self[name := self._names.setdefault(id(value), f"c{len(self._names)}")] = value
        return name

    def define(self, parameters: str, lines: list[str]) -> Any:
        body = "".join(f"    {line}\n" for line in lines)
        exec(compile(f"def compiled({parameters}):\n{body}", "<plaingrad>", "exec"), scope := dict(self))
        return scope.pop("compiled")


class Clause(NamedTuple):
    """A step, before its values have positions. A test has no `result`."""

    op: Op
    operands: tuple[Source, ...]
    result: Source | None


class Guards:
    """Collects clauses, each once. An operand is a `Source`, or else stands for itself."""

    def __init__(self) -> None:
        self.namespace = Namespace()
        self.clauses: dict[Clause, None] = {}
        self.constants: dict[Source, Any] = {}
        self.types: dict[Source, type] = {}  # Those of the arguments, which an executable tests for itself.
        self.sources = {source.path: source for source in (ROOT, ARGS, KWARGS)}

    def constant(self, value: Any, label: str = "", path: str = "") -> Source:
        """A value that is made anew for each attempt needs a `path`, if anything is fetched from it."""
        name = self.namespace.name(value)
        source = Source(path or (f"@{id(value):x}" if name in self.namespace else name), name, label, is_constant=True)
        self.constants[source] = value
        return source

    def item(self, container: Source, key: Any, label: str = "") -> Source:
        index = self.constant(key)
        label = label or f"{container.label}[{key!r}]"
        return self._fetch(Op.ITEM, (container, index), f"{container.path}[{index.path}]", label)

    def lookup(self, table: Any, key: Source, label: str = "") -> Source:
        """The item under a key that the call has fetched."""
        (container,) = self._operands(table)
        return self._fetch(Op.ITEM, (container, key), f"{container.path}[{key.path}]", label)

    def attribute(self, owner: Source, name: str, label: str = "") -> Source:
        label = label or f"{owner.label}.{name}"
        return self._fetch(Op.ATTRIBUTE, (owner, self.constant(name)), f"{owner.path}.{name}", label)

    def call(self, function: Any, *arguments: Any, label: str = "", op: Op = Op.CALL, path: str = "") -> Source:
        callee, *rest = operands = self._operands(function, *arguments)
        return self._fetch(op, operands, path or f"{callee.path}({', '.join(source.path for source in rest)})", label)

    def require(self, source: Source, test: Op, expected: Any) -> None:
        operands = self._operands(source, expected)
        if test is Op.LACKS or not all(operand.is_constant for operand in operands):
            self.clauses[Clause(test, operands, None)] = None

    def require_in_context(self, lookup: ContextLookup, expected: Any, label: str) -> None:
        self.clauses[Clause(Op.IN_CONTEXT, (self.constant(lookup, label), self.constant(expected)), None)] = None

    def coarse(self) -> Guards:
        """A few quick tests among these, of types and of settings, which tell most uses of a function apart."""
        fetches = {clause.result: clause for clause in self.clauses if clause.result is not None}

        def needed(clause: Clause) -> list[Clause]:
            return [*(each for x in clause.operands if x in fetches for each in needed(fetches[x])), clause]

        def is_quick(test: Clause) -> bool:
            is_setting = test.op is Op.EQUALS and isinstance(self.constants.get(test.operands[1]), str | np.dtype)
            is_coarse = is_setting or test.op in (Op.IS, Op.HAS_TYPE) or test.operands[0] is ARGS
            return test.result is None and is_coarse and all(each.op is not Op.CALL for each in needed(test))

        tests = [Clause(Op.HAS_TYPE, self._operands(*pair), None) for pair in self.types.items()]
        tests, kept = [*filter(is_quick, [*tests, *self.clauses])], copy.copy(self)
        kept.clauses = {each: None for test in (*tests[:_FEW], *tests[-_FEW:]) for each in needed(test)}
        kept.sources = {x.path: x for x in (ROOT, ARGS, KWARGS, *(each.result for each in kept.clauses)) if x}
        return kept

    def routine(self, guard_count: int) -> tuple[GuardProgram, list[Source]]:
        """The routine whose guards are the first clauses, and the source of each value of its row."""
        used = dict.fromkeys(source for clause in self.clauses for source in clause.operands if source.is_constant)
        row = [*used, *self.sources.values()]
        positions = {source: position for position, source in enumerate(row)}
        steps = tuple(GuardStep(op, tuple(map(positions.__getitem__, operands))) for op, operands, _ in self.clauses)
        return GuardProgram(tuple(map(self.constants.__getitem__, used)), steps[:guard_count], steps[guard_count:]), row

    def _operands(self, *operands: Any) -> tuple[Source, ...]:
        return tuple(operand if type(operand) is Source else self.constant(operand) for operand in operands)

    def _fetch(self, op: Op, operands: Sequence[Source], path: str, label: str) -> Source:
        if path not in self.sources:
            self.sources[path] = Source(path, f"s{len(self.sources)}", label)
            self.clauses[Clause(op, tuple(operands), self.sources[path])] = None
        return self.sources[path]
