"""Compiles a piece of a staged function's syntax into a real function, for Python to run."""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable, Sequence
from typing import Any

from plaingrad.frontend.frames import Environment
from plaingrad.frontend.scopes import mentioned, own_nodes
from plaingrad.frontend.values import UNBOUND, Closure
from plaingrad.primitives.errors import Unsupported
from plaingrad.primitives.staged import Value


def outline(
    body: list[ast.stmt], environment: Environment, inputs: Sequence[str], outputs: Sequence[str], name: str
) -> Callable[..., Any]:
    """A function from the values of some variables to those of others. `UNBOUND` stands for no value."""
    template = f"def outlined({''.join(f'{n}, ' for n in inputs)}*, _unbound_):\n"
    template += "".join(f" if {n} is _unbound_: del {n}\n" for n in inputs)
    template += f" return ({''.join(f'locals().get({n!r}, _unbound_), ' for n in outputs)})"
    module = ast.parse(template)
    for node in ast.walk(module):
        ast.copy_location(node, body[0])
    definition = module.body[0]
    assert isinstance(definition, ast.FunctionDef)
    definition.body[-1:-1] = body
    found: dict[str, Any] = {}
    exec(compile(module, environment.file, "exec"), environment.namespace, found)
    function: Any = found["outlined"]
    function.__code__ = function.__code__.replace(co_name=name)
    function.__kwdefaults__ = {"_unbound_": UNBOUND}
    return function  # type: ignore[no-any-return]


def can_outline(statement: ast.stmt) -> bool:
    """Whether control always leaves the statement at its end, and it declares nothing about a name."""

    def jumps(node: ast.AST) -> bool:
        if isinstance(node, ast.For | ast.While):
            return any(map(jumps, node.orelse))
        return isinstance(node, ast.Break | ast.Continue) or any(map(jumps, ast.iter_child_nodes(node)))

    leaving = (ast.Return, ast.Yield, ast.YieldFrom, ast.Await)
    declaring = any(isinstance(node, ast.Nonlocal | ast.Global) for node in ast.walk(statement))
    return not (declaring or jumps(statement) or any(isinstance(node, leaving) for node in own_nodes(statement)))


def closure_maker(closure: Closure) -> tuple[Callable[..., Any], list[Value]]:
    """A function of the defaults, keyword defaults and free variables that makes the real function; and those."""
    node = copy.deepcopy(closure.node)
    assert node is not None
    if any(isinstance(inner, ast.Nonlocal) for inner in ast.walk(node)):
        raise Unsupported("a function that assigns to variables of compiled code is handed to Python")
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    for argument in ast.walk(node.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    statement: ast.stmt
    if isinstance(node, ast.Lambda):
        name = "_lambda_"
        statement = ast.fix_missing_locations(ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], node), node))
    else:
        name, statement, node.decorator_list, node.returns = node.name, node, [], None
    own = {argument.arg for argument in ast.walk(node.args) if isinstance(argument, ast.arg)} | {name}
    places = {n: place for n in sorted(mentioned(node) - own) if (place := closure.environment.find(n))}
    define = outline([statement], closure.environment, list(places), [name], closure.name)

    def make(defaults: tuple[Any, ...], keyword_defaults: dict[str, Any], *variables: Any) -> Any:
        (function,) = define(*variables)
        function.__defaults__, function.__kwdefaults__ = defaults, keyword_defaults
        return function

    return make, [place.value for place in places.values()]
