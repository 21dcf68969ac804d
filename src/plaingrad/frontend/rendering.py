"""Writes the Python expression that rebuilds a staged value at run time, from the atoms in it."""

from __future__ import annotations

import copy
import functools
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from plaingrad.frontend import classes, outlining
from plaingrad.frontend.guards import Namespace
from plaingrad.frontend.rows import Rows
from plaingrad.frontend.session import resolve, session
from plaingrad.frontend.trees import Tree
from plaingrad.frontend.values import (
    DEAD,
    UNBOUND,
    Box,
    Closure,
    Deferred,
    Intrinsic,
    Lazy,
    Method,
    Partial,
    Range,
    Variant,
)
from plaingrad.primitives.errors import Unsupported
from plaingrad.primitives.staged import Array, Scalar, Value


class Renderer:
    """Subclasses say how numbers and arrays arrive, and what becomes of things that came from outside."""

    def __init__(self, namespace: Namespace) -> None:
        self.namespace = namespace
        self.setup: list[str] = []  # Statements that come before the expressions, and build each container once.
        self._names: dict[Hashable, str | None] = {}

    def scalar(self, value: Scalar) -> str:
        raise NotImplementedError

    def array(self, value: Array) -> str:
        raise NotImplementedError

    def outside(self, value: Value) -> str | None:
        """The object from before the call for which a container or a function stands, if any."""
        raise NotImplementedError

    def text(self, value: Value) -> str:
        name = self.namespace.name
        match value:
            case Scalar():
                return self.scalar(value)
            case Array():
                return self.array(value)
            case Variant():
                tag = self.scalar(value.tag)
                *tested, (_, last) = value.options.items()
                return "(" + "".join(f"{self.text(o)} if {tag} == {n} else " for n, o in tested) + f"{self.text(last)})"
            case tuple():
                items = f"({self.sequence(value)})"
                return items if type(value) is tuple else f"tuple.__new__({name(type(value))}, {items})"
            case slice() | Range():
                kind = "slice" if isinstance(value, slice) else "range"
                return f"{kind}({self.sequence((value.start, value.stop, value.step))})"
            case Deferred():
                return f"{name(value.function)}({self.sequence(value.args)})"
            case Method():
                return f"getattr({self.text(value.receiver)}, {value.name!r})"
            case Partial():
                arguments = self.sequence((value.function, *value.args))
                return f"{name(functools.partial)}({arguments} **{self.mapping(value.kwargs)})"
            case Box() | Closure() | Intrinsic():
                return self.outside(value) or self._once(value)
            case Lazy():
                raise Unsupported("an iterator leaves compiled code")
        return name(UNBOUND if value is DEAD else resolve(value))

    def sequence(self, values: Iterable[Value]) -> str:
        return "".join(f"{self.text(value)}, " for value in values)

    def mapping(self, entries: Mapping[Any, Value]) -> str:
        return "{" + "".join(f"{self.text(key)}: {self.text(value)}, " for key, value in entries.items()) + "}"

    def contents(self, box: Box) -> str:
        """A new object with the contents that the box has now."""
        contents = box.load()
        if isinstance(contents, Rows):
            leaves = [f"x{i}" for i in range(len(contents.columns))]
            kinds = zip(contents.columns, contents.layout.leaves)
            columns = "".join(self.array(column) + ".tolist()" * leaf.weak + ", " for column, leaf in kinds)
            return f"[{self._tree(contents.layout.tree, iter(leaves))} for {', '.join(leaves)}, in zip({columns})]"
        if box.kind in (list, set):
            return f"{box.kind.__name__}(({self.sequence(contents)}))"
        return self._object(box.kind, self.mapping(contents))

    def _object(self, kind: type, entries: str) -> str:
        name = self.namespace.name
        return entries if kind is dict else f"{name(classes.build)}({name(kind)}, {name(_bound_only)}({entries}))"

    def _tree(self, tree: Tree, leaves: Any) -> str:
        if tree.kind is None:
            return next(leaves) if tree.leaf else self.text(tree.other)
        items = [self._tree(child, leaves) for child in tree.children]
        if tree.kind is list:
            return f"[{', '.join(items)}]"
        if issubclass(tree.kind, tuple):
            return f"tuple.__new__({self.namespace.name(tree.kind)}, [{', '.join(items)}])"
        return self._object(tree.kind, "{" + "".join(f"{self.text(k)}: {v}, " for k, v in zip(tree.keys, items)) + "}")

    def _once(self, value: Box | Closure | Intrinsic) -> str:
        if id(value) not in self._names:
            self._names[id(value)] = None
            text = self.contents(value) if isinstance(value, Box) else self._function(value)
            self._names[id(value)] = name = f"t{len(self.setup)}"
            self.setup.append(f"{name} = {text}")
        if (known := self._names[id(value)]) is None:
            raise Unsupported("a container or a function that refers to itself leaves compiled code")
        return known

    def _function(self, value: Closure | Intrinsic) -> str:
        name = self.namespace.name
        if isinstance(value, Intrinsic):
            wrapped = {field: getattr(value, field) for field in value.wrapped}
            return f"{name(_rewrapped)}({name(_rewrapped(value, dict.fromkeys(wrapped)))}, {self.mapping(wrapped)})"
        maker, variables = outlining.closure_maker(value)
        parts = f"{self.text(value.defaults)}, {self.mapping(value.keyword_defaults)}, {self.sequence(variables)}"
        return f"{name(maker)}({parts})"


def source_of(value: Value) -> Any:
    """Where a container or a function came from, if it existed before the call."""
    return session().captures.origins.get(id(value), (None, None))[1]


def _bound_only(state: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in state.items() if value is not UNBOUND}


def _rewrapped(intrinsic: Intrinsic, functions: dict[str, Any]) -> Intrinsic:
    result = copy.copy(intrinsic)
    vars(result).update(functions)
    return result
