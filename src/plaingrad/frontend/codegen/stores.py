"""The epilogue's stores. One that the program may not have made is tested first, so that other threads' writes stay.

before:  state["a"] = r0;  items[:] = [r1, s5]
after:   if differs(r0, s4): state["a"] = r0;  items[0] = r1
"""

from __future__ import annotations

from typing import Any

import numpy as np

from plaingrad.backends import changes
from plaingrad.frontend.codegen.python_codegen import Renderer
from plaingrad.frontend.structures.dynamic_lists import Rows
from plaingrad.frontend.structures.pytrees import LEAF
from plaingrad.frontend.values.objects import UNBOUND, MutableObject, PyObject, Value
from plaingrad.ir import Var
from plaingrad.primitives.checks import Exact
from plaingrad.primitives.elementwise import Ufunc
from plaingrad.primitives.promotion import python_type
from plaingrad.staging.staged import Scalar

_CONSTANTS = (bool, int, float, complex, str, bytes, type(None), np.generic)


def store(code: Renderer, statement: str, value: Value, initial: Value, *, may_be_unbound: bool = False) -> list[str]:
    """The statement, with the value in place of its braces, unless the value turns out to be still the initial one."""
    text, old = code.text(value), None if _is_surely_new(value) else _text_at_entry(code, initial)
    tests = [f"x is not {code.namespace.name(UNBOUND)}"] if may_be_unbound else []
    if old is not None:
        quick = f"x != {old} or " if python_type(value) and python_type(initial) else ""
        tests.append(f"({quick}{code.namespace.name(changes.differs)}(x, {old}))")
    if not tests:
        return [statement.replace("{}", text)]
    return [f"x = {text}", f"if {' and '.join(tests)}: {statement.replace('{}', 'x')}"]


def to_list(code: Renderer, box: MutableObject, name: str, initial: Any) -> list[str]:
    final, library = box.load(), code.namespace.name
    if isinstance(initial, Rows) and any(column.cell.is_touched for column in initial.columns):
        return [f"{name}[:] = {code.contents(box)}"]  # No copy of the old items is left.
    is_vector = isinstance(initial, Rows) and initial.layout.tree == LEAF
    if is_vector and isinstance(final, Rows) and final.layout == initial.layout:
        (new,), old = code.columns(final), code.text(initial.columns[0])
        return [f"{library(changes.store_numbers)}({name}, {new}, {old}, {final.layout.leaves[0].weak})"]
    if not isinstance(final, Rows) and not isinstance(initial, Rows) and len(final) == len(initial):
        pairs = enumerate(zip(final, initial))
        return [line for n, (x, old) in pairs if x is not old for line in store(code, f"{name}[{n}] = {{}}", x, old)]
    if isinstance(initial, Rows):
        before = code.contents(MutableObject(list, initial, box.origins))
    else:
        before = f"[{', '.join(_text_at_entry(code, item) or library(UNBOUND) for item in initial)}]"
    return [f"{library(changes.store_items)}({name}, {code.contents(box)}, {before})"]


def _is_surely_new(value: Value) -> bool:
    """What a join gives may be what was there. A constant or the result of arithmetic has been assigned."""
    if isinstance(value, Scalar):
        node = value.atom.node if isinstance(value.atom, Var) else None
        return node is not None and (isinstance(node.primitive, Ufunc | Exact))
    return isinstance(value, _CONSTANTS)


def _text_at_entry(code: Renderer, initial: Value) -> str | None:
    if isinstance(initial, _CONSTANTS):
        return code.namespace.name(initial)
    if isinstance(initial, tuple):
        items = [_text_at_entry(code, item) for item in initial]
        kind = code.namespace.name(type(initial))
        return None if None in items else f"tuple.__new__({kind}, [{', '.join(filter(None, items))}])"
    return code.text(initial) if isinstance(initial, Scalar | PyObject) else code.outside(initial)
