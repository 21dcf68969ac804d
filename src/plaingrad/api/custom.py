"""`custom_jvp`, `custom_vjp` and `checkpoint`: functions that tell the transforms how to differentiate them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Generic, ParamSpec, TypeVar

from plaingrad.api import region_results
from plaingrad.api.argument_checks import objects_in
from plaingrad.api.derivatives import positions_among
from plaingrad.api.transformed import Annotated, as_tuple, is_staging, read_argnums
from plaingrad.frontend.capture.captures import adopt
from plaingrad.frontend.interpreter import calls
from plaingrad.frontend.reify import Reified, like, reify
from plaingrad.frontend.snapshots import Snapshot
from plaingrad.frontend.state.session import resolve, session
from plaingrad.frontend.structures.pytrees import Tree, as_one_type, children_of, flatten
from plaingrad.frontend.values.callables import Closure, takes_staged_values
from plaingrad.frontend.values.objects import Keywords, Value
from plaingrad.frontend.values.queries import is_static
from plaingrad.ir import ArrayType, Atom, Builder, Region, cursor, is_inexact
from plaingrad.ir.graph import clock
from plaingrad.primitives import control
from plaingrad.primitives.cloning import inline
from plaingrad.primitives.shapes import empty, zeros
from plaingrad.staging.errors import DifferentiationError
from plaingrad.staging.staged import Operand, Staged, atom_of, lift, wrap
from plaingrad.transforms.rules import all_checked, checked

P = ParamSpec("P")
R = TypeVar("R")
Cotangents = Sequence[Staged | None]
F = TypeVar("F", bound=Callable[..., Any])


class Checkpoint(Annotated):
    def apply(self, *args: Value, **kwargs: Value) -> Value:
        start = next(clock)
        call = reify(lambda _: region_results.seal_older(calls.call(self.function, args, kwargs), start), [])
        return region_results.unpack(call.finish(control.CheckpointCall().emit(regions=(call.region,))))


@takes_staged_values
def checkpoint(function: Callable[P, R]) -> Callable[P, R]:
    """Make reverse mode keep only what the function reads, and run it again when it needs more.

    No effect is repeated. Loops need none: they are checkpointed once their tape passes `PLAINGRAD_TAPE_MB`.

    >>> import numpy as np, plaingrad as pg
    >>> pg.grad(checkpoint(lambda x: np.sin(x) ** 2))(0.0)
    np.float64(0.0)
    """
    return Checkpoint(function)


class RuleArguments:
    """The arguments of a call with a custom rule. The `inputs` are those of their leaves that have derivatives."""

    def __init__(self, args: Sequence[Value], kwargs: Keywords, held: Sequence[int]) -> None:
        held = positions_among(held, len(args), "nondiff_argnums has")
        self.held = {n: args[n] for n in sorted(held)}
        self.kwargs = kwargs
        self.leaves, self.tree = flatten(tuple(arg for n, arg in enumerate(args) if n not in held))
        self.varies = [is_inexact(lift(leaf).dtype) for leaf in self.leaves]
        self.inputs = [lift(leaf) for leaf, varies in zip(self.leaves, self.varies) if varies]
        self.constants = (*self.held.values(), *kwargs.values(), *self._others(self.leaves), *objects_in(self.tree))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RuleArguments) and self._key() == other._key()

    def _key(self) -> tuple[Any, ...]:
        constants = [value if is_static(value) else id(value) for value in self.constants]
        return self.tree, self.varies, list(self.held), list(self.kwargs), constants

    def _others(self, leaves: Iterable[Value]) -> list[Value]:
        return [leaf for leaf, varies in zip(leaves, self.varies) if not varies]

    def _tuple(self, inputs: Iterable[Value], others: Iterable[Value]) -> tuple[Value, ...]:
        sources = {True: iter(inputs), False: iter(others)}
        return self.tree.unflatten_tuple(next(sources[varies]) for varies in self.varies)

    def primals(self, inputs: Iterable[Value]) -> tuple[Value, ...]:
        """The arguments that are not held, with other inputs."""
        return self._tuple(inputs, self._others(self.leaves))

    def tangents(self, inputs: Iterable[Value]) -> tuple[Value, ...]:
        return self._tuple(inputs, (zeros(leaf.shape, leaf.dtype) for leaf in map(lift, self._others(self.leaves))))

    def call(self, function: Value, inputs: Iterable[Value]) -> Value:
        args = list(self.primals(inputs))
        for n, arg in self.held.items():
            args.insert(n, arg)
        return calls.call(function, tuple(args), self.kwargs)


@dataclass(frozen=True)
class Rule:
    """A user's rule for one call, on flat lists: the call's inputs, and then the variables of the snapshot.

    The rules of two calls of one function are equal if nothing but the inputs differs.
    """

    functions: tuple[Value, ...]
    arguments: RuleArguments = field(hash=False)
    snapshot: Snapshot
    name: str
    call: Reified = field(compare=False)

    def _split(self, primals: Sequence[Operand]) -> tuple[list[Staged], list[Atom]]:
        if None in self.functions:
            raise self._error("has no rule", "Give it one with defjvp or defvjp.")
        if self.call.written or self.call.changes_state:
            raise self._error("writes to an argument or to outer state, of which its rule knows nothing", "")
        count = len(self.arguments.inputs)
        atoms = list(map(atom_of, primals))
        return list(map(like, self.arguments.inputs, atoms)), atoms[count:]

    def _error(self, problem: str, remedy: str) -> DifferentiationError:
        return DifferentiationError(cursor.location.describe(f"{self.name} {problem}", remedy))

    def _pair(self, returned: Value, second: str) -> tuple[Value, Value]:
        """What a rule returned: the result, with the structure that the function's has, and something else."""
        items = children_of(returned)
        if items is None or list(items) != [0, 1]:
            raise TypeError(f"the rule of {self.name} must return a pair: the result and {second}")
        return tuple(self.call.tree.leaves_of(items[0], f"the result from the rule of {self.name}")), items[1]

    def _results(self, leaves: Sequence[Staged]) -> list[Staged]:
        """The rule's results in the types of the function's own."""
        results = []
        for leaf, model in zip(leaves, self.call.outputs):
            sizes = zip(model.type.shape, [*leaf.type.shape, *[0] * model.ndim])
            expected = ArrayType([size if type(size) is int else own for size, own in sizes], model.dtype)
            results.append(wrap(checked(leaf, expected, f"the rule of {self.name}")))
        return results

    def _unreached(self) -> list[Staged]:
        """The results of a rule that never returns."""
        shapes = [[size if type(size) is int else 0 for size in model.type.shape] for model in self.call.outputs]
        return [empty(shape, model.dtype) for shape, model in zip(shapes, self.call.outputs)]


