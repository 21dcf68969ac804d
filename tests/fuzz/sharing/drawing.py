"""Writes a random program over the state in world.py, from the grammar in templates.txt.

Each program keeps to two arrays, a few other parts of the state and a few topics, so that its writes and its second
routes often meet.
"""

from __future__ import annotations

import ast
import itertools
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

from fuzz.generator import read_templates

STATEMENTS_AT_MOST = 4
TOPICS = ("loops", "aliases", "calls", "effects", "exceptions", "contexts", "integers", "threads")
_WEIGHTS = {"exceptions": 2.5, "aliases": 1.5, "calls": 1.5, "threads": 0.5}
_TEMPLATES = read_templates("sharing/templates.txt")
_HOLE = re.compile(r"\$([a-z]+)(\d?)")
_PARTS = (r"ITEMS|items", r"TABLE|table", r"BOX|box|WATCHED|SPACE", r"\bG\b|\bCOUNT\b|_global", r"\bc\b|_cell")
_START = "s, k, y = 0.5 * p[0], 1, np.full(4, p[1])"
_CELL = """\
c = 0.41
peek_cell = opaque(lambda: c)
@opaque
def poke_cell(by):
    nonlocal c
    c = math.sin(c + by)
"""


@dataclass(frozen=True)
class _Scope:
    innermost: str = "n"
    depth: int = 0
    in_loop: bool = False
    returns: str = "s, $result"


def _function(name: str, parameters: str, body: str, outer: Sequence[str] = ()) -> str:
    def declare(keyword: str, names: Sequence[str]) -> str:
        used = [name for name in names if re.search(rf"\b{name}\b", body)]
        return f"{keyword} {', '.join(used)}\n" if used else ""

    declared = declare("global", ["G", "COUNT", "U", "V", "GRID", "FORTRAN"]) + declare("nonlocal", ["c", *outer])
    return f"def {name}({parameters}):\n{textwrap.indent(declared + body, ' ')}"


class _Writer:
    def __init__(self, random: Random, statements: int, topics: Sequence[str], parts: Sequence[str]) -> None:
        self.random, self.budget, self.numbers = random, statements, itertools.count()
        self.topics = ["native", "python", "python", *topics]
        self.unused = re.compile("|".join([part for part in _PARTS if part not in parts] or ["^$"]))
        self.helpers: list[str] = []

    def pick(self, section: str, scope: _Scope) -> str:
        templates = [template for template in _TEMPLATES[section] if not self.unused.search(template)]
        return self.fill(self.random.choice(templates), scope)

    def fill(self, template: str, scope: _Scope) -> str:
        known, definitions = {}, []
        inner = replace(scope, innermost=f"i{next(self.numbers)}") if re.search(r"\$i\d?\b", template) else scope

        def hole(match: re.Match[str], scope: _Scope) -> str:
            if match[0] in known:
                return known[match[0]]
            if match[1] == "i":
                return inner.innermost
            text = self.closure(definitions, scope) if match[1] == "closure" else self.text_for(match[1], scope)
            return known.setdefault(match[0], text) if match[2] else text

        lines, level = [], None  # The new int is bound only below the line that brings it in.
        for line in template.split("\n"):
            text = line.lstrip()
            indent = line.removesuffix(text)
            if level is not None and len(indent) <= level:
                level = None
            here = scope if level is None else inner
            if text.startswith(("for $i", "while")):
                level = len(indent)
            lines.append(textwrap.indent(_HOLE.sub(lambda match: hole(match, here), text), indent))
        return "\n".join(definitions + lines)

    def text_for(self, word: str, scope: _Scope) -> str:
        match word:
            case "it":
                return scope.innermost
            case "new":
                return f"t{next(self.numbers)}"
            case "return":
                return self.fill(scope.returns, scope)
            case "helper":
                return self.helper(scope)
            case "block" | "loop":
                return self.block(replace(scope, depth=scope.depth + 1, in_loop=scope.in_loop or word == "loop"))
        return self.pick(word, scope)

    def block(self, scope: _Scope) -> str:
        statements = [self.statement(scope)]
        while self.budget > 0 and (scope.depth == 0 or self.random.random() < 0.5):
            statements.append(self.statement(scope))
        if scope.in_loop and self.random.random() < 0.1:
            statements.insert(self.random.randrange(2), self.fill("if $bool:\n $exit", scope))
        return "\n".join(statements)

    def statement(self, scope: _Scope) -> str:
        self.budget -= 1
        return self.pick(self.random.choice(self.topics[: None if self.budget >= 0 and scope.depth < 3 else 3]), scope)

    def helper(self, scope: _Scope) -> str:
        name, body = f"helper{next(self.numbers)}", self.block(_Scope(depth=scope.depth + 1, returns="s"))
        self.helpers.append(_function(name, "p, x, y, n, s, k", f"{body}\nreturn s"))
        return name

    def closure(self, definitions: list[str], scope: _Scope) -> str:
        name, body = f"inner{next(self.numbers)}", self.block(_Scope("m", scope.depth + 1, returns="m"))
        definitions.append(_function(name, "m", f"{body}\nreturn -m", outer="skxy"))
        return name


def write_program(random: Random, statements: int = STATEMENTS_AT_MOST, topics: Sequence[str] = TOPICS) -> str:
    """It defines `f(p, x, n)`, and in `CALLS` the `x` and `n` of each call, or a list of them for threads."""
    chosen = random.choices(topics, [_WEIGHTS.get(topic, 1) for topic in topics], k=2)
    is_threaded = chosen[0] == "threads"
    chosen = ["loops", *(topic for topic in 2 * chosen if topic != "threads")]
    parts = _PARTS[:-1] if is_threaded else random.sample(_PARTS, random.randrange(3))
    writer, scope = _Writer(random, random.randint(min(2, statements), statements), chosen, parts), _Scope()
    if is_threaded:
        arrays = random.choice(["SMALL, SMALL", "LARGE, LARGE", "LARGE[::2], SMALL", "GRID[:, 0], SMALL"])
        body = "\n".join(writer.pick("threads", scope) for _ in range(writer.budget)) + "\nreturn s, k"
        calls = ["[(U, 0), (U, 1)]"] * 3
    else:
        arrays, body = writer.pick("arrays", scope), writer.block(scope) + writer.fill("\nreturn $return", scope)
        xs = [writer.pick("argument", scope)] * 3
        xs[-1] = random.choice([xs[0], writer.pick("argument", scope)])
        calls = [f"({x}, {random.choice([0, 1, 2, 3, 3, 4, 4])})" for x in xs]
    functions = "\n".join([*writer.helpers, _function("f", "p, x, n", f"{_START}\n{body}")])
    if re.search(_PARTS[-1], functions):
        cell = ast.unparse(ast.parse(_CELL))
        functions = "def make():\n" + textwrap.indent(f"{cell}\n{functions}\nreturn f, peek_cell", " ")
        functions += "\nf, PEEK_CELL = make()"
    lines = [
        f"EAGER = {random.random() < 0.85}",
        f"U, V = {arrays}",
        "peek, poke, CALLBACKS, MEMORY, SHELF = routes_to(V)",
        f"CALLS = [{', '.join(calls)}]",
        functions,
    ]
    return ast.unparse(ast.parse("\n".join(lines))) + "\n"
