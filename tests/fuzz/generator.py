"""Writes a random program, as source text, from the templates in expressions.txt and statements.txt.

Every value has a *kind*, which fixes its type and, but for a `part` or a `list`, its shape. So most programs run to
their end. A template has these holes:

    $vec       an expression of that kind           $block, $loop   statements, and those of a loop's body
    $VEC       a variable that may be assigned      $fuel           the counter that makes a `while` loop end
    $new_vec   a new variable                       $any            one kind, the same all through the template
    $own_vec   one that only the template sees      $vec1           the same text wherever it stands in the template

Any other name is a section of statements.txt, or a method of `_Writer`.
"""

from __future__ import annotations

import ast
import itertools
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from random import Random

from hypothesis import strategies

from fuzz import frame

STATEMENTS_AT_MOST = 5
_HOLE = re.compile(r"\$(?:(new|own)_)?([A-Za-z]+)(\d?)")


def read_templates(name: str) -> dict[str, list[str]]:
    sections: dict[str, list[str]] = {}
    for line in Path(__file__).parent.joinpath(name).read_text().splitlines():
        if header := re.fullmatch(r"\[([a-z]+)\]", line):
            templates = sections[header[1]] = []
        elif line and not line.startswith("#"):
            templates += line.replace("\\n", "\n").split(" | ")
    return sections


EXPRESSIONS, STATEMENTS = read_templates("expressions.txt"), read_templates("statements.txt")
_USUAL_KINDS = ["float", "int", "bool", "vec"]
_RARE_KINDS = [kind for kind in frame.SUMMARIES if kind not in _USUAL_KINDS]
_DEFINING = ("helper", "closure", "recursion", "generator", "call")  # These holes add to the scope.
_NEEDS = {"col": "mat", "cube": "mat"}
TOPICS = (*["sweeps", "exits", "writes", "aliases", "calls", "kernels", "indices"] * 2, "exceptions", "effects")


class _NoVariable(Exception):
    """The template cannot be used here."""


@dataclass
class _Scope:
    variables: dict[str, str]  # The kind of each name.
    results: list[str]  # The kinds that the function returns.
    calls: list[tuple[str, str]] = field(default_factory=list)  # The kind and the template of each call.
    in_loop: bool = False
    nesting: int = 0

    def inner(self, **changes: object) -> _Scope:
        return replace(self, variables=dict(self.variables), calls=list(self.calls), **changes)


