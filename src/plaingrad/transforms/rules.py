"""What forward and reverse mode share: finding a node's rule, and staging rules that users wrote."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import compress

from plaingrad.ir import ArrayType, Atom, Const, Location, Node, Region, Var, cursor, is_inexact, size_atom, static_part
from plaingrad.primitives.checks import require
from plaingrad.primitives.cloning import Cloner, inline
from plaingrad.primitives.control import conform, trace
from plaingrad.primitives.elementwise import Divide, Multiply, divide, equal, scale
from plaingrad.primitives.products import MatMul, scale_matmul
from plaingrad.primitives.promotion import convert
from plaingrad.primitives.reductions import sum_to_shape
from plaingrad.primitives.shapes import Broadcast, broadcast, zeros
from plaingrad.staging.errors import DifferentiationError
from plaingrad.staging.primitive import Builtin, Primitive
from plaingrad.staging.staged import Input, Staged, atom_of, lift, staged_size, wrap
from plaingrad.transforms.activity import Activity

Tangents = Sequence[Atom | None]  # Or cotangents. None is zero.
FlatRule = Callable[[list[Staged]], Sequence[Input]]  # A linear function, from one list of those to another.


def choose_rule(primitive: Primitive, *names: str) -> str | None:
    """The first of these rules that the object has, else the first that its class has."""
    on_object = dict(primitive.overrides)
    return next((name for name in names if name in on_object), None) or next(filter(primitive.own_rule, names), None)


def is_ours(primitive: Primitive, rule: str) -> bool:
    """Whether the rule follows the conventions of `Builtin`."""
    return isinstance(primitive, Builtin) and rule not in dict(primitive.overrides)


def missing_rule(node: Node) -> DifferentiationError:
    explain: Callable[[Location], DifferentiationError] | None = getattr(node.primitive, "no_derivative", None)
    if explain is not None:
        return explain(node.location)
    problem = f"the result depends on the primitive {node.primitive.name!r}, which has no derivative"
    remedy = "Give it a jvp rule or an expand rule, or hold it constant with pg.stop_gradient."
    return DifferentiationError(node.location.describe(problem, remedy))


def require_explicit_inputs(node: Node, activity: Activity) -> None:
    """Refuse a function with a custom rule that reads an active value of which the rule knows nothing."""
    if activity.among(node.regions[0].free):
        raise closure_error(node.primitive.name, node.location)


def closure_error(wrapper: str, location: Location) -> DifferentiationError:
    problem = f"a {wrapper} function closes over a value that is being differentiated"
    remedy = "Pass the value as an argument, or hold it constant with pg.stop_gradient."
    return DifferentiationError(location.describe(f"{problem}, so its rule cannot give the derivative", remedy))


def expansion(primitive: Primitive, inputs: Sequence[Atom]) -> Region:
    """The primitive's `expand` rule, as a region with a parameter for each input."""

    def expand(*params: Staged) -> Sequence[Staged]:
        # Sizes and constants stay what they are, since types may name them.
        operands = [wrap(a) if isinstance(a, Const) or a.type.dtype.kind == "i" else p for a, p in zip(inputs, params)]
        return primitive.as_tuple(primitive.run_rule("expand", *operands))

    return trace(expand, [atom.type for atom in inputs])


def zeros_like(like: ArrayType) -> Atom:
    return atom_of(zeros(like.shape, like.dtype))


def unless_zero(tangent: Staged) -> Staged | None:
    atom = tangent.atom
    if isinstance(atom, Var) and atom.node is not None and isinstance(atom.node.primitive, Broadcast):
        atom = atom.node.inputs[0]
    return None if not is_inexact(tangent.dtype) or (isinstance(atom, Const) and not atom.value.any()) else tangent


def described(like: ArrayType) -> ArrayType:
    """The type as rules see it, with staged sizes."""
    return ArrayType(map(staged_size, like.shape), like.dtype)


def fit(value: Input, to: ArrayType) -> Atom:
    """A (co)tangent that one of our rules returned, summed or broadcast to the type that it must have."""
    staged = wrap(value) if isinstance(value, Atom) else lift(value)
    if staged.type == to:
        return atom_of(staged)
    rank = min(staged.ndim, to.ndim)
    shared = zip(staged.type.shape[staged.ndim - rank :], to.shape[to.ndim - rank :])
    kept = [1 if own == 1 else size for own, size in shared]
    return atom_of(broadcast(convert(sum_to_shape(staged, kept), to.dtype), to.shape))


def checked(value: Input, to: ArrayType, rule: str) -> Atom:
    """A value that a user's rule returned, which must have the shape of `to` unless it is a constant scalar."""
    staged = convert(value if isinstance(value, int | float | complex) else lift(value), to.dtype)
    if isinstance(staged.atom, Const) and not staged.ndim:
        return atom_of(broadcast(staged, to.shape))
    pairs = [(own, size) for own, size in zip(staged.type.shape, to.shape) if own != size]
    if staged.ndim != to.ndim or any(type(own) is type(size) is int for own, size in pairs):
        problem = f"{rule} returned the shape {static_part(staged.type).shape} where {static_part(to).shape} is needed"
        raise ValueError(cursor.location.describe(problem))
    for own, size in pairs:
        found, needed = wrap(size_atom(own)), wrap(size_atom(size))
        message = rule.replace("{", "{{").replace("}", "}}") + " returned the size {} where {} is needed"
        require(equal(found, needed), ValueError, message, found, needed)
    return conform(staged, to)


def all_checked(values: Iterable[Input | None], types: Sequence[ArrayType], rule: str) -> list[Atom]:
    """A user's (co)tangents, one for each type. None is zero, as is any for a type that has no derivative."""
    values = list(values)
    if len(values) != len(types):
        raise TypeError(cursor.location.describe(f"{rule} returned {len(values)} values where {len(types)} are needed"))
    return [
        checked(value, to, rule) if value is not None and to.dtype.kind in "fc" else zeros_like(to)
        for value, to in zip(values, types)
    ]


def trace_rule(rule: FlatRule, types: Sequence[ArrayType], present: Sequence[bool]) -> Region:
    """A user's rule, as a region of the (co)tangents that are `present`. The rule gets real zeros for the others."""

    def with_zeros(*params: Staged) -> Sequence[Input]:
        given = iter(params)
        return rule([next(given) if here else wrap(zeros_like(like)) for like, here in zip(types, present)])

    region = trace(with_zeros, compress(types, present))
    return _Scaling(Activity(region, region.params, ())).region(region)


def run_rule(rule: FlatRule, types: Sequence[ArrayType], derivatives: Tangents) -> list[Atom]:
    """Emit a user's rule on (co)tangents of these types, any of which may be None for zero."""
    region = trace_rule(rule, types, [atom is not None for atom in derivatives])
    return inline(region, [conform(atom, like) for atom, like in zip(derivatives, types) if atom is not None])


class _Scaling(Cloner):
    """Makes zero times anything zero in the products that take a (co)tangent."""

    def __init__(self, activity: Activity) -> None:
        super().__init__()
        self.varied = activity.varied

    def node(self, node: Node) -> Sequence[Atom]:
        if self.varied.isdisjoint(node.inputs) or node.primitive.overrides:
            return super().node(node)
        inputs = self.inputs(node)
        if type(node.primitive) is Multiply:
            return scale.emit(*inputs)
        if type(node.primitive) is MatMul:
            return scale_matmul.emit(*inputs)
        if type(node.primitive) is Divide and node.inputs[1] not in self.varied:
            return scale.emit(inputs[0], atom_of(divide(1, wrap(inputs[1]))))
        return super().node(node)
