"""Pytrees: nested containers as flat lists of their numbers and arrays, for transforms and for lists that grow."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeGuard, cast

import numpy as np

from plaingrad.frontend.reflection.builtin_bases import PAYLOAD
from plaingrad.frontend.state.session import narrowed, new_box, resolve, session
from plaingrad.frontend.structures import mixed_numbers
from plaingrad.frontend.values import objects
from plaingrad.frontend.values.objects import UNBOUND, Arguments, MutableObject, PyObject, StandIn, Value, Variant
from plaingrad.frontend.values.queries import has_payload, is_numeric, is_replica, is_static, rebuilt, same
from plaingrad.primitives.checks import require
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Array, Scalar


@dataclass(frozen=True)
class Tree:
    """The structure of a value. A tuple, list, dict or plain object has a `kind` and `children` under `keys`.

    A number or an array is a `leaf`. Anything else, None included, is kept as it is in `other`.
    """

    kind: type | None = None
    keys: tuple[Hashable, ...] = ()
    children: tuple[Tree, ...] = ()
    leaf: bool = False
    other: Any = field(default=None, hash=False)  # A slice has no hash.
    subtype: objects.ContainerKind | None = None

    @property
    def is_tuple(self) -> bool:
        return self.kind is not None and issubclass(self.kind, tuple) and PAYLOAD not in self.keys

    @property
    def size(self) -> int:
        """The number of leaves."""
        return int(self.leaf) + sum(child.size for child in self.children)

    def paths(self, prefix: str = "") -> list[str]:
        """How Python would reach each leaf."""
        named = self.kind is not None and not self.is_tuple and self.kind not in (list, dict)
        steps = ["" if key is PAYLOAD else f".{key}" if named else f"[{key!r}]" for key in self.keys]
        return [prefix] * self.leaf + [p for s, child in zip(steps, self.children) for p in child.paths(prefix + s)]

    def unflatten(self, leaves: Iterable[Value]) -> Value:
        return self._build(iter(leaves))

    def unflatten_tuple(self, leaves: Iterable[Value]) -> Arguments:
        return cast(Arguments, self.unflatten(leaves))

    def _build(self, leaves: Iterator[Value]) -> Value:
        if self.kind is None:
            return next(leaves) if self.leaf else self.other
        items = [child._build(leaves) for child in self.children]
        if self.is_tuple:
            return rebuilt(self.kind, items)
        if issubclass(self.kind, StandIn) and (plain := self.kind.plain_form(*items)) is not None:
            return plain
        return new_box(self.kind, items if self.kind is list else dict(zip(self.keys, items)), self.subtype)

    def leaves_of(self, value: Value, what: str) -> list[Value]:
        """The leaves of a value of this structure. Lists and tuples stand for each other, and key order is free."""
        value = as_one_type(value)
        if self.kind is None:
            if self.leaf and not is_numeric(value):
                give_up_if_held(value)
                raise TypeError(f"{what} must be a number or an array")
            if isinstance(self.other, Array):
                _require_pattern(self.other, value, what)
            return [value] * self.leaf
        items = children_of(value)
        if issubclass(self.kind, objects.Replica) and self.kind.pattern and getattr(value, "kind", 0) is not self.kind:
            raise TypeError(f"{what} must be a {self.kind.stands_for.__name__}")
        if items is None or set(items) != set(self.keys):
            raise TypeError(f"{what} must be a {self.kind.__name__} with the entries {list(self.keys)}")
        pairs = zip(self.keys, self.children)
        return [leaf for key, child in pairs for leaf in child.leaves_of(items[key], f"{what}[{key!r}]")]


LEAF = Tree(leaf=True)


def _require_pattern(pattern: Array, given: Any, what: str) -> None:
    if not same(pattern, given):
        message = f"{what} must be that of the value".replace("{", "{{").replace("}", "}}")
        require(np.array_equal(pattern, given), ValueError, f"the sparsity pattern in {message}")


def node_like(value: Value, keys: Collection[Hashable], children: Iterable[Tree] | None = None) -> Tree:
    """The tree of a container with these keys and children, which are leaves by default."""
    kind, subtype = (value.kind, value.subtype) if isinstance(value, MutableObject) else (type(value), None)
    return Tree(kind, tuple(keys), tuple([LEAF] * len(keys) if children is None else children), subtype=subtype)


def differs_in_dtype(value: Value) -> TypeGuard[Variant]:
    """Whether it is a mixed number, or a variant of arrays with one rank and several dtypes."""
    arrays = [option for option in mixed_numbers.options_of(value) if type(option) is Array]
    if len(arrays) < len(mixed_numbers.options_of(value)):
        return mixed_numbers.is_mixed(value)
    return len({array.ndim for array in arrays}) == 1 < len({array.dtype for array in arrays})


def needs_its_type(value: Value) -> bool:
    """Whether widening the value would change more than a constant, such as the 0 from which a sum starts."""
    if not mixed_numbers.is_mixed(value):
        return isinstance(value, Variant)
    dtype = mixed_numbers.common_type(options := mixed_numbers.options_of(value)).dtype
    return any(x.dtype != dtype if isinstance(x, Scalar) else type(x) is int and abs(x) > 2**24 for x in options)


def as_one_type(value: Value) -> Value:
    """As `resolve`, for a tangent or the like, which has its widest type."""
    return mixed_numbers.widened(value) if mixed_numbers.is_mixed(narrowed(value)) else resolve(value)


def children_of(value: Value) -> dict[Hashable, Value] | None:
    """The entries of a container by index, key or attribute name, or None for any other value."""
    if differs_in_dtype(value := narrowed(value)):
        return None
    value = resolve(value)
    if isinstance(value, tuple):
        return dict(enumerate(value))
    if not isinstance(value, MutableObject) or value.kind is set:
        return None
    contents = value.load()
    if isinstance(contents, dict):
        return {key: item for key, item in contents.items() if item is not UNBOUND}
    return dict(enumerate(contents if isinstance(contents, list) else contents.static_items()))


def flatten(
    value: Value, keeps_variants: bool = False, prepare: Callable[[Value], Value] = narrowed
) -> tuple[list[Value], Tree]:
    """With `keeps_variants`, a leaf may be a variant of numbers, or of arrays that differ only in dtype.

    Each part goes through `prepare` first.
    """
    leaves: list[Value] = []

    def visit(value: Value, around: tuple[MutableObject, ...]) -> Tree:
        is_kept = differs_in_dtype(value := prepare(value)) and keeps_variants
        value = value if is_kept else resolve(value) if needs_its_type(value) else as_one_type(value)
        if is_kept or is_numeric(value):
            leaves.append(value)
            return LEAF
        items = children_of(value)
        if items is None:
            if isinstance(value, PyObject) and (hint := session().hints.over_budget.get(value.atom)):
                session().hints.learn([hint])
            return Tree(other=value)
        if isinstance(value, MutableObject):
            if value in around:
                raise Unsupported(f"a {value.kind.__name__} that holds itself is taken apart")
            around = *around, value
        kind = cast("type[objects.Replica]", value.kind) if is_replica(value) else objects.Replica
        kept: list[Hashable] = [*kind.pattern, *(key for key in kind.static if is_static(items.get(key)))]
        kept += [key for key, x in items.items() if _is_label(x)] if _extends_ndarray(value) else []
        return node_like(value, items, [Tree(other=x) if k in kept else visit(x, around) for k, x in items.items()])

    return leaves, visit(value, ())


def _extends_ndarray(value: Value) -> bool:
    return has_payload(value) and issubclass(value.kind, np.ndarray)


def _is_label(attribute: Value) -> bool:
    """Whether an attribute of such an array is a flag, or an instance from outside such as a unit."""
    if isinstance(attribute, MutableObject) and attribute.kind not in (list, dict) and not has_payload(attribute):
        return attribute.created_at == objects.EXTERNAL
    return type(attribute) is bool


def give_up_if_held(value: Value) -> None:
    """Python must call a transform on an array that it holds. That call is then staged by itself, with no caller."""
    if isinstance(value, PyObject) and value.kind is np.ndarray and session().stack.activations:
        raise Unsupported("a transform is given an array that Python holds")
