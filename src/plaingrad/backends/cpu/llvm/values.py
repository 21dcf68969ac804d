"""Operands of LLVM IR, whose Python operators emit instructions, and typed places in memory."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn, TypeAlias

from plaingrad.backends.cpu.llvm.types import I8, VOID, Type

if TYPE_CHECKING:
    from plaingrad.backends.cpu.llvm.instructions import Instructions

ValueLike: TypeAlias = "Value | int | float"
_Operator: TypeAlias = "Callable[[Value, ValueLike], Value]"


def _arithmetic(on_ints: str | None, on_floats: str | None = None) -> tuple[_Operator, _Operator]:
    """An operator and its reflection."""

    def opcode(type: Type) -> str:
        chosen = on_floats if type.is_float else on_ints
        if chosen is None:
            raise TypeError(f"{on_ints or on_floats} does not apply to {type}")
        return chosen

    return (
        lambda self, other: self.function.binary(opcode(self.type), self, other),
        lambda self, other: self.function.binary(opcode(self.type), other, self),
    )


def _comparison(on_ints: str, on_floats: str) -> _Operator:
    return lambda self, other: self.function.compare(on_floats if self.type.is_float else on_ints, self, other)


class Value:
    """A typed operand of one function.

    Operators on integers are signed and wrap, and `//` and `%` truncate as in C. Those on floats follow IEEE 754.
    A Python number takes the type of the other operand, and a scalar that meets a vector is splatted.
    `==` is Python's identity, so that values can be keys: `eq` and `ne` emit the comparisons.
    """

    __slots__ = ("function", "name", "type")

    def __init__(self, function: Instructions, type: Type, name: str) -> None:
        self.function = function
        self.type = type
        self.name = name

    def __repr__(self) -> str:
        return f"{self.type.text} {self.name}"

    def __bool__(self) -> NoReturn:
        raise TypeError(f"{self} is known only at run time: branch on it with Function.if_")

    __add__, __radd__ = _arithmetic("add", "fadd")
    __sub__, __rsub__ = _arithmetic("sub", "fsub")
    __mul__, __rmul__ = _arithmetic("mul", "fmul")
    __truediv__, __rtruediv__ = _arithmetic(None, "fdiv")
    __floordiv__, __rfloordiv__ = _arithmetic("sdiv")
    __mod__, __rmod__ = _arithmetic("srem", "frem")
    __and__, __rand__ = _arithmetic("and")
    __or__, __ror__ = _arithmetic("or")
    __xor__, __rxor__ = _arithmetic("xor")
    __lshift__, __rlshift__ = _arithmetic("shl")
    __rshift__, __rrshift__ = _arithmetic("ashr")
    __lt__ = _comparison("slt", "olt")
    __le__ = _comparison("sle", "ole")
    __gt__ = _comparison("sgt", "ogt")
    __ge__ = _comparison("sge", "oge")
    eq = _comparison("eq", "oeq")
    ne = _comparison("ne", "une")

    def __neg__(self) -> Value:
        return self.function.assign(self.type, f"fneg {self}") if self.type.is_float else 0 - self

    def __invert__(self) -> Value:
        return self ^ -1


class Variable:
    """A typed place in memory: reading `value` emits a load, and setting it a store."""

    __slots__ = ("address", "type")

    def __init__(self, type: Type, address: Value) -> None:
        self.type = type
        self.address = address

    @property
    def value(self) -> Value:
        return self.address.function.load(self.type, self.address)

    @value.setter
    def value(self, new: ValueLike) -> None:
        function = self.address.function
        function.store(function.coerce(new, self.type), self.address)

    def atomic_load(self, order: str = "seq_cst") -> Value:
        text = f"load atomic {self.type}, {self.address} {order}, align {self.type.itemsize}"
        return self.address.function.assign(self.type, text)

    def atomic_store(self, new: ValueLike, order: str = "seq_cst") -> None:
        function = self.address.function
        stored = function.coerce(new, self.type)
        function.emit(f"store atomic {stored}, {self.address} {order}, align {self.type.itemsize}")

    def atomic_update(self, operation: str, operand: ValueLike, order: str = "seq_cst") -> Value:
        """Apply `add`, `xchg`, `max` or another operation of `atomicrmw`, and give the value from before."""
        function = self.address.function
        text = f"atomicrmw {operation} {self.address}, {function.coerce(operand, self.type)} {order}"
        return function.assign(self.type, text)

    def compare_exchange(self, expected: ValueLike, new: ValueLike) -> Value:
        """Store `new` if the place holds `expected`, as one atomic step, and give the value from before."""
        function = self.address.function
        operands = f"{function.coerce(expected, self.type)}, {function.coerce(new, self.type)}"
        pair = function.assign(VOID, f"cmpxchg {self.address}, {operands} seq_cst seq_cst").name
        return function.assign(self.type, f"extractvalue {{{self.type}, i1}} {pair}, 0")


class Struct:
    """A layout of named scalar fields, aligned as C aligns them."""

    def __init__(self, **fields: Type) -> None:
        self.types = fields
        self.offsets: dict[str, int] = {}
        end = 0
        for name, type in fields.items():
            self.offsets[name] = end + -end % type.itemsize
            end = self.offsets[name] + type.itemsize
        self.size = end + -end % 8

    def at(self, address: Value) -> StructRef:
        return StructRef(self, address)


class StructRef:
    """A `Struct` at an address: `record.x` loads a field, `record.x = v` stores it, and `record["x"]` is its place."""

    _struct: Struct
    address: Value

    def __init__(self, struct: Struct, address: Value) -> None:
        vars(self).update(_struct=struct, address=address)

    def __getitem__(self, name: str) -> Variable:
        place = self.address.function.gep(I8, self.address, self._struct.offsets[name])
        return Variable(self._struct.types[name], place)

    def __getattr__(self, name: str) -> Value:
        if name not in self._struct.types:
            raise AttributeError(name)
        return self[name].value

    def __setattr__(self, name: str, new: ValueLike) -> None:
        self[name].value = new
