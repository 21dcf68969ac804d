"""The family of elementwise primitives, and those members on which the other primitives' rules rest.

The operands of a node already have the dtypes of the ufunc's loop. They have one shape, except that an
operand may lack leading axes or be statically 1 along an axis.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import numpy as np

from plaingrad.ir import BOOL, ArrayType, Atom, cursor
from plaingrad.ir.types import scalar_type
from plaingrad.primitives import shapes
from plaingrad.primitives.shapes import Axes, Mapped, broadcast, common_shape, or_zeros
from plaingrad.staging.loci import Kind, Locus, poles, tie
from plaingrad.staging.primitive import Builtin
from plaingrad.staging.registry import register
from plaingrad.staging.staged import Input, Int, Operand, Staged, Tangent, Tangents
from plaingrad.staging.traits import Cost

Derivative = Callable[..., Operand]
E = TypeVar("E", bound="Ufunc")

# The primitive of each ufunc that is one.
UFUNCS: dict[np.ufunc, Ufunc] = {}


class Elementwise(Builtin):
    """Calling one promotes and broadcasts its operands as NumPy does."""

    is_speculatable, cost_class = True, Cost.ELEMENTWISE

    def operand_dtypes(self, operands: Sequence[Input]) -> Sequence[np.dtype[Any]]:
        """The dtypes to which the operands are converted: their common one, unless a subclass knows better."""
        from plaingrad.primitives.promotion import result_dtype

        return [result_dtype(*operands)] * len(operands)

    def result_dtype(self, *dtypes: np.dtype[Any]) -> np.dtype[Any]:
        return dtypes[0]

    def __call__(self, *args: Input) -> Staged:
        from plaingrad.primitives.promotion import align_all, convert

        if cursor.builder is None:
            return super().__call__(*args)
        return super().__call__(*align_all(*map(convert, args, self.operand_dtypes(args))))

    def infer(self, *operands: Atom) -> ArrayType:
        widest, dtypes = operands[0].type, []
        for operand in operands:
            each = operand.type
            dtypes.append(each.dtype)
            if each.shape and each.shape != widest.shape:
                widest = ArrayType(common_shape(widest.shape, each.shape), each.dtype) if widest.shape else each
        if (dtype := self.result_dtype(*dtypes)) is widest.dtype:
            return widest
        return ArrayType(widest.shape, dtype) if widest.shape else scalar_type(dtype)

    def vmap(self, args: Sequence[Staged], axes: Axes, size: Int) -> Mapped:
        shape = common_shape(*map(shapes.item_shape, args, axes))
        mapped = [(x, axis) for x, axis in zip(args, axes) if axis is not None]
        to = shapes.axis_within(*max(mapped, key=lambda pair: sum(n != 1 for n in pair[0].type.shape)), shape)
        return Builtin.__call__(self, *(shapes.aligned(x, axis, to, len(shape)) for x, axis in zip(args, axes))), to


class Ufunc(Elementwise):
    """A NumPy ufunc. Each derivative is a partial derivative as a function of the inputs and then the result.

    With no derivatives it is piecewise constant.
    """

    ufunc: ClassVar[np.ufunc]
    derivatives: ClassVar[tuple[Derivative | None, ...]] = ()

    def operand_dtypes(self, operands: Sequence[Input]) -> Sequence[np.dtype[Any]]:
        from plaingrad.primitives.promotion import loop_dtypes

        return loop_dtypes(self.ufunc, operands)

    def result_dtype(self, *dtypes: np.dtype[Any]) -> np.dtype[Any]:
        return _loop_result(self.ufunc, dtypes)

    def compute(self, *operands: Any) -> Any:
        return self.ufunc(*operands)

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Tangents) -> Tangent:
        return chain_rule(tangents, self.derivatives, *primals, out)

    def has_derivative(self, position: int) -> bool:
        return type(self).jvp is not Ufunc.jvp or (bool(self.derivatives) and self.derivatives[position] is not None)


@functools.cache
def _loop_result(ufunc: np.ufunc, dtypes: tuple[np.dtype[Any], ...]) -> np.dtype[Any]:
    *taken, result = ufunc.resolve_dtypes((*dtypes, None))
    if tuple(taken) != dtypes:
        raise TypeError(f"{ufunc.__name__} has no loop for {dtypes}")
    return result


def declare(
    ufunc: np.ufunc,
    *derivatives: Derivative | None,
    expand: Callable[..., Staged] | None = None,
    loci: tuple[Locus, ...] = (),
) -> Ufunc:
    """Register the primitive of `ufunc`. With `expand`, a backend needs no kernel for it."""
    members = {"ufunc": ufunc, "derivatives": derivatives, "expand": expand and staticmethod(expand), "loci": loci}
    return instance(type(ufunc.__name__.title().replace("_", ""), (Ufunc,), members))


def instance(cls: type[E]) -> E:
    """Register a class of `Ufunc`, named after its ufunc, and return its one instance."""
    cls.name, cls.inputs, cls.outputs = cls.ufunc.__name__, ("x", "y")[: cls.ufunc.nin], ("result",)
    UFUNCS[cls.ufunc] = primitive = register(cls)()
    return primitive


def total(terms: Tangents) -> Tangent:
    """The sum of tangents, of which any may be None for zero."""
    present = [term for term in terms if term is not None]
    return functools.reduce(add, present) if present else None


def chain_rule(tangents: Tangents, derivatives: Sequence[Derivative | None], *arguments: Staged) -> Tangent:
    """The sum of each tangent times its partial derivative at the arguments."""
    return total([scale(t, f(*arguments)) for t, f in zip(tangents, derivatives) if t is not None and f is not None])


def is_linear(operand: Staged | ArrayType) -> bool:
    """Whether a `transpose` rule's operand is one that needs a cotangent."""
    return isinstance(operand, ArrayType)


