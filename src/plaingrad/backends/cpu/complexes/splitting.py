"""Complex lowering: split each complex value into its real and its imaginary part, each an array of its own.

    before:  z = a * b
    after:   z_re = a_re * b_re - a_im * b_im;  z_im = a_re * b_im + a_im * b_re

Separate parts fill vector lanes, and let a complex matrix product be four real ones. A primitive with no rule
here runs its `compute` in Python.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

from plaingrad.backends.cpu.bridge import PairedSignature
from plaingrad.backends.cpu.complexes.boundary import GIVEN, Interleaved, interleave, interleaved_type, separate
from plaingrad.backends.cpu.complexes.formulas import FORMULAS, Pair
from plaingrad.backends.signature import Signature
from plaingrad.ir import BOOL, ArrayType, Atom, Builder, Const, FrameState, Function, Node, Region, Var, size_atom
from plaingrad.primitives.cloning import Cloner
from plaingrad.primitives.complexes import MakeComplex, part_dtype
from plaingrad.primitives.control import Call, Control, Map, conform
from plaingrad.primitives.elementwise import Cast
from plaingrad.primitives.products import MatMul
from plaingrad.primitives.safepoints import rematerialised
from plaingrad.primitives.shapes import broadcast, common_shape, reshape, zeros
from plaingrad.staging.staged import Staged, atom_of, wrap


def _is_complex(atom: Atom) -> bool:
    return atom.type.dtype.kind == "c"


def has_complex(graph: Region) -> bool:
    ends = (atom for region in graph.with_callees for atom in (*region.params, *region.results))
    inside = (atom for node in graph.all_nodes() for atom in (*node.inputs, *node.results))
    return any(map(_is_complex, ends)) or any(map(_is_complex, inside))


def split_complex(graph: Region) -> Region:
    """A graph of reals for a lowered `graph`."""
    splitter = _Splitter({})
    with Builder() as builder:
        for param in graph.params:
            new = builder.param(interleaved_type(splitter.type_of(param)))
            splitter.bind([param], [splitter.enter(new) if _is_complex(param) else new])
        splitter.inline(Region((), graph.nodes, ()))
        return builder.finish(list(map(splitter.leave, graph.results)))


def paired_signature(graph: Region, signature: Signature) -> Signature:
    """The signature under which Python sees no difference once the graph is split."""
    params, results = (
        frozenset(i for i, atom in enumerate(atoms) if _is_complex(atom)) for atoms in (graph.params, graph.results)
    )
    paired = PairedSignature(**vars(signature), paired_params=params, paired_results=results)
    return paired if params or results else signature


def _part_types(type: ArrayType) -> list[ArrayType]:
    return [ArrayType(type.shape, part_dtype(type.dtype))] * 2 if type.dtype.kind == "c" else [type]


class _Splitter(Cloner):
    """A complex variable maps to its real part, and `imaginary` has the other. The two may name a size differently."""

    def __init__(self, functions: dict[Function, Function]) -> None:
        super().__init__()
        self.functions = functions
        self.imaginary: dict[Var, Atom] = {}
        self.sources: dict[tuple[Atom, Atom], Atom] = {}  # the interleaved array that two parts were read from

    def bind(self, old: Iterable[Var], new: Iterable[Any]) -> None:
        for var, value in zip(old, new, strict=True):
            if isinstance(value, Pair):
                self.imaginary[var] = atom_of(value.im)
            super().bind([var], [atom_of(value.re if isinstance(value, Pair) else value)])

    def parts(self, atom: Atom) -> list[Atom]:
        """The two parts of a complex value, or a real one alone."""
        if not _is_complex(atom):
            return [self[atom]]
        if isinstance(atom, Const):
            return [Const(atom.value.real), Const(atom.value.imag)]
        return [self[atom], self.imaginary[atom]]

    def flat(self, atoms: Iterable[Atom]) -> list[Atom]:
        return [part for atom in atoms for part in self.parts(atom)]

    def staged(self, atom: Atom) -> Any:
        re, *im = self.parts(atom)
        return Pair(wrap(re), wrap(conform(im[0], re.type))) if im else wrap(re)

    def grouped(self, old: Sequence[Var], flat: Iterable[Atom]) -> list[Any]:
        """The inverse of `flat`."""
        parts = iter(flat)
        return [Pair(wrap(next(parts)), wrap(next(parts))) if _is_complex(var) else next(parts) for var in old]

    def enter(self, both: Atom) -> Pair:
        z = separate(both)
        if isinstance(both, Var):
            self.sources[z.re.atom, z.im.atom] = both
        return z

    def leave(self, atom: Atom) -> Atom:
        if not _is_complex(atom):
            return self[atom]
        re, im = self.parts(atom)
        return self.sources.get((re, im)) or interleave(self.staged(atom))

    def frame_state(self, state: FrameState) -> FrameState:
        def whole(atom: Atom) -> Atom:
            return atom_of(MakeComplex()((z := self.staged(atom)).re, z.im)) if _is_complex(atom) else self[atom]

        return rematerialised(state, lambda: map(whole, state.operands))

    def region(self, region: Region) -> Region:
        with Builder.nested() as builder:
            for param in region.params:
                self.bind([param], self.grouped([param], map(builder.param, _part_types(self.type_of(param)))))
            self.inline(Region((), region.nodes, ()))
            return builder.finish(self.flat(region.results))

    def function(self, old: Function) -> Function:
        if old not in self.functions:
            types = tuple(part for type in old.result_types for part in _part_types(type))
            self.functions[old] = new = Function(old.name, types)
            with Builder():
                new.body = _Splitter(self.functions).region(old.body)
        return self.functions[old]

    def node(self, node: Node) -> Sequence[Any]:
        primitive = node.primitive
        if isinstance(primitive, Control):
            return self.control(node)
        if not any(map(_is_complex, (*node.inputs, *node.results))):
            return super().node(node)
        if primitive.overrides:
            return self.in_python(node)
        if primitive.is_partwise:
            halves = ([self.parts(atom)[half] for atom in node.inputs] for half in (0, -1))
            return list(map(Pair, *(primitive.emit(*half) for half in halves)))
        result = self.arithmetic(node)
        return self.in_python(node) if result is None else [self.restated(result, node.results[0])]

    def control(self, node: Node) -> Sequence[Any]:
        primitive = node.primitive
        match primitive:
            case Call(function):
                primitive = Call(self.function(function))
            case Map(summed):
                sums = node.results[len(node.results) - summed :]
                primitive = dataclasses.replace(primitive, summed=summed + sum(map(_is_complex, sums)))
        results = primitive.emit(*self.flat(node.inputs), regions=tuple(map(self.region, node.regions)))
        types = [type for var in node.results for type in _part_types(self.type_of(var))]
        return self.grouped(node.results, map(conform, results, types))

    def arithmetic(self, node: Node) -> Any:
        """The node's one result, which may lack axes along which it repeats, or None if there is no rule."""
        match node.primitive:
            case Cast(dtype):
                return _cast(self.staged(node.inputs[0]), dtype)
            case MatMul() as product:
                a, b = map(self.staged, node.inputs)
                return Pair(product(a.re, b.re) - product(a.im, b.im), product(a.re, b.im) + product(a.im, b.re))
            case primitive if primitive in FORMULAS:
                return FORMULAS[primitive](*self.aligned(node.inputs))
        return None

    def aligned(self, operands: Sequence[Atom]) -> list[Any]:
        """Elementwise operands with one name for each size, so that a formula does not check them again."""
        shape = common_shape(*(self.parts(atom)[0].type.shape for atom in operands))

        def align(part: Atom) -> Staged:
            own = part.type.shape
            return reshape(part, [1 if n == 1 else full for n, full in zip(own, shape[len(shape) - len(own) :])])

        return [Pair(*map(align, self.parts(x))) if _is_complex(x) else align(self[x]) for x in operands]

    def restated(self, result: Any, old: Var) -> Any:
        shape = self.type_of(old).shape
        return result.map(lambda part: broadcast(part, shape)) if isinstance(result, Pair) else broadcast(result, shape)

    def in_python(self, node: Node) -> Sequence[Any]:
        types = list(map(self.type_of, node.results))
        sizes = [size_atom(n) for type in types for n in type.shape if isinstance(n, Var)]
        outlines = (ArrayType([GIVEN if isinstance(n, Var) else n for n in t.shape], t.dtype) for t in types)
        adapter = Interleaved(node.primitive, tuple(map(_is_complex, node.inputs)), tuple(outlines))
        results = adapter.emit(*map(self.leave, node.inputs), *sizes)
        return [self.enter(new) if _is_complex(old) else new for old, new in zip(node.results, results)]


def _cast(x: Any, dtype: Any) -> Any:
    if dtype.kind == "c":
        z = x if isinstance(x, Pair) else Pair(x, zeros((), x.dtype))
        return z.map(lambda part: _convert(part, part_dtype(dtype)))
    return ~x.is_zero if dtype == BOOL else _convert(x.re, dtype)


def _convert(x: Staged, dtype: Any) -> Staged:
    return x if x.dtype == dtype else Cast(dtype)(x)
