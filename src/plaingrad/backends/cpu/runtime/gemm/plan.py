"""The entry of a matrix product: it picks a method from the shape alone, and shares C out among threads."""

from __future__ import annotations

from functools import partial

from plaingrad.backends.cpu.llvm.builder import FunctionBuilder, Module, Prototype
from plaingrad.backends.cpu.llvm.types import I32, I64, PTR, VOID, Type
from plaingrad.backends.cpu.llvm.values import StructRef, Value
from plaingrad.backends.cpu.runtime import chunk_affinity, pool
from plaingrad.backends.cpu.runtime.gemm import shallow, thin, tiled
from plaingrad.backends.cpu.runtime.gemm.layout import PRODUCT, Block, Tiling, ceil_div, even_step
from plaingrad.primitives import cost_model

_TASK = pool.task_signature("task")
_REPAIR = Prototype("repair", VOID, (PTR,))
THREADED_FROM = 1 << 17  # vector operations: some tens of microseconds
_CHUNK_FROM = 1 << 14
_CHUNKS_PER_THREAD = 8
_FEWEST_TILES = 8  # down a chunk, as each chunk packs its columns of B anew
_MIRRORED_FROM = 8  # vector operations for each element
_BAND = 8
_MANY_ROWS = 1 << 20
# The fields that trade places when the product is transposed.
_TWINS = [("a", "b"), ("m", "n"), ("a_row", "b_column"), ("a_column", "b_row"), ("a_batch", "b_batch")]


def entry(element: Type) -> Prototype:
    return Prototype(f"plaingrad_gemm_{element.suffix}", VOID, (PTR,))


def write(module: Module, element: Type) -> None:
    tiling = Tiling.for_host(element)
    module.define(_TASK, partial(_task, tiling))
    module.export(entry(element), partial(_multiply, tiling))


