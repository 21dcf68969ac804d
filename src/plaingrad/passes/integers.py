"""Check elimination and canonical index arithmetic: equal sums get one form, and provable tests and checks are dropped.

before:  for i in range(n): s += x[check_index((1 + i) - 1, n)]
after:   for i in range(n): s += x[i]
"""

from __future__ import annotations

from plaingrad.ir import INDEX, Atom, Const
from plaingrad.passes.affine import Affine, age
from plaingrad.passes.copying import definition
from plaingrad.passes.intervals import ANY
from plaingrad.passes.range_analysis import ORDERS, margin
from plaingrad.passes.rewriting import Rewriter, number, rewrite
from plaingrad.primitives.checks import Check, CheckIndex, Exact, ExactAdd, ExactMultiply, ExactSubtract
from plaingrad.primitives.elementwise import Ufunc, add, equal, multiply, negative, not_equal, subtract
from plaingrad.primitives.ufuncs import floor_divide, maximum, minimum, remainder


def _are_indices(*atoms: Atom) -> bool:
    return atoms[0].type.dtype == INDEX and all(atom.type.dtype == INDEX for atom in atoms[1:])


def emit_form(form: Affine) -> Atom:
    """Sums the oldest terms first, so that a loop's invariant part is a value of its own."""
    terms = sorted(form.terms.items(), key=lambda term: age(term[0]))
    constant = form.constant
    total: Atom | None = None
    if not terms or terms[0][1] < 0:
        total, constant = Const(constant, INDEX), 0
    for atom, factor in terms:
        term = atom if abs(factor) == 1 else multiply.emit(atom, Const(abs(factor), INDEX))[0]
        total = term if total is None else (add if factor > 0 else subtract).emit(total, term)[0]
    assert total is not None
    return add.emit(total, Const(constant, INDEX))[0] if constant else total


@rewrite(add, subtract, negative, multiply)
def normalise_sum(r: Rewriter, primitive: Ufunc, *operands: Atom) -> Atom | None:
    """`(i + 1) + (j - 1)` → `i + j`."""
    if not _are_indices(*operands) or any(operand.type.shape for operand in operands):
        return None
    form = r.facts.combine(primitive, *operands)
    return None if form is None else emit_form(form)


@rewrite(ExactAdd, ExactSubtract)
def add_without_overflow(r: Rewriter, primitive: Exact, x: Atom, y: Atom) -> Atom | None:
    """`exact_add(i, 1)` → `add(i, 1)`, if the range of the sum fits."""
    form = r.facts.form(x) + r.facts.form(y) * (1 if isinstance(primitive, ExactAdd) else -1)
    if r.facts.holds(form - ANY.low) and r.facts.holds(-form + ANY.high):
        return r.apply(primitive.wrapping, x, y)
    return None


@rewrite(ExactMultiply)
def multiply_without_overflow(r: Rewriter, primitive: Exact, x: Atom, y: Atom) -> Atom | None:
    """`exact_multiply(i, j)` → `multiply(i, j)`, if the range of the product fits."""
    return r.apply(multiply, x, y) if r.facts.span_of_product(x, y).fits else None


@rewrite(*ORDERS)
def decide_order(r: Rewriter, order: Ufunc, x: Atom, y: Atom) -> Atom | None:
    """`i < n` → `True`, where the ranges prove it."""
    if not _are_indices(x, y):
        return None
    truth = r.facts.decide(margin(order, r.facts.form(x), r.facts.form(y)))
    return None if truth is None else Const(truth)


@rewrite(equal, not_equal)
def decide_equality(r: Rewriter, test: Ufunc, x: Atom, y: Atom) -> Atom | None:
    """`i == n` → `False`, where the ranges prove it."""
    if not _are_indices(x, y):
        return None
    gap = r.facts.form(x) - r.facts.form(y)
    sides = r.facts.decide(gap), r.facts.decide(-gap)
    return Const(test != equal) if False in sides else Const(test == equal) if all(sides) else None


@rewrite(maximum, minimum)
def decide_extremum(r: Rewriter, extremum: Ufunc, x: Atom, y: Atom) -> Atom | None:
    """`maximum(i, 0)` → `i`, where the ranges prove it."""
    if _are_indices(x, y):
        for smaller, larger in (x, y), (y, x):
            if r.facts.at_most(smaller, larger):
                return larger if extremum == maximum else smaller
    return None


def _is_within(r: Rewriter, index: Affine, size: Atom) -> bool:
    return r.facts.holds(index) and r.facts.holds(r.facts.form(size) - index - 1)


@rewrite(remainder, floor_divide)
def divide_trivially(r: Rewriter, primitive: Ufunc, x: Atom, y: Atom) -> Atom | None:
    """`i % n` → `i` and `i // n` → `0`, where 0 ≤ i < n."""
    if not _are_indices(x, y):
        return None
    if number(y) == 1:
        return x if primitive == floor_divide else Const(0, INDEX)
    if _is_within(r, r.facts.form(x), y):
        return x if primitive == remainder else Const(0, INDEX)
    return None


@rewrite(CheckIndex)
def drop_index_check(r: Rewriter, check: CheckIndex, index: Atom, size: Atom) -> Atom | None:
    """`check_index(i, n)` → `i`, where 0 ≤ i < n."""
    if not _are_indices(index):
        return None
    form = r.facts.form(index)
    if _is_within(r, form, size):
        return index
    return r.apply(add, index, size) if _is_within(r, form + r.facts.form(size), size) else None


@rewrite(Check)
def drop_check(r: Rewriter, check: Check, value: Atom, ok: Atom, *details: Atom) -> Atom | None:
    """`check(x, True)` → `x`. It is known to pass, or its value has been through it already."""
    is_repeated = definition(value)[:1] == (check,) and definition(value)[2] is ok
    return value if is_repeated or r.facts.truth(ok) else None
