"""`einsum`, as pairwise contractions in the order that opt_einsum finds, each a matrix product or a sum."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy._core.multiarray import c_einsum  # type: ignore[attr-defined, unused-ignore]

from plaingrad.library.numpy.core.products import multiply_matrices
from plaingrad.library.numpy.core.reductions import sum_
from plaingrad.library.support.arguments import Casting, DTypeLike, only, read_dtype
from plaingrad.library.support.axes import diagonal_view
from plaingrad.library.support.operands import Out, as_array, target
from plaingrad.library.support.results import agreed_size, deliver, fresh, require_castable
from plaingrad.primitives import views
from plaingrad.primitives.promotion import align, broadcast_shape, convert
from plaingrad.primitives.shapes import element_count, permute, reshape
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import Int, Staged

_GUESSED_SIZE = 100  # Stands for a runtime size when the order is chosen.


@dataclass(frozen=True)
class Term:
    """An array with one letter for each axis."""

    array: Staged
    labels: str

    def sizes(self, labels: Sequence[str]) -> list[Int]:
        return [self.array.shape[self.labels.index(label)] if label in self.labels else 1 for label in labels]

    def arranged(self, labels: Sequence[str]) -> Staged:
        """The array with its axes in this order, and a 1 for each label that it lacks."""
        axes = [self.labels.index(label) for label in labels if label in self.labels]
        return reshape(permute(self.array, axes), self.sizes(labels))

    def keeping(self, labels: Collection[str]) -> Term:
        """Summed over its other labels."""
        axes = tuple(axis for axis, label in enumerate(self.labels) if label not in labels)
        kept = "".join(label for label in self.labels if label in labels)
        return Term(sum_(self.array, axes, self.array.dtype), kept) if axes else self

    def diagonal(self) -> Term:
        """A view in which no label repeats."""
        for second, label in enumerate(self.labels):
            if (first := self.labels.index(label)) < second:
                message = f"dimensions in an operand for collapsing index '{label}' don't match ({{}} != {{}})"
                pair = self.array.shape[first], self.array.shape[second]
                agreed_size(*pair, ValueError, message, *pair)
                others = self.labels[:first] + self.labels[first + 1 : second] + self.labels[second + 1 :]
                return Term(diagonal_view(as_array(self.array), 0, first, second), others + label).diagonal()
        return self


def _parse(operands: Sequence[Any]) -> tuple[list[Term], str]:
    from opt_einsum.parser import parse_einsum_input

    if isinstance(operands[0], str):
        subscripts, arrays = operands[0], list(map(as_array, operands[1:]))
    else:
        count = len(operands) // 2
        spelled = ["".join(map(_letter, axes)) for axes in (*operands[1::2], *operands[2 * count :])]
        subscripts = "->".join([",".join(spelled[:count]), *spelled[count:]])
        arrays = list(map(as_array, operands[: 2 * count : 2]))
    if subscripts.count(",") + 1 != len(arrays):
        raise ValueError("the number of operands differs from that in the subscripts string")
    if not all(c.isalpha() or c in ",.-> " for c in subscripts):
        raise ValueError("invalid subscript in einstein sum subscripts string, subscripts must be letters")
    inputs, output, _ = parse_einsum_input([subscripts, *[(1,) * a.ndim for a in arrays]], shapes=True)
    if set(inputs) - set(subscripts) - set(output):
        raise ValueError("output has more dimensions than subscripts given, but no '...' ellipsis provided")
    terms = [Term(array, labels) for array, labels in zip(arrays, inputs.split(","))]
    if any(len(term.labels) != term.array.ndim for term in terms):
        raise ValueError("the number of subscripts of an operand differs from the number of its dimensions")
    return terms, output


def _letter(axis: Any) -> str:
    return "..." if axis is Ellipsis else chr(ord("A") + axis if axis < 26 else ord("a") + axis - 26)


def _broadcast(terms: list[Term]) -> list[Term]:
    """The terms with one size for each label. An axis that only repeats is dropped."""
    message = "operands could not be broadcast together: one label has the sizes {} and {}"
    common: dict[str, Any] = {}
    for term in terms:
        for label, size in zip(term.labels, term.array.type.shape):
            (common[label],) = broadcast_shape((common.get(label, size),), (size,), message=message)

    def conformed(term: Term) -> Term:
        array = align(term.array, tuple(common[label] for label in term.labels))
        kept = [label for label, size in zip(term.labels, array.type.shape) if size == common[label]]
        return Term(reshape(array, [common[label] for label in kept]), "".join(kept))

    return list(map(conformed, terms))


def _contract(a: Term, b: Term, needed: set[str]) -> Term:
    a, b = a.keeping(needed | set(b.labels)), b.keeping(needed | set(a.labels))
    batch = [label for label in a.labels if label in b.labels and label in needed]
    summed = [label for label in a.labels if label not in needed]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    labels = "".join([*batch, *rows, *columns])
    if not (summed and rows and columns):  # No element is used twice, so a reshaping copy could not pay.
        every = "".join(dict.fromkeys(a.labels + b.labels))
        return Term(a.arranged(every) * b.arranged(every), every).keeping(needed)
    stack, inner = a.sizes(batch), element_count(a.sizes(summed))
    left = reshape(a.arranged([*batch, *rows, *summed]), (*stack, element_count(a.sizes(rows)), inner))
    right = reshape(b.arranged([*batch, *summed, *columns]), (*stack, inner, element_count(b.sizes(columns))))
    return Term(reshape(multiply_matrices(left, right), (*stack, *a.sizes(rows), *b.sizes(columns))), labels)


def _order(terms: list[Term], output: str) -> Sequence[Sequence[int]]:
    """Which terms each step takes. Its result goes to the end of the list."""
    if len(terms) <= 2:
        return [range(len(terms))]
    from opt_einsum import contract_path

    shapes = [tuple(n if isinstance(n, int) else _GUESSED_SIZE for n in term.array.shape) for term in terms]
    equation = ",".join(term.labels for term in terms) + "->" + output
    path: Sequence[Sequence[int]] = contract_path(equation, *shapes, shapes=True)[0]
    return path


@implements(np.einsum, c_einsum)
def einsum(
    *operands: object,
    out: Out = None,
    dtype: DTypeLike = None,
    order: str = "K",
    casting: Casting = "safe",
    optimize: Any = False,
) -> Staged:
    """`optimize` asks only for speed, and the order is always optimised."""
    only("order", order, "K", "C", "F", "A")
    terms, output = _parse(operands)
    terms = [term.diagonal() for term in terms]
    if len(terms) == 1 and output and len(output) == len(terms[0].labels) and out is None:
        return views.transposed(as_array(terms[0].array), [terms[0].labels.index(label) for label in output])
    given = [*(term.array for term in terms), *([] if out is None else [target(out)])]
    dtype = read_dtype(dtype, np.result_type(*(x.dtype for x in given)))
    for x in given:
        require_castable(x.dtype, dtype, casting)
    terms = _broadcast([Term(convert(term.array, dtype), term.labels) for term in terms])
    for step in _order(terms, output):
        first, *pending = [terms.pop(position) for position in sorted(step, reverse=True)][::-1]
        while pending:
            other = pending.pop()
            first = _contract(first, other, set(output).union(*(term.labels for term in (*terms, *pending))))
        terms.append(first)
    return deliver(fresh(terms[0].keeping(output).arranged(output)), out, casting)
