"""`grad`, `value_and_grad`, `jvp`, `vjp` and `stop_gradient`."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ParamSpec, cast

from plaingrad.api.argument_checks import foreign_part, refuse_sparse_jacobians
from plaingrad.api.dispatch import Dispatcher
from plaingrad.api.transformed import Transformed, as_tuple, is_staging, read_argnums
from plaingrad.frontend.capture.captures import adopt
from plaingrad.frontend.capture.slices import Passed
from plaingrad.frontend.interpreter import calls
from plaingrad.frontend.operations import for_each
from plaingrad.frontend.reflection.builtin_bases import PAYLOAD
from plaingrad.frontend.reify import Reified, like, reify, written_through
from plaingrad.frontend.state.session import session
from plaingrad.frontend.structures.pytrees import Tree, flatten
from plaingrad.frontend.values.callables import Intrinsic, takes_staged_values
from plaingrad.frontend.values.objects import Arguments, Keywords, StandIn, Value
from plaingrad.frontend.values.queries import class_of, rebuilt
from plaingrad.ir import ArrayType, Atom, Const, Region, is_inexact, may_match
from plaingrad.primitives.checks import require
from plaingrad.primitives.cloning import Cloner, closed
from plaingrad.primitives.control import conform, trace
from plaingrad.primitives.elementwise import equal
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.shapes import StopGradient, reshape, zeros
from plaingrad.singular import Watched
from plaingrad.staging.places import Cell
from plaingrad.staging.staged import Array, Operand, Scalar, Staged, atom_of, lift, wrap
from plaingrad.transforms import forward, reverse
from plaingrad.transforms.propagation import Derivatives

P = ParamSpec("P")
_COMPLEX_RESULT = "grad needs a function that returns a real scalar, not a complex one"
_WRONG_SIZE = "a tangent or a cotangent has a size {} where its shape needs {}"


def positions_among(numbers: Sequence[int], count: int, what: str) -> list[int]:
    """Which of `count` positional arguments the numbers mean. A negative one counts from the end."""
    if bad := [n for n in numbers if not -count <= n < count]:
        raise TypeError(f"{what} argument {bad[0]}, but the call has {count} positional arguments")
    positions = [n % count for n in numbers]
    if twice := [n for n in positions if positions.count(n) > 1]:
        raise TypeError(f"{what} argument {twice[0]} twice, as {twice[0]} and as {twice[0] - count}")
    return positions


def reify_in(
    function: Value, args: Sequence[Value], kwargs: Keywords, positions: Sequence[int], what: str
) -> tuple[Reified, Tree]:
    """The call as a function of the leaves of the arguments at `positions`, and the tree of those as a tuple."""
    positions = positions_among(positions, len(args), f"{what} is taken in")
    leaves, tree = flatten(tuple(args[n] for n in positions))
    for n, child in zip(positions, tree.children):
        if problem := foreign_part(child):
            raise TypeError(f"{what} needs numbers and arrays, or containers of them, but argument {n} {problem}")
    names = [path for n, child in zip(positions, tree.children) for path in child.paths(f"argument {n}")]
    for name, leaf in zip(names, map(lift, leaves)):
        if not is_inexact(leaf.dtype):
            raise TypeError(f"{what} needs float or complex inputs, but {name} is {leaf.dtype}")

    def call(params: list[Staged]) -> Value:
        arguments, copies = list(args), tree.unflatten_tuple(params)
        session().part(Passed).primals.update(param.atom for param in params)
        for n, argument in zip(positions, copies):
            arguments[n] = argument
        with written_through(copies, tuple(args[n] for n in positions)):
            return calls.call(function, tuple(arguments), kwargs)

    return reify(call, leaves), tree


def derivative_like(model: Staged, atom: Atom | None) -> Staged:
    """A (co)tangent as the user gets it: a NumPy scalar or a new array, with zeros for None."""
    atom = atom_of(zeros(model.shape, model.dtype)) if atom is None else conform(atom, model.type)
    return like(model, atom) if isinstance(model, Array) else Scalar(atom)


def direction_for(primal: Staged, given: Value, name: str) -> Atom:
    """A tangent or a cotangent from the user, checked to have the shape of `primal`, in its dtype."""
    given = lift(given)
    if not may_match(ArrayType(given.type.shape, primal.dtype), primal.type):
        raise ValueError(f"{name} has the shape {given.shape}, but must have the shape {primal.shape}")
    for mine, theirs in zip(given.shape, primal.shape):
        require(equal(mine, theirs), ValueError, _WRONG_SIZE, mine, theirs)
    if given.dtype.kind == "c" and primal.dtype.kind != "c":
        raise TypeError(f"{name} is complex, but must be real")
    return atom_of(reshape(convert(given, primal.dtype), primal.shape))


def directions_for(tree: Tree, primals: Sequence[Staged], given: Value, name: str) -> list[Atom | None]:
    """The leaves of a container of (co)tangents. One for an int or a bool is ignored."""
    pairs = zip(primals, tree.leaves_of(given, name), tree.paths(name))
    return [direction_for(primal, leaf, path) if is_inexact(primal.dtype) else None for primal, leaf, path in pairs]


def result_part(call: Reified, has_aux: bool, what: str) -> Tree:
    """The structure of the part of the result that is differentiated. Its leaves are the first outputs."""
    if not has_aux:
        return call.tree
    if call.tree.kind not in (tuple, list) or len(call.tree.children) != 2:
        raise TypeError(f"with has_aux, {what} needs a function that returns a pair")
    return call.tree.children[0]


def watch(call: Reified, count: int, order: int = 1) -> Watched:
    """The call, ready for a derivative of its first `count` results."""
    refuse_sparse_jacobians(call.tree, count)
    watched = Watched(call.region, count, order, remembers=call.changes_state)
    for node in watched.exposed:
        node.primitive.run.site.is_exposed = True
    session().hints.learn(hint for trap in watched.needed_traps for hint in trap.primitive.error.hints)
    if not session().stack.is_dry_run:
        session().profile.flat_decisions.update(dict.fromkeys(watched.flat_decisions))
    return watched


def push_forward(call: Reified, seeds: Sequence[Atom | None], count: int) -> Derivatives:
    """Emit the call's results, and the tangents of the first `count`."""

    def transform(region: Region, primals: Sequence[Atom], useful: Sequence[bool]) -> Derivatives:
        results, tangents = forward.jvp(region, primals, seeds, useful)
        return results, tangents[:count]

    return watch(call, count).differentiate([value.atom for value in call.inputs], transform)