def _sparse_leaves(tree: Tree, value: Value, what: str) -> tuple[Value, ...]:
    """The leaves of a derivative, in which None may stand for the zeros of any part."""
    value = as_one_type(value)
    items = None if tree.kind is None else children_of(value)
    if value is None:
        return (0,) * tree.size
    if items is None or set(items) != set(tree.keys):
        return tuple(tree.leaves_of(value, what))
    pairs = zip(tree.keys, tree.children)
    return tuple(leaf for key, child in pairs for leaf in _sparse_leaves(child, items[key], f"{what}[{key!r}]"))


class JvpRule(Rule):
    def __call__(self, primals: Sequence[Operand], tangents: Sequence[Operand]) -> tuple[list[Staged], list[Staged]]:
        inputs, variables = self._split(primals)
        arguments, count = self.arguments, len(inputs)

        def action(params: list[Staged]) -> Value:
            given = *arguments.held.values(), arguments.primals(params[:count]), arguments.tangents(params[count:])
            results, derived = self._pair(calls.call(self.functions[0], given, arguments.kwargs), "its tangent")
            return results, _sparse_leaves(self.call.tree, derived, f"the tangent from the rule of {self.name}")

        staged = self.snapshot.run(action, [*inputs, *map(like, inputs, map(atom_of, tangents))], variables)
        if staged is None:
            return self._unreached(), self._unreached()
        results = self._results(staged[0][: self.call.tree.size])
        derived = all_checked(staged[0][len(results) :], [r.type for r in results], f"the rule of {self.name}")
        return results, list(map(wrap, derived))


class VjpRule(Rule):
    def __call__(self, primals: Sequence[Operand]) -> tuple[list[Staged], list[Staged], Callable[..., Cotangents]]:
        inputs, variables = self._split(primals)
        arguments, count = self.arguments, self.call.tree.size
        forward, backward = self.functions

        def action(params: list[Staged]) -> Value:
            results, residuals = self._pair(arguments.call(forward, params), "the residuals")
            return results, region_results.pack_pullbacks(residuals)

        staged = self.snapshot.run(action, inputs, variables)
        if staged is None:
            return self._unreached(), [], lambda residuals, cotangents: [None] * len(primals)
        kept, structure = staged[0][count:], staged[1].children[1]
        # The snapshot has all that the call's own arguments refer to, and nothing that the forward rule has made.
        if not all(is_static(other) or id(other) in map(id, arguments.constants) for other in objects_in(structure)):
            raise TypeError(
                f"the residuals of {self.name} may hold only numbers, arrays, constants, its arguments and pullbacks"
            )

        def pull(residuals: Sequence[Staged], cotangents: Sequence[Staged]) -> Cotangents:
            atoms = list(map(atom_of, residuals))

            def action(params: list[Staged]) -> Value:
                saved = region_results.unpack(structure.unflatten(params[count:]))
                given = *arguments.held.values(), saved, self.call.tree.unflatten(params[:count])
                returned = resolve(calls.call(backward, given))
                if not isinstance(returned, tuple) or len(returned) != len(arguments.tree.children):
                    raise TypeError(f"the backward rule of {self.name} must return a tuple, one entry an argument")
                return _sparse_leaves(arguments.tree, returned, f"the cotangents from the rule of {self.name}")

            staged = self.snapshot.run(action, [*cotangents, *map(like, kept, atoms)], atoms[len(kept) :])
            if staged is None:
                return [None] * len(primals)
            return [leaf for leaf, varies in zip(staged[0], arguments.varies) if varies] + [None] * len(variables)

        return self._results(staged[0][:count]), [*kept, *map(wrap, variables)], pull


