"""The straight-line instructions of LLVM IR: arithmetic, casts, vectors, memory and calls."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from plaingrad.backends.cpu.llvm.types import I1, I8, I32, I64, PTR, VOID, Type, global_name
from plaingrad.backends.cpu.llvm.values import Value, ValueLike, Variable

if TYPE_CHECKING:
    from plaingrad.backends.cpu.llvm.builder import Module

# Each inlined call may add blocks, and allocating registers costs the product of the blocks and the live values.
MOST_INLINED_SCALAR_CALLS = 32


@dataclass(frozen=True)
class Prototype:
    """The name and type of a function. A call to it declares it, unless the module defines it."""

    name: str
    result: Type
    parameters: tuple[Type, ...] = ()
    attributes: str = "nounwind"
    variadic: bool = False

    @property
    def parameter_list(self) -> str:
        return ", ".join([type.text for type in self.parameters] + ["..."] * self.variadic)


class Instructions:
    """Appends instructions to the body of a function. `FunctionBuilder` adds control flow."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self._allocas: list[str] = []
        self._lines: list[object] = []
        self._count = 0
        self._inlined = 0

    def emit(self, instruction: object) -> None:
        """Append any instruction that has no result. Its text is taken when the module is printed."""
        self._lines.append(instruction)

    def assign(self, type: Type, instruction: str) -> Value:
        """Append any instruction whose result has `type`."""
        result = self._fresh(type)
        self.emit(f"{result.name} = {instruction}")
        return result

    def _fresh(self, type: Type) -> Value:
        self._count += 1
        return Value(self, type, f"%v{self._count}")

    # Constants.

    def const(self, type: Type, number: float) -> Value:
        return Value(self, type, type.literal(number))

    def const_vector(self, element: Type, numbers: Sequence[float]) -> Value:
        lanes = ", ".join(f"{element} {element.literal(number)}" for number in numbers)
        return Value(self, element.vector(len(numbers)), f"<{lanes}>")

    def poison(self, type: Type) -> Value:
        return Value(self, type, "poison")

    def address_of(self, symbol: str | Prototype) -> Value:
        """The address of a function, or of data that the module defines or declares."""
        if isinstance(symbol, Prototype):
            self.module.declare(symbol)
            symbol = symbol.name
        return Value(self, PTR, global_name(symbol))

    def string(self, text: str) -> Value:
        """The address of `text` in UTF-8, with a zero byte after it."""
        return self.address_of(self.module.constant(text.encode(errors="backslashreplace") + b"\0", align=1))

    def coerce(self, operand: ValueLike, type: Type) -> Value:
        """`operand` as a value of `type`: a number becomes a constant and a scalar is splatted. Nothing is cast."""
        if not isinstance(operand, Value):
            return self.const(type, operand)
        if operand.type is type or operand.type == type:
            return operand
        if type.lanes is not None and operand.type == type.element:
            return self.splat(operand, type.lanes)
        raise TypeError(f"expected {type}, not {operand}")

    def unify(self, *operands: ValueLike) -> list[Value]:
        """The operands in their common type. Python numbers alone are i64."""
        types = [operand.type for operand in operands if isinstance(operand, Value)]
        common = max(types, key=lambda type: type.lanes or 0, default=I64)
        return [self.coerce(operand, common) for operand in operands]

    # Arithmetic.

    def binary(self, opcode: str, left: ValueLike, right: ValueLike) -> Value:
        """Any binary instruction, with its flags: `udiv`, `lshr`, `add nsw`, `fadd reassoc`."""
        a, b = self.unify(left, right)
        return self.assign(a.type, f"{opcode} {a}, {b.name}")

    def compare(self, predicate: str, left: ValueLike, right: ValueLike) -> Value:
        """`icmp` or `fcmp`, by the type of the operands."""
        a, b = self.unify(left, right)
        opcode = "fcmp" if a.type.is_float else "icmp"
        return self.assign(I1.vector(a.type.lanes), f"{opcode} {predicate} {a}, {b.name}")

    def select(self, condition: Value, if_true: ValueLike, if_false: ValueLike) -> Value:
        a, b = self.unify(if_true, if_false)
        type = a.type.vector(condition.type.lanes or a.type.lanes)
        return self.assign(type, f"select {condition}, {self.coerce(a, type)}, {self.coerce(b, type)}")

    def math(self, name: str, *operands: ValueLike) -> Value:
        """An intrinsic whose operands and result share a type: `sqrt`, `fabs`, `fmuladd`, `smin`, `umax`."""
        values = self.unify(*operands)
        return self.intrinsic(f"{name}.{values[0].type.suffix}", values[0].type, *values)

    def min(self, left: ValueLike, right: ValueLike) -> Value:
        """The lesser of two signed integers."""
        return self.math("smin", left, right)

    def max(self, left: ValueLike, right: ValueLike) -> Value:
        """The greater of two signed integers."""
        return self.math("smax", left, right)

    def with_overflow(self, operation: str, left: ValueLike, right: ValueLike) -> tuple[Value, Value]:
        """The wrapped result of `sadd`, `ssub`, `smul` or an unsigned twin, and whether it overflowed."""
        a, b = self.unify(left, right)
        flag = I1.vector(a.type.lanes)
        pair, name = f"{{{a.type}, {flag}}}", f"llvm.{operation}.with.overflow.{a.type.suffix}"
        self.module.declare_text(name, f"declare {pair} @{name}({a.type}, {a.type})")
        both = self.assign(VOID, f"call {pair} @{name}({a}, {b})").name
        result = self.assign(a.type, f"extractvalue {pair} {both}, 0")
        return result, self.assign(flag, f"extractvalue {pair} {both}, 1")

    def cast(self, opcode: str, value: Value, type: Type) -> Value:
        """A cast of each lane to the element of `type`: `sext`, `zext`, `trunc`, `sitofp`, `fpext`, `ptrtoint`."""
        target = type.vector(value.type.lanes)
        return value if target == value.type else self.assign(target, f"{opcode} {value} to {target}")

    def bitcast(self, value: Value, type: Type) -> Value:
        return self.assign(type, f"bitcast {value} to {type}")

    # Vectors.

    def splat(self, scalar: Value, lanes: int) -> Value:
        return self.shuffle(self.insert(self.poison(scalar.type.vector(lanes)), scalar, 0), None, [0] * lanes)

    def extract(self, vector: Value, lane: Value | int) -> Value:
        return self.assign(vector.type.element, f"extractelement {vector}, {self._index(lane)}")

    def insert(self, vector: Value, scalar: ValueLike, lane: Value | int) -> Value:
        element = self.coerce(scalar, vector.type.element)
        return self.assign(vector.type, f"insertelement {vector}, {element}, {self._index(lane)}")

    def shuffle(self, first: Value, second: Value | None, lanes: Sequence[int]) -> Value:
        """The chosen lanes of `first` followed by `second`."""
        other = self.poison(first.type) if second is None else second
        mask = self.const_vector(I32, lanes)
        return self.assign(first.type.vector(len(lanes)), f"shufflevector {first}, {other}, {mask}")

    def reduce(self, opcode: str, vector: Value) -> Value:
        """Fold a power of two of lanes with a binary instruction, by halves, so that the order is fixed."""
        while (lanes := vector.type.lanes or 1) > 1:
            low, high = range(lanes // 2), range(lanes // 2, lanes)
            vector = self.binary(opcode, self.shuffle(vector, None, low), self.shuffle(vector, None, high))
        return self.extract(vector, 0)

    def first_lanes(self, count: Value, lanes: int) -> Value:
        """The mask of the lanes below `count`, an i64 of any sign and size."""
        clamped = self.cast("trunc", self.max(self.min(count, lanes), 0), I32)
        return self.const_vector(I32, range(lanes)) < clamped

    # Memory. An access assumes the alignment of one element, unless it is told otherwise.

    def alloca(self, type: Type, count: int = 1, align: int | None = None) -> Value:
        """Room on the stack for the whole call. It is made in the entry block, so a loop reuses it."""
        result = self._fresh(PTR)
        alignment = "" if align is None else f", align {align}"
        self._allocas.append(f"{result.name} = alloca {type if count == 1 else f'[{count} x {type}]'}{alignment}")
        return result

    def variable(self, type: Type, initial: ValueLike | None = None) -> Variable:
        """A mutable local, set to `initial` at this point. It lives in a register from level 1 up."""
        variable = Variable(type, self.alloca(type))
        if initial is not None:
            variable.value = initial
        return variable

    def gep(self, element: Type, pointer: Value, index: Value | int) -> Value:
        """The address `index` elements past `pointer`. A vector of indices gives a vector of addresses."""
        offset = self._index(index)
        if offset.name == "0":
            return pointer
        type = PTR.vector(pointer.type.lanes or offset.type.lanes)
        return self.assign(type, f"getelementptr {element}, {pointer}, {offset}")

    def load(self, type: Type, pointer: Value, align: int | None = None) -> Value:
        return self.assign(type, f"load {type}, {pointer}, align {align or type.itemsize}")

    def store(self, value: Value, pointer: Value, align: int | None = None) -> None:
        self.emit(f"store {value}, {pointer}, align {align or value.type.itemsize}")

    def masked_load(self, type: Type, pointer: Value, mask: Value, fill: ValueLike = 0) -> Value:
        """Load the lanes in `mask`, and touch no others. A vector of pointers makes it a gather."""
        name = "load" if pointer.type.lanes is None else "gather"
        overload = f"masked.{name}.{type.suffix}.{pointer.type.suffix}"
        loaded = self.intrinsic(overload, type, pointer, mask, self.coerce(fill, type))
        # LLVM merges a later select on the same mask into the load, and so moves the load past any store between.
        return self.assign(type, f"freeze {loaded}")

    def masked_store(self, value: Value, pointer: Value, mask: Value) -> None:
        """Store the lanes in `mask`, and touch no others. A vector of pointers makes it a scatter."""
        name = "store" if pointer.type.lanes is None else "scatter"
        self.intrinsic(f"masked.{name}.{value.type.suffix}.{pointer.type.suffix}", VOID, value, pointer, mask)

    def memcpy(self, target: Value, source: Value, size: Value | int) -> None:
        self.intrinsic("memcpy.p0.p0.i64", VOID, target, source, self._index(size), self.const(I1, 0))

    def memmove(self, target: Value, source: Value, size: Value | int) -> None:
        self.intrinsic("memmove.p0.p0.i64", VOID, target, source, self._index(size), self.const(I1, 0))

    def memzero(self, target: Value, size: Value | int) -> None:
        self.intrinsic("memset.p0.i64", VOID, target, self.const(I8, 0), self._index(size), self.const(I1, 0))

    def _index(self, index: Value | int) -> Value:
        return index if isinstance(index, Value) else self.const(I64, index)

    # Calls.

    def call(self, callee: Prototype, *arguments: ValueLike) -> Value:
        return self.call_pointer(self.address_of(callee), callee, *arguments)

    def call_pointer(self, pointer: Value, signature: Prototype, *arguments: ValueLike) -> Value:
        """Call the function at `pointer`, which has the type of `signature`."""
        fixed = len(signature.parameters)
        if len(arguments) < fixed or (len(arguments) > fixed and not signature.variadic):
            raise TypeError(f"{signature.name} takes {fixed} arguments, not {len(arguments)}")
        values = [self.coerce(argument, type) for argument, type in zip(arguments, signature.parameters)]
        values += [self.unify(extra)[0] for extra in arguments[fixed:]]
        type = f"{signature.result} ({signature.parameter_list})" if signature.variadic else signature.result.text
        text = f"call {type} {pointer.name}({', '.join(map(repr, values))})"
        if "alwaysinline" in signature.attributes and all(value.type.lanes is None for value in values):
            self._inlined += 1
            text += " noinline" if self._inlined > MOST_INLINED_SCALAR_CALLS else ""
        if signature.result != VOID:
            return self.assign(signature.result, text)
        self.emit(text)
        return self.poison(VOID)

    def intrinsic(self, name: str, result: Type, *arguments: Value) -> Value:
        """Call `llvm.NAME`, where `name` includes the suffixes of its overload."""
        return self.call(Prototype(f"llvm.{name}", result, tuple(value.type for value in arguments)), *arguments)
