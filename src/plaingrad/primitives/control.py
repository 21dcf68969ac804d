"""Control flow: primitives that hold regions, and functions that build them from Python callables.

They have no rules: each transform and each backend handles them itself. Values cross their regions in one way, which
`flows`, `steering_values` and, for loops, `carried` describe, as MLIR's region interfaces do.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, ClassVar, NamedTuple

from plaingrad.ir import BOOL, INDEX, ArrayType, Atom, Builder, Const, Function, Node, Region, Var, atom_size
from plaingrad.ir.verifier import require_types
from plaingrad.primitives.shapes import reshape
from plaingrad.staging.primitive import Builtin, seen_from_outside
from plaingrad.staging.registry import register
from plaingrad.staging.staged import Index, Input, Staged, atom_of, wrap

FLAG, COUNTER = ArrayType((), BOOL), ArrayType((), INDEX)


def _types(atoms: Iterable[Atom]) -> list[ArrayType]:
    return [atom.type for atom in atoms]


class Control(Builtin):
    """The first few of its inputs, and of a region's parameters and results, steer it. The others are passed on."""

    outputs = ("*results",)
    steering_inputs: ClassVar[int] = 0  # A condition or a count.
    steering_params: ClassVar[int] = 0  # A counter.
    steering_results: ClassVar[int] = 0  # Whether to go on.


@register
class If(Control):
    name = "if"
    inputs = ("condition",)
    regions = ("then", "else")
    steering_inputs = 1

    def result_types(self, inputs: tuple[Atom, ...], regions: tuple[Region, ...]) -> tuple[ArrayType, ...]:
        then, otherwise = regions
        require_types("the condition", _types(inputs), [FLAG])
        return tuple(map(join_types, _types(then.results), _types(otherwise.results)))

    def verify(self, node: Node) -> None:
        super().verify(node)
        for region in node.regions:
            _require_fit("the results of a branch", region.results, node.results)


class Loop(Control):
    """Each size of a carried parameter is either the same on every iteration, or bound by that parameter."""

    regions = ("body",)
    steering_inputs = 1
    may_stop = True

    def result_types(self, inputs: tuple[Atom, ...], regions: tuple[Region, ...]) -> tuple[ArrayType, ...]:
        return tuple(seen_from_outside(param.type, regions[0]) for param in regions[0].params[self.steering_params :])

    def verify(self, node: Node) -> None:
        super().verify(node)
        what, steering = ("the counter", COUNTER) if self.steering_params else ("the condition", FLAG)
        require_types(what, _types([*steering_values(node), *counters(node)]), [steering] * 2)
        _require_fit("initial values", passed_inputs(node), carried_params(node))
        _require_fit("carried values", carried_results(node), carried_params(node))


@register
class For(Loop):
    """Runs `body(i, *carried) -> carried` for i from 0 to `count` - 1. `count` is not negative."""

    name = "for"
    inputs = ("count", "*initial")
    steering_params = 1


@register
class While(Loop):
    """Runs `body(*carried) -> (go, *carried)` for as long as `go` holds, which at first is the input."""

    name = "while"
    inputs = ("go", "*initial")
    steering_results = 1


@register
@dataclass(frozen=True)
class Map(Control):
    """Runs `body(*items)` on the items of its inputs along their first axis, in any order unless it has effects.

    Its last `summed` results are added up over the items, in a fixed order, and the others are stacked. No size
    of a result depends on the item.
    """

    name = "map"
    inputs = ("count", "*mapped")
    regions = ("body",)
    steering_inputs = 1
    may_stop = True
    summed: int = 0

    def result_types(self, inputs: tuple[Atom, ...], regions: tuple[Region, ...]) -> tuple[ArrayType, ...]:
        types = _types(regions[0].results)
        stacked = len(types) - self.summed
        return *(ArrayType((atom_size(inputs[0]), *t.shape), t.dtype) for t in types[:stacked]), *types[stacked:]

    def verify(self, node: Node) -> None:
        super().verify(node)
        items = [ArrayType(atom.type.shape[1:], atom.type.dtype) for atom in passed_inputs(node)]
        require_types("items", _types(node.regions[0].params), items)


@register
@dataclass(frozen=True)
class Call(Control):
    name = "call"
    inputs = ("*arguments",)
    may_stop = True
    function: Function

    @property
    def callee(self) -> Function:  # type: ignore[override]
        return self.function

    def result_types(self, inputs: tuple[Atom, ...], regions: tuple[Region, ...]) -> tuple[ArrayType, ...]:
        return self.function.result_types

    def verify(self, node: Node) -> None:
        super().verify(node)
        _require_fit("arguments", node.inputs, self.function.body.params)


class Wrapper(Control):
    """Computes `body(*inputs)`, and tells the transforms something of it. The last expansion inlines it."""

    inputs = ("*arguments",)
    regions = ("body",)

    def result_types(self, inputs: tuple[Atom, ...], regions: tuple[Region, ...]) -> tuple[ArrayType, ...]:
        return tuple(seen_from_outside(result.type, regions[0]) for result in regions[0].results)

    def verify(self, node: Node) -> None:
        super().verify(node)
        _require_fit("arguments", node.inputs, node.regions[0].params)


@register
class CheckpointCall(Wrapper):
    """Reverse mode keeps its inputs, and runs its body again."""

    name = "checkpoint"


class CustomRule(Wrapper):
    """Its derivative is a user's rule, so no transform may look into its body."""