def gradient_at(call: Reified, points: Sequence[Staged], count: int) -> Derivatives:
    def transform(region: Region, primals: Sequence[Atom], useful: Sequence[bool]) -> Derivatives:
        results, pullback = reverse.vjp(region, primals, [True] * len(primals), useful)
        seed = Const(1, results[0].type.dtype) if is_inexact(results[0].type.dtype) else None
        with call.returned(results):
            return results, pullback([seed, *[None] * (len(results) - 1)])

    return watch(call, count).differentiate([point.atom for point in points], transform)


class ValueAndGrad(Transformed):
    def apply(self, *args: Value, **kwargs: Value) -> Value:
        argnums = self.options["argnums"]
        call, tree = reify_in(self.function, args, kwargs, as_tuple(argnums, int), "grad")
        part = result_part(call, self.options["has_aux"], "grad")
        part = part.children[0] if part.keys[:1] == (PAYLOAD,) and part.children[0].leaf else part
        is_one = part.leaf or (part.size == 1 and issubclass(part.kind or object, StandIn))
        if not is_one or call.outputs[0].ndim:
            found = f"shape {call.outputs[0].shape}" if is_one else (part.kind or type(part.other)).__name__
            raise TypeError(f"grad needs a function that returns a scalar, not {found}")
        if call.is_always_complex(0):
            raise TypeError(_COMPLEX_RESULT)
        results, cotangents = gradient_at(call, call.inputs, 1)
        call.require_real(results, 1, _COMPLEX_RESULT)
        gradients = tree.unflatten_tuple(map(derivative_like, call.inputs, cotangents))
        value = call.finish(results)
        if self.options["has_aux"]:
            value = rebuilt(tuple, for_each.to_list(value))
        return value, gradients[0] if isinstance(argnums, int) else gradients


class Grad(ValueAndGrad):
    def apply(self, *args: Value, **kwargs: Value) -> Value:
        value, gradient = cast(Arguments, super().apply(*args, **kwargs))
        return (gradient, cast(Arguments, value)[1]) if self.options["has_aux"] else gradient


@takes_staged_values
def grad(function: Callable[P, Any], argnums: int | Iterable[int] = 0, has_aux: bool = False) -> Callable[P, Any]:
    """The gradient of a function that returns a real scalar, in the argument or the arguments at `argnums`.

    It has the structure, shapes and dtypes of those arguments, and is taken at their values on entry. With
    `has_aux` the function returns (scalar, anything), and the result is (gradient, anything).

    >>> grad(lambda x: np.sum(x**2))(np.array([1.0, 2.0]))
    array([2., 4.])
    """
    return Grad(function, argnums=read_argnums(argnums), has_aux=has_aux)


@takes_staged_values
def value_and_grad(
    function: Callable[P, Any], argnums: int | Iterable[int] = 0, has_aux: bool = False
) -> Callable[P, Any]:
    """As `grad`, but the result is (what the function returns, gradient), for little more than the gradient's cost.

    >>> value_and_grad(lambda x: x**3)(2.0)
    (8.0, np.float64(12.0))
    """
    return ValueAndGrad(function, argnums=read_argnums(argnums), has_aux=has_aux)


def _with_aux(value: Value, derivative: Value, has_aux: bool) -> Arguments:
    value, *aux = for_each.to_list(value) if has_aux else [value]
    return value, derivative, *aux


