"""Scope and liveness analysis: which names of a function are local, and where each is live."""

from __future__ import annotations

import ast
import copy
import functools
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import Any

from plaingrad.frontend.syntax.source import FunctionNode

Names = frozenset[str]

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
LATE = (*_FUNCTIONS, ast.GeneratorExp)  # They read variables at times that the syntax does not show.
_JUMPS = (ast.Return, ast.Break, ast.Continue)


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """The node and those below it, but not the insides of functions and classes, nor comprehensions' targets."""
    pending: list[Any] = [node]
    while pending:  # Every first call walks its source several times, and `ast.iter_child_nodes` is slow.
        if type(item := pending.pop()) is list:
            pending += reversed(item)
        elif isinstance(item, ast.AST) and item._fields + item._attributes:  # Operators and contexts are left out.
            yield item
            if not isinstance(item, _FUNCTIONS):
                fields = ("iter", "ifs") if type(item) is ast.comprehension else item._fields
                pending += [getattr(item, field, None) for field in reversed(fields)]


def assigned(nodes: Iterable[ast.AST]) -> Names:
    return _bound_by(inner for outer in nodes for inner in own_nodes(outer))


def _bound_by(nodes: Iterable[ast.AST]) -> Names:
    names: set[str | None] = set()
    for node in nodes:
        match node:
            case ast.Name(id=name, ctx=ast.Store() | ast.Del()):
                names.add(name)
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
                names.add(name)
            case ast.ExceptHandler(name=bound) | ast.MatchAs(name=bound) | ast.MatchStar(name=bound):
                names.add(bound)
            case ast.MatchMapping(rest=bound):
                names.add(bound)
            case ast.alias(name=name, asname=alias):
                names.add(alias or name.partition(".")[0])
    return frozenset(filter(None, names))


def mentioned(node: ast.AST) -> Names:
    return frozenset(inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name))


def parameters(node: FunctionNode) -> list[str]:
    args = node.args
    return [arg.arg for arg in (*args.posonlyargs, *args.args, args.vararg, *args.kwonlyargs, args.kwarg) if arg]


def _inspects(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Name("locals" | "vars"), []) | ast.Call(ast.Name("eval"), [_]):
            return True
    return False


@functools.lru_cache(maxsize=256)
def evaluated(text: str, call: ast.Call) -> ast.expr | None:
    """The expression that this call of `eval` runs, if it means what it would in the call's own place."""
    try:
        tree = ast.parse(text.strip(), mode="eval").body
    except SyntaxError:
        return None
    nodes = [ast.copy_location(node, call) for node in ast.walk(tree)]
    return None if any(isinstance(node, ast.comprehension | ast.Lambda | ast.NamedExpr) for node in nodes) else tree


def _inspects_in_comprehension(node: ast.AST) -> bool:
    if not isinstance(node, ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp):
        return False
    first = set(ast.walk(node.generators[0].iter))
    return any(_inspects(inner) and inner not in first for inner in ast.walk(node))


