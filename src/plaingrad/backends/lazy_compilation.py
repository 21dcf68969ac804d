"""Lazy compilation of a region, for a slow path to call from Python."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from plaingrad import backends
from plaingrad.backends.signature import Form, Signature
from plaingrad.ir import OBJECT, ArrayType, Atom, Builder, Region, static_part
from plaingrad.primitives.cloning import Cloner
from plaingrad.primitives.control import conform
from plaingrad.staging import patches
from plaingrad.staging.staged import Input, atom_of


class LazyExecutable:
    """The function that `build` gives, on arrays, compiled for a backend when it is first asked for."""

    def __init__(self, build: Callable[[], Region], *, speculates: bool = True, is_rare: bool = False) -> None:
        self._build, self._speculates, self._is_rare = build, speculates, is_rare
        self._compiled: dict[str, Callable[..., tuple[Any, ...]]] = {}

    def on(self, backend: str) -> Callable[..., tuple[Any, ...]]:
        if backend not in self._compiled:
            with backends.lock, backends.rare_collections(), patches.lifted():
                self._compiled[backend] = self._compile(backend)
        return self._compiled[backend]

    @backends.in_one_chunk
    def _compile(self, backend: str) -> Callable[..., tuple[Any, ...]]:
        graph = self._build()
        signature = Signature(
            (Form.ARRAY,) * len(graph.params), (Form.ARRAY,) * len(graph.results), is_rare=self._is_rare
        )
        executable = backends.compile_graph(backend, graph, signature, speculates=self._speculates)
        are_objects = [param.type.dtype == OBJECT for param in graph.params]

        def run(*arguments: Any) -> tuple[Any, ...]:
            pairs = zip(arguments, are_objects, strict=True)
            return tuple(executable(*[x[()] if is_object else _dense(x) for x, is_object in pairs]))

        return run


def _dense(x: Any) -> Any:
    array = np.asarray(x, order="C")
    return array if array.flags.aligned else array.copy()


def function_of(body: Callable[..., Iterable[Input]], types: Iterable[ArrayType]) -> Region:
    """The closed region that `body` builds from atoms of these types, each of which binds its own runtime sizes."""
    with Builder() as builder:
        params = [builder.param(static_part(t)) for t in types]
        return builder.finish(map(atom_of, body(*params)))


def apply(region: Region, arguments: Sequence[Atom], replay: Cloner | None = None) -> list[Atom]:
    """Inline a closed region whose parameters' types may name earlier ones as sizes."""
    replay = replay or Cloner()
    for param, argument in zip(region.params, arguments, strict=True):
        replay.bind([param], [conform(argument, replay.type_of(param))])
    return replay.inline(region, [replay[param] for param in region.params])