@register
@dataclass(frozen=True)
class CustomJvpCall(CustomRule):
    """`derivative(primals, tangents) -> (results, tangents)`, on flat lists, replaces that of the body.

    Reverse mode transposes it, unless there is a `forward` too, which is as that of `CustomVjpCall`, and is also
    told which inputs are active.
    """

    name = "custom_jvp"
    derivative: Callable[..., Any]
    forward: Callable[..., Any] | None = field(default=None, repr=False)


@register
@dataclass(frozen=True)
class CustomVjpCall(CustomRule):
    """`forward(primals) -> (results, residuals, backward)` replaces the reverse derivative of the body.

    `backward(residuals, cotangents)` gives a cotangent or None for each input. All are flat lists.
    """

    name = "custom_vjp"
    forward: Callable[..., Any]


class Carried(NamedTuple):
    """One value of a loop: before it, at the start and at the end of an iteration, and after it."""

    initial: Atom
    param: Var
    following: Atom
    final: Var


def passed_inputs(node: Node) -> tuple[Atom, ...]:
    return node.inputs[node.primitive.steering_inputs :]


def counters(node: Node) -> tuple[Var, ...]:
    return node.regions[0].params[: node.primitive.steering_params]


def carried_params(loop: Node) -> tuple[Var, ...]:
    return loop.regions[0].params[loop.primitive.steering_params :]


def carried_results(loop: Node) -> tuple[Atom, ...]:
    return loop.regions[0].results[loop.primitive.steering_results :]


def carried(loop: Node) -> list[Carried]:
    return list(map(Carried, passed_inputs(loop), carried_params(loop), carried_results(loop), loop.results))


def steering_values(node: Node) -> tuple[Atom, ...]:
    """The values that decide which regions of a control node run, and how often."""
    return *node.inputs[: node.primitive.steering_inputs], *node.bodies[0].results[: node.primitive.steering_results]


def flows(node: Node) -> Iterator[tuple[Atom, Var]]:
    """Each value that a node hands into or out of a region, with the variable that receives it."""
    if isinstance(node.primitive, Loop):
        params = carried_params(node)
        yield from chain(zip(passed_inputs(node), params), zip(carried_results(node), params))
        yield from zip(params, node.results)
    else:
        for body in node.bodies:
            yield from chain(zip(passed_inputs(node), body.params), zip(body.results, node.results))


def has_loops(region: Region) -> bool:
    """Whether anything in it may repeat, as a recursive call does too."""
    return any(isinstance(node.primitive, Loop | Map | Call) for node in region.walk())


def _require_fit(what: str, values: Sequence[Atom], targets: Sequence[Var]) -> None:
    require_types(what, _types(values), _types(targets))


def join_types(left: ArrayType, right: ArrayType) -> ArrayType:
    """The type of a value that has either, with None where the sizes are not provably equal."""
    require_types("joined values", [ArrayType([None] * left.ndim, left.dtype)], [right])
    return ArrayType([a if a == b else None for a, b in zip(left.shape, right.shape)], left.dtype)


def conform(value: Input, to: ArrayType) -> Atom:
    """`value` restated in the sizes of `to`, which it is known to have. A size of None stays as it is."""
    atom = atom_of(value)
    if atom.type.shape == to.shape:
        return atom
    return atom_of(reshape(atom, [own if size is None else size for own, size in zip(atom.type.shape, to.shape)]))


# The callables below take staged values, and return sequences of staged values or atoms. They must write to no
# array from outside, and a loop's body is traced again if a size turns out to change from iteration to iteration.

Body = Callable[..., Sequence[Input]]


def trace(function: Body, types: Iterable[ArrayType] = ()) -> Region:
    """The region, inside the current one, that `function` builds from parameters of these types."""
    with Builder.nested() as builder:
        return builder.finish([atom_of(result) for result in function(*[wrap(builder.param(t)) for t in types])])


def cond(condition: Input, then: Body, otherwise: Body) -> list[Staged]:
    flag = atom_of(condition)
    if isinstance(flag, Const):
        return [wrap(atom_of(result)) for result in (then if flag.value else otherwise)()]
    return list(map(wrap, If().emit(flag, regions=(trace(then), trace(otherwise)))))


def for_loop(
    count: Index, body: Body, initial: Sequence[Input], types: Sequence[ArrayType] | None = None
) -> list[Staged]:
    """Stage `body(i, *carried) -> carried`. `types`, with None for sizes that change, spares finding them."""
    return _loop(For(), count, body, initial, types)


def while_loop(
    go: Input, body: Body, initial: Sequence[Input], types: Sequence[ArrayType] | None = None
) -> list[Staged]:
    """Stage `body(*carried) -> (go, *carried)`."""
    return _loop(While(), go, body, initial, types)


def _loop(
    loop: Loop, first: Input, body: Body, initial: Sequence[Input], types: Sequence[ArrayType] | None
) -> list[Staged]:
    atoms = [atom_of(value) for value in initial]
    held, flags = _types(atoms) if types is None else list(types), loop.steering_results

    def conforming(*params: Staged) -> Sequence[Input]:
        results = list(body(*params))
        return results if types is None else [*results[:flags], *map(conform, results[flags:], held)]

    while True:
        region = trace(conforming, [*[COUNTER] * loop.steering_params, *held])
        wider = list(map(join_types, held, _types(region.results[flags:])))
        if wider == held:
            return list(map(wrap, loop.emit(atom_of(first), *map(conform, atoms, held), regions=(region,))))
        held = wider
