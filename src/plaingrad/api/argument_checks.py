"""Finds the parts of an argument that a transform cannot treat as numbers and arrays, and names them."""

from __future__ import annotations

from plaingrad.frontend.capture.adapters import Fetched
from plaingrad.frontend.capture.captures import captured
from plaingrad.frontend.structures.pytrees import Tree, give_up_if_held
from plaingrad.frontend.values.objects import PyObject, Value
from plaingrad.frontend.values.queries import class_of


def objects_in(tree: Tree) -> list[Value]:
    """Whatever is neither a leaf, a container nor None."""
    return [tree.other] * (tree.other is not None) + [found for child in tree.children for found in objects_in(child)]


def foreign_part(tree: Tree) -> str | None:
    """A phrase for what is wrong with a value that should be made of arrays, if anything is.

    A container may also hold constants, such as names and functions. An object that only Python can look into might
    be an array of another kind, which must not pass for a constant.
    """
    for value in objects_in(tree):
        give_up_if_held(value)
        verb = "is" if tree.kind is None else "holds"
        if isinstance(value, PyObject):
            return f"{verb} {captured().describe(value)}"
        if isinstance(value, Fetched) and value.problem:
            return f"holds {value.problem}"
        if tree.kind is None:
            return f"is a {(class_of(value) or type(value)).__name__}"
    return None


def refuse_sparse_jacobians(result: Tree, count: int) -> None:
    """Among the first `count` leaves. Their patterns are leaves too, which have no derivative and no batch."""
    if count > 0 and getattr(result.kind, "is_jacobian", False):
        problem = "a function that returns the result of sparse=True cannot be differentiated or mapped"
        raise TypeError(f"{problem}; return what you compute from that matrix, or use sparse=False")
    for child in result.children:
        refuse_sparse_jacobians(child, count)
        count -= child.size
