"""The code that the builder writes computes what its Python reads as."""

import ctypes
import math

import numpy as np
import pytest
from support.native_code import native

from plaingrad.backends.cpu.llvm import linker
from plaingrad.backends.cpu.llvm.builder import Module, Prototype
from plaingrad.backends.cpu.llvm.instructions import MOST_INLINED_SCALAR_CALLS
from plaingrad.backends.cpu.llvm.types import F32, F64, I8, I32, I64, PTR, VOID
from plaingrad.backends.cpu.llvm.values import Struct

every_level = pytest.mark.parametrize("level", [0, 1, 2, 3])


def test_integer_operators_are_signed_and_truncate():
    compute = native(I64, I64, I64)(lambda f, x, y: (x // y) * 1000 + (x % y) * 100 + (x >> 1) + (1 - ~y))
    assert compute(-7, 2) == -3 * 1000 - 100 - 4 + 4


def test_only_inequality_holds_for_nan():
    @native(I64, F64)
    def holding(f, x):
        return sum(f.cast("zext", c, I64) << i for i, c in enumerate([x.ne(1), x.eq(1), x < 1, x >= 1]))

    assert [holding(math.nan), holding(1.0), holding(0.0)] == [0b0001, 0b1010, 0b0101]


@pytest.mark.parametrize("number", [0.1, -0.0, 5e-324, 1e-45, 1e300, -math.inf, math.nan])
def test_float_constants_round_as_numpy_does(number):
    with np.errstate(over="ignore"):
        for type, dtype in (F32, np.float32), (F64, np.float64):
            assert dtype(native(type)(lambda f: number)()).tobytes() == dtype(number).tobytes()


@every_level
@pytest.mark.parametrize("step", [1, 3, -2])
def test_range_counts_as_python_does(level, step):
    @native(I64, I64, I64, level=level)
    def total(f, start, stop):
        result = f.variable(I64, 0)
        with f.range(start, stop, step) as i, f.if_(i.ne(4), likely=True):
            result.value += i
        return result.value

    for bounds in (0, 10), (10, -3), (5, 5):
        assert total(*bounds) == sum(i for i in range(*bounds, step) if i != 4)


@every_level
def test_loops_branches_and_early_returns(level):
    @native(I64, I64, level=level)
    def collatz(f, start):
        n, steps = f.variable(I64, start), f.variable(I64, 0)
        with f.while_(lambda: n.value.ne(1)):
            with f.if_(n.value <= 0, likely=False):
                f.ret(-1)
                steps.value = 99
            with f.if_else((n.value & 1).eq(0)) as (even, odd):
                with even:
                    n.value >>= 1
                with odd:
                    n.value = 3 * n.value + 1
            steps.value += 1
        return steps.value

    assert [collatz(27), collatz(1), collatz(0)] == [111, 0, -1]


def test_a_switch_joins_in_a_phi():
    @native(I64, I64)
    def pick(f, x):
        seven, end, entry = f.new_block(), f.new_block(), f.block
        f.switch(x, {7: seven}, end)
        f.start(seven)
        f.start(end)
        return f.phi(I64, (x, entry), (70, seven))

    assert [pick(7), pick(8)] == [70, 8]


@every_level
def test_masks_touch_only_their_lanes(level):
    @native(VOID, PTR, I64, F32, level=level)
    def scale(f, data, count, factor):
        with f.range(0, count, 8) as i:
            mask, place = f.first_lanes(count - i, 8), f.gep(F32, data, i)
            f.masked_store(f.masked_load(F32.vector(8), place, mask) * factor, place, mask)

    x = np.ones(16, np.float32)
    scale(x.ctypes.data, 11, 3.0)
    assert x.tolist() == [3] * 11 + [1] * 5


def test_a_gather_from_a_constant_reduces():
    @native(F64, I64)
    def total(f, count):
        table = f.address_of(f.module.constant(np.arange(10.0).tobytes()))
        places = f.gep(F64, table, f.const_vector(I64, [9, 2, 4, 1]))
        return f.reduce("fadd", f.masked_load(F64.vector(4), places, f.first_lanes(count, 4), fill=0.5))

    assert [total(3), total(1 << 40), total(-1)] == [15.5, 16, 2]


def test_overflow_is_reported():
    @native(I64, I64)
    def square(f, x):
        product, overflowed = f.with_overflow("smul", x, x)
        return f.select(overflowed, -1, product)

    assert [square(1 << 31), square(1 << 32)] == [1 << 62, -1]


def test_users_text_stays_text():
    text = 'a "b" \\00 \n} ; é %v1'

    @native(PTR)
    def get(f):
        return f.call(f.module.define(Prototype(text, PTR), lambda g: g.string(text)))

    assert ctypes.string_at(get()).decode() == text


def test_a_function_is_defined_once_and_may_recurse():
    signature, definitions = Prototype("factorial", I64, (I64,)), []

    def factorial(f, n):
        definitions.append(f)
        with f.if_(n < 2):
            f.ret(1)
        return n * f.call(f.module.define(signature, factorial), n - 1)

    assert native(I64, I64)(lambda f, n: f.call(f.module.define(signature, factorial), n))(10) == 3628800
    assert len(definitions) == 1


def test_a_struct_is_laid_out_as_in_c():
    layout = Struct(a=I8, b=I32, c=F64, d=I8)
    data = np.zeros(1, np.dtype("i1,i4,f8,i1", align=True))

    @native(VOID, PTR)
    def fill(f, address):
        record = layout.at(address)
        record.a, record.b, record.c, record.d = 1, 2, 3.5, 4
        record.b += 10

    fill(data.ctypes.data)
    assert (data[0].tolist(), layout.size) == ((1, 12, 3.5, 4), data.itemsize)


@pytest.mark.parametrize(
    "misuse",
    [lambda i, x: i + x, lambda i, x: i / i, lambda i, x: x & x, lambda i, x: i + 0.5, lambda i, x: bool(i < 1)],
)
def test_a_wrong_type_is_refused_where_it_is_written(misuse):
    with pytest.raises(TypeError):
        misuse(*Module().function(Prototype("f", VOID, (I64, F64))).parameters)


def test_a_function_inlines_only_so_many_scalar_calls():
    module = Module()
    step = module.define(Prototype("step", I64, (I64,), "alwaysinline"), lambda f, n: n * n + 1)
    f = module.function(Prototype("main", I64, (I64,)), exported=True)
    [value] = f.parameters
    for _ in range(MOST_INLINED_SCALAR_CALLS + 3):
        value = f.call(step, value)
    f.ret(value)
    assert linker.optimised_text(str(module), linker.LinkOptions(1)).count("call i64 @step") == 3
