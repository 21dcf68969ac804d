"""The reference interpreter: it runs any graph through each primitive's `compute`."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from plaingrad.backends.changes import store_elements
from plaingrad.backends.signature import Executable, Form, Signature
from plaingrad.ir import OBJECT, ArrayType, Atom, Builder, Const, Effect, FrameState, Node, Region, Var
from plaingrad.primitives.control import Call, For, If, Map, While, Wrapper
from plaingrad.primitives.safepoints import Safepoint
from plaingrad.staging.errors import FailedSpeculation
from plaingrad.staging.primitive import Builtin, outside_staging
from plaingrad.staging.staged import atom_of, wrap


def run(graph: Region, *arguments: Any) -> list[Any]:
    """The graph's results. Scalars are NumPy scalars, and an object is a 0-d array that holds it.

    No argument is written, and results may share memory with arguments, constants and each other.
    """
    stop = _Stop()
    with np.errstate(all="ignore"), outside_staging():
        try:
            return _Frame(stop).region(graph, [np.asarray(a, p.type.dtype) for a, p in zip(arguments, graph.params)])
        except BaseException as error:
            stop.write_back(error)
            raise


def evaluate(nodes: Sequence[Node], values: dict[Var, Any], seconds: float) -> None:
    """Add the results of these nodes to `values`: None where a node fails, has an effect or runs out of time."""
    frame = _Trial(_Stop())
    frame.values, frame.stop.deadline = values, time.thread_time() + seconds
    with np.errstate(all="ignore"), outside_staging():
        for node in nodes:
            try:
                if any(values.get(var) is None for var in node.reads()):
                    raise LookupError
                frame.bind(node.results, frame.node(node, [frame[atom] for atom in node.inputs]))
            except Exception:
                values.update({var: None for result in node.results for var in result.with_bound_sizes})


def write_back(state: FrameState, values: Sequence[Any]) -> None:
    """Store a frame state in the caller's objects, given the values of its operands."""
    for recipe in state.recipes:
        values = run(recipe, *values)
    if state.writer is not None:
        state.writer(*values)


def compile_graph(graph: Region, signature: Signature) -> Executable:
    def execute(*arguments: Any) -> Any:
        if not _fit(graph, signature, arguments):
            return NotImplemented
        values = [boxed(a) if param.type.dtype == OBJECT else a for a, param in zip(arguments, graph.params)]
        for position in signature.written:
            values[position] = values[position].copy()
        results = list(map(_unboxed, run(graph, *values), [*signature.results, *[Form.ARRAY] * len(signature.written)]))
        for position, contents in zip(signature.written, results[len(signature.results) :]):
            store_elements(arguments[position], contents, values[position])
        return tuple(results[: len(signature.results)])

    return execute


def _fit(graph: Region, signature: Signature, arguments: Sequence[Any]) -> bool:
    sizes: dict[Any, int] = {}
    for param, form, argument in zip(graph.params, signature.params, arguments, strict=True):
        dtype, shape = param.type.dtype, param.type.shape
        if dtype == OBJECT:
            continue
        if form is Form.ARRAY:
            if type(argument) is not np.ndarray or argument.dtype != dtype or argument.ndim != len(shape):
                return False
            expected = [n if type(n) is int else sizes.setdefault(n, found) for n, found in zip(shape, argument.shape)]
            if tuple(expected) != argument.shape or not (argument.flags.c_contiguous and argument.flags.aligned):
                return False
        elif form is Form.SCALAR:
            if not isinstance(argument, np.generic) or argument.dtype != dtype:
                return False
        elif type(argument) is not type(dtype.type().item()) or (
            dtype.kind == "i" and not -(2**63) <= argument < 2**63
        ):
            return False
    arrays = [argument for argument, form in zip(arguments, signature.params) if form is Form.ARRAY]
    written = [arguments[position] for position in signature.written]
    return all(w.flags.writeable and sum(np.may_share_memory(w, array) for array in arrays) <= 1 for w in written)


def boxed(value: Any) -> Any:
    """An object as a graph holds it."""
    holder = np.empty((), OBJECT)
    holder[()] = value
    return holder


def _unboxed(value: Any, form: Form) -> Any:
    if form is Form.ARRAY:
        return np.array(value, order="C")
    return value.item() if form is Form.PYTHON or value.dtype == OBJECT else value


def _normal(value: Any) -> Any:
    return value if value.dtype == OBJECT or value.ndim else value[()]


