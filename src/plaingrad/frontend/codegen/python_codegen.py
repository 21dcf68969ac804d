"""Writes the Python expression that rebuilds a staged value at run time, from the atoms in it."""

from __future__ import annotations

import copy
import functools
from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Mapping, Sequence
from types import MethodType
from typing import Any

import numpy as np

from plaingrad.frontend.capture.adapters import Fetched
from plaingrad.frontend.capture.guards import Namespace
from plaingrad.frontend.codegen import outlining
from plaingrad.frontend.reflection import plain_classes
from plaingrad.frontend.state.session import resolve, session
from plaingrad.frontend.structures.dynamic_lists import Rows
from plaingrad.frontend.structures.layouts import Layout, Maybe, Mixed, Table, Text
from plaingrad.frontend.structures.mixed_numbers import NumberType
from plaingrad.frontend.values import objects
from plaingrad.frontend.values.callables import Closure, Intrinsic, Method, Partial
from plaingrad.frontend.values.objects import DEAD, UNBOUND, Lazy, MutableObject, Range, StandIn, Value, Variant
from plaingrad.ir import Atom, Const
from plaingrad.primitives import views
from plaingrad.primitives.indexing import Gather, Read
from plaingrad.primitives.shapes import Broadcast, Permute
from plaingrad.staging.errors import Unsupported, WholeFunctionFallback
from plaingrad.staging.staged import Array, Scalar, ViewStep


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

    def indices(self, atom: Atom) -> str:
        """An array that a view needs, and that no other code sees."""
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
            case tuple() if not hasattr(value, "n_sequence_fields"):
                session().hints.unshare(value)
                items = f"({self.sequence(value)})"
                return items if type(value) is tuple else f"tuple.__new__({name(type(value))}, {items})"
            case slice() | Range():
                kind = "slice" if isinstance(value, slice) else "range"
                return f"{kind}({self.sequence((value.start, value.stop, value.step))})"
            case objects.Deferred():
                return self.outside(value) or f"{name(value.function)}({self.sequence(value.args)})"
            case Fetched():
                return self.outside(value) or "None"
            case Method():
                return f"getattr({self.text(value.receiver)}, {value.name!r})"
            case Partial(function, (receiver,)) if value.kind is MethodType and receiver is not None:
                return f"{name(MethodType)}({self.sequence((function, receiver))})"
            case Partial():
                arguments = self.sequence((value.function, *value.args))
                return f"{name(functools.partial)}({arguments} **{self.mapping(value.kwargs)})"
            case MutableObject() | Closure() | Intrinsic():
                return self.outside(value) or self._once(value)
            case Lazy():
                raise Unsupported("an iterator leaves compiled code")
        return self.constant(UNBOUND if value is DEAD else resolve(value))

    def constant(self, value: Any) -> str:
        session().hints.unshare(value)
        return self.namespace.name(value)

    def sequence(self, values: Iterable[Value]) -> str:
        return "".join(f"{self.text(value)}, " for value in values)

    def mapping(self, entries: Mapping[Any, Value]) -> str:
        return "{" + "".join(f"{self.text(key)}: {self.text(value)}, " for key, value in entries.items()) + "}"

    def sizes(self, atoms: Iterable[Atom]) -> str:
        return "".join(f"{int(a.value) if isinstance(a, Const) else self.scalar(Scalar(a, True))}, " for a in atoms)

    def view(self, base: str, steps: Iterable[ViewStep]) -> str:
        """The NumPy view that the steps make of an array."""
        name = self.namespace.name
        for step in steps:
            match step.primitive:
                case Gather():
                    base = f"{name(views.numpy_picked)}({base}, {', '.join(map(self.indices, step.operands))})"
                case Read():
                    base = f"{base}[{name(step.primitive.numpy_index)}(({self.sizes(step.operands)}))]"
                case Permute(axes):
                    base = f"{base}.transpose({axes})"
                case Broadcast():
                    base = f"{name(np.broadcast_to)}({base}, ({self.sizes(step.operands)}))"
                case _:
                    base = f"{base}.reshape(({self.sizes(step.operands)}))"
        return base

    def contents(self, box: MutableObject) -> str:
        """A new object with the contents that the box has now."""
        contents = box.load()
        if isinstance(contents, Rows):
            return self._table(contents.layout, self.columns(contents), 0)
        if box.kind in (list, set):
            return f"{box.kind.__name__}(({self.sequence(contents)}))"
        return self._object(box.kind, self.mapping(contents))

    def columns(self, rows: Rows) -> list[str]:
        """For each leaf of the items, the sequence of its values."""
        return list(map(self.array, rows.columns))

    def _as_subtype(self, kind: type, subtype: objects.ContainerKind | None, plain: str) -> str:
        if subtype is None:
            return plain
        option = self.text(subtype.option)
        if issubclass(kind, StandIn):
            return f"{plain}.rebuild()"
        arguments: dict[type, str] = {defaultdict: f"{option}, {plain}", deque: f"{plain}, {option}"}
        return f"{self.namespace.name(subtype.cls)}({arguments.get(subtype.cls, plain)})"

    def _object(self, kind: type, entries: str) -> str:
        name = self.namespace.name
        if kind is dict:
            return entries
        instance = f"{name(plain_classes.build)}({name(kind)}, {name(_bound_only)}({entries}))"
        return f"{instance}.rebuild()" if issubclass(kind, objects.Replica) else instance

    def _table(self, layout: Layout, columns: list[str], level: int) -> str:
        names = [f"x{level}_{n}" for n in range(len(columns))]
        lists = [column + ".tolist()" * (leaf.weak and not leaf.depth) for column, leaf in zip(columns, layout.leaves)]
        return f"[{self._item(layout, names, level)} for {', '.join(names)}, in zip({', '.join(lists)})]"

    def _item(self, layout: Layout, leaves: list[str], level: int) -> str:
        tree = layout.tree
        if tree.kind is None:
            return leaves[0] if tree.leaf else self.text(tree.other)
        if tree.kind is Mixed:
            return f"{self.namespace.name(_of_type)}({self.namespace.name(tree.keys)}, {', '.join(leaves)})"
        if tree.kind is Text:
            return f"{dict(tree.keys)!r}[int({leaves[0]})]"  # type: ignore[arg-type]
        if tree.kind is Table:
            return self._as_subtype(tree.kind, tree.subtype, self._table(next(layout.children())[0], leaves, level + 1))
        items = [self._item(child, leaves[part], level) for child, part in layout.children()]
        if tree.kind is Maybe:
            return f"({items[1]} if {items[0]} else None)"
        if tree.kind is list:
            return self._as_subtype(tree.kind, tree.subtype, f"[{', '.join(items)}]")
        if tree.is_tuple:
            return f"tuple.__new__({self.namespace.name(tree.kind)}, [{', '.join(items)}])"
        entries = "".join(f"{self.text(key)}: {item}, " for key, item in zip(tree.keys, items))
        return self._as_subtype(tree.kind, tree.subtype, self._object(tree.kind, f"{{{entries}}}"))

    def _once(self, value: MutableObject | Closure | Intrinsic) -> str:
        if id(value) not in self._names:
            self._names[id(value)] = None
            if isinstance(value, MutableObject):
                text = self._as_subtype(value.kind, value.subtype, self.contents(value))
            else:
                text = self._function(value)
            self._names[id(value)] = name = f"t{len(self.setup)}"
            self.setup.append(f"{name} = {text}")
        if (known := self._names[id(value)]) is None:
            raise Unsupported("a container or a function that refers to itself leaves compiled code")
        return known

    def _function(self, value: Closure | Intrinsic) -> str:
        name = self.namespace.name
        if isinstance(value, Intrinsic):
            if value.is_staged_only:
                raise WholeFunctionFallback("the items of a mapped function interfere, and their loop does not compile")
            wrapped = {field: getattr(value, field) for field in value.wrapped}
            return f"{name(_rewrapped)}({name(_rewrapped(value, dict.fromkeys(wrapped)))}, {self.mapping(wrapped)})"
        return self.closure(value)

    def closure(self, value: Closure) -> str:
        """A function that compiled code has defined."""
        define, variables = outlining.definer(value)
        parts = f"{self.text(value.defaults)}, {self.mapping(value.keyword_defaults)}, {self.sequence(variables)}"
        made = f"{self.namespace.name(define)}, {self.text(value.attributes.value)}, {parts}"
        return f"{self.namespace.name(outlining.make_function)}({made})"


def _of_type(types: Sequence[NumberType], wide: Any, tag: int, *exact: Any) -> Any:
    """An item of a list whose items differ in type."""
    dtype, weak = next(type for type in types if type.tag == tag)
    item = next((each for each in exact if each.dtype == dtype), wide if dtype.kind == "c" else wide.real).astype(dtype)
    return item.item() if weak else item


def _bound_only(state: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in state.items() if value is not UNBOUND}


def _rewrapped(intrinsic: Intrinsic, functions: dict[str, Any]) -> Intrinsic:
    result = copy.copy(intrinsic)
    vars(result).update(functions)
    return result
