"""The Python code that fetches what a compiled function takes from outside, and tests that it still fits."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Source:
    """How a call reaches a value: `path` from its arguments or from a constant, and `name` in the code."""

    path: str
    name: str
    is_constant: bool = False


ROOT, ARGS, KWARGS = (Source(name, name) for name in ("root", "args", "kwargs"))


class Namespace(dict[str, Any]):
    """The globals of generated code. Users' text reaches that code only through here or through `repr`."""

    def name(self, value: Any) -> str:
        if value is None or type(value) in (bool, int, str):
            return repr(value)
        self[name := f"c{id(value):x}"] = value
        return name

    def define(self, parameters: str, lines: list[str]) -> Any:
        body = "".join(f"    {line}\n" for line in lines)
        exec(compile(f"def compiled({parameters}):\n{body}", "<plaingrad>", "exec"), scope := dict(self))
        return scope.pop("compiled")


class Guards:
    """Lines that return `MISS` when the specialisation does not apply, and bind the name of each source."""

    def __init__(self) -> None:
        self.namespace = Namespace(MISS=MISS)
        self.lines: list[str] = []
        self._sources: dict[str, Source] = {}

    def constant(self, value: Any) -> Source:
        name = self.namespace.name(value)
        return Source(name, name, is_constant=True)

    def follow(self, source: Source, template: str, *details: Any) -> Source:
        """The source of `template`, which has a place for the parent and then for each detail."""
        texts = [self.namespace.name(detail) for detail in details]
        path = template.format(source.path, *texts)
        if path not in self._sources:
            self._sources[path] = Source(path, f"s{len(self._sources)}")
            self.lines.append(f"{self._sources[path].name} = {template.format(source.name, *texts)}")
        return self._sources[path]

    def require(self, source: Source, template: str, *details: Any) -> None:
        if not source.is_constant:
            self.require_text(template.format(source.name, *map(self.namespace.name, details)))

    def require_text(self, condition: str) -> None:
        if (line := f"if not ({condition}): return MISS") not in self.lines:
            self.lines.append(line)

    def define(self, action: list[str]) -> Any:
        """A function of (root, args, kwargs) that runs these lines if the guards hold."""
        guarded = ["try:", *(f"    {line}" for line in self.lines), "except (LookupError, AttributeError, ValueError):"]
        return self.namespace.define("root, args, kwargs", [*guarded, "    return MISS", *action])


MISS = object()
