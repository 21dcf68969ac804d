"""The `in_axes` and `out_axes` of `vmap`: reading them, and matching them to values."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np

from plaingrad.api.argument_checks import foreign_part
from plaingrad.api.transformed import is_staging
from plaingrad.frontend.capture.captures import adopt
from plaingrad.frontend.state.session import resolve
from plaingrad.frontend.structures.pytrees import Tree, children_of
from plaingrad.staging.staged import Scalar

T = TypeVar("T")


@dataclass(frozen=True)
class Entries:
    """The axes for a container, by index, key or attribute name."""

    keys: tuple[Hashable, ...]
    axes: tuple[AxisTree, ...]


AxisTree: TypeAlias = int | Entries | None


def read_axes(axes: Any, name: str) -> AxisTree:
    """`in_axes` or `out_axes`, in a form that can be hashed."""
    if is_staging():
        axes = resolve(adopt(axes))
        axes = children_of(axes) or (axes.static() if isinstance(axes, Scalar) else axes)
    if axes is None or (isinstance(axes, int | np.integer) and not isinstance(axes, bool)):
        return None if axes is None else int(axes)
    if isinstance(axes, tuple | list):
        axes = dict(enumerate(axes))
    elif dataclasses.is_dataclass(axes):
        axes = {field.name: getattr(axes, field.name) for field in dataclasses.fields(axes)}
    if not isinstance(axes, dict):
        raise TypeError(f"{name} must be an int, None, or a container of them, not {type(axes).__name__}")
    return Entries(tuple(axes), tuple(read_axes(entry, name) for entry in axes.values()))


def write_axes(axes: AxisTree) -> Any:
    """Ints, None and dicts, from which `read_axes` gives `axes`."""
    return dict(zip(axes.keys, map(write_axes, axes.axes))) if isinstance(axes, Entries) else axes


def axes_of_leaves(axes: AxisTree, tree: Tree, name: str, what: str) -> list[int | None]:
    """The axis of each leaf of a value. An axis that stands for a container serves all that is in it."""
    if not isinstance(axes, Entries):
        if axes is not None and name == "in_axes" and (problem := foreign_part(tree)):
            remedy = "an axis of None passes it whole"
            raise ValueError(f"in_axes asks for axis {axes} of {what}, which {problem}; {remedy}")
        return [axes] * tree.size
    if tree.kind is None or set(axes.keys) != set(tree.keys):
        found = "is no container" if tree.kind is None else f"has the entries {list(tree.keys)}"
        raise ValueError(f"{name} has the entries {list(axes.keys)} for {what}, which {found}")
    given = dict(zip(axes.keys, axes.axes))
    pairs = zip(tree.keys, tree.children)
    return [axis for key, child in pairs for axis in axes_of_leaves(given[key], child, name, f"{what}[{key!r}]")]


def by_key(args: Iterable[T], kwargs: dict[str, T]) -> dict[Hashable, T]:
    """The arguments of a call, by position or by name."""
    return dict([*enumerate(args), *kwargs.items()])


def axes_of_arguments(in_axes: AxisTree, count: int, keywords: Iterable[str]) -> dict[Hashable, AxisTree]:
    if isinstance(in_axes, Entries) and in_axes.keys != tuple(range(count)):
        found = f"has the entries {list(in_axes.keys)}"
        raise ValueError(f"in_axes must have one entry for each of the {count} positional arguments, but {found}")
    positional = in_axes.axes if isinstance(in_axes, Entries) else [in_axes] * count
    return by_key(positional, dict.fromkeys(keywords, 0))
