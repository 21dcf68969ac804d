"""Calls of SciPy's own solvers from compiled code, with compiled callbacks.

    before:  minimize(lambda x: cost(x, p), x0)
    after:   x, fun, ... = solver_call(p, x0), which runs minimize(partial(compiled_cost, p), x0)

The path of such a solver decides which root or minimum it finds, so no other method can stand in for it.
"""

from __future__ import annotations

import contextlib
import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import optimize

from plaingrad.backends.lazy_compilation import LazyExecutable, function_of
from plaingrad.frontend.fallback.errstates import present_settings
from plaingrad.frontend.operations import interop
from plaingrad.frontend.state.session import resolve
from plaingrad.frontend.values.objects import Deferred
from plaingrad.frontend.values.queries import is_static
from plaingrad.ir import BOOL, FLOAT, INDEX, ArrayType, Atom, Effect
from plaingrad.library.support.callbacks import Callback, Function, Parameters, as_inexact, convert, held
from plaingrad.library.support.operands import strong
from plaingrad.library.support.replicas import Record, assemble, traced
from plaingrad.passes import simplify
from plaingrad.primitives.control import conform
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.primitive import Builtin
from plaingrad.staging.staged import ArrayLike, Operand, Scalar, Staged, lift, size_of, wrap

Maker = Callable[[str, Sequence[Any]], Any]  # From the backend and the node's inputs, an argument of the solver.
EPSILON = float(np.finfo(float).eps)
_DTYPES = {bool: BOOL, int: INDEX, float: FLOAT}
# Options with which a solver prints, or calls more than its callbacks.
_EFFECTS = ("disp", "verbose", "iprint", "callback", "workers")


@dataclass(frozen=True)
class SolverCall(Builtin):
    """Returns `work(backend, inputs)`, as arrays with the dtypes and ranks of `results`."""

    name, backend = "solver_call", "vm"
    inputs = ("*operands",)
    outputs = ("*results",)
    differentiable_inputs = ()
    may_stop = speculates = True  # As its callbacks may.
    results: tuple[ArrayType, ...]
    may_fail: bool  # If so it may raise or warn, and is kept even if nothing uses its results.
    work: Maker = field(repr=False, metadata={"is_borrowed": True})

    @property
    def effect(self) -> Effect:  # type: ignore[override]
        return Effect.CHECK if self.may_fail else Effect.PURE

    def infer(self, *inputs: Atom) -> tuple[ArrayType, ...]:
        return self.results

    def infer_value(self, *values: Any) -> None:
        """Constants too wait for run time, where the callbacks can be native."""

    def compute(self, *inputs: Any) -> Any:
        pairs = zip(self.work(self.backend, inputs), self.results, strict=True)
        return tuple(np.array(x, like.dtype, order="C") for x, like in pairs)

    def expand(self, *inputs: Staged) -> Staged:
        return _FromNativeCode(self.results, self.may_fail, self.work)(*inputs)


class _FromNativeCode(SolverCall):
    name, backend = "native_solver_call", "cpu"
    expand = None  # type: ignore[assignment]


@dataclass(frozen=True)
class Compiled:
    """A converted callback with its parameters. As an argument of `delegate`, it becomes a function for SciPy."""

    callback: Callback
    parameters: Parameters
    examples: Parameters
    any_size: bool = False  # Whether the solver chooses the runtime sizes of the arguments.

    @staticmethod
    def of(
        function: Any,
        examples: Sequence[Operand],
        args: Any,
        kwargs: Any = None,
        finish: Function = as_inexact,
        *,
        any_size: bool = False,
    ) -> Compiled:
        callback, parameters = convert(function, examples, args, kwargs, finish, any_size=any_size)
        if any(each.dtype.kind == "c" for each in callback.types) and lift(examples[0]).dtype.kind != "c":
            raise Unsupported("its callback returns complex numbers")
        return Compiled(callback, parameters, tuple(map(lift, examples)), any_size)

    @property
    def rank(self) -> int:
        return self.callback.types[0].ndim

    def maker(self, inputs: list[Staged]) -> Maker:
        operands, callback = [*self.parameters, *self.examples], self.callback
        types, start, count = [x.type for x in operands], len(inputs), len(self.parameters)
        executable = LazyExecutable(lambda: simplify(function_of(lambda *atoms: callback.emit(atoms), types)))
        inputs += operands

        def make(backend: str, values: Sequence[Any]) -> Function:
            run, parameters = executable.on(backend), values[start : start + count]
            models = [(np.shape(x), x.dtype) for x in values[start + count : start + len(types)]]

            def call(*arguments: Any) -> Any:
                pairs = zip(arguments, models)
                given = [np.array(x, t).reshape(np.shape(x) if self.any_size else shape) for x, (shape, t) in pairs]
                results = [y.copy() if y.ndim else y[()] for y in run(*parameters, *given)]
                return results[0] if callback.is_single else tuple(results)

            return call

        return make


def _maker(value: Any, inputs: list[Staged]) -> Maker:
    """Append the staged values in an argument to the inputs."""
    if isinstance(value, Compiled):
        return value.maker(inputs)
    if isinstance(value, Staged):
        position, is_weak = len(inputs), value.weak
        inputs.append(value)
        return lambda _, values: values[position].item() if is_weak else values[position].copy()
    if type(value) in (tuple, list):
        kind, items = type(value), [_maker(item, inputs) for item in value]
        return lambda *state: kind(item(*state) for item in items)
    if type(value) is dict:
        entries = {key: _maker(item, inputs) for key, item in value.items()}
        return lambda *state: {key: item(*state) for key, item in entries.items()}
    if not is_static(value) or callable(value):
        raise Unsupported("an option of the solver is an object or a function that is not compiled")
    return lambda *_: value


