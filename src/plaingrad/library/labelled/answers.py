"""Memoises the inspector, so that a call with labels that it has seen costs one look-up for each operation."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from plaingrad.frontend.values.queries import rebuilt
from plaingrad.library.labelled import inspection
from plaingrad.library.labelled.templates import Template, axes_of, with_rows

REMEMBERED = 4  # The number of sets of labels for which each question keeps its answer.
Answer = tuple[Any, ...]


def cached(inspect: Callable[..., Any], expressions: tuple[Any, ...], ignores_rows: bool) -> Callable[..., Answer]:
    """With `ignores_rows`, an answer for tables with one index serves for the next batch, which has another."""
    latest: dict[Hashable, tuple[Answer, Hashable]] = {}

    def answer(*templates: Template) -> Answer:
        tables = [each for each in templates if each.rows is not None]
        if not ignores_rows or len({each.rows for each in tables}) != 1:
            return _answer(inspect, expressions, *templates)
        if (known := latest.get(key := tuple(each.rest or each for each in templates))) is not None:
            return tuple(with_rows(x, tables[0]) if getattr(x, "rows", None) == known[1] else x for x in known[0])
        _, *leaves = found = _answer(inspect, expressions, *templates)
        is_plain = all(type(x) is inspection.Constant or (type(x) is Template and x.schema.is_numeric) for x in leaves)
        if is_plain and not any(tables[0].rows in axes_of(each.value)[1:] for each in tables):
            latest.clear()
            latest[key] = found, tables[0].rows
        return found

    return functools.lru_cache(REMEMBERED)(answer)


def _answer(inspect: Callable[..., Any], expressions: tuple[Any, ...], *templates: Template) -> Answer:
    """The form of the plan, and then the leaves for which that has placeholders."""
    leaves: list[Any] = []

    def form_of(node: Any) -> Any:
        if isinstance(node, tuple) and not isinstance(node, inspection.Constant):
            return rebuilt(type(node), map(form_of, node))
        if isinstance(node, int | type | None):
            return node
        leaves.append(np.array(node, order="C") if isinstance(node, np.ndarray) else node)
        if isinstance(node, inspection.Raised):
            return [type(node.args[0])]
        return [node.schema if isinstance(node, Template) else type(node)]

    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            plan = inspect(templates, *expressions)
    except Exception as error:
        plan = error.with_traceback(None)
    return form_of(plan), *leaves