def _multiply(tiling: Tiling, f: FunctionBuilder, address: Value) -> None:
    product = PRODUCT.at(address)
    f.ret_if((product.m <= 0) | (product.n <= 0))
    with f.if_((product.k <= 0) | (product.batch <= 0)):
        _sum_nothing(f, tiling.element, product)
        f.ret()
    _stack_items(f, product)
    _choose_method(f, tiling, product)
    product.is_symmetric = f.cast("zext", _is_worth_mirroring(tiling, product), I64)
    product.may_hold_nan = product.is_thin | f.cast("zext", shallow.suits(product), I64)  # These do not look.
    product.chunk_items, product.chunk_rows, product.chunk_columns = product.batch, product.m, product.n
    product.chunks, product.taken = 1, 0
    m, n, k = product.m, product.n, product.k
    work = product.batch * (m * n * k + cost_model.STREAMING * (m * n + m * k + k * n)) // tiling.lanes
    with f.if_else(work < THREADED_FROM) as (small, large):
        with small:
            f.call(_TASK, address, 0, 0)
        with large:
            threads = pool.threads(f)
            wanted = f.select(threads > 1, f.min(threads * _CHUNKS_PER_THREAD, work // _CHUNK_FROM), 1)
            product.chunks = _divide(f, tiling, product, wanted)
            pool.parallel(f, _TASK, address, product.chunks)
    with f.if_(product.is_symmetric.ne(0)):
        _mirror(f, tiling.element, product)
    with f.if_((product.scales & product.may_hold_nan).ne(0)):
        f.call(f.module.define(_REPAIR, partial(_repair, tiling.element)), address)


def _sum_nothing(f: FunctionBuilder, element: Type, product: StructRef) -> None:
    items = f.select(product.c_batch.eq(0), 1, product.batch)
    with f.if_(product.accumulate.eq(0)), f.range(0, items) as item:
        c = Block.of_item(element, product, "c", item)
        with f.range(0, product.m) as i, f.range(0, product.n) as j:
            f.store(f.const(element, 0), c.at(i, j))


def _stack_items(f: FunctionBuilder, product: StructRef) -> None:
    """Items that share B, and whose rows follow one another in A and in C, are one tall product."""
    m, c_batch = product.m, product.c_batch
    a_row = f.select(m.eq(1), product.a_batch, product.a_row)
    c_row = f.select(m.eq(1), c_batch, product.c_row)
    follow = product.a_batch.eq(m * a_row) & c_batch.eq(m * c_row) & c_batch.ne(0)
    with f.if_((product.batch > 1) & product.b_batch.eq(0) & follow):
        product.m, product.batch, product.a_row, product.c_row = m * product.batch, 1, a_row, c_row


def _choose_method(f: FunctionBuilder, tiling: Tiling, product: StructRef) -> None:
    """Set `is_thin`, and turn the product into Cᵀ = Bᵀ Aᵀ if the method works better on that."""
    m, n, k = f.select(product.is_strip.ne(0), _MANY_ROWS, product.m), product.n, product.k
    a = Block.of(tiling.element, product, "a", product.a)
    b_transposed = Block(tiling.element, product.b, product.b_column, product.b_row)
    is_thin = thin.suits(f, tiling, a, m, k, n)
    is_flat = thin.suits(f, tiling, b_transposed, n, k, m) & (m <= tiling.rows // 2) & ~(is_thin & (n <= m))
    product.is_thin = f.cast("zext", is_thin | is_flat, I64)
    with f.if_(is_flat | (~is_thin & product.c_column.ne(1) & product.c_row.eq(1))):
        for first, second in ((product[name] for name in pair) for pair in [*_TWINS, ("c_row", "c_column")]):
            first.value, second.value = second.value, first.value


def _is_worth_mirroring(tiling: Tiling, product: StructRef) -> Value:
    """Whether B is A transposed, and an element takes long enough that copying it from across the diagonal pays."""
    worth = (product.k >= _MIRRORED_FROM * tiling.lanes) & (product.m > 2 * tiling.columns) & product.accumulate.eq(0)
    for first, second in _TWINS:
        worth &= product[first].value.eq(product[second].value)
    return worth


def _mirror(f: FunctionBuilder, element: Type, product: StructRef) -> None:
    """Copy what is below the diagonal above it, by bands, so that each cache line is fetched once."""
    n = product.n
    with f.range(0, product.batch) as item:
        c = Block.of_item(element, product, "c", item)
        with f.range(0, n, _BAND) as top, f.range(top, n) as j, f.range(top, f.min(top + _BAND, j)) as i:
            f.store(f.load(element, c.at(j, i)), c.at(i, j))


def _repair(element: Type, f: FunctionBuilder, address: Value) -> None:
    """The slow path of a zero-absorbing product: compute each NaN in C again, with zero times anything as zero."""
    product = PRODUCT.at(address)
    with f.range(0, product.batch) as item:
        a, b, c = (Block.of_item(element, product, name, item) for name in "abc")
        with f.range(0, product.m) as i, f.range(0, product.n) as j:
            found = f.load(element, c.at(i, j))
            with f.if_(found.ne(found), likely=False):
                total = f.variable(element, 0)
                with f.range(0, product.k) as term:
                    x, y = f.load(element, a.at(i, term)), f.load(element, b.at(term, j))
                    total.value += f.select(x.eq(0) | y.eq(0), 0, x * y)
                f.store(total.value, c.at(i, j))


def _divide(f: FunctionBuilder, tiling: Tiling, product: StructRef, wanted: Value) -> Value:
    """Set the extents of a chunk so that there are about `wanted`, and give their number.

    The cuts that repeat no work come first: between items, and between the blocks of rows that a thread would
    take one at a time in any case. Then come columns, and then shorter blocks.
    """
    m, n, batch = product.m, product.n, product.batch
    product.chunk_items = f.select(product.c_batch.eq(0), batch, ceil_div(batch, wanted))
    groups = ceil_div(batch, product.chunk_items)
    per_item = ceil_div(wanted, groups)
    blocks = ceil_div(m, tiled.max_rows(tiling))
    strips = f.min(ceil_div(per_item, blocks), ceil_div(n, tiling.columns))
    product.chunk_columns = even_step(n, strips, tiling.columns)
    strips = ceil_div(n, product.chunk_columns)
    bands = f.min(ceil_div(per_item, strips), ceil_div(m, _FEWEST_TILES * tiling.rows))
    product.chunk_rows = even_step(m, bands, tiling.rows)
    with f.if_(product.is_thin.ne(0)):
        product.chunk_rows = even_step(m, bands, 8 * tiling.lanes)
    return groups * strips * ceil_div(m, product.chunk_rows)


def _task(tiling: Tiling, f: FunctionBuilder, address: Value, turn: Value, worker: Value) -> Value:
    product, element = PRODUCT.at(address), tiling.element
    chunk = chunk_affinity.claim(f, product["taken"].address, product.chunks, turn, worker)
    starts = [f.variable(I64, 0) for _ in range(3)]
    axes = (product.n, product.chunk_columns), (product.m, product.chunk_rows), (product.batch, product.chunk_items)
    with f.if_(chunk > 0):
        for start, (extent, step) in zip(starts, axes):
            count = ceil_div(extent, step)
            start.value, chunk = chunk % count * step, chunk // count
    j, i, first = (start.value for start in starts)
    columns, rows, items = (f.min(step, extent - start) for start, (extent, step) in zip((j, i, first), axes))
    general = tiled.define(f.module, tiling)
    method = f.select(shallow.suits(product), product.shallow_method, f.address_of(general))
    method = f.select(product.is_thin.ne(0), product.thin_method, method)
    diagonal = f.select(product.is_symmetric.ne(0), j - i, -columns)
    with f.range(first, first + items) as item:
        a, b, c = (Block.of_item(element, product, name, item) for name in "abc")
        add = product.accumulate.ne(0) | (product.c_batch.eq(0) & (item > 0))
        corners = a.at(i, 0), b.at(0, j), c.at(i, j)
        f.call_pointer(method, general, address, worker, *corners, rows, columns, add, diagonal)
    return f.const(I32, 0)