def in_python(
    function: Function, types: Sequence[ArrayType], /, *args: Any, may_fail: bool = True, **kwargs: Any
) -> list[Staged]:
    """The results, of these types, of `function(*args, **kwargs)` at run time. They have no derivatives."""
    inputs: list[Staged] = []
    make = _maker((args, kwargs), inputs)
    context = present_settings().applied if may_fail else contextlib.nullcontext

    def work(backend: str, values: Sequence[Any]) -> Any:
        given, keywords = make(backend, values)
        with context():
            return function(*given, **keywords)

    static = tuple(ArrayType([n if isinstance(n, int) else None for n in each.shape], each.dtype) for each in types)
    found = SolverCall(static, may_fail, work).emit(*(x.atom for x in held(inputs)))
    return [wrap(conform(atom, each)) for atom, each in zip(found, types)]


def delegate(solver: Function, kinds: Mapping[str, Any], /, *args: Any, **kwargs: Any) -> dict[str, Staged]:
    """These fields of the dict `solver(*args, **kwargs)`, and all of it, pickled, as the `report` of a `Reported`.

    The kind of each is one of Python's types of number, or the shape of an array of floats.
    """
    options = kwargs | (kwargs.get("options") or {})
    if name := next((name for name in _EFFECTS if options.get(name) not in (None, 0, -1)), None):
        raise Unsupported(f"the option {name} is not compiled")
    names = list(kinds)

    def run(*args: Any, **kwargs: Any) -> list[Any]:
        record = solver(*args, **kwargs)
        # A solver that has nothing to do may leave out its counts.
        return [*(record.get(name, 0) for name in names), np.frombuffer(pickle.dumps(record), np.uint8)]

    types = [ArrayType((), _DTYPES[k]) if isinstance(k, type) else floats(k) for k in kinds.values()]
    found = in_python(run, [*types, ArrayType((None,), np.dtype(np.uint8))], *args, **kwargs)
    fields = dict(zip([*names, "report"], found))
    return fields | {name: weak(fields[name]) for name in names if kinds[name] in (bool, int)}


def weak(x: Staged) -> Staged:
    """As a Python number."""
    return Scalar(x.atom, weak=True)


def floats(shape: Sequence[Any], dtype: np.dtype[Any] = FLOAT) -> ArrayType:
    return ArrayType([None if size is None else size_of(size) for size in shape], dtype)


def _read_message(report: Any) -> Any:
    return pickle.loads(report.tobytes())["message"]


def message_in(report: Staged) -> Any:
    return Deferred(str, _read_message, (report,))


_message_in = traced(message_in)


class Reported(Record):
    """A solver's result, of which compiled code holds the common fields. Python gets the others from the `report`."""

    stands_for = optimize.OptimizeResult
    assignable = ("x", "fun")
    report: Any

    @property
    def message(self) -> Any:
        return _message_in(self.report)

    def rebuild(self) -> Any:
        fields = {name: value for name, value in vars(self).items() if name != "report"}
        if np.ndim(self.report) != 1 or self.report.dtype != np.uint8 or not self.report.any():
            return self.stands_for(fields)  # A transform has made a batch or a derivative of it.
        record = pickle.loads(self.report.tobytes())
        record = record.get("information", record)
        record.update((name, value) for name, value in fields.items() if name in record)
        return record


class Information(Reported):
    """The `infodict` of the functions that return a tuple."""

    stands_for = dict


def as_record(x: Any, information: Any, status: Any, message: Any, covariance: Any = None) -> dict[str, Any]:
    """What one of those returns, for `delegate`."""
    return {**information, "x": x, "information": information, "status": status, "message": message, "cov": covariance}


def information(fields: Mapping[str, Staged], residuals: Staged) -> Information:
    return assemble(Information, nfev=fields["nfev"], fvec=residuals, report=fields["report"])


def as_tuple(args: Any) -> tuple[Any, ...]:
    """Most solvers take anything but a tuple for a single extra argument."""
    return args if isinstance(args := resolve(args), tuple) else (args,)


def is_option(value: Any) -> bool:
    """Whether an argument that may be a callback is something else, such as None, True or "2-point"."""
    return (value := resolve(value)) is None or isinstance(value, str | bool | Staged)


def optional(function: Any, examples: Sequence[Operand], args: Any, kwargs: Any = None) -> Any:
    """A derivative that the user may give as a function, or else the option in its place."""
    if not is_option(function):
        return Compiled.of(function, examples, args, kwargs)
    if (option := interop.constant(function)) == "cs":
        raise Unsupported("complex-step differences are not compiled")
    return option


def as_pair(returned: Any) -> tuple[Any, Any]:
    value, derivative = returned
    return as_inexact(value), as_inexact(derivative)


def start(x0: ArrayLike) -> Staged:
    """A first guess as float64. SciPy would work in any other precision that it has."""
    if (x := strong(x0)).dtype.kind not in "iu" and x.dtype != FLOAT:
        raise Unsupported(f"a solver that starts from {x.dtype} is not compiled")
    return x.astype(FLOAT)
