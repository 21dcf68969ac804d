"""Classes that are defined inside a staged function. One that is the same on every call is made once, for real."""

from __future__ import annotations

import ast
from types import ModuleType

from plaingrad.frontend.codegen import outlining
from plaingrad.frontend.interpreter.frames import Frame
from plaingrad.frontend.state.hints import Decision, Hint
from plaingrad.frontend.state.session import session
from plaingrad.frontend.syntax.scopes import assigned, mentioned, own_nodes, scope_of
from plaingrad.frontend.syntax.source import is_users
from plaingrad.frontend.values.objects import UNBOUND
from plaingrad.frontend.values.queries import is_static
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.primitive import outside_staging


def define_class(frame: Frame, node: ast.ClassDef) -> type:
    state, hint = session(), Hint(Decision.ESCAPE, node)
    free = sorted(name for name in _free_names(node) - {node.name} if frame.environment.find(name))
    values = tuple(frame.place(name).value for name in free)
    read_now = [frame.place(name).value for name in sorted(_read_at_once(node))]
    has_calls = any(isinstance(n, ast.Call) for member in node.body for n in own_nodes(member))
    if state.hints.has(*hint) or frame.scope.binds_late(node) or has_calls or not all(map(_only_declares, node.body)):
        raise Unsupported("a class that is defined here changes from call to call")
    if not is_static((*values, *read_now)) or UNBOUND in values:
        raise Unsupported("a class that is defined here uses values that are known only at run time")
    if any(map(_may_run_code, read_now)):
        raise Unsupported("defining this class runs code of the program's, or reads a module of the program's")
    key = node, *map(id, (*values, *read_now))
    if key not in state.profile.classes:
        with outside_staging():
            try:
                (made,) = outlining.outline([node], frame.environment, free, [node.name], frame.name)(*values)
            except Exception as error:
                raise Unsupported(f"defining this class raises {type(error).__name__}") from None
        state.profile.classes[key] = made, values, read_now  # The ids in the key must stay theirs.
    cls: type = state.profile.classes[key][0]
    if not all(_is_fixed(member) for name, member in vars(cls).items() if name in assigned(node.body)):
        raise Unsupported("a class that is defined here holds something that can change")
    state.hints.shared_objects[id(cls)] = cls, frozenset([hint])
    return cls


def _may_run_code(value: object) -> bool:
    if isinstance(value, type):
        hooks = [type(value), *(base for base in value.__mro__ if "__init_subclass__" in vars(base))]
        return any(map(is_users, hooks))
    return isinstance(value, ModuleType) and is_users(value)


def _free_names(node: ast.ClassDef) -> set[str]:
    """The names that the class and its methods may take from outside."""
    names = set(_read_at_once(node))
    for method in node.body:
        if isinstance(method, ast.FunctionDef):
            names |= mentioned(method) - scope_of(method).locals
    return names


def _read_at_once(node: ast.ClassDef) -> frozenset[str]:
    """The names that defining the class reads from outside."""
    parts: list[ast.AST] = [*node.bases, *node.keywords, *node.decorator_list]
    for member in node.body:
        is_method = isinstance(member, ast.FunctionDef)
        parts += [member.args, *member.decorator_list] if is_method else [member]  # type: ignore[attr-defined]
    return frozenset().union(*map(mentioned, parts)) - assigned(node.body)


def _only_declares(member: ast.stmt) -> bool:
    is_docstring = isinstance(member, ast.Expr) and isinstance(member.value, ast.Constant)
    return is_docstring or isinstance(member, ast.FunctionDef | ast.Assign | ast.AnnAssign | ast.Pass)


def _is_fixed(member: object) -> bool:
    return member is None or isinstance(member, int | float | str) or hasattr(type(member), "__get__")
