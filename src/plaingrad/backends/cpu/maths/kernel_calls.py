"""Calls to kernels, each of which a module defines once for each type and LLVM inlines."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

from plaingrad.backends.cpu.llvm.builder import FunctionBuilder, Prototype
from plaingrad.backends.cpu.llvm.values import Value
from plaingrad.backends.cpu.maths.libm import PURE

Kernel = Callable[..., Value]
TwinKernel = Callable[[Value], tuple[Value, Value]]

_ATTRIBUTES = f"alwaysinline {PURE}"

# The results of the twin kernels that each function has called, by block, routine and operand. They are kept as
# names, since a value would keep its function alive.
_twins: WeakKeyDictionary[FunctionBuilder, dict[tuple[str, str, str], list[str]]] = WeakKeyDictionary()


def call_kernel(kernel: Kernel, f: FunctionBuilder, *operands: Value) -> Value:
    type = operands[0].type
    signature = Prototype(f"maths.{kernel.__name__}.{type.suffix}", type, (type,) * len(operands), _ATTRIBUTES)
    return f.call(f.module.define(signature, lambda _, *parameters: kernel(*parameters)), *operands)


def call_twin(kernel: TwinKernel, index: int, f: FunctionBuilder, x: Value) -> Value:
    """One of the two results of a kernel, from an earlier call in the same block if there is one.

    Below level 2 no pass merges equal calls, and the code generator does not merge across a kernel's branch.
    """
    both = x.type.vector(2 * (x.type.lanes or 1))
    signature = Prototype(f"maths.{kernel.__name__}.{x.type.suffix}", both, (x.type,), _ATTRIBUTES)
    called, key = _twins.setdefault(f, {}), (f.block, signature.name, x.name)
    if key not in called:
        f.module.define(signature, lambda _, parameter: _join(*kernel(parameter)))
        called[key] = [half.name for half in _halves(f.call(signature, x), x.type.lanes)]
    return Value(f, x.type, called[key][index])


def _join(first: Value, second: Value) -> Value:
    f, lanes = first.function, first.type.lanes
    if lanes is None:
        return f.insert(f.splat(first, 2), second, 1)
    return f.shuffle(first, second, range(2 * lanes))


def _halves(both: Value, lanes: int | None) -> list[Value]:
    if lanes is None:
        return [both.function.extract(both, half) for half in (0, 1)]
    return [both.function.shuffle(both, None, range(start, start + lanes)) for start in (0, lanes)]
