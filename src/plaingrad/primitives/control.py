"""Control flow: primitives that hold regions, and functions that build them from Python callables.

They have no rules: each transform and each backend handles them itself.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from plaingrad.ir import (
    BOOL,
    INDEX,
    ArrayType,
    Atom,
    Builder,
    Const,
    Function,
    Node,
    Region,
    Var,
    atom_size,
    require_types,
)
from plaingrad.primitives.shapes import reshape
from plaingrad.staging.primitive import Builtin, seen_from_outside
from plaingrad.staging.registry import register
from plaingrad.staging.staged import Value, atom_of, wrap

FLAG, COUNTER = ArrayType((), BOOL), ArrayType((), INDEX)


def _types(atoms: Iterable[Atom]) -> list[ArrayType]:
    return [atom.type for atom in atoms]


class Control(Builtin):
    outputs = ("*results",)


@register
class If(Control):
    name = "if"
    inputs = ("condition",)
    regions = ("then", "else")

    def result_types(self, inputs: tuple[Atom, ...], regions: tuple[Region, ...]) -> tuple[ArrayType, ...]:
        then, otherwise = regions
        require_types("the condition", _types(inputs), [FLAG])
        return tuple(map(join_types, _types(then.results), _types(otherwise.results)))

    def verify(self, node: Node) -> None:
        super().verify(node)
        for region in node.regions:
            _require_supertypes("the results of a branch", region.results, node.results)


@register
class For(Control):
    """Runs `body(i, *carried) -> carried` for i from 0 to `count` - 1. `count` is not negative.

    Each size of a carried parameter is either the same on every iteration, or bound by that parameter.
    """

    name = "for"
    inputs = ("count", "*initial")
    regions = ("body",)

    def result_types(self, inputs: tuple[Atom, ...], regions: tuple[Region, ...]) -> tuple[ArrayType, ...]:
        return tuple(seen_from_outside(param.type, regions[0]) for param in regions[0].params[1:])

    def verify(self, node: Node) -> None:
        super().verify(node)
        (body,) = node.regions
        require_types("the counter", _types([node.inputs[0], body.params[0]]), [COUNTER, COUNTER])
        _require_supertypes("initial values", node.inputs[1:], body.params[1:])
        _require_supertypes("carried values", body.results, body.params[1:])


@register
class While(Control):
    """Runs `body(*carried) -> (go, *carried)` for as long as `go` holds, which at first is the input."""

    name = "while"
    inputs = ("go", "*initial")
    regions = ("body",)

    def result_types(self, inputs: tuple[Atom, ...], regions: tuple[Region, ...]) -> tuple[ArrayType, ...]:
        return tuple(seen_from_outside(param.type, regions[0]) for param in regions[0].params)

    def verify(self, node: Node) -> None:
        super().verify(node)
        (body,) = node.regions
        require_types("the condition", _types([node.inputs[0], body.results[0]]), [FLAG, FLAG])
        _require_supertypes("initial values", node.inputs[1:], body.params)
        _require_supertypes("carried values", body.results[1:], body.params)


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
    summed: int = 0

    def result_types(self, inputs: tuple[Atom, ...], regions: tuple[Region, ...]) -> tuple[ArrayType, ...]:
        types = _types(regions[0].results)
        stacked = len(types) - self.summed
        return *(ArrayType((atom_size(inputs[0]), *t.shape), t.dtype) for t in types[:stacked]), *types[stacked:]

    def verify(self, node: Node) -> None:
        super().verify(node)
        items = [ArrayType(atom.type.shape[1:], atom.type.dtype) for atom in node.inputs[1:]]
        require_types("items", _types(node.regions[0].params), items)


@register
@dataclass(frozen=True)
class Call(Control):
    name = "call"
    inputs = ("*arguments",)
    function: Function

    @property
    def callee(self) -> Function:
        return self.function

    def result_types(self, inputs: tuple[Atom, ...], regions: tuple[Region, ...]) -> tuple[ArrayType, ...]:
        return self.function.result_types

    def verify(self, node: Node) -> None:
        super().verify(node)
        require_types("arguments", _types(node.inputs), _types(self.function.body.params))


class Wrapper(Control):
    """Computes `body(*inputs)`, and tells the transforms something of it. The last expansion inlines it."""

    inputs = ("*arguments",)
    regions = ("body",)

    def result_types(self, inputs: tuple[Atom, ...], regions: tuple[Region, ...]) -> tuple[ArrayType, ...]:
        return tuple(seen_from_outside(result.type, regions[0]) for result in regions[0].results)

    def verify(self, node: Node) -> None:
        super().verify(node)
        require_types("arguments", _types(node.inputs), _types(node.regions[0].params))


@register
class Checkpoint(Wrapper):
    """Reverse mode keeps its inputs, and runs its body again."""

    name = "checkpoint"


@register
@dataclass(frozen=True)
class CustomJvp(Wrapper):
    """`derivative(primals, tangents) -> (results, tangents)`, on flat lists, replaces that of the body."""

    name = "custom_jvp"
    derivative: Callable[..., Any]


@register
@dataclass(frozen=True)
class CustomVjp(Wrapper):
    """`forward(primals) -> (results, residuals, backward)` replaces the reverse derivative of the body.

    `backward(residuals, cotangents)` gives a cotangent or None for each input. All are flat lists.
    """

    name = "custom_vjp"
    forward: Callable[..., Any]


def _require_supertypes(what: str, values: Sequence[Atom], targets: Sequence[Var]) -> None:
    require_types(what, _types(values), _types(targets))


def join_types(left: ArrayType, right: ArrayType) -> ArrayType:
    """The type of a value that has either, with None where the sizes are not provably equal."""
    require_types("joined values", [ArrayType([None] * left.ndim, left.dtype)], [right])
    return ArrayType([a if a == b else None for a, b in zip(left.shape, right.shape)], left.dtype)


def conform(value: Value, to: ArrayType) -> Atom:
    """`value` restated in the sizes of `to`, which it is known to have. A size of None stays as it is."""
    atom = atom_of(value)
    if atom.type.shape == to.shape:
        return atom
    return atom_of(reshape(atom, [own if size is None else size for own, size in zip(atom.type.shape, to.shape)]))


# The callables below take staged values, and return sequences of staged values or atoms. They must write to no
# array from outside, and a loop's body is traced again if a size turns out to change from iteration to iteration.

Body = Callable[..., Sequence[Value]]


def trace(function: Body, types: Iterable[ArrayType] = ()) -> Region:
    """The region, inside the current one, that `function` builds from parameters of these types."""
    with Builder.nested() as builder:
        return builder.finish([atom_of(result) for result in function(*[wrap(builder.param(t)) for t in types])])


def cond(condition: Value, then: Body, otherwise: Body) -> list[Value]:
    flag = atom_of(condition)
    if isinstance(flag, Const):
        return [wrap(atom_of(result)) for result in (then if flag.value else otherwise)()]
    return list(map(wrap, If().emit(flag, regions=(trace(then), trace(otherwise)))))


def for_loop(
    count: Value, body: Body, initial: Sequence[Value], types: Sequence[ArrayType] | None = None
) -> list[Value]:
    """Stage `body(i, *carried) -> carried`. `types`, with None for sizes that change, spares finding them."""
    return _loop(For(), count, body, initial, types, [COUNTER])


def while_loop(
    go: Value, body: Body, initial: Sequence[Value], types: Sequence[ArrayType] | None = None
) -> list[Value]:
    """Stage `body(*carried) -> (go, *carried)`."""
    return _loop(While(), go, body, initial, types, [])


def _loop(
    loop: Control,
    first: Value,
    body: Body,
    initial: Sequence[Value],
    types: Sequence[ArrayType] | None,
    counter: list[ArrayType],
) -> list[Value]:
    atoms = [atom_of(value) for value in initial]
    carried = _types(atoms) if types is None else list(types)

    def conforming(*params: Value) -> list[Value]:
        results = list(body(*params))
        flags = len(results) - len(carried)
        return results if types is None else [*results[:flags], *map(conform, results[flags:], carried)]

    while True:
        region = trace(conforming, [*counter, *carried])
        wider = list(map(join_types, carried, _types(region.results[len(region.results) - len(carried) :])))
        if wider == carried:
            return list(map(wrap, loop.emit(atom_of(first), *map(conform, atoms, carried), regions=(region,))))
        carried = wider
