"""Affine forms: a constant plus integer values that each have a constant factor, such as 2 i + j - 1."""

from __future__ import annotations

from plaingrad.ir import Atom, Var


def age(atom: Atom) -> int:
    """Orders atoms so that each comes after all that it depends on."""
    return atom.created_at if type(atom) is Var else -1


class Affine:
    """`constant` plus each atom of `terms` times its factor, over the unbounded integers. No factor is zero."""

    __slots__ = ("constant", "terms")

    def __init__(self, terms: dict[Atom, int], constant: int = 0) -> None:
        self.terms, self.constant = terms, constant

    @staticmethod
    def of(atom: Atom) -> Affine:
        """The atom as it stands, whatever computed it."""
        if isinstance(atom, Var) or atom.type.shape:
            return Affine({atom: 1})
        return Affine({}, int(atom.value))

    @property
    def newest(self) -> Atom:
        return max(self.terms, key=age)

    def __add__(self, other: Affine | int) -> Affine:
        if isinstance(other, int):
            return Affine(self.terms, self.constant + other)
        terms = dict(self.terms)
        for atom, factor in other.terms.items():
            if total := terms.pop(atom, 0) + factor:
                terms[atom] = total
        return Affine(terms, self.constant + other.constant)

    def __mul__(self, factor: int) -> Affine:
        terms = {atom: own * factor for atom, own in self.terms.items()} if factor else {}
        return Affine(terms, self.constant * factor)

    def __neg__(self) -> Affine:
        return self * -1

    def __sub__(self, other: Affine | int) -> Affine:
        return self + -other

    def substitute(self, atom: Atom, value: Affine) -> Affine:
        return self + (value - Affine({atom: 1})) * self.terms.get(atom, 0)

    def __repr__(self) -> str:
        return " + ".join([*(f"{factor}*{atom}" for atom, factor in self.terms.items()), str(self.constant)])
