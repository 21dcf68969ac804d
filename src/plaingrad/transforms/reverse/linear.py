"""Transposition: derive a VJP rule from a JVP rule or the reverse, and refuse one not linear in its (co)tangents."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np

from plaingrad.ir import ArrayType, Atom, Const, Effect, Node, Region, cursor, is_inexact
from plaingrad.passes import prune
from plaingrad.primitives.checks import Check, require
from plaingrad.primitives.cloning import Cloner
from plaingrad.primitives.control import Control, CustomJvpCall, trace
from plaingrad.primitives.elementwise import Add, Divide, Multiply, Subtract
from plaingrad.primitives.products import MatMul
from plaingrad.staging.errors import DifferentiationError
from plaingrad.staging.primitive import Primitive
from plaingrad.staging.staged import Staged, atom_of, wrap
from plaingrad.transforms import rules
from plaingrad.transforms.activity import Activity
from plaingrad.transforms.carrying import Carrying
from plaingrad.transforms.reverse.override_gradient import OverrideGradient
from plaingrad.transforms.rules import FlatRule, Tangents

_REMEDY = "A rule may only scale, add and rearrange the derivatives that it is given."


def linear_region(region: Region, rule: str, constants: int = 0) -> Region:
    """The region, in a form whose derivative in its parameters is right at zero.

    It must be linear in them, but for its first few results, which are `constants`.
    """
    region = prune(region)
    linear = _Linear(Activity(region, region.params, ()), rule)

    def checked(*params: Staged) -> list[Atom]:
        results = linear.inline(region, list(map(atom_of, params)))
        for old, new in zip(region.results[constants:], results[constants:]):
            if old not in linear.varied and is_inexact(new.type.dtype):
                _require_zero(wrap(new), rule)
        return results

    return trace(checked, map(linear.type_of, region.params))


def _require_zero(constant: Staged, rule: str) -> None:
    """Transposing would silently drop anything else."""
    problem = f"{rule} is not linear: it returns a derivative that ignores those given"
    message = cursor.location.describe(problem, _REMEDY)
    require(~np.any(np.abs(constant) > 0), DifferentiationError, message.replace("{", "{{").replace("}", "}}"))


def transpose_rule(
    function: FlatRule, types: Sequence[ArrayType], present: Sequence[bool], cotangents: Tangents, rule: str
) -> list[Atom | None]:
    """Emit the transpose of a linear function of values of these types. Those not `present` are zero."""
    from plaingrad.transforms.reverse.pullback import vjp

    region = linear_region(rules.trace_rule(function, types, present), rule)
    origin = [rules.zeros_like(like) for like in compress(types, present)]
    _, pullback = vjp(region, origin, [True] * len(origin), [atom is not None for atom in cotangents])
    found = iter(pullback(cotangents))
    return [next(found) if here else None for here in present]


def transpose_jvp(
    primitive: Primitive, inputs: Sequence[Atom], results: Sequence[Atom], active: Sequence[bool], cotangents: Tangents
) -> list[Atom | None]:
    """Emit the cotangents of the `active` inputs from the primitive's `jvp` rule, whatever control flow it has."""
    name, types = f"the jvp rule of {primitive.name!r}", [atom.type for atom in results]

    def tangents_of_results(tangents: list[Staged]) -> list[Atom]:
        primals, out = tuple(map(wrap, inputs)), primitive.from_tuple(list(map(wrap, results)))
        if not rules.is_ours(primitive, "jvp"):
            returned = primitive.run_rule("jvp", primals, out, tuple(tangents))
            return rules.all_checked(primitive.as_tuple(returned), types, name)
        returned = primitive.run_rule("jvp", primals, out, [t if here else None for t, here in zip(tangents, active)])
        pairs = zip(primitive.as_tuple(returned), types)
        return [rules.zeros_like(like) if tangent is None else rules.fit(tangent, like) for tangent, like in pairs]

    return transpose_rule(tangents_of_results, [atom.type for atom in inputs], active, cotangents, name)


