"""Modules and functions of LLVM IR, written as text, with structured control flow.

For example:

    module = Module()
    f = module.function(Prototype("total", F64, (PTR, I64)), exported=True)
    numbers, count = f.parameters
    total = f.variable(F64, 0)
    with f.range(0, count) as i:
        total.value += f.load(F64, f.gep(F64, numbers, i))
    f.ret(total.value)
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Protocol

from plaingrad.backends.cpu.llvm.instructions import Instructions, Prototype
from plaingrad.backends.cpu.llvm.types import VOID, Type, global_name, quote
from plaingrad.backends.cpu.llvm.values import Value, ValueLike

__all__ = ["FunctionBuilder", "LoopBlocks", "Module", "Phi", "Prototype", "Provider"]

_BRANCH_WEIGHTS = {
    None: "",
    True: ', !prof !{!"branch_weights", i32 2000, i32 1}',
    False: ', !prof !{!"branch_weights", i32 1, i32 2000}',
}


class Provider(Protocol):
    def __getitem__(self, name: str) -> int:
        """The address of a symbol, which the linker asks for when it needs it."""


class Module:
    """One unit of compilation. `str` gives its text, which holds no address and so is the same in any process."""

    def __init__(self) -> None:
        self.exports: list[str] = []
        self.imports: dict[str, int | Provider] = {}  # for symbols that neither this module nor the process has
        self._definitions: dict[str, object] = {}
        self._declarations: dict[str, str] = {}
        self._constants: dict[tuple[bytes, int], str] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._definitions

    def __len__(self) -> int:
        return len(self._definitions)

    def __str__(self) -> str:
        declarations = [text for name, text in self._declarations.items() if name not in self._definitions]
        return "\n".join([*declarations, *map(str, self._definitions.values()), ""])

    def fresh_name(self, stem: str) -> str:
        """A name for the next definition."""
        return f"{stem}.{len(self._definitions)}"

    def function(self, signature: Prototype, *, exported: bool = False) -> FunctionBuilder:
        """Start a new function."""
        if signature.name in self:
            raise ValueError(f"{signature.name} is already defined")
        function = self._definitions[signature.name] = FunctionBuilder(self, signature)
        if exported:
            self.exports.append(signature.name)
        return function

    def define(self, signature: Prototype, body: Callable[..., ValueLike | None]) -> Prototype:
        """Define a function unless it is there already. `body(f, *parameters)` emits it and gives its result."""
        if signature.name not in self:
            function = self.function(signature)
            result = body(function, *function.parameters)
            if result is not None or signature.result == VOID:
                function.ret(result)
        return signature

    def export(self, signature: Prototype, body: Callable[..., ValueLike | None]) -> Prototype:
        """Define a function as `define` does, and make its address known to the linker."""
        self.exports.append(signature.name)
        return self.define(signature, body)

    def define_text(self, name: str, text: str) -> None:
        """Add a definition that is written by hand, unless `name` is there already."""
        self._definitions.setdefault(name, text)

    def declare(self, signature: Prototype) -> None:
        if signature.name not in self._declarations:
            head = f"{signature.result} {global_name(signature.name)}({signature.parameter_list})"
            self.declare_text(signature.name, f"declare {head} {signature.attributes}")

    def declare_text(self, name: str, text: str) -> None:
        self._declarations.setdefault(name, text)

    def declare_data(self, name: str) -> str:
        """Declare data that lies outside the module, and give its name for `FunctionBuilder.address_of`."""
        self.declare_text(name, f"{global_name(name)} = external global i8")
        return name

    def constant(self, data: bytes, align: int = 64) -> str:
        """The name of a private, read-only copy of `data`."""
        if (data, align) not in self._constants:
            name = self._constants[data, align] = f"constant.{len(self._constants)}"
            initial = f"[{len(data)} x i8] c{quote(data)}"
            self.define_text(name, f"@{name} = private unnamed_addr constant {initial}, align {align}")
        return self._constants[data, align]

    def final_loop(self) -> str:
        """The name of the metadata for a loop that LLVM is to leave as it is."""
        hints = '!{!"llvm.loop.unroll.disable"}, !{!"llvm.loop.isvectorized", i32 1}'
        self.define_text("!0", f"!0 = distinct !{{!0, {hints}}}")
        return "!0"

    def storage(self, name: str, size: int, *, exported: bool = False) -> str:
        """Define `size` writable bytes, zero at first and aligned to a cache line, and give their name."""
        if exported and name not in self:
            self.exports.append(name)
        linkage = "" if exported else "internal "
        self.define_text(name, f"{global_name(name)} = {linkage}global [{size} x i8] zeroinitializer, align 64")
        return name


class Phi(Value):
    """A value that depends on the block that control came from. It takes new edges until it is printed."""

    __slots__ = ("edges",)

    def __init__(self, result: Value) -> None:
        super().__init__(result.function, result.type, result.name)
        self.edges: list[str] = []

    def add(self, operand: ValueLike, block: str) -> None:
        value = operand if isinstance(operand, Value) else self.function.const(self.type, operand)
        if value.type != self.type:
            raise TypeError(f"expected {self.type}, not {value}")
        self.edges.append(f"[{value.name}, %{block}]")


@dataclass(frozen=True)
class _PhiLine:
    phi: Phi

    def __str__(self) -> str:
        return f"{self.phi.name} = phi {self.phi.type} {', '.join(self.phi.edges)}"


@dataclass(frozen=True)
class LoopBlocks:
    """The ways out of a `FunctionBuilder.loop`. `f.jump(loop.head)` continues it, and `f.jump(loop.end)` breaks it."""

    function: FunctionBuilder
    head: str
    end: str

    def exit_if(self, condition: Value, likely: bool | None = None) -> None:
        rest = self.function.new_block()
        self.function.branch(condition, self.end, rest, likely)
        self.function.start(rest)


class FunctionBuilder(Instructions):
    """A function being written. Code after a jump or a return is allowed, and is dead."""

    def __init__(self, module: Module, signature: Prototype) -> None:
        super().__init__(module)
        self.signature = signature
        self.parameters = [self._fresh(type) for type in signature.parameters]
        self.parameter_attributes: dict[int, str] = {}  # by position, such as "noalias"
        self._block: str | None = "entry"

    def __str__(self) -> str:
        signature = self.signature
        linkage = "" if signature.name in self.module.exports else "internal "
        parameters = ", ".join(
            f"{value.type} {self.parameter_attributes.get(position, '')} {value.name}"
            for position, value in enumerate(self.parameters)
        )
        head = f"define {linkage}{signature.result} {global_name(signature.name)}({parameters}) {signature.attributes}"
        ending = [] if self._block is None else ["ret void" if signature.result == VOID else "unreachable"]
        return "\n  ".join([head + " {\nentry:", *self._allocas, *map(str, self._lines), *ending]) + "\n}"

    @property
    def length(self) -> int:
        """The instructions and labels so far."""
        return len(self._lines)

    def emit(self, instruction: object) -> None:
        if self._block is None:
            self.start(self.new_block())
        self._lines.append(instruction)

    # Blocks, by their labels.

    @property
    def block(self) -> str:
        """The block that the next instruction goes to."""
        return self._block or self.start(self.new_block())

    def new_block(self) -> str:
        self._count += 1
        return f"b{self._count}"

    def start(self, block: str) -> str:
        """Go on in `block`. The current block falls through to it, unless it has ended."""
        self.jump(block)
        self._lines.append(f"{block}:")
        self._block = block
        return block

    def _end_block(self, terminator: str) -> None:
        self.emit(terminator)
        self._block = None

    def jump(self, block: str) -> None:
        if self._block is not None:
            self._end_block(f"br label %{block}")

    def branch(self, condition: Value, if_true: str, if_false: str, likely: bool | None = None) -> None:
        self._end_block(f"br {condition}, label %{if_true}, label %{if_false}{_BRANCH_WEIGHTS[likely]}")

    def switch(self, value: Value, cases: Mapping[int, str], default: str) -> None:
        table = " ".join(f"{self.const(value.type, key)}, label %{block}" for key, block in cases.items())
        self._end_block(f"switch {value}, label %{default} [{table}]")

    def ret(self, result: ValueLike | None = None) -> None:
        self._end_block("ret void" if result is None else f"ret {self.coerce(result, self.signature.result)}")

    def phi(self, type: Type, *edges: tuple[ValueLike, str]) -> Phi:
        """A phi, which must come first in its block, with the (value, block) edges that are known so far."""
        phi = Phi(self._fresh(type))
        for operand, block in edges:
            phi.add(operand, block)
        self.emit(_PhiLine(phi))
        return phi

    # Structured control flow.

    @contextmanager
    def if_(self, condition: Value, likely: bool | None = None) -> Iterator[None]:
        body, end = self.new_block(), self.new_block()
        self.branch(condition, body, end, likely)
        self.start(body)
        yield
        self.start(end)

    def ret_if(self, condition: Value, result: ValueLike | None = None, likely: bool | None = None) -> None:
        """A guard clause. A result that takes code to make belongs inside an `if_`."""
        with self.if_(condition, likely):
            self.ret(result)

    def jump_if(self, condition: Value, block: str, likely: bool | None = None) -> None:
        with self.if_(condition, likely):
            self.jump(block)

    @contextmanager
    def if_else(
        self, condition: Value, likely: bool | None = None
    ) -> Iterator[tuple[AbstractContextManager[None], AbstractContextManager[None]]]:
        """`with f.if_else(c) as (then, otherwise):`, and inside it `with then:` and `with otherwise:`."""
        if_true, if_false, end = self.new_block(), self.new_block(), self.new_block()
        self.branch(condition, if_true, if_false, likely)
        yield self._arm(if_true, end), self._arm(if_false, end)
        self.start(end)

    @contextmanager
    def _arm(self, block: str, end: str) -> Iterator[None]:
        self.start(block)
        yield
        self.jump(end)

    @contextmanager
    def loop(self) -> Iterator[LoopBlocks]:
        """Repeat the body until it leaves by `LoopBlocks.exit_if`, a jump or a return."""
        loop = LoopBlocks(self, self.new_block(), self.new_block())
        self.start(loop.head)
        yield loop
        self.jump(loop.head)
        self.start(loop.end)

    @contextmanager
    def while_(self, condition: Callable[[], Value]) -> Iterator[LoopBlocks]:
        with self.loop() as loop:
            loop.exit_if(~condition())
            yield loop

    @contextmanager
    def range(
        self, start: Value | int, stop: Value | int, step: Value | int = 1, *, is_final: bool = False
    ) -> Iterator[Value]:
        """Count as Python's `range` does. A step that is a `Value` must be positive, and no index may overflow.

        LLVM neither unrolls nor vectorises a loop that `is_final`.
        """
        first, limit, stride = self.unify(start, stop, step)
        before = "sgt" if isinstance(step, int) and step < 0 else "slt"
        body, end = self.new_block(), self.new_block()
        # The test stands at the bottom, so the loop is tight even when no pass rotates it.
        nonempty, entry = self.compare(before, first, limit), self.block
        self.branch(nonempty, body, end)
        self.start(body)
        index = self.phi(first.type, (first, entry))
        yield index
        following = self.binary("add nsw", index, stride)
        index.add(following, self.block)
        hint = f", !llvm.loop {self.module.final_loop()}" if is_final else ""
        self._end_block(f"br {self.compare(before, following, limit)}, label %{body}, label %{end}{hint}")
        self.start(end)