class _Stop:
    """The frame states, each with its values, at which a call may end."""

    def __init__(self) -> None:
        self.head: tuple[FrameState, list[Any]] | None = None  # That of the last safepoint.
        self.failed: tuple[FrameState, list[Any]] | None = None  # That of the node that has raised.
        self.deadline = math.inf  # For a trial, in the time of this thread.

    def write_back(self, error: BaseException) -> None:
        if (found := self.failed or self.head) and not isinstance(error, FailedSpeculation):
            write_back(*found)


class _Frame:
    """The values of one activation of a function."""

    def __init__(self, stop: _Stop) -> None:
        self.stop = stop
        self.values: dict[Var, Any] = {}

    def __getitem__(self, atom: Atom) -> Any:
        return _normal(atom.value) if type(atom) is Const else self.values[atom]  # type: ignore[index]

    def bind(self, variables: Sequence[Var], values: Sequence[Any]) -> None:
        for var, value in zip(variables, values, strict=True):
            self.values[var] = _normal(value)
            for axis, size in var.bound_sizes:
                self.values[size] = np.int64(value.shape[axis])

    def type_of(self, var: Var) -> ArrayType:
        """The type with its sizes as they are now, and None for those that the variable binds."""
        if var.type.size is not None:
            return var.type
        return ArrayType(
            [n if type(n) is int else None if n.owner is var else int(self[n]) for n in var.type.shape], var.type.dtype
        )

    def region(self, region: Region, arguments: Sequence[Any] = ()) -> list[Any]:
        self.bind(region.params, arguments)
        for node in region.nodes:
            try:
                self.bind(node.results, self.node(node, [self[atom] for atom in node.inputs]))
            except BaseException as error:
                is_signal = isinstance(error, KeyboardInterrupt) and node.primitive.effect is not Effect.ORDERED
                self.stop.failed = self.stop.failed or (is_signal and self.stop.head) or self.state_of(node)
                raise
        return [self[atom] for atom in region.results]

    def state_of(self, node: Node) -> tuple[FrameState, list[Any]] | None:
        return (node.state, [self[atom] for atom in node.state.operands]) if node.state else None

    def node(self, node: Node, inputs: list[Any]) -> Sequence[Any]:
        match node.primitive:
            case If():
                return self.region(node.regions[0 if inputs[0] else 1])
            case For():
                carried = inputs[1:]
                for i in range(inputs[0]):
                    carried = self.region(node.regions[0], [np.int64(i), *carried])
                return carried
            case While():
                go, *carried = inputs
                while go:
                    go, *carried = self.region(node.regions[0], carried)
                return carried
            case Map():
                return self.map(node, inputs[0], inputs[1:])
            case Call(function):
                return type(self)(self.stop).region(function.body, inputs)
            case Safepoint():
                self.stop.head = self.state_of(node)
                return ()
            case Wrapper():
                return self.region(node.regions[0], inputs)
        compute = node.primitive.own_rule("compute")
        return self.compute(node, compute, inputs) if compute else self.expand(node, inputs)

    def compute(self, node: Node, compute: Callable[..., Any], inputs: list[Any]) -> Sequence[Any]:
        try:
            return node.primitive.check_results(compute(*inputs), tuple(map(self.type_of, node.results)))  # type: ignore[no-any-return]
        except Exception as error:
            raise node.location.attach(error)  # noqa: B904

    def expand(self, node: Node, inputs: list[Any]) -> Sequence[Any]:
        with Builder() as builder:
            params = [wrap(builder.param(ArrayType(value.shape, value.dtype))) for value in inputs]
            results = [atom_of(r) for r in node.primitive.as_tuple(node.primitive.run_rule("expand", *params))]
        return type(self)(self.stop).region(builder.finish(results), inputs)

    def map(self, node: Node, count: int, mapped: list[Any]) -> list[Any]:
        outputs = [np.zeros(t.shape, t.dtype) for t in map(self.type_of, node.results)]
        stacked = len(outputs) - node.primitive.summed
        for i in range(count):
            results = self.region(node.regions[0], [x[i, ...] for x in mapped])
            for output, result in zip(outputs[:stacked], results):
                output[i, ...] = result
            for output, result in zip(outputs[stacked:], results[stacked:]):
                output += result
        return outputs


class _Trial(_Frame):
    """A run that must leave no trace."""

    def node(self, node: Node, inputs: list[Any]) -> Sequence[Any]:
        is_pure = isinstance(node.primitive, Builtin) and node.primitive.effect is not Effect.ORDERED
        if not (is_pure or isinstance(node.primitive, Safepoint)) or time.thread_time() > self.stop.deadline:
            raise RuntimeError("a trial run stops here")
        return () if isinstance(node.primitive, Safepoint) else super().node(node, inputs)

    def state_of(self, node: Node) -> None:
        return None