def derive_vjp(primitive: Primitive) -> Callable[..., tuple[Staged, ...]] | None:
    """The `vjp` rule, on staged values, that follows from the primitive's `jvp` rule."""
    if primitive.own_rule("jvp") is None:
        return None

    def vjp(primals: Sequence[Staged], out: Staged, cotangent: Staged) -> tuple[Staged, ...]:
        inputs, results = list(map(atom_of, primals)), list(map(atom_of, primitive.as_tuple(out)))
        given = [None if value is None else atom_of(value) for value in primitive.as_tuple(cotangent)]
        found = transpose_jvp(primitive, inputs, results, [is_inexact(atom.type.dtype) for atom in inputs], given)
        return tuple(wrap(atom or rules.zeros_like(like.type)) for atom, like in zip(found, inputs))

    return vjp


class _Linear(Carrying):
    def __init__(self, activity: Activity, rule: str) -> None:
        super().__init__()
        self.varied = activity.varied
        self.rule = rule

    def node(self, node: Node) -> Sequence[Atom]:
        primitive = node.primitive
        linear = [atom in self.varied for atom in node.inputs]
        if not any(linear):
            return super().node(node)
        inputs = self.inputs(node)
        if isinstance(primitive, CustomJvpCall) and primitive.forward is None:
            # A linear function's rule applies the function to the tangents, and so would lead to itself.
            return self._opened(Cloner.region(self, node.regions[0]), inputs, linear)
        if isinstance(primitive, Control | Check) or primitive.effect is Effect.ORDERED:
            return super().node(node)
        if primitive.own_rule("transpose") is None and primitive.own_rule("expand") is not None:
            return self._opened(rules.expansion(primitive, inputs), inputs, linear)
        if primitive.own_rule("transpose") is None or not _is_linear_in(node, linear):
            problem = f"{self.rule} is not linear: it applies {primitive.name} to a derivative"
            raise DifferentiationError(cursor.location.describe(problem, _REMEDY))
        if rules.is_ours(primitive, "transpose"):
            return super().node(node)
        return _with_own_transpose(primitive, inputs, linear)

    def _opened(self, body: Region, inputs: Sequence[Atom], linear: Sequence[bool]) -> list[Atom]:
        return _Linear(Activity(body, compress(body.params, linear), ()), self.rule).inline(body, inputs)


def _is_linear_in(node: Node, linear: Sequence[bool]) -> bool:
    match node.primitive:
        case Multiply() | MatMul():
            return not all(linear)
        case Divide():
            return not linear[1]
        case Add() | Subtract():
            return not any(isinstance(atom, Const) and atom.value.any() for atom in node.inputs)
    return True


def _with_own_transpose(primitive: Primitive, inputs: Sequence[Atom], linear: Sequence[bool]) -> Sequence[Atom]:
    """Emit the primitive, with the derivative that its user's `transpose` rule gives."""
    results = primitive.emit(*inputs)

    def pull(kept: list[Staged], cotangents: list[Staged]) -> list[Atom]:
        out, primals = kept[: len(results)], kept[len(results) :]
        operands = tuple(rules.described(x.type) if here else x for x, here in zip(primals, linear))

        def rule(given: list[Staged]) -> list[Atom]:
            returned = list(primitive.run_rule("transpose", operands, primitive.from_tuple(given)))
            # The rule may leave out the operands that are not linear.
            found = returned if len(returned) < len(linear) else list(compress(returned, linear))
            types = [x.type for x in compress(primals, linear)]
            return rules.all_checked(found, types, f"the transpose rule of {primitive.name!r}")

        return rules.run_rule(rule, [x.type for x in out], [None if c is None else atom_of(c) for c in cotangents])

    override = OverrideGradient(len(results), sum(linear), pull)
    return override.emit(*results, *compress(inputs, linear), *results, *inputs)