class Jvp(Transformed):
    def apply(self, primals: Value, tangents: Value) -> Arguments:
        if not all(issubclass(class_of(given) or object, tuple | list) for given in (primals, tangents)):
            raise TypeError("jvp takes the primals and the tangents as tuples, with one entry for each argument")
        args = for_each.to_list(primals)
        call, tree = reify_in(self.function, args, {}, range(len(args)), "jvp")
        part = result_part(call, self.options["has_aux"], "jvp")
        seeds = directions_for(tree, call.inputs, tangents, "tangents")
        results, derivatives = push_forward(call, seeds, part.size)
        leaves = map(derivative_like, map(like, call.outputs, results), derivatives)
        tangent = part.unflatten(call.in_own_dtype(results, n, leaf) for n, leaf in enumerate(leaves))
        return _with_aux(call.finish(results), tangent, self.options["has_aux"])


def run_now(transformed: Transformed, *args: Any) -> Any:
    """Apply a transform that takes its function and its arguments together."""
    return transformed.apply(*map(adopt, args)) if is_staging() else transformed(*args)


@takes_staged_values
def jvp(function: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False) -> Any:
    """Forward mode: (`function(*primals)`, its derivative along `tangents`), and then the aux value if there is one.

    >>> jvp(lambda x, y: x * y, (2.0, 3.0), (1.0, 0.0))
    (6.0, np.float64(3.0))
    """
    return run_now(Jvp(function, has_aux=has_aux), primals, tangents)


class Backward(Intrinsic):
    """A staged backward sweep: a closed region from the residuals and the cotangents to the inputs' cotangents."""

    def __init__(self, region: Region, outputs: Tree, inputs: Tree, forms: list[bool]) -> None:
        self.region, self.outputs, self.inputs, self.forms = region, outputs, inputs, forms
        self.dispatcher = Dispatcher(is_fixed=False)  # Of its pullbacks, which no other sweep's are like.

    def identity(self) -> Any:
        return self.region

    def apply(self, residuals: tuple[Operand, ...], cotangent: Value) -> Value:
        replay, count = Cloner(), len(residuals)
        atoms = [atom_of(residual) for residual in residuals]
        replay.bind(self.region.params[:count], atoms)
        leaves, paths = self.outputs.leaves_of(cotangent, "cotangent"), self.outputs.paths("cotangent")
        for param, leaf, path in zip(self.region.params[count:], leaves, paths):
            model = zeros(replay.type_of(param).shape, param.type.dtype)
            atoms.append(direction_for(model, leaf, path) if is_inexact(model.dtype) else model.atom)
        results = zip(replay.inline(self.region, atoms), self.forms)
        return self.inputs.unflatten(Array(Cell(atom)) if form else wrap(atom) for atom, form in results)


class Pullback(Transformed):
    """What `vjp` returns: maps a cotangent of the result to a tuple of cotangents of the arguments."""

    wrapped = ("function", "residuals")
    function: Backward
    residuals: tuple[Any, ...] = ()

    @classmethod
    def of(cls, backward: Backward, residuals: Iterable[Value]) -> Pullback:
        pullback = cls(backward)
        pullback.residuals = tuple(residuals)
        return pullback

    @functools.cached_property
    def dispatcher(self) -> Dispatcher:
        return self.function.dispatcher

    def apply(self, cotangent: Value) -> Value:
        return self.function.apply(self.residuals, cotangent)

    def __reduce__(self) -> Any:
        raise TypeError("a pullback holds a staged program, and cannot be pickled; send the function that calls vjp")


class Vjp(Transformed):
    def apply(self, *primals: Value) -> Arguments:
        call, tree = reify_in(self.function, primals, {}, range(len(primals)), "vjp")
        part = result_part(call, self.options["has_aux"], "vjp")
        atoms = [value.atom for value in call.inputs]
        results, pull = watch(call, part.size).linearise(atoms)

        def sweep(*cotangents: Staged) -> list[Staged]:
            seeds = [c.atom if is_inexact(c.dtype) else None for c in cotangents]
            return list(map(derivative_like, call.inputs, pull(seeds)))

        backward = trace(sweep, [result.type for result in results[: part.size]])
        forms = [isinstance(value, Array) for value in call.inputs]
        pullback = Pullback.of(Backward(closed(backward, backward.free), part, tree, forms), map(wrap, backward.free))
        return _with_aux(call.finish(results), pullback, self.options["has_aux"])


@takes_staged_values
def vjp(function: Callable[..., Any], *primals: Any, has_aux: bool = False) -> Any:
    """Reverse mode: (`function(*primals)`, its pullback), and then the aux value if there is one.

    The pullback maps a cotangent of the result to a tuple of cotangents of the primals, as often as it is called.

    >>> value, pullback = vjp(lambda x, y: x * y, 2.0, 3.0)
    >>> pullback(1.0)
    (np.float64(3.0), np.float64(2.0))
    """
    return run_now(Vjp(function, has_aux=has_aux), *primals)


@takes_staged_values
def stop_gradient(x: Any) -> Any:
    """A copy of `x`, which may be a container, that is a constant to every derivative.

    >>> grad(lambda x: x * stop_gradient(x))(3.0)
    np.float64(3.0)
    """
    if not is_staging():
        return copy.deepcopy(x)
    leaves, tree = flatten(adopt(x))
    return tree.unflatten(like(leaf, StopGradient().emit(leaf.atom)[0]) for leaf in map(lift, leaves))