def linear_jvp(primitive: Builtin, primals: Sequence[Staged], out: Staged, tangents: Tangents) -> Tangent:
    """The `jvp` rule of a primitive that is linear in its one input."""
    return primitive(or_zeros(tangents[0], primals[0]))


class Add(Ufunc):
    ufunc = np.add

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Tangents) -> Tangent:
        return total(tangents)

    def transpose(self, operands: Sequence[Any], cotangent: Staged) -> Tangents:
        return [cotangent, cotangent]


class Subtract(Ufunc):
    ufunc = np.subtract

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Tangents) -> Tangent:
        left, right = tangents
        return left if right is None else negative(right) if left is None else subtract(left, right)

    def transpose(self, operands: Sequence[Any], cotangent: Staged) -> Tangents:
        return [cotangent, negative(cotangent)]


class Negative(Ufunc):
    ufunc = np.negative

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Tangents) -> Tangent:
        return negative(or_zeros(tangents[0], out))

    def transpose(self, operands: Sequence[Any], cotangent: Staged) -> Tangents:
        return [negative(cotangent)]


class Multiply(Ufunc):
    ufunc = np.multiply
    derivatives = (lambda x, y, _: y, lambda x, y, _: x)

    def transpose(self, operands: Sequence[Any], cotangent: Staged) -> Tangents:
        x, y = operands
        return [scale(cotangent, y), None] if is_linear(x) else [None, scale(cotangent, x)]


@register
class Scale(Multiply):
    """A product in which zero times anything, inf and NaN too, is zero: that of a (co)tangent and a derivative."""

    name = "scale"
    inputs = ("x", "y")
    outputs = ("result",)

    def compute(self, x: Any, y: Any) -> Any:
        product = np.multiply(x, y)
        return np.where((product != product) & ((x == 0) | (y == 0)), product.dtype.type(0), product)


