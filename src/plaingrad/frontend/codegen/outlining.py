"""Outlining: compiles a piece of a staged function's syntax into a real function, for Python to run.

before:  y = f(x) + y
after:   def outlined(x, y): y = f(x) + y; return (y,)
"""

from __future__ import annotations

import ast
import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

from plaingrad.frontend.syntax.scopes import mentioned, own_nodes
from plaingrad.frontend.values.callables import Closure, Environment
from plaingrad.frontend.values.objects import UNBOUND, Value
from plaingrad.staging.errors import Unsupported

RESULT = "_result_"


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
    # Inside a class of the owner's name, private names are mangled as they were.
    owner = ast.ClassDef(environment.owner or "_", [], [], [definition], [])
    module.body = [ast.copy_location(owner, body[0])]
    found: dict[str, Any] = {}
    exec(compile(module, environment.file, "exec"), environment.namespace, found)
    function: Any = found[owner.name].outlined
    function.__code__ = function.__code__.replace(co_name=name)
    function.__kwdefaults__ = {"_unbound_": UNBOUND}
    return function  # type: ignore[no-any-return]


def as_statement(node: ast.expr) -> ast.stmt:
    """An assignment of the expression to `RESULT`."""
    return ast.fix_missing_locations(ast.copy_location(ast.Assign([ast.Name(RESULT, ast.Store())], node), node))


def can_outline(statement: ast.stmt) -> bool:
    """Whether control always leaves the statement at its end, and it declares nothing about a name."""

    def jumps(node: ast.AST) -> bool:
        if isinstance(node, ast.For | ast.While):
            return any(map(jumps, node.orelse))
        return isinstance(node, ast.Break | ast.Continue) or any(map(jumps, ast.iter_child_nodes(node)))

    leaving = (ast.Return, ast.Yield, ast.YieldFrom, ast.Await)
    if mentioned(statement) & {"super", "locals", "vars", "eval", "exec"}:
        return False
    declaring = any(isinstance(node, ast.Nonlocal | ast.Global) for node in ast.walk(statement))
    return not (declaring or jumps(statement) or any(isinstance(node, leaving) for node in own_nodes(statement)))


def definer(closure: Closure) -> tuple[Callable[..., Any], list[Value]]:
    """A function that defines the real function, given its free variables; and the values of those."""
    node = copy.deepcopy(closure.node)
    assert node is not None
    if closure.environment.is_real or any(isinstance(inner, ast.Nonlocal) for inner in ast.walk(node)):
        raise Unsupported("a function that shares variables of compiled code is handed to Python")
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    for argument in ast.walk(node.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    statement: ast.stmt
    if isinstance(node, ast.Lambda):
        name, statement = RESULT, as_statement(node)
    else:
        name, statement, node.decorator_list, node.returns = node.name, node, [], None
    own = {argument.arg for argument in ast.walk(node.args) if isinstance(argument, ast.arg)} | {name}
    places = {n: place for n in sorted(mentioned(node) - own) if (place := closure.environment.find(n))}
    define = outline([statement], closure.environment, list(places), [name], closure.name)
    return define, [place.value for place in places.values()]


def make_function(define: Any, attributes: Any, defaults: Any, keyword_defaults: Any, *variables: Any) -> Any:
    (function,) = define(*variables)
    if "__wrapped__" in dict(attributes):
        functools.update_wrapper(function, dict(attributes)["__wrapped__"])
    for name, value in attributes:
        setattr(function, name, value)
    function.__defaults__, function.__kwdefaults__ = defaults, keyword_defaults
    return function
