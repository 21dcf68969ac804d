"""Error-free transformations (TwoSum, TwoProduct): a sum or a product as the rounded result and its error."""

from plaingrad.backends.cpu.llvm import host
from plaingrad.backends.cpu.llvm.values import Value, ValueLike
from plaingrad.backends.cpu.maths.simd import as_bits, as_float, at_least, fused_muladd, layout, muladd, sqrt


def exact_sum(larger: Value, smaller: Value) -> tuple[Value, Value]:
    """Exact where `larger` is at least as large as `smaller`, or a multiple of its last place."""
    total = larger + smaller
    return total, (larger - total) + smaller


def split(x: Value) -> tuple[Value, Value]:
    """x as the sum of two floats with half of its digits each, so that products of such halves are exact."""
    dropped = layout(x).fraction // 2 + 1
    head = as_float((as_bits(x) + 2 ** (dropped - 1)) & -(2**dropped))
    return head, x - head


def exact_product(x: Value, y: Value) -> tuple[Value, Value]:
    product = x * y
    if host.cpu().has_fma:
        return product, fused_muladd(x, y, -product)
    error = -product
    (x_head, x_tail), (y_head, y_tail) = split(x), split(y)
    for factors in (x_head, y_head), (x_head, y_tail), (x_tail, y_head), (x_tail, y_tail):
        error = muladd(*factors, error)
    return product, error


def exact_sum_of_any(x: Value, y: Value) -> tuple[Value, Value]:
    total = x + y
    from_y = total - x
    return total, (x - (total - from_y)) + (y - from_y)


def residual(x: Value, y: Value, z: Value) -> Value:
    """z - x y, where the two are so close that this is exact."""
    if host.cpu().has_fma:
        return fused_muladd(-x, y, z)
    product, error = exact_product(x, y)
    return (z - product) - error


def precise_root(head: Value, tail: ValueLike) -> tuple[Value, Value]:
    """The square root of a pair, which may be zero."""
    root = sqrt(head)
    return root, (residual(root, root, head) + tail) / at_least(root + root, 2.0 ** (2 - layout(head).bias))
