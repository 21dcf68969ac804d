"""Sign analysis: what the definition of a real float shows of its sign, NaN and underflow aside."""

from __future__ import annotations

import enum
from collections.abc import Mapping

from plaingrad.ir import Atom, Var
from plaingrad.passes.copying import definition
from plaingrad.passes.rewriting import number
from plaingrad.primitives import elementwise, ufuncs
from plaingrad.primitives.control import For, carried
from plaingrad.primitives.elementwise import Cast, Multiply, Surrogate, Where
from plaingrad.primitives.products import MatMul
from plaingrad.primitives.reductions import Extremum, Sum
from plaingrad.primitives.shapes import Reshape, StopGradient


class KnownSign(enum.IntEnum):
    """Each implies those before it."""

    ANY = 0
    NONNEGATIVE = 1
    SQUARES = 2  # Its derivative is zero wherever it is, so that its root has a kink there and no pole.
    POSITIVE = 3


def sign_of(atom: Atom, depth: int = 10, assumed: Mapping[Atom, KnownSign] = {}) -> KnownSign:
    if not depth or atom.type.dtype.kind != "f":
        return KnownSign.ANY
    if (known := number(atom)) is not None:
        return KnownSign.POSITIVE if known > 0 else KnownSign.SQUARES if known == 0 else KnownSign.ANY

    def of(operand: Atom) -> KnownSign:
        return sign_of(operand, depth - 1, assumed)

    match definition(atom):
        case (Multiply(), x, y) if x is y:
            return max(of(x), KnownSign.SQUARES)
        case (MatMul(), x, y) if atom.type.size == 1 and _before_reshape(x) is _before_reshape(y):
            return KnownSign.SQUARES
        case (Multiply() | elementwise.divide | ufuncs.minimum, x, y) | (Where(), _, x, y):
            return (first := of(x)) and min(first, of(y))
        case (elementwise.add, x, y):
            least = min(signs := [first := of(x), first and of(y)])
            return KnownSign.POSITIVE if least and KnownSign.POSITIVE in signs else least
        case (ufuncs.maximum, x, y):
            return _without_squares(max(of(x), of(y)))
        case (ufuncs.absolute | ufuncs.sqrt | ufuncs.hypot, x, *_):
            return KnownSign.POSITIVE if of(x) is KnownSign.POSITIVE else KnownSign.NONNEGATIVE
        case (ufuncs.power, x, _):
            return _without_squares(of(x))
        case (ufuncs.exp | ufuncs.exp2 | ufuncs.cosh, _):
            return KnownSign.POSITIVE
        case (primitive, x, *_) if primitive.selects_elements:
            return of(x)
        case (Sum() | Extremum() | Cast() | StopGradient(), x) | (Surrogate(), _, x):
            return of(x)
        case (For(), *_) if isinstance(atom, Var) and atom.node:
            initial, param, following, _ = carried(atom.node)[atom.node.results.index(atom)]
            first = of(initial)
            kept = first and sign_of(following, depth - 1, {**assumed, param: first}) >= first
            return first if kept else KnownSign.ANY
    return assumed.get(atom, KnownSign.ANY)


def _without_squares(sign: KnownSign) -> KnownSign:
    return KnownSign.NONNEGATIVE if sign is KnownSign.SQUARES else sign


def _before_reshape(atom: Atom) -> Atom:
    match definition(atom):
        case (Reshape(), original, *_):
            return _before_reshape(original)
    return atom