class Custom(Annotated, Generic[P, R]):
    wrapped = ("function", "rules")
    rules: tuple[Any, ...] = (None,)
    rule_class: ClassVar[type[JvpRule | VjpRule]]
    wrapper_class: ClassVar[type[control.CustomJvpCall | control.CustomVjpCall]]

    if TYPE_CHECKING:

        def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...

    def _define(self, *rules: Any) -> None:
        self.rules = tuple(map(adopt, rules)) if is_staging() else rules

    def apply(self, *args: Value, **kwargs: Value) -> Value:
        arguments = RuleArguments(*_by_position(self.function, args, kwargs), self.options["nondiff_argnums"])
        snapshot = Snapshot([self, *arguments.constants])
        # The rule's own call of the function takes this one's place, and so shares what is learnt of it.
        with session().stack.using(calls=(), node=getattr(self.function, "node", None) or session().stack.node):
            call = reify(functools.partial(arguments.call, self.function), arguments.inputs, keeps_types=False)
        name = getattr(self.function, "name", None) or getattr(self, "__name__", "a function")
        rule = self.rule_class(self.rules, arguments, snapshot, name, call)
        inputs = [*(value.atom for value in call.inputs), *snapshot.variables]
        return call.finish(self.wrapper_class(rule).emit(*inputs, regions=(_padded(call.region, snapshot.variables),)))


def _padded(region: Region, extra: Sequence[Atom]) -> Region:
    """The region, with parameters that it ignores for the values that only rules read."""
    with Builder.nested() as builder:
        params = [builder.param(atom.type) for atom in (*region.params, *extra)]
        return builder.finish(inline(region, params[: len(region.params)]))


def _by_position(function: Value, args: Sequence[Value], kwargs: Keywords) -> tuple[list[Value], dict[str, Value]]:
    """Rules get every argument that can be positional in its position, whether it was named or left to default."""
    args, kwargs = list(args), dict(kwargs)
    if isinstance(function, Closure) and function.node is not None:
        names = [arg.arg for arg in (*function.node.args.posonlyargs, *function.node.args.args)]
        defaults = dict(zip(reversed(names), reversed(function.defaults)))
        for name in names[len(args) :]:
            if name not in kwargs and name not in defaults:
                break
            args.append(kwargs.pop(name) if name in kwargs else defaults[name])
    return args, kwargs


class CustomJvp(Custom[P, R]):
    rule_class, wrapper_class = JvpRule, control.CustomJvpCall

    @takes_staged_values
    def defjvp(self, rule: F) -> F:
        """Set `rule(*nondiff_args, primals, tangents) -> (result, its tangent)`, which is linear in the tangents."""
        self._define(rule)
        return rule


class CustomVjp(Custom[P, R]):
    rule_class, wrapper_class = VjpRule, control.CustomVjpCall

    @takes_staged_values
    def defvjp(self, forward: Callable[..., Any], backward: Callable[..., Any]) -> None:
        """Set `forward(*args) -> (result, residuals)` and `backward(*nondiff_args, residuals, cotangent)`.

        The latter returns a tuple with a cotangent, or None, for each argument not in `nondiff_argnums`.
        """
        self._define(forward, backward)


@takes_staged_values
def custom_jvp(function: Callable[P, R], nondiff_argnums: int | Iterable[int] = ()) -> CustomJvp[P, R]:
    """The function, with a forward rule to be set by `defjvp`. That one rule serves every mode and order.

    >>> import numpy as np, plaingrad as pg
    >>> rounded = custom_jvp(lambda x: np.round(x))
    >>> _ = rounded.defjvp(lambda primals, tangents: (rounded(primals[0]), tangents[0]))
    >>> pg.grad(lambda x: rounded(x) ** 2)(2.8)
    np.float64(6.0)
    """
    return CustomJvp(function, nondiff_argnums=as_tuple(read_argnums(nondiff_argnums, "nondiff_argnums"), int))


@takes_staged_values
def custom_vjp(function: Callable[P, R], nondiff_argnums: int | Iterable[int] = ()) -> CustomVjp[P, R]:
    """The function, with a reverse rule to be set by `defvjp`. Forward mode transposes that rule, if it is linear.

    >>> import numpy as np, plaingrad as pg
    >>> clipped = custom_vjp(lambda x: x)
    >>> clipped.defvjp(lambda x: (x, None), lambda _, cotangent: (np.clip(cotangent, -1.0, 1.0),))
    >>> pg.grad(lambda x: clipped(x) ** 2)(3.0)
    np.float64(1.0)
    """
    return CustomVjp(function, nondiff_argnums=as_tuple(read_argnums(nondiff_argnums, "nondiff_argnums"), int))