class Divide(Ufunc):
    ufunc = np.divide
    loci = poles(0, operand=1)

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Tangents) -> Tangent:
        """The partial derivative in the divisor is never formed, since it may overflow where the tangent does not."""
        dx, dy = tangents
        numerator = total([dx, None if dy is None else scale(dy, negative(out))])
        return scale(or_zeros(numerator, out), divide(1, primals[1]))

    def transpose(self, operands: Sequence[Any], cotangent: Staged) -> Tangents:
        return [scale(cotangent, divide(1, operands[1])), None]


@register
class Where(Elementwise):
    name = "where"
    inputs = ("condition", "x", "y")
    outputs = ("result",)
    only_moves = True

    def operand_dtypes(self, operands: Sequence[Input]) -> Sequence[np.dtype[Any]]:
        return BOOL, *super().operand_dtypes(operands[1:])

    def result_dtype(self, *dtypes: np.dtype[Any]) -> np.dtype[Any]:
        if dtypes[0] != BOOL or dtypes[1] != dtypes[2]:
            raise TypeError(f"where has no loop for {dtypes}")
        return dtypes[1]

    def compute(self, condition: Any, x: Any, y: Any) -> Any:
        return np.where(condition, x, y)

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Tangents) -> Tangent:
        return where(primals[0], *(0 if tangent is None else tangent for tangent in tangents[1:]))

    def transpose(self, operands: Sequence[Any], cotangent: Staged) -> Tangents:
        return [None, where(operands[0], cotangent, 0), where(operands[0], 0, cotangent)]


@register
@dataclass(frozen=True)
class Cast(Elementwise):
    """As `astype`. From complex to real, it takes the real part."""

    name = "cast"
    dtype: np.dtype[Any]

    def __call__(self, *args: Input) -> Staged:
        return Builtin.__call__(self, *args)

    def result_dtype(self, *dtypes: np.dtype[Any]) -> np.dtype[Any]:
        return self.dtype

    def compute(self, x: Any) -> Any:
        return np.asarray(x if self.dtype.kind in "bc" else np.real(x)).astype(self.dtype)

    jvp = linear_jvp

    def transpose(self, operands: Sequence[Any], cotangent: Staged) -> Tangents:
        return [Cast(operands[0].dtype)(cotangent)]

    @property
    def loci(self) -> tuple[Locus, ...]:  # type: ignore[override]
        return (Locus(Kind.EQUALITY),) if self.dtype == BOOL else ()


@register
class Surrogate(Elementwise):
    """Returns `value`, with the derivatives of `model`, which equals it but for rounding."""

    name, inputs, outputs = "surrogate", ("value", "model"), ("result",)
    differentiable_inputs = (1,)

    def compute(self, *operands: Any) -> Any:
        return np.broadcast_arrays(*operands)[0]

    def expand(self, value: Staged, model: Staged) -> Staged:
        return broadcast(value, common_shape(value.type.shape, model.type.shape))

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Tangents) -> Tangent:
        return tangents[1]


add, subtract = instance(Add), instance(Subtract)
negative: Ufunc = instance(Negative)
multiply = instance(Multiply)
divide: Ufunc = instance(Divide)
scale: Ufunc = Scale()
where = Where()

equal, not_equal = declare(np.equal, loci=tie(Kind.EQUALITY)), declare(np.not_equal, loci=tie(Kind.EQUALITY))
less, less_equal = declare(np.less, loci=tie(Kind.INEQUALITY)), declare(np.less_equal, loci=tie(Kind.INEQUALITY))
greater = declare(np.greater, expand=lambda x, y: less(y, x), loci=less.loci)
greater_equal = declare(np.greater_equal, expand=lambda x, y: less_equal(y, x), loci=less.loci)

# On bools these are the logical operations.
bitwise_and, bitwise_or, bitwise_xor = declare(np.bitwise_and), declare(np.bitwise_or), declare(np.bitwise_xor)
invert = declare(np.invert)