class Scope:
    """A variable that is dead where paths meet need not be joined, nor carried round a loop."""

    def __init__(self, node: FunctionNode) -> None:
        self.body: list[ast.stmt] = (
            node.body if isinstance(node, ast.FunctionDef) else [ast.copy_location(ast.Return(node.body), node.body)]
        )
        inside = [inner for statement in self.body for inner in own_nodes(statement)]
        self.globals = frozenset(name for n in inside if isinstance(n, ast.Global) for name in n.names)
        nonlocals = {name for n in inside if isinstance(n, ast.Nonlocal) for name in n.names}
        self.locals = (_bound_by(inside) | set(parameters(node))) - self.globals - nonlocals
        # Whether it reads its own variables by name, and not from inside a comprehension, which would see others.
        self.is_inspected = any(map(_inspects, inside)) and not any(map(_inspects_in_comprehension, inside))
        # Before Python 3.13, each such reading also updates the dict that an earlier one has given.
        is_kept = any(isinstance(n, ast.Assign) and _inspects(n.value) and not n.value.args for n in inside)  # type: ignore[attr-defined]
        self.is_inspected &= not (is_kept and sum(map(_inspects, inside)) > 1)
        self.visible = list(dict.fromkeys([*parameters(node), *(n.id for n in inside if isinstance(n, ast.Name))]))
        self.visible += sorted(self.locals.difference(self.visible))
        self.is_generator = any(isinstance(n, ast.Yield | ast.YieldFrom) for n in inside)
        self.mortal = self.locals.difference(*(mentioned(n) for n in inside if isinstance(n, LATE)))
        self.mortal = frozenset() if self.is_inspected else self.mortal
        self._pinned: Names = frozenset()  # Those that are needed if an exception is raised here.
        self.live_before: dict[ast.AST, Names] = {}
        self.live_after: dict[ast.AST, Names] = {}
        self.live_at_head: dict[ast.AST, Names] = {}
        self.live_on_error: dict[ast.AST, Names] = {}
        self._block(self.body, frozenset(), (frozenset(), frozenset()))

    def binds_late(self, statement: ast.stmt) -> bool:
        """Whether it defines a function or a class that reads a variable to which a later line assigns."""
        stores = (n for each in self.body for n in own_nodes(each) if isinstance(getattr(n, "ctx", None), ast.Store))
        later = {n.id for n in stores if isinstance(n, ast.Name) and n.lineno > (statement.end_lineno or 0)}
        definitions = [n for n in own_nodes(statement) if isinstance(n, ast.FunctionDef | ast.ClassDef)]
        return any(later & mentioned(definition) for definition in definitions)

    def binds_before_raising(self, statement: ast.stmt) -> bool:
        """Whether it may assign to a variable and then raise, so that the code after a handler reads the new value."""
        match statement:
            case ast.Assign([ast.Name()], value) | ast.AugAssign(value=value):
                early = assigned([value])
            case ast.FunctionDef() | ast.ClassDef():
                return False
            case _:
                early = assigned([statement])
        return any(name in self.live_on_error[statement] or name not in self.mortal for name in early)

    def _block(self, block: list[ast.stmt], live: Names, jumps: tuple[Names, Names]) -> Names:
        for statement in reversed(block):
            self.live_after[statement] = self._pinned if isinstance(statement, _JUMPS) else live | self._pinned
            self.live_on_error[statement] = self._pinned
            live = self.live_before[statement] = self._statement(statement, live | self._pinned, jumps) | self._pinned
        return live

    def _statement(self, node: ast.stmt, live: Names, jumps: tuple[Names, Names]) -> Names:
        """The names live before `node`. `jumps` are those live after `break` and after `continue`."""
        match node:
            case ast.If():
                return _read(node.test) | self._block(node.body, live, jumps) | self._block(node.orelse, live, jumps)
            case ast.While() | ast.For():
                return self._loop(node, live, jumps)
            case ast.Break():
                return jumps[0]
            case ast.Continue():
                return jumps[1]
            case ast.Return() | ast.Raise():
                return _read(node)
            case ast.Assign(targets):
                return live.difference(*map(_surely_bound, targets)) | _read(node)
        # Any other statement may run any part of itself after any other.
        live |= mentioned(node)
        nested = [getattr(node, field, []) for field in ("body", "orelse", "finalbody")]
        nested += [part.body for field in ("handlers", "cases") for part in getattr(node, field, [])]
        if isinstance(node, _FUNCTIONS):
            return live
        outer = self._pinned
        if isinstance(node, ast.Try | ast.With):
            self._pinned |= live.union(*jumps)
        live = live.union(*(self._block(block, live, jumps) for block in nested))
        self._pinned = outer
        return live

    def _loop(self, node: ast.While | ast.For, live: Names, jumps: tuple[Names, Names]) -> Names:
        head = self._block(node.orelse, live, jumps) | self.live_at_head.get(node, frozenset())
        while True:
            body = self._block(node.body, head, (live, head))
            if isinstance(node, ast.While):
                wider = head | body | _read(node.test)
            else:
                wider = head | (body - _surely_bound(node.target)) | _read(node.target)
            if wider == head:
                self.live_at_head[node] = head
                return head if isinstance(node, ast.While) else head | _read(node.iter)
            head = wider


def _read(node: ast.AST) -> Names:
    return frozenset(n.id for n in ast.walk(node) if isinstance(n, ast.Name) and not isinstance(n.ctx, ast.Store))


def _surely_bound(target: ast.expr) -> Names:
    return frozenset(n.id for n in own_nodes(target) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))


scope_of = functools.lru_cache(maxsize=2048)(Scope)


@functools.lru_cache(maxsize=2048)
def binder(node: FunctionNode) -> CodeType:
    """The code of a function with the same parameters that returns them, so that Python does the binding."""
    arguments = copy.deepcopy(node.args)
    arguments.defaults, arguments.kw_defaults = [], [None] * len(arguments.kwonlyargs)
    for argument in ast.walk(arguments):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    names = ast.Tuple([ast.Name(name, ast.Load()) for name in parameters(node)], ast.Load())
    tree = ast.fix_missing_locations(ast.Expression(ast.Lambda(arguments, names)))
    code: CodeType = eval(compile(tree, "<arguments>", "eval")).__code__
    return code.replace(co_qualname=getattr(node, "name", "<lambda>"))
