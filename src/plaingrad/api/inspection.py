"""Looking at a function without running it: `graph` and `infer`."""

from __future__ import annotations

import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from plaingrad.api.dispatch import Dispatcher
from plaingrad.api.jit import dispatcher_for, without_jit
from plaingrad.frontend.driver import Request, Unstageable, compiling
from plaingrad.frontend.linking import StagedProgram
from plaingrad.frontend.reflection import plain_classes
from plaingrad.frontend.values.objects import DEAD, UNBOUND, MutableObject, PyObject, Value
from plaingrad.frontend.values.queries import is_numeric, rebuilt, with_open_sizes
from plaingrad.ir import Region, format_graph
from plaingrad.ir.dot import format_dot
from plaingrad.passes import simplify
from plaingrad.staging.errors import FallbackError
from plaingrad.staging.staged import lift


def scratch_dispatcher(function: Any) -> tuple[Dispatcher, Any]:
    """A dispatcher that leaves those of the function as they are, and the root for it to stage."""
    return dispatcher_for(root := without_jit(function), "cpu", "allow"), root


def _stage(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> StagedProgram:
    dispatcher, root = scratch_dispatcher(function)
    try:
        return dispatcher.stage(Request(root, args, kwargs))
    except Unstageable as failure:
        raise FallbackError(failure.site.location.describe(f"cannot be compiled: {failure.site.reason}")) from None


@dataclass(frozen=True, repr=False)
class Graph:
    """A function's optimised graph. `str` gives it as text, each node with its source line.

    `dot` is the same in Graphviz's language. A notebook shows that picture, if Graphviz is installed.
    """

    region: Region

    def __repr__(self) -> str:
        return format_graph(self.region, locations=True)

    @property
    def dot(self) -> str:
        return format_dot(self.region)

    def _repr_svg_(self) -> str | None:
        if shutil.which("dot") is None:
            return None
        drawn = subprocess.run(["dot", "-Tsvg"], input=self.dot, capture_output=True, encoding="utf-8", check=True)
        return drawn.stdout


def graph(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Graph:
    """The graph of a call. An `ArrayType` may stand for an array. Nothing is run.

    >>> "multiply" in str(graph(lambda x: x * x, pg.ArrayType((3,), float)))
    True
    """
    with compiling():
        return Graph(simplify(_stage(function, args, kwargs).graph))


def infer(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """What a call returns, with an `ArrayType` for each number and array. One may stand for an argument too.

    >>> infer(lambda m: m.sum(axis=1), pg.ArrayType((None, 3), "float32"))
    float32[?]
    """
    program = _stage(function, args, kwargs)
    if program.result is DEAD:
        place = program.sites[-1].location if program.sites else program.graph.nodes[-1].location
        raise TypeError(place.describe("the result has no type that is known without running this"))
    return _types_in(program.result)


def _types_in(value: Value) -> Any:
    if is_numeric(value) or isinstance(value, PyObject):
        return with_open_sizes(lift(value).type)
    if isinstance(value, tuple):
        return rebuilt(type(value), map(_types_in, value))
    if not isinstance(value, MutableObject):
        return value
    contents = value.value
    if not isinstance(contents, dict | list):
        raise TypeError("the length of a list in the result is known only at run time")
    if value.kind in (list, set):
        return value.kind(map(_types_in, contents))
    entries = {key: _types_in(item) for key, item in dict(contents).items() if item is not UNBOUND}
    return entries if value.kind is dict else plain_classes.build(value.kind, entries)