class _Writer:
    """Each program draws its own few kinds and topics, so that their features meet often, not once in a while."""

    def __init__(self, random: Random, statements: int, topics: Sequence[str]) -> None:
        self.random, self.budget = random, statements
        self.numbers = itertools.count()
        rare = {self.pick(_RARE_KINDS + ["mat", "part"] * 3) for _ in range(random.randrange(4))}
        self.kinds = _USUAL_KINDS + sorted(rare | {_NEEDS[kind] for kind in rare if kind in _NEEDS})
        self.topics = ["plain", "branches", "loops", *(self.pick(topics) for _ in range(4))]
        if rare & {"list", "rows", "pair", "dict", "object", "named"}:
            self.topics.append("containers")
        self.definitions: list[str] = []

    def pick(self, options):
        return options[self.random.randrange(len(options))]

    def one_in(self, count: int) -> bool:
        return self.random.randrange(count) == count - 1

    def name(self, kind: str) -> str:
        return f"{kind[0]}{next(self.numbers)}"

    def first_that_fits(self, options: list[str], last_resort: str, scope: _Scope, depth: int) -> str:
        for _ in range(8):
            template = self.pick(options)
            if all(self.allows(kind.lower()) for _, kind, _ in _HOLE.findall(template)):
                try:
                    return self.fill(template, scope, depth)
                except _NoVariable:
                    pass
        return self.fill(last_resort, scope, depth)

    def allows(self, kind: str) -> bool:
        return kind in self.kinds or kind not in _RARE_KINDS

    def fill(self, template: str, scope: _Scope, depth: int) -> str:
        """The template with its holes filled. Its new variables join `scope`."""
        if "$" not in template:
            return template
        if re.search(r"[$_]any|ANY", template):
            kind = self.pick(self.kinds + self.kinds[3:])
            template = re.sub(r"(?<=[$_])any", kind, template).replace("$ANY", f"${kind.upper()}")
        inner, known, lines, new = scope.inner(), {}, [], {}

        def hole(match: re.Match[str]) -> str:
            role, word, number = match.groups()
            if match[0] in known:
                return known[match[0]]
            if role:
                text = self.name(word)
                (new if role == "new" else own)[text] = word
            elif word in _DEFINING:
                text = getattr(self, f"write_{word}")(scope)
            else:
                text = self.text_for(word, inner, depth)
            if number or word == "fuel":
                known[match[0]] = text
            return text

        for line in template.split("\n"):
            own: dict[str, str] = {}
            if line.startswith(("else", "except")):
                inner = scope.inner()
            # The head of a comprehension comes first, since the rest may read its variable.
            if head := re.search(r"\S for (\$own_.*?)(?= if |.$)", line):
                line = line.replace(head[1], _HOLE.sub(hole, head[1]))
                inner.variables.update(own)
            text = line.lstrip()
            lines.append(textwrap.indent(_HOLE.sub(hole, text), line.removesuffix(text)))
            inner.variables.update(own)
        scope.variables.update(new)
        return "\n".join(lines)

    def text_for(self, word: str, scope: _Scope, depth: int) -> str:
        if word.isupper():
            return self.variable(word.lower(), scope)
        if word in EXPRESSIONS:
            return f"({self.expression(word, scope, depth - 1)})"
        if word in STATEMENTS:
            return self.first_that_fits(STATEMENTS[word], "pass", scope, depth)
        return getattr(self, f"write_{word}")(scope)

    def variable(self, kind: str, scope: _Scope) -> str:
        if not (names := [name for name, its in scope.variables.items() if its == kind]):
            raise _NoVariable
        return self.pick(names + names[-1:])

    def expression(self, kind: str, scope: _Scope, depth: int) -> str:
        simplest = EXPRESSIONS[kind][0]
        calls = [template for its, template in scope.calls if its == kind]
        if calls and depth >= 0 and self.one_in(4):
            return self.fill(self.pick(calls), scope, depth)
        if depth > 0 or (depth == 0 and (kind not in self.kinds or kind == "bool")):
            if not self.one_in(4):
                return self.first_that_fits(EXPRESSIONS[kind], simplest, scope, depth)
        if kind in scope.variables.values() and not (kind in ("float", "int", "bool", "term") and self.one_in(4)):
            return self.variable(kind, scope)
        return self.fill(simplest, scope, 0)

    def statement(self, scope: _Scope) -> str:
        self.budget -= 1
        topics = self.topics
        if self.budget < 0 or scope.nesting >= 3:
            topics = [topic for topic in topics if topic in ("plain", "writes", "aliases", "effects")]
        elif not scope.nesting:  # A compile costs too much to spend on a straight line of assignments.
            topics = topics[1:]
        return self.first_that_fits(STATEMENTS[self.pick(topics)], "$FLOAT += $float", scope, self.pick([1, 2, 2, 3]))

    def statements(self, scope: _Scope) -> str:
        lines = [self.statement(scope)]
        while self.budget > 0 and len(lines) < 3 and not self.one_in(3):
            lines.append(self.statement(scope))
        return "\n".join(lines)

    def write_number(self, _: _Scope) -> str:
        return self.pick(["0.5", "(-0.3)", "0.1", "1.5", "(-0.75)", "0.0", "1.0", "0.7"])

    def write_digit(self, _: _Scope) -> str:
        return self.pick(["1", "2", "0", "3", "(-1)"])

    def write_fuel(self, _: _Scope) -> str:
        return self.name("while")

    def write_block(self, scope: _Scope) -> str:
        return self.statements(scope.inner(nesting=scope.nesting + 1))

    def write_loop(self, scope: _Scope) -> str:
        return self.write_block(scope.inner(in_loop=True))

    def write_break(self, scope: _Scope) -> str:
        return "break" if scope.in_loop else self.write_return(scope)

    def write_continue(self, scope: _Scope) -> str:
        return "continue" if scope.in_loop else self.write_return(scope)

    def write_return(self, scope: _Scope) -> str:
        return "return " + ", ".join(self.expression(kind, scope, 1) for kind in scope.results)

    def write_call(self, scope: _Scope) -> str:
        if not scope.calls:
            return self.write_helper(scope)
        kind, call = self.pick(scope.calls)
        return self.fill(f"${kind.upper()} = {call}", scope, 1)

    def parameters(self) -> dict[str, str]:
        """One of each kind that the simplest expressions need, and one more."""
        kinds = ["vec", "float", "int", *(["mat"] if "mat" in self.kinds else []), self.pick(self.kinds + ["vec"] * 3)]
        return {self.name(kind): kind for kind in kinds}

    def first_call(self, kind: str, call: str, scope: _Scope) -> str:
        scope.calls.append((kind, call))
        return self.fill(f"$new_{kind} = {call}", scope, 1)

    def write_helper(self, scope: _Scope) -> str:
        name, parameters, kind = self.name("helper"), self.parameters(), self.pick(self.kinds)
        inner = _Scope(dict(parameters), [kind], nesting=scope.nesting + 1)
        self.definitions.append(_function(name, parameters, self.statements(inner), self.write_return(inner)))
        callee = self.pick([name] * 4 + [f"pg.{wrapper}({name})" for wrapper in ("checkpoint", "jit", "opaque")])
        return self.first_call(kind, f"{callee}({_holes(parameters)})", scope)

    def write_closure(self, scope: _Scope) -> str:
        name, kind, given = self.name("closure"), self.pick(self.kinds), self.pick(self.kinds)
        parameters = {self.name(given): given}
        inner = scope.inner(results=[kind], in_loop=False, nesting=scope.nesting + 1)
        inner.variables.update(parameters)
        body = self.statements(inner)
        assigned = {n.id for n in ast.walk(ast.parse(body)) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        if shared := sorted(assigned & scope.variables.keys()):
            body = f"nonlocal {', '.join(shared)}\n{body}"
        definition = _function(name, parameters, body, self.write_return(inner))
        return f"{definition}\n{self.first_call(kind, f'{name}({_holes(parameters)})', scope)}"

    def write_recursion(self, scope: _Scope) -> str:
        name, parameters, kind = self.name("recursion"), self.parameters(), self.pick(self.kinds)
        inner = _Scope(dict(parameters), [kind], nesting=scope.nesting + 1)
        base = f"if depth <= 0:\n {self.write_return(inner)}"
        before = self.statement(inner)
        partner = f"{name}_partner" if self.one_in(4) else name
        if partner != name:
            forward = self.fill(f"return {name}(depth, {_holes(parameters)})", _Scope(dict(parameters), [kind]), 1)
            self.definitions.append(_function(partner, ["depth", *parameters], forward))
        call = f"{partner}(depth - 1, {_holes(parameters)})"
        calls = self.fill(self.pick(STATEMENTS["descent"]).replace("CALL", call).replace("any", kind), inner, 1)
        inner.calls.append((kind, call))
        body = base, before, calls, self.statement(inner), self.write_return(inner)
        self.definitions.append(_function(name, ["depth", *parameters], *body))
        return self.first_call(kind, f"{name}($count, {_holes(parameters)})", scope)

    def write_generator(self, scope: _Scope) -> str:
        name, parameters, kind = self.name("generator"), self.parameters(), self.pick(self.kinds)
        inner = _Scope(dict(parameters), [], nesting=scope.nesting + 1)
        shapes = ["for $own_int in range($count):\n $loop\n yield $any", "yield $any\nif $bool:\n $block\n yield $any"]
        self.definitions.append(
            _function(name, parameters, self.fill(self.pick(shapes).replace("any", kind), inner, 1))
        )
        return self.fill(f"for $own_{kind} in {name}({_holes(parameters)}):\n $loop", scope, 1)

    def write_program(self) -> str:
        parameters = {"x": "vec", "y": "vec", "s": "float", "n": "int"} | ({"m": "mat"} if "mat" in self.kinds else {})
        extra = [kind for kind in [self.pick(self.kinds)] if kind not in ("float", "maybe")]
        scope = _Scope(dict(parameters), ["float", "vec", *extra])
        body = [self.fill(f"$new_{kind} = ${kind}", scope, 1) for kind in self.kinds[4:] if kind != "mat"]
        while self.budget > 0:
            body.append(self.statement(scope))
        # Whatever the function has computed is part of its result, so that no fault is dead code.
        terms = [frame.SUMMARIES[kind].format(name) for name, kind in scope.variables.items() if kind != "vec"]
        vectors = [name for name, kind in scope.variables.items() if kind == "vec"]
        weighted = " + ".join(f"{weight} * {name}" for weight, name in enumerate(vectors, 2))
        results = " + ".join(terms), weighted, *(self.expression(kind, scope, 0) for kind in extra)
        body.append(f"return {', '.join(results)}")
        return "\n".join([*self.definitions, _function("f", parameters, *body)])


def _holes(parameters: dict[str, str]) -> str:
    return ", ".join(f"${kind}" for kind in parameters.values())


def _function(name: str, parameters, *body: str) -> str:
    return f"def {name}({', '.join(parameters)}):\n" + textwrap.indent("\n".join(body), " ")


def write_program(random: Random, most_statements: int = STATEMENTS_AT_MOST, topics: Sequence[str] = TOPICS) -> str:
    writer = _Writer(random, 1 + random.randrange(most_statements), topics)
    return frame.complete(writer.write_program(), writer.pick)


def programs() -> strategies.SearchStrategy[str]:
    return strategies.randoms(use_true_random=False).map(write_program)
